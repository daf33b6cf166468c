"""DeepCNA: normalise, embed the bins, segment them across cells, and call each cell alone."""

from __future__ import annotations

import logging
from dataclasses import dataclass

import numpy as np

from karyoflow.cells.calls import Calls
from karyoflow.cells.deepcna.latent import embed_bins, find_breakpoints, log_ratios
from karyoflow.cells.deepcna.mixture import call_segments
from karyoflow.cells.depth import DepthModel
from karyoflow.cells.noise import FINE, GC_NOISE, NoiseMeter, run_dispersion
from karyoflow.cells.result import PloidyFit
from karyoflow.cells.sample import ratio, spread_runs, sum_runs
from karyoflow.model import Array
from karyoflow.params.cells import CellParams

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Segmentation:
    latent: Array  # (dimensions, bins)
    edges: Array  # of the segments that all cells share


def segment_cells(depth: DepthModel, cells: Array, params: CellParams, rng: np.random.Generator) -> Segmentation:
    """The breakpoints that `cells` share, from their log ratios, each cell's divided by its noise."""
    sample = depth.sample

    def standardise(block: Array) -> Array:
        logs = log_ratios(sample.counts(block), depth.per_copy(block))
        noise = np.abs(np.diff(logs, axis=1)).mean(axis=1, keepdims=True) * np.float32(np.sqrt(np.pi) / 2)
        return ratio(logs, noise)

    latent = embed_bins(sample.stack(standardise, cells), params, rng)
    edges = find_breakpoints(latent, sample.genome, params.alpha, sample.threads)
    log.info("Found %d segments in %d latent dimensions", len(edges) - 1, len(latent))
    return Segmentation(latent, edges)


def call_each_cell(
    depth: DepthModel, meter: NoiseMeter, calls: Calls, edges: Array, params: CellParams
) -> list[PloidyFit]:
    """Fill in `calls.copies`, and leave `depth` fitted per copy. Returns each cell's ploidy."""
    sample, genome = depth.sample, depth.sample.genome
    share = sum_runs(genome.share, edges).astype(np.float64)
    typical = calls.typical + (0 if genome.has_gc else GC_NOISE)
    wobbles = np.sqrt(typical[:, ~FINE].sum(axis=1))[sample.library]

    def call_block(block: Array) -> list[PloidyFit]:
        counts, mean = sample.counts(block), depth.per_copy(block)
        reads, expected = (sum_runs(x, edges).astype(np.float64) for x in (counts, mean))
        noise = meter(counts, mean * spread_runs(ratio(reads, expected), edges))
        dispersions = run_dispersion(noise, genome.window_bins, genome)
        found = [
            call_segments(y, e, dispersion / np.diff(edges), share, wobble, params)
            for y, e, dispersion, wobble in zip(reads, expected, dispersions, wobbles[block], strict=True)
        ]
        copies, scales, fits = zip(*found, strict=True)
        calls.copies[block] = spread_runs(np.array(copies), edges)
        depth.rescale(block, np.array(scales, dtype=np.float32))
        return list(fits)

    return [fit for fits in sample.each(call_block, np.arange(len(sample))) for fit in fits]
