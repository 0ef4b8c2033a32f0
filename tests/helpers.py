"""Generated inputs, the public data sets in SEGMILL_TEST_DATA, and result collectors."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyspark.sql import DataFrame
from segmill.options.limits import Limits
from segmill.spark import frames

REPOSITORY_ROOT = Path(__file__).parents[1]

DISTRIBUTED_LIMITS = Limits(sample_rows=1000, meter_sample_values=1)
"""Sends a small table down the path that millions of rows take."""


def get_public_data_path(name):
    """Return the path of a public data set, or skip the test if it is absent."""
    directory = os.environ.get("SEGMILL_TEST_DATA")
    if not directory or not Path(directory, name).exists():
        pytest.skip(f"SEGMILL_TEST_DATA has no {name}")
    return str(Path(directory, name))


def generate_blobs(row_count, k, feature_count=2, seed=0, min_separation=7.0):
    """Return unit-variance points `(row_count, feature_count)` around k centers, and labels."""
    rng, centers = np.random.default_rng(seed), []
    while len(centers) < k:
        center = rng.uniform(0, min_separation * 2 * k ** (1 / feature_count), feature_count)
        if all(np.linalg.norm(center - other) > min_separation for other in centers):
            centers.append(center)
    labels = rng.integers(k, size=row_count)
    return np.array(centers)[labels] + rng.normal(size=(row_count, feature_count)), labels


def build_feature_table(points):
    """Return `points` as a pandas table with the columns id, x0, x1 and so on."""
    return pd.DataFrame(points).add_prefix("x").rename_axis("id").reset_index()


def create_frame(spark, table):
    """Return a pandas or Arrow table as a Spark DataFrame, with NaN as null."""
    if isinstance(table, pd.DataFrame):
        table = pa.Table.from_pandas(table, preserve_index=False)
    return frames.create_frame(spark, table)


def collect_by_id(result_or_frame):
    """Return a result's assignments, or a DataFrame, as pandas indexed by customer_id."""
    is_frame = isinstance(result_or_frame, DataFrame)  # on Connect, any attribute is a column
    frame = result_or_frame if is_frame else result_or_frame.assignments
    return frame.drop("run_id", "as_of").toArrow().to_pandas().set_index("customer_id").sort_index()


def collect_labels(result_or_frame):
    """Return each customer's segment, indexed by customer_id."""
    return collect_by_id(result_or_frame)["segment"]


def has_zero_centroid_index(centers, points, true_labels):
    """Return whether `centers` map one to one onto the true centers (Fränti's centroid index)."""
    true_centers = np.array([points[true_labels == j].mean(axis=0) for j in np.unique(true_labels)])
    distances = np.linalg.norm(centers[:, None] - true_centers, axis=2)
    matched_counts = {len(set(distances.argmin(axis=axis))) for axis in (0, 1)}
    return matched_counts == {len(true_centers)}
