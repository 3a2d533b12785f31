"""Work on one subject after another, so that memory does not grow with their number."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from crossbrain.align.lazy import LazyRows
from crossbrain.align.responses import Responses
from crossbrain.core.identity import digest
from crossbrain.core.linalg import Array
from crossbrain.core.resources import current, thriftily, using
from crossbrain.core.shelf import shelved
from crossbrain.core.tasks import run_tasks
from crossbrain.core.threads import WORTH_SHARING, map_if_large

Answer = TypeVar("Answer")

COPIES = 4  # of one subject's rows, that working on it usually takes


def each(function: Callable[[int], Answer], group: Sequence[Responses], copies: int = COPIES) -> list[Answer]:
    """`function` of each subject's place in the group, shelved."""
    largest = max(responses.size for responses in group)
    return map_if_large(lambda i: shelved(function(i)), range(len(group)), largest, "", _peak(largest, copies))


def each_as_task(
    function: Callable[[int], Answer], group: Sequence[Responses], given: Any, description: str, copies: int = COPIES
) -> list[Answer]:
    """`each`, with the answers kept for resuming, and on the cluster if its workers can read the rows themselves.

    An answer depends on its subject and on `given` alone.
    """
    largest, keyed = max(responses.size for responses in group), group[0].key is not None
    remote = goes_to_cluster([responses.source for responses in group]) and all(r.is_wide for r in group)
    if largest < WORTH_SHARING and not keyed:
        return each(function, group, copies)
    common = digest([description, given]) if keyed else None
    with using(client=current().client if remote else None):
        identity = (lambda i: (common, group[i].key)) if common else None
        return run_tasks(function, range(len(group)), description, identity, _peak(largest, copies))


def each_reduced(function: Callable[[int], Answer], group: Sequence[Responses], given: Any) -> list[Answer]:
    """`each`, for a pass that leaves little of wide data. It is then costly enough to be a task."""
    if any(responses.is_wide for responses in group) and group[0].device is None:
        return each_as_task(function, group, given, "Reducing subjects")
    return each(function, group)


def goes_to_cluster(sources: Sequence[Any]) -> bool:
    return current().client is not None and all(
        isinstance(rows, LazyRows) and rows.shape[0] * rows.shape[1] >= WORTH_SHARING for rows in sources
    )


def compacts(group: Sequence[Responses]) -> list[Array]:
    """Each subject's `compact`. For wide data, that is the one costly pass before the maps."""
    if unknown := [r for r in group if r.is_wide and r.device is None and "factors" not in vars(r)]:
        found = each_reduced(lambda i: unknown[i].factors, unknown, None)
        for responses, factors in zip(unknown, found, strict=True):
            vars(responses)["factors"] = factors
    return [responses.compact for responses in group]


class Remade(Sequence[Answer]):
    """A sequence whose items are made anew at each use."""

    def __init__(self, make: Callable[[int], Answer], length: int) -> None:
        self._make, self._places = make, range(length)

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, index: Any) -> Any:
        return self._make(self._places[index])


def _peak(n_values: int, copies: int) -> float:
    return thriftily(4 * n_values * copies)
