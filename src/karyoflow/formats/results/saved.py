"""A sample's calls on disk, between the task that makes them and the tasks that report or join them."""

from __future__ import annotations

from pathlib import Path

from karyoflow.cells.result import CellResult
from karyoflow.formats.cell_info import CellInfo
from karyoflow.formats.saved import load_product, save_product


def save_calls(folder: Path, result: CellResult, info: CellInfo, threads: int = 1) -> None:
    save_product(folder, (result, info), threads)


def load_calls(folder: Path) -> tuple[CellResult, CellInfo]:
    return load_product(folder)
