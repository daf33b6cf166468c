"""Copy numbers for masked bins, so that segments tile each chromosome."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from karyoflow.cells.qc import Selection, normal_profile
from karyoflow.cells.result import UNCALLED
from karyoflow.cells.sample import Genome, dosage, spaced
from karyoflow.model import Array, Bins, CountMatrix
from karyoflow.numerics.parallel import chunks, map_threads

_MASKED_ERROR = 0.3  # of a poorly mappable bin's depth: enough to place an amplicon's edge, not a single copy's
_MOST_CELLS = 5000  # whose reads place the cuts
_OFF_CENTRE_COST = 0.25  # for each bin between a cut and the middle of its gap


@dataclass(frozen=True)
class Filler:
    """Spreads profiles over all bins. A masked bin takes the value of a used bin on its chromosome."""

    source: Array  # (bins,) place among the used bins; -1 on a wholly masked chromosome
    normal: Array  # (bins,)
    genome: Genome

    def __call__(self, copies: Array, present: Array | None = None, threads: int = 1) -> Array:
        """(rows, bins). With `present`, a mask of the rows that `copies` has, the others are UNCALLED."""
        present = np.ones(len(copies), dtype=bool) if present is None else present
        filled = np.empty((len(present), len(self.source)), copies.dtype)
        filled[~present] = UNCALLED
        rows, orphan = np.flatnonzero(present), self.source < 0

        def fill(block: slice) -> None:
            part = copies[block].take(self.source, axis=1)
            part[:, orphan] = np.rint((copies[block] @ self.genome.share)[:, None] * self.normal[orphan] / 2)
            filled[rows[block]] = part

        map_threads(fill, chunks(len(copies), 64), threads)
        return filled


def _exposure(bins: Bins, used: Array) -> Array:
    """(bins,) depth expected of each bin relative to a typical used one; 0 where nothing is known."""
    if bins.mappability is None:
        return np.zeros(len(bins))
    mappable = np.nan_to_num(bins.mappability) * bins.width_bp * (True if bins.usable is None else bins.usable)
    return mappable / max(np.median(mappable[used]), 1)


def _place_cut(counts: Array, exposure: Array, depth: Array, sides: Array) -> int:
    """How many bins of a gap go with its left side. `counts` is (cells, gap), `sides` (cells, 2) copy numbers."""
    step = np.sign(sides[:, 1] - sides[:, 0])
    cells = (step != 0) & (step == (1 if step.sum() >= 0 else -1))
    reads, expected = counts[cells].sum(axis=0) + 0.5, (depth[cells] @ dosage(sides[cells]))[:, None] * exposure + 0.5
    left, right = np.log(reads / expected) ** 2 / (2 * (1 / reads + _MASKED_ERROR**2))
    off_centre = np.abs(np.arange(len(reads) + 1) - len(reads) / 2)
    if cells.any():  # a deletion is not taken further than the reads show
        left, right = np.array([left, right]) + 2 * _OFF_CENTRE_COST * (sides[cells] == 0).mean(axis=0)[:, None]
    return int((np.r_[0, np.cumsum(left - right)] + _OFF_CENTRE_COST * off_centre).argmin())


def _cut_tip(counts: Array, exposure: Array, depth: Array, copies: Array, inward: Array) -> tuple[int, int]:
    """Where a deletion reaches a chromosome's last used bin, the masked tip beyond it may still be there.

    `counts` (cells, tip) and `inward`, the places of the used bins, both run from the chromosome's end. Returns how
    many of the tip's bins are there, and the place of the bin past the deletion, whose copies they take.
    """
    lost = np.flatnonzero(copies[:, inward[0]] == 0)
    if not len(lost):
        return 0, 0
    beyond = inward[((copies[np.ix_(spaced(lost, 50), inward)] > 0).mean(axis=0) > 0.5).argmax()]
    return _place_cut(counts[lost], exposure, depth[lost], copies[np.ix_(lost, [beyond, inward[0]])]), beyond


def plan_fill(matrix: CountMatrix, chosen: Selection, copies: Array, depth: Array, sex: str) -> Filler:
    """Cut each gap in the middle, or where its few reads point. `depth` is each called cell's reads per copy."""
    bins, used = matrix.bins, chosen.bins
    exposure, cells = _exposure(bins, used), spaced(np.arange(len(copies)), _MOST_CELLS)
    rows_of_cells, copies, depth = np.flatnonzero(chosen.cells)[cells, None], copies[cells], depth[cells]
    place, source = np.cumsum(used) - 1, np.full(len(bins), -1)
    for rows in bins.chrom_rows.values():
        if not len(kept := rows.start + np.flatnonzero(used[rows])):
            continue
        source[rows] = np.maximum(place[rows], place[kept[0]])
        for before in np.flatnonzero(np.diff(kept) > 1):
            gap, left = np.arange(kept[before] + 1, kept[before + 1]), place[kept[before]]
            cut = _place_cut(matrix.counts[rows_of_cells, gap], exposure[gap], depth, copies[:, left : left + 2])
            source[gap[cut:]] += 1
        for tip, inward in (
            (np.arange(rows.start, kept[0]), kept),
            (np.arange(rows.stop - 1, kept[-1], -1), kept[::-1]),
        ):
            if len(tip):
                cut, beyond = _cut_tip(matrix.counts[rows_of_cells, tip], exposure[tip], depth, copies, place[inward])
                source[tip[:cut]] = beyond
    normal = normal_profile(bins, sex) * (chosen.with_y | ~bins.on_chrom("Y"))  # no Y is called without reads
    return Filler(source, normal, Genome(bins.take(used)))
