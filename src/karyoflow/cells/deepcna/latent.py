"""DeepCNA's cross-cell segmentation: an autoencoder over bins, and CBS on each latent dimension."""

from __future__ import annotations

from functools import partial

import numpy as np

from karyoflow.cells.sample import Genome
from karyoflow.model import Array
from karyoflow.numerics.autoencoder import Autoencoder
from karyoflow.numerics.cbs import segment
from karyoflow.numerics.device import choose_device
from karyoflow.numerics.parallel import map_threads
from karyoflow.numerics.svd import leading_components
from karyoflow.params.cells import CellParams

HIDDEN = (256, 128, 64)
_COMPONENTS = 32  # what the network sees of each bin, however many cells there are
_MOST_DIMENSIONS = 4
_LEAST_VARIANCE = 0.03  # of the first dimension's; weaker ones hold more waves than events
_NOISE_MARGIN = 1.2  # over the largest singular value of pure noise
_MOST_EPOCHS = 3  # from the SVD's solution; ten gave the same accuracy
_LEAST_GAIN = 0.01  # share of the loss that an epoch must remove for training to go on
_PERMUTATIONS = 2_000  # these breakpoints are only candidates, so a borderline split may fall either way
_LEAST_STEP_SD = 1.0  # CBS assumes independent bins, so waves of bias give it many smaller steps
_FLOOR = 0.1  # of the cell's mean, added before the logarithm so that empty bins stay finite


def log_ratios(counts: Array, expected: Array) -> Array:
    """(cells, bins) log2 of reads over expected, centred in each cell."""
    offset = _FLOOR * expected + np.float32(0.5)
    logs = np.log2((counts + offset) / (expected + offset))
    return logs - logs.mean(axis=1, keepdims=True)


def signal_rank(singular: Array, shape: tuple[int, ...]) -> int:
    """How many components of a matrix with noise of unit variance stand above that noise; at least 1."""
    return max(int((singular > _NOISE_MARGIN * np.sqrt(shape).sum()).sum()), 1)


def embed_bins(ratios: Array, params: CellParams, rng: np.random.Generator) -> Array:
    """(dimensions, bins) latent code of `ratios` (cells, bins), whose noise has unit variance (equation 2)."""
    components = leading_components(ratios.T, max(_COMPONENTS, params.latent_size or 0), rng)
    scores, singular = components.scores, components.singular
    leading = singular[:_MOST_DIMENSIONS]
    size = params.latent_size or signal_rank(leading[leading**2 >= _LEAST_VARIANCE * singular[0] ** 2], ratios.shape)
    size = min(size, len(singular))
    if params.epochs == 0:
        return scores[:, :size].T
    data, basis = (ratios.T, None) if params.epochs else (scores, np.eye(len(singular), size))
    data = np.ascontiguousarray(data / max(float(data.std()), 1e-6))
    device = choose_device(params.device, long_training=bool(params.epochs))
    network = Autoencoder(data.shape[1], HIDDEN, size, params.seed, device, params.learning_rate, basis)
    losses = network.train(data, params.epochs or 2, params.batch_size)
    while not params.epochs and len(losses) < _MOST_EPOCHS and losses[-1] < (1 - _LEAST_GAIN) * losses[-2]:
        losses += network.train(data, 1, params.batch_size)
    return network.encode(data).T


def find_breakpoints(latent: Array, genome: Genome, alpha: float, threads: int) -> Array:
    """The segment edges of every latent dimension, merged."""
    split = partial(segment, edges=genome.edges, alpha=alpha, undo_sd=_LEAST_STEP_SD, permutations=_PERMUTATIONS)
    return np.unique(np.concatenate(map_threads(split, latent, threads)))
