"""What a droplet with two cells shows. It has four alleles, so it is not just a cell with the mutations of both.

    genotypes   alternate alleles   shows one allele only
    0 and 1     1 of 4              if the alternate drops out, or its reads are too few to call
    1 and 1     2 of 4              seldom, as two copies must drop out
    1 and 2     3 of 4              if the reference drops out
    0 and 2     2 of 4              as a single cell if each has one copy, or else seldom

This is what tells doublets from a clone that links two branches.
"""

from __future__ import annotations

import numpy as np

from karyoflow.genotypes.mixture.errors.alleles import Alleles
from karyoflow.genotypes.mixture.errors.entries import Entries, Matrix
from karyoflow.genotypes.mixture.errors.signal import ALT_ONLY, REF_ONLY, Signal
from karyoflow.model import Array

_UNCALLED = 0.15  # how often a caller overlooks an allele that has a quarter of the reads
_AS_ONE_CELL = 0.1  # share of the sites at which one of the two cells gives nearly all the reads


def doublet_weights(entries: Entries, signal: Signal, alleles: Alleles) -> Matrix:
    """(cells, 4 x sites): each row of the table, as a log likelihood ratio against one heterozygous cell."""
    priors = alleles.outcome_priors()[1, entries.patterns.site]
    ref_only, alt_only = signal.likelihood[:, REF_ONLY], signal.likelihood[:, ALT_ONLY]
    one_cell = (priors * signal.likelihood).sum(axis=1)
    quarter, half, three_quarters = signal.in_doublets()
    alt_lost, ref_lost = priors[:, REF_ONLY], priors[:, ALT_ONLY]
    overlooked = _UNCALLED * entries.is_hard
    low = alt_lost * ref_only + (1 - alt_lost) * (overlooked * ref_only + (1 - overlooked) * quarter)
    high = ref_lost * alt_only + (1 - ref_lost) * (overlooked * alt_only + (1 - overlooked) * three_quarters)
    even = alt_lost**2 * ref_only + ref_lost**2 * alt_only + (1 - alt_lost**2 - ref_lost**2) * half
    likelihoods = np.array([low, even, high, (even + one_cell) / 2])
    ratios = np.log(_AS_ONE_CELL + (1 - _AS_ONE_CELL) * likelihoods / one_cell)
    ratios *= 1 - alleles.link  # a site that repeats its leader says nothing new
    return entries.spread([ratio.astype(np.float32)[entries.pattern] for ratio in ratios])


def doublet_characters(partners: Array, own: Array) -> Array:
    """(partners, 4 x sites) the probability of each row of the table, from `Evidence.states` of the two clones."""

    def either_way(first: int, second: int) -> Array:
        return partners[first] * own[second] + partners[second] * own[first]

    return np.hstack([either_way(0, 1), partners[1] * own[1], either_way(1, 2), either_way(0, 2)])
