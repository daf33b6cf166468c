"""Accuracy of `karyoflow bulk` beside the published methods, which the same command runs with flags."""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import KARYOFLOW, measure, parse_options, print_table
from karyoflow.simulate.bulk import paint_segments, read_ratios, score, simulate_cohort

PAPER = ["--no-refine", "--undo-sd", "0"]
METHODS = {
    "default": [],
    "plain Tangent": PAPER,
    "plain Pseudo-Tangent": [*PAPER, "--pseudo-tangent", "on"],
    "average normal": [*PAPER, "--pseudo-tangent", "off", "--noise-rank", "0"],
}
SIGNS = {"deep_loss": -1, "loss": -1, "neutral": 0, "unknown": 0, "gain": 1, "amplification": 1}
SEEDS = (101, 102, 103)
QUICK_TUMOURS = 30  # --quick runs one seed, and no larger cohort
COHORTS = {
    "30 tumours, 60 normals": ({"contaminated": 2}, "plain Tangent"),
    "1 tumour, 60 normals": ({"tumours": 1}, "plain Tangent"),
    "90 tumours, 5 normals": ({"tumours": 90, "normals": 5}, "plain Pseudo-Tangent"),
    "15 tumours, 5 normals": ({"tumours": 15, "normals": 5}, "plain Pseudo-Tangent"),
    "3 tumours, 3 normals": ({"tumours": 3, "normals": 3}, "plain Tangent"),
    "1 tumour, 10 normals": ({"tumours": 1, "normals": 10}, "plain Tangent"),
    "30 tumours, no normals": ({"tumours": 30, "normals": 0}, "plain Pseudo-Tangent"),
}


def run(tumours, normals, out, method):
    flags = [word for file in normals if file.exists() for word in ("--normals", file)]
    return measure([*KARYOFLOW, "bulk", *tumours, *flags, "--outdir", out, "--threads", 1, *METHODS[method]])


def run_folder(folder, out, method):
    return run([folder / "tumours.tsv.gz"], [folder / "normals.tsv.gz"], out, method)


def score_calls(truth_file, results):
    """Shares of the autosomal markers: falsely called, found where clearly changed, and inside the interval."""
    bins, truths = read_ratios(truth_file)
    segments = pd.read_csv(results / "segments.tsv", sep="\t")
    segments["sign"] = segments.call.map(SIGNS)
    segments.to_csv(signed := results / "signed.tsv", sep="\t", index=False)
    painted = (paint_segments(signed, bins, column) for column in ("sign", "log2_ratio", "log2_low", "log2_high"))
    truth, sign, level, low, high = (
        np.array([of[name][bins.autosomal] for name in truths]) for of in (truths, *painted)
    )
    shifted = truth + np.nanmedian(level - truth, axis=1, keepdims=True)
    return {
        "false": np.mean((np.abs(sign) == 1) & (sign != np.sign(truth))),
        "found": np.mean((sign == np.sign(truth))[np.abs(truth) > 0.2]),
        "covered": np.mean((low <= shifted) & (shifted <= high)),
    }


def simulated(scratch, quick):
    rows, seeds = [], SEEDS[:1] if quick else SEEDS
    for name, (shape, rival) in COHORTS.items():
        if quick and shape.get("tumours", 0) > QUICK_TUMOURS:
            continue
        scores = {"default": [], rival: []}
        for seed in seeds:
            folder = Path(tempfile.mkdtemp(dir=scratch))
            simulate_cohort(seed, **shape).write(folder)
            for method, found in scores.items():
                run_folder(folder, folder / method, method)
                truth = folder / "truth.tsv.gz"
                found.append(score(truth, folder / method) | score_calls(truth, folder / method))
        rows += [
            {"cohort": name, "method": method} | pd.DataFrame(found).mean().to_dict()
            for method, found in scores.items()
        ]
    print_table(rows, f"Our simulator, mean over the seeds {seeds}")


def outside(data, scratch, quick):
    rows, cases = [], {"exome": "plain Tangent"} | ({} if quick else {"exome_few_normals": "plain Pseudo-Tangent"})
    for case, rival in cases.items():
        for method in ("default", rival):
            run_folder(folder := data / "simulated" / case, out := scratch / case / method, method)
            scores = json.loads(measure([sys.executable, data.parent / "score.py", "bulk", folder, out]).output)
            rows.append({"case": case, "method": method} | scores)
    print_table(rows, "An independent simulator")


def against_array(folder, bins, levels):
    """Pearson's r with array CGH on autosomal markers, for each tumour that has an array."""
    arrays = pd.concat(pd.read_csv(file, sep="\t", dtype={"chrom": str}) for file in sorted(folder.glob("*.seg")))
    middle, found = (bins.start + bins.end) // 2, []
    for sample, segments in arrays[arrays.ID.isin(levels)].groupby("ID"):
        painted = np.full(len(bins), np.nan)
        for _, chrom, start, end, _, level in segments.itertuples(index=False):
            if rows := bins.chrom_rows.get(f"chr{chrom}"):
                painted[rows][(middle[rows] >= start) & (middle[rows] < end)] = level
        found.append(pd.Series(painted[bins.autosomal]).corr(pd.Series(levels[sample][bins.autosomal])))
    return np.array(found)


def melanoma(data, scratch):
    folder, rows = data / "real/bulk/melanoma_panel", []
    tumours, normals = (sorted(folder.glob(f"cnn/*_{role}.*")) for role in "TN")
    for method in ("default", "plain Tangent", "average normal"):
        run(tumours, normals, out := scratch / "melanoma" / method, method)
        bins = read_ratios(out / "denoised.tsv.gz")[0]
        r = against_array(folder, bins, paint_segments(out / "segments.tsv", bins))
        noise = pd.read_csv(out / "samples.tsv", sep="\t").noise_after.median()
        rows.append(
            {"method": method, "tumours": len(r), "median r": np.median(r), "mean r": r.mean(), "median noise": noise}
        )
    print_table(rows, "Melanoma panel against array CGH")


def main():
    options = parse_options()
    with tempfile.TemporaryDirectory() as scratch:
        if options.data:
            melanoma(options.data, Path(scratch))
            outside(options.data, Path(scratch), options.quick)
        simulated(Path(scratch), options.quick)


if __name__ == "__main__":
    main()
