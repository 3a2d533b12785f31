"""Response templates: each class's mean time course, matched against a window at every offset.

They apply where everyone does a task on one schedule, and need no knowledge of where in its run a window lies.
"""

from itertools import pairwise
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from crossbrain.core.linalg import identity_like, matrix_function, mean_eigenvalue, psd_eigh
from crossbrain.core.storable import Storable
from crossbrain.features.base import batches, inner_products
from crossbrain.features.samples import Samples
from crossbrain.features.spectra import cosine_basis

_STRENGTH_VARIANCE = 0.04  # of a person's response, as a multiple of the group's
_SHRINKAGE = 0.05
_SHARPNESS = 0.7  # tempers the likelihood, which neighbouring frequencies and columns make overconfident
_SAME_PLACE = 8  # scans; a template shifted by no more than this still resembles itself
_MOST_NOISE_ROWS = 60_000
_BAND_EDGES = (0.06, 0.12, 0.25, 0.5)  # shares of the spectrum within which the noise is taken to be alike
_BATCH_VALUES = 2**22


class Templates(Storable):
    """Scores a window by how well some stretch of each class's time course explains it.

    The samples' facts hold `schedule`: stretches with one value of it are averaged into one time course.
    """

    def fit(self, samples: Samples) -> Self:
        from scipy.ndimage import gaussian_filter1d

        self.width = samples.width
        self.leads: dict[int, int] = {}
        self.owners: dict[int, int] = {}
        stretches = samples.take(np.unique(samples["origin"], return_index=True)[1])
        n_each = max(1, _MOST_NOISE_ROWS // (self.width * len(stretches)))
        every = max(1, self.width * len(stretches) // _MOST_NOISE_ROWS)
        means, noise = {}, []
        for schedule in np.unique(stretches["schedule"]).tolist():
            group = stretches.take(np.flatnonzero(stretches["schedule"] == schedule))
            parts = [samples.scans[origin:end] for origin, end in zip(group["origin"], group["end"], strict=True)]
            means[schedule] = mean, count = _mean_course(parts)
            self.owners[schedule], self.leads[schedule] = int(group["y"][0]), int(group["lead"][0])
            for part in parts[::every]:
                # One stretch alone is its own mean and leaves no residual, so all of it counts as noise.
                noise.append(_spread_windows(part[: len(mean)] - mean[: len(part)] * (count > 1), self.width, n_each))
        spectra = np.ascontiguousarray((cosine_basis(self.width) @ np.concatenate(noise)).transpose(1, 0, 2))
        covariances = np.stack([rows.T @ rows for rows in spectra]) / spectra.shape[1]
        covariances += 1e-6 * (np.trace(covariances.mean(axis=0)) + 1e-6) * np.eye(samples.n_columns, dtype=np.float32)
        bands = _band_whiteners(covariances)
        self.courses = {schedule: _denoised(mean, count, bands) for schedule, (mean, count) in means.items()}
        lower_half = gaussian_filter1d(covariances, 1, axis=0)[: (self.width + 1) // 2]
        self.whiteners = _whiteners(lower_half, _SHRINKAGE)
        return self

    def scores(self, samples: Samples) -> np.ndarray:
        return self.match(samples)[0]

    def match(self, samples: Samples, off_schedule: bool = False) -> np.ndarray:
        """Log-likelihood ratios against noise, as variants × samples × classes.

        With `off_schedule` there is a second variant, in which each window's own place is cut out of the templates:
        that is what they make of a window from a schedule that they have not seen.
        """
        shapes = [self._whitened(_all_windows(course, self.width)) for course in self.courses.values()]
        offset = np.concatenate(
            [self.leads[key] + np.arange(len(s)) for key, s in zip(self.courses, shapes, strict=True)]
        )
        owner = np.repeat([self.owners[key] for key in self.courses], [len(shape) for shape in shapes])
        templates = np.concatenate(shapes)
        energies = inner_products(templates.mT).reshape(len(templates), -1)
        templates = templates.reshape(len(templates), -1)
        firsts = np.flatnonzero(np.r_[True, owner[1:] != owner[:-1]])  # schedules are numbered class by class
        windows, parts = samples.windows(), []
        for batch in batches(len(samples), max(len(templates), samples.width * samples.n_columns), _BATCH_VALUES):
            z = self._whitened(windows(batch))
            precision = _own_precision(z)
            agreement = (precision @ z).reshape(len(z), -1) @ templates.T
            energy = precision.reshape(len(z), -1) @ energies.T
            evidence = _log_likelihood_ratio(agreement, energy)
            variants = [evidence]
            if off_schedule:
                place = samples["row"][batch] - samples["origin"][batch] + samples["lead"][batch]
                near = abs(place[:, None] - offset) <= _SAME_PLACE
                variants.append(np.where(near, np.minimum(evidence, -energy / 2), evidence))
            parts.append(np.stack([_log_mean_exp(_SHARPNESS * variant, firsts) for variant in variants]))
        return np.concatenate(parts, axis=1)

    def describe(self) -> str:
        return "response templates"

    def _whitened(self, windows: np.ndarray) -> np.ndarray:
        spectra = cosine_basis(self.width)[: len(self.whiteners)] @ windows
        return np.ascontiguousarray((spectra.transpose(1, 0, 2) @ self.whiteners).transpose(1, 0, 2))


def _own_precision(z: np.ndarray) -> np.ndarray:
    """For each window, a frequencies × frequencies precision that discounts its own dominant fluctuations.

    Each person has strong patterns of noise that the group's covariance does not know. This is the first-order
    term of a matrix-t likelihood, and is the identity for a window of white noise.
    """
    gram = inner_products(z.mT) / z.shape[2]
    power = np.trace(gram, axis1=1, axis2=2)[:, None, None] / z.shape[1]
    return 2 * np.linalg.inv(gram + (power + 1e-6) * np.eye(z.shape[1], dtype=z.dtype))


def _log_likelihood_ratio(agreement: np.ndarray, energy: np.ndarray) -> np.ndarray:
    """Of x = a · template + noise against noise alone, with the strength a ~ N(1, variance) integrated out.

    `agreement` is x'Pm and `energy` is m'Pm, for the template m and the precision P of the noise.
    """
    growth = 1 + _STRENGTH_VARIANCE * energy
    fit = np.maximum(1 + _STRENGTH_VARIANCE * agreement, 0) ** 2 / growth
    return (fit - 1) / (2 * _STRENGTH_VARIANCE) - np.log(growth) / 2


def _log_mean_exp(values: np.ndarray, firsts: np.ndarray) -> np.ndarray:
    """Over the groups of columns that start at `firsts`."""
    sizes = np.diff(np.r_[firsts, values.shape[1]])
    peaks = np.maximum.reduceat(values, firsts, axis=1)
    values -= np.repeat(peaks, sizes, axis=1)
    np.maximum(values, -40, out=values)  # lower values would be slow subnormal numbers
    return peaks + np.log(np.add.reduceat(np.exp(values, out=values), firsts, axis=1) / sizes)


def _all_windows(course: np.ndarray, width: int) -> np.ndarray:
    return sliding_window_view(course, (width, course.shape[1]))[:, 0]


def _spread_windows(rows: np.ndarray, width: int, most: int) -> np.ndarray:
    count = min(most, -(-len(rows) // width))
    return _all_windows(rows, width)[((np.arange(count) + 0.5) / count * (len(rows) - width + 1)).astype(int)]


def _mean_course(parts: list[np.ndarray]) -> tuple[np.ndarray, float]:
    """The mean from the stretches' starts, for as long as half of them last; and how many it averages."""
    length = sorted(map(len, parts))[len(parts) // 2]
    total, count = np.zeros((length, parts[0].shape[1]), dtype=parts[0].dtype), np.zeros(length, dtype=np.float32)
    for part in parts:
        total[: len(part)] += part[:length]
        count[: len(part)] += 1
    return total / count[:, None], float(count.mean())


def _band_whiteners(covariances: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each band of frequencies, the map that whitens its noise and the inverse."""
    edges = np.array([0, *_BAND_EDGES, 1]) * len(covariances)
    bands = np.stack([covariances[int(a) : max(int(a) + 1, round(b))].mean(axis=0) for a, b in pairwise(edges)])
    forward = _whiteners(bands, _SHRINKAGE / 2)
    return list(zip(forward, np.linalg.inv(forward), strict=True))


def _whiteners(covariances: np.ndarray, shrinkage: float) -> np.ndarray:
    """Symmetric, so that frequencies which are whitened apart still share their axes."""
    shrunk = covariances + shrinkage * mean_eigenvalue(covariances) * identity_like(covariances)
    return matrix_function(shrunk, lambda values: values**-0.5)


def _denoised(mean: np.ndarray, count: float, bands: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """The Wiener estimate of a mean time course, under a prior that is a spectrum times a spatial covariance."""
    from scipy.fft import dct, idct
    from scipy.ndimage import gaussian_filter1d

    cuts = (np.array(_BAND_EDGES) * len(mean)).astype(int)
    spectrum = np.split(dct(mean, norm="ortho", axis=0), cuts)
    z = np.concatenate([part @ forward for part, (forward, _) in zip(spectrum, bands, strict=True)]) * count**0.5
    power = np.maximum(gaussian_filter1d((z**2).mean(axis=1), 2) - 0.85, 0.01)  # shrinkage leaves noise just under 1
    trust = power / (power + 0.5)
    strength, axes = psd_eigh(z.T @ (z * trust[:, None]))
    noise = 1.2 * trust.sum() + z.shape[1] * (trust @ trust) / trust.sum()  # what noise adds to a strong eigenvalue
    ratio = power[:, None] * np.maximum(strength - noise, 0) / (trust @ power)
    cleaned = np.split((z @ axes * (ratio / (1 + ratio))) @ axes.T / count**0.5, cuts)
    return idct(
        np.concatenate([part @ back for part, (_, back) in zip(cleaned, bands, strict=True)]), norm="ortho", axis=0
    )
