"""The method on arrays: projection, screening, refit, sex and Pseudo-Tangent."""

from dataclasses import replace

import numpy as np
import pytest

from karyoflow.bulk import plane
from karyoflow.bulk.cohort import Cohort, Markers, Sample, make_profile
from karyoflow.bulk.denoise import denoise
from karyoflow.bulk.panel import build_panel
from karyoflow.bulk.segment.segmentation import find_segments
from karyoflow.bulk.segment.track import Track
from karyoflow.bulk.sex import sex_of_tumours
from karyoflow.params.bulk import DenoiseParams
from karyoflow.simulate.bulk import AUTOSOMES, make_assay, simulate_cohort, tumour_copies


def cohort_of(bins, samples, unit="count", sex=""):
    made = [make_profile(np.asarray(values, dtype=np.float32), unit, bins) for values in samples.values()]
    named = [Sample(name, sex=sex, floors=(floor, floor)) for name, (_, floor) in zip(samples, made, strict=True)]
    return Cohort(Markers(bins, np.zeros(len(bins), np.int8)), named, np.array([profile for profile, _ in made]))


def ratios_of(bins, tumours, normals, unit="count", sex="", threads=1, **params):
    panel = build_panel(cohort_of(bins, normals, unit), threads=threads) if normals else None
    cohort = cohort_of(bins, tumours, unit, sex)
    sexes = sex_of_tumours(cohort, panel and panel.cohort, [normal.sex for normal in panel.normals] if panel else [])
    male = np.array([found.male for found in sexes])
    return denoise(cohort, male, panel, DenoiseParams(**params), threads).ratios


def kept_and_error(ratios, truth, where):
    ratios, truth = (side[:, where] - side[:, where].mean(axis=1, keepdims=True) for side in (ratios, truth))
    windows = (ratios - truth)[:, : ratios.shape[1] // 200 * 200].reshape(len(truth), -1, 200).mean(axis=2)
    return (ratios * truth).sum() / (truth**2).sum(), windows.std()


def test_the_blockwise_projection_equals_lstsq(monkeypatch):
    monkeypatch.setattr(plane, "BLOCK_VALUES", 1)
    monkeypatch.setattr(plane, "MIN_BLOCK_MARKERS", 77)
    sim = simulate_cohort(0, 3, 15, 1000, genome=AUTOSOMES)
    tumours, normals = (cohort_of(sim.bins, side).profiles.astype(float) for side in (sim.tumours, sim.normals))
    directions, offsets = (normals[1:] - normals[0]).T, (tumours - normals[0]).T
    expected = (offsets - directions @ np.linalg.lstsq(directions, offsets, rcond=None)[0]).T
    found = ratios_of(sim.bins, sim.tumours, sim.normals, refine=False)
    assert np.abs(found - (expected - np.median(expected, axis=1, keepdims=True))).max() < 1e-4


def test_held_out_residuals_equal_lstsq_on_the_other_rows():
    rows = np.random.default_rng(0).standard_normal((7, 100))
    shares = plane.held_out_shares((rows @ rows.T)[None], np.arange(7) < 6)[0]
    directions, offset = (rows[2:6] - rows[1]).T, rows[0] - rows[1]
    assert np.allclose(shares[0] @ rows, offset - directions @ np.linalg.lstsq(directions, offset)[0], atol=1e-3)


def test_the_refit_restores_the_signal_that_projection_eats():
    sim = simulate_cohort(1, 6, 60, 5000)
    plain, refit = (
        kept_and_error(ratios_of(sim.bins, sim.tumours, sim.normals, **params), sim.truth, sim.bins.autosomal)
        for params in ({"refine": False}, {"pseudo_tangent": "off"})
    )
    assert abs(1 - refit[0]) < min((1 - plain[0]) / 2, 0.015)
    assert refit[1] < plain[1]


def test_pseudo_tangent_makes_up_for_few_normals():
    sim = simulate_cohort(3, 24, 3, 3000, factors=6)
    alone, pseudo = (
        kept_and_error(ratios_of(sim.bins, sim.tumours, sim.normals, **params), sim.truth, sim.bins.autosomal)
        for params in ({"pseudo_tangent": "off"}, {})
    )
    assert pseudo[0] == pytest.approx(1, abs=0.03)
    assert pseudo[1] < 0.6 * alone[1]


@pytest.mark.parametrize(("normals", "params"), [(0, {}), (5, {}), (0, {"noise_rank": 10}), (0, {"refine": False})])
def test_pseudo_tangent_does_not_lower_the_sd_of_white_noise(normals, params):
    rng = np.random.default_rng(0)
    bins = make_assay(5000, rng, genome=AUTOSOMES).bins
    noise = [{str(place): rng.normal(0, 0.2, 5000) for place in range(count)} for count in (20, normals)]
    assert 0.995 < ratios_of(bins, *noise, unit="log2", **params).std() / 0.2 < 1.04


def test_pseudo_tangent_keeps_weak_changes_that_every_tumour_shares():
    rng = np.random.default_rng(0)
    assay = make_assay(10_000, rng, factors=6, genome=AUTOSOMES)
    germline = assay.germline(False)
    copies = germline + rng.uniform(0.1, 0.4, (20, 1)) * (tumour_copies(assay, False, np.full(22, 0.5), rng) - germline)
    tumours = {str(place): assay.sequence(of, 200, rng) for place, of in enumerate(copies)}
    normals = {str(place): assay.sequence(germline, 200, rng) for place in range(10)}
    assert kept_and_error(ratios_of(assay.bins, tumours, normals), np.log2(copies), assay.bins.autosomal)[0] > 0.9


def test_changes_that_follow_gc_content_are_not_flattened_in_dilutions_of_one_tumour():
    rng = np.random.default_rng(0)
    assay = make_assay(3000, rng, factors=0, genome=AUTOSOMES)
    change = np.repeat(rng.integers(-1, 2, 22), np.diff(assay.bins.chrom_edges))
    bins = replace(assay.bins, gc=0.42 + 0.03 * change + rng.normal(0, 0.03, 3000))
    copies = 2 + np.outer([0.4, 0.5, 0.6, 0.8], change)
    tumours = {str(place): assay.sequence(of, 100, rng) for place, of in enumerate(copies)}
    normals = {str(place): assay.sequence(assay.germline(False), 100, rng) for place in range(4)}
    assert kept_and_error(ratios_of(bins, tumours, normals), np.log2(copies), bins.autosomal)[0] > 0.995


def test_duplicated_samples_do_not_unsettle_the_fit():
    sim = simulate_cohort(8, 6, 10, 5000, factors=3)
    copies = {"again": sim.tumours["T000"], "nearly": sim.tumours["T001"] + 1, "normal": sim.normals["N000"]}
    ratios = ratios_of(sim.bins, sim.tumours | copies, sim.normals | {"twin": sim.normals["N001"]})
    assert kept_and_error(ratios[:6], sim.truth, sim.bins.autosomal) == pytest.approx((1, 0), abs=0.04)


def test_contaminated_and_noisy_normals_are_screened_out():
    sim, rng = simulate_cohort(4, 0, 40, 5000, contaminated=2, factors=5), np.random.default_rng(0)
    sim.normals["N010"] = rng.poisson(sim.normals["N010"] / 25)
    statuses = {normal.name: normal.status for normal in build_panel(cohort_of(sim.bins, sim.normals)).normals}
    left_out = {name: status for name, status in statuses.items() if status != "used"}
    assert left_out == {"N000": "tumour_signal", "N001": "tumour_signal", "N010": "noisy"}
    assert build_panel(cohort_of(sim.bins, sim.normals), screen=False).used.all()


@pytest.mark.parametrize("males", [(False, True), (False,), (True,)])
def test_x_and_y_are_right_for_each_sex_whatever_the_panel(males):
    rng = np.random.default_rng(5)
    assay = make_assay(6000, rng, factors=4)
    x, y, female, male = assay.bins.on_chrom("X"), assay.bins.on_chrom("Y"), *map(assay.germline, (False, True))
    normals = {str(place): assay.sequence(assay.germline(males[place % len(males)]), 200, rng) for place in range(16)}
    copies = {
        "female": female,
        "male": male,
        "lost X": female - 0.7 * x,
        "gained X": male + x,
        "lost Y": male - 0.75 * y,
    }
    ratios = ratios_of(assay.bins, {name: assay.sequence(of, 200, rng) for name, of in copies.items()}, normals)
    assert np.median(ratios[:, x], axis=1) == pytest.approx([0, 0, -0.62, 1, 0], abs=0.15)
    assert np.isnan(ratios[[0, 2]][:, y]).all()
    if True in males:
        assert np.median(ratios[[1, 3, 4]][:, y], axis=1) == pytest.approx([0, 0, -2], abs=0.2)


def test_the_papers_theoretical_normal_erases_a_whole_x_loss():
    rng = np.random.default_rng(5)
    assay = make_assay(4000, rng, factors=4)
    x = assay.bins.on_chrom("X")
    normals = {str(place): assay.sequence(assay.germline(place % 2), 200, rng) for place in range(12)}
    ratios = ratios_of(assay.bins, {"T": assay.sequence(assay.germline(False) - x, 200, rng)}, normals, refine=False)
    assert np.median(ratios[0, x]) == pytest.approx(0, abs=0.05)
    assert np.isnan(ratios[0, assay.bins.on_chrom("Y")]).all()


def test_without_y_a_declared_sex_wins_over_one_x():
    sim = simulate_cohort(6, 0, 12, 4000, factors=3)
    rows = ~sim.bins.on_chrom("Y")
    bins, normals = sim.bins.take(rows), {name: counts[rows] for name, counts in sim.normals.items()}
    tumour = {"T": normals.pop("N001")}
    levels = [np.median(ratios_of(bins, tumour, normals, sex=sex)[0, bins.on_chrom("X")]) for sex in ("", "female")]
    assert levels == pytest.approx([0, -1], abs=0.15)


def test_one_normal_and_gc_remove_a_tumours_own_gc_bias():
    rng = np.random.default_rng(0)
    assay = make_assay(3000, rng, factors=0, genome=AUTOSOMES)
    gc = rng.uniform(0.3, 0.7, 3000)
    tumour, normal = (assay.sequence(2 * np.exp2(slope * (gc - 0.5) ** 2), 400, rng) for slope in (-30, 0))
    blind, aware = (
        ratios_of(bins, {"T": tumour}, {"N": normal}).std() for bins in (assay.bins, replace(assay.bins, gc=gc))
    )
    assert aware < 0.6 * blind


def test_threads_change_nothing(monkeypatch):
    monkeypatch.setattr(plane, "BLOCK_VALUES", 1)
    sim = simulate_cohort(7, 4, 5, 4500)
    one, three = (ratios_of(sim.bins, sim.tumours, sim.normals, threads=threads) for threads in (1, 3))
    assert np.array_equal(one, three, equal_nan=True)


def test_events_of_one_or_two_markers_are_called_only_beyond_doubt():
    rng = np.random.default_rng(0)
    markers = Markers(make_assay(2000, rng).bins, np.zeros(2000, np.int8))
    values = rng.normal(0, 0.1, 2000)
    values[[20, 60, 61, 100]] = -5, 1.5, 1.5, 1.5
    found = find_segments(Track.of(values, np.ones(2000), markers), undo_sd=0.5)
    assert found.edges[:6].tolist() == [0, 20, 21, 60, 62, markers.bins.chrom_edges[1]]
    assert found.levels[[1, 3]] == pytest.approx([-5, 1.5], abs=0.03)


def test_one_normal_keeps_the_changes_that_every_tumour_shares():
    rng = np.random.default_rng(0)
    assay = make_assay(5000, rng, genome=AUTOSOMES)
    germline = assay.germline(False)
    copies = np.tile(germline, (8, 1))
    copies[:, 300:306], copies[:, 1500:1504], copies[:, 2000:2150] = 0.6, 8, 1
    tumours = {str(place): assay.sequence(of, 200, rng) for place, of in enumerate(copies)}
    ratios = ratios_of(assay.bins, tumours, {"N": assay.sequence(germline, 200, rng)})
    for level in (0.6, 8, 1):
        assert ratios[copies == level].mean() == pytest.approx(np.log2(level / 2), rel=0.2)


def test_one_tumour_and_one_normal_show_which_markers_are_noisy():
    rng = np.random.default_rng(0)
    assay = make_assay(5000, rng, factors=0, genome=AUTOSOMES)
    thin = np.arange(5000) % 10 == 0
    tumour, normal = (cohort_of(assay.bins, {name: assay.sequence(2 - 1.9 * thin, 400, rng)}) for name in "TN")
    variance = denoise(tumour, np.array([False]), build_panel(normal), DenoiseParams()).variance
    assert np.median(variance[thin]) > 3 * np.median(variance[~thin])


def test_a_poor_normal_does_about_as_well_as_none_and_a_good_one_better():
    rng = np.random.default_rng(0)
    assay = make_assay(5000, rng, genome=AUTOSOMES)
    copies = np.array([tumour_copies(assay, False, rng.beta(0.7, 0.7, 22), rng) for _ in range(8)])
    tumours = {str(place): assay.sequence(of, 200, rng) for place, of in enumerate(copies)}

    def error(*biases):
        assays = [replace(assay, factors=bias * assay.factors) for bias in biases]
        normals = {str(place): own.sequence(own.germline(False), 200, rng) for place, own in enumerate(assays)}
        return kept_and_error(ratios_of(assay.bins, tumours, normals), np.log2(copies), assay.bins.autosomal)[1]

    none = error()
    assert error(6) < 1.15 * none
    assert error(1, 1) < none


def test_the_narrow_faults_of_a_lone_normal_are_not_given_to_every_tumour():
    rng = np.random.default_rng(0)
    assay = make_assay(5000, rng, factors=2, genome=AUTOSOMES)
    faulty = np.arange(5000) % 200 // 10 == 5
    tumours = {str(place): assay.sequence(assay.germline(False), 200, rng) for place in range(6)}
    ratios = ratios_of(assay.bins, tumours, {"N": assay.sequence(2 - 0.8 * faulty, 200, rng)})
    assert abs(ratios[:, faulty].mean()) < 0.1


def test_with_no_normals_a_broad_change_that_every_tumour_shares_is_kept():
    rng = np.random.default_rng(0)
    assay = make_assay(5000, rng, genome=AUTOSOMES)
    lost = assay.bins.on_chrom("3")
    ratios = ratios_of(assay.bins, {str(place): assay.sequence(2.0 - lost, 200, rng) for place in range(8)}, {})
    assert ratios[:, lost].mean() == pytest.approx(-1, abs=0.15)


def test_a_region_where_healthy_people_differ_makes_no_call_but_a_rare_variant_blinds_nothing():
    rng = np.random.default_rng(0)
    assay = make_assay(4000, rng, factors=2, genome=AUTOSOMES)
    common, rare = slice(100, 112), slice(200, 212)

    def person(at_common, at_rare):
        copies = assay.germline(False)
        copies[common], copies[rare] = at_common, at_rare
        return assay.sequence(copies, 300, rng)

    normals = {str(place): person(1 + place % 3, 1 if place == 0 else 2) for place in range(24)}
    tumour = cohort_of(assay.bins, {"T": person(3, 1)})
    found = denoise(tumour, np.array([False]), build_panel(cohort_of(assay.bins, normals)), DenoiseParams())
    edges = find_segments(Track.of(found.ratios[0], found.variance, tumour.markers)).edges
    assert edges[1:3].tolist() == [rare.start, rare.stop]
