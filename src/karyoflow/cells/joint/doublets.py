"""Doublets: cells, or pools of them, whose reads are a blend of two groups."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from karyoflow.cells.joint.decode import align
from karyoflow.cells.joint.model import SURE_LOG_ODDS, Group, group_shares
from karyoflow.cells.sample import Genome, dosage, ratio, sum_runs
from karyoflow.model import Array

DOUBLET_RATE = 0.03
MOST_PARTNERS = 12  # only large groups collide often
_LEAST_FRACTION = 0.15  # of the reads, from each of the two nuclei
_LEAST_EVENTS = 3  # between the two groups: one or two half-way segments are also what a doubled cell shows
_WORTH_DECODING = 0.3  # share of the misfit to the nearest group, beyond noise, that a blend must remove


@dataclass(frozen=True)
class Blends:
    rows: Array  # those that may be doublets
    pair: Array  # (rows, 2) the two groups, that with more of the reads first
    collision: Array  # (rows,) probability that two cells drawn at random are of those groups
    guide: Array  # (rows, bins) the sum of the two profiles
    per_copy: Array  # (rows, bins) for the guide, with the two nuclei in their fitted shares


class Blender:
    """Finds the best blend of two of `groups`."""

    def __init__(self, groups: list[Group], genome: Genome) -> None:
        self._genome, shares = genome, group_shares(groups)
        self._groups = np.union1d(np.argsort(-shares, kind="stable")[:MOST_PARTNERS], [0])
        self._profiles, self._shares = np.array([groups[place].profile for place in self._groups]), shares[self._groups]
        self._shapes = dosage(self._profiles) / (dosage(self._profiles) @ genome.share)[:, None]
        seen = dosage(np.array([groups[place].mean_copies for place in self._groups])).astype(np.float64)
        self._windows = sum_runs(seen / (seen @ genome.share)[:, None], genome.windows) / np.diff(genome.windows)
        self._weights = np.maximum(self._windows.max(axis=0), 0.5) ** -2.0
        first, second = np.triu_indices(len(self._groups), 1)
        middles = self._profiles[:, (genome.windows[:-1] + genome.windows[1:]) // 2]
        apart = np.pad(middles[first] - middles[second], ((0, 0), (1, 1)))
        distinct = np.count_nonzero(np.diff(apart), axis=1) >= 2 * _LEAST_EVENTS - 1
        self._first, self._second = first[distinct], second[distinct]

    def __call__(self, counts: Array, expected: Array, dispersion: Array) -> Blends | None:
        """By least squares over windows, whose noise is that of independent bins with `dispersion` (rows,)."""
        genome, first, second = self._genome, self._first, self._second
        if not len(first):
            return None
        reads, mean = (sum_runs(x, genome.windows).astype(np.float64) for x in (counts, expected))
        mean *= np.maximum(ratio(reads, mean) @ sum_runs(genome.share, genome.windows), 1e-9)[:, None]
        level = ratio(reads, mean)
        noise = (ratio(level, mean) + dispersion[:, None] * level**2 / np.diff(genome.windows)) @ self._weights

        weighted = self._windows * self._weights
        gram = weighted @ self._windows.T
        single = (level**2 @ self._weights)[:, None] - 2 * level @ weighted.T + np.diag(gram)
        apart = np.maximum(gram[first, first] + gram[second, second] - 2 * gram[first, second], 1e-9)
        fraction = np.clip(0.5 + (single[:, second] - single[:, first]) / (2 * apart), 0, 1)
        blended = fraction * single[:, first] + (1 - fraction) * single[:, second] - fraction * (1 - fraction) * apart

        best = blended.argmin(axis=1)
        fraction, nearest = fraction[np.arange(len(best)), best], single.min(axis=1)
        explains = nearest - blended.min(axis=1) > _WORTH_DECODING * np.maximum(nearest - noise, 0.03 * noise)
        log_ratio = len(self._weights) / 2 * np.log(nearest.clip(1e-12) / blended.min(axis=1).clip(1e-12))
        explains &= log_ratio > SURE_LOG_ODDS - np.log(DOUBLET_RATE)  # or the blend cannot repay its prior
        rows = np.flatnonzero(explains & (np.minimum(fraction, 1 - fraction) > _LEAST_FRACTION))
        if not len(rows):
            return None
        one, other, share = first[best[rows]], second[best[rows]], fraction[rows, None].astype(np.float32)
        guide = self._profiles[one] + self._profiles[other]
        per_copy = expected[rows] * (share * self._shapes[one] + (1 - share) * self._shapes[other]) / dosage(guide)
        per_copy *= align(counts[rows], per_copy, guide, genome)[:, None]
        collision = 2 * self._shares[one] * self._shares[other]
        pair = np.where(share >= 0.5, np.c_[one, other], np.c_[other, one])
        return Blends(rows, self._groups[pair], collision, guide, per_copy)
