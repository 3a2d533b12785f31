"""From the scores of one or more models to calibrated probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from crossbrain.core.metrics import balanced_weights
from crossbrain.core.storable import Storable
from crossbrain.decode.newton import minimise
from crossbrain.features.base import batches

_BIAS_SPREAD = 0.3  # prior standard deviation of a class's bias, in logits
_LEAST_WEIGHT = 0.02  # the first model keeps its ranking of the classes even where validation found no signal


@dataclass(frozen=True, eq=False)
class Blend(Storable):
    """softmax(Σ weight · scores + bias), with its log loss and balanced accuracy on the samples that it was fitted to.

    `shares` is how much of the spread of the logits each model gives.
    """

    weights: np.ndarray
    bias: np.ndarray
    shares: np.ndarray
    loss: float = np.nan
    accuracy: float = np.nan

    def probabilities(self, scores: Sequence[np.ndarray]) -> np.ndarray:
        return softmax(np.tensordot(self.weights, np.stack(scores[: len(self.weights)]), 1) + self.bias, axis=1)

    def beats(self, simpler: "Blend", n_independent: float, least_gain: float = 0.015) -> bool:
        """Whether the gain is worth another model, and more than luck."""
        return simpler.loss - self.loss > least_gain * simpler.loss + 2 / n_independent


def fit_blend(scores: Sequence[np.ndarray], y: np.ndarray, n_independent: float) -> Blend:
    """Minimise the class-balanced log loss of held-out samples × classes scores, with no negative weight.

    Targets are softened as in Platt scaling, so that a faultless validation set does not yield certainty.
    """
    return fit_blends([scores], y, n_independent)[0]


def fit_blends(
    candidates: Sequence[Sequence[np.ndarray]] | np.ndarray, y: np.ndarray, n_independent: float
) -> list[Blend]:
    """`fit_blend` of each candidate's scores. All have as many models."""
    parts = batches(len(candidates), len(candidates[0]) * candidates[0][0].size)
    return [blend for part in parts for blend in _fit_batch(np.array(candidates[part]), y, n_independent)]


def _fit_batch(scores: np.ndarray, y: np.ndarray, n_independent: float) -> list[Blend]:
    stack = scores.mT.astype(float, order="C")  # candidates × models × classes × samples: faster sums
    n_models, n_classes, n_samples = stack.shape[1:]
    share = balanced_weights(y) / n_samples
    stack -= stack.mean(axis=2, keepdims=True)
    centre = (
        stack @ share * (np.count_nonzero(np.bincount(y)) == n_classes)
    )  # a class never validated would look biased
    stack -= centre[..., None]
    spread = np.sqrt((stack**2 @ share).mean(axis=2))
    spread = np.where(spread > 1e-12, spread, 1)
    stack /= spread[..., None, None]
    doubt = 1 / (n_independent + 2)
    targets = (np.eye(n_classes)[:, y] * (1 - doubt) + doubt / n_classes) * share
    log_loss = _LogLoss(stack, targets, share, 1 / (_BIAS_SPREAD**2 * n_independent))
    start = np.concatenate([np.full(n_models, 1 / n_models), np.zeros(n_classes)])
    floor = np.concatenate([[_LEAST_WEIGHT], np.zeros(n_models - 1), np.full(n_classes, -np.inf)])
    found, losses = minimise(log_loss, np.tile(start, (len(stack), 1)), floor)
    strengths, accuracies = found[:, :n_models], (log_loss.logits(found).argmax(axis=1) == y) @ share
    weights, shares = strengths / spread, strengths / strengths.sum(axis=1, keepdims=True)
    biases = found[:, n_models:] - (weights[:, None] @ centre)[:, 0]
    return list(map(Blend, weights, biases, shares, losses.tolist(), accuracies.tolist()))


class _LogLoss:
    """Of each candidate's weights and biases, with its gradient and Hessian."""

    def __init__(self, stack: np.ndarray, targets: np.ndarray, share: np.ndarray, stiffness: float) -> None:
        self.stack, self.share = stack, share
        self.flat, (n_candidates, self.n_models, n_classes, _) = stack.reshape(*stack.shape[:2], -1), stack.shape
        self.observed = np.hstack([self.flat @ targets.ravel(), np.tile(targets.sum(axis=1), (n_candidates, 1))])
        self.prior = np.concatenate([np.zeros(self.n_models), np.full(n_classes, stiffness)])

    def logits(self, parameters: np.ndarray) -> np.ndarray:
        logits = (parameters[:, None, : self.n_models] @ self.flat).reshape(self.stack[:, 0].shape)
        logits += parameters[:, self.n_models :, None]
        return logits

    def __call__(self, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        n, p = self.n_models, self.logits(parameters)
        p -= (peaks := p.max(axis=1, keepdims=True))
        np.exp(p.clip(min=-50, out=p), out=p)  # lower values would give slow subnormal products
        p /= (totals := p.sum(axis=1, keepdims=True))
        loss = (np.log(totals) + peaks)[:, 0] @ self.share
        loss += np.vecdot(parameters, self.prior * parameters / 2 - self.observed)
        # The derivatives are the mean and the covariance, under p, of each model's score and each class's indicator.
        weighted = self.stack * p[:, None]
        means = np.concatenate([weighted.sum(axis=2), p], axis=1)
        weighted *= self.share
        expected, mixed = means @ self.share, weighted.sum(axis=3)
        hessian = (means * -self.share) @ means.mT
        hessian[:, :n, :n] += weighted.reshape(self.flat.shape) @ self.flat.mT
        hessian[:, :n, n:] += mixed
        hessian[:, n:, :n] += mixed.mT
        np.einsum("bii->bi", hessian)[:, n:] += expected[:, n:] + self.prior[n:]
        return loss, expected - self.observed + self.prior * parameters, hessian
