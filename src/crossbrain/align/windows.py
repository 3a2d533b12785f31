"""Ridge regression from the columns around each small tile of columns to the tile's own."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from crossbrain.align.kernels import reciprocal, solve_ridged
from crossbrain.align.neighbourhoods import padded, parcellate
from crossbrain.core.linalg import Array, mean_eigenvalue, on_device, psd_eigh, to_numpy
from crossbrain.core.shelf import shelved
from crossbrain.core.storable import Storable

_BATCH_VALUES = 1 << 19
_TILES_IN_WINDOW = 8
_WHITENING_FLOOR = 0.3  # of the mean variance: weaker patterns are not raised any further


def gaussian_neighbours(coordinates: np.ndarray, centres: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The `size` columns nearest to each centre, with Gaussian weights that fall to a third at a typical edge."""
    from scipy.spatial import KDTree

    distances, members = KDTree(coordinates).query(centres, range(1, 1 + min(size, len(coordinates))))
    return members.astype(np.int32), np.exp(-((distances / (np.median(distances[:, -1]) or 1)) ** 2))


def smoothing_weights(coordinates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's nearest neighbours, and weights for a mean over them."""
    members, weights = gaussian_neighbours(coordinates, coordinates, 27)
    return members, (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def _solved(gram: Array, target: Array, penalty: float) -> Array:
    return solve_ridged(gram, target, penalty * mean_eigenvalue(gram))


@dataclass(frozen=True, eq=False)
class WindowMap(Storable):
    """`coefficients` are on the columns of each window or, where that is smaller, on the rows of `anchors`."""

    coefficients: np.ndarray
    anchors: np.ndarray | None


@dataclass(frozen=True, eq=False)
class Windows(Storable):
    """`tiles` (padded with -1) divide the columns. `members` are the columns around each, with the `roots` of their
    weights.
    """

    tiles: np.ndarray
    members: np.ndarray
    roots: np.ndarray

    @classmethod
    def around(cls, coordinates: np.ndarray | None, width: int, size: int, dtype: np.dtype | str) -> "Windows":
        if coordinates is None or size >= width:
            return cls(np.arange(width)[None], np.arange(width)[None], np.ones((1, width), dtype))
        tiles = parcellate(coordinates, max(1, size // _TILES_IN_WINDOW))
        members, weights = gaussian_neighbours(
            coordinates, np.array([coordinates[t].mean(axis=0) for t in tiles]), size
        )
        return cls(padded(tiles, -1), members, np.sqrt(weights).astype(dtype))

    def regress(self, x: np.ndarray, target: np.ndarray, penalty: float, device: str = "cpu") -> WindowMap:
        """Ridge regression in each window, with `penalty` times the window's mean squared singular value."""
        dual, coefficients = len(x) < self.members.shape[1], []
        for batch, near in self._batches(x, len(x), device):
            wanted = on_device(self._tiled(target, batch), device)
            gram = near @ near.mT if dual else near.mT @ near
            coefficients.append(to_numpy(_solved(gram, wanted if dual else near.mT @ wanted, penalty)))
        return WindowMap(np.concatenate(coefficients), x if dual else None)

    def predict(self, fitted: WindowMap, x: np.ndarray) -> np.ndarray:
        if fitted.anchors is None:
            return self._joined([near @ fitted.coefficients[batch] for batch, near in self._batches(x, len(x))])
        pairs = zip(*(self._batches(rows, len(x) + len(fitted.anchors)) for rows in (x, fitted.anchors)), strict=True)
        return self._joined([near @ anchors.mT @ fitted.coefficients[batch] for (batch, near), (_, anchors) in pairs])

    def forecast(
        self, x: np.ndarray, targets: Sequence[np.ndarray], penalty: float, device: str = "cpu"
    ) -> list[np.ndarray]:
        """For each target, which covers the first rows of x, what `regress` on those would `predict` for the rest."""
        n_rows, parts = len(targets[0]), []
        for batch, both in self._batches(x, len(x), device):
            near = both[:, :n_rows]
            wanted = on_device(np.concatenate([self._tiled(target, batch) for target in targets], axis=-1), device)
            if n_rows < self.members.shape[1]:
                products = both @ near.mT
                found = _solved(products[:, :n_rows], products[:, n_rows:].mT, penalty).mT @ wanted
            else:
                found = both[:, n_rows:] @ _solved(near.mT @ near, near.mT @ wanted, penalty)
            parts.append(np.split(to_numpy(found), len(targets), axis=-1))
        return [self._joined(own) for own in zip(*parts, strict=True)]

    def whitening(self, mean: np.ndarray, device: str = "cpu") -> Callable[[np.ndarray], np.ndarray]:
        """The linear map that evens out the patterns of `mean` in each window, and gives it unit variance.

        It acts on the smaller side, rows or columns, where it has full rank. On the larger side it would shrink
        what lies in the span of `mean` alone, and turn the mean of the others against the subject left out of it.
        """
        dual, cuts = len(mean) < self.members.shape[1], []
        for batch, near in self._batches(mean, len(mean), device):
            gram = near @ near.mT if dual else near.mT @ near
            unit = reciprocal(mean_eigenvalue(gram))
            squares, vectors = psd_eigh(gram * unit)
            root = (1 + squares[:, None] / _WHITENING_FLOOR) ** 0.5
            if dual:
                cuts.append((vectors * (1 - 1 / root)) @ vectors.mT)
            else:
                cut_by_square = unit / (_WHITENING_FLOOR * root * (1 + root))  # (1 − 1 / root) / squares, safe at 0
                own = on_device(self._tiled(mean, batch), device)
                cuts.append((vectors * cut_by_square) @ (vectors.mT @ (near.mT @ own)))
        cut = shelved(np.concatenate([to_numpy(part) for part in cuts]))

        def mix(rows: np.ndarray) -> np.ndarray:
            if dual:
                return rows - self._joined([cut @ self._tiled(rows, slice(None))])
            return rows - self.predict(WindowMap(cut, None), rows)

        gain = 1 / (float(np.std(mix(mean))) or 1)
        return lambda rows: gain * mix(rows)

    def _batches(self, x: np.ndarray, n_rows: int, device: str | None = None) -> Iterator[tuple[slice, Array]]:
        """The weighted (windows, rows, size) values of x, in batches sized for `n_rows`."""
        if self._is_whole:
            yield slice(None), x[None] if device is None else on_device(x[None], device)
            return
        step, by_column = max(1, _BATCH_VALUES // (n_rows * self.members.shape[1])), np.ascontiguousarray(x.T)
        for batch in (slice(start, start + step) for start in range(0, len(self.members), step)):
            near = np.take(by_column, self.members[batch], axis=0)
            near *= self.roots[batch, :, None]
            yield batch, near.mT if device is None else on_device(near, device).mT

    @property
    def _is_whole(self) -> bool:
        """Whether one window holds all columns, so that nothing need be gathered."""
        return len(self.tiles) == 1

    def _tiled(self, rows: np.ndarray, batch: slice) -> np.ndarray:
        """The (tiles, rows, size) values. Padding repeats a column, and `_joined` drops what is made of it."""
        return rows[None] if self._is_whole else np.take(rows, self.tiles[batch], axis=1).swapaxes(0, 1)

    def _joined(self, parts: Sequence[np.ndarray]) -> np.ndarray:
        if self._is_whole:
            return parts[0][0]
        by_tile, places = np.concatenate(parts).swapaxes(0, 1), np.empty(self.tiles.max() + 2, np.intp)
        places[self.tiles.ravel()] = np.arange(self.tiles.size)  # padding goes to the spare last place
        return np.take(by_tile.reshape(len(by_tile), self.tiles.size), places[:-1], axis=1)
