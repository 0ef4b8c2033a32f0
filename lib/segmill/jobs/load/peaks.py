"""Each meter's and each segment's load at the system's peaks, and the demand-response curve."""

from dataclasses import dataclass

import numpy as np

from segmill.algorithms.aggregates import PartialAggregate
from segmill.algorithms.meters.quality import FLAG_NAMES, count_flags
from segmill.algorithms.meters.system_load import compute_usual_imports
from segmill.algorithms.meters.usage import compute_row_quantiles
from segmill.algorithms.numeric.exact_sum import ExactSums, compute_exact_sums
from segmill.inputs.meters.grid import TimeGrid
from segmill.jobs.common.output import RunFragment
from segmill.jobs.load.analysis import BlockAnalysis, MeterAnalysis, MeterBlock
from segmill.jobs.load.system import SystemStatistics
from segmill.messages.formatting import format_date
from segmill.profiling.profiles import get_min_group_size
from segmill.storage.format_v1.load import ResponsePoint, SystemPeakRow

_DEPENDABLE_QUANTILE = 0.25  # the meter drew at least this in three of four peaks
# From 1 W to 1 GW in steps of 6%, so that the curve needs no sort of all meters.
_RESPONSE_EDGES_KW = np.geomspace(1e-3, 1e6, 361)


@dataclass(frozen=True)
class PeakStatistics(PartialAggregate):
    """Of trusted meters."""

    cluster_sums: ExactSums  # (cluster_count, 2): imported kWh, and kW at the highest peak
    response_sums: ExactSums  # (bin_count, 2): meters and their dependable kW, by that kW


@dataclass(frozen=True)
class PeakAnalysis(MeterAnalysis):
    """Measures each meter's load at the system's peaks."""

    grid: TimeGrid
    system: SystemStatistics

    def analyze_block(self, block: MeterBlock) -> BlockAnalysis:
        peaks = self.system.peaks
        peak_kw = np.ascontiguousarray(block.power_kw[:, peaks.days, peaks.slots].clip(0), float)
        known_counts = (~np.isnan(peak_kw)).sum(axis=1)
        coincident_kw = np.nansum(peak_kw, axis=1) / np.where(known_counts, known_counts, np.nan)
        dependable_kw = compute_row_quantiles(peak_kw, _DEPENDABLE_QUANTILE)
        dependable_kw[block.is_suspect | (2 * known_counts < len(peaks.days))] = np.nan

        estimated_kw = compute_usual_imports(block.usage)[:, peaks.slots[0]] * peaks.ratios[0]
        highest_peak_kw = np.where(np.isnan(peak_kw[:, 0]), estimated_kw, peak_kw[:, 0])
        totals = np.array([block.usage.import_kwh, highest_peak_kw])
        bins = np.searchsorted(_RESPONSE_EDGES_KW, np.nan_to_num(dependable_kw), "right") - 1
        response = np.array([np.ones(len(bins)), dependable_kw])
        return BlockAnalysis(
            columns={"coincident_peak_kw": coincident_kw, "dependable_kw": dependable_kw},
            aggregate=PeakStatistics(
                compute_exact_sums(totals, block.trusted_clusters, block.cluster_count),
                compute_exact_sums(response, bins, len(_RESPONSE_EDGES_KW)),
            ),
        )

    def summarize(self, aggregate: PeakStatistics, segment_numbers: np.ndarray) -> RunFragment:
        system, totals = self.system, aggregate.cluster_sums.value
        shares = totals / np.where(totals.any(axis=0), totals.sum(axis=0), 1)
        peaks = self._list_peaks()
        return RunFragment(
            summary={
                "system_peak": peaks[0]["time"],
                "system_peaks": peaks,
                "quality_flags": dict(
                    zip(FLAG_NAMES, count_flags(system.code_counts), strict=True)
                ),
                "suspect_meters": system.code_counts[system.is_suspect_code].sum(),
            },
            details={"response_curve": self._build_response_curve(aggregate.response_sums.value)},
            segment_metrics={
                int(number): {"energy_share": energy_share, "peak_share": peak_share}
                for number, (energy_share, peak_share) in zip(segment_numbers, shares, strict=True)
                if number
            },
        )

    def _list_peaks(self) -> list[SystemPeakRow]:
        grid, peaks = self.grid, self.system.peaks
        return [
            {"time": f"{format_date(grid.first_day + day)} {grid.format_slot_time(slot)}", "kw": kw}
            for day, slot, kw in zip(peaks.days, peaks.slots, peaks.total_kw, strict=True)
        ]

    def _build_response_curve(self, bin_sums: np.ndarray) -> list[ResponsePoint]:
        """Return cumulative totals, best meters first, in steps too large to reveal one meter."""
        min_step = get_min_group_size(int(self.system.code_counts.sum()))
        points: list[ResponsePoint] = []
        for meter_count, kw in bin_sums[::-1].cumsum(axis=0):
            if meter_count >= min_step + (points[-1]["meters"] if points else 0):
                points.append({"meters": int(meter_count), "kw": kw})
        return points
