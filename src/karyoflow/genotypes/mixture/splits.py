"""Finding a new clone inside an old one: some of its cells that differ from it at some sites."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from karyoflow.genotypes.mixture.errors.entries import Matrix
from karyoflow.genotypes.mixture.model import Mixture, Move
from karyoflow.model import Array
from karyoflow.numerics.clustering import distinct_rows
from karyoflow.numerics.svd import leading_components

_MEMBER = 0.1  # cells with less membership take no part
_MAX_CELLS = 1000  # a larger clone is searched on a sample
_MAX_SITES = 1200  # and at the sites where its cells most disagree with it
_SPECTRAL_STARTS, _SITE_STARTS = 3, 4
_SEED_CELLS = (1, 3, 1, 2, 5)  # each of these starts is an odd cell with its nearest, so many in all
_PROPOSALS, _FEW_SITES = 3, 4  # a split at few sites may be only their error rates, so runners-up are tried too
_PROMISING_NATS = 2.0  # rough gain below which a split is not tried
_THOROUGH_NATS = -8.0
_DECISIVE = 30.0  # nats
_FEW_CELLS = 8  # so small a clone's genotype is a blend of its cells', which makes the rough gain too low
_POWER_STEPS, _EM_STEPS = 5, 10
_START_CHANGED = 0.02  # share of the free sites
_IRREGULAR_ODDS = 0.02  # of changing a site that has its place elsewhere in the tree, against one that is free


@dataclass(frozen=True)
class Split:
    rows: Array  # the cells of the old clone
    leaving: Array  # (rows,) probability of belonging to the new one
    may_drop_sites: bool
    gained: Array  # the columns that the new clone has and the old one has not


def find_split(
    weigh: Callable[[Array], Matrix], mixture: Mixture, node: int, rng: np.random.Generator, thorough: bool
) -> list[Split]:
    """The best few divisions of a clone, by EM from several starts at once. `weigh` gives the weights of some cells."""
    rows = np.flatnonzero(mixture.cells.membership[:, node] > _MEMBER)
    if len(rows) < 2:
        return []
    genotypes, above = mixture.tree.genotypes, max(mixture.tree.parent[node], 0)
    own = genotypes[node]
    free = np.maximum(np.abs(own - genotypes[above]), 1 - np.delete(genotypes, node, axis=0).max(axis=0, initial=0))
    openness = np.maximum(free, _IRREGULAR_ODDS)[:, None]
    flips = weigh(rows) * np.where(own > 0.5, np.float32(-1), np.float32(1))
    share = mixture.cells.membership[rows, node][:, None]
    telling = np.arange(len(own))
    if flips.shape[1] > _MAX_SITES:
        telling = np.sort(
            np.argsort(-(((flips * (flips > 0)).T @ share) * openness).ravel(), kind="stable")[:_MAX_SITES]
        )
        flips = flips[:, telling] if isinstance(flips, np.ndarray) else flips.tocsr()[:, telling]
        own, openness = own[telling], openness[telling]
    flips = flips if isinstance(flips, np.ndarray) else flips.toarray()
    sample = rng.permutation(len(rows))[:_MAX_CELLS]
    changed, odds = _search(flips[sample], share[sample], openness, rng)
    # The cells that differ most from the old clone are the ones to leave, as its children stay with the others.
    is_reversed = changed[1].sum(axis=0) > changed[0].sum(axis=0)
    changed, odds = np.where(is_reversed, changed[::-1], changed), np.where(is_reversed, -odds, odds)
    leaving = _sigmoid(flips @ (changed[0] - changed[1]) + odds)
    gains = _bound(flips, share, leaving, openness, changed)
    left = (share * leaving).sum(axis=0)
    ranked = np.argsort(-gains, kind="stable")
    ranked = ranked[np.minimum(left, share.sum() - left)[ranked] > 0.5]
    division = leaving[:, ranked].T > 0.5
    ranked = ranked[distinct_rows(division ^ division[:, :1])[0][:_PROPOSALS]]
    gained = (own <= 0.5)[:, None] & (changed[0] > 0.5)
    if len(rows) <= _FEW_CELLS:
        return [Split(rows, leaving[:, start], True, telling[gained[:, start]]) for start in ranked]
    if changed[..., ranked[:1]].sum() >= _FEW_SITES and not thorough:
        ranked = ranked[:1]
    promising = ranked[gains[ranked] > (_THOROUGH_NATS if thorough else _PROMISING_NATS)]
    lacking = own @ changed[0] + (1 - own) @ changed[1]  # mutations that the old clone has and the new one has not
    may_drop = (lacking > 0.5).tolist()
    return [Split(rows, leaving[:, start], may_drop[start], telling[gained[:, start]]) for start in promising]


def split_moves(mixture: Mixture, node: int, split: Split) -> list[Move]:
    """The new clone as a child of the old one and, if it may lack some of its mutations, as its parent or sister.

    As a child, it may also take over the other children that already have its mutations.
    """
    parent, new = mixture.tree.parent, len(mixture.tree.parent)
    trees = [np.r_[parent, node]]
    if split.may_drop_sites and node:
        trees += [np.r_[parent, parent[node]], np.r_[parent, new + 1, parent[node]]]
        trees[1][node], trees[2][node] = new, new + 1
    shared = mixture.tree.genotypes[:, split.gained].sum(axis=1)
    heirs = (parent == node) & (shared > len(split.gained) / 2)
    if heirs.any():
        trees.append(np.r_[np.where(heirs, new, parent), node])
    moves = []
    for tree in trees:
        cells = mixture.cells.take(split.rows, len(tree))
        cells.membership[:, new] = cells.membership[:, node] * split.leaving
        cells.membership[:, node] *= 1 - split.leaving
        moves.append(Move(tree, split.rows, cells))
    return moves


def _search(flips: Array, share: Array, openness: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """For each start, the probability that each site changes, and the log odds that a cell leaves.

    The first is (2, sites, starts): in the cells that leave, and in those that stay. Both may differ from the old
    clone, whose genotype is a blend of theirs.
    """
    leaving, whole = _starts(flips, share, openness, rng), flips.T @ share
    changed = np.broadcast_to(_START_CHANGED * openness, (2, len(openness), leaving.shape[1]))
    for _ in range(_EM_STEPS):
        changed = _change_odds(flips.T @ (share * leaving), whole, _site_odds(openness, changed))
        changed /= 1 + changed[0] + changed[1]
        odds = _cell_odds(share, leaving)
        leaving = _sigmoid(flips @ (changed[0] - changed[1]) + odds)
    return changed, odds


def _change_odds(in_leaving: Array, in_all: Array, prior_odds: Array) -> Array:
    """(2, sites, starts) from the log likelihood ratios of changing each site."""
    return prior_odds * np.exp(np.array([in_leaving, in_all - in_leaving]).clip(-_DECISIVE, _DECISIVE))


def _starts(flips: Array, share: Array, openness: Array, rng: np.random.Generator) -> Array:
    """(cells, starts): both ends of the leading principal components, the carriers of single sites, single cells."""
    cells, columns = flips.shape
    centred = (flips - (share * flips).sum(axis=0) / share.sum()) * np.sqrt(share) * np.sqrt(openness.T)
    axes = leading_components(centred, _SPECTRAL_STARTS, rng, _POWER_STEPS, spare=0).scores
    axes /= np.sqrt((axes**2).mean(axis=0) + 1e-12)
    favour = np.maximum(flips, 0)
    by_site, by_cell = (favour.T @ share * openness).ravel(), (favour @ openness * share).ravel()
    sites = np.argsort(-by_site * rng.uniform(0.5, 1, columns))[:_SITE_STARTS]
    seeds = np.argsort(-by_cell * rng.uniform(0.8, 1, cells))[: len(_SEED_CELLS)]
    alike = centred @ centred[seeds].T
    nearest = np.argsort(np.argsort(-alike, axis=0), axis=0) < np.minimum(_SEED_CELLS, cells - 1)[: len(seeds)]
    carriers = flips[:, sites] > 0
    return np.c_[_sigmoid(4 * axes - 3), _sigmoid(-4 * axes - 3), carriers, nearest].astype(np.float32)


def _site_odds(openness: Array, changed: Array) -> Array:
    return openness * (((np.ones(len(openness), np.float32) @ changed)[:, None] + 1) / (openness.sum() + 1))


def _cell_odds(share: Array, leaving: Array) -> Array:
    return np.log(((share * leaving).sum(axis=0) + 0.5) / ((share * (1 - leaving)).sum(axis=0) + 0.5))


def _bound(flips: Array, share: Array, leaving: Array, openness: Array, changed: Array) -> Array:
    """(starts,) the gain in log evidence with the rest of the mixture held still."""
    prior, odds = _site_odds(openness, changed), _cell_odds(share, leaving)
    in_leaving, whole = flips.T @ (share * leaving), flips.T @ share
    excess = np.maximum(np.maximum(in_leaving, whole - in_leaving) - _DECISIVE, 0)
    sites = np.log((1 + _change_odds(in_leaving, whole, prior).sum(axis=0)) / (1 + prior.sum(axis=0))) + excess
    leaving = leaving.clip(1e-6, 1 - 1e-6)
    cells = leaving * (odds - np.log(leaving)) - (1 - leaving) * np.log1p(-leaving) - np.logaddexp(0, odds)
    return sites.sum(axis=0) + (share * cells).sum(axis=0)


def _sigmoid(values: Array) -> Array:
    return 1 / (1 + np.exp(-values.clip(-30, 30)))
