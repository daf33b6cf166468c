"""Accuracy of single-cell calls: real data, simulations, what each step adds, and the paper's sweeps."""

import importlib.util
import logging
import tempfile
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

from benchmarks.cells_real import real_data, tally_fitted
from benchmarks.common import parse_options, print_table
from karyoflow.cells.call import call_cells
from karyoflow.cells.result import ploidy_weights
from karyoflow.formats.counts import read_counts
from karyoflow.formats.results.cells import write_cell_tables
from karyoflow.params.cells import CellParams
from karyoflow.simulate.cells import HUMAN_BP, Scenario, simulate_bins, simulate_cells
from karyoflow.simulate.cells_score import score

CASES = ["paper_2n", "paper_3n", "paper_4n", "tumour", "real_noise", "no_normals", "shallow", "mosaic"]
HEADLINE = ["mad", "breakpoint_f1", "clone_ari", "cells_kept"]
TOLERANCE = 0.25  # of a simulated cell's ploidy
SEEDS = (11, 12, 13)
SCENARIOS = {
    "faulty cells, a clone of 1.5%": Scenario(
        clone_shares=(0.4, 0.3, 0.2, 0.08, 0.02), doublet_share=0.03, replicating_share=0.03, noisy_share=0.02
    ),
    "tetraploid, no normal cells": Scenario(cells=100, ploidy=4, normal_share=0),
    "3 reads a bin": Scenario(reads_per_bin=3),
    "coalescent tree": Scenario(cells=150, coalescent_events=10),
    "doubled, 3 short odd events": Scenario(
        cells=100, ploidy=2, doubled=True, founder_events=60, clone_shares=(1,), clone_events=3, event_bins=(10, 40)
    ),
    "chromosomes that wobble by 13%": Scenario(cells=100, wobble=0.13),
    "40% replicating, no normal cells": Scenario(cells=100, replicating_share=0.4, normal_share=0),
    "one cell": Scenario(cells=1, normal_share=0),
}
NO_BREAKPOINTS = ("karyoflow.cells.deepcna.first_pass.find_breakpoints", lambda _, genome, *rest: genome.edges)
STEPS = {
    "first pass (`--no-refine`)": ({"refine": False}, None),
    "first pass, SVD for the autoencoder": ({"refine": False, "epochs": 0}, None),
    "default": ({}, None),
    "default, no noise patterns": ({}, ("karyoflow.cells.joint.refine.Refiner._learn_patterns", lambda *given: None)),
    "default, groups not decoded together": (
        {},
        ("karyoflow.cells.joint.groups.decode_together", lambda members, *_: np.array([m.profile for m in members])),
    ),
}
MARKED = []  # the tally of `fitted` in each simulation under the defaults


def score_case(data, case, tally=False, **params):
    spec = importlib.util.spec_from_file_location("score", data.parent / "score.py")
    scorer = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(scorer)
    folder = data / "simulated" / case
    result = call_cells(read_counts(folder / "counts.tsv.gz"), CellParams(**params))
    if tally:
        truth = scorer.read(folder / "truth_segments.tsv.gz").query("chrom not in ['X', 'Y', 'chrX', 'chrY']")
        sums = truth.eval("length = end - start").eval("copies = length * copy_number").groupby("cell").sum()
        ploidy = (sums["copies"] / sums["length"]).reindex(result.cells).to_numpy()
        MARKED.append(tally_fitted(result, ploidy, TOLERANCE))
    with tempfile.TemporaryDirectory() as out:
        write_cell_tables(result, Path(out))
        return {name: float(value) for name, value in scorer.score_cells(folder, Path(out)).items()}


def outside_cases(data):
    scores = {case: score_case(data, case, tally=True) for case in CASES}
    with patch(*NO_BREAKPOINTS):
        bare = {case: score_case(data, case, epochs=0) for case in CASES}
    rows = [
        {"case": case} | {name: s[name] for name in HEADLINE} | {"mad, no autoencoder or CBS": bare[case]["mad"]}
        for case, s in scores.items()
    ]
    print_table(rows, "Outside simulations")
    detail = ("_right", "_caught", "_found", "lineage_f1")
    print_table([{name: value for name, value in scores["tumour"].items() if name.endswith(detail)}], "On `tumour`")


def each_step(data):
    rows = []
    for step, (params, replaced) in STEPS.items():
        with patch(*replaced) if replaced else nullcontext():
            scores = {case: score_case(data, case, **params) for case in ("paper_2n", "tumour", "no_normals")}
        rows.append({"step": step} | {k: f"{s['mad']:.4f} / {s['breakpoint_f1']:.3f}" for k, s in scores.items()})
    print_table(rows, "What each step adds: mad / breakpoint F1")


def score_simulation(truth, tally=False, **params):
    result = call_cells(truth.matrix, CellParams(**params))
    if tally:
        MARKED.append(tally_fitted(result, truth.copy_number @ ploidy_weights(result.bins), TOLERANCE))
    return score(truth, result.copy_number, result.passed, result.clones.of_cell)


def fresh_seeds():
    rows = []
    for name, scenario in SCENARIOS.items():
        scores = pd.DataFrame([score_simulation(simulate_cells(scenario, seed), tally=True) for seed in SEEDS])
        lowest = scores.filter(regex="f1|kept|private").min()
        rows.append({"scenario": name, **scores[["mad", "wrong_ploidy"]].max(), **lowest})
    print_table(rows, f"Own simulator, the worst of {len(SEEDS)} seeds")


def paper_like(bin_size_bp):
    """The paper's set-up: chromosomes 1 to 3, four clones, events of 3 to 20 Mb."""
    bins = simulate_bins(bin_size_bp, np.random.default_rng(0), dict(list(HUMAN_BP.items())[:3]))
    scenario = Scenario(cells=100, ploidy=2, founder_events=12, amplicons=(), deletions=0, private_share=0, bias=0.03)
    lengths = (3_000_000 // bin_size_bp, 20_000_000 // bin_size_bp)
    return simulate_cells(replace(scenario, reads_per_bin=bin_size_bp / 10_000, event_bins=lengths), SEEDS[0], bins)


def sweep(title, settings):
    rows = []
    for value, (truth, params) in settings.items():
        first, default = (score_simulation(truth, refine=refine, **params) for refine in (False, True))
        figures = {f"first pass {name}": first[name] for name in HEADLINE[:2]}
        rows.append({title: value} | figures | {name: default[name] for name in HEADLINE[:2]})
    print_table(rows, f"Sweep of {title}")


def main():
    logging.disable(logging.WARNING)  # many inputs lack GC content on purpose
    tallies = {}
    if data := parse_options().data:
        tallies = real_data(data)
        outside_cases(data)
        each_step(data)
    fresh_seeds()
    tallies["simulations"] = MARKED
    rows = [{"samples": name, **pd.DataFrame(runs).sum()} for name, runs in tallies.items()]
    print_table(rows, "What `fitted` is worth")
    sweep("bin size (kb)", {kb: (paper_like(kb * 1000), {}) for kb in (100, 200, 500, 1000)})
    sweep("latent size", {size: (paper_like(200_000), {"latent_size": size}) for size in (1, 2, 3, 4, 5)})


if __name__ == "__main__":
    main()
