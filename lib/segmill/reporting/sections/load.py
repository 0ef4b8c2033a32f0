"""Report sections of the `load` job."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from segmill.messages.formatting import format_percent, format_value
from segmill.profiling.profiles import MIN_EFFECT_SIZE
from segmill.reporting.charts import draw_heatmap, render_svg
from segmill.reporting.colors import PALETTE, get_segment_color
from segmill.reporting.crosstab import build_crosstab
from segmill.reporting.elements import Chart, Gallery, ReportTable
from segmill.reporting.run_view import RunView, format_segment_label
from segmill.reporting.sections.base import ReportSections, SegmentMetric
from segmill.reporting.sections.k_selection import (
    build_k_selection_galleries,
    build_k_selection_tables,
)
from segmill.reporting.sections.load_analyses import ANALYSIS_SECTIONS
from segmill.reporting.sections.load_peaks import PEAK_SECTIONS
from segmill.storage.format_v1.tables import SegmentRow

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_HOURS_PER_DAY = 24
_HOUR_TICKS = range(0, _HOURS_PER_DAY + 1, 6)
_MAX_DATE_FACTORS = 4  # more lines would make the chart illegible


def _build_findings(run: RunView) -> Iterator[str]:
    """State the largest difference in a column of `join` or `profile`."""
    load_metric_names = ("mean_kw", *run.summary["features"])
    candidates = [
        (entry["strength"], segment["segment"], entry["column"], segment)
        for segment in run.described_segments
        for entry in segment["profile"]
        if entry["column"] not in load_metric_names
        and entry["strength"] >= MIN_EFFECT_SIZE
        and run.is_contrast_visible(segment, entry["column"])
    ]
    if candidates:
        *_, column, segment = max(candidates)
        contrast = run.format_contrast(segment, column)
        yield run.messages.format("also differs", name=segment["name"], contrast=contrast)


def _build_area_tables(run: RunView) -> Iterator[ReportTable]:
    if areas := run.details.get("areas"):
        yield build_crosstab(
            run.messages.format("areas"),
            {
                (area, int(segment)): meter_count
                for area, meter_counts in areas.items()
                for segment, meter_count in meter_counts.items()
            },
            run.min_group_size,
        )


def _build_galleries(run: RunView) -> Iterator[Gallery]:
    messages, calendars = run.messages, run.details["calendars"]
    segments = [row for row in run.described_segments if str(row["segment"]) in calendars]
    drawers = {
        "curves": _draw_daily_curves,
        "kw curves": _draw_kw_curves,
        "calendars": _draw_calendar,
    }
    if "kw_curves" not in run.details:  # stored by an earlier release
        del drawers["kw curves"]
    for key, draw in drawers.items():
        charts = [
            Chart(
                format_segment_label(segment),
                render_svg(f"{key}{segment['segment']}", partial(draw, run, segment), 2.6),
            )
            for segment in segments
            # Without its suspect meters, a described segment can be too small for a kW curve.
            if draw is not _draw_kw_curves or str(segment["segment"]) in run.details["kw_curves"]
        ]
        yield Gallery(messages.format(key), charts, messages.format(f"{key} lead"))


def _build_appendix_galleries(run: RunView) -> Iterator[Gallery]:
    messages = run.messages
    yield Gallery(
        messages.format("date factors"),
        [Chart("", render_svg("factors", partial(_draw_date_factors, run)))],
        messages.format("date factors lead"),
    )
    yield from build_k_selection_galleries(run)


def _draw_daily_curves(run: RunView, segment: SegmentRow, axes: "Axes") -> None:
    if quartiles := run.details["bands"].get(str(segment["segment"])):
        color = get_segment_color(segment["segment"])
        axes.fill_between(
            _list_hours(run), *np.array(quartiles, float), color=color, alpha=0.15, lw=0
        )
    curves = [segment["weekday_curve"], segment["weekend_curve"]]
    _draw_curves(run, segment, axes, curves, run.messages.format("relative load"))


def _draw_kw_curves(run: RunView, segment: SegmentRow, axes: "Axes") -> None:
    _draw_curves(run, segment, axes, run.details["kw_curves"][str(segment["segment"])], "kW")


def _draw_curves(
    run: RunView, segment: SegmentRow, axes: "Axes", curves: list[list[float]], y_label: str
) -> None:
    color, values = get_segment_color(segment["segment"]), np.array(curves, float)
    for key, curve, line_style in zip(("weekday", "weekend"), values, ("-", "--"), strict=True):
        axes.plot(_list_hours(run), curve, line_style, color=color, label=run.messages.format(key))
    axes.set(xticks=_HOUR_TICKS, xlabel=run.messages.format("hour"), ylabel=y_label)
    axes.set_ylim(bottom=None if (values < 0).any() else 0, top=max(axes.get_ylim()[1], 0))
    axes.legend(ncols=2, loc="best")


def _list_hours(run: RunView) -> np.ndarray:
    return (np.arange(run.summary["slots"]) + 0.5) * _HOURS_PER_DAY / run.summary["slots"]


def _draw_calendar(run: RunView, segment: SegmentRow, axes: "Axes") -> None:
    loads = np.array(run.details["calendars"][str(segment["segment"])], float)  # (days, hours)
    draw_heatmap(axes, loads.T, origin="lower", extent=(0.5, len(loads) + 0.5, 0, _HOURS_PER_DAY))
    axes.set(
        yticks=_HOUR_TICKS,
        xlabel=run.messages.format("day since", day=run.summary["first_day"]),
        ylabel=run.messages.format("hour"),
    )


def _draw_date_factors(run: RunView, axes: "Axes") -> None:
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

    first_day = np.datetime64(run.summary["first_day"])
    for index, factor in enumerate(run.details["date_factors"][:_MAX_DATE_FACTORS]):
        dates = first_day + np.arange(len(factor))
        axes.plot(dates, np.array(factor, float), color=PALETTE[index], label=str(index + 1))
    locator = AutoDateLocator(maxticks=6)
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    axes.legend(ncols=_MAX_DATE_FACTORS)


_APPENDIX_SECTIONS = ReportSections(
    build_findings=_build_findings, build_galleries=_build_appendix_galleries
)
_SHAPE_SECTIONS = ReportSections(
    build_tables=build_k_selection_tables,
    build_appendix_tables=_build_area_tables,
    build_galleries=_build_galleries,
    segment_metrics=(
        SegmentMetric("peak_time", format_value),
        SegmentMetric("load_factor", format_percent),
        SegmentMetric("night_share", format_percent),
        SegmentMetric("energy_share", format_percent),
        SegmentMetric("peak_share", format_percent),
    ),
    run_metric_keys=("rank", "relative_error", "passes"),
)
LOAD_SECTIONS = sum([PEAK_SECTIONS, *ANALYSIS_SECTIONS, _APPENDIX_SECTIONS], _SHAPE_SECTIONS)
