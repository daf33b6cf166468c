"""RDAClone's extended robust deep autoencoder: split the calls X into a low-rank L and sparse errors S."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from karyoflow.model import Array
from karyoflow.numerics.autoencoder import Autoencoder
from karyoflow.numerics.device import choose_device
from karyoflow.numerics.svd import leading_components
from karyoflow.params.genotypes import GenotypeParams

_ROUNDS = 6  # alternations of L and S; more of them fit noise
_STEPS_PER_ROUND = 12  # the network starts at the SVD's solution, so it needs few
_BATCH_CELLS = 256
_HIDDEN = (128,)
_LEARNING_RATE = 3e-4
_MAX_RANK = 100
_MIN_RANK = 2
_POWER_STEPS, _RANK_STEPS = 8, 4

LowRank = Callable[[Array], tuple[Array, Array]]  # (cells, sites) to its latent coordinates and reconstruction


@dataclass(frozen=True)
class Recovered:
    values: Array  # (cells, sites) float32: L, on the scale of the calls
    latent: Array  # (cells, rank) float32


def recover_genotypes(calls: Array, params: GenotypeParams, rng: np.random.Generator) -> Recovered:
    """Fit L to X - S and shrink X - L into S, in turn. `calls` is (cells, sites), negative where missing."""
    observed = calls >= 0
    mean = (calls.sum(axis=0, where=observed) / np.maximum(observed.sum(axis=0), 1)).astype(np.float32)
    centred = np.where(observed, calls - mean, np.float32(0))
    basis = leading_directions(centred, rng)
    fit = _svd(basis) if params.genotype_denoiser == "svd" else _autoencoder(basis, params, rng)
    cleaned = centred
    for _ in range(_ROUNDS):
        latent, low_rank = fit(cleaned)
        cleaned = remove_errors(centred, observed, low_rank, params.genotype_threshold)
    low_rank += mean
    return Recovered(low_rank, latent)


def remove_errors(values: Array, observed: Array, low_rank: Array, threshold: float) -> Array:
    """X - S, where S is the soft-thresholded residual on observed entries and the whole residual on missing ones."""
    kept = values - low_rank
    np.clip(kept, -threshold, threshold, out=kept)
    kept *= observed
    kept += low_rank
    return kept


def leading_directions(centred: Array, rng: np.random.Generator) -> Array:
    """(sites, rank) the principal directions that stand above noise, by a randomised SVD."""
    found = leading_components(centred, _MAX_RANK, rng, _POWER_STEPS, spare=0)
    rank = signal_rank(len(centred), np.einsum("ij,ij->j", centred, centred), found.directions, found.singular**2)
    return found.directions[:, : max(rank, _MIN_RANK)].copy()


def signal_rank(cells: int, by_site: Array, basis: Array, energy: Array) -> int:
    """Noise alone gives singular values up to about the length of a row plus that of a long column.

    `by_site` and `energy` are the sums of squares of each site, and along each direction of `basis`.
    """
    sites, rank = len(by_site), 0
    for _ in range(_RANK_STEPS):
        left = (
            np.maximum(by_site - basis[:, :rank] ** 2 @ energy[:rank], 0)
            * cells
            / (cells - rank)
            * sites
            / (sites - rank)
        )
        edge = np.sqrt(left.sum() / cells) + np.sqrt(left @ left / max(left.sum(), 1e-9))
        rank = min(int((energy > edge**2).sum()), len(energy) - 1)
    return rank


def _power_step(values: Array, basis: Array) -> Array:
    return np.linalg.qr(values.T @ (values @ basis))[0]


def _svd(basis: Array) -> LowRank:
    def fit(values: Array) -> tuple[Array, Array]:
        nonlocal basis
        basis = _power_step(values, basis)
        latent = values @ basis
        return latent, latent @ basis.T

    return fit


def _autoencoder(basis: Array, params: GenotypeParams, rng: np.random.Generator) -> LowRank:
    sites, rank = basis.shape
    network = Autoencoder(sites, _HIDDEN, rank, params.seed, choose_device(params.device), _LEARNING_RATE, basis)

    def fit(values: Array) -> tuple[Array, Array]:
        sample = values[rng.permutation(len(values))[: _STEPS_PER_ROUND * _BATCH_CELLS]]
        network.train(sample, max(1, _STEPS_PER_ROUND * _BATCH_CELLS // max(len(sample), _BATCH_CELLS)), _BATCH_CELLS)
        return network.encode(values), network.reconstruct(values)

    return fit
