"""Telling inherited sites from mutations."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from karyoflow.genotypes.mixture.assignment import assign
from karyoflow.genotypes.mixture.errors.evidence import Evidence
from karyoflow.genotypes.mixture.model import Mixture, fit_genotypes, iterate
from karyoflow.model import Array
from karyoflow.numerics.tree import keep_nodes

# The root's cells could be the first clone's dropouts if they are under this share of all, and fit it nearly as well.
_STRAY_SHARE, _STRAY_NATS = 0.05, 15.0
# A matrix of calls for fewer cells is usually of sorted tumour cells, at sites already known to be somatic.
_UNSORTED_CELLS = 250
_ADAPTING_STEPS, _NEVER = 3, -1e4
_LEAST_NORMAL_CELLS = 30
# So few sites may as well be a tumour's first drivers, which a few cells that escaped the rest also carry.
_FIRST_DRIVERS, _LEAST_NORMAL_SHARE = 3, 0.05
_HINT_CELLS, _HINT_NATS = 5, 1.5  # the least sign of cells without them
_UNSEEN_CELLS = 1.5  # what a sample of no cells says of their share


def in_every_cell(evidence: Evidence, mixture: Mixture) -> Array:
    """(sites,) bool: gained on a trunk, with no sign of any cell above it."""
    sites, genotypes = evidence.entries.sites, mixture.tree.genotypes
    trunks = np.flatnonzero(mixture.tree.parent == 0)
    nowhere = np.zeros(sites, bool)
    if len(trunks) != 1:
        return nowhere
    trunk, cells = trunks[0], mixture.cells
    if cells.sizes[0] > _STRAY_SHARE * max(cells.sizes.sum(), _UNSEEN_CELLS):
        return nowhere
    if _has_clear_root_cells(evidence, mixture, trunk) or _evidence_for_root_cells(evidence, mixture) > _STRAY_NATS:
        return nowhere
    return (genotypes[trunk, :sites] > 0.5) & (genotypes[0, :sites] <= 0.5)


def _has_clear_root_cells(evidence: Evidence, mixture: Mixture, trunk: int) -> bool:
    """Whether some cells each lack the trunk's sites more surely than the unluckiest of its own cells would."""
    rows = np.flatnonzero(mixture.cells.membership[:, 0])
    characters = evidence.characters(mixture.tree.genotypes)
    advantage = evidence.weights[rows] @ (characters[0] - characters[trunk])
    return bool(np.maximum(advantage - np.log(evidence.entries.cells), 0).sum() > _STRAY_NATS)


def _evidence_for_root_cells(evidence: Evidence, mixture: Mixture) -> float:
    """The nats lost if the root has no cells, once the error rates have adapted. A few odd cells count for nothing."""
    if mixture.cells.sizes[0] < _HINT_CELLS:
        return 0.0
    scores = []
    for root_is_open in (True, False):
        adapted, refitted = evidence.copy(), mixture
        for _ in range(_ADAPTING_STEPS):
            closed = np.zeros(refitted.cells.membership.shape, np.float32)
            closed[:, 0] = 0 if root_is_open else _NEVER
            sizes, doublets = refitted.cells.sizes, refitted.cells.doublet.sum()
            cells = assign(adapted, refitted.tree.genotypes, sizes, doublets, extra=closed)
            adapted.fit(cells.membership, refitted.tree.genotypes)
            refitted = fit_genotypes(adapted, mixture.prior, mixture.tree.parent, cells)
        scores.append(refitted.score + adapted.baseline)
    return scores[0] - scores[1]


def root_at_trunk(evidence: Evidence, mixture: Mixture, everywhere: Array, somatic: Array) -> Mixture:
    """Take the sites that are `everywhere` as germline, if the cells that have only those may be the normal ones.

    They may if they are many, other clones descend from them, and none of the sites is known to be `somatic`.
    Otherwise no normal cell was sampled, and the data cannot tell germline sites from the tumour's first mutations.
    """
    if not everywhere.any() or (everywhere & somatic).any() or mixture.nodes <= 2:
        return mixture
    if evidence.entries.is_hard and evidence.entries.cells < _UNSORTED_CELLS:
        return mixture
    trunk = int(np.flatnonzero(mixture.tree.parent == 0)[0])
    sizes = mixture.cells.sizes
    if sizes[trunk] < _LEAST_NORMAL_CELLS:
        return mixture
    if everywhere.sum() <= _FIRST_DRIVERS and not somatic.any():  # an input that names drivers has not named these
        is_rare = sizes[trunk] < _LEAST_NORMAL_SHARE * sizes.sum()
        if is_rare or _evidence_for_root_cells(evidence, mixture) > _HINT_NATS:
            return mixture
    kept = np.delete(np.arange(mixture.nodes), trunk)
    membership = mixture.cells.membership[:, kept]
    membership[:, 0] += mixture.cells.membership[:, trunk]
    prior = replace(mixture.prior, germline=mixture.prior.germline | everywhere)
    cells = replace(mixture.cells, membership=membership)
    return iterate(evidence, fit_genotypes(evidence, prior, keep_nodes(mixture.tree.parent, kept), cells))
