"""Purity and ploidy of real tumours' karyotypes: under simulated reads, and diluted in real healthy plasma."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import parse_options
from benchmarks.purity import FRACTIONS, fit, print_detection, save, simulated
from karyoflow.model import Bins
from karyoflow.simulate.karyotypes import Karyotype

FOLDS = 9  # of the donors; each is denoised against those of the other folds
READS = 2_000  # any scale will do, since the donors' noise is already in their ratios


def paint(segments, bins):
    """One tumour's karyotype on the `bins`. A gap takes the state before it, and X and Y are left normal."""
    copies = np.ones((2, len(bins)), dtype=np.int16)
    for chrom, own in segments.sort_values("start").groupby("chrom"):
        if chrom.isdigit() and (rows := bins.rows_by_key.get(chrom)):
            before = np.maximum(np.searchsorted(own.start, bins.start[rows], "right") - 1, 0)
            copies[:, rows] = own[["major", "minor"]].to_numpy()[before].T
    return Karyotype("real", copies[None], np.ones(1))


def diluted(folder, karyotypes, plasma):
    """Each donor's plasma with one tumour's karyotype added at each fraction."""
    where = plasma[["chrom", "start", "end", "gc", "mappability"]]
    bins = Bins(where.chrom.to_numpy(object), where.start.to_numpy(), where.end.to_numpy())
    reads = READS * 2 ** plasma.drop(columns=where.columns)
    chosen = np.linspace(0, len(karyotypes) - 1, reads.shape[1]).round().astype(int)
    copies = {
        donor: paint(karyotypes[row], bins).mean_copies.sum(axis=0) for donor, row in zip(reads, chosen, strict=True)
    }
    found = {"with the other donors as normals": [], "with no normals": []}
    for fold in range(FOLDS):
        donors = reads.columns[fold::FOLDS]
        mixes = {f"{donor}_{f}": reads[donor] * (f * copies[donor] / 2 + 1 - f) for donor in donors for f in FRACTIONS}
        tumours = save(folder / "t.tsv", where.assign(**mixes).round(3))
        normals = save(folder / "n.tsv", where.join(reads.drop(columns=donors)).round(3))
        for runs, given in zip(found.values(), (normals, ()), strict=True):
            runs.append(fit(folder, tumours, given, pseudo_tangent="off", values="depth"))
    for title, runs in found.items():
        samples = pd.concat(runs, ignore_index=True)
        print_detection(samples, samples["sample"].str.split("_").str[-1].astype(float), f"Real plasma, {title}")


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--karyotypes", type=Path, help="table of sample, chrom (1, 2, ...), start, major and minor")
    parser.add_argument("--plasma", type=Path, help="table of chrom, start, end, gc, mappability, donors' log2 ratios")
    options = parse_options(parser)
    if not options.karyotypes:
        print("Skipped: it needs --karyotypes.")
        return
    table = pd.read_csv(options.karyotypes, sep="\t", dtype={"chrom": str})
    karyotypes = [own for _, own in table.groupby("sample")]
    with tempfile.TemporaryDirectory() as folder:
        if options.plasma:
            diluted(Path(folder), karyotypes, pd.read_csv(options.plasma, sep="\t", dtype={"chrom": str}))
        simulated(Path(folder), len(karyotypes), lambda number, bins: paint(karyotypes[number - 1], bins))


if __name__ == "__main__":
    main()
