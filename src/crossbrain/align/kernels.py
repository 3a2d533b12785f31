"""Linear algebra that the aligners share. Every function takes batches, on NumPy arrays or PyTorch tensors.

Matrices may be short of rank: columns that a subject lacks and rows that it missed are zeros.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from crossbrain.core.linalg import Array, identity_like, mean_eigenvalue, namespace, psd_eigh
from crossbrain.core.shelf import about_to_read
from crossbrain.core.threads import quiet_scipy

_LAPACK_ROW = 512  # bytes; on shorter rows LAPACK beats a split into blocks, and starts no threads that stall NumPy's


def sum_of_squares(x: Array) -> Array:
    """The squared Frobenius norm of each matrix, shaped (..., 1, 1)."""
    xp = namespace(x)
    return xp.sum(xp.linalg.vecdot(x, x), axis=-1)[..., None, None]


def reciprocal(x: Array, floor: Array | float = 0.0) -> Array:
    """1 / x where x exceeds `floor`, and 0 elsewhere."""
    xp = namespace(x)
    return 1 / xp.where(x > floor, x, xp.inf)


def rounding_level(values: Array) -> Array:
    """The size under which one of these (..., n) eigenvalues or singular values is only rounding."""
    xp = namespace(values)
    return 8 * xp.finfo(values.dtype).eps * xp.max(values, axis=-1, keepdims=True)


def inverse_cholesky(matrix: Array) -> Array:
    """The inverse of the Cholesky factor of each positive definite matrix.

    Halving turns the work into matrix products, which run several times as fast as a general inverse.
    """
    xp = namespace(matrix)
    if xp is not np:
        return xp.linalg.solve_triangular(xp.linalg.cholesky(matrix), identity_like(matrix), upper=False)
    if matrix.shape[-1] * matrix.itemsize < _LAPACK_ROW:
        return _small_inverse_cholesky(matrix)
    half = matrix.shape[-1] // 2
    first = inverse_cholesky(matrix[..., :half, :half])
    link = matrix[..., half:, :half] @ first.mT
    second = inverse_cholesky(matrix[..., half:, half:] - link @ link.mT)
    inverse = xp.zeros_like(matrix)
    inverse[..., :half, :half], inverse[..., half:, half:] = first, second
    inverse[..., half:, :half] = -second @ (link @ first)
    return inverse


def _small_inverse_cholesky(matrix: np.ndarray) -> np.ndarray:
    """By SciPy's LAPACK, as NumPy's has no triangular inverse, and computes float32 in float64."""
    from scipy.linalg import get_lapack_funcs

    factorise, invert = get_lapack_funcs(("potrf", "trtri"), (matrix,))
    inverse = matrix.copy()
    for own in inverse.reshape(-1, *matrix.shape[-2:]).mT if matrix.size else ():
        if factorise(own, overwrite_a=True)[1]:
            raise np.linalg.LinAlgError("Matrix is not positive definite")
        invert(own, overwrite_c=True)
    return inverse


def with_ridge(matrix: Array, penalty: Array | float = 0.0) -> Array:
    """matrix + penalty I, with the penalty raised to what keeps the sum positive definite after rounding."""
    xp = namespace(matrix)
    trace = matrix.shape[-1] * mean_eigenvalue(matrix)
    least = xp.where(trace > 0, 4 * xp.finfo(matrix.dtype).eps * trace, 1.0)
    return matrix + xp.where(least > penalty, least, penalty) * identity_like(matrix)


def inverse_root(matrix: Array, penalty: Array | float = 0.0) -> Array:
    """An R with R' R = (matrix + penalty I)⁻¹, for matrices that are positive semi-definite but for rounding."""
    xp = namespace(matrix)
    try:
        return inverse_cholesky(with_ridge(matrix, penalty))
    except xp.linalg.LinAlgError:  # where thousands of columns are alike, the errors of their sum do not cancel
        trace = matrix.shape[-1] * mean_eigenvalue(matrix)
        return inverse_cholesky(with_ridge(matrix, penalty + 256 * xp.finfo(matrix.dtype).eps * trace))


def solve_ridged(matrix: Array, target: Array, penalty: Array | float = 0.0) -> Array:
    """(matrix + penalty I)⁻¹ target, for positive semi-definite matrices."""
    root = inverse_root(matrix, penalty)
    return root.mT @ (root @ target)


def ridge(x: Array, target: Array, penalty: Array | float = 0.0) -> Array:
    """The W that minimises ‖x W − target‖² + penalty ‖W‖², solved on the smaller side of x."""
    if x.shape[-1] <= x.shape[-2]:
        return solve_ridged(x.mT @ x, x.mT @ target, penalty)
    return x.mT @ solve_ridged(x @ x.mT, target, penalty)


def top_eigenpairs(matrix: Array, k: int) -> tuple[Array, Array]:
    """The k largest eigenvalues (descending) and their vectors, of positive semi-definite matrices."""
    xp, size = namespace(matrix), matrix.shape[-1]
    if isinstance(matrix, np.ndarray) and matrix.ndim == 2 and size > 4 * k:
        from scipy.linalg import eigh

        with quiet_scipy(size):
            values, vectors = eigh(matrix, subset_by_index=(size - k, size - 1), check_finite=False)
    else:
        values, vectors = psd_eigh(matrix)
    return xp.flip(values[..., -k:], axis=-1), xp.flip(vectors[..., -k:], axis=-1)


def joint_svd(blocks: Sequence[Array], k: int, row_scale: Array | None = None) -> tuple[Array, Array]:
    """The first k left singular vectors and singular values of the blocks side by side; zeros past their rank.

    Each row is first multiplied by its entry in the (rows, 1) `row_scale`.
    """
    if blocks[0].shape[-2] <= sum(block.shape[-1] for block in blocks):
        return svd_of_gram(sum(block @ block.mT for block in map(about_to_read, blocks)), k, row_scale)
    joined = namespace(blocks[0]).concat(list(blocks), axis=-1)
    if row_scale is not None:
        joined *= row_scale
    vectors, values = svd_of_gram(joined.mT @ joined, k)
    return with_standard_signs(joined @ vectors * reciprocal(values)[..., None, :]), values


def svd_of_gram(gram: Array, k: int, row_scale: Array | None = None) -> tuple[Array, Array]:
    """`joint_svd` of the X whose X X' is `gram`."""
    xp = namespace(gram)
    squares, vectors = top_eigenpairs(gram if row_scale is None else row_scale * gram * row_scale.mT, k)
    values = xp.sqrt(xp.where(squares > rounding_level(squares), squares, 0.0))
    return with_standard_signs(vectors * xp.sign(values)[..., None, :]), values


def with_standard_signs(vectors: Array) -> Array:
    """Columns with positive skew, so that their signs depend neither on the solver nor on the data's units."""
    xp = namespace(vectors)
    return xp.where(xp.sum(vectors * vectors * vectors, axis=-2, keepdims=True) < 0, -vectors, vectors)


def mean_of_present(mapped: Iterable[Array], present: Sequence[Array]) -> Array:
    """Each row's mean over the subjects that have it. `present` holds a (rows, 1) column of 0 and 1 for each."""
    return sum(mapped) * reciprocal(sum(present))


def widen(x: Array, width: int) -> Array:
    """x with columns of zeros added, up to `width`."""
    xp = namespace(x)
    return xp.concat([x, xp.zeros((*x.shape[:-1], width - x.shape[-1]), dtype=x.dtype, device=x.device)], axis=-1)


def unit_columns(x: Array) -> Array:
    return x * reciprocal(namespace(x).sum(x * x, axis=-2, keepdims=True)) ** 0.5
