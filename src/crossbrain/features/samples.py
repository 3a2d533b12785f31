"""Samples as views into one matrix of cleaned scans, so that overlapping windows are made only when needed."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from crossbrain.core.spill import stack_rows

_BATCH_VALUES = 2**24


@dataclass(frozen=True, eq=False)
class Samples:
    """Windows of `width` rows of `scans`, with an entry in each array of `facts` for each.

    The facts are `row`, where the window starts in `scans`; `source`, the index of its run; `start` and `stop`,
    the scans of that run that it was made from; `label`; and `origin` and `end`, the rows of `scans` that bound the
    stretch of one label around it, of which `lead` scans were cut off at the start.
    `unfolding` says that a stretch is a time series longer than its windows. `device` is where kernels run.
    """

    scans: np.ndarray
    width: int
    facts: Mapping[str, np.ndarray]
    unfolding: bool = False
    device: str = "cpu"

    @classmethod
    def of_windows(cls, windows: np.ndarray) -> "Samples":
        n_windows, width, n_columns = windows.shape
        return cls(windows.reshape(-1, n_columns), width, {"row": np.arange(n_windows) * width})

    def __len__(self) -> int:
        return len(self.facts["row"])

    def __getitem__(self, fact: str) -> np.ndarray:
        return self.facts[fact]

    def table(self, *facts: str) -> pd.DataFrame:
        return pd.DataFrame({name: pd.Series(self[name], dtype=self[name].dtype) for name in facts})

    @property
    def identity(self) -> list[Any]:
        """All that a fit depends on, for `shared`. It reads the class `y`, and not the label."""
        return [self.scans, self.width, self.unfolding, *(fact for name, fact in self.facts.items() if name != "label")]

    @property
    def n_columns(self) -> int:
        return self.scans.shape[1]

    def take(self, chosen: np.ndarray) -> "Samples":
        return replace(self, facts={name: fact[chosen] for name, fact in self.facts.items()})

    def with_facts(self, **facts: np.ndarray) -> "Samples":
        return replace(self, facts={**self.facts, **facts})

    def mapped(self, function: Callable[[np.ndarray], np.ndarray]) -> "Samples":
        """The same samples, with each scan put through `function`."""
        length = max(1, _BATCH_VALUES // self.n_columns)
        if len(self.scans) <= length:
            return replace(self, scans=function(self.scans))
        starts = range(0, len(self.scans), length)
        return replace(self, scans=stack_rows(function(self.scans[start : start + length]) for start in starts))

    def windows(self) -> Callable[[slice | np.ndarray], np.ndarray]:
        """A function that makes the chosen samples, as windows × scans × columns."""
        rows, offsets = self["row"], np.arange(self.width)
        return lambda chosen: self.scans[rows[chosen, None] + offsets]
