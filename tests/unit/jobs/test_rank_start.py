"""The rank start on blocks in this process, with budgets small enough to need many passes."""

import math
from dataclasses import dataclass, field, replace

import naive
import numpy as np
import pyarrow as pa
import pytest
from segmill.algorithms.clustering.rank_selection import Bracket, RankedRows
from segmill.algorithms.clustering.working_set import PartitionedRows
from segmill.algorithms.numeric.distances import find_nearest_centers
from segmill.errors import InputError
from segmill.inputs.blocks import Block
from segmill.jobs.common.rank_start import PointBlock, RankProblem, fit_rank_kmeans
from segmill.spark.dataset import LocalDataset

ROW_COUNT = 3000
ID_HASHES = np.random.default_rng(0).integers(-(2**63), 2**63, ROW_COUNT)


@dataclass(frozen=True)
class RecordingDataset(LocalDataset):
    aggregates: list = field(default_factory=list)

    def aggregate(self, kernel):
        self.aggregates.append(super().aggregate(kernel))
        return self.aggregates[-1]


def build_block(points, rows, id_type):
    values = np.ascontiguousarray(points[rows].T)
    ids = pa.array(rows).cast(id_type)
    return PointBlock(Block(ids, ID_HASHES[rows], values, len(values), None, None), values)


def build_problem(points, max_rows, sample_size=600, block_count=2, id_type="int64"):
    """Shuffle `points` (row_count, feature_count) into blocks, of which one is empty."""
    rows = np.random.default_rng(block_count).permutation(len(points))
    partitions = [rows[:0], *np.array_split(rows, block_count)]
    dataset = RecordingDataset(None, [build_block(points, part, id_type) for part in partitions])
    sample = build_block(points, np.argsort(ID_HASHES[: len(points)])[:sample_size], id_type)
    return RankProblem(dataset, sample, len(points), max_rows)


def fit_labels(problem, points, k):
    return find_nearest_centers(points.T, fit_rank_kmeans(problem, k)).labels


def generate_points(shape, rng):
    size = (ROW_COUNT, rng.choice([1, 2, 3]))
    match shape:
        case "blobs":
            return rng.normal(size=size) + rng.normal(0, 4, (5, size[1]))[np.arange(ROW_COUNT) % 5]
        case "skewed":
            return rng.lognormal(0, 2, size)
        case "grid":  # rows tie in distance to the origin, and between centers
            return rng.integers(0, 8, size).astype(float)
        case "mostly zero":  # seeds coincide, so clusters are empty
            return rng.integers(1, 30, size) * (rng.random((ROW_COUNT, 1)) < 0.2) * 1.0
    return rng.normal(size=size) + 1e6


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("shape", ["blobs", "skewed", "grid", "mostly zero", "offset"])
def test_labels_match_the_naive_algorithm_for_any_budget_and_partitioning(shape, seed):
    rng = np.random.default_rng([seed, len(shape)])
    points, k = generate_points(shape, rng), int(rng.integers(2, 7))
    expected = naive.fit_rank_kmeans(points, k, ID_HASHES)
    for problem in (
        build_problem(points, max_rows=ROW_COUNT),
        build_problem(points, max_rows=900, block_count=3, id_type="string"),
        build_problem(points, max_rows=100, sample_size=100),
        build_problem(points, max_rows=1, sample_size=1, block_count=1),
    ):
        np.testing.assert_array_equal(fit_labels(problem, points, k), expected)


def test_a_misleading_sample_does_not_change_the_labels():
    points = np.random.default_rng(0).normal(size=(ROW_COUNT, 2))
    expected = naive.fit_rank_kmeans(points, 4)
    for rows in np.split(np.argsort(points.sum(axis=1)), [300, -300])[::2]:
        problem = replace(build_problem(points, 600), sample=build_block(points, rows, "int64"))
        np.testing.assert_array_equal(fit_labels(problem, points, 4), expected)


@pytest.mark.parametrize("decimals", [0, 9])
def test_few_passes_collect_about_the_budget(decimals):
    points = np.random.default_rng(0).normal(0, 4, (ROW_COUNT, 2)).round(decimals)
    problem = build_problem(points, max_rows=1000)
    fit_rank_kmeans(problem, 4)
    passes = [rows for rows in problem.dataset.aggregates if isinstance(rows, PartitionedRows)]
    assert 1 <= len(passes) <= 6
    assert max(np.hstack(rows.active_chunks).shape[1] for rows in passes) < 1200


def test_points_within_the_budget_take_one_pass():
    problem = build_problem(np.random.default_rng(0).normal(size=(ROW_COUNT, 1)), ROW_COUNT)
    fit_rank_kmeans(problem, 5)
    assert len(problem.dataset.aggregates) == 1


@pytest.mark.parametrize("max_rows", [10, ROW_COUNT])
def test_one_center_is_the_mean_and_too_many_are_refused(max_rows):
    points = np.random.default_rng(0).integers(0, 3, (ROW_COUNT, 1)) / 10
    problem = build_problem(points, max_rows)
    assert fit_rank_kmeans(problem, 1)[0, 0] == pytest.approx(points.mean())
    with pytest.raises(InputError, match="only 3 distinct"):
        fit_rank_kmeans(problem, 4)


def select_tied_row(ids, id_hashes, rank):
    """Return the index of the row at `rank` among equally distant rows, and the most collected."""
    rows = RankedRows(np.ones(len(ids)), ids, np.arange(len(ids), dtype=float)[None])
    result, max_collected = Bracket.from_sample(rank, 100, len(ids), rows[np.arange(1)]), 0
    while isinstance(result, Bracket):
        collected = result.collect_rows(rows, id_hashes)
        max_collected = max(max_collected, len(collected.chunks[0]))
        result = result.resolve(collected, len(ids))
    return int(result[0]), max_collected


@pytest.mark.parametrize("rank", [0, 1, 700, 1499, 1500, 2222, ROW_COUNT - 1])
def test_tied_rows_are_selected_by_id_within_the_capacity(rank):
    ids = [f"{'é' * (number % 2)}{number}" for number in range(ROW_COUNT)]
    ordered = sorted(ids, key=lambda text: (len(text) * text.isdigit(), text.encode()))
    index, max_collected = select_tied_row(pa.array(ids), ID_HASHES, rank)
    assert ids[index] == ordered[rank]
    assert max_collected < 100 + 4 * math.sqrt(100)


@pytest.mark.parametrize("id_hash", [0, -1])
def test_selection_terminates_on_duplicate_ids(id_hash):
    ids = pa.array(np.arange(ROW_COUNT) // 1500)
    assert select_tied_row(ids, np.full(ROW_COUNT, id_hash), 2000)[0] >= 1500
