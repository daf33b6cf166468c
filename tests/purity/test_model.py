"""The parts of the model, and its kernels against plain versions."""

from itertools import product

import numpy as np
import pytest
from purity.made import BINS, DIPLOID, count_alleles, genome
from scipy import stats

from karyoflow.bulk.purity import alleles, chain
from karyoflow.bulk.purity.kernels import KINDS, best_path, sum_over_states
from karyoflow.bulk.purity.sites import MAX_DISCORDANT, Sites, choose_sites, discordance
from karyoflow.bulk.purity.states import KIND_DOUBLED, MIXES, genome_prior, tumour_states
from karyoflow.numerics import lattice


@pytest.mark.parametrize(("with_alleles", "haplotypes"), [(True, 2), (False, 2), (True, 1)])
def test_the_priors_are_distributions(with_alleles, haplotypes):
    states = tumour_states(with_alleles, haplotypes)
    assert states.prior.shape[1] == KINDS and (np.diff(states.total) >= 0).all()
    for size in np.unique(states.size):
        assert states.prior[states.size == size].sum(axis=0) == pytest.approx(1)
    assert MIXES.sum(axis=1) == pytest.approx(1)
    assert genome_prior(len(MIXES)).sum() == pytest.approx(1)


def test_doubled_genomes_have_more_copies():
    states = tumour_states(True)
    ploidy = states.total[states.size == 0] @ states.prior[states.size == 0]
    assert ploidy[KIND_DOUBLED].min() > ploidy[~KIND_DOUBLED].max()


def test_the_sum_over_states_matches_a_plain_one():
    rng, states, pieces = np.random.default_rng(0), tumour_states(True), 45
    purity = np.array([0.2, 0.55, 1.0])
    copies, sd = rng.uniform(0, 5, (3, pieces)), rng.uniform(0.05, 0.4, (3, pieces))
    stray, curves = np.full((3, pieces), 1e-4), rng.uniform(0.2, 2, (pieces, 251))
    cost, trust = rng.uniform(0, 5, pieces), np.repeat([0.85, 0.6, 0.3], 15)
    columns = states.total, states.minor, states.emptiness, states.size, states.prior
    found = sum_over_states((copies, sd, stray, curves, cost, trust), columns, purity, MIXES)
    for point, p in enumerate(purity):
        share = (p * states.minor + 1 - p) / (p * states.total + 2 * (1 - p) + 1e-9)
        density = stats.norm.pdf(copies[point, :, None], states.total, sd[point, :, None])
        density *= np.abs(copies[point, :, None] - states.total) <= lattice.REACH_SD * sd[point, :, None]
        density *= curves[:, np.floor(500 * share + 0.5).astype(int)] * np.exp(-cost[:, None] * states.emptiness)
        each = np.einsum("ps,ms,sk->pmk", density, MIXES[:, states.size], states.prior) + 1e-4
        assert found[point] == pytest.approx(np.tensordot(trust, np.log(each), 1), abs=0.05)


@pytest.mark.parametrize("copies", [-3.0, 0.1, 1.4, 2.9, 9.0])
def test_the_lattice_likelihood_is_a_mixture_of_normals(copies):
    levels, prior = np.array([0, 1, 1, 1.5, 2, 3]), np.array([0.1, 0.2, 0.1, 0.1, 0.4, 0.1])
    terms = prior.copy()
    first, stop = lattice.states_in_reach(levels, copies, 0.3)
    found = lattice.weigh_states(levels, terms, first, stop, copies, 0.3)
    plain = prior * stats.norm.pdf(copies, levels, 0.3)
    assert found == pytest.approx(plain.sum(), abs=1e-3)
    assert terms[first:stop] == pytest.approx(plain[first:stop])


def test_the_chain_matches_a_product_of_matrices():
    rng, windows = np.random.default_rng(0), 45
    values, sd, outlier = rng.normal(size=windows), rng.uniform(0.5, 1, windows), rng.uniform(0, 0.01, windows)
    stay = np.where(np.arange(windows) % 12 == 0, 0, 0.8)
    levels, priors = rng.normal(size=(2, 3)), rng.dirichlet(np.ones(3), 4).T.copy()
    found = chain.chain_likelihood(values, sd, outlier, stay, levels, priors)
    for point, kind in np.ndindex(found.shape):
        forward = priors[:, kind]
        for value, own_sd, odd, kept in zip(values, sd, outlier, stay, strict=True):
            narrow, wide = (stats.norm.pdf(value, levels[point], own_sd * each) for each in (1, chain.WIDE_FACTOR))
            step = kept * np.eye(3) + (1 - kept) * priors[:, kind]
            forward = forward @ step * (narrow + chain.WIDE_SHARE * (wide - narrow) + odd)
        assert found[point, kind] == pytest.approx(np.log(forward.sum()))


@pytest.mark.parametrize("seed", range(5))
def test_the_best_path_beats_every_other(seed):
    rng = np.random.default_rng(seed)
    scores, price = rng.normal(size=(6, 3)), rng.choice([0, 1.0], 6)

    def worth(path):
        return scores[np.arange(6), path].sum() - price[1:] @ (np.diff(path) != 0)

    assert worth(best_path(scores, price)) == pytest.approx(max(map(worth, product(range(3), repeat=6))))


def test_site_curves_match_scipys_beta_binomial():
    noise = alleles.AlleleNoise(alt_share=0.5, dispersion=0.01, error=1e-6, homozygous=(0, 0))
    ref, alt = np.array([10, 55, 300]), np.array([12, 20, 250])
    found = np.exp(alleles.site_curves(ref, alt, noise))[:, 10:]
    share, depth = alleles.SHARES[10:], (ref + alt)[:, None]
    either = sum(stats.betabinom.pmf(alt[:, None], depth, 99 * p, 99 * (1 - p)) for p in (share, 1 - share)) / 2
    assert found == pytest.approx((1 - alleles.ARTEFACTS) * either + alleles.ARTEFACTS / (depth + 1), rel=1e-3)


@pytest.mark.parametrize("dispersion", [0.001, 0.02])
def test_dispersion_is_not_taken_for_imbalance(dispersion):
    rng, segment = np.random.default_rng(1), np.repeat(np.arange(20), 300)
    share = np.where(segment < 14, 0.5, rng.choice([0.35, 0.65], len(segment)))
    alt = rng.binomial(200, rng.beta(share / dispersion, (1 - share) / dispersion))
    noise = alleles.learn_noise(Sites(segment, 200 - alt, alt, 0.5), segment)
    assert noise.dispersion == pytest.approx(dispersion, rel=0.35)


@pytest.mark.parametrize("purity", [0.3, 0.9, 1.0])
def test_another_persons_normal_is_told_from_lost_heterozygosity(purity):
    dose = purity * genome([*DIPLOID, *((chrom, 1, 0) for chrom in (2, 4, 6, 7, 9, 11))]) + 1 - purity
    (tumour, own), (_, other) = (count_alleles(np.random.default_rng(seed), dose, depth=40) for seed in (0, 1))
    assert discordance(tumour, own) < MAX_DISCORDANT / 3
    assert discordance(tumour, other) > 2 * MAX_DISCORDANT


def test_the_order_of_the_sites_does_not_matter():
    rng = np.random.default_rng(0)
    tumour, normal = count_alleles(rng, genome(DIPLOID))
    order = rng.permutation(len(tumour))
    plain, shuffled = choose_sites(tumour, normal, BINS), choose_sites(tumour.take(order), normal.take(order), BINS)
    assert 0.2 * len(tumour) < len(plain) < 0.5 * len(tumour)
    assert np.array_equal(plain.marker, shuffled.marker) and np.array_equal(plain.alt, shuffled.alt)
