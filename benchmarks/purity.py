"""Purity, ploidy and allele-specific copy number: real samples, simulated ones, the faintest tumours, and cost."""

import argparse
import shutil
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd

from benchmarks.common import KARYOFLOW, measure, parse_options, print_table
from karyoflow import api
from karyoflow.simulate.purity import ASSAYS, score, simulate_cohort
from karyoflow.stages import bulk as final_stage

SEED = 101  # of no cohort that the model was developed on
TUMOURS, FAINT_TUMOURS = 40, 10
FAINT_SEEDS = (102, 103, 104, 105)
QUICK_SHARE = 4  # --quick runs a quarter of the simulated samples
FRACTIONS = (0, 0.02, 0.03, 0.05)
T10_PLOIDY = {"H": 1.7, "AA": 3.1}  # from FACS
FLAT_POOLS = 10
T10_READS = 3e6


def fit(folder, tumours, normals=(), **params):
    """samples.tsv of a run into folder/out. The report is skipped, since it takes longer than the rest."""
    shutil.rmtree(folder / "out", ignore_errors=True)
    with mock.patch.object(final_stage, "write_bulk_report", return_value={}):
        api.bulk(tumours, normals=normals, outdir=folder / "out", threads=1, **params)
    return pd.read_csv(folder / "out/samples.tsv", sep="\t")


def save(path, table):
    table.to_csv(path, sep="\t", index=False)
    return [path]


def brief(samples):
    return samples[["sample", "purity", "purity_low", "purity_high", "ploidy", "ploidy_basis"]].to_dict("records")


def real_samples(data, folder):
    exome = fit(folder, [data / "real/bulk/facets/stomach.csv.gz"])
    tracks = {
        "gc": data / "real/tracks/gc_hg19_500kb.wig.gz",
        "mappability": data / "real/tracks/map_hg19_500kb.wig.gz",
    }
    plasma = fit(folder, [data / "real/bulk/ichorcna/MBC_315.wig"], **tracks)
    print_table(brief(exome) + brief(plasma), "A real exome and a real plasma sample")

    files = sorted(data.glob("real/bulk/melanoma_panel/cnn/*_N.*"))
    halves = [[path for place, path in enumerate(files) if place // 2 % 2 == half] for half in (0, 1)]
    normals = pd.concat(fit(folder, *pair, pseudo_tangent="off") for pair in (halves, halves[::-1]))
    print_table([{"normals": len(normals), "given a purity": int(normals.purity.notna().sum())}], "Real normals")


def pooled_cells(data, folder, flat_pools):
    """T10's tumour cells mixed with half its diploid cells, against six pools of the other half."""
    source, rng = data / "real/cells/navin2011_T10", np.random.default_rng(SEED)
    table = pd.read_csv(source / "counts.tsv.gz", sep="\t")
    cells = {
        name: table[own] for name, own in pd.read_csv(source / "labels.tsv", sep="\t").groupby("subpopulation").cell
    }
    bins, diluent, others = table.iloc[:, :5], cells["D"].iloc[:, ::2].sum(axis=1), cells["D"].iloc[:, 1::2]
    normals = save(folder / "n.tsv", bins.assign(**{f"N{i}": others.iloc[:, i::6].sum(axis=1) for i in range(6)}))
    rows = []
    for name, ploidy in T10_PLOIDY.items():
        for purity in (0.03, 0.05, 0.1, 0.3, 0.6, 0.8):
            tumour, share = cells[name].sum(axis=1), purity * ploidy / (purity * ploidy + 2 * (1 - purity))
            parts = ((tumour, share), (diluent, 1 - share))
            mixed = sum(rng.binomial(reads, T10_READS * part / reads.sum()) for reads, part in parts)
            (found,) = brief(fit(folder, save(folder / "t.tsv", bins.assign(**{name: mixed})), normals))
            rows.append({"true purity": purity, "FACS ploidy": ploidy} | found)
    print_table(rows, "Real cells, mixed to known purities; depth alone")

    found = {"with normals": 0, "with none": 0}
    for _ in range(flat_pools):
        shuffled = cells["D"].iloc[:, rng.permutation(cells["D"].shape[1])]
        pool, others = shuffled.iloc[:, ::2].sum(axis=1), shuffled.iloc[:, 1::2]
        flat = save(folder / "t.tsv", bins.assign(D=rng.binomial(pool, T10_READS / pool.sum())))
        save(folder / "n.tsv", bins.assign(**{f"N{i}": others.iloc[:, i::6].sum(axis=1) for i in range(6)}))
        for name, given in zip(found, (normals, ()), strict=True):
            found[name] += int(fit(folder, flat, given).purity.notna().sum())
    print_table([found], f"Of {flat_pools} pools of diploid cells, those given a purity")


def run_cohort(folder, cohort, with_normal=True):
    """Each tumour is denoised against the normals alone, as if it had been run by itself."""
    alleles = cohort.write(folder, with_normal)
    return fit(folder, [folder / "tumours.tsv.gz"], [folder / "normals.tsv.gz"], alleles=alleles, pseudo_tangent="off")


def simulated(folder, tumours, genome=None):
    rows, purities = [], np.random.default_rng(SEED).uniform(0.15, 0.98, tumours)
    for name, with_normal in (("exome", True), ("exome", False), ("panel", True), ("plasma", True)):
        cohort = simulate_cohort(SEED, ASSAYS[name], list(purities), normals=20, genome=genome)
        found = run_cohort(folder, cohort, with_normal)
        held = ((found.purity_low <= purities) & (purities <= found.purity_high)).mean()
        rows.append(
            {"assay": name, "alleles": found.alleles[0]} | score(cohort, folder / "out") | {"in interval": held}
        )
    print_table(rows, f"{tumours} tumours of purity 0.15 to 0.98")


def faint(folder, seeds):
    """Each seed has its own normals, since what they show of the waves decides much."""
    truth = np.repeat(FRACTIONS, FAINT_TUMOURS)
    cohorts = (simulate_cohort(seed, ASSAYS["plasma"], list(truth), normals=20) for seed in seeds)
    found = pd.concat((run_cohort(folder, cohort) for cohort in cohorts), ignore_index=True)
    print_detection(found, np.tile(truth, len(seeds)), "Simulated plasma at 0.1x")


def print_detection(found, truth, title):
    rows = [
        {
            "tumour fraction": fraction,
            "samples": len(own),
            "detected": own.purity.count(),
            "median estimate": own.purity.dropna().median(),
            "in interval": int(((own.purity_low <= fraction) & (fraction <= own.purity_high)).sum()),
            "stated limit": own.detection_limit.median(),
        }
        for fraction, own in found.groupby(truth)
    ]
    print_table(rows, title)


def cost(folder, quick):
    rows = []
    for name, tumours in (("exome", 1), *([] if quick else [("exome", 10), ("genome", 1)])):
        cohort = simulate_cohort(SEED, ASSAYS[name], [0.6] * tumours, normals=6, history="triploid")
        alleles = cohort.write(folder)
        command = [
            *KARYOFLOW,
            "bulk",
            folder / "tumours.tsv.gz",
            "--normals",
            folder / "normals.tsv.gz",
            "--threads",
            1,
        ]
        plain, fitted = (
            measure([*command, *words, "--outdir", tempfile.mkdtemp(dir=folder)])
            for words in (["--fit-purity", "false"], ["--alleles", *alleles])
        )
        row = {"assay": name, "tumours": tumours, "sites": len(cohort.snp_marker), "CPU s": fitted.cpu_s}
        rows.append(row | {"added for each": (fitted.cpu_s - plain.cpu_s) / tumours, "peak MB": fitted.peak_mb})
    print_table(rows, "The whole command, and what reading the alleles and fitting add")


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--only", nargs="+", default=["real", "cells", "simulated", "faint", "cost"])
    options = parse_options(parser)
    share = QUICK_SHARE if options.quick else 1
    parts = {
        "simulated": lambda folder: simulated(folder, TUMOURS // share),
        "faint": lambda folder: faint(folder, FAINT_SEEDS[::share]),
        "cost": lambda folder: cost(folder, options.quick),
    }
    if options.data:
        parts["real"] = lambda folder: real_samples(options.data, folder)
        parts["cells"] = lambda folder: pooled_cells(options.data, folder, FLAT_POOLS // share)
    for name in filter(parts.__contains__, options.only):
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder))


if __name__ == "__main__":
    main()
