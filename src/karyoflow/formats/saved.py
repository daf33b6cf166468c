"""Dataclasses on disk, between the task that makes them and the tasks that read them.

Only the version of karyoflow that wrote a folder reads it: it lives in the cache, and is no result. Arrays are .npy
files, and everything else is JSON, so that reading a folder runs none of its contents.
"""

from __future__ import annotations

import json
from dataclasses import fields, is_dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from karyoflow.numerics.parallel import map_threads

_INDEX = "product.json"
_MOST_INLINE_VALUES = 256  # shorter arrays stand in the JSON, as there may be some for each cell
_PLAIN = (str, int, float, bool, type(None))


def save_product(folder: Path, value: Any, threads: int = 1) -> None:
    """`value` is made of this package's dataclasses, arrays, containers and plain values."""
    folder.mkdir(parents=True, exist_ok=True)
    files: dict[str, np.ndarray] = {}
    tree = _pack([value], files)
    map_threads(lambda name: _save_array(folder / name, files[name]), files, threads)
    (folder / _INDEX).write_text(json.dumps(tree), encoding="utf-8")


def load_product(folder: Path) -> Any:
    """Large arrays are mapped from their files, so those that are never used take no memory."""
    return _unpack(json.loads((folder / _INDEX).read_text(encoding="utf-8")), folder)[0]


def _pack(value: Any, files: dict[str, np.ndarray]) -> Any:
    """`value` as JSON holds it. Its large arrays are added to `files`, by name."""

    def inner(part: Any) -> Any:
        return part if type(part) in _PLAIN else _pack(part, files)

    if is_dataclass(value):
        kind = type(value)
        parts = {field.name: inner(getattr(value, field.name)) for field in fields(value)}
        return {"class": [kind.__module__, kind.__name__], "fields": parts}
    if isinstance(value, np.ndarray) and (value.dtype == object or value.size <= _MOST_INLINE_VALUES):
        return {"values": value.ravel().tolist(), "dtype": value.dtype.str, "shape": value.shape}
    if isinstance(value, np.ndarray):
        name = f"{len(files)}.npy"
        files[name] = value
        return {"file": name}
    if isinstance(value, dict):
        return {"items": [[inner(key), inner(part)] for key, part in value.items()]}
    if isinstance(value, tuple):
        return {"tuple": list(map(inner, value))}
    if isinstance(value, list):
        return list(map(inner, value))
    return value.item()  # a numpy scalar


def _save_array(path: Path, array: np.ndarray) -> None:
    """As np.save, whose error does not say that the disk is full."""
    array = np.ascontiguousarray(array)
    with path.open("wb") as stream:
        np.lib.format.write_array_header_1_0(stream, np.lib.format.header_data_from_array_1_0(array))
        stream.write(array.data)


def _unpack(node: Any, folder: Path) -> Any:
    match node:
        case list():
            return [_unpack(part, folder) for part in node]
        case {"class": [module, name], "fields": parts}:
            kind: Any = getattr(import_module(module), name) if module.startswith("karyoflow.") else None
            if not is_dataclass(kind):
                raise ValueError(f"{folder / _INDEX} is damaged: {module}.{name} is not part of a result")
            return kind(**{field: _unpack(part, folder) for field, part in parts.items()})  # type: ignore[operator]
        case {"values": values, "dtype": dtype, "shape": shape}:
            return np.array(values, dtype=dtype).reshape(shape)
        case {"file": name}:
            return np.asarray(np.load(folder / Path(name).name, mmap_mode="c"))
        case {"items": items}:
            return {key: _unpack(part, folder) for key, part in items}
        case {"tuple": parts}:
            return tuple(_unpack(parts, folder))
    return node
