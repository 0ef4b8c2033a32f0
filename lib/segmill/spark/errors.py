"""Carries an `InputError` from an executor to the driver, through Spark's exception text."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import unquote

from pyspark.sql import Column
from pyspark.sql import functions as F

from segmill.errors import InputError, format_option
from segmill.redaction import redact_secrets

TEMPLATE_PREFIX = "segmill input error: "
"""Precedes an error's template, in which the options are still placeholders."""

_TEMPLATE = re.compile(rf"{TEMPLATE_PREFIX}(.+?)(?: SQLSTATE: \w+)?$", re.MULTILINE)
_INVALID_CAST = re.compile(
    r"\[(?:CAST_INVALID_INPUT|CANNOT_PARSE_TIMESTAMP)\] (.+?)\.(?: Correct| Use|$)", re.MULTILINE
)
_UNREADABLE_FILE = re.compile(
    r"(?:while reading file|not read footer for file:?) (?:\w*FileStatus\{path=)?(\S+?)[.;]\s"
)


def build_error_expression(*message_parts: Column | str) -> Column:
    """Return an expression that fails the query with an `InputError` of `message_parts`."""
    columns = (F.lit(part) if isinstance(part, str) else part for part in message_parts)
    return F.raise_error(F.concat_ws("", F.lit(TEMPLATE_PREFIX), *columns))


def build_unreadable_file_error(uri: str) -> InputError:
    """Return the error for the file at the URL-encoded `uri`."""
    return InputError(
        f"Cannot read {redact_secrets(unquote(uri))}: the file is truncated, corrupt or missing, "
        "or its schema differs from the other files'. Export or copy it again."
    )


@contextmanager
def unwrap_spark_errors() -> Iterator[None]:
    """Re-raise an executor's input error, or an unreadable file, as a plain `InputError`."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        error_text = str(error)
        if match := _TEMPLATE.search(error_text):
            raise InputError(redact_secrets(match[1].strip())) from None
        if match := _UNREADABLE_FILE.search(error_text):
            raise build_unreadable_file_error(match[1]) from None
        if match := _INVALID_CAST.search(error_text):
            raise InputError(
                f"A SQL expression, such as {format_option('where')}, cannot convert a cell: "
                f"{match[1]}. Use try_cast, as in try_cast(amount AS double)."
            ) from None
        raise
