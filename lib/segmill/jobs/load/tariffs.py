"""Bills every meter under each tariff, and compares the tariffs with the first by segment."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from segmill.algorithms.aggregates import PartialAggregate
from segmill.algorithms.meters.billing import Bills, PriceSchedule
from segmill.algorithms.numeric.exact_sum import ExactSums, compute_exact_sums
from segmill.inputs.meters.grid import TimeGrid
from segmill.jobs.common.model import build_output_table
from segmill.jobs.common.output import RunFragment
from segmill.jobs.load.analysis import BlockAnalysis, MeterAnalysis, MeterBlock
from segmill.options.tariffs import Tariff
from segmill.options.time_of_day import MINUTES_PER_DAY
from segmill.profiling.profiles import get_min_group_size
from segmill.storage.format_v1.tariffs import LARGE_RISE, TariffImpact, TariffResult

_EQUAL_BILL_TOLERANCE = 1e-6  # of the baseline bill; readings are float32


@dataclass(frozen=True)
class TariffStatistics(PartialAggregate):
    """Totals of the meters that are not suspect. The first axis is the cluster."""

    meter_counts: np.ndarray  # (cluster_count,)
    costs: ExactSums  # (cluster_count, tariff_count)
    outcome_counts: np.ndarray  # (cluster_count, tariff_count, 3): lower, higher, much higher
    suspect_count: int


@dataclass(frozen=True)
class TariffAnalysis(MeterAnalysis):
    """The `bills` table and its summary. The first of `tariffs` is the baseline."""

    tariffs: Mapping[str, Tariff]
    schedule: PriceSchedule

    @classmethod
    def from_tariffs(cls, tariffs: Mapping[str, Tariff], grid: TimeGrid) -> Self:
        """Return the analysis of meters on `grid`."""
        return cls(tariffs, _build_schedule(list(tariffs.values()), grid))

    def analyze_block(self, block: MeterBlock) -> BlockAnalysis:
        """Return a row of `bills` for each meter and tariff, and the totals by cluster."""
        bills = self.schedule.compute_bills(block.power_kw, block.repeated_slots)
        return BlockAnalysis(
            tables={"bills": self._build_bills_table(block.ids, bills)},
            aggregate=_compute_statistics(block, bills.cost),
        )

    def summarize(self, aggregate: TariffStatistics, segment_numbers: np.ndarray) -> RunFragment:
        """Return each tariff's impact, overall and by segment, without small groups."""
        counts = aggregate.meter_counts
        min_size = max(1, get_min_group_size(int(counts.sum()) + aggregate.suspect_count))
        clusters = [c for c in np.argsort(segment_numbers) if counts[c] >= min_size]
        results: list[TariffResult] = [
            {
                "tariff": name,
                **_compute_impact(aggregate, index, slice(None)),
                "segments": {
                    str(segment_numbers[c]): _compute_impact(aggregate, index, slice(c, c + 1))
                    for c in clusters
                },
            }
            for index, name in enumerate(self.tariffs)
            if counts.sum() >= min_size
        ]
        definitions = {
            name: tariff.model_dump(mode="json") for name, tariff in self.tariffs.items()
        }
        return RunFragment(summary={"tariffs": results}, details={"tariff_prices": definitions})

    def _build_bills_table(self, ids: pa.Array, bills: Bills) -> pa.Table:
        cost = bills.cost
        tariff_indices, meter_indices = np.indices(cost.shape).reshape(2, -1)
        amounts = {
            "cost": cost,
            "cost_change": cost - cost[0],
            "energy_cost": bills.energy_cost,
            "fixed_cost": bills.fixed_cost,
            "demand_cost": bills.demand_cost,
            "export_credit": bills.export_credit,
        }
        columns = {name: values.ravel() for name, values in amounts.items()}
        columns["billed_days"] = bills.billed_days[meter_indices]
        columns["coverage"] = bills.coverage[meter_indices]
        table = build_output_table(ids.take(meter_indices), columns)
        return table.add_column(1, "tariff", pa.array(list(self.tariffs)).take(tariff_indices))


def _build_schedule(tariffs: list[Tariff], grid: TimeGrid) -> PriceSchedule:
    days = (grid.first_day + np.arange(grid.day_count)).astype("datetime64[D]")
    months, month_indices = np.unique(days.astype("datetime64[M]"), return_inverse=True)
    month_ends = (months + np.timedelta64(1, "M")).astype(days.dtype)
    month_numbers = months.astype(np.int64)[month_indices] % 12 + 1
    day_keys = list(zip(month_numbers.tolist(), grid.weekdays.tolist(), strict=True))
    prices_by_key = {
        key: np.stack([_compute_slot_prices(t, *key, grid.slot_count) for t in tariffs], axis=1)
        for key in set(day_keys)
    }
    type_by_prices: dict[bytes, int] = {}
    day_types = np.array(
        [
            type_by_prices.setdefault(prices_by_key[k].tobytes(), len(type_by_prices))
            for k in day_keys
        ]
    )
    first_days = np.unique(day_types, return_index=True)[1]
    return PriceSchedule(
        day_types=day_types,
        prices=np.stack([prices_by_key[day_keys[day]] for day in first_days]),
        daily_charges=np.array([tariff.daily_charge for tariff in tariffs]),
        demand_charges=np.array([tariff.demand_charge for tariff in tariffs]),
        month_indices=month_indices,
        month_lengths=(month_ends - months).astype(np.int64),
    )


def _compute_slot_prices(tariff: Tariff, month: int, weekday: int, slot_count: int) -> np.ndarray:
    """Return each slot's import and export price as means over its minutes, `(slot_count, 2)`."""
    prices = np.tile([tariff.price, tariff.export_price], (MINUTES_PER_DAY, 1))
    for window in tariff.windows:
        if month in window.months and weekday in window.days:
            export_price = (
                tariff.export_price if window.export_price is None else window.export_price
            )
            prices[window.minutes] = window.price, export_price
    return prices.reshape(slot_count, -1, 2).mean(axis=1)


def _compute_statistics(block: MeterBlock, cost: np.ndarray) -> TariffStatistics:
    """`cost` has shape `(tariff_count, meter_count)`."""
    is_included = ~block.is_suspect
    clusters, cost = block.clusters[is_included], cost[:, is_included]
    change, baseline_size = cost - cost[0], np.abs(cost[0])
    tolerance = _EQUAL_BILL_TOLERANCE * baseline_size
    outcomes = (-change, change, change - LARGE_RISE * baseline_size)
    outcome_counts = [
        [np.bincount(clusters[mask], minlength=block.cluster_count) for mask in excess > tolerance]
        for excess in outcomes
    ]
    return TariffStatistics(
        meter_counts=np.bincount(clusters, minlength=block.cluster_count),
        costs=compute_exact_sums(cost, clusters, block.cluster_count),
        outcome_counts=np.array(outcome_counts).T,
        suspect_count=int(block.is_suspect.sum()),
    )


def _compute_impact(
    statistics: TariffStatistics, tariff_index: int, clusters: slice
) -> TariffImpact:
    meter_count = int(statistics.meter_counts[clusters].sum())
    revenues = statistics.costs[clusters].sum_first_axis().value.tolist()
    revenue, baseline = revenues[tariff_index], revenues[0]
    counts = statistics.outcome_counts[clusters, tariff_index].sum(axis=0)
    gain_share, loss_share, large_loss_share = (counts / meter_count).tolist()
    return {
        "meters": meter_count,
        "revenue": revenue,
        "revenue_change": revenue - baseline,
        "relative_change": (revenue - baseline) / abs(baseline) if baseline else None,
        "gain_share": gain_share,
        "loss_share": loss_share,
        "large_loss_share": large_loss_share,
    }
