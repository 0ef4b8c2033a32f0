"""Stores result rows as JSON, and generates the tables of docs/benchmarks.md from them.

`python -m benchmarks.results` writes the page again.
"""

import json
import re
import subprocess
from dataclasses import asdict
from pathlib import Path

from benchmarks.measure import HEADER, ResultRow, Timing

RESULTS_PATH = Path(__file__).with_name("results.json")
PAGE_PATH = Path(__file__).parents[1] / "docs/benchmarks.md"
_TABLE = re.compile(r"(<!-- table: (.+) -->\n)(?:\|.*\n)*")
_MATRIX_HEADER = [
    "job",
    "interface",
    "format",
    "input",
    "s",
    "scan s",
    "times the scan",
    "MB driver / all",
]
_TABLES_BY_CASE_PREFIX = {
    "matrix": "matrix",
    "session": "session",
    **dict.fromkeys(("cold_submit", "small_file", "segment_50m", "load_million"), "commands"),
    "stored_runs": "commands",
    **dict.fromkeys(("indicators", "clv_ledger", "ledger_churn", "follow_ups"), "ledgers"),
}


def read_commit(checkout):
    """Return the short hash of the commit that `checkout` is at."""
    command = ["git", "rev-parse", "--short", "HEAD"]
    return subprocess.check_output(command, cwd=checkout, text=True).strip()


def save_row(case_name, row):
    """Store `row`, in place of any with the same label and peer."""
    records = _read_records()
    table_name = _select_table(case_name, row)
    record = {"table": table_name, "commit": read_commit(RESULTS_PATH.parent), **asdict(row)}
    records[row.label, row.peer_name] = record
    lines = (json.dumps(record, default=float) for record in records.values())
    RESULTS_PATH.write_text("[\n" + ",\n".join(lines) + "\n]\n")


def render_page():
    """Return the page, with the rows of each table after its comment `<!-- table: NAME -->`."""
    records = _read_records().values()

    def render_table(match):
        is_matrix = match[2] == "matrix"
        format_record = _format_matrix_record if is_matrix else _format_record
        rows = [format_record(record) for record in records if record["table"] == match[2]]
        header = _MATRIX_HEADER if is_matrix else [*HEADER, "commit"]
        rows = sorted(rows, key=lambda row: row[0]) if is_matrix else rows
        lines = [header, ["---"] * len(header), *rows]
        return match[1] + "".join(f"| {' | '.join(cells)} |\n" for cells in lines)

    return _TABLE.sub(render_table, PAGE_PATH.read_text())


def _read_records():
    records = json.loads(RESULTS_PATH.read_text())
    return {(record["label"], record["peer_name"]): record for record in records}


def _select_table(case_name, row):
    for prefix, table_name in _TABLES_BY_CASE_PREFIX.items():
        if case_name.startswith(prefix):
            return table_name
    return "baselines" if re.search("sampled|mean days", row.peer_name) else "libraries"


def _format_record(record):
    peer_timing = record["peer_timing"] and Timing(**record["peer_timing"])
    row = ResultRow(record["label"], Timing(**record["timing"]), record["peer_name"], peer_timing)
    return [*row.format_cells(), record["commit"]]


def _format_matrix_record(record):
    timing, scan_seconds = Timing(**record["timing"]), record["peer_timing"]["seconds"]
    return [
        *record["label"].split("; "),
        *(f"{timing.seconds:.1f}", f"{scan_seconds:.2f}", f"{timing.seconds / scan_seconds:.1f}"),
        f"{timing.driver_mb} / {timing.total_mb}",
    ]


if __name__ == "__main__":
    PAGE_PATH.write_text(render_page())
