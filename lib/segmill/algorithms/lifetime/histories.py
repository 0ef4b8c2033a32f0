"""Reduces each customer's ledger rows to the statistics that the lifetime models need."""

from typing import NamedTuple

import numpy as np

from segmill.algorithms.numeric.jit import jit_compile

_SIMILAR_GAP_RATIO = 2 / 3  # of the shorter gap to the longer; a Poisson process has 20% above it
_MIN_CYCLE_DAYS = 5  # in whole days, the gaps of an almost daily buyer are similar by rounding
LATE_GAP_RATIO = 1.5
"""A gap of over this many cycles has a missed bill in it."""


class Histories(NamedTuple):
    """Purchase histories up to one date. Each array has shape `(customer_count,)`.

    A purchase is a day with a row that is not negative. `purchase_amount` is the mean of the
    repeat purchases, or the only purchase, times the share of spend that was not refunded.
    """

    purchase_count: np.ndarray
    purchase_span_days: np.ndarray  # from the first purchase to the last
    tenure_days: np.ndarray  # from the first purchase to the date
    purchase_amount: np.ndarray
    recency_days: np.ndarray  # from the last purchase to the date
    similar_gap_count: np.ndarray  # gaps between purchases that are similar to the preceding gap
    late_gap_count: np.ndarray
    net_amount: np.ndarray

    @property
    def repeat_count(self) -> np.ndarray:
        return self.purchase_count.astype(np.int64) - 1

    def select(self, mask: np.ndarray) -> "Histories":
        """Return the customers in `mask`, of shape `(customer_count,)`."""
        indices = np.flatnonzero(mask)
        return Histories(*(values.take(indices) for values in self))


FIELD_COUNT = len(Histories._fields)


def summarize_histories(
    customers: np.ndarray, ages: np.ndarray, amounts: np.ndarray, count: int, end_ages: list[int]
) -> np.ndarray:
    """Return `Histories` up to each of `end_ages`, stacked in `(end_count * FIELD_COUNT, count)`.

    Each row has a customer index below `count`, a non-negative age in days, and an amount.
    The result does not depend on the row order.
    """
    offsets, ages, amounts = _sort_rows(customers, ages, amounts, count)
    return np.vstack([_summarize_rows(offsets, ages, amounts, end_age) for end_age in end_ages])


@jit_compile
def _sort_rows(
    customers: np.ndarray, ages: np.ndarray, amounts: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sort by customer, date and amount. Return each customer's offset, the ages and amounts."""
    max_age = ages.max() if len(ages) else 0
    day_offsets, offsets = np.zeros(max_age + 2, np.int64), np.zeros(count + 1, np.int64)
    for row in range(len(ages)):
        day_offsets[max_age - ages[row] + 1] += 1
        offsets[customers[row] + 1] += 1
    day_offsets, offsets = np.cumsum(day_offsets), np.cumsum(offsets)
    rows_by_date = np.empty(len(ages), np.int32)
    for row in range(len(ages)):
        rows_by_date[day_offsets[max_age - ages[row]]] = row
        day_offsets[max_age - ages[row]] += 1
    cursors, sorted_ages, sorted_amounts = offsets.copy(), ages.copy(), amounts.copy()
    for rank in range(len(ages)):
        row = rows_by_date[rank]
        index = cursors[customers[row]]
        sorted_ages[index], sorted_amounts[index] = ages[row], amounts[row]
        cursors[customers[row]] += 1
    for customer in range(count):
        start, end = offsets[customer], offsets[customer + 1]
        for index in range(start + 1, end + 1):
            if index == end or sorted_ages[index] != sorted_ages[start]:
                _sort_range(sorted_amounts, start, index)
                start = index
    return offsets, sorted_ages, sorted_amounts


@jit_compile
def _sort_range(values: np.ndarray, start: int, end: int) -> None:
    """Shell sort, which unlike numba's quicksort allocates nothing and compiles at once."""
    step = end - start
    while step > 1:
        step = max(step * 5 // 11, 1)
        for first_index in range(start + step, end):
            index, value = first_index, values[first_index]
            while index >= start + step and values[index - step] > value:
                values[index] = values[index - step]
                index -= step
            values[index] = value


@jit_compile
def _summarize_rows(
    offsets: np.ndarray, ages: np.ndarray, amounts: np.ndarray, end_age: int
) -> np.ndarray:
    histories = np.zeros((FIELD_COUNT, len(offsets) - 1))
    gaps = np.empty(len(ages), np.int32)
    for customer in range(len(offsets) - 1):
        count = first_age = last_age = 0
        first_total = repeat_total = refund_total = 0.0
        for row in range(offsets[customer], offsets[customer + 1]):
            if ages[row] < end_age:
                break
            if amounts[row] < 0:
                refund_total -= amounts[row]
                continue
            if not count:
                count, first_age = 1, ages[row]
            elif ages[row] != last_age:
                gaps[count - 1] = last_age - ages[row]
                count += 1
            last_age = ages[row]
            if count == 1:
                first_total += amounts[row]
            else:
                repeat_total += amounts[row]
        total, span = first_total + repeat_total, first_age - last_age
        histories[7, customer] = total - refund_total
        if not count:
            continue
        mean_amount = repeat_total / (count - 1) if count > 1 else first_total
        kept_share = 1 - refund_total / total if total > refund_total else 0.0
        histories[0, customer], histories[1, customer] = count, span
        histories[2, customer] = first_age - end_age
        histories[3, customer] = mean_amount * kept_share
        histories[4, customer] = last_age - end_age
        for index in range(count - 1):
            if index:
                shorter, longer = (
                    min(gaps[index - 1], gaps[index]),
                    max(gaps[index - 1], gaps[index]),
                )
                histories[5, customer] += shorter >= max(
                    _SIMILAR_GAP_RATIO * longer, _MIN_CYCLE_DAYS
                )
            histories[6, customer] += gaps[index] * (count - 1) > LATE_GAP_RATIO * span
    return histories
