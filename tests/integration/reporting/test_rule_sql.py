"""Rules run on a file as Spark reads it, and read each cell as segmill did."""

import csv
from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import segmill
from helpers import collect_labels
from segmill.inputs.columns import ColumnSpec
from segmill.profiling.column_sql import build_column_sql
from segmill.profiling.conditions import CategoryCondition

DAY, OLD_DAY = date(2020, 3, 13), date(1948, 1, 2)
MISSING_TOKENS = ("-999", "1900-01-01")
ROW_COUNT = 6
# Each column's kind and text format, and the value of each of its cells.
CASES = [
    ("number", "point", {" 1.5 ": 1.5, " ": None, "NaN": None, "inf": None, "-999": None}),
    ("number", "point", {"1.5": 1.5, "NaN": None, "-999": None, "1e-3": 0.001}),
    ("number", "point", {"$1,234.50": 1234.5, "(12)": -12, "15%": 0.15, "3-": -3, "#DIV/0!": None}),
    ("number", "comma", {"1.234,5": 1234.5, "−2,5 EUR": -2.5, "1\xa0000": 1000, "n.a.": None}),
    ("number", "comma", {"1,5": 1.5, "2": 2, "": None}),
    ("number", "flag", {"t": 1, "F": 0, " Yes": 1, "?": None}),
    ("number", "flag", {"True": 1, "false": 0}),
    ("date", "", {"2020-03-13": DAY, "2020-03-13 23:30:00": DAY, "1900-01-01": None}),
    ("date", "dmy", {"13/03/2020": DAY, "2.1.48": OLD_DAY, "13-03-20 10:00": DAY, "NaT": None}),
    ("date", "mdy", {"3/13/2020": DAY, "1/2/48": OLD_DAY, "13.03.2020": DAY}),
    ("date", "ymd", {"20/03/13": DAY, "2020/3/13": DAY, "2020年3月13日": DAY}),
    ("date", "", {"20200313": DAY, "19480102.0": OLD_DAY}),
    ("date", "", {"13-Mar-20": DAY, "Fri, March 13, 2020": DAY, "Jan 2020": date(2020, 1, 1)}),
]
# Each column's categories, and whether each cell is the first; None if it is missing.
CATEGORY_CASES = [
    (("Café", "x"), {"CAFÉ ": True, "Cafe\u0301": True, "Ｃafé\t": True, "x": False, "n/a": None}),
    (("3", "4"), {"3": True, "3.0": True, "4": False, "-999": None, "": None}),
    (("03", "4"), {"03": True, "4": False}),
    (("3", "x"), {"3": True, "3.00": True, "x": False, " ": None}),
    (("True", "False"), {"True": True, "TRUE": True, "False": False}),
    (("it's ${x}\\", "NA"), {"it's ${x}\\": True, "NA": False, "NULL": None}),
]


@pytest.mark.parametrize("infer_schema", [False, True])
def test_sql_reads_every_spelling(spark, tmp_path, infer_schema):
    cell_lists, expressions, expected = [], [], []

    def add_column(column, values_by_cell):
        cell_lists.append((list(values_by_cell) * ROW_COUNT)[:ROW_COUNT])
        column_sql = build_column_sql(column, pa.array(cell_lists[-1]), MISSING_TOKENS)
        return column_sql, [values_by_cell[cell] for cell in cell_lists[-1]]

    for kind, text_format, values_by_cell in CASES:
        column = ColumnSpec(f"c{len(cell_lists)}", kind, text_format, max_year=2032)
        column_sql, values = add_column(column, values_by_cell)
        expressions.append(column_sql.expression)
        expected.append(values)
    for categories, values_by_cell in CATEGORY_CASES:
        column = ColumnSpec(f"c{len(cell_lists)}", "category", categories=categories)
        column_sql, values = add_column(column, values_by_cell)
        for matches_missing, is_negated in np.ndindex(2, 2):
            condition = CategoryCondition(column, 0, matches_missing, (0,), is_negated)
            expressions.append(f"coalesce({condition.format_sql(column_sql)}, false)")
            expected.append([matches_missing if v is None else v != is_negated for v in values])
    with open(tmp_path / "cells.csv", "w", encoding="utf-8", newline="") as file:
        header = [f"c{index}" for index in range(len(cell_lists))]
        csv.writer(file).writerows([header, *zip(*cell_lists, strict=True)])

    assert spark.conf.get("spark.sql.ansi.enabled") == "true"
    frame = spark.read.csv(str(tmp_path / "cells.csv"), header=True, inferSchema=infer_schema)
    actual = map(list, zip(*frame.selectExpr(*expressions).collect(), strict=True))
    assert dict(zip(expressions, actual, strict=True)) == dict(
        zip(expressions, expected, strict=True)
    )


@pytest.mark.parametrize("file_name", ["customers.csv", "customers.parquet"])
def test_rules_have_their_precision_and_recall_on_the_file(spark, tmp_path, file_name):
    rng, row_count = np.random.default_rng(0), 600
    spend = pd.Series(rng.normal(rng.choice([100, 300], row_count), 40).round(2))
    joined = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, row_count), "D")
    table = pd.DataFrame(
        {
            "id": [f"c{index}" for index in range(row_count)],
            " net  spend": spend.map(lambda x: f"{x}".replace(".", ",")).mask(spend > 370, " "),
            "joined": joined.strftime("%d/%m/%Y"),
            "plan": rng.choice(["Gold", "GOLD ", "Ｇold", "basic", "Basic", "n/a"], row_count),
        }
    )
    path = str(tmp_path / file_name)
    if is_csv := file_name.endswith(".csv"):
        table.to_csv(path, index=False)
    else:
        table.to_parquet(path)
    result = segmill.segment(path, id="id", k=6, features=["net spend", "joined", "plan"])
    segments = result.segments.query("segment > 0")
    assert all(name in " ".join(segments.rule) for name in table.columns[1:])

    frame = spark.read.csv(path, header=True) if is_csv else spark.read.parquet(path)
    rows = frame.selectExpr("id", *(f"coalesce({rule}, false)" for rule in segments.rule)).collect()
    ids, *matches = map(np.array, zip(*rows, strict=True))
    labels = collect_labels(result)[ids].to_numpy()
    for segment, is_match in zip(segments.itertuples(), matches, strict=True):
        is_member = labels == segment.segment
        assert segment.rule_precision == pytest.approx(is_member[is_match].mean())
        assert segment.rule_recall == pytest.approx(is_match[is_member].mean())
