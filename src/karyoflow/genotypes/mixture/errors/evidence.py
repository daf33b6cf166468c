"""The evidence that each cell gives on each site, under the error model.

A cell's log likelihood is linear in its clone's *characters*, which are these columns in turn:

    mutated       one for each site        weight  log L(1) - log L(0)
    homozygous    likewise, unless calls   weight  log L(2) - log L(1)
                  are only 0 and 1
    linked        one for each follower:   weight  log L(1 | the leader's call) - log L(1)
                  it and its leader are both heterozygous

The first two kinds are a clone's `genotypes`.
"""

from __future__ import annotations

from copy import copy

import numpy as np
from scipy.sparse import csr_array

from karyoflow.genotypes.mixture.errors import kernels
from karyoflow.genotypes.mixture.errors.alleles import Alleles
from karyoflow.genotypes.mixture.errors.doublets import doublet_weights
from karyoflow.genotypes.mixture.errors.entries import Entries, Matrix
from karyoflow.genotypes.mixture.errors.rates import cell_factors
from karyoflow.genotypes.mixture.errors.signal import ALT_ONLY, BOTH, REF_ONLY, Signal
from karyoflow.model import Array

# A cell's zeros may mean that it lacks the mutations. So the sites' dropout rates count for this many calls in its own,
# and nine zeros in ten never beat a normal cell. Fewer do where calls of 2 show the other half of the dropout.
_DROPOUT_CALLS = (100.0, 20.0)
# How calls of 0, 1 and 2 count as: clean and false when unmutated; reference only, both and alternate only when not.
_ROLES_OF_CALLS = np.array([[1, 0, 0], [0, 1, 1], [1, 0, 0], [0, 1, 0], [0, 0, 1]], np.float32)
_SIGNAL_STEPS = 2
# A few percent of a panel's cells lose an allele nearly everywhere, and have too few calls for a rate of their own.
_POOR_DROPOUT = 30.0  # times the odds


class Evidence:
    """`weights` (cells, characters), dense or sparse, and the error model that gave them."""

    def __init__(self, entries: Entries, threads: int = 1) -> None:
        self.entries, self.threads = entries, threads
        self.signal, self.alleles = Signal(entries), Alleles.expected(entries)
        self.factors, self._factor_cost = np.ones((entries.cells, 2)), 0.0  # on false positives, and on dropout
        self.layers = 1 if entries.is_binary else 2
        self.genotype_columns = self.layers * entries.sites
        self._counts_are_calls = entries.is_hard and not len(entries.followers)
        if self._counts_are_calls:
            calls = entries.codes[entries.patterns.code][entries.pattern]
            self._counts = _tidy(
                entries.spread([(calls == call).astype(np.float32) for call in range(self.layers + 1)])
            )
        self._roles = _ROLES_OF_CALLS[:, : self.layers + 1] if self._counts_are_calls else np.eye(5, dtype=np.float32)
        self.doublet_weights: Matrix | None = None  # what adds to the weights in a droplet with two cells
        self.poor_weights: Matrix | None = None  # the weights of a cell that amplified poorly
        self.sets_poor_aside = True  # so that they found no clone, and teach no rate
        self._reweigh()

    def copy(self) -> Evidence:
        """One that can be fitted without changing this."""
        other = copy(self)
        other.signal = self.signal.copy()
        return other

    def states(self, genotypes: Array) -> Array:
        """(3, nodes, sites) the probabilities of 0, 1 and 2."""
        mutated = genotypes[:, : self.entries.sites]
        homozygous = genotypes[:, self.entries.sites :] if self.layers > 1 else np.zeros_like(mutated)
        return np.array([1 - mutated, mutated - homozygous, homozygous]).clip(0)

    def characters(self, genotypes: Array) -> Array:
        followers = self.entries.followers
        if not len(followers):
            return genotypes
        heterozygous = self.states(genotypes)[1]
        return np.hstack([genotypes, heterozygous[:, followers] * heterozygous[:, self.entries.leader[followers]]])

    def fit(self, membership: Array, genotypes: Array, reads_too: bool = True) -> None:
        """Learn the error model from `membership` (cells, nodes) and `genotypes` (nodes, columns)."""
        entries, states = self.entries, self.states(genotypes)
        if len(entries.followers):
            states = np.r_[states, (states[1] * states[1][:, entries.leader])[None]]
        elif entries.is_binary:
            states = states[:2]
        counts = np.zeros((3, len(entries.patterns.site)))
        found = self._tally(membership, states)[0].T
        counts[: len(found)] = found[:3]
        for _ in range(1 if entries.is_hard else _SIGNAL_STEPS):
            outcomes = self.alleles.posteriors(entries, self.signal.likelihood) * counts[..., None]
            if reads_too:
                self.signal.fit(outcomes.sum(axis=0))
            self.alleles = self.alleles.refit(entries, outcomes, self.signal.biases())
        if len(entries.followers):
            self.alleles = self.alleles.relink(entries, self.signal, found[3])
        self._fit_cells(*self._tally(membership, states[:2])[1].transpose(1, 2, 0))
        self._reweigh()

    def learn_cautiously(self) -> None:
        """Learn only what needs no clones: the links, and the dropout that takes both alleles alike."""
        heterozygous = np.arange(self.genotype_columns) < self.entries.sites
        self.fit(np.ones((self.entries.cells, 1), np.float32), heterozygous[None].astype(np.float32), reads_too=False)
        self.alleles = self.alleles.cautious(self.entries)
        self.factors, self._factor_cost = np.ones_like(self.factors), 0.0
        self._reweigh()

    def make_plain(self) -> None:
        """Forget, until the next fit, what a clone that has yet to be found might have taught the error model."""
        self.alleles, self.signal.likelihood = self.alleles.plain(), self.signal.plain()
        self._reweigh()

    def even_dropout(self) -> None:
        """The same, for dropout alone."""
        self.alleles = self.alleles.evened()
        self._reweigh()

    def plain_weights(self) -> Matrix:
        """The weights under rates in which no clone can hide."""
        return self._weigh(self.alleles.plain(), self.signal.plain(), np.ones_like(self.factors))[0]

    def pool(self, rows: Array, membership: Array) -> Array:
        """(nodes, columns): the weights of `rows`, then their counts of each outcome, summed by `membership`."""
        characters = self.weights.shape[1]
        pooled = np.zeros((membership.shape[1], characters + self._counts.shape[1]), np.float32)
        membership = np.ascontiguousarray(membership, np.float32)
        for matrix, offset in ((self.weights, 0), (self._counts, characters)):
            if isinstance(matrix, np.ndarray):
                kernels.pool_dense(matrix, rows, membership, pooled, offset)
            else:
                kernels.pool_sparse(matrix.indptr, matrix.indices, matrix.data, rows, membership, pooled, offset)
        return pooled

    def node_evidence(self, pooled: Array, genotypes: Array | None) -> Array:
        """(layers, nodes, sites) log L(1) and log L(2), less log L(0). Links need the leaders' `genotypes`."""
        entries = self.entries
        evidence = np.array(np.split(pooled[:, : self.genotype_columns], self.layers, axis=1))
        evidence[1:] += evidence[0]
        if genotypes is not None:
            leaders = self.states(genotypes)[1][:, entries.leader[entries.followers]]
            evidence[0][:, entries.followers] += leaders * pooled[:, self.genotype_columns : self.weights.shape[1]]
        return evidence

    def fold_links(self, weights: Matrix, genotype: Array) -> Matrix:
        """(cells, genotype columns) the weights of changes to a clone, with its links held as they are."""
        followers, columns = self.entries.followers, self.genotype_columns
        if not len(followers):
            return weights
        leaders = self.states(genotype[None])[1][0, self.entries.leader[followers]]
        targets = np.r_[followers, followers + self.entries.sites][: self.layers * len(followers)]
        sources = np.tile(np.arange(len(followers)), self.layers)
        fold = csr_array((np.r_[leaders, -leaders][: len(targets)], (sources, targets)), (len(followers), columns))
        return weights[:, :columns] + weights[:, columns:] @ fold

    def cost(self, pooled: Array, genotypes: Array) -> float:
        """What turns a likelihood at the present site rates into one with them integrated out.

        Without it, a rate that has absorbed a clone would keep it hidden, and a clone made of errors would stay.
        """
        sites, alleles = self.entries.sites, self.alleles
        counts = pooled[:, self.weights.shape[1] :].reshape(len(pooled), -1, sites)
        mutated = np.einsum("kcs,ks->cs", counts, genotypes[:, :sites])
        homozygous = np.einsum("kcs,ks->cs", counts, genotypes[:, sites:]) if self.layers > 1 else 0
        clean, false = (self._roles[:2] @ (counts.sum(axis=0) - mutated)).astype(np.float64).clip(0)
        ref_only, both, alt_only = (self._roles[2:] @ (mutated - homozygous)).astype(np.float64).clip(0)
        cost = alleles.false_positive.cost(false, clean) + alleles.dropout.cost(ref_only + alt_only, both)
        return cost + (alleles.direction.cost(alt_only, ref_only) if alleles.direction else 0)

    def _tally(self, membership: Array, states: Array) -> tuple[Array, Array]:
        """`kernels.tally` of the errors, and of the sites' rates."""
        entries, alleles = self.entries, self.alleles
        site = entries.patterns.site
        unmutated, heterozygous, _ = alleles.posteriors(entries, self.signal.likelihood)
        values = np.zeros((len(site), len(states), 2), np.float32)
        values[:, 0] = np.c_[1 - unmutated[:, REF_ONLY], alleles.false_positive.site[site]]
        values[:, 1] = np.c_[1 - heterozygous[:, BOTH], alleles.dropout.site[site]]
        return kernels.tally(entries.starts, entries.site, entries.pattern, membership, states, values)

    def _fit_cells(self, unmutated: Array, heterozygous: Array) -> None:
        """Each argument is (3, cells): errors, errors expected, and calls."""
        on_false, false_cost = cell_factors(unmutated)
        on_dropout, dropout_cost = cell_factors(heterozygous, _DROPOUT_CALLS[self.layers - 1])
        self.factors, self._factor_cost = np.c_[on_false, on_dropout], false_cost + dropout_cost

    def _reweigh(self) -> None:
        self.weights, unmutated = self._weigh(self.alleles, self.signal.likelihood, self.factors)
        # What scores are relative to: the log likelihood if nothing were mutated, with the error model's prior.
        self.baseline = unmutated - self.alleles.surprise - self.signal.cost - self._factor_cost
        if self.entries.is_panel and self.layers > 1:
            self.doublet_weights = doublet_weights(self.entries, self.signal, self.alleles)
            self.poor_weights = self._weigh(self.alleles, self.signal.likelihood, self.factors, _POOR_DROPOUT)[0]
        self._recount()

    def _recount(self) -> None:
        if not self._counts_are_calls:
            clean, mutated, _ = self.alleles.posteriors(self.entries, self.signal.likelihood).astype(np.float32)
            own = (1 - self.alleles.link).astype(np.float32)  # a repeated outcome says nothing of the site's rates
            roles = [clean[:, REF_ONLY], 1 - clean[:, REF_ONLY], *(own * mutated[:, [REF_ONLY, BOTH, ALT_ONLY]].T)]
            self._counts = self.entries.spread([role[self.entries.pattern] for role in roles])

    def _weigh(
        self, alleles: Alleles, likelihood: Array, factors: Array, poorness: float = 1.0
    ) -> tuple[Matrix, float]:
        """The weights, and the log likelihood if nothing were mutated."""
        entries = self.entries
        priors = alleles.outcome_priors()[:, entries.patterns.site]
        terms = np.empty((len(likelihood), 2, 3), np.float32)
        for state, faithful in enumerate((REF_ONLY, BOTH)):
            errors = priors[state] * (np.arange(5) != faithful)
            rate = errors @ np.ones(5)
            terms[:, state] = np.c_[
                rate / (1 - rate), likelihood[:, faithful], (errors * likelihood) @ np.ones(5) / rate
            ]
        found = kernels.likelihoods(entries.starts, entries.pattern, terms, factors.astype(np.float32), poorness)
        linked = None
        if len(entries.followers):
            linked = np.zeros(len(entries.site), np.float32)
        if alleles.links:
            repeated = np.choose(alleles.mirrored[entries.patterns.site], self.signal.repeats(likelihood))
            link, repeated = (values.astype(np.float32)[entries.pattern] for values in (alleles.link, repeated))
            linked = np.log(1 - link + link * repeated / found[1])
        unmutated, heterozygous = np.log(found, out=found)
        layers = [heterozygous - unmutated]
        if self.layers > 1:
            homozygous = np.log((priors[2] * likelihood) @ np.ones(5)).astype(np.float32)
            layers.append(homozygous[entries.pattern] - heterozygous)
        return entries.spread(layers, linked), float(unmutated.sum(dtype=np.float64))


def _tidy(matrix: Matrix) -> Matrix:
    if isinstance(matrix, csr_array):
        matrix.eliminate_zeros()
    return matrix
