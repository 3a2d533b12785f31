"""Maps as images and a table for people, with `results.json` and `maps.safetensors` from which they are read back."""

import json
from dataclasses import fields
from pathlib import Path

import numpy as np
import pandas as pd
import safetensors.numpy

from crossbrain.core.checksums import check_file, file_checksum
from crossbrain.core.codec import TreeEncoder, decode
from crossbrain.core.format import read_versioned, reading_stored
from crossbrain.core.models import write_arrays
from crossbrain.core.names import subject_stems
from crossbrain.evaluation.maps.result import MapResult
from crossbrain.io.tables import write_table
from crossbrain.io.writing import write_map
from crossbrain.store.kinds import folder_of
from crossbrain.store.results import SUMMARY, write_summary

TABLE, ARRAYS = "map.tsv", "maps.safetensors"
MAP_FILES = SUMMARY, TABLE, ARRAYS

_ENCODED = ("space", "values", "subjects", "p_values", "regions")
_AS_THEY_ARE = [field.name for field in fields(MapResult) if field.name not in _ENCODED]


def write_maps(result: MapResult, folder: Path) -> None:
    write_table(result.table(), folder / TABLE)
    (folder / "subjects").mkdir()
    if result.space.geometry is None:
        own = {f"sub-{name}": values[result.places] for name, values in result.subjects.items()}
        where = result.table().drop(columns=[result.measure, "p_corrected"], errors="ignore")
        write_table(pd.concat([where, pd.DataFrame(own)], axis=1), folder / "subjects" / TABLE)
    else:
        for stem, values in _images(result).items():
            write_map(result.space, np.nan_to_num(values), folder / stem)
    encoder = TreeEncoder()
    parts = {name: getattr(result, name) for name in _ENCODED}
    tree = encoder.encode(parts | {"regions": None if result.regions is None else result.regions.tolist()})
    write_arrays(encoder.arrays, folder / ARRAYS, {"maps": json.dumps(tree)})
    summary = {
        "summary": result.summary(),
        "n_significant": None if result.p_values is None else int(result.significant[result.places].sum()),
        "peaks": json.loads(result.peaks().to_json(orient="records")),
        "subjects": list(result.subjects),
        "arrays_sha256": file_checksum(folder / ARRAYS),
    }
    write_summary(summary | {name: getattr(result, name) for name in _AS_THEY_ARE}, folder)


def load_maps(path: str | Path) -> MapResult:
    """Read the maps that `cb.save`, `crossbrain searchlight` or `crossbrain isc` wrote to the folder `path`."""
    folder = folder_of("map", path)
    with reading_stored("map", folder):
        summary = read_versioned(folder / SUMMARY)
        check_file(folder / ARRAYS, summary["arrays_sha256"])
        with safetensors.safe_open(folder / ARRAYS, "numpy") as file:
            tree = json.loads(file.metadata()["maps"])
        parts = decode(tree, safetensors.numpy.load_file(folder / ARRAYS))
        parts["regions"] = parts["regions"] and np.array(parts["regions"], dtype=object)
        return MapResult(**parts, **{name: summary[name] for name in _AS_THEY_ARE})


def _images(result: MapResult) -> dict[str, np.ndarray]:
    """An image is 0 outside the map, so p-values are written as −log₁₀ p, for which that means no evidence."""
    images = {result.measure: result.values}
    if result.p_values is not None:
        images["neg_log10_p_corrected"] = np.abs(np.log10(result.p_values))
        images[f"{result.measure}_significant"] = np.where(result.significant, result.values, 0)
    stems = subject_stems(result.subjects)
    return images | {f"subjects/{stems[name]}_{result.measure}": own for name, own in result.subjects.items()}
