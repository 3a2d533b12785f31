"""The interface of every aligner."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from crossbrain.align import checks
from crossbrain.align.calibration import calibration
from crossbrain.align.responses import Responses
from crossbrain.align.streaming import COPIES, each, each_as_task
from crossbrain.core.errors import InputError, listing
from crossbrain.core.linalg import Array, on_device, require_device, to_numpy, uses_torch
from crossbrain.core.names import subject_title
from crossbrain.core.recording import as_matrix
from crossbrain.core.shelf import shelved, with_arrays
from crossbrain.core.space import Space
from crossbrain.core.storable import Storable


class Aligner(BaseEstimator, Storable):
    """Maps each subject's columns into one shared space.

    Data are `{subject: rows × columns}`. Row i is the same stimulus in everyone, and a row of NaN is one that the
    subject missed. Columns are standardised on the calibration rows; those that are constant or hold NaN are left
    out for that subject, and counted in `left_out_`. In place of an array, a subject may have the path of a `.npy`
    file, which is read when its turn comes. `device` is where maps are fitted; they are kept in NumPy.

    This class checks input and holds all state. A method supplies `fit_template` and `fit_map`, which change
    nothing on `self`, so that `Local` and the other wrappers can call them on parts of the data.
    """

    title: ClassVar[str]
    batched: ClassVar[bool] = True  # whether the method takes `Responses` with leading axes
    portable: ClassVar[bool] = False  # whether it takes `Responses` on a device
    device: str = "auto"

    @property
    def supervised(self) -> bool:
        """Whether the calibration rows need labels."""
        return False

    @property
    def needs_shared_stimulus(self) -> bool:
        """Whether rows are paired. If not, subjects may have any rows, and any number of them."""
        return True

    @property
    def needs_common_columns(self) -> bool:
        """Whether column j must be the same place in everyone."""
        return False

    @property
    def needs_coordinates(self) -> bool:
        """Whether its `coordinates` must be those of the columns that it is given, also within `Local`."""
        return False

    def fit(self, data: Mapping[str, Any], labels: Sequence[Any] | None = None) -> Self:
        """Build the template from these subjects, and each one's map to it. `labels` has an entry for each row."""
        arrays, spaces = checks.read_tables(data, lazy=True)
        if len(arrays) < 2:
            raise InputError(f"Alignment needs at least 2 subjects, but there is only {subject_title(*arrays)}.")
        columns = next((space for space in spaces.values() if space.names), next(iter(spaces.values())))
        if self.needs_shared_stimulus:
            checks.check_same_rows(arrays)
        if self.needs_common_columns:
            checks.check_common_columns(spaces, columns, self.title)
        require_device(self.device)
        self.check_settings(max(map(len, arrays.values())), [rows.shape[1] for rows in arrays.values()])
        codes, classes = self._encoded(labels, arrays, None)
        dtype = np.result_type(*{rows.dtype for rows in arrays.values()})
        group = calibration({name: rows.astype(dtype, copy=False) for name, rows in arrays.items()}, codes)
        if self.needs_shared_stimulus:
            checks.check_overlap(group)
        for name, responses in group.items():
            self.check_subject(subject_title(name), responses, None)

        template, maps = self.unfitted().solve(list(group.values()))
        blank = np.zeros((1, next(iter(spaces.values())).size), dtype)
        if not (n_shared := int(self.apply_map(maps[0], template, blank).shape[-1])):
            raise InputError(f"{self.title} found nothing to align: too few columns vary. Check the mask and the data.")

        self.template_, self.n_shared_ = template, n_shared
        self.classes_, self.columns_, self.n_template_subjects_ = classes, columns, len(group)
        self.rows_ = np.any([r.present for r in group.values()], axis=0) if self.needs_shared_stimulus else None
        self.maps_ = dict(zip(group, maps, strict=True))
        self.scales_ = {name: responses.scale for name, responses in group.items() if responses.scale}
        self.spaces_: dict[str, Space] = spaces
        return self

    def with_subjects(self, data: Mapping[str, Any], labels: Sequence[Any] | None = None) -> Self:
        """A new aligner that also knows these subjects, fitted to the template, which does not move.

        A name that is already known is taken for a new person, and gets a new map.
        """
        self._check_fitted()
        arrays, spaces = checks.read_tables(data, self.columns_, lazy=True)
        if self.rows_ is not None:
            checks.check_same_rows(arrays, len(self.rows_))
        if self.joins_by_column(self.template_):
            checks.check_common_columns(spaces, self.columns_, self.describe_template(self.template_))
        codes, _ = self._encoded(labels, arrays, self.classes_)
        dtype = next(iter(self.scales_.values())).mean.dtype
        group = calibration({name: rows.astype(dtype, copy=False) for name, rows in arrays.items()}, codes)
        if self.rows_ is not None:
            checks.check_overlap(group, self.rows_)
        for name, responses in group.items():
            self.check_subject(subject_title(name), responses, self.template_)

        extended = copy.copy(self)
        maps = self.unfitted().solve_maps(list(group.values()), self.template_)
        extended.maps_ = self.maps_ | dict(zip(group, maps, strict=True))
        extended.scales_ = self.scales_ | {name: r.scale for name, r in group.items() if r.scale}
        extended.spaces_ = self.spaces_ | spaces
        return extended

    def transform(self, data: Mapping[str, Any]) -> dict[str, np.ndarray]:
        """Each subject's rows in the shared space. Every row is mapped on its own; a row of NaN stays NaN."""
        shared = {}
        for name, rows in self._known(data).items():
            scores, present = checks.standardise_new_rows(name, rows, self.spaces_[name], self.scales_[name])
            mapped = self.apply_map(self.maps_[name], self.template_, scores)
            if not present.all():
                mapped[~present] = np.nan
            elif self.scales_[name].changes_nothing and np.may_share_memory(mapped, scores):
                mapped = mapped.copy()  # the scores may be the caller's own array
            shared[name] = shelved(mapped) if len(data) > 1 else mapped
        return shared

    def fit_transform(self, data: Mapping[str, Any], labels: Sequence[Any] | None = None) -> dict[str, np.ndarray]:
        return self.fit(data, labels).transform(data)

    def inverse_transform(self, shared: Mapping[str, Any]) -> dict[str, np.ndarray]:
        """Rows of the shared space, which may be other people's, in each named subject's own columns and units."""
        own = {}
        for name, rows in self._known(shared).items():
            values, scale = as_matrix(rows, subject_title(name)), self.scales_[name]
            if values.shape[1] != self.n_shared_:
                raise InputError(
                    f"{subject_title(name)}: the rows have {values.shape[1]} columns, but the shared space has "
                    f"{self.n_shared_}. Give rows that transform returned."
                )
            if np.isinf(values).any():
                raise InputError(f"{subject_title(name)}: the shared rows hold infinity. Mend them.")
            values = values.astype(scale.mean.dtype, copy=False)
            own[name] = scale.undo(self.invert_map(self.maps_[name], self.template_, values))
            own[name] = shelved(own[name]) if len(shared) > 1 else own[name]
        return own

    @property
    def subjects_(self) -> list[str]:
        return list(self.maps_)

    @property
    def left_out_(self) -> dict[str, int]:
        """For each subject, how many columns were constant or held NaN in its calibration rows."""
        return {name: int((~scale.live).sum()) for name, scale in self.scales_.items()}

    @property
    def error_curve_(self) -> pd.DataFrame | None:
        """If a network was trained, its errors: the column `step`, and one for each curve. Lower is better."""
        return self.error_curve_of(self.template_)

    def describe(self) -> str:
        """One sentence on what was fitted."""
        self._check_fitted()
        rows = "" if self.rows_ is None else f" and {self.rows_.sum()} rows"
        counts = [count for count in self.left_out_.values() if count]
        lost = f"; {sum(counts)} constant or missing columns were left out, in {len(counts)} of the subjects"
        return (
            f"{self.describe_template(self.template_)}, fitted on {self.n_template_subjects_} subjects{rows}, "
            f"gives {self.n_shared_} shared columns{lost if counts else ''}."
        )

    def unfitted(self) -> Self:
        """A copy with the settings alone, which is light enough to hash, and to send to a cluster."""
        blank = object.__new__(type(self))
        blank.__dict__ = {name: item for name, item in vars(self).items() if not name.endswith("_")}
        return blank

    def solve(self, group: Sequence[Responses]) -> tuple[Any, list[Any]]:
        """`fit_group` on this aligner's device, with the answer in NumPy."""
        if not (self.portable and uses_torch(self.device)):
            return self.fit_group(group)
        return _on_host(self.fit_group([responses.on(self.device) for responses in group]))

    def solve_maps(self, group: Sequence[Responses], template: Any) -> list[Any]:
        """`fit_maps`, likewise."""
        if not (self.portable and uses_torch(self.device)):
            return self.fit_maps(group, template)
        template = with_arrays(lambda array: on_device(array, self.device), template)
        return self.fit_maps([responses.on(self.device) for responses in group], template)

    def check_settings(self, n_rows: int, widths: Sequence[int]) -> None:
        """Refuse bad parameters, and jobs that cannot fit, from the shapes alone."""

    def check_subject(self, title: str, responses: Responses, template: Any | None) -> None:
        """Refuse a subject that the method cannot use. `template` is None while it is yet to be built."""

    def fit_template(self, group: Sequence[Responses]) -> Any:
        raise NotImplementedError

    def fit_map(self, responses: Responses, template: Any) -> Any:
        raise NotImplementedError

    def fit_maps(self, group: Sequence[Responses], template: Any) -> list[Any]:
        return self.each_map(lambda i: self.fit_map(group[i], template), group, template)

    def each_map(self, fit: Callable[[int], Any], group: Sequence[Responses], given: Any, copies: int = COPIES) -> list:
        """The map that `fit` gives for each place in the group, which depends on that subject and `given` alone."""
        if group[0].device is not None:
            return each(lambda i: _on_host(fit(i)), group, copies)
        return each_as_task(fit, group, (self, given), "Fitting maps", copies)

    def fit_group(self, group: Sequence[Responses]) -> tuple[Any, list[Any]]:
        """The template and its subjects' maps. A method overrides this where the two share work."""
        template = self.fit_template(group)
        return template, self.fit_maps(group, template)

    def apply_map(self, subject_map: Any, template: Any, rows: Array) -> Array:
        return subject_map.forward(rows)

    def invert_map(self, subject_map: Any, template: Any, shared: Array) -> Array:
        return subject_map.backward(shared)

    def joins_by_column(self, template: Any) -> bool:
        """Whether a newcomer needs the columns that the template's subjects had."""
        return self.needs_common_columns

    def describe_template(self, template: Any) -> str:
        return self.title

    def error_curve_of(self, template: Any) -> pd.DataFrame | None:
        return None

    def _encoded(self, labels: Any, arrays: Mapping[str, np.ndarray], classes: list | None) -> tuple[Any, list | None]:
        if labels is None and self.supervised:
            raise InputError(
                f"{self.title} needs a label for each calibration row. Pass labels, or use another method."
            )
        if labels is None or not (self.supervised or self.needs_shared_stimulus):
            return None, None
        return checks.encode_labels(labels, arrays, classes)

    def _check_fitted(self) -> None:
        if not hasattr(self, "maps_"):
            raise InputError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def _known(self, data: Mapping[str, Any]) -> dict[str, Any]:
        self._check_fitted()
        named = checks.by_name(data)
        if strangers := [name for name in named if name not in self.maps_]:
            raise InputError(
                f"The aligner has no map for {listing(map(subject_title, strangers))}; it knows "
                f"{listing(self.maps_)}. Calibrate new subjects with aligner.with_subjects({{name: rows}})."
            )
        return named


def _on_host(fitted: Any) -> Any:
    return with_arrays(to_numpy, fitted)


def inner_aligner(given: Any, default: Aligner, device: str) -> Aligner:
    """The aligner that a wrapper was given, or its default; on the wrapper's device, if that names one."""
    if given is not None and not isinstance(given, Aligner):
        raise InputError(f"aligner must be an aligner object, such as Hyperalignment(), got {given!r}.")
    inner = (default if given is None else given).unfitted()
    inner.device = inner.device if device == "auto" else device
    return inner
