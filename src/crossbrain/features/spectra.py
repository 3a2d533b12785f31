"""Cosine bases and whitening, for features that filter a window in time and in space."""

import numpy as np

from crossbrain.core.linalg import Array, mean_eigenvalue, psd_eigh
from crossbrain.features.principal import strongest_axes

_MOST_ROWS = 2000


def cosine_basis(length: int) -> np.ndarray:
    """The orthonormal DCT as frequencies × scans; row k has π k / length radians a scan."""
    from scipy.fft import dct

    return dct(np.eye(length, dtype=np.float32), norm="ortho", axis=0)


def whitener(covariance: Array, shrinkage: float, n_components: int | None = None) -> Array:
    """W with W'(C + shrinkage · mean eigenvalue · I) W = I, on the strongest axes of each C in a batch."""
    values, vectors = psd_eigh(covariance)
    scaled = vectors / (values + shrinkage * mean_eigenvalue(covariance)[..., 0] + 1e-30)[..., None, :] ** 0.5
    return scaled[..., -n_components:] if n_components else scaled


def principal_axes(rows: np.ndarray, n_components: int) -> np.ndarray:
    """The strongest orthonormal axes of rows × columns, as columns × components, from evenly spaced rows."""
    rows = rows[:: max(1, len(rows) // max(_MOST_ROWS, 2**24 // rows.shape[1]))]
    return strongest_axes(rows - rows.mean(axis=0), min(n_components, *rows.shape))
