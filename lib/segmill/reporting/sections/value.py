"""Report sections of the `value` job."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from segmill.algorithms.preprocessing.indicator_scaler import MAX_SCORE
from segmill.messages.formatting import format_percent, format_value
from segmill.reporting.charts import draw_cumulative_curve, render_svg, set_percent_ticks
from segmill.reporting.colors import PRIMARY_COLOR, TEXT_COLOR
from segmill.reporting.elements import Chart, Gallery, ReportTable
from segmill.reporting.run_view import RunView, format_segment_label
from segmill.reporting.sections.base import ReportSections, SegmentMetric

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MIN_STATED_SHARE_ERROR = 0.01  # a smaller one hardly shows in a rounded percentage


class _Concentration(NamedTuple):
    """Each tier's share of the total of one indicator, top tier first."""

    column: str
    tier_shares: list[float]


def _build_findings(run: RunView) -> Iterator[str]:
    messages = run.messages
    weights = run.summary["weights"]
    max_weight = format_percent(max(weights.values()))
    heaviest = [name for name, weight in weights.items() if format_percent(weight) == max_weight]
    yield messages.format(
        "heaviest" if len(heaviest) == 1 else "equally heavy",
        column=messages.join(map(messages.format_column, heaviest)),
        weight=max_weight,
    )
    top_tier = run.segments[0]
    is_described = top_tier["segment"] == 1 and top_tier in run.described_segments
    if is_described and (concentration := _find_concentration(run)):
        yield messages.format(
            "top tier",
            column=messages.format_column(concentration.column),
            share=format_percent(top_tier["share"]),
            held=format_percent(concentration.tier_shares[0]),
        )
    yield from _build_bound_findings(run)


def _build_bound_findings(run: RunView) -> Iterator[str]:
    """State each tier that is empty, or whose size is not the requested one."""
    messages, sizes = run.messages, {tier["segment"]: tier["size"] for tier in run.segments}
    tier_count, customer_count = len(run.summary.get("tier_bounds", [])) + 1, sum(sizes.values())
    if empty_tiers := [str(n) for n in range(1, tier_count + 1) if n not in sizes]:
        yield messages.format("empty tiers", numbers=messages.join(empty_tiers), k=tier_count)
    for number, requested in enumerate(run.details.get("requested_shares", []), start=1):
        share = sizes[number] / customer_count
        if abs(share - requested) > max(_MIN_STATED_SHARE_ERROR, 1 / customer_count):
            yield messages.format(
                "tied tier",
                number=number,
                share=format_percent(share),
                requested=format_percent(requested),
            )


def _find_concentration(run: RunView) -> _Concentration | None:
    """Return the higher-is-better amount of which the top tier has the largest share."""
    candidates = []
    for column, is_higher_better in run.details["higher"].items():
        if is_higher_better and run.get_overall_entry(column)["kind"] == "number":
            totals = [
                (entry["mean"] or 0) * (tier["size"] - entry["missing"])
                for tier in run.segments
                for entry in tier["profile"]
                if entry["column"] == column
            ]
            if min(totals) >= 0 and sum(totals) > 0:
                candidates.append(_Concentration(column, [total / sum(totals) for total in totals]))
    # A sparse column, such as a count of rare events, is concentrated but does not measure value.
    dense_candidates = [
        candidate
        for candidate in candidates
        if (run.get_overall_entry(candidate.column)["lower_quartile"] or 0) > 0
    ]
    return max(
        dense_candidates or candidates, key=lambda candidate: candidate.tier_shares[0], default=None
    )


def _sort_weights(run: RunView) -> list[tuple[str, float]]:
    return sorted(run.summary["weights"].items(), key=lambda item: -item[1])


def _format_heading(run: RunView, key: str, is_estimate: bool | None) -> str:
    heading = run.messages.format(key)
    return run.messages.format("value estimate", heading=heading) if is_estimate else heading


def _build_weight_tables(run: RunView) -> Iterator[ReportTable]:
    messages, textbook_weights = run.messages, run.summary["textbook_weights"]
    header = [
        messages.format("indicator"),
        messages.format("weight"),
        _format_heading(run, "textbook weight", run.details.get("has_estimated_textbook_weights")),
    ]
    rows = [
        [
            messages.format("fixed weight", column=messages.format_column(name))
            if name in run.details.get("fixed_weights", [])
            else messages.format_column(name),
            format_percent(weight),
            format_percent(textbook_weights[name]),
        ]
        for name, weight in _sort_weights(run)
    ]
    yield ReportTable(messages.format("weights"), header, rows)


def _build_detail_tables(run: RunView) -> Iterator[ReportTable]:
    yield from _build_sensitivity_tables(run)
    yield from _build_dimension_tables(run)


def _build_sensitivity_tables(run: RunView) -> Iterator[ReportTable]:
    if not (sensitivity := run.summary.get("weight_sensitivity")):
        return
    messages = run.messages

    def format_count(count: int) -> str:
        return f"{count:,} ({format_percent(count / run.summary['customers'])})"

    rows = [
        [
            messages.format_column(name),
            format_count(sensitivity[name]["decreased"]),
            format_count(sensitivity[name]["increased"]),
        ]
        for name, _ in _sort_weights(run)
        if name in sensitivity
    ]
    title = _format_heading(run, "weight sensitivity", run.details["has_estimated_sensitivity"])
    header = list(map(messages.format, ("indicator", "weight decreased", "weight increased")))
    yield ReportTable(title, header, rows)


def _build_dimension_tables(run: RunView) -> Iterator[ReportTable]:
    if by_dimension := run.details.get("dimension_scores"):
        rows = [
            [format_segment_label(tier)]
            + [format_value(scores[str(tier["segment"])]) for scores in by_dimension.values()]
            for tier in run.described_segments
        ]
        header = [run.messages.format("segment"), *by_dimension]
        yield ReportTable(run.messages.format("dimension scores"), header, rows)


def _build_galleries(run: RunView) -> Iterator[Gallery]:
    messages = run.messages
    histogram = render_svg("scores", partial(_draw_score_histogram, run))
    charts = [Chart(messages.format("scores"), histogram, messages.format("scores caption"))]
    if concentration := _find_concentration(run):
        charts.append(_build_concentration_chart(run, concentration))
    yield Gallery(messages.format("value title"), charts)


def _draw_score_histogram(run: RunView, axes: "Axes") -> None:
    counts = np.array(run.details["score_counts"])
    bin_width = MAX_SCORE / len(counts)
    shares = np.where(counts >= run.min_group_size, counts, 0) / counts.sum()
    left_edges = np.arange(len(counts)) * bin_width
    axes.bar(left_edges, shares, bin_width, align="edge", color=PRIMARY_COLOR)
    for bound in run.summary.get("tier_bounds", []):
        axes.axvline(bound, color=TEXT_COLOR, ls="--", lw=1)
    set_percent_ticks(axes.yaxis)
    axes.set(xlabel=run.messages.format("score"), ylabel=run.messages.format("share of customers"))


def _build_concentration_chart(run: RunView, concentration: _Concentration) -> Chart:
    messages, points = run.messages, _select_tier_points(run)
    draw = partial(
        draw_cumulative_curve,
        x_shares=np.cumsum([tier["share"] for tier in run.segments])[points],
        y_shares=np.cumsum(concentration.tier_shares)[points],
        x_label=messages.format("best first"),
        y_label=messages.format("share of total"),
    )
    return Chart(
        messages.format("concentration", column=messages.format_column(concentration.column)),
        render_svg("held", draw),
        messages.format("concentration caption"),
    )


def _select_tier_points(run: RunView) -> list[int]:
    """Return the tiers that get a point, so that no step between points is a small group's."""
    points, step_size = [], 0
    for index, tier in enumerate(run.segments):
        step_size += tier["size"]
        if step_size >= run.min_group_size:
            points.append(index)
            step_size = 0
    return [*points[:-1], len(run.segments) - 1]


VALUE_SECTIONS = ReportSections(
    build_findings=_build_findings,
    build_tables=_build_weight_tables,
    build_detail_tables=_build_detail_tables,
    build_galleries=_build_galleries,
    segment_metrics=(SegmentMetric("mean_score", format_value),),
)
