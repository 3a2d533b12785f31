"""How well subjects agree once each is shifted around a circle in time (after Kauppi et al. 2010)."""

import numpy as np

from crossbrain.core.linalg import Array, beside, namespace

_BATCH_VALUES = 2**18
_MOST_MEMORY = 0.99
_FEWEST_SCANS = 12  # a shorter run would lose too much of itself


def whitened(run: np.ndarray) -> np.ndarray:
    """A standardised run, less what each scan predicts of the next, and less a quadratic trend.

    Slow noise does not wrap around a circle, so shifts would understate how well it can agree by chance.
    """
    if len(run) < _FEWEST_SCANS:
        return run
    power = np.einsum("tv,tv->v", run, run)
    memory = np.einsum("tv,tv->v", run[1:], run[:-1]) / np.where(power > 0, power, 1)
    memory = (memory + (1 + 4 * memory) / len(run)).clip(0, _MOST_MEMORY)  # a short run understates it by this much
    news = (run[1:] - memory * run[:-1]) / np.sqrt(1 - memory**2)
    trends = np.linalg.qr(np.vander(np.linspace(-1, 1, len(news)), 3))[0].astype(run.dtype)
    return np.vstack([0 * run[:1], news - trends @ (trends.T @ news)])


def shifted_agreement(rows: Array, shifts: np.ndarray) -> Array:
    """The mean correlation of all pairs of subjects, as shifts × columns; 0 where fewer than two vary.

    `rows` is subjects × rows × columns, and `shifts` has a column for each subject. The pairs' correlations add up to
    the power of the subjects' sum, and a shift only turns each frequency, so the time is linear in the subjects.
    """
    xp, (n_subjects, n_rows, n_columns) = namespace(rows), rows.shape
    rows = rows - xp.mean(rows, axis=1, keepdims=True)
    norms = xp.sqrt(xp.sum(rows * rows, axis=1, keepdims=True))
    n_live = xp.sum(xp.astype(norms[:, 0] > 0, rows.dtype), axis=0)
    spectra = xp.permute_dims(xp.fft.rfft(rows / xp.where(norms > 0, norms, 1.0), axis=1, norm="ortho"), (1, 0, 2))
    spectra = xp.concat([xp.real(spectra), xp.imag(spectra)], axis=1)
    angles = 2 * np.pi * np.arange(n_rows) / n_rows
    cosines, sines = np.cos(angles, dtype=np.float32), np.sin(angles, dtype=np.float32)
    powers = []
    for some in np.array_split(shifts, min(len(shifts), 1 + len(shifts) * max(n_columns, n_subjects) // _BATCH_VALUES)):
        power = 0.0
        for frequency in range(1, n_rows // 2 + 1):
            turns = some * frequency % n_rows
            cosine, sine = cosines[turns], sines[turns]
            twice = np.float32(1 if 2 * frequency == n_rows else 2**0.5)  # it stands for its mirror image too
            summed = beside(twice * np.block([[cosine, sine], [-sine, cosine]]), rows) @ spectra[frequency]
            summed *= summed
            power += summed
        powers.append(xp.sum(xp.reshape(power, (2, len(some), n_columns)), axis=0))
    return xp.where(n_live > 1, (xp.concat(powers) - n_live) / xp.clip(n_live * (n_live - 1), min=1), 0.0)
