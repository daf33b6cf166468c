"""Finding, inside a clone, the cells that have gained or lost a copy of some regions.

A second peak at half depth is no evidence: every region has one, from copies that failed to amplify. So the other
clones' cells give the shape f of the noise, along the direction that shows a change best and in units of that change.
If a share p of the clone carries the change, its cells follow

    (1 - p) f(u) + p f(u - 1),

and f may move and stretch as far as clones drift apart anyway.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d

from karyoflow.genotypes.depth.copies import Copies, level_of, log_t
from karyoflow.genotypes.depth.levels import Spread
from karyoflow.model import Array

_LEAST_CELLS = 30  # in the clone, and in the others
_SPLIT_NATS, _CHROM_NATS, _REGION_NATS = 3.0, 4.0, 0.7  # the price of a clone, and of each thing that it changes
_SHARES = np.r_[0.03, 0.06, np.linspace(0.1, 0.9, 17)]
_MOVES = np.array([-8, -6, -4, -3, -2, -1, 0, 1, 2, 3, 4, 6, 8])  # in standard deviations of the drift
_FREE_MOVES = np.linspace(-1, 0.3, 27)
_STRETCHES, _STRETCH_DRIFT = np.exp(np.linspace(-0.3, 0.3, 5)), 0.1
_SHAPE_CELLS = 600  # shapes drift too, so no number of cells counts for more than this
_TAIL_DRIFT = 0.6  # a clone may have this much more of the tail that the others have, with no change
# The excess of cells this far below the mean over those as far above shows how often copies fail, by about half.
_FAILED_LEVEL, _FAILING_MARGIN, _LEAST_FAILING = 0.25, 3.0, 0.08
_EDGES = np.linspace(-5, 5, 201)
_CENTRES = (_EDGES[1:] + _EDGES[:-1]) / 2
_OUTLIERS = 0.01
_COMPONENTS, _JUDGED, _GROWN, _GROWING_STEPS = 3, 16, 3, 3
# With no other clone to compare, only two clear peaks count. Dropout gives a minority and a faint gain.
_LEAST_PEAK, _PEAK_NATS_PER_CELL, _PEAK_SLACK, _PEAK_STEPS = 0.2, 0.02, 0.3, 20
_PEAK_REACH = 1.8  # cells further from the median, such as those that failed altogether, are left out


@dataclass(frozen=True)
class Subclone:
    node: int
    change: Array  # (regions,) -1, 0 or 1 copy
    carriers: Array  # (cells,) probability of having the change, for a cell of the clone
    gain: float  # nats


def find_subclones(spread: Spread, called: Copies, parent: Array, searched: Array) -> list[Subclone]:
    """Those in the `searched` nodes that gain, the best first. They may be rival accounts of the same cells."""
    found = []
    for node in np.flatnonzero(searched & (spread.sizes >= _LEAST_CELLS)):
        clone = _Clone(spread, called, int(node), parent[node])
        judged = sorted(map(clone.judge, clone.candidates()), key=lambda subclone: -subclone.gain)
        found += [clone.grow(subclone) for subclone in judged[:_GROWN]]
    distinct = {(subclone.node, subclone.change.tobytes()): subclone for subclone in found if subclone.gain > 0}
    return sorted(distinct.values(), key=lambda subclone: -subclone.gain)


class _Clone:
    def __init__(self, spread: Spread, called: Copies, node: int, above: int) -> None:
        self._inherited = called.copies[max(above, 0)]
        self._spread, self._called, self._node = spread, called, node
        self._inside = spread.membership[:, node]
        self._outside = spread.single * (self._inside < 0.1)
        self._is_alone = self._outside.sum() < _LEAST_CELLS
        self._unit = called.scale[node] * called.baseline
        self._centred = spread.levels.values - spread.means[node]
        low, high = (self._inside @ (sign * self._centred > _FAILED_LEVEL) for sign in (-1, 1))
        self._failing = max(_FAILING_MARGIN * np.quantile(low - high, 0.75) / self._inside.sum(), _LEAST_FAILING)
        self._unusual = _covariance(self._inside, self._centred)
        if self._is_alone:
            return
        others = _covariance(self._outside, spread.residuals)
        noisiness = np.median(self._unusual.diagonal() / np.maximum(others.diagonal(), 1e-9))
        self._unusual -= noisiness * others
        self._stretches = _STRETCHES * np.sqrt(noisiness + 1e-9)
        # The baseline is partly the clone's own doing, so take it from the reference alone.
        shown = spread.means[called.reference] / called.expected[called.reference]
        self._deviation = spread.means[node] - called.expected[node] * shown

    def candidates(self) -> Array:
        """(candidates, regions) changes: each region, each chromosome, and the clone's unusual components."""
        chrom, sd = self._spread.levels.chrom, np.sqrt(self._spread.variance)
        whole = np.flatnonzero(np.bincount(chrom) > 1)[:, None] == chrom
        components = np.linalg.eigh(self._unusual / np.outer(sd, sd))[1][:, -_COMPONENTS:].T
        scores = self._centred / sd @ components.T
        marked = [self._difference(side * along > 0.5 * along.std()) for along in scores.T for side in (1, -1)]
        changes = np.r_[np.eye(len(chrom)), whole, marked].astype(int)
        changes = np.unique(np.r_[changes, -changes], axis=0)
        return changes if self._is_alone else changes[np.argsort(-self._promise(changes))[:_JUDGED]]

    def _promise(self, changes: Array) -> Array:
        """How far the clone's mean and variance stand out along each change, in squared standard deviations."""
        shifts = self._shift(changes)
        directions = shifts @ self._spread.precision
        directions /= np.maximum((directions * shifts).sum(axis=1, keepdims=True), 1e-9)
        usual, excess = (((directions @ c) * directions).sum(axis=1) for c in (self._spread.covariance, self._unusual))
        drift = directions**2 @ (self._called.drift * self._unit) ** 2 + usual / self._inside.sum() + 1e-9
        widening = np.maximum(excess, 0) / (usual + 1e-9) / (2 * _STRETCH_DRIFT)
        return np.maximum(directions @ self._deviation, 0) ** 2 / drift + widening**2

    def judge(self, change: Array) -> Subclone:
        shift = self._shift(change)
        if not shift.any():
            return Subclone(self._node, change, self._inside, -np.inf)
        # Alone, the clone's own covariance would set the regions that were overlooked against those in `change`.
        direction = (shift - shift.mean()) / self._spread.variance if self._is_alone else self._spread.precision @ shift
        direction /= direction @ shift
        chroms = len(np.unique(self._spread.levels.chrom[change != 0]))
        price = _CHROM_NATS * chroms + _REGION_NATS * int(np.count_nonzero(change) - chroms)
        if (self._called.copies[self._node] + change == self._inherited)[change != 0].all():
            price = _CHROM_NATS / 2  # the tree has this change already, and asks only whether all the cells do
        # Copies that fail look like a loss in a few cells, or like a gain in all the others.
        is_last_copy = (self._called.copies[self._node] + change == 0)[change != 0].any()
        failing = self._failing * (chroms == 1 or is_last_copy) * np.array([change.sum() < 0, change.sum() > 0])
        gain, by_bin, along = (self._by_peaks if self._is_alone else self._by_shape)(direction, failing)
        return Subclone(self._node, change, by_bin[_bins(along)], gain - price - _SPLIT_NATS)

    def grow(self, best: Subclone) -> Subclone:
        """Take in the other regions in which the carriers differ from the rest."""
        for _ in range(_GROWING_STEPS):
            grown = self.judge(self._difference(best.carriers))
            if grown.gain <= best.gain:
                break
            best = grown
        return best

    def _difference(self, carriers: Array) -> Array:
        """The change in the regions where some cells differ from the rest by over half a copy."""
        with_it, without = self._inside * carriers + 1e-9, self._inside * (1 - carriers) + 1e-9
        difference = (with_it / with_it.sum() - without / without.sum()) @ self._centred
        difference -= np.median(difference)
        towards = np.sign(difference).astype(int)
        return towards * (2 * np.abs(difference) > np.abs(self._shift(towards)))

    def _shift(self, change: Array) -> Array:
        copies = self._called.copies[self._node]
        return self._unit * (level_of(copies + change) - level_of(copies))

    def _by_shape(self, direction: Array, failing: Array) -> tuple[float, Array, Array]:
        """The gain of the best share over none; each bin's probability of a carrier; and the cells' places."""
        along = self._centred @ direction + self._deviation @ direction
        seen, usual = _histogram(along, self._inside), _histogram(self._spread.residuals @ direction, self._outside)
        cells = 1 / (1 / self._inside.sum() + 1 / self._outside.sum() + 1 / _SHAPE_CELLS)
        moves, move_priors = self._moves(direction, usual @ _CENTRES**2)
        shape, filled = _smooth(usual, self._outside.sum()), seen > 0
        stretches, moves = self._stretches[:, None, None], moves[:, None]

        def density(places: Array) -> Array:
            """(stretches, moves, places)"""
            return np.interp((places - moves) / stretches, _CENTRES, shape) / stretches

        without, with_it = density(_CENTRES[filled]), density(_CENTRES[filled] - 1)
        harmless = min(_TAIL_DRIFT * usual[_CENTRES > 0.75].sum() + failing[0], 0.5)
        shares = np.r_[0, harmless / 2, harmless, _SHARES]
        fit = cells * np.log(without + np.multiply.outer(shares, with_it - without)) @ seen[filled]
        fit += move_priors + log_t(np.log(_STRETCHES) / _STRETCH_DRIFT)[:, None]
        unchanged, changed = np.split(fit, [3])
        changed[harmless >= _SHARES] = -np.inf
        best, stretch, move = np.unravel_index(changed.argmax(), changed.shape)
        share = _SHARES[best]
        carried, not_carried = share * density(_CENTRES - 1), (1 - share) * density(_CENTRES)
        return float(changed.max() - unchanged.max()), (carried / (carried + not_carried))[stretch, move], along

    def _moves(self, direction: Array, variance: float) -> tuple[Array, Array]:
        """How far the clone may have drifted, with the log priors."""
        spread = self._spread
        drift = direction**2 @ (self._called.drift * self._unit) ** 2
        if self._node == self._called.reference:  # its unchanged cells lie where the other clones do, or anywhere
            others = self._outside @ self._centred @ direction / self._outside.sum()
            error = np.sqrt(drift + variance / self._outside.sum())
            return _FREE_MOVES, np.maximum(log_t((_FREE_MOVES - others) / error), -_CHROM_NATS)
        return np.sqrt(drift + variance / spread.sizes[self._called.reference]) * _MOVES, log_t(_MOVES)

    def _by_peaks(self, direction: Array, failing: Array) -> tuple[float, Array, Array]:
        """The same for two normal peaks, about a change apart, against one."""
        along = self._centred @ direction
        weights = self._inside * (np.abs(along - np.median(along[self._inside > 0])) < _PEAK_REACH) + 1e-12
        along -= weights @ along / weights.sum()
        seen = _histogram(along, weights)
        variance, carriers = seen @ _CENTRES**2 + 1e-6, (_CENTRES > 0) * 1.0
        for _ in range(_PEAK_STEPS):
            parts = seen * np.array([1 - carriers, carriers]) + 1e-12
            shares, centres = parts.sum(axis=1), parts @ _CENTRES / parts.sum(axis=1)
            squares = (_CENTRES - centres[:, None]) ** 2
            noise = (parts * squares).sum() + 1e-6
            joint = np.log(shares)[:, None] - 0.5 * squares / noise
            carriers = np.exp(joint[1] - np.logaddexp(*joint))
        gain = np.logaddexp(*joint) @ seen + 0.5 - 0.5 * np.log(noise / variance) - _PEAK_NATS_PER_CELL
        is_clear = (shares[::-1] >= _LEAST_PEAK + failing * 2).all() and abs(centres[1] - centres[0] - 1) < _PEAK_SLACK
        return float(gain * self._inside.sum()) if is_clear else -np.inf, carriers, along


def _covariance(weights: Array, residuals: Array) -> Array:
    return (residuals.T * weights) @ residuals / weights.sum()


def _bins(values: Array) -> Array:
    return ((values - _EDGES[0]) / (_EDGES[1] - _EDGES[0])).astype(np.int64).clip(0, len(_CENTRES) - 1)


def _histogram(values: Array, weights: Array) -> Array:
    """Each bin's share."""
    return np.bincount(_bins(values), weights, len(_CENTRES)) / weights.sum()


def _smooth(shares: Array, cells: float) -> Array:
    """By Silverman's rule, with a floor for outliers."""
    quartiles = np.searchsorted(shares.cumsum(), [0.25, 0.75])
    width = max(0.9 * (quartiles[1] - quartiles[0]) / 1.34 * cells**-0.2, 0.5)
    return gaussian_filter1d(shares, width) + _OUTLIERS / len(shares)
