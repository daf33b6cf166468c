"""Gains and losses as the fit sees them."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from karyoflow.bulk.purity.result import PurityFit
from karyoflow.model import Array

SETTLED = 0.95  # the probability from which a segment's copy number decides its call


def follow_fit(fit: PurityFit, levels: Array, call: Callable[[Array], Array]) -> Array:
    """(segments,) calls from -2 to 2. `call` makes them from log2 ratios, and stands unless the fit is sure.

    Then a deep loss has no copies, and an amplification more than twice the neutral number. A segment whose
    copy number is in doubt, or that only a subclone has changed, is called by its ratio to the neutral level;
    it is a deep loss only if its ratio and its likeliest copy number both say so.
    """
    if not fit.sure:
        return call(levels)
    copies = fit.copies
    by_ratio = call(levels - fit.neutral_level)

    neutral = fit.neutral_copies * copies.normal / 2
    change = np.sign(np.trunc(copies.total - neutral))  # one X or two are both neutral in a triploid man
    settled = (copies.probability >= SETTLED) & ((change != 0) | (copies.cell_fraction == 1))
    direction = np.where(settled, change, np.sign(by_ratio))
    deep = np.where(copies.probability >= SETTLED, copies.total == 0, (copies.total == 0) & (by_ratio == -2))
    extreme = np.where(direction < 0, deep, copies.total > 2 * np.maximum(neutral, 2))
    return np.where(np.isnan(copies.total), by_ratio, direction * (1 + extreme)).astype(np.int8)
