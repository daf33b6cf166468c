"""Which cells have reads enough and which bins can be trusted."""

from __future__ import annotations

import logging
import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from karyoflow.cells.sample import ratio
from karyoflow.errors import InputError
from karyoflow.model import Array, Bins, CountMatrix
from karyoflow.params.cells import CellParams

log = logging.getLogger(__name__)

_GC_RANGE = (0.1, 0.9)  # the paper's
_FEWEST_READS = 5_000  # about what tells a small chromosome's gain in a mammal
_MAMMAL_BP = 2.4e9  # a shorter genome needs fewer reads, down to one a bin
_SHALLOW_SHARE = 0.1  # of the median cell's reads: below it a library has failed...
_AMPLE_READS_PER_BIN = 10  # ...unless it still has this many
_LEAST_BREADTH = 0.1  # share of the bins that a cell's reads could cover, and must
EMPTY_SHARE = 0.1  # of the typical bin's reads, below which a bin is empty
_GAPPED_CHROMOSOMES = 0.4  # deletions never empty bins on this share of the chromosomes; assembly gaps do
_DELETED_SHARE = 0.025  # a deletion has only stray reads, while repeats keep some of their own
_GAP_MARGIN_BP = 1.3e6  # the repeats beside a gap have too few reads, or far too many
_Y_PRESENT = 0.15  # Y's depth over the autosomes': one copy in a hexaploid
_FEWEST_BINS = 10


@dataclass(frozen=True)
class Selection:
    cells: Array  # (cells,) True for those to call
    bins: Array  # (bins,) True for those to use
    with_y: bool  # whether any cell has a Y
    min_reads: int


def _fewest_reads(reads: Array, bins: Bins, min_reads: int | None) -> int:
    """With which a cell can be called."""
    scaled = max(len(bins), _FEWEST_READS * bins.width_bp.sum() / _MAMMAL_BP)
    limit = float(min_reads or min(scaled, _FEWEST_READS))
    if not (reads >= limit).any():
        raise InputError(
            f"No cell has enough reads to call copy number: the deepest has {int(reads.max(initial=0)):,} in "
            f"{len(bins):,} bins, and {int(limit):,} are needed. Sequence deeper, or lower --min-reads."
        )
    if min_reads is None:
        limit = max(
            limit, min(_SHALLOW_SHARE * float(np.median(reads[reads >= limit])), _AMPLE_READS_PER_BIN * len(bins))
        )
    return math.ceil(limit)


def is_patchy(counts: Array, reads: Array, used: Array) -> Array:
    """(cells,) True where the reads, however many, come from a few loci: a contaminant or a failed amplification."""
    covered = np.array([np.count_nonzero(row[used]) for row in counts])
    return covered < _LEAST_BREADTH * np.minimum(reads, used.sum())


def _known(track: Array | None) -> Array | None:
    """A track that says something: not missing throughout, and not all zero."""
    return track if track is not None and (track > 0).any() else None


def _annotated_bins(bins: Bins, min_mappability: float) -> Array:
    used = ~bins.on_chrom("MT") & (bins.width_bp > 0)
    if bins.usable is not None:
        used &= bins.usable
    if (gc := _known(bins.gc)) is not None:
        used &= (gc >= _GC_RANGE[0]) & (gc <= _GC_RANGE[1])
    if (mappability := _known(bins.mappability)) is not None:
        used &= (mappability > 0) & (mappability >= min_mappability * np.median(mappability[mappability > 0]))
    return used


def _gaps(bins: Bins, pooled: Array, used: Array) -> Array:
    """Bins that are empty in every cell because reads cannot map there, rather than through a shared deletion.

    Good mappability has masked those already. If empty bins still lie on many chromosomes, then a deletion is a run
    that has next to no reads, and is neither a chromosome's end nor its longest, the centromere.
    """
    level = (pooled + 1) / np.median(pooled[used] + 1)
    empty = used & (level < EMPTY_SHARE)
    on_y = used & bins.on_chrom("Y")
    empty &= ~on_y  # Y is judged against itself, as few of the cells may have one
    gaps = on_y & (level < EMPTY_SHARE * np.quantile(level[on_y], 0.75)) if on_y.any() else on_y
    autosomes = [rows for rows in bins.chrom_rows.values() if bins.autosomal[rows.start]]
    by_chance = 1 if bins.mappability is None else 3  # chromosomes with a deletion, in a genome that has few
    gapped = sum(empty[rows].any() for rows in autosomes) > max(_GAPPED_CHROMOSOMES * len(autosomes), by_chance)
    if not gapped:
        return gaps
    margin = max(round(_GAP_MARGIN_BP / np.median(bins.width_bp)), 0)
    for rows in bins.chrom_rows.values():
        near = ndimage.maximum_filter1d(empty[rows], 2 * margin + 1)
        runs = [run for (run,) in ndimage.find_objects(ndimage.label(near)[0])]
        longest = max(runs, key=lambda run: run.stop - run.start, default=None)
        for run in runs:
            at_end = run.start == 0 or run.stop == len(near)
            if at_end or run is longest or np.median(level[rows][run][empty[rows][run]]) > _DELETED_SHARE:
                gaps[rows][run] = True
    return gaps


def has_y(matrix: CountMatrix, called: Array, used: Array) -> bool:
    """Whether Y has reads along its length, in the cells that have most there."""
    on_y, autosomal = matrix.bins.on_chrom("Y") & used, matrix.bins.autosomal & used
    if not on_y.any() or not autosomal.any():
        return bool(on_y.any())
    depth = (matrix.counts.sum(axis=1, where=autosomal) / autosomal.sum())[called]
    counts = matrix.counts[:, on_y][called]
    carriers = ratio(counts.mean(axis=1), depth) > _Y_PRESENT / 2
    # Unmasked, over half of a real Y is unmappable, while a few bins catch reads from X in any female.
    return bool(carriers.any() and np.quantile(counts[carriers].sum(axis=0), 0.75) > _Y_PRESENT * depth[carriers].sum())


def select_bins(matrix: CountMatrix, called: Array, min_mappability: float) -> tuple[Array, bool]:
    """Mask of the bins to use, and whether the sample has a Y. No bin is dropped for having many reads."""
    bins = matrix.bins
    used = _annotated_bins(bins, min_mappability)
    with_y = has_y(matrix, called, used)
    if not with_y:
        used &= ~bins.on_chrom("Y")
    if used.any():
        used &= ~_gaps(bins, matrix.counts.sum(axis=0, where=called[:, None], dtype=np.int64), used)
    if used.sum() < _FEWEST_BINS:
        raise InputError(
            f"Only {used.sum()} of {len(bins):,} bins are usable, and at least {_FEWEST_BINS} are needed. Use smaller "
            "bins, or check the GC, mappability and blacklist that were given."
        )
    log.info("Using %d of %d bins", used.sum(), len(bins))
    return used, with_y


def select(matrix: CountMatrix, params: CellParams) -> Selection:
    reads = matrix.counts.sum(axis=1, dtype=np.int64)
    used, with_y = select_bins(
        matrix, reads >= _fewest_reads(reads, matrix.bins, params.min_reads), params.min_mappability
    )
    reads -= matrix.counts[:, ~used].sum(axis=1, dtype=np.int64)
    reads[is_patchy(matrix.counts, reads, used)] = 0
    limit = _fewest_reads(reads, matrix.bins.take(used), params.min_reads)
    return Selection(reads >= limit, used, with_y, limit)


def normal_profile(bins: Bins, sex: str) -> Array:
    """(bins,) int16 copy numbers of a normal cell."""
    male = int(sex == "male")
    return np.select([bins.on_chrom("X"), bins.on_chrom("Y")], [2 - male, male], 2).astype(np.int16)
