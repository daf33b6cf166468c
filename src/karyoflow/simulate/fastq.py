"""Raw reads from a small genome with repeats."""

from __future__ import annotations

import gzip
from pathlib import Path

import numpy as np

from karyoflow.model import Array

LENGTH_BP, BIN_BP, READ_BP = 1_000_000, 20_000, 60
CHROMS = ["chr1", "chr2", "chr3", "chr4"]
BINS_EACH = LENGTH_BP // BIN_BP
DUPLICATED_BINS = [5, 6, 2 * BINS_EACH + 30, 2 * BINS_EACH + 31]  # two identical copies of 40 kb
_BASES = np.frombuffer(b"ACGT", np.uint8)
_ADAPTER = np.array(["ACGT".index(base) for base in "AGATCGGAAGAGCACACGTCTGAACTCCAGTCACATCTCGTATGCCGTCTTCTGCTTGAAAA"])


def make_genome(path: Path, rng: np.random.Generator) -> Array:
    """A tenth of it is copies of one short element, each 3% from the original."""
    genome = rng.integers(0, 4, len(CHROMS) * LENGTH_BP)
    element = rng.integers(0, 4, 300)
    for start in rng.integers(0, len(genome) - 300, len(genome) // 3000):
        genome[start : start + 300] = np.where(rng.random(300) < 0.03, rng.integers(0, 4, 300), element)
    original, copy = (slice(first * BIN_BP, (first + 2) * BIN_BP) for first in DUPLICATED_BINS[::2])
    genome[copy] = genome[original]
    sequences = _BASES[genome].reshape(len(CHROMS), -1)
    path.write_text(
        "".join(f">{name}\n{text.tobytes().decode()}\n" for name, text in zip(CHROMS, sequences, strict=True))
    )
    return genome


def draw_fragments(copies: Array, count: int, rng: np.random.Generator, duplicated: float = 0.1) -> tuple[Array, Array]:
    """Starts and lengths. Some are shorter than a read, which then runs into the adapter."""
    bins = rng.choice(len(copies), count, p=copies / copies.sum())
    starts = bins * BIN_BP + rng.integers(0, BIN_BP - 400, count)
    lengths = rng.integers(45, 400, count)
    order = rng.permutation(np.r_[np.arange(count), rng.integers(0, count, round(count * duplicated))])
    return starts[order], lengths[order]


def write_reads(paths: list[Path], genome: Array, starts: Array, lengths: Array, rng: np.random.Generator) -> None:
    """One file of single reads, or two of mates."""
    steps = np.arange(READ_BP)
    forward = genome[starts[:, None] + steps]
    backward = 3 - genome[(starts + lengths - 1)[:, None] - steps]
    beyond = steps - lengths[:, None]
    for mate, (path, reads) in enumerate(zip(paths, (forward, backward), strict=False), 1):
        reads = np.where(beyond >= 0, _ADAPTER[beyond.clip(0)], reads)
        reads = np.where(rng.random(reads.shape) < 0.003, rng.integers(0, 4, reads.shape), reads)
        records = (
            f"@r{number}/{mate}\n{read.tobytes().decode()}\n+\n{'I' * READ_BP}\n"
            for number, read in enumerate(_BASES[reads])
        )
        text = "".join(records).encode()
        path.write_bytes(gzip.compress(text, 1) if path.suffix == ".gz" else text)
