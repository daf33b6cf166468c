"""Each kernel against a plain version."""

from itertools import product

import numpy as np
import pytest

from karyoflow.cells.alleles import chain
from karyoflow.cells.alleles.paths import free_path, split_totals, turns


@pytest.mark.parametrize("seed", range(4))
def test_signals_equal_those_from_every_phase_in_turn(seed):
    rng, sites, cells, flip, error = np.random.default_rng(seed), 5, 9, 0.05, 0.01
    reads = rng.poisson(0.5, (sites, cells, 2))
    steps, phase = rng.integers(-100, 101, (1, cells)).astype(np.int8), rng.integers(-1, 2, sites).astype(np.int8)
    switch, prior = np.r_[0.5, rng.uniform(0, 0.3, sites - 1)].astype(np.float32), np.array([[0.4, 0.4, 0.15, 0.05]])
    on_a = error + (1 - 2 * error) * np.linspace(0, 1, 201)
    alt = np.column_stack([on_a, 1 - on_a, np.full(201, error), np.full(201, 1 - error)])
    chances = np.stack([1 - alt, alt], axis=1)
    site, cell = np.nonzero(reads.sum(axis=2))
    entries = (
        np.searchsorted(site, np.arange(sites + 1)),
        cell.astype(np.int32),
        *reads[site, cell].T.astype(np.float32, order="C"),
    )
    loci, found = (np.zeros(sites, np.int32), phase, switch), np.zeros((1, cells, 2), np.float32)
    total, odds = chain.add_up_sites(entries, loci, steps, chances, prior, flip)
    chain.add_signals(entries, loci, steps, chances, (total, chain.pass_messages(odds, switch)), flip, found)

    likelihood = (chances[100 + steps[0].astype(int)][None] ** reads[..., None]).prod(axis=2)  # sites, cells, states
    wanted = np.zeros((cells, 2))
    for here, own in zip(site, cell, strict=True):
        heard = np.tile(np.arange(cells) % 4 != own % 4, (sites, 1))
        heard[here] = np.arange(cells) != own
        said = np.where(heard[..., None], likelihood, 1).prod(axis=1) * prior
        belief = np.zeros(4)
        for sides in map(np.array, product([1, -1], repeat=sites)):
            states = said * (1 + np.outer(sides * phase * (1 - 2 * flip), [1, -1, 0, 0]))
            path = np.where(sides[1:] != sides[:-1], switch[1:], 1 - switch[1:]).prod()
            belief += path * states[here] * np.delete(states.sum(axis=1), here).prod()
        belief /= belief.sum()
        p, g, n = belief @ alt[100], (belief[0] - belief[1]) * (0.5 - error), reads[here, own].sum()
        wanted[own] += g * np.array([reads[here, own, 1] - n * p, n * g]) / (p * (1 - p))
    assert found[0] == pytest.approx(wanted, abs=1e-4)


@pytest.mark.parametrize("seed", range(8))
def test_the_free_path_is_the_best_of_all(seed):
    rng, levels, cost = np.random.default_rng(seed), np.array([-1.0, 0.0, 0.6]), 2.0
    signal, weight, guide = (
        values.astype(np.float32) for values in (rng.normal(0, 3, 6), rng.uniform(1, 4, 6), rng.random(6))
    )

    def levels_of(states):
        return np.where(states == 3, guide, levels[states % 3])

    def score(states):
        changes = np.count_nonzero(np.diff(states)) + (states[[0, -1]] != 3).sum() / 2
        return levels_of(states) @ (signal - levels_of(states) * weight / 2) - cost * changes

    best = max(map(np.array, product(range(4), repeat=6)), key=score)
    assert free_path(signal, weight, np.array([0, 6]), guide, levels, cost) == pytest.approx(levels_of(best))


@pytest.mark.parametrize("seed", range(8))
def test_the_split_of_totals_is_the_best_of_all(seed):
    rng, cost = np.random.default_rng(seed), 1.5
    signal, weight = rng.normal(0, 4, 5).astype(np.float32), rng.uniform(1, 4, 5).astype(np.float32)
    totals, guide = rng.integers(0, 5, 5, dtype=np.int32), rng.integers(1, 3, (2, 5), dtype=np.int32)

    def size(offsets):
        steps = np.abs(np.diff(offsets, prepend=0, append=0))
        return np.where(steps, 0.75 + 0.25 * steps.clip(max=4), 0) @ [0.5, 1, 1, 1, 1, 0.5]

    def breakpoints(a):
        return size(a - guide[0]) + size(totals - a - guide[1]) - size(totals - guide.sum(axis=0))

    def score(a):
        level = (2 * a - totals) / totals.clip(min=1)
        return level @ (signal - level * weight / 2) - cost * breakpoints(a)

    best = max(map(np.array, product(*(range(total + 1) for total in totals))), key=score)
    copy_a, paid = split_totals(signal, weight, np.array([0, 5]), totals, guide, np.zeros(5, bool), cost)
    assert (copy_a.tolist(), paid) == (best.tolist(), pytest.approx(breakpoints(best)))


def test_an_amplicon_is_of_one_haplotype():
    totals, guide = np.array([2, 2000, 2], np.int32), np.ones((2, 3), np.int32)
    signal, weight = np.array([0, -50, 0], np.float32), np.full(3, 50, np.float32)
    assert split_totals(signal, weight, np.array([0, 3]), totals, guide, np.zeros(3, bool), 4.0)[0].tolist() == [
        1,
        1,
        1,
    ]


def test_turns_undo_random_swaps_of_the_haplotypes():
    rng = np.random.default_rng(0)
    swaps = rng.choice([-1, 1], 50)
    values = (np.outer(swaps, rng.normal(size=30)) + rng.normal(0, 0.5, (50, 30))).astype(np.float32)
    assert (turns(values, 0.9) == swaps * swaps[0]).all()


def test_the_evidence_of_the_chain_equals_the_sum_over_every_phase():
    rng, sites, flip = np.random.default_rng(0), 7, 0.05
    chances, phase = rng.dirichlet(np.ones(4), sites).astype(np.float32), rng.integers(-1, 2, sites).astype(np.int8)
    switch = np.r_[0.5, rng.uniform(0, 0.3, sites - 1)].astype(np.float32)
    lean = phase * (1 - 2 * flip) * (chances[:, chain.ON_A] - chances[:, chain.ON_B])
    plain = sum(
        0.5 * np.where(np.diff(sides), switch[1:], 1 - switch[1:]).prod() * (1 + lean * sides).prod()
        for sides in product([1, -1], repeat=sites)
    )
    assert chain.chain_evidence(chances, phase, switch, flip) == pytest.approx(np.log(plain), abs=1e-5)
