"""The features that classifiers are fitted on, and the products of them that fits share."""

import numpy as np

from crossbrain.core.linalg import Array, on_device, to_numpy
from crossbrain.core.once import once
from crossbrain.features.activity import group_means
from crossbrain.features.base import batches

_BATCH_VALUES = 2**24


class Design:
    """Samples × features that several fits share, with their Gram matrix once one of them has needed it.

    `pool` numbers sets of neighbouring windows, which always share a fold and a class. Large products and the
    closed-form solvers run on `device`.
    """

    def __init__(self, x: np.ndarray, y: np.ndarray, pool: np.ndarray | None = None, device: str = "cpu") -> None:
        self.x, self.y, self.pool, self.device = x, y, pool, device
        self.products: dict[str, np.ndarray] = {}

    @once
    def pooled(self) -> "Design":
        """The mean of each pool."""
        assert self.pool is not None
        firsts = np.unique(self.pool, return_index=True)[1]
        return Design(group_means(self.x, self.pool), self.y[firsts], device=self.device)

    @property
    def gram(self) -> np.ndarray:
        if "gram" not in self.products:
            x = on_device(self.x, self.device)
            self.products["gram"] = to_numpy(x @ x.T)
        return self.products["gram"]

    def scores(self, rows: np.ndarray, coefficients: np.ndarray, intercepts: np.ndarray) -> np.ndarray:
        """Settings × rows × classes, from settings × features × classes. Only a batch of rows is copied at a time."""
        weights, parts = np.hstack(list(coefficients)), batches(len(rows), self.x.shape[1], _BATCH_VALUES)
        products = np.concatenate([self.x[rows[part]] @ weights for part in parts])
        return np.stack(np.hsplit(products, len(intercepts))) + intercepts[:, None]

    def coefficients(self, train: np.ndarray, duals: np.ndarray) -> np.ndarray:
        """X'A as settings × features × classes, for the duals A of the samples `train`."""
        spread = np.zeros((len(self.x), duals.shape[0] * duals.shape[2]), dtype=self.x.dtype)
        spread[train] = np.hstack(list(duals))  # zeros for the other rows spare a copy of the features
        return np.stack(np.hsplit((spread.T @ self.x).T, len(duals)))

    def system(self, train: np.ndarray) -> Array:
        """The Gram matrix of these samples, on the device."""
        return on_device(self.kernel(train, train), self.device)

    def rows(self, chosen: np.ndarray) -> np.ndarray:
        return self.x if len(chosen) == len(self.x) else self.x[chosen]

    def kernel(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        whole = len(rows) == len(columns) == len(self.x)
        return self.gram if whole else self.gram[rows].take(columns, axis=1)
