import re

import numpy as np
import pandas as pd
import pytest
from segmill.inputs.blocks import FeatureSchema
from segmill.inputs.columns import ColumnSpec
from segmill.messages.catalog import MessageCatalog
from segmill.profiling.column_sql import build_table_column_sql
from segmill.profiling.conditions import CategoryCondition, RangeCondition, pool_rare_categories
from segmill.profiling.rules import fit_segment_rules

SPEND = ColumnSpec("spend", "number")
JOINED = ColumnSpec("joined", "date")
REGION = ColumnSpec("region", "category", categories=("north", "south", "it's"))
ENGLISH = MessageCatalog()


def fit_rules(values, segments, segment_order):
    profile = [{"column": "spend", "used": True}, {"column": "region", "used": True}]
    profiles = dict.fromkeys(segment_order, profile)
    return fit_segment_rules(
        FeatureSchema((SPEND, REGION), 2), values, segments, profiles, 1, ENGLISH
    )


@pytest.fixture
def values():
    return np.array([np.tile([1.0, 9.0], 150), np.repeat([0.0, 1.0, 2.0], 100)])


def test_separable_segments_get_exact_rules(values):
    segments = np.where(values[1] == 2, 3, np.where(values[0] > 5, 2, 1))
    rules = fit_rules(values, segments, [1, 2, 3])
    assert {(rule["rule_precision"], rule["rule_recall"]) for rule in rules.values()} == {(1, 1)}
    assert "`spend` <= 5.0" in rules[1]["rule"] and "spend over 5" in rules[2]["rule_text"]
    assert "`region`" in rules[3]["rule"] and "`spend`" not in rules[3]["rule"]


@pytest.mark.filterwarnings("error")
def test_a_segment_of_missing_values_gets_an_exact_rule_without_a_warning(values):
    values[0, ::3] = np.nan
    values[0] += np.linspace(0, 1, 300)
    rules = fit_rules(values, np.where(np.isnan(values[0]), 1, 2), [1, 2])
    assert [rules[n]["rule"] for n in (1, 2)] == ["`spend` IS NULL", "`spend` IS NOT NULL"]


def test_rules_do_not_depend_on_the_order_of_segments_or_modify_the_sample(values):
    original_values, segments = values.copy(), values[1].astype(int) + 1
    rules = fit_rules(values, segments, [1, 2, 3])
    assert len({rule["rule"] for rule in rules.values()}) == 3
    assert fit_rules(values, segments, [3, 2, 1]) == rules
    np.testing.assert_array_equal(values, original_values)


def test_there_is_no_rule_for_segment_zero_or_without_a_split(values):
    assert fit_rules(values, np.where(values[0] > 5, 1, 0), [0]) == {0: None}
    assert fit_rules(values, np.ones(300, int), [1, 2]) == {1: None, 2: None}
    assert fit_rules(np.zeros((2, 300)), np.arange(300) % 2 + 1, [1]) == {1: None}


def test_a_rule_states_a_shared_condition_once_with_short_bounds():
    values = np.random.default_rng(0).uniform(0, 1000, (3, 6000))
    is_member = (values[0] > 612.345) & ((values[1] > 703.21) | (values[2] <= 298.76))
    columns = tuple(ColumnSpec(name, "number") for name in "abc")
    profile = [{"column": name, "used": True} for name in "abc"]
    rule = fit_segment_rules(
        FeatureSchema(columns, 3), values, is_member.astype(int), {1: profile}, 1, ENGLISH
    )[1]
    assert [rule["rule_text"].count(f"{name} ") for name in "abc"] == [1, 1, 1]
    assert all(len(number) == 3 for number in re.findall(r"[\d.]+", rule["rule_text"]))
    expression = rule["rule"].replace("AND", "and").replace("OR", "or")
    is_match = pd.DataFrame(values.T, columns=list("abc")).eval(expression)
    assert rule["rule_precision"] == is_member[is_match].mean() > 0.97
    assert rule["rule_recall"] == is_match[is_member].mean() > 0.97


def test_a_rule_does_not_state_one_fact_through_two_columns():
    spend = np.random.default_rng(0).uniform(0, 10, 900)
    values = np.array([spend, spend > 5.02])
    rule = fit_rules(values, (spend > 5).astype(int), [1])[1]
    assert "region" not in rule["rule_text"]


@pytest.mark.parametrize(
    ("condition", "expected_sql", "expected_text"),
    [
        (
            RangeCondition(SPEND, 0, False, 1, 2000),
            "`spend` > 1.0 AND `spend` <= 2000.0",
            "spend over 1 and up to 2,000",
        ),
        (
            RangeCondition(JOINED, 0, True, 365, np.inf),
            "(`joined` > DATE '1971-01-01' OR `joined` IS NULL)",
            "joined after 1971-01-01 (or blank)",
        ),
        (RangeCondition(SPEND, 0, True, -np.inf, -np.inf), "`spend` IS NULL", "spend is blank"),
        (RangeCondition(SPEND, 0, True, np.inf, np.inf), "`spend` IS NULL", "spend is blank"),
        (
            RangeCondition(SPEND, 0, False, -np.inf, np.inf),
            "`spend` IS NOT NULL",
            "spend is not blank",
        ),
        (RangeCondition(SPEND, 0, False, 0, np.inf, "flag"), "`spend` > 0.0", "spend is yes"),
        (RangeCondition(SPEND, 0, False, -np.inf, 0, "flag"), "`spend` <= 0.0", "spend is no"),
        (
            RangeCondition(SPEND, 0, False, 0.07, np.inf, "share"),
            "`spend` > 0.07",
            "spend over 7%",
        ),
        (
            CategoryCondition(REGION, 0, True, (0, 2), True),
            r"(lower(trim(`region`)) NOT IN ('north', 'it\'s') OR lower(trim(`region`)) IS NULL)",
            "region is neither north nor it's (or blank)",
        ),
        (
            CategoryCondition(
                ColumnSpec("gas", "category", categories=("f", "t")), 0, False, (1,), False
            ),
            "lower(trim(`gas`)) IN ('t')",
            "gas is yes",
        ),
        (
            CategoryCondition(
                ColumnSpec("x", "category", categories=tuple("abcdefgh")),
                0,
                False,
                tuple(range(8)),
                False,
            ),
            "lower(trim(`x`)) IN ('a', 'b', 'c', 'd', 'e', 'f', 'g', 'h')",
            "x is a or b or c or d or e or f and 2 more",
        ),
    ],
)
def test_conditions_are_formatted_as_sql_and_text(condition, expected_sql, expected_text):
    assert condition.format_sql(build_table_column_sql(condition.column, None)) == expected_sql
    assert condition.format_text(ENGLISH) == expected_text


def test_rare_categories_are_pooled_as_other():
    codes = np.array([[0, 0, 0, 1, 1, 2, np.nan]])
    (column,), pooled_codes = pool_rare_categories([REGION], codes, min_count=2)
    assert column.categories == ("north", "south")
    np.testing.assert_array_equal(pooled_codes, [[0, 0, 0, 1, 1, -1, np.nan]])
