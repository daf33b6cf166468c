"""Noise beyond counting, at four scales: the bin, waves of a few megabases, parts of an arm, and the chromosome.

A row of noise holds the four relative variances; numerics/hmm.py has the model. Each is measured on differences
between adjacent blocks of its own size, leaving out the few that an uncalled event makes large.
"""

from __future__ import annotations

import numpy as np

from karyoflow.cells.sample import Genome, spaced
from karyoflow.model import Array
from karyoflow.numerics.jit import kernel

WHITE, WAVE, ARM, CHROMOSOME = range(4)
FINE = np.arange(4) < ARM  # the scales that events hardly touch
LEAST_NOISE = np.array([0.02, 0, 0.005, 0.01]) ** 2  # no library is more even than this, however deep
LEAST_BIAS = np.array([0.03, 0.015, 0.015, 0.025]) ** 2  # nor is what its cells share, after GC and mappability
GC_NOISE = np.array([0, 0.08, 0.06, 0.025]) ** 2  # what GC adds at each scale, while it is neither given nor learnt
MEDIAN_CHI_SQUARE = 0.455
_TRIM, _TRIMMED_VARIANCE = 9.0, 0.973  # a normal variable cut at 3 SD keeps this much of its variance
_FEWEST_CONTRASTS = 5
_MOST_CONTRASTS = 1200  # of a scale, which measure it to within 5%
_MEDIAN_CONTRASTS = 150  # enough for a start
_SWEEPS = 3
_INEFFICIENCY = 1.5  # of trimmed, overlapping contrasts that four scales share


def mean_variance(length: Array, genome: Genome) -> Array:
    """(..., 4) the variance of a mean over `length` bins, for one unit of each kind of noise."""
    n = np.asarray(length, dtype=np.float64)[..., None]
    rho = np.r_[0, np.exp(-1 / genome.noise_lengths)]
    return (n * (1 + rho) / (1 - rho) - 2 * rho * (1 - rho**n) / (1 - rho) ** 2) / n**2


def run_dispersion(noise: Array, length: float, genome: Genome) -> Array:
    """(...) the dispersion that independent bins would need to make a run of `length` bins as noisy as it is."""
    return noise @ mean_variance(np.array(length), genome) * length


@kernel
def _solve_scale(squares: Array, counting: Array, design: Array, noise: Array, scale: int, start: bool) -> float:
    """The variance at one scale that makes the contrasts' `squares` as large as they are, given the other scales."""
    if start:
        stride = len(squares) // _MEDIAN_CONTRASTS + 1
        wanted = np.empty((len(squares) - 1) // stride + 1)
        for k in range(len(wanted)):
            j, known = k * stride, 0.0
            for other in range(4):
                known += design[j, other] * noise[other]
            wanted[k] = noise[scale] + (squares[j] / MEDIAN_CHI_SQUARE - counting[j] - known) / design[j, scale]
        return max(np.median(wanted), 0.0)
    slope = curvature = 0.0
    for j in range(len(squares)):
        variance = counting[j]
        for other in range(4):
            variance += design[j, other] * noise[other]
        weight = (squares[j] < _TRIM * variance) * design[j, scale] / (variance * variance)
        slope += weight * (squares[j] / _TRIMMED_VARIANCE - variance)
        curvature += weight * design[j, scale]
    return max(noise[scale] + slope / (curvature + 1e-30), 0.0)


@kernel
def _measure(reads: Array, mean: Array, cuts: Array, bounds: Array, design: Array) -> Array:
    """Contrast j compares bins cuts[j, 0]:cuts[j, 1] with cuts[j, 1]:cuts[j, 2]; bounds[k] starts those of scale k.

    At the last scale a contrast compares the first of these, a chromosome, with the median chromosome.
    """
    found = np.zeros((len(reads), 4))
    seen, due = np.zeros(reads.shape[1] + 1), np.zeros(reads.shape[1] + 1)
    squares, counting, rows = np.empty(len(cuts)), np.empty(len(cuts)), np.empty_like(design)
    for row in range(len(reads)):
        for b in range(reads.shape[1]):
            seen[b + 1], due[b + 1] = seen[b] + reads[row, b] * (mean[row, b] > 0), due[b] + mean[row, b]
        used, starts = 0, np.zeros(5, np.int64)
        for scale in range(4):
            for j in range(bounds[scale], bounds[scale + 1]):
                left, middle, right = cuts[j, 0], cuts[j, 1], cuts[j, 2]
                y1, m1 = seen[middle] - seen[left], due[middle] - due[left]
                y2, m2 = seen[right] - seen[middle], due[right] - due[middle]
                if scale == CHROMOSOME and y1 > 0:
                    squares[used], counting[used] = np.log(y1 / m1), 1 / y1
                elif min(m1, m2) > 1e-6 and y1 + y2 > 0:
                    level = (y1 + y2) / (m1 + m2)
                    squares[used], counting[used] = ((y1 / m1 - y2 / m2) / level) ** 2, (1 / m1 + 1 / m2) / level
                else:
                    continue
                for other in range(4):
                    rows[used, other] = design[j, other]
                used += 1
            starts[scale + 1] = used
        if used > starts[CHROMOSOME]:
            levels = squares[starts[CHROMOSOME] : used]
            middle_level = np.median(levels)
            for j in range(len(levels)):
                levels[j] = (levels[j] - middle_level) ** 2
        for sweep in range(_SWEEPS):
            for scale in range(4):
                part = slice(starts[scale], starts[scale + 1])
                if part.stop - part.start >= _FEWEST_CONTRASTS:
                    found[row, scale] = _solve_scale(
                        squares[part], counting[part], rows[part], found[row], scale, sweep == 0
                    )
    return found


class NoiseMeter:
    """Measures noise on one genome."""

    def __init__(self, genome: Genome) -> None:
        first, stop = genome.edges[:-1], genome.edges[1:]
        cuts, design = [], []
        for size in (1, *np.ceil(1.5 * genome.noise_lengths[:2]).astype(int)):
            left = np.concatenate(
                [np.arange(a, b - 2 * size + 1, max(size, 2)) for a, b in zip(first, stop, strict=True)]
            )
            left = spaced(left, _MOST_CONTRASTS)
            cuts.append(left[:, None] + size * np.arange(3))
            block, pair = mean_variance(np.array([size, 2 * size]), genome)
            design.append(np.tile(4 * (block - pair), (len(left), 1)))
        whole = genome.bins.autosomal[first] & (stop - first > genome.short_bins)
        cuts.append(np.c_[first, stop, stop][whole])
        design.append(mean_variance((stop - first)[whole], genome))
        self._bounds = np.cumsum([0, *map(len, cuts)])
        self._cuts, self._design = np.concatenate(cuts), np.concatenate(design)

        # A typical contrast of each scale, for standard errors. One that has no contrasts is never in error.
        self._typical_design = np.array([rows.mean(axis=0) if len(rows) else np.ones(4) for rows in design])
        self._per_contrast = np.array([_INEFFICIENCY * np.sqrt(2 / len(rows)) if len(rows) else 0 for rows in design])

    def standard_error(self, noise: Array, reads_per_bin: Array) -> Array:
        """(rows, 4) of measuring `noise` (rows, 4) at a depth of `reads_per_bin` (rows,)."""
        design = self._typical_design
        variance = noise @ design.T + design[:, WHITE] / reads_per_bin[:, None]
        return self._per_contrast * variance / np.diag(design)

    def __call__(self, reads: Array, mean: Array) -> Array:
        """(..., 4) from reads and their expected values (..., bins). Bins where `mean` is 0 are passed over."""
        y, m = (np.ascontiguousarray(np.atleast_2d(x), dtype=np.float32) for x in (reads, mean))
        found = _measure(y, m, self._cuts, self._bounds, self._design)
        return np.maximum(found, LEAST_NOISE).reshape(*reads.shape[:-1], 4)
