"""The walk through an aligner's settings, in a race on held-out rows."""

from collections.abc import Sequence
from typing import Any

from crossbrain.align.base import Aligner
from crossbrain.align.race import Pair, Race, Trial

PENALTIES = (0.02, 0.06, 0.2, 0.5, 1.5, 5.0, 15.0)


class Walk:
    """Leads to the `best` trial by changing one setting at a time: the best on its own, or beside a `partner`."""

    def __init__(self, start: Aligner, race: Race, partner: Trial | None = None) -> None:
        self.best, self._race = Trial(start, race), race
        self.leader: Trial | Pair = Pair(self.best, partner) if partner else self.best
        self._tried = [_settings(start)]

    def along(self, name: str, scale: Sequence[Any], n_errors: float = 1) -> float:
        """Goes up the scale, or else down, for as long as its steps are worth having, and gives their gain.

        A step is taken if it gains `n_errors` standard errors.
        """
        place, total = scale.index(getattr(self.best.aligner, name)), 0.0
        for onward in (scale[place + 1 :], scale[:place][::-1]):
            for value in onward:
                total += (gain := self._step(name, value, n_errors))
                if gain <= self._race.worth_having(self.leader):
                    break
            if total:
                break
        return total

    def _step(self, name: str, value: Any, n_errors: float) -> float:
        setattr(aligner := self.best.aligner.unfitted(), name, value)
        if _settings(aligner) in self._tried:
            return 0.0
        self._tried.append(_settings(aligner))
        trial, leader = Trial(aligner, self._race), self.leader
        rival = Pair(trial, leader.trials[1], leader.share) if isinstance(leader, Pair) else trial
        if gain := self._race.lead(rival, leader, n_errors):
            self.best, self.leader = trial, rival
        return gain


def _settings(aligner: Aligner) -> dict[str, Any]:
    return {name: value for name, value in vars(aligner).items() if name != "coordinates"}
