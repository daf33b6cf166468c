"""Telling the changes that the tumours share from the faults of the normals, which look the same in every tumour.

Both lie in the gap between the tumours and the normals. Only its steps that stand out from its own waves are taken
for copy number, so the less the normals resemble the tumours, the less they are believed.
"""

from __future__ import annotations

import numpy as np

from karyoflow.bulk.cohort import Markers
from karyoflow.bulk.panel import MIN_TO_SCREEN, Panel
from karyoflow.bulk.plane import RIDGE, Plane
from karyoflow.bulk.refit.trends import Trends, restore_levels, subtract_trends
from karyoflow.bulk.segment.levels import commonest_level, shrink_levels
from karyoflow.bulk.segment.segmentation import find_segments
from karyoflow.bulk.segment.track import Track
from karyoflow.model import Array
from karyoflow.numerics import cbs

BROAD_SHARE = 0.002  # of the markers: about 6 Mb
STRONG_STEP = 0.2  # in log2. A step that is neither broad nor strong is noise
ARM_SHARE = 0.01  # about a short arm. Anything narrower may be a fault of a lone normal, or the assay's own bias
MOST_NARROW = 5  # changes that a cohort shares; a gap with more shows how large its faults are
PLAIN_STEP = 1.0  # a step this high can be seen in the normals themselves, if it is their fault


def narrowest_gap(plane: Plane, gram: Array, used: Array) -> Array:
    """(markers,) a mixture of the pseudo-normals less a mixture of the normals, the two as alike as they can be.

    In `plane` the normals come first, and `used` masks them. With G the inner products, the shares s minimise s'Gs,
    while those of the normals sum to -1 and the others to 1. A normal that is unlike the tumours gets little share.
    """
    rows = np.r_[np.flatnonzero(used), np.arange(len(used), plane.size)]
    sides = np.array([rows < len(used), rows >= len(used)], dtype=float)
    shares = np.zeros((len(gram), 1, plane.size))
    for inner, (of_kind,) in zip(gram, shares, strict=True):
        inner = inner[np.ix_(rows, rows)]
        ridge = (RIDGE * np.trace(inner) / len(rows) + 1e-9) * np.eye(len(rows))
        solved = np.linalg.solve(inner + ridge, sides.T)
        of_kind[rows] = solved @ np.linalg.solve(sides @ solved, [-1, 1])
    gap = np.empty((1, len(plane.markers)), dtype=np.float32)
    plane.mix(shares, gap)
    return gap[0]


def shared_signal(gap: Array, variance: Array, markers: Markers, panel: Panel | None, trends: list[Trends]) -> Array:
    """(markers,) the copy number in the `gap`, which is overwritten; 0 where that is NaN."""
    subtract_trends(gap, 0, trends)
    track, signal = Track.of(gap, variance, markers), np.zeros_like(gap)
    if not len(track.rows):
        return signal
    found = find_segments(track, usual=panel.waves if panel else None)
    lengths = np.diff(found.edges)
    levels = shrink_levels(restore_levels(track, found, signal, trends), found.errors, lengths)
    levels -= commonest_level(levels, lengths)
    heights, shares = np.abs(levels), lengths / len(track.rows)
    if not panel:
        least = STRONG_STEP if markers.bins.gc is None else 0  # GC content alone moves a chromosome by a weak step
        real = (shares >= ARM_SHARE) & (heights >= least)
    elif panel.used.sum() >= MIN_TO_SCREEN:
        real = (shares >= BROAD_SHARE) | (heights >= STRONG_STEP)
    else:
        of_normals = cbs.segment_means(panel.reference.centre[track.rows], found.edges)
        real = (shares >= ARM_SHARE) | _stand_out(heights, shares < ARM_SHARE, of_normals)
    signal[track.rows] = np.repeat(levels * real, lengths)
    return signal


def _stand_out(heights: Array, narrow: Array, of_normals: Array) -> Array:
    """Mask of the steps that are not the faults of normals too few to check each other. Arrays are (segments,)."""
    fault = np.sort(np.r_[heights[narrow], np.zeros(MOST_NARROW + 1)])[-MOST_NARROW - 1]
    beyond_faults = heights >= max(2 * fault, STRONG_STEP)
    not_in_normals = (heights >= PLAIN_STEP) & (np.abs(of_normals) < heights / 3)
    return beyond_faults | not_in_normals
