"""Decode what a person is doing from fMRI, using other people's brains."""

from importlib import import_module
from typing import Any

__version__ = "0.3.0"

# Names resolve on first use, so that `crossbrain --help` does not wait for NumPy and scikit-learn.
_HOMES = {
    "Dataset": "core.dataset",
    "Decoder": "decode.decoder",
    "Encoder": "decode.transfer",
    "GridResult": "evaluation.grid.result",
    "InputError": "core.errors",
    "MapResult": "evaluation.maps.result",
    "Patterns": "decode.saliency",
    "Result": "evaluation.result",
    "Run": "core.run",
    "Saliency": "decode.saliency",
    "Space": "core.space",
    "align_study": "evaluation.agreement",
    "compare": "evaluation.comparison",
    "evaluate": "evaluation.evaluate",
    "evaluate_grid": "evaluation.grid.evaluate",
    "isc": "evaluation.maps.isc",
    "load": "io.load",
    "load_grid": "store.grids",
    "load_maps": "store.maps",
    "load_model": "store.models",
    "load_result": "store.results",
    "resources": "core.resources",
    "run": "app.analysis",
    "save": "store.models",
    "searchlight": "evaluation.maps.searchlight",
}
_PACKAGES = {"align": "align", "features": "features", "io": "io", "networks": "decode.networks", "report": "report"}

__all__ = [*_HOMES, *_PACKAGES]


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return import_module(f"{__name__}.{_PACKAGES[name]}")
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
