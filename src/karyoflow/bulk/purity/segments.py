"""A tumour's segments as the fit needs them: cut where only the alleles change, and joined where nothing does."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from karyoflow.bulk.purity.alleles import FINE_SHARES, AlleleNoise, group_curves, interpolate, learn_noise
from karyoflow.bulk.purity.kernels import best_path
from karyoflow.bulk.purity.likelihood import Stretches
from karyoflow.bulk.purity.sites import Sites
from karyoflow.bulk.segment.track import Track
from karyoflow.model import Array, Bins

Levels = Callable[[Track, Array], tuple[Array, Array]]  # from edges to the segments' log2 ratios and their errors

MIN_ERROR = 0.001  # in log2; no library is more even
# Up to a few reads in a hundred come from elsewhere, whatever a place's copies, and so flatten the ratios. Depth cannot
# tell them from normal cells, so without alleles this share is taken off.
STRAY_READS = 0.015
LOW_PASS_BIN_BP = 1_000  # captures have narrower markers
MAX_WINDOWS = 30_000  # a genome's sites are pooled in this many, which places a breakpoint within 100 kb
SWITCH_PRICE = 9.0  # log likelihood that a breakpoint must gain from the alleles
LONGEST_CHROM_BP = 100_000_000  # mammals have a longer one
MAX_GAP_BP = 5_000_000  # a marker stands for at most this much of the genome
HOMOZYGOUS_RUN_BP = 3_000_000  # people's runs of homozygosity get rarer by e with each such length
REPETITIVE, REPETITIVE_BP = 0.05, 5_000_000  # the odds that paralogues mislead, which fall beyond this length

MAX_JOINED, MAX_PIECES = 400, 80  # the longest segments that are joined, and the longest pieces that are fitted
MAX_SHORT, SHORT_BP = 15, 3_000_000  # short pieces say little, so only the most precise are fitted
SAME_CHI_SQUARE = 6.0  # between two segments that are taken to be in one state
SAME_RATIO = 0.005  # SD between them, beyond their errors


@dataclass(frozen=True)
class Measured:
    """What depth and alleles say of each segment. The arrays are (segments,), but for the edges and the curves."""

    edges: Array
    level: Array  # log2 ratio
    level_sd: Array
    curves: Array  # as in `Stretches`
    site_variance: float
    sites: Array  # heterozygous ones
    length_bp: Array
    chrom: Array  # ascending numbers
    autosomal: Array
    normal: Array  # copies in normal cells
    low_pass: bool
    alleles: str  # whose heterozygous sites are in the curves: normal, tumour or none
    compared: bool = True  # as in `Stretches`
    response: float = 1.0  # what the level changes by when the DNA doubles

    def with_response(self, response: float) -> Measured:
        return replace(self, response=response)

    @property
    def counted_bp(self) -> Array:
        """Each segment's weight in the genome's averages, which are over the autosomes if there are any."""
        return self.length_bp * (self.autosomal + 1e-9)

    @cached_property
    def mean_level(self) -> float:
        """The level of a segment with as many copies as the ploidy."""
        return self.response * float(np.log2(np.average(2 ** (self.level / self.response), weights=self.counted_bp)))

    @property
    def stray_reads(self) -> float:
        return STRAY_READS if np.isnan(self.site_variance) else 0.0

    def level_at(self, ratio: float) -> float:
        """The log2 ratio that a segment shows if its DNA has this `ratio` to the mean."""
        of_reads = self.stray_reads + (1 - self.stray_reads) * ratio
        return self.mean_level + self.response * float(np.log2(of_reads))

    @cached_property
    def segments(self) -> Stretches:
        of_reads = 2 ** ((self.level - self.mean_level) / self.response)
        ratio = np.maximum(of_reads - self.stray_reads, 0) / (1 - self.stray_reads)
        relative_error = np.log(2) * np.maximum(self.level_sd, MIN_ERROR) / self.response
        return Stretches(
            ratio,
            of_reads * relative_error / (1 - self.stray_reads),
            self.length_bp,
            self.curves,
            self.site_variance,
            usual_error=_median(relative_error, np.diff(self.edges)),
            usual_ratio=_median(ratio, self.counted_bp),
            signal=float(np.sqrt(np.average(np.minimum(ratio - 1, 1) ** 2, weights=self.counted_bp))),
            compared=self.compared,
            low_pass=self.low_pass,
        )

    @cached_property
    def pieces(self) -> Stretches:
        """What purity and ploidy are fitted to."""
        return join_alike(self.segments.take(self.autosomal), self.chrom[self.autosomal])


def _median(values: Array, weights: Array) -> float:
    return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))


def measure(
    bins: Bins, normal_copies: Array, track: Track, edges: Array, levels: Levels, sites: Sites | None
) -> Measured:
    """The arguments are those of `fit_tumour`."""
    curves, site_variance = np.zeros((len(edges) - 1, len(FINE_SHARES))), np.nan
    heterozygous = np.empty(0, dtype=np.int64)
    if sites is not None:
        row, sites = _on_track(sites, bins, normal_copies, track)
    if sites is not None and sites.informative.any():
        noise = learn_noise(sites, np.searchsorted(edges, row, "right") - 1)
        edges, curves = split_by_alleles(track, edges, row, sites, noise)
        curves, site_variance, heterozygous = interpolate(curves), noise.site_variance(sites), row[sites.informative]
    length_bp = lengths_bp(bins, track, edges)
    if sites is not None and not sites.matched:
        curves = allow_for_no_normal(curves, length_bp)

    middle = track.rows[(edges[:-1] + edges[1:]) // 2]
    return Measured(
        edges,
        *levels(track, edges),
        curves,
        site_variance,
        sites=np.diff(np.searchsorted(heterozygous, edges)),
        length_bp=length_bp,
        chrom=np.searchsorted(track.chrom_edges, edges[:-1], "right"),
        autosomal=bins.autosomal[middle],
        normal=normal_copies[middle],
        low_pass=bool(np.quantile(bins.width_bp, 0.05) >= LOW_PASS_BIN_BP),
        alleles="none" if sites is None or np.isnan(site_variance) else "normal" if sites.matched else "tumour",
    )


def _on_track(sites: Sites, bins: Bins, normal_copies: Array, track: Track) -> tuple[Array, Sites]:
    """The sites that can have two alleles, and the row of each in the track: its marker's, or else the next one's."""
    chrom = np.searchsorted(bins.chrom_edges, sites.marker, "right")
    bounds = np.searchsorted(track.rows, bins.chrom_edges)
    first, stop = bounds[chrom - 1], bounds[chrom]
    kept = (stop > first) & (normal_copies[sites.marker] == 2)
    row = np.minimum(np.searchsorted(track.rows, sites.marker), stop - 1)
    return row[kept], replace(sites, marker=sites.marker[kept], ref=sites.ref[kept], alt=sites.alt[kept])


def split_by_alleles(track: Track, edges: Array, row: Array, sites: Sites, noise: AlleleNoise) -> tuple[Array, Array]:
    """The `edges` and those where the minor share changes, and the curves (segments, SHARES) between them.

    `row` (sites,) is each site's place in the track.
    """
    every = -(-len(sites) // MAX_WINDOWS)
    cuts = np.union1d(row[::every], edges)
    site_edges = np.searchsorted(row, cuts)
    windows = group_curves(sites.ref, sites.alt, site_edges, noise)
    is_edge = np.isin(cuts[:-1], edges)
    path = best_path(windows, np.where(is_edge, 0.0, SWITCH_PRICE))
    opens = np.flatnonzero(is_edge | (np.diff(path, prepend=0) != 0))
    found = np.r_[cuts[opens], edges[-1]]
    for place in np.flatnonzero(~is_edge[opens]):
        last_site = row[max(site_edges[opens[place]] - 1, 0)]
        found[place] = _best_cut(track, found[place - 1], last_site + 1, found[place], found[place + 1])
    return found, np.add.reduceat(windows, opens)


def _best_cut(track: Track, first: int, low: int, high: int, stop: int) -> int:
    """The expected cut of the rows first:stop by their depth, given that the alleles put it from `low` to `high`."""
    low = min(max(low, first + 1), high)
    weights = track.sd[first:stop] ** -2
    values = track.values[first:stop] - np.average(track.values[first:stop], weights=weights)
    cuts = np.arange(low, high + 1)
    left, rise = np.cumsum(weights)[cuts - first - 1], np.cumsum(values * weights)[cuts - first - 1]
    chi_square = rise**2 / (left * (1 - left / weights.sum()))
    chance = np.cumsum(np.exp((chi_square - chi_square.max()) / 2))
    return int(cuts[np.searchsorted(chance, chance[-1] / 2)])


def allow_for_no_normal(curves: Array, length_bp: Array) -> Array:
    """Whatever its state, a stretch may have had one allele from birth, or be so repetitive that its sites mislead."""
    log_chance = np.logaddexp(-length_bp / HOMOZYGOUS_RUN_BP, np.log(0.001))
    homozygous = curves[:, 0] + log_chance
    repetitive = curves.max(axis=1) + np.log(REPETITIVE / (1 + (length_bp / REPETITIVE_BP) ** 3))
    return np.logaddexp(curves, np.logaddexp(homozygous, repetitive)[:, None])


def lengths_bp(bins: Bins, track: Track, edges: Array) -> Array:
    """(segments,) how much of the genome each stands for. A small genome is scaled up, as the priors are for ours."""
    start, end = bins.start[track.rows], bins.end[track.rows]
    reach = np.clip(np.diff(start, append=0), 0, MAX_GAP_BP)
    last = track.chrom_edges[1:] - 1
    reach[last] = (end - start)[last]
    return np.maximum(np.add.reduceat(reach, edges[:-1]), 1) * max(LONGEST_CHROM_BP / bins.end.max(), 1.0)


def join_alike(segments: Stretches, chrom: Array) -> Stretches:
    """The pieces that are fitted. Segments of one chromosome that agree share their history, and count once."""
    ratio, variance = segments.ratio.copy(), segments.error**2
    length_bp, curves = segments.length_bp.copy(), segments.curves.copy()
    pieces: dict[int, list[int]] = {}
    for row in np.argsort(-length_bp, kind="stable")[:MAX_JOINED]:
        others = pieces.setdefault(chrom[row], [])
        of_depth = (ratio[others] - ratio[row]) ** 2 / (variance[others] + variance[row] + SAME_RATIO**2)
        of_alleles = curves[others].max(axis=1) + curves[row].max() - (curves[others] + curves[row]).max(axis=1)
        chi_square = of_depth + 2 * of_alleles
        if not others or chi_square.min() > SAME_CHI_SQUARE:
            others.append(row)
            continue
        piece = others[chi_square.argmin()]
        share = variance[piece] / (variance[piece] + variance[row])
        ratio[piece] += share * (ratio[row] - ratio[piece])
        variance[piece] *= 1 - share
        length_bp[piece] += length_bp[row]
        curves[piece] += curves[row]
    rows = np.concatenate(list(pieces.values()))
    joined = replace(segments, ratio=ratio, error=np.sqrt(variance), length_bp=length_bp, curves=curves)
    short = rows[length_bp[rows] < SHORT_BP]
    rows = np.setdiff1d(rows, short[np.argsort(variance[short], kind="stable")[MAX_SHORT:]])
    return joined.take(rows[np.argsort(-length_bp[rows], kind="stable")[:MAX_PIECES]])
