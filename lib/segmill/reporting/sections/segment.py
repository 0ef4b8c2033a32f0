"""Report sections of the `segment` job."""

from collections.abc import Iterator
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np

from segmill.messages.formatting import format_percent, format_value
from segmill.profiling.profiles import MIN_EFFECT_SIZE
from segmill.reporting.charts import draw_heatmap, render_svg
from segmill.reporting.colors import get_segment_color
from segmill.reporting.crosstab import build_crosstab
from segmill.reporting.elements import Chart, Gallery, ReportTable
from segmill.reporting.run_view import RunView
from segmill.reporting.sections.base import ReportSections
from segmill.reporting.sections.column_weights import build_column_weight_tables
from segmill.reporting.sections.k_selection import (
    build_k_selection_galleries,
    build_k_selection_tables,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def _build_findings(run: RunView) -> Iterator[str]:
    """Name the largest segment, and the largest effect among features and among other columns."""
    segments = [segment for segment in run.described_segments if segment["segment"]]
    if not segments:
        return
    largest = max(segments, key=lambda segment: segment["size"])
    yield run.messages.format(
        "largest", name=largest["name"], share=format_percent(largest["share"])
    )
    for is_feature, key in ((True, "stands out"), (False, "also differs")):
        candidates = [
            (segment, entry)
            for segment in segments
            for entry in segment["profile"]
            if entry["used"] == is_feature
            and entry["strength"] >= MIN_EFFECT_SIZE
            and "repeats" not in entry
            and run.is_contrast_visible(segment, entry["column"])
        ]
        if candidates:
            segment, entry = max(candidates, key=lambda candidate: candidate[1]["strength"])
            contrast = run.format_contrast(segment, entry["column"])
            yield run.messages.format(key, name=segment["name"], contrast=contrast)


def _build_tables(run: RunView) -> Iterator[ReportTable]:
    yield from build_k_selection_tables(run)
    yield from build_column_weight_tables(run)
    if run.summary.get("loadings"):
        yield _build_loadings_table(run)
    if run.summary.get("within_class_deviation"):
        yield _build_deviation_table(run)
    yield from _build_split_tables(run)


def _build_loadings_table(run: RunView) -> ReportTable:
    loadings, messages = run.summary["loadings"], run.messages
    rows = [
        [messages.format_column(name), *(f"{factor[name]:.2f}" for factor in loadings.values())]
        for name in next(iter(loadings.values()))
    ]
    header = ["", *map(messages.format_column, loadings)]
    return ReportTable(messages.format("loadings"), header, rows)


def _build_deviation_table(run: RunView) -> ReportTable:
    by_method, messages = run.summary["within_class_deviation"], run.messages
    rows = [
        [segment, *(format_value(deviations[segment]) for deviations in by_method.values())]
        for segment in by_method["som"]
    ]
    header = [messages.format("segment"), *map(messages.format, by_method)]
    return ReportTable(messages.format("deviation"), header, rows)


def _build_split_tables(run: RunView) -> Iterator[ReportTable]:
    """Yield one contingency table for each pair of consecutive cuts."""
    all_splits = run.summary.get("splits", [])
    for (k, next_k), splits in groupby(all_splits, lambda split: (split["k"], split["next_k"])):
        yield build_crosstab(
            run.messages.format("splits", k=k, finer=next_k),
            {(split["segment"], split["next_segment"]): split["size"] for split in splits},
            run.min_group_size,
        )


def _build_galleries(run: RunView) -> Iterator[Gallery]:
    if (projection := run.details.get("plane")) and projection["cells"]:
        yield Gallery(
            run.messages.format("map"),
            [Chart("", render_svg("plane", partial(_draw_projection, run), 4.4, show_axes=False))],
            run.messages.format("map caption", share=f"{projection['explained']:.0%}"),
            has_segment_legend=True,
        )
    if "u_matrix" in run.details:
        yield _build_som_gallery(run)
    yield from build_k_selection_galleries(run)


def _draw_projection(run: RunView, axes: "Axes") -> None:
    """Draw the grid over the first two principal components, with area by customer count."""
    x, y, segments, counts = np.array(run.details["plane"]["cells"]).T
    marker_sizes = 12 + 110 * np.sqrt(counts / counts.max())
    colors = [get_segment_color(int(segment)) for segment in segments]
    axes.scatter(x, y, marker_sizes, colors, marker="s", lw=0)


def _build_som_gallery(run: RunView) -> Gallery:
    messages = run.messages
    grids = {messages.format("u-matrix"): run.details["u_matrix"]} | {
        messages.format_column(name): grid for name, grid in run.details["planes"].items()
    }
    charts = [
        Chart(
            title,
            render_svg(f"som{index}", partial(draw_heatmap, values=grid), 3.6, show_axes=False),
        )
        for index, (title, grid) in enumerate(grids.items())
    ]
    return Gallery(
        messages.format("som title"), charts, messages.format("som lead"), is_compact=True
    )


SEGMENT_SECTIONS = ReportSections(
    build_findings=_build_findings,
    build_tables=_build_tables,
    build_galleries=_build_galleries,
    run_metric_keys=(
        "sse",
        "separation",
        "silhouette",
        "davies_bouldin",
        "quantisation_error",
        "topographic_error",
        "fuzziness",
        "passes",
    ),
)
