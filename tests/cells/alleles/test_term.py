"""The alleles' term, given true totals."""

from dataclasses import replace

import numpy as np
import pytest

from karyoflow.cells.alleles.counts import BLOCKS, AlleleCounts, Loci
from karyoflow.cells.alleles.evidence import excess_scatter, surest_imbalance
from karyoflow.cells.alleles.finish import fill_masked
from karyoflow.cells.alleles.regions import Region, lost_heterozygosity, opposite_haplotypes
from karyoflow.cells.alleles.term import AlleleTerm
from karyoflow.errors import InputError
from karyoflow.formats.genome import tile
from karyoflow.simulate.alleles import Person, draw_counts, draw_germline

BINS = tile({f"chr{number}": 50_000_000 for number in range(1, 7)}, 500_000)
# Copies of a and b by chromosome: normal, a tumour, its mirror image on the first, and one that lost heterozygosity.
STATES = np.array(
    [[11, 11, 11, 11, 11, 11], [21, 10, 20, 11, 31, 11], [12, 10, 20, 11, 31, 11], [21, 10, 20, 20, 31, 11]]
)
COPY_A, TOTALS = (np.repeat(copies, 100, axis=1) for copies in (STATES // 10, STATES // 10 + STATES % 10))
CLONE = np.repeat([0, 1, 2, 3], [20, 40, 20, 12])
MEMBERS = [np.flatnonzero(clone == CLONE) for clone in range(4)]
BY_DEPTH = [MEMBERS[0], np.flatnonzero(CLONE)]
PHASED = Person(sites=60_000)
PEOPLE = {
    "phased": (PHASED, 3000),
    "poor": (replace(PHASED, switches_per_mb=10, false_share=0.2, reference_bias=0.6), 3000),
    "unphased": (replace(PHASED, switches_per_mb=None), 5000),
    "common": (Person(sites=150_000, false_share=0.7, genotyped=False), 15_000),
}


def draw(person, reads, clone=CLONE, noise=0.1, homozygous=slice(0, 0)):
    rng = np.random.default_rng(0)
    germline = draw_germline(person, BINS, rng)
    in_run = (germline.bin >= homozygous.start) & (germline.bin < homozygous.stop)
    germline.alt_on[1, in_run] = germline.alt_on[0, in_run]
    return draw_counts(germline, COPY_A[clone], TOTALS[clone], reads, rng, noise)


def error(copy_a, clone=slice(None)):
    """With one swap of the haplotypes for each chromosome."""
    wrong = [
        (side != COPY_A[clone]).reshape(len(copy_a), 6, -1).mean(axis=(0, 2))
        for side in (copy_a, TOTALS[clone] - copy_a)
    ]
    return np.min(wrong, axis=0).mean()


@pytest.mark.parametrize("name", PEOPLE)
def test_clones_that_differ_only_in_alleles_are_found_and_called(name):
    person, reads = PEOPLE[name]
    term = AlleleTerm(draw(person, reads), BINS)
    term.learn(BY_DEPTH, TOTALS[:2])
    proposed = [BY_DEPTH[1][mask] for mask in term.propose_splits(BY_DEPTH[1])]
    for clone in (2, 3):
        assert min(len(np.setxor1d(cells, MEMBERS[clone])) for cells in proposed) <= 1
    copy_a = term.learn(MEMBERS, TOTALS)
    assert error(term.call_cells(TOTALS[CLONE], CLONE, copy_a, TOTALS), CLONE) < 0.01
    assert (term.cell_scores(copy_a, TOTALS).argmax(axis=1) == CLONE).mean() > 0.97
    assert term.phaser.prior.reference_bias == pytest.approx(person.reference_bias, abs=0.02)
    assert term.phaser.prior.shares[0] == pytest.approx(1 - person.false_share, abs=0.04)


@pytest.mark.parametrize("name", ["phased", "unphased"])
def test_phasing_does_not_make_unevenly_amplified_normal_cells_look_changed(name):
    normal = np.zeros(40, dtype=int)
    term = AlleleTerm(draw(*PEOPLE[name], normal, noise=0.8), BINS)
    members, claimed = [np.arange(36), np.arange(36, 40)], np.array([TOTALS[0], TOTALS[0] + 1])
    for _ in range(3):
        term.learn(members, claimed)
    assert (term.decode(members[0], TOTALS[0])[0] == 1).all()
    assert term.decode(members[1], claimed[1])[1] < 20  # a real gain of every chromosome scores hundreds


def test_a_cells_own_loss_of_heterozygosity_is_called():
    clone = np.r_[CLONE, 3]
    term, group = AlleleTerm(draw(PHASED, 3000, clone), BINS), np.r_[CLONE, 1]
    copy_a = term.learn([np.flatnonzero(group == number) for number in range(4)], TOTALS)
    assert set(term.call_cells(TOTALS[clone], group, copy_a, TOTALS)[-1, 300:400]) in ({0}, {2})


def test_alleles_point_to_the_true_total_though_a_wrong_one_was_supposed():
    term = AlleleTerm(draw(PHASED, 3000), BINS)
    term.learn(MEMBERS, 2 * TOTALS)
    allowed = term.total_scores(MEMBERS[1], 4)[:100].sum(axis=0)
    assert allowed.argmax() == 3


@pytest.mark.parametrize("run", [slice(520, 532), slice(510, 570)])
def test_a_germline_run_of_homozygosity_is_no_loss(run):
    term = AlleleTerm(draw(*PEOPLE["common"], homozygous=run), BINS)
    for _ in range(2):
        copy_a = term.learn(MEMBERS, TOTALS)
    assert (copy_a[:, 500:] == 1).all()


def test_a_cluster_of_false_sites_is_no_loss():
    term = AlleleTerm(draw(PHASED, 3000, homozygous=slice(520, 522)), BINS)
    assert (term.decode(np.arange(len(CLONE)), TOTALS[0])[0][520:522] != 1).all()
    assert (term.learn(MEMBERS, TOTALS)[:, 500:] == 1).all()


def test_another_persons_sites_are_refused_but_a_nearly_haploid_tumour_is_not():
    with pytest.raises(InputError, match="another person's"):
        AlleleTerm(draw(replace(PHASED, false_share=0.55), 3000), BINS)
    rng, totals = np.random.default_rng(0), np.tile(1 + (np.arange(600) >= 540), (60, 1))
    counts = draw_counts(draw_germline(PHASED, BINS, rng), np.ones_like(totals), totals, 3000, rng)
    assert AlleleTerm(counts, BINS).phaser.prior.shares[0] > 0.9


def test_blocks_of_any_orientation_and_diluted_alleles_are_called():
    rng = np.random.default_rng(0)
    level = 0.75 * (2 * COPY_A / TOTALS - 1)[CLONE] * rng.choice([-1, 1], 600)
    a = rng.binomial(20, (1 + level) / 2).ravel()
    cell, block = np.divmod(np.arange(a.size), 600)
    ones = np.ones(600, dtype=np.int8)
    loci = Loci("blocks", BLOCKS, BINS.chrom_keys, np.arange(600) // 100, BINS.start + 9, ones, ones)
    term = AlleleTerm(AlleleCounts.from_entries(loci, len(CLONE), block, cell, 20 - a, a), BINS)
    term.learn(MEMBERS, TOTALS)
    assert error(term.learn(MEMBERS, TOTALS)) < 0.01


def test_results_do_not_depend_on_threads():
    counts = draw(PHASED, 1000)
    terms = [AlleleTerm(counts, BINS, threads) for threads in (1, 3)]
    assert np.array_equal(*(term.learn(MEMBERS, TOTALS) for term in terms))
    assert np.array_equal(*(term.phased_reads() for term in terms))


@pytest.mark.parametrize(("cells", "reads"), [(1, 3000), (2, 3000), (5, 3), (5, 0)])
def test_next_to_no_data_leaves_totals_split_as_evenly_as_can_be(cells, reads):
    term = AlleleTerm(draw(PHASED, reads, np.zeros(cells, dtype=int)), BINS)
    assert (term.learn([np.arange(cells)], TOTALS[:1]) == 1).all()
    assert term.propose_splits(np.arange(cells)) == []


def test_a_masked_bin_is_split_as_its_neighbour_with_the_same_total():
    bins = tile({"1": 500, "Y": 100, "2": 100}, 100)
    totals, used = np.array([[2, 2, 3, 3, 6, 2, 3]]), np.array([1, 0, 0, 1, 0, 0, 0], dtype=bool)
    assert fill_masked(totals, np.array([[0, 1]]), bins, used, bins.on_chrom("Y")).tolist() == [[0, 0, 1, 1, 2, 2, 2]]


def test_regions_of_lost_heterozygosity_and_of_opposite_haplotypes_are_named():
    informed = np.arange(600) >= 10
    lost = [Region(100, 200, (1, 2, 3)), Region(200, 300, (1, 2, 3), (), True), Region(300, 400, (3,), (), True)]
    assert lost_heterozygosity(BINS, COPY_A, TOTALS, informed) == lost
    assert opposite_haplotypes(BINS, COPY_A, TOTALS, informed) == [Region(10, 100, (1, 3), (2,))]


def test_a_cell_whose_haplotypes_wobble_scatters_more_and_one_with_an_event_does_not():
    rng, weight = np.random.default_rng(0), np.full(3000, 5.0)
    noise, balanced = rng.normal(0, np.sqrt(weight)), np.zeros(3000)
    event, wobble = np.repeat([1, 0], [150, 2850]), np.repeat(rng.normal(0, 0.3, 30), 100)
    assert excess_scatter(noise + event * weight, weight, balanced) < 2
    assert excess_scatter(noise + wobble * weight, weight, balanced) > 10


def test_the_surest_imbalance_is_that_of_a_well_read_total_not_of_a_stray_bin():
    totals, weight = np.repeat([2, 4, 8, 30], [100, 100, 100, 1]), np.full(301, 25.0)
    imbalance = np.repeat([0, 0.5, 0.75, 1], [100, 100, 100, 1])
    assert surest_imbalance(imbalance * weight, weight, totals) == pytest.approx(0.75 - 12**0.5 / 50)
