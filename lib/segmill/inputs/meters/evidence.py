"""What all rows show about the assumptions that were made from the first ones.

The packer gathers it, and it travels in a chunk to the cleaning pass, so it needs no extra pass.
"""

from collections import Counter
from dataclasses import dataclass

from segmill.algorithms.aggregates import PartialAggregate

MAX_LABELS = 200  # per column and block; a column with more holds no channels or units


@dataclass(frozen=True)
class RowEvidence(PartialAggregate):
    """Totals over the rows of the input, before any is left out."""

    end_of_day_count: int  # rows stamped 24:00
    start_of_day_count: int  # rows stamped 00:00
    intraday_count: int  # rows with any other time
    fractional_block_count: int  # blocks with a reading that is not an integer
    labels: Counter[tuple[str, str]]  # blocks by label column and cell
    decimal_marks: Counter[str]  # blocks by the mark that decoded them, if that was in doubt
    decimal_examples: Counter[str]  # cells that represent those blocks' number formats
