"""Hidden Markov models for read counts whose noise is correlated along the genome.

A bin's reads y have mean m * (1 + u) and variance m + white * m^2, where u is a sum of three AR(1) processes that
start afresh on each chromosome. `noise` holds the four variances (white first), and `decay` the three correlations
between adjacent bins. Each state carries the Kalman estimate of u along its own best path, so u is integrated out.
Costs are negative log probabilities.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from karyoflow.model import Array
from karyoflow.numerics.jit import kernel

F: Any = np.float32  # kernels keep to single precision, so that loops over states fill the CPU's vectors
BACKGROUND = 0.04  # copies' worth of mismapped reads where there is no DNA
MOST_COPIES = 2000
OUTLIER_COST, OUTLIER_SLOPE = 6.0, 0.1  # a bin's misfit counts in full up to 3.5 SD, and a tenth beyond
OUTLIER_SD = math.sqrt(2 * OUTLIER_COST)
CLIP_SD = 2.5  # no bin moves the estimate of u by more than one this far off would
_BEAM = 12.0  # a path this far behind the leader starts no new run


@kernel
def kalman_gains(noise: Array, decay: Array, counting: float, length: int) -> Array:
    """(length, 4) by place on a chromosome: the relative variance of a predicted bin, then the three gains.

    The variance leaves out `counting`, that of a typical bin's Poisson noise.
    """
    found, covariance, column = np.empty((length, 4), F), np.diag(noise[1:].copy()), np.empty(3)
    for place in range(length):
        for i in range(3):
            column[i] = covariance[i, 0] + covariance[i, 1] + covariance[i, 2]
        variance = noise[0] + column[0] + column[1] + column[2]
        found[place, 0] = variance
        for i in range(3):
            found[place, i + 1] = column[i] / (variance + counting)
            for j in range(3):
                covariance[i, j] = decay[i] * decay[j] * (covariance[i, j] - found[place, i + 1] * column[j])
            covariance[i, i] += noise[i + 1] * (1 - decay[i] ** 2)
    return found


@kernel
def misfit(reads: float, mean: float, dispersion: float) -> float:
    """Half the negative binomial deviance, to third order, with a heavy tail."""
    between = (reads + mean + mean) * F(1 / 3)
    half = F(0.5) * (reads - mean) * (reads - mean) / (between + dispersion * between * between + F(1e-9))
    return min(half, F(OUTLIER_COST * (1 - OUTLIER_SLOPE)) + F(OUTLIER_SLOPE) * half)


@kernel
def _trust(per_copy: float, copies: float, variance: float, counting: float) -> tuple[float, float]:
    """For one bin: the share of the typical bin's gain that it earns, and the largest surprise that counts."""
    total = variance + F(1) / (per_copy * max(copies, F(1)) + F(1e-9))
    return min((variance + counting) / total, F(1)), F(CLIP_SD) * F(math.sqrt(total))


@kernel
def _follow_guides(reads: Array, per_copy: Array, guides: Array, gains: Array, decay: Array, counting: Array) -> Array:
    """(rows,) the cost of one chromosome (bins, rows) with no edit. `gains` is (bins, 4, rows).

    Each bin waits for the one before it, so the rows go side by side to keep the CPU busy.
    """
    rows = len(counting)
    cost, wave, arm, slow = np.zeros(rows), np.zeros(rows, F), np.zeros(rows, F), np.zeros(rows, F)
    keep_wave, keep_arm, keep_slow = decay[0], decay[1], decay[2]
    for b in range(len(reads)):
        for row in range(rows):
            y, unit, variance = reads[b, row], per_copy[b, row], gains[b, 0, row]
            level = max(guides[b, row], F(BACKGROUND))
            mean = unit * level * (F(1) + wave[row] + arm[row] + slow[row])
            cost[row] += misfit(y, mean, variance) * F(unit > 0)
            share, limit = _trust(unit, level, variance, counting[row])
            surprise = share * min(max((y - mean) / (unit * max(level, F(1)) + F(1e-9)), -limit), limit)
            wave[row] = keep_wave * (wave[row] + gains[b, 1, row] * surprise)
            arm[row] = keep_arm * (arm[row] + gains[b, 2, row] * surprise)
            slow[row] = keep_slow * (slow[row] + gains[b, 3, row] * surprise)
    return cost


@kernel
def _may_have_edits(
    reads: Array, per_copy: Array, guides: Array, white: Array, rare_step: Array, known_step: Array
) -> Array:
    """(rows,) whether one copy more or less would pay somewhere on one chromosome (bins, rows).

    Waves count as white noise here, which makes edits easier.
    """
    up, down = np.minimum(rare_step, known_step[0]), np.minimum(rare_step, known_step[0])
    least = np.zeros(len(white), F)  # the cost of the best edit so far, or of an outlier's
    for b in range(len(reads)):
        known = known_step[b]
        for row in range(len(white)):
            y, unit, step = reads[b, row], per_copy[b, row], min(rare_step[row], known)
            level = max(guides[b, row], F(BACKGROUND))
            here = misfit(y, unit * level, white[row])
            as_outlier = F(OUTLIER_COST + 1) - here * F(unit > 0)
            least[row] = min(least[row], min(as_outlier, min(up[row], down[row]) + step))
            up[row] = min(up[row], step) + misfit(y, unit * (level + F(1)), white[row]) - here
            down[row] = min(down[row], step) + misfit(y, unit * max(level - F(1), F(BACKGROUND)), white[row]) - here
    return np.minimum(least, np.minimum(up, down)) < 0


@kernel
def _by_bin(values: Array, first: int, stop: int) -> Array:
    """(bins, rows) float32, of the bins first:stop of `values` (rows, bins)."""
    turned = np.empty((stop - first, len(values)), F)
    for row in range(len(values)):
        for b, value in enumerate(values[row, first:stop]):
            turned[b, row] = value
    return turned


@kernel
def _best_runs(
    reads: Array,
    per_copy: Array,
    guide: Array,
    gains: Array,
    decay: Array,
    counting: float,
    steps: Array,
    offsets: Array,
    entry: Array,
    runs: Array,
) -> float:
    """Viterbi on one chromosome. Leaves in `runs[b]` the best state at bin b, and where its run began."""
    states = len(offsets)
    total, began = entry + steps[0], np.zeros(states, np.int32)
    wave, arm, slow = np.zeros(states, F), np.zeros(states, F), np.zeros(states, F)
    total[0], cost, best = 0, 0.0, 0
    keep_wave, keep_arm, keep_slow = decay[0], decay[1], decay[2]
    for b in range(len(reads)):
        y, unit, copies, step = reads[b], per_copy[b], F(guide[b]), steps[b]
        variance, to_wave, to_arm, to_slow = gains[b, 0], gains[b, 1], gains[b, 2], gains[b, 3]
        share, limit = _trust(unit, copies + offsets[best], variance, counting)
        lead_wave, lead_arm, lead_slow, seen = wave[best], arm[best], slow[best], F(unit > 0)
        for s in range(states):
            jumps = step + entry[s] < total[s]
            began[s] = b if jumps else began[s]
            own_wave = lead_wave if jumps else wave[s]
            own_arm = lead_arm if jumps else arm[s]
            own_slow = lead_slow if jumps else slow[s]
            level = max(copies + offsets[s], F(BACKGROUND))
            mean = unit * level * max(F(1) + own_wave + own_arm + own_slow, F(0.1))
            total[s] = min(total[s], step + entry[s]) + seen * misfit(y, mean, variance)
            surprise = share * min(max((y - mean) / (unit * max(level, F(1)) + F(1e-9)), -limit), limit)
            wave[s] = keep_wave * (own_wave + to_wave * surprise)
            arm[s] = keep_arm * (own_arm + to_arm * surprise)
            slow[s] = keep_slow * (own_slow + to_slow * surprise)
        least = total[best]
        for s in range(states):
            if total[s] < least:
                best, least = s, total[s]
        for s in range(states):
            total[s] -= least
        runs[b, 0], runs[b, 1] = best, began[best]
        cost += least
    return cost


@kernel
def _exact_offset(reads: Array, per_copy: Array, guide: Array, offset: int) -> int:
    """The whole offset that best fits a run for which the ladder of offsets chose `offset`."""
    excess = weight = 0.0
    for b in range(len(reads)):
        level = max(guide[b] + offset, 1)
        excess += (reads[b] - per_copy[b] * guide[b]) / level
        weight += per_copy[b] / level
    return round(excess / weight) if abs(offset) > 4 and weight > 0 else offset


@kernel
def _apply_runs(
    reads: Array, per_copy: Array, copies: Array, steps: Array, offsets: Array, entry: Array, runs: Array
) -> float:
    """Edit one chromosome's `copies` by the path that `_best_runs` left in `runs`. Returns the cost of the edits."""
    cost, end = 0.0, len(reads)
    while end > 0:
        state, start = runs[end - 1]
        if state or start:
            cost += steps[start] + entry[state]
        if state:
            offset = _exact_offset(reads[start:end], per_copy[start:end], copies[start:end], int(offsets[state]))
            for b in range(start, end):
                copies[b] = min(max(copies[b] + offset, 0), MOST_COPIES)
        end = start
    return cost


@kernel
def decode_edits(
    reads: Array,
    per_copy: Array,
    guides: Array,
    noise: Array,
    decay: Array,
    rare_step: Array,
    known_step: Array,
    edges: Array,
    offsets: Array,
    entry: Array,
    screen: bool,
) -> tuple[Array, Array]:
    """The best copy numbers (rows, bins) as runs of `offsets` from `guides`, and costs (rows, 3).

    The costs are the total, the part of it that pays for the edits, and the total with no edit. Totals include the
    width of each bin's distribution, so they can be compared between one `noise` and another. A change of offset at
    bin b costs min(rare_step[row], known_step[b]), plus the `entry` of the new offset. Offset 0 comes first.
    Bins where `per_copy` is 0 are passed over. With `screen`, so are chromosomes that show no sign of an edit.
    """
    rows, longest = len(reads), max([edges[chrom + 1] - edges[chrom] for chrom in range(len(edges) - 1)])
    found, costs, runs = guides.copy(), np.zeros((rows, 3)), np.empty((longest, 2), np.int32)
    counting, white = np.empty(rows, F), np.empty(rows, F)
    gains, widths = np.empty((longest, 4, rows), F), np.zeros((longest + 1, rows))
    for row in range(rows):
        counting[row], white[row] = reads.shape[1] / (reads[row].sum() + 1), noise[row, 0] + noise[row, 1]
        own = kalman_gains(noise[row], decay, counting[row], longest)
        for place in range(longest):  # loops, since numba takes seconds to compile an assignment to a slice
            widths[place + 1, row] = widths[place, row] + 0.5 * math.log1p(own[place, 0] / counting[row])
            for column in range(4):
                gains[place, column, row] = own[place, column]
    for chrom in range(len(edges) - 1):
        first, stop = edges[chrom], edges[chrom + 1]
        turned = _by_bin(reads, first, stop), _by_bin(per_copy, first, stop), _by_bin(guides, first, stop)
        plain = _follow_guides(*turned, gains, decay, counting)
        searched = np.full(rows, len(offsets) > 1)
        if screen and len(offsets) > 1:
            searched = _may_have_edits(*turned, white, rare_step, known_step[first:stop])
        for row in range(rows):
            best = plain[row]
            if searched[row]:
                y, unit, copies = reads[row, first:stop], per_copy[row, first:stop], found[row, first:stop]
                steps = np.minimum(known_step[first:stop], rare_step[row])
                best = _best_runs(y, unit, copies, gains[:, :, row], decay, counting[row], steps, offsets, entry, runs)
                costs[row, 1] += _apply_runs(y, unit, copies, steps, offsets, entry, runs)
            costs[row, 0] += best + widths[stop - first, row]
            costs[row, 2] += plain[row] + widths[stop - first, row]
    return found, costs


@kernel
def decode_states(
    reads: Array, means: Array, extra: Array, moves: Array, gains: Array, decay: Array, counting: float
) -> Array:
    """The best path (bins,) on one chromosome through states that have their own `means` (bins, states).

    `extra` (bins, states) is added to each bin's cost, and `moves` (from, to) is the cost of a change of state.
    """
    bins, states = means.shape
    came, total, drift = np.zeros((bins, states), np.int32), np.zeros(states), np.zeros((states, 3), F)
    new_total, new_drift = total.copy(), drift.copy()
    for b in range(bins):
        leader = total.argmin()
        for s in range(states):
            new_total[s], came[b, s] = total[s], s
        for before in range(states if b else 0):
            if total[before] < total[leader] + _BEAM:
                for s in range(states):
                    if total[before] + moves[before, s] < new_total[s]:
                        new_total[s], came[b, s] = total[before] + moves[before, s], before
        share, limit = _trust(means[b, leader], F(1), gains[b, 0], counting)
        for s in range(states):
            before = came[b, s]
            mean = means[b, s] * max(F(1) + drift[before, 0] + drift[before, 1] + drift[before, 2], F(0.1))
            new_total[s] += misfit(reads[b], mean, gains[b, 0]) + extra[b, s]
            surprise = share * min(max((reads[b] - mean) / (means[b, s] + F(1e-9)), -limit), limit)
            for i in range(3):
                new_drift[s, i] = decay[i] * (drift[before, i] + gains[b, i + 1] * surprise)
        total, new_total, drift, new_drift = new_total, total, new_drift, drift
    path = np.empty(bins, np.int64)
    path[-1] = total.argmin()
    for b in range(bins - 1, 0, -1):
        path[b - 1] = came[b, path[b]]
    return path
