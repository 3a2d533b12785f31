"""The linear encoders, PCA and group ICA, and the whitening that follows any layer."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from crossbrain.core.dense import Layer
from crossbrain.core.errors import InputError
from crossbrain.core.linalg import Array, beside
from crossbrain.core.storable import Storable
from crossbrain.features.principal import strongest_axes
from crossbrain.features.spectra import principal_axes

_WHITENED_AXES = 256
_SHRINKAGE = 0.3  # as a share of the mean variance, as in Tangent
_KEPT_OF_SUBJECT = 0.9  # share of a subject's variance that enters group ICA


@dataclass(frozen=True, eq=False)
class Whitening(Storable):
    """Shrinks the strongest axes of a layer's output until they vary about as much as the rest.

    What varies most in a study at large is seldom what a small study asks about, and a few labelled samples cannot
    learn to ignore it. For the covariance C this is (C + cI)^-½ up to a factor, with C flat beyond `axes`.
    """

    axes: np.ndarray
    cuts: np.ndarray

    @classmethod
    def fit(cls, x: np.ndarray) -> "Whitening":
        axes = principal_axes(x, _WHITENED_AXES)
        variances = (x @ axes).var(axis=0) + _SHRINKAGE * total_variance(x) / x.shape[1] + 1e-30
        return cls(axes, (1 - np.sqrt(variances.min() / variances)).astype(np.float32))

    def __call__(self, x: Array) -> Array:
        axes = beside(self.axes, x)
        return x - (x @ axes * beside(self.cuts, x)) @ axes.T

    def as_layer(self) -> Layer:
        return Layer(self(np.eye(len(self.axes), dtype=np.float32)), np.zeros(len(self.axes), dtype=np.float32))


def total_variance(x: np.ndarray) -> float:
    squares = np.einsum("nv,nv->", x, x, dtype=np.float64) / len(x)
    return max(float(squares - np.square(x.mean(axis=0, dtype=np.float64)).sum()), 0.0)


def principal_layers(x: np.ndarray, widths: Sequence[int], seed: int) -> tuple[list[Layer], list[float]]:
    """For each width, the scores on so many principal axes, and the share of the variance that they hold."""
    centre = x.mean(axis=0)
    axes = strongest_axes(x - centre, max(widths), seed)
    return [_centred(axes[:, :width], centre) for width in widths], _explained(x, axes, widths)


def independent_layers(
    x: np.ndarray, subject: np.ndarray, widths: Sequence[int], seed: int, or_fewer: bool = False
) -> tuple[list[Layer], list[float]]:
    """Group ICA (Calhoun et al. 2009), with results as those of `principal_layers`.

    Each subject's windows are reduced and whitened by PCA, so that everyone has an equal say. A second PCA reduces
    the stack of those, and ICA turns its axes into maps that are independent over the features. The layer gives the
    least-squares weight of each map in a window. `or_fewer` narrows a layer for which there are too few components.
    """
    from sklearn.decomposition import FastICA
    from sklearn.exceptions import ConvergenceWarning

    centre = x.mean(axis=0)
    stack = np.concatenate([_own_axes(x[subject == code], max(widths), seed) for code in np.unique(subject)])
    if or_fewer and len(stack):
        widths = list(dict.fromkeys(min(width, len(stack)) for width in widths))
    if len(stack) < max(widths):
        raise InputError(
            f"The subjects' windows hold {len(stack)} components in all, too few for {max(widths)} independent ones. "
            "Use smaller --widths, or more windows."
        )
    axes, layers = strongest_axes(stack, max(widths), seed), []
    for width in widths:
        with warnings.catch_warnings():
            # Near-Gaussian maps never settle, and any rotation of them serves as well as another.
            warnings.simplefilter("ignore", ConvergenceWarning)
            ica = FastICA(whiten=False, fun=_log_cosh_slopes, max_iter=100, tol=1e-3, random_state=seed)
            ica.fit(axes[:, :width] * np.float32(len(axes) ** 0.5))
        layers.append(_centred(axes[:, :width] @ ica.components_.T, centre))
    return layers, _explained(x, axes, widths)


def _log_cosh_slopes(sources: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """FastICA's usual contrast, without its loop over the sources."""
    slopes = np.tanh(sources, out=sources)
    return slopes, 1 - np.vecdot(slopes, slopes) / slopes.shape[1]


def _own_axes(x: np.ndarray, most: int, seed: int) -> np.ndarray:
    """The orthonormal axes that hold most of one subject's variance, as rows."""
    if len(x) < 2:
        return x[:0]
    centred = x - x.mean(axis=0)
    axes = strongest_axes(centred, min(most, len(x) - 1), seed)
    held = np.cumsum((centred @ axes).var(axis=0))
    return axes[:, : 1 + np.searchsorted(held, _KEPT_OF_SUBJECT * total_variance(x))].T


def _centred(weights: np.ndarray, centre: np.ndarray) -> Layer:
    weights = np.ascontiguousarray(weights, dtype=np.float32)
    return Layer(weights, -centre @ weights)


def _explained(x: np.ndarray, axes: np.ndarray, widths: Sequence[int]) -> list[float]:
    held = np.cumsum((x @ axes).var(axis=0)) / (total_variance(x) + 1e-30)
    return [min(float(held[width - 1]), 1.0) for width in widths]
