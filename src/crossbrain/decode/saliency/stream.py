"""A study's labelled samples, a few runs at a time, so that memory does not grow with the study."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from crossbrain.core.metrics import class_codes
from crossbrain.core.run import Run
from crossbrain.decode.saliency.forms import BATCH_VALUES
from crossbrain.features import WindowFeatures
from crossbrain.features.base import batches
from crossbrain.features.plan import Plan, stretches
from crossbrain.features.samples import Samples
from crossbrain.features.sampling import cut_samples

_CHUNK_VALUES = 2**22
_MOST_WINDOWS, _MOST_ROWS = 4000, 20_000
_FEWEST_IN_CLASS = 100  # overlapping windows are skipped only while a class keeps this many


class Stream:
    """Iterates over `Samples` with the facts `y` and `source`, which index `classes` and `runs`.

    They are thinned until windows no longer overlap, and until about `most` are left.
    `shares` is about how the classes divide what remains.
    """

    def __init__(
        self,
        plan: Plan,
        runs: Sequence[Run],
        values: Callable[[Run], np.ndarray],
        classes: Sequence[Any],
        most: float | None = None,
    ) -> None:
        self.plan, self.runs, self.values, self.classes = plan, runs, values, classes
        sliding = plan.kind in ("scans", "windows")
        starts = (run.labelling.label[slice(None) if sliding else stretches(run.labelling.trial)[0]] for run in runs)
        found = Counter(chain.from_iterable(labels.tolist() for labels in starts))
        counts = np.array([found[label] for label in classes]) / plan.step
        quota = (most or (_MOST_WINDOWS if plan.width > 1 else _MOST_ROWS)) / len(counts)
        apart = np.minimum(plan.width // plan.step if sliding else 1, counts // _FEWEST_IN_CLASS)
        self.strides = np.maximum(apart, np.ceil(counts / quota)).clip(1).astype(int)
        self.shares = counts / self.strides / (counts / self.strides).sum()

    def __iter__(self) -> Iterator[Samples]:
        seen = np.zeros(len(self.classes), dtype=int)
        sizes = np.cumsum([run.recording.n_scans * run.space.size for run in self.runs]) // _CHUNK_VALUES
        for chunk in np.split(np.arange(len(self.runs)), np.flatnonzero(np.diff(sizes)) + 1):
            samples = cut_samples(self.plan, [self.runs[index] for index in chunk], self.values)
            y = class_codes(samples["label"], self.classes)
            place = pd.Series(y).groupby(y).cumcount().to_numpy() + seen[y]
            seen += np.bincount(y[y >= 0], minlength=len(seen))
            if len(kept := np.flatnonzero((y >= 0) & (place % self.strides[y] == 0))):
                yield samples.with_facts(y=y, source=chunk[samples["source"]]).take(kept)


def weighted_sums(features: WindowFeatures, samples: Samples, weights: np.ndarray) -> np.ndarray:
    """weights' · features, for samples × k weights, with only a batch of the features in memory."""
    size = samples.n_columns * max(samples.width, samples.n_columns * features.pairwise)
    windows, weights = samples.windows(), weights.astype(np.float32)
    parts = (weights[b].T @ features.compute(windows(b)) for b in batches(len(samples), size, BATCH_VALUES))
    return sum(parts, np.zeros((1, 1)))
