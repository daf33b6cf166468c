"""Each clone's copies of each region, from the clones' mean levels and the tree.

Amplicons do a little better or worse in each kind of cell, whatever its copies. This drift does not shrink with the
number of cells, so a clone's mean is judged against it, and thousands of cells cannot turn it into an event:

    mean[node, region] / scale[node] = baseline[region] * sqrt(copies / 2) + t(drift ** 2 + noise ** 2 / cells)

The root has two copies. If it has no cells, the baseline falls where it needs the fewest events.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from karyoflow.genotypes.depth.levels import Spread
from karyoflow.model import Array
from karyoflow.numerics.tree import preorder

COPIES = np.array([0, 1, 2, 3, 4, 6])
_NORMAL = 2  # its place in COPIES
_BACKGROUND = 0.1  # copies' worth of reads where there are none
_EVENT_NATS, _STEP_NATS = 6.0, 2.0  # for a change, and for each further copy that it takes
_SHARED_EVENT_NATS = 2.0  # where another region of the chromosome changes the same way on the same edge
_NEVER = 1e4
_TAIL = 12  # degrees of freedom
_LEAST_DRIFT, _USUAL_DRIFT = 0.02, 0.025  # 4% and 5% of the depth. Tapestri's clones differ by 2% to 6%
_DRIFT_CELLS = 50  # smaller clones show their noise, not their drift
_BASELINES = np.geomspace(0.6, 1.7, 71)  # the levels have a mean of 1
_SCALE_STEPS = 3


def level_of(copies: Array) -> Array:
    return np.sqrt(np.maximum(copies, _BACKGROUND) / 2)


def log_t(z: Array) -> Array:
    """Student's log density, less its peak."""
    return -(_TAIL + 1) / 2 * np.log1p(z**2 / _TAIL)


@dataclass(frozen=True)
class Copies:
    copies: Array  # (nodes, regions)
    baseline: Array  # (regions,)
    scale: Array  # (nodes,)
    drift: Array  # (regions,) standard deviation, as a share of the baseline
    fit: Array  # (nodes, regions, states) log likelihood of each of COPIES
    reference: int  # the node that has most say in the baseline
    score: float

    @property
    def expected(self) -> Array:
        """(nodes, regions) levels."""
        return self.scale[:, None] * self.baseline * level_of(self.copies)


def call_copies(spread: Spread, parent: Array, doubt: Array) -> Copies:
    """`doubt` (nodes, 1) is how far the mean levels may be off for other reasons than drift and noise."""
    sizes, regions = np.maximum(spread.sizes, 1e-9), len(spread.variance)
    copies, scale = np.full((len(parent), regions), 2), np.ones(len(parent))
    reference = _reference(parent, sizes)
    baseline = spread.means[reference].clip(_BASELINES[0], _BASELINES[-1])
    costs = _step_costs(np.zeros((len(parent), regions, 2), bool))
    for _ in range(_SCALE_STEPS):
        scale = np.median(spread.means / baseline / level_of(copies), axis=1).clip(0.1)
        levels = spread.means / scale[:, None]
        drift = _drift(levels / baseline - level_of(copies), spread)
        drifts = np.where(np.arange(len(parent)) == 0, 0.5, 1)[:, None] * drift * baseline
        error = np.sqrt(drifts**2 + spread.variance / sizes[:, None] + doubt**2)
        z = (levels[..., None, None] - _BASELINES[:, None] * level_of(COPIES)) / error[..., None, None]
        fit = np.r_[-0.5 * z[:1] ** 2, log_t(z[1:])]  # (nodes, regions, baselines, states)
        states, scores = _best_states(parent, fit, costs[:, :, None])
        best, each = scores.argmax(axis=1), np.arange(regions)
        copies, baseline, fit = COPIES[states[:, each, best]], _BASELINES[best], fit[:, each, best]
        costs = _step_costs(_shared_events(parent, copies, spread.levels.chrom))
    return Copies(copies, baseline, scale, drift, fit, reference, float(scores.max(axis=1).sum()))


def tree_score(parent: Array, fit: Array) -> float:
    """The best copies' log probability on another tree, whose further nodes have no cells."""
    fit = np.r_[fit, np.zeros((len(parent) - len(fit), *fit.shape[1:]))]
    return float(_best_states(parent, fit, _step_costs(np.zeros((*fit.shape[:2], 2), bool)))[1].sum())


def _reference(parent: Array, sizes: Array) -> int:
    """The first clone down the tree that has cells enough to start from."""
    order = preorder(parent, -sizes)
    return int(order[np.argmax(sizes[order] >= min(_DRIFT_CELLS, sizes.max()))])


def _drift(deviations: Array, spread: Spread) -> Array:
    """(regions,) from the spread of the large clones' deviations.

    Noisy regions drift more: in Tapestri data, one with twice the usual noise drifts three times as far.
    """
    noisiness = np.sqrt((1 + (spread.variance / np.median(spread.variance)) ** 2) / 2)
    large = np.flatnonzero(spread.sizes >= _DRIFT_CELLS)
    if len(large) < 2:
        return _USUAL_DRIFT * noisiness
    largest = large[spread.sizes[large].argmax()]
    others = large[large != largest]
    seen = (1.4826 * np.median(np.abs(deviations[others] - deviations[largest]) / noisiness, axis=1)) ** 2
    beyond_noise = seen - np.median(spread.variance) * (1 / spread.sizes[others] + 1 / spread.sizes[largest])
    return np.sqrt(max(np.average(beyond_noise, weights=spread.sizes[others]), _LEAST_DRIFT**2)) * noisiness


def _shared_events(parent: Array, copies: Array, chrom: Array) -> Array:
    """(nodes, regions, 2) bool: another region of the chromosome falls, or rises, on that edge."""
    change = copies - copies[parent.clip(0)]
    neighbours = (chrom[:, None] == chrom) & ~np.eye(len(chrom), dtype=bool)
    return np.stack([(change < 0) @ neighbours, (change > 0) @ neighbours], axis=-1)


def _step_costs(shared: Array) -> Array:
    """(nodes, regions, states, states) nats, from the parent's state to the node's."""
    step = np.arange(len(COPIES)) - np.arange(len(COPIES))[:, None]
    event = np.where(shared, _SHARED_EVENT_NATS, _EVENT_NATS)[..., (step > 0).astype(int)]
    costs = (event + _STEP_NATS * (np.abs(step) - 1)) * (step != 0)
    costs[..., 0, 1:] = _NEVER
    return costs


def _best_states(parent: Array, fit: Array, costs: Array) -> tuple[Array, Array]:
    """Viterbi on a tree. `fit` is (nodes, ..., states). Returns the states (nodes, ...) and their score (...)."""
    order, below, choice = preorder(parent), fit.copy(), {}
    for node in order[:0:-1]:
        options = below[node][..., None, :] - costs[node]
        choice[node] = options.argmax(axis=-1)
        below[parent[node]] += options.max(axis=-1)
    states = np.full(fit.shape[:-1], _NORMAL)
    for node in order[1:]:
        states[node] = np.take_along_axis(choice[node], states[parent[node]][..., None], axis=-1)[..., 0]
    return states, below[0][..., _NORMAL]
