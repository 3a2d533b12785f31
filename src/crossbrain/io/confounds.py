"""Tables of confounds: fMRIPrep's of any version, HCP's movement regressors, or the user's own."""

import re
from collections.abc import Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np
import pandas as pd

from crossbrain.core.errors import InputError, listing
from crossbrain.core.run import Run
from crossbrain.io.files import read_json
from crossbrain.io.formats.text import NumberTable
from crossbrain.io.tables import folded

MOTION = ("trans_x", "trans_y", "trans_z", "rot_x", "rot_y", "rot_z")
_STRATEGIES = {"motion": MOTION, "motion24": MOTION, "wm_csf": ("white_matter", "csf"), "all": ("*",)}
_OLD_NAMES = dict(zip(("X", "Y", "Z", "RotX", "RotY", "RotZ"), MOTION, strict=True))
_OLD_NAMES |= {"WhiteMatter": "white_matter", "CSF": "csf", "GlobalSignal": "global_signal"}
_OLD_NAMES |= {"FramewiseDisplacement": "framewise_displacement", "aCompCor": "a_comp_cor_"}
_OLD_NAMES |= {"NonSteadyStateOutlier": "non_steady_state_outlier"}
_N_COMPCOR = 6
_LARGEST_MOVEMENT = 0.5  # mm from one scan to the next
_HEAD_RADIUS = 50.0  # mm, which turns rotations into displacements


class Confounds:
    """One run's table. Only its header is read until values or censored scans are asked for."""

    def __init__(self, path: Path, n_scans: int) -> None:
        self.path, self._n_scans, self._table = path, n_scans, NumberTable(path)
        given, width = self._table.names, self._table.width
        self._is_hcp = path.name.startswith("Movement_Regressors")
        if given is None:
            motion = MOTION if width == len(MOTION) or self._is_hcp else ()
            given = [*motion, *(f"column_{number + 1}" for number in range(len(motion), width))]
        self._given = given
        usual = list(map(folded, given))
        self.names = usual if any(name in usual for name in MOTION) else [_current_name(name) for name in given]

    def has(self, strategy: str) -> bool:
        return all(name in self.names for name in _STRATEGIES[strategy])

    def columns(self, strategy: str) -> list[int]:
        """The columns of a strategy, or those whose names match it."""
        if strategy == "compcor":
            return self._compcor()
        if strategy == "scrub":
            strategy = "motion" if self._is_hcp else "framewise_displacement"
        found = []
        for pattern in _STRATEGIES.get(strategy, (strategy,)):
            spellings = enumerate(zip(self.names, self._given, strict=True))
            if pattern in self.names:
                found.append(self.names.index(pattern))
            elif matches := [index for index, both in spellings if any(fnmatchcase(name, pattern) for name in both)]:
                found += matches
            else:
                choices = listing(["none", "drift", *_STRATEGIES, "compcor", "scrub", *self._given], 14)
                raise InputError(f"{self.path} has no confound {pattern!r}. Choose --confounds from: {choices}.")
        return found

    def regressors(self, strategies: Sequence[str]) -> np.ndarray:
        blocks = [np.empty((self._n_scans, 0))]
        for strategy in (strategy for strategy in strategies if strategy != "scrub"):
            block = self._values(self.columns(strategy))
            if strategy == "motion24":
                block = np.c_[block, np.diff(block, axis=0, prepend=np.nan)]
                block = np.c_[block, block**2]
            blocks.append(block)
        regressors = np.hstack(blocks)
        # Differences have no first value; like nilearn, repeat the second.
        regressors[0] = np.where(np.isnan(regressors[0]), regressors[min(1, self._n_scans - 1)], regressors[0])
        return regressors

    def usable(self, scrub: bool) -> np.ndarray:
        """Which scans are in the steady state and, with `scrub`, free of sudden movement."""
        flags = self._values([index for index, name in enumerate(self.names) if name.startswith("non_steady_state")])
        steady = np.count_nonzero(flags > 0, axis=1) == 0
        if not scrub:
            return steady
        movement = self._values(self.columns("scrub"))
        if self._is_hcp:
            steps = np.abs(np.diff(movement, axis=0, prepend=movement[:1]))
            movement = np.c_[steps[:, :3], _HEAD_RADIUS * np.radians(steps[:, 3:])]
        return steady & (np.nansum(movement, axis=1) <= _LARGEST_MOVEMENT)

    def _values(self, columns: Sequence[int]) -> np.ndarray:
        values = self._table.read(columns)
        if len(values) != self._n_scans:
            raise InputError(
                f"{self.path} has {len(values)} rows for {self._n_scans} scans. If scans were cut from the image, "
                "cut the same rows here; or pass --confounds drift to do without the table."
            )
        return values

    def _compcor(self) -> list[int]:
        sidecar = self.path.with_suffix(".json")
        about = read_json(sidecar) if sidecar.exists() else {}
        components = self.columns("a_comp_cor_*")
        of_both = [i for i in components if about.get(self.names[i], {}).get("Mask", "combined") == "combined"]
        return (of_both or components)[:_N_COMPCOR]


def read_motion(path: Path, n_scans: int) -> np.ndarray | None:
    """The table's six parameters of head motion for each scan, if it has them."""
    table = Confounds(path, n_scans)
    return table.regressors(["motion"]) if table.has("motion") else None


def read_head_motion(path: Path, n_scans: int) -> np.ndarray:
    """As `read_motion`, for a table that is meant to hold motion: any six columns will do."""
    table = Confounds(path, n_scans)
    if not table.has("motion") and len(table.names) != len(MOTION):
        raise InputError(f"{path} has {len(table.names)} columns. Give it six, or name them {listing(MOTION)}.")
    return table.regressors(["motion" if table.has("motion") else "all"])


def kept_motion(run: Run) -> pd.DataFrame | None:
    """The head motion to write beside an extracted run. A table that cannot be read costs only the confound check."""
    with suppress(InputError):
        if run.motion is not None and (motion := run.motion()) is not None:
            return pd.DataFrame(motion, columns=list(MOTION))
    return None


def _current_name(name: str) -> str:
    root = re.sub(r"[0-9]+$", "", name)
    return _OLD_NAMES[root] + name[len(root) :] if root in _OLD_NAMES else name.lower()
