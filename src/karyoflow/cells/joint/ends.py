"""Where a cell's own events end.

The cheapest path puts each end at its likeliest place. The median of that place's posterior leaves fewer bins wrong.
"""

from __future__ import annotations

import numpy as np

from karyoflow.model import Array
from karyoflow.numerics.hmm import BACKGROUND, F, misfit
from karyoflow.numerics.jit import kernel

_REACH_BINS = 40  # an end moves no further than this


@kernel
def _median_place(reads: Array, left: Array, right: Array, now: int, white: float, step_cost: Array) -> int:
    """How many bins, from 1 to all but one, have the means `left` and not `right`. At present `now` do."""
    level = F(reads.sum() / (left[:now].sum() + right[now:].sum() + 1e-9))  # the chromosome's wobble
    cost, moved = np.empty(len(reads) - 1), 0.0
    for b in range(len(cost)):
        moved += misfit(reads[b], level * left[b], white) - misfit(reads[b], level * right[b], white)
        cost[b] = moved + step_cost[b + 1]
    cumulative = np.cumsum(np.exp(cost.min() - cost))
    return 1 + int((cumulative < cumulative[-1] / 2).sum())


@kernel
def centre_ends(
    reads: Array, per_copy: Array, guide: Array, copies: Array, white: float, step_cost: Array, edges: Array
) -> None:
    """Move each end of an edit of `guide`, in `copies`. All are (bins,); `edges` are those of the chromosomes."""
    for chrom in range(len(edges) - 1):
        previous, b, last = edges[chrom], edges[chrom] + 1, edges[chrom + 1]
        while b < last:
            before, after = copies[b - 1] - guide[b - 1], copies[b] - guide[b]
            if before != after:
                first, stop = max(previous, b - _REACH_BINS), b + 1
                while stop < min(last, b + _REACH_BINS) and copies[stop] - guide[stop] == after:
                    stop += 1
                left, right = np.empty(stop - first, F), np.empty(stop - first, F)
                for k in range(first, stop):
                    left[k - first] = per_copy[k] * max(guide[k] + before, BACKGROUND)
                    right[k - first] = per_copy[k] * max(guide[k] + after, BACKGROUND)
                previous = first + _median_place(reads[first:stop], left, right, b - first, white, step_cost[first:])
                for k in range(min(previous, b), max(previous, b)):
                    copies[k] = max(guide[k] + (before if k < previous else after), 0)
                b = max(previous, b)
            b += 1
