from datetime import date

import pandas as pd
import pytest
from segmill import InputError
from segmill.options.jobs import OPTIONS_BY_JOB
from segmill.options.jobs.churn import ChurnOptions
from segmill.options.jobs.load import LoadOptions
from segmill.options.jobs.segment import CompareOptions, SegmentOptions
from segmill.options.parsing import parse_options
from segmill.options.serialization import serialize_options


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("3,5", [["3", "5"]]),
        ([3, 5], [["3", "5"]]),
        (("3,5",), [["3", "5"]]),
        ([[3, 5]], [["3", "5"]]),
        (["3,5", "1, 2"], [["3", "5"], ["1", "2"]]),
        ([["High a, low b", "2"]], [["High a, low b", "2"]]),
        ([], []),
    ],
)
def test_combine_spellings(value, expected):
    assert parse_options(SegmentOptions, {"combine": value}).combine == expected


@pytest.mark.parametrize("options_type", [SegmentOptions, CompareOptions, LoadOptions])
@pytest.mark.parametrize("k_range", ["12,3", "1,5", "3,101", "3", "3,4,5"])
def test_invalid_k_range_is_rejected_by_every_job(options_type, k_range):
    with pytest.raises(InputError, match="k_range.*expected a minimum and a maximum"):
        parse_options(options_type, {"k_range": k_range})


@pytest.mark.parametrize(
    ("job_name", "values", "message"),
    [
        ("segment", {"k": 0}, "Invalid k=0"),
        ("segment", {"pca": 2.5}, "whole number"),
        ("segment", {"features": "a", "exclude": "b"}, "`features` or `exclude`, not both"),
        ("segment", {"playbook": "powr"}, "playbook='powr'.*Did you mean 'power'"),
        ("segment", {"join": [{"id": "a"}]}, r"'join\.0\.input' is required"),
        ("segment", {"limits": {"sample_row": 5}}, r"Unknown option 'limits\.sample_row'"),
        ("value", {}, "name the indicators with `higher`"),
        ("churn", {}, "`label` is required"),
        ("churn", {"label": "a", "value": "b", "value_run": "c"}, "`value` or `value_run`"),
        ("load", {"utc": True}, "utc=True requires `timezone`"),
        ("load", {"levels": "a,b", "level_weights": "0.5"}, "has 1 values, expected one for each"),
        ("indicators", {"id": "a", "time": "b", "amount": "c", "due": "d"}, "`due` and `paid`"),
    ],
)
def test_invalid_options_are_named(job_name, values, message):
    with pytest.raises(InputError, match=message):
        parse_options(OPTIONS_BY_JOB[job_name], values)


def test_malformed_playbook_is_rejected_with_the_options(tmp_path):
    (path := tmp_path / "plays.yaml").write_text("plays: [{when: []}]")
    with pytest.raises(InputError, match=r"plays\.yaml.*'plays\.0\.action' is required"):
        parse_options(SegmentOptions, {"playbook": str(path)})


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({}, date(2026, 2, 28)),
        ({"fresh": True}, None),
        ({"method": "multipass", "recut": True}, date(2026, 3, 1)),
    ],
)
def test_previous_run_is_strictly_earlier_except_for_a_recut(values, expected):
    options = parse_options(SegmentOptions, {"as_of": "2026-03-01"} | values)
    assert options.max_previous_date == expected


def test_recorded_options_have_no_data_and_no_default_limits():
    values = {"label": "left", "join": [{"input": pd.DataFrame({"secret": [1]})}]}
    recorded = serialize_options(parse_options(ChurnOptions, values))
    assert recorded["join"][0]["input"] == "a DataFrame" and "limits" not in recorded
    limited = parse_options(ChurnOptions, values | {"limits": {"sample_rows": 10}})
    assert serialize_options(limited)["limits"]["sample_rows"] == 10
