"""From the posterior on cells of purity and ploidy to distinct solutions, an interval and a surface."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from karyoflow.bulk.purity.grid import Grid, to_purity
from karyoflow.bulk.purity.likelihood import Stretches, joint_likelihood, log_sum, mean_copies
from karyoflow.bulk.purity.result import Solution, Surface
from karyoflow.bulk.purity.states import KIND_DOUBLED
from karyoflow.model import Array

ANSWERS = 6  # the most that are listed
SAME_PLOIDY, SAME_PURITY = 0.1, 0.2  # solutions that differ by less than these shares are one answer
INTERVAL = (0.025, 0.975)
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


def summarise(
    stretches: Stretches, grid: Grid, odds: Array, width: Array, ploidy: Array, log_mass: Array, scale_sd: float
) -> Posterior:
    """The arrays are (cells,), which may be finer than those of the `grid`. `width` is on the scale of the `odds`.

    `scale_sd` is an error of the log of the purity that the cells do not show.
    """
    evidence = float(np.logaddexp.reduce(log_mass))
    mass = np.exp(log_mass - evidence)
    answer = _answer_of_cells(to_purity(odds), ploidy, mass)
    mass = _temper(mass, answer, PEAK_POWER[stretches.has_alleles])
    solutions, weights = _solutions(stretches, to_purity(odds), ploidy, mass, answer)
    interval = _interval(odds, width, mass, scale_sd)
    surface = _surface(grid.odds_axis, grid.ploidy_axis, odds, ploidy, log_mass)
    return Posterior(solutions, interval, evidence, surface, weights)


def _surface(odds_axis: Array, ploidy_axis: Array, odds: Array, ploidy: Array, log_mass: Array) -> Surface:
    """The mass of cells of all sizes, gathered on the coarse grid."""
    row = np.searchsorted((odds_axis[1:] + odds_axis[:-1]) / 2, odds)
    column = np.searchsorted((ploidy_axis[1:] + ploidy_axis[:-1]) / 2, ploidy)
    grid = np.full((len(odds_axis), len(ploidy_axis)), -np.inf)
    np.logaddexp.at(grid, (row, column), log_mass)
    return Surface(to_purity(odds_axis), ploidy_axis, (grid - grid.max()).astype(np.float32))


def _answer_of_cells(purity: Array, ploidy: Array, mass: Array) -> Array:
    """(cells,) which distinct answer each belongs to: those around a peak share one. It is ANSWERS for all the rest."""
    answer = np.full(len(mass), ANSWERS)
    for number in range(ANSWERS):
        left = answer == ANSWERS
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
    for number in np.unique(answer[answer < ANSWERS]):
        own = answer == number
        means = np.average([purity[own], ploidy[own]], axis=1, weights=mass[own] + 1e-300)
        found.append((mass[own].sum(), *means))
    probability, purity, ploidy = np.array(sorted(found, reverse=True)).T
    joint = joint_likelihood(stretches, purity, ploidy)
    weights = np.exp(joint - log_sum(joint)[:, None, None, None])
    doubled = weights.sum(axis=(1, 2)) @ KIND_DOUBLED
    median_copies = (stretches.usual_ratio * mean_copies(purity, ploidy) - 2 * (1 - purity)) / purity
    rows = np.column_stack([purity, ploidy, probability, doubled, median_copies]).tolist()
    return [Solution(*row) for row in rows], weights[0]


def _interval(odds: Array, width: Array, mass: Array, scale_sd: float) -> tuple[float, float]:
    """Quantiles of the purity, with each cell's mass spread over its width."""
    odds, width, mass = (column[mass > 1e-6] for column in (odds, width, mass))
    within = to_purity(odds[:, None] + width[:, None] * np.linspace(-0.4, 0.4, 5))
    errors = np.linspace(-3, 3, 13)
    purity = np.minimum(within[:, :, None] * np.exp(scale_sd * errors), 1)
    weights = np.broadcast_to(mass[:, None, None] * np.exp(-0.5 * errors**2), purity.shape)
    low, high = np.quantile(purity, INTERVAL, weights=weights, method="inverted_cdf")
    return float(low), float(high)
