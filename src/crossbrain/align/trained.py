"""What the aligners that train networks have in common. None of it needs PyTorch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from crossbrain.align.anatomical import Anatomical
from crossbrain.align.base import Aligner
from crossbrain.align.responses import Responses
from crossbrain.align.validation import Fold, evidence, held_out_similarities, is_clearly_better
from crossbrain.core.devices import computing, find_device
from crossbrain.core.errors import check_count, check_number
from crossbrain.core.resources import current
from crossbrain.core.schedule import Schedule
from crossbrain.core.storable import Storable

_RIVALS = 100  # among few, easy data are matched without fault, and no gain would show
_WORTH_THREADS = 1 << 20  # values
FEWEST_ROWS = 40  # a fifth of fewer cannot tell whether training helps


@dataclass(frozen=True, eq=False)
class Outcome(Storable):
    """How training went. It was `in_vain` if it did not clearly beat a baseline on the held-out rows."""

    curve: pd.DataFrame
    kept_step: int
    in_vain: bool


class TrainedAligner(Aligner):
    """Trains `chunk` subjects as one batch. The first chunk makes a template, which any others are trained toward."""

    batched = False

    dropout: float
    learning_rate: float
    batch_size: int
    max_steps: int
    patience: int
    stopping: str
    chunk: int
    device: str
    precision: str
    checkpoint: str | Path | None
    random_state: int

    @property
    def schedule(self) -> Schedule:
        names = "max_steps", "stopping", "patience", "device", "precision", "random_state"
        checkpoint = current().resume if self.checkpoint is None else self.checkpoint
        return Schedule(checkpoint=checkpoint, **{name: getattr(self, name) for name in names})

    def error_curve_of(self, template: Any) -> pd.DataFrame | None:
        return template.outcome and template.outcome.curve

    def check_training(self) -> None:
        check_number("dropout", self.dropout, 0, 0.95)
        check_number("learning_rate", self.learning_rate, 0, above=True)
        check_count("batch_size", self.batch_size, 2)
        check_count("chunk", self.chunk, 2)
        _ = self.schedule  # which checks the rest

    def settings(self) -> dict[str, Any]:
        """The parameters that a checkpoint is tied to, beside the schedule and the data."""
        return {key: value for key, value in self.get_params().items() if key not in ("checkpoint", "coordinates")}

    def chunks(self, group: Sequence[Responses]) -> list[list[int]]:
        """The subjects' numbers, chunk by chunk. Those with the most rows make the template."""
        order = np.argsort([-responses.present.sum() for responses in group], kind="stable").tolist()
        return [sorted(order[start : start + self.chunk]) for start in range(0, len(order), self.chunk)]

    def split_rows(self, known: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """Of the rows marked `known`, those to train on and those to stop on; None if they are too few for that.

        A fifth is held out, in two blocks, so that neighbouring scans, which share noise, stay on one side.
        """
        rows = np.flatnonzero(known)
        if self.stopping != "held_out":
            return (rows, rows[:0]) if len(rows) > 1 else None
        if len(rows) < FEWEST_ROWS:
            return None
        blocks = np.array_split(rows, 10)
        held_out = np.concatenate([blocks[3], blocks[8]])
        return np.setdiff1d(rows, held_out), held_out

    def trained(self, build: Callable[[Any], Any], baseline: str | None) -> tuple[Any, Outcome]:
        """The learner that `build` makes on the device, trained, and set against its `baseline` if it has one."""
        from crossbrain.core.optimisers import Optimiser
        from crossbrain.core.training import train

        with computing(self.title, "Lower chunk or batch_size, or use a smaller network."):
            learner = build(find_device(self.device))
            learner.is_small = learner.x.numel() < _WORTH_THREADS
            history = train(learner, Optimiser([(learner, self.learning_rate)], "adam"), self.schedule)
            if baseline is None or self.stopping != "held_out":
                return learner, Outcome(history.curve, history.kept_step, False)
            gains = learner.baseline_gains()
        curve = history.curve.assign(**{f"held_out_{baseline}": matching_error(gains)})
        # Three standard errors, as the step was picked on the same rows, and neighbouring rows are alike.
        return learner, Outcome(curve, history.kept_step, not is_clearly_better(learner.gains, gains, 3))


def known_rows(group: Sequence[Responses], template: np.ndarray | None) -> np.ndarray:
    """Which rows can be learned from: those that two subjects have, or one and the template."""
    counts = np.sum([responses.present for responses in group], axis=0)
    if template is None:
        return counts > 1
    return (counts > 0) & (template.any(axis=1) | ~template.any())  # a parcel of dead columns has a template of zeros


def matching_gains(shared: np.ndarray, group: Sequence[Responses], rows: np.ndarray) -> np.ndarray:
    """How well each of these `rows` of the group, mapped, picks out its own row in the mean of the others.

    Agreement alone would not do, as networks can raise it by all computing functions of the one strongest signal.
    """
    present = np.stack([responses.present[rows] for responses in group])
    labels = None if group[0].labels is None else group[0].labels[rows]
    marks = present[..., None].astype(shared.dtype)
    centred = shared - marks.mT @ shared / np.maximum(marks.sum(1, keepdims=True), 1)
    centred[~present] = 0
    mapped = [Responses(values, own, labels) for values, own in zip(centred, present, strict=True)]
    similarities = held_out_similarities(Anatomical(), [Fold(mapped, mapped)], _RIVALS)
    return evidence([similarities]) / np.log(similarities.offered.sum(axis=1).clip(2))


def matching_error(gains: np.ndarray) -> float:
    """The cross-entropy of picking the right row, as a share of that by chance: 0 is certainty, 1 no information."""
    return float(1 - gains.mean())
