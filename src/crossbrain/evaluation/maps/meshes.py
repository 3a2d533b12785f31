"""Surface meshes, and distances along them."""

import os
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from xml.parsers.expat import ExpatError

import nibabel
import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from crossbrain.align.neighbourhoods import parcellate
from crossbrain.core.errors import InputError, listing
from crossbrain.core.names import as_list
from crossbrain.io.files import existing, find_files, reading
from crossbrain.io.grids import SurfaceGrid

_FSAVERAGE5 = 10_242  # vertices; nilearn ships this mesh
_PATCH = 256  # vertices whose distances are found together
_SIDES = {"LEFT": r"CortexLeft|(^|[._-])(L|lh|[Ll]eft)[._]", "RIGHT": r"CortexRight|(^|[._-])(R|rh|[Rr]ight)[._]"}


@dataclass(frozen=True, eq=False)
class SurfaceMesh:
    """Vertices in mm, and triangles. `side` is "LEFT", "RIGHT" or unknown."""

    name: str
    points: np.ndarray
    triangles: np.ndarray
    side: str | None = None

    @cached_property
    def _edges(self) -> sparse.csr_array:
        pairs = np.sort(self.triangles[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2), axis=1)
        first, second = np.unique(pairs, axis=0).T.astype(np.int32)
        lengths = np.linalg.norm(self.points[first] - self.points[second], axis=1)
        return sparse.csr_array((lengths + 1e-9, (first, second)), shape=(len(self.points),) * 2)

    def radius_holding(self, size: int) -> float:
        """The radius of a typical disc of `size` vertices."""
        sample = np.arange(0, len(self.points), max(1, len(self.points) // 20))
        distances = np.sort(dijkstra(self._edges, directed=False, indices=sample), axis=1)
        distances = distances[:, :size]
        return float(np.median(np.max(distances, axis=1, where=np.isfinite(distances), initial=0)))

    def discs(self, vertices: np.ndarray, radius: float) -> list[np.ndarray]:
        """For each of `vertices`, the positions among them of those within `radius` along the edges, nearest first."""
        from scipy.spatial import KDTree

        position = np.full(len(self.points), -1, dtype=np.int32)
        position[vertices] = np.arange(len(vertices))
        tree, discs = KDTree(self.points), [np.arange(0)] * len(vertices)
        for patch in parcellate(self.points[vertices], _PATCH):
            # No path is shorter than the straight line, so a ball around the patch holds every path that counts.
            points = self.points[vertices[patch]]
            reach = radius + np.linalg.norm(points - points.mean(axis=0), axis=1).max()
            near = np.array(tree.query_ball_point(points.mean(axis=0), reach * 1.001, return_sorted=True))
            sources = np.searchsorted(near, vertices[patch])
            distances = dijkstra(self._edges[near][:, near], False, sources, limit=radius * (1 + 1e-6))
            distances[:, position[near] < 0] = np.inf
            for centre, line in zip(patch, distances, strict=True):
                inside = np.flatnonzero(np.isfinite(line))
                discs[centre] = position[near[inside[np.argsort(line[inside], kind="stable")]]]
        return discs


def meshes_of(grid: SurfaceGrid, used: Collection[str], mesh: Any) -> dict[str, SurfaceMesh]:
    """The mesh of each surface among the `used` structures. Files that name no side are taken in the grid's order."""
    structures = {name: size for name, size in zip(grid.structures, grid.mesh_sizes, strict=True) if size}
    if structures.keys().isdisjoint(used):
        return {}
    if mesh is None and set(structures.values()) != {_FSAVERAGE5}:
        raise InputError(
            f"Searchlights on a surface need its mesh ({listing(sorted(set(structures.values())))} vertices). Pass the "
            "midthickness surfaces, as in --mesh left.surf.gii,right.surf.gii, or decode an atlas with --regions."
        )
    given = _fsaverage5() if mesh is None or str(mesh) == "fsaverage5" else [*map(_read_mesh, _files(mesh))]
    unnamed = iter(own for own in given if own.side is None)
    found = {}
    for structure, size in structures.items():
        title = structure.removeprefix("CIFTI_STRUCTURE_")
        own = next((own for own in given if title.endswith(f"_{own.side}")), None) or next(unnamed, None)
        own = own or (given[0] if len(given) == 1 and title == "CORTEX" else None)
        if structure not in used:
            continue
        if own is None:
            raise InputError(f"There is no mesh for {title}. Give --mesh a file for each of the data's surfaces.")
        if len(own.points) != size:
            raise InputError(
                f"The mesh {own.name} has {len(own.points)} vertices, but {title} has {size}. "
                "Use the mesh that the data were sampled on."
            )
        found[structure] = own
    return found


def _files(mesh: Any) -> Sequence[Path]:
    if not all(isinstance(name, str | os.PathLike) for name in as_list(mesh)):
        raise InputError(f"mesh must name surface files, such as left.surf.gii,right.surf.gii; got {mesh!r}.")
    return [path for name in as_list(mesh) for path in find_files(os.fspath(name))]


def _read_mesh(path: Path) -> SurfaceMesh:
    """A GIFTI or FreeSurfer surface."""
    structure = ""
    with reading(path, ExpatError, nibabel.filebasedimages.ImageFileError):
        if ".gii" not in existing(path).suffixes:
            points, triangles = nibabel.freesurfer.read_geometry(path)
        else:
            image = nibabel.GiftiImage.from_filename(path)
            arrays = [image.get_arrays_from_intent(intent) for intent in ("pointset", "triangle")]
            if not all(arrays):
                raise InputError(f"{path} holds no vertices and triangles. Pass a surface, which ends in .surf.gii.")
            points, triangles = arrays[0][0].data, arrays[1][0].data
            structure = arrays[0][0].meta.get("AnatomicalStructurePrimary", "")
        if not np.isfinite(points).all() or not 0 <= triangles.min() <= triangles.max() < len(points):
            raise ValueError("its triangles do not fit its vertices")
    sides = (side for text in (structure, path.name) for side, pattern in _SIDES.items() if re.search(pattern, text))
    return SurfaceMesh(path.name, np.asarray(points, dtype=float), np.asarray(triangles, dtype=int), next(sides, None))


def _fsaverage5() -> list[SurfaceMesh]:
    """Midway between the white and the pial surface."""
    from nilearn.datasets import fetch_surf_fsaverage

    files, meshes = fetch_surf_fsaverage("fsaverage5"), []
    for side in ("left", "right"):
        white, pial = (_read_mesh(Path(files[f"{layer}_{side}"])) for layer in ("white", "pial"))
        meshes.append(SurfaceMesh("fsaverage5", (white.points + pial.points) / 2, white.triangles, side.upper()))
    return meshes
