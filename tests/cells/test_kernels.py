"""Each kernel against a plain version, or against what it must recover."""

from itertools import product

import numpy as np
import pytest
from scipy.stats import lognorm, multivariate_normal, norm

from karyoflow.cells.deepcna.mixture import call_segments, fit_mixture
from karyoflow.cells.depth import _robust_terms
from karyoflow.cells.joint.decode import Decoder, align
from karyoflow.cells.joint.ends import centre_ends
from karyoflow.cells.joint.together import _move_costs
from karyoflow.cells.noise import LEAST_NOISE, NoiseMeter, mean_variance
from karyoflow.cells.ploidy import (
    _WOBBLES,
    Candidates,
    Levels,
    Tie,
    _fit_all,
    _fit_scale,
    prefer_half,
    summarise,
    weigh_ploidies,
)
from karyoflow.cells.sample import Genome, opened
from karyoflow.model import Bins
from karyoflow.numerics import hmm
from karyoflow.numerics.ploidy import lattice_likelihood
from karyoflow.params.cells import CellParams

F = np.float32


def genome_of(*lengths):
    start = np.concatenate([np.arange(length) for length in lengths]) * 500_000
    chrom = np.repeat(np.array([str(i + 1) for i in range(len(lengths))], dtype=object), lengths)
    return Genome(Bins(chrom, start, start + 500_000))


def covariance_of(noise, genome, length):
    lag = np.abs(np.arange(length) - np.arange(length)[:, None])
    return noise[0] * np.eye(length) + sum(
        v * float(rho) ** lag for v, rho in zip(noise[1:], genome.decay, strict=True)
    )


def plain_misfit(reads, mean, dispersion=0.0):
    between = (reads + 2 * mean) / 3
    half = 0.5 * (reads - mean) ** 2 / (between + dispersion * between**2)
    return np.minimum(half, 5.4 + 0.1 * half)


def fit(copies, limits=None, tie=None, error=0.01, wobble=0.02):
    level, even = np.array(copies) / np.mean(copies), np.ones(len(copies))
    levels = Levels(level, error * even, even / len(even), 0 * even, wobble)
    return summarise(weigh_ploidies(levels, limits, tie), bool(limits))


@pytest.mark.parametrize("screen", [False, True])
@pytest.mark.parametrize("seed", range(8))
def test_with_white_noise_decoding_finds_the_cheapest_of_all_paths(seed, screen):
    rng = np.random.default_rng(seed)
    guide, offsets, entry = rng.integers(1, 4, 6), np.array([0, -1, 1]), np.array([0, 1, 1])
    reads = rng.poisson(12 * (guide + np.repeat(rng.choice(offsets, 2), 3)) + 0.5)
    steps = rng.uniform(0.5, 3, 6)

    def cost(path):
        moves = np.diff(path, prepend=0) != 0
        return plain_misfit(reads, 12 * np.maximum(guide + path, hmm.BACKGROUND)).sum() + moves @ (steps + np.abs(path))

    best = min((np.array(path) for path in product(offsets, repeat=6)), key=cost)
    rows = reads[None].astype(F), np.full((1, 6), 12, F), guide[None].astype(np.int16), np.zeros((1, 4))
    prior = np.full(1, 9, F), steps.astype(F), np.array([0, 6]), offsets.astype(F), entry.astype(F)
    copies, costs = hmm.decode_edits(*rows, np.zeros(3, F), *prior, screen)
    np.testing.assert_array_equal(copies[0], guide + best)
    assert costs[0, [0, 2]] == pytest.approx([cost(best), cost(0 * best)], abs=1e-3)


@pytest.mark.parametrize("seed", range(4))
def test_the_cost_of_correlated_noise_is_that_of_the_multivariate_normal(seed):
    rng, genome, depth = np.random.default_rng(seed), genome_of(120), 1e6
    noise = rng.uniform(0.005, 0.015, 4) ** 2
    covariance = covariance_of(noise, genome, 120) + np.eye(120) / depth
    relative = rng.multivariate_normal(np.zeros(120), covariance)
    cost = Decoder(genome).cost(depth * (1 + relative), np.full(120, depth / 2), np.full(120, 2), noise)
    plain = -multivariate_normal(cov=covariance).logpdf(relative) - 60 * np.log(2 * np.pi / depth)
    assert cost == pytest.approx(plain, abs=3)


def test_a_chromosome_that_wobbles_is_edited_only_if_chromosomes_are_steady():
    genome = genome_of(200, 200)
    reads, given = np.repeat([2000, 2600], 200), (np.full(400, 1000), np.full(400, 2))
    assert (Decoder(genome).edit(reads, *given, np.array([0.01, 0, 0, 0.2**2]), 1).copies == 2).all()
    assert Decoder(genome).edit(reads, *given, np.array([0.01, 0, 0, 0.01**2]), 1).copies[200:].min() == 3


def test_decoding_fits_an_amplicon_exactly_and_passes_over_unseen_bins():
    genome, truth = genome_of(100, 1), np.full(101, 2)
    truth[40:45] = 57
    expected = np.full(101, 500.0)
    expected[70:80] = 0
    decoded = Decoder(genome).edit(500 * truth, expected, np.full(101, 2), np.array([0.001, 0, 0, 0]), 1)
    np.testing.assert_array_equal(decoded.copies, truth)


def test_levels_are_segmented_without_whole_numbers():
    reads = np.random.default_rng(0).poisson(1000 * np.repeat([1, 1.3, 1, 0.6], 100))
    edges = Decoder(genome_of(400)).segment(reads, np.full(400, 1000.0), np.full(4, 0.02**2), 10)
    assert edges.tolist() == [0, 100, 200, 300, 400]


@pytest.mark.parametrize("seed", range(4))
def test_with_white_noise_the_joint_path_is_the_cheapest_of_all(seed):
    rng = np.random.default_rng(seed)
    reads, means = rng.poisson(30, 5).astype(F), rng.uniform(22, 38, (5, 3)).astype(F)
    extra, moves = rng.uniform(0, 2, (5, 3)), rng.uniform(0, 2, (3, 3)) * (1 - np.eye(3))

    def cost(path):
        return (plain_misfit(reads[:, None], means) + extra)[np.arange(5), path].sum() + moves[
            path[:-1], path[1:]
        ].sum()

    found = hmm.decode_states(reads, means, extra, moves, np.zeros((5, 4), F), np.zeros(3, F), F(1 / 30))
    assert tuple(found) == min(product(range(3), repeat=5), key=cost)


def test_the_lattice_likelihood_equals_the_plain_sum():
    rng = np.random.default_rng(0)
    copies, error, stray = rng.uniform(0.5, 6, 40), rng.uniform(0.05, 0.4, 40), rng.uniform(0.02, 0.3, 40)
    states, broad = np.arange(9), lognorm(0.5, loc=-0.75, scale=3.75).pdf
    urn, total, strays, trials, plain = 3 * broad(states) + (states == 3), 4.0, 0.4, 10.0, 0.0
    for x, sd, prior in zip(copies, error, stray, strict=True):
        off = prior + (1 - prior) * strays / trials
        each = (1 - off) * urn / total * norm.pdf(x, states, sd)
        density = each.sum() + off * broad(x)
        urn, total = urn + each / density, total + each.sum() / density
        strays, trials = strays + (off - prior) * broad(x) / density, trials + 1 - prior * broad(x) / density
        plain += np.log(density)
    assert lattice_likelihood(copies, error, stray, 3)[0] == pytest.approx(plain, abs=0.05)


@pytest.mark.parametrize(
    "copies",
    [[2] * 30 + [1, 3] * 3, [3] * 25 + [2, 4] * 12, [4] * 25 + [3, 5] * 5, [4] * 25 + [2, 6] * 20 + [3, 5, 5]],
    ids=["diploid", "triploid", "tetraploid", "doubled with three odd segments"],
)
def test_ploidy_is_the_lowest_that_fits(copies):
    assert fit(copies).ploidy == pytest.approx(np.mean(copies), rel=0.02)


def test_the_runner_up_is_the_double_and_a_declared_range_picks_it():
    copies = [2] * 20 + [1, 3] * 10
    assert fit(copies).runner_up == pytest.approx(4, rel=0.02)
    declared = fit(copies, (3.5, 4.5))
    assert (declared.ploidy, declared.basis) == (pytest.approx(4, rel=0.02), "declared")


def test_a_relative_breaks_a_tie_but_does_not_overrule_the_reads():
    doubtful = [4] * 20 + [2, 6] * 10 + [5]
    assert fit(doubtful).basis == "ambiguous"
    assert [round(fit(doubtful, tie=Tie(ploidy, 0.99)).ploidy) for ploidy in (2, 4)] == [2, 4]
    assert round(fit([3] * 25 + [2, 4] * 12, tie=Tie(2, 0.99)).ploidy) == 3


def test_wobble_is_not_explained_by_a_higher_ploidy():
    draws = 2 * np.exp(np.random.default_rng(0).normal(0, 0.13, (30, 22)))
    fits = [fit(copies, error=0.03, wobble=0.13) for copies in draws]
    assert np.mean([one.ploidy < 2.3 for one in fits]) >= 0.9
    assert all(one.ploidy < 2.3 or one.basis == "ambiguous" for one in fits)


def test_reads_from_outside_the_cell_do_not_raise_its_ploidy():
    assert fit(np.array([2] * 40 + [1] * 25) + 0.13).ploidy < 2


def test_the_mixture_calls_zero_and_recalculates_high_copy_numbers():
    truth = np.array([3] * 20 + [2, 4] * 8 + [1, 0, 37])
    expected = np.full(len(truth), 20_000.0)
    share = np.r_[np.ones(len(truth) - 1), 0.05]
    reads = np.random.default_rng(0).poisson(expected * (truth + 0.01)).astype(float)
    calls, per_copy, _ = call_segments(reads, expected, np.zeros(len(truth)), share / share.sum(), 0.0, CellParams())
    np.testing.assert_array_equal(calls, truth)
    assert per_copy == pytest.approx(1, rel=0.02)


def test_the_variance_of_a_mean_equals_the_sum_over_its_covariance():
    genome, noise = genome_of(100), np.array([1.0, 2.0, 3.0, 4.0])
    assert mean_variance(np.array(17), genome) @ noise == pytest.approx(
        covariance_of(noise, genome, 17).mean(), rel=1e-3
    )


@pytest.mark.parametrize("depth", [10, 1000])
def test_noise_is_recovered_at_each_scale_despite_an_event(depth):
    rng, genome = np.random.default_rng(0), genome_of(*[250] * 20)
    noise = np.array([0.15, 0.1, 0.08, 0.1]) ** 2
    relative = rng.multivariate_normal(np.zeros(250), covariance_of(noise, genome, 250), (60, 20)).reshape(60, -1)
    relative[:, 1000:1100] += 0.7
    counts = rng.poisson(depth * np.exp(relative))
    found = NoiseMeter(genome)(counts, np.full(counts.shape, depth))
    np.testing.assert_allclose(np.sqrt(found.mean(axis=0)), np.sqrt(noise), rtol=0.25)


def test_alignment_ignores_the_part_of_a_genome_that_differs_from_its_guide():
    guide, truth = np.full(1000, 2), np.repeat([2, 3], [700, 300])
    reads = np.random.default_rng(0).poisson(700 * truth)
    assert align(reads, np.full(1000, 100), guide, genome_of(1000)) == pytest.approx(7, rel=0.005)


def test_opening_drops_only_the_short_runs():
    mask = np.array([int(bit) for bit in "1101110101111"], dtype=bool)
    assert "".join(str(int(bit)) for bit in opened(mask, 3)) == "0001110001111"


def test_alignment_equals_the_mean_of_the_windows_near_the_median():
    rng, genome = np.random.default_rng(0), genome_of(300)  # one bin a window
    guide, expected = rng.integers(1, 5, 300), rng.uniform(50, 150, 300)
    reads = rng.poisson(3 * expected * guide * np.repeat([1, 2], [250, 50]))
    levels = reads / (expected * guide)
    centre = np.median(levels)
    reach = 4 * np.median(np.abs(levels - centre))
    for _ in range(2):
        centre = levels[np.abs(levels - centre) <= reach].mean()
    assert align(reads, expected, guide, genome) == pytest.approx(centre, rel=1e-5)


def test_regression_terms_are_those_of_a_negative_binomial_with_clipped_residuals():
    rng = np.random.default_rng(0)
    mean, dispersion = rng.uniform(0, 90, (3, 50)).astype(F) * (np.arange(50) > 0), np.array([0, 0.01, 0.1], F)
    counts = rng.poisson(mean * rng.lognormal(0, 0.6, mean.shape) + 1).astype(F)
    inflation = 1 + dispersion[:, None] * mean
    z = np.abs(counts - mean) / np.sqrt(mean * inflation + 1)
    weight = (mean > 0) * 3 / np.maximum(z, 3) / inflation
    found = _robust_terms(counts, mean, dispersion)
    np.testing.assert_allclose(found, [weight * mean, weight * (counts - mean)], rtol=1e-4, atol=1e-4)


def test_a_move_pays_once_for_each_distinct_step():
    vectors = np.random.default_rng(0).integers(0, 12, (6, 4)).astype(np.int16)
    plain = [[sum(7 + 1.5 * np.log(min(abs(k), 8)) for k in set(a - b) - {0}) for a in vectors] for b in vectors]
    np.testing.assert_allclose(_move_costs(vectors, 7.0), plain)


def test_the_search_over_scales_skips_only_hopeless_ones():
    rng, ones = np.random.default_rng(0), np.ones(40)
    level = rng.choice([2, 3, 3, 4], 40) / 3 + rng.normal(0, 0.01, 40)
    found = _fit_all(level, 0.01 * ones, 0 * ones, ones, 1.0, 0.0, np.inf)[..., 1]
    errors = [np.hypot(0.01, wobble * (level + 1) / 2) for wobble in _WOBBLES]
    plain = np.array(
        [[_fit_scale(level, sd, 0 * ones, ones, k, float(k), 0.0, np.inf)[1] for sd in errors] for k in range(1, 9)]
    )
    near = plain > plain.max() - 20
    np.testing.assert_allclose(found[near], plain[near])
    assert found[~near].max() < plain.max() - 20


def test_with_clear_states_the_mixture_ends_at_the_least_squares_baseline():
    rng = np.random.default_rng(0)
    copies, counting = rng.integers(1, 6, 60), rng.uniform(1e-4, 4e-4, 60)
    root = np.sqrt(copies / 3) + rng.normal(0, np.sqrt(counting) / 2)
    calls, ploidy = fit_mixture(root**2, counting, np.zeros(60), 3.05, 10)
    np.testing.assert_array_equal(calls, copies)
    assert ploidy == pytest.approx(((copies / counting).sum() / (root * np.sqrt(copies) / counting).sum()) ** 2)


def test_bins_that_alternate_have_white_noise_in_closed_form():
    reads = np.tile([1100, 900], 200)  # each pair differs by 20%, so 0.2^2 = 2 (white + 1 / 1000), after trimming
    found = NoiseMeter(genome_of(400))(reads, np.full(400, 1000))
    assert found[0] == pytest.approx(0.2**2 / 0.973 / 2 - 1 / 1000, rel=1e-3)
    np.testing.assert_array_equal(found[1:], LEAST_NOISE[1:])


@pytest.mark.parametrize("seed", range(4))
def test_an_edits_end_moves_to_the_median_of_its_posterior(seed):
    rng, guide = np.random.default_rng(seed), np.full(60, 2, np.int16)
    copies, step_cost = np.repeat([2, 3], 30).astype(np.int16), rng.uniform(6, 9, 60).astype(F)
    reads = rng.poisson(2.0 * copies).astype(F)
    paths = np.where(np.arange(60) < np.arange(1, 60)[:, None], 2, 3)
    posterior = np.exp(-plain_misfit(reads, paths * reads.sum() / copies.sum()).sum(axis=1) - step_cost[1:])
    centre_ends(reads, np.full(60, 2, F), guide, copies, F(0), step_cost, np.array([0, 60]))
    np.testing.assert_array_equal(copies, paths[np.searchsorted(posterior.cumsum(), posterior.sum() / 2)])


@pytest.mark.parametrize(("lead", "relative", "chosen"), [(1, 3.6, 2.6), (5, 3.6, 5.2), (1, 5.1, 5.2)])
def test_a_doubtful_doubling_of_one_cell_gives_way_to_its_half(lead, relative, chosen):
    candidates = Candidates(np.array([1.3, 2.6, 3.9, 5.2]), np.array([-40.0, 0, -20, lead]), np.zeros(4))
    prefer_half(candidates, Tie(relative, 0.9))
    assert summarise(candidates, declared=False).ploidy == chosen
