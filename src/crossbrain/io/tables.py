"""Text tables, read as spreadsheets save them and written so that spreadsheets run nothing in them."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from crossbrain.core.errors import InputError, listing
from crossbrain.core.names import plain
from crossbrain.core.paths import as_path
from crossbrain.io.files import check_bytes, existing, reading

_MISSING = frozenset({"", "n/a", "N/A", "NA", "NaN", "nan", "NAN", "#N/A", "NULL"})
_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2},[0-9]{3}")
_FORMULA = ("=", "+", "-", "@")
_BLANK = '\t,; "\n'
_TITLE_LINES = 20
_LARGEST_TABLE = 2**28  # bytes; a table of a run's values is read line by line, and may be larger
_LONGEST_LINE = 2**24  # characters
_SYNONYMS = {"sub": "subject", "participant": "subject", "participant_id": "subject", "subject_id": "subject"}


@dataclass(frozen=True)
class Table:
    """Columns of text, with None where a cell is empty or `n/a`. `lines` are the rows' line numbers in the file."""

    path: Path
    delimiter: str
    lines: list[int]
    columns: dict[str, list[Any]]

    @classmethod
    def read(cls, path: Path, expected: Collection[str] = ()) -> "Table":
        """Columns among `expected` get that spelling whatever their capitals, and tell the header from a title."""
        check_bytes(path, _LARGEST_TABLE)
        delimiter, records = read_records(path, expected)
        _, header = next(records)
        names = [folded(name) if folded(name) in expected else _unguarded(name) for name in header]
        if repeated := [name for name, count in Counter(filter(None, names)).items() if count > 1]:
            raise InputError(f"{path} has more than one column named {listing(repeated)}. Rename or remove one.")
        lines, rows = [], []
        for line, cells in records:
            if any(cells[len(names) :]):
                raise InputError(f"{path}, line {line}: {len(cells)} cells under {len(names)} column names.")
            if cells != header or len(header) == 1:  # tables joined end to end repeat their header
                lines.append(line)
                rows.append(cells + [""] * (len(names) - len(cells)))
        columns = {
            name: [None if row[index] in _MISSING else _unguarded(row[index]) for row in rows]
            for index, name in enumerate(names)
            if name
        }
        return cls(path, delimiter, lines, columns)

    def find(self, name: str) -> list[Any] | None:
        """The column of this name, whatever its capitals."""
        alike = (cells for column, cells in self.columns.items() if folded(column) == folded(name))
        return self.columns[name] if name in self.columns else next(alike, None)

    def require(self, *names: str) -> None:
        if missing := [name for name in names if name not in self.columns]:
            found = listing(self.columns) or "none"
            raise InputError(f"{self.path} needs the column {' and '.join(missing)}. Its columns are: {found}.")

    def numbers(self, name: str) -> np.ndarray:
        return to_floats(self.columns[name], self.delimiter, self.path, self.lines, [name] * len(self.lines))


def read_table(path: str | Path, expected: Collection[str] = ()) -> pd.DataFrame:
    """`Table.read` as a data frame of text."""
    return pd.DataFrame(Table.read(as_path(path), expected).columns, dtype=object)


def read_records(path: Path, expected: Collection[str] = ()) -> tuple[str, Iterator[tuple[int, list[str]]]]:
    """The delimiter, and the number and trimmed cells of each line that is not blank, from the header on."""
    lines = _lines(path)
    top = list(islice(lines, _TITLE_LINES))
    filled = [(index, line) for index, line in enumerate(top) if line.strip(_BLANK) and line[0] != "#"]
    if not filled:
        return "\t", iter([(1, [])])
    start, delimiter = _header(filled, expected)

    def records() -> Iterator[tuple[int, list[str]]]:
        rest = chain(top[start:], lines)
        reader = csv.reader(
            (" ".join(line.split()) for line in rest) if delimiter == " " else rest,
            delimiter=delimiter,
            skipinitialspace=True,
            strict=True,
        )
        try:
            for cells in reader:
                if any(cells := list(map(str.strip, cells))):
                    yield start + reader.line_num, cells
        except csv.Error as error:
            raise InputError(f"{path}, line {start + reader.line_num}: {error}. Check its quotation marks.") from error

    return delimiter, records()


def filled_lines(path: Path, first_line: int) -> Iterator[str]:
    """The lines from this one on that are not blank, without the cost of splitting them."""
    return (line for line in islice(_lines(path), first_line - 1, None) if line.lstrip(_BLANK))


@lru_cache(maxsize=1024)
def folded(name: str) -> str:
    """The form in which column names are compared: `Trial Type` is `trial_type`."""
    name = re.sub(r"[\s_-]+", "_", name.strip().lower())
    return _SYNONYMS.get(name, name)


def to_floats(
    cells: Sequence[Any], delimiter: str, path: Path | str, lines: Any, columns: Any, others: Sequence[str] = ()
) -> np.ndarray:
    """Cells as floats; a decimal comma counts as a point. `lines` and `columns` say where each cell stands.

    `others` are more cells of the table, which may show what its commas mean.
    """
    try:
        return np.array(cells, dtype=float)
    except ValueError:
        values = np.full(len(cells), np.nan)
    with_comma = [cell for cell in (*cells, *others) if cell and "," in cell]
    ambiguous = delimiter != ";" and all(map(_THOUSANDS.fullmatch, with_comma))
    for index, cell in enumerate(cells):
        if cell is None or cell in _MISSING:
            continue
        where = f"{path}, line {lines[index]}, column {columns[index]}"
        if ambiguous and "," in cell:
            raise InputError(f"{where}: the comma in {cell!r} may mark decimals or thousands. Use a decimal point.")
        try:
            values[index] = float(cell.replace(",", ".").replace("−", "-"))
        except ValueError:
            raise InputError(f"{where}: {cell!r} is not a number. Write a number, or n/a.") from None
    return values


@lru_cache(maxsize=1024)  # tables of one study share their names
def is_number(cell: str) -> bool:
    return cell in _MISSING or bool(_NUMBER.fullmatch(cell.replace(",", ".").replace("−", "-")))


def names(cells: Sequence[str | None]) -> list[str | None]:
    """Labels as text, with numbers in one spelling (`01`, `1` and `1.000` are `1`) unless that merges two labels."""
    spelling = {cell: _shortest(normalize("NFC", cell)) for cell in set(cells) if cell is not None}
    if len(set(spelling.values())) < len(spelling) and any("." in name for name in spelling.values()):
        return list(cells)
    return [None if cell is None else spelling[cell] for cell in cells]


def near_duplicates(names: Iterable[str]) -> list[list[str]]:
    """The sets of names that differ only as typing makes them: in capitals, padding, accents' codes or a full stop."""
    spellings: dict[str, list[str]] = {}
    for name in sorted(set(names)):
        spellings.setdefault(plain(normalize("NFKC", name)).casefold().rstrip("."), []).append(name)
    return [alike for alike in spellings.values() if len(alike) > 1]


def write_table(frame: pd.DataFrame, path: str | Path) -> None:
    """Write tab-separated UTF-8. Text that a spreadsheet would run gets an apostrophe, which `read_table` removes."""
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"write_table takes a data frame, then the path; got a {type(frame).__name__}.")
    guarded = frame.rename(columns=_guarded)
    for name in guarded.select_dtypes(exclude=["number", "bool"]):
        guarded[name] = guarded[name].astype(object).map(_guarded)
    guarded.to_csv(path, sep="\t", index=False, na_rep="n/a", lineterminator="\n", encoding="utf-8")


def _lines(path: Path) -> Iterator[str]:
    with reading(path), existing(path).open(encoding="utf-8-sig") as file:
        while line := file.readline(_LONGEST_LINE):
            if len(line) == _LONGEST_LINE:
                raise InputError(f"{path} has a line of over {_LONGEST_LINE:,} characters. Save it as a .npy array.")
            yield line.replace("\xa0", " ").replace("\0", "")


def _header(filled: Sequence[tuple[int, str]], expected: Collection[str]) -> tuple[int, str]:
    """The first line with several expected names, else the first with one, else the very first; and its delimiter."""
    with_one = []
    for position, (index, line) in enumerate(filled if expected else ()):
        for mark in "\t;, ":
            cells = line.split(mark)
            hits = len({folded(cell.strip('" \n')) for cell in cells} & set(expected))
            if hits > 1 and (mark != " " or 2 * hits > len(line.split())):  # a title may mention columns too
                return index, mark
            with_one += [position] if hits and mark != " " else []
    position = with_one[0] if with_one else 0
    return filled[position][0], _delimiter([line for _, line in filled[position : position + 2]])


def _delimiter(lines: Sequence[str]) -> str:
    """Judged by the first two lines. Spaces part cells only between numbers, as names may hold them."""
    first, words = lines[0].strip(), lines[-1].split()
    has_spaces = any(" " in line.strip() for line in lines)
    spaced = has_spaces and len(words) > 1 and all(is_number(word) and word[-1] != "," for word in words)
    if spaced and "\t\t" not in lines[-1] and ("\t" not in first or all(map(is_number, first.split()))):
        return " "
    return next((mark for mark in "\t;," if mark in lines[0]), "\t")


def _shortest(cell: str) -> str:
    number = re.fullmatch(r"(-?)0*([0-9]+)(?:[.,]([0-9]*?)0*)?", cell)
    return cell if number is None else f"{number[1]}{number[2]}.{number[3] or ''}".removesuffix(".")


def _needs_guard(text: str) -> bool:
    bare = text.lstrip("'")
    return (bare in _MISSING and bare != "") or (bare.lstrip().startswith(_FORMULA) and not _NUMBER.fullmatch(bare))


def _guarded(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and _needs_guard(cell) else cell


def _unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _needs_guard(cell) else cell
