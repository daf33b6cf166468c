"""Runs tasks one after another, each on all threads, and keeps what finished for the next run."""

from __future__ import annotations

import fcntl
import hashlib
import json
import logging
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from karyoflow.errors import InputError, describe
from karyoflow.plan.lookup import Found
from karyoflow.runner.execute import RESULTS_FOLDER, Upstream, execute, load_product
from karyoflow.runner.failures import describe_failures, upstream_of
from karyoflow.runner.publish import STATE_FOLDER, Publisher
from karyoflow.runner.software import code_digest
from karyoflow.stages.inputs import STAGES
from karyoflow.stages.task import Product, Record, Task

log = logging.getLogger(__name__)


def run_tasks(tasks: list[Task], found: Mapping[str, Found], outdir: Path, threads: int) -> list[Record]:
    """Run the tasks, and publish each sample's results when it ends. Returns the records of the final tasks.

    Raises `InputError` if any sample failed, after publishing the others. If all did, `outdir` is left as it was.
    """
    store = outdir / STATE_FOLDER / "tasks"
    store.mkdir(parents=True, exist_ok=True)
    inputs = {Path(location).resolve() for task in tasks for location in task.locations}
    publisher = Publisher(outdir, inputs, threads)
    last_of_dest = {task.dest: task.id for task in tasks if task.dest}
    done: dict[str, Product] = {}
    reasons: dict[str, str] = {}
    with _lock(outdir):
        for place, task in enumerate(tasks, 1):
            try:
                upstream = upstream_of(task, done, reasons)
                folder = store / _key(task, found, upstream)
                done[task.id] = _run_or_reuse(task, upstream, folder, threads, f"[{place}/{len(tasks)}] {task.id}")
            except Exception as error:
                if _stops_the_run(error):
                    raise
                reasons[task.id] = describe(error)
            if last_of_dest.get(task.dest) == task.id:
                _publish(
                    publisher, [product for product in done.values() if product.record.dest == task.dest], task.dest
                )
        if _publish(publisher, list(done.values()), ""):
            log.info("Results are in %s", outdir)
        records = {task_id: product.record for task_id, product in done.items()}
        if message := describe_failures([task.as_need() for task in tasks], records, reasons):
            raise InputError(message)
        for folder in set(store.iterdir()) - {product.folder.parent for product in done.values()}:
            shutil.rmtree(folder)
    return [record for record in records.values() if record.final]


def _stops_the_run(error: Exception) -> bool:
    """A full disk would fail the other samples too, and --debug asks for the traceback of a fault of ours."""
    return not isinstance(error, InputError) and (isinstance(error, OSError) or log.isEnabledFor(logging.DEBUG))


def _publish(publisher: Publisher, products: list[Product], within: str) -> bool:
    if not any(product.record.final for product in products):
        return False
    publisher.publish([(product.record.dest, product.folder.with_name(RESULTS_FOLDER)) for product in products], within)
    return True


def _run_or_reuse(task: Task, upstream: Upstream, folder: Path, threads: int, label: str) -> Product:
    product = STAGES[task.stage].product
    if folder.exists():
        log.info("%s: finished earlier", label)
        return load_product(folder / product)
    log.info("%s", label)
    partial = folder.with_suffix(".partial")
    shutil.rmtree(partial, ignore_errors=True)
    files = {name: [Path(location) for location in locations] for name, locations in task.files.items()}
    try:
        record = execute(task, files, upstream, partial, threads)
    except Exception:
        shutil.rmtree(partial, ignore_errors=True)
        raise
    incomplete = record.failures or any(earlier.record.error for role in upstream.values() for earlier in role)
    if incomplete:  # tried again next time: the cause may have been mended
        return Product(partial / product, record)
    return Product(partial.rename(folder) / product, record)


def _key(task: Task, found: Mapping[str, Found], upstream: Upstream) -> str:
    """Changes whenever the task's result might."""
    stamps = [found[location].stamp for location in task.locations]
    earlier = [product.folder.parent.name for products in upstream.values() for product in products]
    facts = [code_digest(), task.model_dump(), stamps, earlier]
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:24]


@contextmanager
def _lock(outdir: Path) -> Iterator[None]:
    with (outdir / STATE_FOLDER / "lock").open("w") as handle:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"Another karyoflow is writing to {outdir}. Wait, or choose another folder.") from None
        except OSError as error:  # some cluster file systems are mounted without locks
            log.debug("Cannot lock %s: %s", outdir, error)
        yield
