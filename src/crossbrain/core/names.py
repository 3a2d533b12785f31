"""Comparing and sorting the names of subjects, runs and other entities."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from urllib.parse import quote

MOST_DIGITS = 100
_ENTITY_ALIASES = {"sub": "subject", "ses": "session", "acq": "acquisition", "dir": "direction"}


def entity_name(key: str) -> str:
    """The long name of a BIDS entity: `ses` is `session`."""
    return _ENTITY_ALIASES.get(key.lower(), key.lower())


def plain(name: object) -> str:
    """The form in which names are compared: `sub-01`, `01`, `1` and `1.0` are all `1`."""
    text = re.sub(r"^(sub|ses|run|task)-", "", str(name).strip())
    number = re.fullmatch(r"0*([0-9]+)(\.0*)?", text)
    return number[1] if number else text


def natural_sorted(names: Iterable[str]) -> list[str]:
    """Sorted with 2 before 10, so that folds do not depend on how numbers are padded."""

    def key(name: str) -> tuple[list[tuple[int, str]], str]:
        parts = re.split(r"0*([0-9]+)", name)  # text and numbers by turns; the longer number is the larger
        return [(len(part) * (index % 2), part) for index, part in enumerate(parts)], name

    return sorted(names, key=key)


def as_list(value: object) -> list:
    """One value or several, as a list. Text counts as one value."""
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def subject_title(subject: str) -> str:
    return subject if subject.startswith("sub") else f"sub-{subject}"


def subject_stems(subjects: Iterable[str]) -> dict[str, str]:
    """For the name of each one's file or folder, whatever the subject's own name holds.

    macOS and Windows ignore case, and Windows a last full stop. Where that would merge names, these are escaped too.
    """

    def as_stored(subject: str) -> str:
        return quote(subject, safe="").lower().rstrip(".")

    def escaped(subject: str) -> str:
        return "".join(f"%{ord(c):X}" if "A" <= c <= "Z" or c == "." else quote(c, safe="") for c in subject)

    alike = Counter(map(as_stored, subjects := list(subjects)))
    return {name: f"sub-{escaped(name) if alike[as_stored(name)] > 1 else quote(name, safe='')}" for name in subjects}


def is_whole_number(text: str) -> bool:
    """Whether `int` takes the text, and it is short enough to be meant as a number."""
    return text.isdecimal() and len(text) <= MOST_DIGITS


def run_title(subject: str, entities: Mapping[str, str]) -> str:
    return " ".join([subject_title(subject), *(f"{key} {value}" for key, value in entities.items())])
