"""Parsing and validation of tariffs."""

import pytest
import yaml
from helpers import REPOSITORY_ROOT
from segmill.cli.config import read_config
from segmill.errors import InputError
from segmill.options.jobs.load import LoadOptions
from segmill.options.parsing import parse_options
from segmill.options.tariffs import load_tariffs

UNQUOTED_TIMES = """
tariffs:
  2027:
    price: 1
    windows:
      - {days: [Mon, friday], months: 12, start: 17:00, end: 24:00, price: 2}
      - {days: weekends, start: 22:30, end: 06:00, price: 0}
      - {days: tue, start: 7:00, end: 00:00, price: 3}
"""


def test_file_mapping_and_config_give_the_same_tariffs(tmp_path):
    path, config_path = tmp_path / "tariffs.yaml", tmp_path / "load.yaml"
    path.write_text(UNQUOTED_TIMES)
    config_path.write_text("job: load\ninput: a.csv\nout: b" + UNQUOTED_TIMES)
    tariffs = load_tariffs(path)
    assert [(w.days, len(w.months), w.start, len(w.minutes)) for w in tariffs["2027"].windows] == [
        ((0, 4), 1, 1020, 420),
        ((5, 6), 12, 1350, 450),
        ((1,), 12, 420, 1020),
    ]
    assert load_tariffs(yaml.safe_load(UNQUOTED_TIMES)) == tariffs
    assert load_tariffs(read_config(config_path, {})[0].options.tariffs) == tariffs


def test_example_file_starts_with_a_flat_baseline():
    baseline, *alternatives = load_tariffs(REPOSITORY_ROOT / "conf/tariffs.yaml").values()
    assert not baseline.windows and alternatives


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("tariffs:", "expected tariffs by name"),
        ("tariffs: {a: {price: 1}}\nb: {price: 1}", "'b' is outside 'tariffs'"),
        ("a: {price: 1}\na: {price: 2}", "'a' is repeated on line 2"),
        ("a: [", "is not valid YAML"),
        ("a: 0.25", "tariff 'a': expected a mapping"),
        ("a: {daily_charge: 1}", "tariff 'a': 'price' is required"),
        ("a: {prize: 1}", "unknown key 'prize'. Did you mean 'price'?"),
        ("a: {price: cheap}", "'price' is 'cheap', expected a valid number"),
        ("a: {price: .nan}", "'price' is nan"),
        ("a: {price: 1, windows: {price: 2}}", "'windows' must be a list"),
        ("a: {price: 1, windows: [{price: 2, start: 700, end: 900}]}", "1: 'start' is '700'"),
        ("a: {price: 1, windows: [{price: 2, start: 7:00, end: 25:00}]}", "'end' is '25:00'"),
        ("a: {price: 1, windows: [{price: 2, start: 7:00}]}", "give both 'start' and 'end'"),
        ("a: {price: 1, windows: [{price: 2, start: 7:00, end: 7:00}]}", "'start' equals 'end'"),
        ("a: {price: 1, windows: [{price: 2, days: workdays}]}", "'days' is 'workdays'"),
        ("a: {price: 1, windows: [{price: 2, days: true}]}", "'days' is True"),
        ("a: {price: 1, windows: [{price: 2, days: 2027-01-01}]}", "expected all, weekdays"),
        ("a: {price: 1, windows: [{price: 2, months: [13]}]}", "'months' is '13'"),
        (
            "a: {price: 1, windows: [{price: 2, start: 22:00, end: 7:00},"
            " {price: 3, days: weekends, start: 6:30, end: 9:00}]}",
            "tariff 'a': windows 1 and 2 overlap on Saturday at 06:30",
        ),
    ],
)
def test_malformed_tariffs_fail_option_validation(tmp_path, text, expected):
    path = tmp_path / "tariffs.yaml"
    path.write_text(text)
    with pytest.raises(InputError, match="Invalid tariffs=") as error:
        parse_options(LoadOptions, {"tariffs": str(path)})
    assert expected in str(error.value)
