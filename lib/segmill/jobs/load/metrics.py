"""What a `load` run reports about each segment's shape: curves, calendars, name and areas."""

import numpy as np

from segmill.algorithms.factorization.date_factors import orthonormalize_date_factors
from segmill.algorithms.meters.load_shapes import classify_load_shape
from segmill.algorithms.meters.usage import SHAPE_METRICS
from segmill.inputs.blocks import Block
from segmill.inputs.meters.grid import TimeGrid
from segmill.jobs.common.assignment import AssignmentStatistics
from segmill.jobs.common.output import RunFragment
from segmill.jobs.load.assignment import LoadStatistics
from segmill.jobs.load.model import LoadModel
from segmill.messages.catalog import MessageCatalog
from segmill.profiling.profiles import get_min_group_size
from segmill.storage.format_v1 import Details
from segmill.storage.format_v1.tables import SegmentMetrics

_SHAPES_WITHOUT_PEAK = ("flat", "bursts", "solar", "export")
_MIN_STEADY_LOAD_FACTOR = 0.3  # below this, only the mean over many days is flat
_MIN_PEAK_GAP_HOURS = 1.5  # the maximum of one broad peak may be in any of its adjacent intervals
_MAX_CALENDARS = 16  # bounds the report's size


def summarize_load_segments(
    model: LoadModel,
    sample: Block,
    statistics: AssignmentStatistics[LoadStatistics],
    messages: MessageCatalog,
) -> RunFragment:
    """Return each segment's title, metrics and charts' data."""
    grid, calendars = model.grid, statistics.job.calendars
    clusters_by_size = np.argsort(-statistics.clusters.sizes[1:], kind="stable") + 1
    cluster_by_number = {int(model.segment_numbers[c]): int(c) for c in clusters_by_size}
    curves = statistics.job.curves
    # Suspect meters describe a segment only if it has no others.
    groups = {
        number: cluster if curves.reading_counts[cluster].any() else cluster + model.k + 1
        for number, cluster in cluster_by_number.items()
    }
    metrics = {n: _compute_metrics(model, statistics.job, group) for n, group in groups.items()}
    mean_curves = {number: curves.compute_curves(group)[2] for number, group in groups.items()}
    shapes = {number: classify_load_shape(curve) for number, curve in mean_curves.items()}
    for number, shape in shapes.items():
        if shape == "flat" and metrics[number]["load_factor"] < _MIN_STEADY_LOAD_FACTOR:
            shapes[number] = "bursts"
    min_group_size = get_min_group_size(statistics.customer_count)
    slots_per_hour = 60 // grid.interval_minutes if 60 % grid.interval_minutes == 0 else 1
    details: Details = {
        "date_factors": orthonormalize_date_factors(model.date_factors).rows.round(4).tolist(),
        "bands": _compute_quartile_bands(model, sample, cluster_by_number, min_group_size),
        "kw_curves": {
            str(number): curves.compute_curves(group, is_relative=False)[:2].round(4).tolist()
            for number, group in list(groups.items())[:_MAX_CALENDARS]
            if statistics.job.shape_moments.counts[group].max() >= min_group_size
        },
        "calendars": {
            str(number): calendars.compute_mean_calendar(cluster, slots_per_hour, min_group_size)
            .round(2)
            .tolist()
            for number, cluster in list(cluster_by_number.items())[:_MAX_CALENDARS]
        },
    }
    return RunFragment(
        details=details | _count_meters_by_area(model, statistics, min_group_size),
        titles=build_shape_titles(shapes, mean_curves, grid, messages),
        segment_metrics=metrics,
    )


def _compute_metrics(model: LoadModel, statistics: LoadStatistics, group: int) -> SegmentMetrics:
    weekday_curve, weekend_curve, curve = statistics.curves.compute_curves(group)
    means = dict(zip(SHAPE_METRICS, statistics.shape_moments.mean[group], strict=True))
    return {
        "peak_time": model.grid.format_slot_time(_find_peak_slot(curve)),
        "load_factor": means["load_factor"],
        "night_share": means["night_share"],
        "weekday_curve": weekday_curve.tolist(),
        "weekend_curve": weekend_curve.tolist(),
    }


def _find_peak_slot(curve: np.ndarray) -> int:
    return int(np.nan_to_num(curve, nan=-np.inf).argmax())


def build_shape_titles(
    shapes: dict[int, str], curves: dict[int, np.ndarray], grid: TimeGrid, messages: MessageCatalog
) -> dict[int, str]:
    """Name each segment by its shape, with the peak time if that tells it from all of that shape.

    Each of `curves` is `(slot_count,)`. `name_segments` adds traits to the titles that are equal.
    """
    peak_slots, titles = {number: _find_peak_slot(curve) for number, curve in curves.items()}, {}
    for number, shape in shapes.items():
        title, slot = messages.format(f"shape {shape}"), peak_slots[number]
        other_slots = np.array(
            [peak_slots[n] for n in shapes if n != number and shapes[n] == shape]
        )
        gap_hours = np.abs(other_slots - slot) * 24 / grid.slot_count
        is_distinct = (np.minimum(gap_hours, 24 - gap_hours) >= _MIN_PEAK_GAP_HOURS).all()
        if len(other_slots) and is_distinct and shape not in _SHAPES_WITHOUT_PEAK:
            title = messages.format("shape at", shape=title, time=grid.format_slot_time(slot))
        titles[number] = title
    return titles


def _compute_quartile_bands(
    model: LoadModel, sample: Block, cluster_by_number: dict[int, int], min_group_size: int
) -> dict[str, list[list[float]]]:
    """Return the quartiles of the sampled meters' fitted mean weekday, by segment."""
    grid, clusters = model.grid, model.predict(sample).clusters
    days = grid.is_weekend if grid.is_weekend.all() else ~grid.is_weekend
    mean_day = orthonormalize_date_factors(model.date_factors).rows[:, days].mean(axis=1)
    curves = model.get_factors(sample).reshape(len(clusters), grid.slot_count, -1) @ mean_day
    return {
        str(number): np.quantile(curves[clusters == cluster], [0.25, 0.75], axis=0)
        .round(3)
        .tolist()
        for number, cluster in cluster_by_number.items()
        if (clusters == cluster).sum() >= min_group_size
    }


def _count_meters_by_area(
    model: LoadModel, statistics: AssignmentStatistics[LoadStatistics], min_group_size: int
) -> Details:
    """Count meters by top-level address, the schema's only category, and by segment."""
    category_counts = statistics.clusters.renumber(model.segment_numbers).category_counts
    if not category_counts:
        return {}
    ((column_index, counts),) = category_counts.items()
    numbers = model.segment_numbers[1:].tolist()
    return {
        "areas": {
            area: {str(number): int(counts[number, area_index]) for number in numbers}
            for area_index, area in enumerate(model.schema.columns[column_index].categories)
            if counts[:, area_index].sum() >= min_group_size
        }
    }
