import numpy as np
import pytest
from segmill.inputs.blocks import FeatureSchema
from segmill.inputs.columns import ColumnSpec
from segmill.messages.catalog import MessageCatalog
from segmill.options.playbook import Playbook, load_playbook
from segmill.profiling.playbooks import suggest_action
from segmill.profiling.profiles import build_profiles
from segmill.profiling.statistics import SegmentStatistics

COLUMNS = {
    "Night_Share": ([0.4, 0.6], [0.2, 0.4]),
    "balance": ([-3, -1], [0, 1]),
    "region": (["North", "North", "NE", "South", "South"], ["South"]),
}
FLAT_CURVE = {"weekday_curve": [1.0, 1.05, 0.95]}
PEAKED_CURVE = {"weekday_curve": [2.0, 0.5, 0.5]}


def suggest(playbook, columns, job="segment", size=200, language="en", number=2, metrics=({}, {})):
    """`columns` has the values that repeat in segment `number`, and among 800 other customers."""
    specs, values = [], []
    for name, (member_cells, other_cells) in columns.items():
        cells = np.r_[np.resize(member_cells, size), np.resize(other_cells, 800)]
        if cells.dtype.kind == "U":
            categories, cells = np.unique(cells, return_inverse=True)
            specs.append(ColumnSpec(name, "category", categories=tuple(categories.tolist())))
        else:
            specs.append(ColumnSpec(name, "number"))
        values.append(cells)
    values, labels = np.array(values, float), np.repeat([number, 3], [size, 800])
    statistics = SegmentStatistics.from_values(specs, values, np.zeros(len(specs)), labels, 4)
    profiles = build_profiles(FeatureSchema(tuple(specs), len(specs)), statistics, values, labels)
    rows = [
        {
            "segment": n,
            "size": count,
            "share": count / len(labels),
            "profile": profiles.by_segment[n],
        }
        | segment_metrics
        for n, count, segment_metrics in zip((number, 3), (size, 800), metrics, strict=True)
    ]
    playbook = load_playbook(playbook) if isinstance(playbook, str) else Playbook(plays=playbook)
    return suggest_action(playbook, job, rows[0], rows, profiles.overall, MessageCatalog(language))


def evaluate_plays(*plays, language="en"):
    return suggest(list(plays), COLUMNS, language=language)["action"]


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ({"column": "night*", "high": True}, True),
        ({"column": "night*", "low": True}, False),
        ({"column": "balance", "low": True}, True),
        ({"column": "night*", "mean_above": 0.4, "mean_below": 0.6}, True),
        ({"column": "night*", "mean_above": 0.5}, False),
        ({"column": "night*", "index_above": 120}, True),
        ({"column": "night*", "index_below": 120}, False),
        ({"column": "balance", "index_below": 120}, False),
        ({"column": "night*", "median_above": 0.45}, True),
        ({"column": "night*", "median_below": 0.45}, False),
        ({"column": "night*", "exclude": "*share"}, False),
        ({"column": "absent"}, False),
        ({"column": "region", "level": "n*"}, True),
        ({"column": "region", "level": "north"}, False),
        ({"column": "region", "level": "north", "share_above": 0.3}, True),
        ({"column": "balance", "level": "north"}, False),
    ],
)
def test_a_condition_requires_all_its_bounds(condition, expected):
    assert evaluate_plays({"when": [condition], "action": "Call"}) == ("Call" if expected else None)


def test_the_first_play_that_matches_the_job_segment_and_all_conditions_wins():
    action = evaluate_plays(
        {"job": "churn", "action": "other job"},
        {"segment": [1], "action": "other segment"},
        {"when": [{"column": "balance"}, {"column": "absent"}], "action": "one condition"},
        {"job": "segment", "segment": [2], "action": "first match"},
        {"action": "second match"},
    )
    assert action == "first match"


def test_an_action_falls_back_to_its_first_language():
    assert evaluate_plays({"action": {"en": "Call", "zh": "致电"}}, language="zh") == "致电"
    assert evaluate_plays({"action": {"en": "Call"}}, language="zh") == "Call"


def test_the_evidence_states_the_tested_figures():
    conditions = [{"column": "night*", "mean_above": 0.4}, {"column": "region", "level": "n*"}]
    assert suggest([{"when": conditions, "action": "Call"}], COLUMNS)["action_evidence"] == (
        "mean Night Share is 50%, against 34% overall; "
        "region is North or NE for 60%, against 12% overall"
    )


def test_a_small_group_or_a_chance_difference_gets_no_action():
    assert suggest([{"action": "Call"}], COLUMNS, size=9) == {
        "action": None,
        "action_evidence": None,
    }
    plays = [{"when": [{"column": "x", "high": True}], "action": "Call"}]
    columns = {"x": (np.arange(10) + 1.5, np.arange(10))}  # Cliff's delta is 0.28
    assert [suggest(plays, columns, size=size)["action"] for size in (10, 200)] == [None, "Call"]
    assert not suggest(plays, {"x": ([np.nan, np.nan, 99], [0, 1])})["action"]


HIGH_BILL = {"MonthlyCharges": ([90, 100], [50, 70])}
GROWTH = {"use_growth": ([0.06, 0.1], [-0.02, 0.02])}


@pytest.mark.parametrize(
    ("playbook", "columns", "expected_words"),
    [
        ("telecom", HIGH_BILL, "larger bundle"),
        ("telecom", {"MonthlyCharges": ([61, 62], [59, 60])}, None),
        ("telecom", {"TotalCharges": ([4000, 5000], [500, 900])}, None),
        ("telecom", HIGH_BILL | {"Churn": (["Yes", "No"], ["No"] * 4 + ["Yes"])}, "make them stay"),
        ("telecom", HIGH_BILL | {"Exited": ([1, 0, 0, 0, 0], [1] + [0] * 19)}, "make them stay"),
        ("telecom", HIGH_BILL | {"Churn": ([1, 0, 0, 0, 0],) * 2}, "larger bundle"),
        ("telecom", {"tenure": ([1, 5], [30, 60])}, "welcome call"),
        ("telecom", {"tenure": ([20, 30], [60, 70])}, None),
        ("telecom", {"complaints": ([1, 2], [0, 0, 1])}, "senior agent"),
        ("telecom", {"days_since_complaint": ([300, 400], [10, 20])}, None),
        ("telecom", {"Total intl minutes": ([30, 40], [5, 10])}, "roaming bundle"),
        ("telecom", {"Total intl minutes": ([11, 12], [9, 10])}, None),
        ("power", {"night_share": ([0.5, 0.6], [0.1, 0.2])}, "night tariff"),
        ("power", {"night_share": ([0.24, 0.26], [0.1, 0.12])}, None),
        ("power", {"night_price": ([0.5, 0.6], [0.1, 0.2])}, None),
        ("power", GROWTH | {"yearly_kwh": ([9e4, 2e5], [3e3, 4e3])}, "capacity upgrade"),
        ("power", GROWTH | {"yearly_kwh": ([3e3, 4e3], [9e4, 2e5])}, None),
        ("power", {"yearly_kwh": ([9e4, 2e5], [3e3, 4e3])}, "energy audit"),
        ("power", {"price_per_kwh": ([0.9, 1.1], [0.1, 0.2])}, None),
        ("power", {"days_to_pay": ([40, 50], [10, 20])}, "payment plan"),
        ("power", {"days_to_pay": ([5, 6], [1, 2])}, None),
        ("car", {"warranty_months_left": ([0, 2], [20, 30])}, "extended warranty"),
        ("car", {"warranty_months_left": ([30, 36], [50, 60])}, None),
        ("car", {"warranty_claims": ([0, 1], [2, 3])}, None),
        ("car", {"distance_to_dealer_km": ([4, 5], [1, 2])}, None),
        ("car", {"mileage_km": ([9e4, 1e5], [1e4, 2e4])}, "tyre"),
    ],
)
def test_builtin_plays_need_the_right_column_and_a_material_value(
    playbook, columns, expected_words
):
    action = suggest(playbook, columns)["action"]
    assert expected_words in action if expected_words else action is None


@pytest.mark.parametrize(
    ("columns", "curve", "expected_words"),
    [
        ({"night_share": 0.5, "mean_kw": 1}, PEAKED_CURVE, "night tariff"),
        ({"night_share": 0.42, "mean_kw": 1}, PEAKED_CURVE, None),  # a peak at dawn
        ({"night_share": 0.5, "mean_kw": 1}, FLAT_CURVE, None),  # a night of twelve hours
        ({"night_share": 0.5, "mean_kw": 0.01}, PEAKED_CURVE, None),
        ({"load_factor": 0.8, "mean_kw": 5}, FLAT_CURVE, "baseload"),
        ({"load_factor": 0.1, "mean_kw": 5}, FLAT_CURVE, None),
        ({"load_factor": 0.8, "mean_kw": 0.1}, FLAT_CURVE, None),
    ],
)
def test_load_plays_need_a_peak_and_a_load(columns, curve, expected_words):
    columns = {name: ([value], [value / 2]) for name, value in columns.items()}
    action = suggest("power", columns, "load", metrics=(curve, {}))["action"]
    assert expected_words in action if expected_words else action is None


def test_a_risk_band_gets_a_retention_action_only_if_its_risk_is_higher():
    def suggest_for_band(probability):
        metrics = ({"mean_probability": probability}, {"mean_probability": 0.1})
        return suggest("power", COLUMNS | {"Night_Share": ([0], [0])}, "churn", metrics=metrics)

    assert "is 35%, against 15%" in suggest_for_band(0.35)["action_evidence"]
    assert suggest_for_band(0.11)["action"] is None


def test_the_top_clv_tier_gets_priority_unless_it_is_most_customers():
    options = {"job": "clv", "number": 1, "metrics": ({"mean_clv": 600}, {"mean_clv": 100})}
    evidence = suggest("telecom", COLUMNS, **options)["action_evidence"]
    assert evidence == "mean lifetime value is 600, against 200 overall"
    assert suggest("telecom", COLUMNS, size=2000, **options)["action"] is None


@pytest.mark.parametrize(("probability_alive", "has_action"), [(0.5, True), (0.7, False)])
def test_a_clv_tier_is_won_back_only_if_many_have_lapsed(probability_alive, has_action):
    metrics = ({"mean_probability_alive": probability_alive}, {"mean_probability_alive": 1.0})
    assert bool(suggest("telecom", COLUMNS, "clv", metrics=metrics)["action"]) == has_action
