"""The search for the best mixture: rounds of EM and moves, kept while they raise the evidence."""

from __future__ import annotations

import logging
from collections.abc import Callable
from copy import copy

import numpy as np

from karyoflow.genotypes.mixture.assignment import Assignment
from karyoflow.genotypes.mixture.errors.evidence import Evidence
from karyoflow.genotypes.mixture.model import Mixture, Move, Trial, fit_genotypes, iterate, refit, settle, useful_nodes
from karyoflow.genotypes.mixture.moves import (
    edges_on_one_site,
    empty_move,
    merge_move,
    regraft_moves,
    removal_is_hopeless,
)
from karyoflow.genotypes.mixture.sampler import walk
from karyoflow.genotypes.mixture.splits import Split, find_split, split_moves
from karyoflow.numerics.parallel import map_threads
from karyoflow.numerics.tree import keep_nodes
from karyoflow.progress import progress

log = logging.getLogger(__name__)

MAX_NODES = 300  # a round costs the square of the nodes
_MAX_ROUNDS, _GROWING_ROUNDS = 30, 5
_PATIENCE = 2  # rounds without gain: one for each way of proposing splits
_ROUND_GAIN = 3.0  # nats
_LEAST_GAIN = 0.05  # nats; more than rounding error
_SPLIT_CREDIT = 8.0  # nats that a split may lose at first: EM has yet to bring it cells from other clones
_SHAKE_CREDIT = 16.0
_SPARE_NODES = 4
_SMALL_MARGIN = 0.5  # cells. Memberships are fractions, so a clone of two may add up to 1.9
_REGRAFTS, _WIDE_REGRAFTS = (2, 1.5), (4, 4.0)  # places tried for each subtree, and the most extra changes they need


class Search:
    """Holds the best `mixture` so far, and the `evidence` that it is fitted to."""

    def __init__(self, evidence: Evidence, mixture: Mixture, min_cells: int, rng: np.random.Generator) -> None:
        self.evidence, self.mixture = evidence, mixture
        self._least_size, self._rng = min_cells - _SMALL_MARGIN, rng

    @property
    def score(self) -> float:
        """Comparable between searches on the same data."""
        return self.mixture.score + self.evidence.baseline

    def grow(self) -> Search:
        """Add clones while the error model is held as it is."""
        for _ in range(_GROWING_ROUNDS):
            before = self.mixture.score
            self.split(plain=False)
            self.reshape()
            self.prune()
            if self.mixture.score < before + _ROUND_GAIN:
                break
        return self

    def run(self) -> Search:
        idle, record = 0, -np.inf
        for number in progress(range(_MAX_ROUNDS), "Refining clones"):
            self.settle()
            before, forced = self.copy(), any(map(self._too_small, range(self.mixture.nodes)))
            record = -np.inf if forced else max(record, self.score)
            self.split(plain=number % 2 == 1)
            if self.evidence.entries.is_panel and self.mixture.nodes > before.mixture.nodes:
                self.settle()  # or a rate that had absorbed the new clone would take its cells back
            if not idle or self.mixture is not before.mixture:  # or else the last round has tried all of these moves
                self.reshape()
                self.prune()
            if self.score < before.score and not forced:
                self.evidence, self.mixture = before.evidence, before.mixture
            log.debug("Round %d: %d nodes, %.1f nats gained", number + 1, self.mixture.nodes, self.score - record)
            idle = idle + 1 if self.score < record + _ROUND_GAIN else 0
            record = max(record, self.score)
            if idle == _PATIENCE:
                break
        if self.mixture.nodes >= MAX_NODES:
            log.warning("The search stopped at %d clones, its limit. Raise --genotype-min-cells for fewer.", MAX_NODES)
        self.settle()
        return self

    def shake(self) -> Search:
        """Split far more than the data warrant, let the error model adapt, and prune, until that stops helping.

        A few cells' clone can hide in its relatives and in its sites' rates, and then no single move pays.
        """
        best = self
        for _ in range(_MAX_ROUNDS):
            rival = best.copy()
            rival.evidence.make_plain()
            rival.mixture = iterate(rival.evidence, refit(rival.evidence, rival.mixture))
            rival.split(plain=True, wide=True)
            for _ in range(2):
                rival.settle()
                rival.reshape(wide=True)
                rival.prune()
            best.settle(2)
            gain = rival.score - best.score
            log.debug("Shaken: %d nodes, %.1f nats gained", rival.mixture.nodes, gain)
            best = rival if gain > 0 else best
            if gain < _ROUND_GAIN:
                break
        return best

    def copy(self) -> Search:
        """One that can go on without changing this."""
        other = copy(self)
        other.evidence = self.evidence.copy()
        return other

    def wander(self, walks: int, sweeps: int) -> Search:
        """Search again from each stop of a random walk, and keep the best."""
        best, spare = self, self.mixture.nodes // 2 + _SPARE_NODES
        parent = np.r_[self.mixture.tree.parent, self._rng.integers(self.mixture.nodes, size=spare)]
        of_cell = self.mixture.cells.membership.argmax(axis=1)
        for number in range(walks):
            rival = best.copy()
            if number % 2 and rival.evidence.entries.is_hard:  # with reads, plain rates would invent mutations
                rival.evidence.make_plain()
            weights = rival.evidence.weights[:, : self.evidence.entries.sites]
            weights = weights if isinstance(weights, np.ndarray) else weights.toarray()
            parent, of_cell = walk(weights, parent, of_cell, sweeps, self._rng)
            kept = useful_nodes(parent, np.bincount(of_cell, minlength=len(parent)) > 0)
            cells = Assignment.certain(np.searchsorted(kept, of_cell), len(kept))
            rival.mixture = fit_genotypes(rival.evidence, best.mixture.prior, keep_nodes(parent, kept), cells)
            for _ in range(2):
                rival.settle()
                rival.prune()
                rival.reshape()
            log.debug("Walked: %d nodes, %.1f nats gained", rival.mixture.nodes, rival.score - best.score)
            best = max(best, rival, key=lambda search: search.score)
        return best

    def reshape(self, wide: bool = False) -> None:
        reach = _WIDE_REGRAFTS if wide else _REGRAFTS
        self._sweep(lambda node, _: regraft_moves(self.mixture, node, *reach) if node else [])

    def settle(self, refits: int = 1) -> None:
        self.mixture = settle(self.evidence, self.mixture, refits)

    def split(self, plain: bool, wide: bool = False) -> None:
        evidence, mixture, rngs = self.evidence, self.mixture, self._rng.spawn(self.mixture.nodes)
        weights = evidence.plain_weights() if plain else evidence.weights

        def search(node: int) -> list[Split]:
            genotype = mixture.tree.genotypes[node]
            return find_split(
                lambda rows: evidence.fold_links(weights[rows], genotype), mixture, node, rngs[node], wide
            )

        found = map_threads(search, range(mixture.nodes), evidence.threads)
        self._sweep(
            lambda node, was: [move for split in found[was] for move in self._split_moves(node, split)],
            lambda _: -(_SHAKE_CREDIT if wide else _SPLIT_CREDIT),
        )

    def prune(self) -> None:
        """Open the inferred ancestors to cells, if that helps, then remove what the data do not need."""
        before = self.mixture
        for reopen in (True, False):
            self.mixture = iterate(self.evidence, before, reopen)
            self._sweep(
                lambda node, _: self._prune_moves(node), lambda node: -np.inf if self._too_small(node) else _LEAST_GAIN
            )
            if self.mixture.score > before.score - _ROUND_GAIN:
                break

    def _too_small(self, node: int) -> bool:
        return bool(node and 0 < self.mixture.cells.sizes[node] < self._least_size)

    def _split_moves(self, node: int, split: Split) -> list[Move]:
        cells = self.mixture.cells
        leaving = split.leaving @ cells.membership[split.rows, node]
        smaller = min(leaving, cells.sizes[node] - leaving) if node else leaving
        if smaller < self._least_size or self.mixture.nodes >= MAX_NODES:
            return []
        return split_moves(self.mixture, node, split)

    def _prune_moves(self, node: int) -> list[Move]:
        if not node:
            return []
        mixture, moves = self.mixture, [merge_move(self.mixture, [node])]
        if len(alike := edges_on_one_site(mixture, node)) > 1:
            moves.append(merge_move(mixture, alike))
        if mixture.cells.sizes[node] > 0:
            moves.append(empty_move(self.evidence, mixture, node))
        return [
            move
            for move in moves
            if self._too_small(node) or not removal_is_hopeless(self.evidence, mixture, node, move)
        ]

    def _sweep(
        self, propose: Callable[[int, int], list[Move]], bar: Callable[[int], float] = lambda _: _LEAST_GAIN
    ) -> None:
        """Make each node's best move in turn, if it gains more than `bar`.

        `propose` gets the node's index now, and its index when the sweep began.
        """
        origin = np.arange(self.mixture.nodes)
        for was in np.argsort(self.mixture.cells.sizes, kind="stable").tolist():
            if was not in origin:
                continue
            node = int(np.flatnonzero(origin == was)[0])
            trials = (Trial(self.evidence, self.mixture, move) for move in propose(node, was))
            best = max(trials, key=lambda trial: trial.gain, default=None)
            if best and best.gain > bar(node):
                self.mixture, origin = best.accept(), np.r_[origin, -1, -1][best.kept]
