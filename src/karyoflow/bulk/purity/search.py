"""The posterior of purity and ploidy, on a grid whose likeliest cells are divided until the peaks are resolved."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from karyoflow.bulk.purity.likelihood import MISFITS, Stretches, log_likelihood, mean_copies
from karyoflow.bulk.purity.priors import PLOIDY_RANGE, PURITY_RANGE, log_prior
from karyoflow.bulk.purity.result import Declared, Solution, Surface
from karyoflow.bulk.purity.states import KIND_DOUBLED
from karyoflow.model import Array

PLOIDY_STEP = 0.18
PURITY_STEP = 0.1  # in the log of the purity's odds against ODDS_POLE: 10% of a low purity, and 0.035 of a high one
ODDS_POLE = 1.55
MAX_CHANGE = 2.0  # copies; cells are skipped in which the genome would differ from its median by more, on average

PEAKS = 6  # of the coarse grid, that are looked at closely
PEAK_REACH = 15.0  # if their log posterior is within this of the highest
COARSE_MISS = 0.5  # and of what the coarse grid can lose on each piece by missing the top of a peak
# Each round divides this many cells of each peak, in so many by purity and by ploidy. Ploidy is pinned more tightly.
ROUNDS = ((4, 3, 3), (4, 3, 3), (9, 1, 3))
SAME_PLOIDY, SAME_PURITY = 0.1, 0.2  # solutions that differ by less than these shares are one answer
INTERVAL = (0.025, 0.975)
# Stray reads and denoising flatten all of a sample's ratios together, which its segments cannot show. The purity is
# uncertain by this share on that account, without alleles and with them.
SCALE_SD = {False: 0.04, True: 0.01}
# Which peak is right hangs on the prior over states, and real genomes follow that only roughly. So the peaks'
# probabilities are raised to this power, at which they are as often right as they say; without alleles and with them.
PEAK_POWER = {False: 0.65, True: 0.8}


@dataclass(frozen=True)
class Posterior:
    solutions: list[Solution]  # likeliest first
    purity_interval: tuple[float, float]
    evidence: float  # log; integrated over the log of the ratios' scale
    surface: Surface
    weights: Array  # (misfits, mixes, kinds) the posterior of each, at the first solution


@dataclass(frozen=True)
class _Cells:
    """Cells of one size. A side that the user has fixed has no width."""

    odds: Array  # (cells,) the middle of each, on the scale of `_to_odds`
    ploidy: Array
    log_mass: Array  # of the posterior, up to the evidence
    peak: Array  # which peak of the coarse grid it belongs to; -1 for none
    odds_width: float
    ploidy_width: float

    def take(self, rows: Array) -> _Cells:
        columns = self.odds[rows], self.ploidy[rows], self.log_mass[rows], self.peak[rows]
        return _Cells(*columns, self.odds_width, self.ploidy_width)


def search(stretches: Stretches, declared: Declared) -> Posterior:
    ploidy_limits = declared.ploidy or PLOIDY_RANGE
    lowest, highest = _to_odds(np.array(declared.purity or PURITY_RANGE))
    purity_axis = _axis(lowest, highest, PURITY_STEP)
    ploidy_axis = _axis(*ploidy_limits, PLOIDY_STEP)
    cells = _coarse_grid(stretches, *purity_axis, *ploidy_axis)
    reach = PEAK_REACH + COARSE_MISS * stretches.trust.sum()
    leaves: list[_Cells] = []
    for count, by_purity, by_ploidy in ROUNDS:
        divided = _likeliest_of_each_peak(cells, count, PEAK_REACH if leaves else reach)
        if by_purity == 1:
            divided &= cells.ploidy_width > _ploidy_sd(stretches, _to_purity(cells.odds), cells.ploidy)
        if divided.any():
            leaves.append(cells.take(~divided))
            cells = _divide(stretches, cells.take(divided), by_purity, by_ploidy)
    leaves.append(cells)

    odds = np.concatenate([part.odds for part in leaves])
    ploidy = np.concatenate([part.ploidy for part in leaves]).clip(*ploidy_limits)
    log_mass = np.concatenate([part.log_mass for part in leaves])
    width = np.concatenate([np.full(len(part.odds), part.odds_width) for part in leaves])
    evidence = float(np.logaddexp.reduce(log_mass))
    mass = np.exp(log_mass - evidence)
    answer = _answer_of_cells(_to_purity(odds), ploidy, mass)
    mass = _temper(mass, answer, PEAK_POWER[stretches.has_alleles])
    solutions, weights = _solutions(stretches, _to_purity(odds), ploidy, mass, answer)
    scale_sd = 0.0 if declared.purity else SCALE_SD[stretches.has_alleles]
    interval = _interval(odds, width, mass, scale_sd)
    surface = _surface(purity_axis[0], ploidy_axis[0], odds, ploidy, log_mass)
    return Posterior(solutions, interval, evidence, surface, weights)


def _coarse_grid(
    stretches: Stretches, odds_axis: Array, odds_width: float, ploidy_axis: Array, ploidy_width: float
) -> _Cells:
    """Peaks are far narrower than a cell, so a cell is judged where a common level has a whole number of copies."""
    odds, middle = (axis.ravel() for axis in np.meshgrid(odds_axis, ploidy_axis, indexing="ij"))
    purity, ploidy = _to_purity(odds), middle
    normal = 2 * (1 - purity) / purity
    for ratio in reversed(stretches.common_ratios):
        whole = np.rint(ratio * (middle + normal) - normal)
        exact = (whole + normal) / ratio - normal
        ploidy = np.where(np.abs(exact - middle) <= ploidy_width / 2, exact, ploidy)

    beyond_noise = np.maximum(np.abs(stretches.ratio - stretches.usual_ratio) - 2 * stretches.error, 0)
    change = np.average(np.minimum(beyond_noise, 1), weights=stretches.length_bp) * (ploidy + normal)
    tried = change <= max(MAX_CHANGE, change.min())
    likelihood = np.full(len(purity), -np.inf)
    likelihood[tried] = _log_sum(log_likelihood(stretches, purity[tried], ploidy[tried], MISFITS[1], coarse=True))
    log_mass = likelihood + _log_prior_mass(stretches, purity, ploidy, odds_width, ploidy_width)
    peak = _peak_of_cells(log_mass.reshape(len(odds_axis), -1))
    return _Cells(odds, ploidy, log_mass, peak, odds_width, ploidy_width)


def _surface(odds_axis: Array, ploidy_axis: Array, odds: Array, ploidy: Array, log_mass: Array) -> Surface:
    """The mass of cells of all sizes, gathered on the coarse grid."""
    row = np.searchsorted((odds_axis[1:] + odds_axis[:-1]) / 2, odds)
    column = np.searchsorted((ploidy_axis[1:] + ploidy_axis[:-1]) / 2, ploidy)
    grid = np.full((len(odds_axis), len(ploidy_axis)), -np.inf)
    np.logaddexp.at(grid, (row, column), log_mass)
    return Surface(_to_purity(odds_axis), ploidy_axis, (grid - grid.max()).astype(np.float32))


def _divide(stretches: Stretches, parents: _Cells, by_purity: int, by_ploidy: int) -> _Cells:
    counts = (by_purity if parents.odds_width else 1, by_ploidy if parents.ploidy_width else 1)
    odds_width, ploidy_width = parents.odds_width / counts[0], parents.ploidy_width / counts[1]
    across, along = (steps.ravel() for steps in np.meshgrid(*(np.arange(count) - (count - 1) / 2 for count in counts)))
    odds = parents.odds[:, None] + across * odds_width
    purity, parent_purity = _to_purity(odds), _to_purity(parents.odds)[:, None]
    # Ridges run where the commonest level keeps its copies: ratio (ploidy + 2 / purity - 2) - 2 / purity is constant.
    slant = 2 * (1 / stretches.common_ratios[0] - 1) * (1 / purity - 1 / parent_purity)
    ploidy = np.maximum(parents.ploidy[:, None] + slant + along * ploidy_width, 0.5).ravel()

    likelihood = _log_sum(_joint(stretches, purity.ravel(), ploidy))
    log_mass = likelihood + _log_prior_mass(stretches, purity.ravel(), ploidy, odds_width, ploidy_width)
    return _Cells(odds.ravel(), ploidy, log_mass, np.repeat(parents.peak, len(across)), odds_width, ploidy_width)


def _log_prior_mass(
    stretches: Stretches, purity: Array, ploidy: Array, odds_width: float, ploidy_width: float
) -> Array:
    """(cells,) of the part of each cell that its likelihood stands for, which is no wider than a peak."""
    purity_width = (odds_width or 1) * purity * (1 - purity / ODDS_POLE)
    peak_width = np.sqrt(2 * np.pi) * _ploidy_sd(stretches, purity, ploidy)
    return log_prior(stretches, purity, ploidy) + np.log(purity_width * np.minimum(ploidy_width or 1, peak_width))


def _ploidy_sd(stretches: Stretches, purity: Array, ploidy: Array) -> Array:
    """The width of a peak: what the error of the ratios' common scale does to the ploidy."""
    precision = stretches.trust @ (stretches.ratio / stretches.ratio_sd(MISFITS[1])) ** 2
    return mean_copies(purity, ploidy) / purity / np.sqrt(precision + 1)


def _to_odds(purity: Array) -> Array:
    return np.log(purity / (ODDS_POLE - purity))


def _to_purity(odds: Array) -> Array:
    return np.minimum(ODDS_POLE / (1 + np.exp(-odds)), 1)


def _axis(low: float, high: float, step: float) -> tuple[Array, float]:
    """The middles of equal cells between the limits, and their width."""
    count = max(round((high - low) / step), 1)
    width = (high - low) / count
    return low + width * (np.arange(count) + 0.5), width


def _joint(stretches: Stretches, purity: Array, ploidy: Array) -> Array:
    """(points, misfits, mixes, kinds)"""
    parts = [log_likelihood(stretches, purity, ploidy, misfit) + np.log(misfit.weight) for misfit in MISFITS]
    return np.stack(parts, axis=1)


def _log_sum(values: Array) -> Array:
    """Over all axes but the first."""
    flat = values.reshape(len(values), -1)
    top = flat.max(axis=1)
    return top + np.log(np.exp(flat - top[:, None]).sum(axis=1))


def _peak_of_cells(grid: Array) -> Array:
    """(cells,) for the cells around each of the highest local peaks of `grid`, its rank; -1 for the others."""
    around = np.lib.stride_tricks.sliding_window_view(np.pad(grid, 1, mode="edge"), (3, 3))
    is_peak = (grid == around.max(axis=(2, 3))) & np.isfinite(grid)
    places = np.argwhere(is_peak)[np.argsort(-grid[is_peak], kind="stable")[:PEAKS]]
    peak = np.full(grid.shape, -1)
    for rank, (row, column) in reversed(list(enumerate(places))):
        peak[max(row - 2, 0) : row + 3, max(column - 1, 0) : column + 2] = rank
    return peak.ravel()


def _likeliest_of_each_peak(cells: _Cells, count: int, reach: float) -> Array:
    chosen = np.zeros(len(cells.peak), dtype=bool)
    in_reach = (cells.log_mass > cells.log_mass.max() - reach) & (cells.peak >= 0)
    for peak in np.unique(cells.peak[in_reach]):
        rows = np.flatnonzero(in_reach & (cells.peak == peak))
        chosen[rows[np.argsort(-cells.log_mass[rows], kind="stable")[:count]]] = True
    return chosen


def _answer_of_cells(purity: Array, ploidy: Array, mass: Array) -> Array:
    """(cells,) which distinct answer each belongs to: those around a peak share one. It is PEAKS for all the rest."""
    answer = np.full(len(mass), PEAKS)
    for number in range(PEAKS):
        left = answer == PEAKS
        top = np.argmax(np.where(left, mass, -1))
        purity_apart, ploidy_apart = np.abs(np.log(purity / purity[top])), np.abs(np.log(ploidy / ploidy[top]))
        answer[left & (ploidy_apart < SAME_PLOIDY) & (purity_apart < SAME_PURITY)] = number
    return answer


def _temper(mass: Array, answer: Array, power: float) -> Array:
    """The cells' `mass`, with each answer's total raised to the `power`, and its shape kept."""
    totals = np.bincount(answer, mass) + 1e-300
    tempered = mass * totals[answer] ** (power - 1)
    return tempered / tempered.sum()


def _solutions(
    stretches: Stretches, purity: Array, ploidy: Array, mass: Array, answer: Array
) -> tuple[list[Solution], Array]:
    """The distinct answers, each the mean of its cells; and the `Posterior.weights` of the first."""
    found: list[tuple[float, ...]] = []
    for number in np.unique(answer[answer < PEAKS]):
        own = answer == number
        means = np.average([purity[own], ploidy[own]], axis=1, weights=mass[own] + 1e-300)
        found.append((mass[own].sum(), *means))
    probability, purity, ploidy = np.array(sorted(found, reverse=True)).T
    joint = _joint(stretches, purity, ploidy)
    weights = np.exp(joint - _log_sum(joint)[:, None, None, None])
    doubled = weights.sum(axis=(1, 2)) @ KIND_DOUBLED
    median_copies = (stretches.usual_ratio * mean_copies(purity, ploidy) - 2 * (1 - purity)) / purity
    rows = np.column_stack([purity, ploidy, probability, doubled, median_copies]).tolist()
    return [Solution(*row) for row in rows], weights[0]


def _interval(odds: Array, width: Array, mass: Array, scale_sd: float) -> tuple[float, float]:
    """Quantiles of the purity, with each cell's mass spread over its width."""
    odds, width, mass = (column[mass > 1e-6] for column in (odds, width, mass))
    within = _to_purity(odds[:, None] + width[:, None] * np.linspace(-0.4, 0.4, 5))
    errors = np.linspace(-3, 3, 13)
    purity = np.minimum(within[:, :, None] * np.exp(scale_sd * errors), 1)
    weights = np.broadcast_to(mass[:, None, None] * np.exp(-0.5 * errors**2), purity.shape)
    low, high = np.quantile(purity, INTERVAL, weights=weights, method="inverted_cdf")
    return float(low), float(high)
