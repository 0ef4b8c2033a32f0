"""Flags the meters that are likely to have solar panels or to charge an electric vehicle."""

from dataclasses import dataclass

import numpy as np

from segmill.algorithms.meters.devices import MIN_EV_SCORE, detect_charging, detect_solar
from segmill.jobs.common.output import RunFragment
from segmill.jobs.load.analysis import BlockAnalysis, MeterAnalysis, MeterBlock
from segmill.profiling.profiles import get_min_group_size
from segmill.storage.format_v1.weather import DeviceCounts


@dataclass(frozen=True)
class DeviceAnalysis(MeterAnalysis):
    """Flags each meter, and counts the flags by cluster.

    The aggregate's columns count trusted meters; those checked, then flagged, for solar; those
    checked, then flagged, for charging; and suspect meters.
    """

    is_export_recorded: bool = False

    def analyze_block(self, block: MeterBlock) -> BlockAnalysis:
        """Return each meter's flags, null where its readings cannot tell, and their evidence."""
        solar = detect_solar(block.power_kw)
        charging = detect_charging(block.power_kw, block.grid.is_weekend)
        has_solar, has_ev = solar.is_likely == 1, charging.score >= MIN_EV_SCORE
        if self.is_export_recorded:
            has_solar &= block.usage.has_export
        is_solar_known, is_ev_known = np.isfinite(solar.is_likely), np.isfinite(charging.score)
        masks = np.array([np.ones_like(has_ev), is_solar_known, has_solar, is_ev_known, has_ev])
        counts = [
            np.bincount(block.clusters[mask], minlength=block.cluster_count)
            for mask in (*(masks & ~block.is_suspect), block.is_suspect)
        ]
        columns = {
            "has_solar": np.ma.masked_array(has_solar, ~is_solar_known),
            "solar_day_share": solar.day_share,
            "has_ev": np.ma.masked_array(has_ev, ~is_ev_known),
            "ev_score": charging.score,
            "ev_kw": np.where(has_ev, charging.power_kw, np.nan),
            "ev_sessions_per_week": np.where(has_ev, charging.sessions_per_week, np.nan),
        }
        return BlockAnalysis(columns, aggregate=np.column_stack(counts))

    def summarize(self, aggregate: np.ndarray, segment_numbers: np.ndarray) -> RunFragment:
        """Return the counts of all trusted meters, and of each segment that is not small."""
        totals = aggregate.sum(axis=0)
        min_size = max(1, get_min_group_size(int(totals[0] + totals[-1])))
        segments = {
            str(segment_numbers[cluster]): _label_counts(aggregate[cluster])
            for cluster in np.argsort(segment_numbers)
            if aggregate[cluster, 0] >= min_size
        }
        return RunFragment(summary={"devices": {**_label_counts(totals), "segments": segments}})


def _label_counts(counts: np.ndarray) -> DeviceCounts:
    meter_count, solar_known, solar_count, ev_known, ev_count, _ = counts.tolist()
    return {
        "meters": meter_count,
        "solar": solar_count if solar_known else None,
        "ev": ev_count if ev_known else None,
    }
