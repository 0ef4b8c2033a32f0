import numpy as np
import pytest
from segmill.algorithms.metrics.experiments import compute_detectable_effect, estimate_effect

SIMULATION_COUNT = 2000


def simulate_effects(control_rates, effect, sizes):
    """Return an `Effect` for each simulated campaign. `sizes` is `(stratum_count, 2)`, by arm."""
    rates = np.array(control_rates)[:, None] + [0, effect]
    positives = np.random.default_rng(0).binomial(sizes, rates, (SIMULATION_COUNT, *rates.shape))
    return list(map(estimate_effect, np.stack([sizes - positives, positives], axis=-1)))


@pytest.mark.parametrize(
    ("treated", "control", "expected"),
    [  # Newcombe's examples
        ((56, 70), (48, 80), (0.0524, 0.3339)),
        ((9, 10), (3, 10), (0.1705, 0.8090)),
        ((0, 10), (0, 20), (-0.1611, 0.2775)),
    ],
)
def test_interval_equals_the_published_one(treated, control, expected):
    counts = np.array([[[size - positives, positives] for positives, size in (control, treated)]])
    assert estimate_effect(counts)[1:] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("effect", [0, -0.04])
@pytest.mark.parametrize(
    ("control_rates", "sizes"),
    [
        ([0.5], [[100, 400]]),
        ([0.06], [[200, 1800]]),
        ([0.9, 0.6, 0.3, 0.05], [[20, 80], [60, 240], [120, 480], [200, 800]]),
    ],
)
def test_interval_covers_the_true_effect_95_times_in_100(control_rates, sizes, effect):
    effects = simulate_effects(control_rates, effect, np.array(sizes))
    coverage = np.mean([item.low <= effect <= item.high for item in effects])
    assert coverage == pytest.approx(0.95, abs=0.016)


def test_the_detectable_effect_is_found_four_times_in_five():
    effect = compute_detectable_effect(0.4, 4000, 1000)
    effects = simulate_effects([0.4], -effect, np.array([[1000, 4000]]))
    assert np.mean([item.high < 0 for item in effects]) == pytest.approx(0.8, abs=0.03)
