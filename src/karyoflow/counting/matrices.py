"""One sample from the count matrices that the user gave."""

from __future__ import annotations

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np

from karyoflow.counting.bin_size import coarsen
from karyoflow.counting.cell_names import distinct_names
from karyoflow.errors import InputError
from karyoflow.formats.counts import check_size, read_counts
from karyoflow.formats.intervals import one_spelling
from karyoflow.formats.layouts.coordinates import is_ginkgo_bin_file
from karyoflow.model import Array, Bins, CountMatrix, chrom_key, genome_order

log = logging.getLogger(__name__)

_ANNOTATIONS = ("gc", "mappability", "usable")


def read_sample(
    paths: list[Path], labels: list[str], bin_size_bp: int | None, layout: str = "auto", threads: int = 1
) -> CountMatrix:
    """Files with the same bins add cells; files with the same cells, on other chromosomes, add bins."""
    bin_file = next(filter(is_ginkgo_bin_file, [paths[0], paths[-1]] * (len(paths) > 1)), None)
    labels = [label for label, path in zip(labels, paths, strict=True) if path != bin_file]
    paths = [path for path in paths if path != bin_file]
    parts = [read_counts(path, bin_size_bp, layout, bin_file, threads) for path in paths]
    chroms = [chrom_key(chrom) for part in parts for chrom in part.bins.chrom_rows]
    if len(parts) == 1:
        matrix = parts[0]
    elif len(set(chroms)) == len(chroms) and all(part.cells == parts[0].cells for part in parts):
        matrix = _add_bins(parts)
    else:
        matrix = _add_cells(parts, paths, labels)
    width_bp = int(np.median(matrix.bins.width_bp))
    if bin_size_bp and bin_size_bp >= 1.5 * width_bp:
        log.info("Adding up the matrix's bins of %d bp into bins of %d bp.", width_bp, bin_size_bp)
        return coarsen(matrix, bin_size_bp)
    if bin_size_bp and abs(bin_size_bp - width_bp) > 0.1 * width_bp:
        message = "The matrix keeps its bins of %s bp, which cannot be made into bins of %s bp."
        log.warning(message, f"{width_bp:,}", f"{bin_size_bp:,}")
    return matrix


def _add_bins(parts: list[CountMatrix]) -> CountMatrix:
    def joined(name: str) -> Array | None:
        columns = [getattr(part.bins, name) for part in parts]
        return None if any(column is None for column in columns) else np.concatenate(columns)

    bins = Bins(**{name: joined(name) for name in ("chrom", "start", "end", *_ANNOTATIONS)})  # type: ignore[arg-type]
    order = genome_order(bins.chrom, bins.start, bins.end)
    return CountMatrix(bins.take(order), parts[0].cells, np.hstack([part.counts for part in parts]).take(order, axis=1))


def _add_cells(parts: list[CountMatrix], paths: list[Path], labels: list[str]) -> CountMatrix:
    bins = parts[0].bins
    for part, path in zip(parts[1:], paths[1:], strict=True):
        if difference := _first_difference(parts[0].bins, part.bins):
            raise InputError(
                f"{paths[0]} and {path} have different bins: {difference}. Count them with one genome and bin size, "
                "or make them separate samples."
            )
        bins = replace(bins, **{name: getattr(part.bins, name) for name in _ANNOTATIONS if getattr(bins, name) is None})
        if part.bins.usable is not None:
            bins = replace(bins, usable=part.bins.usable & bins.usable)
    cells = distinct_names([(label, part.cells) for label, part in zip(labels, parts, strict=True)])
    check_size(len(cells), len(bins), "The sample")
    return CountMatrix(bins, cells, np.vstack([part.counts for part in parts]))


def _first_difference(first: Bins, second: Bins) -> str:
    size = min(len(first), len(second))
    chrom = one_spelling(np.r_[first.chrom[:size], second.chrom[:size]])
    differ = (chrom[:size] != chrom[size:]) | (first.start[:size] != second.start[:size])
    differ |= first.end[:size] != second.end[:size]
    if differ.any():
        row = int(np.argmax(differ))
        return " against ".join(f"{bins.chrom[row]}:{bins.start[row]}-{bins.end[row]}" for bins in (first, second))
    return "" if len(first) == len(second) else f"{len(first):,} against {len(second):,}"
