"""Whether coordinates say anything about which columns of different subjects go together."""

from collections.abc import Sequence

import numpy as np

from crossbrain.align.kernels import unit_columns
from crossbrain.align.responses import Responses
from crossbrain.align.validation import standard_error

_CENTRES, _SUBJECTS, _NEAR = 96, 8, 26


def has_local_structure(group: Sequence[Responses], places: np.ndarray) -> bool:
    """Whether the others' mean in a column correlates more strongly with a subject's columns around it than with
    the rest. The column itself is left out, as anatomy alone has that.
    """
    if len(places) <= 2 * _NEAR:
        return True  # too few to tell, and windows cost little
    centres = np.linspace(0, len(places) - 1, min(_CENTRES, len(places))).astype(int)
    own = [responses.values[:, centres] for responses in group]
    total = sum(own)
    squares = sum((unit_columns(total - x).T @ r.values) ** 2 for x, r in zip(own[:_SUBJECTS], group, strict=False))
    distances = np.sum(places**2, axis=1) - 2 * places[centres] @ places.T  # squared, less a constant in each line
    squares = np.take_along_axis(squares, np.argpartition(distances, (0, _NEAR), axis=1), axis=1)
    excess = squares[:, 1 : _NEAR + 1].mean(axis=1) - squares[:, _NEAR + 1 :].mean(axis=1)
    return bool(excess.mean() > 2.5 * standard_error(excess))
