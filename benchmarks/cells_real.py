"""The real-data part of `benchmarks.cells`: whole samples, and harder samples that are cut from them."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from benchmarks.common import print_table
from karyoflow.cells.call import call_cells
from karyoflow.cells.result import CellResult
from karyoflow.counting.bin_size import coarsen
from karyoflow.counting.gather import annotate_matrix
from karyoflow.formats.counts import read_counts
from karyoflow.formats.tracks.annotate import read_tracks
from karyoflow.model import CountMatrix, Segments
from karyoflow.numerics.agreement import adjusted_rand_index
from karyoflow.params.cells import CellParams

TOLERANCE = 0.55  # from FACS or CHISEL, which still tells every other whole-number scale
SEED = 11
HARDER = {  # how each is cut from a sample, and how many are drawn
    "6 cells": ({"cells": 6}, 3),
    "20 cells": ({"cells": 20}, 2),
    "tumour cells alone": ({"normal": False}, 1),
    "normal cells alone": ({"normal": True}, 1),
    "25,000 reads, 5 Mb bins": ({"reads": 25_000, "bin_size_bp": 5_000_000}, 1),
    "12 such cells": ({"cells": 12, "reads": 25_000, "bin_size_bp": 5_000_000}, 2),
    "no GC or mappability": ({"tracks": False}, 1),
    "10 cells, no GC or mappability": ({"cells": 10, "tracks": False}, 2),
}


@dataclass(frozen=True)
class RealSample:
    result: CellResult  # of all its cells, under the defaults
    labels: pd.DataFrame
    ploidy: np.ndarray  # by cell; NaN where unknown


def tally_fitted(result, true_ploidy, tolerance):
    """Of the passing cells that are not flat and whose ploidy is known: all, those `fitted`, and those rightly so."""
    known = result.passed & np.isfinite(true_ploidy) & (result.ploidy_basis != "assumed")
    fitted = known & (result.ploidy_basis == "fitted")
    right = fitted & (np.abs(result.ploidy - true_ploidy) <= tolerance)
    return {"cells not flat": known.sum(), "fitted": fitted.sum(), "with the true ploidy": right.sum()}


def load_samples(data):
    """T10's ploidies are FACS's and Kim's CHISEL's. The two lines have none but those of the whole sample's calls."""
    folder, wigs = data / "real/cells", data / "real/tracks"
    hg19 = read_tracks({"gc": wigs / "gc_hg19_500kb.wig.gz", "mappability": wigs / "map_hg19_500kb.wig.gz"})
    t10 = read_counts(folder / "navin2011_T10/counts.tsv.gz")
    kim = annotate_matrix(read_counts(folder / "kim2018_P2/counts.tsv.gz"), hg19, "Kim's P2")
    facs = pd.read_csv(folder / "navin2011_T10/labels.tsv", sep="\t", index_col=0).reindex(t10.cells)
    chisel = pd.read_csv(folder / "kim2018_P2/labels.tsv", sep="\t", index_col=0).reindex(kim.cells)
    samples = {
        "T10": RealSample(call_cells(t10, CellParams()), facs, facs["facs_ploidy"].to_numpy()),
        "Kim's P2": RealSample(
            call_cells(kim, CellParams()), chisel, chisel["group"].map({"diploid": 2, "tumour": 2.56}).to_numpy(float)
        ),
    }
    for name in ("PEO1", "PEO4"):
        result = call_cells(read_counts(folder / name.lower() / f"{name}.counts.tsv.gz"), CellParams())
        samples[name] = RealSample(result, pd.DataFrame(), np.where(result.passed, result.ploidy, np.nan))
    return samples


def t10(sample):
    labels, rows = sample.labels, []
    unrefined = call_cells(sample.result.matrix, CellParams(refine=False))
    for name, result in {"default": sample.result, "`--no-refine`": unrefined}.items():
        kept = labels["group"].notna().to_numpy() & result.passed
        diploid = result.copy_number[(labels["subpopulation"] == "D").to_numpy()]
        rows.append(
            {
                "T10": name,
                "labelled cells that pass": kept.sum(),
                "within 0.3 of FACS": (np.abs(result.ploidy - sample.ploidy) <= 0.3).sum(),
                "ARI": adjusted_rand_index(labels["group"].to_numpy(str)[kept], result.clones.of_cell[kept]),
                "% of D genome not 2": 100 * float((diploid != 2).mean()),
                "inferred ancestors": (result.clones.sizes[1:] == 0).sum(),
            }
        )
    print_table(rows, "T10")


def kim(sample):
    result = sample.result
    diploid, tumour = (result.passed & (sample.labels["group"] == name).to_numpy() for name in ("diploid", "tumour"))
    row = {
        "diploid cells at 1.8-2.2, of 50": (np.abs(result.ploidy[diploid] - 2) <= 0.2).sum(),
        "marked normal": result.is_normal[diploid].sum(),
        "tumour cells at 2.4-3.0, of 28": (np.abs(result.ploidy[tumour] - 2.7) <= 0.3).sum(),
        "tumour clones": (result.clones.sizes[1:] > 0).sum(),
    }
    print_table([row], "Kim's P2")


def odd_segments(result):
    """The largest clone's long segments at odd copy numbers: do single cells lie there, or on either side?"""
    clone = result.clones.sizes.argmax()
    corrected = result.corrected(np.flatnonzero(result.clones.of_cell == clone))
    segments, rows = Segments.from_profiles(result.clone_profiles[[clone]], result.bins), []
    for first, stop, copies in zip(segments.first, segments.stop, segments.value, strict=True):
        if copies % 2 and result.used[first:stop].sum() >= 40:
            level = np.nanmean(corrected[:, first:stop], axis=1)
            place = {"chrom": result.bins.chrom[first], "bins": stop - first, "call": copies}
            rows.append(place | {"median": float(np.median(level)), "cells nearest": (np.rint(level) == copies).mean()})
    print_table(rows, "PEO1's odd segments")


def peo1(sample, data):
    matrix, rows = sample.result.matrix, []
    table = pd.read_csv(data / "real/cells/peo1/PEO1.scabsolute_cn.tsv.gz", sep="\t", dtype={"chrom": str})
    theirs = table.set_index(["chrom", "start"]).loc[list(zip(matrix.bins.chrom, matrix.bins.start, strict=True))]
    theirs, even = theirs[matrix.cells].to_numpy().T, sample.result.copy_number % 2 == 0
    for ploidy, result in {"auto": sample.result, "1.8": call_cells(matrix, CellParams(ploidy="1.8"))}.items():
        both = np.isfinite(theirs) & result.used & result.passed[:, None]
        ours = result.copy_number
        rows.append(
            {
                "--ploidy": ploidy,
                "cells that pass": result.passed.sum(),
                "median ploidy": float(np.median(result.ploidy[result.passed])),
                "share odd": float((ours % 2)[both].mean()),
                "equal to scAbsolute": float((ours == theirs)[both].mean()),
                "where `auto` is even": float((ours == theirs)[both & even].mean()),
                "twice scAbsolute": float((ours == 2 * theirs)[both].mean()),
            }
        )
    print_table(rows, "PEO1")
    odd_segments(sample.result)


def cut(sample, rng, cells=None, normal=None, reads=None, bin_size_bp=None, tracks=True):
    """A harder matrix and its cells' true ploidies, or None if `sample` has no normal cells to choose by."""
    whole, chosen = sample.result.matrix, np.arange(len(sample.ploidy))
    if normal is not None:
        if not (sample.ploidy == 2).any():
            return None
        chosen = np.flatnonzero(np.isfinite(sample.ploidy) & ((sample.ploidy == 2) == normal))
    if cells:
        chosen = rng.choice(chosen, cells, replace=False)
    counts = whole.counts[chosen]
    if reads:
        counts = rng.binomial(counts, (reads / counts.sum(axis=1, keepdims=True)).clip(max=1)).astype(np.int32)
    bins = whole.bins if tracks else replace(whole.bins, gc=None, mappability=None)
    matrix = CountMatrix(bins, [whole.cells[cell] for cell in chosen], counts)
    coarser = bin_size_bp and bin_size_bp > np.median(bins.width_bp)
    return coarsen(matrix, bin_size_bp) if coarser else matrix, sample.ploidy[chosen]


def harder_samples(samples):
    """Returns the tallies of `fitted`, by default and without refinement."""
    rng, rows, unrefined = np.random.default_rng(SEED), [], []
    for name, (how, draws) in HARDER.items():
        for matrix, ploidy in filter(None, (cut(one, rng, **how) for one in samples.values() for _ in range(draws))):
            result = call_cells(matrix, CellParams())
            right = result.passed & (np.abs(result.ploidy - ploidy) <= TOLERANCE)
            known = np.isfinite(ploidy)
            row = {"sample": name, "cells": known.sum(), "pass": result.passed[known].sum(), "right": right.sum()}
            rows.append(row | tally_fitted(result, ploidy, TOLERANCE))
            unrefined.append(tally_fitted(call_cells(matrix, CellParams(refine=False)), ploidy, TOLERANCE))
    totals = pd.DataFrame(rows).groupby("sample", sort=False).sum().reset_index()
    print_table(totals.to_dict("records"), "Harder samples, cut from the real ones")
    return totals[list(unrefined[0])].to_dict("records"), unrefined


def real_data(data):
    """Prints its tables, and returns the tallies of `fitted` under their titles."""
    samples = load_samples(data)
    t10(samples["T10"])
    kim(samples["Kim's P2"])
    peo1(samples["PEO1"], data)
    harder, unrefined = harder_samples(samples)
    whole = [tally_fitted(samples[name].result, samples[name].ploidy, TOLERANCE) for name in ("T10", "Kim's P2")]
    return {"T10 and Kim's P2": whole, "harder real samples": harder, "the same, `--no-refine`": unrefined}
