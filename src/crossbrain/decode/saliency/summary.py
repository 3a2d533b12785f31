"""What saliency found, as tables and maps."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from crossbrain.core.errors import InputError, check_choice, listing, unknown
from crossbrain.core.names import plain
from crossbrain.core.space import Space
from crossbrain.core.storable import Storable
from crossbrain.decode.saliency.evidence import FALSE_DISCOVERY_RATE
from crossbrain.decode.saliency.explanation import CONNECTIONS, MAXIMISATION, PATTERN, WEIGHTS
from crossbrain.features.base import MOST_CONNECTED_COLUMNS

N_STRONGEST = 50
TABLES = ("connections", "regions", "columns", "stability")

_METHODS = {
    PATTERN: "its pattern, the covariance of each feature with the class's score (Haufe et al. 2014)",
    WEIGHTS: "the weights of the linear model",
    MAXIMISATION: "the input of unit norm that maximises the network's output for it (Erhan et al. 2009)",
}
_MEAN_SUBJECT = (
    " This is of the mean subject, so it misses what alignment finds in different places; the patterns show each"
    " subject's own."
)


@dataclass(frozen=True, eq=False, repr=False)
class Saliency(Storable):
    """What speaks for and against each class, averaged over the folds' decoders.

    `connections` and `columns` list the 50 strongest of each class for each of `methods`; one of the two is empty
    unless the decoder reads both, and `kind` names the weightier. `regions` counts the listed connections at each
    region, and `stability` says how well the folds agree. `maps` holds classes × columns of `space` for each method:
    signed values for activity, and otherwise how strongly each column is connected. If subjects have columns of
    their own, there is no `space` and no map, and each table starts with `subject`. `of_mean_subject` says that
    an aligner's ways back were averaged, which keeps only what subjects have in the same place.
    """

    classes: list[Any]
    n_folds: int
    kind: str
    methods: list[str]
    measure: str
    directed: bool
    units: str
    connections: pd.DataFrame
    regions: pd.DataFrame
    columns: pd.DataFrame
    stability: pd.DataFrame
    space: Space | None
    maps: dict[str, np.ndarray]
    of_mean_subject: bool = False

    def top(self, label: Any, method: str | None = None) -> pd.DataFrame:
        """One class's strongest connections, or columns if the decoder reads mainly activity."""
        return self._lines(self.connections if self.kind == CONNECTIONS else self.columns, label, method)

    def matrix(self, label: Any, method: str | None = None) -> np.ndarray:
        """One class's strongest connections as sources × targets, with 0 elsewhere, as `plot_connectome` takes them."""
        if self.connections.empty:
            raise InputError("This decoder reads activity, so it has no connections. Use top, columns or maps.")
        if self.space is None or self.space.size > 4 * MOST_CONNECTED_COLUMNS:
            raise InputError("The columns are too many for a matrix, or differ by subject. Use the table connections.")
        lines, matrix = self._lines(self.connections, label, method), np.zeros((self.space.size, self.space.size))
        matrix[lines["source_column"], lines["target_column"]] = lines["value"]
        return matrix if self.directed else matrix + matrix.T

    def summary(self) -> str:
        """The finding in a sentence or two."""
        table = self.connections if self.kind == CONNECTIONS else self.columns
        reliable = table["reliable"][table["method"] == self.methods[0]]
        if self.of_mean_subject and not reliable.any():
            return (
                f"Saliency by {self.methods[0]}: no {self.kind} stand out in the mean subject, as is usual where "
                "people's maps differ. The patterns show each subject's own."
            )
        return (
            f"Saliency by {self.methods[0]}: {reliable.sum()} of the classes' {len(reliable)} strongest {self.kind} "
            f"are reliable over {self.units}{'' if reliable.all() else '; the rest may be noise'}."
        ) + _MEAN_SUBJECT * self.of_mean_subject

    def describe(self) -> str:
        """What was done, for a paper's methods."""
        what = f"connections ({self.measure})" if self.kind == CONNECTIONS else "columns"
        folds = f", averaged over the training sets of {self.n_folds} folds" * (self.n_folds > 1)
        return (
            f"Each class was described by {', and by '.join(_METHODS[method] for method in self.methods)}{folds}. "
            f"Its {N_STRONGEST} strongest {what} are listed. One is reliable if it also sets the class apart, in the "
            f"same direction, in a t test over {self.units} at a false discovery rate of {FALSE_DISCOVERY_RATE}; "
            "reliable ones are ranked by size, and the others follow by t."
        )

    def __repr__(self) -> str:
        return f"Saliency({self.kind} of {listing(self.classes)}; {', '.join(self.methods)})"

    def _lines(self, table: pd.DataFrame, label: Any, method: str | None) -> pd.DataFrame:
        held = [known for known in self.methods if (table["method"] == known).any()]
        check_choice("method", method := method or held[0], held)
        named = [known for known in self.classes if known == label or plain(known) == plain(label)]
        if not named:
            raise unknown("class", label, self.classes)
        label = label if label in named else named[0]
        return table[(table["method"] == method) & (table["label"] == label)].reset_index(drop=True)


def column_names(space: Space, columns: np.ndarray) -> list[str]:
    """Their names, else their places in mm, else their numbers."""
    if space.names is not None:
        return [space.names[column] for column in columns]
    if space.coordinates is not None:
        return ["({:g}, {:g}, {:g})".format(*place) for place in space.coordinates[columns].round(1) + 0.0]
    return [f"column {column}" for column in columns]
