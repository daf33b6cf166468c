"""From the fitted model to a result over every cell and bin of the input."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from karyoflow.cells.alleles.finish import allele_result
from karyoflow.cells.deepcna.first_pass import Segmentation
from karyoflow.cells.findings import Findings
from karyoflow.cells.joint.haplotypes import WithAlleles
from karyoflow.cells.joint.model import NORMAL_SHARE, Context
from karyoflow.cells.masked import plan_fill
from karyoflow.cells.noise import FINE, WHITE
from karyoflow.cells.qc import Selection, normal_profile
from karyoflow.cells.result import DOUBLET, LOW_READS, PASS, CellResult, Depth, PloidyFit, ploidy_weights
from karyoflow.cells.sample import spaced
from karyoflow.cells.sex import commonest_copies, decide_sex, sex_chromosomes
from karyoflow.cells.tree.clones import RAGGED_SHARE, Genomes, build_tree, commonest_match, merge_groups
from karyoflow.model import Array, Clones, CountMatrix
from karyoflow.numerics.ploidy import AMBIGUOUS, FITTED
from karyoflow.params.cells import CellParams


@dataclass(frozen=True)
class Fitted:
    context: Context
    chosen: Selection
    segments: Segmentation
    found: Findings


def _expand(values: Array, present: Array, missing: object) -> Array:
    """Put rows back among those left out."""
    if present.all():
        return values
    full = np.full((len(present), *values.shape[1:]), missing, dtype=values.dtype)
    full[present] = values
    return full


def _evidence(found: Findings, clones: Clones, status: Array) -> dict[str, Array]:
    """The fields of `CellResult` that say how sure each cell's clone is, from the posterior of its groups."""
    cells, assignment = len(status), found.assignment
    if assignment is None:
        none = np.full(cells, -1)
        return {"clone_probability": none * np.nan, "clone_runner_up": none, "doublet_of": np.c_[none, none]}
    groups = max(assignment.choices.max(), assignment.doublet_of.max()) + 1
    clone_of_group, placed = commonest_match(assignment.group, clones.of_cell, groups), clones.of_cell >= 0
    clone_of_group[0] = max(clone_of_group[0], 0)
    candidates = clone_of_group[assignment.choices]
    candidates[:, 0] = clones.of_cell
    same = candidates == clones.of_cell[:, None]
    rivals = assignment.probability * ~same
    runner_up = np.take_along_axis(candidates, rivals.argmax(axis=1)[:, None], axis=1)[:, 0]
    return {
        "clone_probability": np.where(placed, (assignment.probability * same).sum(axis=1).clip(max=1), np.nan),
        "clone_runner_up": np.where(placed & (rivals.max(axis=1) > 0), runner_up, -1),
        "doublet_of": np.where((status == DOUBLET)[:, None], clone_of_group[assignment.doublet_of], -1),
    }


def _ploidy_columns(fits: list[PloidyFit], passed: Array) -> dict[str, Array]:
    """A cell that is set aside has its nearest group's ploidy, which says nothing sure of its own."""
    basis = np.array([fit.basis for fit in fits], dtype=object)
    confidence = np.array([fit.confidence for fit in fits])
    basis[~passed & (basis == FITTED)] = AMBIGUOUS
    return {
        "ploidy_runner_up": np.array([fit.runner_up for fit in fits]),
        "ploidy_confidence": np.where(passed, confidence, np.nan),
        "ploidy_basis": basis,
    }


def _clone_ploidy(found: Findings, clones: Clones) -> list[PloidyFit | None]:
    """Each clone's ploidy fit is that of its largest group."""
    largest = {int(clones.of_cell[cells[0]]): found.fits[cells[0]] for cells in sorted(found.members, key=len)}
    return [largest.get(clone) for clone in range(len(clones.names))]


def _find_sex(fitted: Fitted, matrix: CountMatrix, declared: str) -> str:
    calls, genome = fitted.context.calls, fitted.context.genome
    copies = calls.copies[spaced(np.flatnonzero(calls.status == PASS), 2000)]
    normal = copies[(copies != 2) @ genome.share < RAGGED_SHARE]
    return decide_sex(declared, commonest_copies(normal, genome.bins, "X"), fitted.chosen.with_y, matrix.bins)


def _call_haplotypes(fitted: Fitted, sex: str) -> Genomes:
    """The called cells' genomes over the used bins; with alleles, after a last phasing from the final groups."""
    context, members = fitted.context, fitted.found.members
    totals = Genomes(context.genome.bins, context.calls.copies)
    if not isinstance(context.alleles, WithAlleles):
        return totals
    term = context.alleles.term
    term.haploid |= context.genome.bins.on_chrom("X") & (sex == "male")
    profiles = np.array([totals.consensus(cells) for cells in members])
    copy_a = term.learn(members, profiles)
    group = np.full(len(totals.total), -1)
    for number, cells in enumerate(members):
        group[cells] = number
    return replace(totals, a=term.call_cells(totals.total, group, copy_a, profiles).astype(np.int16))


def _describe_cells(fitted: Fitted, genomes: Genomes, copies: Array, share: Array) -> dict[str, Array]:
    """Fields of `CellResult`, for the called cells. `copies` and `share` are over all cells and bins."""
    calls, sample = fitted.context.calls, fitted.context.depth.sample
    every, passed = np.arange(len(sample)), calls.status == PASS
    return {
        "status_log_odds": np.where(passed, np.nan, calls.status_log_odds),
        "noise": np.sqrt(calls.noise[:, WHITE]),
        "ploidy": sample.stack(lambda block: copies[block] @ share, np.flatnonzero(fitted.chosen.cells)),
        "changed_share": sample.stack(lambda block: genomes.changed_share(genomes.states(block)), every),
        "sex_chromosomes": sample.stack(lambda block: sex_chromosomes(calls.copies[block], genomes.bins), every),
        **_ploidy_columns(fitted.found.fits, passed),
    }


def assemble(fitted: Fitted, matrix: CountMatrix, params: CellParams, library: Array) -> CellResult:
    context, found, bins = fitted.context, fitted.found, matrix.bins
    calls, depth, called, used = context.calls, context.depth, fitted.chosen.cells, fitted.chosen.bins
    sex = _find_sex(fitted, matrix, params.sex)
    genomes = _call_haplotypes(fitted, sex)
    germlines = [normal_profile(genomes.bins, one) for one in (sex, "female", "male")]
    members = merge_groups(found.members, genomes, params.refine)
    clones, states = build_tree(members, genomes, germlines, 0 if params.refine else RAGGED_SHARE)
    profiles, clone_copy_a = genomes.unpack(states)

    fill = plan_fill(matrix, fitted.chosen, calls.copies, np.exp(depth.coefficients[:, 0]), sex)
    copies, clone_profiles = fill(calls.copies, called, depth.sample.threads), fill(profiles)
    columns = _describe_cells(fitted, genomes, copies, ploidy_weights(bins)) | _evidence(found, clones, calls.status)
    in_diploid = np.r_[genomes.changed_share(states) == 0, False][clones.of_cell]
    allowed = np.sqrt(NORMAL_SHARE**2 + calls.noise[:, ~FINE].sum(axis=1))  # strong wobble is in part called as events
    columns["is_normal"] = in_diploid & (columns["changed_share"] < allowed)
    missing = {"f": np.nan, "i": -1, "O": "", "b": False}
    by_cell: dict[str, Any] = {name: _expand(x, called, missing[x.dtype.kind]) for name, x in columns.items()}

    alleles = None
    if isinstance(context.alleles, WithAlleles) and genomes.a is not None and clone_copy_a is not None:
        own, shared = (copies[called], genomes.a), (clone_profiles, clone_copy_a)
        alleles = allele_result(context.alleles.term, bins, used, called, own, shared, clones.of_cell)
    bias = np.where(depth.bias.min(axis=0) > 0, depth.bias * depth.exposure, np.float32(np.nan))
    bias, basis = _expand(bias.T, used, np.nan).T, _expand(depth.basis.T, used, 0).T
    return CellResult(
        matrix=matrix,
        used=np.isfinite(bias[0]),
        depth=Depth(_expand(depth.coefficients, called, np.nan), basis, bias, library.clip(max=len(bias) - 1)),
        copy_number=copies,
        status=_expand(calls.status, called, LOW_READS),
        reads=matrix.counts.sum(axis=1, dtype=np.int64),
        clones=replace(clones, of_cell=_expand(clones.of_cell, called, -1)),
        clone_profiles=clone_profiles,
        clone_ploidy=_clone_ploidy(found, clones),
        latent=_expand(fitted.segments.latent.T, used, np.nan).T,
        breakpoints=np.flatnonzero(used)[np.setdiff1d(fitted.segments.edges, context.genome.edges)],
        sex=sex,
        bias_reference=found.reference,
        library=library,
        min_reads=fitted.chosen.min_reads,
        normal_profile=normal_profile(bins, sex),
        alleles=alleles,
        **by_cell,
    )
