"""Finds one customer in an input, and ranks their values among all of its customers."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from segmill.algorithms.aggregates import PartialAggregate
from segmill.errors import InputError, format_option
from segmill.inputs.blocks import Block
from segmill.inputs.id_rules import clean_ids
from segmill.inputs.scoring_input import ScoringInput
from segmill.profiling.profiles import MIN_GROUP_SIZE


@dataclass(frozen=True)
class _Matches(PartialAggregate):
    blocks: list[Block]
    reject_reasons: list[str]


def normalize_id(customer_id: object) -> str:
    """Return `customer_id` as an input's ids are compared: trimmed, and 17850.0 as 17850."""
    return clean_ids(pa.array([str(customer_id)]), ())[0].as_py() or str(customer_id)


def find_customer(scoring_input: ScoringInput, customer_id: str) -> Block:
    """Return the block of that one customer, or raise `InputError` with the reason."""

    def flag_matches(ids: pa.Array | pa.ChunkedArray) -> np.ndarray:
        return np.array(pc.equal(ids.cast(pa.string()), customer_id).fill_null(False))

    def match_block(block: Block) -> _Matches:
        reasons = block.rejects["reason"].filter(flag_matches(block.rejects["customer_id"]))
        rows = np.flatnonzero(flag_matches(block.ids))
        return _Matches([block[np.array([row])] for row in rows[:2]], reasons.to_pylist())

    matches, source_name = scoring_input.blocks.aggregate(match_block), scoring_input.source.name
    if len(matches.blocks) > 1:
        raise InputError(
            f"Customer '{customer_id}' has several rows in {source_name}. Keep one of them."
        )
    if matches.blocks:
        return matches.blocks[0]
    if matches.reject_reasons:
        raise InputError(
            f"Customer '{customer_id}' is in rejects, with no segment: {matches.reject_reasons[0]}."
        )
    raise InputError(
        f"Customer '{customer_id}' is not in {source_name}. Check the id, and any "
        f"{format_option('where')} that the run was given."
    )


def compute_percentiles(scoring_input: ScoringInput, customer: Block) -> np.ndarray:
    """Return the percentage of customers below `customer` in each feature, counting ties as half.

    The shape is `(feature_count,)`. It is NaN for a category, a missing value, or a feature that
    under `MIN_GROUP_SIZE` customers have.
    """
    customer_values = customer.features

    def count_rows(block: Block) -> np.ndarray:
        values = block.features
        return np.sum(
            [values < customer_values, values <= customer_values, ~np.isnan(values)], axis=2
        )

    below_counts, up_to_counts, known_counts = scoring_input.blocks.aggregate(count_rows)
    is_ranked = (known_counts >= MIN_GROUP_SIZE) & ~np.isnan(customer_values[:, 0])
    is_ranked &= scoring_input.schema.category_counts == 0
    percentiles = 50 * (below_counts + up_to_counts) / np.maximum(known_counts, 1)
    return np.where(is_ranked, percentiles, np.nan)
