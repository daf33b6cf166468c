"""The passes over every entry. `starts`, `site` and `pattern` are those of `Entries`."""

from __future__ import annotations

import numpy as np

from karyoflow.model import Array
from karyoflow.numerics.jit import kernel

_MOST_ODDS = 9.0


@kernel
def tally(
    starts: Array, site: Array, pattern: Array, membership: Array, states: Array, by_pattern: Array
) -> tuple[Array, Array]:
    """Sums over entries, each weighted by its cell's probability of every state.

    `states` is (states, nodes, sites), and `by_pattern` is (patterns, states, 2). Returns the weights summed by
    pattern (patterns, states), and by cell (cells, states, 3) the two weighted values and the weights.
    """
    counts = np.zeros((len(by_pattern), len(states)))
    by_cell = np.zeros((len(membership), len(states), 3))
    chance = np.empty(states.shape[2], np.float32)
    for cell in range(len(membership)):
        sites, patterns = site[starts[cell] : starts[cell + 1]], pattern[starts[cell] : starts[cell + 1]]
        for state in range(len(states)):
            chance[: len(sites)] = 0
            for node in range(membership.shape[1]):
                share, own = membership[cell, node], states[state, node]
                if share > 0:
                    for entry in range(len(sites)):
                        chance[entry] += share * own[np.uint32(sites[entry])]
            first = second = total = 0.0
            for entry in range(len(sites)):
                row, weight = np.uint32(patterns[entry]), chance[entry]
                counts[row, state] += weight
                first += weight * by_pattern[row, state, 0]
                second += weight * by_pattern[row, state, 1]
                total += weight
            by_cell[cell, state, 0], by_cell[cell, state, 1], by_cell[cell, state, 2] = first, second, total
    return counts, by_cell


@kernel
def likelihoods(starts: Array, pattern: Array, terms: Array, factors: Array, poorness: float) -> Array:
    """(2, entries) each entry's likelihood if unmutated, and if heterozygous.

    `terms` (patterns, 2, 3) has, for each of the two: the odds of its error, and the likelihoods without and with it.
    `factors` (cells, 2) multiply the odds. A call may be worthless, but never means its opposite.
    `poorness` multiplies the odds of dropout once more, and leaves the unmutated likelihood as it is.
    """
    found = np.empty((2, len(pattern)), np.float32)
    for cell in range(len(factors)):
        for entry in range(starts[cell], starts[cell + 1]):
            row = np.uint32(pattern[entry])
            dropout = min(terms[row, 1, 0] * factors[cell, 1], _MOST_ODDS)
            false = min(terms[row, 0, 0] * factors[cell, 0], _MOST_ODDS, 1 / dropout)
            dropout = min(dropout * poorness, _MOST_ODDS)
            found[0, entry] = (terms[row, 0, 1] + false * terms[row, 0, 2]) / (1 + false)
            found[1, entry] = (terms[row, 1, 1] + dropout * terms[row, 1, 2]) / (1 + dropout)
    return found


@kernel
def pool_dense(matrix: Array, rows: Array, membership: Array, pooled: Array, offset: int) -> None:
    """Add `membership.T @ matrix[rows]` to `pooled[:, offset:]`. Most of `membership` is zero."""
    for place in range(len(rows)):
        values = matrix[rows[place]]
        for node in range(membership.shape[1]):
            share = membership[place, node]
            if share != 0:
                total = pooled[node, offset:]
                for column in range(len(values)):
                    total[column] += share * values[column]


@kernel
def pool_sparse(
    starts: Array, columns: Array, values: Array, rows: Array, membership: Array, pooled: Array, offset: int
) -> None:
    """The same for a matrix in compressed rows."""
    for place in range(len(rows)):
        first, last = starts[rows[place]], starts[rows[place] + 1]
        own_columns, own_values = columns[first:last], values[first:last]
        for node in range(membership.shape[1]):
            share = membership[place, node]
            if share != 0:
                total = pooled[node, offset:]
                for entry in range(len(own_columns)):
                    total[np.uint32(own_columns[entry])] += share * own_values[entry]
