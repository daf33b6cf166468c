"""The posterior of purity and ploidy, on a grid whose likeliest cells are divided until the peaks are resolved."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from karyoflow.bulk.purity.grid import ODDS_POLE, Grid, to_purity
from karyoflow.bulk.purity.likelihood import MISFITS, Stretches, joint_likelihood, log_likelihood, log_sum, mean_copies
from karyoflow.bulk.purity.posterior import Posterior, summarise
from karyoflow.bulk.purity.priors import PLOIDY_RANGE, PURITY_RANGE, log_prior
from karyoflow.bulk.purity.result import Declared
from karyoflow.model import Array

PLOIDY_STEP = 0.18
PURITY_STEP = 0.1  # on the scale of `to_odds`: 10% of a low purity, and 0.035 of a high one
MAX_CHANGE = 2.0  # copies; cells are skipped in which the genome would differ from its median by more, on average

PEAKS = 6  # of the coarse grid, that are looked at closely
PEAK_REACH = 15.0  # if their log posterior is within this of the highest
COARSE_MISS = 0.5  # and of what the coarse grid can lose on each piece by missing the top of a peak
# Each round divides this many cells of each peak, in so many by purity and by ploidy. Ploidy is pinned more tightly.
ROUNDS = ((4, 3, 3), (4, 3, 3), (9, 1, 3))


@dataclass(frozen=True)
class _Cells:
    """Cells of one size. A side that the user has fixed has no width."""

    odds: Array  # (cells,) the middle of each, on the scale of `to_odds`
    ploidy: Array
    log_mass: Array  # of the posterior, up to the evidence
    peak: Array  # which peak of the coarse grid it belongs to; -1 for none
    odds_width: float
    ploidy_width: float

    def take(self, rows: Array) -> _Cells:
        columns = self.odds[rows], self.ploidy[rows], self.log_mass[rows], self.peak[rows]
        return _Cells(*columns, self.odds_width, self.ploidy_width)


def search(stretches: Stretches, declared: Declared, scale_sd: float) -> Posterior:
    """`scale_sd` is an error of the log of the purity that the stretches cannot show."""
    ploidy_limits = declared.ploidy or PLOIDY_RANGE
    grid = Grid.over(declared.purity or PURITY_RANGE, PURITY_STEP, ploidy_limits, PLOIDY_STEP)
    cells = _coarse_grid(stretches, grid)
    reach = PEAK_REACH + COARSE_MISS * stretches.trust.sum()
    leaves: list[_Cells] = []
    for count, by_purity, by_ploidy in ROUNDS:
        divided = _likeliest_of_each_peak(cells, count, PEAK_REACH if leaves else reach)
        if by_purity == 1:
            divided &= cells.ploidy_width > _ploidy_sd(stretches, to_purity(cells.odds), cells.ploidy)
        if divided.any():
            leaves.append(cells.take(~divided))
            cells = _divide(stretches, cells.take(divided), by_purity, by_ploidy)
    leaves.append(cells)

    odds = np.concatenate([part.odds for part in leaves])
    ploidy = np.concatenate([part.ploidy for part in leaves]).clip(*ploidy_limits)
    log_mass = np.concatenate([part.log_mass for part in leaves])
    width = np.concatenate([np.full(len(part.odds), part.odds_width) for part in leaves])
    return summarise(stretches, grid, odds, width, ploidy, log_mass, scale_sd)


def _coarse_grid(stretches: Stretches, grid: Grid) -> _Cells:
    """Peaks are far narrower than a cell, so a cell is judged where a common level has a whole number of copies."""
    purity, middle, ploidy = grid.purity, grid.ploidy, grid.ploidy
    odds_width, ploidy_width = grid.odds_width, grid.ploidy_width
    normal = 2 * (1 - purity) / purity
    for ratio in reversed(stretches.common_ratios):
        whole = np.rint(ratio * (middle + normal) - normal)
        exact = (whole + normal) / ratio - normal
        ploidy = np.where(np.abs(exact - middle) <= ploidy_width / 2, exact, ploidy)

    beyond_noise = np.maximum(np.abs(stretches.ratio - stretches.usual_ratio) - 2 * stretches.error, 0)
    change = np.average(np.minimum(beyond_noise, 1), weights=stretches.length_bp) * (ploidy + normal)
    tried = change <= max(MAX_CHANGE, change.min())
    likelihood = np.full(len(purity), -np.inf)
    likelihood[tried] = log_sum(log_likelihood(stretches, purity[tried], ploidy[tried], MISFITS[1], coarse=True))
    log_mass = likelihood + _log_prior_mass(stretches, purity, ploidy, odds_width, ploidy_width)
    peak = _peak_of_cells(log_mass.reshape(len(grid.odds_axis), -1))
    return _Cells(grid.odds, ploidy, log_mass, peak, odds_width, ploidy_width)


def _divide(stretches: Stretches, parents: _Cells, by_purity: int, by_ploidy: int) -> _Cells:
    counts = (by_purity if parents.odds_width else 1, by_ploidy if parents.ploidy_width else 1)
    odds_width, ploidy_width = parents.odds_width / counts[0], parents.ploidy_width / counts[1]
    across, along = (steps.ravel() for steps in np.meshgrid(*(np.arange(count) - (count - 1) / 2 for count in counts)))
    odds = parents.odds[:, None] + across * odds_width
    purity, parent_purity = to_purity(odds), to_purity(parents.odds)[:, None]
    # Ridges run where the commonest level keeps its copies: ratio (ploidy + 2 / purity - 2) - 2 / purity is constant.
    slant = 2 * (1 / stretches.common_ratios[0] - 1) * (1 / purity - 1 / parent_purity)
    ploidy = np.maximum(parents.ploidy[:, None] + slant + along * ploidy_width, 0.5).ravel()

    likelihood = log_sum(joint_likelihood(stretches, purity.ravel(), ploidy))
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
