"""Trained networks as a member of a decoder's blend."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from crossbrain.core.linalg import Array, beside
from crossbrain.core.storable import Storable
from crossbrain.decode.networks.base import Net, Network
from crossbrain.features.base import WindowFeatures, batches
from crossbrain.features.samples import Samples

_BATCH_VALUES = 2**21
_BINS = 40


@dataclass(frozen=True, eq=False)
class NetworkModel(Storable):
    """Features, and the mean logits of one or more `nets` on them.

    (features − `centre`) · `scale` has a mean squared norm of 1 in the training set. `curves` holds `stage`, `step`,
    the errors `training` and `held_out`, and whether the step was `kept`. `activations` holds the `share` of the
    outputs of each hidden `layer` that lie between `low` and `high`.
    """

    network: Network
    features: WindowFeatures
    nets: list[Net]
    centre: np.ndarray
    scale: float
    curves: pd.DataFrame
    activations: pd.DataFrame

    def describe(self) -> str:
        several = f" (the mean of {len(self.nets)})" * (len(self.nets) > 1)
        return f"{self.nets[0].describe()}{several} on {self.features.describe()}"

    def scores(self, samples: Samples) -> np.ndarray:
        return scores_of(self.nets, self.features, samples, len(self.centre))

    def logits(self, z: Array) -> Array:
        """Samples × classes for z = (features − centre) · scale. With a tensor, they are differentiable in it."""
        return _mean_logits(self.nets, z / self.scale + beside(self.centre, z))


def features_at(features: WindowFeatures, samples: Samples, rows: np.ndarray) -> np.ndarray:
    """The features of the windows that start at these rows of the scans."""
    return features.of_samples(replace(samples, facts={"row": rows})).astype(np.float32, copy=False)


def scores_of(nets: Sequence[Net], features: WindowFeatures, samples: Samples, n_features: int) -> np.ndarray:
    parts = batches(len(samples), max(n_features, 1024), _BATCH_VALUES)
    return np.concatenate([_mean_logits(nets, features_at(features, samples, samples["row"][part])) for part in parts])


def histograms(outputs: Sequence[np.ndarray]) -> pd.DataFrame:
    tables = []
    for layer, values in enumerate(outputs, 1):
        # The outermost bins take the rare extremes, which would else squeeze the rest into a few bins.
        values = values.astype(float)
        counts, edges = np.histogram(values.clip(*np.quantile(values, [0.001, 0.999])).round(9), _BINS)
        tables.append(
            pd.DataFrame({"layer": layer, "low": edges[:-1], "high": edges[1:], "share": counts / counts.sum()})
        )
    return pd.concat(tables, ignore_index=True)


def _mean_logits(nets: Sequence[Net], x: Array) -> Array:
    return sum(net(x) for net in nets) / len(nets)
