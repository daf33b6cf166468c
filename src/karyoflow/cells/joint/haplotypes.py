"""Where alleles enter the joint model. Every score is a log likelihood, to be added to that of depth."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from karyoflow.cells.alleles.doublets import blend_evidence
from karyoflow.cells.alleles.term import BREAKPOINT_COST, AlleleTerm
from karyoflow.cells.joint.decode import KNOWN_STEP_COST
from karyoflow.cells.joint.pools import Pool
from karyoflow.cells.noise import FINE
from karyoflow.cells.sample import Genome, spread_runs, sum_runs
from karyoflow.model import Array

_MOST_TOTAL = 12  # alleles say nothing of whether an amplicon has a copy more
_IMBALANCE_ERROR = 0.05  # of a segment, however long it is; and each haplotype wobbles as depth does
# The prior of a segment's split: as even as its total allows, all of one haplotype, or another. The rest is mixtures.
_EVEN, _LOST, _BETWEEN = 0.45, 0.25, 0.2
_MOST_SPLITS = 2  # proposed for a group in one round


@dataclass(frozen=True)
class State:
    """A genome: its copies in each bin, and how many of them are of haplotype a."""

    total: Array  # (bins,) int16
    a: Array  # without alleles, the larger half of the total

    def equals(self, other: State) -> bool:
        return np.array_equal(self.total, other.total) and np.array_equal(self.a, other.a)

    def __add__(self, other: State) -> State:
        return State(self.total + other.total, self.a + other.a)


def _imbalance_density(imbalance: Array, error: Array, totals: Array) -> Array:
    """(candidates, segments) the density of each segment's |a - b| / (a + b), given its total.

    A total with no splits in between leaves their prior to mixtures, so a higher one gains nothing by having them.
    """
    total = totals.clip(1, _MOST_TOTAL)[..., None]
    minor = np.arange(_MOST_TOTAL // 2 + 1)
    between = (minor > 0) & (minor < total // 2)
    prior = _EVEN * (minor == total // 2) + _LOST * (minor == 0)
    prior = prior + _BETWEEN * between / np.maximum(between.sum(axis=-1, keepdims=True), 1)
    level, seen, sd = 1 - 2 * minor / total, imbalance[:, None], error[:, None]
    folded = sum(np.exp(-0.5 * ((seen - x) / sd) ** 2) for x in (level, -level, 2 - level)) / (np.sqrt(2 * np.pi) * sd)
    return (prior * folded).sum(axis=-1) + 1 - prior.sum(axis=-1)


class DepthOnly:
    """The term of a sample with no alleles, which favours nothing."""

    def __init__(self, genome: Genome) -> None:
        self._genome = genome

    def balanced(self, total: Array) -> State:
        return State(total, (total + 1) // 2)

    def split(self, cells: Array, total: Array, guide: State) -> State:
        """The state with the `total` copies that best fits the alleles of `cells`."""
        return self.balanced(total)

    def edit_cost(self, state: State, guide: State) -> float:
        """Of the events between two states that leave the total as it is."""
        return 0.0

    def scores(self, states: Sequence[State], cells: Array) -> Array:
        """(cells, states)."""
        return np.zeros((len(cells), len(states)))

    def ploidy_scores(self, pool: Pool, totals: Array) -> Array:
        """(candidates,) for a pool whose copies would be `totals` (candidates, bins), against the first."""
        return np.zeros(len(totals))

    def total_scores(self, cells: Array) -> Array | None:
        """(bins, totals) for a pool."""
        return None

    def check_edits(self, cells: Array, copies: Array, guides: Array) -> None:
        """Undo, in `copies` (cells, bins), the edits of `guides` that alleles contradict by the cost of a step."""

    def twin_blends(self, states: Sequence[State], cells: Array, group: Array) -> tuple[Array, Array]:
        """(cells,) the score of a blend of each one's `group` with another of the same depth, and that other."""
        return np.full(len(cells), -np.inf), np.full(len(cells), -1)

    def propose_splits(self, cells: Array) -> list[Array]:
        """Sets of `cells` whose alleles differ from those of the rest."""
        return []

    def learn(self, members: list[Array], totals: list[Array]) -> None:
        """Phase again, from sets of cells and their copy numbers. Earlier states no longer hold."""


class WithAlleles(DepthOnly):
    def __init__(self, genome: Genome, term: AlleleTerm) -> None:
        super().__init__(genome)
        self.term = term

    def balanced(self, total: Array) -> State:
        return State(total, np.where(self.term.haploid, total, (total + 1) // 2))

    def split(self, cells: Array, total: Array, guide: State) -> State:
        found = [self.term.decode(cells, total, (guide.total, guide.a)), self.term.decode(cells, total)]
        return State(total, max(found, key=lambda one: one[1])[0].astype(total.dtype))

    def edit_cost(self, state: State, guide: State) -> float:
        neutral = (state.a - guide.a) * (state.total == guide.total)
        return 4 * BREAKPOINT_COST * float(self._genome.events(neutral))  # each moves two ends of two haplotypes

    def scores(self, states: Sequence[State], cells: Array) -> Array:
        return self.term.cell_scores(
            np.array([one.a for one in states]), np.array([one.total for one in states]), cells
        )

    def ploidy_scores(self, pool: Pool, totals: Array) -> Array:
        genome = self._genome
        edges = np.union1d(np.flatnonzero(genome.any_steps(totals)), genome.edges)
        excess, reads = (sum_runs(x.astype(np.float64), edges) for x in self.term.pool(pool.cells))
        kept = (np.diff(edges) > genome.short_bins) & (genome.share[edges[:-1]] > 0) & (reads > 1)
        imbalance = np.abs(excess[kept] / reads[kept]).clip(max=1)
        wobble = pool.noise[~FINE].sum()
        error = np.sqrt(1 / reads[kept] + _IMBALANCE_ERROR**2 + wobble)
        scores = np.log(_imbalance_density(imbalance, error, totals[:, edges[:-1][kept]])).sum(axis=1)
        return (scores - scores[0]) / (1 + wobble / _IMBALANCE_ERROR**2)  # wobble has heavier tails than this allows

    def total_scores(self, cells: Array) -> Array:
        scores = self.term.total_scores(cells, _MOST_TOTAL)
        return scores - scores.max(axis=1, keepdims=True)

    def check_edits(self, cells: Array, copies: Array, guides: Array) -> None:
        every = np.arange(copies.shape[1])
        for row in np.flatnonzero((copies != guides).any(axis=1)):
            scores = self.term.total_scores(cells[row : row + 1], _MOST_TOTAL)
            mine, theirs = (scores[every, x[row].clip(max=_MOST_TOTAL)] for x in (copies, guides))
            edges = self._genome.runs(copies[row] - guides[row])
            contradicted = spread_runs(sum_runs((theirs - mine) * (copies[row] > 0), edges) > KNOWN_STEP_COST, edges)
            copies[row, contradicted] = guides[row, contradicted]

    def twin_blends(self, states: Sequence[State], cells: Array, group: Array) -> tuple[Array, Array]:
        totals, copy_a = np.array([one.total for one in states]), np.array([one.a for one in states])
        return blend_evidence(self.term, totals, copy_a, cells, group)

    def propose_splits(self, cells: Array) -> list[Array]:
        return [cells[mask] for mask in self.term.propose_splits(cells)[:_MOST_SPLITS]]

    def learn(self, members: list[Array], totals: list[Array]) -> None:
        self.term.learn(members, totals)
