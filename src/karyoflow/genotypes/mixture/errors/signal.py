"""From what was amplified to what was seen: the likelihood of reads, a caller's likelihoods or a call.

Amplification has five outcomes. Each gives the share of alternate reads a beta distribution:

    REF_ONLY    mean e, the site's error       ALT_ONLY    its mirror image
    STRAY_ALT   a minority, from an early      STRAY_REF   its mirror image
                error or another cell's DNA
    BOTH        mean b, the site's allelic bias, and a concentration that measures its imbalance

Each site's values are summed out on a grid, under a prior that all the sites teach.
"""

from __future__ import annotations

from copy import copy
from itertools import product

import numpy as np
from scipy.sparse import csr_array, hstack
from scipy.special import betaln, expit, gammaln, logit, rel_entr, softmax

from karyoflow.genotypes.mixture.errors.entries import (
    CALL_OF_CONTEXT,
    FIRST_PHRED,
    FIRST_READS,
    FIRST_SHARE,
    MOST_PHRED,
    MOST_READS,
    SHARE_EDGES,
    Entries,
)
from karyoflow.model import Array
from karyoflow.numerics.parallel import chunks

REF_ONLY, STRAY_ALT, BOTH, STRAY_REF, ALT_ONLY = range(5)
_GENOTYPE_OF_OUTCOME = [0, 1, 1, 1, 2]  # the call that a caller would make of each
_STRAY = (1.0, 3.0)  # an error in the first copies takes a quarter or so of the reads
_ERRORS, _ERROR_SHAPES = np.geomspace(2e-4, 0.2, 12), (1.5, 30.0)
_USUAL_ERROR, _ERROR_SD = 0.005, 1.5  # of its logarithm
_BIASES = expit([-1.8, -1.2, -0.7, -0.35, -0.15, 0, 0.15, 0.35, 0.7, 1.2, 1.8])
_BIAS_SCALE = 0.15  # of its log odds. Most sites are even, but long insertions and paralogues are far from it
_CONCENTRATIONS = (1.4, 2.5, 4, 7, 12, 20, 40, 150)
_RICH_CELLS, _ANCHOR_CELLS, _MIXTURE_STEPS = 200, 2.0, 25
_SAME_READS = 50.0  # concentration of a site's share around its leader's
_TWO_CELLS = 30.0  # the highest concentration in a doublet, whose cells do not amplify alike
_PRIOR_SITES = 5.0  # sites' worth of the starting priors
_LEAST = 1e-20  # likelihood
_BLOCK_VALUES = 2_000_000


class _Grid:
    """Beta distributions for an outcome, and each site's `weights` (sites, grid) on them.

    The sites teach the prior of each `group` of the grid, but not the prior within a group.
    """

    def __init__(self, shapes: Array, log_prior: Array, group: Array, sites: int, hits: Array, misses: Array) -> None:
        self.shapes, self._base = shapes, softmax(log_prior)
        self.log_table = _log_beta_binomial(hits, misses, *shapes.T).clip(np.log(_LEAST))  # (codes, grid)
        self._group = np.unique(group, return_inverse=True)[1]
        self.prior, self.cost = self._base, 0.0
        self.weights = np.tile(self.prior.astype(np.float32), (sites, 1))

    def update(self, counts: csr_array) -> None:
        """`counts` is (sites, codes)."""
        log_likelihood = counts @ self.log_table
        for _ in range(2):
            weights = softmax(log_likelihood + np.log(self.prior, dtype=np.float32), axis=1)
            taught = np.bincount(self._group, weights.sum(axis=0) + _PRIOR_SITES * self._base)
            scale = taught / taught.sum() / np.bincount(self._group, self._base)
            self.prior = self._base * scale[self._group]
        # With many cells, no one beta fits, and clones would be invented to mend the shape. So fit a mixture.
        rich = np.flatnonzero(counts.sum(axis=1) > _RICH_CELLS)
        if len(rich):
            anchor = _ANCHOR_CELLS * (weights[rich] + self._base.astype(np.float32)) / 2
            mixed = (self.weights[rich] * _RICH_CELLS + anchor) / (_RICH_CELLS + _ANCHOR_CELLS)
            seen, table = counts[rich].toarray(), np.exp(self.log_table)
            for _ in range(_MIXTURE_STEPS):
                mixed = mixed * ((seen / (mixed @ table.T)) @ table) + anchor
                mixed /= mixed.sum(axis=1, keepdims=True)
            weights[rich] = mixed
        self.cost = float(rel_entr(weights, self.prior).sum())
        self.weights = weights * (weights > 1e-6)  # products with less are subnormal, and slow


class Signal:
    """`likelihood` (patterns, 5) of each outcome, up to a constant for each pattern."""

    def __init__(self, entries: Entries) -> None:
        self._entries = entries
        codes, patterns = entries.codes, entries.patterns
        self.likelihood = _fixed_likelihoods(codes)[patterns.code]
        is_reads = (codes >= FIRST_READS) & (codes < FIRST_PHRED)
        self._rows = np.flatnonzero(is_reads[patterns.code])
        self._site, self._code = patterns.site[self._rows], (np.cumsum(is_reads) - 1)[patterns.code[self._rows]]
        self.has_reads = bool(len(self._rows))
        if not self.has_reads:
            return
        depth, alt = np.divmod(codes[is_reads] - FIRST_READS, MOST_READS + 1)
        ref = depth - alt
        error, shape = np.array(list(product(_ERRORS, _ERROR_SHAPES))).T
        log_prior = -0.5 * (np.log(error / _USUAL_ERROR) / _ERROR_SD) ** 2
        self._error = _Grid(
            np.c_[shape, shape * (1 - error) / error],
            log_prior,
            np.arange(len(error)),
            entries.sites,
            np.r_[alt, ref],
            np.r_[ref, alt],
        )
        bias, concentration = np.array(list(product(_BIASES, _CONCENTRATIONS))).T
        shapes = np.c_[bias, 1 - bias] * concentration[:, None]
        apart = shapes.min(axis=1) >= np.where(bias == 0.5, 0, 1)  # or it could pass for one allele alone
        self._both = _Grid(
            shapes[apart], -np.abs(logit(bias[apart])) / _BIAS_SCALE, concentration[apart], entries.sites, alt, ref
        )
        self._doublet_tables = [
            _log_beta_binomial(alt, ref, *_of_two_cells(self._both.shapes, alleles).T).clip(np.log(_LEAST))
            for alleles in ((1, 2, 3) if entries.is_panel else ())
        ]
        share = (SHARE_EDGES[1:] + SHARE_EDGES[:-1]) / 2
        self._at_share = np.exp(_log_beta_binomial(alt, ref, _SAME_READS * share, _SAME_READS * (1 - share)))
        for outcome, counts in ((STRAY_ALT, (alt, ref)), (STRAY_REF, (ref, alt))):
            self.likelihood[self._rows, outcome] = np.exp(_log_beta_binomial(*counts, *_STRAY))[self._code, 0]
        self._fill(self.likelihood, self._error.weights)

    @property
    def cost(self) -> float:
        """The nats that the sites' own values cost."""
        return self._error.cost + self._both.cost if self.has_reads else 0.0

    def copy(self) -> Signal:
        other = copy(self)
        if self.has_reads:
            other.likelihood, other._error, other._both = self.likelihood.copy(), copy(self._error), copy(self._both)
        return other

    def fit(self, outcomes: Array) -> None:
        """Learn each site's error, bias and imbalance from the expected counts of `outcomes` (patterns, 5)."""
        if not self.has_reads:
            return

        def counts(outcome: int) -> csr_array:
            shape = (self._entries.sites, len(self._both.log_table))
            return csr_array((outcomes[self._rows, outcome].astype(np.float32), (self._site, self._code)), shape)

        self._error.update(csr_array(hstack([counts(REF_ONLY), counts(ALT_ONLY)])))
        self._both.update(counts(BOTH))
        self._fill(self.likelihood, self._error.weights)

    def plain(self) -> Array:
        """The likelihoods if no site's error were above the usual, as it is when it has absorbed a clone."""
        if not self.has_reads:
            return self.likelihood
        weights, errors = self._error.weights, self.errors()
        usual = errors <= np.median(errors)
        likelihood = self.likelihood.copy()
        self._fill(likelihood, np.where(usual[:, None], weights, weights[usual].mean(axis=0)))
        return likelihood

    def repeats(self, likelihood: Array) -> Array:
        """(2, patterns) the likelihood if a site repeats what its leader shows, and if it mirrors that."""
        context = self._entries.patterns.context
        outcome = np.array([REF_ONLY, BOTH, ALT_ONLY])[[CALL_OF_CONTEXT[context], 2 - CALL_OF_CONTEXT[context]]]
        repeats = likelihood[np.arange(len(context)), outcome]
        if self.has_reads:  # on one amplicon, they are the same reads
            known = np.flatnonzero(context[self._rows] >= FIRST_SHARE)
            rows, code = self._rows[known], self._code[known]
            share = context[rows] - FIRST_SHARE
            repeats[:, rows] = self._at_share[code, share], self._at_share[code, -1 - share]
        return repeats

    def in_doublets(self) -> Array:
        """(3, patterns) the likelihood of BOTH when one, two or three of four alleles are the alternate."""
        likelihoods = np.tile(self.likelihood[:, BOTH], (3, 1))
        if self.has_reads:
            for likelihood, log_table in zip(likelihoods, self._doublet_tables, strict=True):
                self._mix(likelihood, self._both.weights, log_table)
        return likelihoods

    def errors(self) -> Array:
        """(sites,) the share of reads that show the wrong allele."""
        return self._error.weights @ (self._error.shapes[:, 0] / self._error.shapes.sum(axis=1))

    def biases(self) -> Array | None:
        """(sites,) the mean share of alternate reads when both alleles are amplified."""
        if not self.has_reads:
            return None
        return self._both.weights @ (self._both.shapes[:, 0] / self._both.shapes.sum(axis=1))

    def imbalances(self) -> Array:
        """(sites,) the standard deviation of that share between cells."""
        first, second = self._both.shapes.T
        total = first + second
        return self._both.weights @ np.sqrt(first * second / (total**2 * (total + 1)))

    def _fill(self, likelihood: Array, error_weights: Array) -> None:
        direct, mirrored = np.split(self._error.log_table, 2)
        self._mix(likelihood[:, REF_ONLY], error_weights, direct)
        self._mix(likelihood[:, ALT_ONLY], error_weights, mirrored)
        self._mix(likelihood[:, BOTH], self._both.weights, self._both.log_table)

    def _mix(self, likelihood: Array, weights: Array, log_table: Array) -> None:
        """Set `likelihood` (patterns,), where there are reads, to the mean of a grid's under the sites' weights."""
        table = np.exp(log_table.T)
        for sites in chunks(len(weights), max(_BLOCK_VALUES // len(log_table), 1)):
            rows = slice(*np.searchsorted(self._site, [sites.start, sites.stop]))
            by_code = weights[sites] @ table
            likelihood[self._rows[rows]] = by_code[self._site[rows] - sites.start, self._code[rows]]


def _of_two_cells(shapes: Array, alternates: int) -> Array:
    """The beta shapes (grid, 2) of four alleles, from those of two. Each allele adds its own shape."""
    summed = shapes * [alternates, 4 - alternates]
    concentration = summed.sum(axis=1, keepdims=True)
    return summed * _TWO_CELLS / (_TWO_CELLS + concentration)


def _fixed_likelihoods(codes: Array) -> Array:
    """(codes, 5) for hard calls and a caller's likelihoods, which have nothing to learn."""
    by_genotype = np.ones((len(codes), 3))
    hard, phred = codes < FIRST_READS, codes >= FIRST_PHRED
    by_genotype[hard] = np.eye(3)[codes[hard]]
    by_genotype[phred] = 10 ** (-np.array(np.unravel_index(codes[phred] - FIRST_PHRED, (MOST_PHRED + 1,) * 3)).T / 10)
    return by_genotype[:, _GENOTYPE_OF_OUTCOME]


def _log_beta_binomial(hits: Array, misses: Array, first: Array | float, second: Array | float) -> Array:
    """(counts, shapes) float32."""
    hits, misses = hits[:, None], misses[:, None]
    ways = gammaln(hits + misses + 1) - gammaln(hits + 1) - gammaln(misses + 1)
    return (ways + betaln(hits + first, misses + second) - betaln(first, second)).astype(np.float32)
