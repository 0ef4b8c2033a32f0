"""Small array utilities."""

import numpy as np


def require_c_contiguous(values: np.ndarray) -> np.ndarray:
    """Return `values` as writable C-contiguous float64, copying only if necessary.

    Kernels are compiled for this one layout.
    """
    return np.require(values, np.float64, ["C", "W"])


def normalize_rows(rows: np.ndarray) -> np.ndarray:
    """Scale each row of the 2-D array `rows` to unit Euclidean norm. Zero rows stay zero."""
    norms = np.sqrt(np.square(rows).sum(axis=1, keepdims=True))
    return rows / np.where(norms > 0, norms, 1.0)


def compute_median(values: np.ndarray, default: float = np.nan) -> float:
    """Return the median of `values` (row_count,), skipping NaN; `default` if none is left."""
    present = values[~np.isnan(values)]
    if not (count := len(present)):
        return default
    present.partition(count // 2)  # vectorized only for one index, unlike in np.median
    upper = present[count // 2]
    return float(upper if count % 2 else (present[: count // 2].max() + upper) / 2)


def compute_medians(values: np.ndarray) -> np.ndarray:
    """Return the median of each column in `values` (column_count, row_count), skipping NaN.

    A column with no value gets 0.
    """
    return np.array([compute_median(column, 0.0) for column in values])


def rank_descending(values: np.ndarray) -> np.ndarray:
    """Return 0 followed by the 1-based descending rank of each of `values` (k,): shape (k + 1,).

    Ties keep their order. The result maps 1-based cluster numbers to segment numbers, and the
    leading element maps 0 (no cluster) to 0.
    """
    return np.append(0, np.argsort(np.argsort(-values, kind="stable")) + 1)
