"""Which labels may trade places if the brain says nothing of them (after Winkler et al. 2015).

Labels move at the lowest level at which they differ: between the blocks or trials of a run, the runs of a session, the
sessions of a subject, the subjects of a group, or whole subjects and groups. Samples never change; they take the label
that their unit is dealt.
"""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from math import lgamma, log
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from crossbrain.core.dataset import sort_labels
from crossbrain.core.errors import InputError, check_count
from crossbrain.core.events import scan_spans
from crossbrain.core.metrics import class_codes
from crossbrain.core.run import Run
from crossbrain.core.splits import families
from crossbrain.features.plan import Plan, stretches
from crossbrain.features.samples import Samples

ENOUGH_ARRANGEMENTS = 100  # with fewer, even a faultless decoder could not reach p = 0.01
_MOST_PERMUTATIONS = 100_000
_LONE_ROWS = 0.25  # share of stretches that are one row long, above which rows are trials and not parts of blocks

WITHIN_RUNS = "between the blocks or trials of each run"
IN_STEP = f"{WITHIN_RUNS}, alike in runs that share a schedule"
_ABOVE_RUNS = (
    "between the runs of each session",
    "between the runs or sessions of each subject",
    "between the subjects of each group",
    "between whole subjects or groups",
)


class _Exchange(NamedTuple):
    """Slots whose labels trade places."""

    slots: list[int]
    level: str


@dataclass(frozen=True, eq=False)
class Shuffling:
    """The rearrangements of a study's labels.

    For each sample: `source` is its run; `unit` numbers the trial, block, run or subject whose samples always share a
    label; `slot` is its place among `slot_labels`, and runs that are shuffled in step share slots; `comparable` is
    false where a long unit goes on past the length of the short class's, as only units that are alike can be exchanged.
    `fixed_schedule` says that runs share their order of labels, and have too few blocks to be shuffled in step.
    """

    classes: list[Any]
    source: np.ndarray
    unit: np.ndarray
    slot: np.ndarray
    comparable: np.ndarray
    slot_labels: np.ndarray
    exchanges: list[_Exchange]
    fixed_schedule: bool = False

    @classmethod
    def of(
        cls, runs: Sequence[Run], plan: Plan, samples: Samples, strata: Mapping[Run, Hashable] | None = None
    ) -> "Shuffling":
        """For the samples that `cut_samples(plan, runs, ...)` gave, of runs that all have labels.

        Whole runs and subjects trade labels only within a stratum. A run that `strata` lacks keeps its labels, unless
        they are those of its whole session or subject.
        """
        strata = dict.fromkeys(runs, 0) if strata is None else strata
        in_step = _Builder(runs, plan, samples, strata, in_step=True).build()
        if IN_STEP not in in_step.levels or in_step.has_enough:
            return in_step
        in_time = any(run.tr for run in runs) or not _rows_are_trials(runs)  # else estimates, listed in one order
        return replace(_Builder(runs, plan, samples, strata, in_step=False).build(), fixed_schedule=in_time)

    def labellings(self, n: int, seed: int = 0) -> np.ndarray:
        """The true labels and then `n` random rearrangements, as (1 + n) × slots. The first do not depend on `n`."""
        drawn = np.tile(self.slot_labels, (1 + n, 1))
        for index, (slots, _) in enumerate(self.exchanges):
            drawn[1:, slots] = np.random.default_rng([seed, index]).permuted(drawn[1:, slots], axis=1)
        return drawn

    @property
    def moves(self) -> np.ndarray:
        """Which samples can get another label."""
        return np.isin(self.slot, [slot for slots, _ in self.exchanges for slot in slots])

    @property
    def levels(self) -> list[str]:
        levels = dict.fromkeys(level for _, level in self.exchanges)
        return [level for level in levels if level != WITHIN_RUNS or IN_STEP not in levels]

    @property
    def log_arrangements(self) -> float:
        """The logarithm of their number. Those that only rename the classes count as one, as they score alike."""
        counts = np.array(
            [np.bincount(self.slot_labels[slots], minlength=len(self.classes)) for slots, _ in self.exchanges]
        ).reshape(-1, len(self.classes))
        orders = sum(lgamma(row.sum() + 1) - sum(lgamma(count + 1) for count in row) for row in counts)
        alike = Counter(column.tobytes() for column in counts.T if column.any())
        return orders - sum(lgamma(size + 1) for size in alike.values())

    @property
    def has_enough(self) -> bool:
        return self.log_arrangements > log(ENOUGH_ARRANGEMENTS) - 1e-9

    def describe(self) -> str:
        sentences = [f"Labels were shuffled {'; and '.join(self.levels)}."] if self.exchanges else []
        if not self.has_enough:
            count = round(np.exp(self.log_arrangements))
            sentences.append(
                f"The design allows only {count} distinct arrangement{'s' * (count > 1)} of its labels, "
                f"so the p-value cannot be much under {1 / count:.2g} however well the decoder does."
            )
        if self.fixed_schedule:
            sentences.append(
                "Runs share their order of labels, in too few blocks for a test to tell a label from its place in the "
                "run: the p-value speaks for the two together."
            )
        return " ".join(sentences)


class _Node(NamedTuple):
    """Runs that all have one label."""

    runs: list[int]
    label: int


class _Builder:
    def __init__(
        self, runs: Sequence[Run], plan: Plan, samples: Samples, strata: Mapping[Run, Hashable], in_step: bool
    ) -> None:
        self.runs, self.plan, self.samples, self.strata, self.in_step = runs, plan, samples, strata, in_step
        self.classes = sort_labels(set(samples["label"]))
        self.y = class_codes(samples["label"], self.classes)
        self.of_run = {int(run): rows for run, rows in samples.table("source").groupby("source").indices.items()}
        self.unit, self.slot = np.zeros((2, len(samples)), dtype=int)
        self.n_units = 0
        self.slot_labels: list[int] = []
        self.exchanges: list[_Exchange] = []

    def build(self) -> Shuffling:
        mixed = [index for index, rows in self.of_run.items() if np.ptp(self.y[rows])]
        self._exchange_trials(mixed)
        family = families(self.runs)
        paths = [(family[run.subject], run.subject, run.entities.get("session")) for run in self.runs]
        pure = self.of_run.keys() - set(mixed)
        nodes = [(paths[i], _Node([i], self.y[rows[0]]) if i in pure else None) for i, rows in self.of_run.items()]
        sessions = any(path[2] is not None for path in paths)
        for level in _ABOVE_RUNS if sessions else (_ABOVE_RUNS[1], *_ABOVE_RUNS[1:]):
            nodes = list(self._climb(nodes, level))
        labels = np.array(self.slot_labels, dtype=np.min_scalar_type(-len(self.classes)))
        return Shuffling(
            self.classes, self.samples["source"], self.unit, self.slot, self._comparable(), labels, self.exchanges
        )

    def _exchange_trials(self, mixed: list[int]) -> None:
        by_row = self.plan.kind == "scans" and _rows_are_trials([self.runs[index] for index in mixed])
        schedules: dict[tuple[bool, Hashable], list[tuple[np.ndarray, np.ndarray]]] = {}
        for index in mixed:
            run, rows = self.runs[index], self.of_run[index]
            order, trial = _trials(run, self.plan, self.samples.take(rows), by_row)
            key = (run in self.strata, order if self.in_step else index)
            schedules.setdefault(key, []).append((rows, trial))
            distinct, unit = np.unique(trial, return_inverse=True)
            self.unit[rows] = self.n_units + unit
            self.n_units += len(distinct)
        for (moves, _), members in schedules.items():
            rows, trial = map(np.concatenate, zip(*members, strict=True))
            _, first, slot = np.unique(trial, return_index=True, return_inverse=True)
            self.slot[rows] = len(self.slot_labels) + slot
            slots = list(range(len(self.slot_labels), len(self.slot_labels) + len(first)))
            self.slot_labels += self.y[rows[first]].tolist()
            if moves:
                self.exchanges.append(_Exchange(slots, IN_STEP if len(members) > 1 else WITHIN_RUNS))

    def _climb(self, nodes: list[tuple[tuple, _Node | None]], level: str) -> Iterator[tuple[tuple, _Node | None]]:
        """Merge the nodes of each parent if all have one label, and else exchange them. None has several labels."""
        children: dict[tuple, list[_Node | None]] = {}
        for path, node in nodes:
            children.setdefault(path, []).append(node)
        for path, siblings in children.items():
            pure = [node for node in siblings if node is not None]
            if path and len(pure) == len(siblings) and len({node.label for node in pure}) == 1:
                yield path[:-1], _Node([index for node in pure for index in node.runs], pure[0].label)
            else:
                self._exchange_nodes(pure, level)
                yield path[:-1], None

    def _exchange_nodes(self, nodes: list[_Node], level: str) -> None:
        by_stratum: dict[frozenset, list[int]] = {}
        for node in nodes:
            rows = np.concatenate([self.of_run[index] for index in node.runs])
            self.unit[rows], self.slot[rows] = self.n_units, len(self.slot_labels)
            stratum = frozenset(self.strata[run] for index in node.runs if (run := self.runs[index]) in self.strata)
            by_stratum.setdefault(stratum, []).append(len(self.slot_labels))
            self.n_units += 1
            self.slot_labels.append(node.label)
        for stratum, slots in by_stratum.items():
            if stratum and len({self.slot_labels[slot] for slot in slots}) > 1:
                self.exchanges.append(_Exchange(slots, level))

    def _comparable(self) -> np.ndarray:
        """Were long units to swap labels with short ones, the shuffled scores would vary less than the true one."""
        table = pd.DataFrame({"unit": self.unit, "y": self.y})
        table["scored"] = np.array([run in self.strata for run in self.runs])[self.samples["source"]]
        usual = table[table["scored"]].groupby(["y", "unit"]).size().groupby("y").median()
        if usual.min() == usual.max():
            return np.ones(len(table), dtype=bool)
        return table.groupby(["unit", "scored"]).cumcount().to_numpy() < usual.min()


def _rows_are_trials(runs: Sequence[Run]) -> bool:
    """Whether labels change from row to row, so that two alike in a row are a coincidence."""
    spans = [stretches(run.labelling.trial) for run in runs if run.events is None]
    return bool(spans) and np.concatenate([first == last for first, last in spans]).mean() > _LONE_ROWS


def _trials(run: Run, plan: Plan, samples: Samples, by_row: bool) -> tuple[tuple, np.ndarray]:
    """The labels of the run's trials in order, censored ones included, and the trial of each sample."""
    if plan.kind in ("epochs", "betas") and run.trials is not None and run.tr:
        onsets = scan_spans(run.trials.onset, run.trials.end, run.tr, run.lag)[0].clip(0)
        place = {key: index for index, key in enumerate(zip(onsets, run.trials.label, strict=True))}
        trials = [place[key] for key in zip(samples["start"], samples["label"], strict=True)]
        return tuple(run.trials.label), np.array(trials)
    label, trial, _ = run.labelled_scans()
    if by_row and run.events is None:
        return tuple(label), samples["start"]
    first = stretches(trial)[0]
    began = samples["start"] - (samples["row"] - samples["origin"]) - samples["lead"]
    return tuple(label[first]), np.searchsorted(first, began, side="right") - 1


def check_permutations(count: object) -> int:
    if (number := check_count("permutations", count, minimum=0)) > _MOST_PERMUTATIONS:
        raise InputError(f"permutations must be at most {_MOST_PERMUTATIONS:,}, got {count}. 1000 is usual.")
    return number


def p_value(observed: Any, null: np.ndarray) -> Any:
    """The share of arrangements, the true one among them, that score at least `observed`; `null` is n × its shape."""
    return (1 + (null >= np.asarray(observed) - 1e-9).sum(axis=0)) / (1 + len(null))
