import numpy as np
import pandas as pd
from segmill.inputs.blocks import FeatureSchema
from segmill.inputs.columns import ColumnSpec
from segmill.messages.catalog import MessageCatalog
from segmill.profiling.names import name_segments
from segmill.profiling.neighbors import find_neighbors
from segmill.profiling.profiles import build_profiles
from segmill.profiling.redundancy import mark_redundant_entries
from segmill.profiling.statistics import SegmentStatistics
from segmill.profiling.traits import TraitFinder
from segmill.storage.json_values import convert_to_json_value

SEGMENT_SIZE = 60
ENGLISH = MessageCatalog()


def generate_names(values, titles=None, user_names=None, previous_names=None, messages=ENGLISH):
    """`values` has each column's value by segment. Floats get a little noise."""
    rng, columns, rows = np.random.default_rng(0), [], []
    for name, segment_values in values.items():
        cells = np.repeat(segment_values, SEGMENT_SIZE)
        if cells.dtype.kind == "U":
            cells, categories = pd.factorize(cells)
            columns.append(ColumnSpec(name, "category", categories=tuple(map(str, categories))))
        else:
            cells = cells + (cells.dtype.kind == "f") * rng.normal(0, 0.01, len(cells))
            columns.append(ColumnSpec(name, "date" if "date" in name else "number"))
        rows.append(cells)
    schema, sample = FeatureSchema(tuple(columns), len(columns)), np.array(rows, float)
    segments = 1 + np.arange(sample.shape[1]) // SEGMENT_SIZE
    statistics = SegmentStatistics.from_values(
        columns, sample, np.zeros(len(columns)), segments, segments.max() + 1
    )
    profiles = build_profiles(schema, statistics, sample, segments)
    by_segment = {n: convert_to_json_value(entries) for n, entries in profiles.by_segment.items()}
    by_segment = mark_redundant_entries(by_segment, schema, sample)
    names = name_segments(
        TraitFinder(by_segment, profiles.overall, messages),
        find_neighbors(by_segment, profiles.overall),
        titles or {},
        user_names or {},
        previous_names or {},
    )
    return list(names.values())


def test_a_fact_is_stated_once_beside_what_separates_the_neighbor():
    internet = ["none", "none", "dsl", "dsl", "fiber", "fiber"]
    values = dict.fromkeys(("internet", "tv", "backup"), internet)
    names = generate_names(values | {"partner": [0, 1, 0, 1, 0, 1]})
    assert names[:2] == ["Internet: none, partner: no", "Internet: none, partner: yes"]


def test_grades_of_one_column_have_distinct_names_without_numbers_in_brackets():
    names = generate_names({"spend": [10.0, 20.0, 30.0, 40.0, 50.0]})
    assert (names[0], names[2], names[4]) == ("Lowest spend", "Spend around 30", "Highest spend")
    assert len(set(names)) == 5 and "(" not in "".join(names)


def test_a_date_is_early_or_late():
    assert generate_names({"date_renewal": [20000.0, 20500.0]}) == ["Early renewal", "Late renewal"]


def test_a_previous_name_is_kept_only_while_it_is_true():
    previous_names = {1: "Low visits", 2: "Low spend"}
    values = {"spend": [1.0, 9.0], "visits": [2.0, 8.0]}
    assert generate_names(values) == ["Low spend, low visits", "High spend, high visits"]
    names = generate_names(values, previous_names=previous_names)
    assert names == ["Low visits", "High spend, high visits"]


def test_duplicate_titles_are_extended_by_traits_and_then_by_number():
    titles = {1: "night peak", 2: "night peak", 3: "night peak", 4: "steady"}
    assert generate_names({"gas": ["t", "f", "f", "f"]}, titles) == [
        "Night peak, gas: yes",
        "Night peak, gas: no (2)",
        "Night peak, gas: no (3)",
        "Steady",
    ]


def test_a_name_of_the_user_is_kept_even_if_it_duplicates_another():
    names = generate_names({"calls": [1.0, 9.0]}, user_names={1: "High calls"})
    assert names == ["High calls", "High calls (2)"]


def test_names_use_the_language_and_the_labels():
    messages = MessageCatalog("zh", {"yearly_kwh": "年用电量"})
    names = generate_names({"yearly_kwh": [1.0, 9.0]}, messages=messages)
    assert names == ["年用电量低", "年用电量高"]
