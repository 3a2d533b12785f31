"""Solving (G + shift · I) X = targets for a Gram matrix G and several shifts, on the device of G."""

from collections.abc import Sequence

import numpy as np
from array_api_compat import is_torch_array
from scipy.linalg import cholesky, get_lapack_funcs

from crossbrain.core.linalg import Array, namespace


def trace(matrix: Array) -> float:
    return float(matrix.diagonal().sum())


def gram_root(gram: np.ndarray) -> np.ndarray:
    """The lower triangular L with LL' = gram: features that stand in for any with this Gram matrix."""
    return cholesky(_shifted(gram, _least_shift(gram)).T, overwrite_a=True, check_finite=False).T


def solve_shifted(gram: Array, shifts: Sequence[float], targets: Array) -> Array:
    """Shifts × rows × targets."""
    least = _least_shift(gram)
    return namespace(gram).stack([_by_cholesky(_shifted(gram, max(shift, least)), targets) for shift in shifts])


def _least_shift(gram: Array) -> float:
    """Rounding can leave a float32 Gram matrix slightly indefinite."""
    return max(10 * float(namespace(gram).finfo(gram.dtype).eps) * trace(gram), 1e-30)


def _shifted(gram: Array, shift: float) -> Array:
    system = gram.clone().contiguous() if is_torch_array(gram) else gram.copy()
    system.reshape(-1)[:: len(gram) + 1] += shift
    return system


def _by_cholesky(system: Array, targets: Array) -> Array:
    """The array API has no such solver."""
    if is_torch_array(system):
        return targets.cholesky_solve(namespace(system).linalg.cholesky(system))
    # OpenBLAS is quicker on the lower side, and SciPy's own wrappers take longer than a small system does.
    _, solution, failed = get_lapack_funcs("posv", [system])(system.T, targets, lower=True, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError("The system is not positive definite.")
    return solution
