"""Report sections of the `churn` job."""

import textwrap
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from segmill.messages.formatting import format_percent, format_value, truncate_text
from segmill.reporting.charts import draw_cumulative_curve, render_svg, set_percent_ticks
from segmill.reporting.colors import GRAY, PRIMARY_COLOR
from segmill.reporting.elements import Chart, Gallery, ReportTable
from segmill.reporting.run_view import RunView
from segmill.reporting.sections.base import ReportSections, SegmentMetric
from segmill.storage.format_v1.churn import Driver

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_HEADLINE_DRIVERS = 3
_MAX_TABLE_DRIVERS = 8
_MAX_NUMBER_TICKS, _MAX_DATE_TICKS, _MAX_AXIS_CHARACTERS = 7, 4, 48
_BASELINE_COLOR = "#dd6b20"
# By segment: already churned, then the risk bands from red (highest) to green (lowest).
_RISK_BAND_COLORS = (GRAY, "#c53030", "#dd6b20", "#d69e2e", "#2f855a")


def _get_risk_band_color(segment: int) -> str:
    return _RISK_BAND_COLORS[segment]


def _build_findings(run: RunView) -> Iterator[str]:
    summary, messages = run.summary, run.messages
    message_args = {
        "rate": format_percent(summary["churn_rate"]),
        "auc": f"{summary['auc']:.2f}",
        "rows": f"{summary['test_rows']:,}",
    }
    if days := summary.get("churn_days"):
        count = f"{summary['already_churned']:,}"
        yield messages.format("ledger found", days=days, count=count, **message_args)
        key = "ledger tested" if summary["test_date"] else "ledger held out"
        yield messages.format(key, date=summary["test_date"], **message_args)
    else:
        yield messages.format("churn found", **message_args)
    if baseline := summary.get("baseline"):
        column = messages.format_column(baseline["column"])
        yield messages.format("churn baseline", column=column, auc=f"{baseline['auc']:.2f}")
    if summary["found_signal"]:
        top_quintile_gain = summary["deciles"][1]["gain"]  # gains are cumulative
        drivers = map(messages.format_column, summary["drivers"][:_MAX_HEADLINE_DRIVERS])
        yield messages.format(
            "churn gains", gain=format_percent(top_quintile_gain), drivers=messages.join(drivers)
        )


def _build_tables(run: RunView) -> Iterator[ReportTable]:
    messages = run.messages
    if drivers := run.details.get("drivers"):
        header = list(map(messages.format, ("column", "importance", "direction")))
        rows = [
            [
                messages.format_column(driver["column"]),
                format_percent(driver["importance"]),
                messages.format(f"risk {driver['direction']}", level=driver.get("level")),
            ]
            for driver in drivers[:_MAX_TABLE_DRIVERS]
        ]
        yield ReportTable(messages.format("drivers"), header, rows)
    if leaves := run.details.get("leaves"):
        # A ledger's rows are snapshots, of which each customer has several.
        is_ledger, total = "churn_days" in run.summary, sum(leaf["size"] for leaf in leaves)
        header = list(
            map(messages.format, ("rule", "share" if is_ledger else "size", "churn rate"))
        )
        rows = [
            [
                leaf["words"][messages.language],
                format_percent(leaf["size"] / total) if is_ledger else f"{leaf['size']:,}",
                format_percent(leaf["rate"]),
            ]
            for leaf in leaves
        ]
        yield ReportTable(messages.format("tree"), header, rows)


def _build_galleries(run: RunView) -> Iterator[Gallery]:
    messages = run.messages
    charts = [
        Chart(
            messages.format(key),
            render_svg(key, partial(draw, run)),
            messages.format(f"{key} caption"),
        )
        for key, draw in (("gains", _draw_gains), ("calibration", _draw_calibration))
    ]
    yield Gallery(messages.format("churn title"), charts)
    if drivers := [driver for driver in run.details.get("drivers", []) if "curve" in driver]:
        max_probability = max(max(driver["curve"]["probabilities"]) for driver in drivers)
        charts = [
            Chart(
                messages.format_column(driver["column"]),
                render_svg(f"curve {i}", partial(_draw_effect, run, driver, max_probability), 2.6),
            )
            for i, driver in enumerate(drivers)
        ]
        yield Gallery(messages.format("effects"), charts, messages.format("effects lead"))


def _draw_gains(run: RunView, axes: "Axes") -> None:
    messages, shares = run.messages, np.arange(1, 11) / 10
    gains = np.array([decile["gain"] for decile in run.summary["deciles"]])
    draw_cumulative_curve(
        axes, shares, gains, messages.format("riskiest first"), messages.format("leavers reached")
    )
    if baseline := run.summary.get("baseline"):
        (line,) = axes.plot([0, *shares], [0, *baseline["gains"]], color=_BASELINE_COLOR)
        column = truncate_text(messages.format_column(baseline["column"]))
        labels = [messages.format("model"), messages.format("baseline", column=column)]
        axes.legend([axes.lines[1], line], labels, loc="lower right", fontsize=9)


def _draw_effect(run: RunView, driver: Driver, max_probability: float, axes: "Axes") -> None:
    values, probabilities = driver["curve"]["values"], driver["curve"]["probabilities"]
    kind, positions = run.get_overall_entry(driver["column"])["kind"], range(len(values))
    if kind == "category":
        axes.bar(positions, probabilities, color=PRIMARY_COLOR)
        labels = [run.format_category(str(value)) for value in values]
        is_crowded = len(labels) * max(map(len, labels)) > _MAX_AXIS_CHARACTERS
        labels = [textwrap.fill(text, _MAX_AXIS_CHARACTERS // len(labels)) for text in labels]
        axes.set_xticks(positions, labels, fontsize=8 if is_crowded else 10)
    else:  # the values are quantiles, so equal spacing suits a skewed column
        axes.plot(positions, probabilities, "o-", color=PRIMARY_COLOR, ms=4)
        step = -(-len(values) // (_MAX_NUMBER_TICKS if kind == "number" else _MAX_DATE_TICKS))
        labels = [format_value(value, kind) for value in values[::step]]
        axes.set_xticks(positions[::step], labels, fontsize=9)
    axes.set(ylim=(0, 1.1 * max_probability), ylabel=run.messages.format("chance"))
    set_percent_ticks(axes.yaxis)


def _draw_calibration(run: RunView, axes: "Axes") -> None:
    predicted = [decile["predicted"] for decile in run.summary["deciles"]]
    observed = [decile["observed"] for decile in run.summary["deciles"]]
    axes.plot([0, max(predicted)], [0, max(predicted)], color=GRAY, ls="--")
    axes.plot(predicted, observed, "o", color=PRIMARY_COLOR)
    set_percent_ticks(axes.xaxis, axes.yaxis)
    axes.set(xlabel=run.messages.format("predicted"), ylabel=run.messages.format("observed"))


CHURN_SECTIONS = ReportSections(
    build_findings=_build_findings,
    build_tables=_build_tables,
    build_galleries=_build_galleries,
    segment_metrics=(
        SegmentMetric("mean_probability", format_percent),
        SegmentMetric("value_at_risk", format_value),
    ),
    run_metric_keys=("auc", "pr_auc"),
    get_color=_get_risk_band_color,
)
