"""Measures `--merge density` on generated shapes and on public sets, without Spark.

Usage: python -m benchmarks.density {tuning,held-out,DIRECTORY} [--auto]

DIRECTORY holds `*.csv.gz` files with the columns x, y and label. Label 0 is noise, which is
clustered but not scored. The held-out suite has other seeds, and four more families.
"""

import sys
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
from segmill.algorithms.clustering import density
from segmill.algorithms.clustering.kmeans import WeightedPoints
from segmill.algorithms.clustering.multipass import fit_first_pass_centers, flag_outlier_clusters
from segmill.algorithms.numeric.distances import find_nearest_centers
from segmill.algorithms.numeric.threads import limit_blas_threads
from sklearn.metrics import adjusted_rand_score

MAX_AUTO_K = 20  # the default
GENERATED_SUITES = ("tuning", "held-out")
TUNING_SEEDS = (0, 1, 2)
HELD_OUT_SEEDS = (200, 201, 202)


def build_band(vertices, half_width):
    """Return the indicator function of the points within `half_width` of a polyline."""
    vertices = np.array(vertices, float)
    starts, steps = vertices[:-1], np.diff(vertices, axis=0)

    def contains_points(points):
        offsets = points[:, None] - starts
        fractions = ((offsets * steps).sum(axis=2) / (steps**2).sum(axis=1)).clip(0, 1)
        distances = np.linalg.norm(offsets - fractions[..., None] * steps, axis=2)
        return distances.min(axis=1) < half_width

    return contains_points


def build_disk(x, y, radius):
    return lambda points: np.hypot(*(points - (x, y)).T) < radius


def build_arc(x, y, radius, half_width, degrees=(0, 360)):
    angles = np.radians(np.linspace(*degrees, 20))
    return build_band(np.c_[x + radius * np.cos(angles), y + radius * np.sin(angles)], half_width)


def sample_shapes(rng, row_count, shapes, densities=None, noise=0.0, bridges=()):
    """Sample `shapes` in the square from 0 to 100, at relative `densities`, 1 by default.

    `noise` is the relative density elsewhere. `bridges` have density 1 and count as noise.
    """
    points = rng.uniform(0, 100, (15 * row_count, 2))
    labels = np.select([shape(points) for shape in shapes], range(1, len(shapes) + 1))
    probabilities = np.array([noise, *(densities or [1.0] * len(shapes))])[labels]
    for bridge in bridges:
        probabilities[bridge(points) & (labels == 0)] = 1
    indices = np.flatnonzero(rng.random(len(points)) < probabilities)[:row_count]
    return points[indices], labels[indices]


def generate_flame(rng, row_count):
    """A round shape that touches the cup below it, on a jittered grid, and two stray points."""
    spacing = np.sqrt(3600 / row_count)
    axis = np.arange(0, 100, spacing)
    points = np.stack(np.meshgrid(axis, axis), axis=2).reshape(-1, 2)
    points += rng.normal(0, 0.2 * spacing, points.shape)
    shapes = [build_band([(50, 52), (50, 68)], 22), build_arc(50, 62, 44, 10, (215, 325))]
    is_neck = build_disk(50, 29, rng.uniform(6, 10))(points)
    labels = np.select([*(shape(points) for shape in shapes), is_neck], [1, 2, 2])
    strays = rng.normal((8, 92), 2, (2, 2))
    return np.r_[points[labels > 0], strays], np.r_[labels[labels > 0], 1, 1]


def generate_touching(rng, row_count):
    """A Gaussian cluster whose tail reaches the crescent around it, and two stray points."""
    count = row_count * 2 // 5
    angles = rng.uniform(-2.7, -0.45, count)
    crescent = 4.2 * np.c_[np.cos(angles), np.sin(angles)] + rng.normal(0, 0.45, (count, 2))
    core = rng.normal(0, (1, 1.2), (row_count - count - 2, 2))
    points = np.r_[crescent, core, rng.normal((-4.5, 3.5), 0.2, (2, 2))]
    return points, np.repeat([1, 2], [count, row_count - count])


def generate_nine_shapes(rng, row_count):
    """Nested and interlocking shapes of unequal size, in uniform noise, crossed by thin lines."""
    shapes = [
        build_arc(25, 70, 20, 4),
        build_disk(18, 70, 5.5),
        build_disk(32.5, 70, 5.5),
        build_band([(94, 92), (57, 92), (57, 72), (80, 72)], 4),
        build_band([(68, 82), (93, 82), (93, 58), (58, 58)], 3),
        build_band([(6, 36), (30, 38), (50, 46), (92, 44)], 4.5),
        build_arc(22, 8, 16, 4, (0, 180)),
        build_disk(22, 9, 7),
        build_band([(52, 8), (60, 28), (74, 12), (90, 28)], 6),
    ]
    lines = [build_band([(x, 2), (x, 60)], 0.3) for x in rng.uniform(45, 95, 2)]
    return sample_shapes(rng, row_count, shapes, noise=rng.uniform(0.06, 0.12), bridges=lines)


def generate_unequal_shapes(rng, row_count):
    """Two long shapes and seven small ones, in uniform noise, joined by thin lines."""
    shapes = [
        build_arc(27, 68, 21, 5),
        build_band([(5, 30), (45, 35), (62, 52), (62, 92), (93, 92), (93, 50)], 5),
        build_disk(19.5, 68, 5.5),
        build_disk(34.5, 68, 5.5),
        build_band([(77.5, 78), (77.5, 55)], 6),
        build_band([(6, 15), (28, 17)], 5),
        build_disk(45, 17, 8),
        build_band([(63, 33), (92, 36)], 3),
        build_band([(64, 20), (78, 8), (92, 20)], 4),
    ]
    lines = [build_band([(x, 2), (x, 98)], 0.35) for x in rng.uniform(5, 95, 3)]
    return sample_shapes(rng, row_count, shapes, noise=rng.uniform(0.06, 0.12), bridges=lines)


def generate_rings(rng, row_count):
    labels = rng.integers(1, 4, row_count)
    angles, radii = rng.uniform(0, 2 * np.pi, row_count), rng.normal(labels - 0.5, 0.1)
    return radii[:, None] * np.c_[np.cos(angles), np.sin(angles)], labels


def generate_spirals(rng, row_count):
    arm_count = rng.integers(2, 4)
    labels, radii = rng.integers(arm_count, size=row_count), np.sqrt(rng.uniform(4, 81, row_count))
    angles = radii + 2 * np.pi * labels / arm_count
    points = radii[:, None] * np.c_[np.cos(angles), np.sin(angles)]
    return points + rng.normal(0, 0.15, points.shape), labels + 1


def generate_unequal_densities(rng, row_count):
    shapes = [
        build_arc(38, 50, 28, 7, (0, 180)),
        build_arc(66, 52, 28, 7, (180, 360)),
        build_disk(12, 15, 9),
        build_disk(88, 88, 10),
    ]
    return sample_shapes(rng, row_count, shapes, [rng.uniform(0.15, 0.3), 1, 1, 0.4])


def generate_bridges(rng, row_count):
    disks = [(25, 25, 20), (64, 18, 11), (80, 50, 13), (76, 84, 13), (22, 76, 14)]
    bridges = [build_band([disks[index][:2], disks[index + 1][:2]], 1.2) for index in (0, 2)]
    return sample_shapes(rng, row_count, [build_disk(*disk) for disk in disks], bridges=bridges)


def generate_gaussians(rng, row_count):
    """Six Gaussian clusters of unequal size and spread, in eight dimensions."""
    labels = rng.choice(6, row_count, p=np.array([1, 2, 3, 4, 8, 12]) / 30)
    spreads = rng.uniform(0.6, 1.4, (6, 8))
    return rng.normal(rng.normal(0, 2.5, (6, 8))[labels], spreads[labels]), labels + 1


def generate_random_shapes(rng, row_count):
    """Nine arcs, bars and disks at random positions, at least 3 apart, in uniform noise."""
    grid = np.stack(np.meshgrid(*[np.arange(0, 100, 1.5)] * 2), axis=2).reshape(-1, 2)
    shapes, is_occupied = [], np.zeros(len(grid), bool)
    while len(shapes) < 9:
        center, size, start = rng.uniform(10, 90, 2), rng.uniform(6, 24), rng.uniform(0, 360)
        half_width, step, kind = rng.uniform(3, 5), rng.normal(0, size, 2), rng.integers(3)
        shape, padded_shape = (
            [
                build_arc(*center, size, half_width + margin, (start, start + 220)),
                build_band([center - step, center + step], half_width + margin),
                build_disk(*center, 2 * half_width + margin),
            ][kind]
            for margin in (0, 4)
        )
        if not is_occupied[padded_shape(grid)].any():
            shapes.append(shape)
            is_occupied |= shape(grid)
    return sample_shapes(rng, row_count, shapes, noise=rng.uniform(0.04, 0.1))


def generate_letters(rng, row_count):
    """Five letters in uniform noise, all crossed by one line."""
    strokes = [
        [(16, 80), (4, 80), (4, 20), (16, 20)],
        [(25, 20), (25, 80), (37, 20), (37, 80)],
        [(46, 80), (46, 20), (57, 20), (57, 80)],
        [(66, 80), (78, 80), (66, 20), (78, 20)],
        [(87, 80), (87, 20), (97, 20)],
    ]
    shapes, line = [build_band(stroke, 2.5) for stroke in strokes], [(0, 50), (100, 50)]
    return sample_shapes(rng, row_count, shapes, noise=0.04, bridges=[build_band(line, 0.4)])


def generate_touching_disks(rng, row_count):
    """Three uniform disks that touch, and two stray points."""
    shapes = [build_disk(22, 30, 20), build_disk(57, 30, 15), build_disk(57, 62, 17)]
    points, labels = sample_shapes(rng, row_count - 2, shapes)
    return np.r_[points, rng.normal((10, 80), 2, (2, 2))], np.r_[labels, 0, 0]


def generate_noisy_moons(rng, row_count):
    shapes = [build_arc(36, 46, 28, 7, (0, 180)), build_arc(64, 54, 28, 7, (180, 360))]
    return sample_shapes(rng, row_count, shapes, [1, 0.6], noise=0.06)


TUNING_FAMILIES = {
    generate_flame: (240, 500),
    generate_touching: (250, 1000),
    generate_nine_shapes: (5000, 10_000),
    generate_unequal_shapes: (6000, 10_000),
    generate_rings: (600, 3000),
    generate_spirals: (800, 3000),
    generate_unequal_densities: (500, 4000),
    generate_bridges: (700, 3000),
    generate_gaussians: (500, 3000),
}
HELD_OUT_FAMILIES = {
    generate_random_shapes: (4000, 10_000),
    generate_letters: (4000, 8000),
    generate_touching_disks: (300, 1000),
    generate_noisy_moons: (400, 20_000),
}


def load_suite(suite):
    """Yield each set's family name, points (row_count, feature_count) and labels (row_count,)."""
    if suite not in GENERATED_SUITES:
        for path in sorted(Path(suite).glob("*.csv.gz")):
            table = pd.read_csv(path).sample(frac=1, random_state=0)
            yield path.name.split(".")[0], table[["x", "y"]].to_numpy(), table["label"].to_numpy()
        return
    is_tuning = suite == "tuning"
    for generate, row_counts in (
        TUNING_FAMILIES | ({} if is_tuning else HELD_OUT_FAMILIES)
    ).items():
        for row_count in row_counts:
            for seed in TUNING_SEEDS if is_tuning else HELD_OUT_SEEDS:
                rng = np.random.default_rng([seed, row_count])
                points, labels = generate(rng, row_count)
                order = rng.permutation(len(points))
                yield generate.__name__.removeprefix("generate_"), points[order], labels[order]


def run_first_pass(points, max_k):
    """Standardize `points` and run the first pass as the job does.

    Return the first pass, the inlier rows, and each row's first-pass cluster, or -1 if set aside.
    """
    sample = WeightedPoints.from_points(((points - points.mean(axis=0)) / points.std(axis=0)).T)
    first_k = min(density.DEFAULT_FIRST_K, len(sample) // density.MIN_ROWS_PER_CLUSTER)
    centers = fit_first_pass_centers(sample, first_k)
    labels, squared_distances = find_nearest_centers(sample.points, centers)
    sizes, sse = (np.bincount(labels, weights, first_k) for weights in (None, squared_distances))
    first_pass = flag_outlier_clusters(centers, sizes, sse, max_k)
    is_outlier = first_pass.flag_outlier_rows(labels, squared_distances)
    return first_pass, sample[~is_outlier], np.where(is_outlier, -1, labels)


def score_merge(points, true_labels):
    """Return the adjusted Rand index with k given, without and with the noise rows."""
    is_scored = true_labels > 0
    k = len(np.unique(true_labels[is_scored]))
    first_pass, inliers, first_labels = run_first_pass(points, k)
    groups = density.merge_clusters(inliers.points, first_pass, k)
    labels = np.where(first_labels < 0, -1, groups[first_labels])
    return {
        "rand_index": adjusted_rand_score(true_labels[is_scored], labels[is_scored]),
        "with_noise": adjusted_rand_score(true_labels, labels),
    }


def select_k(points):
    first_pass, inliers, _ = run_first_pass(points, MAX_AUTO_K)
    return density.select_k_by_contact(inliers, first_pass, MAX_AUTO_K)


def print_selected_k(suite):
    """Print the true and the selected k for the first seed of each family and size."""
    step = len(TUNING_SEEDS) if suite in GENERATED_SUITES else 1
    for family, points, labels in islice(load_suite(suite), 0, None, step):
        print(f"{family}, {len(points)} rows: true {labels.max()}, selected {select_k(points).k}")


def print_scores(suite):
    results = pd.DataFrame(
        {"family": family} | score_merge(points, labels)
        for family, points, labels in load_suite(suite)
    )
    print(results.groupby("family", sort=False).agg(["mean", "min"]).round(3).to_string())
    print(f"{(results['rand_index'] >= 0.85).sum()} of {len(results)} sets reach 0.85")


if __name__ == "__main__":
    with limit_blas_threads():
        (print_selected_k if "--auto" in sys.argv else print_scores)(sys.argv[1])
