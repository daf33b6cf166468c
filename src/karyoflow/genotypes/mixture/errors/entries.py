"""The observations, held sparsely. Those that say the same of one site share a pattern, and are reckoned with once."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from scipy.sparse import csr_array, hstack

from karyoflow.genotypes.result import MISSING, GenotypeMatrix, Loci
from karyoflow.model import Array

Matrix: TypeAlias = Array | csr_array

MOST_READS = 32  # deeper counts are scaled down: by then amplification, not sampling, limits what they say
MOST_PHRED = 60
FIRST_READS = 3  # codes below this are hard calls; from here they are reads, as (depth, alternate)
FIRST_PHRED = FIRST_READS + (MOST_READS + 1) ** 2  # and from here, three likelihoods
_CODES = FIRST_PHRED + (MOST_PHRED + 1) ** 3
# Sites on one amplicon drop out together, and to a lesser degree so do those on one fragment of DNA. In Tapestri data
# that is strong at 6 kb and faint at 30 kb. Neighbours that turn out not to drop together are not tied.
_NEIGHBOURS_BP = (300, 40_000)
# What a leader shows is its follower's context: a call; the same from a few reads; or its share of alternate reads.
_FEW_READS, FIRST_SHARE = 6, 6
SHARE_EDGES = np.array([0, 0.015, 0.05, 0.12, 0.25, 0.4, 0.6, 0.75, 0.88, 0.95, 0.985, 1])
CALL_OF_CONTEXT = np.r_[0, 1, 2, 0, 1, 2, np.digitize(SHARE_EDGES[:-1], [0.1, 0.85])]
CONTEXTS = len(CALL_OF_CONTEXT)
# Many cells at few sites come from droplets, in which a panel is amplified straight from each cell.
_PANEL_CELLS, _PANEL_SITES = 500, 500
_DENSE = 0.15  # share of entries from which dense products are the quicker


@dataclass(frozen=True)
class Patterns:
    """Sorted by site."""

    site: Array  # (patterns,)
    code: Array  # (patterns,) index into `Entries.codes`
    context: Array  # (patterns,) what the site's leader shows in the same cell; MISSING if nothing


class Entries:
    """Cell i has entries `starts[i]` to `starts[i + 1]`, each with its `site` and `pattern`.

    A site's `leader` is a neighbour, mutated in at least as many cells, that may share its amplicon; or -1.
    """

    def __init__(self, matrix: GenotypeMatrix) -> None:
        self.cells, self.sites = matrix.calls.shape
        flat = np.flatnonzero(matrix.covered())
        self.starts = np.searchsorted(flat, np.arange(self.cells + 1) * self.sites)
        cell, site = np.divmod(flat, self.sites)
        self.germline = matrix.germline()
        self.site = site.astype(np.int32)
        code, call = _encode(matrix, cell, site)
        self.codes, code = _compact(code, _CODES)
        self.is_hard = bool(self.codes.max() < FIRST_READS)
        self.is_binary = bool(self.codes.max() < 2)
        self.is_panel = self.cells >= _PANEL_CELLS and self.sites <= _PANEL_SITES
        covered = np.bincount(site, minlength=self.sites)
        self.coverage = covered / covered.max()  # (sites,) as a share of the best site's

        self.leader = _leaders(matrix.loci, np.bincount(site, (call >= 0) & (CALL_OF_CONTEXT[call] > 0), self.sites))
        self.followers = np.flatnonzero(self.leader >= 0)
        context = np.zeros(len(flat), np.int8)
        following = np.flatnonzero(self.leader[site] >= 0)
        wanted = cell[following] * self.sites + self.leader[site[following]]
        found = np.searchsorted(flat, wanted).clip(max=len(flat) - 1)
        context[following] = np.where(flat[found] == wanted, call[found], MISSING) - MISSING

        shape = (self.sites, CONTEXTS + 1, len(self.codes))
        keys, self.pattern = _compact((site * shape[1] + context) * len(self.codes) + code, int(np.prod(shape)))
        of_site, of_context, of_code = np.unravel_index(keys, shape)
        self.patterns = Patterns(of_site, of_code, of_context + MISSING)

    def by_site(self, values: Array) -> Array:
        """(sites,) sums of values by pattern."""
        return np.bincount(self.patterns.site, values, self.sites)

    def spread(self, layers: Array | list[Array], last: Array | None = None) -> Matrix:
        """(cells, columns): a column for each site in each of `layers` (entries,), then one for each follower."""
        if len(self.site) <= _DENSE * self.cells * self.sites:
            blocks = [self._sparse(layer) for layer in layers]
            blocks += [] if last is None else [self._sparse(last)[:, self.followers]]
            return blocks[0] if len(blocks) == 1 else csr_array(hstack(blocks, format="csr"))
        dense = [self._sparse(layer).toarray() for layer in layers]
        dense += [] if last is None else [self._sparse(last)[:, self.followers].toarray()]
        return dense[0] if len(dense) == 1 else np.hstack(dense)

    def _sparse(self, values: Array) -> csr_array:
        return csr_array((values, self.site, self.starts.astype(np.int32)), (self.cells, self.sites))


def _encode(matrix: GenotypeMatrix, cell: Array, site: Array) -> tuple[Array, Array]:
    """Each entry's code, from the best that it has, and the context that it gives a follower."""
    call = matrix.calls[cell, site]
    code = call.astype(np.int32)
    if matrix.phred is not None:
        phred = matrix.phred[cell, site].clip(max=MOST_PHRED)
        given = np.flatnonzero(phred.any(axis=1))
        code[given] = FIRST_PHRED + np.ravel_multi_index(phred[given].T, (MOST_PHRED + 1,) * 3)
    if matrix.reads is not None:
        ref, alt = matrix.reads[cell, site].T.astype(np.int32)
        given = np.flatnonzero(ref + alt)
        ref, alt = ref[given], alt[given]
        depth = np.minimum(ref + alt, MOST_READS)
        code[given] = FIRST_READS + depth * (MOST_READS + 1) + np.rint(alt * depth / (ref + alt)).astype(np.int32)
        by_share = FIRST_SHARE + np.digitize(alt / (ref + alt), SHARE_EDGES[1:-1])
        call[given] = np.where(depth >= _FEW_READS, by_share, 3 + (alt > 0) + (ref == 0))
    return code, call


def _compact(keys: Array, bound: int) -> tuple[Array, Array]:
    """The distinct keys, which are below `bound`, and each key's place among them."""
    if bound > 10 * len(keys) + _CODES:
        distinct, place = np.unique(keys, return_inverse=True)
        return distinct, place.astype(np.int32)
    present = np.zeros(bound, bool)
    present[keys] = True
    return np.flatnonzero(present), (np.cumsum(present, dtype=np.int32) - 1)[keys]


def _leaders(loci: Loci | None, carriers: Array) -> Array:
    """Each site follows its neighbour with the most carriers, which shows dropout in the most cells."""
    leader = np.full(len(carriers), -1)
    if loci is None:
        return leader
    chrom = np.unique(loci.chrom.astype(str), return_inverse=True)[1]
    known = np.flatnonzero(loci.pos > 0)
    place = (chrom * (loci.pos.max() + max(_NEIGHBOURS_BP) + 1) + loci.pos)[known]
    known, place = known[np.argsort(place, kind="stable")], np.sort(place)
    rank = np.argsort(np.argsort(-carriers[known], kind="stable"))
    for reach in _NEIGHBOURS_BP:
        first, last = np.searchsorted(place, place - reach), np.searchsorted(place, place + reach, side="right")
        for own in np.flatnonzero((last - first > 1) & (leader[known] < 0)):
            best = first[own] + rank[first[own] : last[own]].argmin()
            leader[known[own]] = known[best] if best != own else -1
    return leader
