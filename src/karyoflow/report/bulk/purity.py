"""The part of the report of `bulk` that shows each tumour's purity, ploidy and copy numbers."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from karyoflow.bulk.purity.result import Copies, PurityFit
from karyoflow.bulk.result import BulkResult
from karyoflow.model import Array
from karyoflow.numerics.ploidy import AMBIGUOUS, DECLARED
from karyoflow.report.common.genome import Genome
from karyoflow.report.common.page import Note, Payload, column
from karyoflow.report.common.words import count, listing, percent

SURFACE_DEPTH = 60.0  # log posterior below the peak at which the surface is white
_SITES_BUDGET = 500_000  # allele fractions in the whole page, of five bytes each
_LEAST_LISTED = 0.005  # probability of a solution that is worth showing, after the runner-up


@dataclass(frozen=True)
class PuritySection:
    findings: list[str] = field(default_factory=list)
    concerns: list[str] = field(default_factory=list)
    columns: list[dict[str, Any]] = field(default_factory=list)  # for the table of tumours
    states: list[str] | None = None  # (segments,)
    shown: bool = False
    has_alleles: bool = False


def add_purity(payload: Payload, genome: Genome, result: BulkResult) -> PuritySection:
    fits = result.fits
    if not fits:
        return PuritySection()
    payload.add("purity", {"tumours": [_describe(fit) for fit in fits]})
    for name in ("total", "minor", "cell_fraction", "other_total", "minor_share"):
        payload.add(f"purity.{name}", np.concatenate([getattr(fit.copies, name) for fit in fits]).astype(np.float32))
    payload.add("purity.surface", np.concatenate([_shades(fit) for fit in fits]))
    shown = [slice(None, None, 1 + len(fit.site_marker) * len(fits) // _SITES_BUDGET) for fit in fits]
    markers = [fit.site_marker[rows] for fit, rows in zip(fits, shown, strict=True)]
    fractions = np.concatenate([fit.site_fraction[rows] for fit, rows in zip(fits, shown, strict=True)])
    payload.add("purity.site_offsets", np.cumsum([0, *map(len, markers)]).astype(np.uint32))
    payload.add("purity.site_x", genome.middle[np.concatenate(markers)].astype(np.float32))
    payload.add("purity.site_y", np.rint(255 * fractions).astype(np.uint8))
    return PuritySection(
        findings=_findings(result),
        concerns=_concerns(result),
        columns=_columns(fits),
        states=[text for fit in fits for text in _states(fit.copies)],
        shown=True,
        has_alleles=len(fractions) > 0,
    )


def _describe(fit: PurityFit) -> dict[str, Any]:
    listed = [each for rank, each in enumerate(fit.solutions) if rank < 2 or each.probability >= _LEAST_LISTED]
    return {
        "text": _summary(fit),
        "solutions": [[round(each.purity, 3), round(each.ploidy, 2), round(each.probability, 3)] for each in listed],
        "purities": fit.surface.purity.round(4).tolist() if fit.surface else [],
        "ploidies": fit.surface.ploidy.round(3).tolist() if fit.surface else [],
        "neutral": fit.neutral_copies,
    }


def _shades(fit: PurityFit) -> Array:
    """The surface from 0 to 255, by the root of the distance from its peak, so that rivals show."""
    if fit.surface is None:
        return np.empty(0, dtype=np.uint8)
    below = np.minimum(-fit.surface.log_posterior.ravel() / SURFACE_DEPTH, 1)
    return np.rint(255 * (1 - np.sqrt(below))).astype(np.uint8)


def _summary(fit: PurityFit) -> str:
    if not fit.solutions:
        return (
            "No change of copy number shows, so there is no purity to report. A tumour with ordinary changes would "
            f"show from a purity of about {fit.detection_limit:.2f}."
        )
    source = {"normal": "depth and alleles", "tumour": "depth and alleles, with no normal", "none": "depth alone"}
    declared = fit.purity_low == fit.purity_high
    interval = "declared" if declared else f"95%: {fit.purity_low:.2f} to {fit.purity_high:.2f}"
    said = (
        f"Purity {fit.purity:.2f} ({interval}) and ploidy {fit.ploidy:.2f}"
        f"{' (within the declared range)' * (fit.basis == DECLARED)}, from {source[fit.alleles]}. "
    )
    if fit.sure:
        said += f"The genome has {'' if fit.doubled else 'not '}doubled. "
        return said + f"Gains and losses are counted from {fit.neutral_copies} copies."
    rival = fit.runner_up
    other = f": purity {rival.purity:.2f} with ploidy {rival.ploidy:.2f} fits too" if rival else ""
    return said + f"This is ambiguous{other}. Gains and losses are called by their ratios."


def _findings(result: BulkResult) -> list[str]:
    fitted = [fit for fit in result.fits if fit.solutions]
    said = []
    if len(fitted) == 1:
        (fit,) = fitted
        name = next(name for name, other in zip(result.samples, result.fits, strict=True) if other is fit)
        doubt = "" if fit.sure else ", at a best guess"
        said.append(f"{name} has a purity of {fit.purity:.2f} and a ploidy of {fit.ploidy:.2f}{doubt}.")
    elif fitted:
        purities, doubled = [fit.purity for fit in fitted], sum(bool(fit.doubled) for fit in fitted)
        said.append(
            f"Purity runs from {min(purities):.2f} to {max(purities):.2f} (median {np.median(purities):.2f}), and "
            f"{doubled:,} of these {count(len(fitted), 'genome')} {'has' if doubled == 1 else 'have'} doubled."
        )
    if flat := [name for name, fit in zip(result.samples, result.fits, strict=True) if not fit.solutions]:
        said.append(f"Too little change shows for a purity in {listing(flat)}.")
    return said


def _concerns(result: BulkResult) -> list[str]:
    unsure = [place for place, fit in enumerate(result.fits) if fit.basis == AMBIGUOUS]
    if not unsure:
        return []
    lacking = any(result.fits[place].alleles == "none" for place in unsure)
    remedy = f"A declared purity or ploidy can settle it{', and so can allele counts' * lacking}."
    names = listing([result.samples[place] for place in unsure])
    return [Note(f"More than one purity and ploidy fit {names}. {remedy}", unsure)]


def _columns(fits: list[PurityFit]) -> list[dict[str, Any]]:
    return [
        column("Purity", [fit.purity for fit in fits], 2, "Share of the cells that are tumour cells"),
        column("Ploidy", [fit.ploidy for fit in fits], 2, "Mean copies on the autosomes of a tumour cell"),
        column("Basis", [fit.basis for fit in fits], hint="Of the ploidy"),
        column("Doubled", [{True: "yes", False: "no", None: ""}[fit.doubled] for fit in fits]),
    ]


def _states(copies: Copies) -> list[str]:
    rows = zip(copies.total, copies.minor, copies.cell_fraction, copies.other_total, copies.other_minor, strict=True)
    return [
        _state(total, minor) + (f" in {percent(share)}, {_state(*other)} in the rest" if share < 1 else "")
        for total, minor, share, *other in rows
    ]


def _state(total: float, minor: float) -> str:
    if np.isnan(total):
        return ""
    parts = f" ({total - minor:g}+{minor:g})" if total > 1 and not np.isnan(minor) else ""
    return f"{total:g} {'copy' if total == 1 else 'copies'}{parts}"
