"""What the scripts of the report of `cells` read.

A cell's calls are stored as its differences from a clone. Where even those, or its reads, would not fit in the page
for every cell, the page has them for as many cells as fit.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from karyoflow.cells.result import LOW_READS
from karyoflow.cells.tree.cell_tree import own_changes
from karyoflow.model import Array
from karyoflow.report.cells import charts
from karyoflow.report.cells.branches import KIND_NAMES
from karyoflow.report.cells.evidence import doubtful, evidence
from karyoflow.report.cells.haplotypes import Fractions
from karyoflow.report.cells.strips import as_numbers
from karyoflow.report.cells.trees import Layout, cell_layout, clone_layout
from karyoflow.report.cells.view import ResultView, top_copies
from karyoflow.report.common.colours import COPY_NUMBER, COPY_NUMBER_LINES, HAPLOTYPE_KEY
from karyoflow.report.common.genome import Genome, Windows
from karyoflow.report.common.page import Payload, Scale, column
from karyoflow.report.common.places import position, some_genes
from karyoflow.report.common.svg import PIXELS_PER_POINT
from karyoflow.report.common.tree import Band, band_edges

_COPIES = Scale(0, 60)
_HEATMAP_HEIGHT = 250
_LATENT_SHOWN = 6
_CLONE_POINTS = 600_000  # over all clones
_MOST_CHANGES = 1_200_000  # over all cells: about 6 MB
_FEWEST_POINTS = 300  # of a cell's reads: with fewer, a chromosome arm cannot be judged
_ALWAYS_KEPT_OF_A_BAND, _FAVOURED_IN_DOUBT = 50, 2_000
_MOST_LABEL_VALUES = 1_000_000  # the table shows the user's labels until they add up to this many
_NOT_CALLED, _NOT_KEPT = -1, -2


@dataclass(frozen=True)
class Shown:
    """What the page says about its own contents."""

    heatmap_height: float
    pooled: int  # bins in each dot
    with_calls: int  # cells
    with_reads: int
    latent: int  # dimensions


def fill_payload(payload: Payload, view: ResultView, fractions: Mapping[int, Fractions]) -> Shown:
    bands = view.bands + view.set_aside
    edges = band_edges(bands, _HEATMAP_HEIGHT) * PIXELS_PER_POINT
    priority, always = _priority(view, bands)
    _add_genome(payload, view)
    kept = _add_calls(payload, view, priority, always)
    payload.add("heatmap", _heatmap(view, bands, edges, kept))
    for place, strip in enumerate(view.strips):
        payload.add(f"strip.{place}", strip.codes)
    payload.add("page", _page(view, kept))
    payload.add("evidence", evidence(view))
    latent = _add_clone_tracks(payload, view, fractions)
    pooled, with_reads = _add_reads(payload, view, priority[kept[priority]])
    return Shown(edges[-1], pooled, int(kept.sum()), with_reads, latent)


def _priority(view: ResultView, bands: Sequence[Band]) -> tuple[Array, int]:
    """The cells, in the order in which they get room, and how many of them must.

    Those are some of each band. Then come some of the cells in doubt, and then the rest at random.
    """
    result = view.result
    rank = np.random.default_rng(0).random(len(result.cells))
    rank[_spread(np.flatnonzero(doubtful(result) & (result.status != LOW_READS)), _FAVOURED_IN_DOUBT)] = -1
    for band in bands:
        rank[_spread(band.cells, _ALWAYS_KEPT_OF_A_BAND)] = -2
    return np.argsort(rank, kind="stable"), int((rank == -2).sum())


def _spread(cells: Array, most: int) -> Array:
    return cells[:: max(-(-len(cells) // most), 1)]


def _add_genome(payload: Payload, view: ResultView) -> None:
    """The bins, the stretches that are masked or that the input leaves out, and the places that have names."""
    result, genome, genes = view.result, view.genome, view.places.genes
    payload.add_genome(genome)
    payload.add("bins.start", genome.start)
    payload.add("bins.end", genome.end)
    read_until = np.where(result.used, Genome(result.bins).end, genome.start)
    firsts = result.bins.chrom_edges[:-1]  # a chromosome's first bin may lie far from its start
    start, end = np.insert(read_until, firsts, genome.edges[:-1]), np.insert(genome.end, firsts, genome.start[firsts])
    payload.add_masked(start, end)
    payload.add("places", view.places.for_page())
    payload.add("geneRows", np.empty(0, np.int32) if genes is None else view.gene_rows(genes).astype(np.int32))


def _add_calls(payload: Payload, view: ResultView, priority: Array, always: int) -> Array:
    """The clones' calls, and the cells' differences from them. Returns the mask of the cells that there is room for."""
    result, cells = view.result, len(view.result.cells)
    layers = {"total": (result.clone_profiles, view.own_changes)}
    if result.copy_a is not None and result.clone_copy_a is not None:
        changes = own_changes(result.copy_a, result.clone_copy_a, view.nearest_clone, result.bins)
        payload.add("informed", view.informed.astype(np.uint8))
        layers["a"] = result.clone_copy_a, changes
    called = result.status != LOW_READS
    cost = called * sum(np.bincount(changes.owner, minlength=cells) for _, changes in layers.values())
    kept = np.zeros(cells, bool)
    kept[priority] = np.cumsum(cost[priority]) <= _MOST_CHANGES
    kept[priority[:always]] = True
    for name, (profiles, changes) in layers.items():
        wanted = (kept & called)[changes.owner]
        payload.add(f"{name}.clones", profiles.astype(np.int16))
        payload.add(f"{name}.counts", np.bincount(changes.owner[wanted], minlength=cells).astype(np.uint32))
        payload.add(f"{name}.first", changes.first[wanted].astype(np.min_scalar_type(len(result.bins))))
        payload.add(f"{name}.stop", changes.stop[wanted].astype(np.min_scalar_type(len(result.bins))))
        payload.add(f"{name}.change", changes.value[wanted].astype(np.int16))
    reference = np.where(called, np.where(kept, view.nearest_clone, _NOT_KEPT), _NOT_CALLED)
    payload.add("reference", reference.astype(np.int16))
    return kept | ~called


def _heatmap(view: ResultView, bands: Sequence[Band], edges: Array, kept: Array) -> dict[str, Any]:
    return {
        "bands": [
            {"label": band.label, "colour": band.colour, "cells": band.cells[kept[band.cells]].tolist()}
            for band in bands
        ],
        "edges": edges.tolist(),
        "trees": {"clones": _tree(clone_layout(view, bands, edges)), "cells": _tree(cell_layout(view, bands, edges))},
        "strips": [{"title": strip.title, "palette": strip.palette} for strip in view.strips],
    }


def _tree(layout: Layout) -> dict[str, Any]:
    heights = [None if np.isnan(y) else round(y, 2) for y in layout.y.tolist()]
    return {"parent": layout.parent.tolist(), "depth": layout.depth.tolist(), "y": heights}


def _page(view: ResultView, kept: Array) -> dict[str, Any]:
    result = view.result
    largest = max(view.bands, key=lambda band: (band.clone in view.tumour_clones, len(band.cells)))
    typical = largest.cells[kept[largest.cells]]
    clones = zip(result.clones.names, view.colours, result.clones.sizes.tolist(), result.clone_mean_copies, strict=True)
    return {
        "firstCell": int(typical[len(typical) // 2]) if len(typical) else 0,
        "colours": COPY_NUMBER,
        "lineColours": COPY_NUMBER_LINES,
        "haplotypeColours": list(HAPLOTYPE_KEY.values()),
        "clones": [
            {"name": name, "colour": colour, "cells": cells, "ploidy": ploidy, "top": int(top_copies(ploidy))}
            for name, colour, cells, ploidy in clones
        ],
        "cloneOrder": [band.clone for band in view.bands if band.clone >= 0],
        "cellTops": top_copies(result.ploidy).tolist(),
        "columns": _cell_columns(view),
        "events": _event_columns(view),
    }


def _cell_columns(view: ResultView) -> list[dict[str, Any]]:
    result, info = view.result, view.info
    labels = list(info.labels.items())[: _MOST_LABEL_VALUES // len(result.cells)]
    return [
        column("Cell", result.cells),
        *([column("Sample", info.sample)] if any(info.samples) else []),
        column("Status", result.status),
        column("Clone", view.clone_names),
        column("Reads", result.reads, 0),
        column("Ploidy", result.ploidy, 2, "Mean copy number of the autosomes"),
        column("Changed %", 100 * result.changed_share, 1, "Share of the autosomes that differs from a normal cell's"),
        *([column("Sex chromosomes", result.sex_chromosomes)] if any(result.sex_chromosomes) else []),
        column("Noise", result.noise, 3, "Variation between bins, beyond that of counting"),
        column("Clone probability", result.clone_probability, 2),
        *(
            column(title, values) | {"label": True, "measured": as_numbers(values) is not None}
            for title, values in labels
        ),
    ]


def _event_columns(view: ResultView) -> list[dict[str, Any]]:
    """The rows of events.tsv, but for those that only double."""
    events = [event for event in view.events if event.kind in KIND_NAMES]
    spans = [view.span(event.first, event.stop) for event in events]
    genes = [view.places.genes_in(*span) for span in spans]
    return [
        column("Position", [position(*span) for span in spans]),
        column("Clone", [view.result.clones.names[event.clone] for event in events]),
        column("Kind", [KIND_NAMES[event.kind][0] for event in events]),
        column("Bands", [view.places.bands_of(*span) for span in spans]),
        column("Mb", [(end - start) / 1e6 for _, start, end in spans], 1),
        column("Change", [event.change for event in events], 0, "Copies, less the parent's"),
        column("Copies", [event.copies for event in events], 0, "In the median bin"),
        column("Genes", [some_genes(names) for names in genes], hint="events.tsv has them all"),
    ]


def _add_clone_tracks(payload: Payload, view: ResultView, fractions: Mapping[int, Fractions]) -> int:
    """Clones' reads and allele fractions, and the latent sequence. Returns how many of its dimensions are shown."""
    result, genome = view.result, Genome(view.result.bins)
    windows = Windows(genome, _CLONE_POINTS // (len(result.clones.names) + _LATENT_SHOWN + 8))
    payload.add_points("clones", windows.middle, _COPIES.encode(windows.pool(view.clone_reads)), _COPIES.levels)
    unit = Scale(0, 1)
    for clone, own in fractions.items():
        payload.add_points(f"fractions.{clone}", own.x, unit.encode(own.y), unit.levels)
    latent = charts.strongest_dimensions(result.latent, _LATENT_SHOWN)
    payload.add_points("latent", windows.middle, unit.encode(windows.pool(latent)), unit.levels)
    payload.add("breakpoints", genome.start[result.breakpoints].astype(np.float32))
    return len(latent)


def _add_reads(payload: Payload, view: ResultView, priority: Array) -> tuple[int, int]:
    """Cells' reads, in the room that is left. Returns the bins in each dot, and the number of cells."""
    result = view.result
    windows = Windows(Genome(result.bins), max(payload.room_for(len(priority)), _FEWEST_POINTS))
    slack = len(result.bins.chrom_rows)  # each chromosome ends with a window of its own
    cells = np.sort(priority[: payload.room_bytes // max(len(windows.middle) - slack, 1)])
    codes = np.concatenate(view.over_reads(lambda reads: _COPIES.encode(windows.pool(reads)), cells))
    payload.add("reads.cells", cells.astype(np.uint32))
    payload.add_points("reads", windows.middle, codes, _COPIES.levels)
    return windows.size, len(cells)
