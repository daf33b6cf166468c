"""From one tumour's ratios and allele counts to its purity, its ploidy and the copy numbers of its segments."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from karyoflow.bulk.purity.alleles import FINE_SHARES
from karyoflow.bulk.purity.copies import OUTPUTS, call_copies
from karyoflow.bulk.purity.faint import FAINT, Windows, faint_evidence, faint_grid, faint_posterior, wavy_evidence
from karyoflow.bulk.purity.likelihood import flat_evidence, mean_copies
from karyoflow.bulk.purity.posterior import Posterior, summarise
from karyoflow.bulk.purity.result import Copies, Declared, PurityFit
from karyoflow.bulk.purity.search import search
from karyoflow.bulk.purity.segments import Levels, Measured, measure
from karyoflow.bulk.purity.sites import Sites
from karyoflow.bulk.purity.weak_steps import keep_weak_steps
from karyoflow.bulk.segment.track import Track
from karyoflow.model import Array, Bins
from karyoflow.numerics.ploidy import AMBIGUOUS, ASSUMED, CONFIDENT, DECLARED, FITTED

DETECTED = 2.0  # log odds of a tumour against none, from which it gets a purity
CLEAR = 15.0  # and below which a low-pass genome gets two more looks
CUT_WAVES = 10.0  # the one that keeps weak steps must find this much more, as smooth waves cut into steps give up to 8
MANY_PATHS = 1.0  # and the one without segments this much, as it is free to put steps anywhere
# Stray reads flatten all of a sample's ratios together, and with no normal some of its sites are misjudged. The purity
# is uncertain by this share on that account, by where the heterozygous sites came from.
SCALE_SD = {"none": 0.04, "tumour": 0.02, "normal": 0.01}
FAINT_SCALE_SD = 0.2  # a faint tumour that is more changed than the prior expects looks purer, by about this share
AT_EDGE = 0.75  # of its highest purity; a tumour beyond this may be purer than it looks for
LIMIT_PER_ERROR = 15.0  # nine simulated tumours in ten are detected at this many times a long segment's error
FLAT_SD, FLAT_RATIO = 3.0, 0.05  # with no purity, a segment within either of these of the rest has its normal copies
ARRAY_RESPONSES = (0.8, 0.65, 0.52, 0.42)  # an array's log2 ratio changes by about this share of the DNA's
PLOTTED_SITES = 8_000


def fit_tumour(
    bins: Bins,
    normal_copies: Array,
    track: Track,
    edges: Array,
    levels: Levels,
    sites: Sites | None = None,
    declared: Declared | None = None,
    compared: bool = True,
    usual_wave_sd: float | None = None,
) -> tuple[Array, PurityFit]:
    """The `edges` of the segments among the `track`'s markers, with those that only the alleles show; and the fit.

    `normal_copies` (markers,) is what the ratios are relative to: 2, 1, or NaN where the sex is unknown. They are
    not `compared` if there were no normals and no other tumours. `usual_wave_sd` is the height of the long waves in
    denoised normals, if known.
    """
    declared = declared or Declared()
    measured = replace(measure(bins, normal_copies, track, edges, levels, sites), compared=compared)
    fit = _without_tumour(measured, sites, declared)
    if not measured.autosomal.any():
        return measured.edges, fit
    posterior, log_odds = _weigh(measured, declared)
    if sites is not None and sites.from_array:
        tried = [(posterior, log_odds, measured)]
        tried += [(*_weigh(steeper, declared), steeper) for steeper in map(measured.with_response, ARRAY_RESPONSES)]
        posterior, log_odds, measured = max(tried, key=lambda attempt: attempt[1])
    elif measured.low_pass and not measured.segments.has_alleles and (windows := Windows.of(bins, track, compared)):
        fit = replace(fit, detection_limit=windows.detection_limit(usual_wave_sd))
        purer = log_odds > DETECTED and posterior.solutions[0].purity > FAINT
        if log_odds < CLEAR and not purer and not declared.purity:
            finer = measure(bins, normal_copies, track, *keep_weak_steps(bins, track, windows.excess), None)
            second, second_odds = _weigh(replace(finer, compared=compared), declared)
            if second_odds - CUT_WAVES > log_odds and second.solutions[0].purity < FAINT:
                posterior, log_odds = second, second_odds - CUT_WAVES
            third = _look_again(measured, windows, declared, usual_wave_sd, log_odds)
            posterior, log_odds = third or (posterior, log_odds)
    if declared.purity or log_odds > DETECTED:
        fit = _with_tumour(fit, measured, posterior if declared.purity else _in_doubt(posterior, log_odds), declared)
    return measured.edges, fit


def _weigh(measured: Measured, declared: Declared) -> tuple[Posterior, float]:
    """The posterior, and the log odds of a tumour against none."""
    pieces = measured.pieces
    posterior = search(pieces, declared, 0.0 if declared.purity else SCALE_SD[measured.alleles])
    return posterior, posterior.evidence - flat_evidence(pieces)


def _look_again(
    measured: Measured, windows: Windows, declared: Declared, usual_wave_sd: float | None, best_odds: float
) -> tuple[Posterior, float] | None:
    """Likewise, of a tumour too faint to be segmented; None if neither this look nor the `best_odds` so far find one.

    Its purity is the better one even where segments gave the higher odds, as only their strongest steps were found.
    """
    grid = faint_grid(declared.ploidy)
    log_odds = faint_evidence(windows, grid) - wavy_evidence(windows, usual_wave_sd) - MANY_PATHS
    log_odds = max(log_odds, best_odds)
    if log_odds <= DETECTED:
        return None
    log_mass = faint_posterior(windows, grid)
    width = np.full(len(log_mass), grid.odds_width)
    posterior = summarise(measured.pieces, grid, grid.odds, width, grid.ploidy, log_mass, FAINT_SCALE_SD)
    return (posterior, log_odds) if posterior.solutions[0].purity < AT_EDGE * FAINT else None


def _in_doubt(posterior: Posterior, log_odds: float) -> Posterior:
    """With the chance that there is no tumour at all taken from its solutions."""
    of_tumour = 1 / (1 + math.exp(-log_odds))
    solutions = [replace(each, probability=each.probability * of_tumour) for each in posterior.solutions]
    return replace(posterior, solutions=solutions)


def _without_tumour(measured: Measured, sites: Sites | None, declared: Declared) -> PurityFit:
    """The fit of a sample in which no change shows. Its few odd segments get no copy number."""
    segments, unknown = measured.segments, np.full(len(measured.segments), np.nan)
    ploidy = float(np.mean(declared.ploidy or 2))
    usual = np.abs(segments.ratio - 1) <= np.maximum(FLAT_SD * segments.error, FLAT_RATIO)
    minor_share = np.where(measured.sites > 0, FINE_SHARES[segments.curves.argmax(axis=1)], np.nan)
    balanced = (measured.sites > 0) & (segments.curves.max(axis=1) - segments.curves[:, -1] < FLAT_SD**2 / 2)
    total = np.where(usual, np.ceil(measured.normal * round(ploidy) / 2), np.nan)
    minor = np.where(measured.normal == 1, 0 * total, np.where(balanced, total // 2, np.nan))
    copies = Copies(total, minor, unknown, unknown, unknown, unknown, measured.normal, minor_share, measured.sites)

    marker, fraction = np.empty(0, dtype=np.int64), np.empty(0)
    if sites is not None:
        rows = np.flatnonzero(sites.informative)
        rows = rows[:: 1 + len(rows) // PLOTTED_SITES]
        marker, fraction = sites.marker[rows], sites.alt[rows] / (sites.ref + sites.alt)[rows]
    return PurityFit(
        purity=np.nan,
        ploidy=ploidy,
        basis=DECLARED if declared.ploidy else ASSUMED,
        solutions=[],
        purity_low=np.nan,
        purity_high=np.nan,
        detection_limit=min(LIMIT_PER_ERROR * segments.usual_error, 1.0),
        alleles=measured.alleles,
        neutral_level=measured.mean_level,
        copies=copies,
        surface=None,
        site_marker=marker,
        site_fraction=fraction,
    )


def _with_tumour(fit: PurityFit, measured: Measured, posterior: Posterior, declared: Declared) -> PurityFit:
    best = posterior.solutions[0]
    found = {name: np.full(len(measured.segments), np.nan) for name in OUTPUTS}
    for haplotypes in (1, 2):
        if (own := measured.normal == haplotypes).any():
            opens_chrom = np.diff(measured.chrom[own], prepend=-1) > 0
            segments, has_sites = measured.segments.take(own), measured.sites[own] > 0
            called = call_copies(segments, opens_chrom, has_sites, best, posterior.weights, haplotypes)
            for name, column in called.items():
                found[name][own] = column
    neutral_ratio = mean_copies(best.purity, best.neutral_copies) / mean_copies(best.purity, best.ploidy)
    fitted = FITTED if best.probability >= CONFIDENT else AMBIGUOUS
    return replace(
        fit,
        purity=best.purity,
        ploidy=best.ploidy,
        basis=DECLARED if declared.ploidy else fitted,
        solutions=posterior.solutions,
        purity_low=posterior.purity_interval[0],
        purity_high=posterior.purity_interval[1],
        neutral_level=measured.level_at(float(neutral_ratio)),
        copies=replace(fit.copies, **found),
        surface=posterior.surface,
    )
