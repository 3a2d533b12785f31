"""The logarithm of many small matrices by products alone, which is several times as fast as their eigenvectors."""

from functools import lru_cache

import numpy as np

from crossbrain.core.linalg import Array, identity_like
from crossbrain.features.base import inner_products

_HEADROOM, _TAIL = 2, 3  # how far the rates of decay reach past the largest eigenvalue, and past 1
_DUST = 1e-15  # keeps entries that decay from becoming slow subnormal numbers


def log_ratio(matrices: Array, largest: float) -> Array:
    """A⁻¹ log(I + A) for each positive semi-definite A in a batch, whose eigenvalues are at most `largest`.

    The function is a mixture of decaying exponentials, and squaring I − A / c again and again gives one for each
    octave of rates. Their distances from I are carried, as those keep their precision. The fit is within 1e-4.
    """
    constant, first, *weights = _weights(largest)
    decayed = matrices / (_HEADROOM * largest)
    total = first * decayed + constant * identity_like(matrices)
    for weight in weights:
        square = inner_products(decayed)
        decayed *= 2
        decayed -= square
        decayed += _DUST
        total += weight * decayed
    return total


@lru_cache(maxsize=16)
def _weights(largest: float) -> list[float]:
    """Of 1 and of each octave's 1 − (1 − x / c)^(2^k), such that x times their sum is nearest to log(1 + x)."""
    logs = np.linspace(0, np.log1p(largest), 400)
    x, octaves = np.expm1(logs)[:, None], np.arange(np.log2(_HEADROOM * largest * _TAIL) + 1)
    basis = np.column_stack([x, x * (1 - (1 - x / (_HEADROOM * largest)) ** 2**octaves)])
    return np.linalg.lstsq(basis, logs)[0].tolist()
