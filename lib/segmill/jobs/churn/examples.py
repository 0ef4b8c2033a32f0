"""The labeled rows that `churn` trains and tests on."""

from dataclasses import dataclass, replace
from datetime import date

import numpy as np

from segmill.algorithms.aggregates import PartialAggregate
from segmill.errors import InputError, format_option
from segmill.inputs.blocks import Block
from segmill.inputs.customers import CustomerDataset
from segmill.inputs.ids import compute_hash_threshold
from segmill.jobs.churn.ledger import LedgerTables
from segmill.jobs.indicators.aggregation import SNAPSHOT_COLUMN
from segmill.options.jobs.churn import ChurnOptions
from segmill.progress import log_progress

_TEST_FOLD_COUNT = 5  # one customer in this many is held out
_TEST_DATE_QUANTILE = 0.8
_MIN_CLASS_ROWS = 30


@dataclass(frozen=True)
class TrainTestSplit:
    """Holds out a fifth: by customer, or the rows dated from `test_start` on.

    With snapshots, a split by date applies both, so that no customer is on both sides.
    If a label describes the next `label_days`, only labels known by `test_start` are trained on.
    """

    label_index: int
    by_customer: bool
    date_index: int | None = None
    test_start: float = 0.0
    label_days: int = 0

    @classmethod
    def from_options(cls, customers: CustomerDataset, options: ChurnOptions) -> "TrainTestSplit":
        label_index, values = customers.schema.feature_count, customers.sample.values
        if not options.split_by:
            return cls(label_index, by_customer=True)
        date_index = customers.schema.names.index(customers.table.resolve_name(options.split_by))
        dates = values[date_index, values[label_index] >= 0]
        if np.isnan(dates).all():
            raise InputError(
                f"{format_option('split_by')} needs dates, but '{options.split_by}' has none."
            )
        test_start = float(np.nanquantile(dates, _TEST_DATE_QUANTILE, method="higher"))
        return cls(label_index, bool(options.snapshot), date_index, test_start)

    @classmethod
    def from_ledger(
        cls, history: CustomerDataset, ledger: LedgerTables, churn_days: int
    ) -> "TrainTestSplit":
        label_index = history.schema.feature_count
        if not ledger.test_date:
            return cls(label_index, by_customer=True)
        test_start = (ledger.test_date - date(1970, 1, 1)).days
        return cls(
            label_index, False, history.schema.names.index(SNAPSHOT_COLUMN), test_start, churn_days
        )

    def get_labels(self, block: Block) -> np.ndarray:
        """Return whether each row is labeled as churned."""
        return block.values[self.label_index] == 1

    def flag_training_rows(self, block: Block) -> np.ndarray:
        return self._flag_rows(block, is_test=False)

    def flag_test_rows(self, block: Block) -> np.ndarray:
        return self._flag_rows(block, is_test=True)

    def _flag_rows(self, block: Block, is_test: bool) -> np.ndarray:
        mask = block.values[self.label_index] >= 0
        if self.by_customer:
            mask &= (block.id_hashes % _TEST_FOLD_COUNT == 0) == is_test
        if self.date_index is not None:
            mask &= (block.values[self.date_index] >= self.test_start) == is_test
            if self.label_days and not is_test:
                mask &= block.values[self.date_index] + self.label_days <= self.test_start
        return mask


@dataclass(frozen=True)
class LabeledExamples:
    """Labeled rows on the driver, in pseudo-random order.

    `class_counts` (over all rows) and `sampling_rates` are for (retained, churned). If the rows
    are sampled, the block holds only training rows.
    """

    block: Block
    class_counts: np.ndarray
    sampling_rates: np.ndarray
    is_sampled: bool


@dataclass(frozen=True)
class _CollectedRows(PartialAggregate):
    blocks: list[Block]
    class_counts: np.ndarray


def collect_examples(
    customers: CustomerDataset, split: TrainTestSplit, max_values: int
) -> LabeledExamples:
    """Collect every labeled row or, above `max_values` feature values, a stratified sample."""
    log_progress("Collecting the labeled rows")
    column_count = max(split.label_index, split.date_index or 0) + 1
    schema = replace(customers.schema, columns=customers.schema.columns[:column_count])
    max_rows, sample = max_values // customers.schema.feature_count, customers.sample
    sample_labels = sample.values[split.label_index]
    is_sampled = bool(_count_classes(sample_labels).sum() * customers.sample_weight > max_rows)
    training_counts = _count_classes(sample_labels[split.flag_training_rows(sample)])
    expected_counts = training_counts.clip(1) * customers.sample_weight
    sampling_rates = (
        _compute_sampling_rates(expected_counts, max_rows) if is_sampled else np.ones(2)
    )
    hash_thresholds = np.array([compute_hash_threshold(rate) for rate in sampling_rates])

    def select_rows(block: Block) -> _CollectedRows:
        labels = block.values[split.label_index]
        if (labels < 0).any():
            raise InputError(
                f"Label '{schema.names[split.label_index]}' has a third value, for customer "
                f"{block.ids[int((labels < 0).argmax())]}. Map the values to two first."
            )
        is_selected = (labels >= 0) & (
            block.id_hashes <= hash_thresholds[(labels == 1).astype(int)]
        )
        if is_sampled:  # the test rows are then scored on the executors
            is_selected &= split.flag_training_rows(block)
        selected = block[np.flatnonzero(is_selected)].limit_columns(column_count)
        return _CollectedRows([selected], _count_classes(labels))

    collected = customers.build_blocks(schema).aggregate(select_rows)
    block = Block.concatenate(collected.blocks)
    tie_breakers = block.values[::-1] if customers.table.allow_duplicate_ids else ()
    # By fold hash first, since a stratified sample's highest id hashes are all of one class.
    block = block[np.lexsort((*tie_breakers, block.id_hashes, block.fold_hashes))]
    training_counts = _count_classes(split.get_labels(block)[split.flag_training_rows(block)])
    _check_class_counts(collected.class_counts, training_counts)
    return LabeledExamples(block, collected.class_counts, sampling_rates, is_sampled)


def _compute_sampling_rates(expected_counts: np.ndarray, max_rows: int) -> np.ndarray:
    """The rarer class gets up to half of `max_rows`, and the other class the rest."""
    rare_count = min(expected_counts.min(), max_rows / 2)
    is_rare = np.arange(2) == expected_counts.argmin()
    return (np.where(is_rare, rare_count, max_rows - rare_count) / expected_counts).clip(max=1)


def _count_classes(labels: np.ndarray) -> np.ndarray:
    return np.array([(labels == label).sum() for label in (0, 1)])


def _check_class_counts(class_counts: np.ndarray, training_counts: np.ndarray) -> None:
    if class_counts.min() < _MIN_CLASS_ROWS or training_counts.min() < _MIN_CLASS_ROWS / 2:
        raise InputError(
            f"Too few labeled rows: {class_counts[1]:,} churned and {class_counts[0]:,} retained, "
            f"of which {training_counts[1]:,} and {training_counts[0]:,} are training rows. "
            f"Give at least {_MIN_CLASS_ROWS} of each."
        )
