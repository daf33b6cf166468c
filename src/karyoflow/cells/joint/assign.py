"""Each cell's group, its own edits and its noise, given the groups."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from karyoflow.cells.joint.decode import Decoded, Decoder, Matcher, align
from karyoflow.cells.joint.doublets import DOUBLET_RATE, Blender
from karyoflow.cells.joint.model import FAR_SHARE, SURE_LOG_ODDS, Context, Group, group_log_prior
from karyoflow.cells.noise import ARM, FINE, run_dispersion
from karyoflow.cells.sample import ratio, spread_runs, sum_runs
from karyoflow.cells.status import MOST_SOUND
from karyoflow.model import Array

SHORTLIST = 3  # groups decoded for a cell, at most
_DECISIVE = 12.0  # a group this far behind, after allowing for edits, is not decoded
_FRACTION_COST = 2.0  # of fitting the shares of a doublet's two nuclei
# A cell may have another genome if its long-range variance is more than a sound cell's. That limit is held to this
# range, as every cell of a library may have a genome of its own.
_UNEXPLAINED_RANGE = (0.06**2, 0.17**2)


@dataclass
class Assignment:
    """(cells, ...) what the last pass over each cell found."""

    choices: Array  # (cells, SHORTLIST) groups, the likeliest first
    probability: Array  # (cells, SHORTLIST)
    stray: Array  # whether no group comes near
    doublet_of: Array  # (cells, 2) groups
    doublet_log_odds: Array

    @classmethod
    def blank(cls, cells: int) -> Assignment:
        choices, pairs = np.zeros((cells, SHORTLIST), np.int64), np.full((cells, 2), -1)
        return cls(choices, np.zeros((cells, SHORTLIST)), np.zeros(cells, bool), pairs, np.full(cells, -np.inf))

    @property
    def group(self) -> Array:
        return self.choices[:, 0]


class CellCaller:
    """Called on blocks of cells. It updates the context's calls and depth, and `found`."""

    def __init__(self, context: Context, groups: list[Group], known_normal: Array, found: Assignment) -> None:
        self._context, self._genome, self._known_normal, self._found = context, context.genome, known_normal, found
        self._profiles = np.array([group.profile for group in groups])
        self._states = [group.state for group in groups]
        self._alone = {group.pools[0].cells[0]: place for place, group in enumerate(groups) if group.size == 1}
        self._edit_costs = [group.edit_cost for group in groups]
        self._normal = np.array([True, *(group.normal for group in groups[1:])])
        self._log_prior = group_log_prior(groups)
        self._decoder = Decoder(self._genome, self._genome.any_steps(self._profiles))
        self._matcher = Matcher(self._profiles, self._genome)
        self._blender = Blender(groups, self._genome)

    def _steady(self, cells: Array, noise: Array) -> Array:
        context = self._context
        return context.calls.steady(noise, context.depth.sample, context.meter, cells)

    def _fit(self, cells: Array, counts: Array, per_copy: Array, guides: Array) -> tuple[Decoded, Array, Array, Array]:
        """Edits of `guides`, and the scale, the noise and the expected steps that go with them.

        Noise is first measured with no edits, so that wobble is not edited away before it has been seen.
        """
        genome, meter = self._genome, self._context.meter
        scale, steps = align(counts, per_copy, guides, genome), np.ones(len(cells))
        aligned = per_copy * scale[:, None]
        noise = meter(counts, aligned * guides)
        decoded = self._decoder.edit(counts, aligned, guides, self._steady(cells, noise), steps)
        again = np.flatnonzero(decoded.edit_cost > 0)
        if len(again):
            counts, copies, guides = counts[again], decoded.copies[again], guides[again]
            scale[again] = align(counts, per_copy[again], copies, genome)
            aligned = per_copy[again] * scale[again, None]
            noise[again] = meter(counts, aligned * copies)
            steps[again] += genome.steps(copies - guides).sum(axis=1) / 2
            decoded.update(
                again,
                self._decoder.edit(counts, aligned, guides, self._steady(cells[again], noise[again]), steps[again]),
            )
        return decoded, scale, noise, steps

    def _known(self, cells: Array) -> Array:
        """(cells, groups) all of the log posterior but the likelihood of depth.

        A cell that is a group by itself has already paid for its edits, when that group was called.
        """
        known = self._log_prior + self._context.alleles.scores(self._states, cells)
        for row, cell in enumerate(cells):
            if cell in self._alone:
                known[row, self._alone[cell]] += self._edit_costs[self._alone[cell]]
        return known

    def _shortlist(self, cells: Array, counts: Array, per_copy: Array, known: Array) -> tuple[Array, Array]:
        """(cells, SHORTLIST) groups, and how far each is behind the first by the rough likelihood."""
        dispersion = run_dispersion(self._context.calls.noise[cells], 4 * self._genome.window_bins, self._genome)
        rough = self._matcher(counts, per_copy, dispersion) + known
        rough[np.ix_(self._known_normal[cells], ~self._normal)] = -np.inf
        rough = np.pad(rough, ((0, 0), (0, SHORTLIST)), constant_values=-np.inf)
        choices = np.argsort(-rough, axis=1, kind="stable")[:, :SHORTLIST]
        ranked = np.take_along_axis(rough, choices, axis=1)
        return np.minimum(choices, len(self._profiles) - 1), ranked[:, :1] - ranked

    def _test_doublets(
        self, cells: Array, counts: Array, per_copy: Array, noise: Array, guides: Array, steps: Array, prior: Array
    ) -> None:
        """A blend may explain what was measured as wobble, so it gets its own noise, and one cell gets either."""
        found = self._found
        found.doublet_log_odds[cells], found.doublet_of[cells] = -np.inf, -1
        dispersion = run_dispersion(noise * FINE, self._genome.window_bins, self._genome)
        if not (blends := self._blender(counts, per_copy, dispersion)):
            return
        rows = blends.rows
        noise = noise[rows]
        least = np.minimum(
            noise, self._steady(cells[rows], self._context.meter(counts[rows], blends.per_copy * blends.guide))
        )
        blended = self._decoder.edit(counts[rows], blends.per_copy, blends.guide, least, 2.0).cost
        single = np.minimum(
            *(
                self._decoder.edit(counts[rows], per_copy[rows], guides[rows], own, steps[rows]).cost
                for own in (noise, least)
            )
        )
        blend_prior = np.log(DOUBLET_RATE * blends.collision) - _FRACTION_COST
        sums = [self._states[one] + self._states[other] for one, other in blends.pair]
        blend_prior += self._context.alleles.scores(sums, cells[rows]).diagonal()
        found.doublet_log_odds[cells[rows]] = (blend_prior - blended) - (prior[rows] - single)
        found.doublet_of[cells[rows]] = blends.pair

    def _test_twins(self, cells: Array) -> None:
        """Doublets of two groups that differ only in their alleles."""
        found, group = self._found, self._found.group[cells]
        evidence, partner = self._context.alleles.twin_blends(self._states, cells, group)
        log_odds = evidence + np.log(2 * DOUBLET_RATE) + self._log_prior[partner] - _FRACTION_COST
        likelier = log_odds > found.doublet_log_odds[cells]
        found.doublet_log_odds[cells[likelier]] = log_odds[likelier]
        found.doublet_of[cells[likelier]] = np.c_[group, partner][likelier]

    def draws(self, cells: Array, groups: Array) -> Array:
        """(cells,) whether one of the `groups`, a mask, comes near being a cell's likeliest."""
        depth = self._context.depth
        known = self._known(cells)
        choices, behind = self._shortlist(cells, depth.sample.counts(cells), depth.per_copy(cells), known)
        return (groups[choices] & (behind < _DECISIVE / 2)).any(axis=1)

    def _choose(self, cells: Array, counts: Array, per_copy: Array, known: Array) -> tuple[Array, Array]:
        """Record each cell's likeliest groups and its noise. Returns its copy numbers, and its factor on `per_copy`."""
        found, calls = self._found, self._context.calls
        choices, behind = self._shortlist(cells, counts, per_copy, known)
        decoded, scale, calls.noise[cells], steps = self._fit(cells, counts, per_copy, self._profiles[choices[:, 0]])
        noise = self._steady(cells, calls.noise[cells])

        score = np.full(choices.shape, -np.inf)
        score[:, 0] = known[np.arange(len(cells)), choices[:, 0]] - decoded.cost
        slack = decoded.plain_cost - decoded.cost + decoded.edit_cost  # what edits could do for a rival too
        for rank in range(1, SHORTLIST):
            if not len(rows := np.flatnonzero(behind[:, rank] < _DECISIVE + slack)):
                continue
            guides = self._profiles[choices[rows, rank]]
            factor = align(counts[rows], per_copy[rows], guides, self._genome)
            rival = self._decoder.edit(counts[rows], per_copy[rows] * factor[:, None], guides, noise[rows], steps[rows])
            score[rows, rank] = known[rows, choices[rows, rank]] - rival.cost
            wins = score[rows, rank] > score[rows, :rank].max(axis=1)
            decoded.copies[rows[wins]], scale[rows[wins]] = rival.copies[wins], factor[wins]

        order = np.argsort(-score, axis=1, kind="stable")
        score = np.take_along_axis(score, order, axis=1)
        found.choices[cells] = np.take_along_axis(choices, order, axis=1)
        found.probability[cells] = np.exp(score - np.logaddexp.reduce(score, axis=1, keepdims=True))
        return decoded.copies, scale

    def _refit(self, cells: Array, counts: Array, mean: Array, noise: Array, unexplained: Array) -> None:
        """Fit GC again. Where the calls behind `mean` may be wrong, each stretch gets a free level."""
        if len(rows := np.flatnonzero(unexplained)):
            edges = self._genome.stretches
            mean[rows] *= spread_runs(ratio(sum_runs(counts[rows], edges), sum_runs(mean[rows], edges)), edges)
        self._context.depth.refit(cells, counts, mean, noise[:, FINE].sum(axis=1))

    def __call__(self, cells: Array) -> None:
        genome, found, depth, calls = self._genome, self._found, self._context.depth, self._context.calls
        per_copy, counts, known = depth.per_copy(cells), depth.sample.counts(cells), self._known(cells)
        counts *= per_copy > 0
        copies, scale = self._choose(cells, counts, per_copy, known)
        per_copy *= scale[:, None]
        guides, noise = self._profiles[found.group[cells]], self._steady(cells, calls.noise[cells])
        self._decoder.centre(counts, per_copy, guides, copies, noise)
        self._context.alleles.check_edits(cells, copies, guides)

        self._test_doublets(
            cells,
            counts,
            per_copy,
            noise,
            guides,
            genome.steps(copies - guides).sum(axis=1) + 2.0,
            known[np.arange(len(cells)), found.group[cells]],
        )
        self._test_twins(cells)
        if len(rows := np.flatnonzero(found.doublet_log_odds[cells] > SURE_LOG_ODDS)):
            copies[rows] = self._profiles[found.doublet_of[cells[rows], 0]]  # that of its larger nucleus
            factor = align(counts[rows], per_copy[rows], copies[rows], genome)
            scale[rows] *= factor
            per_copy[rows] *= factor[:, None]

        typical = calls.typical[depth.sample.library[cells], ARM:].sum(axis=1)
        unexplained = noise[:, ARM:].sum(axis=1) > np.clip(MOST_SOUND * typical, *_UNEXPLAINED_RANGE)
        found.stray[cells] = unexplained | ((copies != guides) @ genome.share > FAR_SHARE)
        calls.copies[cells] = copies
        depth.rescale(cells, scale)
        per_copy *= copies
        self._refit(cells, counts, per_copy, noise, unexplained)
