"""Ids of every type, joins, and the columns that are selected and profiled."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from segmill.errors import InputError
from segmill.inputs.blocks import NO_ID_REASON
from segmill.inputs.customers import build_customer_dataset
from segmill.inputs.feature_selection import MAX_ONE_HOT_CATEGORIES, select_features
from segmill.inputs.id_rules import clean_ids
from segmill.inputs.ids import build_id_column, clean_string_id, hash_id
from segmill.inputs.scoring_input import build_scoring_input
from segmill.inputs.sources import open_source
from segmill.options.inputs import ReadOptions
from segmill.options.limits import Limits
from segmill.spark.frames import collect_arrow


def build_customers(table):
    features = select_features(table, table.options, MAX_ONE_HOT_CATEGORIES).features
    return build_customer_dataset(table, features)


def test_an_id_with_a_thousands_separator_stays_another_customer(spark):
    expected = {"1.000": "1.000", "1.00": "1", "1.0000": "1", "17850.000": "17850"}
    frame = spark.createDataFrame([(text,) for text in expected], "id string")
    by_spark = [row[0] for row in frame.select(clean_string_id(frame["id"])).collect()]
    by_arrow = clean_ids(pa.array(list(expected)), ()).to_pylist()
    assert by_spark == by_arrow == list(expected.values())


def test_an_id_has_one_hash_whatever_its_type(spark):
    rows = [
        (17850, 17850.0, Decimal(17850), "17850.0", '="17850"'),
        (-9, -9.0, -Decimal(9), "-9.0", "-9"),
    ]
    frame = spark.createDataFrame(rows, "a long, b double, c decimal(38,10), d string, e string")
    source = open_source(frame, ReadOptions(missing="-9"))
    ids = [build_id_column(source, name) for name in source.column_names]
    first, second = frame.select(*ids, *map(hash_id, ids)).collect()
    assert first[:5] == (17850, *["17850"] * 4)
    assert set(first[5:]) == {spark.sql("select xxhash64('17850')").first()[0]}
    assert second[:5] == (None,) * 5


def test_missing_tokens_and_totals_are_not_ids(read_table, tmp_path, is_large_csv):
    cells = ['="0123"', "1.05", "NA", "-", "?", "None", "\\N", "", "Total:", "guest"]
    (path := tmp_path / "t.csv").write_text("id,x\n" + "".join(f"{cell},1\n" for cell in cells))
    ids = read_table(path, missing="Guest").sample_cells["id"]
    assert (sorted(ids.drop_null().to_pylist()), ids.null_count) == (["0123", "1.05"], 8)


@pytest.mark.parametrize("rounded_id", ["5.41449E+17", 5.41449e17])
def test_rounded_id_is_refused(read_table, spark, rounded_id):
    with pytest.raises(InputError, match=r"5.41449E\+?17' was rounded"):
        read_table(spark.createDataFrame([(rounded_id, 1)], ["id", "x"]))


def test_total_row_without_an_id_column_is_rejected(read_table):
    data = pd.DataFrame({"name": [*"abc", "Total"], "plan": ["Total", "Total", "Basic", None]})
    table = read_table(data.assign(x=[1, 2, 3, 6]), id=None)
    customers = build_customers(table)
    assert sorted(customers.sample.ids.to_pylist()) == [1, 2, 3]
    assert customers.sample.rejects["reason"].to_pylist() == [NO_ID_REASON]
    scoring_input = build_scoring_input(table.source, None, customers.schema, table.options)
    assert collect_arrow(scoring_input.id_frame)["id"].null_count == 1


def test_join_matches_ids_of_any_type_and_reports_its_rate(read_table, spark):
    left = pd.DataFrame({"id": ["0", "20", "30", None], "x": [1, 2, 3, 4]})
    right = spark.sql(
        "select cast(id as double) as a, cast(id as decimal(38,10)) as b, id + 1 as y "
        "from range(0, 30, 10)"
    )
    joins = [{"input": right, "id": name, "columns": {"y": f"y_{name}"}} for name in "ab"]
    table = read_table(left, join=joins)
    matches = [(match.matched_rows, match.total_rows) for match in table.source.join_matches]
    assert matches == [(2, 3), (2, 3)]
    for name in ("y_a", "y_b"):
        assert sorted(table.get_sample_cells(name).drop_null().to_pylist()) == [1, 21]
    with pytest.raises(InputError, match="matches no row: its column 'y' has ids such as '1'"):
        read_table(left, join=[{"input": right, "id": "y"}])


def test_identifiers_are_used_or_profiled_only_if_named(read_table):
    random = np.random.default_rng(0)
    data = pd.DataFrame(
        {
            "id": range(200),
            "kwh": random.integers(1000, 90_000, 200),
            "state": [f"S{index % 51}" for index in range(200)],
            "phone": random.integers(447 * 10**9, 448 * 10**9, 200),
        }
    )
    customers = build_customers(read_table(data))
    assert (customers.schema.names, customers.schema.feature_count) == (["kwh", "state"], 2)
    assert customers.schema.category_counts.tolist() == [0, MAX_ONE_HOT_CATEGORIES]
    assert build_customers(read_table(data, features="kwh")).schema.names == ["kwh", "state"]
    table = read_table(data, features="kwh", profile="phone")
    assert build_customers(table).schema.names == ["kwh", "phone"]


def test_rare_category_is_kept_and_unsupported_types_are_left_out(read_table, spark):
    frame = spark.sql(
        "select id, id % 7 as x, if(id = 5, 'yes', 'no') as rare, interval 1 month as term, "
        "interval 1 hour as wait, array(1) as items from range(500)"
    )
    table = read_table(frame, limits=Limits(sample_rows=20))
    selection = select_features(table, table.options, MAX_ONE_HOT_CATEGORIES)
    assert [(column.name, column.categories) for column in selection.features] == [
        ("x", ()),
        ("rare", ("no",)),
    ]
    assert list(dict(selection.left_out)) == ["term", "wait", "items"]
