"""From a count matrix to copy numbers, ploidy, clones and a tree."""

from __future__ import annotations

import logging
from dataclasses import replace

import numpy as np

from karyoflow.cells.alleles.counts import AlleleCounts
from karyoflow.cells.alleles.term import AlleleTerm
from karyoflow.cells.assemble import Fitted, assemble
from karyoflow.cells.calls import Calls, noise_among
from karyoflow.cells.deepcna.first_pass import segment_cells
from karyoflow.cells.depth import DepthModel
from karyoflow.cells.findings import Findings, first_findings, refined_findings
from karyoflow.cells.joint.haplotypes import DepthOnly, WithAlleles
from karyoflow.cells.joint.model import Context
from karyoflow.cells.joint.proposals import split_labels
from karyoflow.cells.noise import WHITE, NoiseMeter
from karyoflow.cells.ploidy import flat_ploidy
from karyoflow.cells.qc import Selection, normal_profile, select
from karyoflow.cells.result import CellResult
from karyoflow.cells.sample import Genome, Sample, spaced
from karyoflow.model import Array, CountMatrix
from karyoflow.numerics.parallel import chunks, map_threads
from karyoflow.numerics.ploidy import ASSUMED
from karyoflow.params.cells import CellParams, parse_ploidy

log = logging.getLogger(__name__)

_FIRST_CELLS = 600  # the model is first fitted on about this many, and then on all
_FIRST_OF_EACH = 150  # library
_UNCALLABLE_NOISE = 0.5  # as large as a single copy in a diploid


def _make_sample(matrix: CountMatrix, chosen: Selection, library: Array, threads: int) -> Sample:
    cells = np.flatnonzero(chosen.cells)
    stored = np.empty((len(cells), chosen.bins.sum()), np.min_scalar_type(matrix.counts.max()))

    def store(block: slice) -> None:
        stored[block] = matrix.counts[cells[block]].compress(chosen.bins, axis=1)

    map_threads(store, chunks(len(cells), 64), threads)
    return Sample(Genome(matrix.bins.take(chosen.bins)), stored, library[cells], threads)


def _make_context(sample: Sample, chosen: Selection, params: CellParams, alleles: AlleleCounts | None) -> Context:
    genome, term = sample.genome, DepthOnly(sample.genome)
    if alleles is not None:
        term = WithAlleles(genome, AlleleTerm(alleles.take(chosen.cells), genome.bins, sample.threads))
        term.term.haploid |= genome.bins.on_chrom("X") & (chosen.with_y or params.sex == "male")
    germline = normal_profile(genome.bins, "male" if chosen.with_y else "female")
    return Context(
        DepthModel(sample), Calls.blank(sample), NoiseMeter(genome), term, germline, parse_ploidy(params.ploidy)
    )


def _first_cells(sample: Sample, known_normal: Array) -> Array:
    """Cells of every library, and of those declared normal in it."""
    kinds = split_labels(np.arange(len(sample)), 2 * sample.library + known_normal)
    return np.sort(np.concatenate([spaced(cells, max(_FIRST_CELLS // len(kinds), _FIRST_OF_EACH)) for cells in kinds]))


def _normalise(context: Context, cells: Array) -> None:
    """Fit GC and set faulty cells aside, with no copy numbers known."""
    depth, calls, sample = context.depth, context.calls, context.depth.sample
    depth.fit_levels(cells, sample.genome.edges, 2)
    for own in split_labels(cells, sample.library[cells]):
        calls.noise[own] = noise_among(depth, context.meter, own)
    calls.judge(sample, context.meter, cells)
    if (noise := np.sqrt(np.median(calls.noise[cells, WHITE]))) > _UNCALLABLE_NOISE:
        log.warning(
            "Most cells are very uneven (%.0f%% a bin), so events will be missed. Try larger bins.", 100 * noise
        )


def _apply_ploidy_to_flat(context: Context, found: Findings, limits: tuple[float, float]) -> Findings:
    """In a sample with nothing but flat cells, a declared ploidy can only be theirs."""
    if any(fit.basis != ASSUMED for fit in found.fits):
        return found
    copies, calls = max(round(sum(limits) / 2), 1), context.calls
    context.depth.rescale(np.arange(len(calls.copies)), np.full(len(calls.copies), 2 / copies))
    for rows in chunks(len(calls.copies), 64):
        calls.copies[rows] = np.rint(calls.copies[rows] * (copies / 2))
    return replace(found, fits=[flat_ploidy(copies, declared=True)] * len(found.fits))


def call_cells(
    matrix: CountMatrix,
    params: CellParams,
    threads: int = 1,
    library: Array | None = None,
    known_normal: Array | None = None,
    alleles: AlleleCounts | None = None,
) -> CellResult:
    """Call every cell of one sample or patient. The result does not depend on `threads`.

    `library` (cells,) numbers the libraries from 0, each of which has its own bias. `known_normal` (cells,) marks the
    cells that are known to be normal. `alleles` are those of the matrix's cells, in its order.
    """
    rng, cells = np.random.default_rng(params.seed), len(matrix.cells)
    library = np.zeros(cells, np.int64) if library is None else np.asarray(library)
    chosen = select(matrix, params)
    normal = (np.zeros(cells, bool) if known_normal is None else np.asarray(known_normal, bool))[chosen.cells]
    sample = _make_sample(matrix, chosen, library, threads)
    context = _make_context(sample, chosen, params, alleles)

    first = _first_cells(sample, normal) if params.refine else np.arange(len(sample))
    _normalise(context, first)
    segments = segment_cells(context.depth, context.calls.passing(first), params, rng)
    context.depth.fit_levels(first, segments.edges, 2)
    if params.refine:
        found = refined_findings(context, first, segments.edges, normal, rng)
    else:
        found = first_findings(context, segments.edges, params, rng)
    if context.limits and not normal.any():
        found = _apply_ploidy_to_flat(context, found, context.limits)
    return assemble(Fitted(context, chosen, segments, found), matrix, params, library)
