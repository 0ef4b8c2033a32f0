"""Reference implementations that follow the published formulas directly, without optimization."""

import itertools

import numpy as np
from scipy.stats import entropy, rankdata


def compute_entropy_scores(values, higher):
    """Return the weights, scores and weighted indicators of `values` (row_count, indicator_count).

    `higher` (indicator_count,) is True where a higher value is better.
    """
    minima, maxima = values.min(axis=0), values.max(axis=0)
    scaled = np.where(higher, values - minima, maxima - values) / (maxima - minima) * 100
    proportions = scaled / scaled.sum(axis=0)
    terms = proportions * np.log(np.where(proportions > 0, proportions, 1))
    divergences = 1 + terms.sum(axis=0) / np.log(len(values))
    weights = divergences / divergences.sum()
    return weights, scaled @ weights, scaled * weights


def compute_rank_entropy_weights(values, higher):
    """Return the entropy weights of the mid-rank percentiles of `values`, with medians for NaN."""
    filled = np.where(np.isnan(values), np.nanmedian(values, axis=0), values)
    percentiles = (rankdata(np.where(higher, filled, -filled), axis=0) - 0.5) / len(values)
    divergences = 1 - entropy(percentiles) / np.log(len(values))
    return divergences / divergences.sum()


def fit_rank_kmeans(points, k, id_hashes=None):
    """Return the labels from rank initialization of `points` (row_count, feature_count).

    Rows must be in id order. Empty clusters move to the distinct points among the 512 rows
    farthest from their centers, with ties by `id_hashes` (row_count,).
    """
    origin = points[np.linalg.norm(points - points.min(axis=0), axis=1).argmin()]
    order = np.argsort(np.linalg.norm(points - origin, axis=1), kind="stable")
    centers = points[[order[i * (len(points) - 2) // (k - 1)] for i in range(k)]]
    while True:
        distances = np.linalg.norm(points[:, None] - centers, axis=2)
        labels = distances.argmin(axis=1)
        if len(set(labels)) < k:
            farthest = points[np.lexsort((id_hashes, -distances.min(axis=1)))[:512]]
            seeds = itertools.cycle(dict.fromkeys(map(tuple, farthest)))
        next_centers = np.array(
            [points[labels == j].mean(axis=0) if j in labels else next(seeds) for j in range(k)]
        )
        if (next_centers == centers).all():
            return labels
        centers = next_centers


def compute_load_objective(loads, factors, dates, penalties, addresses, weights):
    """Return the factorization objective, using the dense meter-by-meter similarity matrix.

    `factors` holds each meter's factors and `dates` the date factors. `addresses` holds each
    meter's address as a list of levels, and `weights` the weight of each level.
    """
    meter_count = len(loads)
    similarity = np.zeros((meter_count, meter_count))
    for depth, weight in enumerate(weights, 1):
        prefixes = [tuple(levels[:depth]) if len(levels) >= depth else None for levels in addresses]
        for i, prefix in enumerate(prefixes):
            if prefix:
                is_neighbor = np.array([prefix == other for other in prefixes])
                similarity[i] += weight * is_neighbor / prefixes.count(prefix)
    meter_loss = 0.0
    for i, meter_factors in enumerate(factors):
        squared_distances = ((meter_factors - factors) ** 2).sum(axis=(1, 2))
        meter_loss += np.nansum((loads[i].T - meter_factors @ dates) ** 2)
        meter_loss += penalties.alpha * similarity[i] @ squared_distances
        meter_loss += penalties.beta * (np.diff(meter_factors, axis=0) ** 2).sum()
        meter_loss += penalties.ridge * (meter_factors**2).sum()
    smoothness_penalty = penalties.gamma * (np.diff(dates, axis=1) ** 2).sum()
    return meter_loss / meter_count + smoothness_penalty + penalties.ridge * (dates**2).sum()


def compute_numerical_gradient(function, at, step=1e-5):
    """Return the central-difference gradient of `function` at the array `at`."""
    gradient = np.zeros(at.shape)
    for index in np.ndindex(at.shape):
        perturbation = np.zeros(at.shape)
        perturbation[index] = step
        gradient[index] = (function(at + perturbation) - function(at - perturbation)) / (2 * step)
    return gradient
