"""Atlases and masks, from files or by name."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from crossbrain.core.errors import InputError, listing
from crossbrain.core.space import Space
from crossbrain.io.atlas_names import names_beside, read_names
from crossbrain.io.formats import open_source
from crossbrain.io.formats.source import Source
from crossbrain.io.grids import Grid, Regions

_NAMED: dict[str, tuple[str, dict[str, object]]] = {
    "aal": ("fetch_atlas_aal", {"version": "SPM12"}),
    "destrieux": ("fetch_atlas_destrieux_2009", {}),
    "harvard_oxford": ("fetch_atlas_harvard_oxford", {"atlas_name": "cort-maxprob-thr25-2mm"}),
    **{f"yeo{n}": ("fetch_atlas_yeo_2011", {"n_networks": n, "thickness": "thick"}) for n in (7, 17)},
    **{f"schaefer{n}": ("fetch_atlas_schaefer_2018", {"n_rois": n, "resolution_mm": 2}) for n in range(100, 1001, 100)},
}
_BACKGROUND = ("???", "unknown", "background")


def fetch_atlas(name: str) -> tuple[Path, dict[int, str]]:
    """The file and the region names of an atlas that nilearn downloads and keeps."""
    from nilearn import datasets

    key = name.lower().replace("-", "_")
    if key not in _NAMED:
        raise InputError(f"The atlas {name!r} is no file, nor one of these names: {listing(_NAMED, 20)}.")
    fetcher, options = _NAMED[key]
    try:
        atlas = getattr(datasets, fetcher)(**options, verbose=0)
    except (OSError, ValueError) as error:
        raise InputError(
            f"The atlas {name!r} could not be downloaded ({error}). Fetch it elsewhere, and pass its file."
        ) from error
    path = Path(atlas.get("filename") or atlas["maps"])
    return path, dict(zip(map(int, atlas["lut"]["index"]), map(str, atlas["lut"]["name"]), strict=True))


def read_atlas(files: tuple[Path, ...], names: Path | Mapping[int, str] | None = None) -> Space:
    """A column for each code, in rising order. Two GIFTI hemispheres may use the same codes for their own regions."""
    source = open_source(files)
    grid, values = _first_map(source, "an atlas")
    codes = values if values.dtype.kind in "iu" else np.rint(values).astype(np.int64)
    if codes is not values and np.abs(values - codes).max() > 0.01:
        raise InputError(
            f"{source.name} holds fractions, so it is no atlas of region codes. "
            "If it was resampled, do that by nearest neighbour; if it holds probabilities, use its maximum map."
        )
    hemispheres = [open_source((path,)) for path in source.files] if len(files) > 1 else [source]
    locations, column, titles, sides = [], [], list[str](), list[str]()
    start = 0
    for side, part in zip("LR", hemispheres, strict=False):
        own = codes[start : start + part.width]
        labelled = np.flatnonzero(own > 0)
        ranks, distinct = pd.factorize(own[labelled].astype(np.int64), sort=True)
        present = distinct.tolist()
        named = read_names(names, present) if isinstance(names, Path) else names or part.labels
        named = named or names_beside(part.files[0], present)
        present = [code for code in present if named.get(code, "").lower() not in _BACKGROUND]
        inside = np.isin(distinct, present)[ranks]
        locations.append(start + labelled[inside])
        column.append(len(titles) + np.searchsorted(present, distinct)[ranks[inside]])
        titles += [named.get(code) or str(code) for code in present]
        sides += [side if len(hemispheres) > 1 else str(code) for code in present]
        start += part.width
    if not titles:
        raise InputError(f"{source.name} has no regions: all its values are zero.")
    counts = Counter(titles)
    titles = [f"{title}_{side}" if counts[title] > 1 else title for title, side in zip(titles, sides, strict=True)]
    return space_of(Regions(grid, np.concatenate(locations), np.concatenate(column), len(titles), True), titles)


def read_mask(files: tuple[Path, ...]) -> Regions:
    """The locations that are not zero."""
    source = open_source(files)
    grid, values = _first_map(source, "a mask")
    if not values.any():
        raise InputError(f"The mask {source.name} is empty: all its values are zero.")
    return Regions.of_each(grid, np.flatnonzero(values))


def space_of(regions: Regions, names: Sequence[str] | None = None) -> Space:
    return Space(regions.size, names or regions.grid.names(regions.locations), regions.centres(), regions)


def is_atlas_name(atlas: str) -> bool:
    return bool(re.fullmatch(r"[\w-]+", atlas))


def _first_map(source: Source, what: str) -> tuple[Grid, np.ndarray]:
    if source.grid is None:
        raise InputError(f"{source.name} cannot be {what}: that is a NIfTI, dense CIFTI or GIFTI image.")
    if source.n_scans > 1 and not source.labels:
        raise InputError(f"{source.name} holds {source.n_scans} maps, but {what} is one. Pass a single map.")
    return source.grid, np.nan_to_num(next(source.chunks())[0], nan=0, posinf=0, neginf=0)
