"""Smooth dependence of a sample's log2 ratios on GC content, mappability, target width and a marker's usual level.

The last is the intensity-dependent response that arrays are normalised for. A large panel spans these trends
already; they matter when normals are few.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from karyoflow.bulk.reference import Reference
from karyoflow.bulk.segment.levels import shrink_levels
from karyoflow.bulk.segment.segmentation import Segmented
from karyoflow.bulk.segment.track import Track
from karyoflow.model import Array
from karyoflow.numerics import cbs

DEGREE = 3
MAX_RESIDUAL = 1.5  # in log2; outliers are cut back to this
MIN_MARKERS = 500  # with fewer, a trend cannot be told from copy number
RESTORING_ROUNDS = 2  # each gives back about two thirds of what is still missing


@dataclass(frozen=True)
class Trends:
    """For one kind of marker. The constant term aligns it with the other kind."""

    rows: Array | slice
    basis: Array  # (terms, rows)
    solver: Array  # (terms, rows): gives the terms' coefficients by weighted least squares

    def subtract(self, ratios: Array, noise: Array) -> None:
        """Subtract from `ratios` (markers,) the trends in `noise` (markers,)."""
        ratios[self.rows] -= (self.solver @ noise[self.rows]) @ self.basis


def subtract_trends(ratios: Array, signal: Array | float, trends: list[Trends]) -> None:
    """Subtract from `ratios` (markers,), in place, the trends in what is left of them without their `signal`."""
    noise = np.clip(ratios - signal, -MAX_RESIDUAL, MAX_RESIDUAL)
    noise[np.isnan(noise)] = 0
    for of_kind in trends:
        of_kind.subtract(ratios, noise)


def restore_levels(track: Track, found: Segmented, spared: Array, trends: list[Trends]) -> Array:
    """(segments,) the levels `found`, with what the trends took, which were fitted without `spared` (markers,).

    Part of any copy-number profile follows GC content by chance, and is subtracted with the trend. That loss must be
    made good at once: in pseudo-normals it would look like noise that all the tumours share, and so stay lost.
    """
    levels, lengths = found.levels, np.diff(found.edges)
    for _ in range(RESTORING_ROUNDS):
        unspared = np.zeros_like(spared)
        unspared[track.rows] = np.repeat(shrink_levels(levels, found.errors, lengths), lengths) - spared[track.rows]
        left = unspared.copy()
        subtract_trends(left, 0, trends)
        taken = (unspared - left)[track.rows]
        levels = found.levels + cbs.segment_means(taken, found.edges, track.weights)
    return levels


def find_trends(reference: Reference, by_level: bool) -> list[Trends]:
    bins, found = reference.markers.bins, []
    mappability = None if bins.mappability is None else np.log2(np.maximum(bins.mappability, 0.01))
    covariates = [bins.gc, mappability, np.log2(bins.width_bp), reference.centre if by_level else None]
    for mask in reference.markers.of_kind.values():
        weights, terms = reference.weights[mask], [np.ones(np.count_nonzero(mask))]
        for values in (covariate[mask] for covariate in covariates if covariate is not None):
            known = values[(weights > 0) & ~np.isnan(values)]
            if len(known) >= MIN_MARKERS and np.ptp(np.quantile(known, [0.02, 0.98])) > 0:
                scaled = np.nan_to_num(np.clip(values, *np.quantile(known, [0.002, 0.998])) - known.mean())
                terms += [(scaled / known.std()) ** power for power in range(1, DEGREE + 1)]
        basis = np.array(terms)
        solver = np.linalg.pinv((basis * weights) @ basis.T, 1e-10) @ (basis * weights)
        rows = slice(None) if mask.all() else np.flatnonzero(mask)
        found.append(Trends(rows, basis.astype(np.float32), solver.astype(np.float32)))
    return found
