"""Removing the clones that errors or doublets explain as well, and finding those that dropout has absorbed.

Such clones and the error model hold each other up, so no single move pays. Each rival here makes a drastic change,
lets everything adapt to it, and is only then judged.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from karyoflow.genotypes.mixture.assignment import assign
from karyoflow.genotypes.mixture.model import Trial, fit_genotypes, refit
from karyoflow.genotypes.mixture.moves import empty_move, merge_move
from karyoflow.genotypes.mixture.search import Search
from karyoflow.model import Array

_CLEAR_NATS = 3.0
_CONVERGING_ROUNDS, _ADAPTING_REFITS = 6, 3
_LOPSIDED = 0.2  # from an even share of the dropouts
_RIVALS = 4  # of each kind
_MOST_BRIDGE = 0.1  # share of the cells
_DOUBTFUL_CHANGES = 2
_ADAPTING_NATS = 200.0  # with reads, what adapting can win back after a merger
_POOR_CELLS_NATS = 3.5
_LONE_SITE_NATS, _MOST_LONE_SITE_NATS = 2.0, 8.0  # for each site beyond two on the usual edge, and in all


def thin(best: Search) -> Search:
    _converge(best)
    if _has_lopsided_dropout(best):
        best = max(best, _with_even_dropout(best), key=lambda search: search.score)
    for _ in range(best.mixture.nodes):
        control = best.copy()  # with thousands of cells, further steps alone gain some nats
        control.settle(_ADAPTING_REFITS)
        simpler = next((rival for rival, allowance in _rivals(best) if rival.score + allowance > control.score), None)
        if simpler is None:
            return control
        best = simpler
        _converge(best)
    return best


def _converge(search: Search) -> None:
    for _ in range(_CONVERGING_ROUNDS):
        before = search.score
        search.reshape()
        search.settle(2)
        if search.score < before + _CLEAR_NATS:
            break


def _has_lopsided_dropout(search: Search) -> bool:
    direction, somatic = search.evidence.alleles.direction, ~search.mixture.prior.germline
    return direction is not None and bool((np.abs(direction.site - 0.5)[somatic] > _LOPSIDED).any())


def _with_even_dropout(search: Search) -> Search:
    """With the clones that a site's excess of 0s or of 2s may have hidden."""
    rival = search.copy()
    rival.evidence.even_dropout()
    rival.mixture = refit(rival.evidence, rival.mixture)
    rival.split(plain=False)
    rival.settle()
    _converge(_adapted(rival))
    return rival


def _rivals(search: Search) -> Iterator[tuple[Search, float]]:
    """Simpler accounts, each with the nats that it may lose and still be preferred."""
    for node in _bridges(search):
        yield _as_doublets(search, node), 0.0
    for site in _restless_sites(search):
        yield _as_artefact(search, site), -_CLEAR_NATS
    for node in _doubtful_nodes(search):
        yield _merged(search, node), _allowance(search, node)


def _changes(search: Search) -> tuple[Array, Array]:
    """(nodes, sites) bool: the mutations gained on each edge, and those lost."""
    tree = search.mixture.tree
    mutated = tree.genotypes[:, : search.evidence.entries.sites] > 0.5
    inherited = mutated[tree.parent.clip(0)]
    return mutated & ~inherited, inherited & ~mutated


def _bridges(search: Search) -> list[int]:
    """The small clones above a loss or at a recurrence, smallest first. Doublets of two branches look like that."""
    parent, sizes = search.mixture.tree.parent, search.mixture.cells.sizes
    gained, lost = _changes(search)
    recurrent = gained.sum(axis=0) > 1
    suspect = gained @ recurrent
    suspect[parent[lost.any(axis=1)]] = True
    nodes = np.flatnonzero(suspect & (sizes > 0) & (sizes < _MOST_BRIDGE * sizes.sum()) & (parent >= 0))
    return nodes[np.argsort(sizes[nodes])][:_RIVALS].tolist()


def _as_doublets(search: Search, node: int) -> Search:
    """With a node's cells given up, and the branches that it joined free to part."""
    rival, move = search.copy(), empty_move(search.evidence, search.mixture, node)
    rival.mixture = Trial(search.evidence, search.mixture, move).accept()
    rival.reshape(wide=True)
    return _adapted(rival)


def _restless_sites(search: Search) -> list[int]:
    """Those that are gained or lost on more than one edge, with the most restless first."""
    gained, lost = _changes(search)
    edges = (gained | lost).sum(axis=0)
    return [int(site) for site in np.argsort(-edges)[:_RIVALS] if edges[site] > 1]


def _as_artefact(search: Search, site: int) -> Search:
    """With all of a site's mutated calls put down to error."""
    rival, mixture = search.copy(), search.mixture
    genotypes = mixture.tree.genotypes.copy()
    genotypes[:, site :: search.evidence.entries.sites] = 0
    rival.evidence.fit(mixture.cells.membership, genotypes)
    cells = assign(rival.evidence, genotypes, mixture.cells.sizes, mixture.cells.doublet.sum())
    rival.mixture = fit_genotypes(rival.evidence, mixture.prior, mixture.tree.parent, cells)
    return _adapted(rival)


def _adapted(search: Search) -> Search:
    for _ in range(2):
        search.prune()
        search.reshape()
        search.settle()
    return search


def _doubtful_nodes(search: Search) -> list[int]:
    """Those that differ from their parents at a site or two, or only by zeros, with the weakest first."""
    mixture = search.mixture
    present = mixture.tree.genotypes > 0.5
    changes = (present != present[mixture.tree.parent.clip(0)]).sum(axis=1)
    in_chain = _is_only_child(mixture.tree.parent) & search.evidence.entries.is_binary
    close = np.flatnonzero((changes <= _DOUBTFUL_CHANGES) | in_chain)[1:]
    gains = np.array([Trial(search.evidence, mixture, merge_move(mixture, [node])).gain for node in close])
    return [int(close[place]) for place in np.argsort(-gains)[:_RIVALS] if gains[place] > -_ADAPTING_NATS]


def _merged(search: Search, node: int) -> Search:
    rival = search.copy()
    rival.mixture = Trial(search.evidence, search.mixture, merge_move(search.mixture, [node])).accept()
    rival.settle(_ADAPTING_REFITS)
    return rival


def _allowance(search: Search, node: int) -> float:
    """What a clone must earn beyond its price, if its marks are of a doubtful kind.

    Germline sites have the oddest errors. And calls of 0 and 1 have no 2s to measure dropout by. So only the prior
    tells a clone's poor cells from its parent, or a poor site from a clone with one site. The more sites the other
    edges have, the less likely is that clone.
    """
    mixture, evidence = search.mixture, search.evidence
    states = evidence.states(mixture.tree.genotypes).argmax(axis=0)
    marks = (states != states[mixture.tree.parent.clip(0)])[:, ~mixture.prior.germline].sum(axis=1)
    if marks[node] == 0:
        return mixture.prior.germline_nats
    if not evidence.entries.is_binary or mixture.nodes <= 2:
        return 0.0
    if marks[node] > 1:
        return 0.0 if evidence.entries.is_panel else _POOR_CELLS_NATS * _is_only_child(mixture.tree.parent)[node]
    usual = np.median(np.delete(marks, [0, node]))
    return float(np.clip(_LONE_SITE_NATS * (usual - 2), 0, _MOST_LONE_SITE_NATS))


def _is_only_child(parent: Array) -> Array:
    """(nodes,) bool: of a clone other than the root."""
    children = np.bincount(parent[1:], minlength=len(parent))
    return (parent > 0) & (children[parent] == 1)
