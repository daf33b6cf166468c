"""The tasks of the bulk analysis: the panel, denoising, segmentation in shards, and results."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

from karyoflow.model import SheetRow
from karyoflow.plan.coverage import ReadTasks, is_reads, name_of, owner, plan_reads
from karyoflow.plan.request import Owner, Request, make_task
from karyoflow.stages.inputs import BinsInputs, BulkInputs, DenoiseInputs, PanelInputs, SegmentInputs
from karyoflow.stages.task import Task

# Segmenting this much takes a few minutes.
TABLE_BYTES_PER_SHARD = 1_000_000_000
BAMS_PER_SHARD = 1_000


def plan(request: Request) -> list[Task]:
    tumours, normals = _rows(request, "tumour"), _rows(request, "normal")
    if not tumours:
        return plan_panel(request)
    params = request.params
    if params.sample_info:  # it has the last word on which samples are normals
        tumours = normals = normals + tumours
    tracks, reads = _plan_tracks(request), plan_reads(request)
    panel = []
    if normals:
        panel = [make_task(PanelInputs, "bulk/panel", owner(request), params, **_cohort(normals, reads, tracks))]
    cohort = _cohort(tumours, reads, tracks)
    cohort["alleles"] = _unmatched_alleles(request)
    denoise = make_task(DenoiseInputs, "bulk/denoise", Owner("bulk"), params, normals=panel, **cohort)
    shards = _count_shards(request, tumours)
    segments = [
        make_task(
            SegmentInputs,
            f"bulk/segment/{shard}",
            Owner("bulk"),
            params,
            denoised=[denoise],
            shard=shard,
            shards=shards,
        )
        for shard in range(shards)
    ]
    call = make_task(
        BulkInputs,
        "bulk/bulk",
        owner(request),
        params,
        True,
        denoised=[denoise],
        segments=segments,
        alignment=reads.logs,
    )
    return [*tracks, *reads.tasks, *panel, denoise, *segments, call]


def plan_panel(request: Request) -> list[Task]:
    tracks, reads = _plan_tracks(request), plan_reads(request)
    cohort = _cohort(_rows(request, "normal"), reads, tracks)
    panel = make_task(PanelInputs, "bulk/panel", owner(request), request.params, True, **cohort)
    return [*tracks, *reads.tasks, panel]


def _plan_tracks(request: Request) -> list[Task]:
    """The FASTA is left out where samples come as reads, since counting them takes their GC content from it."""
    params = request.params
    if any(is_reads(row.file) for row in request.rows if row.analysis == "bulk"):
        params = params.model_copy(update={"fasta": None})
    task = make_task(BinsInputs, "bulk-genome", Owner("bulk"), params)
    return [task] if task.files else []


def _rows(request: Request, status: str) -> list[SheetRow]:
    return [row for row in request.rows if row.analysis == "bulk" and (row.status or "tumour") == status]


def _unmatched_alleles(request: Request) -> list[str]:
    """Those of --alleles. In a study with single cells, that flag is theirs."""
    files = [row.file for row in _rows(request, "alleles")]
    if request.params.alleles and not request.samples("cells"):
        files.append(request.params.alleles)
    return files


def _cohort(rows: list[SheetRow], reads: ReadTasks, tracks: list[Task]) -> dict[str, Any]:
    """The inputs of a task that reads the tables among `rows`, and the coverage of the others."""
    rows = [replace(row, status=row.status or "tumour") for row in rows]
    table_rows = [row for row in rows if not is_reads(row.file)]
    read_rows = {name_of(row): replace(row, sample=name_of(row)) for row in rows if is_reads(row.file)}
    return {
        "tables": list(dict.fromkeys(row.file for row in table_rows)),
        "row_alleles": list(dict.fromkeys(row.alleles for row in [*table_rows, *read_rows.values()] if row.alleles)),
        "table_rows": table_rows,
        "read_rows": list(read_rows.values()),
        "coverage": [reads.coverage[name] for name in read_rows],
        "tracks": tracks,
    }


def _count_shards(request: Request, tumours: list[SheetRow]) -> int:
    files = {row.file for row in tumours}
    load = sum(1 / BAMS_PER_SHARD if is_reads(file) else request.sizes[file] / TABLE_BYTES_PER_SHARD for file in files)
    return max(1, math.ceil(load))
