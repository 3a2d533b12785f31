"""Scores of predictions. Classes are numbered from 0."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

# Units that train each other's models err together, which at chance doubles the variance of their mean score.
SHARED_TRAINING = 2.0
LEVEL = 0.05  # at which a corrected p-value is called significant


def class_codes(labels: np.ndarray | pd.Series, classes: Sequence[Any]) -> np.ndarray:
    """Each label's place in `classes`, or -1."""
    codes, found = pd.factorize(np.asarray(labels, dtype=object))
    place = {label: index for index, label in enumerate(classes)}
    return np.array([*(place.get(label, -1) for label in found), -1])[codes]


def confusion_matrix(truth: np.ndarray, predicted: np.ndarray, n_classes: int) -> np.ndarray:
    """Counts, as true class × predicted class."""
    return np.bincount(truth * n_classes + predicted, minlength=n_classes**2).reshape(n_classes, n_classes)


def confusion_matrices(unit: np.ndarray, truth: np.ndarray, predicted: np.ndarray, n_classes: int) -> np.ndarray:
    """One for each unit, such as a subject; `unit` numbers that of each sample from 0."""
    cells = (unit * n_classes + truth) * n_classes + predicted
    return np.bincount(cells, minlength=(unit.max() + 1) * n_classes**2).reshape(-1, n_classes, n_classes)


def balanced_accuracy(confusion: np.ndarray) -> np.ndarray:
    """The mean recall of the classes that occur, for each matrix in a (..., classes, classes) stack."""
    totals = confusion.sum(axis=-1)
    recalls = np.diagonal(confusion, axis1=-2, axis2=-1) / np.maximum(totals, 1)
    return recalls.sum(axis=-1) / (totals > 0).sum(axis=-1)


def balanced_weights(y: np.ndarray) -> np.ndarray:
    """A weight for each sample, of mean 1, such that the classes weigh the same."""
    counts = np.bincount(y)
    return len(y) / np.count_nonzero(counts) / counts[y]


def mean_auc(truth: np.ndarray, probabilities: np.ndarray) -> float | None:
    """The mean over classes of the area under the ROC curve against the rest; None if only one class occurs."""
    classes = np.unique(truth)
    if len(classes) < 2:
        return None
    areas = []
    for label in classes:
        own, rest = probabilities[truth == label, label], np.sort(probabilities[truth != label, label])
        areas.append((np.searchsorted(rest, own, "left") + np.searchsorted(rest, own, "right")).mean() / 2 / len(rest))
    return float(np.mean(areas))


def jackknife_interval(confusions: np.ndarray, inflation: float = 1.0) -> tuple[float, float] | None:
    """The 95% interval of the pooled balanced accuracy, from one confusion matrix for each independent unit.

    `inflation` multiplies the variance.
    """
    n_units = len(confusions)
    if n_units < 2:
        return None
    pooled = confusions.sum(axis=0)
    error = np.sqrt(inflation * (n_units - 1) * balanced_accuracy(pooled - confusions).var())
    centre, margin = balanced_accuracy(pooled), stdtrit(n_units - 1, 0.975) * error
    return max(0.0, float(centre - margin)), min(1.0, float(centre + margin))
