"""From the tumours' profiles to their log2 ratios: by the plain projection, or by the refit."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from karyoflow.bulk.cohort import Cohort, median
from karyoflow.bulk.panel import Panel
from karyoflow.bulk.reference import Reference, summarise
from karyoflow.bulk.refit.method import refit
from karyoflow.bulk.result import Denoised
from karyoflow.bulk.sex import already_relative, sex_levels
from karyoflow.bulk.tangent.method import tangent
from karyoflow.model import Array
from karyoflow.params.bulk import DenoiseParams


def denoise(tumours: Cohort, male: Array, panel: Panel | None, params: DenoiseParams, threads: int = 1) -> Denoised:
    """Log2 ratios of the `tumours`, of whom `male` (tumours,) are taken against a man."""
    reference = panel.reference if panel else _reference_of_tumours(tumours, male, threads)
    centre = np.where(tumours.markers.usable, reference.centre, np.nan)
    reference = replace(reference, markers=tumours.markers, centre=centre)
    method = refit if params.refine else tangent
    return method(tumours, male, reference, panel, params, threads)


def _reference_of_tumours(tumours: Cohort, male: Array, threads: int) -> Reference:
    x, y = map(median, sex_levels(tumours)[male].T)
    return summarise(tumours, male, threads, shift_x=not already_relative(x, y))
