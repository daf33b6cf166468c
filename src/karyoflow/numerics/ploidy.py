"""The likelihood that segments lie at whole numbers of copies, which is all that read depth says about ploidy.

A segment's measured copies x, with standard error s, come from

    p(x) = (1 - stray) * sum_c P(c) * Normal(x; c, s)  +  stray * f(x)

where f is a broad density over all levels. The states c are drawn from a Polya urn, P(c) = (n_c + a * f(c)) / (n + a),
in which n_c counts the earlier segments at c. A state is thus paid for once and is cheap afterwards, and a higher
ploidy gains nothing from having more states to offer.
"""

from __future__ import annotations

import math

import numpy as np

from karyoflow.model import Array
from karyoflow.numerics.jit import kernel
from karyoflow.numerics.lattice import states_in_reach, weigh_states

FITTED, DECLARED, ASSUMED, AMBIGUOUS = "fitted", "declared", "assumed", "ambiguous"
CONFIDENT = 0.9  # the posterior from which a ploidy is `fitted`
_NEW_STATE = 3.0  # the urn's a: a genome of fifty segments uses about eight states
_STRAY, _STRAY_WEIGHT = 0.04, 10.0  # the share of strays is learnt, from a prior worth this many segments
_LEVEL_SD, _LEVEL_SHIFT = 0.5, 0.25  # of f, in log level around the commonest
_MOST_STATES = 64


@kernel
def _broad_density(copies: float, modal: float) -> float:
    """f: log-normal in copies over the commonest, so the same at every ploidy. The shift gives zero copies a share."""
    shifted = max(copies, 0.0) / modal + _LEVEL_SHIFT
    z = math.log(shifted / (1 + _LEVEL_SHIFT)) / _LEVEL_SD
    return (math.exp(-0.5 * z * z) / (math.sqrt(2 * math.pi) * _LEVEL_SD * shifted) + 1e-6) / modal


@kernel
def lattice_likelihood(copies: Array, error: Array, stray: Array, modal: int) -> tuple[float, Array, Array]:
    """The log density of `copies` (segments,), each segment's posterior over states, and each one's f(x) / p(x).

    `error` is each one's standard error in copies, `stray` its own added prior of lying at no whole number, and `modal`
    the commonest copy number, which the urn holds from the start. Give the most reliable segments first. A row of the
    posterior (segments, states) sums to the probability that the segment is no stray.
    """
    states = min(int(copies.max()) + 3, _MOST_STATES) if len(copies) else 1
    urn = np.empty(max(states, modal + 1))
    for state in range(len(urn)):
        urn[state] = _NEW_STATE * _broad_density(state, modal)
    urn[modal] += 1
    levels = np.arange(len(urn)).astype(np.float64)
    total, log_density = _NEW_STATE + 1, 0.0
    strays, trials = _STRAY * _STRAY_WEIGHT, _STRAY_WEIGHT  # of the segments that had no excuse of their own
    posterior, surprise = np.zeros((len(copies), len(urn))), np.empty(len(copies))
    for j in range(len(copies)):
        first, stop = states_in_reach(levels, copies[j], error[j])
        off = stray[j] + (1 - stray[j]) * strays / trials
        broad = _broad_density(copies[j], modal)
        for state in range(first, stop):
            posterior[j, state] = (1 - off) * urn[state] / total
        density = off * broad + weigh_states(levels, posterior[j], first, stop, copies[j], error[j])
        for state in range(first, stop):
            posterior[j, state] /= density
            urn[state] += posterior[j, state]
            total += posterior[j, state]
        is_stray = off * broad / density
        excused = is_stray * stray[j] / off
        strays, trials = strays + is_stray - excused, trials + 1 - excused
        surprise[j] = broad / density
        log_density += math.log(density)
    return log_density, posterior, surprise
