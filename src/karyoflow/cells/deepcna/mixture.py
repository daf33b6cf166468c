"""DeepCNA's per-cell mixture over copy-number states (equations 3 to 12).

It works on the square root of each segment's level, not its logarithm: copy number 0 is then an ordinary state, and
counting noise is the same in every state. Noise beyond counting grows with the state.
"""

from __future__ import annotations

import math

import numpy as np

from karyoflow.cells.ploidy import Levels, summarise, weigh_ploidies
from karyoflow.cells.result import PloidyFit
from karyoflow.cells.sample import ratio
from karyoflow.model import Array
from karyoflow.numerics.hmm import BACKGROUND
from karyoflow.numerics.jit import kernel
from karyoflow.params.cells import CellParams, parse_ploidy

_SEGMENT_ERROR = 0.03  # bias that no segment's length averages away
_STRAY = 0.1  # share of the common segments that hold a breakpoint of the cell's own
_LOWEST_BASELINE = 0.2  # root of one copy's level at ploidy 25: EM on an almost empty cell would run to 0
_ITERATIONS = 20
_CONVERGED = 1e-3


def search_baseline(
    level: Array, error: Array, share: Array, wobble: float, limits: tuple[float, float] | None
) -> PloidyFit:
    """One cell's ploidy, from its segments' levels, standard errors and shares of the genome."""
    autosomal = share > 0
    stray = np.full(autosomal.sum(), _STRAY)
    found = weigh_ploidies(Levels(level[autosomal], error[autosomal], share[autosomal], stray, wobble), limits)
    return summarise(found, declared=limits is not None)


@kernel
def fit_mixture(level: Array, counting: Array, relative: Array, ploidy: float, highest: int) -> tuple[Array, float]:
    """EM from one baseline. Returns each segment's copy number, and the copies per unit of level.

    A segment's level has variance `counting * level + relative * level^2`.
    """
    roots = np.sqrt(np.maximum(np.arange(highest + 1.0), BACKGROUND))
    weights, posterior = np.full(highest + 1, 1 / (highest + 1)), np.zeros(highest + 1)
    calls, baseline, inflation = np.zeros(len(level), np.int16), 1 / math.sqrt(ploidy), 1.0
    for iteration in range(_ITERATIONS):
        totals, cross, square, misfit = np.full(highest + 1, 0.1), 1e-9 * baseline, 1e-9, 0.0
        for k in range(len(level)):
            root, copies = math.sqrt(level[k]), level[k] / baseline**2
            if copies > highest + 0.5:  # beyond the states: recalculated from the level
                calls[k] = min(round(copies), 30_000)
                continue
            variance = inflation * (counting[k] + relative[k] * max(level[k], baseline**2)) / 4
            first, stop = max(int(copies) - 1, 0), min(int(copies) + 3, highest + 1)
            nearest, total = (root - baseline * roots[round(copies - 1e-9)]) ** 2, 1e-300
            for s in range(first, stop):  # equation 7
                posterior[s] = weights[s] * math.exp(
                    min((nearest - (root - baseline * roots[s]) ** 2) / (2 * variance), 50)
                )
                total += posterior[s]
            calls[k] = first + posterior[first:stop].argmax()  # equation 12
            for s in range(first, stop):
                gamma = posterior[s] / total
                totals[s] += gamma
                cross += gamma * root * roots[s] / variance
                square += gamma * roots[s] ** 2 / variance
                misfit += gamma * min((root - baseline * roots[s]) ** 2 / variance, 9.0)
        moved = abs(cross / square / baseline - 1) + np.abs(totals / totals.sum() - weights).max() / 10
        baseline, weights = min(max(cross / square, _LOWEST_BASELINE), 2.0), totals / totals.sum()  # equations 9 and 11
        inflation = max(inflation * misfit / totals.sum(), 1.0)  # equation 10
        if iteration and moved < _CONVERGED:
            break
    return calls, 1 / baseline**2


def call_segments(
    reads: Array, expected: Array, dispersion: Array, share: Array, wobble: float, params: CellParams
) -> tuple[Array, float, PloidyFit]:
    """One cell's copy numbers (segments,), its reads per copy over `expected`, and the posterior of its ploidy."""
    scale = max(float(ratio(reads, expected) @ share), 1e-6)
    level, counting = ratio(reads, expected * scale), 1 / (expected * scale)
    relative = dispersion + _SEGMENT_ERROR**2
    error = np.sqrt(counting * np.maximum(level, 0.1) + relative * level**2)
    fit = search_baseline(level, error, share, max(wobble, _SEGMENT_ERROR), parse_ploidy(params.ploidy))
    calls, ploidy = fit_mixture(level, counting, relative, fit.ploidy, params.max_copy_number)
    return calls, scale / ploidy, fit
