"""One pool's ploidy and state, from its own reads, with the groups that are already known as guides."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from karyoflow.cells.joint.bias import Bias
from karyoflow.cells.joint.decode import Decoded, Decoder, Matcher, align
from karyoflow.cells.joint.levels import Shape, find_shape, measure_levels
from karyoflow.cells.joint.model import SURE_LOG_ODDS, Context, Group, group_shares
from karyoflow.cells.joint.pools import Pool
from karyoflow.cells.noise import ARM, CHROMOSOME, FINE, mean_variance, run_dispersion
from karyoflow.cells.ploidy import (
    NEAR_HAPLOID,
    RELATIVE_SCALES,
    Candidates,
    Tie,
    prefer_half,
    summarise,
    weigh_ploidies,
)
from karyoflow.cells.result import PloidyFit
from karyoflow.cells.sample import ratio, spaced, spread_runs, sum_runs
from karyoflow.model import Array
from karyoflow.numerics.ploidy import AMBIGUOUS, CONFIDENT, DECLARED, FITTED

_RELATIVE_STEPS = 8.0  # expected between a group and its nearest relative
_CLOSE = 0.5  # a tie of this weight makes a relative close
_RIVALS, _RIVAL_LOG_ODDS = 3, 25.0  # the ploidies that alleles are asked about
_TWO_NUCLEI = 5.5  # a cell or two that seem to have doubled past this ploidy are likelier two nuclei of their clone
_MATCHED_CELLS = 16


@dataclass(frozen=True)
class Called:
    group: Group
    scale: float  # reads = scale * expected * bias * profile
    noise: Array  # (4,) of the pool around its profile
    cost: float
    relative: Group  # the nearest...
    relative_scale: float  # ...and the scale at which the pool fits it


@dataclass(frozen=True)
class _Reading:
    """One way to read a pool's depth as copy numbers."""

    decoded: Decoded
    scale: float
    noise: Array
    fit: PloidyFit
    keeps_scale: bool = False  # that of the relative


def _with_wobble(noise: Array, pool: Pool, variance: float) -> Array:
    widened = noise.copy()
    widened[ARM] += min(pool.noise[ARM], variance)
    widened[CHROMOSOME] = max(noise[CHROMOSOME], variance)
    return widened


class ProfileCaller:
    def __init__(self, context: Context, groups: list[Group]) -> None:
        self._context, self._genome, self._groups = context, context.genome, list(groups)
        profiles = np.array([group.profile for group in groups])
        self.decoder = Decoder(self._genome, self._genome.any_steps(profiles))
        self._matcher = Matcher(profiles, self._genome)

    def _nearest(self, pool: Pool, expected: Array, shape: Shape) -> Group:
        dispersion = run_dispersion(shape.noise + pool.noise * ~FINE, 4 * self._genome.window_bins, self._genome)
        score = self._matcher(pool.reads[None], expected[None], dispersion[None])[0]
        states = [group.state for group in self._groups]
        score += self._context.alleles.scores(states, spaced(pool.cells, _MATCHED_CELLS)).mean(axis=0)
        return self._groups[int((score + np.log(group_shares(self._groups))).argmax())]

    def _tie(self, pool: Pool, expected: Array, shape: Shape, relative: Group, scale: float) -> Tie:
        """The odds that the pool is closely related to `relative`, whose copies `scale` fits to it.

        They are (explained / unexplained)^2 / 4, of the variance of the pool's levels; and for a few cells, more the
        more cells the relative has.
        """
        genome, windows, ploidy = self._genome, self._genome.windows, shape.mean / scale
        odds = relative.size / len(pool.cells) ** 2
        if not relative.normal:
            due, share = scale * sum_runs(expected, windows), sum_runs(genome.share, windows)
            mine = ratio(sum_runs(pool.reads, windows), due).clip(max=2 * ploidy)
            theirs = ratio(scale * sum_runs(expected * relative.profile, windows), due).clip(max=2 * ploidy)
            variances = shape.noise + pool.noise * ~FINE
            noise = share @ (ratio(mine, due) + mine**2 * (mean_variance(np.diff(windows), genome) @ variances))
            total = max(share @ (mine - share @ mine) ** 2 - noise, 1e-9)
            unexplained = np.clip((share @ (mine - theirs) ** 2 - noise) / total, 0.02, 1)
            odds += (1 / unexplained - 1) ** 2 / 4
        return Tie(ploidy, float(odds / (1 + odds)), relative.normal)

    def _weigh(self, pool: Pool, bias: Bias, shape: Shape, tie: Tie) -> tuple[Candidates, PloidyFit]:
        context, levels = self._context, measure_levels(self._context, pool, bias, shape)
        candidates, declared = weigh_ploidies(levels, None, tie), False
        if context.limits:
            copies = np.rint(levels.level * candidates.ploidy[1])  # were the commonest level two copies
            if declared := bool(levels.share @ (copies != 2) > context.declared_from):
                candidates = weigh_ploidies(levels, context.limits, tie)
        score = candidates.score
        order = np.argsort(-score, kind="stable")
        rivals = order[:_RIVALS][score[order[:_RIVALS]] > score.max() - _RIVAL_LOG_ODDS]
        totals = spread_runs(np.rint(candidates.ploidy[rivals, None] * shape.level).astype(np.int16), shape.edges)
        score[rivals] += context.alleles.ploidy_scores(pool, totals)
        if len(pool.cells) == 1 and not declared:  # a doubling that no other cell shares must be shown
            prefer_half(candidates, tie)
        return candidates, summarise(candidates, declared)

    def _decode(self, pool: Pool, per_copy: Array, guide: Array, noise: Array, steps: float) -> Decoded:
        """The prior's rate of steps is learnt from the steps found, so decode again if those are many more."""
        first = self.decoder.edit(pool.reads, per_copy, guide, noise, steps)
        found = int(self._genome.steps(first.copies - guide).sum())
        return first if found <= 4 * steps else self.decoder.edit(pool.reads, per_copy, guide, noise, found)

    def _read(
        self,
        pool: Pool,
        expected: Array,
        shape: Shape,
        candidates: Candidates,
        fit: PloidyFit,
        relative: Group,
        tie: Tie,
    ) -> _Reading:
        """At the ploidy that the levels chose: edits of the relative, or of a flat genome if those cost less."""
        best = int(candidates.score.argmax())
        noise = _with_wobble(shape.noise, pool, candidates.wobble[best] ** 2)
        readings = []
        for times in RELATIVE_SCALES:
            if candidates.matches(best, times * tie.ploidy):
                ploidy = times * tie.ploidy if tie.weight > _CLOSE else fit.ploidy
                scale, guide = shape.mean / ploidy, (times * relative.profile + 0.5).astype(np.int16)
                decoded = self._decode(pool, scale * expected, guide, noise, _RELATIVE_STEPS)
                readings.append(_Reading(decoded, scale, noise, fit, times == 1))
        if not readings or self._genome.steps(decoded.copies - guide).sum() > shape.steps / 2:
            scale, flat = shape.mean / fit.ploidy, (self._context.germline * (best + 1) + 1) // 2
            decoded = self._decode(pool, scale * expected, flat, noise, shape.steps)
            readings.append(_Reading(decoded, scale, noise, fit, any(one.keeps_scale for one in readings)))
        return min(readings, key=lambda reading: float(reading.decoded.cost))

    def _challenge(
        self,
        pool: Pool,
        expected: Array,
        shape: Shape,
        candidates: Candidates,
        reading: _Reading,
        relative: Group,
        tie: Tie,
    ) -> _Reading:
        """A scale other than a close relative's must be sure, and explain the bins better with its events paid for."""
        wobble = min(candidates.wobble[candidates.nearest(tie.ploidy)] ** 2, pool.noise[~FINE].sum())
        noise, scale = np.maximum(reading.noise, _with_wobble(shape.noise, pool, wobble)), shape.mean / tie.ploidy
        decoded = self._decode(pool, scale * expected, relative.profile, noise, _RELATIVE_STEPS)
        by_alleles = self._context.alleles.ploidy_scores(pool, np.array([reading.decoded.copies, decoded.copies]))
        higher = reading.fit.ploidy > tie.ploidy
        prior = RELATIVE_SCALES[2 if higher else 0.5] / RELATIVE_SCALES[1]
        log_odds = float(decoded.cost - reading.decoded.cost - by_alleles[1]) + math.log(prior)
        lead = candidates.score.max() - candidates.score[candidates.nearest(tie.ploidy)]
        if NEAR_HAPLOID < reading.fit.ploidy < tie.ploidy and lead > SURE_LOG_ODDS:
            return reading
        believable = len(pool.cells) > 2 or reading.fit.ploidy < _TWO_NUCLEI
        if log_odds > 0 and (not higher or (believable and lead > -math.log(1 - CONFIDENT))):
            return reading
        fit = replace(reading.fit, ploidy=tie.ploidy, runner_up=reading.fit.ploidy, confidence=0.5, basis=AMBIGUOUS)
        return _Reading(decoded, scale, noise, fit, keeps_scale=True)

    def call(self, pool: Pool, bias: Bias) -> Called:
        context, genome, expected = self._context, self._genome, pool.expected * bias.values
        shape = find_shape(context, self.decoder, pool, bias)
        relative = self._nearest(pool, expected, shape)
        relative_scale = float(align(pool.reads, expected, relative.profile, genome))
        tie = self._tie(pool, expected, shape, relative, relative_scale)
        candidates, fit = self._weigh(pool, bias, shape, tie)
        reading = self._read(pool, expected, shape, candidates, fit, relative, tie)
        if tie.weight > _CLOSE and not reading.keeps_scale and fit.basis != DECLARED:
            reading = self._challenge(pool, expected, shape, candidates, reading, relative, tie)

        fit, doubt = reading.fit, relative.ploidy
        if tie.weight > _CLOSE and reading.keeps_scale and (fit.basis, doubt.basis) == (FITTED, AMBIGUOUS):
            runner_up = fit.ploidy * doubt.runner_up / doubt.ploidy  # the same levels are no second witness
            fit = replace(fit, basis=AMBIGUOUS, confidence=doubt.confidence, runner_up=runner_up)

        state = context.alleles.split(pool.cells, reading.decoded.copies, relative.state)
        edit_cost = float(reading.decoded.edit_cost) + context.alleles.edit_cost(state, relative.state)
        group = Group.of(state, fit, genome, edit_cost)
        group.pools.append(replace(pool, noise=np.minimum(pool.noise, reading.noise)))  # some of it was these events
        scale = float(align(pool.reads, expected, state.total, genome))
        return Called(group, scale, reading.noise, float(reading.decoded.cost), relative, relative_scale)
