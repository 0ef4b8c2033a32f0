"""When the title of a load shape includes its peak time."""

import numpy as np
import pytest
from segmill.inputs.meters.grid import TimeGrid
from segmill.jobs.load.metrics import build_shape_titles
from segmill.messages.catalog import MessageCatalog


@pytest.mark.parametrize(
    ("shape", "peak_hours", "expected"),
    [
        ("evening", [19], ["evening peak"]),
        ("evening", [19, 19.5], ["evening peak"] * 2),
        ("evening", [17, 21, 21.5], ["evening peak at 17:00", "evening peak", "evening peak"]),
        ("night", [23.5, 0], ["night peak"] * 2),
        ("night", [23, 2], ["night peak at 23:00", "night peak at 02:00"]),
        ("solar", [7, 19], ["midday export"] * 2),
    ],
)
def test_a_peak_time_is_stated_only_if_it_tells_segments_apart(shape, peak_hours, expected):
    curves = {number: 1.0 * (np.arange(48) == 2 * hour) for number, hour in enumerate(peak_hours)}
    grid = TimeGrid(first_day=0, day_count=7, interval_minutes=30)
    titles = build_shape_titles(dict.fromkeys(curves, shape), curves, grid, MessageCatalog())
    assert list(titles.values()) == expected
