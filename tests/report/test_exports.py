import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from report.results import AWKWARD, cell_result, genome, haplotype_result, plain_result, small_bins, view_of

from karyoflow.formats.cell_info import CellInfo
from karyoflow.formats.results.cells import write_cell_tables
from karyoflow.model import Bins
from karyoflow.report.cells import exports as cells_exports
from karyoflow.report.cells import tables
from karyoflow.report.cells.page import write_cells_report


def read(path):
    names = dict.fromkeys(["ID", "sample_id", "chrom", "gene"], str)
    return pd.read_csv(path, sep="\t", dtype=names, keep_default_na=False)


def rows_of(bins, chrom, start, end):
    return (bins.chrom == chrom) & (bins.start >= start) & (bins.end <= end)


def test_seg_is_one_based_and_tiles_every_passing_cell(cells):
    result, folder = cells
    table, bins = read(folder / "exports/cells.seg"), result.bins
    assert list(table.ID.unique()) == list(np.array(result.cells)[result.passed])
    for name, segments in table.groupby("ID"):
        cell = result.cells.index(name)
        assert segments["num.mark"].sum() == (~bins.on_chrom("Y")).sum()
        for _, chrom, start, end, marks, value in segments.itertuples(index=False):
            copies = result.copy_number[cell, rows_of(bins, chrom, start - 1, end)]
            assert len(copies) == marks
            np.testing.assert_allclose(2**value, np.maximum(copies / result.ploidy[cell], 1 / 32), rtol=1e-3)


def test_seg_has_no_overlaps_though_the_targets_overlap(bulk):
    table = read(bulk[1] / "exports/segments.seg")
    assert table[AWKWARD[0] == table.ID].iloc[:, 1:].to_numpy().tolist() == [
        ["1", 1, 30_000_000, 30, 0.58],
        ["1", 30_000_001, 100_200_000, 70, 0],
        ["2", 1, 100_200_000, 100, -1],
    ]


@pytest.mark.parametrize("kind", ["cells", "clones"])
def test_medicc2_input_has_the_same_segments_in_every_sample_and_at_most_eight_copies(cells, kind):
    result, folder = cells
    table = read(next(folder.glob(f"exports/medicc2_{kind}.*")))
    profiles = dict(zip(result.clones.names, result.clone_profiles, strict=True))
    if kind == "cells":
        profiles = {result.cells[cell]: result.copy_number[cell] for cell in np.flatnonzero(result.passed)}
    assert list(table.sample_id.unique()) == list(profiles)
    assert (table.groupby(["chrom", "start", "end"]).size() == len(profiles)).all()
    for name, segments in table.groupby("sample_id"):
        copies = np.repeat(segments.cn, (segments.end - segments.start) // 1_000_000)
        assert copies.tolist() == profiles[name][~result.bins.on_chrom("Y")].clip(max=8).tolist()
    assert max(map(max, profiles.values())) > 8


def test_of_too_many_cells_medicc2_gets_some_of_each_clone(tmp_path, monkeypatch):
    monkeypatch.setattr(cells_exports, "MEDICC2_MAX_CELLS", 20)
    result = cell_result()
    cells_exports.write_exports(view_of(result), tmp_path)
    cells = [result.cells.index(name) for name in read(tmp_path / "medicc2_cells.tsv.gz").sample_id.unique()]
    assert len(cells) == 20
    assert set(result.clones.of_cell[cells]) == set(range(5))


def test_anndata_loads_the_h5ad_file(tmp_path):
    anndata = pytest.importorskip("anndata")
    result = cell_result(cells=1000)  # more than one chunk, the last of them partly filled
    cells_exports.write_exports(view_of(result), tmp_path)
    loaded = anndata.read_h5ad(tmp_path / "cells.h5ad")
    assert list(loaded.obs_names) == result.cells
    np.testing.assert_array_equal(loaded.X, result.matrix.counts)
    np.testing.assert_array_equal(loaded.layers["state"], result.copy_number)
    np.testing.assert_allclose(loaded.layers["copy"], result.corrected(slice(None)), rtol=1e-3)
    assert loaded.var.iloc[1][["chr", "start", "end"]].tolist() == ["chr1", 1_000_001, 2_000_000]
    assert loaded.obs.status.tolist() == result.status.tolist()
    assert loaded.obs.clone.isna().tolist() == (~result.passed).tolist()
    assert loaded.obs.is_normal.dtype == bool


def test_multiqc_content_has_a_row_for_each_sample(cells, bulk):
    content = json.loads((cells[1] / "exports/karyoflow_cells_mqc.json").read_text())
    assert content["data"][AWKWARD[0]]["passed"] == cells[0].passed.sum()
    content = json.loads((bulk[1] / "exports/karyoflow_bulk_mqc.json").read_text())
    assert list(content["data"]) == bulk[0].samples
    assert [row["lost"] for row in content["data"].values()] == pytest.approx([0.5, 0] * 4, abs=0.01)


def genes_at(chrom, start, end):
    names = np.array([f"G{i}" for i in range(len(start))], dtype=object)
    return Bins(np.array(chrom, dtype=object), np.array(start), np.array(end), gene=names)


def test_gene_tables_give_the_copy_number_at_each_gene(tmp_path):
    result = cell_result()
    peak = result.clone_profiles[1].argmax()
    chrom, start = result.bins.chrom[peak].removeprefix("chr"), result.bins.start[peak]
    genes = genes_at([chrom, "17"], [start + 10, 0], [start + 5000, 100])
    tables.write_gene_tables(view_of(result), genes, tmp_path)
    by_clone, by_cell = read(tmp_path / "genes.tsv"), read(tmp_path / "genes_by_cell.tsv.gz")
    assert by_clone.gene.tolist() == ["G0"]
    assert by_clone.loc[0, result.clones.names].tolist() == result.clone_profiles[:, peak].tolist()
    assert by_cell.iloc[0, 4:].tolist() == result.copy_number[result.passed, peak].tolist()


def test_genes_of_another_genome_are_pointed_out(tmp_path, caplog):
    tables.write_gene_tables(view_of(cell_result()), genes_at(["2L"], [0], [100]), tmp_path)
    assert "another genome" in caplog.text
    assert read(tmp_path / "genes.tsv").empty


def test_exports_span_the_bins_that_the_input_leaves_out(tmp_path):
    bins = small_bins()
    cells_exports.write_exports(view_of(cell_result(bins=bins.take(np.arange(len(bins)) % 3 != 1))), tmp_path)
    for name, owner, step in (("cells.seg", "ID", 1), ("medicc2_clones.tsv", "sample_id", 0)):
        for _, segments in read(tmp_path / name).groupby([owner, "chrom"]):
            assert (segments.iloc[:-1, 3] + step).tolist() == segments.iloc[1:, 2].tolist()


def test_a_mans_x_and_y_are_no_loss_but_a_lost_y_is(tmp_path):
    man = genome((200, 260, 1))
    profiles = [man, genome((0, 30, 3), (250, 260, 0), base=man)]
    cells_exports.write_exports(view_of(plain_result(profiles, [0, 1], profiles, [-1, 0])), tmp_path)
    for name in ("cells.seg", "clones.seg"):
        normal, tumour = (rows for _, rows in read(tmp_path / name).groupby("ID", sort=False))
        assert dict(zip(normal.chrom, normal["seg.mean"], strict=True)) == {"chr1": 0, "chr2": 0, "chrX": 0, "chrY": 0}
        assert tumour["seg.mean"].iloc[-1] == -5
    table = read(tmp_path / "medicc2_clones.tsv")
    assert set(table.chrom) == {"chr1", "chr2"}
    assert set(table.cn[table.sample_id == "normal"]) == {2}


def test_medicc2_and_anndata_carry_both_haplotypes(tmp_path):
    import anndata

    result = haplotype_result()
    cells_exports.write_exports(view_of(result), tmp_path)
    table = read(tmp_path / "medicc2_clones.tsv").set_index(["sample_id", "chrom", "start"])[["cn", "cn_a", "cn_b"]]
    assert [table.loc[clone, "chr1", 0].tolist() for clone in ("C1", "C2")] == [[1, 1, 0], [1, 0, 1]]
    assert table.loc["C2", "chr2", 0].tolist() == [2, 2, 0]
    layers = anndata.read_h5ad(tmp_path / "cells.h5ad").layers
    np.testing.assert_array_equal(layers["copy_a"], result.copy_a)
    np.testing.assert_array_equal(layers["copy_a"] + layers["copy_b"], result.copy_number)


def test_a_label_never_replaces_a_column_of_cells_tsv(gappy):
    ours = read(gappy[1] / "cells.tsv").columns
    info = replace(CellInfo.blank(["a"]), labels=dict.fromkeys([*ours, "label_clone", "gate"], np.array(["x"])))
    titles = list(tables.label_columns(gappy[0], info))
    assert len(titles) == len(info.labels)
    assert not set(titles) & set(ours)
    assert titles[-1] == "gate"


def test_every_file_is_the_same_at_any_thread_count(tmp_path):
    written = []
    for threads in (1, 3):
        (folder := tmp_path / str(threads)).mkdir()
        write_cell_tables(cell_result(), folder, threads=threads)
        write_cells_report(cell_result(), folder, "S", [], threads=threads)
        files = [path for path in folder.rglob("*.*") if path.suffix != ".gz"]
        written.append({path.relative_to(folder): path.read_bytes() for path in files})
    assert b"exports/cells.h5ad" in written[0][Path("report.html")]
    assert written[0] == written[1]
