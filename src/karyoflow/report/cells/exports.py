"""The results of `cells` for other tools."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np

from karyoflow.formats.results.exports import write_medicc2, write_seg
from karyoflow.formats.results.h5ad import write_h5ad
from karyoflow.model import Array, Segments
from karyoflow.numerics.parallel import chunks
from karyoflow.report.cells.tables import label_columns
from karyoflow.report.cells.view import ResultView

MEDICC2_MAX_CELLS = 2_000  # it compares every pair of cells, and its input grows with cells times breakpoints
_SEG_BLOCK_VALUES = 2_500_000  # of cells times bins
_LEAST_LOG2 = -5  # stands for no copies
_TEN_BIT_MANTISSA = np.uint32(0xFFFFE000)  # three digits, which deflate to half the size


def write_exports(view: ResultView, folder: Path) -> None:
    result = view.result
    folder.mkdir(exist_ok=True)
    clones, cells = np.flatnonzero(result.clones.sizes), np.flatnonzero(result.passed)
    names, profiles = result.clones.names, result.clone_profiles
    _write_seg(view, folder / "clones.seg", names, profiles, result.clone_mean_copies, clones)
    _write_seg(view, folder / "cells.seg", result.cells, result.copy_number, result.ploidy, cells)
    _write_medicc2(view, folder / "medicc2_clones.tsv", names, profiles, result.clone_copy_a, clones)
    cells = _spread_over_clones(view, MEDICC2_MAX_CELLS)
    _write_medicc2(view, folder / "medicc2_cells.tsv.gz", result.cells, result.copy_number, result.copy_a, cells)
    _write_anndata(view, folder / "cells.h5ad")


def _write_seg(view: ResultView, path: Path, names: list[str], copies: Array, ploidy: Array, rows: Array) -> None:
    """log2(copies / (ploidy * germline / 2)), so that a man's one X is neutral. A woman's Y is left out."""

    def ratios(owners: Array) -> tuple[Segments, Array]:
        runs = Segments.from_profiles(copies[owners], view.tiles)
        owner, germline = owners[runs.owner], view.result.normal_profile[(runs.first + runs.stop) // 2]
        expected = np.where(germline > 0, ploidy[owner] * germline / 2, np.nan)
        ratio = np.maximum(runs.value / expected, 2.0**_LEAST_LOG2)
        return replace(runs, owner=owner, value=np.log2(ratio)), runs.stop - runs.first

    blocks = chunks(len(rows), max(1, _SEG_BLOCK_VALUES // len(view.tiles))) or [slice(0)]
    write_seg(path, names, view.tiles, (ratios(rows[block]) for block in blocks), view.threads)


def _write_medicc2(
    view: ResultView, path: Path, names: list[str], copies: Array, copy_a: Array | None, rows: Array
) -> None:
    """MEDICC2 starts from two copies of everything, so it gets neither Y nor a man's X."""
    tiles = view.tiles
    paired = np.logical_and.reduceat(view.result.normal_profile == 2, tiles.chrom_edges[:-1])
    kept = np.repeat(paired, np.diff(tiles.chrom_edges)) & ~tiles.on_chrom("Y")
    shown = np.ix_(rows, kept)
    on_a = None if copy_a is None else copy_a[shown]
    write_medicc2(path, [names[row] for row in rows], tiles.take(kept), copies[shown], on_a)


def _spread_over_clones(view: ResultView, most: int) -> Array:
    """The cells that passed; of more than `most`, that many at even steps down the heatmap."""
    cells = np.concatenate([band.cells for band in view.bands])
    cells = cells[view.result.passed[cells]]
    return np.sort(cells if len(cells) <= most else cells[np.arange(most) * len(cells) // most])


def _write_anndata(view: ResultView, path: Path) -> None:
    result, bins = view.result, view.result.bins
    obs = {
        "status": result.status,
        "reads": result.reads,
        "noise": result.noise,
        "ploidy": result.ploidy,
        "clone": view.clone_names,
        "is_normal": result.is_normal,
        "sex_chromosomes": result.sex_chromosomes,
        "changed_share": result.changed_share,
    }
    own_labels = label_columns(result, view.info)
    obs |= {title.replace("/", "_"): values for title, values in own_labels.items()}  # / nests in HDF5
    tracks = {name: values for name in ("gc", "mappability") if (values := getattr(bins, name)) is not None}
    var = {"chr": bins.chrom, "start": bins.start + 1, "end": bins.end, "used": result.used, **tracks}
    var |= {} if bins.usable is None else {"use": bins.usable}  # so that the file is the same input as the counts were
    labels = [f"{chrom}:{start}-{end}" for chrom, start, end in zip(bins.chrom, var["start"], bins.end, strict=True)]
    layers = {
        "copy": lambda cells: (result.corrected(cells).view(np.uint32) & _TEN_BIT_MANTISSA).view(np.float32),
        "state": result.copy_number.__getitem__,
    }
    if (copy_a := result.copy_a) is not None:
        var["informed"] = view.informed
        layers["copy_a"] = copy_a.__getitem__
        layers["copy_b"] = lambda cells: np.where(
            copy_a[cells] < 0, copy_a[cells], result.copy_number[cells] - copy_a[cells]
        )
    write_h5ad(path, (result.cells, obs), (labels, var), result.matrix.counts.__getitem__, layers, view.threads)
