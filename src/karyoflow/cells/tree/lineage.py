"""The tree of copy-number profiles, with the ancestors that their shared breakpoints imply."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import combinations

import numpy as np
from scipy.ndimage import label, maximum_filter1d

from karyoflow.cells.sample import Genome
from karyoflow.cells.tree.distance import NEARBY_BINS, Columns, align_breakpoints
from karyoflow.model import Array
from karyoflow.numerics.tree import ancestry, children, preorder

_ANCESTOR_SAVING = 2  # events that an inferred ancestor must save, and that must lie on each of its branches...
_UNDONE_SHARE = 0.2  # ...and, to displace a clone, this share of its middle branch, which undoes some older events
_MOST_SIBLINGS = 20  # compared pairwise for an ancestor
_MOST_ANCESTORS = 20
_RESAMPLES = 50


def _trios(parent: Array, distances: Array) -> Iterator[tuple[int, ...]]:
    """Each node with two of its neighbours; and with its parent and a long branch that hangs somewhere below it."""
    length, above = distances[np.arange(len(parent)), parent], ancestry(parent)
    for node, below in enumerate(children(parent)):
        for pair in combinations(below[:_MOST_SIBLINGS] + [int(parent[node])] * int(parent[node] >= 0), 2):
            yield node, *pair
        if node:
            far = above[node] & (parent != node) & (length > distances[node] / 2) & (length > distances[node, parent])
            far[node] = False
            yield from ((node, int(other), int(parent[node])) for other in np.flatnonzero(far)[:_MOST_SIBLINGS])


def _add_ancestors(nodes: Array, columns: Columns) -> tuple[Array, Array]:
    """`nodes` with the ancestors appended that shorten their spanning tree, and that tree."""
    sampled = len(nodes)
    distances = np.zeros((len(nodes), len(nodes)))
    for one, other in combinations(range(len(nodes)), 2):
        distances[one, other] = distances[other, one] = columns.distance(nodes[one], nodes[other])

    @cache
    def propose(trio: tuple[int, ...], upper: int) -> list[tuple[float, Array]]:
        found, members = [], nodes[list(trio)]
        for median in columns.medians(members) if columns.share_changes(members) else ():
            below = nodes[[node for node in trio if node != upper]].max(axis=0)
            median = np.where(median == 0, np.minimum(below, 1), median)  # what is lost cannot come back
            spokes = [columns.distance(median, member) for member in members]
            saving = distances[trio[0], trio[1:]].sum() - sum(spokes)
            # An event can erase older steps, so the levels too must say that the middle node is not the ancestor.
            by_level = columns.distance(np.median(members, axis=0), members[0])
            doubt = _UNDONE_SHARE * np.median(spokes) if trio[0] else 0
            if min(by_level, *spokes) >= max(_ANCESTOR_SAVING, doubt) and saving >= max(_ANCESTOR_SAVING, doubt / 2):
                found.append((saving, median))
        return found

    parent = directed_tree(distances + columns.regains(nodes, nodes))
    for _ in range(min(sampled - 2, _MOST_ANCESTORS)):
        for _, ancestor in sorted(
            (
                one
                for trio in _trios(parent, distances)
                for one in propose(trio, parent[trio[0]] if parent[trio[0]] in trio else trio[0])
            ),
            key=lambda one: -one[0],
        ):
            extended = np.pad(distances, (0, 1))
            extended[-1, :-1] = extended[:-1, -1] = [columns.distance(ancestor, node) for node in nodes]
            more = np.vstack([nodes, ancestor])
            grown = directed_tree(extended + columns.regains(more, more))
            if np.bincount(grown[1:], minlength=len(grown))[sampled:].min() >= 2:  # every ancestor branches
                nodes, distances, parent = more, extended, grown
                break
        else:
            break
    return nodes, parent


def _give_direction(profiles: Array, parent: Array, sampled: int, genome: Genome) -> tuple[Array, Array]:
    """The tree with no branch that regains what has no copies, or that halves a genome.

    An inferred ancestor in the way is corrected. A sampled clone in the way becomes the sister of those children, below
    a new ancestor that is like it but for that.
    """
    nodes, parents = list(profiles), parent.tolist()
    for node in preorder(parent)[:0:-1]:
        below = [child for child, above in enumerate(parents) if above == node]
        for child in below:
            nodes[node] = _trim_deletions(nodes[node], nodes[child], genome)
        earlier, blocked = nodes[node], []
        for child in below:
            halved = _is_doubled(nodes[node], nodes[child], genome)
            if halved and _is_doubled(earlier, nodes[child], genome):
                earlier = np.where(earlier % 2, (earlier + np.sign(2 * nodes[child] - earlier)) // 2, earlier // 2)
            if halved or ((nodes[node] == 0) & (nodes[child] > 0)).any():
                blocked.append(child)
        for child in blocked:
            earlier = np.where(earlier == 0, np.minimum(nodes[child], 1), earlier)
        if blocked and node < sampled:
            parents.append(parents[node])
            for moved in (node, *blocked):
                parents[moved] = len(nodes)
            nodes.append(earlier)
        elif blocked:
            nodes[node] = earlier
    return np.array(nodes, dtype=profiles.dtype), np.array(parents)


def _trim_deletions(profile: Array, child: Array, genome: Genome) -> Array:
    """`profile`, with the child's values where the two place the edge of one deletion a few bins apart."""
    near_shared = maximum_filter1d((profile == 0) & (child == 0), 4 * NEARBY_BINS + 1)
    runs = label((profile == 0) & (child > 0))[0]
    misplaced = (runs > 0) & ~np.isin(runs, runs[~near_shared])
    return np.where(genome.on_both_haplotypes(misplaced), child, profile)


def _is_doubled(profile: Array, other: Array, genome: Genome) -> bool:
    """Whether `profile` is nearer to twice `other` than to `other`."""
    return bool(np.abs(profile - 2 * other) @ genome.share < np.abs(profile - other) @ genome.share)


def _support(by_chromosome: Array, parent: Array, sampled: int) -> Array:
    """(nodes,) the share of trees, with chromosomes weighted at random, that have a branch above the same clones."""
    rng = np.random.default_rng(0)
    clades = [row.tobytes() for row in ancestry(parent)[:, :sampled]]
    found = np.zeros(len(parent))
    for weights in rng.exponential(size=(_RESAMPLES, by_chromosome.shape[2])):
        distances = by_chromosome @ weights
        distances[np.arange(1, len(parent)), parent[1:]] -= 1e-9  # a tie goes to the tree at hand
        others = {row.tobytes() for row in ancestry(directed_tree(distances))[:, :sampled]}
        found += [clade in others for clade in clades]
    return np.r_[np.nan, found[1:] / _RESAMPLES]


def directed_tree(costs: Array) -> Array:
    """The cheapest tree from node 0 under `costs` (children, parents), by the method of Chu, Liu and Edmonds.

    Each node takes its cheapest parent. A cycle is contracted to one node, and opened where the rest enters it.
    """
    every = np.arange(len(costs))
    costs = np.where(every[:, None] == every, np.inf, costs)
    parent = np.r_[0, costs[1:].argmin(axis=1)]
    reached = parent
    for _ in range(len(costs).bit_length()):
        reached = reached[reached]
    if not reached.any():
        return np.r_[-1, parent[1:]]
    cycle = [reached.max()]
    while parent[cycle[-1]] != cycle[0]:
        cycle.append(parent[cycle[-1]])
    rest = np.setdiff1d(every, cycle)
    into = costs[np.ix_(cycle, rest)] - costs[cycle, parent[cycle]][:, None]
    out_of = costs[np.ix_(rest, cycle)]
    smaller = np.block([[costs[np.ix_(rest, rest)], out_of.min(axis=1)[:, None]], [into.min(axis=0), np.inf]])
    contracted = directed_tree(smaller)
    above, entry = contracted[:-1], contracted[-1]
    parent[rest] = np.where(above == len(rest), np.array(cycle)[out_of.argmin(axis=1)], rest[above % len(rest)])
    parent[cycle[into[:, entry].argmin()]] = rest[entry]
    return np.r_[-1, parent[1:]]


@dataclass(frozen=True)
class Lineage:
    profiles: Array  # (nodes, bins) those given, then the inferred ancestors
    parent: Array
    length: Array  # events since the parent
    support: Array  # NaN at the root


def grow_tree(profiles: Array, genome: Genome) -> Lineage:
    """The tree of `profiles` (clones, bins), of which the first is the root."""
    sampled, aligned = len(profiles), align_breakpoints(profiles, genome)
    columns = Columns(aligned, genome)
    nodes, parent = _add_ancestors(columns.pack(aligned), columns)
    ancestors = columns.unpack(nodes[sampled:]).astype(profiles.dtype)
    profiles, parent = _give_direction(np.vstack([profiles, ancestors]), parent, sampled, genome)

    aligned = align_breakpoints(profiles, genome)
    columns = Columns(aligned, genome)
    nodes = columns.pack(aligned)
    by_chromosome = np.array([[columns.by_chromosome(child, above) for above in nodes] for child in nodes])
    length = np.r_[0, by_chromosome[np.arange(1, len(nodes)), parent[1:]].sum(axis=1)]
    by_chromosome[..., -1] += columns.regains(nodes, nodes)
    return Lineage(profiles, parent, length, _support(by_chromosome, parent, sampled))
