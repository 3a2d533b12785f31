"""Progress bars. The library is silent unless the caller opens `showing_progress`."""

import sys
from collections.abc import Iterable, Iterator, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from rich.progress import Progress

Item = TypeVar("Item")

_display: ContextVar["Progress | None"] = ContextVar("display", default=None)


@contextmanager
def showing_progress() -> Iterator[None]:
    """Draw the bars of `track` on standard error, if that is a terminal."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as display:
        token = _display.set(display)
        try:
            yield
        finally:
            _display.reset(token)


def track(items: Iterable[Item], description: str, total: int | None = None, enabled: bool = True) -> Iterator[Item]:
    """The items, advancing a bar if one is being shown."""
    display = _display.get()
    if display is None or not enabled:
        yield from items
        return
    task = display.add_task(description, total=len(items) if total is None and isinstance(items, Sized) else total)
    try:
        for item in items:
            yield item
            display.advance(task)
    finally:
        display.remove_task(task)
