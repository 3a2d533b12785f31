"""Ways to look at the columns of a space: through a volume, at a surface, or in a row."""

from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from matplotlib.path import Path

from crossbrain.core.space import Space
from crossbrain.core.thinning import evenly_spaced
from crossbrain.io.grids import Regions, SurfaceGrid

# nilearn's name of each view, the axes that it shows, and what lies at its left and right.
_PLANES = {"x": ([1, 2], "back – front"), "y": ([0, 2], "left – right"), "z": ([0, 1], "left – right")}
_MNI = np.array([[-78.0, -112, -76], [78, 80, 88]])
_FROM_EDGE = np.array([[30, 30, 56], [30, 36, 30]])  # mm, at most, from that box to a whole brain's regions
_FSAVERAGE = (642, 2562, 10242, 40962, 163842)  # each mesh begins with the vertices of the one before
_DESCRIPTIONS = {
    "dots": "Each dot is a region, at its centre.",
    "surface": "The surface is fsaverage, inflated; subcortical values are not drawn.",
    "row": "The columns have no known places, so they are drawn in their order; of many, only some show.",
}
_MOST_DOTS = 1200
_MOST_PIXELS = 200  # along an axis
_MOST_IN_ROW = 300
_MOST_IN_TABLE = 120  # columns in a row
_MOST_NAMED = 45  # columns in a row


@dataclass(frozen=True, eq=False)
class View:
    """A picture of `size` mm, in which mark i shows `columns[i]`.

    Marks are dots at `places`, or else `pixels` of an image of `shape`, whose first row is at the bottom.
    `backdrop` is the pixels of tissue that has no column. `legend` says what lies along the width, and
    `ticks` are names at shares of it. `slices` numbers the depth of each voxel.
    """

    size: np.ndarray
    columns: np.ndarray
    places: np.ndarray | None = None
    pixels: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    shape: tuple[int, int] = (0, 0)
    backdrop: np.ndarray | None = None
    outline: Path | None = None
    legend: str = ""
    ticks: tuple[tuple[float, str], ...] = ()
    is_row: bool = False
    slices: np.ndarray | None = None

    def image(self, values: np.ndarray, signed: bool) -> np.ndarray:
        """For each pixel the highest of the values behind it; if `signed`, the one farthest from zero."""
        high = np.full(self.shape[0] * self.shape[1], np.nan)
        low = high.copy()
        np.fmax.at(high, self.pixels, values[self.columns])
        if signed:
            np.fmin.at(low, self.pixels, values[self.columns])
        return np.where(-low > high, low, high).reshape(self.shape)


class Views(NamedTuple):
    """`kind` is "dots", "voxels", "surface" or "row". `locator` shows a small region within the whole brain."""

    kind: str
    views: list[View]
    locator: tuple[View, ...] = ()

    def for_tables(self) -> "Views":
        """One small picture. Of a region it is the fullest slice, in which maps that are alike also look alike."""
        if self.kind in ("dots", "surface"):
            return Views(self.kind, self.views[-1:] if self.kind == "dots" else self.views[::2])
        view = max(self.views[::-1], key=lambda own: np.count_nonzero(np.bincount(own.pixels)))
        if view.outline is not None:
            return Views(self.kind, [view])
        if view.slices is None:  # a row, of which evenly spaced columns are drawn
            kept = evenly_spaced(view.columns, _MOST_IN_TABLE)
            return Views("row", [replace(view, columns=kept, pixels=np.arange(len(kept)), shape=(1, len(kept)))])
        kept = np.flatnonzero(view.slices == np.bincount(view.slices).argmax())
        return Views(self.kind, [replace(view, columns=view.columns[kept], pixels=view.pixels[kept], slices=None)])

    def describe(self) -> str:
        view = self.views[0]
        if self.kind == "voxels":
            flat = view.slices is None or not view.slices.any()
            how = "One slice is drawn." if flat else "Each pixel shows the strongest value along its line of sight."
        else:
            how = _DESCRIPTIONS[self.kind]
        return how + " The outline is the MNI template's." * bool(self.locator or view.outline is not None)


def views_of(space: Space, template: str | None = None) -> Views:
    """The best way to draw this space. `template` is its name in the study, such as T1w, where that is known."""
    regions = space.geometry if isinstance(space.geometry, Regions) else None
    mesh = regions.grid if regions and isinstance(regions.grid, SurfaceGrid) else None
    if regions and mesh and _is_fsaverage(mesh, template):
        return Views("surface", _surface_views(regions, mesh))
    if space.coordinates is not None and np.isfinite(space.coordinates).all(axis=1).any():
        steps = _lattice(space.coordinates)
        few = space.size <= _MOST_DOTS and mesh is None
        return projections(space.coordinates, template, few and (steps is None or bool(regions and regions.averaged)))
    return Views("row", [_row(space, regions, mesh)])


def projections(coordinates: np.ndarray, template: str | None, dots: bool) -> Views:
    """From the side, the back and above, but for views in which a single slice would be a line."""
    columns = np.flatnonzero(np.isfinite(coordinates).all(axis=1))
    points = coordinates[columns]
    low, high = points.min(axis=0), points.max(axis=0)
    in_mm = (points < 0).any() or (points % 1).any()  # voxel indices have no left and right
    # A small region could lie anywhere, so only the name of its space can put it into the template.
    fills = (np.abs([low, high] - _MNI) < _FROM_EDGE).all() and _is_within(points)
    is_mni = fills if template is None else "mni" in template.lower() and _is_within(points)
    whole = is_mni and (dots or bool((high - low > 0.45 * (_MNI[1] - _MNI[0])).all()))
    steps = np.full(3, max((high - low).max() / 8, 1e-3)) if dots else _pixel_sizes(points)

    def plane(name: str, outlined: bool) -> View:
        axes, legend = _PLANES[name]
        step, (first, last) = steps[axes], (low[axes], high[axes])
        if outlined:  # whole pixels are added, so that voxels stay in the middle of theirs
            first = first - np.round(np.maximum(first - _MNI[0, axes] - step / 2, 0) / step) * step
            last = np.maximum(last, _MNI[1, axes] - step / 2)
        counts = np.round((last - first) / step).astype(int) + 1
        size = last - first + step if dots else counts * step
        outline = Path(_outline(name).vertices - first + step / 2, _outline(name).codes) if outlined else None
        view = View(size, columns, outline=outline, legend=legend if in_mm else "")
        if dots:
            return replace(view, places=points[:, axes] - first + step / 2)
        across, up = np.round((points[:, axes] - first) / step).astype(int).T
        slices = np.round((points - low) / steps).astype(int)[:, "xyz".index(name)]
        return replace(view, pixels=up * counts[0] + across, shape=(counts[1], counts[0]), slices=slices)

    names = [name for name, (axes, _) in _PLANES.items() if (high - low > steps / 2)[axes].all()]
    names = list(_PLANES) if whole else names or ["y" if high[2] > low[2] else "z"]
    locator = tuple(plane(name, True) for name in _PLANES) if is_mni and not whole else ()
    return Views("dots" if dots else "voxels", [plane(name, whole) for name in names], locator)


def _is_within(points: np.ndarray) -> bool:
    return bool(((points > _MNI[0]) & (points < _MNI[1])).all(axis=1).mean() > 0.97)


def _lattice(points: np.ndarray) -> np.ndarray | None:
    """The steps along each axis, if the points lie on an upright lattice and fill a fair part of it."""
    levels = [np.unique(np.round(axis[np.isfinite(axis)], 2)) for axis in points.T]
    gaps = [np.diff(own) for own in levels if len(own) > 1]
    if not gaps or np.prod([float(len(own)) for own in levels]) > 40 * len(points) or len(points) < 9:
        return None
    if any(np.median(own) > 1.1 * own.min() for own in gaps):
        return None
    return np.array([np.median(np.diff(own)) if len(own) > 1 else gaps[0].min() for own in levels])


def _pixel_sizes(points: np.ndarray) -> np.ndarray:
    steps = _lattice(points)
    if steps is None:
        from scipy.spatial import KDTree

        sample = evenly_spaced(points, 500)
        spacing = np.median(KDTree(points, balanced_tree=False).query(sample, [2])[0])
        steps = np.full(3, 1.3 * spacing if 0 < spacing < np.inf else 1.0)
    return steps * np.maximum(np.ceil(np.ptp(points, axis=0) / steps / _MOST_PIXELS), 1)


@cache
def _outline(name: str) -> Path:
    """The main lines of nilearn's glass brain as one path, in mm; it draws them as hundreds of patches."""
    from matplotlib.figure import Figure
    from nilearn.plotting.displays import GlassBrainAxes

    axes: Any = Figure().add_axes((0, 0, 1, 1))
    patches: list = []
    axes.add_patch = patches.append  # only their paths are wanted, and adding each would take a second in all
    GlassBrainAxes(axes, name, None)
    black = [patch for patch in patches if not any(patch.get_edgecolor()[:3])]
    return Path.make_compound_path(*(p.get_path().transformed(p.get_transform() - axes.transData) for p in black))


def _is_fsaverage(mesh: SurfaceGrid, template: str | None) -> bool:
    cortex = [size for name, size in zip(mesh.structures, mesh.mesh_sizes, strict=True) if _hemisphere(name)]
    return bool(cortex) and set(cortex) <= set(_FSAVERAGE) and (template or "fsaverage").startswith("fsaverage")


def _hemisphere(structure: str) -> str | None:
    return {"CIFTI_STRUCTURE_CORTEX_LEFT": "left", "CIFTI_STRUCTURE_CORTEX_RIGHT": "right"}.get(structure)


def _surface_views(regions: Regions, mesh: SurfaceGrid) -> list[View]:
    """Each hemisphere from outside and from inside."""
    by_part = np.split(regions.column_by_location()[:-1], np.cumsum([len(own) for own in mesh.members])[:-1])
    views = []
    for structure, members, size, found in zip(mesh.structures, mesh.members, mesh.mesh_sizes, by_part, strict=True):
        if side := _hemisphere(structure):
            column = np.full(size, -1)
            column[members] = found
            for face in ("lateral", "medial"):
                extent, shape, pixels, vertices = _seen(side, (side == "left") == (face == "lateral"), size)
                shown = column[vertices] >= 0
                view = View(extent, column[vertices][shown], None, pixels[shown], shape, pixels)
                views.append(replace(view, legend=f"{side} {face}"))
    return views


@cache
def _seen(side: str, from_left: bool, size: int) -> tuple[np.ndarray, tuple[int, int], np.ndarray, np.ndarray]:
    """The size and shape of a picture of the inflated hemisphere, its pixels, and the vertex at each."""
    from nilearn.datasets import load_fsaverage
    from scipy.spatial import KDTree

    points = load_fsaverage("fsaverage5")["inflated"].parts[side].coordinates.astype(float)
    towards = -1 if from_left else 1
    flat, depth = points[:, 1:] * (towards, 1), points[:, 0] * towards
    flat -= flat.min(axis=0)
    extent = flat.max(axis=0)
    counts = np.round(extent / extent[0] * _MOST_PIXELS).astype(int)
    centres = (np.indices(counts[::-1]).reshape(2, -1).T[:, ::-1] + 0.5) * extent / counts
    distances, near = KDTree(flat).query(centres, 12)
    in_front = depth[near] > depth[near].max(axis=1, keepdims=True) - 12
    pixels = np.flatnonzero(distances[:, 0] < 2.2)
    vertices = near[pixels, in_front[pixels].argmax(axis=1)]
    if size < len(points):
        vertices = KDTree(points[:size]).query(points[vertices])[1]
    return extent, (counts[1], counts[0]), pixels, vertices


def _row(space: Space, regions: Regions | None, mesh: SurfaceGrid | None) -> View:
    width, columns = min(space.size, _MOST_IN_ROW), np.arange(space.size)
    if regions and mesh and not regions.averaged:
        part = np.searchsorted(np.cumsum([len(own) for own in mesh.members]), regions.locations, "right")
        titles = [name.removeprefix("CIFTI_STRUCTURE_").replace("_", " ").lower() for name in mesh.structures]
        large = np.flatnonzero(np.bincount(part) > space.size / 25)
        ticks = [(regions.column[part == index].mean() / space.size, titles[index]) for index in large]
    else:
        ticks = [
            ((n + 0.5) / space.size, name) for n, name in enumerate(space.names or ()) if space.size <= _MOST_NAMED
        ]
    view = View(np.array([30.0, 1]), columns, None, columns * width // space.size, (1, width), is_row=True)
    return replace(view, ticks=tuple(ticks), legend="" if ticks else "columns, first to last")
