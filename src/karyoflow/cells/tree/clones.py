"""Clones, from groups of cells, and their tree.

Groups are as fine as the reads allow, and in a tumour that is still changing any two cells differ. A clone is coarser:
a set of cells that stands further from the others than its own cells stand from it.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.ndimage import maximum_filter1d

from karyoflow.cells.alleles.finish import for_clones
from karyoflow.cells.result import CellResult
from karyoflow.cells.sample import Genome, Haplotypes, ratio, spaced
from karyoflow.cells.tree.lineage import grow_tree
from karyoflow.model import Array, Bins, Clones
from karyoflow.numerics.tree import preorder

_CONSENSUS_CELLS = 101
_LEAST_SHARE = 0.0025  # of the cells
_LEAST_SUPPORT = 6  # cells times events: less is what recurrent private events give by chance
_TIMES_SPREAD = 1.25  # clones differ by more events than this many times those between a cell and its clone...
_SMALL_CLONE_CELLS = 8  # ...plus this over the smaller one's cells, as any tree has small branches that stand apart
_APART_SHARE = 0.3  # genomes that differ in more of their length are never one clone
_LONE_SHARE = 1 / 12  # one cell is no clone, unless it is this much of the sample
_DESCENDANT = 0.5  # a lone cell that shares this much of its steps with a clone is of it, however changed
RAGGED_SHARE = 0.02  # of the genome, between the first pass's profiles of two parts of one clone


@dataclass(frozen=True)
class Genomes:
    """Cells' copy numbers. As a state, a genome is its totals, or with alleles haplotype a and then haplotype b."""

    bins: Bins
    total: Array  # (cells, bins)
    a: Array | None = None

    @cached_property
    def genome(self) -> Genome:
        return Genome(self.bins) if self.a is None else Haplotypes(self.bins)

    def states(self, cells: Array) -> Array:
        return self.total[cells] if self.a is None else np.hstack([self.a[cells], self.total[cells] - self.a[cells]])

    def germline(self, total: Array) -> Array:
        return total if self.a is None else np.r_[(total + 1) // 2, total // 2]

    def unpack(self, states: Array) -> tuple[Array, Array | None]:
        """Totals, and copies of a."""
        a, b = np.split(states, [len(self.bins)], axis=-1)
        return (a, None) if self.a is None else (a + b, a)

    def changed_share(self, states: Array) -> Array:
        """(...) of the autosomes, that differs from a normal cell's."""
        total, a = self.unpack(states)
        changed = (total != 2) if a is None else (total != 2) | (a != 1)
        return changed @ self._share

    @cached_property
    def _share(self) -> Array:
        return Genome(self.bins).share.astype(np.float64)

    def consensus(self, cells: Array) -> Array:
        chosen = self.states(spaced(cells, _CONSENSUS_CELLS))
        if len(chosen) == 2:  # no majority: the plainer of the two
            return chosen[self.genome.steps(chosen).sum(axis=1).argmin()]
        return np.sort(chosen, axis=0)[(len(chosen) - 1) // 2]


@dataclass(frozen=True)
class _Cluster:
    cells: Array
    profile: Array
    spread: float  # events between its typical cell and its profile
    history: float  # events between its profile and a flat genome


def _summarise(cells: Array, genomes: Genomes) -> _Cluster:
    profile, chosen = genomes.consensus(cells), genomes.states(spaced(cells, _CONSENSUS_CELLS))
    events = genomes.genome.events(chosen - profile)
    spread = np.minimum(events, np.quantile(events, 0.75)).mean()
    history = genomes.genome.events(profile - np.median(profile))
    return _Cluster(cells, profile, float(spread), float(history))


def _joinable(clusters: list[_Cluster], events: Array, shares: Array, normal: Array) -> Array:
    """(clusters, clusters) True for the pairs that are one clone, given the events and genome shares between them."""
    sizes, spreads = np.array([(len(cluster.cells), cluster.spread) for cluster in clusters]).T
    smaller = np.minimum.outer(sizes, sizes)
    fewest = max(min(2, _LONE_SHARE * sizes.sum()), _LEAST_SHARE * sizes.sum())
    slight = (smaller < fewest) | (smaller * events < _LEAST_SUPPORT)
    slight &= ~(normal | normal[:, None]) | (events < _LEAST_SUPPORT)  # one tumour cell is not normal...
    few_normal = normal & (sizes == smaller)
    slight &= ~(few_normal | few_normal.T)  # ...and one normal cell is
    # Groups were picked for being alike, so a pair's own spread understates that of the groups around it.
    around = np.minimum(events[:, None], events[None]) <= events[..., None]
    spread = np.maximum(ratio(around @ (sizes * spreads), around @ sizes), np.minimum.outer(spreads, spreads))
    spread = np.where(normal | normal[:, None], np.maximum.outer(spreads * normal, spreads * normal), spread)
    blurred = events <= spread * (_TIMES_SPREAD + _SMALL_CLONE_CELLS / np.maximum(smaller - 1, 1))
    # Single cells show no spread, so they are one clone if less sets them apart than they have in common.
    history = np.array([cluster.history for cluster in clusters])
    in_common = (history[:, None] + history - events) / 2
    blurred |= (smaller == 1) & (events < in_common)
    return (events == 0) | ((blurred | slight) & (shares < _APART_SHARE))


def _shared_steps(profile: Array, others: Array, genome: Genome) -> Array:
    """(others,) Dice's index of the places and directions of steps, which outlast changes of whole chromosomes."""
    mine, theirs = (np.sign(np.diff(x, prepend=0)) * genome.steps(x) for x in (profile, others))
    shared = sum((maximum_filter1d(mine == way, 5) & (theirs == way)).sum(axis=1) for way in (-1, 1))
    return 2 * shared / (np.count_nonzero(mine) + np.count_nonzero(theirs, axis=1) + _LEAST_SUPPORT)


def merge_groups(members: list[Array], genomes: Genomes, refined: bool) -> list[Array]:
    """The cells of each clone. Groups are joined, closest first, while they differ no more than their own cells do.

    Unrefined calls are too ragged to count events in, so those groups are joined if their profiles nearly agree.
    """
    genome, clusters = genomes.genome, [_summarise(cells, genomes) for cells in members]
    profiles = np.array([cluster.profile for cluster in clusters])
    diploid = genomes.germline(np.full(len(genomes.bins), 2))

    def compare(profile: Array, others: Array) -> Array:
        return np.array([genome.events(others - profile), (others != profile) @ genome.share])

    def is_normal(tolerance: float = 0.0) -> Array:
        return (genome.without_specks(profiles - diploid) != 0) @ genome.share <= tolerance

    apart = np.zeros((2, len(clusters), len(clusters)))
    for place in range(1, len(clusters)):
        apart[:, place, :place] = apart[:, :place, place] = compare(profiles[place], profiles[:place])
    while len(clusters) > 1:
        events, shares = apart
        joinable = np.triu(_joinable(clusters, events, shares, is_normal()) if refined else shares < RAGGED_SHARE, 1)
        if not joinable.any():
            break
        kept, other = divmod(int(np.where(joinable, events, np.inf).argmin()), len(clusters))
        clusters[kept] = _summarise(np.union1d(clusters[kept].cells, clusters.pop(other).cells), genomes)
        profiles, apart = np.delete(profiles, other, axis=0), np.delete(np.delete(apart, other, axis=1), other, axis=2)
        if not np.array_equal(profiles[kept], clusters[kept].profile):
            profiles[kept] = clusters[kept].profile
            apart[:, kept] = apart[:, :, kept] = compare(profiles[kept], profiles)
    return _place_odd_cells(clusters, apart[1], is_normal(0 if refined else RAGGED_SHARE), genome)


def _place_odd_cells(clusters: list[_Cluster], shares: Array, normal: Array, genome: Genome) -> list[Array]:
    """The cells of each clone. An odd cell or two join the clone that they descend from; else one alone has none."""
    sizes, profiles = np.array([len(one.cells) for one in clusters]), np.array([one.profile for one in clusters])
    odd = (sizes <= 2) & (sizes < _LONE_SHARE * sizes.sum()) & ~normal
    odd &= (sizes == 1) | ((shares < _APART_SHARE).sum(axis=1) == 1)  # a pair near a clone is its subclone
    clones = {place: cluster.cells for place, cluster in enumerate(clusters) if not odd[place]}
    kept = list(clones)
    for place in np.flatnonzero(odd).tolist():
        shared = _shared_steps(profiles[place], profiles[kept], genome)
        if shared.max(initial=0) > _DESCENDANT:
            clones[kept[shared.argmax()]] = np.union1d(clones[kept[shared.argmax()]], clusters[place].cells)
        elif sizes[place] > 1:
            clones[place] = clusters[place].cells
    return list(clones.values())


def build_tree(
    members: list[Array], genomes: Genomes, germlines: list[Array], tolerance: float = 0.0
) -> tuple[Clones, Array]:
    """The tree of clones in depth-first order, and each node's state.

    `germlines` are normal genomes' totals, the patient's first. Clones within `tolerance` of one are the root.
    """
    genome, roots = genomes.genome, np.array([genomes.germline(total) for total in germlines])
    profiles = np.array([genomes.consensus(cells) for cells in members], roots.dtype).reshape(-1, len(genome))
    at_root = (genome.without_specks(profiles[:, None] - roots) != 0).mean(axis=2).min(axis=1) <= tolerance
    at_root &= (profiles - roots[0]).max(axis=1, initial=0) <= 2  # however short, an amplicon is not normal
    of_cell = np.full(len(genomes.total), -1)
    for node, cells in zip(np.where(at_root, 0, np.cumsum(~at_root)), members, strict=True):
        of_cell[cells] = node
    tree = grow_tree(np.vstack([roots[0], profiles[~at_root]]), genome)
    sizes = np.bincount(of_cell[of_cell >= 0], minlength=len(tree.parent))
    order = preorder(tree.parent, -sizes)
    place = np.r_[np.argsort(order), -1]
    observed = sizes[order][1:] > 0
    numbers = np.where(observed, np.cumsum(observed), np.cumsum(~observed))
    names = [f"{'clone' if seen else 'ancestor'}{number}" for seen, number in zip(observed, numbers, strict=True)]
    names.insert(0, "normal" if sizes[0] else "diploid")
    clones = Clones(names, place[tree.parent[order]], place[of_cell], tree.length[order], tree.support[order])
    return clones, tree.profiles[order]


def commonest_match(labels: Array, others: Array, count: int) -> Array:
    """(count + 1,) for each of `labels` (cells,), its cells' commonest of `others`; -1 for none, and for label -1."""
    both = (labels >= 0) & (others >= 0)
    votes = np.zeros((count + 1, others.max(initial=0) + 1))
    np.add.at(votes, (labels[both], others[both]), 1)
    return np.where(votes.any(axis=1), votes.argmax(axis=1), -1)


def regroup(result: CellResult, group: Array) -> CellResult:
    """`result` with a clone for each `group` (cells,; -1 for none), and their tree. The root's cells stay its own."""
    genomes, before = Genomes(result.bins, result.copy_number, result.copy_a), result.clones
    members = [np.flatnonzero(group == label) for label in np.unique(group[group >= 0])]
    rooted = [genomes.unpack(genomes.consensus(own))[0] for own in members if (before.of_cell[own] == 0).all()]
    clones, states = build_tree(members, genomes, [result.normal_profile, *rooted[:1]])
    profiles, copy_a = genomes.unpack(states)
    now = commonest_match(before.of_cell, clones.of_cell, len(before.names))
    now[0] = max(now[0], 0)
    fits = [*result.clone_ploidy, None]
    runner_up = now[result.clone_runner_up]
    joined = (runner_up == clones.of_cell) & (result.clone_runner_up >= 0)  # the doubt was between its two parts
    return replace(
        result,
        clones=clones,
        clone_profiles=profiles,
        clone_ploidy=[fits[old] for old in commonest_match(clones.of_cell, before.of_cell, len(clones.names))[:-1]],
        clone_probability=np.where(clones.of_cell < 0, np.nan, np.where(joined, 1.0, result.clone_probability)),
        clone_runner_up=np.where(joined | (clones.of_cell < 0), -1, runner_up),
        doublet_of=now[result.doublet_of],
        alleles=None
        if result.alleles is None or copy_a is None
        else for_clones(result.alleles, clones.of_cell, copy_a),
    )
