"""The summed reads of cells that are thought to be alike."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from karyoflow.cells.calls import Calls
from karyoflow.cells.depth import DepthModel
from karyoflow.cells.noise import FINE, LEAST_BIAS, NoiseMeter, run_dispersion
from karyoflow.cells.sample import spaced
from karyoflow.cells.status import MOST_SOUND
from karyoflow.model import Array

_MOST_POOLED = 1000  # more cells add nothing that the bias does not hide
_WITNESSES = 48


@dataclass(frozen=True)
class Pool:
    """Cells of one library. Sums are weighted so that `reads` has the counting noise of a Poisson variable."""

    cells: Array
    library: int
    reads: Array  # (bins,)
    expected: Array  # (bins,) up to a factor, for one copy and no bias
    noise: Array  # (4,) what the cells' own noise leaves in the sum
    witnesses: Array  # some of the cells, in which to see whether they agree
    known_normal: bool = False

    def without(self, bins: Array) -> Pool:
        """With the masked `bins` (bins,) passed over."""
        return replace(self, reads=self.reads * ~bins, expected=self.expected * ~bins)

    @property
    def information(self) -> float:
        """The inverse variance of one bin's level."""
        return 1 / (1 / (float(self.reads.mean()) + 1e-9) + float(self.noise.sum()))


def _within_library(noise: Array, typical: Array) -> Array:
    """`noise` (cells, 4) with no more wobble than the library's cells have. The rest is uncalled events."""
    allowed = MOST_SOUND * max(typical[~FINE].sum(), LEAST_BIAS[~FINE].sum())
    shrinkage = np.minimum(allowed / noise[:, ~FINE].sum(axis=1, keepdims=True), 1)
    return np.where(FINE, noise, noise * shrinkage)


def pool_cells(depth: DepthModel, calls: Calls, meter: NoiseMeter, cells: Array, known_normal: bool = False) -> Pool:
    sample, chosen = depth.sample, spaced(cells, _MOST_POOLED)
    genome, noise = sample.genome, calls.steady(calls.noise[chosen], sample, meter, chosen)
    library = int(sample.library[cells[0]])
    noise = _within_library(noise, calls.typical[library])
    mean_reads = sample.reads[chosen] / len(genome)
    weights = 1 / (1 + run_dispersion(noise, 2 * genome.window_bins, genome) * mean_reads)
    weights *= (weights @ mean_reads) / (weights**2 @ mean_reads)
    shares = weights * mean_reads / (weights @ mean_reads)
    weights = weights.astype(np.float32)
    reads, expected = weights @ sample.counts(chosen), weights @ depth.unbiased(chosen)
    return Pool(cells, library, reads, expected, shares**2 @ noise, spaced(cells, _WITNESSES), known_normal)


def join_pools(pools: list[Pool]) -> Pool:
    """One pool from several of one library."""
    if len(pools) == 1:
        return pools[0]
    depths = np.array([pool.reads.sum(dtype=np.float64) for pool in pools])
    weights = np.array([pool.information for pool in pools]) / depths
    weights *= (weights @ depths) / (weights**2 @ depths)
    shares = weights * depths / (weights @ depths)
    reads = weights @ np.array([pool.reads for pool in pools])
    expected = (weights * depths) @ np.array([pool.expected / pool.expected.sum() for pool in pools])
    noise = shares**2 @ np.array([pool.noise for pool in pools])
    cells, known = np.concatenate([pool.cells for pool in pools]), any(pool.known_normal for pool in pools)
    reads, expected = reads.astype(np.float32), expected.astype(np.float32)
    return Pool(cells, pools[0].library, reads, expected, noise, spaced(cells, _WITNESSES), known)
