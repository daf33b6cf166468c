"""Genotype accuracy and cost on simulations: outside cases, fresh seeds, harder designs and large sizes."""

import argparse
import json
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.common import KARYOFLOW, measure, parse_options, print_table
from karyoflow.genotypes.method import call_genotypes
from karyoflow.model import Clones
from karyoflow.numerics.tree import ancestry
from karyoflow.params.genotypes import GenotypeParams
from karyoflow.simulate.demo_genotypes import read_result, write_calls
from karyoflow.simulate.genotypes import Design, score, simulate
from karyoflow.simulate.genotypes_panel import Panel, simulate_panel, write_compass

CASES = {
    "snv_centre": Design(),
    "snv_false_positive": Design(false_positive=0.4),
    "snv_false_negative": Design(false_negative=0.4),
    "snv_missing": Design(missing=0.8),
    "snv_small": Design(200, 60, 6, 0.005, 0.3),
}
_REALISTIC = Design(1000, 200, 15, 0.01, 0.2, 0.2)
HARDER = {
    "10% doublets": replace(_REALISTIC, doublets=0.1),
    "uneven, with losses and doublets": replace(_REALISTIC, doublets=0.05, losses=0.1, unevenness=1, rate_spread=0.6),
    "panel: 5,000 cells, 20 sites": Design(5000, 20, 8, 0.01, 0.1, 0.1, doublets=0.05, unevenness=0.7, rate_spread=0.6),
    "genomes: 60 cells, 3,000 sites": Design(60, 3000, 25, 0.02, 0.3, 0.4, unevenness=1, rate_spread=0.3),
    "one mutation an edge": Design(500, 40, 41, 0.001, 0.2, 0.1),
}
METHODS = {"default": [], "no refinement": ["--no-refine"]}
SPARSE = Design(3000, 20_000, 20, 0.01, 0.2, 0.95)
LARGE_SIZES = [Design(30_000), Design(50_000, 100, 20), replace(HARDER["genomes: 60 cells, 3,000 sites"], sites=30_000)]
SEEDS = range(50, 55)


def run(calls, outdir, flags=()):
    return measure([*KARYOFLOW, "genotypes", calls, "--outdir", outdir, "--threads", 1, *flags])


def outside_cases(data, methods):
    for case in CASES:
        folder = data / "simulated" / case
        for method in methods:
            with tempfile.TemporaryDirectory() as out:
                cost = run(folder / "genotypes.tsv.gz", out, METHODS[method])
                scores = json.loads(
                    subprocess.check_output([sys.executable, data.parent / "score.py", "genotypes", folder, out])
                )
            picked = {name: scores[name] for name in ("error", "clone_ari", "lineage_f1")}
            yield {"case": case, "method": method, **picked, "clones": int(scores["clones"]), "CPU s": cost.cpu_s}


def oracle_ari(matrix, truth, design):
    """What assigning the cells reaches when the true genotypes, clone sizes and overall rates are known."""
    positive, negative = design.false_positive, design.false_negative
    weights = np.log([negative / (1 - positive), (1 - negative) / positive, 1])[matrix.calls]
    of_cell = (weights @ truth.clone_genotypes.T + np.log(np.bincount(truth.of_cell))).argmax(axis=1)
    return score(truth, truth.genotypes, Clones([""] * design.clones, truth.parent, of_cell, None))["clone_ari"]


def edge_checks(result, truth):
    """Each edge's support, and whether the true tree has an edge with just those clones below it."""
    clones, true_below = result.clones, ancestry(truth.parent)
    placed = clones.of_cell >= 0
    table = np.zeros((len(clones.parent), len(truth.parent)))
    np.add.at(table, (clones.of_cell[placed], truth.of_cell[placed]), 1)
    occupied = clones.sizes > 0
    true_clades = {row.tobytes() for row in true_below[:, table.argmax(axis=1)[occupied]]}
    found = ancestry(clones.parent)[1:, occupied]
    return [(support, row.tobytes() in true_clades) for support, row in zip(clones.support[1:], found, strict=True)]


def fresh_seeds(designs, seeds, edges):
    for name, design in designs.items():
        runs = []
        for seed in seeds:
            matrix, truth = simulate(design, seed)
            result = call_genotypes(matrix, GenotypeParams())
            runs.append(
                score(truth, result.genotypes, result.clones) | {"oracle ARI": oracle_ari(matrix, truth, design)}
            )
            edges += edge_checks(result, truth)
        row = {"case": name}
        for key, worst in (("error", max), ("clone_ari", min), ("lineage_f1", min)):
            values = [scores[key] for scores in runs]
            row[key] = f"{np.mean(values):.3g} ({worst(values):.3g})"
        for key in ("oracle ARI", "doublets_caught", "singles_flagged"):
            if values := [scores[key] for scores in runs if key in scores]:
                row[key] = float(np.mean(values))
        yield row


def calibration(edges):
    support, right = np.array(edges).T
    for low, high in ((0, 0.7), (0.7, 0.95), (0.95, 1)):
        picked = (support > low) & (support <= high)
        yield {"support": f"{low} to {high}", "edges": int(picked.sum()), "right": int(right[picked].sum())}


def costs(designs):
    for design in designs:
        matrix, truth = simulate(design, SEEDS[0])
        with tempfile.TemporaryDirectory() as folder:
            calls, out = Path(folder, "calls.tsv.gz"), Path(folder, "out")
            write_calls(calls, matrix)
            cost = run(calls, out)
            scores = score(truth, *read_result(out))
        shape = {"cells": f"{design.cells:,}", "sites": f"{design.sites:,}", "clones": design.clones}
        accuracy = {"clone_ari": scores["clone_ari"], "oracle ARI": oracle_ari(matrix, truth, design)}
        yield shape | {"CPU s": cost.cpu_s, "peak MB": cost.peak_mb} | accuracy


def panel_costs(sizes):
    """Reads at 50 sites and in 50 regions, with 5% doublets and no change of copy number."""
    for cells in sizes:
        truth = simulate(Design(cells, 50, 12, unevenness=0.7), SEEDS[0])[1]
        rng, copies = np.random.default_rng(SEEDS[0]), np.full((12, 50), 2)
        matrix = simulate_panel(Panel(doublets=0.05), truth.clone_genotypes, truth.of_cell, rng, copies=copies)
        with tempfile.TemporaryDirectory() as folder:
            cost = run(write_compass(Path(folder, "panel"), matrix), Path(folder, "out"))
            clones = score(truth, *read_result(Path(folder, "out")))["clones"]
            events = len(Path(folder, "out/events.tsv").read_text().splitlines()) - 1
        yield {"cells": f"{cells:,}", "CPU s": cost.cpu_s, "peak MB": cost.peak_mb, "clones": clones, "events": events}


def main():
    options, edges = parse_options(argparse.ArgumentParser(description=__doc__)), []
    threadpool_limits(1)
    if options.data and all((options.data / "simulated" / case).exists() for case in CASES):
        print_table(list(outside_cases(options.data, ["default"] if options.quick else METHODS)), "Fixed cases")
    else:
        print("Skipped: the fixed cases need --data, with simulated/snv_*.\n")
    seeds = SEEDS[:3] if options.quick else SEEDS
    print_table(list(fresh_seeds(HARDER, seeds, edges)), "Harder designs: mean (worst)")
    print_table(list(calibration(edges)), "Support against truth, in the harder designs")
    if not options.quick:
        print_table(list(fresh_seeds(CASES, seeds, [])), "The paper's designs on fresh seeds: mean (worst)")
    print_table(list(costs([SPARSE] + ([] if options.quick else LARGE_SIZES))), "Cost of the whole command")
    print_table(list(panel_costs([10_000] + [100_000] * (not options.quick))), "Cost of a panel of 12 clones")


if __name__ == "__main__":
    main()
