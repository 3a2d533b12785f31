"""Class-weighted ridge regression and linear discriminants, each in a primal and a dual form, for several settings.

The primal forms stream `rows` of x (by default all) through `device`. The dual forms run where their Gram matrix is.
"""

from collections.abc import Sequence

import numpy as np

from crossbrain.core.linalg import Array, like, namespace, on_device
from crossbrain.core.metrics import balanced_weights
from crossbrain.decode.shifted import solve_shifted, trace
from crossbrain.features.activity import group_means

_BLOCK = 4096  # rows


def _scatter(x: np.ndarray, rows: np.ndarray, y: np.ndarray, centres: np.ndarray, device: str) -> Array:
    """Σ wᵢ (xᵢ − cᵢ)'(xᵢ − cᵢ), where w balances the classes and cᵢ is the row of `centres` for sample i's class."""
    root, total = np.sqrt(balanced_weights(y)).astype(x.dtype)[:, None], 0
    for block in (slice(start, start + _BLOCK) for start in range(0, len(rows), _BLOCK)):
        residuals = x[rows[block]]
        residuals -= centres[y[block]] if len(centres) > 1 else centres
        residuals *= root[block]
        residuals = on_device(residuals, device)
        total += residuals.T @ residuals
    return total


def primal_ridge(
    x: np.ndarray, y: np.ndarray, penalties: Sequence[float], rows: np.ndarray | None = None, device: str = "cpu"
) -> tuple[Array, Array]:
    """Coefficients (penalties × features × classes) and intercepts (penalties × classes).

    They minimise Σ wᵢ ‖tᵢ − xᵢB − b‖² + penalty · s · ‖B‖², where w balances the classes, t is one-hot less its
    mean, and s is the weighted mean of ‖xᵢ − x̄‖².
    """
    rows = np.arange(len(x)) if rows is None else rows
    means, present = group_means(x, y, rows), np.bincount(y) > 0
    centre = means[present].mean(axis=0)
    gram = _scatter(x, rows, y, centre[None], device)
    moments = like((means - centre).T * present * (len(y) / present.sum()), gram)
    coefficients = solve_shifted(gram, [p * trace(gram) / len(y) for p in penalties], moments)
    return coefficients, -like(centre, gram) @ coefficients


def dual_ridge(gram: Array, y: np.ndarray, penalties: Sequence[float]) -> tuple[Array, Array]:
    """The same from the Gram matrix XX': A (penalties × samples × classes) with B = X'A, and the intercepts."""
    xp, weights, n_classes = namespace(gram), like(balanced_weights(y), gram), y.max() + 1
    share, root = weights / len(y), weights[:, None] ** 0.5
    targets = root * like(np.eye(n_classes)[y] - 1 / n_classes, gram)
    to_centre = gram @ share
    system = gram - to_centre
    system -= (to_centre - share @ to_centre)[:, None]
    system *= root
    system *= root.T
    duals = root * solve_shifted(system, [p * trace(system) / len(y) for p in penalties], targets)
    duals -= share[:, None] * xp.sum(duals, axis=1, keepdims=True)  # moves the centring from X into A
    return duals, -to_centre @ duals


def _shift(shrinkage: float, total_variance: float, n_features: int) -> float:
    return (max(total_variance, 0) + 1e-6) / n_features * shrinkage / (1 - shrinkage)


def primal_discriminant(
    x: np.ndarray, y: np.ndarray, shrinkages: Sequence[float], rows: np.ndarray | None = None, device: str = "cpu"
) -> tuple[Array, Array]:
    """Coefficients (S + cI)⁻¹M' and their intercepts, shaped as those of `primal_ridge`.

    M holds the class means, S is the mean of the classes' covariances, and c / (c + S's mean eigenvalue) is the
    shrinkage.
    """
    rows = np.arange(len(x)) if rows is None else rows
    means = group_means(x, y, rows)
    pooled = _scatter(x, rows, y, means, device)
    pooled /= len(y)
    xp, columns = namespace(pooled), like(means.T, pooled)
    shifts = [_shift(shrinkage, trace(pooled), x.shape[1]) for shrinkage in shrinkages]
    coefficients = solve_shifted(pooled, shifts, columns)
    return coefficients, -0.5 * xp.sum(columns * coefficients, axis=1)


def dual_discriminant(gram: Array, y: np.ndarray, shrinkages: Sequence[float], n_features: int) -> tuple[Array, Array]:
    """The same from the Gram matrix, by Woodbury's identity, shaped as the result of `dual_ridge`."""
    xp, members = namespace(gram), like(np.eye(y.max() + 1)[y].T, gram)
    average = members / xp.sum(members, axis=1, keepdims=True)
    root = like(np.sqrt(balanced_weights(y) / len(y)), gram)[:, None]

    def residuals(rows: Array) -> Array:
        return root * (rows - (average @ rows)[y])

    with_means, pooled = gram @ average.T, residuals(residuals(gram).T)
    shifts = [_shift(shrinkage, trace(pooled), n_features) for shrinkage in shrinkages]
    explained = root * solve_shifted(pooled, shifts, residuals(with_means))
    duals = (average.T - explained + average.T @ (members @ explained)) / like(np.array(shifts), gram)[:, None, None]
    return duals, -0.5 * xp.sum(with_means * duals, axis=1)
