"""The pass that assigns every meter, and runs the analyses on its readings."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from segmill.algorithms.aggregates import PartialAggregate, merge_aggregates
from segmill.algorithms.clustering.kmeans import LloydStatistics
from segmill.algorithms.meters.load_shapes import LoadCalendars, LoadCurves
from segmill.algorithms.meters.quality import CODE_COUNT, compute_flag_codes, format_flags
from segmill.algorithms.meters.usage import SHAPE_METRICS
from segmill.algorithms.numeric.arrays import compute_medians
from segmill.algorithms.numeric.moments import Moments
from segmill.inputs.blocks import Block, to_array
from segmill.inputs.meters.readings import MeterDataset
from segmill.jobs.common.assignment import AssignmentPass, AssignmentStatistics, BlockAssigner
from segmill.jobs.common.model import build_output_table
from segmill.jobs.load.analysis import MeterAnalysis, MeterBlock
from segmill.jobs.load.model import LoadModel, SolvedMeters
from segmill.jobs.load.solver import FactorStatistics, FactorSummarizer
from segmill.progress import log_progress

_FLAG_TEXTS = list(map(format_flags, range(CODE_COUNT)))


@dataclass(frozen=True)
class MeterAnalyses:
    """The analyses of a run. `is_suspect_code` is indexed by a code of quality flags."""

    items: Sequence[MeterAnalysis]
    is_suspect_code: np.ndarray


@dataclass(frozen=True)
class AnalysisAggregates:
    """One aggregate for each of `MeterAnalyses.items`."""

    items: list[Any]

    def __add__(self, other: "AnalysisAggregates") -> "AnalysisAggregates":
        return AnalysisAggregates(list(map(merge_aggregates, self.items, other.items)))


@dataclass(frozen=True)
class LoadStatistics(PartialAggregate):
    """`curves` and `shape_moments` are by cluster for trusted meters, and then for suspect ones."""

    lloyd: LloydStatistics
    factors: FactorStatistics
    calendars: LoadCalendars
    curves: LoadCurves
    shape_moments: Moments
    analyses: AnalysisAggregates


def assign_meters(
    meters: MeterDataset, model: LoadModel, sample: Block, analyses: MeterAnalyses
) -> AssignmentPass[LoadStatistics]:
    """Return the tables and the statistics of all `meters`."""
    log_progress(f"Assigning {meters.meter_count:,} meters")
    origin = compute_medians(sample.values[: len(model.schema.columns)])
    assigner, cluster_count = BlockAssigner(model.schema, origin, model), model.k + 1
    summarizer = FactorSummarizer.from_meters(meters, model, model.address_groups is not None)

    def assign_block(
        solved: SolvedMeters,
    ) -> tuple[dict[str, pa.Table], AssignmentStatistics[LoadStatistics]]:
        tables, factor_statistics = summarizer(solved)
        readings = model.measure_readings(solved.table)
        block, usage = model.build_block(solved, readings), readings.usage
        prediction = model.predict(block)
        clusters, codes = prediction.clusters, compute_flag_codes(usage)
        meter_block = MeterBlock(
            ids=block.ids,
            addresses=to_array(solved.table["address"]),
            grid=model.grid,
            power_kw=readings.power_kw,
            repeated_slots=readings.repeated_slots,
            usage=usage,
            clusters=clusters,
            cluster_count=cluster_count,
            is_suspect=analyses.is_suspect_code[codes],
        )
        columns, aggregates = dict(readings.features), []
        for analysis in analyses.items:
            result = analysis.analyze_block(meter_block)
            columns, tables = columns | dict(result.columns), tables | dict(result.tables)
            aggregates.append(result.aggregate)
        tables["meter_features"] = build_output_table(block.ids, columns).append_column(
            "quality_flags", pa.array(_FLAG_TEXTS).take(codes)
        )
        tables["factors"] = _build_factors_table(model, solved, block)

        groups = clusters + cluster_count * meter_block.is_suspect
        load_statistics = LoadStatistics(
            LloydStatistics.from_assignments(
                prediction.points,
                block.id_hashes,
                clusters - 1,
                prediction.squared_distances,
                model.k,
            ),
            factor_statistics,
            LoadCalendars.from_power(
                readings.power_kw, usage.mean_abs_kw, meter_block.trusted_clusters, cluster_count
            ),
            LoadCurves.from_usage(usage, groups, 2 * cluster_count),
            Moments.from_values(
                block.features, np.zeros(len(SHAPE_METRICS)), groups, 2 * cluster_count
            ),
            AnalysisAggregates(aggregates),
        )
        assignment_tables, statistics = assigner.summarize_block(block, prediction, load_statistics)
        return assignment_tables | tables, statistics

    return model.solve_blocks(meters.blocks).materialize(assign_block, model.solve_example(meters))


def _build_factors_table(model: LoadModel, solved: SolvedMeters, block: Block) -> pa.Table:
    metric_names = [column.name for column in model.schema.columns if column.kind == "number"]
    columns = dict(zip(metric_names, block.values, strict=False))
    columns |= {"level": solved.mean_abs_kw, "factors": model.get_factors(block).astype(np.float32)}
    return build_output_table(block.ids, columns).append_column("address", solved.table["address"])
