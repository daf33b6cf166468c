"""Copy numbers as edits of a guide profile, and the prior of those edits.

One model serves a cell guided by its group, a group guided by a relative, and a group guided by a flat genome.
Costs are negative log probabilities. An edit pays for each of its ends and for its size.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from karyoflow.cells.joint.ends import centre_ends
from karyoflow.cells.noise import FINE, WHITE
from karyoflow.cells.sample import Genome, sum_runs
from karyoflow.model import Array
from karyoflow.numerics.hmm import BACKGROUND, F, decode_edits
from karyoflow.numerics.jit import kernel

KNOWN_STEP_COST = 5.0  # of a step where a group has one, or of starting a chromosome off the guide
SIZE_COST = 1.5  # an edit of k copies costs this times log(1 + k)
# A large run's exact offset is fitted afterwards.
_OFFSETS = np.array([0, -1, 1, -2, 2, -3, 3, -4, 4, -5, 5, -7, 7, -10, 10, -15, 15, -25, 25, 40, -60, 70, 120, 250])
_LEVEL_UNITS = 40  # free levels are in these parts of the commonest
_LEVELS = np.unique(np.r_[0, 4, np.geomspace(9, 120, 27), 160, 260, 600].round())
_LEVEL_COST = 2.0
_AGREEING_MADS = 4.0


@dataclass(frozen=True)
class Decoded:
    copies: Array  # (..., bins) int16
    cost: Array  # (...) of the reads and the edits
    edit_cost: Array  # (...) of the edits alone
    plain_cost: Array  # (...) of the reads, with no edit

    def update(self, rows: Array, other: Decoded) -> None:
        for name, values in vars(other).items():
            getattr(self, name)[rows] = values


def _edge_width(reads: Array, guides: Array, noise: Array) -> Array:
    """(rows,) in bins, how many places fit the end of a one-copy edit about as well as the best does.

    Their probabilities add up, so where reads are few an end costs less than one that is pinned to a bin.
    """
    sampled = slice(None, None, 8)
    relative_variance = 1 / (reads[:, sampled].mean(axis=1) + 1e-3) + noise[:, WHITE]
    return 1 + 2 * relative_variance * guides[:, sampled].mean(axis=1) ** 2


class Decoder:
    """`known` (bins,) marks the steps of groups, where another step is likelier than elsewhere."""

    def __init__(self, genome: Genome, known: Array | None = None) -> None:
        self._genome = genome
        self._known_step = np.full(len(genome), np.inf, dtype=np.float32)
        if known is not None:
            self._known_step[known] = max(KNOWN_STEP_COST, math.log(known.sum() + 1))
        self._known_step[genome.edges[:-1]] = KNOWN_STEP_COST

    def _run(
        self, reads: Array, per_copy: Array, guides: Array, noise: Array, steps: Array | float, offsets: Array
    ) -> Decoded:
        genome, rows, free = self._genome, reads.shape[:-1], len(offsets) > len(_OFFSETS)
        y, unit = _rows(reads, np.float32), _rows(per_copy, np.float32)
        places = len(genome) / (1 if free else _edge_width(y, np.atleast_2d(guides), np.atleast_2d(noise)))
        rare_step = np.log(places / np.broadcast_to(steps, len(y))).clip(KNOWN_STEP_COST).astype(np.float32)
        entry = np.full(len(offsets), _LEVEL_COST) if free else SIZE_COST * np.log1p(np.abs(offsets))
        copies, costs = decode_edits(
            y,
            unit,
            _rows(guides, np.int16),
            _rows(noise, np.float64),
            genome.decay,
            rare_step,
            self._known_step,
            genome.edges,
            offsets.astype(np.float32),
            entry.astype(np.float32),
            not free,
        )
        return Decoded(copies.reshape(reads.shape), *costs.T.reshape(3, *rows))

    def edit(self, reads: Array, per_copy: Array, guides: Array, noise: Array, steps: Array | float) -> Decoded:
        """The best edits of `guides` (..., bins), where `steps` (...) of them are expected."""
        return self._run(reads, per_copy, guides, noise, steps, _OFFSETS)

    def centre(self, reads: Array, per_copy: Array, guides: Array, copies: Array, noise: Array) -> None:
        """Move the ends of the edits in `copies` (rows, bins) to the medians of their posteriors."""
        genome = self._genome
        for row in np.flatnonzero((copies != guides).any(axis=1)):
            steps = genome.steps(copies[row] - guides[row]).sum() + 1
            step_cost = np.minimum(self._known_step, np.float32(math.log(len(genome) / steps)))
            white = F(noise[row, FINE].sum())
            centre_ends(reads[row], per_copy[row], guides[row], copies[row], white, step_cost, genome.edges)

    def cost(self, reads: Array, per_copy: Array, copies: Array, noise: Array) -> Array:
        """(...) of the reads, given their copy numbers."""
        return self._run(reads, per_copy, copies, noise, 1.0, _OFFSETS[:1]).cost

    def segment(self, reads: Array, expected: Array, noise: Array, steps: float) -> Array:
        """The edges of one genome's segments, whose levels need not be whole numbers."""
        flat = np.full(len(reads), _LEVEL_UNITS)
        per_unit = expected * align(reads, expected, flat, self._genome)
        offsets = np.r_[0, _LEVELS[_LEVELS != _LEVEL_UNITS] - _LEVEL_UNITS]
        return self._genome.runs(self._run(reads, per_unit, flat, noise, steps, offsets).copies)


@kernel
def _align(counts: Array, expected: Array, guides: Array, windows: Array) -> Array:
    """The mean level of the windows near the median one."""
    found, levels = np.ones(len(counts), np.float32), np.empty(len(windows))
    for row in range(len(counts)):
        used = 0
        for window in range(len(windows) - 1):
            reads = mean = np.float32(0)
            for b in range(windows[window], windows[window + 1]):
                reads += counts[row, b]
                mean += expected[row, b] * max(np.float32(guides[row, b]), np.float32(BACKGROUND))
            if reads > 0 and mean > 0:
                levels[used], used = reads / mean, used + 1
        if used:
            centre = float(np.median(levels[:used]))
            reach = _AGREEING_MADS * max(np.median(np.abs(levels[:used] - centre)), 1e-3 * centre)
            for _ in range(2):
                total = agreeing = 0.0
                for level in levels[:used]:
                    total += level * (abs(level - centre) <= reach)
                    agreeing += abs(level - centre) <= reach
                centre = total / agreeing
            found[row] = centre
    return found


def _rows(values: Array, dtype: type) -> Array:
    return np.ascontiguousarray(np.atleast_2d(values), dtype=dtype)


def align(counts: Array, expected: Array, guides: Array, genome: Genome) -> Array:
    """(...) the factor on `expected` that lines reads up with a guide wherever the two genomes agree."""
    found = _align(_rows(counts, np.float32), _rows(expected, np.float32), _rows(guides, np.int16), genome.windows)
    return found.reshape(counts.shape[:-1])


class Matcher:
    """A quick, rough likelihood of reads under each of `profiles` (groups, bins), to choose the few worth decoding."""

    def __init__(self, profiles: Array, genome: Genome) -> None:
        self._edges = np.union1d(np.flatnonzero(genome.any_steps(profiles)), genome.edges)
        self._levels = np.maximum(profiles[:, self._edges[:-1]], 0.2)
        shapes = self._levels / (self._levels @ sum_runs(genome.share, self._edges))[:, None]
        self._height = np.sqrt(shapes.max(axis=0) * shapes.mean(axis=0))

    def __call__(self, counts: Array, expected: Array, dispersion: Array) -> Array:
        """(rows, groups) multinomial log likelihoods, with reads weighted down for their `dispersion` (rows,)."""
        weights = 1 / (1 + (dispersion * counts.mean(axis=1))[:, None] * self._height)
        reads, mean = (weights * sum_runs(x, self._edges) for x in (counts, expected))
        return reads @ np.log(self._levels).T - reads.sum(axis=1)[:, None] * np.log(mean @ self._levels.T)
