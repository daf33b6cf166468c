"""The tasks that take bulk samples from FASTQ files or alignments to coverage."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from karyoflow.errors import InputError
from karyoflow.formats.file_names import sample_name
from karyoflow.model import SheetRow
from karyoflow.plan import alignment
from karyoflow.plan.request import Owner, Request, file_name, holds_fastq, holds_reads, make_task
from karyoflow.stages.inputs import CoverageInputs
from karyoflow.stages.task import Task


@dataclass(frozen=True)
class ReadTasks:
    aligning: list[Task]
    logs: list[Task]  # the summary of alignment, if there is any
    coverage: dict[str, Task]  # by sample

    @property
    def tasks(self) -> list[Task]:
        return [*self.aligning, *self.logs, *self.coverage.values()]


def plan_reads(request: Request) -> ReadTasks:
    rows = [row for row in request.rows if row.analysis == "bulk" and row.status != "alleles"]
    aligning = _align(request)
    logs = alignment.plan_summary(request, owner(request), list(aligning.values()))
    snps_of_patient = {row.patient: row.snps for row in rows if row.patient and row.snps}
    intervals = _intervals_like(request, rows)
    coverage = {}
    for name, own in _reads_by_sample(request, rows).items():
        snps = own[0].snps or snps_of_patient.get(own[0].patient) or request.params.snps
        params = request.params.model_copy(update={"snps": None if own[0].alleles else snps})
        coverage[name] = make_task(
            CoverageInputs,
            f"bulk/coverage/{name}",
            owner(request, name),
            params,
            reads=[row.file for row in own if holds_reads(row.file)],
            after=[aligning[name]] if name in aligning else [],
            **intervals,
        )
    return ReadTasks(list(aligning.values()), logs, coverage)


def owner(request: Request, sample: str = "") -> Owner:
    return Owner("bulk", sample, request.dest("bulk"))


def is_reads(location: str) -> bool:
    return holds_reads(location) or holds_fastq(location)


def name_of(row: SheetRow) -> str:
    return row.sample or sample_name(file_name(row.file))


def _align(request: Request) -> dict[str, Task]:
    """A task for each sample that has FASTQ files."""
    libraries = {
        sample: alignment.Library(sample, lanes)
        for sample, rows in request.samples("bulk").items()
        if (lanes := [row for row in rows if holds_fastq(row.file)])
    }
    names = dict(zip(libraries, alignment.plain_names(list(libraries)), strict=True))
    return {
        sample: alignment.plan_batches(request, owner(request, sample), [library], [names[sample]])[0][0]
        for sample, library in libraries.items()
    }


def _reads_by_sample(request: Request, rows: list[SheetRow]) -> dict[str, list[SheetRow]]:
    """Several files are one sample only where a samplesheet says so."""
    rows_of: dict[str, list[SheetRow]] = {}
    for row in (row for row in rows if is_reads(row.file)):
        if file_name(row.file).lower().endswith(".cram") and not request.params.fasta:
            raise InputError(f"{row.file} is a CRAM file. Give the genome that it was aligned to with --fasta.")
        own = rows_of.setdefault(name_of(row), [])
        if own and (not row.sample or own[0].status != row.status):
            raise InputError(
                f"{own[0].file} and {row.file} would both be sample {name_of(row)!r}. Rename one, "
                "or give them different names in a samplesheet."
            )
        own.append(row)
    return rows_of


def _intervals_like(request: Request, rows: list[SheetRow]) -> dict[str, Any]:
    """Reads are counted over the intervals that they will be compared on."""
    if request.params.panel:
        return {"like_panel": [request.params.panel]}
    tables = [row.file for row in rows if not is_reads(row.file)]
    return {"like_table": [] if request.params.targets else tables[:1]}
