"""A pool's segments and their levels, before any ploidy, with honest errors.

A level between whole numbers argues for a higher ploidy only if it is not a blend: of cells that differ, or of runs
too short to resolve. Both show as scatter, which is added to the level's error.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from karyoflow.cells.joint.bias import MISFIT, Bias
from karyoflow.cells.joint.decode import Decoder
from karyoflow.cells.joint.model import Context
from karyoflow.cells.joint.pools import Pool
from karyoflow.cells.noise import ARM, FINE, GC_NOISE, MEDIAN_CHI_SQUARE, WAVE, mean_variance
from karyoflow.cells.ploidy import Levels
from karyoflow.cells.sample import ratio, spread_runs, sum_runs
from karyoflow.cells.status import MOST_SOUND
from karyoflow.model import Array

_UNKNOWN_STEPS = 40.0  # expected in a genome of which nothing is known
_STRADDLING_BINS = 2.0  # a segment this short is as likely to blend its neighbours as not
_TYPICAL_PLOIDY = 3.0
_FEWEST_WITNESSES = 7  # for a median of their scatter
_MEDIAN_READS = 20  # with fewer in a segment, the median of cells is too coarse


@dataclass(frozen=True)
class Shape:
    edges: Array
    level: Array  # (segments,) scaled to an autosomal mean of 1
    mean: float  # reads over expected, at a level of 1
    noise: Array  # (4,) around the levels
    steps: int  # within chromosomes


def find_shape(context: Context, decoder: Decoder, pool: Pool, bias: Bias) -> Shape:
    """Segment with the noise that the pool should have, and again if the noise that is left turns out far from that."""
    genome, expected = context.genome, pool.expected * bias.values
    floor = pool.noise * FINE + bias.variance + MISFIT
    ceiling = np.full(4, np.inf)
    if genome.coarse and (bias.measured or genome.has_gc):  # what looks like waves is then events of a few bins
        ceiling[WAVE] = MOST_SOUND * floor[WAVE]

    def measure(mean: Array) -> Array:
        return np.clip(context.meter(pool.reads, mean) * FINE, floor, ceiling)

    noise, steps = measure(expected), _UNKNOWN_STEPS
    noise[WAVE] = floor[WAVE] if bias.measured or genome.has_gc else noise[WAVE]  # events are still in it
    for _ in range(2):
        supposed = noise
        edges = decoder.segment(pool.reads, expected, noise, steps)
        level = ratio(sum_runs(pool.reads, edges), sum_runs(expected, edges))
        noise = measure(expected * spread_runs(level, edges))
        steps = max(len(edges) - len(genome.edges), 2)
        if bias.measured and np.allclose(noise[FINE].sum(), supposed[FINE].sum(), rtol=0.3, atol=0):
            break
    mean = max(float(level @ sum_runs(genome.share, edges)), 1e-9)
    return Shape(edges, level / mean, mean, noise, int(steps))


def _compare_cells(context: Context, pool: Pool, bias: Array, shape: Shape) -> tuple[Array, Array]:
    """Each segment's level in the median cell, and the variance that disagreement among cells adds to it."""
    cells, level, depth, length = pool.witnesses, shape.level, context.depth, np.diff(shape.edges)
    if len(cells) == 1:
        return level, np.zeros(len(level))
    reads = sum_runs(depth.sample.counts(cells), shape.edges)
    due = sum_runs(depth.unbiased(cells) * bias, shape.edges)
    longest = np.argsort(-length * (level > 0.1))[: len(context.genome.edges)]
    due *= np.median(ratio(reads, due * level, 1)[:, longest], axis=1, keepdims=True)
    each = ratio(reads, due)
    middle = np.median(each, axis=0)
    if len(cells) < _FEWEST_WITNESSES:
        scatter = each.var(axis=0, ddof=1)
    else:
        scatter = np.median((each - middle) ** 2, axis=0) / MEDIAN_CHI_SQUARE
    relative = context.calls.noise[cells] @ mean_variance(length, context.genome).T
    noise = np.median(ratio(level, due) + relative * level**2, axis=0)
    of_median = (np.pi / 2 - 1) * noise / len(cells)  # beyond the error of a mean
    deep = np.median(reads, axis=0) >= _MEDIAN_READS
    return np.where(deep, middle, level), (np.maximum(scatter - noise, 0) + of_median) * deep


def _unevenness(pool: Pool, bias: Array, shape: Shape) -> Array:
    """(segments,) the error of each level that scatter among its bins implies.

    Where a share p of the bins has one copy more, their variance is about p, and the mean is off by p.
    """
    length, level, due = np.diff(shape.edges), shape.level, shape.mean * pool.expected * bias
    squares = (ratio(pool.reads, due) - spread_runs(level, shape.edges)) ** 2 * (due > 0)
    within = sum_runs(squares - ratio(pool.reads, due**2), shape.edges) / np.maximum(length - 1, 1)
    usual = max(np.quantile(ratio(within, level**2)[length >= np.median(length)], 0.25), 0)
    return _TYPICAL_PLOIDY * np.maximum(within - usual * level**2, 0)


def measure_levels(context: Context, pool: Pool, bias: Bias, shape: Shape) -> Levels:
    genome, length = context.genome, np.diff(shape.edges)
    level, between_cells = _compare_cells(context, pool, bias.values, shape)
    counting = ratio(np.maximum(level, 0.1), shape.mean * sum_runs(pool.expected * bias.values, shape.edges), 1)
    noise = level**2 * (mean_variance(length, genome) @ (shape.noise * FINE))
    error = np.sqrt(counting + noise + between_cells + _unevenness(pool, bias.values, shape) ** 2)
    artefact_bins = (
        _STRADDLING_BINS if bias.measured and genome.has_gc else max(genome.short_bins / 2, _STRADDLING_BINS)
    )
    stray = 1 / (1 + (length / artefact_bins) ** 2)
    share = sum_runs(genome.share, shape.edges).astype(np.float64)
    gc_unknown = not genome.has_gc and len(context.depth.basis) == context.depth.covariates
    wobble = np.sqrt((pool.noise + bias.variance + MISFIT)[ARM:].sum())
    error = np.hypot(error, gc_unknown * level * np.sqrt(mean_variance(length, genome) @ GC_NOISE))
    on_contig = np.diff(genome.edges)[np.searchsorted(genome.edges, shape.edges[:-1], side="right") - 1] <= 2
    kept = (share > 0) & ~(on_contig & ~on_contig[share > 0].all())
    long = kept & (length > genome.short_bins)
    if not (genome.has_gc or bias.measured) and long.any():  # GC's short dips are all about as deep, like a lost copy
        kept = long
    return Levels(level[kept].astype(np.float64), error[kept], share[kept], stray[kept], wobble)
