"""A report shows no identifier and no single customer's data."""

import re

import numpy as np
import pandas as pd
import pytest
import segmill
from helpers import build_feature_table, generate_blobs
from segmill.datasets.meters import generate_meters

# The outlier's number and date, in every spelling that a report uses, then each identifier.
PLANTED_VALUES = re.compile(r"987,?6\d\d|988k|1931-07|ZQ\d|[Pp]lanted|4477009|4,477,009|448B")


def plant_values(table):
    """Add identifiers to `table`, and give its first customer a unique category and date."""
    numbers = np.arange(len(table))
    birth_dates = pd.Timestamp("1970-01-01") + pd.to_timedelta(numbers * 37 % 9000, "D")
    return table.assign(
        id=[f"ZQ{number}" for number in numbers],
        phone=447_700_900_000 + numbers * 7,
        email=[f"planted{number}@example.com" for number in numbers],
        town=np.where(numbers == 0, "Planted", np.where(numbers % 2, "North", "South")),
        born=np.where(numbers == 0, "1931-07-19", birth_dates.strftime("%Y-%m-%d")),
        rare_amount=np.where(numbers == 0, 987_654.0, np.nan),
    )


def assert_nothing_is_shown(result):
    for language in ("en", "zh"):
        text = re.sub(r"data:[^\"]+|<(?:path|use)[^>]+>", "", result.html(language))
        text = text.replace(result.summary["run_id"], "")
        assert "<table" in text and PLANTED_VALUES.findall(text) == []


@pytest.fixture(scope="module")
def customers(spark):
    points, labels = generate_blobs(400, 3)
    has_left = np.random.default_rng(0).random(400) < np.where(labels == 1, 0.6, 0.15)
    points[0] = 987_654
    return plant_values(build_feature_table(points + 20)).assign(left=has_left)


def test_segment_and_assign_hide_a_segment_of_one(customers):
    result = segmill.segment(customers, id="id", k=4, features="x0,x1", scale="none")
    assert result.segments["size"].min() == 1
    assert_nothing_is_shown(result)
    assert_nothing_is_shown(segmill.assign(customers, model=result))


def test_default_features_exclude_identifiers(customers):
    result = segmill.segment(customers, id="id", k=3, where="id != 'ZQ7'")
    assert not {"phone", "email"} & set(result.summary["features"])
    assert_nothing_is_shown(result)


def test_value_hides_planted_values(customers):
    assert_nothing_is_shown(segmill.value(customers, id="id", higher="x0,x1"))


def test_churn_hides_planted_values(customers):
    assert_nothing_is_shown(segmill.churn(customers, id="id", label="left"))


def test_load_hides_a_single_meter(spark):
    meters = generate_meters(150, 7, 24, community_share=0)
    meters.kwh[0] = 987_654
    table = meters.to_daily_rows().to_pandas()
    table["meter"] = "ZQ" + table["meter"].astype(str)
    assert_nothing_is_shown(segmill.load(table, id="meter", k=5))


def test_a_column_or_category_named_like_a_message_is_shown_as_written(spark):
    points, labels = generate_blobs(300, 2)
    table = build_feature_table(points).assign(tier=np.where(labels, "band", "largest"))
    page = segmill.segment(table, id="id", k=2).html()
    assert "tier" in page and "band" in page and not re.search(r"{(number|name|share)}", page)
