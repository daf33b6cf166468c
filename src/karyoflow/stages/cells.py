"""Calls one sample's cells from their counts."""

from __future__ import annotations

from karyoflow.cells.call import call_cells
from karyoflow.counting.alleles import load_alleles, save_alleles
from karyoflow.counting.gather import annotate_matrix, load_gathered
from karyoflow.counting.matrices import read_sample
from karyoflow.formats.cell_info import CellInfo, read_cell_info
from karyoflow.formats.results.saved import save_calls
from karyoflow.formats.tracks.annotate import load_tracks
from karyoflow.model import CountMatrix
from karyoflow.params.study import SampleCallParams
from karyoflow.stages.inputs import CellsInputs
from karyoflow.stages.task import Output


def run(inputs: CellsInputs, params: SampleCallParams, out: Output) -> None:
    matrix = load_counts(inputs, params, out.threads)
    info = CellInfo.blank(matrix.cells)
    if params.cell_info:
        info = read_cell_info(params.cell_info, matrix.cells, out.record.sample, inputs.shared_info)
    alleles = load_alleles(matrix, inputs.counts[0].folder if inputs.counts else None, params)
    if alleles is not None:
        save_alleles(out.work, alleles)
    result = call_cells(matrix, params, out.threads, info.library, info.normal, alleles)
    save_calls(out.work, result, info, out.threads)


def load_counts(inputs: CellsInputs, params: SampleCallParams, threads: int = 1) -> CountMatrix:
    """What the gather stage counted, or the user's own matrices."""
    if inputs.counts:
        return load_gathered(inputs.counts[0].folder)
    matrix = read_sample(inputs.matrix, inputs.labels, inputs.bin_size, params.format, threads)
    return annotate_matrix(matrix, load_tracks(product.folder for product in inputs.tracks), inputs.matrix[0].name)
