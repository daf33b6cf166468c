"""The noise that is left in one tumour, at every scale, and what it allows to be said of the segments.

CBS assumes independent noise, so it cuts a wave into steps, and a long segment's mean seems far surer than it is. Here

    ratio = level of its segment + independent noise + a sum of waves,

where each wave's correlation decays along the genome over its own length, from a gene's to a chromosome's. A real step
is abrupt, which a wave cannot be. The waves' heights are those that explain the tumour best, with each step at a price.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from karyoflow.bulk.segment.kalman import MAX_STEPS, PIECE, STEP, WAVES, prune
from karyoflow.bulk.segment.track import Track
from karyoflow.model import Array
from karyoflow.numerics import cbs

# The price of a step in chi-square, while the waves are fitted. The lower it is, the more of a wave is cut into steps;
# the higher, the more weak steps pass for a wave. The tumour alone cannot tell the two apart, so the normals decide.
PRICE_WITHIN_NORMALS = 13.5  # for waves such as the normals have, and where too few normals cannot say
PRICE_BEYOND_NORMALS = 9.0  # for higher ones
NEGLIGIBLE = 0.01  # a gain in chi-square
SEARCH_PRICE = 4.0  # what the choice of its place adds to a step's chi-square by chance
OUTLIER_SD = 3.5  # markers are cut back to this far from their segment
WINDOW_SHARE = 1 / 16  # of the square root of the number of markers: 9 of 20,000 are averaged, and 62 of a million
LOCUS_CARRY = 0.9
LONGEST_WAVE = 1 / 50  # of the markers: half a chromosome
UNSEEN_WAVE = 0.5  # times the others: waves as long as a chromosome, which look just like its level
LASTING = np.array([0, 0, 0.5, 1, 1])  # how much of each wave is left in a mean over about 10 Mb
HEIGHTS = np.r_[0, 0.004 * 1.5 ** np.arange(13)]  # the SDs in log2 that a wave may have


@dataclass(frozen=True)
class Waves:
    rungs: tuple[int, ...] = (3,) * WAVES  # each wave's place among HEIGHTS: the loci's, then by length

    @property
    def heights(self) -> Array:
        return HEIGHTS[list(self.rungs)]

    @property
    def sd(self) -> float:
        """Of the waves of set lengths together, in log2."""
        return float(np.linalg.norm(self.heights[1:]))

    def refit(self, track: Track, edges: Array, usual: Array | None = None) -> Waves:
        """The waves, sought from these, that best explain the `track` together with some of the `edges`.

        `usual` (WAVES,) are the heights in denoised normals, if those are known.
        """
        windows = _Windows.of(track, edges)
        if usual is None:
            return self._descend(windows, PRICE_WITHIN_NORMALS)
        least = self._descend(windows, PRICE_BEYOND_NORMALS)
        highest = np.maximum(usual, least.heights)
        return least._descend(windows, PRICE_WITHIN_NORMALS, highest)

    def _descend(self, windows: _Windows, price: float, highest: Array | float = math.inf) -> Waves:
        """Move one wave's height at a time, until no move lowers the cost."""

        @cache
        def cost(rungs: tuple[int, ...]) -> float:
            return windows.fit(Waves(rungs), price)[0] if (Waves(rungs).heights <= highest).all() else math.inf

        best, before = self.rungs, None
        while best != before:
            before = best
            for wave in reversed(range(WAVES)):
                for move in (2, 1, -1):  # a low wave may gain only from a longer stride
                    while 0 <= best[wave] + move < len(HEIGHTS):
                        tried = (*best[:wave], best[wave] + move, *best[wave + 1 :])
                        if cost(tried) > cost(best) - NEGLIGIBLE:
                            break
                        best = tried
        return Waves(best)

    def undo(self, track: Track, edges: Array, price: float) -> Array:
        """The chromosome edges, and those `edges` whose chi-square under the waves is worth the `price`."""
        windows = _Windows.of(track, edges)
        return windows.cuts[windows.fit(self, price)[1] > 0]

    def levels(self, track: Track, edges: Array) -> tuple[Array, Array]:
        """The segments' levels by generalised least squares, and their standard errors. Both are (segments,)."""
        _, marks, fit = _Windows.of(track, edges).fit(self, price=0.0)
        levels, variance = fit[marks[:-1] > 0].T
        return levels, np.sqrt(variance + (UNSEEN_WAVE * self.sd) ** 2)


NO_WAVES = Waves((0,) * WAVES)


def long_wave_sd(heights: Array) -> float:
    """Of the waves that outlast a few megabases, in log2. `heights` is (WAVES,)."""
    return float(np.linalg.norm(heights * LASTING))


def price_at(alpha: float) -> float:
    """The chi-square that a step needs at the significance level `alpha`, having been tried at every place."""
    return SEARCH_PRICE - 2 * math.log(alpha)


@dataclass(frozen=True)
class _Windows:
    """A track averaged over short runs of markers, none of which crosses an edge."""

    cuts: Array  # (windows + 1,)
    marks: Array  # (windows + 1,) 0, STEP or PIECE
    means: Array
    variance: Array  # of each mean's independent noise
    shape: Array  # (2, windows, WAVES) each wave's correlation with the window before, and its share in the mean

    @classmethod
    def of(cls, track: Track, edges: Array) -> _Windows:
        size, lengths = len(track.rows), np.diff(edges)
        window = max(round(math.sqrt(size) * WINDOW_SHARE), 2)
        cuts = _join(np.arange(0, size, window), edges)
        values = np.where(np.repeat(lengths == 1, lengths), track.values, track.smoothed)
        levels = cbs.segment_means(values, edges, track.weights)
        painted = np.repeat(levels, lengths)
        scaled = np.clip((values - painted) / track.sd, -OUTLIER_SD, OUTLIER_SD)
        means = cbs.segment_means(painted + scaled * track.sd, cuts, track.weights)
        # Heavy tails make the variance larger than a robust SD says.
        excess = max(float(np.sum(np.diff(scaled) ** 2)) / (2 * size), 1)
        variance = excess / np.add.reduceat(track.weights, cuts[:-1])
        marks = np.zeros(len(cuts), dtype=np.int8)
        marks[np.searchsorted(cuts, edges)] = np.where(_ends_piece(edges, levels, track.chrom_edges), PIECE, STEP)
        apart = np.diff((cuts[1:] + cuts[:-1]) / 2, prepend=0)
        wave_lengths = np.geomspace(window / 2, max(size * LONGEST_WAVE, window), WAVES - 1)
        shape = np.ones((2, len(means), WAVES))
        shape[:, :, 0] = _locus_shape(track, cuts)
        shape[0, :, 1:] = np.exp(-apart[:, None] / wave_lengths)
        return cls(cuts, marks, means, variance, shape)

    def fit(self, waves: Waves, price: float) -> tuple[float, Array, Array]:
        """The cost, the marks that are left, and the level and its variance (windows, 2) at each of those."""
        marks, fit = self.marks.copy(), np.zeros((len(self.means), 2))
        cost = prune(self.means, self.variance, self.shape, waves.heights**2, price, marks, fit)
        return cost, marks, fit


def _join(some: Array, edges: Array) -> Array:
    """The sorted union, where the last of the `edges` is the highest. Many times faster than `union1d`."""
    marked = np.zeros(edges[-1] + 1, dtype=bool)
    marked[some] = marked[edges] = True
    return np.flatnonzero(marked)


def _locus_shape(track: Track, cuts: Array) -> tuple[Array, Array]:
    """(windows,) twice: the correlation and the share of the bias that the targets of one locus have in common."""
    opens = np.r_[True, np.diff(track.locus) > 0, True]
    weights = track.weights * ~(opens[:-1] & opens[1:])  # a lone marker's bias is part of its independent noise
    pieces = _join(cuts, np.flatnonzero(opens))
    of_piece = np.add.reduceat(weights, pieces[:-1])
    together = np.add.reduceat(of_piece**2, np.searchsorted(pieces, cuts[:-1]))
    return LOCUS_CARRY * ~opens[cuts[:-1]], np.sqrt(together) / np.add.reduceat(track.weights, cuts[:-1])


def _ends_piece(edges: Array, levels: Array, fixed: Array) -> Array:
    """Mask of the `fixed` edges, and of the highest steps of any chromosome that has too many to judge together."""
    locked, heights = np.isin(edges, fixed), np.r_[0, np.abs(np.diff(levels)), 0]
    while (counts := np.diff(places := np.flatnonzero(locked))).max() > MAX_STEPS:
        first = places[counts.argmax()] + 1
        locked[first + heights[first : first + counts.max() - 1].argmax()] = True
    return locked
