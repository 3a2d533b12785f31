"""Ridge CCA that sees one subject at a time, by rank-m SVD and incremental SVD, on arrays or tensors."""

from collections.abc import Iterable

from crossbrain.align.cca import cca_template, fading, whitener
from crossbrain.align.kernels import joint_svd, top_eigenpairs, with_ridge
from crossbrain.core.linalg import Array, namespace

KEPT_RANK = 2048


def truncated_whitener(x: Array, penalty: Array | float, rank: int | None) -> Array:
    """Ψ (Σ² + penalty)^(−1/2) from the rank-m SVD x ≈ Ω Σ Ψ'. Then x times it is Ω D, a root of the hat matrix.

    At full rank any root will do, and Cholesky's is the quickest.
    """
    if rank is None or rank >= x.shape[-1]:
        return whitener(x, penalty)
    squares, vectors = top_eigenpairs(with_ridge(x.mT @ x, penalty), rank)
    return vectors / squares[..., None, :] ** 0.5


def running_factor(blocks: Iterable[Array], rank: int = KEPT_RANK) -> list[Array]:
    """A few blocks with the left singular vectors of all the blocks side by side, which are read one at a time.

    What is held is cut to `rank` columns whenever it grows to three times that. Nothing is lost if the blocks have
    no higher rank together, and so never if they have no more rows.
    """
    held: list[Array] = []
    for block in blocks:
        n_rows = block.shape[-2]
        if sum(part.shape[-1] for part in held) >= 3 * min(rank, n_rows):
            if n_rows <= rank:
                held = [namespace(block).linalg.cholesky(with_ridge(sum(part @ part.mT for part in held)))]
            else:
                vectors, values = joint_svd(held, rank)
                held = [vectors * values[..., None, :]]
        held.append(block)
    return held


def incremental_template(whitened: Iterable[Array], counts: Array, k: int) -> tuple[Array, Array]:
    """The template of ridge CCA, and the weight that each component deserves.

    `counts` is a (rows, 1) column that says how many subjects have each row.
    """
    rows, strengths = cca_template(running_factor(whitened), [counts], k + 1)
    return rows[:, :k], fading(strengths, k)
