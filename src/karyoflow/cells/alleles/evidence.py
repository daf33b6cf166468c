"""The cells' allele evidence by bin, and how it is found with no clones to go by."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from karyoflow.cells.alleles.chain import STEPS
from karyoflow.cells.alleles.paths import free_path, turns
from karyoflow.cells.alleles.phasing import Phaser, Signals
from karyoflow.model import Array
from karyoflow.numerics.hmm import OUTLIER_SD

PROBE = 0.15  # the imbalance that is supposed of every cell where none is known, so that any can show
_ROUNDS = 4
_SPREAD = 0.3  # prior standard deviation of a cell's imbalance about the sample's
_WINDOWS = 150  # to the genome, over which it is first smoothed: 20 Mb of a human's
_STRETCHES = 50  # to the genome, over which one cell's wobble is measured
_NINTH_DECILE = 2.71  # of a squared standard normal
_POOL_NOISE = 0.15  # in a bin, however many reads: mapping artefacts must not pass for events
_CHANGE_COST = 7.0  # nats; about the log of the number of places for a change of imbalance
_CELL_LEVELS = np.array([-1, -0.6, -1 / 3, 0, 1 / 3, 0.6, 1])
_POOL_LEVELS = np.array([-1, -0.8, -0.6, -0.45, -1 / 3, -0.2, -0.1, 0, 0.1, 0.2, 1 / 3, 0.45, 0.6, 0.8, 1])


@dataclass(frozen=True)
class Evidence:
    """Signals, discounted for each cell's uneven amplification, so that those of cells and of bins add up."""

    signal: Array  # (cells, bins) float32
    weight: Array
    edges: Array  # of the chromosomes

    def pool(self, cells: Array) -> tuple[Array, Array]:
        """(bins,) signal and weight of some cells, given by their rows."""
        return self.signal[cells].sum(axis=0), self.weight[cells].sum(axis=0)

    def pool_imbalance(self, cells: Array, guide: Array | None = None) -> Array:
        """(bins,) in segments, whatever the copy numbers."""
        guide = np.zeros(self.signal.shape[1], dtype=np.float32) if guide is None else guide
        return free_path(*temper(*self.pool(cells)), self.edges, guide, _POOL_LEVELS, _CHANGE_COST)

    def cell_imbalance(self, cell: int, guide: Array) -> Array:
        """(bins,) the guide's, except where the cell's own reads show otherwise."""
        return free_path(self.signal[cell], self.weight[cell], self.edges, guide, _CELL_LEVELS, _CHANGE_COST)


def temper(signal: Array, weight: Array) -> tuple[Array, Array]:
    """A pool's evidence, allowing for noise that all its cells share."""
    discount = 1 / (1 + np.float32(_POOL_NOISE**2) * weight)
    return signal * discount, weight * discount


def excess_scatter(signal: Array, weight: Array, imbalance: Array) -> float:
    """How many times its expected variance a cell scatters around `imbalance` over long stretches; at least 1.

    Amplification can lose most of one haplotype over tens of megabases. A cell's few true events are in the tenth of
    the stretches that fit worst, so those are left out.
    """
    starts = np.arange(0, len(signal), max(len(signal) // _STRETCHES, 1))
    residual, variance = np.add.reduceat([(signal - imbalance * weight) * (weight > 0), weight], starts, axis=1)
    squares = residual[variance > 1] ** 2 / variance[variance > 1]
    return max(float(np.quantile(squares, 0.9)) / _NINTH_DECILE, 1) if len(squares) else 1.0


def surest_imbalance(signal: Array, weight: Array, totals: Array) -> float:
    """The most imbalance that the bins with any one total show beyond doubt, from signals turned to be positive."""
    signals = np.bincount(totals, signal * (weight > 0))
    weights = np.bincount(totals, weight) + 1e-9
    return float((signals / weights - OUTLIER_SD / np.sqrt(weights)).max())


def fit_of(imbalance: Array, signal: Array, weight: Array) -> float:
    """The log-likelihood against balance."""
    return float(np.sum(imbalance * (signal - imbalance * weight / 2), dtype=np.float64))


def imbalance_of(copy_a: Array, totals: Array) -> Array:
    """(a - b) / (a + b), and 0 where there are no copies."""
    return (2 * copy_a.astype(np.float32) - totals) / np.maximum(totals, 1).astype(np.float32)


def in_steps(imbalance: Array) -> Array:
    return np.rint(STEPS * imbalance.clip(-1, 1)).astype(np.int8)


def discount(found: Signals, imbalance: Array, edges: Array) -> Evidence:
    """Amplification adds a variance v to a cell's imbalance in each bin: Var[signal] = weight + v weight^2."""
    signal, weight = found.signal, found.weight
    excess, scale = np.empty((2, len(signal)))
    for cell, steps in enumerate(imbalance):
        level = steps / np.float32(STEPS)
        room = weight[cell] * (1 - level**2)  # with one haplotype there is nothing to amplify unevenly
        residual = signal[cell] - level * weight[cell]
        # Each bin's vote is scaled to its own noise, so that a few deep ones do not decide.
        vote = 1 / (1 + 0.05 * room) ** 2
        excess[cell], scale[cell] = (residual**2 - weight[cell]) @ (vote * (room > 0)), room**2 @ vote
    prior_scale = 0.2 * np.median(scale) + 1
    variance = ((excess + prior_scale * excess.sum() / (scale.sum() + 1)) / (scale + prior_scale)).clip(0, 1)
    for cell in range(len(signal)):
        factor = 1 / (1 + np.float32(variance[cell]) * weight[cell])
        signal[cell] *= factor
        weight[cell] *= factor
    return Evidence(signal, weight, edges)


def bootstrap(phaser: Phaser, edges: Array) -> Evidence:
    """Suppose every cell slightly uneven, and then alternate the phase with each cell's smoothed imbalance.

    This is a power iteration: in each region it converges on the strongest way in which cells are out of balance,
    be it shared by all, by a few, or by two clones on opposite sides.
    """
    imbalance = in_steps(np.full((phaser.counts.cells, edges[-1]), PROBE, dtype=np.float32))
    found = phaser.signals(imbalance)
    for done in range(_ROUNDS):
        imbalance = _smoothed_imbalance(found, edges)
        found = phaser.signals(imbalance, refit=done % 2 == 0)
    return discount(found, imbalance, edges)


def _smoothed_imbalance(found: Signals, edges: Array) -> Array:
    reach = max(edges[-1] // _WINDOWS // 2, 1)
    imbalance = np.empty(found.signal.shape, dtype=np.int8)
    for first, stop in pairwise(edges):
        signal = found.signal[:, first:stop]
        signal = signal * turns(np.ascontiguousarray(signal.T), 1 - 0.5 / reach)
        signal, weight = _window_sums(signal, reach), _window_sums(found.weight[:, first:stop], reach)
        shared = signal.sum(axis=0) / (weight.sum(axis=0) + _SPREAD**-2)
        imbalance[:, first:stop] = in_steps(shared + (signal - shared * weight) / (weight + _SPREAD**-2))
    return imbalance


def _window_sums(values: Array, reach: int) -> Array:
    before = np.zeros((len(values), values.shape[1] + 1), dtype=np.float32)
    np.cumsum(values, axis=1, out=before[:, 1:])
    place = np.arange(values.shape[1])
    return before[:, np.minimum(place + reach + 1, len(place))] - before[:, np.maximum(place - reach, 0)]
