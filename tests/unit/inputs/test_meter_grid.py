import numpy as np
import pyarrow as pa
from numpy.testing import assert_allclose
from segmill.inputs.meters.grid import TimeGrid

FRIDAY = int(np.datetime64("2026-03-13").astype(int))
GRID = TimeGrid(FRIDAY, 4, 30)


def test_calendar_properties():
    assert (GRID.slot_count, GRID.format_slot_time(37)) == (48, "18:30")
    assert GRID.weekdays.tolist() == [4, 5, 6, 0]


def test_a_grid_covers_only_periods_within_its_days():
    is_covered = [GRID.covers(TimeGrid(FRIDAY + shift, 3, 15)) for shift in (-1, 0, 1, 2)]
    assert is_covered == [False, True, True, False]


def test_loads_are_resampled_and_divided_by_their_mean_absolute_value():
    power_kw = pa.array([[1, 3] * 48, [4, -4] * 12], pa.list_(pa.float32()))
    meters = {"first_day": [FRIDAY, FRIDAY + 1], "interval_minutes": [15, 60], "power_kw": power_kw}
    loads, mean_abs_load = GRID.compute_loads(pa.table(meters | {"spike_limit_kw": [np.inf] * 2}))
    expected = np.full((2, 4, 48), np.nan)
    expected[0, 0], expected[1, 1] = 1, [1, 1, -1, -1] * 12
    assert_allclose(loads, expected)
    assert_allclose(mean_abs_load, [2, 4])
