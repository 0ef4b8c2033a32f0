from dataclasses import replace
from datetime import date

import numpy as np
import pyarrow as pa
import pytest
import segmill
from helpers import DISTRIBUTED_LIMITS, collect_by_id, collect_labels
from segmill.datasets.meters import generate_meters
from segmill.inputs.ids import compute_hash_threshold
from segmill.inputs.meters.readings import MIN_SAMPLE_METERS
from segmill.inputs.scans.arrow_ids import hash_ids
from sklearn.preprocessing import normalize

METER_COUNT = 300
HOURS = np.arange(24)
PEAK_HOURS = np.random.default_rng(0).uniform(0, 24, (METER_COUNT, 1, 1))
OPTIONS = {"id": "meter", "k": 4, "rank": 1, "beta": 1, "gamma": 0.01, "ridge": 0.1}


def generate_week(week_index, solar_meter_count=0):
    """Return daily rows of meters whose peak hours are uniform, so no boundary is preferred."""
    rng = np.random.default_rng(week_index)
    peak_hours = PEAK_HOURS + rng.normal(0, 0.5, PEAK_HOURS.shape)
    kwh = 2 + np.cos((HOURS - peak_hours) * np.pi / 12) + rng.normal(0, 0.3, (METER_COUNT, 7, 24))
    kwh[:solar_meter_count] -= 8 * np.exp(-0.5 * ((HOURS - 12) / 2.5) ** 2)
    meters = generate_meters(METER_COUNT, 7, 24, first_day=date(2026, 3, 2 + 7 * week_index))
    return replace(meters, kwh=kwh).to_daily_rows().to_pandas()


@pytest.fixture(scope="module")
def first_result():
    return segmill.load(generate_week(0), **OPTIONS)


@pytest.mark.parametrize("limits", [{}, pytest.param(DISTRIBUTED_LIMITS, marks=pytest.mark.slow)])
def test_a_rerun_moves_centers_to_the_means_of_the_assigned_segments(first_result, limits):
    readings = generate_week(1)
    rerun = segmill.load(readings, previous=first_result, limits=limits, **OPTIONS)
    first_labels = collect_labels(first_result)
    assigned_labels = collect_labels(first_result.model.assign(readings))
    assigned_share = (assigned_labels != first_labels).mean()
    assert (collect_labels(rerun) != first_labels).mean() <= assigned_share + 0.05

    factors = np.stack(collect_by_id(rerun.tables["factors"]).factors)
    max_id_hash = compute_hash_threshold(MIN_SAMPLE_METERS / METER_COUNT if limits else 1)
    is_sampled = hash_ids(pa.array(assigned_labels.index)) <= max_id_hash
    points, labels = normalize(factors)[is_sampled], assigned_labels[is_sampled]
    segments = rerun.model.segment_numbers[1:]
    expected = normalize([points[labels == number].mean(axis=0) for number in segments])
    np.testing.assert_allclose(rerun.model.centers, expected, atol=1e-3)


def test_a_rerun_gives_a_new_load_shape_its_own_segment(first_result):
    readings = generate_week(1, solar_meter_count=30)
    rerun = segmill.load(readings, previous=first_result, accept_changes=True, **OPTIONS)
    labels = collect_labels(rerun).to_numpy()
    assert np.flatnonzero(labels == labels[0]).tolist() == list(range(30))
