"""Noise patterns: directions along the genome in which cells vary together, as in Tangent.

The strongest is usually the bias itself, which is stronger in some cells than in others, and GC where no GC content
was given. With such a pattern in the depth model, the mean of the cells is corrected for it too.
"""

from __future__ import annotations

import numpy as np

from karyoflow.cells.calls import Calls
from karyoflow.cells.depth import DepthModel
from karyoflow.cells.noise import MEDIAN_CHI_SQUARE
from karyoflow.cells.sample import ratio, spaced, spread_runs, sum_runs
from karyoflow.model import Array
from karyoflow.numerics.hmm import OUTLIER_SD
from karyoflow.numerics.svd import leading_components

_MOST_PATTERNS = 6
_MOST_CELLS = 400
_MARGIN = 1.1  # over the largest singular value of the same cells, each shifted along the genome at random
_CLEANING_TURNS = 8


def _without_events(residual: Array, scores: Array, edges: Array) -> Array:
    """`residual` (cells, bins), less each stretch's level where that stands out from what the cell's `scores` predict.

    An event that was not called would otherwise enter the patterns, and through them every other cell.
    """
    level = sum_runs(residual, edges) / np.diff(edges).astype(np.float32)
    design = np.linalg.qr(np.c_[np.ones(len(scores)), scores])[0]
    cleaned = level
    for _ in range(_CLEANING_TURNS):
        misfit = level - design @ (design.T @ cleaned)
        variance = np.median(misfit**2, axis=1, keepdims=True) / MEDIAN_CHI_SQUARE + 1e-12
        cleaned = level - misfit * misfit**2 / (misfit**2 + 2 * variance)  # the weights of Student's t
    return residual - spread_runs((level - cleaned).astype(np.float32), edges)


def find_patterns(depth: DepthModel, calls: Calls, members: list[Array], rng: np.random.Generator) -> Array:
    """(patterns, bins) of unit variance, from the residuals of cells around the mean of their own set of `members`."""
    sample, genome = depth.sample, depth.sample.genome
    label = np.full(len(sample), -1)
    for number, cells in enumerate(members):
        label[cells] = number if len(cells) > 2 else -1
    cells = spaced(np.flatnonzero(label >= 0), _MOST_CELLS)
    if not len(cells):
        return np.empty((0, len(genome)), np.float32)

    mean = depth.per_copy(cells) * calls.copies[cells]
    known = depth.coefficients[cells, depth.covariates :] @ depth.basis[depth.covariates :]
    sd = np.sqrt(ratio(np.ones(1, np.float32), mean) + calls.noise[cells, :2].sum(axis=1, dtype=np.float32)[:, None])
    residual = ratio(sample.counts(cells) - mean, mean).clip(-OUTLIER_SD * sd, OUTLIER_SD * sd) + known
    weight = 1 / np.median(sd, axis=1, keepdims=True)
    for number in np.unique(label[cells]):
        rows = label[cells] == number
        residual[rows] -= np.average(residual[rows], axis=0, weights=weight[rows, 0] ** 2)
    residual *= weight * (mean > 0)
    covariates = depth.basis[: depth.covariates]
    residual -= (residual @ covariates.T / len(genome)) @ covariates

    # Cells are scored on fine detail alone, which neither wobble nor a missed event has.
    edges = genome.stretches
    detail = residual - spread_runs(sum_runs(residual, edges) / np.diff(edges).astype(np.float32), edges)
    detail /= np.maximum(detail.std(axis=0), 1) + np.float32(1e-6)
    found = leading_components(detail, _MOST_PATTERNS, rng)
    shifted = np.array(
        [np.roll(row, shift) for row, shift in zip(detail, rng.integers(len(genome), size=len(cells)), strict=True)]
    )
    real = found.singular > _MARGIN * leading_components(shifted, 1, rng).singular[0]
    scores = found.scores[:, real]
    patterns = scores.T @ _without_events(residual, scores, edges)
    if len(patterns) and not genome.has_gc:  # the first stands in for GC, whose effect is a curve
        first = np.clip(patterns[0] / patterns[0].std(), -OUTLIER_SD, OUTLIER_SD)
        curve = np.array([first**2, first**3])
        patterns = np.vstack([patterns, curve - curve.mean(axis=1, keepdims=True)])
    if len(patterns):
        patterns = np.linalg.qr(patterns.T)[0].T * np.sqrt(len(genome))
    return patterns.astype(np.float32)
