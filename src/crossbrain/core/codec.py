"""Fitted objects as a JSON tree and a set of named arrays, with nothing to unpickle."""

import math
import pkgutil
from collections.abc import Iterator, Mapping
from functools import cache
from importlib import import_module
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd

from crossbrain.core.errors import InputError
from crossbrain.core.shelf import about_to_read, shelved
from crossbrain.core.storable import Storable

LAYERS_WITH_STORABLES = ("core", "features", "decode", "align", "io", "evaluation")


class TreeEncoder:
    """Turns objects into trees whose every node is a JSON scalar, a list, or `{kind: content}`.

    With `transposing`, an array that lies column by column is stored as its transpose, and so is not copied.
    Version 1 of the formats does not know that.
    """

    def __init__(self, transposing: bool = False) -> None:
        self._transposing = transposing
        self.arrays: dict[str, np.ndarray] = {}
        self._keys: dict[int, tuple[str, np.ndarray]] = {}  # holds the array too, so that its id is not reused

    def encode(self, value: Any) -> Any:
        match value:
            case np.generic():
                return self.encode(value.item())
            case float() if not math.isfinite(value):
                return {"float": str(value)}
            case None | bool() | int() | float() | str():
                return value
            case PurePath():
                return str(value)
            case Storable() if type(value).__module__.startswith("crossbrain."):
                state = {name: self.encode(item) for name, item in vars(value).items()}
                return {"object": {"class": stored_name(type(value)), "state": state}}
            case np.ndarray() if value.dtype.kind in "OU":
                return {"items": [self.encode(value.ravel().tolist()), value.shape, value.dtype.kind]}
            case np.ndarray():
                return self._array(value)
            case pd.DataFrame():
                table = {"table": self.encode({name: column.to_numpy() for name, column in value.items()})}
                texts = [name for name, dtype in value.dtypes.items() if isinstance(dtype, pd.StringDtype)]
                index = None if value.index.equals(pd.RangeIndex(len(value))) else value.index.to_frame(index=False)
                if index is None and not texts:
                    return table
                return {"typed_table": [table, *map(self.encode, (texts, index, list(value.index.names)))]}
            case list():
                return [self.encode(item) for item in value]
            case tuple():
                return {"tuple": self.encode(list(value))}
            case Mapping():
                return {"dict": [[self.encode(key), self.encode(item)] for key, item in value.items()]}
        raise InputError(
            f"A {type(value).__name__} cannot be saved, as saved models hold no code. "
            "Give features, classifiers and aligners by name, or as crossbrain's own objects."
        )

    def _array(self, array: np.ndarray) -> dict[str, str]:
        transposed = self._transposing and np.isfortran(array)
        if id(array) not in self._keys:
            key, rows = str(len(self.arrays)), array.T if transposed else array
            self._keys[id(array)] = key, array
            # safetensors writes the buffer as it lies, which would scramble a transposed or sliced array.
            self.arrays[key] = rows if rows.flags.c_contiguous else shelved(np.array(about_to_read(rows), order="C"))
        return {"transposed" if transposed else "array": self._keys[id(array)][0]}


def decode(node: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    """The inverse of `TreeEncoder.encode`."""
    if isinstance(node, list):
        return [decode(item, arrays) for item in node]
    if not isinstance(node, dict):
        return node
    ((kind, content),) = node.items()
    match kind:
        case "float":
            return float(content)
        case "array":
            return arrays[content]
        case "transposed":
            return arrays[content].T
        case "items":
            items, shape, dtype_kind = content
            flat = np.fromiter(decode(items, arrays), dtype=object).reshape(shape)
            return flat if dtype_kind == "O" else flat.astype(str)
        case "table":
            return pd.DataFrame({name: pd.Series(v, dtype=v.dtype) for name, v in decode(content, arrays).items()})
        case "typed_table":
            table, texts, index, names = decode(content, arrays)
            table = table.astype(dict.fromkeys(texts, "str"))
            return table if index is None else table.set_index([index[level] for level in index]).rename_axis(names)
        case "tuple":
            return tuple(decode(content, arrays))
        case "dict":
            return dict(decode(content, arrays))
        case "object":
            instance: Storable = object.__new__(_storable_class(content["class"]))
            vars(instance).update({name: decode(item, arrays) for name, item in content["state"].items()})
            return instance
    raise ValueError(f"unknown kind of entry {kind!r}")


def storable_classes(base: type[Storable] = Storable) -> Iterator[type]:
    """Crossbrain's own storable classes, among the modules imported so far."""
    for subclass in base.__subclasses__():
        if subclass.__module__.startswith("crossbrain."):
            yield subclass
        yield from storable_classes(subclass)


def stored_name(storable: type) -> str:
    """The layer and the class, with no module, so that a class may move between files."""
    return f"{storable.__module__.split('.')[1]}.{storable.__name__}"


def modules_of(layer: str) -> Iterator[str]:
    package = import_module(f"crossbrain.{layer}")
    return (module.name for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."))


@cache
def _storable_class(name: str) -> type:
    layer = name.partition(".")[0]
    unsearched = modules_of(layer) if layer in LAYERS_WITH_STORABLES else iter(())
    while not (found := [known for known in storable_classes() if stored_name(known) == name]):
        if (module := next(unsearched, None)) is None:
            raise ValueError(f"it names the class {name!r}, which a model may not hold")
        import_module(module)
    return found[0]
