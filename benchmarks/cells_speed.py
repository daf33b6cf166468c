"""Cost of the whole `cells` command, beside the paper's training of its autoencoder alone."""

import tempfile
import time
from itertools import pairwise
from pathlib import Path

import numpy as np

from benchmarks.common import KARYOFLOW, measure, parse_options, print_table
from karyoflow.formats.counts import read_counts, write_counts
from karyoflow.simulate.cells import Scenario, simulate_bins, simulate_cells

PAPER_EPOCHS, TIMED_EPOCHS = 500, 10


def paper_training_s(counts):
    """CPU seconds of 500 epochs in plain torch, scaled up from a few; imports and the first epoch are left out."""
    import torch

    torch.set_num_threads(1)
    data = torch.tensor(np.log2((counts + 1) / (counts + 1).mean(axis=1, keepdims=True)).T.copy(), dtype=torch.float32)
    sizes, layers = [len(counts), 256, 128, 64, 2], []
    for half in (sizes, sizes[::-1]):
        layers += [part for pair in pairwise(half) for part in (torch.nn.Linear(*pair), torch.nn.LeakyReLU())][:-1]
    network = torch.nn.Sequential(*layers)
    optimiser = torch.optim.Adam(network.parameters(), lr=1e-4)
    for epoch in range(TIMED_EPOCHS + 1):
        if epoch == 1:
            began = time.process_time()
        for rows in torch.randperm(len(data)).split(256):
            batch = data[rows]
            optimiser.zero_grad()
            torch.nn.functional.mse_loss(network(batch), batch).backward()
            optimiser.step()
    return (time.process_time() - began) * PAPER_EPOCHS / TIMED_EPOCHS


def simulate(folder, cells):
    scenario = Scenario(cells=cells, doublet_share=0.02, replicating_share=0.02, empty_share=0.01)
    path = Path(folder) / f"cells{cells}.tsv.gz"
    write_counts(path, simulate_cells(scenario, 1, simulate_bins(550_000, np.random.default_rng(0))).matrix)
    return path


def row(name, path, threads=1, baseline=False):
    with tempfile.TemporaryDirectory() as out:
        cost = measure([*KARYOFLOW, "cells", path, "--outdir", out, "--threads", threads])
        found = {"input": name, "threads": threads, "CPU s": cost.cpu_s, "wall s": cost.wall_s}
        found |= {"peak MB": cost.peak_mb, "report MB": Path(out, "report.html").stat().st_size / 1e6}
    if baseline:
        paper_s = paper_training_s(read_counts(path).counts)
        found |= {"paper's training, CPU s": paper_s, "times faster": paper_s / cost.cpu_s}
    return found


def main():
    options, rows = parse_options(), []
    with tempfile.TemporaryDirectory() as folder:
        row("", simulate(folder, 1000))  # compiles the kernels
        if options.data:
            rows.append(row("T10", options.data / "real/cells/navin2011_T10/counts.tsv.gz", baseline=True))
        usual = simulate(folder, 2000)
        rows += [row("2,000 cells", usual, baseline=True), row("2,000 cells", usual, threads=2)]
        if not options.quick:
            large = simulate(folder, 20_000)
            rows += [row("20,000 cells", large), row("20,000 cells", large, threads=2)]
            rows.append(row("100,000 cells", simulate(folder, 100_000)))
    print_table(rows, "The whole command")


if __name__ == "__main__":
    main()
