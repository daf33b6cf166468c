"""A fully connected autoencoder with a mirrored decoder, trained by Adam on the squared error.

It is written in the operations that numpy and torch share: numpy runs it on a CPU, and torch on a GPU. Importing
torch takes three times as long as a default run's training, so a CPU does without it, and without its autograd.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from karyoflow.model import Array
from karyoflow.numerics.device import CPU, Device, Tensor
from karyoflow.numerics.parallel import chunks

_LEAK = 0.01  # slope of the activation below zero
_MEAN_DECAY, _SQUARE_DECAY, _EPSILON = 0.9, 0.999, 1e-8  # Adam's usual settings
_ROWS_AT_ONCE = 4096  # bounds the memory of encoding


class _Weights:
    """An array of weights, with Adam's running means of its gradient and of that gradient's square."""

    def __init__(self, start: Array, device: Device) -> None:
        self.value = device.put(np.array(start, np.float32))
        self._mean, self._square = (device.xp.zeros_like(self.value) for _ in range(2))
        self._steps = 0

    def descend(self, gradient: Tensor, learning_rate: float) -> None:
        """One step of Adam, in the memory of `gradient`."""
        self._steps += 1
        self._mean *= _MEAN_DECAY
        self._mean += (1 - _MEAN_DECAY) * gradient
        gradient *= gradient
        gradient *= 1 - _SQUARE_DECAY
        self._square *= _SQUARE_DECAY
        self._square += gradient
        mean_share = 1 - _MEAN_DECAY**self._steps  # both running means start from 0
        root_share = (1 - _SQUARE_DECAY**self._steps) ** 0.5
        change = self._mean / (self._square**0.5 + _EPSILON * root_share)
        change *= learning_rate * root_share / mean_share
        self.value -= change


@dataclass(frozen=True)
class _Layer:
    weights: _Weights  # (inputs, outputs)
    offsets: _Weights  # (outputs,)


class _Half:
    """The encoder or the decoder: a deep path, plus a `linear` one (inputs, outputs) if there is one.

    Weights start uniform within 1 / sqrt(inputs). Beside a linear path, the last layer starts at zero.
    """

    def __init__(self, sizes: Sequence[int], linear: Array | None, rng: np.random.Generator, device: Device) -> None:
        self._xp = device.xp
        self._linear = None if linear is None else _Weights(np.ascontiguousarray(linear), device)
        self._layers = []
        for place, (inputs, outputs) in enumerate(pairwise(sizes), 2):
            width = 0 if linear is not None and place == len(sizes) else 1 / np.sqrt(inputs)
            weights, offsets = rng.uniform(-1, 1, (inputs, outputs)), rng.uniform(-1, 1, outputs)
            self._layers.append(_Layer(_Weights(weights * width, device), _Weights(offsets * width, device)))

    def forward(self, rows: Tensor) -> list[Tensor]:
        """The input of each layer, and last the output."""
        values = [rows]
        for layer in self._layers:
            output = values[-1] @ layer.weights.value
            output += layer.offsets.value
            is_hidden = layer is not self._layers[-1]
            values.append(self._xp.maximum(output, _LEAK * output) if is_hidden else output)
        if self._linear is not None:
            values[-1] += rows @ self._linear.value
        return values

    def backward(self, values: list[Tensor], gradient: Tensor, learning_rate: float, pass_on: bool) -> Tensor:
        """Take a step, given what `forward` gave and the loss's `gradient` by the output.

        With `pass_on`, returns the gradient by the input.
        """
        by_linear = 0
        if self._linear is not None:
            by_linear = gradient @ self._linear.value.T if pass_on else 0
            self._linear.descend(values[0].T @ gradient, learning_rate)
        for place in reversed(range(len(self._layers))):
            layer, inputs = self._layers[place], values[place]
            by_weights, by_offsets = inputs.T @ gradient, gradient.sum(0)
            if place or pass_on:
                gradient = gradient @ layer.weights.value.T
            if place:
                gradient *= self._xp.sign(inputs).clip(_LEAK, 1)  # the activation's slope
            layer.weights.descend(by_weights, learning_rate)
            layer.offsets.descend(by_offsets, learning_rate)
        return gradient + by_linear if pass_on else None


class Autoencoder:
    """Rows are samples. Weights and Adam's moments persist, so `train` can be called again on new data.

    With `basis` (features, latent), orthonormal, the network starts as the projection on that basis: a linear
    path runs beside the deep one, whose last layers start at zero.
    """

    def __init__(
        self,
        features: int,
        hidden: Sequence[int],
        latent: int,
        seed: int = 0,
        device: Device = CPU,
        learning_rate: float = 1e-3,
        basis: Array | None = None,
    ) -> None:
        self._device, self._learning_rate = device, learning_rate
        self._rng = np.random.default_rng(seed)
        sizes = [features, *hidden, latent]
        self._encoder = _Half(sizes, basis, self._rng, device)
        self._decoder = _Half(sizes[::-1], None if basis is None else basis.T, self._rng, device)

    def train(self, data: Array, epochs: int, batch_size: int = 256) -> list[float]:
        """Train on `data` (samples, features) for some more epochs. Returns each epoch's mean squared error."""
        rows = self._put(data)
        losses = []
        for _ in range(epochs):
            order = self._device.put(self._rng.permutation(len(rows)))
            squares = sum(self._step(rows[order[batch]]) for batch in chunks(len(rows), batch_size))
            losses.append(squares / data.size)
        return losses

    def encode(self, data: Array) -> Array:
        """(samples, latent) float32."""
        return self._evaluate([self._encoder], data)

    def reconstruct(self, data: Array) -> Array:
        """(samples, features) float32."""
        return self._evaluate([self._encoder, self._decoder], data)

    def _put(self, data: Array) -> Tensor:
        return self._device.put(np.require(data, np.float32, ["C", "W"]))

    def _evaluate(self, halves: list[_Half], data: Array) -> Array:
        parts = []
        for block in chunks(len(data), _ROWS_AT_ONCE):
            rows = self._put(data[block])
            for half in halves:
                rows = half.forward(rows)[-1]
            parts.append(self._device.get(rows))
        return np.concatenate(parts)

    def _step(self, batch: Tensor) -> float:
        """Returns the batch's sum of squared errors before the step."""
        encoded = self._encoder.forward(batch)
        decoded = self._decoder.forward(encoded[-1])
        error = decoded[-1] - batch
        entries = error.reshape(-1)
        squares = float(entries @ entries)
        error *= 2 / len(entries)  # now the gradient of their mean
        by_code = self._decoder.backward(decoded, error, self._learning_rate, pass_on=True)
        self._encoder.backward(encoded, by_code, self._learning_rate, pass_on=False)
        return squares
