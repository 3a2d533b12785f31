import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from crossbrain.decode.blend import fit_blend, fit_blends


def test_the_blend_recovers_true_probabilities_and_ignores_noise():
    rng = np.random.default_rng(0)
    y = np.r_[np.zeros(8000, dtype=int), np.arange(6000) % 3]
    evidence = 1.5 * np.eye(3)[y] + rng.standard_normal((len(y), 3))
    scores = [7 * evidence + [5, 0, -2], rng.standard_normal(evidence.shape)]
    blend = fit_blend(scores, y, len(y))
    assert np.abs(blend.probabilities(scores) - softmax(1.5 * evidence, axis=1)).max() < 0.04
    assert blend.shares[1] < 0.02


def awkward_scores(rng):
    """Models that may be perfect, useless, inverted, heavy-tailed, constant, or copies of each other."""
    n_classes, n_models = rng.integers(2, 9), rng.integers(1, 6)
    y = np.r_[np.arange(n_classes), rng.integers(n_classes, size=rng.choice([5, 60, 400]))]
    scores = []
    for _ in range(n_models):
        noise = rng.standard_t(rng.choice([1.5, 30]), (len(y), n_classes))
        fresh = rng.choice([-1, 0, 0.5, 2, 50]) * np.eye(n_classes)[y] + noise
        copy = scores[-1] + rng.choice([0, 1e-3]) * noise if scores else fresh
        scores.append([fresh, fresh, copy, 0 * fresh][rng.integers(4)] * 10.0 ** rng.integers(-2, 3))
    return scores, y


def least_loss(scores, y):
    """The objective as written, by SciPy."""
    n, n_classes = scores[0].shape
    share = 1 / (n_classes * np.bincount(y)[y])
    stack = np.array([s - s.mean(axis=1, keepdims=True) for s in scores])
    stack -= (share @ stack)[:, None]
    stack /= np.sqrt((stack**2).mean(axis=2) @ share).clip(1e-12)[:, None, None]
    targets = np.eye(n_classes)[y] * (n + 1) / (n + 2) + 1 / (n + 2) / n_classes

    def loss(parameters):
        weights, bias = np.split(parameters, [len(scores)])
        logs = log_softmax(np.tensordot(weights, stack, 1) + bias, axis=1)
        return -share @ (targets * logs).sum(axis=1) + bias @ bias / (2 * 0.3**2 * n)

    bounds = [(0.02, None)] + [(0, None)] * (len(scores) - 1) + [(None, None)] * n_classes
    return minimize(loss, np.full(len(bounds), 0.5), bounds=bounds, tol=1e-11).fun


@pytest.mark.parametrize("seed", range(25))
def test_the_blend_reaches_the_least_loss_on_awkward_scores(seed):
    scores, y = awkward_scores(np.random.default_rng(seed))
    blend = fit_blend(scores, y, len(y))
    assert blend.loss == pytest.approx(least_loss(scores, y), abs=1e-4) and (blend.weights >= 0).all()


def test_a_batch_of_blends_equals_each_alone():
    scores, y = awkward_scores(np.random.default_rng(3))
    candidates = [[scores[0], strength * np.eye(y.max() + 1)[y] + scores[0][::-1]] for strength in (-1, 0, 1, 100)]
    for together, own in zip(fit_blends(candidates, y, 50), candidates, strict=True):
        np.testing.assert_allclose(together.probabilities(own), fit_blend(own, y, 50).probabilities(own), atol=1e-6)
