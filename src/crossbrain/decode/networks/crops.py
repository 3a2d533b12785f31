"""The windows that a network trains on: the samples, and those that start between two of them."""

from dataclasses import dataclass, replace

import numpy as np

from crossbrain.features.samples import Samples


@dataclass(frozen=True, eq=False)
class Crops:
    """Windows that start at `row` of the scans. Each lies within the scans of the samples `first` and `last`."""

    row: np.ndarray
    first: np.ndarray
    last: np.ndarray

    @classmethod
    def of(cls, samples: Samples, spacing: int = 1) -> "Crops":
        """Between two samples, one starts every `spacing` scans."""
        rows, reach = samples["row"], np.ones(len(samples), dtype=int)
        if samples.unfolding:
            gaps = np.diff(rows)
            joined = (np.diff(samples["origin"]) == 0) & (gaps > 0) & (gaps <= samples.width)
            reach[:-1][joined] = np.maximum(1, gaps[joined] // spacing)
        first = np.repeat(np.arange(len(rows)), reach)
        shift = np.arange(len(first)) - (np.cumsum(reach) - reach)[first]
        return cls(rows[first] + spacing * shift, first, first + (shift > 0))

    def __len__(self) -> int:
        return len(self.row)

    def within(self, chosen: np.ndarray) -> np.ndarray:
        """The crops that hold only scans of the `chosen` samples."""
        return np.flatnonzero(np.isin(self.first, chosen) & np.isin(self.last, chosen))

    def thinned(self, most: int, y: np.ndarray) -> "Crops":
        """About `most` crops, evenly spaced. A class keeps at least half of an equal share, if it has that many."""
        labels, counts = y[self.first], np.bincount(y[self.first])
        quotas = np.maximum(counts * most // len(self), most // (2 * len(counts)) + 1)
        kept = np.concatenate([spread(np.flatnonzero(labels == label), quota) for label, quota in enumerate(quotas)])
        kept.sort()
        return replace(self, row=self.row[kept], first=self.first[kept], last=self.last[kept])


def spread(rows: np.ndarray, most: int) -> np.ndarray:
    return rows if len(rows) <= most else rows[np.arange(most) * len(rows) // most]
