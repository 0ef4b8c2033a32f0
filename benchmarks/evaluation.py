"""Quality figures, computed from each side's output by the same code and outside the timed call.

`labels` is a Spark DataFrame or an Arrow table with a row for each input row: the id, then the
segment. Generated ids sort in the order of the input's rows.
"""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from benchmarks.inputs import generate_meter_labels

SCORE_BIN_COUNT = 4096


def collect_segments(labels):
    """Return the segment of each row in id order, shape `(row_count,)`."""
    table = labels if isinstance(labels, pa.Table) else labels.toArrow()
    ids = table.column(0)
    with suppress(pa.ArrowInvalid):  # ids read from CSV are digits as text
        ids = ids.cast(pa.int64())
    return table.column(1).take(pc.sort_indices(ids)).to_numpy().astype(np.intp)


def compute_sse_share(path, labels, log_offset=None):
    """Return the SSE around the segment means, as a share of the total sum of squares.

    The space is the one that the peers minimize: the columns of the Parquet input at `path`, as
    `log(x + log_offset)` if that is given. segmill minimizes the SSE of standardized columns, so
    any difference between the two spaces counts against it.
    """
    segments, dataset = collect_segments(labels), ds.dataset(path)
    sizes, names = np.bincount(segments), dataset.schema.names[1:]
    sums, square_sum, start = np.zeros((len(names), len(sizes))), 0.0, 0
    for fragment in dataset.get_fragments():
        table = fragment.to_table(columns=names)
        file_segments = segments[start : start + len(table)]
        start += len(table)
        for column_sums, column in zip(sums, table.columns, strict=True):
            values = column.to_numpy()
            values = values if log_offset is None else np.log(values + log_offset)
            column_sums += np.bincount(file_segments, values, len(sizes))
            square_sum += np.square(values).sum()
    assert start == len(segments)
    sse = square_sum - (sums**2 / sizes.clip(1)).sum()
    return {"SSE share": sse / (square_sum - (sums.sum(axis=1) ** 2).sum() / len(segments))}


def compute_tier_excess(tiers):
    """Return the SSE of the scores within `tiers`, over that of the best cut of the same scores.

    `tiers` is a DataFrame with `segment` and `score`. The sides scale their indicators
    differently, so each is compared with the optimum for its own score.
    """
    table = tiers.select("segment", "score").toArrow()
    segments, scores = table["segment"].to_numpy(), table["score"].to_numpy()
    counts, edges = np.histogram(scores, SCORE_BIN_COUNT)
    kmeans = KMeans(len(np.unique(segments)), n_init=20, tol=0, random_state=0)
    kmeans.fit((edges[1:, None] + edges[:-1, None]) / 2, sample_weight=counts)
    centers = np.sort(kmeans.cluster_centers_[:, 0])
    best_segments = np.searchsorted((centers[1:] + centers[:-1]) / 2, scores)

    def compute_sse(indices):
        means = np.bincount(indices, scores) / np.bincount(indices).clip(1)
        return np.square(scores - means[indices]).sum()

    return {"tier SSE / best": compute_sse(segments) / compute_sse(best_segments)}


def compute_meter_agreement(labels, day_count=28, slot_count=48):
    """Return the adjusted Rand index of `labels` against the profiles of `prepare_meters`."""
    segments = collect_segments(labels)
    true_labels = generate_meter_labels(len(segments), day_count, slot_count)
    return {"ARI": adjusted_rand_score(true_labels, segments)}
