"""Accuracy on the same tumours with 0 to 3 normals. Its hundreds of runs skip the command and the report."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.bulk import against_array
from benchmarks.common import KARYOFLOW, measure, parse_options, print_table
from karyoflow.bulk.cohort import Cohort, Markers, Sample, make_profile
from karyoflow.bulk.denoise import denoise
from karyoflow.bulk.panel import build_panel
from karyoflow.bulk.segment.segmentation import find_segments
from karyoflow.bulk.segment.track import Track
from karyoflow.bulk.sex import sex_of_tumours
from karyoflow.formats.coverage.panel import open_normals
from karyoflow.params.bulk import BulkSegmentParams, DenoiseParams
from karyoflow.simulate.bulk import AUTOSOMES, make_assay, tumour_copies

COHORTS = 4
SEEDS = range(101, 109)  # one normal is one draw of the bias, so its effect varies widely between seeds
STRIDE = 7  # among the normals, since neighbours may share a batch
NORMALS = {"none": [], "1, matched": [0], "1, unmatched": [1], "2, one matched": [0, 1], "3, unmatched": [1, 2, 3]}
POOR_NORMAL = "TR_37_N"  # the worst of 22 that were each tried alone with one cohort


def read_samples(folder):
    """Every sample's profile, as the command reads it."""
    with tempfile.TemporaryDirectory() as out:
        measure([*KARYOFLOW, "panel", *sorted(folder.glob("cnn/*")), "--outdir", out, "--threads", 1])
        with open_normals(Path(out) / "panel.h5") as cohort:
            return replace(cohort, profiles=cohort.profiles[:])


def select(cohort, names):
    rows = [row for row, sample in enumerate(cohort.samples) if sample.name in names]
    return Cohort(cohort.markers, [cohort.samples[row] for row in rows], cohort.profiles[rows])


def segment_levels(tumours, normals):
    """Each tumour's level at each marker, under default settings."""
    panel, params = build_panel(normals) if normals.samples else None, BulkSegmentParams()
    sexes = sex_of_tumours(tumours, panel and normals, [normal.sex for normal in panel.normals] if panel else [])
    found = denoise(tumours, np.array([sex.male for sex in sexes]), panel, DenoiseParams())
    for sample, ratios in zip(tumours.samples, found.ratios, strict=True):
        track = Track.of(ratios, found.variance, tumours.markers)
        segmented = find_segments(track, params.bulk_alpha, params.undo_sd, found.usual_waves)
        ratios[track.rows] = np.repeat(segmented.levels, np.diff(segmented.edges))
        yield sample.name, ratios


def choose_normals(label, tumour, normals):
    if label not in NORMALS:
        return [POOR_NORMAL]
    own = normals.index(tumour.replace("_T", "_N"))
    return [normals[(own + STRIDE * step) % len(normals)] for step in NORMALS[label]]


def melanoma(data, quick):
    folder, rows = data / "real/bulk/melanoma_panel", []
    cohort, sheet = read_samples(folder), pd.read_csv(folder / "samples.tsv", sep="\t")
    tumours = sorted(sheet["sample"][sheet.has_acgh & (sheet.role == "tumour")])
    normals = sorted(sheet["sample"][sheet.role == "normal"])
    runs = {"8 or 9 tumours": COHORTS} | ({} if quick else {"one tumour": len(tumours)})
    labels = ["none", "1, unmatched", "1, poor"] if quick else [*NORMALS, "1, poor"]
    for run, count in runs.items():
        scores = {}
        for label in labels:
            levels = {}
            for group in (tumours[first::count] for first in range(count)):
                chosen = select(cohort, choose_normals(label, group[0], normals))
                levels.update(segment_levels(select(cohort, group), chosen))
            r = scores[label] = against_array(folder, cohort.markers.bins, levels)
            better = f"{np.count_nonzero(r > scores['none'])} of {len(r)}"
            rows.append({"run": run, "normals": label, "mean r": r.mean(), "median r": np.median(r), "better": better})
    print_table(rows, "Melanoma panel with few normals; better is than with none")


def from_counts(bins, prefix, counts):
    made = [make_profile(values.astype(np.float32), "count", bins) for values in counts]
    samples = [Sample(f"{prefix}{row}", floors=(floor, floor)) for row, (_, floor) in enumerate(made)]
    return Cohort(Markers(bins, np.zeros(len(bins), np.int8)), samples, np.array([profile for profile, _ in made]))


def simulated(seeds):
    rows = []
    for seed in seeds:
        rng = np.random.default_rng(seed)
        assay, favoured = make_assay(10_000, rng, genome=AUTOSOMES), rng.beta(0.7, 0.7, len(AUTOSOMES))
        copies = np.array([tumour_copies(assay, False, favoured, rng) for _ in range(8)])
        tumours = from_counts(assay.bins, "T", [assay.sequence(of, 200, rng) for of in copies])
        for label, biases in {"none": [], "1": [1], "2": [1, 1], "1, with four times the bias": [4]}.items():
            assays = [replace(assay, factors=bias * assay.factors) for bias in biases]
            normals = from_counts(assay.bins, "N", [own.sequence(own.germline(False), 200, rng) for own in assays])
            error = np.array([levels for _, levels in segment_levels(tumours, normals)]) - np.log2(copies)
            rmse = np.sqrt(np.nanmean((error - np.nanmedian(error, axis=1, keepdims=True)) ** 2, axis=1)).mean()
            rows.append({"normals": label, "segment_rmse": rmse})
    means = pd.DataFrame(rows).groupby("normals", sort=False, as_index=False).mean()
    print_table(means.to_dict("records"), f"8 simulated tumours, mean of {len(seeds)} seeds")


def main():
    options = parse_options()
    if options.data:
        melanoma(options.data, options.quick)
    simulated(SEEDS[:1] if options.quick else SEEDS)


if __name__ == "__main__":
    main()
