"""The fitted `load` model: each meter's loads `U` are approximated by `V S`."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from segmill.algorithms.factorization.address_penalty import ADDRESS_SEPARATOR, AddressGroups
from segmill.algorithms.factorization.alignment import fit_aligned_date_factors
from segmill.algorithms.factorization.meter_factors import (
    AddressPenaltyTerms,
    Penalties,
    solve_meter_factors,
)
from segmill.algorithms.meters.usage import DEFAULT_PERIOD_STARTS, SHAPE_METRICS, Usage
from segmill.algorithms.numeric.arrays import normalize_rows
from segmill.algorithms.numeric.distances import find_nearest_centers, project_points
from segmill.algorithms.numeric.threads import limit_blas_threads
from segmill.errors import InputError, format_option
from segmill.inputs.blocks import Block
from segmill.inputs.meters.grid import TimeGrid
from segmill.inputs.meters.layouts.detection import detect_meter_layout
from segmill.inputs.meters.readings import MeterDataset, read_meters
from segmill.inputs.scoring_input import ScoringInput
from segmill.inputs.sources import Input
from segmill.jobs.common.description import describe_source
from segmill.jobs.common.model import Model, Prediction, ScoringPlan
from segmill.jobs.load.address_table import (
    GROUP_SCHEMA,
    AddressTable,
    encode_groups,
    read_stored_groups,
)
from segmill.options.inputs import EXCLUSIVE_METER_OPTIONS, MeterReadOptions
from segmill.options.jobs.assign import ScoringOptions
from segmill.spark.dataset import BlockDataset, DistributedDataset


@dataclass(frozen=True)
class SolvedMeters:
    """A block's usable meters, with their optimal V for the model's S."""

    table: pa.Table
    rejects: pa.Table
    loads: np.ndarray  # (meter_count, day_count, slot_count)
    mean_abs_kw: np.ndarray  # (meter_count,)
    address_terms: AddressPenaltyTerms | None
    meter_factors: np.ndarray  # (meter_count, slot_count, rank)


@dataclass(frozen=True)
class MeterReadings:
    """The result of `TimeGrid.compute_power`, with its sums and features."""

    power_kw: np.ndarray
    repeated_slots: np.ndarray
    usage: Usage
    features: dict[str, np.ndarray]


@dataclass(frozen=True)
class LoadPrediction(Prediction):
    points: np.ndarray  # (slot_count * rank, meter_count), of unit length
    squared_distances: np.ndarray

    def to_columns(self) -> dict[str, np.ndarray]:
        return super().to_columns() | {"similarity": 1 - self.squared_distances / 2}


@dataclass(frozen=True, kw_only=True, repr=False)
class LoadModel(Model):
    """Assigns each meter to the center with the highest cosine similarity to its `V R`.

    A block's values are the schema's columns, the flattened `V R`, and last the coverage.

    Attributes:
        date_factors: S, shape `(rank, day_count)`.
        basis: R, shape `(rank, rank)`, where `S = R Q` and Q has orthonormal rows.
        centers: Shape `(k, slot_count * rank)`.
        read_options: The fit's reading options, which `assign` inherits.
        period_starts: The hours at which night, morning, day and evening begin. None in a model
            of release 0.1.0, which derived the shape metrics from each meter's mean day.
        address_columns: The address columns, if they were in the readings themselves.
        address_groups: The mean V of each address group. Stored as `address_factors`.
        meter_addresses: `meter` and `address`, if a separate table gave them. Stored in `factors`.
    """

    job = "load"
    scores_joined_columns = False

    grid: TimeGrid
    date_factors: np.ndarray
    basis: np.ndarray
    penalties: Penalties
    level_weights: np.ndarray
    centers: np.ndarray
    read_options: dict[str, object] = field(default_factory=dict)
    period_starts: tuple[float, ...] | None = None
    address_columns: tuple[str, ...] = ()
    address_groups: AddressGroups | AddressTable | None = None
    meter_addresses: DataFrame | None = None

    @property
    def rank(self) -> int:
        return len(self.date_factors)

    @property
    def factor_shape(self) -> tuple[int, int]:
        """The shape of one V: `(slot_count, rank)`."""
        return self.grid.slot_count, self.rank

    @property
    def uses_row_numbers(self) -> bool:
        return False

    @property
    def has_comparable_reference(self) -> bool:
        return self.period_starts is not None

    def solve_blocks(self, blocks: BlockDataset[pa.Table]) -> BlockDataset[SolvedMeters]:
        """Apply `solve_meters` to the `blocks` of a `MeterDataset`."""
        if isinstance(self.address_groups, AddressTable) and isinstance(blocks, DistributedDataset):
            return self.address_groups.attach_to_blocks(blocks).map(
                lambda pair: replace(self, address_groups=pair[1]).solve_meters(pair[0])
            )
        return blocks.map(self.solve_meters)

    def solve_example(self, meters: MeterDataset) -> SolvedMeters:
        """Solve one meter without an address term, to infer the schemas of a pass's tables."""
        return replace(self, address_groups=None).solve_meters(meters.sample.slice(0, 1))

    def solve_meters(self, meters: pa.Table) -> SolvedMeters:
        """Solve for V of each meter in a block of `MeterDataset`."""
        is_rejected = meters["reject_reason"].is_valid()
        rejects = meters.select(["id", "reject_reason"]).filter(is_rejected)
        rejects = rejects.rename_columns(["customer_id", "reason"])
        table = meters.filter(pc.invert(is_rejected)) if rejects.num_rows else meters
        loads, mean_abs_kw = self.grid.compute_loads(table)
        address_terms = None
        if self.address_groups:
            address_terms = self.compute_address_terms(table)
        factors = solve_meter_factors(loads, self.date_factors, self.penalties, address_terms)
        return SolvedMeters(table, rejects, loads, mean_abs_kw, address_terms, factors)

    def compute_address_terms(self, meters: pa.Table) -> AddressPenaltyTerms:
        """Return the penalty terms of the usable `meters`. Requires `address_groups`."""
        assert self.address_groups is not None
        addresses = meters["address"].to_pylist()
        groups = self.address_groups.select_groups(addresses)
        return groups.compute_penalty_terms(addresses, self.level_weights)

    def measure_readings(self, meters: pa.Table) -> MeterReadings:
        """Return the uncapped readings of the usable `meters`, from which all metrics come."""
        power_kw, repeated_slots = self.grid.compute_power(meters)
        usage = Usage.from_power(power_kw, repeated_slots, self.grid.is_weekend)
        features = usage.compute_features(self.period_starts or DEFAULT_PERIOD_STARTS)
        return MeterReadings(power_kw, repeated_slots, usage, features)

    def build_block(self, solved: SolvedMeters, readings: MeterReadings | None = None) -> Block:
        """Return each meter's load metrics, top-level address and `V R`."""
        meter_count, slot_count, rank = solved.meter_factors.shape
        rotated = project_points(solved.meter_factors.reshape(-1, rank).T, self.basis.T)
        rotated = rotated.reshape(rank, meter_count, slot_count).transpose(2, 0, 1)
        features = (readings or self.measure_readings(solved.table)).features
        rows = [features[name] for name in (*SHAPE_METRICS, "mean_kw")]
        if (area_column := self.schema.columns[-1]).kind == "category":
            parts = pc.split_pattern(solved.table["address"].combine_chunks(), ADDRESS_SEPARATOR)
            rows.append(area_column.decode(pc.list_element(parts, 0), ()).values[None])
        values = np.vstack(
            [*rows, rotated.reshape(slot_count * rank, meter_count), features["coverage"]]
        )
        ids, id_hashes = solved.table["id"].combine_chunks(), solved.table["id_hash"].to_numpy()
        return Block(
            ids, id_hashes, values, self.schema.feature_count, solved.rejects, id_hashes[:0]
        )

    def transform(self, meters: pa.Table) -> Block:
        """Return a block of `MeterDataset` as a block that `predict` takes."""
        return self.build_block(self.solve_meters(meters))

    def get_factors(self, block: Block) -> np.ndarray:
        """Return `V R`, shape `(meter_count, slot_count * rank)`."""
        return np.ascontiguousarray(block.values[len(self.schema.columns) : -1].T)

    def compute_points(self, block: Block) -> np.ndarray:
        """Return `V R` at unit length, shape `(slot_count * rank, meter_count)`."""
        return normalize_rows(self.get_factors(block)).T

    def predict(self, block: Block) -> LoadPrediction:
        points = self.compute_points(block)
        labels, squared_distances = find_nearest_centers(points, self.centers)
        return LoadPrediction(labels + 1, points, squared_distances)

    def flag_imputed_rows(self, block: Block) -> np.ndarray:
        return 2 * block.values[-1] < 1

    def adapt_to_period(self, meters: MeterDataset) -> "LoadModel":
        """Return the model for the days of `meters`. Outside the fitted days, S is refitted."""
        if self.grid.covers(meters.grid):
            return replace(self, meter_addresses=None)
        grid = replace(meters.grid, interval_minutes=self.grid.interval_minutes)
        penalties = replace(self.penalties, alpha=0.0)
        aligned_factors = fit_aligned_date_factors(
            grid.compute_loads(meters.sample)[0],
            grid.weekdays,
            np.linalg.lstsq(self.basis, self.date_factors)[0],
            self.grid.weekdays,
            self.centers,
            penalties,
        )
        return replace(
            self,
            grid=grid,
            date_factors=self.basis @ aligned_factors,
            penalties=penalties,
            address_groups=None,
            meter_addresses=None,
        )

    def plan_scoring(self, data: Input, options: ScoringOptions) -> ScoringPlan:
        if options.join:
            raise InputError(
                f"A load model uses only the readings. Remove {format_option('join')}."
            )
        options = self._inherit_read_options(options)
        layout = detect_meter_layout(data, options)

        def read_input() -> tuple[Model, ScoringInput]:
            known_addresses = None if options.levels else self.meter_addresses
            meters = read_meters(layout, options, known_addresses, is_scoring=True)
            with limit_blas_threads():
                model = self.adapt_to_period(meters)
            blocks = model.solve_blocks(meters.blocks).map(model.build_block)
            example_block = model.build_block(model.solve_example(meters))
            return model, ScoringInput(
                meters.source, blocks, model.schema, example_block, None, meters.rows_read
            )

        description = describe_source(layout.source, layout.column_roles, layout.description)
        return ScoringPlan(description, read_input)

    def build_side_tables(self) -> dict[str, pa.Table | DataFrame]:
        if isinstance(groups := self.address_groups, AddressTable):
            return {"address_factors": groups.frame}
        return {"address_factors": encode_groups(groups) if groups else GROUP_SCHEMA.empty_table()}

    def with_side_tables(self, tables: Mapping[str, DataFrame]) -> Self:
        if "address_factors" not in tables:
            return self
        groups = read_stored_groups(tables["address_factors"], self.factor_shape)
        return replace(self, address_groups=groups).with_meter_addresses(tables.get("factors"))

    def with_meter_addresses(self, factors: DataFrame | None) -> Self:
        """Remember, from the `factors` table, the addresses that a separate table gave."""
        if factors is None or self.address_columns or not self.address_groups:
            return self
        addresses = factors.select(F.col("customer_id").cast("string").alias("meter"), "address")
        return replace(self, meter_addresses=addresses)

    def _inherit_read_options(self, options: ScoringOptions) -> ScoringOptions:
        """Return `options`, completed by those of the fit that they do not set or exclude.

        A default is not inherited, so that it still yields to what the input states.
        """
        overridden_names = options.model_fields_set.union(
            *(pair for pair in EXCLUSIVE_METER_OPTIONS if any(getattr(options, n) for n in pair))
        )
        defaults = MeterReadOptions()
        inherited = {
            name: value
            for name, value in self.read_options.items()
            if name not in overridden_names and value != getattr(defaults, name)
        }
        if options.addresses is None and not options.levels and self.meter_addresses is None:
            inherited["levels"] = list(self.address_columns)
        return options.model_copy(update=inherited)
