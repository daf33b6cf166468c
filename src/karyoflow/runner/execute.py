"""Runs one task in a folder of its own. The scripts in bin/ and the runner for one machine both come through here."""

from __future__ import annotations

import json
import logging
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from importlib import import_module
from pathlib import Path

from threadpoolctl import threadpool_limits

from karyoflow.errors import InputError
from karyoflow.formats.left_out import collect_left_out
from karyoflow.model import as_text, without_secrets
from karyoflow.numerics.device import choose_device
from karyoflow.params.base import Group
from karyoflow.runner.software import versions
from karyoflow.stages.inputs import STAGES
from karyoflow.stages.task import Inputs, Output, Product, Record, Task

RECORD_FILE = "record.json"
RUN_FILE = "run.json"
RESULTS_FOLDER = "results"
_ONE_THREAD = dict.fromkeys(["OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS"], "1")

LocalFiles = Mapping[str, list[Path]]  # by the name of the input, as in `Task.files`
Upstream = Mapping[str, list[Product]]  # as in `Task.needs`


def execute(task: Task, files: LocalFiles, upstream: Upstream, folder: Path, threads: int) -> Record:
    """Fill `folder` with the task's product and its results. A fault in the user's input raises `InputError`."""
    record = begin_record(task, upstream)
    out = Output(folder / STAGES[task.stage].product, folder / RESULTS_FOLDER, record, threads)
    out.work.mkdir(parents=True)
    out.results.mkdir()
    inputs, params = arguments_of(task, files, upstream)
    restore = partial(with_locations, locations=task.files, files=files)
    began = time.perf_counter()
    try:
        with collect_warnings(record.notes, restore), collect_left_out(record.left_out), _one_blas_thread():
            _require_device(params)
            import_module(f"karyoflow.stages.{task.stage}").run(inputs, params, out)
    except InputError as error:
        raise InputError(restore(str(error))) from error
    record.failures = {name: restore(why) for name, why in record.failures.items()}
    record.seconds.setdefault(task.stage, {})[task.id] = time.perf_counter() - began
    if task.final:
        _write_json(out.results / RUN_FILE, _describe_run(record))
        for rows in out.results.glob("exports/*_mqc.json"):  # the study's index lists these
            out.share(f"exports/{rows.name}")
    _write_json(out.work / RECORD_FILE, asdict(record))
    return record


def arguments_of(task: Task, files: LocalFiles, upstream: Upstream) -> tuple[Inputs, Group]:
    """A stage's typed inputs and parameters, with files pointing at the local copies."""
    stage = STAGES[task.stage]
    file_params = {name: str(paths[0]) for name, paths in files.items() if paths and name not in stage.model_fields}
    file_inputs = {name: paths for name, paths in files.items() if name in stage.model_fields}
    return stage(**task.values, **file_inputs, **upstream), stage.group(**task.params, **file_params)


def load_record(path: Path) -> Record:
    return Record(**json.loads(path.read_text(encoding="utf-8")))


def load_product(folder: Path) -> Product:
    return Product(folder, load_record(folder / RECORD_FILE))


def begin_record(task: Task, upstream: Upstream) -> Record:
    """A task's record, with what it inherits from the tasks that it needs."""
    record = Record(**task.identity, versions=versions())
    inputs = []
    for earlier in (product.record for products in upstream.values() for product in products):
        record.failures |= earlier.failures
        record.notes += [note for note in earlier.notes if note not in record.notes]
        record.left_out |= earlier.left_out
        record.parameters |= earlier.parameters
        inputs += earlier.inputs
        for stage, seconds in earlier.seconds.items():
            record.seconds.setdefault(stage, {}).update(seconds)
    record.parameters |= task.params
    inputs += map(without_secrets, task.locations)
    record.inputs = list(dict.fromkeys(inputs))
    return record


def with_locations(message: str, locations: Mapping[str, list[str]], files: LocalFiles) -> str:
    """Under Nextflow a stage sees staged copies, whose paths would mean nothing to the user."""
    for name, paths in files.items():
        for path, location in zip(paths, locations.get(name, []), strict=False):
            message = message.replace(str(path), without_secrets(location))
    return as_text(message)


def _require_device(params: Group) -> None:
    """A GPU that was asked for and is missing is an error, and at once, whether or not this input would reach it."""
    if getattr(params, "device", None) == "cuda":
        choose_device("cuda")


def _describe_run(record: Record) -> dict:
    return {
        "versions": record.versions,
        "parameters": record.parameters,
        "inputs": record.inputs,
        "seconds": {stage: round(sum(seconds.values()), 3) for stage, seconds in record.seconds.items()},
        "summary": record.summary,
        "notes": record.notes,
        "left_out_columns": record.left_out,
        "failures": record.failures,
    }


def _write_json(path: Path, content: dict) -> None:
    path.write_text(json.dumps(content, indent=1, default=lambda number: number.item()) + "\n", encoding="utf-8")


@contextmanager
def collect_warnings(notes: list[str], restore: Callable[[str], str] = str) -> Iterator[None]:
    class Collector(logging.Handler):
        def emit(self, entry: logging.LogRecord) -> None:
            if (note := restore(entry.getMessage())) not in notes:
                notes.append(note)

    logger, collector = logging.getLogger("karyoflow"), Collector(logging.WARNING)
    logger.addHandler(collector)
    try:
        yield
    finally:
        logger.removeHandler(collector)


@contextmanager
def _one_blas_thread() -> Iterator[None]:
    """See `numerics.parallel`. The environment covers the libraries that the stage has yet to load."""
    unset = [name for name in _ONE_THREAD if name not in os.environ]
    before = {name: os.environ[name] for name in _ONE_THREAD if name not in unset}
    os.environ.update(_ONE_THREAD)
    try:
        with threadpool_limits(1):
            yield
    finally:
        os.environ.update(before)
        for name in unset:
            del os.environ[name]
