"""What the methods with a small shared space have in common."""

from collections.abc import Sequence

from crossbrain.align import checks
from crossbrain.align.base import Aligner
from crossbrain.align.kernels import solve_ridged
from crossbrain.align.maps import LinearMap
from crossbrain.align.responses import Responses
from crossbrain.core.linalg import Array, mean_eigenvalue, namespace
from crossbrain.core.resources import require_memory


class ReducingAligner(Aligner):
    """An aligner with `n_components` shared columns. None means 20, or as many as the data allow."""

    n_components: int | None

    def check_settings(self, n_rows: int, widths: Sequence[int]) -> None:
        checks.check_components(self.n_components, n_rows, widths)
        side = min(n_rows, sum(widths))
        require_memory(12 * side**2, f"{self.title} of {n_rows:,} rows", "Calibrate on fewer rows.")

    def count_components(self, group: Sequence[Responses]) -> int:
        limit = min(group[0].n_rows - 1, *(responses.width for responses in group))
        return min(self.n_components or 20, limit)


def regressed_map(responses: Responses, coefficients: Array, mapped: Array) -> LinearMap:
    """The map that takes the calibration rows to `mapped`. Its way back is the regression on those.

    `coefficients` are its weights or, if the data are wide, the mixtures of rows that make them.
    """
    gram, k = mapped.mT @ mapped, mapped.shape[-1]
    back = solve_ridged(gram, mapped.mT, 1e-4 * mean_eigenvalue(gram)).mT
    if not responses.is_wide:
        return LinearMap(coefficients, responses.mixed(back))
    both = responses.mixed(namespace(mapped).concat([coefficients, back], axis=-1))
    return LinearMap(both[..., :k], both[..., k:])
