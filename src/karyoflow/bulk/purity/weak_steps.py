"""Segments of a low-pass genome in which no step is put down to waves.

At a purity of about a tenth, the steps between copy numbers pass for waves, and the segments' errors grow to match.
If the normals are wavy too, only the levels' lying at whole numbers of copies can show the tumour. So here every step
that CBS finds is kept, and the errors are those that neighbouring windows imply.
"""

from __future__ import annotations

import numpy as np

from karyoflow.bulk.purity.segments import Levels
from karyoflow.bulk.segment.segmentation import find_edges
from karyoflow.bulk.segment.track import Track
from karyoflow.model import Array, Bins
from karyoflow.numerics import cbs

CUT_WINDOW_BP = 500_000  # narrower bins are pooled to this before they are cut, since their noise is not independent
ALPHA = 0.01


def pool_markers(bins: Bins, track: Track, length_bp: int) -> tuple[Array, Array, Array]:
    """The edges of windows of about one length, their mean ratios, and the variance of those."""
    markers = max(round(length_bp / np.mean(bins.width_bp[track.rows])), 1)
    cuts = np.union1d(np.arange(0, len(track.rows), markers), track.chrom_edges)
    return cuts, cbs.segment_means(track.smoothed, cuts, track.weights), 1 / np.add.reduceat(track.weights, cuts[:-1])


def keep_weak_steps(bins: Bins, track: Track, excess: float) -> tuple[Array, Levels]:
    """Edges, and what gives their levels. Long stretches are `excess` times as noisy as their markers imply."""

    def levels(track: Track, edges: Array) -> tuple[Array, Array]:
        errors = max(excess, 1) / np.sqrt(np.add.reduceat(track.weights, edges[:-1]))
        return cbs.segment_means(track.smoothed, edges, track.weights), errors

    cuts, means, variance = pool_markers(bins, track, CUT_WINDOW_BP)
    windows = np.arange(len(means))
    pooled = Track(windows, means, np.sqrt(variance), np.searchsorted(cuts, track.chrom_edges), windows)
    return cuts[find_edges(pooled, ALPHA)], levels
