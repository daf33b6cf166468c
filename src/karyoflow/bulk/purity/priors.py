"""The prior of purity and ploidy. Most of what makes a ploidy likely is in the prior of the states."""

from __future__ import annotations

import numpy as np

from karyoflow.bulk.purity.alleles import FINE_SHARES
from karyoflow.bulk.purity.likelihood import Stretches, mean_copies
from karyoflow.model import Array

PURITY_RANGE, PLOIDY_RANGE = (0.01, 1.0), (1.1, 6.5)
LOW_PURITIES = 0.3  # share of the prior that is even in the log of purity, as in plasma; the rest is even in purity
# From depth alone, solutions one copy apart fit equally well. But about six real tumours in seven have a long stretch
# at one copy, doubled or not, so each copy that the lowest level has beyond that costs this much.
COST_PER_COPY, ONE_COPY_SLACK = 1.8, 0.2
NO_TRUNK = 8.0  # log odds against a tumour whose changes are all subclonal: its largest subclone is then the tumour
SOUND = 0.25  # stretches that are likelier than this to be strays do not show a trunk


def log_prior(stretches: Stretches, purity: Array, ploidy: Array) -> Array:
    """(points,) the log density. It is even in the log of the ratios' scale, as that of a sample with no tumour is."""
    of_purity = 1 - LOW_PURITIES + LOW_PURITIES / (purity * np.log(PURITY_RANGE[1] / PURITY_RANGE[0]))
    copies_per_ratio = mean_copies(purity, ploidy) / purity
    lowest_copies = stretches.lowest_ratio * copies_per_ratio - 2 * (1 - purity) / purity
    spare_copies = np.maximum(lowest_copies - 1 - ONE_COPY_SLACK, 0) / (1 - ONE_COPY_SLACK)
    parsimony = 0 if stretches.has_alleles else COST_PER_COPY * spare_copies
    largest_change = _largest_change(stretches) * copies_per_ratio  # in copies
    no_trunk = NO_TRUNK * np.clip((0.9 - largest_change) / 0.4, 0, 1)
    return np.log(of_purity / copies_per_ratio) - parsimony - no_trunk


def _largest_change(stretches: Stretches) -> float:
    """In the ratio, or between the haplotypes' parts of it."""
    sound = stretches.stray_chance < SOUND
    of_depth = np.abs(stretches.ratio - stretches.common_ratios[0])
    imbalance = (1 - 2 * FINE_SHARES[stretches.curves.argmax(axis=1)]) * stretches.curves.any(axis=1)
    return float(np.maximum(of_depth, imbalance * stretches.ratio / 2)[sound].max(initial=0))
