"""Cells that are too noisy or are copying their DNA, as outliers from the noise of their own library.

A variance v is log-normal among a library's sound cells. A faulty cell adds to the typical v an amount that is
log-uniform over the range that its fault can give. Both are seen through the error of measuring v, so low depth
counts as no fault.
"""

from __future__ import annotations

import numpy as np
from scipy.special import logsumexp, ndtri

from karyoflow.cells.noise import FINE, WAVE, WHITE
from karyoflow.cells.result import NOISY, PASS, REPLICATING
from karyoflow.cells.sample import Genome
from karyoflow.model import Array

_FAULTY = 0.05  # prior of each fault
_SOUND_SD = 0.7  # of log variance, among a library's sound cells
MOST_SOUND = np.exp(_SOUND_SD * ndtri(0.99))  # times the typical variance: 99% of sound cells have less
_NOISY_RANGE = (0.25**2, 2.0)  # from where one bin cannot tell 2 copies from 3 at any depth
REPLICATING_RANGE = (0.1**2, 0.35**2)  # up to a genome half copied; the GC curve absorbs much of that
_DAMAGED_RANGE = (0.11**2, 0.5**2)  # of long runs: from where a third of those at 4 copies are miscalled
_GAINS_IF_SOUND, _GAINS_IF_DAMAGED = 0.3, 0.05  # share of a cell's own events that are gains
_TYPICAL_QUANTILE = 0.35  # a sound cell still, when a third of the library is faulty
_QUANTILES = (np.arange(40) + 0.5) / 40


def typical_noise(noise: Array, library: Array, libraries: int) -> Array:
    """(libraries, 4) the noise of a sound cell in each library, from that of some cells (cells, 4)."""
    chosen = [noise[library == number] if (library == number).any() else noise for number in range(libraries)]
    return np.array([np.quantile(rows, _TYPICAL_QUANTILE, axis=0) for rows in chosen])


def _fault_log_odds(
    variance: Array, error: Array, typical: Array, added: tuple[float, float], sound_sd: float = _SOUND_SD
) -> Array:
    """(cells,) for the fault that adds a variance in the range `added`. All is on the scale of log(v + floor)."""
    floor = (5 * error + added[0] / 10)[:, None]
    seen = np.log(variance[:, None] + floor)
    spread = np.hypot(error[:, None] / np.exp(seen), 0.15)  # the second term smooths over the quantiles

    def log_density(values: Array) -> Array:
        return logsumexp(-0.5 * ((seen - np.log(values + floor)) / spread) ** 2, axis=1)

    sound = np.maximum(typical, added[0] / 10)[:, None] * np.exp(sound_sd * ndtri(_QUANTILES))
    faulty = typical[:, None] + added[0] * (added[1] / added[0]) ** _QUANTILES
    return log_density(faulty) - log_density(sound) + np.log(_FAULTY / (1 - _FAULTY))


def judge_noise(noise: Array, error: Array, typical: Array, genome: Genome) -> tuple[Array, Array]:
    """Each cell's status, and its log odds against passing. `noise`, its `error` and `typical` are (cells, 4)."""
    local, usual = (x[:, WHITE] + x[:, WAVE] for x in (noise, typical))
    noisy = _fault_log_odds(local, np.linalg.norm(error[:, FINE], axis=1), usual, _NOISY_RANGE)
    replicating = _fault_log_odds(noise[:, WAVE], error[:, WAVE], typical[:, WAVE], REPLICATING_RANGE)
    if genome.coarse:
        replicating[:] = -np.inf
    wavy = noise[:, WAVE] - typical[:, WAVE] > noise[:, WHITE] - typical[:, WHITE]
    status = np.full(len(noise), PASS, dtype=object)
    status[replicating > 0] = REPLICATING
    status[(noisy > 0) & ~(wavy & (replicating > 0))] = NOISY
    return status, np.where(status == REPLICATING, replicating, noisy)


def loss_log_odds(change: Array, genome: Genome) -> float:
    """That a nucleus was cut or badly amplified, from its `change` (bins,) of copies against the nearest group.

    Such a nucleus has lost many pieces and gained none, while about half of a genome's own events are gains.
    """
    signs = np.sign(change)
    pieces = signs[genome.steps(signs)]
    gains, losses = np.count_nonzero(pieces > 0), np.count_nonzero(pieces < 0)
    by_gains = gains * np.log(_GAINS_IF_DAMAGED / _GAINS_IF_SOUND)
    by_losses = losses * np.log((1 - _GAINS_IF_DAMAGED) / (1 - _GAINS_IF_SOUND))
    return float(by_gains + by_losses + np.log(_FAULTY / (1 - _FAULTY)))


def damage_log_odds(noise: Array, error: Array) -> Array:
    """(cells,) that a nucleus was damaged: long runs lie far from its own calls, as in no other cell of its library.

    `noise` and its standard `error` are (cells, 4). Libraries that wobble also differ more from cell to cell.
    """
    wobble = noise[:, ~FINE].sum(axis=1)
    low, middle = np.quantile(np.maximum(wobble, _DAMAGED_RANGE[0] / 10), [0.16, 0.5])
    spread, typical = max(np.log(middle / low), _SOUND_SD), np.full(len(wobble), middle)
    return _fault_log_odds(wobble, np.linalg.norm(error[:, ~FINE], axis=1), typical, _DAMAGED_RANGE, spread)
