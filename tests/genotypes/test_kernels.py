"""The fast pieces, against plain versions."""

from itertools import product

import numpy as np
import pytest
from scipy.special import logsumexp

from karyoflow.genotypes.depth import copies
from karyoflow.genotypes.mixture import prior, sampler
from karyoflow.genotypes.mixture.assignment import Assignment
from karyoflow.genotypes.mixture.chain import sum_chain
from karyoflow.genotypes.mixture.errors import entries, kernels
from karyoflow.genotypes.mixture.errors.evidence import Evidence
from karyoflow.genotypes.mixture.model import Trial, fit_genotypes, iterate
from karyoflow.genotypes.mixture.moves import empty_move, merge_move, regraft_moves
from karyoflow.genotypes.mixture.splits import find_split
from karyoflow.genotypes.rates import measure_rates
from karyoflow.genotypes.rdaclone.recover import remove_errors
from karyoflow.numerics.tree import ancestry, preorder
from karyoflow.simulate.genotypes import Design, simulate
from karyoflow.simulate.genotypes_panel import Panel, simulate_panel


def somatic(sites):
    return prior.TreePrior(np.zeros(sites, bool))


def fitted(design, seed=0):
    matrix, truth = simulate(design, seed)
    evidence, cells = Evidence(entries.Entries(matrix)), Assignment.certain(truth.of_cell, design.clones)
    evidence.fit(cells.membership, truth.clone_genotypes.astype(np.float32))
    return evidence, fit_genotypes(evidence, somatic(design.sites), truth.parent, cells), matrix.calls


@pytest.mark.parametrize("seed", range(3))
def test_passes_over_the_tree_match_a_sum_over_all_genotypes(seed):
    rng, parent, columns = np.random.default_rng(seed), np.array([-1, 3, 3, 0, 1]), 70
    odds = np.exp(-rng.exponential(3, (3, 5, columns))).astype(np.float32)
    steps, root, rival = rng.dirichlet([1] * 3, (5, 3)), rng.random((3, columns)), rng.normal(-10, 3, columns)
    states = np.array(list(product(range(3), repeat=5)))
    above, nodes = states[:, parent.clip(0)], np.arange(5)
    joint = steps[nodes, above, states][:, 1:].prod(axis=1)[:, None] * root[states[:, 0]]
    joint *= odds[states, nodes].prod(axis=1, dtype=np.float64)
    posterior = joint / (joint.sum(axis=0) + np.exp(rival))

    total, share, found, taken = sum_chain(preorder(parent), parent, odds, steps, root, rival)
    assert total == pytest.approx(np.logaddexp(np.log(joint.sum(axis=0)), rival))
    assert share == pytest.approx(posterior.sum(axis=0))
    assert found == pytest.approx(np.array([(states == state).T @ posterior for state in (1, 2)]), abs=1e-6)
    for start, end in product(range(2), range(3)):
        expected = ((above == start) & (states == end)).T @ posterior.sum(axis=1)
        assert taken[1:, start, end] == pytest.approx(expected[1:])


def test_the_tree_fills_in_a_clone_with_no_evidence():
    evidence = np.array([[[-9, -9], [9, -9], [0, 0], [9, 9]]], np.float32).repeat(10, axis=2)
    assert (prior.fit_tree(np.array([-1, 0, 1, 2]), evidence, somatic(20)).genotypes[2, :10] > 0.99).all()


@pytest.mark.parametrize("parent", [np.arange(-1, 119), np.r_[-1, np.zeros(119, int)]])
def test_overwhelming_evidence_against_the_tree_is_followed(parent):
    evidence = np.random.default_rng(0).choice(np.array([-1e5, 1e5], np.float32), (1, 120, 30))
    fit = prior.fit_tree(parent, evidence, somatic(30))
    assert np.isfinite(fit.score)
    assert ((fit.genotypes > 0.5) == (evidence[0] > 0))[1:].all()


@pytest.mark.parametrize("missing", [0.3, 0.9])
def test_weights_are_log_likelihood_ratios_and_pool_as_matrix_products(missing):
    evidence, _, calls = fitted(Design(1500, 60, 4, 0.05, 0.25, missing))
    weights = evidence.weights @ np.eye(60)
    assert isinstance(evidence.weights, np.ndarray) == (missing < 0.5)
    for call, expected in ((1, np.log(0.75 / 0.05)), (0, np.log(0.25 / 0.95)), (-1, 0)):
        assert weights[calls == call].mean() == pytest.approx(expected, abs=0.15)
    rows, shares = np.arange(5, 300, 7), np.random.default_rng(0).normal(size=(43, 3)).clip(-1, 0)
    plain = shares.T @ np.hstack([weights, calls == 0, calls == 1])[rows]
    assert evidence.pool(rows, shares) == pytest.approx(plain, abs=1e-4)


def test_sparse_and_dense_evidence_agree_on_linked_reads(monkeypatch):
    clones, of_cell = np.array([[0, 0, 0, 0], [1, 1, 2, 1]]), np.arange(300) % 2
    matrix = simulate_panel(Panel(dropout=0.2), clones, of_cell, np.random.default_rng(0), np.array([0, 0, 1, 2]))
    cells, pooled = Assignment.certain(of_cell, 2), []
    for share in (0, 2):
        monkeypatch.setattr(entries, "_DENSE", share)
        evidence = Evidence(entries.Entries(matrix))
        evidence.fit(cells.membership, np.hstack([clones > 0, clones == 2]).astype(np.float32))
        pooled.append(evidence.pool(np.arange(300), cells.membership))
        assert evidence.alleles.links == 1 and isinstance(evidence.weights, np.ndarray) == (share == 0)
    assert pooled[0] == pytest.approx(pooled[1], rel=1e-3, abs=1e-2)


def test_likelihoods_and_tallies_match_array_arithmetic():
    rng, cells, sites = np.random.default_rng(0), 6, 4
    starts, site = np.arange(cells + 1) * sites, np.tile(np.arange(sites, dtype=np.int32), cells)
    pattern, cell = rng.integers(5, size=len(site), dtype=np.int32), np.arange(cells).repeat(sites)
    terms, factors = rng.uniform(0.01, 0.5, (5, 2, 3)).astype(np.float32), rng.uniform(0.5, 2, (cells, 2))
    odds = terms[pattern, :, 0] * factors[cell] * [1, 3]
    plain = (terms[pattern, :, 1] + odds * terms[pattern, :, 2]) / (1 + odds)
    assert pytest.approx(plain, 1e-5) == kernels.likelihoods(starts, pattern, terms, factors.astype(np.float32), 3.0).T

    membership, states, values = (rng.random(shape, np.float32) for shape in ((cells, 3), (2, 3, sites), (5, 2, 2)))
    chance = (membership @ states)[:, cell, site].T
    by_pattern, by_cell = kernels.tally(starts, site, pattern, membership, states, values)
    assert by_pattern == pytest.approx(np.eye(5)[pattern].T @ chance, 1e-5)
    weighted = chance[..., None] * np.dstack([values[pattern], np.ones_like(chance)])
    assert by_cell == pytest.approx(weighted.reshape(cells, sites, 2, 3).sum(axis=1), 1e-5)


def test_adding_rows_up_a_tree_sums_each_subtree():
    parent, values = np.array([-1, 3, 3, 0, 1]), np.random.default_rng(0).random((5, 7), np.float32)
    upwards = preorder(parent)[:0:-1].copy()
    assert prior._add_rows(values.copy(), upwards, parent[upwards]) == pytest.approx(ancestry(parent) @ values, 1e-5)


def test_a_doublet_is_likeliest_at_its_own_share_of_reads():
    clones = np.array([[0, 1, 1, 0], [1, 1, 2, 2]])
    matrix = simulate_panel(Panel(), clones, np.arange(500) % 2, np.random.default_rng(0))
    matrix.reads[0] = [[24, 8], [16, 16], [8, 24], [16, 16]]
    gains = Evidence(entries.Entries(matrix)).doublet_weights[0].reshape(4, 4)
    assert gains.argmax(axis=0).tolist() == [0, 1, 2, 1] and (gains.diagonal() > 0).all()


def test_a_split_makes_a_new_clone_of_the_cells_that_differ():
    evidence, mixture, _ = fitted(Design(200, 60, 3, 0.05, 0.2))
    mixture = Trial(evidence, mixture, merge_move(mixture, [2])).accept()
    for seed in range(6):
        (split,) = find_split(lambda rows: evidence.weights[rows], mixture, 1, np.random.default_rng(seed), False)
        own = mixture.tree.genotypes[1] > 0.5
        mutated = split.leaving @ evidence.weights[split.rows] > 0
        assert (mutated != own).sum() > 20


def test_rates_vary_by_cell_only_if_the_data_do():
    even, uneven = (fitted(Design(300, 400, 4, rate_spread=spread))[0].factors[:, 0] for spread in (0, 0.6))
    assert np.log(even).std() < 0.05
    assert 0.4 < np.log(uneven).std() < 0.6  # shrunk from the true 0.6


def test_a_trial_gains_what_scoring_afresh_gives():
    evidence, mixture, _ = fitted(Design(200, 60, 7, 0.05, 0.3, doublets=0.1))
    mixture = iterate(evidence, mixture)
    for move in [merge_move(mixture, [2, 3]), empty_move(evidence, mixture, 4), *regraft_moves(mixture, 5, 4, np.inf)]:
        after = Trial(evidence, mixture, move).accept()
        afresh = fit_genotypes(evidence, mixture.prior, after.tree.parent, after.cells)
        assert after.score == pytest.approx(afresh.score, abs=0.02)
        assert after.score < mixture.score


def test_the_walk_visits_each_state_as_often_as_its_posterior():
    rng = np.random.default_rng(0)
    weights, exact = rng.normal(0, 1.5, (2, 3)), {}
    for parent, of_cell in product([(-1, 0, 0), (-1, 0, 1), (-1, 2, 0)], product(range(3), repeat=2)):
        on_edge = ancestry(np.array(parent))[:, of_cell] @ weights * [[0], [1], [1]]
        together = (1 + sampler._SIZE_PRIOR) / sampler._SIZE_PRIOR if of_cell[0] == of_cell[1] else 1
        exact[(*parent, *of_cell)] = np.exp(logsumexp(on_edge, axis=0).sum()) * together
    state, visits = (np.array([-1, 0, 0]), np.zeros(2, np.int64)), dict.fromkeys(exact, 0)
    for _ in range(6000):
        state = sampler.walk(weights, *state, 1, rng)
        visits[tuple(np.concatenate(state).tolist())] += 1 / 6000
    assert list(visits.values()) == pytest.approx(np.array(list(exact.values())) / sum(exact.values()), abs=0.012)


def test_the_best_copies_are_the_best_of_all():
    parent, fit = np.array([-1, 2, 0, 2]), np.random.default_rng(0).normal(0, 8, (4, 5, 6))
    costs = copies._step_costs(np.zeros((4, 5, 2), bool))
    every, nodes = np.array([(2, *rest) for rest in product(range(6), repeat=3)]), np.arange(4)
    scores = fit[nodes, :, every].sum(axis=1) - costs[nodes, :, every[:, parent.clip(0)], every].sum(axis=1)
    states, best = copies._best_states(parent, fit, costs)
    assert best == pytest.approx(scores.max(axis=0)) and (every[scores.argmax(axis=0)] == states.T).all()


def test_error_rates_are_counted_over_the_cells_used():
    rng = np.random.default_rng(0)
    calls, genotypes, used = rng.integers(-1, 3, (40, 9)), rng.integers(3, size=(40, 9)), rng.random(40) < 0.8
    rates, mutated = measure_rates(calls, genotypes, used), (genotypes > 0) & (calls >= 0) & used[:, None]
    assert rates.site_false_negative == pytest.approx((mutated & (calls == 0)).sum(axis=0) / mutated.sum(axis=0))
    assert rates.false_positive == pytest.approx((calls[used][(genotypes[used] == 0) & (calls[used] >= 0)] > 0).mean())
    assert np.isnan(rates.cell_false_negative[~used]).all()


def test_errors_are_soft_thresholded_and_missing_entries_imputed():
    values, observed = np.array([1.0, 0.0, 0.0, 0.0]), np.array([True, True, True, False])
    assert remove_errors(values, observed, np.array([0.1, 0.2, 0.9, 0.7]), 0.5) == pytest.approx([0.6, 0, 0.4, 0.7])
