"""Bulk tumours of known purity and copy number, with their coverage and allele counts, and the scoring of a fit."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.signal import lfilter

from karyoflow.formats.builds import BUILDS
from karyoflow.formats.genome import tile
from karyoflow.formats.output import write_table
from karyoflow.formats.table import read_table
from karyoflow.model import Array, Bins
from karyoflow.simulate.karyotypes import Karyotype, evolve

SOLVED_PURITY, SOLVED_PLOIDY = 0.05, 0.1  # a tumour is solved within this of its purity, and this share of its ploidy
FACTORS = 6  # patterns of bias that the samples share
SITE_BIAS, SITE_BIAS_SD = -0.07, 0.07  # log odds of reading the alternative allele, and how it varies between sites
PARALOGOUS = 0.015  # share of the sites where reads from elsewhere show both alleles in everyone


@dataclass(frozen=True)
class Assay:
    markers: int  # targets in genes of ten; or, if `tiled`, bins
    reads: float  # at a marker
    snps: int  # common ones, of which a person is heterozygous at a third
    depth: float  # at a SNP
    tiled: bool = False
    waves: float = 0.015  # SD in log2 of the waves that a sample shares with no other
    scatter: float = 0.08  # SD in log2 of its markers, beyond counting noise


ASSAYS = {
    "exome": Assay(30_000, 150, 45_000, 80),
    "panel": Assay(5_000, 500, 3_000, 400, waves=0.03, scatter=0.12),
    "genome": Assay(300_000, 2_000, 2_000_000, 30, tiled=True, waves=0.01, scatter=0.03),
    "plasma": Assay(3_000, 2_000, 0, 0, tiled=True, waves=0.003, scatter=0.01),  # 0.1x in reads of 150 bases
}


@dataclass(frozen=True)
class Tumour:
    purity: float
    karyotype: Karyotype
    counts: Array  # (markers,)
    pileup: Array  # (snps, 4) reads of the normal's reference and other allele, then of the tumour's


@dataclass(frozen=True)
class Cohort:
    bins: Bins
    snp_marker: Array  # (snps,)
    snp_position: Array  # 1-based
    tumours: dict[str, Tumour]
    normals: dict[str, Array]

    def ploidy(self, name: str) -> float:
        reach_bp = np.diff(self.bins.start, append=0).clip(0, 5_000_000) * self.bins.autosomal
        return float(np.average(self.tumours[name].karyotype.mean_copies.sum(axis=0), weights=reach_bp))

    def write(self, folder: Path, with_normal: bool = True) -> list[Path]:
        """Write tumours.tsv.gz and normals.tsv.gz. Returns the allele files: snp-pileup's, or the tumour's alone."""
        where = {"chrom": self.bins.chrom, "start": self.bins.start, "end": self.bins.end}
        write_table(folder / "tumours.tsv.gz", where | {name: each.counts for name, each in self.tumours.items()})
        write_table(folder / "normals.tsv.gz", where | self.normals)
        sites = {"Chromosome": self.bins.chrom[self.snp_marker], "Position": self.snp_position}
        names = ("File1R", "File1A", "File2R", "File2A") if with_normal else ("ref_count", "alt_count")
        paths = [folder / f"{name}.alleles.tsv.gz" for name in self.tumours if len(self.snp_marker)]
        for path, tumour in zip(paths, self.tumours.values(), strict=False):
            write_table(path, sites | dict(zip(names, tumour.pileup.T[-len(names) :], strict=True)))
        return paths


def human_lengths() -> dict[str, int]:
    return {f"chr{key}": length for key, length in BUILDS["hg38"].lengths.items() if key != "Y"}


def simulate_cohort(
    seed: int,
    assay: Assay,
    purities: list[float],
    normals: int = 12,
    history: str | None = None,
    lengths: Mapping[str, int] | None = None,
    genome: Callable[[int, Bins], Karyotype] | None = None,
) -> Cohort:
    """Women's tumours T1, T2 and so on, and normals of other women. `genome` may give each tumour by its number."""
    rng, lengths = np.random.default_rng(seed), lengths or human_lengths()
    bins = tile(lengths, sum(lengths.values()) // assay.markers) if assay.tiled else _targets(rng, assay, lengths)
    capture = bins.width_bp / bins.width_bp.max() * rng.lognormal(0, 0.05 if assay.tiled else 0.5, len(bins))
    factors = np.array([_wave(rng, len(bins), len(bins) * 10 ** rng.uniform(-4, -2)) for _ in range(FACTORS)])

    def coverage(ratio: Array) -> Array:
        shared = rng.normal(0, 3 * assay.waves, FACTORS) @ factors
        own = assay.waves * _wave(rng, len(bins), len(bins) / 300) + assay.scatter * rng.standard_t(6, len(bins))
        return rng.poisson(assay.reads * capture * ratio * 2 ** (shared + own))

    marker = np.sort(rng.integers(len(bins), size=assay.snps))
    position = bins.start[marker] + 1 + rng.integers(bins.width_bp[marker])
    position, marker = position[order := np.lexsort((position, marker))], marker[order]
    tumours = {}
    for number, purity in enumerate(purities, 1):
        karyotype = genome(number, bins) if genome else evolve(rng, bins, lengths, history)
        dose = purity * karyotype.mean_copies + (1 - purity)
        background = rng.uniform(0, 0.03)  # mismapped reads, which flatten the ratios
        ratio = (1 - background) * dose.sum(axis=0) / dose.sum(axis=0).mean() + background
        depth = assay.depth * (capture / capture.mean())[marker]
        tumours[f"T{number}"] = Tumour(
            purity, karyotype, coverage(ratio), draw_pileup(rng, dose[:, marker], depth, ratio[marker])
        )
    panel = {f"N{number + 1}": coverage(np.ones(len(bins))) for number in range(normals)}
    return Cohort(bins, marker, position, tumours, panel)


def _targets(rng: np.random.Generator, assay: Assay, lengths: Mapping[str, int]) -> Bins:
    slots = tile(lengths, 50_000)
    richness = np.exp(_wave(rng, len(slots), 60))
    genes = np.sort(rng.choice(len(slots), assay.markers // 10, replace=False, p=richness / richness.sum()))
    start = (slots.start[genes, None] + 4_000 * np.arange(10)).ravel()
    return Bins(np.repeat(slots.chrom[genes], 10), start, start + 300)


def _wave(rng: np.random.Generator, size: int, length: float) -> Array:
    """Noise with an SD of 1, whose correlation falls by e over `length` steps."""
    carry = np.exp(-1 / length)
    return lfilter([np.sqrt(1 - carry**2)], [1, -carry], rng.normal(size=size))


def draw_pileup(rng: np.random.Generator, dose: Array, depth: Array, ratio: Array) -> Array:
    """A `Tumour.pileup`. `dose` (haplotypes, snps) is the mean copies in the sample's cells."""
    snps = len(depth)
    frequency = rng.beta(1.2, 1.8, snps)
    has_alt = rng.random((2, snps)) < frequency
    inbred = _wave(rng, snps, max(snps / 1_000, 1)) > 2  # runs of homozygosity
    has_alt[1, inbred] = has_alt[0, inbred]
    bias = np.exp(rng.normal(SITE_BIAS, SITE_BIAS_SD, snps))
    paralogous = rng.random(snps) < PARALOGOUS
    elsewhere, alt_elsewhere = 2.0 * paralogous, paralogous * rng.integers(1, 3, snps)
    columns = []
    for copies, scale, dispersion in ((np.ones((2, snps)), 0.7, 0.001), (dose, ratio, rng.uniform(0.001, 0.008))):
        share = ((copies * has_alt).sum(axis=0) + alt_elsewhere) / (copies.sum(axis=0) + elsewhere + 1e-9)
        share = 0.001 + 0.998 * share * bias / (share * bias + 1 - share)
        reads = rng.poisson(depth * scale)
        alt = rng.binomial(reads, rng.beta(share / dispersion, (1 - share) / dispersion))
        columns += [reads - alt, alt]
    return np.column_stack(columns)


def score(cohort: Cohort, results: Path) -> dict[str, float]:
    """Means over the tumours. `state_error` is over the markers at which all of a tumour's cells agree."""
    samples, segments = read_table(results / "samples.tsv"), read_table(results / "segments.tsv")
    owner, chrom = segments.text("sample"), segments.text("chrom")
    states = segments.numbers(["start", "end", "copy_number", "minor_copy_number"])
    rows = []
    for name, basis, (purity, ploidy) in zip(
        samples.text("sample"), samples.text("ploidy_basis"), samples.numbers(["purity", "ploidy"]), strict=True
    ):
        called = np.full((len(cohort.bins), 2), np.nan)
        for key, (start, end, *state) in zip(chrom[owner == name], states[owner == name], strict=True):
            there = cohort.bins.chrom_rows[key]
            first, stop = there.start + np.searchsorted(cohort.bins.start[there], [start, end])
            called[first:stop] = state
        miss = abs(np.nan_to_num(purity) - cohort.tumours[name].purity)
        solved = miss <= SOLVED_PURITY and abs(ploidy / cohort.ploidy(name) - 1) <= SOLVED_PLOIDY
        error = state_error(
            cohort.tumours[name].karyotype, called[:, 0], called[:, 1], with_minor=len(cohort.snp_marker) > 0
        )
        rows.append((solved, basis == "ambiguous", basis == "fitted" and not solved, miss, error))
    solved, ambiguous, sure_and_wrong, miss, error = np.array(rows).T
    return {
        "solved": solved.mean(),
        "ambiguous": ambiguous.mean(),
        "sure_and_wrong": sure_and_wrong.mean(),
        "median_purity_error": float(np.median(miss)),
        "state_error": error.mean(),
    }


def state_error(karyotype: Karyotype, total: Array, minor: Array, with_minor: bool = True) -> float:
    """The share of the clonal markers whose `total` or `minor` copies (markers,) are wrong or missing."""
    trunk = karyotype.clones[0]
    wrong = (total != trunk.sum(axis=0)) | (with_minor & (minor != trunk.min(axis=0)))
    return float(wrong[(karyotype.clones == trunk).all(axis=(0, 1))].mean())
