"""The interface of the analyses that run on each block of meters while it is assigned."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from segmill.algorithms.meters.usage import Usage
from segmill.inputs.meters.grid import TimeGrid
from segmill.jobs.common.output import RunFragment


@dataclass(frozen=True)
class MeterBlock:
    """Usable meters with their readings, neither scaled nor capped. A block may be empty.

    Attributes:
        addresses: Each meter's levels joined by `ADDRESS_SEPARATOR`, or null.
        power_kw: Net import as float32, NaN in gaps: `(meter_count, day_count, slot_count)`.
        repeated_slots: Shape `(n, 2)`: the meter's index and the flat slot index of each slot that
            occurred twice when clocks went back. `power_kw` has the mean of the two.
        clusters: Shape `(meter_count,)`, from 1 to `cluster_count - 1`.
        is_suspect: Shape `(meter_count,)`; such a meter must not affect a segment's metrics.
    """

    ids: pa.Array
    addresses: pa.Array
    grid: TimeGrid
    power_kw: np.ndarray
    repeated_slots: np.ndarray
    usage: Usage
    clusters: np.ndarray
    cluster_count: int
    is_suspect: np.ndarray

    @property
    def trusted_clusters(self) -> np.ndarray:
        """`clusters`, with -1 for a suspect meter, which `compute_exact_sums` skips."""
        return np.where(self.is_suspect, -1, self.clusters)


@dataclass(frozen=True)
class BlockAnalysis:
    """`columns` of `meter_features`, rows of other `tables`, and an `aggregate` that `+` merges."""

    columns: Mapping[str, np.ndarray] = field(default_factory=dict)
    tables: Mapping[str, pa.Table] = field(default_factory=dict)
    aggregate: Any = None


class MeterAnalysis(ABC):
    """One analysis. It is sent to the executors, so it holds no DataFrame."""

    @abstractmethod
    def analyze_block(self, block: MeterBlock) -> BlockAnalysis:
        """Return the results of `block`, which must not depend on what else is in the block."""

    @abstractmethod
    def summarize(self, aggregate: Any, segment_numbers: np.ndarray) -> RunFragment:
        """Return the analysis's part of the run. `segment_numbers` is indexed by cluster."""
