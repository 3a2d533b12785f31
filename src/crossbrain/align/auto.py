"""The default aligner, which chooses and blends."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from crossbrain.align import checks
from crossbrain.align.anatomical import Anatomical
from crossbrain.align.anchored import COPIES_HELD
from crossbrain.align.base import Aligner
from crossbrain.align.race import TOLERANCE, Pair, Race, Trial
from crossbrain.align.responses import Responses
from crossbrain.align.search import Search, deep_candidates
from crossbrain.align.streaming import COPIES
from crossbrain.align.validation import make_folds, sampled
from crossbrain.align.weighted_cca import WeightedCCA
from crossbrain.core.errors import check_choice, check_count
from crossbrain.core.identity import digest
from crossbrain.core.resources import require_memory
from crossbrain.core.sharing import sharing
from crossbrain.core.storable import Storable


@dataclass(frozen=True)
class _Effort:
    """What validation may use: held-out rows of all subjects together, subjects, columns, and rounds of search.

    `tolerance` is that of the `Race`; at 0, no candidate is passed over.
    """

    held_out_rows: int
    subjects: int
    columns: int
    rounds: int
    tolerance: float
    networks: bool = False


EFFORTS = {"quick": _Effort(4_000, 16, 10_000, 1, TOLERANCE), "thorough": _Effort(40_000, 48, 40_000, 3, 0.0, True)}
# A window with more columns than there are rows makes a map four times the size of its subject's calibration data.
_LARGEST_DUAL = 1 << 24  # values of one subject, up to which that is allowed


@dataclass(frozen=True, eq=False)
class Member(Storable):
    """One block of the shared space: `width` columns of `aligner`, times `gain`, with `share` of the variance."""

    aligner: Aligner
    template: Any
    width: int
    gain: float
    share: float


@dataclass(frozen=True, eq=False)
class Blend(Storable):
    members: list[Member]
    reason: str


class AutoAlign(Aligner):
    """Chooses a method and its settings on held-out calibration rows, and blends two if that is better still.

    The candidates are `WeightedCCA`, also by class if labels recur; and, if subjects have the same columns,
    anatomy and `AnchoredRidge`, which `coordinates` make local. Plain anatomy is kept unless something clearly
    beats it. `common_columns=False` says that equal widths are a coincidence. `effort="thorough"` validates on more
    of the data, searches further, and tries `DeepHyperalignment` and `ConvolutionalAutoencoder`. `describe()` says
    what was chosen.
    """

    title = "Automatic alignment"
    batched = False

    def __init__(
        self,
        coordinates: np.ndarray | None = None,
        effort: str = "quick",
        common_columns: bool = True,
        random_state: int = 0,
        device: str = "auto",
    ) -> None:
        self.coordinates = coordinates
        self.effort = effort
        self.common_columns = common_columns
        self.random_state = random_state
        self.device = device

    def check_settings(self, n_rows: int, widths: Sequence[int]) -> None:
        check_choice("effort", self.effort, EFFORTS)
        check_count("random_state", self.random_state, 0)
        if self.coordinates is not None and self.common_columns and len(set(widths)) == 1:
            checks.check_coordinates(self.coordinates, n_rows, widths[0])
        WeightedCCA().check_settings(n_rows, widths)
        copies = COPIES_HELD + 4 if self.common_columns and len(set(widths)) == 1 else COPIES
        require_memory(4 * copies * n_rows * max(widths), self.title, "Use srm, gcca or Local, which need far less.")

    def joins_by_column(self, template: Blend) -> bool:
        return any(member.aligner.needs_common_columns for member in template.members)

    def describe_template(self, template: Blend) -> str:
        names = [member.aligner.describe_template(member.template) for member in template.members]
        names = [name[0].lower() + name[1:] for name in names]
        if len(names) > 1:
            names = [f"{member.share:.0%} {name}" for member, name in zip(template.members, names, strict=True)]
        return f"{template.reason}, {'a blend of ' * (len(names) > 1)}{' and '.join(names)}"

    def error_curve_of(self, template: Blend) -> pd.DataFrame | None:
        curves = (member.aligner.error_curve_of(member.template) for member in template.members)
        return next((curve for curve in curves if curve is not None), None)

    def fit_group(self, group: Sequence[Responses]) -> tuple[Blend, list[list]]:
        with sharing():  # of the windows that validation has laid out
            return self._blended(group)

    def _blended(self, group: Sequence[Responses]) -> tuple[Blend, list[list]]:
        common = self.common_columns and len({responses.width for responses in group}) == 1
        chosen, shares, reason = self._validated(group, common)
        members, maps = [], []
        for (aligner, mean_square), share in zip(chosen, shares, strict=True):
            if getattr(aligner, "coordinates", None) is not None:
                aligner = aligner.unfitted().set_params(coordinates=np.array(self.coordinates, dtype=float))
            template, own = aligner.solve(group)
            width = aligner.apply_map(own[0], template, group[0].values[:1]).shape[-1]
            gain = (share / (width * mean_square)) ** 0.5 if len(chosen) > 1 else 1.0
            members.append(Member(aligner, template, width, gain, share))
            maps.append(own)
        if len(members) > 1:
            members = [replace(m, gain=m.gain * sum(other.width for other in members) ** 0.5) for m in members]
        return Blend(members, reason), [list(own) for own in zip(*maps, strict=True)]

    def fit_map(self, responses: Responses, template: Blend) -> list:
        return self.fit_maps([responses], template)[0]

    def fit_maps(self, group: Sequence[Responses], template: Blend) -> list[list]:
        maps = []
        for member in template.members:
            aligner = member.aligner.unfitted()
            aligner.device = self.device  # which may have been set anew, on another machine
            maps.append(aligner.solve_maps(group, member.template))
        return [list(own) for own in zip(*maps, strict=True)]

    def apply_map(self, subject_map: list, template: Blend, rows: np.ndarray) -> np.ndarray:
        pairs = zip(template.members, subject_map, strict=True)
        return np.hstack([member.gain * member.aligner.apply_map(own, member.template, rows) for member, own in pairs])

    def invert_map(self, subject_map: list, template: Blend, shared: np.ndarray) -> np.ndarray:
        blocks = np.split(shared, np.cumsum([member.width for member in template.members])[:-1], axis=1)
        parts = zip(template.members, subject_map, blocks, strict=True)
        return np.sum([m.share * m.aligner.invert_map(own, m.template, x / m.gain) for m, own, x in parts], axis=0)

    def _validated(self, group: Sequence[Responses], common: bool) -> tuple[list[tuple[Aligner, float]], list, str]:
        """The chosen aligners, each with the mean square of its shared values; their shares; and the reason."""
        effort, key = EFFORTS[self.effort], group[0].key and digest([self, [responses.key for responses in group]])
        places = np.asarray(self.coordinates, dtype=float) if common and self.coordinates is not None else None
        sample, places = sampled(group, places, effort.subjects, effort.columns, self.random_state)
        race = Race(make_folds(sample, effort.held_out_rows), effort.tolerance, key)
        if not race.folds:
            aligner = Anatomical() if common else WeightedCCA(device=self.device)
            return [(aligner, 1.0)], [1.0], "With too few rows to validate a choice"
        trials, shares, reason = self._choose(race, group, common, places)
        return [(trial.aligner, trial.mean_square) for trial in trials], shares, reason

    def _deep(self, group: Sequence[Responses], common: bool, places: np.ndarray | None) -> list[Aligner]:
        """The aligners with networks that could take the whole group, set for the columns at `places`."""
        if not EFFORTS[self.effort].networks:
            return []
        widths, coordinates = [responses.width for responses in group], self.coordinates if common else None
        able = deep_candidates(group[0].n_rows, widths, coordinates, self.random_state, self.device)
        return [aligner.set_params(coordinates=places) if aligner.needs_coordinates else aligner for aligner in able]

    def _choose(
        self, race: Race, group: Sequence[Responses], common: bool, places: np.ndarray | None
    ) -> tuple[list[Trial], list[float], str]:
        search, reason = Search(race, EFFORTS[self.effort].rounds, self.device), "Chosen on held-out calibration rows"
        deep = [Trial(aligner, race) for aligner in self._deep(group, common, places)]
        functional = search.functional(common)
        functional = search.unless_beaten(functional, [t for t in deep if not t.aligner.needs_common_columns], 2)
        if not common:
            return [functional], [1.0], reason

        largest = group[0].n_rows if group[0].size > _LARGEST_DUAL else np.inf
        anatomical = search.anatomical(functional, places, group[0].width, largest)
        anatomical = search.unless_beaten(anatomical, [t for t in deep if t.aligner.needs_common_columns], 2)
        single, pair = search.unless_beaten(functional, [anatomical], 0), Pair(anatomical, functional)
        gain = race.lead(pair, single, 2) if anatomical.mean_square and functional.mean_square else 0
        is_blend = gain > 2 * race.worth_having(single)  # it takes two fits, and widens the shared space
        if not race.lead(pair if is_blend else single, search.plain, 3):
            return [search.plain], [1.0], "As nothing clearly beat it on held-out calibration rows"
        return (list(pair.trials), [pair.share, 1 - pair.share], reason) if is_blend else ([single], [1.0], reason)
