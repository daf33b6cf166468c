"""Which software runs a task."""

from __future__ import annotations

import hashlib
import platform
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

PACKAGE_FOLDER = Path(__file__).parents[1]
_PACKAGES = ["karyoflow", "numpy", "scipy", "numba", "torch", "pysam"]


@cache
def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for package in _PACKAGES:
        try:
            found[package] = version(package)
        except PackageNotFoundError:  # torch is only for GPUs
            continue
    return found


@cache
def code_digest(package: Path = PACKAGE_FOLDER) -> str:
    """Changes with any file of the package, so that no cached result outlives the code that made it."""
    digest = hashlib.sha256()
    for path in sorted(package.rglob("[!.]*")):
        if path.is_file() and "__pycache__" not in path.parts:
            digest.update(path.read_bytes())
    return digest.hexdigest()[:12]
