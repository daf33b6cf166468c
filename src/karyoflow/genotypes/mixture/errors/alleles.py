"""From a genotype to what was amplified.

    genotype 0    REF_ONLY 1 - f     STRAY_ALT f (1 - s)    ALT_ONLY f s      f: the site's false positives
    genotype 1    REF_ONLY d (1 - a) BOTH 1 - d             ALT_ONLY d a      d: its dropout, a: the direction
    genotype 2    REF_ONLY r         STRAY_REF h            ALT_ONLY 1 - h - r

Where a site and its leader are both heterozygous, the site repeats the leader's outcome with a probability that is
learnt for each thing that the leader may show. It repeats the mirror image if the mutations are on different alleles.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from karyoflow.genotypes.mixture.counts import beta_mean
from karyoflow.genotypes.mixture.errors.entries import CONTEXTS, Entries
from karyoflow.genotypes.mixture.errors.rates import (
    DIRECTION,
    DROPOUT,
    FALSE_POSITIVE,
    PANEL_DROPOUT,
    PANEL_FALSE_POSITIVE,
    Belief,
    Rate,
    expected_rate,
    fit_direction,
    fit_rate,
)
from karyoflow.genotypes.mixture.errors.signal import ALT_ONLY, BOTH, REF_ONLY, STRAY_ALT, STRAY_REF, Signal
from karyoflow.model import Array

_WHOLE_PRIOR = (2.0, 78.0)  # s: the false positives that show no reference allele
_PANEL_WHOLE_PRIOR = (20.0, 1980.0)  # 1% in Tapestri's calls, so a site with more 2s is no artefact
_HOMOZYGOUS_PRIOR = np.array([0.5, 2.0, 147.5])  # r, h and the rest: as rare as false positives
_LINK_PRIOR, _LINK_STEPS = (1.0, 1.0), 8
_LEAST_SOUNDNESS = 0.25
_HIGH_DROPOUT = 0.5  # more is as likely to be unmutated cells beside homozygous ones
_LINK_NATS = 7.0  # what a link costs to describe


def _beliefs(entries: Entries) -> tuple[Belief, Belief]:
    """Of false positives, and of dropout."""
    return (PANEL_FALSE_POSITIVE, PANEL_DROPOUT) if entries.is_panel else (FALSE_POSITIVE, DROPOUT)


@dataclass(frozen=True)
class Alleles:
    false_positive: Rate
    dropout: Rate
    direction: Rate | None  # None for calls of 0 and 1 only, where `dropout` counts the zeros
    whole: float
    homozygous: Array  # r, h and 1 - h - r
    link: Array  # (patterns,) probability of repeating the leader; 0 where there is none
    mirrored: Array  # (sites,) 1 where it is the mirror image that is repeated, or else 0
    links: int = 0  # sites that repeat their leaders

    @classmethod
    def expected(cls, entries: Entries) -> Alleles:
        rates = [expected_rate(belief, entries.sites) for belief in (*_beliefs(entries), DIRECTION)]
        direction, whole = (None, 0.0) if entries.is_binary else (rates[2], float(beta_mean(0, 0, _WHOLE_PRIOR)))
        link = np.zeros(len(entries.patterns.site))
        homozygous = _HOMOZYGOUS_PRIOR / _HOMOZYGOUS_PRIOR.sum()
        return cls(rates[0], rates[1], direction, whole, homozygous, link, np.zeros(entries.sites, np.int64))

    @property
    def surprise(self) -> float:
        """Minus the log prior of the values that all sites share."""
        expected = _HOMOZYGOUS_PRIOR / _HOMOZYGOUS_PRIOR.sum()
        of_rates = sum(rate.surprise for rate in (self.false_positive, self.dropout, self.direction) if rate)
        return float(of_rates + _LINK_NATS * self.links + _HOMOZYGOUS_PRIOR @ np.log(expected / self.homozygous))

    def outcome_priors(self) -> Array:
        """(3, sites, 5) the table above."""
        false, dropout = self.false_positive.site, self.dropout.site
        direction = self.direction.site if self.direction else 0.0
        priors = np.zeros((3, len(false), 5))
        priors[0][:, [REF_ONLY, STRAY_ALT, ALT_ONLY]] = np.c_[1 - false, false * (1 - self.whole), false * self.whole]
        priors[1][:, [REF_ONLY, BOTH, ALT_ONLY]] = np.c_[dropout * (1 - direction), 1 - dropout, dropout * direction]
        priors[2][:, [REF_ONLY, STRAY_REF, ALT_ONLY]] = self.homozygous
        return priors

    def posteriors(self, entries: Entries, likelihood: Array) -> Array:
        """(3, patterns, 5) the probability of each outcome, given the genotype."""
        joint = self.outcome_priors()[:, entries.patterns.site] * likelihood
        return joint / np.maximum(joint @ np.ones(5), 1e-300)[..., None]

    def plain(self) -> Alleles:
        """With no site's rates above what other things explain, so that they hide no clone."""
        false = self.false_positive.capped()
        if self.direction is None:
            return replace(self, false_positive=false, dropout=self.dropout.capped())
        return self._evened(replace(self, false_positive=false))

    def evened(self) -> Alleles:
        """With no dropout that favours one allele."""
        return self._evened(self)

    def cautious(self, entries: Entries) -> Alleles:
        """The rates expected beforehand, but for the links and the dropout that cannot be a clone."""
        expected = replace(Alleles.expected(entries), link=self.link, mirrored=self.mirrored, links=self.links)
        return self._evened(expected)

    def _evened(self, other: Alleles) -> Alleles:
        """`other` with the dropout that the rarer direction shows here. The commoner's excess is a clone's."""
        if self.direction is None or other.direction is None:
            return other
        own = self.direction.site
        usual = beta_mean(np.zeros_like(own), 0, other.direction.prior)
        explained = self.dropout.site * np.minimum(own / usual, (1 - own) / (1 - usual))
        share = explained / (explained + 1 - self.dropout.site)
        dropout = replace(other.dropout, site=share.clip(max=max(_HIGH_DROPOUT, self.dropout.overall)))
        return replace(other, dropout=dropout, direction=replace(other.direction, site=usual))

    def refit(self, entries: Entries, outcomes: Array, biases: Array | None) -> Alleles:
        """`outcomes` (3, patterns, 5) are the expected counts under each genotype."""
        unmutated, heterozygous = (np.array([entries.by_site(counts) for counts in of.T]) for of in outcomes[:2])
        false = unmutated[STRAY_ALT] + unmutated[ALT_ONLY]
        dropped = heterozygous[REF_ONLY] + heterozygous[ALT_ONLY]
        of_false, of_dropout = _beliefs(entries)
        # An amplicon that fails in most cells has often lost an allele in the others, where 2s then show it.
        soundness = entries.coverage.clip(_LEAST_SOUNDNESS) if entries.is_panel and self.direction else None
        fitted = replace(
            self,
            false_positive=fit_rate(of_false, false, unmutated[REF_ONLY]),
            dropout=fit_rate(of_dropout, dropped, heterozygous[BOTH], soundness),
        )
        if self.direction is None:
            return fitted
        whole_prior = _PANEL_WHOLE_PRIOR if entries.is_panel and entries.is_hard else _WHOLE_PRIOR
        homozygous = outcomes[2].sum(axis=0)[[REF_ONLY, STRAY_REF, ALT_ONLY]] + _HOMOZYGOUS_PRIOR
        return replace(
            fitted,
            direction=fit_direction(heterozygous[ALT_ONLY], heterozygous[REF_ONLY], biases, entries.germline),
            whole=float(beta_mean(unmutated[ALT_ONLY].sum(), false.sum(), whole_prior)),
            homozygous=homozygous / homozygous.sum(),
        )

    def relink(self, entries: Entries, signal: Signal, both_heterozygous: Array) -> Alleles:
        """Learn the links from the counts (patterns,) of cells in which a site and its leader are heterozygous."""
        rows = np.flatnonzero(entries.patterns.context >= 0)
        site, counts = entries.patterns.site[rows], both_heterozygous[rows]
        slot = CONTEXTS * site + entries.patterns.context[rows]
        trials = np.bincount(slot, counts, CONTEXTS * entries.sites)
        alone = (self.outcome_priors()[1, site] * signal.likelihood[rows]).sum(axis=1)
        gains, links = [], []
        # With calls of 0 and 1, a mutated call stands for two outcomes, so there is no mirror image.
        for ratio in signal.repeats(signal.likelihood)[: 2 if self.direction else 1, rows] / alone:
            link = np.full(len(rows), 0.5)
            for _ in range(_LINK_STEPS):
                repeats = np.bincount(slot, counts * link * ratio / (link * ratio + 1 - link), len(trials))
                link = beta_mean(repeats, trials, _LINK_PRIOR)[slot]
            gains.append(np.bincount(site, counts * np.log(link * ratio + 1 - link), entries.sites))
            links.append(link)
        mirrored, is_linked = np.argmax(gains, axis=0), np.max(gains, axis=0) > _LINK_NATS
        link = np.zeros(len(both_heterozygous))
        link[rows] = np.choose(mirrored[site], links) * is_linked[site]
        return replace(self, link=link, mirrored=mirrored, links=int(is_linked.sum()))
