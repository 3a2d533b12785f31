"""The keys and values of a TOML file, as people type and save them."""

import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from crossbrain.core.errors import InputError
from crossbrain.core.settings import check_digits

GRID = "grid"
HEADINGS = ("reading", "decoder", "evaluation", "computing")
_LARGEST = 2**20
_BACKSLASHES = "Write a Windows path with / or in single quotes, as in 'C:\\data\\study'."


def read_entries(file: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """The keys outside `[grid]`, and those in it. The headings that `--help` shows may group the former."""
    top = _by_key(_parsed(file).items())
    grid = top.pop(GRID, {})
    if not isinstance(grid, Mapping):
        raise InputError("grid must be a heading, [grid], with a line for each option to vary.")
    return _by_key(_without_headings(top)), _by_key(grid.items())


def _parsed(file: Path) -> dict[str, Any]:
    if file.stat().st_size > _LARGEST:
        raise InputError("This file is too large to be an analysis. Give a TOML file.")
    try:
        text = file.read_text(encoding="utf-8-sig")
        return tomllib.loads(text)
    except UnicodeDecodeError:
        raise InputError("The file is not in UTF-8. Save it again with that encoding.") from None
    except tomllib.TOMLDecodeError as error:
        lines, number = text.split("\n"), re.search(r"at line (\d+)", str(error))
        line = lines[int(number[1]) - 1] if number else text.rstrip().rpartition("\n")[2]
        raise InputError(f"{error}.\n    {line.strip()[:200]}\n{_remedy(line, str(error))}") from None
    except ValueError:
        raise InputError("The file holds a number of thousands of digits. Mend it.") from None


def _remedy(line: str, fault: str) -> str:
    value = line.partition("=")[2].strip()
    remedies = {
        "Save the file again in UTF-8.": "\0" in line,
        "Remove the lines of backticks around the text.": line.startswith("```"),
        "Give each key and each heading once.": re.search("overwrite|twice", fault),
        _BACKSLASHES: "\\" in line and '"' in line,
        'Use straight quotes, as in "mesh".': re.search("[\u2018\u2019\u201c\u201d\u201e]", line),
        "The line holds a special space. Type it again with plain ones.": re.search("[\u00a0\u200b\u202f\ufeff]", line),
        "Write true and false in lower case.": re.match(r"(true|false)\b", value, re.IGNORECASE),
        "Write a decimal as 0.5, and a list as [15, 60].": re.match(r"-?\d*[.,] ?\d", value),
    }
    usual = (
        'Each line is key = value. Text is in quotes, as in "43s", and a list in brackets, as in ["mesh", "tangent"].'
    )
    return next((remedy for remedy, applies in remedies.items() if applies), usual)


def _without_headings(entries: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in entries.items():
        yield from value.items() if key in HEADINGS and isinstance(value, Mapping) else [(key, value)]


def _by_key(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """Keys may be spelled as their flags are."""
    entries = {}
    for given, value in pairs:
        key = re.sub(r"[-\s]+", "_", given.strip().lstrip("-").lower())
        if key in entries:
            raise InputError(f"{key} is given twice. Remove one of the two.")
        entries[key] = _tidied(key, value)
    return entries


def _tidied(key: str, value: Any) -> Any:
    if isinstance(value, list):
        return [_tidied(key, item) for item in value]
    check_digits(key, value)
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, str) and not value.strip():
        raise InputError(f"{key} is empty. Give it a value, or remove the line.")
    # TOML reads the \n of "data\new" as a line break, with no complaint.
    if isinstance(value, str) and re.search(r"[\x00-\x1f]", value):
        raise InputError(f"{key} holds a control character, which a backslash made: {value!r}. {_BACKSLASHES}")
    return value.strip() if isinstance(value, str) else value
