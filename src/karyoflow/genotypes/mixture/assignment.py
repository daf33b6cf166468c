"""The E step: each cell is of one clone, a doublet of two, or a cell that amplified poorly."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import entr, expit

from karyoflow.genotypes.mixture.errors.doublets import doublet_characters
from karyoflow.genotypes.mixture.errors.entries import Matrix
from karyoflow.genotypes.mixture.errors.evidence import Evidence
from karyoflow.model import Array
from karyoflow.numerics.parallel import chunks, map_threads

DOUBLET_PRIOR = (0.8, 20.0)  # gamma, on the share of cells that are doublets: a few percent
MAX_DOUBLET_RATE = 0.2
_RATE_STEPS = 6
_EVEN_DOUBLETS = np.log([0.8, 0.2], dtype=np.float32)  # the rest read as one cell with the mutations of both
_POOR_ODDS = 0.025
_NEGLIGIBLE = 1e-3  # smaller memberships are dropped, which keeps them sparse
_NEVER = -1e30  # log of zero, kept finite
_BLOCK_CELLS = 1024
_ROOT_CELLS = 0.5  # the root always stays open to an unmutated cell
_BY_CELL = ("doublet", "pair", "pair_score", "poor", "poor_score")


@dataclass(frozen=True)
class Assignment:
    """Where some cells belong. A row of `membership`, its `doublet` and its `poor` sum to 1."""

    membership: Array  # (cells, nodes) float32
    doublet: Array  # (cells,) probability of being a doublet
    pair: Array  # (cells, 2) the likeliest clones of that doublet
    pair_score: Array  # (cells,) log likelihood ratio as a doublet
    poor: Array  # (cells,) probability of being set aside, as a cell that amplified poorly
    poor_score: Array  # (cells,) log likelihood ratio as one, with its prior odds
    visible: float = 0.0  # the share of doublets that look like neither of their clones

    @classmethod
    def certain(cls, of_cell: Array, nodes: int) -> Assignment:
        membership, none = np.eye(nodes, dtype=np.float32)[of_cell], np.zeros(len(of_cell))
        return cls(membership, none, np.c_[of_cell, of_cell], none, none, none)

    @cached_property
    def score(self) -> float:
        """The cells' own part of the bound: the entropy of their assignment, and the likelihood of those set aside."""
        entropy = entr(self.membership[self.membership > 0]).sum(dtype=np.float64)
        entropy += entr(self.doublet).sum() + entr(self.poor).sum()
        return float(entropy + self.doublet @ self.pair_score + self.poor @ self.poor_score)

    @cached_property
    def sizes(self) -> Array:
        return self.membership.sum(axis=0, dtype=np.float64)

    def take(self, rows: Array | slice, nodes: int) -> Assignment:
        """A copy of some rows, with empty columns added to make `nodes`."""
        by_cell = {name: getattr(self, name)[rows].copy() for name in _BY_CELL}
        return Assignment(widen(self.membership[rows], nodes), visible=self.visible, **by_cell)

    def put(self, rows: Array, other: Assignment) -> None:
        """Overwrite some rows of a fresh copy."""
        for name in ("membership", *_BY_CELL):
            getattr(self, name)[rows] = getattr(other, name)


def widen(values: Array, nodes: int) -> Array:
    """A copy with zeros added along axis 1."""
    wide = np.zeros((len(values), nodes, *values.shape[2:]), values.dtype)
    wide[:, : values.shape[1]] = values
    return wide


def assign(
    evidence: Evidence,
    genotypes: Array,
    sizes: Array,
    doublets: float,
    rows: Array | None = None,
    extra: Array | None = None,
) -> Assignment:
    """For all cells, or some `rows`. `extra` (cells, nodes) is added to the log likelihoods.

    A doublet joins a cell's likeliest clone to another. Only those that look like neither of the two are counted.
    """
    shares = np.r_[max(sizes[0], _ROOT_CELLS), sizes[1:]]
    shares /= shares.sum()
    log_prior = _log(shares) + (0 if extra is None else extra)
    characters = np.ascontiguousarray(evidence.characters(genotypes).T)

    def log_joint(weights: Matrix) -> Array:
        weights = weights if rows is None else weights[rows]
        blocks = chunks(weights.shape[0], _BLOCK_CELLS)
        fits = map_threads(lambda some: weights[some] @ characters, blocks, evidence.threads)
        return np.concatenate(fits) + log_prior

    single = log_joint(evidence.weights)
    poor_score = np.full(len(single), _NEVER)
    if evidence.poor_weights is not None:
        as_poor = log_joint(evidence.poor_weights) + np.float32(np.log(_POOR_ODDS))
        if evidence.sets_poor_aside:
            poor_score = _normalise(as_poor).astype(np.float64)
        else:
            single = np.logaddexp(single, as_poor)

    pairs = np.outer(shares, shares) * _visible_pairs(genotypes, evidence.entries.sites)
    visible, first = float(pairs.sum()), single.argmax(axis=1)
    second, pair_score = _pair_up(evidence, genotypes, pairs, first, rows, extra)
    single_score = _normalise(single)
    rate = _doublet_rate(doublets, visible * sizes.sum())
    if rows is None and evidence.entries.is_panel and visible:
        rate = _likeliest_rate(pair_score - np.logaddexp(single_score, poor_score), visible)

    kinds = np.array([single_score, pair_score + np.log(rate) + rate * visible, poor_score]).T
    _normalise(kinds)
    single *= kinds[:, :1].astype(np.float32)
    single *= single >= _NEGLIGIBLE
    aside = kinds[:, 1:] * (kinds[:, 1:] >= _NEGLIGIBLE)
    total = single.sum(axis=1) + aside.sum(axis=1)
    single /= total[:, None].astype(np.float32)
    doublet, poor = aside.T / total
    return Assignment(single, doublet, np.c_[first, second], pair_score, poor, poor_score, visible)


def _pair_up(
    evidence: Evidence, genotypes: Array, pairs: Array, first: Array, rows: Array | None, extra: Array | None
) -> tuple[Array, Array]:
    """Each cell's likeliest partner for its `first` clone, and its log likelihood ratio over all the partners."""
    second, pair_score = np.zeros_like(first), np.full(len(first), _NEVER)
    states = genotypes if evidence.doublet_weights is None else evidence.states(genotypes)

    def pair_up(clone: int) -> None:
        own, partners = np.flatnonzero(first == clone), np.flatnonzero(pairs[clone])
        cells = own if rows is None else rows[own]
        joined = evidence.characters(join_genotypes(genotypes[partners], genotypes[clone], evidence.entries.sites))
        scores = evidence.weights[cells] @ joined.T + _log(2 * pairs[clone, partners])
        if evidence.doublet_weights is not None:
            gain = evidence.doublet_weights[cells] @ doublet_characters(states[:, partners], states[:, clone]).T
            scores += np.logaddexp(gain + _EVEN_DOUBLETS[0], _EVEN_DOUBLETS[1])
        if extra is not None:  # a doublet's depth lies between its clones', so it fits about as the better one does
            scores += np.maximum(extra[own][:, partners], extra[own, clone, None])
        second[own] = partners[scores.argmax(axis=1)]
        pair_score[own] = _normalise(scores)

    map_threads(pair_up, [clone for clone in np.unique(first) if pairs[clone].any()], evidence.threads)
    return second, pair_score


def _doublet_rate(doublets: float, exposure: float) -> float:
    return min((doublets + DOUBLET_PRIOR[0]) / (exposure + DOUBLET_PRIOR[1]), MAX_DOUBLET_RATE)


def _likeliest_rate(log_odds: Array, visible: float) -> float:
    """From each cell's log likelihood ratio as a doublet. One step of EM would never leave a rate near 0."""
    rate = _doublet_rate(0, 0)
    for _ in range(_RATE_STEPS):
        doublets = expit(log_odds + np.log(rate) + rate * visible).sum()
        rate = _doublet_rate(doublets, visible * len(log_odds))
    return rate


def join_genotypes(first: Array, second: Array, sites: int) -> Array:
    """A doublet is mutated where either of its cells is, and homozygous where both are."""
    joined = first * second
    joined[..., :sites] = first[..., :sites] + second[..., :sites] - joined[..., :sites]
    return joined


def _visible_pairs(genotypes: Array, sites: int) -> Array:
    """(nodes, nodes) bool: each of the two has an allele that the other lacks."""
    alleles = np.c_[genotypes[:, :sites] > 0.5, genotypes[:, sites:] <= 0.5].astype(np.float32)
    adds = alleles @ (1 - alleles).T > 0
    return adds & adds.T


def _log(values: Array) -> Array:
    return np.log(values, out=np.full(values.shape, _NEVER), where=values > 0).astype(np.float32)


def _normalise(scores: Array) -> Array:
    """Turn rows of log scores into probabilities, in place. Returns the log of each row's total."""
    top = scores.max(axis=1, keepdims=True)
    np.exp(np.maximum(scores - top, -60), out=scores)  # smaller numbers are subnormal, and slow
    total = scores.sum(axis=1, keepdims=True)
    scores /= total
    return (top + np.log(total))[:, 0]
