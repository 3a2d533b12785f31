"""How far to trust each row and each column of one subject."""

import numpy as np

from crossbrain.align.kernels import inverse_root, reciprocal, sum_of_squares
from crossbrain.align.responses import Responses
from crossbrain.core.linalg import Array, namespace, to_numpy


def centred(rows: Array, responses: Responses) -> Array:
    """Less their mean over the rows that the subject has, and 0 in the others."""
    rows = rows - responses.mask.T @ rows / int(responses.present.sum())
    rows *= responses.mask
    return rows


def row_levels(responses: Responses, weighted: Array, by_column: Array) -> Array:
    """The factors, as a column, that give one spread to all `weighted` rows. Those may be in any orthonormal basis."""
    means = responses.values @ by_column / responses.width
    sizes = to_numpy(namespace(weighted).linalg.vecdot(weighted, weighted) / responses.width - means**2)
    usual = sizes[responses.present].mean()
    return responses.like(np.sqrt(usual / np.maximum(sizes, usual / 10)) if usual > 0 else np.ones_like(sizes))[:, None]


def explained_share(responses: Responses, design: Array) -> np.ndarray:
    """The R² of each standardised column on the columns of `design`."""
    design = centred(design, responses)
    explained = to_numpy(inverse_root(design.T @ design) @ (design.T @ responses.values))
    return np.clip(np.sum(explained**2, axis=0) / int(responses.present.sum()), 0, 1)


def degrees_of_freedom(responses: Responses) -> int:
    """The rows less one, or less still where wide data show that means were removed run by run."""
    rank = responses.n_rows
    if responses.is_wide:  # the trace of a hat matrix with next to no penalty
        gram = responses.compact.T @ responses.compact
        root = inverse_root(gram, 1e-6 * sum_of_squares(responses.compact))
        rank = round(float(sum_of_squares(responses.compact @ root.T)[0, 0]))
    return int(np.clip(rank, 1, responses.present.sum() - 1))


def shrunk_shares(shares: np.ndarray, live: np.ndarray, n_regressors: int, freedom: int) -> np.ndarray:
    """R² values pulled toward their mean, by the part of their variance that noise alone would give (a beta law)."""
    chance = min(1, n_regressors / freedom)
    noise, mean, variance = 2 * chance * (1 - chance) / (freedom + 2), shares[live].mean(), shares[live].var()
    return mean + (shares - mean) * (1 - noise / variance if variance > noise else 0)


def column_weights(responses: Responses, guide: Array, by_signal: bool) -> Array:
    """One over each column's noise about the `guide`, perhaps times its signal. Their mean square is 1."""
    live, shares = to_numpy(responses.live[0]) > 0, explained_share(responses, guide)
    weights = live / (1.05 - shares)
    if by_signal and shares.any():
        weights *= shrunk_shares(shares, live, guide.shape[1], degrees_of_freedom(responses))
    return responses.like(np.sqrt(weights * live.sum() * reciprocal(weights.sum(keepdims=True))))
