"""The strongest axes, against a full SVD."""

import numpy as np
import pytest

from crossbrain.features.principal import strongest_axes


@pytest.mark.parametrize("shape", [(20, 300), (300, 20), (90, 400), (400, 90), (200, 250)])
def test_the_axes_are_those_of_the_svd(shape):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((shape[0], 20)) * 0.6 ** np.arange(20) @ rng.standard_normal((20, shape[1]))
    axes, exact = strongest_axes(x.astype(np.float32), 5), np.linalg.svd(x, full_matrices=False)[2][:5]
    np.testing.assert_allclose(np.abs(exact @ axes), np.eye(5), atol=1e-3)


@pytest.mark.parametrize("rank", [0, 2])
def test_axes_beyond_the_rank_hold_nothing(rank):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((12, rank), np.float32) @ rng.standard_normal((rank, 50), np.float32)
    axes = strongest_axes(x, 6)
    np.testing.assert_allclose(x @ axes @ axes.T, x, atol=1e-4)
