"""The posterior of one genome's ploidy, from the levels of its segments.

The candidates are the copy numbers that the commonest level could have. numerics/ploidy.py gives the likelihood of
each. Levels are off by more than their own errors, by wobble of unknown size, which is integrated out: otherwise a
higher ploidy would explain it.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from karyoflow.cells.result import PloidyFit
from karyoflow.model import Array
from karyoflow.numerics.jit import kernel
from karyoflow.numerics.ploidy import AMBIGUOUS, ASSUMED, CONFIDENT, DECLARED, FITTED, lattice_likelihood

# The prior of 1, 2, ... copies at the commonest level, in a much changed genome and in one that is nearly flat.
_MODAL_CHANGED = np.array([0.02, 0.5, 0.22, 0.19, 0.04, 0.02, 0.006, 0.004])
_MODAL_QUIET = np.array([0.005, 0.95, 0.015, 0.028, 0.001, 0.0007, 0.0002, 0.0001])
_WOBBLES = np.array([0.008, 0.015, 0.03, 0.05, 0.08, 0.12, 0.18, 0.27])  # relative SD of a segment's level
_WOBBLE_SD = 0.45  # of its logarithm, around what the cells' noise predicts...
_WOBBLE_TAIL = 0.02  # ...and the relative prior of any other, as that noise may be events of a genome not yet called
_HIGH_PLOIDY, _HIGH_PLOIDY_SD = 4.5, 0.2  # above this the prior falls as a log-normal
_AMBIENT_SD = 0.04  # of the share of reads that are spread evenly, whatever the copy number
_EVEN_CHANGE = 0.25  # probability that a changed segment is an even number of copies from the commonest
_DOUBLED_ODDS = 0.4  # at most; about a third of tumours have doubled
_CHANGED_SINCE = np.array([0.03, 0.1, 0.3])  # share of a doubled genome's segments that are odd; equally likely
_DOUBLED_UNCHANGED = 0.02  # odds that a genome has doubled and not changed since...
_DOUBLED_HAPLOID, NEAR_HAPLOID = 1.5, 1.45  # ...which those under this ploidy mostly have
RELATIVE_SCALES = {
    1.0: 0.7,
    2.0: 0.03,
    0.5: 0.27,
}  # a relative's scale is kept, doubled, or dates from after a doubling
_USEFUL_LEVELS = (0.15, 3.0)  # of the mean: deletions fit every ploidy, and amplicons none
_MOST_SEGMENTS = 200  # the longest carry nearly all the evidence
_HOPELESS = 30.0  # in log likelihood, behind the best
_MODE_WIDTH = 0.04
DISTINCT = 0.1  # ploidies closer than this share are one answer


@dataclass(frozen=True)
class Levels:
    """Segments of one genome's autosomes, scaled to a mean of 1."""

    level: Array
    error: Array  # standard error of each level
    share: Array  # of the autosomes' length
    stray: Array  # prior that the level is no whole number: an artefact, or a blend of its two neighbours
    wobble: float  # the relative error that length does not average away, as expected from the cells


@dataclass(frozen=True)
class Tie:
    """What a relative suggests."""

    ploidy: float  # at which the two genomes have the same copy numbers wherever they agree
    weight: float  # probability that they are related closely enough for that to matter
    normal: bool = False  # then it has not doubled


@dataclass(frozen=True)
class Candidates:
    """One genome's ploidy for each copy number of its commonest level, from 1 up."""

    ploidy: Array
    score: Array  # log posterior, up to a constant
    wobble: Array  # posterior mean

    def nearest(self, ploidy: float) -> int:
        return int(np.abs(np.log(self.ploidy / ploidy)).argmin())

    def matches(self, place: int, ploidy: float) -> bool:
        """Whether `ploidy`, found another way, is the candidate at `place`."""
        return place == self.nearest(ploidy) and abs(math.log(self.ploidy[place] / ploidy)) < 2 * DISTINCT


def commonest_level(level: Array, error: Array, share: Array) -> float:
    width = np.hypot(error, _MODE_WIDTH * level)
    kernels = share * np.exp(-0.5 * ((level - level[:, None]) / width) ** 2)
    weights = kernels[kernels.sum(axis=1).argmax()]
    return float(weights @ level / weights.sum())


@kernel
def _regress(level: Array, error: Array, posterior: Array, ploidy: float) -> tuple[float, float]:
    """Weighted least squares for level = ambient + state * (1 - ambient) / ploidy, with the prior on `ambient`."""
    n, x, xx, y, xy = _AMBIENT_SD**-2, 0.0, 1e-9, 0.0, 1e-9 / ploidy
    for j in range(len(level)):
        for state in range(posterior.shape[1]):
            weight = posterior[j, state] / error[j] ** 2
            n, x, xx = n + weight, x + weight * state, xx + weight * state**2
            y, xy = y + weight * level[j], xy + weight * state * level[j]
    ambient = min(max((xx * y - x * xy) / (n * xx - x * x), 0.0), 3 * _AMBIENT_SD)
    return (1 - ambient) * xx / max(xy - ambient * x, 1e-12), ambient


@kernel
def _halves_ratio(copies: Array, error: Array, surprise: Array) -> float:
    """The log likelihood ratio that the genome doubled and then changed, which puts some segments at half copies."""
    ratios = np.zeros(len(_CHANGED_SINCE))
    for j in range(len(copies)):
        z = (copies[j] % 1 - 0.5) / error[j]
        at_half = max(math.exp(-0.5 * z * z) / (math.sqrt(2 * math.pi) * error[j]), 1.0 * (error[j] > 0.35))
        for kind, share in enumerate(_CHANGED_SINCE):
            ratios[kind] += math.log(1 - share + share * surprise[j] * at_half)
    return ratios.max() + math.log(np.exp(ratios - ratios.max()).mean())


@kernel
def _fit_scale(
    level: Array, error: Array, stray: Array, share: Array, modal: int, ploidy: float, low: float, high: float
) -> tuple[float, float, float, float, float]:
    """EM on copies = ploidy * level - offset, from `ploidy`. The offset is DNA from outside the cell.

    Returns the ploidy, the log likelihood, the share of the genome at `modal`, the log prior of the states' parity, and
    `_halves_ratio`.
    """
    ambient = 0.0
    for turn in range(3):
        ploidy = min(max(ploidy, low), high)
        slope = ploidy / (1 - ambient)
        log_density, posterior, surprise = lattice_likelihood(slope * (level - ambient), slope * error, stray, modal)
        if turn < 2:
            ploidy, ambient = _regress(level, error, posterior, ploidy)
    log_density += len(level) * math.log(slope) - 0.5 * (ambient / _AMBIENT_SD) ** 2
    all_even, changed = 1.0 - modal % 2, 0.0
    for j in range(len(level)):
        all_even *= 1 - min(posterior[j, 1::2].sum(), 1.0)
        changed += posterior[j].sum() - posterior[j, modal]
    parity = math.log(1 - all_even + all_even * _EVEN_CHANGE**changed + 1e-300)
    at_modal = (posterior[:, modal] * share).sum() / share.sum()
    return ploidy, log_density, at_modal, parity, _halves_ratio(slope * (level - ambient), slope * error, surprise)


@kernel
def _fit_all(level: Array, error: Array, stray: Array, share: Array, mode: float, low: float, high: float) -> Array:
    """(modal copy numbers, wobbles, 5) the results of `_fit_scale`. Hopeless rows keep those of a few wobbles."""
    found = np.empty((len(_MODAL_CHANGED), len(_WOBBLES), 5))
    best = np.full(len(found), -np.inf)
    for turn, column in enumerate((1, 4, 7, 0, 2, 3, 5, 6)):
        total = np.sqrt(error**2 + (_WOBBLES[column] * (level + mode) / 2) ** 2)
        for row in range(len(found)):
            if turn < 2 or best[row] > best.max() - _HOPELESS:
                fitted = _fit_scale(level, total, stray, share, row + 1, (row + 1) / mode, low, high)
                best[row] = max(best[row], fitted[1])
                for k in range(5):
                    found[row, column, k] = fitted[k]
            else:
                for k in range(5):
                    found[row, column, k] = found[row, 4, k] - _HOPELESS * (k == 1)
    return found


def _prior(modal: Array, ploidy: Array, at_modal: Array) -> Array:
    """(modal copy numbers, wobbles). The more of a genome is at one level, the likelier it is near diploid."""
    quiet = at_modal**4
    rows = np.maximum(modal[:, None] - 1, ploidy > NEAR_HAPLOID)  # a hypodiploid genome may be mostly single copies
    too_high = np.log(ploidy / _HIGH_PLOIDY).clip(0, 3) / _HIGH_PLOIDY_SD
    return (quiet * _MODAL_QUIET[rows] + (1 - quiet) * _MODAL_CHANGED[rows]) * np.exp(-0.5 * too_high**2)


def weigh_ploidies(levels: Levels, limits: tuple[float, float] | None = None, tie: Tie | None = None) -> Candidates:
    useful = (levels.level > _USEFUL_LEVELS[0]) & (levels.level < _USEFUL_LEVELS[1])
    kept = np.argsort(-levels.share * useful, kind="stable")[: np.clip(useful.sum(), 1, _MOST_SEGMENTS)]
    level, error, share = np.maximum(levels.level[kept], 0.01), levels.error[kept], levels.share[kept] + 1e-9
    mode = commonest_level(level, error, share)
    fitted = _fit_all(level, error, levels.stray[kept], share, mode, *(limits or (0.0, np.inf)))
    ploidy, likelihood, at_modal, parity, halves_ratio = np.moveaxis(fitted, 2, 0)

    modal = np.arange(1, len(ploidy) + 1)
    unchanged_if_diploid = share[np.rint(2 * level / mode) == 2].sum() / share.sum()
    at_modal = np.maximum(at_modal, unchanged_if_diploid)  # a high ploidy may not vouch for itself by calling wobble
    prior = _prior(modal, ploidy, at_modal)
    wobble_prior = np.log(np.exp(-0.5 * (np.log(_WOBBLES / levels.wobble) / _WOBBLE_SD) ** 2) + _WOBBLE_TAIL)
    joint = likelihood + parity + wobble_prior + np.log(prior)

    if not limits:  # a genome with few odd segments or none is its half, doubled, and pays only for that half's states
        low, high = slice(len(modal) // 2), slice(1, None, 2)
        unchanged = np.where(ploidy[low] < NEAR_HAPLOID, _DOUBLED_HAPLOID, _DOUBLED_UNCHANGED)
        changed = np.minimum(_prior(modal[high], 2 * ploidy[low], at_modal[low]) / prior[low], _DOUBLED_ODDS)
        doubled = joint[low] + np.logaddexp(np.log(unchanged), np.log(changed) + halves_ratio[low])
        ploidy[high] = np.where(doubled > joint[high], 2 * ploidy[low], ploidy[high])
        joint[high] = np.maximum(joint[high], doubled)

    score = np.logaddexp.reduce(joint, axis=1)
    weights = np.exp(joint - score[:, None])
    ploidy, wobble, prior = ((weights * x).sum(axis=1) for x in (ploidy, _WOBBLES, prior))
    found = Candidates(ploidy, score, wobble)
    if tie:
        factor = np.full(len(score), 1 - tie.weight)
        for times, probability in RELATIVE_SCALES.items():
            if times < 1 and tie.normal:
                continue
            place = found.nearest(times * tie.ploidy)
            if times == 1 or abs(math.log(ploidy[place] / (times * tie.ploidy))) < DISTINCT:
                factor[place] += tie.weight * probability / max(prior[place], _MODAL_CHANGED[place])
        score += np.log(factor)
    return found


def prefer_half(candidates: Candidates, tie: Tie) -> None:
    """Put the half of the best ploidy just ahead of it, unless the best is sure against it or is the relative's."""
    ploidy, score = candidates.ploidy, candidates.score
    best = int(score.argmax())
    half = candidates.nearest(ploidy[best] / 2)
    in_doubt = score[best] - score[half] < math.log(CONFIDENT / (1 - CONFIDENT))
    if in_doubt and candidates.matches(half, ploidy[best] / 2) and not candidates.matches(best, tie.ploidy):
        score[half] = score[best] + 1e-6


def summarise(candidates: Candidates, declared: bool) -> PloidyFit:
    ploidy, score = candidates.ploidy, candidates.score - candidates.score.max()
    best = float(ploidy[score.argmax()])
    rival = np.abs(np.log(ploidy / best)) > DISTINCT
    confidence = float(np.exp(score[~rival]).sum() / np.exp(score).sum())
    runner_up = float(ploidy[rival][score[rival].argmax()]) if rival.any() else math.nan
    basis = DECLARED if declared else FITTED if confidence >= CONFIDENT else AMBIGUOUS
    return PloidyFit(best, runner_up, confidence, basis, ploidy, score)


def flat_ploidy(copies: int, declared: bool) -> PloidyFit:
    """A flat genome fits every whole ploidy alike, so an assumed one has no confidence."""
    grid, score = np.arange(1.0, len(_MODAL_QUIET) + 1), np.log(_MODAL_QUIET / _MODAL_QUIET.max())
    if declared:
        return PloidyFit(copies, math.nan, 1.0, DECLARED, grid, score)
    return PloidyFit(copies, 2.0 * copies, math.nan, ASSUMED, grid, score)
