import naive
import numpy as np
import pytest
from segmill.algorithms.aggregates import Shardable
from segmill.algorithms.clustering.kmeans import WeightedPoints
from segmill.algorithms.factorization.address_penalty import (
    ADDRESS_SEPARATOR,
    AddressGroups,
    AddressSums,
)
from segmill.algorithms.factorization.continuation import continue_or_fit_centers
from segmill.algorithms.factorization.date_factors import (
    DateFactorObjective,
    orthonormalize_date_factors,
)
from segmill.algorithms.factorization.meter_factors import (
    Penalties,
    compute_sufficient_statistics,
    solve_meter_factors,
)

PENALTIES = Penalties(alpha=0.7, beta=0.4, gamma=0.3, ridge=0.2)
LEVEL_WEIGHTS = np.array([0.3, 0.8])
ADDRESSES = ["a / x", "a / x", "a / y", "b / x", "b / x", "a", None]
RNG = np.random.default_rng(0)
LOADS = np.where(RNG.random((7, 5, 4)) < 0.25, np.nan, RNG.normal(1, 1, (7, 5, 4))).astype("f4")
DATE_FACTORS = RNG.normal(size=(2, 5))
METER_FACTORS = RNG.normal(size=(7, 4, 2))


def compute_naive_objective(meter_factors, date_factors):
    parts = [address.split(ADDRESS_SEPARATOR) if address else [] for address in ADDRESSES]
    return naive.compute_load_objective(
        LOADS, meter_factors, date_factors, PENALTIES, parts, LEVEL_WEIGHTS
    )


def build_address_sums(meter_factors):
    return AddressSums.from_factors(np.array(ADDRESSES[:-1], object), meter_factors[:-1])


def build_groups(meter_factors):
    totals = build_address_sums(meter_factors).merge_chunks().expand_to_groups()
    return AddressGroups.from_totals(totals, (4, 2))


def build_objective(meter_factors):
    groups = build_groups(meter_factors)
    address_terms = groups.compute_penalty_terms(ADDRESSES, LEVEL_WEIGHTS)
    statistics = compute_sufficient_statistics(LOADS, meter_factors, address_terms)
    group_gram = groups.compute_gram(LEVEL_WEIGHTS).value.reshape(2, 2) / len(LOADS)
    return DateFactorObjective.from_statistics(statistics, PENALTIES, group_gram)


def update_meter_factors(meter_factors, date_factors):
    address_terms = build_groups(meter_factors).compute_penalty_terms(ADDRESSES, LEVEL_WEIGHTS)
    return solve_meter_factors(LOADS, date_factors, PENALTIES, address_terms)


def test_objective_and_gradient_match_the_naive_implementation():
    objective = build_objective(METER_FACTORS)
    expected_value = compute_naive_objective(METER_FACTORS, DATE_FACTORS)
    assert objective.compute_value(DATE_FACTORS) == pytest.approx(expected_value, rel=1e-6)
    expected_gradient = naive.compute_numerical_gradient(
        lambda date_factors: compute_naive_objective(METER_FACTORS, date_factors), DATE_FACTORS
    )
    np.testing.assert_allclose(
        objective.compute_gradient(DATE_FACTORS), expected_gradient, atol=1e-6
    )


def test_meter_factor_steps_converge_to_a_zero_of_the_naive_gradient():
    def compute_max_gradient(meter_factors):
        gradient = naive.compute_numerical_gradient(
            lambda factors: compute_naive_objective(factors, DATE_FACTORS), meter_factors
        )
        return np.abs(gradient).max()

    meter_factors = METER_FACTORS
    for _ in range(200):
        meter_factors = update_meter_factors(meter_factors, DATE_FACTORS)
    assert compute_max_gradient(METER_FACTORS) > 0.5
    assert compute_max_gradient(meter_factors) < 1e-5


def test_no_step_increases_the_naive_objective():
    meter_factors, date_factors = METER_FACTORS, DATE_FACTORS
    values = [compute_naive_objective(meter_factors, date_factors)]
    for _ in range(15):
        meter_factors = update_meter_factors(meter_factors, date_factors)
        values.append(compute_naive_objective(meter_factors, date_factors))
        step = build_objective(meter_factors).compute_step(date_factors)
        meter_factors, date_factors = meter_factors @ step.basis_change, step.date_factors
        values.append(compute_naive_objective(meter_factors, date_factors))
    assert (np.diff(values) < 1e-6).all()
    assert values[-1] < values[0] / 2


def test_similarity_equals_that_of_fitted_loads_in_any_basis():
    basis_change = np.array([[2.0, 1.0], [-0.5, 3.0]])
    basis = orthonormalize_date_factors(np.linalg.solve(basis_change, DATE_FACTORS)).basis
    points = (METER_FACTORS @ basis_change @ basis).reshape(7, -1)
    fitted_loads = (METER_FACTORS @ DATE_FACTORS).reshape(7, -1)
    np.testing.assert_allclose(points @ points.T, fitted_loads @ fitted_loads.T)


@pytest.mark.parametrize("level", [0, 1])
def test_the_level_that_explains_the_factors_gets_the_highest_weight(level):
    rng, meters = np.random.default_rng(0), np.arange(1000)
    areas = meters // 100, meters // 10
    factors = 5 + rng.normal(size=(1000, 4, 2)) + rng.normal(size=(100, 4, 2))[areas[level]]
    addresses = np.array([f"{town} / {street}" for town, street in zip(*areas, strict=True)])
    totals = AddressSums.from_factors(addresses, factors).merge_chunks().expand_to_groups()
    statistics = AddressGroups.from_totals(totals, (4, 2)).summarize_levels(2)
    weights = statistics.estimate_level_weights(np.square(factors).sum() / 1000)
    assert weights[level] == pytest.approx(0.9) and weights[1 - level] < 0.15


def test_address_shards_are_disjoint_and_merge_to_the_original_sums():
    sums = build_address_sums(METER_FACTORS)
    assert isinstance(sums, Shardable)
    shards = sums.split_shards(3)
    assert sum(len(shard.merge_chunks().addresses) for shard in shards) == 4
    merged = (shards[0] + shards[1] + shards[2]).merge_chunks()
    assert merged.addresses.tolist() == ["a", "a / x", "a / y", "b / x"]
    assert merged.meter_counts.tolist() == [1, 2, 1, 2]
    np.testing.assert_array_equal(merged.totals, sums.merge_chunks().totals)


def build_unit_points(angles):
    return WeightedPoints.from_points(np.stack([np.cos(angles), np.sin(angles)]), is_spherical=True)


def compute_center_angles(centers):
    return np.sort(np.arctan2(centers[:, 1], centers[:, 0]))


def test_previous_clusters_are_continued_if_a_refit_only_moves_a_boundary():
    angles = np.linspace(0, 1, 100)
    previous_clusters = np.repeat([0, 1, 2], [1, 74, 25])
    centers, is_continued = continue_or_fit_centers(build_unit_points(angles), 2, previous_clusters)
    assert is_continued
    expected = [angles[1:75].mean(), angles[75:].mean()]
    np.testing.assert_allclose(compute_center_angles(centers), expected)


@pytest.mark.parametrize(
    ("angles", "expected"),
    [
        (np.linspace(0, 1, 100), [1 / 6, 3 / 6, 5 / 6]),
        (np.append(np.linspace(0, 1, 90), np.full(10, 3.0)), [0.5, 3.0]),
    ],
    ids=["another k", "a new cluster"],
)
def test_previous_clusters_are_replaced_by_a_refit(angles, expected):
    centers, is_continued = continue_or_fit_centers(
        build_unit_points(angles), len(expected), np.repeat([1, 2], 50)
    )
    assert not is_continued
    np.testing.assert_allclose(compute_center_angles(centers), expected, atol=0.02)
