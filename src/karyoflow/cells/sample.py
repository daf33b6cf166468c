"""The cells and bins that take part in calling, and the windows over which noise and shape are judged."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import TypeGuard, TypeVar

import numpy as np

from karyoflow.model import Array, Bins
from karyoflow.numerics.hmm import BACKGROUND
from karyoflow.numerics.jit import kernel
from karyoflow.numerics.parallel import chunks, map_threads

R = TypeVar("R")

_WINDOWS = 550  # about 5 Mb each in a human genome: longer than most waves of bias, shorter than most events
_WINDOWS_PER_STRETCH = 4
_NOISE_LENGTHS_BP = np.array([1.5e6, 15e6, 300e6])  # waves of amplification and replication; part of an arm; wobble
_NOISE_LENGTHS_BINS = np.array([1, 4, 16])  # at least, or large bins could not tell the scales apart
_SPECK_BP, _SPECK_BINS = 2.4e6, (2, 10)  # a difference under this length does not set groups apart
_REPLICATION_BP = 3e6  # larger bins average over replication domains
_SHORT_BP = 5e6  # germline variants and mapping artefacts are shorter than this...
_SHORT_UNTRACKED_BP = 15e6  # ...or this, where GC or mappability is not known
_ENTRIES_AT_ONCE = 250_000  # keeps a block's temporaries in the CPU's cache


def dosage(copies: Array) -> Array:
    """Copy numbers as multipliers of the depth per copy."""
    return np.maximum(copies, np.float32(BACKGROUND), dtype=np.float32)


def spaced(cells: Array, most: int) -> Array:
    """At most `most` of `cells`, evenly spread."""
    return cells if len(cells) <= most else cells[np.arange(most) * len(cells) // most]


def varies(track: Array | None) -> TypeGuard[Array]:
    return track is not None and bool(np.isfinite(track).all() and np.ptp(track) > 1e-6)


def sum_runs(values: Array, edges: Array) -> Array:
    """(..., runs) sums of `values` (..., bins) between edges, which rise from 0 to the number of bins."""
    if values.ndim == 2 and values.dtype == np.float32:  # a block of cells: numpy's sum would hold up other threads
        return _sum_rows(np.ascontiguousarray(values), edges)
    return np.add.reduceat(values, edges[:-1], axis=-1)


@kernel
def _sum_rows(values: Array, edges: Array) -> Array:
    sums = np.empty((len(values), len(edges) - 1), np.float32)
    for row in range(len(values)):
        for run in range(len(edges) - 1):
            total = 0.0
            for value in values[row, edges[run] : edges[run + 1]]:
                total += value
            sums[row, run] = total
    return sums


def spread_runs(values: Array, edges: Array) -> Array:
    """(..., bins) from one value a run."""
    return np.repeat(values, np.diff(edges), axis=-1)


def ratio(top: Array, bottom: Array, default: float = 0.0) -> Array:
    """`top / bottom`, or `default` where `bottom` is not positive."""
    shape, dtype = np.broadcast_shapes(np.shape(top), np.shape(bottom)), np.result_type(top, bottom, np.float32)
    return np.divide(top, bottom, out=np.full(shape, default, dtype), where=bottom > 0)


def opened(mask: Array, least: int) -> Array:
    """`mask` (..., bins) without its runs of fewer than `least` bins."""
    length = mask.shape[-1] - least + 1
    starts = np.logical_and.reduce([mask[..., shift : shift + length] for shift in range(least)])
    kept = np.zeros_like(mask)
    for shift in range(least):
        kept[..., shift : shift + length] |= starts
    return kept


@dataclass(frozen=True)
class Genome:
    """The unmasked bins."""

    bins: Bins

    def __len__(self) -> int:
        return len(self.bins)

    @property
    def edges(self) -> Array:
        return self.bins.chrom_edges

    @cached_property
    def has_gc(self) -> bool:
        return varies(self.bins.gc)

    @cached_property
    def spacing_bp(self) -> float:
        """The mean distance between bins, which in a panel is far more than their width."""
        edges = self.bins.chrom_edges
        return float((self.bins.end[edges[1:] - 1] - self.bins.start[edges[:-1]]).sum() / len(self.bins))

    @property
    def coarse(self) -> bool:
        """Whether the bins are too large to show waves of replication."""
        return self.spacing_bp > _REPLICATION_BP

    @cached_property
    def window_bins(self) -> int:
        return max(len(self) // _WINDOWS, 1)

    @cached_property
    def short_bins(self) -> float:
        """The most bins that an artefact can touch."""
        tracked = self.has_gc and self.bins.mappability is not None
        return max((_SHORT_BP if tracked else _SHORT_UNTRACKED_BP) / self.spacing_bp + 1, 2)

    @cached_property
    def noise_lengths(self) -> Array:
        """(3,) in bins, the distances over which the three kinds of correlated noise are forgotten."""
        return np.maximum(_NOISE_LENGTHS_BP / self.spacing_bp, _NOISE_LENGTHS_BINS)

    @cached_property
    def decay(self) -> Array:
        return np.exp(-1 / self.noise_lengths).astype(np.float32)

    @cached_property
    def windows(self) -> Array:
        """Edges that cut each chromosome into near-equal windows."""
        cuts = [np.linspace(a, b, max((b - a) // self.window_bins, 1) + 1) for a, b in pairwise(self.edges)]
        return np.unique(np.concatenate(cuts).round().astype(np.int64))

    @cached_property
    def stretches(self) -> Array:
        """Edges of a few windows each, about 20 Mb in a human genome."""
        return np.union1d(self.windows[::_WINDOWS_PER_STRETCH], self.edges)

    @cached_property
    def share(self) -> Array:
        """(bins,) each bin's share of the autosomes' length, so that `profile @ share` is ploidy."""
        width = self.bins.width_bp * (self.bins.autosomal if self.bins.autosomal.any() else 1)
        return (width / width.sum()).astype(np.float32)

    def steps(self, profiles: Array) -> Array:
        """(..., bins) True where a bin's value differs from that of the bin before it on its chromosome."""
        found = np.zeros(profiles.shape, dtype=bool)
        found[..., 1:] = profiles[..., 1:] != profiles[..., :-1]
        found[..., self.edges[:-1]] = False
        return found

    def any_steps(self, profiles: Array) -> Array:
        """(bins,) True where any of `profiles` (rows, bins) steps."""
        return np.logical_or.reduce(self.steps(profiles), axis=0)

    def runs(self, profile: Array) -> Array:
        """The edges of a profile's segments."""
        return np.union1d(np.flatnonzero(self.steps(profile)), self.edges)

    def on_both_haplotypes(self, mask: Array) -> Array:
        """A mask of a profile's entries, widened to all entries of the same bins."""
        by_haplotype = mask.reshape(-1, len(self.bins))
        return np.tile(by_haplotype.any(axis=0), len(by_haplotype))

    def without_specks(self, differences: Array) -> Array:
        """`differences` (..., bins) between profiles, less the shortest: a misplaced edge, or an artefact."""
        least = int(np.clip(round(_SPECK_BP / self.spacing_bp), *_SPECK_BINS))
        return differences * opened(differences != 0, least)

    def events(self, differences: Array) -> Array:
        """(...) gains and losses that make up `differences` (..., bins): half their ends. Specks do not count."""
        differences = self.without_specks(differences)
        ends = np.r_[self.edges[:-1], self.edges[1:] - 1]
        return (np.count_nonzero(self.steps(differences), axis=-1) + (differences[..., ends] != 0).sum(axis=-1)) / 2


class Haplotypes(Genome):
    """A genome twice over, for profiles that hold haplotype a and then haplotype b."""

    def __len__(self) -> int:
        return 2 * len(self.bins)

    @property
    def edges(self) -> Array:
        return np.r_[self.bins.chrom_edges[:-1], self.bins.chrom_edges + len(self.bins)]

    @cached_property
    def share(self) -> Array:
        return np.tile(Genome(self.bins).share, 2) / 2


@dataclass(frozen=True)
class Sample:
    genome: Genome
    stored: Array  # (cells, bins) reads, in the smallest type that holds them
    library: Array  # (cells,) numbered from 0
    threads: int = 1

    def __len__(self) -> int:
        return len(self.stored)

    def counts(self, cells: Array) -> Array:
        return self.stored[cells].astype(np.float32)

    @cached_property
    def reads(self) -> Array:
        return self.stored.sum(axis=1, dtype=np.float64)

    @cached_property
    def libraries(self) -> int:
        return int(self.library.max()) + 1

    def each(self, function: Callable[[Array], R], cells: Array) -> list[R]:
        """`function` of each block of `cells`. The blocks do not depend on the thread count."""
        blocks = chunks(len(cells), max(_ENTRIES_AT_ONCE // len(self.genome), 4))
        return map_threads(function, [cells[block] for block in blocks], self.threads)

    def stack(self, function: Callable[[Array], Array], cells: Array) -> Array:
        return np.concatenate(self.each(function, cells))
