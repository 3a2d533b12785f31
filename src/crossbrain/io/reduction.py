"""From an image to region means or masked values, a few scans at a time."""

from functools import cached_property

import numpy as np

from crossbrain.core.checksums import parts_checksum
from crossbrain.core.errors import InputError
from crossbrain.core.recording import Recording
from crossbrain.io.cache import Cache
from crossbrain.io.formats.source import Source
from crossbrain.io.grids import Grid, Regions, VolumeGrid


class Reduction:
    """How images on `grid` become the columns of `regions`, whose own grid may differ."""

    def __init__(self, regions: Regions, grid: Grid, smooth: float | None = None) -> None:
        self._regions, self._grid, self._smooth = regions, grid, smooth
        if smooth and not isinstance(grid, VolumeGrid):
            raise InputError("--smooth is for volumes. Smooth surfaces on their mesh, with wb_command.")
        if regions.grid.kind != grid.kind:
            raise InputError(
                f"The atlas or mask is for a {regions.grid.kind}, but the data are on a {grid.kind}. "
                "Use NIfTI with volumes, and CIFTI or GIFTI with surfaces."
            )
        for some in (regions.locations[:: 1 + len(regions.locations) // 200], regions.locations):
            if (grid.locate(regions.grid, some) >= 0).any():
                return
        raise InputError("The atlas or mask lies wholly outside the image. Check that both are in the same space.")

    @cached_property
    def _plan(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The image's locations sorted by column, where each column's begin, and the columns that have any."""
        regions, grid = self._regions, self._grid
        if regions.averaged:
            locations, column = resampled(regions, grid)
        else:
            found = grid.locate(regions.grid, regions.locations)
            locations, column = found[found >= 0], regions.column[found >= 0]
        order = np.argsort(column, kind="stable")
        present, starts = np.unique(column[order], return_index=True)
        return locations[order], starts, present

    @cached_property
    def key(self) -> str:
        regions = self._regions
        where = self._grid.key, regions.grid.key, regions.locations, regions.column
        return parts_checksum(*where, regions.size, regions.averaged, self._smooth or 0)

    def is_slow(self, source: Source) -> bool:
        return source.packed or bool(self._smooth)

    def apply(self, source: Source) -> np.ndarray:
        """Scans × columns. A column that the image does not reach is NaN."""
        locations, starts, present = self._plan
        reduced = np.empty((source.n_scans, self._regions.size), dtype=np.float32)
        if len(present) < self._regions.size:
            reduced.fill(np.nan)
        if not len(present):
            return reduced
        columns = slice(None) if len(present) == self._regions.size else present
        done = 0
        for chunk in source.chunks():
            chunk = self._smoothed(chunk) if self._smooth else chunk
            # `take` is the quicker on whole scans, but would first copy a chunk stored place by place, as in CIFTI.
            values = chunk.take(locations, axis=1) if chunk.flags.c_contiguous else chunk[:, locations]
            reduced[done : done + len(chunk), columns] = _means(values, starts) if self._regions.averaged else values
            done += len(chunk)
        if self._regions.averaged:  # pipelines fill what lay outside the field of view with zeros
            reduced[:, ~reduced.any(axis=0)] = np.nan
        return reduced

    def _smoothed(self, chunk: np.ndarray) -> np.ndarray:
        from nilearn.image import smooth_img

        finite = np.isfinite(chunk)
        image = smooth_img(self._grid.image(np.where(finite, chunk, 0).astype(np.float32)), self._smooth)
        return np.where(finite, np.asarray(image.dataobj).reshape(-1, len(chunk), order="F").T, np.nan)


def resampled(regions: Regions, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """The locations of `grid` that lie in a region, by nearest neighbour, and the column of each."""
    column_at = regions.column_by_location()
    blocks = np.array_split(np.arange(grid.size), 1 + grid.size // 2**17)
    column = np.concatenate([column_at[regions.grid.locate(grid, block)] for block in blocks])
    return np.flatnonzero(column >= 0), column[column >= 0]


def _means(values: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The mean of the finite values in each stretch of columns."""
    with np.errstate(invalid="ignore"):
        sums = np.add.reduceat(values, starts, axis=1, dtype=np.float64)
        if np.isfinite(sums).all():
            return sums / np.diff(starts, append=values.shape[1])
        finite = np.isfinite(values)
        sums = np.add.reduceat(np.where(finite, values, 0), starts, axis=1, dtype=np.float64)
        return sums / np.add.reduceat(finite, starts, axis=1, dtype=np.intp)


class FileRecording(Recording):
    """A file's values, reduced if it is an image. `kept` marks the scans to keep; the file may hold those alone."""

    def __init__(self, source: Source, reduction: Reduction | None, cache: Cache, kept: np.ndarray | None) -> None:
        self.name, self.n_scans = source.name, source.n_scans if kept is None else len(kept)
        self.source, self._reduction, self._cache, self._kept = source, reduction, cache, kept

    def kept_scans(self) -> np.ndarray:
        return np.arange(self.n_scans) if self._kept is None else np.flatnonzero(self._kept)

    def read(self) -> np.ndarray:
        source, reduction = self.source, self._reduction
        if reduction is None:
            values = source.whole()
        elif reduction.is_slow(source) or self._cache.limit is None:
            values = self._cache.fetch(source.files, reduction.key, lambda: reduction.apply(source))
        else:
            values = reduction.apply(source)
        if len(values) != source.n_scans or (reduction is None and values.shape[1] != source.width):
            raise InputError(f"{self.name} has changed since the study was loaded. Load the study again.")
        return values if self._kept is None or len(values) < self.n_scans else values[self._kept]
