"""The two inner loops of the fit."""

from __future__ import annotations

import math

import numpy as np

from karyoflow.model import Array
from karyoflow.numerics.jit import kernel
from karyoflow.numerics.lattice import states_in_reach, weigh_states

KINDS = 12  # of genome. As a constant, it lets the compiler unroll the loops over them
NEGLIGIBLE = 0.3  # a state whose likelihood is below this share of a stray's, even before its prior, is skipped


@kernel
def sum_over_states(
    pieces: tuple[Array, Array, Array, Array, Array, Array],
    states: tuple[Array, Array, Array, Array, Array],
    purity: Array,
    mixes: Array,
) -> Array:
    """(points, mixes, kinds) the sum over pieces of the log of each one's likelihood, summed over its states.

    `pieces` holds, as (points, pieces), the copies that each ratio stands for, their SD, and the density of a stray
    piece; then (pieces, shares) allele likelihoods, and (pieces,) the cost of having no copies and the weight of its
    log. `states` holds their total, minor, emptiness, size and prior. `purity` is (points,).
    """
    copies, sd, stray, alleles, empty_cost, trust = pieces
    total, minor, emptiness, size, prior = states
    last_share = alleles.shape[1] - 1
    found = np.zeros((len(purity), len(mixes), KINDS))
    product, by_size, mixed = np.ones((len(mixes), KINDS)), np.zeros((mixes.shape[1], KINDS)), np.zeros(KINDS)
    column, weights = np.zeros(len(total), dtype=np.int64), np.zeros(len(total))
    for point in range(len(purity)):
        normal = 1 - purity[point]
        for state in range(len(total)):
            minor_share = (purity[point] * minor[state] + normal) / (purity[point] * total[state] + 2 * normal + 1e-9)
            column[state] = int(2 * minor_share * last_share + 0.5)
        for piece in range(copies.shape[1]):
            centre, width = copies[point, piece], sd[point, piece]
            first, stop = states_in_reach(total, centre, width)
            for state in range(first, stop):
                weights[state] = alleles[piece, column[state]]
                if emptiness[state] > 0:
                    weights[state] *= math.exp(-empty_cost[piece] * emptiness[state])
            weigh_states(total, weights, first, stop, centre, width)
            by_size[:] = 0.0
            for state in range(first, stop):
                weight, row = weights[state], size[state]
                if weight > NEGLIGIBLE * stray[point, piece]:
                    for kind in range(KINDS):
                        by_size[row, kind] += weight * prior[state, kind]
            for mix in range(len(mixes)):
                for kind in range(KINDS):
                    mixed[kind] = stray[point, piece]
                for each in range(mixes.shape[1]):
                    share = mixes[mix, each]
                    for kind in range(KINDS):
                        mixed[kind] += share * by_size[each, kind]
                for kind in range(KINDS):
                    product[mix, kind] *= mixed[kind]
            # Logs are costly, so they are taken of runs of pieces, before their product can underflow.
            if piece % 20 == 19 or piece == len(trust) - 1 or trust[piece] != trust[piece + 1]:
                for mix in range(len(mixes)):
                    for kind in range(KINDS):
                        found[point, mix, kind] += trust[piece] * math.log(product[mix, kind])
                product[:] = 1.0
    return found


@kernel
def best_path(scores: Array, price: Array) -> Array:
    """(rows,) the columns of `scores` with the highest sum, if changing column on entering a row costs its `price`."""
    rows, columns = scores.shape
    stays, leader = np.zeros((rows, columns), dtype=np.bool_), np.zeros(rows, dtype=np.int64)
    best = scores[0].copy()
    for row in range(1, rows):
        leader[row] = best.argmax()
        switched = best[leader[row]] - price[row]
        for column in range(columns):
            stays[row, column] = best[column] > switched
            best[column] = max(best[column], switched) + scores[row, column]
    path = np.full(rows, best.argmax())
    for row in range(rows - 1, 0, -1):
        path[row - 1] = path[row] if stays[row, path[row]] else leader[row]
    return path
