from dataclasses import replace

import numpy as np
import pytest

from karyoflow.genotypes import start
from karyoflow.genotypes.estimate import refined_estimate
from karyoflow.genotypes.method import call_genotypes
from karyoflow.genotypes.result import MISSING, GenotypeMatrix, Start
from karyoflow.model import Clones
from karyoflow.numerics.tree import ancestry
from karyoflow.params.genotypes import GenotypeParams
from karyoflow.simulate.genotypes import Design, score, simulate, simulate_on_tree

CLEAN = Design(300, 120, 7, false_positive=0.01, false_negative=0.2, missing=0.2)


def call(matrix, threads=1, **params):
    if isinstance(matrix, np.ndarray):
        cells, sites = (list(map(str, range(size))) for size in matrix.shape)
        matrix = GenotypeMatrix(cells, sites, matrix.astype(np.int8))
    return call_genotypes(matrix, GenotypeParams(**{"genotype_denoiser": "svd"} | params), threads)


def scored(design, seed, **params):
    matrix, truth = simulate(design, seed)
    result = call(matrix, **params)
    return score(truth, result.genotypes, result.clones), result, truth


@pytest.mark.parametrize("denoiser", ["autoencoder", "svd"])
def test_the_papers_method_denoises_and_finds_clones_tree_and_blocks(denoiser):
    scores, result, truth = scored(Design(600, 240, 7), 0, refine=False, genotype_denoiser=denoiser)
    assert scores["error"] < 0.01
    assert min(scores["clone_ari"], scores["lineage_f1"]) > 0.95
    assert (
        len(set(result.site_block))
        == len(set(zip(result.site_block, map(bytes, truth.clone_genotypes.T), strict=True)))
        == 6
    )
    assert result.membership is None and result.clones.support is None


@pytest.mark.parametrize("noise", [{"false_positive": 0.4}, {"false_negative": 0.4}, {"missing": 0.7}])
def test_refinement_finds_the_clones_and_the_rates_in_heavy_noise(noise):
    design = replace(Design(900, 400, 15), **noise)
    scores, result, _ = scored(design, 1)
    assert scores["error"] < scored(design, 1, refine=False)[0]["error"] / 4
    assert scores["clones"] == 15
    assert min(scores["clone_ari"], scores["lineage_f1"]) > 0.85
    assert result.rates.false_positive == pytest.approx(design.false_positive, abs=0.01)
    assert result.rates.false_negative == pytest.approx(design.false_negative, abs=0.01)


def test_each_edge_lists_its_mutations_with_full_support():
    _, result, truth = scored(CLEAN, 2)
    true = {
        tuple(np.flatnonzero(truth.clone_genotypes[k] > truth.clone_genotypes[truth.parent[k]])) for k in range(1, 7)
    }
    assert {tuple(result.gained(clone)) for clone in range(1, 7)} == true
    assert (result.clones.support[1:] > 0.99).all()


def test_an_edge_that_rests_on_few_mutations_has_less_support():
    private = np.repeat([[1, 0, 0, 0], [1, 1, 0, 0], [1, 0, 1, 0], [1, 0, 0, 1]], 10, axis=1)
    support = []
    for shared in (1, 10):
        clones = call(np.c_[private, np.outer([0, 1, 1, 0], np.ones(shared))].repeat(30, axis=0)).clones
        (ancestor,) = np.flatnonzero(clones.sizes[1:] == 0) + 1
        support.append(clones.support[ancestor])
    assert 0.5 < support[0] < 0.99 < support[1]


def test_membership_is_calibrated():
    _, result, truth = scored(Design(2000, 30, 6), 0)
    same = (result.clone_genotypes[result.clones.of_cell] == truth.genotypes).all(axis=1)
    assert 0.6 < same.mean() < 0.95
    assert result.membership.max(axis=1).mean() == pytest.approx(same.mean(), abs=0.03)


@pytest.mark.parametrize("seed", range(2))
def test_doublets_are_flagged_and_become_no_clone(seed):
    scores, result, truth = scored(replace(CLEAN, cells=900, doublets=0.15), seed)
    assert scores["doublets_caught"] > 0.97 and scores["singles_flagged"] < 0.003
    assert scores["lineage_f1"] > 0.99 and len(result.clones.names) == 7
    assert (result.genotypes == truth.genotypes)[result.status == "doublet"].mean() > 0.99


def test_a_starting_cluster_of_doublets_is_dissolved():
    design = replace(CLEAN, doublets=0.3)
    matrix, truth = simulate_on_tree(design, np.array([-1, 0, 1, 1]), np.repeat([2, 3], 200), np.random.default_rng(0))
    genotypes = np.r_[truth.clone_genotypes, truth.clone_genotypes.max(axis=0)[None]]
    clusters = Start(np.array([-1, 0, 1, 1, 2]), genotypes > 0, np.where(truth.distant_doublets, 4, truth.of_cell))
    found = refined_estimate(matrix, clusters, GenotypeParams(), np.random.default_rng(0))
    assert ((found.of_cell < 0) == truth.distant_doublets).all()
    assert len(found.parent) == 4


def test_an_unsampled_ancestor_is_inferred():
    matrix, truth = simulate_on_tree(
        CLEAN, np.array([-1, 0, 1, 1]), np.repeat([2, 3], [60, 40]), np.random.default_rng(0)
    )
    result = call(matrix)
    assert (result.clones.parent.tolist(), result.clones.sizes.tolist()) == ([-1, 0, 1, 1], [0, 0, 60, 40])
    assert (result.clone_genotypes == truth.clone_genotypes).all()


def test_lost_mutations_are_recovered():
    scores, result, _ = scored(replace(CLEAN, cells=600, clones=10, sites=200, losses=0.15), 3)
    assert scores["error"] < 0.001
    assert sum(len(result.lost(clone)) for clone in range(len(result.clones.names))) > 0


@pytest.mark.parametrize("seed", range(3))
def test_poor_sites_and_cells_make_no_clones_of_their_own(seed):
    scores, _, _ = scored(Design(3000, 20, 5, 0.01, 0.1, 0.1, rate_spread=0.6), seed)
    assert scores["clones"] == 5


def test_homozygosity_marks_a_clone_but_dropout_does_not():
    rng = np.random.default_rng(0)
    truth = np.repeat([[1] * 12 + [0] * 4, [1] * 6 + [2] * 6 + [0] * 4], 100, axis=0)
    dropped = np.where((truth == 1) & (rng.random(truth.shape) < 0.2), 2 * rng.integers(2, size=truth.shape), truth)
    result = call(dropped)
    assert result.clones.sizes.tolist() == pytest.approx([0, 100, 100], abs=1)
    assert (result.genotypes == truth).mean() > 0.995


def test_a_filtered_cell_keeps_its_row_and_takes_no_part():
    matrix, _ = simulate(Design(60, 20, 3, 0.01, 0.1, 0.1), 0)
    result = call(replace(matrix, filtered=np.arange(60) == 5))
    assert (result.status[5], result.clones.of_cell[5], result.clones.sizes.sum()) == ("filtered", -1, 59)


def test_a_large_matrix_starts_from_its_components(monkeypatch):
    monkeypatch.setattr(start, "_PAPER_CALLS", 0)
    scores, _, _ = scored(Design(600, 1500, 6, 0.01, 0.2, 0.9), 0, genotype_denoiser="auto")
    assert scores["clones"] == 6 and scores["clone_ari"] > 0.99


def test_min_cells_removes_small_clones():
    of_cell = np.repeat([1, 2, 3], [50, 50, 3])
    matrix, _ = simulate_on_tree(CLEAN, np.array([-1, 0, 1, 1]), of_cell, np.random.default_rng(0))
    assert sorted(call(matrix).clones.sizes) == [0, 3, 50, 50]
    assert sorted(call(matrix, genotype_min_cells=5).clones.sizes) == [0, 50, 53]


@pytest.mark.parametrize("mutated", [0, 40])
def test_one_clone_stays_one(mutated):
    truth = np.tile(np.arange(60) < mutated, (200, 1))
    result = call(truth ^ (np.random.default_rng(0).random(truth.shape) < np.where(truth, 0.2, 0.02)))
    assert result.clones.sizes.max() == 200
    assert (result.genotypes == truth).all()


def test_calls_without_structure_are_dropout_rather_than_false_positives():
    assert call(np.random.default_rng(0).random((200, 50)) < 0.44).genotypes.all()


@pytest.mark.parametrize("params", [{}, {"refine": False}, {"genotype_denoiser": "autoencoder"}])
@pytest.mark.parametrize("rows", [[[1, 1, 0, 0]], [[1, 1, 0, 0]] * 2, [[1, 1, 0, 0], [1, 0, 1, 0]]])
def test_one_or_two_cells_keep_their_genotypes(rows, params):
    calls = np.repeat(rows, 15, axis=1)
    result = call(calls, **params)
    assert (result.genotypes == calls).all()
    assert len(set(result.clones.of_cell)) == len(np.unique(calls, axis=0))


def test_an_empty_cell_and_site_change_nothing_else():
    matrix, _ = simulate(CLEAN, 0)
    plain, padded = call(matrix), call(np.pad(matrix.calls, ((1, 0), (1, 0)), constant_values=MISSING))
    assert (padded.status[0], padded.clones.of_cell[0]) == ("no_data", -1)
    assert not padded.genotypes[:, 0].any()
    assert (padded.genotypes[1:, 1:] == plain.genotypes).all()
    assert (padded.genotypes[0, 1:] == (plain.genotypes.mean(axis=0) > 0.5)).all()


def test_threads_change_nothing():
    matrix, _ = simulate(Design(2500, 100, 8, doublets=0.05), 0)
    one, three = (call(matrix, threads, genotype_denoiser="autoencoder") for threads in (1, 3))
    np.testing.assert_array_equal(one.membership, three.membership)
    np.testing.assert_array_equal(one.clones.support, three.clones.support)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(20))
def test_any_small_matrix_gives_a_consistent_result(seed):
    rng = np.random.default_rng(seed)
    calls = rng.choice([MISSING, 0, 1, 2], rng.choice([1, 2, 3, 8, 40], 2), p=rng.dirichlet([0.5] * 4))
    calls[0, 0] = rng.integers(3)
    result = call(calls, refine=seed % 4 > 0)
    clones = result.clones
    assert result.genotypes.shape == calls.shape and set(result.genotypes.flat) <= {0, 1, 2}
    assert ancestry(clones.parent)[0].all() and not result.clone_genotypes[0].any()
    assert ((clones.of_cell >= 0) == (result.status == "pass")).all()
    if result.membership is not None:
        assert result.membership.sum(axis=1) + result.doublet_probability == pytest.approx(
            1.0 * (result.status != "no_data"), abs=1e-5
        )
        assert ((clones.support[1:] >= 0) & (clones.support[1:] <= 1)).all()


def test_scores_notice_a_wrong_tree():
    _, truth = simulate(replace(CLEAN, clones=3), 0)
    chain, fork = (
        Clones(list("abc"), np.array(parent), truth.of_cell, np.zeros(3)) for parent in ([-1, 0, 1], [-1, 0, 0])
    )
    assert score(truth, truth.genotypes, chain) == {"error": 0, "clone_ari": 1, "lineage_f1": 1, "clones": 3}
    assert score(truth, truth.genotypes, fork)["lineage_f1"] == pytest.approx(0.8)
