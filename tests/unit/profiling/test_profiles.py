import numpy as np
import pytest
from segmill.inputs.blocks import FeatureSchema
from segmill.inputs.columns import ColumnSpec
from segmill.profiling.profiles import build_profiles, get_min_group_size
from segmill.profiling.statistics import SegmentStatistics

SCHEMA = FeatureSchema(
    (
        ColumnSpec("spend", "number"),
        ColumnSpec("region", "category", categories=("north", "south", "island")),
        ColumnSpec("balance", "number"),
        ColumnSpec("empty", "number"),
    ),
    feature_count=2,
)
SEGMENTS = np.repeat([1, 2], [500, 700])


@pytest.fixture(scope="module")
def values():
    rng = np.random.default_rng(0)
    spend = rng.integers(20, size=1200) + 5.0 * SEGMENTS
    spend[:30] = np.nan
    region = np.repeat([2.0, 0.0, 1.0, 0.0, np.nan], [5, 95, 400, 680, 20])
    return np.array([spend, region, np.tile([-1.0, 1.0], 600), np.full(1200, np.nan)])


@pytest.fixture(scope="module")
def profiles(values):
    return build_profiles(SCHEMA, compute_statistics(values, SEGMENTS), values, SEGMENTS)


def compute_statistics(values, segments):
    return SegmentStatistics.from_values(SCHEMA.columns, values, np.zeros(4), segments, 3)


def get_entry(profile, column):
    (entry,) = (entry for entry in profile if entry["column"] == column)
    return entry


def test_statistics_of_blocks_merge_into_those_of_all_rows(values):
    merged = compute_statistics(values[:, :300], SEGMENTS[:300])
    merged += compute_statistics(values[:, 300:], SEGMENTS[300:])
    assert merged.sizes.tolist() == [0, 500, 700]
    assert merged.category_counts[1][1:].tolist() == [[95, 400, 5, 0, 0], [680, 0, 0, 0, 20]]
    np.testing.assert_array_equal(
        merged.moments.std, compute_statistics(values, SEGMENTS).moments.std
    )


def test_renumbering_moves_and_merges_segments(values):
    statistics = compute_statistics(values, SEGMENTS)
    assert statistics.renumber(np.array([0, 3, 1])).sizes.tolist() == [0, 700, 0, 500]
    merged = statistics.renumber(np.array([0, 1, 1]))
    assert merged.category_counts[1][1].tolist() == [775, 400, 5, 0, 20]
    assert merged.moments.mean[1, 0] == pytest.approx(np.nanmean(values[0]))


def test_empty_segments_and_columns_are_omitted_and_entries_are_sorted_by_effect(profiles):
    assert list(profiles.by_segment) == [1, 2]
    assert [entry["column"] for entry in profiles.by_segment[1]] == ["region", "spend", "balance"]
    assert [(entry["column"], entry["used"]) for entry in profiles.overall] == [
        ("spend", True),
        ("region", True),
        ("balance", False),
    ]


def test_a_numeric_entry_matches_a_direct_computation(values, profiles):
    members, others = values[0, 30:500], values[0, 500:]
    expected = {
        "mean": members.mean(),
        "deviation": members.std(),
        "median": np.median(members),
        "index": 100 * members.mean() / np.nanmean(values[0]),
        "lean": np.sign(members[:, None] - others).mean(),
        "missing": 30,
    }
    entry = get_entry(profiles.by_segment[1], "spend")
    assert {key: entry[key] for key in expected} == pytest.approx(expected)


def test_a_column_with_a_mean_of_zero_has_no_index(profiles):
    assert get_entry(profiles.by_segment[1], "balance")["index"] is None


def test_a_category_entry_omits_small_groups(profiles):
    entry = get_entry(profiles.by_segment[1], "region")
    assert entry["shares"] == {"south": 0.8, "north": 0.19}
    assert (entry["level"], entry["share"], entry["index"]) == ("south", 0.8, pytest.approx(240))


def test_a_segment_absent_from_the_sample_has_an_effect_size_from_its_mean(values):
    statistics = compute_statistics(values, SEGMENTS)
    profiles = build_profiles(SCHEMA, statistics, values[:, 500:], SEGMENTS[500:])
    entry = get_entry(profiles.by_segment[1], "spend")
    assert np.isnan(entry["median"]) and -1 < entry["lean"] < 0


def test_the_smallest_described_group_is_ten_above_a_hundred_customers_and_else_two():
    assert (get_min_group_size(100), get_min_group_size(101)) == (2, 10)
