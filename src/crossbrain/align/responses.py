"""One subject's calibration rows, standardised, in the forms that the methods need."""

import weakref
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from crossbrain.align.kernels import inverse_root, sum_of_squares
from crossbrain.align.lazy import FileRows, LazyRows, loaded
from crossbrain.core.linalg import Array, like, namespace, on_device
from crossbrain.core.once import once
from crossbrain.core.shelf import about_to_read, shelved
from crossbrain.core.storable import Storable

_KEPT = (
    1 << 22
)  # standardised copies of wide data with more values than this are made anew for each use, to bound the memory
_BLOCK = 1 << 18  # values that stay in the processor's cache between passes


@dataclass(frozen=True, eq=False)
class ColumnScale(Storable):
    """Each column's mean and standard deviation. Columns that are constant or hold NaN have `spread` 0."""

    mean: np.ndarray
    spread: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray) -> "ColumnScale":
        share, tolerance = np.full(len(rows), 1 / len(rows), rows.dtype), 100 * np.finfo(rows.dtype).eps
        with np.errstate(invalid="ignore", over="ignore"):
            squares, mean = np.einsum("tv,tv->v", rows, rows), share @ rows
            variance = squares / len(rows) - mean**2
            if np.abs(mean).max() < tolerance and np.abs(variance - 1).max() < tolerance:
                return cls(np.zeros_like(mean), np.ones_like(mean))
            # That variance loses its digits where the mean dwarfs the signal, as in scanner units.
            step = max(256, _BLOCK // len(rows))
            for block in (slice(start, start + step) for start in range(0, len(mean), step)):
                if not np.all(mean[block] ** 2 < variance[block]):
                    centred = rows[:, block] - rows[0, block]  # exactly 0 if the column is constant
                    shift = share @ centred
                    centred -= shift
                    mean[block] = rows[0, block] + shift
                    variance[block] = np.einsum("tv,tv->v", centred, centred) / len(rows)
        return cls(mean, np.sqrt(np.where(np.isfinite(variance), variance, 0)))

    @property
    def changes_nothing(self) -> bool:
        return not self.mean.any() and bool((self.spread == 1).all())

    @property
    def live(self) -> np.ndarray:
        return self.spread > 0

    def apply(self, rows: np.ndarray) -> np.ndarray:
        scores = rows - self.mean
        scores /= np.where(live := self.live, self.spread, 1)
        if not live.all():
            scores[:, ~live] = 0
        return scores

    def scores(self, rows: np.ndarray, present: np.ndarray) -> np.ndarray:
        """`apply`, with zeros in the missing rows. It gives `rows` itself if that changes nothing."""
        if present.all():
            return rows if self.changes_nothing else self.apply(rows)
        scores = self.apply(rows)
        scores[~present] = 0
        return scores

    def undo(self, scores: np.ndarray) -> np.ndarray:
        return scores * self.spread + self.mean


def gather(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The (..., rows, p) values in (..., p) sets of columns. Column -1 is padding, and holds zeros."""
    values = np.moveaxis(np.take(rows, columns, axis=1), 0, -2)
    return np.multiply(values, columns[..., None, :] >= 0, order="C")


@dataclass(frozen=True, eq=False)
class Responses:
    """A (..., rows, columns) array of one subject; leading axes are neighbourhoods that are fitted together.

    `present` says which rows the subject has, and `labels` holds each row's class number, or -1. With a `scale`,
    `source` is the user's own array, or `LazyRows`, and is standardised on use. With a `device`, it stays where it
    is, and all that is made of it is a tensor. `key` names the content, if work on it is to be kept for resuming.
    """

    source: Array
    present: np.ndarray
    labels: np.ndarray | None = None
    scale: ColumnScale | None = None
    device: str | None = None
    key: str | None = None

    @classmethod
    def standardising(cls, rows: np.ndarray, present: np.ndarray, labels: np.ndarray | None = None) -> "Responses":
        return cls(rows, present, labels, ColumnScale.of(rows if present.all() else rows[present]))

    @property
    def n_rows(self) -> int:
        return self.source.shape[-2]

    @property
    def width(self) -> int:
        return self.source.shape[-1]

    @property
    def size(self) -> int:
        return self.n_rows * self.width

    @property
    def is_remade(self) -> bool:
        return self.size > _KEPT and self.is_wide

    @property
    def values(self) -> Array:
        """The standardised values: zeros in missing rows and left-out columns. Copy them to keep them.

        Large ones are made anew unless the caller still holds them.
        """
        if not self.is_remade:
            return about_to_read(self._kept)
        if (values := vars(self).get("_last", lambda: None)()) is None:
            values = self._standardised()
            vars(self)["_last"] = weakref.ref(values)
        return about_to_read(values)

    @once
    def _kept(self) -> Array:
        values = self._standardised()
        if self._is_standard and isinstance(self.source, FileRows) and self.device is None:
            return shelved(values.copy())  # or the file of every subject would stay open
        return values if self._is_standard else shelved(values)

    @once
    def _is_standard(self) -> bool:
        return self.scale is None or (bool(self.present.all()) and self.scale.changes_nothing)

    def _standardised(self) -> Array:
        scores = about_to_read(loaded(self.source))
        scores = scores if self.scale is None else self.scale.scores(scores, self.present)
        return scores if self.device is None else on_device(scores, self.device)

    def __getstate__(self) -> dict[str, Any]:
        return {name: item for name, item in vars(self).items() if name not in ("_kept", "_last", "_twin")}

    def on(self, device: str) -> "Responses":
        """These responses as tensors on the device."""
        if (twin := vars(self).get("_twin")) is None or twin.device != device:
            twin = vars(self)["_twin"] = replace(self, device=device)
        return twin

    @once
    def _kind(self) -> Array:
        """An array of the type, and on the device, of the values."""
        if self.device is None and not isinstance(self.source, LazyRows):
            return self.source
        empty = np.empty(0, self.source.dtype)
        return empty if self.device is None else on_device(empty, self.device)

    def like(self, values: np.ndarray) -> Array:
        """`values` with the type, and on the device, of the responses."""
        return like(values, self._kind)

    @once
    def mask(self) -> Array:
        """`present` as a (rows, 1) column of 0 and 1."""
        return self.like(self.present[:, None])

    @once
    def live(self) -> Array:
        """Which columns count, as (..., 1, columns) of 0 and 1."""
        if self.scale is not None:
            return shelved(self.like(self.scale.live[None]))
        xp = namespace(values := self.values)
        return xp.astype(xp.any(values != 0, axis=-2, keepdims=True), values.dtype)

    @once
    def n_live(self) -> Array:
        return namespace(self._kind).sum(self.live, axis=-1, keepdims=True)

    @once
    def power(self) -> Array:
        """The mean squared singular value, shaped (..., 1, 1); penalties are multiples of it."""
        n_present = int(self.present.sum())
        energy = sum_of_squares(self.values) if self.scale is None else n_present * self.n_live
        return energy / namespace(self._kind).clip(self.n_live, 1, n_present)

    @property
    def is_wide(self) -> bool:
        return 2 * self.width > 3 * self.n_rows

    def gram(self) -> Array:
        """X X' if the data are wide, and otherwise X' X."""
        values = self.values
        return values @ values.mT if self.is_wide else values.mT @ values

    @once
    def factors(self) -> tuple[Array, Array]:
        """X Q, and the B of Q = X' B, where Q is an orthonormal basis of the span of the rows."""
        gram = self.gram()
        dual = inverse_root(gram).mT
        return shelved((gram @ dual, dual))

    @property
    def compact(self) -> Array:
        """The values in a basis of their own rows if those are few, so that nothing columns × columns is formed."""
        return about_to_read(self.factors[0]) if self.is_wide else self.values

    def expand(self, weights: Array) -> Array:
        """Weights on the columns of `compact` as weights on the subject's own columns."""
        return self.mixed(self.factors[1] @ weights) if self.is_wide else weights

    def mixed(self, shares: Array) -> Array:
        """X' shares: mixtures of the rows, as weights on the columns."""
        return (shares.mT @ self.values).mT  # this way round, BLAS reads X in order

    def take(self, columns: np.ndarray) -> "Responses":
        """The responses in (..., p) sets of columns, which -1 pads."""
        if self.scale is None or self.size <= _KEPT:
            return Responses(gather(self.values, columns), self.present, self.labels)
        used, places = np.unique(columns, return_inverse=True)
        scale = ColumnScale(self.scale.mean[used], self.scale.spread[used])
        part = replace(self, source=np.take(about_to_read(loaded(self.source)), used, axis=1), scale=scale)
        return Responses(gather(part._standardised(), np.where(columns < 0, -1, places)), self.present, self.labels)
