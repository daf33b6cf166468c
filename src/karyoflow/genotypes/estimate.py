"""The refined estimate: the best mixture, its germline, its copy numbers and the support of its edges."""

from __future__ import annotations

import logging

import numpy as np

from karyoflow.genotypes.depth.levels import Levels
from karyoflow.genotypes.depth.place import LEAST_REGIONS, Placed, place_copy_number
from karyoflow.genotypes.mixture.assignment import join_genotypes
from karyoflow.genotypes.mixture.errors.evidence import Evidence
from karyoflow.genotypes.mixture.germline import in_every_cell, root_at_trunk
from karyoflow.genotypes.mixture.model import Mixture, iterate
from karyoflow.genotypes.mixture.moves import edge_support, without_vacant_nodes
from karyoflow.genotypes.mixture.refine import refine
from karyoflow.genotypes.result import Estimate, GenotypeMatrix, SiteModel, Start
from karyoflow.model import Array
from karyoflow.numerics.clustering import distinct_rows
from karyoflow.numerics.parallel import chunks
from karyoflow.params.genotypes import GenotypeParams

log = logging.getLogger(__name__)

_BLOCK_CELLS = 64


def refined_estimate(
    matrix: GenotypeMatrix, start: Start, params: GenotypeParams, rng: np.random.Generator, threads: int = 1
) -> Estimate:
    search = refine(matrix, start, params.genotype_min_cells, rng, threads)
    evidence, mixture = search.evidence, without_vacant_nodes(search.evidence, search.mixture)
    somatic = np.full(len(matrix.sites), params.genotype_all_somatic) | (matrix.loci.somatic if matrix.loci else False)
    everywhere = in_every_cell(evidence, mixture)
    mixture = root_at_trunk(evidence, mixture, everywhere, somatic)
    origin = np.select([matrix.germline(), everywhere & ~somatic], ["germline", "every_cell"], "somatic")
    if evidence.poor_weights is not None:
        evidence.sets_poor_aside = False
        mixture = iterate(evidence, mixture)
    placed = _with_copy_number(matrix, evidence, mixture, params.genotype_min_cells)
    mixture = placed.mixture if placed else mixture

    cells, clones, sites = mixture.cells, mixture.tree.genotypes, len(matrix.sites)
    flagged = cells.doublet > 0.5
    single = cells.membership / np.maximum(cells.membership.sum(axis=1, keepdims=True), 1e-9)
    genotypes = np.concatenate([_decode(single[rows] @ clones, sites) for rows in chunks(len(single), _BLOCK_CELLS)])
    first, second = clones[cells.pair[flagged].T]
    genotypes[flagged] = _decode(join_genotypes(first, second, sites), sites)
    clone_genotypes = _decode(clones, sites)
    return Estimate(
        mixture.tree.parent,
        clone_genotypes,
        np.where(flagged, -1, cells.membership.argmax(axis=1)),
        genotypes,
        distinct_rows(clone_genotypes.T > 0)[1],
        edge_support(evidence, mixture, placed.depth_gain if placed else lambda _: 0),
        cells.membership,
        cells.doublet,
        np.where(flagged[:, None], cells.pair, -1),
        _site_model(evidence, origin.astype(object)),
        placed.copy_number(matrix.regions) if placed and matrix.regions else None,
    )


def _with_copy_number(matrix: GenotypeMatrix, evidence: Evidence, mixture: Mixture, min_cells: int) -> Placed | None:
    if matrix.regions is None:
        return None
    levels, names = Levels.measure(matrix.regions), matrix.regions.names
    if len(levels.regions) < LEAST_REGIONS:
        log.warning(
            "Copy number was not called: it needs %d regions with reads, not %d.", LEAST_REGIONS, len(levels.regions)
        )
        return None
    if failed := np.delete(np.array(names, dtype=object), levels.regions).tolist():
        log.info("%d regions have too few reads for copy number: %s", len(failed), ", ".join(failed))
    return place_copy_number(evidence, mixture, levels, min_cells)


def _decode(probabilities: Array, sites: int) -> Array:
    genotypes = (probabilities[:, :sites] > 0.5).astype(np.int8)
    return genotypes + (probabilities[:, sites:] > 0.5) if probabilities.shape[1] > sites else genotypes


def _site_model(evidence: Evidence, origin: Array) -> SiteModel:
    entries, alleles, signal = evidence.entries, evidence.alleles, evidence.signal
    leader = np.where(entries.by_site(alleles.link) > 0, entries.leader, -1)
    if not signal.has_reads:
        return SiteModel(origin, alleles.dropout.site, leader)
    return SiteModel(origin, alleles.dropout.site, leader, signal.errors(), signal.biases(), signal.imbalances())
