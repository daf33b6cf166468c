"""What happens to alleles in real libraries, and is no clone; and what is one."""

from dataclasses import replace

import numpy as np
import pytest

from karyoflow.genotypes.method import call_genotypes
from karyoflow.genotypes.result import GenotypeMatrix
from karyoflow.params.genotypes import GenotypeParams
from karyoflow.simulate.genotypes_panel import Panel, simulate_panel

CHAIN = np.array([[0, 0, 0, 0], [1, 1, 1, 0], [1, 1, 1, 1]])


def call(matrix, **params):
    if isinstance(matrix, np.ndarray):
        matrix = GenotypeMatrix(*([str(n) for n in range(size)] for size in matrix.shape), matrix.astype(np.int8))
    return call_genotypes(matrix, GenotypeParams(**params))


def panel(clones, sizes, reads=True, amplicon=None, **settings):
    of_cell = np.repeat(np.arange(len(sizes)), sizes)
    matrix = simulate_panel(Panel(**settings), np.array(clones), of_cell, np.random.default_rng(1), amplicon)
    return matrix if reads else replace(matrix, reads=None)


def genotypes_of(result):
    return sorted(result.clone_genotypes.tolist())


@pytest.mark.parametrize("reads", [False, True])
def test_a_subclone_at_one_site_is_kept_and_heavy_dropout_makes_none(reads):
    result = call(panel(CHAIN, [100, 550, 150], reads, dropout=0.15))
    assert genotypes_of(result) == CHAIN.tolist()
    assert result.clones.sizes == pytest.approx([100, 550, 150], abs=35)


@pytest.mark.parametrize("reads", [False, True])
@pytest.mark.parametrize("changed", [[1, 2, 1, 0], [1, 0, 1, 1]], ids=["homozygous", "lost"])
def test_real_loss_of_heterozygosity_is_found(reads, changed):
    clones = [*CHAIN.tolist(), changed]
    assert genotypes_of(call(panel(clones, [80, 250, 200, 250], reads))) == sorted(clones)


@pytest.mark.parametrize("reads", [False, True])
def test_sites_on_one_amplicon_drop_out_together_and_make_no_clone(reads):
    clones = CHAIN.repeat(2, axis=1)
    result = call(panel(clones, [120, 300, 180], reads, np.arange(8) // 2, dropout=0.15))
    assert genotypes_of(result) == clones.tolist()
    followers = np.flatnonzero(result.site_model.drops_with >= 0)
    assert (followers // 2).tolist() == (result.site_model.drops_with[followers] // 2).tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("reads", [False, True])
def test_doublets_of_two_branches_make_no_clone_that_loses_a_mutation(reads):
    clones = [[0, 0, 0], [1, 0, 2], [1, 1, 0]]
    result = call(panel(clones, [200, 800, 500], reads, doublets=0.12))
    assert [row for row in genotypes_of(result) if row != [1, 0, 0]] == clones
    assert not any(len(result.lost(clone)) for clone in range(len(result.clones.names)))
    assert (result.status == "doublet").sum() > 40


def test_a_mutation_in_a_few_percent_of_a_panels_cells_is_no_false_positive():
    assert call(panel([[0], [1]], [1940, 60], reads=False)).mutated_cells()[0] == pytest.approx(60, abs=8)


def test_a_site_that_is_called_in_every_clone_alike_is_an_artefact():
    calls = panel(CHAIN, [300, 400, 300], reads=False).calls
    result = call(np.c_[calls, np.random.default_rng(0).random(1000) < 0.3])
    assert genotypes_of(result) == np.c_[CHAIN, [0, 0, 0]].tolist()


def test_a_large_first_clone_is_found_above_a_small_one():
    calls = np.repeat([[0, 0, 0], [1, 0, 0], [1, 1, 1]], [1300, 600, 100], axis=0)
    assert call(calls).clones.sizes.tolist() == pytest.approx([1300, 600, 100], abs=5)


@pytest.mark.parametrize("sizes", [[60, 1540, 400], [0, 60, 1940]], ids=["few normal cells", "few early cells"])
def test_a_first_driver_is_not_taken_for_germline(sizes):
    result = call(panel([[0, 0, 0], [1, 0, 0], [1, 1, 1]], sizes, reads=False, dropout=0.03))
    assert not result.clone_genotypes[0].any() and result.gained(1).tolist() == [0]


def test_cells_that_amplified_poorly_are_not_normal_cells():
    rng = np.random.default_rng(0)
    dropout = np.r_[np.full(1850, 0.08), np.full(150, 0.9)][:, None]
    calls = np.where(rng.random((2000, 5)) < dropout, 2 * rng.integers(2, size=(2000, 5)), 1)
    assert call(calls).clones.sizes.max() >= 1990


def test_a_few_normal_cells_do_not_get_the_tumours_mutations():
    rng = np.random.default_rng(0)
    tumour = rng.random((140, 10)) > rng.beta(2, 7, (140, 1))
    assert call(np.vstack([tumour, np.eye(10)[:6]])).genotypes[140:].sum(axis=1).max() <= 1


def test_shallow_reads_say_more_than_their_calls():
    clones = np.tril(np.ones((6, 5), int), -1).repeat(8, axis=1)
    matrix = panel(clones, [25] * 6, depth=4, dropout=0.25, evenness=0.7, error=0.05)
    from_reads, from_calls = (call(given) for given in (matrix, replace(matrix, reads=None)))
    errors = [(result.genotypes != clones.repeat(25, axis=0)).mean() for result in (from_reads, from_calls)]
    assert errors[0] < 0.7 * errors[1]
    assert np.median(from_reads.site_model.read_error) == pytest.approx(0.05, abs=0.015)


def test_likelihoods_are_used_where_there_are_no_reads():
    matrix = panel(CHAIN.repeat(4, axis=1), [60] * 3, depth=3)
    ref, alt = matrix.reads.transpose(2, 0, 1).astype(float)
    phred = np.stack([23 * alt, 3 * (ref + alt), 23 * ref], axis=-1)
    phred = (phred - phred.min(axis=-1, keepdims=True)).clip(0, 255).astype(np.uint8)
    result = call(replace(matrix, calls=np.full_like(matrix.calls, -1), reads=None, phred=phred))
    assert (result.genotypes == CHAIN.repeat(4, axis=1).repeat(60, axis=0)).mean() > 0.98


def test_without_refinement_only_the_calls_count():
    matrix = panel(CHAIN.repeat(5, axis=1), [40] * 3, depth=5)
    with_reads, without = (
        call(given, refine=False, genotype_denoiser="svd") for given in (matrix, replace(matrix, reads=None))
    )
    assert (with_reads.genotypes == without.genotypes).all()


def test_a_common_allele_is_germline_and_its_loss_is_an_event():
    clones = np.c_[CHAIN, [1, 1, 0], [2, 2, 2]]
    matrix = panel(clones, [100, 300, 300])
    result = call(replace(matrix, loci=replace(matrix.loci, frequency=np.array([0, 0, 0, 0, 0.3, 0.6]))))
    assert result.clone_genotypes.tolist() == clones.tolist()
    assert result.site_model.origin.tolist() == ["somatic"] * 4 + ["germline"] * 2
    assert (result.gained(0).tolist(), result.lost(2).tolist()) == ([], [4])


def test_a_site_in_every_cell_is_germline_unless_the_user_says_otherwise():
    matrix = panel(np.c_[CHAIN, [1, 1, 1], [1, 1, 1]], [100, 200, 200], reads=False)
    result, vouched = call(matrix), call(matrix, genotype_all_somatic=True)
    assert result.clone_genotypes[0].tolist() == [0, 0, 0, 0, 1, 1] and result.clones.sizes[0] > 90
    assert result.site_model.origin.tolist() == ["somatic"] * 4 + ["every_cell"] * 2
    assert vouched.gained(1).tolist() == [4, 5] and set(vouched.site_model.origin) == {"somatic"}


def test_with_no_normal_cells_the_trunk_stays_and_is_marked_as_undecided():
    result = call(panel([[1, 1, 1, 1, 0, 0], [1, 1, 0, 0, 1, 1]], [150, 150], reads=False))
    assert result.gained(1).tolist() == [0, 1] and result.site_model.origin[:2].tolist() == ["every_cell"] * 2
