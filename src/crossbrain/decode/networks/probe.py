"""Ridge as a quick judge of how much some features say about the classes."""

from collections.abc import Sequence

import numpy as np

from crossbrain.decode.blend import fit_blends
from crossbrain.decode.classifiers import Ridge
from crossbrain.decode.design import Design


def ridge_loss(
    x: np.ndarray, y: np.ndarray, splits: Sequence[tuple[np.ndarray, np.ndarray]], n_independent: float
) -> float:
    """The calibrated log loss on the second part of each split, at the best penalty."""
    x = x - x.mean(axis=0)
    design = Design(x / (np.linalg.norm(x) / len(x) ** 0.5 or 1), y)
    path = np.concatenate([Ridge(0).path(Ridge.grid, design, train, test) for train, test in splits], axis=1)
    truth = np.concatenate([y[test] for _, test in splits])
    return min(blend.loss for blend in fit_blends(path[:, None], truth, n_independent))
