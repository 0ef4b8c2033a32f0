import json
from datetime import date
from pathlib import Path

import pandas as pd
import pytest
import segmill
from helpers import REPOSITORY_ROOT, collect_by_id, collect_labels
from segmill.datasets.customers import generate_invoices
from segmill.datasets.meters import generate_addresses, generate_meters
from segmill.storage.destination import Destination


@pytest.fixture(autouse=True)
def working_directory(power_customers, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    power_customers[:600].to_csv("in.csv", index=False)
    generate_invoices(100, date(2026, 6, 30)).to_csv("invoices.csv", index=False)


def list_written_tables(location, run_id, spark):
    destination = Destination.from_location(spark, location)
    names = {path.name for path in Path(location).iterdir() if path.is_dir()}
    (row,) = destination.read_table("runs").where(f"run_id = '{run_id}'").collect()
    recorded = {"runs", *json.loads(row.tables)}
    assert recorded <= names
    return recorded


@pytest.fixture
def run_as_planned(spark, run_command):
    """Runs a command after its dry run, and checks that it writes the tables listed."""

    def run_and_compare(*arguments, out):
        plan = run_command(*arguments, "--out", out, "--dry-run", "--json").summary
        summary = run_command(*arguments, "--out", out, "--json").summary
        assert set(plan["tables"]) == list_written_tables(out, summary["run_id"], spark)
        return summary, plan["tables"]

    return run_and_compare


@pytest.mark.slow
def test_months_accumulate_and_a_backfill_sees_only_its_past(
    spark, run_command, run_as_planned, power_customers
):
    def build_arguments(month, *options):
        return "segment", "in.csv", "--id", "Customer", "--as-of", f"2026-0{month}-01", *options

    assert run_as_planned(*build_arguments(1, "-k", 3), out="d")[0]["k"] == 3
    summary, tables = run_as_planned(*build_arguments(3, "-k", 4), out="d")
    assert summary["previous_as_of"] == "2026-01-01" and {"migration", "drift"} < set(tables)
    assert run_command(*build_arguments(2, "--out", "d", "--json")).summary["k"] == 3
    assert segmill.read("d").summary["k"] == 4
    fresh_plan = run_command(*build_arguments(4, "--out", "d", "--fresh", "--dry-run", "--json"))
    assert fresh_plan.summary["tables"] == ["assignments", "segments", "rejects", "runs"]

    assign_arguments = "assign", "in.csv", "--model", "d", "--model-as-of", "2026-02-01"
    summary, tables = run_as_planned(*assign_arguments, out="scored")
    assert summary["k"] == 3 and "drift" in tables
    expected_labels = collect_labels(segmill.read("d", "2026-02-01"))
    assert collect_labels(segmill.read("scored")).equals(expected_labels)
    assert run_command(*assign_arguments, "--out", "d").is_refusal("belongs to the segment job")

    power_customers[:200].to_csv("in.csv", index=False)
    result = run_command(*build_arguments(4, "--out", "d"))
    assert result.is_refusal("count is 200, expected 420 to 1,800", "--accept-changes")
    assert Destination.from_location(spark, "d").read_table("runs").count() == 3


@pytest.mark.slow
def test_load_writes_the_planned_address_table_even_if_it_is_empty(run_as_planned):
    meters = generate_meters(200, 7, 24, community_share=0)
    meters.to_daily_rows().to_pandas().to_csv("meters.csv", index=False)
    generate_addresses(meters.ids).to_pandas().to_csv("addresses.csv", index=False)
    options = "--id meter -k 6 --addresses addresses.csv --levels street"
    summary, tables = run_as_planned("load", "meters.csv", *options.split(), out="d")
    assert summary["penalties"]["alpha"] == 0 and "address_factors" in tables
    stored = segmill.read("d")
    assert collect_labels(stored.model.assign("meters.csv")).equals(collect_labels(stored))


@pytest.mark.slow
@pytest.mark.parametrize(("cuts", "has_table"), [("4", False), ("3,4", True)])
def test_dry_run_lists_cuts_only_for_a_further_k(run_command, cuts, has_table):
    options = "--id customer --method multipass --out d --dry-run --json"
    plan = run_command("segment", "in.csv", "--cuts", cuts, *options.split()).summary
    assert ("cuts" in plan["tables"]) == has_table


def test_dry_run_describes_the_input_and_writes_nothing(run_command):
    options = "--id customer --exclude arrears --out d --dry-run --json"
    plan = run_command("segment", "in.csv", *options.split()).summary
    roles = {row["column"]: (row["read_as"], row["use"]) for row in plan["columns"]}
    assert roles["region"] == ("category of 4", "feature")
    assert roles["arrears"] == ("number", "profiled")
    assert plan["read_as"] == "text separated by commas, 600 rows"
    assert not Path("d").exists()


def test_dry_run_covers_every_step_of_a_chain(run_command):
    options = "--input invoices.csv --as-of 2026-06-30 --out d --dry-run --json"
    plans = run_command("run", REPOSITORY_ROOT / "conf/chain.yaml", *options.split()).summary
    assert list(plans) == ["indicators", "value", "segment", "churn", "retention"]
    assert [row["use"] for row in plans["indicators"]["columns"]] == ["id", "time", "amount"]
    assert "needs the output of indicators" in plans["value"]["read_as"]
    assert "assignments" in plans["churn"]["tables"] and not Path("d").exists()


@pytest.mark.slow
def test_indicators_are_exported(run_as_planned):
    options = "--id customer --time issued --amount amount --as-of 2026-06-30 --export x.csv"
    run_as_planned("indicators", "invoices.csv", *options.split(), out="d")
    exported = pd.read_csv("x.csv", dtype={"customer_id": str}, index_col="customer_id")
    stored = collect_by_id(segmill.read("d").indicators)
    assert len(exported) == 100 and exported.index.tolist() == stored.index.tolist()
    assert exported.monetary.tolist() == pytest.approx(stored.monetary.tolist())


def test_terminal_summary_and_report_command(run_command):
    result = run_command("segment", "in.csv", "--id", "customer", "-k", 3, "--out", "d")
    assert "600 customers fall into 3 segments." in result.stdout
    assert "d/report.html" in result.stdout and "Assigning 600 customers" in result.stderr
    options = "--html zh.html --language zh --export x.csv"
    assert run_command("report", "d", *options.split()).exit_code == 0
    assert 'lang="zh"' in Path("zh.html").read_text("utf-8") and len(pd.read_csv("x.csv")) == 600


@pytest.mark.parametrize(
    ("arguments", "fragment"),
    [
        ("segment inn.csv --out d", "Did you mean 'in.csv'"),
        ("segment in.csv --out d --id region", "--id"),
        ("value in.csv --out d --higher yearly_kw", "Did you mean 'yearly_kwh'"),
        ("value in.csv --out d --higher region", "--missing"),
        ("report d", "no complete segmill run"),
    ],
)
def test_invalid_input_exits_2_with_one_message(run_command, arguments, fragment):
    result = run_command(*arguments.split())
    assert result.is_refusal(fragment), result
    assert result.stdout == "" and not Path("d").exists()


@pytest.mark.slow
def test_outputs_replace_only_what_segmill_wrote(run_command, power_customers):
    power_customers[:300].to_excel("book.xlsx", index=False)
    Path("notes.html").write_text("user content")
    workbook_bytes = Path("book.xlsx").read_bytes()
    job = "segment", "book.xlsx", "--id", "customer", "-k", 2, "--out", "d"

    assert run_command(*job, "--export", "./book.xlsx", "--overwrite").is_refusal("is an input")
    assert run_command(*job, "--export", "in.csv").is_refusal("did not write", "--overwrite")
    assert not Path("d").exists()
    assert run_command(*job, "--export", "list.xlsx").exit_code == 0
    assert run_command("report", "d", "--html", "book.xlsx", "--overwrite").is_refusal("an input")
    assert run_command("report", "d", "--html", "notes.html").is_refusal("--overwrite")
    assert Path("book.xlsx").read_bytes() == workbook_bytes
    assert Path("notes.html").read_text() == "user content"

    assert run_command("report", "d", "--export", "list.xlsx").exit_code == 0
    report = "report", "d", "--html", "notes.html", "--export", "in.csv"
    assert run_command(*report, "--overwrite").exit_code == 0
    assert run_command(*report).exit_code == 0
    assert len(pd.read_csv("in.csv")) == 300
