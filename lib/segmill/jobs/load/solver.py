"""Fits the factorization. Each pass over the meters takes a step in every V, then one in S."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import prod

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from segmill.algorithms.aggregates import PartialAggregate
from segmill.algorithms.factorization.address_penalty import AddressGroups, AddressSums
from segmill.algorithms.factorization.date_factors import (
    DateFactorObjective,
    orthonormalize_date_factors,
)
from segmill.algorithms.factorization.meter_factors import (
    SufficientStatistics,
    compute_sufficient_statistics,
)
from segmill.algorithms.factorization.tuning import tune_alpha
from segmill.inputs.blocks import Block
from segmill.inputs.ids import compute_hash_threshold
from segmill.inputs.meters.readings import MeterDataset, select_sampled_meters
from segmill.jobs.load.address_table import AddressTable, compute_max_driver_groups, encode_totals
from segmill.jobs.load.model import LoadModel, SolvedMeters
from segmill.options.jobs.load import LoadOptions
from segmill.progress import log_progress
from segmill.spark.dataset import DistributedDataset

_TOLERANCE = 1e-3  # passes stop once a step reduces the objective by less than this fraction
_MAX_PASSES = 12
# On the driver a pass costs little, so the fit goes further.
_LOCAL_TOLERANCE = _TOLERANCE / 100
_MAX_LOCAL_PASSES = 40
# The sample of V that segments are searched on, and that S is first fitted to.
_SAMPLE_VALUES = 2_000_000
_MIN_SAMPLE_METERS = 3000
_ALPHA_TUNING_METERS = 1000
_TOTALS_TABLE = "address_totals"


@dataclass(frozen=True)
class FactorStatistics(PartialAggregate):
    """The sums that give the objective. `address_sums` is None unless the driver merges them."""

    sufficient: SufficientStatistics
    address_sums: AddressSums | None


@dataclass(frozen=True)
class FactorSummarizer:
    """Sums a block's factors. Sums by address that exceed the driver's budget form a table."""

    uses_addresses: bool
    emits_table: bool

    @classmethod
    def from_meters(
        cls, meters: MeterDataset, model: LoadModel, uses_addresses: bool
    ) -> "FactorSummarizer":
        max_groups = compute_max_driver_groups(meters.source.frame.sparkSession, model.factor_shape)
        is_large = meters.address_group_count > max_groups and not meters.fits_in_sample
        return cls(uses_addresses, uses_addresses and is_large)

    def __call__(self, solved: SolvedMeters) -> tuple[dict[str, pa.Table], FactorStatistics]:
        sufficient = compute_sufficient_statistics(
            solved.loads, solved.meter_factors, solved.address_terms
        )
        addresses, sums = solved.table["address"], None
        has_address = addresses.is_valid().to_numpy(zero_copy_only=False)
        if self.uses_addresses and has_address.any():
            paths = addresses.drop_null().to_numpy(zero_copy_only=False)
            sums = AddressSums.from_factors(paths, solved.meter_factors[has_address])
        if self.emits_table:
            return {_TOTALS_TABLE: encode_totals(sums)}, FactorStatistics(sufficient, None)
        return {}, FactorStatistics(sufficient, sums)


@dataclass(frozen=True)
class _PassStatistics(PartialAggregate):
    factors: FactorStatistics
    sample_blocks: list[Block]


@dataclass(frozen=True)
class SolverState:
    """The objective, as a function of S and at the model's S, after one pass."""

    model: LoadModel
    objective_function: DateFactorObjective
    address_groups: AddressGroups | AddressTable | None  # of the V that the pass solved for

    @classmethod
    def from_pass(
        cls, model: LoadModel, statistics: FactorStatistics, tables: Mapping[str, DataFrame]
    ) -> "SolverState":
        """`statistics` and `tables` are those of `FactorSummarizer`, over all blocks."""
        groups: AddressGroups | AddressTable | None = None
        if _TOTALS_TABLE in tables:
            groups = AddressTable.from_totals(tables[_TOTALS_TABLE], model.factor_shape)
        elif statistics.address_sums:
            totals = statistics.address_sums.merge_chunks().expand_to_groups()
            groups = AddressGroups.from_totals(totals, model.factor_shape)
        gram = np.zeros((model.rank, model.rank))
        if groups and model.penalties.alpha:
            gram = groups.compute_gram(model.level_weights).value.reshape(gram.shape)
        function = DateFactorObjective.from_statistics(
            statistics.sufficient, model.penalties, gram / statistics.sufficient.meter_count
        )
        return cls(model, function, groups)

    @property
    def objective(self) -> float:
        return self.objective_function.compute_value(self.model.date_factors)

    @property
    def relative_error(self) -> float:
        squared_error = self.objective_function.compute_squared_error(self.model.date_factors)
        return float(np.sqrt(squared_error / self.objective_function.squared_load))

    @property
    def is_converged(self) -> bool:
        """Whether a step in S would reduce the objective by less than the tolerance."""
        step = self.objective_function.compute_step(self.model.date_factors)
        return self.objective - step.objective < _TOLERANCE * self.objective

    def compute_gradient_norm(self, meters: MeterDataset) -> float:
        """Return the norm of the objective's gradient. Its part in V is estimated on the sample."""
        model = self.model
        squared_norm = np.square(self.objective_function.compute_gradient(model.date_factors)).sum()
        if self.address_groups and model.address_groups:
            # Each V is optimal for the old group means, so its gradient is how far they moved.
            old_means, new_means = (
                replace(model, address_groups=groups)
                .compute_address_terms(meters.sample)
                .weighted_means
                for groups in (model.address_groups, self.address_groups)
            )
            gradients = 4 * model.penalties.alpha / meters.meter_count * (old_means - new_means)
            squared_norm += np.square(gradients).sum() * meters.meter_count / len(gradients)
        return float(squared_norm**0.5)


@dataclass(frozen=True)
class FactorizationFit:
    """The model after the last step, and a sample of meters in its basis.

    `objectives` and `pass_count` describe the passes over all meters, of which there may be none.
    """

    model: LoadModel
    sample: Block
    objectives: list[float]
    pass_count: int
    is_converged: bool


def fit_load_model(
    meters: MeterDataset, model: LoadModel, options: LoadOptions, *, prefer_sample: bool
) -> FactorizationFit:
    """Improve the `model`'s date factors and address means until the objective converges.

    With `prefer_sample`, only a sample is read, unless address groups need all meters.
    """
    is_local = meters.fits_in_sample
    tolerance = _LOCAL_TOLERANCE if is_local else _TOLERANCE
    use_addresses = has_address_term(options) and meters.address_group_count > 0
    is_sampled = prefer_sample and not use_addresses and _get_sample_fraction(meters, model) < 1
    objectives: list[float] = []
    for pass_count in range(1, (_MAX_LOCAL_PASSES if is_local else _MAX_PASSES) + 1):
        if not is_local:
            scope = "a sample of " * is_sampled
            log_progress(f"Pass {pass_count} over {scope}{meters.meter_count:,} meters")
        state, statistics = _run_pass(meters, model, use_addresses, is_sampled)
        if pass_count == 1 and state.address_groups:
            model = _tune_address_term(meters, model, state.address_groups, statistics, options)
            if model.address_groups:
                continue  # that pass only computed the group means, so it had no address term
        use_addresses = model.address_groups is not None
        objectives.append(state.objective)
        step = state.objective_function.compute_step(model.date_factors)
        groups = state.address_groups if use_addresses else None
        model = replace(
            model,
            date_factors=step.date_factors,
            basis=orthonormalize_date_factors(step.date_factors).basis,
            address_groups=groups.change_basis(step.basis_change) if groups else None,
        )
        reduction = state.objective - step.objective
        if use_addresses:  # the group means' share of the reduction shows only in the next pass
            reduction = max(
                reduction, objectives[-2] - objectives[-1] if objectives[1:] else np.inf
            )
        if reduction < tolerance * state.objective:
            break
    if is_local:
        sample = model.transform(meters.sample)
    else:
        sample = _rotate_sample(statistics.sample_blocks, state.model, model)
    if is_sampled:
        return FactorizationFit(model, sample, [], 0, is_converged=True)
    is_converged = bool(reduction < _TOLERANCE * state.objective)
    return FactorizationFit(model, sample, objectives, pass_count, is_converged)


def has_address_term(options: LoadOptions) -> bool:
    """Return whether the fit may use addresses. Tuning can still set `alpha` to 0."""
    return bool(options.levels) and options.alpha != 0


def _get_sample_fraction(meters: MeterDataset, model: LoadModel) -> float:
    if meters.fits_in_sample:
        return 1
    return max(_SAMPLE_VALUES // prod(model.factor_shape), _MIN_SAMPLE_METERS) / meters.meter_count


def _run_pass(
    meters: MeterDataset, model: LoadModel, use_addresses: bool, is_sampled: bool
) -> tuple[SolverState, _PassStatistics]:
    max_id_hash = compute_hash_threshold(_get_sample_fraction(meters, model))
    summarizer = FactorSummarizer.from_meters(meters, model, use_addresses)

    def summarize_block(solved: SolvedMeters) -> tuple[dict[str, pa.Table], _PassStatistics]:
        tables, factor_statistics = summarizer(solved)
        rows = np.flatnonzero(solved.table["id_hash"].to_numpy() <= max_id_hash)
        if not len(rows):
            return tables, _PassStatistics(factor_statistics, [])
        sampled = SolvedMeters(
            table=solved.table.take(rows),
            rejects=solved.rejects[:0],
            loads=solved.loads[rows],
            mean_abs_kw=solved.mean_abs_kw[rows],
            address_terms=None,
            meter_factors=solved.meter_factors[rows],
        )
        return tables, _PassStatistics(factor_statistics, [model.build_block(sampled)])

    blocks = meters.blocks
    if is_sampled:
        assert isinstance(blocks, DistributedDataset)
        blocks = select_sampled_meters(blocks, max_id_hash)
    solved_blocks = model.solve_blocks(blocks)
    if summarizer.emits_table:
        output = solved_blocks.materialize(summarize_block, model.solve_example(meters))
        state = SolverState.from_pass(model, output.aggregate.factors, output.tables)
        return state, output.aggregate
    statistics = solved_blocks.aggregate(lambda solved: summarize_block(solved)[1])
    return SolverState.from_pass(model, statistics.factors, {}), statistics


def _tune_address_term(
    meters: MeterDataset,
    model: LoadModel,
    groups: AddressGroups | AddressTable,
    statistics: _PassStatistics,
    options: LoadOptions,
) -> LoadModel:
    """Choose the level weights and `alpha`, unless `options` give them."""
    mean_squared_norm = float(np.trace(statistics.factors.sufficient.compute_means().factor_gram))
    level_weights = np.array(
        options.level_weights
        or groups.summarize_levels(len(options.levels)).estimate_level_weights(mean_squared_norm)
    )
    alpha = options.alpha
    if alpha is None:
        sample = model.solve_meters(meters.sample.slice(0, _ALPHA_TUNING_METERS))
        addresses = sample.table["address"].to_pylist()
        terms = groups.select_groups(addresses).compute_leave_one_out_terms(
            addresses, sample.meter_factors, level_weights
        )
        alpha = tune_alpha(sample.loads, model.date_factors, model.penalties, terms)
    return replace(
        model,
        penalties=replace(model.penalties, alpha=alpha),
        level_weights=level_weights,
        address_groups=groups if alpha else None,
    )


def _rotate_sample(blocks: list[Block], old_model: LoadModel, new_model: LoadModel) -> Block:
    """Return `blocks` in id hash order, with their factors in the basis of `new_model`."""
    sample = Block.concatenate(blocks)
    sample = sample[np.argsort(sample.id_hashes)]
    old_rows, new_rows = (
        orthonormalize_date_factors(model.date_factors).rows for model in (old_model, new_model)
    )
    factors = old_model.get_factors(sample).reshape(len(sample), -1, old_model.rank)
    factors = factors @ (old_rows @ new_rows.T)
    sample.values[len(old_model.schema.columns) : -1] = factors.reshape(len(sample), -1).T
    return sample
