"""The sets of columns that a map decodes: spheres, discs on a surface, or regions."""

import os
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from crossbrain.align.neighbourhoods import radius_holding
from crossbrain.core.errors import InputError, check_number, listing
from crossbrain.core.resources import require_memory
from crossbrain.core.space import Space
from crossbrain.evaluation.maps.meshes import meshes_of
from crossbrain.io.grids import Regions, SurfaceGrid
from crossbrain.io.regions import named_regions

_USUAL_SIZES = 7, 50  # columns in a searchlight of the default radius: a tenth of all, within these bounds
_MEMBERS_AT_ONCE = 200_000


@dataclass(frozen=True, eq=False)
class Places:
    """`members[i]` are the columns of place i, and `of_column` the place whose value each column shows, or -1.

    Regions have `names`. A searchlight's members are in the order of their distance from its centre.
    `coordinates` are those of the columns, where only a mesh can tell them.
    """

    members: list[np.ndarray]
    of_column: np.ndarray
    description: str
    names: list[str] | None = None
    coordinates: np.ndarray | None = None

    @property
    def usual_size(self) -> int:
        return int(np.median([len(columns) for columns in self.members]))

    def by_column(self, values: np.ndarray) -> np.ndarray:
        """Values of places, along the last axis, as values of columns."""
        return np.where(self.of_column >= 0, values[..., self.of_column], np.nan)

    def region_of_each_column(self) -> np.ndarray | None:
        return None if self.names is None else np.array([*self.names, None], dtype=object)[self.of_column]


def find_places(space: Space, radius: float | None, mesh: Any, regions: Any) -> Places:
    """Regions if they are given, else a searchlight around each column; columns that are regions stand alone."""
    if radius is not None:
        check_number("radius (in mm)", radius, 0, above=True)
    if regions is not None:
        if radius is not None or mesh is not None:
            raise InputError("A radius and a mesh describe searchlights. Leave them out, or leave out --regions.")
        return _regions(space, regions)
    geometry = space.geometry if isinstance(space.geometry, Regions) else None
    averaged = geometry is not None and geometry.averaged
    if geometry is not None and isinstance(geometry.grid, SurfaceGrid) and not averaged:
        return _on_structures(geometry, geometry.grid, radius, mesh)
    if mesh is not None:
        raise InputError("A mesh is for vertices read from GIFTI or CIFTI files, and these columns are not. Omit it.")
    if radius is None and (averaged or (space.coordinates is None and space.names is not None)):
        alone = "Each column was taken alone; for the patterns within regions, read voxels and pass --regions."
        return Places(list(np.arange(space.size)[:, None]), np.arange(space.size), alone, [*(space.names or ())])
    if space.coordinates is None:
        raise InputError(
            "Searchlights need to know where the columns are. Read images, give coordinates (x, y and z in a "
            "manifest's columns table), or give each column's region as regions=."
        )
    placed = np.flatnonzero(np.isfinite(space.coordinates).all(axis=1))
    if not len(placed):
        raise InputError("No column has finite coordinates. Mend them.")
    radius = radius or radius_holding(space.coordinates[placed], _usual_size(len(placed)))
    members = [placed.astype(np.int32)[inside] for inside in _spheres(space.coordinates[placed], radius)]
    return _searchlights(members, placed, space.size, f"spheres of radius {radius:.3g} mm")


def _usual_size(n_columns: int) -> int:
    return int(np.clip(n_columns // 10, *_USUAL_SIZES))


def _searchlights(members: list[np.ndarray], centres: np.ndarray, n_columns: int, shape: str) -> Places:
    of_column = np.full(n_columns, -1)
    of_column[centres] = np.arange(len(centres))
    sizes = [len(columns) for columns in members]
    return Places(members, of_column, f"Searchlights were {shape}, with a median of {int(np.median(sizes))} columns.")


def _spheres(points: np.ndarray, radius: float) -> list[np.ndarray]:
    from scipy.spatial import KDTree

    tree, reach, spheres = KDTree(points), radius * (1 + 1e-6), list[np.ndarray]()
    held = tree.query_ball_point(points[:: 1 + len(points) // 200], reach, return_length=True)
    require_memory(8 * held.mean() * len(points), f"Listing spheres of {radius:g} mm", "Use a smaller radius.")
    step = max(1, _MEMBERS_AT_ONCE // held.max())
    for start in range(0, len(points), step):
        pairs = KDTree(points[start : start + step]).sparse_distance_matrix(tree, reach, output_type="ndarray")
        nearest_first = pairs["j"][np.argsort(pairs["i"] * (2 * reach + 1) + pairs["v"])].astype(np.int32)
        spheres += np.split(nearest_first, np.cumsum(np.bincount(pairs["i"]))[:-1])
    return spheres


def _on_structures(geometry: Regions, grid: SurfaceGrid, radius: float | None, mesh: Any) -> Places:
    """Each structure has searchlights of its own: discs on a mesh, or spheres among its voxels."""
    locations = geometry.locations[np.argsort(geometry.column)]
    part = np.repeat(np.arange(len(grid.members)), [len(members) for members in grid.members])[locations]
    within = np.concatenate(grid.members)[locations]
    columns = {grid.structures[index]: np.flatnonzero(part == index).astype(np.int32) for index in np.unique(part)}
    meshes = meshes_of(grid, columns, mesh)
    points = np.empty((geometry.size, 3))
    for name, own in columns.items():
        if name in meshes:
            points[own] = meshes[name].points[within[own]]
        elif grid.volume is not None:
            points[own] = grid.volume.coordinates(within[own])
    if radius is None:
        radii = [own.radius_holding(_usual_size(geometry.size)) for own in meshes.values()]
        radius = float(np.mean(radii or radius_holding(points, _usual_size(geometry.size))))
    members = []
    for name, own in columns.items():
        found = meshes[name].discs(within[own], radius) if name in meshes else _spheres(points[own], radius)
        members += [own[inside] for inside in found]
    shapes = [f"discs along the mesh ({listing(dict.fromkeys(own.name for own in meshes.values()))})"] * bool(meshes)
    shapes += ["spheres within each structure"] * (len(meshes) < len(columns))
    shape = f"{' and '.join(shapes)}, of radius {radius:.3g} mm"
    places = _searchlights(members, np.concatenate(list(columns.values())), geometry.size, shape)
    return replace(places, coordinates=points)


def _regions(space: Space, regions: Any) -> Places:
    if isinstance(regions, str | os.PathLike):
        codes, names = named_regions(space, regions)
    elif np.shape(regions) == (space.size,):
        codes, names = pd.factorize(np.asarray(regions, dtype=object))
    else:
        raise InputError(f"regions must be an atlas, or a name for each of {space.size} columns (None for no region).")
    inside = np.flatnonzero(codes >= 0)
    if not len(inside):
        raise InputError("No column has a region. Give regions a name for each column that is to be decoded.")
    present, sizes = np.unique(codes[inside], return_counts=True)
    members = np.split(inside[np.argsort(codes[inside], kind="stable")], np.cumsum(sizes)[:-1])
    description = f"{len(present)} regions of {sizes.min()} to {sizes.max()} columns were each taken on their own."
    of_column = np.where(codes >= 0, np.searchsorted(present, codes), -1)
    return Places(members, of_column, description, [str(names[code]) for code in present])
