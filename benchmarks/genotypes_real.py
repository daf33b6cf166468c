"""Genotype results on published data: clones, recovery of hidden calls, and agreement with the authors' clusters."""

import argparse
import logging
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.common import parse_options, print_table
from karyoflow.formats.genotypes import read_genotypes
from karyoflow.formats.table import read_table
from karyoflow.genotypes.method import call_genotypes
from karyoflow.genotypes.result import MISSING
from karyoflow.numerics.agreement import adjusted_rand_index
from karyoflow.params.genotypes import GenotypeParams

METHODS = {"default": GenotypeParams(), "no refinement": GenotypeParams(refine=False)}
FILES = {"HGSOC": "hgsoc/genotypes.tsv", "Hou": "hou2012_et/genotypes_ternary.tsv", "Wang": "wang2014/genotypes.tsv"}
HIDDEN_SHARES = [0.2, 0.5]
DRAWS = 3


def clones(matrices):
    for name, matrix in matrices.items():
        for method in ("default", "no refinement"):
            result = call_genotypes(matrix, METHODS[method])
            found, blocks = result.clones, np.bincount(result.site_block)
            edges = zip(found.names[1:], found.parent[1:], found.sizes[1:], strict=True)
            yield {
                "data": name,
                "method": method,
                "clones (cells, parent)": ", ".join(
                    f"{clone} ({size}, {found.names[up]})" for clone, up, size in edges
                ),
                "root": int(found.sizes[0]),
                "doublets": int((result.status == "doublet").sum()),
                "site blocks": len(blocks),
            }


def recovery(matrix, share, draws):
    """The percentage of hidden calls that each method recovers, when `share` of the observed ones are hidden."""
    calls, right = np.minimum(matrix.calls, 1), {name: [] for name in [*METHODS, "site majority"]}
    for draw in range(draws):
        hidden = (np.random.default_rng(draw).random(calls.shape) < share) & (calls >= 0)
        left = np.where(hidden, MISSING, calls).astype(np.int8)
        guesses = {
            name: call_genotypes(replace(matrix, calls=left), params).genotypes for name, params in METHODS.items()
        }
        guesses["site majority"] = (left == 1).sum(axis=0) > (left == 0).sum(axis=0)
        for name, guess in guesses.items():
            right[name].append((guess == calls)[hidden].mean())
    return {name: 100 * float(np.mean(values)) for name, values in right.items()}


def hidden_calls(matrices, draws):
    for name, matrix in matrices.items():
        for share in HIDDEN_SHARES:
            yield {"data": name, "hidden": f"{share:.0%}", **recovery(matrix, share, draws)}


def gawad(folder):
    files = [folder / f"gawad2014/pat_{patient}_cluster_dat" for patient in (1, 2, 3)]
    for method, params in METHODS.items():
        agreement = {}
        for patient, file in enumerate(files, 1):
            of_cell = call_genotypes(read_genotypes(file, params), params).clones.of_cell
            labels = np.where(of_cell < 0, -1 - np.arange(len(of_cell)), of_cell)  # each doublet stands alone
            agreement[f"patient {patient}"] = adjusted_rand_index(read_table(file).text("clusters"), labels)
        yield {"method": method, **agreement, "mean": float(np.mean(list(agreement.values())))}


def main():
    options = parse_options(argparse.ArgumentParser(description=__doc__))
    folder = options.data and options.data / "real" / "genotypes"
    if not folder or not all((folder / file).exists() for file in [*FILES.values(), "gawad2014"]):
        return print("Skipped: genotypes on published data needs --data, with real/genotypes.\n")
    threadpool_limits(1)
    logging.disable(logging.WARNING)
    matrices = {name: read_genotypes(folder / file, METHODS["default"]) for name, file in FILES.items()}
    print_table(list(clones(matrices)), "Clones")
    print_table(list(hidden_calls(matrices, 1 if options.quick else DRAWS)), "Hidden calls recovered, %")
    print_table(list(gawad(folder)), "Adjusted Rand index against Gawad's clusters")


if __name__ == "__main__":
    main()
