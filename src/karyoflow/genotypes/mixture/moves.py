"""Moves that merge clones or reshape the tree, and the support of each edge against them."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from karyoflow.genotypes.mixture.assignment import assign
from karyoflow.genotypes.mixture.errors.evidence import Evidence
from karyoflow.genotypes.mixture.model import Mixture, Move, Trial, fit_genotypes, iterate, useful_nodes
from karyoflow.model import Array
from karyoflow.numerics.parallel import map_threads
from karyoflow.numerics.tree import ancestry, keep_nodes

_LOSS_COST = 1.5  # in gains; ranks the places that a subtree might move to
_NODE_COST = 0.5
_RIVAL_PLACES = (4, 6.0)  # places of each subtree that support is weighed against, and their most extra changes
_NATS_PER_CHANGE, _NATS_PER_CLONE, _NATS_PER_CELL = 10.0, 30.0, 3.0  # more than a clone can cost to describe
_FEW_CHANGES = 4  # error rates might explain so few


def merge_move(mixture: Mixture, nodes: Sequence[int]) -> Move:
    """Contract the edges above some nodes: their cells and children go to their parents."""
    parent = mixture.tree.parent.copy()
    rows = np.flatnonzero(mixture.cells.membership[:, nodes].any(axis=1))
    cells = mixture.cells.take(rows, mixture.nodes)
    for node in nodes:
        cells.membership[:, parent[node]] += cells.membership[:, node]
        cells.membership[:, node] = 0
        parent[parent == node] = parent[node]
    return Move(parent, rows, cells, tuple(nodes))


def without_vacant_nodes(evidence: Evidence, mixture: Mixture) -> Mixture:
    """Drop the nodes that are no cell's likeliest, unless lineages branch there. They would claim an order."""
    for _ in range(mixture.nodes):
        mixture = iterate(evidence, mixture)
        parent, cells = mixture.tree.parent, mixture.cells
        likeliest = cells.membership.argmax(axis=1)[cells.doublet + cells.poor <= 0.5]
        occupied = np.bincount(likeliest, minlength=mixture.nodes) > 0
        kept = useful_nodes(parent, occupied)
        if len(kept) == mixture.nodes and not cells.sizes[1:][~occupied[1:]].any():
            break
        sizes = (cells.sizes * occupied)[kept]
        cells = assign(evidence, mixture.tree.genotypes[kept], sizes, cells.doublet.sum())
        mixture = fit_genotypes(evidence, mixture.prior, keep_nodes(parent, kept), cells)
    return mixture


def edges_on_one_site(mixture: Mixture, node: int) -> list[int]:
    """If only one site changes on the edge above a node, all the edges on which it alone changes.

    Clones that are made of one site's errors keep its error rate low for each other, so they must go together.
    """
    mutated = mixture.tree.genotypes > 0.5
    changed = mutated != mutated[np.maximum(mixture.tree.parent, 0)]
    return np.flatnonzero((changed == changed[node]).all(axis=1)).tolist() if changed[node].sum() == 1 else []


def empty_move(evidence: Evidence, mixture: Mixture, node: int) -> Move:
    """Send a clone's cells to the next best clones, or to the doublets."""
    rows = np.flatnonzero(mixture.cells.membership[:, node])
    sizes = np.where(np.arange(mixture.nodes) == node, 0, mixture.cells.sizes)
    doublets = mixture.cells.doublet.sum() + mixture.cells.sizes[node] / 2
    return Move(mixture.tree.parent, rows, assign(evidence, mixture.tree.genotypes, sizes, doublets, rows))


def removal_is_hopeless(evidence: Evidence, mixture: Mixture, node: int, move: Move) -> bool:
    """Whether a clone differs at many sites, and its cells would lose more by a move than its removal could save."""
    genotypes, cells = mixture.tree.genotypes, move.cells
    changes = np.abs(genotypes[node] - genotypes[mixture.tree.parent[node]]).sum()
    if changes < _FEW_CHANGES or cells is None or move.rows is None:
        return False
    before = mixture.cells.take(move.rows, mixture.nodes)
    fit = (
        (cells.membership - before.membership) * (evidence.weights[move.rows] @ evidence.characters(genotypes).T)
    ).sum()
    saving = _NATS_PER_CHANGE * changes + _NATS_PER_CLONE + _NATS_PER_CELL * before.sizes[node]
    return bool(fit + cells.score - before.score < -saving)


def regraft_moves(mixture: Mixture, node: int, count: int, slack: float) -> list[Move]:
    """The subtree at `node` hung from another node, or from a new ancestor on another edge.

    Gives the `count` most parsimonious places, of those that cost at most `slack` more changes than the present one.
    """
    parent, genotypes = mixture.tree.parent, mixture.tree.genotypes
    own, upper = genotypes[node], genotypes[np.maximum(parent, 0)]
    gains, losses = own, _LOSS_COST * (1 - own)
    at_node = gains.sum() + genotypes @ (losses - gains)
    on_edge = gains.sum() - np.maximum(genotypes, upper) @ gains + np.minimum(genotypes, upper) @ losses + _NODE_COST
    present = at_node[parent[node]]
    inside = ancestry(parent)[node]
    barred = np.r_[inside, inside]
    barred[[parent[node], len(parent)]] = True
    family = np.flatnonzero(parent == parent[node])
    if parent[node] and len(family) == 2 and mixture.cells.sizes[parent[node]] == 0:  # these give the same tree again
        barred[len(parent) + np.r_[family, parent[node]]] = True
    costs = np.where(barred, np.inf, np.r_[at_node, on_edge])
    places = [place for place in np.argsort(costs, kind="stable")[:count] if costs[place] < present + slack]
    return [Move(_regraft(parent, node, place % len(parent), place >= len(parent))) for place in places]


def _regraft(parent: Array, node: int, target: int, on_edge: bool) -> Array:
    changed = np.r_[parent, parent[target]] if on_edge else parent.copy()
    if on_edge:
        changed[[node, target]] = len(parent)
    else:
        changed[node] = target
    return changed


def edge_support(evidence: Evidence, mixture: Mixture, extra_gain: Callable[[Move], float]) -> Array:
    """(nodes,) the probability that the clones below each edge share mutations that no other clone has.

    The tree is weighed against the trees one move away that lack the edge, as in the aBayes test (Anisimova 2011).
    `extra_gain` is what other data than the variants say of a move.
    """
    occupied = np.flatnonzero(mixture.cells.sizes > 0)

    def clades(parent: Array) -> list[bytes]:
        return [row.tobytes() for row in ancestry(parent)[1:, occupied]]

    present = clades(mixture.tree.parent)
    moved = (move for node in range(1, mixture.nodes) for move in regraft_moves(mixture, node, *_RIVAL_PLACES))
    distinct = {frozenset(clades(move.parent)): move for move in moved}
    rivals = [(merge_move(mixture, [node]), np.arange(1, mixture.nodes) == node) for node in range(1, mixture.nodes)]
    rivals += [(move, np.array([clade not in kept for clade in present])) for kept, move in distinct.items()]
    rivals = [(move, broken) for move, broken in rivals if broken.any()]
    moves = [move for move, _ in rivals]
    gains = map_threads(lambda move: Trial(evidence, mixture, move).gain + extra_gain(move), moves, evidence.threads)
    total = np.zeros(len(present))
    for (_, broken), gain in zip(rivals, gains, strict=True):
        total[broken] = np.logaddexp(total[broken], gain)
    return np.r_[np.nan, np.exp(-total)]
