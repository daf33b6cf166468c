"""Waves of noise are not segmented, real steps still are, and the errors of levels allow for the waves."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter1d

from karyoflow.bulk.cohort import Cohort, Markers, Sample
from karyoflow.bulk.panel import build_panel
from karyoflow.bulk.segment.kalman import prune
from karyoflow.bulk.segment.levels import shrink_levels
from karyoflow.bulk.segment.segmentation import find_plain_segments, find_segments
from karyoflow.bulk.segment.track import Track
from karyoflow.bulk.segment.waves import Waves
from karyoflow.model import Bins
from karyoflow.simulate.bulk import AUTOSOMES, make_assay

SIZE = 10_000
MARKERS = Markers(make_assay(SIZE, np.random.default_rng(0), 0, AUTOSOMES).bins, np.zeros(SIZE, np.int8))


def noise(rng, wave_sd):
    wave = gaussian_filter1d(rng.standard_normal(SIZE), 20)
    return wave_sd * wave / wave.std() + rng.normal(0, 0.15, SIZE)


def track_of(values, markers=MARKERS):
    return Track.of(values, np.ones(SIZE), markers)


def breakpoints(values, method=find_segments, markers=MARKERS):
    return np.setdiff1d(method(track_of(values, markers)).edges, markers.bins.chrom_edges)


@pytest.mark.parametrize("seed", range(3))
def test_waves_are_undone_and_broad_and_focal_events_stay(seed):
    values = noise(np.random.default_rng(seed), 0.08)
    values[200:600] += 0.5
    values[1200:1208] -= 0.7
    found = breakpoints(values)
    assert len(found) < len(breakpoints(values, find_plain_segments)) / 4
    assert np.abs(found[:, None] - [200, 600, 1200, 1208]).min(axis=0).max() <= 3


def test_the_weak_steps_of_an_impure_tumour_are_not_taken_for_waves_that_the_normals_lack():
    rng = np.random.default_rng(0)
    steps = np.arange(100, SIZE, 200)
    values = noise(rng, 0) + 0.1 * (np.searchsorted(steps, np.arange(SIZE), "right") % 2)
    found = find_segments(track_of(values), usual=np.zeros(5)).edges
    assert (np.abs(found[:, None] - steps).min(axis=0) <= 25).mean() > 0.8


@pytest.mark.parametrize("wave_sd", [0, 0.05, 0.15])
def test_intervals_cover_the_truth_whatever_the_waves(wave_sd):
    found = [find_segments(track_of(noise(np.random.default_rng(seed), wave_sd))) for seed in range(3)]
    scores = np.concatenate([np.repeat(own.levels / own.errors, np.diff(own.edges)) for own in found])
    assert np.mean(np.abs(scores) < 1.96) > 0.88
    assert scores.std() > 0.35
    assert np.mean([own.waves.sd for own in found]) == pytest.approx(wave_sd, rel=0.35, abs=0.012)


@pytest.mark.parametrize("wave_sd", [0, 0.08])
def test_the_panel_measures_the_waves_in_its_normals(wave_sd):
    rng = np.random.default_rng(0)
    profiles = np.array([noise(rng, wave_sd) for _ in range(8)], dtype=np.float32)
    panel = build_panel(Cohort(MARKERS, [Sample(str(row)) for row in range(8)], profiles), screen=False)
    assert 0.7 * wave_sd <= np.linalg.norm(panel.waves[1:]) < 2 * wave_sd + 0.015


def test_the_bias_that_the_exons_of_a_gene_share_makes_no_segments():
    rng = np.random.default_rng(0)
    start = np.arange(SIZE) % 1000 // 20 * 2_000_000 + np.arange(SIZE) % 20 * 1000
    bins = Bins(np.repeat(np.arange(1, 11).astype(str).astype(object), 1000), start, start + 200)
    values = noise(rng, 0) + np.repeat(rng.normal(0, 0.15, SIZE // 20), 20)
    values[400:420] -= 1.5
    found = breakpoints(values, markers=Markers(bins, MARKERS.kind))
    assert {400, 420} <= set(found)
    assert len(found) < 10


def test_a_chromosome_with_more_steps_than_are_judged_together_keeps_them():
    values = noise(np.random.default_rng(0), 0.05)
    values[:800] += np.arange(800) // 8 % 2 * 2
    real = np.union1d(np.arange(0, 801, 8), MARKERS.bins.chrom_edges)
    assert Waves((6,) * 5).undo(track_of(values), np.union1d(real, [5000]), 13.0).tolist() == real.tolist()


def test_a_level_goes_to_a_peak_only_as_far_as_its_error_reaches():
    levels = np.r_[np.zeros(20), np.full(8, 0.5), 0.1, 0.1, 0.42, 3]
    errors = np.r_[np.full(28, 0.02), 0.08, 0.002, 0.08, 0.3]
    assert shrink_levels(levels, errors, np.ones(32))[28:] == pytest.approx([0, 0.1, 0.5, 3], abs=0.025)


@pytest.mark.parametrize("price", [0.0, 8.0, 1e6])
def test_the_kalman_filter_equals_generalised_least_squares(price):
    rng, places = np.random.default_rng(0), np.arange(40)
    means, variance = rng.normal(0, 1, 40) + 6 * (places >= 25), rng.uniform(0.5, 2, 40)
    power, carry = np.array([0.5, 0.2, 0, 0.1, 0.05]), np.array([0.8, 0.3, 0.5, 0.1, 0.95])
    reach = rng.uniform(0.3, 1, (40, 5))
    marks, fit = np.zeros(41, dtype=np.int8), np.zeros((40, 2))
    marks[[0, 10, 25, 40]] = 2, 1, 1, 2
    cost = prune(means, variance, np.array([np.tile(carry, (40, 1)), reach]), power, price, marks, fit)
    kept = np.flatnonzero(marks[:-1])
    assert kept.tolist() == {0.0: [0, 10, 25], 8.0: [0, 25], 1e6: [0]}[price]

    apart = np.abs(places[:, None] - places)
    waves = sum(power[k] * carry[k] ** apart * np.outer(reach[:, k], reach[:, k]) for k in range(5))
    precision = np.linalg.inv(np.diag(variance) + waves)
    design = np.searchsorted(kept, places, "right")[:, None] == np.arange(len(kept)) + 1
    covariance = np.linalg.inv(design.T @ precision @ design)
    levels = covariance @ design.T @ precision @ means
    left = means - design @ levels
    determinants = np.log(precision.sum()) - np.linalg.slogdet(precision)[1]
    assert cost == pytest.approx(left @ precision @ left + determinants + price * (len(kept) - 1))
    assert fit[kept] == pytest.approx(np.column_stack([levels, np.diag(covariance)]))
