"""What a notebook gets from a result: profiles, charts, and actions with their evidence."""

from html import escape
from xml.etree import ElementTree

import pytest
import segmill
from helpers import collect_labels
from segmill.errors import InputError
from segmill.jobs.registry import JOBS
from segmill.reporting.terminal_summary import build_terminal_summary

FEATURES = ["yearly_kwh", "night_share", "days_to_pay"]
NAME = "<b>Gold & co</b>"


@pytest.fixture(scope="module")
def result(spark, power_customers):
    return segmill.segment(
        power_customers, id="customer", features=FEATURES, k=4, playbook="power", names={1: NAME}
    )


@pytest.fixture(scope="module")
def groups(result, power_customers):
    return power_customers.groupby(power_customers.customer.map(collect_labels(result)))


def test_profiles_have_a_row_per_segment_and_column(result, power_customers, groups):
    profiles = result.profiles.set_index(["column", "segment"]).sort_index()
    assert profiles.index.is_unique and len(profiles) == 4 * (power_customers.shape[1] - 1)
    for name in FEATURES:
        rows = profiles.loc[name]
        assert rows["median"].tolist() == pytest.approx(groups[name].median().tolist())
        assert rows.overall_mean.tolist() == pytest.approx([power_customers[name].mean()] * 4)
    for row in profiles.loc["region"].dropna(subset="level").itertuples():
        assert row.share == pytest.approx((groups.get_group(row.Index).region == row.level).mean())
        assert row.overall_share == pytest.approx((power_customers.region == row.level).mean())


def test_each_chart_is_a_whole_image(result, tmp_path):
    assert list(result.charts) == ["sizes", "profile", "plane"]
    assert result.html().count("<svg") == 1
    for name, chart in result.charts.items():
        chart.save(tmp_path / f"{name}.svg")
        text = "".join(ElementTree.parse(tmp_path / f"{name}.svg").getroot().itertext())
        assert chart.title in text and f"1. {NAME}" in text
        assert NAME not in chart._repr_html_()
    with pytest.raises(InputError, match=r"\.svg or \.html"):
        result.charts["sizes"].save(tmp_path / "sizes.csv")
    with pytest.raises(KeyError, match="Did you mean 'sizes'"):
        result.charts["size"]


def test_the_evidence_is_true_and_is_shown_and_kept_by_assign(result, power_customers, groups):
    (segment,) = [row for row in result.run.segments if "night tariff" in (row["action"] or "")]
    evidence = segment["action_evidence"]
    assert evidence == (
        f"median night share is {groups.night_share.median()[segment['segment']]:.0%}, "
        f"against {power_customers.night_share.median():.0%} overall"
    )
    assigned = segmill.assign(power_customers, model=result)
    assert assigned.segments.action_evidence.equals(result.segments.action_evidence)
    for run_result, prefix in ((result, "Why: "), (assigned, "Why, among the model's")):
        record, segments = run_result.run.record, run_result.run.segments
        sections = JOBS[record.job].report_sections
        lines = build_terminal_summary(record, segments, sections, 3, "out", None)
        (line,) = [
            line.strip() for line in lines if isinstance(line, str) and f": {evidence}" in line
        ]
        assert line.startswith(prefix)
        assert escape(line, quote=False).replace("'", "&#39;") in run_result.html()
