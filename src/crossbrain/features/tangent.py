"""Log-covariance features: the window's covariance in the tangent space at the training set's."""

import numpy as np
from sklearn.base import clone

from crossbrain.core.errors import InputError, check_count, check_number
from crossbrain.core.linalg import Array, like, namespace
from crossbrain.features.base import Rating, WindowFeatures, inner_products, take_entries
from crossbrain.features.correlation import upper_triangle
from crossbrain.features.logarithm import log_ratio
from crossbrain.features.spectra import cosine_basis, whitener

_FLOOR = 0.2  # eigenvalues under this share of the mean are noise, and the logarithm must not inflate them
_NEGLIGIBLE_GAIN = 0.1


class Tangent(WindowFeatures):
    """log(I + C / 0.2) of the second moment C of the filtered, whitened window at unit power.

    Parameters
    ----------
    smoothing : σ, in scans, of a Gaussian filter in time.
    bands : also describe what the filter removes, as a second set of features.
    delay : stack each scan with the one this many later, so that lagged coupling counts.
    centre : remove the window's mean. With no filter and little shrinkage this is nilearn's recipe.
    shrinkage : the share of its mean eigenvalue added to the training covariance that whitens.
    n_components : the most whitened axes to keep.
    """

    def __init__(
        self,
        smoothing: float = 0.0,
        bands: bool = False,
        delay: int = 0,
        centre: bool = False,
        shrinkage: float = 0.3,
        n_components: int | None = None,
    ) -> None:
        self.smoothing = smoothing
        self.bands = bands
        self.delay = delay
        self.centre = centre
        self.shrinkage = shrinkage
        self.n_components = n_components

    def compute(self, windows: Array) -> Array:
        xp = namespace(windows)
        parts = []
        for in_time, in_space in zip(self.filters_, self.whiteners_, strict=True):
            filtered = self._filtered(windows, in_time)
            flat = xp.reshape(filtered, (-1, filtered.shape[2])) @ like(in_space, windows)
            parts.append(log_covariance(xp.reshape(flat, (*filtered.shape[:2], -1))))
        return xp.concat(parts, axis=1) if len(parts) > 1 else parts[0]

    def describe(self) -> str:
        details = [f"{'two bands split at' if self.bands else 'smoothing'} σ {self.smoothing:g}"] * (self.smoothing > 0)
        details += [f"delay {self.delay}"] * (self.delay > 0) + ["centred"] * self.centre
        return f"log-covariance ({', '.join([*details, f'shrinkage {self.shrinkage:g}'])})"

    @classmethod
    def tune(cls, rate: Rating, n_scans: int, thorough: bool) -> None:
        """One choice at a time: the time filter, the shrinkage, centring, then a delay."""

        def improve(best: Tangent, changes: list[dict]) -> Tangent:
            return min([best, *(clone(best).set_params(**change) for change in changes)], key=rate)

        widths = [width for width in ((0.8, 1.5, 2.5, 4.0) if thorough else (1.5,)) if 2 * width <= n_scans]
        best = improve(cls(), [{"smoothing": width} for width in widths])
        if best.smoothing and not thorough and n_scans >= 8:
            best = improve(best, [{"smoothing": 3.0}])
        if (thorough or not best.smoothing) and n_scans >= 4:
            best = improve(best, [{"smoothing": 1.0, "bands": True}])
        best = improve(best, [{"shrinkage": value} for value in ((0.02, 0.1, 1.0, 3.0) if thorough else (0.05, 1.5))])
        if n_scans >= 4:
            delay = min(1 if best.bands else max(1, round(2 * best.smoothing)), n_scans // 3)
            unsplit = {"smoothing": 0.0, "bands": False} if best.bands else {}
            best = improve(best, [{"centre": True}])
            improve(best, [{"delay": delay, "n_components": 256, **unsplit}])

    def _learn(self, windows: np.ndarray, y: np.ndarray | None) -> None:
        check_number("smoothing", self.smoothing, 0)
        check_number("shrinkage", self.shrinkage, 0)
        if self.n_components is not None:
            check_count("n_components", self.n_components)
        length = windows.shape[1] - check_count("delay", self.delay, 0)
        if length < 1 + self.centre:
            raise InputError(f"A window of {windows.shape[1]} scans is too short for {self.describe()}.")
        gain = np.exp(-0.5 * (np.pi * np.arange(length) / length * self.smoothing) ** 2).astype(np.float32)
        self.filters_, self.whiteners_ = [], []
        for band in (gain, 1 - gain) if self.bands else (gain,):
            # Dropping the frequencies that the filter removes shrinks the Gram matrix of each window.
            kept = (band > _NEGLIGIBLE_GAIN) & (np.arange(length) >= self.centre)
            if not kept.any():
                raise InputError(f"Nothing of a window of {windows.shape[1]} scans is left by {self.describe()}.")
            self.filters_.append(cosine_basis(length)[kept] * band[kept, None])
            rows = np.concatenate(self._filtered(windows, self.filters_[-1]))
            self.whiteners_.append(whitener(rows.T @ rows / len(rows), self.shrinkage, self.n_components).copy())

    def _filtered(self, windows: Array, in_time: np.ndarray) -> Array:
        basis = like(in_time, windows)
        if not self.delay:
            return basis @ windows
        halves = [basis @ windows[:, : -self.delay], basis @ windows[:, self.delay :]]
        return namespace(windows).concat(halves, axis=2)


def log_covariance(z: Array) -> Array:
    """The upper triangle of log(I + C / floor) for each (rows, columns) matrix Z, where C ∝ Z'Z has unit power.

    With fewer rows than columns, the work is done on the small Gram matrix ZZ'. The diagonal is scaled by √½, so
    that distances between features are proportional to distances between the matrices.
    """
    xp = namespace(z)
    n_rows, n_columns = z.shape[1:]
    gram = inner_products(z.mT if n_rows < n_columns else z)
    floor = _FLOOR * xp.linalg.trace(gram)[:, None, None] / n_columns + 1e-30
    gram /= floor
    ratio = log_ratio(gram, n_columns / _FLOOR)
    logarithm = z.mT @ ((ratio / floor) @ z) if n_rows < n_columns else ratio @ gram
    positions = upper_triangle(n_columns, 0)
    features = take_entries(logarithm, positions)
    features[:, xp.asarray(np.flatnonzero(positions % (n_columns + 1) == 0), device=z.device)] *= 0.5**0.5
    return features
