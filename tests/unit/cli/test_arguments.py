"""Arguments that are rejected before Spark starts."""

import pytest
import yaml
from helpers import REPOSITORY_ROOT
from segmill.cli.config import read_config


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("segmill.cli.runner.spark_session", pytest.fail)


@pytest.mark.parametrize(
    ("arguments", "fragment"),
    [
        ("segment in.csv", "--out is required"),
        ("segment in.csv --out d -k 0", "-k 0"),
        ("segment in.csv --out d --metod som", "--method"),
        ("segment in.csv --out d --cuts 3,4", "--cuts requires --method multipass"),
        ("segment in.csv --out d --playbook powr", "--playbook powr"),
        ("segment . --out ./d", "inside the input"),
        ("compare in.csv --k-range 12,3", "--k-range 12,3"),
        ("load in.csv --out d --k-range 12,3", "--k-range 12,3"),
        ("load in.csv --out d --timezone Europe/Zurick", "Europe/Zurich"),
        ("churn in.csv --out d --label a --value b --value-run c", "--value or --value-run"),
        ("value in.csv --out d --higher a --export x.pdf", ".csv or .xlsx"),
        (
            "churn in.csv --out d --id a --churn-days 9",
            "--time, --churn-days for a ledger",
        ),
        ("churn in.csv --out d --label a --churn-days 9", "--label or --churn-days"),
        ("campaign d --name a';", "letters and digits"),
        ("campaign d --name a --control 20", "--control 20"),
        ("campaign d --name a --out e", "--out"),
        ("evaluate d --outcomes o.csv", "either --label"),
        ("run none.yaml", "Cannot read none.yaml"),
    ],
)
def test_invalid_arguments_exit_2(run_command_without_spark, tmp_path, arguments, fragment):
    result = run_command_without_spark(*arguments.split())
    assert result.is_refusal(fragment), result
    assert result.stdout == "" and list(tmp_path.iterdir()) == []


def test_unknown_config_key_is_named(run_command_without_spark, tmp_path):
    config = {"job": "segment", "input": "in.csv", "out": "d", "exlude": ["a"]}
    (tmp_path / "c.yaml").write_text(yaml.dump(config))
    assert run_command_without_spark("run", "c.yaml").is_refusal("c.yaml", "Did you mean 'exclude'")


def test_chain_references_resolve_to_earlier_outputs():
    indicators, value, _, churn, campaign = read_config(
        REPOSITORY_ROOT / "conf/chain.yaml", {"out": "d", "input": "l.csv", "accept_changes": True}
    )
    assert (indicators.upstream_steps, value.input) == ((), "d/indicators/indicators")
    assert set(churn.upstream_steps) == {"value", "segment"} and churn.input == "l.csv"
    assert (campaign.input, campaign.output.out, campaign.options.name) == (
        "d/churn",
        "d/churn",
        "retention",
    )
    assert churn.options.value_run == "d/value"
    assert churn.options.join[0].input == "d/segment/assignments"
