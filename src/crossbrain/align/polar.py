"""The orthogonal factor of the polar decomposition, which solves every Procrustes problem."""

import numpy as np

from crossbrain.align.kernels import inverse_cholesky, reciprocal, rounding_level, with_ridge
from crossbrain.core.linalg import Array, identity_like, like, namespace, psd_eigh

_ITERATED_SIDE = 100  # a smaller matrix is factorised sooner than its condition is known
_LOPSIDED = 200  # the largest squared singular value over their mean; past it, the weakest is seldom within reach
_TOLERANCE = 3e-5


def polar(matrix: Array) -> Array:
    """U V' of each matrix U Σ V': the nearest matrix with orthonormal columns. Null directions map to zero."""
    xp = namespace(matrix)
    if matrix.shape[-2] < matrix.shape[-1]:
        return polar(matrix.mT).mT
    single = matrix.ndim == 2 and matrix.dtype == xp.float32
    if single and matrix.shape[1] > _ITERATED_SIDE and (factor := _iterated(matrix)) is not None:
        return factor
    large = single and xp is np and max(600, matrix.shape[0] // 2) < matrix.shape[1]
    if large or matrix.dtype == xp.float64:
        from scipy.linalg import svd  # unlike NumPy's, it computes float32 in float32

        left, values, right = (svd if large else xp.linalg.svd)(matrix, full_matrices=False)
        floor = rounding_level(values) * (64 if matrix.dtype == xp.float64 else 1)
        return xp.where((values > floor)[..., None, :], left, 0.0) @ right
    # Squaring costs half the digits, so float32 is squared in float64. On small matrices that beats an SVD.
    wide = xp.astype(matrix, xp.float64)
    squares, vectors = psd_eigh(wide.mT @ wide)
    floor = (8 * xp.finfo(matrix.dtype).eps) ** 2 * squares[..., -1:]
    root = vectors * reciprocal(squares, floor)[..., None, :] ** 0.25
    return xp.astype(wide @ (root @ root.mT), matrix.dtype)


def _iterated(matrix: Array) -> Array | None:
    """The factor by two or three steps of Halley's iteration, with the weights of Nakatsukasa, Bai and Gygi (2010).

    None if a singular value is not null, and yet too weak to survive squaring.
    """
    xp = namespace(matrix)
    x = matrix / (float(xp.linalg.vector_norm(matrix)) or 1.0)
    gram = x.mT @ x
    bound = float(xp.max(xp.sum(xp.abs(gram), axis=0))) or 1.0  # on the largest eigenvalue
    if bound * len(gram) > _LOPSIDED:
        return None
    x /= bound**0.5
    gram /= bound
    probe = like(np.random.default_rng(0).standard_normal((len(gram), 4)), x)
    if not (least := 0.8 * min(1, _weakest_value(x, gram, probe))):
        return None
    identity = identity_like(gram)
    while True:
        a, b, c = _halley_weights(least)
        root = inverse_cholesky(gram + identity / c)
        x = x @ ((a - b / c) / c * (root.mT @ root) + b / c * identity)
        least *= (a + b * least**2) / (1 + c * least**2)
        if least > 1 - _TOLERANCE:
            break
        gram = x.mT @ x
    image = x @ probe
    astray = xp.linalg.vector_norm(image - x @ (x.mT @ image)) > 4 * _TOLERANCE * xp.linalg.vector_norm(image)
    return None if astray else x


def _halley_weights(least: float) -> tuple[float, float, float]:
    """The a, b and c for which σ (a + b σ²) / (1 + c σ²) brings all of [`least`, 1] nearest to 1."""
    d = (4 * (1 - least**2) / least**4) ** (1 / 3)
    a = (1 + d) ** 0.5 + (2 - d + 2 * (2 - least**2) / (least**2 * (1 + d) ** 0.5)) ** 0.5
    b = (a - 1) ** 2 / 4
    return a, b, a + b - 1


def _weakest_value(x: Array, gram: Array, probe: Array) -> float:
    """About the least singular value that is not null, or 0 if rounding would hide it.

    It is found by power iteration on σ / (σ² + δ), where δ is the least ridge that rounding allows.
    """
    xp, ridged = namespace(x), with_ridge(gram)
    root = inverse_cholesky(ridged)
    for _ in range(2):
        image = x @ (root.mT @ (root @ (probe / (float(xp.linalg.vector_norm(probe)) or 1.0))))
        probe = root.mT @ (root @ (x.mT @ image))
    value = float(xp.linalg.vector_norm(image)) / (float(xp.linalg.vector_norm(probe)) or 1.0)
    return value if value**2 > 6 * float(ridged[0, 0] - gram[0, 0]) else 0.0
