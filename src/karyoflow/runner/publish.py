"""Puts results in the output folder, so that a run stopped at any point leaves nothing misleading and loses nothing.

Each file arrives whole, by a rename. A folder's earlier results all leave before the first new one arrives, and its
run.json leaves first and arrives last: a folder that has one is complete. A manifest of checksums tells our files
from the user's. subworkflows/local/publish.nf follows the same rules, for output folders that only Nextflow can reach.
"""

from __future__ import annotations

import hashlib
import json
import logging
import shutil
import time
from contextlib import suppress
from itertools import count
from pathlib import Path, PurePosixPath

from karyoflow.numerics.parallel import map_threads
from karyoflow.runner.execute import RUN_FILE

log = logging.getLogger(__name__)

STATE_FOLDER = ".karyoflow"
_KEEPSAKE = "panel.h5"  # users build on it for years, so a different one does not simply replace it

Manifest = dict[str, list[str]]  # the checksums that each published path may have


class Publisher:
    """One run's access to an output folder. The files in `inputs` are never removed."""

    def __init__(self, outdir: Path, inputs: set[Path], threads: int = 1) -> None:
        self._outdir = outdir
        self._inputs = inputs
        self._threads = threads
        self._manifest_file = outdir / STATE_FOLDER / "published.json"
        self._arriving = outdir / STATE_FOLDER / "arriving"
        self._attic = outdir / STATE_FOLDER / "superseded" / time.strftime("%Y-%m-%dT%H%M%S")
        self._placed: set[str] = set()

    def publish(self, results: list[tuple[str, Path]], within: str = "") -> None:
        """Make `results`, each a destination and a folder, the only results under `within`."""
        new = self._copy_in(results)
        old = self._load_manifest()
        known = {name: old.get(name, []) + new.get(name, []) for name in old | new}
        self._save_manifest(known)
        leaving = [name for name in known if name not in self._placed and _concerns(name, within)]
        for name in sorted(leaving, key=_arrival_order, reverse=True):
            if not self._make_way(name, known[name], new.get(name), within):
                del known[name]
        for name in sorted(new, key=_arrival_order):
            _move(self._arriving / name, self._outdir / name)
        self._save_manifest(known | new)
        self._placed |= set(new)
        shutil.rmtree(self._arriving)
        if not within and self._attic.exists():
            log.warning("Earlier results that this run does not replace were moved to %s", self._attic)

    def _copy_in(self, results: list[tuple[str, Path]]) -> Manifest:
        shutil.rmtree(self._arriving, ignore_errors=True)
        self._arriving.mkdir(parents=True)
        sources = {
            str(PurePosixPath(dest, path.relative_to(folder))): path
            for dest, folder in results
            for path in filter(Path.is_file, folder.rglob("*"))
        }
        names = [name for name in sources if name not in self._placed]

        def copy(name: str) -> list[str]:
            (self._arriving / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(sources[name], self._arriving / name)
            return [_checksum(sources[name])]

        return dict(zip(names, map_threads(copy, names, self._threads), strict=True))

    def _make_way(self, name: str, known: list[str], new: list[str] | None, within: str) -> bool:
        """Clear one name. Returns whether an earlier result stays there, because this run reads it."""
        path = self._outdir / name
        if not path.exists():
            return False
        checksum = _checksum(path) if path.is_file() else None
        ours = checksum in known
        is_input = path.resolve() in self._inputs
        if new:
            precious = is_input or (path.name == _KEEPSAKE and checksum not in new)
            if ours and not precious:
                path.unlink()
            else:
                _set_aside(path)
        elif ours and is_input:
            return True
        elif ours and not _lies_within(name, within):  # the study's run.json, which no longer vouches for everything
            path.unlink()
        elif ours:
            _move(path, self._attic / name)
            _remove_empty_folders(self._outdir, Path(name).parent)
        return False

    def _load_manifest(self) -> Manifest:
        return json.loads(self._manifest_file.read_text(encoding="utf-8")) if self._manifest_file.exists() else {}

    def _save_manifest(self, manifest: Manifest) -> None:
        partial = self._manifest_file.with_suffix(".partial")
        partial.write_text(json.dumps(manifest), encoding="utf-8")
        partial.replace(self._manifest_file)


def _lies_within(name: str, folder: str) -> bool:
    return not folder or name.startswith(f"{folder}/")


def _concerns(name: str, folder: str) -> bool:
    return _lies_within(name, folder) or name == RUN_FILE


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    source.replace(target)


def _set_aside(path: Path) -> None:
    candidates = (path.with_name(f"kept{number}.{path.name}") for number in count(1))
    free = next(candidate for candidate in candidates if not candidate.exists())
    path.rename(free)
    log.warning("%s was in the way of a result, and is now %s", path, free.name)


def _remove_empty_folders(outdir: Path, folder: Path) -> None:
    with suppress(OSError):
        for inner in [folder, *folder.parents][:-1]:
            (outdir / inner).rmdir()


def _arrival_order(name: str) -> tuple[bool, int]:
    return Path(name).name == RUN_FILE, -name.count("/")


def _checksum(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
