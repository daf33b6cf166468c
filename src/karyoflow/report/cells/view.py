"""What the report, figures and exports of `cells` share, each worked out once."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, TypeVar

import numpy as np

from karyoflow.cells.result import DOUBLET, LOW_READS, NOISY, REPLICATING, CellResult, ploidy_weights
from karyoflow.cells.tree.cell_tree import CellTree, grow_cell_tree, own_changes
from karyoflow.cells.tree.events import Event, Haplotypes, find_events
from karyoflow.formats.cell_info import CellInfo
from karyoflow.formats.results.segments import close_gaps
from karyoflow.formats.tracks.landmarks import Landmarks
from karyoflow.model import Array, Bins, Segments
from karyoflow.numerics.genes import locate_genes
from karyoflow.numerics.parallel import chunks, map_threads
from karyoflow.numerics.tree import preorder
from karyoflow.report.cells.stored import StoredCalls
from karyoflow.report.cells.strips import Strip, make_strips
from karyoflow.report.common.colours import clone_colours
from karyoflow.report.common.drawing import RULE
from karyoflow.report.common.genome import Genome
from karyoflow.report.common.places import Places
from karyoflow.report.common.tree import Band, clone_bands

BLOCK_VALUES = 500_000  # cells are worked through in blocks of this many values, which stay in the cache
NO_CLONE = "no clone"
ROOT = 0
_COMPARED_BINS = 300  # enough to tell which clone a cell is most like

Calls = TypeVar("Calls", CellResult, StoredCalls)


def top_copies(ploidy: Array) -> Array:
    """Where the axis of a profile ends: an even number, a little above twice its ploidy."""
    return 2 * np.ceil(np.nan_to_num(ploidy) + 0.6).clip(3).astype(np.int64)


@dataclass(frozen=True, repr=False)
class CellView(Generic[Calls]):
    result: Calls
    info: CellInfo
    landmarks: Landmarks
    threads: int = 1

    @cached_property
    def tiles(self) -> Bins:
        """The bins, made to meet as the segments in the tables do."""
        return close_gaps(self.result.bins)

    @cached_property
    def genome(self) -> Genome:
        return Genome(self.tiles)

    @cached_property
    def middles(self) -> Array:
        """(bins,) where each bin's reads are drawn."""
        return Genome(self.result.bins).middle

    @cached_property
    def places(self) -> Places:
        return Places(self.tiles, self.landmarks)

    @cached_property
    def strips(self) -> list[Strip]:
        return make_strips(self.info)

    def span(self, first: int, stop: int) -> tuple[str, int, int]:
        """The chromosome, start and end of a run of bins."""
        return self.tiles.chrom[first], int(self.tiles.start[first]), int(self.tiles.end[stop - 1])

    @cached_property
    def informed(self) -> Array:
        """(bins,) mask of those whose haplotypes are measured. Elsewhere the split of the copies is a guess."""
        source = self.result if isinstance(self.result, StoredCalls) else self.result.alleles
        return np.zeros(len(self.tiles), bool) if source is None else source.informed

    def gene_rows(self, genes: Bins) -> Array:
        """(genes,) the middle one of the bins that each gene overlaps, whose call is the gene's; -1 for none."""
        first, stop = locate_genes(genes, self.tiles)
        return np.where(stop > first, (first + stop - 1) // 2, -1)

    @cached_property
    def clone_names(self) -> Array:
        """(cells,) "" for none."""
        return np.array([*self.result.clones.names, ""], dtype=object)[self.result.clones.of_cell]

    @cached_property
    def tumour_clones(self) -> list[int]:
        """Those with cells, the largest first."""
        sizes = self.result.clones.sizes
        return [clone for clone in np.argsort(-sizes, kind="stable").tolist() if sizes[clone] and clone != ROOT]

    @cached_property
    def colours(self) -> list[str]:
        sizes = self.result.clones.sizes
        return clone_colours(sizes, np.arange(len(sizes)) == ROOT)

    def over_reads(self, function: Callable[[Array], Array], cells: Array) -> list[Array]:
        """`function` of the corrected reads (cells, bins) of each block of `cells`."""
        blocks = chunks(len(cells), max(1, BLOCK_VALUES // len(self.result.bins)))
        return map_threads(lambda block: function(self.result.corrected(cells[block])), blocks, self.threads)

    @cached_property
    def clone_reads(self) -> Array:
        """(clones, bins): the mean corrected reads of each clone's cells; NaN for an ancestor."""
        result = self.result
        means = np.full(result.clone_profiles.shape, np.nan, np.float32)
        for band in self.by_size:
            total = sum(self.over_reads(lambda reads: reads.sum(axis=0), band.cells))
            means[band.clone] = total / len(band.cells)
        return means

    @cached_property
    def nearest_clone(self) -> Array:
        """(cells,) each cell's clone; for a cell with none, the one whose calls are most like its own."""
        result, nearest = self.result, self.result.clones.of_cell.clip(ROOT)
        strays = np.flatnonzero((result.clones.of_cell < 0) & (result.status != LOW_READS))
        step = -(-len(result.bins) // _COMPARED_BINS)
        copies, clones = result.copy_number[:, ::step][strays], np.array([ROOT, *self.tumour_clones])
        differences = [(copies != profile).sum(axis=1) for profile in result.clone_profiles[clones, ::step]]
        nearest[strays] = clones[np.argmin(differences, axis=0)]
        return nearest

    @cached_property
    def own_changes(self) -> Segments:
        """Of each cell against its nearest clone."""
        result = self.result
        return own_changes(result.copy_number, result.clone_profiles, self.nearest_clone, result.bins)

    @cached_property
    def cell_tree(self) -> CellTree:
        result = self.result
        home = np.where(result.passed, self.nearest_clone, -1)
        return grow_cell_tree(result.clones, result.clone_profiles, self.own_changes, home)

    @cached_property
    def events(self) -> list[Event]:
        result = self.result
        haplotypes = None if result.clone_copy_a is None else Haplotypes(result.clone_copy_a, self.informed)
        return find_events(result.clones, result.clone_profiles, haplotypes, self.tiles, ploidy_weights(result.bins))

    @cached_property
    def bands(self) -> list[Band]:
        """The clones, then the cells that passed but have none; or one band of all cells, if none passed."""
        result, tree = self.result, self.cell_tree
        if not result.passed.any():
            return [Band(NO_CLONE, RULE, np.arange(len(result.cells)))]
        leaves = tree.cell[preorder(tree.parent)]
        leaves = leaves[leaves >= 0]
        rank = np.zeros(len(result.cells))
        rank[leaves] = np.arange(len(leaves))
        lone = leaves[result.clones.of_cell[leaves] < 0]
        return clone_bands(result.clones, self.colours, rank) + [Band(NO_CLONE, RULE, lone)] * bool(len(lone))

    @cached_property
    def by_size(self) -> list[Band]:
        """The clones, the largest first."""
        return sorted((band for band in self.bands if band.clone >= 0), key=lambda band: -len(band.cells))

    @cached_property
    def set_aside(self) -> list[Band]:
        """Cells that were called but did not pass, if the heatmap does not hold them already."""
        order = np.argsort(self.nearest_clone, kind="stable")
        groups = {status: order[self.result.status[order] == status] for status in (NOISY, DOUBLET, REPLICATING)}
        bands = [Band(status, RULE, cells) for status, cells in groups.items() if len(cells)]
        return bands if self.result.passed.any() else []

    @cached_property
    def by_sample(self) -> Array:
        """(bands, samples) cells that passed."""
        library, passed = self.info.library, self.result.passed
        samples = len(self.info.samples)
        return np.array(
            [np.bincount(library[band.cells[passed[band.cells]]], minlength=samples) for band in self.bands]
        )


AnyView = CellView[CellResult] | CellView[StoredCalls]
ResultView = CellView[CellResult]
