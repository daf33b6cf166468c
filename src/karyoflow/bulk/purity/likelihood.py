"""The likelihood of a tumour's segments at a purity and a ploidy.

With the purity p, a segment with c copies in the tumour cells, m of them of the minor haplotype, has

    ratio       = (p c + 2 (1 - p)) / (p ploidy + 2 (1 - p))
    minor share = (p m +   (1 - p)) / (p c      + 2 (1 - p))

Its state is summed out under the prior of each kind of genome. So is the chance that it is a stray: a germline CNV,
an amplicon or an artefact, which fits no state.
"""

from __future__ import annotations

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from karyoflow.bulk.purity.alleles import FINE_SHARES, blur
from karyoflow.bulk.purity.kernels import sum_over_states
from karyoflow.bulk.purity.states import MIXES, PLAIN_MIXES, genome_prior, tumour_states
from karyoflow.model import Array

# Segments share events and errors with their neighbours, short ones most, so they hold less evidence than independent
# ones would. These are the weights of their log likelihoods, from each length on.
TRUST = {0: 0.3, 5_000_000: 0.6, 30_000_000: 0.85}
STRAY_LONG, STRAY_SHORT = 0.005, 0.5  # the chance that a segment is a stray
STRAY_LENGTH_BP = 1_500_000  # it falls with the square of lengths beyond this
UNCOMPARED_STRAYS = 4.0  # with nothing to compare with, repeats and centromeres make strays this many times as long
STRAY_WIDTH = 0.5  # strays' log2 ratios are Cauchy, with this scale
COARSE_SHARE_SD = 0.003  # what a cell of the coarse grid adds to the error of the minor share
ODD_ALLELES = 0.003  # the chance that a segment's alleles say nothing of its state
INHERITED_BP = 4_000_000
LOWEST_BP = 10_000_000  # of the genome make a level that is more than a focal deletion
EMPTY_BP_PER_NAT = 4_000_000  # cells do not survive without long stretches, so each such length costs this much
MAX_EMPTY_COST = 12.0
# In real normals some segments are further off than their errors say, above all in captures: the share of the
# segments whose errors are wider by each factor.
LOW_PASS_TAILS = {3: 0.049, 8: 0.001}
CAPTURE_TAILS = {3: 0.2, 8: 0.05}
USUAL_SHARE = 0.5  # in a tumour they are allowed for around the commonest level, which about this share has


@dataclass(frozen=True)
class Misfit:
    """How far real segments lie from their states, beyond the errors that their own noise explains."""

    noise: float  # of the ratio, in errors of a long segment
    spread: float  # of the ratio, as a share of the tumour's signal, as from small subclones
    slope: float  # of the ratio's distance from 1, since depth does not follow copy number exactly
    share: float  # of the minor share
    weight: float  # prior


MISFITS = (
    Misfit(0.3, 0.04, 0.015, 0.003, 0.6),
    Misfit(1.0, 0.08, 0.04, 0.006, 0.35),
    Misfit(2.5, 0.12, 0.08, 0.012, 0.05),
)


@dataclass(frozen=True)
class Stretches:
    """Stretches of a tumour's genome, each in one state."""

    ratio: Array  # (stretches,) linear; the autosomes have a mean of 1
    error: Array  # its standard error
    length_bp: Array
    curves: Array  # (stretches, FINE_SHARES) log likelihood of the minor share; 0 without sites
    site_variance: float  # NaN without alleles
    usual_error: float  # of the ratio of a long stretch
    usual_ratio: float  # the autosomes' median
    signal: float  # how far the genome's ratios lie from their mean, as a root mean square
    compared: bool  # whether the ratios are to other samples, which takes out the bias of the genome itself
    low_pass: bool  # whether the markers are bins of a whole genome, and not the targets of a capture

    def __len__(self) -> int:
        return len(self.ratio)

    def take(self, rows: Array) -> Stretches:
        columns = (getattr(self, field.name) for field in fields(self))
        return Stretches(*(column[rows] if isinstance(column, np.ndarray) else column for column in columns))

    @property
    def has_alleles(self) -> bool:
        return not np.isnan(self.site_variance)

    @cached_property
    def common_ratios(self) -> tuple[float, float]:
        """The level that most of the genome has, and the next."""
        sd = np.hypot(self.error, MISFITS[1].spread * self.signal)
        near = np.exp(-0.5 * (self.ratio - self.ratio[:, None]) ** 2 / (sd**2 + sd[:, None] ** 2))
        found, length_bp = [], self.length_bp / sd
        for _ in range(2):
            members = near[np.argmax(near @ length_bp)]
            found.append(max(float(np.average(self.ratio, weights=members / sd**2)), 0.1))
            length_bp = length_bp * (members < 0.1)
        return found[0], found[1]

    @cached_property
    def lowest_ratio(self) -> float:
        """The level that LOWEST_BP of long stretches reach down to, each raised by its error."""
        raised = self.ratio + self.error
        order = np.argsort(raised)
        reached_bp = np.cumsum((self.length_bp * (self.length_bp > INHERITED_BP))[order])
        return float(raised[order[np.searchsorted(reached_bp, min(LOWEST_BP, reached_bp[-1]))]])

    def ratio_sd(self, misfit: Misfit) -> Array:
        drift = misfit.noise * self.usual_error * self.ratio
        of_signal = np.hypot(misfit.spread * self.signal, misfit.slope * (self.ratio - self.usual_ratio))
        return np.sqrt(self.error**2 + drift**2 + of_signal**2)

    def allele_likelihood(self, share_sd: float) -> Array:
        """(stretches, FINE_SHARES), with a mean of 1 in each row."""
        if not self.has_alleles:
            return np.ones((len(self), len(FINE_SHARES)))
        if share_sd not in self._blurred:
            self._blurred[share_sd] = ODD_ALLELES + (1 - ODD_ALLELES) * blur(self.curves, share_sd, self.site_variance)
        return self._blurred[share_sd]

    @cached_property
    def _blurred(self) -> dict[float, Array]:
        return {}

    @property
    def trust(self) -> Array:
        return np.array(list(TRUST.values()))[np.searchsorted(list(TRUST), self.length_bp, "right") - 1]

    @property
    def _odd_length_bp(self) -> Array:
        return self.length_bp if self.compared else self.length_bp / UNCOMPARED_STRAYS

    @property
    def stray_chance(self) -> Array:
        return STRAY_LONG + STRAY_SHORT / (1 + (self._odd_length_bp / STRAY_LENGTH_BP) ** 2)

    @property
    def stray_density(self) -> Array:
        """Of a stray's ratio, times the odds of being one."""
        ratio = np.maximum(self.ratio, 0.01)
        in_log2 = 1 / (np.pi * STRAY_WIDTH * (1 + (np.log2(ratio) / STRAY_WIDTH) ** 2))
        return self.stray_chance / (1 - self.stray_chance) * in_log2 / (ratio * np.log(2))

    @property
    def inherited_chance(self) -> Array:
        """That a stray of each length could be a change in the normal cells too."""
        return 1 / (1 + (self._odd_length_bp / INHERITED_BP) ** 6) + 1e-9

    @property
    def tails(self) -> dict[int, float]:
        return LOW_PASS_TAILS if self.low_pass else CAPTURE_TAILS

    def tail_density(self, level: Array | float, sd: Array) -> Array:
        """Of the ratios, from the tails of the noise around a `level`."""
        return np.sum(
            [share * _normal(self.ratio - level, factor * sd) for factor, share in self.tails.items()], axis=0
        )

    @property
    def empty_cost(self) -> Array:
        return np.minimum(self.length_bp / EMPTY_BP_PER_NAT, MAX_EMPTY_COST)

    @cached_property
    def log_survival(self) -> Array:
        """(kinds,) of a genome of each kind, under the `empty_cost`. Only survivors are seen, so it divides the prior.

        Without that, a kind with many losses would be blamed for the empty stretches that no living tumour has.
        """
        states = tumour_states(self.has_alleles)
        empty_chance = states.prior[(states.size == 0) & (states.total == 0)].sum(axis=0)
        lethal = 1 - np.exp(-self.empty_cost)
        return self.trust @ np.log1p(-lethal[:, None] * empty_chance)


def mean_copies(purity: Array | float, ploidy: Array | float) -> Array:
    """Of all the sample's cells."""
    return np.asarray(purity * ploidy + 2 * (1 - purity))


def log_likelihood(stretches: Stretches, purity: Array, ploidy: Array, misfit: Misfit, coarse: bool = False) -> Array:
    """(points, mixes, kinds) log of the likelihood times the prior of the mix and the kind.

    `purity` and `ploidy` are (points,). The points of a `coarse` grid get a cheaper and blunter likelihood.
    """
    copies_per_ratio = (mean_copies(purity, ploidy) / purity)[:, None]
    copies = stretches.ratio * copies_per_ratio - (2 * (1 - purity) / purity)[:, None]
    sd = stretches.ratio_sd(misfit) * copies_per_ratio
    # Calling a long stretch a stray is no way round its having no copies, or fewer.
    emptiness = np.clip(1 - copies - 2 * sd, 0, 1)
    beyond_empty = np.clip(-copies - 2 * sd, 0, 1)
    cost = stretches.empty_cost * emptiness - np.log(stretches.inherited_chance) * beyond_empty
    artefact = USUAL_SHARE * stretches.tail_density(stretches.common_ratios[0], stretches.ratio_sd(misfit))
    stray = (stretches.stray_density * np.exp(-cost) + artefact) / copies_per_ratio
    alleles = stretches.allele_likelihood(misfit.share + COARSE_SHARE_SD * coarse)
    alleles = alleles * (1 - USUAL_SHARE * sum(stretches.tails.values()))
    mixes = MIXES[:PLAIN_MIXES] if coarse else MIXES

    states = tumour_states(stretches.has_alleles)
    found = sum_over_states(
        (copies, sd, stray, alleles, stretches.empty_cost, stretches.trust),
        (states.total, states.minor, states.emptiness, states.size, states.prior),
        np.ascontiguousarray(purity),
        mixes,
    )
    jacobian = (
        stretches.trust.sum() * np.log(copies_per_ratio)[:, :, None]
    )  # from densities of copies to those of ratios
    return found + jacobian + np.log(genome_prior(len(mixes))) - stretches.log_survival


def joint_likelihood(stretches: Stretches, purity: Array, ploidy: Array) -> Array:
    """(points, misfits, mixes, kinds) `log_likelihood`, with the prior of each misfit."""
    parts = [log_likelihood(stretches, purity, ploidy, misfit) + np.log(misfit.weight) for misfit in MISFITS]
    return np.stack(parts, axis=1)


def log_sum(values: Array) -> Array:
    """Over all axes but the first."""
    flat = values.reshape(len(values), -1)
    top = flat.max(axis=1)
    return top + np.log(np.exp(flat - top[:, None]).sum(axis=1))


def flat_evidence(stretches: Stretches) -> float:
    """The log evidence that no cell has a change, integrated over the log of the ratios' scale."""
    step = stretches.usual_error / 8
    levels = stretches.common_ratios[0] * np.exp(step * np.arange(-32, 33))[:, None]
    in_tails = sum(stretches.tails.values())
    found = []
    # Inherited changes are short, so here a long stretch cannot be a stray.
    stray = stretches.stray_density * stretches.inherited_chance
    for misfit in MISFITS:
        sd = np.hypot(stretches.error, misfit.noise * stretches.usual_error * stretches.ratio)
        density = (1 - in_tails) * _normal(stretches.ratio - levels, sd) + stretches.tail_density(levels, sd)
        balanced = stretches.allele_likelihood(misfit.share)[:, -1]
        found.append(np.log(density * balanced + stray) @ stretches.trust + np.log(misfit.weight * step))
    return float(np.logaddexp.reduce(np.concatenate(found)))


def _normal(offset: Array, sd: Array) -> Array:
    return np.exp(-0.5 * (offset / sd) ** 2) / (np.sqrt(2 * np.pi) * sd)
