from itertools import pairwise

import numpy as np
import pytest

from karyoflow.numerics.autoencoder import Autoencoder
from karyoflow.numerics.device import CPU, torch_device


def low_rank(seed=0):
    rng = np.random.default_rng(seed)
    return (rng.normal(size=(400, 2)) @ rng.normal(size=(2, 12))).astype(np.float32)


def test_training_recovers_low_rank_data():
    data = low_rank()
    model = Autoencoder(12, [32, 16], 2, learning_rate=5e-3)
    model.train(data, 60, batch_size=64)
    assert np.mean((model.reconstruct(data) - data) ** 2) < 0.03 * data.var()


def test_training_in_two_goes_equals_training_in_one():
    data = low_rank()
    once, twice = Autoencoder(12, [8], 2, seed=3), Autoencoder(12, [8], 2, seed=3)
    once.train(data, 4)
    twice.train(data, 2)
    twice.train(data, 2)
    np.testing.assert_array_equal(once.encode(data), twice.encode(data))


def test_with_a_basis_it_starts_as_that_projection():
    data = low_rank()
    basis = np.linalg.svd(data, full_matrices=False)[2][:2].T
    model = Autoencoder(12, [8, 4], 2, basis=basis)
    np.testing.assert_allclose(model.encode(data), data @ basis, atol=1e-4)
    np.testing.assert_allclose(model.reconstruct(data), data, atol=1e-4)


def train_in_plain_torch(data, sizes, basis, epochs, batch_size):
    """The same network from the same random numbers, by torch's own layers, autograd and Adam."""
    import torch

    rng, weights = np.random.default_rng(0), []

    def learnt(start):
        weights.append(torch.tensor(start, dtype=torch.float32, requires_grad=True))
        return weights[-1]

    def half(sizes, linear):
        starts = [(rng.uniform(-1, 1, (a, b)) / a**0.5, rng.uniform(-1, 1, b) / a**0.5) for a, b in pairwise(sizes)]
        if linear is not None:
            starts[-1] = [0 * start for start in starts[-1]]
            linear = learnt(linear.copy())
        *hidden, last = [(learnt(matrix), learnt(offset)) for matrix, offset in starts]

        def apply(rows):
            deep = rows
            for matrix, offset in hidden:
                deep = torch.nn.functional.leaky_relu(deep @ matrix + offset)
            return deep @ last[0] + last[1] + (0 if linear is None else rows @ linear)

        return apply

    encode, decode = half(sizes, basis), half(sizes[::-1], None if basis is None else basis.T)
    optimiser, rows = torch.optim.Adam(weights), torch.from_numpy(data)
    for _ in range(epochs):
        for picked in torch.from_numpy(rng.permutation(len(rows))).split(batch_size):
            optimiser.zero_grad()
            torch.nn.functional.mse_loss(decode(encode(rows[picked])), rows[picked]).backward()
            optimiser.step()
    return decode(encode(rows)).detach().numpy()


@pytest.mark.parametrize("with_basis", [False, True])
@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_training_equals_plain_torch_in_either_library(library, with_basis):
    pytest.importorskip("torch", reason="scripts/with-env --gpu installs torch")
    data = low_rank() + np.random.default_rng(1).normal(size=(400, 12)).astype(np.float32)
    basis = np.eye(12, 2) if with_basis else None
    model = Autoencoder(12, [16, 8], 2, device=CPU if library == "numpy" else torch_device("cpu"), basis=basis)
    before = model.reconstruct(data)
    model.train(data, 5, batch_size=64)
    plain = train_in_plain_torch(data, [12, 16, 8, 2], basis, 5, 64)
    assert np.abs(plain - before).max() > 0.1
    np.testing.assert_allclose(model.reconstruct(data), plain, atol=1e-3)
