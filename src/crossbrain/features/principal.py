"""The strongest axes of a matrix, by the cheaper of two randomised methods."""

import numpy as np

_SPARE_AXES = 10
_ROUNDS = 3, 8  # a narrow basis needs more of them, and each costs less
_GRAM_PAYS = 15  # up to a short side of this many times the axes
_ROUNDING = 1e-6  # of the largest eigenvalue


def strongest_axes(centred: np.ndarray, count: int, seed: int = 0) -> np.ndarray:
    """Orthonormal columns × `count`, the strongest first. An axis beyond the rank of the rows may be zero."""
    size, is_wide = count + _SPARE_AXES, len(centred) < centred.shape[1]
    if min(centred.shape) > _GRAM_PAYS * size:
        from sklearn.utils.extmath import randomized_svd

        return np.ascontiguousarray(randomized_svd(centred, count, n_iter=2, random_state=seed)[2].T)
    from scipy.linalg import eigh, qr

    gram = centred @ centred.T if is_wide else centred.T @ centred
    basis = np.eye(len(gram), dtype=gram.dtype)
    if len(gram) > 2 * size:
        basis = np.random.default_rng(seed).standard_normal((len(gram), size), dtype=gram.dtype)
        for _ in range(np.clip(len(gram) // size, *_ROUNDS)):
            basis = qr(gram @ basis, mode="economic", check_finite=False)[0]
    values, vectors = eigh(basis.T @ gram @ basis, driver="evd", check_finite=False)
    values, vectors = values[::-1][:count], basis @ vectors[:, ::-1][:, :count]
    if not is_wide:
        return vectors
    return centred.T @ (vectors / np.sqrt(np.where(values > _ROUNDING * values[0], values, np.inf)))
