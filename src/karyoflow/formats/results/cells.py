"""The tables of a `cells` result."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from karyoflow.cells.result import LOW_READS, CellResult
from karyoflow.formats.output import Columns, write_table, write_table_blocks
from karyoflow.formats.results.clones import write_clones
from karyoflow.formats.results.segments import close_gaps, segment_bounds
from karyoflow.model import Array, Bins, Segments
from karyoflow.numerics.parallel import chunks

_BLOCK_CELLS = 500


def _segment_blocks(
    identity: Columns, totals: Array, copy_a: Array | None, bins: Bins, wanted: Array
) -> Iterator[Columns]:
    """The runs in which neither `totals` nor `copy_a`, both (owners, bins), changes, for the `wanted` owners."""
    names, closed = {title: np.array(own, dtype=object) for title, own in identity.items()}, close_gaps(bins)
    rows = np.flatnonzero(wanted)
    for block in (rows[part] for part in chunks(len(rows), _BLOCK_CELLS)):
        states = totals[block] if copy_a is None else (totals[block].astype(np.int32) << 16) + copy_a[block]
        segments = Segments.from_profiles(states, bins)
        owner = block[segments.owner]
        columns = {title: own[owner] for title, own in names.items()}
        columns["chrom"], columns["start"], columns["end"] = segment_bounds(closed, segments)
        columns["copy_number"] = totals[owner, segments.first]
        if copy_a is not None:
            columns["copy_a"] = copy_a[owner, segments.first]
            columns["copy_b"] = columns["copy_number"] - columns["copy_a"]
        yield columns


def cell_columns(result: CellResult) -> Columns:
    return {
        "status": result.status,
        "reads": result.reads,
        "ploidy": result.ploidy,
        "clone": np.array([*result.clones.names, ""], dtype=object)[result.clones.of_cell],
        "is_normal": result.is_normal,
        "clone_probability": result.clone_probability,
        "ploidy_runner_up": result.ploidy_runner_up,
        "ploidy_confidence": result.ploidy_confidence,
        "ploidy_basis": result.ploidy_basis,
        "noise": result.noise,
        "sex_chromosomes": result.sex_chromosomes,
        "changed_share": result.changed_share,
    }


def write_cell_tables(
    result: CellResult, folder: Path, identity: Columns | None = None, labels: Columns | None = None, threads: int = 1
) -> None:
    """Write cells.tsv, segments.tsv, clones.tsv, clone_segments.tsv and tree.nwk.

    `identity` has the columns that name a cell, in place of `cell`. `labels` are added to cells.tsv.
    """
    bins, clones = result.bins, result.clones
    identity = identity or {"cell": result.cells}
    write_table(folder / "cells.tsv", {**identity, **cell_columns(result), **(labels or {})})
    called = result.status != LOW_READS
    by_cell = _segment_blocks(identity, result.copy_number, result.copy_a, bins, called)
    write_table_blocks(folder / "segments.tsv", by_cell, threads=threads)
    every = np.ones(len(clones.names), dtype=bool)
    by_clone = _segment_blocks({"clone": clones.names}, result.clone_profiles, result.clone_copy_a, bins, every)
    write_table_blocks(folder / "clone_segments.tsv", by_clone)
    write_clones(folder, clones, {"ploidy": result.clone_mean_copies})
