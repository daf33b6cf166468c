"""Results in the forms that other tools load: SEG, MEDICC2 input and MultiQC content."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from xopen import xopen

from karyoflow.formats.output import Columns, spell_text, write_table_blocks
from karyoflow.formats.results.segments import segment_bounds
from karyoflow.model import Array, Bins, Segments

MEDICC2_MAX_COPIES = 8


def write_seg(
    path: Path, names: Sequence[str], bins: Bins, blocks: Iterable[tuple[Segments, Array]], threads: int = 1
) -> None:
    """Segments of log2 ratios, 1-based and inclusive, as IGV, GISTIC2 and CNVkit read them.

    They come in one or more `blocks`, each with its segments' numbers of markers.
    """
    owners = np.array(names, dtype=object)
    write_table_blocks(path, (_seg_columns(owners, bins, *block) for block in blocks), threads=threads)


def _seg_columns(names: Array, bins: Bins, segments: Segments, markers: Array) -> Columns:
    chrom, start, end = segment_bounds(bins, segments)
    kept = (end > start) & np.isfinite(segments.value)
    columns = {
        "ID": names[segments.owner],
        "chrom": chrom,
        "loc.start": start + 1,
        "loc.end": end,
        "num.mark": markers,
        "seg.mean": segments.value,
    }
    return {name: column[kept] for name, column in columns.items()}


def write_medicc2(path: Path, names: Sequence[str], bins: Bins, totals: Array, copy_a: Array | None = None) -> None:
    """Copy numbers (names, bins) on the segments that all share; with `copy_a`, those of each haplotype too."""
    most, states = MEDICC2_MAX_COPIES, range(MEDICC2_MAX_COPIES + 1)
    if copy_a is None:
        titles, codes, spellings = "cn", np.minimum(totals, most), [str(total) for total in states]
    else:
        titles, codes = "cn\tcn_a\tcn_b", np.minimum(copy_a, most) * len(states) + np.minimum(totals - copy_a, most)
        spellings = [f"{min(a + b, most)}\t{a}\t{b}" for a in states for b in states]
    edges = np.union1d(np.flatnonzero((codes[:, 1:] != codes[:, :-1]).any(axis=0)) + 1, bins.chrom_edges)
    first, last = edges[:-1], edges[1:] - 1
    bounds = zip(map(spell_text, bins.chrom[first]), bins.start[first], bins.end[last], strict=True)
    places = [f"\t{chrom}\t{start}\t{end}\t".encode() for chrom, start, end in bounds]
    # The file has a line for every sample and segment, so each possible line ending is spelt once.
    endings = np.add.outer(np.array(places, object), np.array([f"{text}\n".encode() for text in spellings], object))
    segment = np.arange(len(first))
    with xopen(path, "wb", threads=0) as stream:
        stream.write(f"sample_id\tchrom\tstart\tend\t{titles}\n".encode())
        for name, profile in zip(names, codes[:, first], strict=True):
            stream.write(spell_text(name).encode().join([b"", *endings[segment, profile].tolist()]))


def write_multiqc(
    folder: Path, analysis: str, rows: Mapping[str, Mapping[str, Any]], titles: Mapping[str, str]
) -> None:
    """One table row for each sample, with the columns in `titles`. MultiQC merges the files of one analysis."""
    name = f"karyoflow_{analysis}"
    data = {
        sample: {key: row[key] for key in titles if row[key] is not None and row[key] == row[key]}
        for sample, row in rows.items()
    }
    decimal = {key for row in data.values() for key, value in row.items() if isinstance(value, float)}
    content = {
        "id": name,
        "section_name": f"karyoflow {analysis}",
        "plot_type": "table",
        "pconfig": {"id": f"{name}_table", "title": f"karyoflow: {analysis}"},
        "headers": {
            key: {"title": title, "format": "{:,.3f}" if key in decimal else "{:,.0f}"} for key, title in titles.items()
        },
        "data": data,
    }
    folder.mkdir(exist_ok=True)
    (folder / f"{name}_mqc.json").write_text(json.dumps(content, indent=1) + "\n", encoding="utf-8")


def read_multiqc(path: Path) -> dict[str, dict[str, Any]]:
    """What `write_multiqc` wrote: each sample's values by their titles, with None for those that it lacks."""
    content = json.loads(path.read_text(encoding="utf-8"))
    titles = {key: header["title"] for key, header in content["headers"].items()}
    return {sample: {titles[key]: row.get(key) for key in titles} for sample, row in content["data"].items()}
