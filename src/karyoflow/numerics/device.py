"""Where an autoencoder's arrays live: in numpy on the CPU, or in torch on a GPU."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from types import ModuleType
from typing import Any

import numpy as np

from karyoflow.errors import InputError
from karyoflow.model import Array

Tensor = Any  # an array of the device's own kind


@dataclass(frozen=True)
class Device:
    xp: ModuleType  # numpy or torch
    put: Callable[[Array], Tensor]
    get: Callable[[Tensor], Array]


CPU = Device(np, np.asarray, np.asarray)


def torch_device(name: str) -> Device:
    import torch

    return Device(torch, lambda array: torch.from_numpy(array).to(name), lambda tensor: tensor.cpu().numpy())


def choose_device(wanted: str, long_training: bool = False) -> Device:
    """`auto` takes a GPU only for a long training: a short one is over before torch has loaded."""
    if wanted == "cpu" or (wanted == "auto" and not long_training):
        return CPU
    lack = _why_no_gpu()
    if lack and wanted == "cuda":
        raise InputError(f"A GPU was asked for (--device cuda, or -profile gpu), but {lack}. Use --device cpu.")
    return CPU if lack else torch_device("cuda")


def _why_no_gpu() -> str:
    if find_spec("torch") is None:
        return "torch is not installed: it comes with karyoflow[gpu]"
    import torch

    return "" if torch.cuda.is_available() else "torch finds none"
