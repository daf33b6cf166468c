"""A look at a low-pass genome, for a tumour too faint for its breakpoints to stand out from the noise.

At a purity of a few percent no single step is sure, yet together they are. So nothing is segmented here. The genome is
averaged in windows, and two Markov chains are summed over all their paths:

    a tumour    whose levels are its copy numbers, log2((p c + 2 (1 - p)) / (p ploidy + 2 (1 - p)))
    none        whose levels are waves of noise, about as high as those of the normals
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from karyoflow.bulk.purity.chain import chain_likelihood
from karyoflow.bulk.purity.grid import Grid
from karyoflow.bulk.purity.likelihood import mean_copies
from karyoflow.bulk.purity.priors import PURITY_RANGE
from karyoflow.bulk.purity.states import KIND_WEIGHTS, tumour_states
from karyoflow.bulk.purity.weak_steps import pool_markers
from karyoflow.bulk.segment.track import Track
from karyoflow.model import Array, Bins
from karyoflow.numerics import cbs

WINDOW_BP = 5_000_000
MIN_WINDOWS = 100
BIASED_CHROM = "19"  # in healthy plasma it reads up to 7% low even after GC correction, which only normals put right
NOISE_FACTORS = (0.87, 1.0)  # steps and waves add to the differences between neighbours, from which noise is measured
OUTLIER_SHARE, OUTLIER_WIDTH = 0.01, 0.15  # inherited variants and amplicons: Cauchy, with this scale in log2
NARROW_WINDOWS, NARROW_SD = 3, 4.0  # so many windows, this far from those around them, are discounted

FAINT = 0.2  # the highest purity that is looked for
PURITY_STEP, PLOIDY_STEP = 0.15, 0.125  # the first is in `Grid`'s scale, where it is 15% of a low purity
PLOIDY_RANGE = (1.4, 4.6)
PLOIDY_SD = 0.3  # of a tumour, around the mean of its kind of genome
MOST_COPIES = 7
# A tumour has waves too. Without these two, its chain would take them for the many small steps of a doubled genome.
NOISE_WITH_WAVES, COST_PER_COPY = 1.2, 1.0
TRUST = 0.7  # the power of the likelihood in choosing among tumours, as real genomes follow the chain only roughly
STATE_BP = (15_000_000, 60_000_000)  # how far a tumour's copy number holds, in a scarred genome and in a plain one

# How far a wave's level holds, up to whole chromosomes. A length that only a tumour had would make a tumour of a wave.
WAVE_BP = (6_000_000, 15_000_000, 50_000_000, 1_000_000_000)
WAVE_LEVELS = np.linspace(-3, 3, 13)  # in SDs of the wave
WAVE_HEIGHTS = np.array([0.1, 0.2, 0.3, 0.45, 0.65, 1.0, 1.5, 2.2, 3.3])  # its SD, over that of a window's own noise
AS_NORMALS = 1.5  # times the normals' waves, whose fit takes their highest crests for steps
BEYOND_NORMALS = 8.0  # the odds of a wave that is higher still fall with this power of its height
UNKNOWN_HEIGHT, BEYOND_UNKNOWN = 0.5, 3.0  # the same, where too few normals cannot say

# Most real karyotypes are detected at a purity of this many times a window's noise, or the waves that are allowed for.
LIMIT_PER_NOISE, LIMIT_PER_WAVE = 1.7, 6.0


@dataclass(frozen=True)
class Windows:
    """The autosomes of one sample. The arrays are (windows,)."""

    level: Array  # log2 ratio to their mean
    sd: Array
    apart_bp: Array  # from the window before; infinite for the first of a chromosome
    excess: float  # of their noise over what the markers' implies

    @classmethod
    def of(cls, bins: Bins, track: Track, compared: bool) -> Windows | None:
        """None if they would be too few to show their own noise. `compared` is as in `Stretches`."""
        cuts, level, variance = pool_markers(bins, track, WINDOW_BP)
        window_bp = np.diff(cuts).max() * np.mean(bins.width_bp[track.rows])
        usable = bins.autosomal if compared else bins.autosomal & ~bins.on_chrom(BIASED_CHROM)
        kept = usable[track.rows[cuts[:-1]]]
        level, variance = level[kept], variance[kept]
        follows = ~np.isin(cuts[:-1], track.chrom_edges)[kept]
        if follows.sum() < MIN_WINDOWS:
            return None
        steps = np.diff(level) / np.sqrt(variance[1:] + variance[:-1])
        excess = max(cbs.MAD_TO_SD * float(np.median(np.abs(steps[follows[1:]]))), 0.5)
        sd = _discount_narrow(level, excess * np.sqrt(variance))
        mean_level = np.log2(np.average(2**level, weights=sd**-2))
        return cls(level - mean_level, sd, np.where(follows, window_bp, np.inf), excess)

    @property
    def noise(self) -> float:
        return float(np.median(self.sd))

    def detection_limit(self, usual_wave_sd: float | None) -> float:
        wave_sd = UNKNOWN_HEIGHT * self.noise if usual_wave_sd is None else usual_wave_sd
        return min(max(LIMIT_PER_NOISE * self.noise, LIMIT_PER_WAVE * wave_sd), 1.0)

    def log_likelihood(
        self, levels: Array, priors: Array, holds_bp: tuple[int, ...], noise_factors: tuple[float, ...]
    ) -> Array:
        """(points, kinds) of a chain with `levels` (points, states) and `priors` (states, kinds).

        It is averaged over the lengths for which a state `holds_bp`, and over the size of the noise.
        """
        outlier = OUTLIER_SHARE / (np.pi * OUTLIER_WIDTH * (1 + (self.level / OUTLIER_WIDTH) ** 2))
        priors = np.ascontiguousarray(priors / priors.sum(axis=0))
        found = [
            chain_likelihood(self.level, self.sd * factor, outlier, np.exp(-self.apart_bp / length_bp), levels, priors)
            for factor in noise_factors
            for length_bp in holds_bp
        ]
        return np.logaddexp.reduce(found) - np.log(len(found))


def faint_grid(ploidy_limits: tuple[float, float] | None) -> Grid:
    return Grid.over((PURITY_RANGE[0], FAINT), PURITY_STEP, ploidy_limits or PLOIDY_RANGE, PLOIDY_STEP)


def faint_evidence(windows: Windows, grid: Grid) -> float:
    """The log evidence of a tumour on the `grid`."""
    likelihood, log_prior = _weigh_tumours(windows, grid, NOISE_FACTORS)
    return float(np.logaddexp.reduce(likelihood + log_prior, axis=None))


def faint_posterior(windows: Windows, grid: Grid) -> Array:
    """(cells,) its log, up to a constant, given that there is a tumour."""
    likelihood, log_prior = _weigh_tumours(windows, grid, (NOISE_WITH_WAVES,))
    # The cells are even in the log of purity. Only the stronger tumours are detected, so this prior is even in purity.
    of_cell = np.log(grid.purity) - COST_PER_COPY * np.maximum(grid.ploidy - 2, 0)
    return np.logaddexp.reduce(TRUST * likelihood + log_prior, axis=1) + of_cell


def _weigh_tumours(windows: Windows, grid: Grid, noise_factors: tuple[float, ...]) -> tuple[Array, Array]:
    """(cells, kinds) twice: the log likelihood and the log prior."""
    purity, ploidy = grid.purity[:, None], grid.ploidy[:, None]
    copies = np.arange(MOST_COPIES + 1)
    levels = np.log2(mean_copies(purity, copies) / mean_copies(purity, ploidy))
    states = tumour_states(with_alleles=False)
    priors = states.prior[states.size == 0][copies]

    kind_ploidy = copies @ priors / priors.sum(axis=0)
    log_prior = np.log(KIND_WEIGHTS) - 0.5 * ((ploidy - kind_ploidy) / PLOIDY_SD) ** 2
    log_prior -= np.logaddexp.reduce(log_prior, axis=None)
    return windows.log_likelihood(levels, priors, STATE_BP, noise_factors), log_prior


def wavy_evidence(windows: Windows, usual_wave_sd: float | None) -> float:
    """The log evidence of no tumour. `usual_wave_sd` is the height of the long waves in denoised normals, if known."""
    usual, power = UNKNOWN_HEIGHT, BEYOND_UNKNOWN
    if usual_wave_sd is not None:
        usual, power = max(AS_NORMALS * usual_wave_sd / windows.noise, WAVE_HEIGHTS[1]), BEYOND_NORMALS
    prior = np.minimum(usual / WAVE_HEIGHTS, 1) ** power
    prior /= prior.sum()

    levels = windows.noise * WAVE_HEIGHTS[:, None] * WAVE_LEVELS
    of_levels = np.exp(-0.5 * WAVE_LEVELS[:, None] ** 2)
    likelihood = windows.log_likelihood(levels, of_levels, WAVE_BP, NOISE_FACTORS)[:, 0]
    return float(np.logaddexp.reduce(likelihood + np.log(prior)))


def _discount_narrow(level: Array, sd: Array) -> Array:
    """The `sd`, raised where a few windows stand far out. Healthy people have such places, so they show no tumour."""
    around = np.median(sliding_window_view(np.pad(level, NARROW_WINDOWS, "reflect"), 2 * NARROW_WINDOWS + 1), axis=1)
    offset = np.abs(level - around)
    return np.where(offset > NARROW_SD * sd, offset, sd)
