"""Segments a share of the denoised tumours, and fits their purity and ploidy."""

from __future__ import annotations

import numpy as np

from karyoflow.bulk.purity.fit import fit_tumour
from karyoflow.bulk.segment.calls import allow_for_dropouts
from karyoflow.bulk.segment.segmentation import find_plain_segments, find_segments
from karyoflow.bulk.segment.track import Track
from karyoflow.bulk.segment.waves import long_wave_sd
from karyoflow.bulk.sex import normal_copies
from karyoflow.formats.coverage.products import DenoisedCohort, SegmentedTumour, load_cohort, save_segmented
from karyoflow.model import Array
from karyoflow.numerics.parallel import map_threads
from karyoflow.params.bulk import BulkSegmentParams
from karyoflow.stages.inputs import SegmentInputs
from karyoflow.stages.task import Output


def run(inputs: SegmentInputs, params: BulkSegmentParams, out: Output) -> None:
    cohort = load_cohort(inputs.denoised[0].folder)
    tumours = range(inputs.shard, len(cohort.subjects), inputs.shards)
    save_segmented(out.work, map_threads(lambda tumour: _segment(cohort, tumour, params), tumours, out.threads))


def _segment(cohort: DenoisedCohort, tumour: int, params: BulkSegmentParams) -> SegmentedTumour:
    track = Track.of(cohort.denoised.ratios[tumour], cohort.denoised.variance, cohort.markers)
    if params.refine:
        found = find_segments(track, params.bulk_alpha, params.undo_sd, cohort.denoised.usual_waves)
    else:
        found = find_plain_segments(track, params.bulk_alpha, params.undo_sd)
    bins, subject = cohort.markers.bins, cohort.subjects[tumour]
    compared = cohort.denoised.method != "none"

    def measure(track: Track, edges: Array) -> tuple[Array, Array]:
        levels, errors = found.waves.levels(track, edges)
        if not compared:
            errors = allow_for_dropouts(levels, errors, cohort.markers, track.rows, edges)
        return levels, errors

    edges, fit = found.edges, None
    if subject.declared:
        normal = normal_copies(subject.sex, cohort.markers, cohort.denoised.male_shift)
        usual = cohort.denoised.usual_waves
        usual_sd = None if usual is None else long_wave_sd(usual)
        edges, fit = fit_tumour(
            bins, normal, track, edges, measure, subject.sites, subject.declared, compared, usual_sd
        )
    levels, errors = measure(track, edges) if params.refine or fit else (found.levels, found.errors)
    first, stop = track.rows[edges[:-1]], track.rows[edges[1:] - 1] + 1
    return SegmentedTumour(tumour, first, stop, np.diff(edges), levels, errors, found.waves.sd, fit)
