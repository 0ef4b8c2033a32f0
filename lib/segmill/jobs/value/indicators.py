"""The indicators that the options name, and the parts of the score that the options fix."""

from dataclasses import dataclass

import numpy as np

from segmill.errors import InputError, format_option
from segmill.inputs.columns import ColumnSpec
from segmill.inputs.tables import SampledTable
from segmill.jobs.common.weights import resolve_weights
from segmill.options.jobs.value import DimensionOptions, ValueOptions

_SHARE_TOLERANCE = 1e-6


@dataclass(frozen=True)
class WeightGroup:
    """Indicators without a fixed weight, which divide `share` of the score by entropy."""

    description: str
    mask: np.ndarray  # (indicator_count,)
    share: float


@dataclass(frozen=True)
class Indicators:
    """The indicator columns. Each array has shape `(indicator_count,)`."""

    columns: list[ColumnSpec]
    higher_is_better: np.ndarray
    dimension_masks: dict[str, np.ndarray]
    fixed_weights: np.ndarray  # NaN where the weight is not fixed
    weight_groups: list[WeightGroup]

    def allocate_weights(self, entropy_weights: np.ndarray) -> np.ndarray:
        """Return the fixed weights, and each group's share in proportion to `entropy_weights`."""
        weights = np.nan_to_num(self.fixed_weights)
        for index in np.flatnonzero((weights > 0) & (entropy_weights == 0)):
            raise InputError(
                f"Indicator '{self.columns[index].name}' is constant, so it cannot have a weight. "
                f"Set it to 0 in {format_option('weights')}."
            )
        for group in self.weight_groups:
            if not (total := entropy_weights[group.mask].sum()):
                names = ", ".join(f"'{self.columns[i].name}'" for i in np.flatnonzero(group.mask))
                raise InputError(
                    f"{group.share:g} of the score is left for {names} in {group.description}, "
                    "but a constant indicator cannot have a weight. Remove it, and its share."
                )
            weights[group.mask] = group.share * entropy_weights[group.mask] / total
        return weights


def resolve_indicators(table: SampledTable, options: ValueOptions) -> Indicators:
    """Return the columns named in `higher`, `lower` and `dimensions`, with `weights`."""
    groups: dict[str, ValueOptions | DimensionOptions] = {"": options, **options.dimensions}
    entries = [
        (table.resolve_name(name), higher_is_better, dimension)
        for dimension, group in groups.items()
        for group_names, higher_is_better in ((group.higher, True), (group.lower, False))
        for name in group_names
    ]
    names, directions, dimensions = zip(*entries, strict=True)
    if duplicates := [name for name in names if names.count(name) > 1]:
        raise InputError(f"Indicator '{duplicates[0]}' is listed twice. List it once.")
    columns = [
        table.resolve_column(
            name, "date" if table.inferred_columns[name].column.kind == "date" else "number"
        )
        for name in names
    ]
    masks = {name: np.array(dimensions) == name for name in options.dimensions}
    fixed_weights = _resolve_fixed_weights(table, names, options.weights)
    weight_groups = _build_weight_groups(fixed_weights, masks, options)
    return Indicators(columns, np.array(directions), masks, fixed_weights, weight_groups)


def _resolve_fixed_weights(
    table: SampledTable, names: tuple[str, ...], weight_by_name: dict[str, float]
) -> np.ndarray:
    """Return the weight of each of `names`, or NaN. A full set is normalized to sum to 1."""
    remedy = f"add it to {format_option('higher')} or {format_option('lower')}"
    fixed_weights = resolve_weights(table, weight_by_name, names, "an indicator", remedy)
    weights = np.array([fixed_weights.get(name, np.nan) for name in names], float)
    option = format_option("weights")
    total = np.nansum(weights)
    if len(weight_by_name) == len(names):
        if not total:
            raise InputError(f"Every weight in {option} is 0. Give at least one above 0.")
        return weights / total
    if total > 1 + _SHARE_TOLERANCE:
        raise InputError(
            f"{option} adds up to {total:g}, expected at most 1. Give fractions of the score, "
            f"or a weight for every indicator: '{names[np.isnan(weights).argmax()]}' has none."
        )
    return weights


def _build_weight_groups(
    fixed_weights: np.ndarray, dimension_masks: dict[str, np.ndarray], options: ValueOptions
) -> list[WeightGroup]:
    """Return what `fixed_weights` leave of each dimension's share, and of the rest of the score."""
    groups = [
        WeightGroup(f"dimension '{name}'", dimension_masks[name], dimension.share)
        for name, dimension in options.dimensions.items()
        if dimension.share
    ]
    has_no_share = ~np.any([np.zeros(len(fixed_weights)), *(g.mask for g in groups)], axis=0)
    remainder = 1 - sum(group.share for group in groups)
    if remainder < -_SHARE_TOLERANCE or (remainder > _SHARE_TOLERANCE and not has_no_share.any()):
        raise InputError(f"The dimensions' shares add up to {1 - remainder:g}, expected 1.")
    groups.append(WeightGroup("the rest of the score", has_no_share, round(remainder, 12)))

    free_groups = []
    for group in groups:
        is_free = group.mask & np.isnan(fixed_weights)
        fixed_total = np.nansum(fixed_weights[group.mask])
        free_share = group.share - fixed_total
        if free_share > _SHARE_TOLERANCE and is_free.any():
            free_groups.append(WeightGroup(group.description, is_free, free_share))
        elif abs(free_share) > _SHARE_TOLERANCE:
            raise InputError(
                f"The weights in {group.description} add up to {fixed_total:g}, but its share is "
                f"{group.share:g}. Change {format_option('weights')} or the dimensions' shares."
            )
    return free_groups
