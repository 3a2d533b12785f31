"""The options of decoding and evaluation, as flags and as saved with results. Nothing heavy is imported here."""

import re
from enum import Enum, auto
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, field_validator

from crossbrain.core.errors import InputError, unknown
from crossbrain.core.names import MOST_DIGITS

PYTHON_NAMES = {"align": "aligner", "seed": "random_state", "folds": "cv"}
UNSET = "none"  # the level of a grid that leaves an option out, as TOML has no word for that


def explained(error: ValidationError) -> str:
    """The first fault in a settings model, as one sentence."""
    first = error.errors()[0]
    name, context = next((part for part in reversed(first["loc"]) if isinstance(part, str)), ""), first.get("ctx", {})
    if first["type"] == "missing":
        return f"{name} is missing. Add it."
    if first["type"] == "literal_error":
        return str(unknown(name, first["input"], re.findall(r"'([^']*)'", context["expected"])))
    return str(context.get("error") or f"{name}: {first['msg']}; got {first['input']!r}.")


def check_digits(name: str, value: Any) -> None:
    """Python refuses to convert a number of thousands of digits, and one of hundreds overflows a float."""
    in_text = isinstance(value, str) and re.search(rf"\d{{{MOST_DIGITS + 1}}}", value)
    if in_text or (isinstance(value, int) and abs(value) >= 10**MOST_DIGITS):
        raise InputError(f"{name} holds a number of over {MOST_DIGITS} digits. Give a smaller one.")


class Settings(BaseModel):
    """A group of options. Each field is a flag, with its docstring as help, and a key of `analysis.toml`."""

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True, coerce_numbers_to_str=True)

    @classmethod
    def of(cls, **options: Any) -> Self:
        """The settings, or an `InputError` that says which option is wrong."""
        try:
            return cls(**options)
        except ValidationError as error:
            raise InputError(explained(error)) from None

    @field_validator("*")
    @classmethod
    def _no_endless_number(cls, value: Any, info: ValidationInfo) -> Any:
        check_digits(str(info.field_name), value)
        return value

    def parameters(self) -> dict:
        """The options that were given, as keywords for the Python class or function."""
        given = self.model_dump(exclude_defaults=True)
        given |= {name: int(given[name]) for name in ("window", "step", "parcels") if given.get(name, "").isdecimal()}
        return {PYTHON_NAMES.get(name, name): value for name, value in given.items()}


class Place(Enum):
    """Marks an option whose text holds paths, which in `analysis.toml` start from the file's folder."""

    PATH = auto()
    FILES = auto()
    FILES_OR_NAME = auto()
    FILE_AND_COLUMN = auto()


class DecoderSettings(Settings):
    """The parameters of `Decoder`."""

    window: str | None = None
    """The length of a window or an epoch: scans, or seconds as 43s."""
    step: str | None = None
    """From one window to the next: scans, or seconds. By default a quarter of the window."""
    samples: Literal["scans", "windows", "blocks", "epochs", "betas"] | None = None
    """What one sample is. By default, what suits the design."""
    betas: Literal["trial", "condition"] = "trial"
    """What a GLM estimate is made for."""
    features: str = "auto"
    """auto, activity, correlation, mesh or tangent. Settings may follow, as in mesh:alpha=256."""
    classifier: str = "auto"
    """auto, ridge, logistic, svm, nu-svm, rbf-svm, knn or lda; a network: mlp, sdae, tcn or rnn; or a published one:
    thesis-correlation, thesis-mesh or thesis-activity. A network's settings may follow, as in mlp:widths=64,32."""
    align: str | None = None
    """Align subjects on their calibration runs: auto, or a method such as srm, gcca, ha or searchlight.
    Settings may follow, as in srm:n_components=50."""
    parcels: Annotated[str | None, Place.FILES_OR_NAME] = None
    """Average voxels in this many functional parcels, or in the regions of this atlas."""
    voxels: float | None = None
    """Keep the most telling voxels (of each parcel): a count, or a share under 1."""
    encoder: Annotated[str | None, Place.PATH] = None
    """The folder that pretrain wrote. Its encoder gives the features."""
    layer: int | None = None
    """The layer of the encoder to use, counted from 1. Layer 0 is its input, whitened."""
    fine_tune: bool = False
    """Train the encoder further on the labels, in each fold."""
    templates: bool = True
    """Let auto use the task's schedule, through response templates."""
    effort: Literal["quick", "thorough"] = "quick"
    """How widely auto searches."""
    seed: int = 0
    """One seed gives one result."""
    device: str = "auto"
    """Where to compute: auto, cpu, cuda or cuda:1."""


# What a grid can vary. The seed would change the folds.
DATA_AXES = ("training_subjects", "calibration_length")
AXES = (*(name for name in DecoderSettings.model_fields if name not in ("seed", "device")), *DATA_AXES)


class EvaluationSettings(Settings):
    """The parameters of `evaluate`."""

    protocol: Literal["across", "within"] = "across"
    """Hold out subjects, or runs within each subject."""
    folds: str | None = None
    """A number, loo for one subject or run out, or 80/10/10. By default 5 across subjects, and loo within."""
    calibrate: tuple[str, ...] = ()
    """The runs to align on, such as task=film. They are never scored."""
    test: tuple[str, ...] = ()
    """Score only these runs, such as task=recall, and train on the rest."""
    permutations: int = Field(default=0, ge=0)
    """Shuffle the labels this many times for a p-value; 1000 is usual."""
    saliency: bool = False
    """Find each class's strongest connections, and write its pattern in each brain."""
    confound_check: bool = True
    """Also decode the labels from head motion, and from time in the run, alone."""


class ComputeSettings(Settings):
    """The parameters of `resources`. They have no say in a result."""

    jobs: int | None = None
    """The number of cores to use. By default, all."""
    memory: str | None = None
    """The most memory to use, such as 8GB. By default, a share of what the machine allows."""
    scheduler: str | None = None
    """The address of a running Dask scheduler, such as tcp://node1:8786."""
