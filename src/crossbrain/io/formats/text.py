"""Text tables of samples × features, with or without a line of column names."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import dropwhile
from pathlib import Path

import numpy as np

from crossbrain.core.errors import InputError
from crossbrain.core.space import Space
from crossbrain.io.formats.source import Source
from crossbrain.io.tables import filled_lines, is_number, read_records, to_floats


def open_source(files: tuple[Path, ...]) -> Source:
    (path,) = files
    table = NumberTable(path)
    if table.first_line is None:
        raise InputError(f"{path} holds no rows of numbers. Write it again, or leave it out with --exclude.")
    try:
        space = None if table.names is None else Space(table.width, table.names)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    n_scans = sum(1 for _ in filled_lines(path, table.first_line))
    return Source(files, n_scans, table.width, lambda: iter([read_numbers(path).astype(np.float32)]), space=space)


def read_numbers(path: Path) -> np.ndarray:
    """The numbers under the header, if there is one."""
    return NumberTable(path).read()


class NumberTable:
    """What the top of a table shows: `names` if it has a header, and the `first_line` of numbers if it has one."""

    def __init__(self, path: Path) -> None:
        self.path, (self._delimiter, records) = path, read_records(path)
        line, first = next(records)
        next_line, second = next(records, (None, []))
        self.names, self._used, is_header = _columns(first, second)
        if self.names is not None and (len(self.names) < len(self._used) or not all(self.names)):
            raise InputError(f"{path}, line {line}: expected a name for every column, or numbers. Remove any title.")
        self.first_line, self.width = next_line if is_header else line, len(self._used)

    def read(self, only: Sequence[int] | None = None) -> np.ndarray:
        """All columns, or `only` these. Rows are converted one by one, so that no text piles up."""
        wanted = range(self.width) if only is None else only
        if self.first_line is None:
            return np.empty((0, len(wanted)))
        positions = [self._used[index] for index in wanted]
        with suppress(ValueError):  # a table as programs write it; any other is read cell by cell
            lines = self._plain_lines(self.first_line)
            if not positions:
                return np.empty((sum(1 for _ in lines), 0))
            marked = (line.replace("n/a", "nan") for line in lines)
            return np.loadtxt(marked, delimiter=self._delimiter, usecols=positions, comments=None, ndmin=2)
        titles = [self.names[index] if self.names else index + 1 for index in wanted]
        rows, first, due, start = [], list[str](), self._used.stop, self.first_line
        for line, cells in dropwhile(lambda record: record[0] < start, read_records(self.path)[1]):
            first = first or cells
            if len(cells) < due or any(cells[due:]):
                raise InputError(f"{self.path}, line {line}: {len(cells)} cells, where {due} are due.")
            chosen = [cells[position] for position in positions]
            rows.append(to_floats(chosen, self._delimiter, self.path, [line] * len(chosen), titles, cells + first))
        return np.array(rows).reshape(len(rows), len(wanted))

    def _plain_lines(self, first_line: int) -> Iterator[str]:
        delimiter, n_delimiters = self._delimiter, self._used.stop - 1
        for line in filled_lines(self.path, first_line):
            line = " ".join(line.split()) if delimiter == " " else line
            if line.count(delimiter) != n_delimiters or '"' in line:
                raise ValueError
            yield line


def _columns(first: list[str], second: list[str]) -> tuple[list[str] | None, range, bool]:
    """From the first two lines: the names, which cells of a line hold values, and whether the first is a header."""
    if not first:
        return None, range(0), True
    width = max(next((n for n in range(len(cells), 0, -1) if cells[n - 1]), 0) for cells in (first, second))
    # pandas and R write row numbers under an empty name, and pandas names unnamed columns 0, 1, 2, ...
    skip = int(not first[0] and second[:1] in (["0"], ["1"]))
    cells, used = first[skip:width], range(skip, width)
    if len(cells) == len(used) > 2 and all(cell == str(number) for number, cell in enumerate(cells)):
        return None, used, True
    codes = all(map(str.isdigit, cells)) and bool(second) and not any(map(str.isdigit, second[skip:width]))
    # One word among numbers is a typing error in the first scan, which must not pass for a header.
    filled = list(filter(None, cells))
    if 2 * sum(map(is_number, filled)) < len(filled) or (codes and len(set(cells)) == len(cells) > 2):
        return cells, used, True
    return None, range(len(first) if first[-1] else width), False
