"""The profiles of several groups at once, with their library's bias integrated out.

Bias hides what all groups have in common, but cancels from their differences. So the summed reads are judged under
the bias's prior, and their split among the groups without it. A state is a vector: one copy number for each group.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.ndimage import maximum_filter1d

from karyoflow.cells.joint.bias import MISFIT
from karyoflow.cells.joint.decode import KNOWN_STEP_COST, SIZE_COST
from karyoflow.cells.joint.pools import Pool
from karyoflow.cells.noise import FINE, LEAST_BIAS, NoiseMeter, run_dispersion
from karyoflow.cells.sample import Genome, dosage
from karyoflow.model import Array
from karyoflow.numerics.clustering import distinct_rows
from karyoflow.numerics.hmm import OUTLIER_COST, F, decode_states, kalman_gains
from karyoflow.numerics.jit import kernel

_MOST_VECTORS = 24  # of a chromosome, that get variants; time grows with the square
_NEARBY_BINS = 4
_FORBIDDEN = 1e6


@dataclass(frozen=True)
class Member:
    pool: Pool
    profile: Array
    scale: float
    fixed: bool  # its profile is not in question
    plain: Array | None  # if it has only short events, its profile without them
    by_alleles: Array | None  # (bins, totals) log likelihoods


def _candidates(profiles: Array, runs: Array, free: Array, flat: Array) -> Array:
    """(states, members): the vectors now on a chromosome, and what the longest would be under another bias."""
    vectors = profiles[:, runs[:-1]].T
    longest = vectors[np.argsort(-np.diff(runs), kind="stable")[:_MOST_VECTORS]]
    variants = [longest + 1, np.maximum(longest - 1, 0)]
    for anchor in (longest[:, flat.argmax(), None], longest.max(axis=1, keepdims=True)):
        for target in (anchor - 1, anchor + 1, 2):
            variants.append(np.rint(longest * target / np.maximum(anchor, 1)).clip(0).astype(vectors.dtype))
    return np.vstack([vectors, *(np.where(free, variant, longest) for variant in variants)])


@kernel
def _move_costs(vectors: Array, step_cost: float) -> Array:
    """(states, states): a step that several members take together is one event."""
    costs = np.zeros((len(vectors), len(vectors)))
    for one in range(len(vectors)):
        for other in range(one):
            for member in range(vectors.shape[1]):
                step = vectors[one, member] - vectors[other, member]
                new = step != 0
                for earlier in range(member):
                    new &= vectors[one, earlier] - vectors[other, earlier] != step
                if new:
                    costs[one, other] += step_cost + SIZE_COST * math.log(min(abs(step), 8))
    return costs + costs.T


class _Evidence:
    """The members' reads, weighted so that bias aside they are Poisson, given each member's `dispersion`."""

    def __init__(self, members: list[Member], dispersion: Array, genome: Genome, meter: NoiseMeter) -> None:
        profiles = np.array([member.profile for member in members])
        per_copy = np.array([member.scale * member.pool.expected for member in members])
        weights = 1 / (1 + dispersion[:, None] * per_copy * np.maximum(profiles, 1))
        self._reads, self._per_copy = weights * [member.pool.reads for member in members], weights * per_copy

        # The sum is less noisy than its weights suggest, so it is put back on a scale at which counting is Poisson.
        due = self._per_copy * dosage(profiles)
        self._boost = (due.sum(axis=0) + 1e-9) / ((weights * due).sum(axis=0) + 1e-9)
        self._total = (self._boost * self._reads.sum(axis=0)).astype(np.float32)
        shares = self._reads.sum(axis=1) / self._reads.sum()
        own = shares**2 @ np.array([member.pool.noise + MISFIT for member in members])
        noise = meter(self._total, self._boost * (self._per_copy * profiles).sum(axis=0)) * FINE
        self._counting, self._decay = F(1 / self._total.mean()), genome.decay
        longest = int(np.diff(genome.edges).max())
        self._gains = kalman_gains(np.maximum(noise, LEAST_BIAS + own), genome.decay, self._counting, longest)

    def best_path(self, part: slice, vectors: Array, extra: Array, moves: Array) -> Array:
        """(bins,) rows of `vectors` along one chromosome, with `extra` costs (bins, vectors)."""
        reads, levels = self._reads[:, part], dosage(vectors).astype(np.float64).T
        mean = self._per_copy[:, part].T @ levels + 1e-9
        split = reads.sum(axis=0)[:, None] * np.log(mean) - reads.T @ np.log(levels)  # a multinomial's cost
        split += extra - split.min(axis=1, keepdims=True)
        means = (self._boost[part, None] * mean).astype(np.float32)
        return decode_states(self._total[part], means, split, moves, self._gains, self._decay, self._counting)


def _allele_costs(members: list[Member], part: slice, vectors: Array) -> Array:
    """(bins, states), held to what one bin of depth can cost."""
    costs = np.zeros((part.stop - part.start, len(vectors)))
    for member, totals in zip(members, vectors.T, strict=True):
        if member.by_alleles is not None:
            costs -= member.by_alleles[part][:, totals.clip(max=member.by_alleles.shape[1] - 1)]
    return np.minimum(costs - costs.min(axis=1, keepdims=True), OUTLIER_COST)


def decode_together(members: list[Member], genome: Genome, meter: NoiseMeter) -> Array:
    """(members, bins) better profiles.

    States are chosen first, allowing for each member's noise over long runs. Their edges are then placed by the noise
    of single bins, which is far less.
    """
    profiles = np.array([member.profile for member in members])
    free = np.array([not member.fixed for member in members])
    flat = np.array([member.plain is not None for member in members])
    plain = np.array([member.profile if member.plain is None else member.plain for member in members])
    if not free.any():
        return profiles
    noises = np.array([member.pool.noise for member in members])
    broad = _Evidence(members, run_dispersion(noises + MISFIT, 2 * genome.window_bins, genome), genome, meter)
    fine = _Evidence(members, (noises + MISFIT) @ FINE, genome, meter)
    steps = genome.any_steps(profiles)
    step_cost = max(math.log(2 * len(genome) / (steps.sum() + 1)), KNOWN_STEP_COST)
    cleaned = np.where(free[:, None], plain, profiles)  # always allowed
    found, cleaned_steps = profiles.copy(), genome.any_steps(cleaned)
    for first, stop in pairwise(genome.edges):
        if stop - first <= genome.short_bins:
            continue
        part = slice(first, stop)
        vectors = _candidates(profiles[:, part], np.r_[0, np.flatnonzero(steps[part]), stop - first], free, flat)
        vectors = np.vstack([vectors, cleaned[:, part].T[cleaned_steps[part]], cleaned[:, first]])
        vectors = vectors[distinct_rows(vectors)[0]]
        allowed = (vectors[:, ~free] == profiles[~free, part].T[:, None]).all(axis=2)
        if flat.any():  # a short event that all nearly normal members share is bias
            allowed &= (vectors[:, flat] == plain[flat, part].T[:, None]).any(axis=2)
        moves = _move_costs(vectors, step_cost)
        path = broad.best_path(part, vectors, _FORBIDDEN * ~allowed, moves)
        nearby = maximum_filter1d(path[:, None] == np.arange(len(vectors)), 2 * _NEARBY_BINS + 1, axis=0)
        extra = _FORBIDDEN * ~allowed + np.where(nearby, _allele_costs(members, part, vectors), OUTLIER_COST)
        path = fine.best_path(part, vectors, extra, moves)
        found[:, part] = vectors[path].T
    return found
