"""Stores the descriptions in `format_v1` as table and column comments, which catalogs show.

A comment that is already there, whether a user's or an input's, is kept.
"""

from contextlib import suppress

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from segmill.spark.filesystem import SPARK_ERRORS
from segmill.spark.frames import quote_identifier
from segmill.spark.literals import quote_string
from segmill.storage.format_v1.tables import (
    PENDING_ID_COLUMN,
    PENDING_ID_DESCRIPTION,
    RUN_COLUMN_FORMATS,
    TABLES,
)


def find_missing_comments(frame: DataFrame, table: str) -> dict[str, str]:
    """Return the description of each column of `frame` that has no comment."""
    table_format = TABLES[table]
    columns = table_format.columns | RUN_COLUMN_FORMATS
    descriptions = {name: column.description for name, column in columns.items()}
    descriptions[PENDING_ID_COLUMN] = PENDING_ID_DESCRIPTION
    return {
        field.name: description
        for field in frame.schema
        if not field.metadata.get("comment")
        and (description := descriptions.get(field.name, table_format.user_column_description))
    }


def add_column_comments(frame: DataFrame, table: str) -> DataFrame:
    """Return `frame` with comments, which Delta stores for the columns that a write creates."""
    comments = find_missing_comments(frame, table)
    return frame.select(
        *(
            F.col(quote_identifier(field.name)).alias(
                field.name, metadata=field.metadata | {"comment": comments[field.name]}
            )
            if field.name in comments
            else quote_identifier(field.name)
            for field in frame.schema
        )
    )


def store_missing_comments(stored_frame: DataFrame, table: str, sql_name: str) -> None:
    """Comment the existing table `sql_name`, whose current version is `stored_frame`.

    The columns come last, since theirs are the comments that a write checks. A refusal, for lack
    of a privilege or by the catalog, does not fail the run.
    """
    spark = stored_frame.sparkSession
    clauses = ", ".join(
        f"{quote_identifier(name)} COMMENT {quote_string(comment)}"
        for name, comment in find_missing_comments(stored_frame, table).items()
    )
    with suppress(*SPARK_ERRORS):
        if not spark.sql(f"DESCRIBE DETAIL {sql_name}").collect()[0]["description"]:
            spark.sql(f"COMMENT ON TABLE {sql_name} IS {quote_string(TABLES[table].description)}")
        if clauses:
            spark.sql(f"ALTER TABLE {sql_name} ALTER COLUMN {clauses}")
