"""The likelihood of a measured copy number on a lattice of states, which single cells and bulk tumours share.

A segment's measured copies x, with standard error s, come from one of the states, whose true copies are `levels`:

    p(x) = sum_c w(c) * Normal(x; level_c, s)

The weight w(c) is all else that is known of the state. In a cell the levels are the whole numbers, and w is a prior
that the other segments teach. In bulk, subclones add levels between those, and w includes the alleles' likelihood.
"""

from __future__ import annotations

import math

from karyoflow.model import Array
from karyoflow.numerics.jit import kernel

REACH_SD = 4.0  # states further than this from a segment are left out of the sum
_ROOT_TWO_PI = math.sqrt(2 * math.pi)


@kernel
def states_in_reach(levels: Array, copies: float, error: float) -> tuple[int, int]:
    """The first of the ascending `levels` (states,) that can explain `copies`, and the one after the last."""
    lowest, highest = copies - REACH_SD * error, copies + REACH_SD * error
    first, above = 0, len(levels)
    while first < above:
        middle = (first + above) // 2
        if levels[middle] < lowest:
            first = middle + 1
        else:
            above = middle
    stop = first
    while stop < len(levels) and levels[stop] <= highest:
        stop += 1
    return first, stop


@kernel
def weigh_states(levels: Array, weights: Array, first: int, stop: int, copies: float, error: float) -> float:
    """p(x) over the states first:stop. Their `weights` (states,) are replaced by the terms of that sum."""
    total, level, density = 0.0, -1.0, 0.0
    for state in range(first, stop):
        if levels[state] > level + 1e-6:  # states that differ only in their alleles have one density
            level = levels[state]
            density = math.exp(-0.5 * ((copies - level) / error) ** 2) / (_ROOT_TWO_PI * error)
        weights[state] *= density
        total += weights[state]
    return total
