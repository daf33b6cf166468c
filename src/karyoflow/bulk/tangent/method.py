"""The projections of Tangent and Pseudo-Tangent (Gao et al. 2022), which `--no-refine` runs.

A tumour's noise is the nearest point to it in the plane through the normals, and its signal is the rest. Every marker
has the same weight, and Y is left out.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from karyoflow.bulk.cohort import Cohort, median
from karyoflow.bulk.panel import Panel
from karyoflow.bulk.plane import Plane, fit_shares
from karyoflow.bulk.reference import Reference
from karyoflow.bulk.result import Denoised
from karyoflow.bulk.tangent.pseudo import choose_donors, partition, tentative_profile
from karyoflow.model import Array
from karyoflow.numerics.parallel import map_threads
from karyoflow.params.bulk import DenoiseParams


def tangent(
    tumours: Cohort, male: Array, reference: Reference, panel: Panel | None, params: DenoiseParams, threads: int
) -> Denoised:
    markers, everyone = tumours.markers, np.arange(len(male))
    centre = np.where(reference.on_y, np.nan, reference.centre)
    reference = replace(reference, centre=centre, limit=np.full_like(centre, np.inf))
    weights = (~np.isnan(centre)).astype(np.float32)
    ratios = reference.deviations(tumours.profiles[:], tumours.samples, male)
    # With no normals, the first noise is the median tumour, from which the ratios are taken; one tumour has none.
    noise = np.zeros_like(ratios) + (0 if panel or len(male) > 2 else reference.flat)
    ranks, method = np.zeros(len(male), dtype=int), "none"

    if panel:
        used = np.flatnonzero(np.r_[panel.used, True])
        plane = Plane(
            _read_normals(replace(panel, reference=reference)), len(panel.used) + 1, markers, weights, threads
        )
        rank = plane.size if params.noise_rank is None else params.noise_rank
        noise[:] = np.nan_to_num(ratios)
        shares, ranks = fit_shares(plane, plane.gram(), noise, [(everyone, used)], rank)
        plane.mix(shares, noise)
        method = "Tangent"

    subsets = partition(tumours.samples, params.partitions)
    if len(subsets) > 1 and (params.pseudo_tangent == "on" or (params.pseudo_tangent == "auto" and not panel)):

        def make_pseudo_normal(tumour: int) -> None:
            pseudo_normal = ratios[tumour] - tentative_profile(ratios[tumour] - noise[tumour], markers)
            np.copyto(noise[tumour], pseudo_normal, where=~np.isnan(pseudo_normal))

        map_threads(make_pseudo_normal, everyone.tolist(), threads)
        donors = choose_donors(subsets)
        plane = Plane(lambda block: noise[donors, block], len(donors), markers, weights, threads)
        complements = [(subset, np.flatnonzero(~np.isin(donors, subset))) for subset in subsets]
        shares, ranks = fit_shares(plane, plane.gram(), noise, complements, params.noise_rank)
        plane.mix(shares, noise)
        method = "Pseudo-Tangent"

    ratios -= noise
    for own in ratios:
        own -= median(own[markers.baseline])
    return Denoised(ratios, np.ones_like(centre), ranks, method, reference.male_shift)


def _read_normals(panel: Panel) -> Callable[[slice], Array]:
    """Reads the normals, and after them the paper's theoretical normal: their mean, with one X."""
    on_x = panel.reference.markers.bins.on_chrom("X")

    def read(block: slice) -> Array:
        rows = panel.read(block)
        theoretical = rows[panel.used].mean(axis=0) - on_x[block]
        return np.concatenate([rows, theoretical[None]])

    return read
