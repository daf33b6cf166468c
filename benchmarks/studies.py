"""Simulated studies for `interfaces`. Each case writes its inputs into a folder, at `scale` times its usual size."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from karyoflow.formats.counts import write_counts
from karyoflow.formats.output import write_table
from karyoflow.formats.table import read_table
from karyoflow.numerics.agreement import adjusted_rand_index
from karyoflow.simulate import alleles, bulk, fastq, genotypes, genotypes_panel, purity
from karyoflow.simulate.cells import HUMAN_BP, Scenario, simulate_cells
from karyoflow.simulate.demo_genotypes import write_calls
from karyoflow.simulate.reads import Bases, write_bam

COLUMNS = ["sample", "analysis", "file", "status", "patient", "alleles", "snps"]
READS_PER_BIN = 3  # about 18,000 reads a cell
SITE_READS = 8_000  # a cell's reads at heterozygous sites
FRAGMENTS = 10_000  # of a cell that comes as FASTQ


@dataclass(frozen=True)
class Study:
    label: str
    rows: list[str]  # of the samplesheet, with the first of COLUMNS
    score: Callable  # of the output folder, in words
    pipeline_flags: tuple = ()  # of a study that only Nextflow runs


def clone_score(true_clone_of, results):
    table = read_table(results / "cells.tsv")
    true = np.array([true_clone_of[cell] for cell in table.text("cell")])
    return f"clone ARI {adjusted_rand_index(true, table.text('clone')):.3f}"


def person(folder, truth, rng):
    """Writes the VCF. Returns the sites, and each cell's copies of haplotype a."""
    bins = truth.matrix.bins
    germline = alleles.draw_germline(alleles.Person(), bins, rng)
    alleles.write_vcf(folder / "snps.vcf.gz", germline, bins)
    normal = truth.copy_number[truth.clone == 0][0]
    founder = np.median(truth.copy_number[truth.clone == 1], axis=0).astype(np.int16)
    of_founder = alleles.inherit(founder, (normal, (normal + 1) // 2), bins, rng)
    on_a = np.clip(of_founder + truth.copy_number - founder, 0, truth.copy_number)
    on_a[truth.clone == 0] = (truth.copy_number[truth.clone == 0] + 1) // 2
    return germline, on_a


def cells_case(folder, scale):
    truth, rng = simulate_cells(Scenario(100 * scale, READS_PER_BIN), seed=0), np.random.default_rng(0)
    matrix, (germline, on_a) = truth.matrix, person(folder, truth, rng)
    for cell, counts, share_a in zip(matrix.cells, matrix.counts, on_a / truth.copy_number.clip(1), strict=True):
        bases = Bases(germline, share_a[None])
        write_bam(folder / f"{cell}.bam", HUMAN_BP, matrix.bins, counts[None], rng, read_bp=50, bases=bases)
    clone_of = dict(zip(matrix.cells, truth.clone, strict=True))
    rows = [f"S,cells,{cell}.bam,,,,snps.vcf.gz" for cell in matrix.cells]
    return Study(
        f"`cells`, {len(rows):,} BAMs, with `--snps`", rows, lambda out: clone_score(clone_of, out / "cells/S")
    )


def fastq_case(folder, scale):
    rng, normal = np.random.default_rng(0), np.full(len(fastq.CHROMS) * fastq.BINS_EACH, 2.0)
    genome, tumour = fastq.make_genome(folder / "genome.fa", rng), normal.copy()
    tumour[50:80], tumour[170:] = 3, 1
    clone_of = {f"c{cell}": cell % 2 for cell in range(20 * scale)}
    for cell, clone in clone_of.items():
        fragments = fastq.draw_fragments([normal, tumour][clone], FRAGMENTS, rng)
        fastq.write_reads([folder / f"{cell}.fastq.gz"], genome, *fragments, rng)
    return Study(
        f"`cells`, {len(clone_of)} FASTQ files on a 4 Mb genome",
        [f"S,cells,{cell}.fastq.gz" for cell in clone_of],
        lambda out: clone_score(clone_of, out / "cells/S"),
        ("--fasta", "genome.fa", "--bin_size", fastq.BIN_BP),
    )


def panel_case(folder, scale):
    """Four clones with five sites each. The last has also lost a gene."""
    rng = np.random.default_rng(0)
    lineage = np.array([[0, 0, 0, 0], [1, 0, 0, 0], [1, 1, 0, 0], [1, 0, 1, 0], [1, 0, 1, 1]])
    of_cell, copies = rng.integers(len(lineage), size=3000 * scale), np.full((len(lineage), 20), 2)
    copies[-1, 0] = 1
    panel = genotypes_panel.Panel(doublets=0.03)
    matrix = genotypes_panel.simulate_panel(panel, lineage.repeat(5, axis=1), of_cell, rng, copies=copies)
    variants = genotypes_panel.write_compass(folder / "panel", matrix)
    clone_of = dict(zip(matrix.cells, of_cell, strict=True))
    label = f"`genotypes`, {len(of_cell):,} cells' reads at 20 sites and 20 genes"
    return Study(label, [f"S,genotypes,{variants.name}"], lambda out: clone_score(clone_of, out / "genotypes/S"))


def genotypes_case(folder, scale):
    matrix, truth = genotypes.simulate(genotypes.Design(3000 * scale), seed=0)
    write_calls(folder / "calls.tsv.gz", matrix)
    clone_of = dict(zip(matrix.cells, truth.of_cell, strict=True))
    label = f"`genotypes`, {len(matrix.cells):,} cells by 1,000 sites"
    return Study(label, ["S,genotypes,calls.tsv.gz"], lambda out: clone_score(clone_of, out / "genotypes/S"))


def bulk_case(folder, scale):
    bulk.simulate_cohort(0, 30, 60, 20_000 * scale).write(folder)
    return Study(
        f"`bulk`, 30 tumours and 60 normals by {20_000 * scale:,} targets",
        ["T,bulk,tumours.tsv.gz,tumour", "N,bulk,normals.tsv.gz,normal"],
        lambda out: f"segment RMSE {bulk.score(folder / 'truth.tsv.gz', out / 'bulk')['segment_rmse']:.4f}",
    )


def patient_case(folder, scale):
    """Two samples with allele counts, which are called apart and then together."""
    truth, rng = simulate_cells(Scenario(200 * scale), seed=0), np.random.default_rng(0)
    bins, names = truth.matrix.bins, np.array(truth.matrix.cells, dtype=object)
    germline, on_a = person(folder, truth, rng)
    for sample, cells in {"A": slice(0, None, 2), "B": slice(1, None, 2)}.items():
        matrix = replace(truth.matrix, cells=list(names[cells]), counts=truth.matrix.counts[cells])
        write_counts(folder / f"{sample}.tsv.gz", matrix)
        found = alleles.draw_counts(germline, on_a[cells], truth.copy_number[cells], SITE_READS, rng)
        columns = {
            "cell": names[cells][found.cell],
            "chrom": np.array(list(bins.chrom_rows), dtype=object)[found.loci.chrom[found.locus]],
            "pos": found.loci.position[found.locus] + 1,
            "ref_count": found.ref,
            "alt_count": found.alt,
        }
        write_table(folder / f"{sample}.alleles.tsv.gz", columns)
    rows = [f"{sample},cells,{sample}.tsv.gz,,P,{sample}.alleles.tsv.gz,snps.vcf.gz" for sample in "AB"]
    clone_of = dict(zip(names, truth.clone, strict=True))
    label = f"`cells`, a patient's {len(names):,} cells in two samples, with alleles"
    return Study(label, rows, lambda out: clone_score(clone_of, out / "patients/P"))


def purity_case(folder, scale):
    cohort = purity.simulate_cohort(0, purity.ASSAYS["exome"], [0.3, 0.5, 0.7, 0.9] * scale)
    files = zip(cohort.tumours, cohort.write(folder), strict=True)
    rows = [f"{name},bulk,tumours.tsv.gz,tumour,,{path.name}" for name, path in files]
    return Study(
        f"`bulk`, {len(rows)} exomes with alleles",
        [*rows, "N,bulk,normals.tsv.gz,normal"],
        lambda out: f"{purity.score(cohort, out / 'bulk')['solved']:.0%} solved",
    )


CASES = [cells_case, fastq_case, patient_case, genotypes_case, panel_case, bulk_case, purity_case]
