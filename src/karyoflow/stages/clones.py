"""Cut called cells into clones, and write their tables, figures and report."""

from __future__ import annotations

import logging

import numpy as np

from karyoflow.cells.tree.recut import recut_clones
from karyoflow.formats.output import Columns
from karyoflow.formats.results.cells import write_cell_tables
from karyoflow.formats.results.saved import load_calls
from karyoflow.formats.saved import load_product
from karyoflow.formats.tracks.landmarks import landmarks
from karyoflow.params.clones import CloneParams
from karyoflow.report.cells.page import write_cells_report
from karyoflow.report.cells.tables import label_columns
from karyoflow.stages.inputs import ClonesInputs
from karyoflow.stages.task import Output

log = logging.getLogger(__name__)


def run(inputs: ClonesInputs, params: CloneParams, out: Output) -> None:
    record = out.record
    result, info = load_calls(inputs.called[0].folder)
    marks = landmarks(result.bins, params.genes, params.cytobands)
    result = recut_clones(result, params.clone_count, params.min_clone_size)
    clones = (result.clones.sizes > 0).sum()
    log.info("%d of %d cells pass, in %d clones", result.passed.sum(), len(result.cells), clones)
    labels = label_columns(result, info)
    identity: Columns | None = None
    if record.analysis == "patients":  # two samples may use one name, so it takes both to tell a cell
        identity = {"cell": info.name, "sample": labels.pop("sample")}
        labels = {"cell_id": np.array(result.cells, dtype=object), **labels}
    write_cell_tables(result, out.results, identity, labels, out.threads)
    out.share("cells.tsv")
    aligned = [library for product in inputs.alignment for library in load_product(product.folder)]
    record.summary = write_cells_report(
        result,
        out.results,
        record.sample,
        record.notes,
        marks,
        info,
        out.study_link,
        record.analysis,
        aligned,
        out.threads,
    )
