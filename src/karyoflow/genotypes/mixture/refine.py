"""From the paper's clusters to a mixture with a learnt error model, doublets and a tree prior."""

from __future__ import annotations

import numpy as np

from karyoflow.genotypes.mixture.assignment import Assignment
from karyoflow.genotypes.mixture.errors.entries import Entries
from karyoflow.genotypes.mixture.errors.evidence import Evidence
from karyoflow.genotypes.mixture.model import fit_genotypes, iterate, settle
from karyoflow.genotypes.mixture.prior import TreePrior
from karyoflow.genotypes.mixture.search import Search
from karyoflow.genotypes.mixture.thinning import thin
from karyoflow.genotypes.result import GenotypeMatrix, Start
from karyoflow.model import Array

# Local optima are a trouble of small data, where there is also time to look further.
_PANEL_SITES, _FEW_ENTRIES, _FEW_CELLS = 30, 100_000, 500
_CHANCE_GROUP_CELLS = 100  # from so many cells, the poorest can pass for a clone
_THINNED_SITES = 200  # with more, clones have many marks, and no one site or doublet can fake one
_WALKS, _MOST_SWEEPS, _WALK_STEPS = 5, 200, 6e8  # a sweep takes cells x nodes x sites steps
# Where the two error rates add up to more, clones made of noise can hold each other up through them, and no single
# move removes them. The result is then set against one clone.
_HEAVY_NOISE = 0.5
_LIKELIER_DROPOUT = 0.15  # share of mutated calls above which a site starts as mutated in that clone
_SINGLE_CLONE_REFITS = 4
_PANEL_CALLS = 3000  # a small panel has the odd sites of a large one, so its rare events pay as much


def refine(matrix: GenotypeMatrix, start: Start, min_cells: int, rng: np.random.Generator, threads: int = 1) -> Search:
    """The best of the searches from several starts."""
    entries = Entries(matrix)
    least_calls = _PANEL_CALLS if entries.is_panel and not entries.is_binary else 0
    prior = TreePrior(entries.germline, max(len(entries.site) / entries.sites, least_calls))
    trunk, on_trunk = np.array([-1, 0]), np.ones(entries.cells, np.int64)

    def search_from(parent: Array, of_cell: Array, mutated: Array | None) -> Search:
        evidence, cells = Evidence(entries, threads), Assignment.certain(of_cell, len(parent))
        if mutated is None:
            evidence.learn_cautiously()
        elif entries.is_panel and entries.sites <= _PANEL_SITES:
            # Clusters of so few calls are made of their errors, and would teach that there are none.
            first = iterate(evidence, fit_genotypes(evidence, prior, parent, cells))
            return Search(evidence, first, min_cells, rng)
        else:
            evidence.fit(cells.membership, _with_homozygous(evidence, prior, parent, cells, mutated))
        return Search(evidence, fit_genotypes(evidence, prior, parent, cells), min_cells, rng)

    best = search_from(start.parent, start.of_cell, start.mutated).run()
    is_small = len(entries.site) < _FEW_ENTRIES
    if is_small or entries.sites <= _PANEL_SITES:
        best = _better(best, search_from(trunk, on_trunk, None).grow().run())
    alleles = best.evidence.alleles
    if alleles.false_positive.overall + alleles.dropout.overall > _HEAVY_NOISE:
        frequent = (matrix.calls > 0).sum(axis=0) > _LIKELIER_DROPOUT * (matrix.calls >= 0).sum(axis=0)
        single = search_from(trunk, on_trunk, np.outer([False, True], frequent))
        single.mixture = settle(single.evidence, single.mixture, _SINGLE_CLONE_REFITS)
        best = single.run() if single.score > best.score else best
    sweeps = min(int(_WALK_STEPS / (_WALKS * entries.cells * best.mixture.nodes * entries.sites)), _MOST_SWEEPS)
    if entries.cells <= _FEW_CELLS and sweeps:
        best = best.wander(_WALKS, sweeps)
    best = best.shake() if is_small else best
    if entries.is_panel:
        return thin(best) if is_small or entries.sites <= _THINNED_SITES else best
    is_binary_panel = entries.is_binary and entries.sites <= _PANEL_SITES and entries.cells >= _CHANCE_GROUP_CELLS
    return thin(best) if is_binary_panel else best


def _better(first: Search, second: Search) -> Search:
    return second if second.score > first.score else first


def _with_homozygous(evidence: Evidence, prior: TreePrior, parent: Array, cells: Assignment, mutated: Array) -> Array:
    """Genotypes for clones of which only the mutated sites are given."""
    if evidence.layers == 1:
        return mutated.astype(np.float32)
    homozygous = fit_genotypes(evidence, prior, parent, cells).tree.genotypes[:, evidence.entries.sites :]
    return np.hstack([mutated, mutated * homozygous]).astype(np.float32)
