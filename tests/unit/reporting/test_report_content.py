import subprocess
import sys
from datetime import date

import pytest
from segmill.messages.formatting import NO_VALUE
from segmill.reporting.crosstab import build_crosstab
from segmill.reporting.elements import ReportTable
from segmill.reporting.html import render_report
from segmill.reporting.sections.base import ReportSections
from segmill.reporting.sections.segment import SEGMENT_SECTIONS
from segmill.reporting.terminal_summary import TextTable, build_terminal_summary
from segmill.reporting.view_model import ReportViewModel
from segmill.storage.runs import RunRecord


def build_entry(median, effect_size=0.0):
    return {
        **{"column": "spend", "kind": "number", "used": True, "missing": 0, "mean": median},
        **{"lower_quartile": median - 1, "median": median, "upper_quartile": median + 1},
        **{"lean": effect_size, "strength": abs(effect_size)},
    }


def build_segment(number, name, size, median=50, effect_size=0.0):
    profile = [build_entry(median, effect_size)]
    return {"segment": number, "name": name, "size": size, "share": size / 2000, "profile": profile}


def build_record(job="segment", options=None, summary=None, details=None):
    counts = {"rows_read": 2002, "customers": 2000, "rejected": 2, "rejects": {"no date": 2}}
    summary = counts | {"k": 3, "as_of": "2026-02-01"} | (summary or {})
    details = {"notes": [], "everyone": [build_entry(30)], "profile_rows": 2000} | (details or {})
    as_of = date(2026, 2, 1)
    return RunRecord("id", as_of, job, "in.csv", None, options or {}, summary, {}, details, [])


SEGMENTS = [
    build_segment(1, "Low", 1500, 20, -0.7),
    build_segment(2, "<b>High</b>", 497, 80, 0.9) | {"action": "Call"},
    build_segment(3, "Tiny", 3, 987, 1.0),
]


def test_the_terminal_summary_lists_a_small_segment_without_its_values():
    items = build_terminal_summary(
        build_record(), SEGMENTS, SEGMENT_SECTIONS, 4, "out", "out/report.html"
    )
    assert items == [
        "",
        "2,000 customers fall into 3 segments.",
        "The largest is “Low”, with 75% of them.",
        "“<b>High</b>” stands out most. Its median spend is 80, against 30 overall.",
        TextTable(
            ["", "segment", "customers", "share", "median spend"],
            [
                ["1", "Low", "1,500", "75%", "20"],
                ["2", "<b>High</b>", "497", "25%", "80"],
                ["3", "Tiny", "3", "0.1%", NO_VALUE],
                ["", "Everyone", "2,000", "100%", "30"],
            ],
            text_column_count=2,
        ),
        "2. <b>High</b>: Call",
        "2 rejected: no date.",
        "Tables are in out. Open out/report.html for the report.",
    ]


def test_a_run_without_segments_has_no_table():
    record = build_record("indicators")
    assert build_terminal_summary(record, [], ReportSections(), 4, "out", None) == [
        "",
        "2,002 ledger rows give indicators for 2,000 customers as of 2026-02-01.",
        "2 rejected: no date.",
        "Tables are in out.",
    ]


def test_the_page_escapes_text_and_suppresses_small_segments():
    page = render_report(build_record(), SEGMENTS, SEGMENT_SECTIONS)
    assert "“&lt;b&gt;High&lt;/b&gt;” stands out most" in page and "<b>High" not in page
    assert "3. (under 10 customers, not described)" in page
    assert "Tiny" not in page and "987" not in page


def test_the_page_describes_the_largest_segments_with_segment_zero_last():
    segments = [build_segment(number, "Name", 200 - number) for number in range(70)]
    view = ReportViewModel(build_record(), segments, ReportSections())
    assert [segment["segment"] for segment in view.run.described_segments] == [*range(1, 60), 0]


@pytest.mark.parametrize(
    ("options", "details", "language", "expected"),
    [
        ({"language": "zh", "labels": {"spend": "outlay"}}, {}, None, "outlay中位数"),
        ({"language": "zh", "labels": {"spend": "outlay"}}, {}, "en", "median outlay"),
        ({}, {"words": {"language": "zh", "labels": {"spend": "outlay"}}}, None, "outlay中位数"),
    ],
)
def test_the_page_uses_the_stored_language_and_labels(options, details, language, expected):
    record = build_record(options=options, details=details)
    assert expected in render_report(record, SEGMENTS, ReportSections(), language)


def test_a_job_supplies_colors_and_tables_around_the_comparison():
    def create_table_builder(title):
        return lambda run: [ReportTable(title, [], [])]

    sections = ReportSections(
        build_tables=create_table_builder("summary"),
        build_detail_tables=create_table_builder("detail"),
        build_appendix_tables=create_table_builder("appendix"),
        get_color=lambda segment: f"#00000{segment}",
    )
    record = build_record(
        summary={"previous_as_of": "2026-01-01"},
        details={"migration": [{"from_segment": 1, "to_segment": 2, "customers": 50}]},
    )
    view = ReportViewModel(record, SEGMENTS, sections)
    titles = [table.title.split()[0] for table in view.build_all_tables()]
    assert titles == ["summary", "detail", "Who", "appendix"]
    assert "background:#000002" in render_report(record, SEGMENTS, sections)


def test_a_crosstab_masks_small_counts_and_puts_null_last():
    counts = {(None, 1): 12, (2, None): 3, (1, 1): 1500}
    table = build_crosstab("Moves", counts, 10, "joined", "left")
    assert table.header == ["", "1", "left"]
    assert table.rows == [["1", "1,500", ""], ["2", "", "<10"], ["joined", "12", ""]]


def test_importing_the_sections_does_not_import_the_rendering_libraries():
    script = (
        "import sys\n"
        "from segmill.reporting import export, html, terminal_summary\n"
        "from segmill.reporting.sections import churn, load, segment, value\n"
        "print(sorted({'jinja2', 'matplotlib', 'openpyxl'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
