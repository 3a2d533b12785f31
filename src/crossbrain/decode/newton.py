"""Newton's method for a batch of small convex problems with lower bounds."""

from collections.abc import Callable

import numpy as np

_MOST_STEPS = 100
_TOLERANCE = 1e-6  # of the loss
_DAMPING = 1e-7  # keeps the system solvable where two parameters do the same


def minimise(
    objective: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray, np.ndarray]], start: np.ndarray, floor: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The best problems × parameters at or above `floor`, and their losses.

    `objective` gives each problem's loss, gradient and Hessian. A step that does not descend is quartered.
    """
    best, (loss, gradient, hessian), length = start.copy(), objective(start), np.ones(len(start))
    for _ in range(_MOST_STEPS):
        step = length[:, None] * _bounded_step(gradient, hessian, floor - best)
        promised = -np.vecdot(gradient, step)
        if not (going := promised > 2 * _TOLERANCE).any():
            break
        tried = best + step
        found = objective(tried)
        better = going & (loss - found[0] > 0.1 * promised)
        for held, new in zip((best, loss, gradient, hessian), (tried, *found), strict=True):
            held[better] = new[better]
        length = np.where(better, np.minimum(1, 2 * length), length / 4)
    return best, loss


def _bounded_step(gradient: np.ndarray, hessian: np.ndarray, least: np.ndarray) -> np.ndarray:
    """The minimum of the quadratic model over steps ≥ `least`, by exchanging which bounds are held."""
    identity, held = np.eye(gradient.shape[1]), (least >= 0) & (gradient > 0)
    hessian = hessian + _DAMPING * identity
    for _ in range(2 * len(identity)):
        system, wanted = np.where(held[..., None], identity, hessian), np.where(held, least, -gradient)
        step = np.linalg.solve(system, wanted[..., None])[..., 0]
        pressing = np.where(held, gradient + np.vecdot(hessian, step[:, None]) > 0, step < least)
        if (pressing == held).all():
            break
        held = pressing
    return np.maximum(step, least)
