"""Count matrices of single cells: writing ours, and reading any layout of `layouts/`.

Version 1 of counts.tsv.gz is defined by its header: chrom, start, end, then any of gc, mappability and use, then
the cells. A later version may only add columns whose names start with `karyoflow_`, which this reader skips.
"""

from __future__ import annotations

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np

from karyoflow.errors import InputError
from karyoflow.formats.genome import MAX_BINS, is_minor
from karyoflow.formats.intervals import BinColumns
from karyoflow.formats.layouts.choose import open_source
from karyoflow.formats.layouts.screen import refuse_copy_numbers, screen_columns
from karyoflow.formats.layouts.source import Columns, Request, Source
from karyoflow.formats.left_out import note_left_out
from karyoflow.formats.output import write_matrix
from karyoflow.model import Array, Bins, CountMatrix
from karyoflow.numerics.parallel import chunks

log = logging.getLogger(__name__)

MAX_CELLS = 200_000
MAX_ENTRIES = 2_000_000_000  # cells times bins: 8 GB of counts
DECIMALS = 6  # of gc and mappability in the file
_BLOCK_VALUES = 1_000_000  # the matrix is checked and rearranged in place, this many values at a time


def check_size(cells: int, bins: int, source: str) -> None:
    if cells > MAX_CELLS:
        raise InputError(f"{source} has {cells:,} cells, and the limit is {MAX_CELLS:,}. Split it into samples.")
    if bins > MAX_BINS:
        raise InputError(f"{source} has more than {MAX_BINS:,} bins, which is the limit. Use larger bins.")
    if cells * bins > MAX_ENTRIES:
        raise InputError(
            f"{source} has {cells:,} cells by {bins:,} bins, and the limit is {MAX_ENTRIES:,} counts. "
            "Use larger bins, or split it into samples."
        )


def write_counts(path: Path, matrix: CountMatrix) -> None:
    bins = matrix.bins
    leading = {"chrom": bins.chrom, "start": bins.start, "end": bins.end}
    optional = {"gc": bins.gc, "mappability": bins.mappability, "use": bins.usable}
    leading |= {name: column for name, column in optional.items() if column is not None}
    write_matrix(path, leading, matrix.cells, matrix.counts.T)


def read_counts(
    path: Path | str,
    bin_size_bp: int | None = None,
    layout: str = "auto",
    bin_file: Path | None = None,
    threads: int = 1,
) -> CountMatrix:
    """A count matrix, without its minor contigs.

    `bin_size_bp` serves only a table that has no coordinates, and `bin_file` only Ginkgo's.
    """
    request = Request(True, check_size, MAX_BINS, bin_size_bp, bin_file, threads)
    _, source = open_source(Path(path), request, layout)
    values = source.read_matrix(request)
    found = source.read_bins()
    found = _without_minor_contigs(source, found)
    values = _take(values, np.arange(len(values)), found.order)
    refuse_copy_numbers(source.path, values)
    columns = _pick_cells(source, found, values)
    _refuse_overlaps(source, found)
    values = _take(values, columns, np.arange(len(found.bins)))
    cells = [source.names[column] for column in columns]
    if isinstance(source, Columns) and source.unscreened and not source.table.has_header:
        cells = [f"cell{rank + 1}" for rank in range(len(cells))]
    if values.dtype == np.int32:
        return CountMatrix(found.bins, cells, values)
    bins = _mask_missing(source, found, cells, values)
    return CountMatrix(bins, cells, _as_integers(values))


def _refuse_overlaps(source: Source, found: BinColumns) -> None:
    bins = found.bins
    same_chrom = bins.chrom[1:] == bins.chrom[:-1]
    overlap = np.flatnonzero(same_chrom & ((bins.start[1:] < bins.end[:-1] - 1) | (bins.start[1:] == bins.start[:-1])))
    if len(overlap):
        first, second = map(source.place_of, sorted(found.order[overlap[0] : overlap[0] + 2]))
        raise InputError(
            f"{source.path}: the bins of {first} and {second} overlap. A count matrix has each bin once, and a long "
            "table needs a column named cell. Targets, which may overlap, are for `karyoflow bulk`."
        )


def _without_minor_contigs(source: Source, found: BinColumns) -> BinColumns:
    bins = found.bins
    minor = np.array([is_minor(chrom) for chrom in bins.chrom_rows])
    if minor.all() or not minor.any():
        return found
    first = list(bins.chrom_rows)[int(np.argmax(minor))]
    log.info("%s: left out %d minor contigs, such as %s.", source.path.name, minor.sum(), first)
    kept = np.repeat(~minor, np.diff(bins.chrom_edges))
    return replace(found, bins=bins.take(kept), order=found.order[kept])


def _pieces(values: Array) -> list[slice]:
    return chunks(len(values), max(1, _BLOCK_VALUES // values.shape[1]))


def _take(values: Array, cells: Array, bins: Array) -> Array:
    """`values[cells][:, bins]` for ascending `cells`, in the memory of `values`."""
    if len(cells) == len(values) and np.array_equal(bins, np.arange(values.shape[1])):
        return values
    taken = values.ravel()[: len(cells) * len(bins)].reshape(len(cells), len(bins))
    for piece in _pieces(taken):
        taken[piece] = values[cells[piece]].take(bins, axis=1)
    return taken


def _are_not_counts(values: Array) -> Array:
    """False for missing values."""
    return values < 0 if values.dtype == np.int32 else (values < 0) | (values > np.floor(values)) | (values >= 2**31)


def _count_wrong(values: Array) -> Array:
    """(columns,) how many of the values of each are not counts."""
    wrong = _are_not_counts(values)
    return np.count_nonzero(wrong, axis=1) if wrong.any() else np.zeros(len(values), np.intp)


def _pick_cells(source: Source, found: BinColumns, values: Array) -> Array:
    """The columns that are cells. A few of other numbers, at either side of them, are annotations."""
    wrong = np.concatenate([_count_wrong(values[piece]) for piece in _pieces(values)])
    reasons = screen_columns(source.names, values, found.bins, for_cells=True) if source.unscreened else {}
    other = np.isin(np.arange(len(values)), list(reasons))
    inner = np.flatnonzero(~other & (2 * wrong <= len(found.bins)))
    if source.unscreened and len(inner) and 2 * len(inner) >= np.count_nonzero(~other):
        outer = np.setdiff1d(np.flatnonzero(~other), np.arange(inner[0], inner[-1] + 1))
        reasons |= dict.fromkeys(outer.tolist(), "not counts, as the others are")
    columns = np.setdiff1d(np.arange(len(values)), list(reasons))
    if not len(columns):
        raise InputError(f"{source.path} has no columns of read counts: each holds a position or a width.")
    if len(faulty := columns[wrong[columns] > 0]):
        row = int(np.argmax(_are_not_counts(values[faulty[0]])))
        raise InputError(
            f"{source.path}, {source.place_of(found.order[row])}, column {source.names[faulty[0]]!r}: "
            f"{values[faulty[0], row]:g} is not a read count. Give raw counts, not normalised or negative values, "
            "log ratios or copy numbers."
        )
    note_left_out(source.path, {source.names[place]: reason for place, reason in sorted(reasons.items())}, warn=True)
    return columns


def _mask_missing(source: Source, found: BinColumns, cells: list[str], values: Array) -> Bins:
    """A bin with no value in any cell is masked, and a cell with none in any bin is empty."""
    bins, no_bin = found.bins, np.isnan(np.fmax.reduce(values, axis=0))
    for piece in _pieces(values):
        absent = np.isnan(values[piece])
        stray = absent & ~no_bin & ~absent.all(axis=1, keepdims=True)
        if stray.any():
            cell, row = np.argwhere(stray)[0]
            raise InputError(
                f"{source.path}, {source.place_of(found.order[row])}: cell {cells[piece][cell]!r} has no count, though "
                "other cells have. Write 0 for no reads, or remove the bin; or see whether the file is cut short."
            )
    return replace(bins, usable=~no_bin if bins.usable is None else bins.usable & ~no_bin) if no_bin.any() else bins


def _as_integers(values: Array) -> Array:
    """In the memory of `values`, with 0 for missing ones."""
    counts = values.view(np.int32)
    for piece in _pieces(values):
        counts[piece] = np.fmax(values[piece], 0)
    return counts
