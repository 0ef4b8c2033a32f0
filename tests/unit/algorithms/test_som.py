import numpy as np
import pytest
from helpers import generate_blobs
from minisom import MiniSom
from segmill.algorithms.clustering.som import SelfOrganizingMap


@pytest.mark.parametrize("sigma", [0.5, 2.0])
def test_batch_update_matches_minisom(sigma):
    points = generate_blobs(500, 4, 3, min_separation=2)[0]
    reference = MiniSom(4, 5, 3, sigma=sigma, learning_rate=1.0, random_seed=0)
    reference.random_weights_init(points)
    som = SelfOrganizingMap(4, 5, reference.get_weights().reshape(20, 3).copy())
    reference.train_batch_offline(points, 1)
    updated = som.apply_batch_update(*som.compute_unit_statistics(points.T), sigma)
    np.testing.assert_allclose(updated.units, reference.get_weights().reshape(20, 3), atol=1e-9)
