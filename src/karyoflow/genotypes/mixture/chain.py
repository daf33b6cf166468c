"""Three states that change down a tree as a Markov chain, summed out for many columns at once."""

from __future__ import annotations

import numpy as np

from karyoflow.model import Array
from karyoflow.numerics.jit import kernel

_LANES = 64  # columns that go through the tree together, and stay in the processor's cache
_TINY = 1e-150


@kernel
def sum_chain(
    order: Array, parent: Array, odds: Array, steps: Array, root: Array, rival: Array
) -> tuple[Array, Array, Array, Array]:
    """Felsenstein's pruning, and the pass back down, for a chain that competes with a rival model of each column.

    `order` has parents first. `odds` (3, nodes, columns) are the likelihoods of each node's own data, at most 1.
    `steps` (nodes, 3, 3) are the probabilities of a node's state given its parent's. `root` (3, columns) is the prior
    of the root's state times that of the chain, and `rival` (columns,) is the other model's log evidence.

    Returns each column's log evidence under both together, and the chain's share of it. Then, weighted by that
    share, the probabilities of states 1 and 2 (2, nodes, columns) and the expected steps on each edge (nodes, 3, 3).
    """
    _, nodes, columns = odds.shape
    total, share = np.empty(columns), np.empty(columns)
    states = np.empty((2, nodes, columns), np.float32)
    below, message = np.ones((nodes, 3, _LANES)), np.ones((nodes, 3, _LANES))
    posterior, taken = np.zeros((nodes, 3, _LANES)), np.zeros((nodes, 3, 3, _LANES))
    for first in range(0, columns, _LANES):
        lanes = min(_LANES, columns - first)
        for state in range(3):
            for node in range(nodes):
                source, target = odds[state, node, first:], below[node, state]
                for lane in range(lanes):
                    target[lane] = source[lane]
        scale = _pass_up(order, parent, steps, below, message, lanes)
        for lane in range(lanes):
            column = first + lane
            evidence = 0.0
            for state in range(3):
                posterior[order[0], state, lane] = root[state, column] * below[order[0], state, lane]
                evidence += posterior[order[0], state, lane]
            own = np.log(evidence) + scale[lane]
            ratio = np.exp(-abs(own - rival[column]))
            total[column] = max(own, rival[column]) + np.log1p(ratio)
            share[column] = (1.0 if own > rival[column] else ratio) / (1 + ratio)
            for state in range(3):
                posterior[order[0], state, lane] *= share[column] / evidence
        _pass_down(order, parent, steps, below, message, posterior, taken, lanes)
        for state in range(2):
            for node in range(nodes):
                source, result = posterior[node, state + 1], states[state, node, first:]
                for lane in range(lanes):
                    result[lane] = source[lane] if source[lane] > 1e-12 else 0.0
    expected = np.zeros((nodes, 3, 3))
    for node in range(nodes):
        for start in range(3):
            for end in range(3):
                for lane in range(_LANES):
                    expected[node, start, end] += taken[node, start, end, lane] * steps[node, start, end]
    return total, share, states, expected


@kernel
def _pass_up(order: Array, parent: Array, steps: Array, below: Array, message: Array, lanes: int) -> Array:
    """Make `below` each subtree's likelihood given its top, and `message` given its parent. Returns the log scale."""
    scale, pending = np.zeros(lanes), np.ones(lanes)
    for place in range(len(order) - 1, 0, -1):
        node = order[place]
        zero, one, two = below[node, 0], below[node, 1], below[node, 2]
        for state in range(3):
            to_zero, to_one, to_two = steps[node, state, 0], steps[node, state, 1], steps[node, state, 2]
            sent, above = message[node, state], below[parent[node], state]
            for lane in range(lanes):
                sent[lane] = to_zero * zero[lane] + to_one * one[lane] + to_two * two[lane]
                above[lane] *= sent[lane]
        zero, one, two = below[parent[node], 0], below[parent[node], 1], below[parent[node], 2]
        for lane in range(lanes):
            mass = zero[lane] + one[lane] + two[lane]
            pending[lane] *= mass
            inverse = 1 / mass
            zero[lane] = max(zero[lane] * inverse, _TINY)
            one[lane] = max(one[lane] * inverse, _TINY)
            two[lane] = max(two[lane] * inverse, _TINY)
        if place % 8 == 1:  # logarithms are slow, so take few
            for lane in range(lanes):
                scale[lane] += np.log(pending[lane])
                pending[lane] = 1.0
    return scale


@kernel
def _pass_down(
    order: Array, parent: Array, steps: Array, below: Array, message: Array, posterior: Array, taken: Array, lanes: int
) -> None:
    """Fill `posterior` from the root's, and add each step's count, but for its own probability, to `taken`."""
    for place in range(1, len(order)):
        node = order[place]
        for state in range(3):
            sent, above = message[node, state], posterior[parent[node], state]
            for lane in range(lanes):
                sent[lane] = above[lane] / sent[lane]
        zero, one, two = message[node, 0], message[node, 1], message[node, 2]
        for state in range(3):
            from_zero, from_one, from_two = steps[node, 0, state], steps[node, 1, state], steps[node, 2, state]
            own, result = below[node, state], posterior[node, state]
            after_zero, after_one = taken[node, 0, state], taken[node, 1, state]
            for lane in range(lanes):
                result[lane] = max(
                    own[lane] * (from_zero * zero[lane] + from_one * one[lane] + from_two * two[lane]), _TINY
                )
                after_zero[lane] += own[lane] * zero[lane]
                after_one[lane] += own[lane] * one[lane]
