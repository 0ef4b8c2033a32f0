"""Matches the names in the `weights` option to the columns of a table."""

from collections.abc import Collection, Mapping

from segmill.errors import InputError, format_option
from segmill.inputs.tables import SampledTable


def resolve_weights(
    table: SampledTable,
    weights: Mapping[str, float],
    names: Collection[str],
    role: str,
    remedy: str,
) -> dict[str, float]:
    """Return `weights` by the column names of `table`, each of which must be among `names`.

    For any other column, the error says that it is not `role`, and suggests `remedy`.
    """
    option, resolved_weights = format_option("weights"), {}
    for key, weight in weights.items():
        name = table.source.resolve_name(key)
        if name in resolved_weights:
            raise InputError(f"{option} names '{name}' twice. List it once.")
        if name not in names:
            raise InputError(
                f"{option} names '{name}', which is not {role}. Remove its weight, or {remedy}."
            )
        resolved_weights[name] = weight
    return resolved_weights
