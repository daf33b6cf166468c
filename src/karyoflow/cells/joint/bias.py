"""A library's bias: what its cells share after their copy numbers, GC and mappability.

Its prior is the noise model of noise.py, with the two fine scales measured and the two long ones small. So a short
departure that all cells share is bias, and a long one is not.
"""

from __future__ import annotations

import numpy as np

from karyoflow.cells.joint.pools import Pool
from karyoflow.cells.noise import ARM, FINE, LEAST_BIAS, WHITE, NoiseMeter, mean_variance
from karyoflow.cells.qc import EMPTY_SHARE
from karyoflow.cells.sample import Genome, ratio, spread_runs, sum_runs
from karyoflow.model import Array
from karyoflow.numerics.hmm import CLIP_SD

# How far a group's mean lies from whole numbers because some of its cells differ.
MISFIT = np.array([0.025, 0.01, 0.01, 0.015]) ** 2
_NORMAL_MISFIT = MISFIT / 9


class Bias:
    """The posterior of one library's bias, given the pools added so far."""

    def __init__(self, genome: Genome, meter: NoiseMeter) -> None:
        self._genome, self._meter = genome, meter
        self._reads, self._expected = np.zeros((2, len(genome)))
        self.values = np.ones(len(genome), dtype=np.float32)
        self.variance = LEAST_BIAS  # (4,) of its error, at each scale
        self.measured = False

    def _start(self, pool: Pool, mean: Array) -> None:
        """The prior's fine scales are whatever the first pool's own cells do not account for."""
        shared = self._meter(pool.reads, mean) - pool.noise
        self.variance = np.maximum(LEAST_BIAS, shared * FINE * (len(pool.cells) > 1))
        self._reads += 1 / self.variance[:ARM].sum()
        self._expected += 1 / self.variance[:ARM].sum()
        self.measured = True

    def _departure(self, pool: Pool, mean: Array, edges: Array) -> Array:
        """(runs,) the pool's reads over those that `mean` and the present bias predict."""
        return ratio(sum_runs(pool.reads, edges), sum_runs(mean * self.values, edges), 1).clip(0.5, 2)

    def _without_events(self, pool: Pool, mean: Array, edges: Array, own: Array) -> Array:
        """`mean`, moved to the reads in each stretch that is too far off for bias: half a copy, or a missed event."""
        departure = self._departure(pool, mean, edges)
        sd = np.sqrt(mean_variance(np.diff(edges), self._genome) @ (self.variance + own))
        return mean * spread_runs(np.where(np.abs(np.log(departure)) > CLIP_SD * sd, departure, 1), edges)

    def add(self, pool: Pool, profile: Array, scale: float, normal: bool) -> None:
        """Learn from a pool whose reads should be scale * expected * bias * profile."""
        genome, mean = self._genome, scale * pool.expected * profile
        if not self.measured:
            self._start(pool, mean)
        own = pool.noise + (_NORMAL_MISFIT if normal else MISFIT)
        own[WHITE] += 1 / pool.reads.mean()

        # Each segment's departure is shared out between the bias and the pool, by their variances at its length.
        edges = genome.runs(profile)
        by_length = mean_variance(np.diff(edges), genome)
        to_pool = (by_length @ own) / (by_length @ (own + self.variance))
        mean = mean * spread_runs(self._departure(pool, mean, edges) ** to_pool, edges)
        if genome.has_gc and not normal:  # unknown GC can move a stretch by any amount
            mean = self._without_events(pool, mean, np.union1d(edges, genome.stretches), own)

        weight = (profile > 0) / (1 + (own[WHITE] - 1 / pool.reads.mean()) * mean)
        self._reads += weight * pool.reads
        self._expected += weight * mean
        self.values = (self._reads / self._expected).astype(np.float32)
        self.variance = 1 / (1 / self.variance + 1 / own)

    def unreadable(self, pool: Pool, scale: float) -> Array:
        """(bins,) True where a pool of normal cells has nearly no reads, beyond the doubt of counting."""
        due = 2 * scale * pool.expected * self._genome.bins.autosomal
        return pool.reads + 3 * np.sqrt(pool.reads + 1) < EMPTY_SHARE * due
