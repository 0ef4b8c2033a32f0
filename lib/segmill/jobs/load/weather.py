"""Heating and cooling slopes of each meter and segment, from the option `temperature`."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from segmill.algorithms.aggregates import PartialAggregate
from segmill.algorithms.meters.weather import BIN_COUNT, MIN_BIN_C, WeatherFits, fit_weather
from segmill.algorithms.numeric.exact_sum import ExactSums, compute_exact_moments
from segmill.errors import InputError, format_option
from segmill.inputs.meters.readings import MeterDataset
from segmill.inputs.meters.temperature import DailyTemperatures, read_temperatures
from segmill.jobs.common.output import RunFragment
from segmill.jobs.load.analysis import BlockAnalysis, MeterAnalysis, MeterBlock
from segmill.options.jobs.load import LoadOptions
from segmill.profiling.profiles import get_min_group_size
from segmill.storage.format_v1.weather import WeatherResponse


@dataclass(frozen=True)
class GroupSums(PartialAggregate):
    """The count and sum of the trusted meters' values, shape `(cluster_count, row_count)`."""

    counts: np.ndarray
    sums: ExactSums

    @classmethod
    def from_values(cls, values: np.ndarray, block: MeterBlock) -> "GroupSums":
        """Sum `values` `(row_count, meter_count)`, skipping NaN."""
        origin, clusters = np.zeros(len(values)), block.trusted_clusters
        return cls(*compute_exact_moments(values, origin, clusters, block.cluster_count)[:2])


@dataclass(frozen=True)
class WeatherStatistics(PartialAggregate):
    """Sums by cluster. Only `meter_count` and `unmatched_count` include suspect meters."""

    meter_count: int
    unmatched_count: int  # of meters whose area has no temperatures
    fits: GroupSums  # the rows of `_stack_terms`
    bin_kwh: GroupSums


@dataclass(frozen=True)
class WeatherAnalysis(MeterAnalysis):
    """Fits each meter to its area's `temperatures`. Without them, every column is null."""

    temperatures: DailyTemperatures | None

    def analyze_block(self, block: MeterBlock) -> BlockAnalysis:
        """Return the `WeatherFits` of each meter, and their sums by cluster."""
        if self.temperatures is None:
            nulls = np.full(len(block.ids), np.nan)
            return BlockAnalysis(dict.fromkeys(WeatherFits._fields, nulls))
        areas = self.temperatures.find_areas(block.addresses)
        fits, bin_kwh = fit_weather(block.power_kw, self.temperatures.celsius, areas)
        statistics = WeatherStatistics(
            len(areas),
            int((areas < 0).sum()),
            GroupSums.from_values(_stack_terms(fits), block),
            GroupSums.from_values(bin_kwh, block),
        )
        return BlockAnalysis(fits._asdict(), aggregate=statistics)

    def summarize(self, aggregate: WeatherStatistics, segment_numbers: np.ndarray) -> RunFragment:
        """Return the slopes and load curves of all meters and of each segment that is not small."""
        if self.temperatures is None:
            return RunFragment()
        min_size = get_min_group_size(aggregate.meter_count)
        counts, sums = aggregate.fits.counts, aggregate.fits.sums
        bin_counts, bin_sums = aggregate.bin_kwh.counts, aggregate.bin_kwh.sums.value
        bin_centers_c = MIN_BIN_C + 0.5 + np.arange(BIN_COUNT)
        segments, curves = {}, {}
        for cluster in np.argsort(segment_numbers):
            if counts[cluster, 0] >= min_size:
                key, is_shown = str(segment_numbers[cluster]), bin_counts[cluster] >= min_size
                segments[key] = _compute_response(counts[cluster], sums[cluster].value, min_size)
                mean_kwh = bin_sums[cluster, is_shown] / bin_counts[cluster, is_shown]
                curves[key] = [bin_centers_c[is_shown].tolist(), mean_kwh.tolist()]
        overall = _compute_response(counts.sum(axis=0), sums.sum_first_axis().value, min_size)
        return RunFragment(
            summary={
                "weather": {
                    **overall,
                    "days": int(np.isfinite(self.temperatures.celsius).sum(axis=1).max()),
                    "meters_without_temperature": aggregate.unmatched_count,
                    "segments": segments,
                }
            },
            details={"temperature_curves": curves},
        )


def open_weather_analysis(meters: MeterDataset, options: LoadOptions) -> MeterAnalysis:
    """Read and check `options.temperature`, if it is set, for the days and areas of `meters`."""
    if options.temperature is None:
        return WeatherAnalysis(None)
    spark = meters.source.frame.sparkSession
    temperatures = read_temperatures(spark, options.temperature, options, meters.grid)

    def count_matches(table: pa.Table) -> int:
        addresses = table["address"].filter(table["reject_reason"].is_null()).combine_chunks()
        return int((temperatures.find_areas(addresses) >= 0).sum())

    # The pass over all meters is needed only if no sampled meter matches.
    if not count_matches(meters.sample) and not meters.blocks.aggregate(count_matches):
        raise InputError(
            f"No meter's address is in an area of {format_option('temperature')}, such as "
            f"'{temperatures.area_names[0]}'. Use the same names in both."
        )
    return WeatherAnalysis(temperatures)


def _stack_terms(fits: WeatherFits) -> np.ndarray:
    """Return R², the two slopes, those whose balance is known, and their products with it."""
    slopes = np.array([fits.heating_slope, fits.cooling_slope])
    balances_c = np.array([fits.heating_balance_c, fits.cooling_balance_c])
    weights = np.where(np.isnan(balances_c), np.nan, slopes)
    return np.vstack([fits.weather_r2, slopes, weights, weights * balances_c])


def _compute_response(counts: np.ndarray, sums: np.ndarray, min_size: int) -> WeatherResponse:
    """`counts` and `sums` are one group's, for each row of `_stack_terms`."""

    def compute_slope(row: int) -> float | None:
        return float(sums[row] / counts[row]) if counts[row] >= min_size else None

    def compute_balance(row: int) -> float | None:
        # Meters with a known balance must account for most of the group's slope.
        is_known = counts[row + 2] >= min_size and sums[row + 2] > abs(sums[row]) / 2
        return float(sums[row + 4] / sums[row + 2]) if is_known else None

    return {
        "meters": int(counts[0]),
        "heating_slope": compute_slope(1),
        "cooling_slope": compute_slope(2),
        "heating_balance_c": compute_balance(1),
        "cooling_balance_c": compute_balance(2),
    }
