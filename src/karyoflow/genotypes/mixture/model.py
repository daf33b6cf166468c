"""A mixture of clones and doublets under the tree prior, fitted by variational EM."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from karyoflow.genotypes.mixture.assignment import DOUBLET_PRIOR, MAX_DOUBLET_RATE, Assignment, assign, widen
from karyoflow.genotypes.mixture.counts import dirichlet_evidence, gamma_evidence
from karyoflow.genotypes.mixture.errors.evidence import Evidence
from karyoflow.genotypes.mixture.prior import TreeFit, TreePrior, fit_tree
from karyoflow.model import Array
from karyoflow.numerics.tree import keep_nodes

_SIZE_PRIOR = 1.0  # Dirichlet: any division of the cells among the clones is as likely as any other
_EM_STEPS, _CONVERGED_NATS = 4, 0.5


@dataclass(frozen=True)
class Mixture:
    tree: TreeFit
    cells: Assignment
    prior: TreePrior
    pooled: Array  # (nodes, columns) from `Evidence.pool`
    score: float  # a lower bound on the log evidence, less `Evidence.baseline`

    @property
    def nodes(self) -> int:
        return len(self.tree.parent)


def _fit(
    evidence: Evidence, prior: TreePrior, parent: Array, pooled: Array, sizes: Array, doublets: float, visible: float
) -> tuple[TreeFit, float]:
    """The genotypes, and all of the bound but the cells' own part."""
    tree = fit_tree(parent, evidence.node_evidence(pooled, None), prior)
    if evidence.alleles.links:  # now that the leaders' genotypes are known
        tree = fit_tree(parent, evidence.node_evidence(pooled, tree.genotypes), prior)
    division = dirichlet_evidence(sizes[(sizes > 0) | (parent < 0)], _SIZE_PRIOR)
    division += gamma_evidence(doublets, visible * (sizes.sum() + doublets), DOUBLET_PRIOR, MAX_DOUBLET_RATE)
    return tree, tree.score + division - prior.node_nats((sizes == 0) & (parent >= 0)) - evidence.cost(
        pooled, tree.genotypes
    )


def fit_genotypes(evidence: Evidence, prior: TreePrior, parent: Array, cells: Assignment) -> Mixture:
    """The M step."""
    pooled = evidence.pool(np.arange(len(cells.doublet)), cells.membership)
    tree, score = _fit(evidence, prior, parent, pooled, cells.sizes, cells.doublet.sum(), cells.visible)
    return Mixture(tree, cells, prior, pooled, score + cells.score)


def refit(evidence: Evidence, mixture: Mixture) -> Mixture:
    """The M step, after `evidence` has changed."""
    return fit_genotypes(evidence, mixture.prior, mixture.tree.parent, mixture.cells)


def settle(evidence: Evidence, mixture: Mixture, refits: int = 1) -> Mixture:
    """Learn the error rates again, which changes `evidence`, and follow with EM."""
    for _ in range(refits):
        evidence.fit(mixture.cells.membership, mixture.tree.genotypes)
        mixture = iterate(evidence, refit(evidence, mixture))
    return mixture


def iterate(evidence: Evidence, mixture: Mixture, reopen: bool = False) -> Mixture:
    """A few steps of EM. With `reopen`, inferred ancestors may take cells."""
    for step in range(_EM_STEPS):
        sizes = mixture.cells.sizes
        if reopen and step == 0:
            sizes = np.where(sizes > 0, sizes, sizes.mean() / 2)
        cells = assign(evidence, mixture.tree.genotypes, sizes, mixture.cells.doublet.sum())
        previous, mixture = mixture, fit_genotypes(evidence, mixture.prior, mixture.tree.parent, cells)
        if abs(mixture.score - previous.score) < _CONVERGED_NATS:
            break
    return mixture


@dataclass(frozen=True)
class Move:
    """A changed tree, perhaps with new nodes at its end, and perhaps some cells assigned anew."""

    parent: Array
    rows: Array | None = None
    cells: Assignment | None = None  # of `rows`, over the nodes of `parent`
    merged: tuple[int, ...] = ()  # the nodes that join their parents


class Trial:
    """The `gain` in score of a move, at a cost that depends on the cells it touches. Useless nodes are dropped."""

    def __init__(self, evidence: Evidence, mixture: Mixture, move: Move) -> None:
        self._mixture, self.move = mixture, move
        nodes, cells = len(move.parent), mixture.cells
        pooled, sizes = mixture.pooled, widen(cells.sizes[None], nodes)[0]
        doublets, cell_score = cells.doublet.sum(), cells.score
        if move.rows is not None and move.cells is not None:
            before = cells.take(move.rows, nodes)
            pooled = evidence.pool(move.rows, move.cells.membership - before.membership)
            pooled[: mixture.nodes] += mixture.pooled
            sizes += move.cells.sizes - before.sizes
            sizes[sizes < 1e-9] = 0
            doublets += move.cells.doublet.sum() - before.doublet.sum()
            cell_score += move.cells.score - before.score
        self.kept = useful_nodes(move.parent, sizes > 0)
        self._pooled = pooled.take(self.kept, axis=0, mode="clip")
        self._pooled[self.kept >= len(pooled)] = 0
        parent = keep_nodes(move.parent, self.kept)
        self._tree, score = _fit(
            evidence, mixture.prior, parent, self._pooled, sizes[self.kept], doublets, cells.visible
        )
        self.gain = score + cell_score - mixture.score

    def accept(self) -> Mixture:
        """The mixture after the move. Its `pair`s are stale until the next E step."""
        move = self.move
        cells = self._mixture.cells.take(slice(None), len(move.parent))
        if move.rows is not None and move.cells is not None:
            cells.put(move.rows, move.cells)
        cells = replace(cells, membership=cells.membership.take(self.kept, axis=1))
        return Mixture(self._tree, cells, self._mixture.prior, self._pooled, self._mixture.score + self.gain)


def useful_nodes(parent: Array, occupied: Array) -> Array:
    """Indexes of the root, the nodes with cells, and the ancestors at which their lineages branch."""
    alive = occupied.copy()
    while not alive[above := parent[1:][alive[1:]]].all():
        alive[above] = True
    branches = np.bincount(above, minlength=len(parent))
    return np.flatnonzero(occupied | (branches > 1) | (parent < 0))
