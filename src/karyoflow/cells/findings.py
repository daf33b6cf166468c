"""What the first pass, or the joint model after it, says of each cell's group and ploidy."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from karyoflow.cells.deepcna.first_pass import call_each_cell
from karyoflow.cells.joint.assign import Assignment
from karyoflow.cells.joint.model import UNSEEN_CELLS, Context
from karyoflow.cells.joint.proposals import find_communities, split_labels
from karyoflow.cells.joint.refine import Refiner
from karyoflow.cells.ploidy import DISTINCT, flat_ploidy
from karyoflow.cells.result import PloidyFit
from karyoflow.cells.tree.clones import RAGGED_SHARE
from karyoflow.model import Array
from karyoflow.numerics.ploidy import AMBIGUOUS, CONFIDENT, FITTED
from karyoflow.params.cells import CellParams


@dataclass(frozen=True)
class Findings:
    members: list[Array]  # groups of passing cells
    fits: list[PloidyFit]  # by cell
    reference: str  # what the bias was measured on, in words
    assignment: Assignment | None = None


def refined_findings(
    context: Context, first: Array, edges: Array, known_normal: Array, rng: np.random.Generator
) -> Findings:
    refined = Refiner(context, known_normal, rng).run(first, edges)
    label, groups = refined.assignment.group.copy(), refined.groups
    fits = [refined.own_ploidy.get(cell, groups[group].ploidy) for cell, group in enumerate(label)]
    passed = context.calls.passing(np.arange(len(label)))
    normals = sum(groups[group].normal for group in label[passed])
    label[list(refined.own_ploidy)] = len(groups) + np.arange(len(refined.own_ploidy))
    reference = f"{normals} normal cells (Tangent)" if normals else "the tumour cells themselves (Pseudo-Tangent)"
    return Findings(split_labels(passed, label[passed]), fits, reference, refined.assignment)


def _temper(fits: list[PloidyFit], members: list[Array], has_gc: bool) -> list[PloidyFit]:
    """A cell's own posterior knows nothing of its library's bias, so it is no surer than the cells like it agree.

    Without GC content, that bias is large enough to mislead them all.
    """
    ploidy, agreement = np.array([fit.ploidy for fit in fits]), np.zeros(len(fits))
    for cells in members if has_gc else ():
        ranked = np.sort(ploidy[cells])
        low, high = (np.searchsorted(ranked, ploidy[cells] * np.exp(way * DISTINCT)) for way in (-1, 1))
        agreement[cells] = (high - low) / (len(cells) + UNSEEN_CELLS)
    return [
        replace(fit, basis=AMBIGUOUS, confidence=max(share, 0.5)) if fit.basis == FITTED and share < CONFIDENT else fit
        for fit, share in zip(fits, agreement.tolist(), strict=True)
    ]


def first_findings(context: Context, edges: Array, params: CellParams, rng: np.random.Generator) -> Findings:
    depth, calls, genome = context.depth, context.calls, context.genome
    every = np.arange(len(depth.sample))
    own_fits = call_each_cell(depth, context.meter, calls, edges, params)
    members = find_communities(depth, calls.noise, calls.passing(every), edges, rng)
    own_fits = _temper(own_fits, members, genome.has_gc)
    flat = depth.sample.stack(lambda block: (calls.copies[block] != 2) @ genome.share, every) < RAGGED_SHARE
    assumed = flat_ploidy(2, declared=False)
    fits = [assumed if is_flat else fit for is_flat, fit in zip(flat, own_fits, strict=True)]
    return Findings(members, fits, "none: each cell was corrected for GC and mappability alone")
