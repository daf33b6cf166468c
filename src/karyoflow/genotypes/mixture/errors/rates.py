"""Rates that vary by site or by cell, as far as the data show that they do.

A site's rate has a beta prior. That prior's mean and strength are learnt too, but have priors of their own, which
prevail in a panel of a few sites. There, nothing else tells a subclone from one site's errors.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import betaln, expit, logit

from karyoflow.genotypes.mixture.counts import Beta, beta_cost, beta_evidence, beta_mean
from karyoflow.model import Array

_LEAST_RATE = 1e-5
# Errors do not gather in one clone. So calling a site an artefact costs more than one clone does, and less than two.
ARTEFACT_NATS = 22.0
# But a germline allele may have a second variant under its primer, so that it drops out far more than the other.
_GERMLINE_NATS = 1.0
_EVEN_READS_NATS = 8.0  # reads show the bias that would tilt a site's dropout, so there is less excuse for one
_SAMPLED_SITES = 400  # enough to learn two numbers from
_GRID, _ZOOMS = np.linspace(-1, 1, 5), 4
_WIDEST_MEAN, _WIDEST_SPREAD = 2.0, 4.0  # log odds around the pooled rate, and log of the shape below its highest
_EVEN_BIAS, _BIAS_TO_DIRECTION = 0.2, 2.5  # in log odds; the second is from sites such as FLT3-ITD
_LEAST_CELL_ERRORS = 1.0  # what the sites' rates always count for, in a cell's own
_STRENGTHS = np.array([1e4, 64, 16, 8, 4, 2, 1])  # times that
_SAMPLED_CELLS = 3000


@dataclass(frozen=True)
class Artefact:
    """A site whose rate is unlike the others'. The prior on it is exp(-nats) * rate ** a * (1 - rate) ** b."""

    nats: Array | float
    taper: Beta  # a and b

    def scaled(self, factor: Array) -> Artefact:
        return Artefact(self.nats * factor, (self.taper[0] * factor, self.taper[1] * factor))


# An error that takes nearly every call is better called a genotype.
_OF_ERRORS = Artefact(ARTEFACT_NATS - 2, (0.0, 5.0))
_OF_DIRECTION = Artefact(ARTEFACT_NATS - 5, (3.0, 3.0))


@dataclass(frozen=True)
class Belief:
    """What is expected of a kind of rate before the data. Sites' rates have a CV of about 1 / sqrt(shape)."""

    mean: tuple[float, float]  # beta prior on the mean over sites
    shape: float  # the highest shape, which is also the likeliest, so that one odd site can still get its own rate
    shape_sd: float  # of its logarithm, downwards
    artefact: Artefact = _OF_ERRORS
    most_nats: float = np.inf  # what the mean can cost: the price of a library that is not of the usual kind


# About 1%, and alike at all sites.
FALSE_POSITIVE = Belief((1.5, 148.5), 10.0, 0.5)
# Tapestri's are about 0.1% at the median site, and under 1.5% at all but the artefacts.
PANEL_FALSE_POSITIVE = Belief((6.0, 1994.0), 10.0, 0.5, most_nats=40.0)
# Tapestri's amplicons lose an allele in 4% to 70% of the cells.
DROPOUT = Belief((2.0, 8.0), 10.0, 0.6)
PANEL_DROPOUT = Belief((6.0, 30.0), 10.0, 0.6, most_nats=40.0)
# The share of dropouts that leave the alternate allele. Real sites stay within about 0.2 of even, in log odds.
DIRECTION = Belief((100.0, 100.0), 60.0, 0.15, _OF_DIRECTION)


@dataclass(frozen=True)
class Rate:
    site: Array  # (sites,)
    prior: Beta  # the beta prior on that, for all sites or for each
    overall: float
    surprise: float  # minus the log prior of `prior`, up to a constant
    artefact: Artefact

    def capped(self) -> Rate:
        """With no site above the usual."""
        return replace(self, site=self.site.clip(max=min(self.overall, np.quantile(self.site, 0.4, method="lower"))))

    def cost(self, hits: Array, misses: Array) -> float:
        """What a likelihood taken at the sites' rates overstates the evidence by."""
        at_rates = hits @ np.log(self.site) + misses @ np.log1p(-self.site)
        return float(at_rates - np.logaddexp(*_evidences(hits, misses, self.prior, self.artefact)).sum())

    def given(self, hits: Array, misses: Array) -> Rate:
        """With each site's posterior mean."""
        usual, artefact = _evidences(hits, misses, self.prior, self.artefact)
        odd, trials = expit(artefact - usual), hits + misses
        site = (1 - odd) * beta_mean(hits, trials, self.prior) + odd * beta_mean(hits, trials, (1, 1))
        return replace(self, site=site.clip(_LEAST_RATE, 1 - _LEAST_RATE))


def _evidences(hits: Array, misses: Array, prior: Beta, artefact: Artefact) -> tuple[Array, Array]:
    """Of each site's counts under the prior, and as an artefact."""
    usual = betaln(hits + prior[0], misses + prior[1]) - betaln(*prior)
    rate = (hits + 0.5) / (hits + misses + 1)  # Laplace's approximation is enough for the second, and quick
    spread = 0.5 * np.log(2 * np.pi * rate * (1 - rate) / (hits + misses + 1))
    at_rate = (hits + artefact.taper[0]) * np.log(rate) + (misses + artefact.taper[1]) * np.log1p(-rate)
    return usual, at_rate + spread - artefact.nats


def expected_rate(belief: Belief, sites: int) -> Rate:
    mean = belief.mean[0] / sum(belief.mean)
    shape = belief.shape * np.exp(-belief.shape_sd)
    return Rate(np.full(sites, mean), (shape, shape * (1 - mean) / mean), mean, 0.5, belief.artefact)


def fit_rate(belief: Belief, hits: Array, misses: Array, soundness: Array | None = None) -> Rate:
    """The likeliest prior, on a grid that closes in, and each site's posterior mean under it.

    `soundness` (sites,) scales the price of an artefact.
    """
    step = -(-len(hits) // _SAMPLED_SITES)
    some_hits, some_misses = hits[::step, None], misses[::step, None]
    artefact = some_artefact = belief.artefact
    if soundness is not None:
        artefact, some_artefact = artefact.scaled(soundness), artefact.scaled(soundness[::step, None])
    centre = np.array([logit(beta_mean(hits.sum(), (hits + misses).sum(), belief.mean)), -_WIDEST_SPREAD / 2])
    reach = np.array([_WIDEST_MEAN, _WIDEST_SPREAD / 2])
    for _ in range(_ZOOMS):
        log_odds, log_shape = (axis.ravel() for axis in np.meshgrid(*(centre + reach * _GRID[:, None]).T))
        log_shape = log_shape.clip(max=0)
        first = belief.shape * np.exp(log_shape)
        second = first * np.exp(-log_odds)
        evidence = np.logaddexp(*_evidences(some_hits, some_misses, (first, second), some_artefact)).sum(axis=0)
        surprise = _surprise(belief, expit(log_odds), log_shape)
        best = np.argmax(evidence * len(hits) / len(some_hits) - surprise)
        centre, reach = np.array([log_odds[best], log_shape[best]]), reach / 3
    prior = (float(first[best]), float(second[best]))
    return Rate(hits, prior, prior[0] / sum(prior), float(surprise[best]), artefact).given(hits, misses)


def fit_direction(alt_only: Array, ref_only: Array, biases: Array | None, germline: Array) -> Rate:
    """A site whose reads favour one allele also keeps that one more often, by an amount that is not well known."""
    is_even = ~germline if biases is None else ~germline & (np.abs(logit(biases)) < _EVEN_BIAS)
    rate = fit_rate(DIRECTION, alt_only * is_even, ref_only * is_even)
    somatic_nats = _OF_DIRECTION.nats + (0 if biases is None else _EVEN_READS_NATS)
    nats = np.where(germline, _GERMLINE_NATS, somatic_nats)
    rate = replace(rate, artefact=replace(_OF_DIRECTION, nats=nats))
    return (rate if biases is None else _lean(rate, biases)).given(alt_only, ref_only)


def _lean(direction: Rate, biases: Array) -> Rate:
    """The prior, moved and widened in log odds by the sites' allelic biases."""
    first, second = direction.prior
    shift = _BIAS_TO_DIRECTION * logit(biases)
    mean, variance = expit(logit(direction.overall) + shift), 1 / first + 1 / second + (shift / 2) ** 2
    return replace(direction, prior=(1 / (variance * (1 - mean)), 1 / (variance * mean)))


def _surprise(belief: Belief, mean: Array, log_shape: Array) -> Array:
    hits, misses = belief.mean
    usual = hits / (hits + misses)
    of_mean = hits * np.log(usual / mean) + misses * np.log((1 - usual) / (1 - mean))
    return np.minimum(of_mean, belief.most_nats) + 0.5 * (log_shape / belief.shape_sd) ** 2


def cell_factors(counts: Array, least_calls: float = 4) -> tuple[Array, float]:
    """(cells,) what multiplies the odds of each cell's errors; and the nats that integrate the factors out.

    `counts` (3, cells) are the errors, those that the sites' rates would give, and the calls.
    A cell's rate has a beta prior around what its sites lead one to expect, of the strength with the most evidence.
    """
    errors, expected, trials = counts
    overall = (expected.sum() + _LEAST_RATE) / (trials.sum() + 1)
    rate = ((expected + overall) / (trials + 1)).clip(_LEAST_RATE, 1 - _LEAST_RATE)
    errors, some = np.minimum(errors, trials), slice(None, None, -(-len(errors) // _SAMPLED_CELLS))
    strength = max(
        max(least_calls, _LEAST_CELL_ERRORS / rate.mean()) * _STRENGTHS,
        key=lambda calls: beta_evidence(errors[some], trials[some], (calls * rate[some], calls * (1 - rate[some]))),
    )
    prior = (strength * rate, strength * (1 - rate))
    own = beta_mean(errors, trials, prior)
    return np.exp(logit(own) - logit(rate)), beta_cost(errors, trials, prior, own)
