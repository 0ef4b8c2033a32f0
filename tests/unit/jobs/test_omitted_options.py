import pytest
from segmill.jobs.common.omitted_options import list_omitted_option_notes
from segmill.options.jobs import OPTIONS_BY_JOB
from segmill.options.parsing import parse_options
from segmill.options.serialization import serialize_options

REQUIRED_OPTIONS = {
    "segment": {},
    "value": {"higher": "spend"},
    "clv": {"id": "id", "time": "day", "amount": "amount"},
}
STEERING = {"weights": "spend=3", "min_size": 50, "split": "1", "combine": "2,3"}


@pytest.mark.parametrize(
    ("job_name", "previous", "current", "expected"),
    [
        ("segment", STEERING, {}, ["--weights", "--min-size", "--split", "--combine"]),
        ("segment", STEERING, STEERING | {"min_size": 20}, []),
        ("segment", {"k": 4, "scale": "auto"}, {}, []),
        ("segment", {"method": "som"}, {"method": "kmeans"}, []),
        ("segment", {"exclude": "age"}, {"features": "spend"}, []),
        ("value", {"tier_shares": "10,90"}, {"tier_shares": None}, ["--tier-shares"]),
        ("value", {"tier_shares": "10,90"}, {"tier_bounds": "50"}, []),
        ("clv", {"tier_shares": "10,90", "margin": 0.3}, {}, ["--tier-shares", "--margin"]),
        ("clv", {}, {}, []),
    ],
)
def test_only_an_option_that_reverts_to_its_default_unasked_is_named(
    job_name, previous, current, expected
):
    previous, current = (
        parse_options(OPTIONS_BY_JOB[job_name], REQUIRED_OPTIONS[job_name] | values)
        for values in (previous, current)
    )
    notes = list_omitted_option_notes(serialize_options(previous), current)
    assert [note["name"] for note in notes] == expected


def test_an_option_that_an_earlier_release_lacked_is_not_named():
    assert list_omitted_option_notes({}, parse_options(OPTIONS_BY_JOB["segment"], {})) == []
