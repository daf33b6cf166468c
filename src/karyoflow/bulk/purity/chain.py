"""The likelihood of a genome's windows under a Markov chain of levels, summed over all the places of its steps."""

from __future__ import annotations

import math

import numpy as np

from karyoflow.model import Array
from karyoflow.numerics.jit import kernel

WIDE_SHARE, WIDE_FACTOR = 0.04, 2.5  # this share of the windows is noisier than it seems, by this factor
_ROOT_TWO_PI = math.sqrt(2 * math.pi)


@kernel
def chain_likelihood(values: Array, sd: Array, outlier: Array, stay: Array, levels: Array, priors: Array) -> Array:
    """(points, kinds) the log density of the `values` (windows,), by the forward algorithm.

    A window keeps the state of the one before it with the chance `stay` (windows,), and else draws one from a column of
    `priors` (states, kinds). Its value is that state's entry in a row of `levels` (points, states), plus noise of the
    given `sd`. `outlier` (windows,) is added to the density in every state.
    """
    states, kinds = priors.shape
    found = np.zeros((len(levels), kinds))
    forward, total, product = np.zeros((states, kinds)), np.ones(kinds), np.ones(kinds)
    kept = np.zeros(kinds)
    for point in range(len(levels)):
        for window in range(len(values)):
            redrawn = 1 - stay[window]
            for kind in range(kinds):
                kept[kind] = stay[window] / total[kind]
                total[kind] = 0.0
            for state in range(states):
                half_square = 0.5 * ((values[window] - levels[point, state]) / sd[window]) ** 2
                shape = (1 - WIDE_SHARE) * math.exp(-half_square)
                shape += WIDE_SHARE / WIDE_FACTOR * math.exp(-half_square / WIDE_FACTOR**2)
                density = shape / (_ROOT_TWO_PI * sd[window]) + outlier[window]
                for kind in range(kinds):
                    forward[state, kind] = density * (kept[kind] * forward[state, kind] + redrawn * priors[state, kind])
                    total[kind] += forward[state, kind]
            for kind in range(kinds):
                product[kind] *= total[kind]
            # Logs are costly, so they are taken of runs of windows, before their product can underflow.
            if window % 20 == 19 or window == len(values) - 1:
                for kind in range(kinds):
                    found[point, kind] += math.log(product[kind])
                    product[kind] = 1.0
    return found
