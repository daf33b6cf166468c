"""RDAClone's steps: recover, cluster, take each cluster's consensus, and join them in a spanning tree."""

from __future__ import annotations

import numpy as np

from karyoflow.genotypes.rdaclone.recover import recover_genotypes
from karyoflow.genotypes.result import Estimate
from karyoflow.model import Array
from karyoflow.numerics.clustering import distinct_rows, louvain_jaccard
from karyoflow.numerics.tree import spanning_tree
from karyoflow.params.genotypes import GenotypeParams

_MAX_NEIGHBOURS = 30  # a clone with fewer cells than neighbours is hidden; RobustClone's 150 hides most
_MIN_NEIGHBOURS = 3


def run_paper(calls: Array, params: GenotypeParams, rng: np.random.Generator, threads: int = 1) -> Estimate:
    """Clones from `calls` (cells, sites). Clusters with one consensus are one clone."""
    recovered = recover_genotypes(calls, params, rng)
    genotypes = np.rint(recovered.values).clip(0, max(calls.max(), 0)).astype(np.int8)
    neighbours = params.genotype_neighbours or neighbours_for(len(calls))
    cluster = louvain_jaccard(recovered.latent, neighbours, rng, threads=threads)
    if len(calls) <= neighbours + 1:  # everyone is everyone's neighbour, so the graph says nothing
        cluster = np.arange(len(calls))
    profiles = np.array([recovered.values[cluster == label].mean(axis=0) for label in range(cluster.max() + 1)]).T
    blocks = louvain_jaccard(profiles, neighbours_for(len(profiles)), rng, threads=threads)
    candidates = np.r_[np.zeros((1, calls.shape[1]), np.int8), consensus(genotypes, cluster)]
    first, clone = distinct_rows(candidates)
    return Estimate(genotype_tree(candidates[first]), candidates[first], clone[1:][cluster], genotypes, blocks)


def neighbours_for(points: int) -> int:
    return int(np.clip(points // 8, _MIN_NEIGHBOURS, _MAX_NEIGHBOURS))


def consensus(genotypes: Array, cluster: Array) -> Array:
    """(clusters, sites) the most frequent genotype in each cluster."""
    members = (genotypes[cluster == label] for label in range(cluster.max() + 1))
    return np.array([np.argmax([(rows == call).sum(axis=0) for call in range(3)], axis=0) for rows in members], np.int8)


def genotype_tree(clone_genotypes: Array) -> Array:
    """The minimum spanning tree under Euclidean distance, rooted at row 0. Squaring the distances keeps the tree."""
    values = clone_genotypes.astype(np.float32)
    products = values @ values.T
    return spanning_tree(products.diagonal()[:, None] + products.diagonal() - 2 * products)
