"""A self-organizing map, whose units then start k-means."""

from dataclasses import dataclass

import numpy as np

from segmill.algorithms.clustering.kmeans import WeightedPoints, compute_cluster_means
from segmill.algorithms.clustering.local_search import run_lloyd_to_convergence, search_centers
from segmill.algorithms.clustering.matching import match_clusters
from segmill.algorithms.clustering.refinement import fit_centers
from segmill.algorithms.clustering.som import (
    FINAL_SIGMA,
    SelfOrganizingMap,
    choose_unit_count,
    train_map,
)
from segmill.algorithms.numeric.distances import (
    find_nearest_centers,
)
from segmill.algorithms.numeric.exact_sum import ExactSums
from segmill.errors import InputError, format_option
from segmill.jobs.common.assignment import AssignmentStatistics
from segmill.jobs.common.output import RunFragment
from segmill.jobs.common.rank_start import run_lloyd_pass
from segmill.jobs.segment.model import ClusteringStatistics
from segmill.jobs.segment.models.som import SomModel
from segmill.jobs.segment.problem import ClusteringProblem, SampleFit
from segmill.progress import log_progress

_MIN_UNITS_PER_SEGMENT = 4
_MAX_COMPONENT_PLANES = 12


@dataclass(frozen=True, kw_only=True)
class _SomFit(SampleFit):
    class_deviations: dict[str, np.ndarray]  # by method, each of shape (k,)

    def summarize_fit(self, segment_numbers: np.ndarray) -> RunFragment:
        numbers, order = segment_numbers[1:], np.argsort(segment_numbers[1:])
        deviations_by_segment = {
            method: {str(numbers[cluster]): deviations[cluster] for cluster in order}
            for method, deviations in self.class_deviations.items()
        }
        return self.fragment + RunFragment(
            summary={"within_class_deviation": deviations_by_segment}
        )


def fit_som(problem: ClusteringProblem) -> SampleFit:
    """Train the map on the sample, update it once on all rows, and cluster its units."""
    sample = problem.sample
    unit_count = problem.options.map_units or max(
        choose_unit_count(sample.weights.sum()), _MIN_UNITS_PER_SEGMENT * (problem.k or 0)
    )
    log_progress(f"Training a map of {unit_count} units")
    som = train_map(sample, unit_count)
    hits = run_lloyd_pass(problem.point_blocks, som.units)
    som = som.apply_batch_update(hits.point_sums.value, hits.sizes, FINAL_SIGMA)
    units = WeightedPoints(hits.compute_centers().T, hits.sizes.astype(float))[hits.sizes > 0]

    k, fragment = problem.resolve_k(sample, units)
    if k > len(units):
        raise InputError(
            f"Cannot make {k} segments from the {len(units)} map units that have customers. "
            f"Lower {format_option('k')}, or raise {format_option('map_units')}."
        )
    unit_centers = search_centers(units, k).centers
    if problem.previous_clusters is None:
        centers = run_lloyd_to_convergence(sample, unit_centers).centers
    else:
        centers = fit_centers(sample, k, problem.previous_clusters)
    return _SomFit(
        problem.build_model(SomModel, centers, som=som),
        fragment,
        class_deviations=_compare_class_deviations(sample, som, unit_centers, centers),
    )


def _compare_class_deviations(
    sample: WeightedPoints, som: SelfOrganizingMap, unit_centers: np.ndarray, centers: np.ndarray
) -> dict[str, np.ndarray]:
    """Return the within-class deviations of the map alone, of k-means alone, and of both."""
    k, final_labels = len(centers), find_nearest_centers(sample.points, centers).labels
    unit_labels = find_nearest_centers(som.units.T, unit_centers).labels
    labels_by_method = {
        "som": unit_labels[find_nearest_centers(sample.points, som.units).labels],
        "kmeans": find_nearest_centers(sample.points, search_centers(sample, k).centers).labels,
        "som_kmeans": final_labels,
    }
    return {
        method: _compute_class_deviations(sample, labels, final_labels, k)
        for method, labels in labels_by_method.items()
    }


def _compute_class_deviations(
    sample: WeightedPoints, labels: np.ndarray, final_labels: np.ndarray, k: int
) -> np.ndarray:
    """Return each class's RMS distance to its mean, in the order of the matching final classes."""
    means = compute_cluster_means(sample, labels, k, np.zeros(len(sample)))
    squared_distances = np.square(sample.points - means[labels].T).sum(axis=0)
    sizes = np.bincount(labels, minlength=k).clip(1)
    deviations = np.sqrt(np.bincount(labels, squared_distances, k) / sizes)
    return deviations[list(match_clusters(final_labels, labels, k, k, min_jaccard=0).values())]


def summarize_som(
    model: SomModel,
    statistics: AssignmentStatistics[ClusteringStatistics[ExactSums]],
) -> RunFragment:
    """Return the map's errors and component planes, from the `statistics` of the last pass."""
    mean_errors = statistics.job.method.value / statistics.customer_count
    return RunFragment(
        summary={
            "quantisation_error": mean_errors[0],
            "topographic_error": mean_errors[1],
            "map_shape": [model.som.row_count, model.som.column_count],
        },
        details={
            "u_matrix": model.som.compute_u_matrix().tolist(),
            "planes": _compute_component_planes(model),
        },
    )


def _compute_component_planes(model: SomModel) -> dict[str, list[list[float]]]:
    """Return the units' values of the numeric features that vary most across the map."""
    units, transform = model.som.units, model.feature_transform
    if transform.components:
        units = units @ transform.components.axes + transform.components.mean
    columns, shape = transform.source_columns, (model.som.row_count, model.som.column_count)
    numeric_features = [
        feature
        for feature in np.argsort(-units.std(axis=0), kind="stable")
        if not transform.one_hot_widths[columns[feature]]
    ]
    return {
        model.schema.names[columns[feature]]: units[:, feature].reshape(shape).round(3).tolist()
        for feature in numeric_features[:_MAX_COMPONENT_PLANES]
    }
