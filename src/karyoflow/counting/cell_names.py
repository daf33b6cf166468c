"""Which cell each counted read belongs to: by file, by barcode list, by read group or by read count."""

from __future__ import annotations

import logging
import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from karyoflow.counting.tally import Tally
from karyoflow.errors import InputError
from karyoflow.formats.barcodes import read_barcodes
from karyoflow.formats.layouts.names import is_annotation
from karyoflow.model import Array, natural_order

log = logging.getLogger(__name__)

_CELL_SHARE = 0.1  # of a typical cell's reads; empty droplets have far fewer
_GEM_WELL = re.compile(r"[-.]\d+$")  # Cell Ranger's suffix; R turns its dash into a dot
MOST_LANES = 8  # one library in more read groups than this may well be several cells
_MOST_LIBRARIES = 3  # that one cell's file has, among other cells' files
# Some kits have so few UMIs that they repeat as barcodes do. Many files, each too small for a library, are cells.
_MOST_POOLED_FILES, _FEWEST_POOLED_READS = 8, 20_000_000
_BARCODE_TAGS = ("CR", "XC", "BX")  # raw 10x, Drop-seq and linked-read barcodes


@dataclass(frozen=True)
class Source:
    """One input file, with the tallies of its parts."""

    label: str  # unique in the sample
    cell: str  # as the samplesheet names it, or ""
    barcodes: Path | None
    tallies: list[Tally]

    @cached_property
    def totals(self) -> Counter[str]:
        """The reads of each value of the tag, and under "" those without it."""
        totals: Counter[str] = Counter()
        for tally in self.tallies:
            for name, reads in zip(tally.names, tally.totals, strict=True):
                totals[name] += reads
        return totals

    @property
    def values(self) -> list[str]:
        return [value for value in self.totals if value]


@dataclass(frozen=True)
class _Library:
    """Files that share their cells' names."""

    label: str
    cells: list[str]
    cell_of: dict[str, dict[str, str]]  # by file label, then by value of the tag


def assign_cells(sources: list[Source], tag: str, min_reads: int | None) -> tuple[list[str], list[dict[str, int]]]:
    """The sample's cells, and for each file the cell of each value of its tag. `tag` is as the user gave it."""
    libraries = []
    for barcodes in dict.fromkeys(source.barcodes for source in sources if source.barcodes):
        libraries.append(_listed(barcodes, [source for source in sources if source.barcodes == barcodes]))
    if named := [source for source in sources if source.cell]:
        cell_of = {source.label: dict.fromkeys(source.totals, source.cell) for source in named}
        libraries.append(_Library("", list(dict.fromkeys(source.cell for source in named)), cell_of))
    unlisted = [source for source in sources if not source.cell and not source.barcodes]
    libraries += [_unlisted(source, tag, min_reads, len(sources)) for source in unlisted]
    place = {source.label: rank for rank, source in enumerate(sources)}
    libraries.sort(key=lambda library: min(map(place.__getitem__, library.cell_of)))
    row_of: dict[str, dict[str, int]] = {}
    first = 0
    for library in libraries:
        rows = {cell: first + rank for rank, cell in enumerate(library.cells)}
        first += len(rows)
        for label, cells in library.cell_of.items():
            row_of[label] = {value: rows[cell] for value, cell in cells.items()}
    groups = [(library.label, library.cells) for library in libraries]
    remedy = "To add up files of one library, give them one barcode list."
    return distinct_names(groups, remedy), [row_of[source.label] for source in sources]


def distinct_names(groups: list[tuple[str, list[str]]], remedy: str = "") -> list[str]:
    """The cells of several labelled files. A name that files share is led by the label, so they stay apart."""
    times = Counter(cell for _, cells in groups for cell in cells)
    if shared := [cell for cell, count in times.items() if count > 1]:
        message = "%d cell names, such as %s, are in several files. They are kept apart as FILE_NAME. %s"
        log.warning(message, len(shared), shared[0], remedy)
    names: dict[str, None] = {}
    for label, cells in groups:
        for cell in cells:
            wanted = f"{label}_{cell}" if times[cell] > 1 and label else cell
            name = f"cell_{wanted}" if is_annotation(wanted) else wanted
            while name in names or (name != cell and name in times):
                name += "_"
            if name != wanted:
                log.warning("Cell %s is called %s, since its name is taken or describes bins.", wanted, name)
            names[name] = None
    return list(names)


def match_names(names: list[str], cells: list[str]) -> list[int]:
    """The place in `cells` of each name, or -1: as it stands, or with a suffix such as -1 on one side only."""
    place = {cell: row for row, cell in enumerate(cells)}
    times = Counter(_GEM_WELL.sub("", name) for name in names), Counter(_GEM_WELL.sub("", cell) for cell in cells)
    by_stem = {_GEM_WELL.sub("", cell): row for row, cell in enumerate(cells)}

    def find(name: str) -> int:
        for spelling in (name, name.replace("-", "."), f"cell_{name}" if is_annotation(name) else name):
            if spelling in place:
                return place[spelling]
        stem = _GEM_WELL.sub("", name)
        unique = times[0][stem] == times[1][stem] == 1
        return by_stem[stem] if unique and stem in (name, cells[by_stem[stem]]) else -1

    return list(map(find, names))


def typical_reads(totals: Array) -> float:
    """The reads of a typical cell, among barcodes of which nearly all may be empty and a few may be clumps."""

    def weighted_quantile(reads: Array, share: float) -> float:
        running = np.cumsum(reads)
        return float(reads[np.searchsorted(running, share * running[-1])])

    ranked = np.sort(totals)
    # The median read's barcode is a cell unless background holds most reads; then look higher, past the clumps.
    return max(weighted_quantile(ranked, 0.5), weighted_quantile(np.minimum(ranked, ranked[-3:][0]), 0.8))


def is_cell(totals: Array) -> Array:
    return totals >= _CELL_SHARE * typical_reads(totals)


def _unlisted(source: Source, asked_tag: str, min_reads: int | None, files: int) -> _Library:
    tally, alone = source.tallies[0], files == 1
    if asked_tag not in ("auto", "none") and not source.values and source.totals[""]:
        what = "a barcode in its name" if asked_tag == "name" else f"the tag {asked_tag}"
        raise InputError(f"No read of {source.label} has {what}. {_tags_seen(source)}")
    if tally.tag == "name" and asked_tag == "auto":
        cell_of = _barcodes_in_names(source, min_reads, files)
    elif tally.tag == "RG":
        cell_of = _read_groups(source, literally=asked_tag == "RG", alone=alone)
    elif len(source.values) > 1 or (source.values and (alone or asked_tag != "auto")):
        cell_of = {value: value for value in _find_cells(source, min_reads)}
    else:
        cell_of = {}
    if not cell_of:
        if alone and asked_tag == "auto" and not tally.tag_examples.keys().isdisjoint(_BARCODE_TAGS):
            log.warning("%s has no CB tags, so it is taken for one cell. %s", source.label, _tags_seen(source))
        elif alone and tally.tag != "name" and tally.name_example:
            message = "%s is taken for one cell. If its reads' names (%s) hold barcodes, use --cell-tag name."
            log.warning(message, source.label, tally.name_example)
        return _Library("", [source.label], {source.label: dict.fromkeys(source.totals, source.label)})
    return _Library(source.label, list(dict.fromkeys(cell_of.values())), {source.label: cell_of})


def _barcodes_in_names(source: Source, min_reads: int | None, files: int) -> dict[str, str]:
    """The cell of each barcode; nothing if there is just one, which is a sample's index."""
    cells = _find_cells(source, min_reads) if len(source.values) > 1 else []
    if len(cells) <= 1:
        return {}
    if files > _MOST_POOLED_FILES and sum(source.totals[cell] for cell in cells) < _FEWEST_POOLED_READS:
        log.warning("Each file is taken for a cell. If the bases in reads' names are barcodes, use --cell-tag name.")
        return {}
    message = "Cells are told apart by the barcodes in their reads' names. If those are UMIs, use --cell-tag none."
    log.warning(message)
    return {cell: cell for cell in cells}


def _find_cells(source: Source, min_reads: int | None) -> list[str]:
    totals = np.array([source.totals[value] for value in source.values])
    kept = totals >= min_reads if min_reads else is_cell(totals)
    if not kept.any():
        raise InputError(
            f"No barcode of {source.label} has {min_reads:,} reads; the most is {totals.max():,}. "
            "Lower --min-barcode-reads."
        )
    message = "%s: with no barcode list, the %d of %d barcodes that have %d reads or more are cells."
    log.info(message, source.label, kept.sum(), len(totals), totals[kept].min())
    return sorted(np.array(source.values, dtype=object)[kept])


def _read_groups(source: Source, literally: bool, alone: bool) -> dict[str, str]:
    """The cell of each read group; nothing if they are all of one cell."""
    declared = source.tallies[0].read_groups
    groups = declared if literally or not declared.keys().isdisjoint(source.values) or not source.values else {}
    groups = groups | {name: ["", ""] for name in sorted(source.values, key=natural_order) if name not in declared}
    libraries: dict[tuple[str, ...], list[str]] = {}
    for name, fields in groups.items():
        libraries.setdefault(tuple(fields) if any(fields) else ("", "", name), []).append(name)
    samples = Counter(key[0] for key in libraries)
    if literally:
        return {name: name for name in groups}
    if alone and len(libraries) == 1 and len(groups) > MOST_LANES:
        message = "Each of the %d read groups of %s is taken for a cell. If they are lanes of one, use --cell-tag none."
        log.warning(message, len(groups), source.label)
        return {name: name for name in groups}
    if len(libraries) <= (1 if alone else _MOST_LIBRARIES) and len(samples) <= 1:
        if len(groups) > (1 if alone else MOST_LANES):
            log.warning("A file's read groups are taken for lanes of one cell. If each is a cell, use --cell-tag RG.")
        return {}
    log.info("%s: its read groups make %d cells.", source.label, len(libraries))
    shared = {key: key[0] if samples[key[0]] == 1 and key[0] else "_".join(filter(None, key)) for key in libraries}
    return {name: names[0] if len(names) == 1 else shared[key] for key, names in libraries.items() for name in names}


def _listed(path: Path, sources: list[Source]) -> _Library:
    cells = read_barcodes(path)
    cell_of = {source.label: _match(cells, source, path) for source in sources}
    unmatched = [source for source in sources if source.totals.total() and not cell_of[source.label]]
    if unmatched and not any(cell_of.values()):
        raise InputError(
            f"No read of {unmatched[0].label} belongs to a cell in {path}, which starts with {', '.join(cells[:3])}. "
            f"{_tags_seen(unmatched[0])} Or give this file's own list."
        )
    if unmatched:
        log.warning("%d files, such as %s, have no read of a listed cell.", len(unmatched), unmatched[0].label)
    reads = sum(source.totals.total() for source in sources)
    matched = Counter[str]()
    for source in sources:
        for value, cell in cell_of[source.label].items():
            matched[cell] += source.totals[value]
    found, share = len(+matched), matched.total() / max(reads, 1)
    message = (
        f"{found:,} of the {len(cells):,} cells in {path.name} have reads; they hold {share:.0%} of those counted."
    )
    log.log(logging.WARNING if 2 * found < len(cells) else logging.INFO, "%s", message)
    return _Library(sources[0].label, cells, cell_of)


def _match(cells: list[str], source: Source, path: Path) -> dict[str, str]:
    """The listed cell of each value of a file's tag: as it stands, or with a suffix such as -1 on one side only."""
    listed, groups = set(cells), source.tallies[0].read_groups
    bare = Counter(_GEM_WELL.sub("", cell) for cell in cells)
    suffixed = {stem: cell for cell in cells if bare[stem := _GEM_WELL.sub("", cell)] == 1}
    cell_of: dict[str, str] = {}
    wells: dict[str, str] = {}
    for value in source.values:
        stem, spellings = _GEM_WELL.sub("", value), (value, *groups.get(value, ()), value.replace("-", "."))
        if cell := next((name for name in spellings if name in listed), None):
            cell_of[value] = cell
        elif value in suffixed and suffixed[value] not in source.totals:
            cell_of[value] = suffixed[value]
        elif stem in listed and stem not in source.totals:
            if wells.setdefault(stem, value) != value:
                raise InputError(
                    f"{stem} in {path} could be {wells[stem]} or {value} in {source.label}. "
                    "Add the suffixes to the list."
                )
            cell_of[value] = stem
    return cell_of


def _tags_seen(source: Source) -> str:
    examples = source.tallies[0].tag_examples
    seen = ", ".join(f"{tag} ({value[:40]})" for tag, value in sorted(examples.items())) or "none"
    return f"Text tags on its first reads: {seen}. Name the cells' tag with --cell-tag."
