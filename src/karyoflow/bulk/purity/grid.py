"""Grids over purity and ploidy. Purity is on a scale that is logarithmic when it is low, and nearly even when high."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from karyoflow.model import Array

ODDS_POLE = 1.55


def to_odds(purity: Array) -> Array:
    """The log of the purity's odds against ODDS_POLE."""
    return np.log(purity / (ODDS_POLE - purity))


def to_purity(odds: Array) -> Array:
    return np.minimum(ODDS_POLE / (1 + np.exp(-odds)), 1)


@dataclass(frozen=True)
class Grid:
    """The middles of equal cells. A side that the user has fixed has one cell, of no width."""

    odds_axis: Array
    odds_width: float
    ploidy_axis: Array
    ploidy_width: float

    @classmethod
    def over(
        cls, purities: tuple[float, float], odds_step: float, ploidies: tuple[float, float], ploidy_step: float
    ) -> Grid:
        lowest, highest = to_odds(np.array(purities))
        return cls(*_axis(lowest, highest, odds_step), *_axis(*ploidies, ploidy_step))

    @property
    def odds(self) -> Array:
        """(cells,) as are the next two. Ploidy changes fastest."""
        return np.repeat(self.odds_axis, len(self.ploidy_axis))

    @property
    def purity(self) -> Array:
        return to_purity(self.odds)

    @property
    def ploidy(self) -> Array:
        return np.tile(self.ploidy_axis, len(self.odds_axis))


def _axis(low: float, high: float, step: float) -> tuple[Array, float]:
    count = max(round((high - low) / step), 1)
    width = (high - low) / count
    return low + width * (np.arange(count) + 0.5), width
