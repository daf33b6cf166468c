"""What real libraries do: wobble, bias of their own, odd majorities, and cells that are like no other."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from karyoflow.cells.call import call_cells
from karyoflow.cells.tree.clones import regroup
from karyoflow.formats.counts import read_counts
from karyoflow.model import CountMatrix
from karyoflow.params.cells import CellParams
from karyoflow.simulate.cells import HUMAN_BP, Scenario, simulate_bins, simulate_cells, smooth_noise

BINS = simulate_bins(2_000_000, np.random.default_rng(0))
TUMOUR = [(3, 3), (8, 3), (13, 1), (10, 1), (17, 0, 22, 1), (5, 0, 48, 3), (1, 140, 240, 4)]


def on(chrom, first_mb=0, last_mb=1000, bins=BINS):
    return bins.on_chrom(str(chrom)) & (bins.start >= first_mb * 1e6) & (bins.start < last_mb * 1e6)


def genome(sex, *events, bins=BINS):
    copies = np.full(len(bins), 2)
    for *where, value in [("X", sex.count("X")), ("Y", sex.count("Y")), *events]:
        copies[on(*where, bins=bins)] = value
    return copies


def library(*groups, seed=0, wobble=0.0, bias=0.08, bins=BINS):
    """Counts and true copies for (cells, genome) pairs."""
    rng = np.random.default_rng(seed)
    truth = np.array([copies for cells, copies in groups for _ in range(cells)])
    shared = bias * (rng.normal(size=len(bins)) + 0.5 * smooth_noise(len(bins), 1.5, rng))
    chroms = np.repeat(rng.normal(0, wobble, (len(truth), len(bins.chrom_rows))), np.diff(bins.chrom_edges), axis=1)
    own = rng.normal(1, 1.5, (len(truth), 1)) * (bins.gc - 0.41) + rng.normal(0, 0.05, truth.shape)
    rate = (truth + 0.01) * bins.mappability * bins.width_bp / 2e4 * np.exp(shared + own + chroms)
    return rng.poisson(rate).astype(np.int32), truth


def call(counts, bins=BINS, **given):
    return call_cells(CountMatrix(bins, [f"c{i}" for i in range(len(counts))], counts), CellParams(epochs=0), **given)


def share_right(result, truth, where=True):
    return (result.copy_number == truth)[:, result.used & where].mean()


def test_normal_cells_whose_chromosomes_wobble_stay_diploid_and_form_no_clones():
    counts, _ = library((50, genome("XX")), (25, genome("XX", *TUMOUR)), wobble=0.13)
    result = call(counts)
    assert result.is_normal.tolist() == [True] * 50 + [False] * 25
    assert (result.clones.sizes > 0).sum() == 2


@pytest.mark.parametrize(
    "groups",
    [
        [(45, genome("X", *TUMOUR)), (5, genome("XY"))],
        [(14, genome("X")), (6, genome("XY"))],
        [(21, genome("XXX")), (9, genome("XX"))],
        [(15, genome("X"))],
    ],
    ids=["a tumour lost Y", "most lost Y", "most have three X", "no Y reads"],
)
def test_sex_chromosomes_are_right_whichever_cells_are_most(groups):
    counts, truth = library(*groups)
    result = call(counts)
    assert share_right(result, truth, ~BINS.autosomal) > 0.98
    x, y = (truth[:, on(chrom)][:, 0] for chrom in "XY")
    assert result.sex_chromosomes.tolist() == ["X" * xs + "Y" * ys for xs, ys in zip(x, y, strict=True)]


def test_a_loss_in_nearly_every_cell_is_no_gain_in_the_rest():
    counts, truth = library((60, genome("XX", (13, 44, 60, 1))), (3, genome("XX")))
    assert share_right(call(counts), truth, on(13, 44, 60)) == 1


def test_a_long_stretch_with_no_reads_has_no_copies():
    counts, truth = library((20, genome("XX", *TUMOUR, (9, 20, 50, 0))))
    assert share_right(call(counts), truth, on(9, 20, 50)) == 1


def test_without_mappability_gaps_are_masked_and_a_deletion_is_called():
    bins = simulate_bins(1_000_000, np.random.default_rng(0))
    gaps = np.any([on(chrom, 30, 36, bins) for chrom in range(1, 23)], axis=0)
    bins = replace(bins, mappability=np.where(gaps, 0, 0.95))
    counts, _ = library((20, genome("XX", *TUMOUR, (9, 20, 23, 0), bins=bins)), bins=bins)
    result = call(counts, replace(bins, mappability=None))
    assert not result.used[gaps].any()
    np.testing.assert_array_equal(
        result.copy_number.max(axis=0)[bins.autosomal] == 0, on(9, 20, 23, bins)[bins.autosomal]
    )


def test_cells_with_aneuploidies_of_their_own_keep_their_ploidy_and_are_not_normal():
    rng = np.random.default_rng(0)
    events = [[(chrom, rng.choice([1, 3])) for chrom in rng.choice(22, 5, replace=False) + 1] for _ in range(40)]
    counts, truth = library(*((1, genome("XX", *own)) for own in events))
    result = call(counts)
    assert share_right(result, truth) > 0.995
    np.testing.assert_allclose(result.changed_share, (truth != 2)[:, BINS.autosomal].mean(axis=1), atol=0.02)
    assert result.is_normal.mean() < 0.1


def test_a_near_haploid_genome_is_said_to_be_ambiguous():
    lost = [(chrom, 1) for chrom in range(1, 23) if chrom not in (14, 18, 21)]
    result = call(library((30, genome("XX", *lost)), (10, genome("XX")))[0])
    assert set(result.ploidy_basis[:30]) == {"ambiguous"}
    assert (np.minimum(result.ploidy, result.ploidy_runner_up)[:30] < 1.3).all()


def test_a_lone_genome_is_called_but_is_no_clone():
    lone = genome("XX", *((chrom, 3 + chrom % 2) for chrom in range(2, 20)), (1, 0, 100, 1))
    counts, _ = library((30, genome("XX", *TUMOUR)), (10, genome("XX")), (1, lone))
    result = call(counts)
    assert result.clones.names == ["normal", "clone1"]
    assert (result.status[-1], result.clones.of_cell[-1]) == ("pass", -1)
    assert (result.copy_number[-1] == lone).mean() > 0.99


def test_a_damaged_nucleus_is_set_aside_with_a_sane_ploidy():
    counts, _ = library((40, genome("XX", *TUMOUR)))
    rng = np.random.default_rng(1)
    counts[0] = rng.binomial(counts[0], np.exp(0.3 * smooth_noise(len(BINS), 15, rng) - 1).clip(max=1))
    result = call(counts)
    assert result.status.tolist() == ["noisy"] + ["pass"] * 39
    assert result.status_log_odds[0] > 0
    assert result.ploidy[0] < 4


@pytest.fixture(scope="module")
def two_libraries():
    shared, late = genome("XX", *TUMOUR), genome("XX", *TUMOUR, (4, 1), (20, 3), (12, 0, 35, 4))
    first = library((10, genome("XX")), (25, shared), seed=1, bias=0.15)
    second = library((3, shared), (25, late), seed=2, bias=0.15)
    counts, truth = (np.vstack(parts) for parts in zip(first, second, strict=True))
    return call(counts, library=np.repeat([0, 1], [35, 28])), truth


def test_libraries_with_their_own_bias_share_clones_and_a_tree(two_libraries):
    result, truth = two_libraries
    assert result.clones.of_cell.tolist() == [0] * 10 + [1] * 28 + [2] * 25
    assert result.clones.parent.tolist() == [-1, 0, 1]
    assert share_right(result, truth) > 0.995
    assert np.nanmedian(np.abs(result.corrected(slice(None)) - truth)) < 0.15


def test_regrouping_remakes_the_tree_and_what_is_indexed_by_clone(two_libraries):
    result = regroup(two_libraries[0], two_libraries[0].clones.of_cell.clip(max=1))
    assert (result.clones.names, result.clones.sizes.tolist()) == (["normal", "clone1"], [10, 53])
    assert [fit.basis for fit in result.clone_ploidy] == ["assumed", "fitted"]
    assert result.clone_runner_up.max() < 2


def test_cells_declared_normal_show_a_bias_that_would_pass_for_events():
    counts, truth = library((15, genome("XX")), (15, genome("XX", *TUMOUR)))
    counts[:, on(2)] = counts[:, on(2)] * 1.5
    result = call(counts, known_normal=np.arange(30) < 5)
    assert result.is_normal.tolist() == [True] * 15 + [False] * 15
    assert share_right(result, truth) > 0.995


def test_thousands_of_short_contigs_do_not_make_cells_look_faulty():
    lengths = dict(list(HUMAN_BP.items())[:6]) | {f"scaffold{i}": 50_000 + 500 * i for i in range(2000)}
    truth = simulate_cells(Scenario(cells=30), 1, simulate_bins(500_000, np.random.default_rng(0), lengths))
    result = call(truth.matrix.counts, truth.matrix.bins)
    assert result.passed.all()
    assert (result.is_normal == (truth.clone == 0)).mean() > 0.95


def test_kims_diploid_cells_are_diploid_and_its_tumour_has_few_clones(data_dir):
    folder = data_dir / "real/cells/kim2018_P2"
    result = call_cells(read_counts(folder / "counts.tsv.gz"), CellParams(epochs=0))
    group = pd.read_csv(folder / "labels.tsv", sep="\t", index_col=0).group[result.cells].to_numpy()
    assert result.is_normal[group == "diploid"].sum() >= 42
    assert (np.abs(result.ploidy[group == "tumour"] - 2.7) < 0.3).sum() >= 25
    assert (result.clones.sizes > 0).sum() <= 5


def test_two_lines_of_one_patient_keep_their_ploidies_on_branches_of_their_own(data_dir):
    peo1, peo4 = (read_counts(data_dir / f"real/cells/peo{n}/PEO{n}.counts.tsv.gz") for n in (1, 4))
    used = np.isin(peo1.bins.chrom + peo1.bins.start.astype(str), peo4.bins.chrom + peo4.bins.start.astype(str))
    counts = np.vstack([peo1.counts[:40, used], peo4.counts[:40]])
    result = call(counts, peo4.bins, library=np.repeat([0, 1], 40))
    np.testing.assert_allclose(np.median(result.ploidy.reshape(2, 40), axis=1), [3.5, 1.9], atol=0.1)
    first, second = (set(cells[cells > 0]) for cells in result.clones.of_cell.reshape(2, 40))
    assert not first & second
    assert result.clones.names[1] == "ancestor1"
    assert not {result.clones.parent[clone] for clone in first} & second


def test_a_pile_up_that_all_normal_cells_share_is_bias():
    counts, _ = library((6, genome("XX")))
    counts[:, 300] *= 25
    assert call(counts).is_normal.all()


def test_one_longer_artefact_does_not_turn_the_short_ones_into_events():
    short = [(chrom, 40, 44, 3) for chrom in (2, 4, 6, 7, 9)]
    artefacts = genome("XX", (11, 60, 72, 3), *short) / 2
    counts, truth = library((15, 2 * artefacts), (10, genome("XX", *TUMOUR) * artefacts), bias=0.03)
    assert share_right(call(counts), np.rint(truth / np.maximum(artefacts, 1)), genome("XX", *short) == 3) == 1


def test_cells_that_share_the_waves_of_s_phase_are_no_clone():
    bins = simulate_bins(500_000, np.random.default_rng(0), dict(list(HUMAN_BP.items())[10:15]))
    early = smooth_noise(len(bins), 4, np.random.default_rng(1)) > 0.5
    flat = genome("XX", bins=bins)
    counts, _ = library((40, flat), (10, flat * (1 + 0.45 * early)), bins=bins)
    result = call(np.random.default_rng(0).binomial(counts, 0.25).astype(np.int32), bins)
    assert result.clones.names == ["normal"]
    assert result.is_normal[:40].all()


def test_a_nucleus_that_has_only_lost_pieces_is_set_aside_and_a_lone_tumour_cell_is_not():
    places = [(chrom, first, first + 24) for chrom in range(1, 13) for first in (10, 50, 90)]
    cut = genome("XX", *[(*place, 1) for place in places])
    tumour = genome("XX", *[(chrom, a + 12, b + 12, 1 + 2 * (chrom % 2)) for chrom, a, b in places])
    result = call(library((20, genome("XX")), (1, cut), (1, tumour))[0])
    assert result.status[-2:].tolist() == ["noisy", "pass"]


def test_a_few_cells_of_one_tumour_are_one_clone_though_each_has_events_of_its_own():
    trunk = [*TUMOUR, *[(chrom, 20, 60, 3) for chrom in (2, 4, 6, 7, 9, 11, 12)]]
    owns = [(2, 4, 12), (6, 7, 14), (9, 11, 16)]
    cells = [(1, genome("XX", *trunk, *[(chrom, 64, 84, 3) for chrom in own])) for own in owns]
    result = call(library((3, genome("XX")), *cells, bias=0.03)[0])
    assert result.clones.of_cell.tolist() == [0, 0, 0, 1, 1, 1]


def test_without_mappability_gaps_are_masked_in_a_genome_of_two_chromosomes():
    bins = simulate_bins(500_000, np.random.default_rng(0), {"chr11": 135_000_000, "chr15": 102_000_000})
    counts, _ = library((20, genome("XX", (11, 50, 55, 0), (15, 0, 18, 0), bins=bins)), bins=bins)
    assert call(counts, replace(bins, mappability=None)).is_normal.all()
