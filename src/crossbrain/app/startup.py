"""Starting a process that runs one command. On a small study, imports take longer than the work."""

import atexit
import gc
import sys
from importlib import import_module
from types import ModuleType
from typing import Any

_UNUSED = "scipy.stats"  # scikit-learn's base imports it for functions that we never call; it is half of that import


def collect_rarely() -> None:
    """Imports make many objects and little garbage, and the end of the process frees everything."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def import_sklearn_base() -> None:
    """Import it without `scipy.stats`, which SciPy loads by itself once it is used."""
    if _UNUSED in sys.modules:
        return
    sys.modules[_UNUSED] = stand_in = _StandIn(_UNUSED)
    try:
        import_module("sklearn.base")
    finally:
        stand_in.leave()


class _StandIn(ModuleType):
    """Satisfies a bare `import`, and gives way to the real module if anything is asked of it."""

    def __getattr__(self, name: str) -> Any:
        self.leave()
        return getattr(import_module(self.__name__), name)

    def leave(self) -> None:
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]
