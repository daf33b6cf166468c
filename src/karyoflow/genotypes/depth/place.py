"""Putting copy number on the tree of a fitted mixture."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from karyoflow.genotypes.depth.copies import Copies, call_copies, level_of, tree_score
from karyoflow.genotypes.depth.levels import Levels, Spread
from karyoflow.genotypes.depth.subclones import Subclone, find_subclones
from karyoflow.genotypes.mixture.assignment import assign
from karyoflow.genotypes.mixture.errors.evidence import Evidence
from karyoflow.genotypes.mixture.model import Mixture, Move, Trial, fit_genotypes
from karyoflow.genotypes.mixture.moves import merge_move, regraft_moves
from karyoflow.genotypes.result import CopyNumber, RegionReads
from karyoflow.model import Array
from karyoflow.numerics.clustering import distinct_rows

LEAST_REGIONS = 5  # with fewer, a change in one cannot be told from the opposite in the others
_MOST_SUBCLONES, _TRIED_SUBCLONES = 20, 3
_STRANGERS_LEVEL = 0.15  # half a lost copy. They have dropped an allele, or have other copy numbers
_MOST_STRANGERS = 0.3  # a clone with more would be split into them and the rest
_MOST_MISFIT = 1.35  # in standard deviations: twice the median of a normal deviation
_EM_STEPS = 3
_REGRAFTS, _LEAST_GAIN = (3, 1.5), 1.0


@dataclass(frozen=True)
class Placed:
    """A mixture whose cells were assigned by their depth too."""

    evidence: Evidence
    mixture: Mixture
    spread: Spread
    called: Copies
    split_gains: Array  # (nodes,) the evidence for each clone that depth alone defines; infinite for the others

    @classmethod
    def of(cls, evidence: Evidence, mixture: Mixture, levels: Levels, split_gains: Array) -> Placed:
        spread = _spread(mixture, levels)
        return cls(evidence, mixture, spread, call_copies(spread, mixture.tree.parent, _doubt(mixture)), split_gains)

    @property
    def has_events(self) -> bool:
        return bool((self.called.copies != self.called.copies[0]).any())

    def depth_gain(self, move: Move) -> float:
        """What a regraft, or the merger of one clone with its parent, does to the log evidence of the depths."""
        parent, fit = self.mixture.tree.parent, self.called.fit
        if not move.merged:
            return tree_score(move.parent, fit) - tree_score(parent, fit)
        (node,) = move.merged
        if np.isfinite(self.split_gains[node]):
            return -float(self.split_gains[node]) - Trial(self.evidence, self.mixture, move).gain  # its price is paid
        merged = fit.copy()
        merged[parent[node]] += merged[node]
        merged[node] = 0
        return tree_score(move.parent, merged) - tree_score(parent, fit)

    def copy_number(self, given: RegionReads) -> CopyNumber:
        regions, called = self.spread.levels.regions, self.called
        levels = self.spread.means / called.scale[:, None]
        unchanged = levels[called.reference] / level_of(called.copies[called.reference])
        ratio = (levels / np.maximum(unchanged, 1e-3)) ** 2
        ratio[self.spread.sizes < 0.5] = np.nan
        return CopyNumber([given.names[region] for region in regions], given.chrom[regions], called.copies, ratio)


def place_copy_number(evidence: Evidence, mixture: Mixture, levels: Levels, min_cells: int) -> Placed:
    placed = Placed.of(evidence, mixture, levels, np.full(mixture.nodes, np.inf))
    placed = _reassign(placed) if placed.has_events else placed
    for _ in range(_MOST_SUBCLONES):
        pure = _strangers(placed.mixture) < _MOST_STRANGERS
        subclones = find_subclones(placed.spread, placed.called, placed.mixture.tree.parent, pure)[:_TRIED_SUBCLONES]
        rivals = ((subclone.node, _reassign(_split(placed, subclone))) for subclone in subclones)
        better = next((rival for node, rival in rivals if _holds(rival, node, min_cells, placed.called.drift)), None)
        if better is None:
            break
        placed = _reshape(better)
    return _reshape(placed) if placed.has_events else placed


def _holds(placed: Placed, node: int, min_cells: int, drift: Array) -> bool:
    """Whether both parts of a split have kept cells, and differ by whole copies and little else.

    Cells whose DNA was poor differ by fractions in most regions, far beyond the `drift` between the other clones.
    """
    called, spread, parts = placed.called, placed.spread, [node, -1]
    residuals = (spread.means[parts] - called.expected[parts]) / called.baseline
    sampling = spread.variance * (1 / np.maximum(spread.sizes[parts], 1)).sum()
    if np.median(np.abs(residuals[0] - residuals[1]) / np.sqrt(drift**2 + sampling)) > _MOST_MISFIT:
        return False
    sizes = np.bincount(placed.mixture.cells.membership.argmax(axis=1), minlength=placed.mixture.nodes)
    return min(sizes[node], sizes[-1]) >= min_cells and (called.copies[node] != called.copies[-1]).any()


def _doubt(mixture: Mixture) -> Array:
    """(nodes, 1) how far each clone's mean levels may be off."""
    return _STRANGERS_LEVEL * _strangers(mixture)[:, None]


def _strangers(mixture: Mixture) -> Array:
    """(nodes,) the share of each clone's cells that may well have another genotype."""
    membership, genotype = mixture.cells.membership, distinct_rows(mixture.tree.genotypes > 0.5)[1]
    origins = membership.T @ membership / np.maximum(mixture.cells.sizes, 1e-9)[:, None]
    return (origins * (genotype[:, None] != genotype)).sum(axis=1)


def _split(placed: Placed, subclone: Subclone) -> Placed:
    """The part that is further from the parent's copies becomes a child. The root has no parent to go by."""
    own, inherited = placed.called.copies[[subclone.node, max(placed.mixture.tree.parent[subclone.node], 0)]]
    is_reverted = np.abs(own + subclone.change - inherited).sum() < np.abs(own - inherited).sum()
    ways = [False, True] if subclone.node == placed.called.reference else [is_reverted]
    return max((_divide(placed, subclone, way) for way in ways), key=lambda divided: divided.called.score)


def _divide(placed: Placed, subclone: Subclone, carriers_stay: bool) -> Placed:
    """The two parts' cells are found first, with their copies as proposed. Then the copies are called afresh."""
    mixture, levels, node, new = placed.mixture, placed.spread.levels, subclone.node, placed.mixture.nodes
    share = placed.spread.membership[:, node] @ subclone.carriers / placed.spread.sizes[node]
    carriers = np.full(len(mixture.cells.doublet), share)
    carriers[levels.cells] = subclone.carriers
    own = placed.called.copies[node]
    halves = np.array([own, (own + subclone.change).clip(0)])
    if carriers_stay:
        halves, carriers, share = halves[::-1], 1 - carriers, 1 - share

    cells = mixture.cells.take(slice(None), new + 1)
    cells.membership[:, new] = cells.membership[:, node] * carriers
    cells.membership[:, node] *= 1 - carriers
    split = fit_genotypes(placed.evidence, mixture.prior, np.r_[mixture.tree.parent, node], cells)
    copies, expected = (np.r_[values, values[[node]]] for values in (placed.called.copies, placed.called.expected))
    copies[[node, new]], relative = halves, level_of(halves)
    expected[[node, new]] = placed.spread.means[node] * relative / ([1 - share, share] @ relative)
    for _ in range(_EM_STEPS):
        split = _assign(placed.evidence, split, _spread(split, levels), expected, copies)
    return Placed.of(placed.evidence, split, levels, np.r_[placed.split_gains, subclone.gain])


def _spread(mixture: Mixture, levels: Levels) -> Spread:
    return Spread(levels, mixture.cells.membership[levels.cells].astype(np.float64))


def _assign(evidence: Evidence, mixture: Mixture, spread: Spread, expected: Array, copies: Array) -> Mixture:
    """A step of EM on variants and depths together."""
    by_depth, fit = np.zeros(mixture.cells.membership.shape, np.float32), spread.log_likelihood(expected, copies)
    by_depth[spread.levels.cells] = fit - fit.max(axis=1, keepdims=True)
    cells = assign(evidence, mixture.tree.genotypes, mixture.cells.sizes, mixture.cells.doublet.sum(), extra=by_depth)
    return fit_genotypes(evidence, mixture.prior, mixture.tree.parent, cells)


def _reassign(placed: Placed) -> Placed:
    for _ in range(_EM_STEPS):
        called = placed.called
        mixture = _assign(placed.evidence, placed.mixture, placed.spread, called.expected, called.copies)
        placed = Placed.of(placed.evidence, mixture, placed.spread.levels, placed.split_gains)
    return placed


def _reshape(placed: Placed) -> Placed:
    """Move the subtrees whose copy numbers suit another place, and merge the clones that depth has left idle."""
    for _ in range(placed.mixture.nodes):
        mixture, best, best_gain = placed.mixture, None, _LEAST_GAIN
        regrafts = [move for node in range(1, mixture.nodes) for move in regraft_moves(mixture, node, *_REGRAFTS)]
        merges = [merge_move(mixture, [node]) for node in range(1, mixture.nodes) if np.isinf(placed.split_gains[node])]
        for move in [move for move in regrafts if placed.depth_gain(move) > _LEAST_GAIN] + merges:
            trial = Trial(placed.evidence, mixture, move)
            if (gain := trial.gain + placed.depth_gain(move)) > best_gain:
                best, best_gain = trial, gain
        if best is None:
            break
        split_gains = np.r_[placed.split_gains, np.inf][best.kept]
        placed = _reassign(Placed.of(placed.evidence, best.accept(), placed.spread.levels, split_gains))
    return placed
