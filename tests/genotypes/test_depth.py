"""Copy number on the tree."""

from dataclasses import replace

import numpy as np
import pytest

from karyoflow.genotypes.method import call_genotypes
from karyoflow.params.genotypes import GenotypeParams
from karyoflow.simulate.genotypes_panel import Panel, simulate_panel

FORK = np.array([[0] * 6, [1, 1, 1, 1, 0, 0], [1, 1, 0, 0, 1, 1]])


def panel(clones, sizes, changes=(), seed=0):
    copies = np.full((len(clones), 24), 2)
    for clone, regions, value in changes:
        copies[clone, regions] = value
    of_cell = np.repeat(np.arange(len(sizes)), sizes)
    matrix = simulate_panel(Panel(), clones, of_cell, np.random.default_rng(seed), copies=copies)
    return replace(matrix, reads=None), copies[of_cell]


def call(matrix):
    return call_genotypes(matrix, GenotypeParams())


def share_right(result, truth):
    passed = result.status == "pass"
    return (result.copy_number.copies[result.clones.of_cell] == truth)[passed].all(axis=1).mean()


@pytest.mark.parametrize("seed", range(2))
def test_a_panel_with_no_change_gets_none(seed):
    result = call(panel(FORK, [200, 900, 400], seed=seed)[0])
    assert (result.copy_number.copies == 2).all() and np.count_nonzero(result.clones.sizes) == 3


def test_gains_and_losses_lie_on_their_branches():
    changes = [(1, 0, 1), (2, 0, 1), (1, [4, 5], 3), (2, 9, 0), (2, 14, 4)]
    matrix, truth = panel(FORK, [150, 400, 250], changes)
    result = call(matrix)
    found = [(result.changed_regions(clone, 1), result.changed_regions(clone, -1)) for clone in range(4)]
    assert found == [([], []), ([], ["GENE1"]), (["GENE5", "GENE6"], []), (["GENE15"], ["GENE10"])]
    assert share_right(result, truth) > 0.97
    assert result.copy_number.ratio[2, [0, 4, 7]] == pytest.approx([0.5, 1.5, 1], abs=0.2)


@pytest.mark.parametrize(("within", "regions"), [(1, [6]), (1, [2, 3, 10, 11]), (0, [2, 3])])
def test_copy_number_alone_defines_a_clone(within, regions):
    matrix, truth = panel(FORK[[0, 1, 2, within]], [500, 500, 300, 400], [(3, regions, 1)])
    result = call(matrix)
    (clone,) = [clone for clone in range(len(result.clones.names)) if result.changed_regions(clone, -1)]
    assert result.changed_regions(clone, -1) == [f"GENE{region + 1}" for region in regions]
    assert (result.clone_genotypes[[clone, result.clones.parent[clone]]] == FORK[within]).all()
    assert share_right(result, truth) > 0.88 and result.clones.support[clone] > 0.7


def test_a_noisy_region_that_drifts_gains_nothing():
    matrix, _ = panel(FORK, [200, 400, 200])
    matrix.regions.reads[:, 5] *= np.random.default_rng(0).gamma(2, 0.5, 800) * np.repeat([1, 1.4], [200, 600])
    assert (call(matrix).copy_number.copies == 2).all()


def test_cells_with_poor_dna_are_no_clone():
    matrix, _ = panel(FORK, [200, 600, 200])
    matrix.regions.reads[200:400] *= np.random.default_rng(0).lognormal(0, 0.35, 24)
    assert (call(matrix).copy_number.copies == 2).all()


def test_a_tumour_with_no_mutation_is_found_by_its_copy_number():
    matrix, truth = panel(FORK[[0, 0]], [400, 600], [(1, [0, 1, 8, 9], 1), (1, [14, 15], 3)])
    assert share_right(call(matrix), truth) > 0.95


def test_failed_regions_and_cells_are_left_out_and_too_few_regions_get_no_call(caplog):
    matrix, _ = panel(FORK, [60] * 3)
    matrix.regions.reads[:, 3] = matrix.regions.reads[7] = 0
    result = call(matrix)
    assert "GENE4" not in result.copy_number.names and result.status[7] == "pass"
    matrix.regions.reads[:, 4:] = 0
    assert call(matrix).copy_number is None and "Copy number was not called" in caplog.text
