"""Purity, ploidy and copy numbers of tumours whose truth is known."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from purity import made as made_module
from purity.made import BINS, DIPLOID, DOUBLED, Fitted, genome, on, ploidy_of
from scipy.ndimage import gaussian_filter1d

from karyoflow.bulk.purity.calls import follow_fit
from karyoflow.bulk.purity.result import Declared
from karyoflow.errors import InputError

HALF_COPIES = [(4, 1.5, 1), (8, 1, 0.5), (10, 1, 0.5), (14, 1, 0.5), (18, 1, 0.5)]
LOST = (1, 2, 3, 4, 5, 7, 9, 12, 13, 15, 16, 17, 20)


def calls_of(made):
    def by_ratio(levels):
        return (np.sign(levels) * (np.abs(levels) > 0.15) * (1 + (np.abs(levels) > 1.25))).astype(np.int8)

    return follow_fit(made.fit, made.levels, by_ratio)


@pytest.mark.parametrize(("purity", "alleles"), [(0.25, "normal"), (0.25, "tumour"), (0.6, "normal"), (1.0, "tumour")])
@pytest.mark.parametrize(("events", "each"), [(DIPLOID, 1), (DOUBLED, 2)])
def test_purity_ploidy_and_states_are_recovered(events, each, purity, alleles):
    copies = genome(events, each)
    made = Fitted(copies, purity, alleles)
    assert made.fit.purity == pytest.approx(purity, abs=0.025)
    assert made.fit.ploidy == pytest.approx(ploidy_of(copies), rel=0.02)
    assert (made.fit.doubled, made.fit.alleles) == (each == 2, alleles)
    right = (made.paint("total") == copies.sum(axis=0)) & (made.paint("minor") == copies.min(axis=0))
    assert right.mean() > 0.98


def test_the_centre_of_the_ratios_does_not_matter():
    plain, shifted = (Fitted(genome(DIPLOID), 0.5, shift=shift).fit for shift in (0, 0.7))
    assert (shifted.purity, shifted.ploidy) == pytest.approx((plain.purity, plain.ploidy), abs=1e-3)
    assert shifted.neutral_level == pytest.approx(plain.neutral_level + 0.7, abs=1e-3)


def test_a_copy_neutral_change_gets_its_own_segment():
    made = Fitted(genome([*DIPLOID, (6, 0, 45, 2, 0)]), 0.5)
    lost = made.paint("minor")[on(6)] == 0
    assert lost[:43].all() and not lost[47:].any()
    assert made.at("total", 6, 0, 45) == 2


@pytest.mark.parametrize(("change", "other"), [((0.7, 1), 1), ((1.3, 1), 3), ((1.3, 1.3), 4)])
def test_a_subclone_gets_its_share(change, other):
    made = Fitted(genome([*DIPLOID, (4, *change)]), 0.7)
    assert (made.at("total", 4), made.at("minor", 4), made.at("other_total", 4)) == (2, 1, other)
    assert made.at("cell_fraction", 4) == pytest.approx(0.7, abs=0.05)
    assert made.at("cell_fraction", 3) == 1


@pytest.mark.parametrize(("seed", "alleles"), list(enumerate(["normal", "tumour", "tumour", "none"])))
def test_a_flat_sample_has_no_purity(alleles, seed):
    made = Fitted(genome([]), 0, alleles, seed)
    assert np.isnan(made.fit.purity) and made.fit.doubled is None
    assert (made.fit.ploidy, made.fit.basis) == (2, "assumed")
    assert (made.paint("total") == 2).mean() > 0.99


def test_a_tumour_alone_is_not_genotyped_from_a_few_reads(monkeypatch):
    monkeypatch.setattr(made_module, "count_alleles", partial(made_module.count_alleles, per_bin=60, depth=3))
    assert Fitted(genome(DIPLOID), 0.4, "tumour").fit.purity == pytest.approx(0.4, abs=0.04)


def test_inherited_variants_do_not_make_a_tumour():
    assert np.isnan(Fitted(genome([(2, 50, 52, 1, 0), (7, 20, 22, 2, 1)]), 1, "none").fit.purity)


def test_with_nothing_to_compare_with_thin_stretches_near_centromeres_do_not_either():
    thin = genome([(chrom, 50, 59, 1, 0.5) for chrom in (1, 7, 11, 12, 16)])
    assert Fitted(thin, 1, "none").fit.solutions
    assert not Fitted(thin, 1, "none", compared=False).fit.solutions


def test_one_changed_chromosome_does():
    assert Fitted(genome([(7, 2, 1)]), 0.6, "none").fit.purity == pytest.approx(0.6, abs=0.06)


def test_a_tumour_of_three_percent_is_found_from_depth_and_its_interval_holds_the_truth():
    copies = genome([*DIPLOID, (4, 1, 0), (7, 2, 1)])
    fits = [Fitted(copies, 0.03, "none", seed, noise=0.035, usual_wave_sd=0.003).fit for seed in range(3)]
    assert all(fit.purity_low < 0.03 < fit.purity_high for fit in fits)
    assert np.median([fit.purity for fit in fits]) == pytest.approx(0.03, abs=0.008)
    assert all(0.02 < fit.detection_limit < 0.04 for fit in fits)


@pytest.mark.parametrize(("bins", "usual_wave_sd"), [(8, 0.015), (25, None)])
def test_waves_such_as_normals_have_are_no_faint_tumour(bins, usual_wave_sd):
    wave = gaussian_filter1d(np.random.default_rng(1).normal(size=len(BINS)), bins)
    made = Fitted(genome([]), 0, "none", noise=0.035, shift=0.015 * wave / wave.std(), usual_wave_sd=usual_wave_sd)
    assert np.isnan(made.fit.purity)


def test_without_normals_a_low_chromosome_19_is_no_tumour():
    assert np.isnan(Fitted(genome([]), 0, "none", shift=-0.08 * on(19), compared=False).fit.purity)


def test_from_depth_alone_a_doubled_genome_with_nothing_at_one_copy_is_never_surely_wrong():
    copies = genome(DOUBLED, 2)
    fit = Fitted(copies, 0.5, "none").fit
    assert not fit.sure or fit.ploidy == pytest.approx(ploidy_of(copies), rel=0.05)
    right = [each for each in fit.solutions if each.ploidy == pytest.approx(ploidy_of(copies), rel=0.05)]
    assert sum(each.probability for each in right) > 0.1


def test_a_deep_loss_in_doubt_is_left_to_its_ratio():
    made = Fitted(genome([*DIPLOID, (9, 20, 26, 0, 0)]), 0.3)
    doubted = replace(made.fit.copies, probability=np.minimum(made.fit.copies.probability, 0.7))
    assert made.at(calls_of(made), 9, 20, 26) == -2
    made.fit = replace(made.fit, copies=doubted)
    assert made.at(calls_of(made), 9, 20, 26) == -1


def test_depth_alone_prefers_the_lowest_ploidy_and_reports_the_next():
    copies = genome([(chrom, 1, 0) for chrom in (2, 3, 4, 6, 10, 13, 18)] + [(8, 2, 1), (16, 2, 1)])
    fit = Fitted(copies, 0.4, "none").fit
    assert (fit.purity, fit.ploidy) == pytest.approx((0.4, ploidy_of(copies)), abs=0.03)
    assert any(abs(other.ploidy - fit.ploidy - 1) < 0.05 for other in fit.solutions)


def test_close_solutions_are_ambiguous_and_a_declared_value_settles_them():
    copies = genome([(chrom, 2, 2) for chrom in (3, 7, 12)] + [(5, 2, 0), (9, 0, 60, 2, 0), *HALF_COPIES])
    free = Fitted(copies, 0.6).fit
    assert free.basis == "ambiguous" and not free.sure
    assert sorted(round(each.ploidy / ploidy_of(copies)) for each in free.solutions[:2]) == [1, 2]
    declared = Fitted(copies, 0.6, declared=Declared.of("auto", "4.5")).fit
    assert declared.basis == "declared" and declared.ploidy == pytest.approx(2 * ploidy_of(copies), rel=0.02)
    by_purity = Fitted(copies, 0.6, declared=Declared.of("60%", "")).fit
    assert (by_purity.basis, by_purity.purity) == ("fitted", pytest.approx(0.6))
    assert by_purity.ploidy == pytest.approx(ploidy_of(copies), rel=0.02)


@pytest.mark.parametrize("ploidy", ["2-2", "0.5-0.6", "11-12", "1-12"])
def test_the_ploidy_stays_within_any_declared_range(ploidy):
    declared = Declared.of("0.3-0.7", ploidy)
    fit = Fitted(genome(DIPLOID), 0.5, declared=declared).fit
    assert declared.ploidy[0] - 1e-6 <= fit.ploidy <= declared.ploidy[1] + 1e-6
    assert 0.3 <= fit.purity <= 0.7


@pytest.mark.parametrize(
    ("text", "limits"),
    [("0.6", (0.6, 0.6)), ("60 %", (0.6, 0.6)), ("0,5-0,7", (0.5, 0.7)), ("50-70%", (0.5, 0.7)), ("auto", None)],
)
def test_a_purity_is_read_as_people_type_it(text, limits):
    assert Declared.of(text, "").purity == limits


@pytest.mark.parametrize("text", ["60", "0", "high", "0.7-0.5", "120%"])
def test_other_text_is_no_purity(text):
    with pytest.raises(InputError, match="is not a purity"):
        Declared.of(text, "")


def test_an_arrays_flatter_ratios_are_allowed_for():
    copies = genome(DOUBLED, 2)
    made = Fitted(copies, 0.6, "array", noise=0.03, response=0.55)
    assert (made.fit.purity, made.fit.ploidy) == pytest.approx((0.6, ploidy_of(copies)), rel=0.06)
    assert (made.paint("total") == copies.sum(axis=0)).mean() > 0.95


def test_a_mans_x_is_counted_from_one_copy():
    made = Fitted(genome([*DIPLOID, ("X", 1, 0), ("X", 100, 200, 2, 0)]), 0.6, male=True)
    assert (made.at("total", "X", 0, 90), made.at("total", "X", 110, 200)) == (1, 2)
    assert (made.at(calls_of(made), "X", 0, 90), made.at(calls_of(made), "X", 110, 200)) == (0, 1)


def test_gains_are_counted_from_three_where_most_of_the_genome_has_three():
    made = Fitted(genome([(chrom, 2, 1) for chrom in range(1, 13)] + [(17, 1, 0)]), 0.7)
    assert made.fit.sure and [made.at(calls_of(made), chrom) for chrom in (1, 14, 17)] == [0, -1, -1]


def test_thirteen_lost_chromosomes_are_losses():
    copies = genome([(chrom, 1, 0) for chrom in LOST] + [(21, 2, 1), (9, 20, 30, 0, 0)])
    made = Fitted(copies, 0.8, "none", shift=-np.log2(0.6))
    calls = [made.at(calls_of(made), chrom) for chrom in range(1, 21)]
    assert calls == [-(chrom in LOST) for chrom in range(1, 21)]


@pytest.mark.parametrize("purity", [0.25, 0.95])
def test_a_deep_loss_has_no_copies_whatever_the_purity(purity):
    made = Fitted(genome([*DOUBLED, (9, 20, 26, 0, 0), (14, 1, 0), (11, 60, 66, 20, 2)], 2), purity, noise=0.03)
    calls = calls_of(made)
    assert [made.at(calls, *where) for where in ((9, 20, 26), (14,), (5,), (8,), (11, 60, 66))] == [-2, -1, 0, 1, 2]
    assert made.at("total", 11, 60, 66) == pytest.approx(22, abs=1)


def test_less_dna_than_the_normal_cells_give_has_no_copy_number():
    copies = genome(DIPLOID)
    copies[:, on(2, 100, 103)] = [[1], [-4]]  # at this purity, one copy is missing from every cell
    assert np.isnan(Fitted(copies, 0.2, "none", noise=0.03).at("total", 2, 100, 103))
