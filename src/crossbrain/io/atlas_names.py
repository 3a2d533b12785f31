"""The names of an atlas's regions, from the tables that come with atlases."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

from crossbrain.core.errors import InputError, listing
from crossbrain.core.names import is_whole_number
from crossbrain.io.files import existing, reading, stem
from crossbrain.io.tables import folded, is_number, names, read_records

_ENDINGS = (".tsv", ".csv", ".txt", ".lut", ".xml")
_CODE_COLUMNS = ("voxel_value", "index", "code", "value", "id")
_NAME_COLUMNS = ("name", "label", "region")


def read_names(path: Path, codes: Sequence[int]) -> dict[int, str]:
    """The name of each code, from XML or from a table with a column of codes and one of names."""
    named = _from_xml(path) if path.suffix.lower() == ".xml" else _from_table(path, codes)
    if missing := [code for code in codes if code not in named]:
        raise InputError(f"{path} has no name for the atlas's codes {listing(missing, 5)}. It needs codes and names.")
    return named


def names_beside(atlas: Path, codes: Sequence[int]) -> dict[int, str]:
    """The names in a neighbouring table that is named after the atlas, or `labels`, and that has all the codes."""
    parts = set(stem(atlas).lower().split("_"))
    tables = [path for path in sorted(atlas.parent.iterdir()) if path.suffix.lower() in _ENDINGS]
    words = {path: set(path.name.lower().split(".")[0].split("_")) - {"labels"} for path in tables}
    for path in sorted((path for path in tables if words[path] <= parts), key=lambda path: -len(words[path])):
        with suppress(InputError):
            named = read_names(path, codes)
            if words[path] or set(named) - {0} == set(codes):  # a bare `labels` may be another atlas's
                return named
    return {}


def _from_xml(path: Path) -> dict[int, str]:
    with reading(path, ElementTree.ParseError, LookupError):
        root = ElementTree.parse(existing(path)).getroot()
        # FSL numbers the maps of a probabilistic atlas from 0, and its regions in the maximum map from 1.
        shift = int(root.findtext("header/type", "").lower().startswith("probabili"))
        return {
            int(label.get("index") or label.findtext("index", "")) + shift: (
                label.findtext("name") or label.text or ""
            ).strip()
            for label in root.iter("label")
        }


def _from_table(path: Path, codes: Sequence[int]) -> dict[int, str]:
    _, records = read_records(path, _CODE_COLUMNS + _NAME_COLUMNS)
    rows = [cells for _, cells in records if cells and not cells[0].startswith("#")]
    rows = [cells for cells in (cells[0].split() if len(cells) == 1 else cells for cells in rows) if len(cells) > 1]
    header = list(map(folded, rows.pop(0))) if rows and not any(map(str.isdecimal, rows[0])) else []
    columns = [names(column) for column in zip(*rows, strict=False)]

    def ranked(preferred: Sequence[str]) -> list[list[str | None]]:
        first = [header.index(name) for name in preferred if name in header[: len(columns)]]
        return [columns[index] for index in [*first, *range(len(columns))]]

    wanted = set(map(str, codes))
    coded = next((cells for cells in ranked(_CODE_COLUMNS) if wanted <= set(cells)), columns[0] if columns else [])
    titles = next((cells for cells in ranked(_NAME_COLUMNS) if not all(is_number(str(cell)) for cell in cells)), [])
    return {
        int(str(code)): str(title) for code, title in zip(coded, titles, strict=False) if is_whole_number(str(code))
    }
