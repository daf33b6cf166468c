"""Genotype results on the Tapestri leukaemias that COMPASS distributes, as they are and with events planted in them."""

import argparse
import logging
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.common import parse_options, print_table
from karyoflow.formats.genotypes import read_genotypes
from karyoflow.genotypes.method import call_genotypes
from karyoflow.genotypes.result import GenotypeMatrix, Loci
from karyoflow.params.genotypes import GenotypeParams

PARAMS = GenotypeParams()
HOTSPOT = re.compile(
    r"DNMT3A p.R882|IDH1 p.R132|IDH2 p.R1[47]|NPM1 p.|[NK]RAS p.[GQ](12|13|61)|SRSF2 p.P95|FLT3 p.D835"
    r"|SF3B1 p.K(666|700)|U2AF1 p.(S34|Q157)|JAK2 p.V617|KIT p.D816"
)
PLANTED_SHARE = 0.35  # of the largest clone


def somatic_calls(matrix):
    """A plain matrix of the rare variants: their positions are known, but not that they are somatic."""
    kept = np.flatnonzero(~(matrix.loci.frequency >= 1e-4))
    loci = Loci.at(matrix.loci.chrom[kept], matrix.loci.pos[kept])
    return GenotypeMatrix(matrix.cells, [matrix.sites[site] for site in kept], matrix.calls[:, kept].copy(), loci=loci)


def faults(result):
    """What is seldom true of a leukaemia, and so counts errors: the sites of which each thing holds."""
    sites, calls = np.array(result.observed.sites), result.observed.calls
    after = result.clone_genotypes > 0
    before = after[result.clones.parent.clip(0)]
    hotspot = np.array([bool(HOTSPOT.match(site)) for site in sites])
    called, kept = (calls > 0).sum(axis=0), (result.genotypes > 0).sum(axis=0)
    holds = {
        "at a hotspot is lost": (before & ~after).any(axis=0) & hotspot,
        "at a hotspot is germline": after[0] & hotspot,
        "arises twice": (after & ~before).sum(axis=0) > 1,
        "called in 1% is erased": (called > 0.01 * len(calls)) & (kept < called / 2),
    }
    return {fault: sites[mask & ~result.observed.germline()].tolist() for fault, mask in holds.items()}


def plant(result, kind, rng):
    """The input with one event in part of the largest clone, and a test for it; or None if there is no place."""
    matrix, clone = result.observed, 1 + result.clones.sizes[1:].argmax()
    cells = (result.clones.of_cell == clone) & (rng.random(len(matrix.cells)) < PLANTED_SHARE)
    if kind == "copy loss":
        if result.copy_number is None:
            return None
        steady = (result.copy_number.copies == 2).all(axis=0) & (result.copy_number.chrom != "X")
        depth = {name: reads.mean() for name, reads in zip(matrix.regions.names, matrix.regions.reads.T, strict=True)}
        name = sorted(np.array(result.copy_number.names)[steady], key=depth.get)[-3]
        reads, region = matrix.regions.reads.copy(), matrix.regions.names.index(name)
        reads[cells, region] = rng.binomial(reads[cells, region].astype(int), 0.5)
        planted = replace(matrix, regions=replace(matrix.regions, reads=reads))
        return planted, lambda found: found.copy_number.copies[:, found.copy_number.names.index(name)] < 2, cells
    # A loss shows only in a mutation that is older than the clone: otherwise the cells are simply its ancestors.
    carrier = result.clones.parent[clone] if kind == "lost" else clone
    eligible = (result.clone_genotypes[[clone, carrier]] == 1).all(axis=0) & (result.clone_genotypes[0] == 0)
    if not eligible.any():
        return None
    site, state = np.argmax(eligible * (matrix.calls == 1).sum(axis=0)), 0 if kind == "lost" else 2
    calls, reads = matrix.calls.copy(), matrix.reads.copy()
    calls[cells & (calls[:, site] >= 0), site] = state
    depth = reads[cells, site].sum(axis=1).astype(int)
    alt = rng.binomial(depth, 0.995 if state else 0.005)
    reads[cells, site] = np.c_[depth - alt, alt]
    planted = replace(matrix, calls=calls, reads=reads, regions=None)
    return planted, lambda found: (found.clone_genotypes[:, site] == state) & (found.clones.parent >= 0), cells


def is_found(planted):
    """Whether most of the planted cells lie in clones that have the event."""
    matrix, has_event, cells = planted
    found = call_genotypes(matrix, PARAMS)
    return np.r_[has_event(found), False][found.clones.of_cell[cells]].mean() > 0.5


def copy_changes(result):
    return [
        f"{sign}{region}"
        for clone in range(len(result.clones.names))
        for sign, direction in (("+", 1), ("-", -1))
        for region in result.changed_regions(clone, direction)
    ]


def survey(path):
    """One patient's row, the faults from calls and from reads, and the result from reads."""
    matrix = read_genotypes(path, PARAMS)
    inputs = {"calls": somatic_calls(matrix), "reads": matrix}
    results = {name: call_genotypes(given, PARAMS) for name, given in inputs.items() if given.sites}
    found = {name: faults(result) for name, result in results.items()}
    result = results["reads"]
    row = {
        "sample": path.name.partition("_variants")[0],
        "clone sizes": " ".join(map(str, result.clones.sizes)),
        "doublets": int((result.status == "doublet").sum()),
        "copy number": " ".join(copy_changes(result)),
        "faults": "; ".join(
            f"{name}: {', '.join(sites)} {fault}" for name, of in found.items() for fault, sites in of.items() if sites
        ),
    }
    return row, found, result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compass", type=Path, nargs="+", help="_variants.csv files of cbg-ethz/COMPASS")
    parser.add_argument("--plant-every", type=int, default=1, help="plant events in one patient of so many")
    options = parse_options(parser)
    paths = options.compass or (options.data and sorted(options.data.glob("real/genotypes/morita2020/*_variants.csv*")))
    if not paths:
        return print(
            "Skipped: genotypes on Tapestri data needs --data, with real/genotypes/morita2020, or --compass.\n"
        )
    threadpool_limits(1)
    logging.disable(logging.WARNING)
    rng = np.random.default_rng(0)
    rows, runs, planted = [], {"calls": [], "reads": []}, {"homozygous": [], "lost": [], "copy loss": []}
    for number, path in enumerate(paths):
        row, found, result = survey(path)
        rows.append(row)
        for name, of_input in found.items():
            runs[name].append(of_input)
        if number % options.plant_every or len(result.clones.names) == 1:
            continue
        for kind, outcomes in planted.items():
            if case := plant(result, kind, rng):
                outcomes.append(is_found(case))
    print_table(rows, "Tapestri samples, from reads and regions")
    counts = [
        {"input": name, "patients": len(done), **{fault: sum(bool(run[fault]) for run in done) for fault in done[0]}}
        for name, done in runs.items()
        if done
    ]
    print_table(counts, "Patients in whom a mutation")
    print_table([{"event": kind, "planted": len(of), "found": sum(of)} for kind, of in planted.items()], "Planted")


if __name__ == "__main__":
    main()
