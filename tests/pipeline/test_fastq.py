"""From FASTQ files to copy numbers, with the real aligner."""

import gzip
import json
import os
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from pipeline.runs import ROOT, write_sheet

from karyoflow.simulate.fastq import (
    BIN_BP,
    BINS_EACH,
    CHROMS,
    DUPLICATED_BINS,
    draw_fragments,
    make_genome,
    write_reads,
)

NORMAL = np.full(len(CHROMS) * BINS_EACH, 2.0)
TUMOUR = NORMAL.copy()
TUMOUR[BINS_EACH : BINS_EACH + 30], TUMOUR[3 * BINS_EACH + 20 :] = 3, 1
FRAGMENTS = 10_000
ODD = "$(touch ran) 'x'"


@pytest.fixture(autouse=True)
def aligner():
    if not all(map(shutil.which, ["fastp", "bwa", "samtools"])):
        reason = "these tests need fastp, bwa and samtools"
        pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)


def write_study(folder):
    """Cells T0 to T5 and N0 to N2, a damaged one and an oddly named one; a bulk tumour, a normal and a damaged one."""
    rng = np.random.default_rng(0)
    genome, rows = make_genome(folder / "genome.fa", rng), []

    def add(stem, copies, lanes=1, mates=1, fragments=FRAGMENTS, **columns):
        starts, lengths = draw_fragments(copies, fragments, rng)
        for lane in range(lanes):
            names = [f"{stem}_L00{lane + 1}_R{mate + 1}_001.fastq.gz" for mate in range(mates)]
            write_reads([folder / name for name in names], genome, starts[lane::lanes], lengths[lane::lanes], rng)
            rows.append(
                {"sample": "S", "analysis": "cells"} | columns | dict(zip(["file", "file2"], names, strict=False))
            )
        return folder / names[0]

    for cell in range(6):
        add(f"T{cell}", TUMOUR, lanes=2 if cell < 2 else 1, mates=2 if cell % 3 == 0 else 1)
    for cell in range(3):
        add(f"N{cell}", NORMAL)
    add("odd", NORMAL, cell=ODD)
    for name, copies, status in [("tumour", TUMOUR, "tumour"), ("normal", NORMAL, "normal")]:
        add(name, copies, fragments=3 * FRAGMENTS, sample=name, analysis="bulk", status=status)
    for cut in (add("cut", NORMAL, lanes=2), add("lost", NORMAL, sample="lost", analysis="bulk")):
        cut.write_bytes(cut.read_bytes()[:-5000])
    return write_sheet(folder / "sheet.csv", rows)


def test_raw_reads_give_the_true_copy_numbers_and_damage_fails_only_its_own(nextflow):
    flags = ["--fasta", "genome.fa", "--bin_size", BIN_BP, "--bulk_bin_size", BIN_BP, "--batch_gb", "0.008"]

    run = nextflow.run("--input", write_study(nextflow.folder), *flags, "--keep_bams", "--threads", 1, "--epochs", 0)

    assert run.status == 1, run.output
    assert "lost: lost_L001_R1_001.fastq.gz is" in run.output
    assert run.tasks("BWA_INDEX") == ["bwa-index"]
    assert 1 < sum("cells" in tag for tag in run.tasks("BWA_MEM")) < 5
    out = run.outdir / "cells/S"
    cells = pd.read_csv(out / "cells.tsv", sep="\t").set_index("cell")
    sound = [*(f"T{cell}" for cell in range(6)), "N0", "N1", "N2", ODD]
    assert list(cells.index[cells.status == "pass"]) == sound
    assert "Cell cut has no reads, because cut_L002_R1_001.fastq.gz is" in (out / "report.html").read_text()

    counts = pd.read_csv(out / "counts.tsv.gz", sep="\t", comment="#")
    assert np.allclose(counts[sound].sum() / FRAGMENTS, 0.9, atol=0.08), "lanes are summed, and fragments count once"
    assert counts.loc[DUPLICATED_BINS, sound].to_numpy().max() < 5
    segments = pd.read_csv(out / "segments.tsv", sep="\t")
    for cell, own in segments.groupby("cell"):
        called = np.repeat(own.copy_number, (own.end - own.start) // BIN_BP)
        assert cell == "cut" or (called == (TUMOUR if cell.startswith("T") else NORMAL)).mean() > 0.97

    figures = pd.read_csv(out / "alignment.tsv", sep="\t").set_index("name")
    assert figures.reads[["T0", "T1"]].tolist() == [2.2 * FRAGMENTS, 1.1 * FRAGMENTS]
    assert figures.duplicates[sound].between(0.08, 0.11).all(), "T0's and T1's are found across lanes"
    assert figures.mapped[sound].min() > 0.98
    assert list(json.loads((out / "exports/karyoflow_alignment_mqc.json").read_text())["data"]) == ["S"]
    assert (out / "alignments/T0.bam").exists()
    assert "bwa:" in (run.outdir / "pipeline_info/software_versions.yml").read_text()
    assert not list(nextflow.folder.rglob("ran"))

    bulk = pd.read_csv(run.outdir / "bulk/segments.tsv", sep="\t")
    assert set(bulk["sample"]) == {"tumour"}
    assert bulk[bulk.chrom == "chr4"].log2_ratio.iloc[-1] == pytest.approx(-1, abs=0.15)
    for folder in (out, run.outdir / "bulk"):
        assert "Share duplicated" in (folder / "report.html").read_text()


RECORD = "@a/{}\n" + "ACGT" * 10 + "\n+\n" + "I" * 40 + "\n"
SOUND = RECORD.format(1) * 3


@pytest.mark.parametrize(
    ("files", "damage"),
    [
        ({"a.fq": SOUND.replace("\n", "\r\n") + "\r\n"}, None),
        ({"a.fq": gzip.compress(SOUND.encode())}, None),
        ({".a.fq.gz": SOUND, "b.fq": RECORD.format(2) * 3}, None),
        ({"a.fq": SOUND[:-10]}, "a.fq is damaged or cut short at line 12"),
        ({"a.fq": SOUND.replace("+", "A", 2)}, "a.fq is damaged or cut short at line 3"),
        ({"a.fq.gz": gzip.compress(SOUND.encode())[:-4]}, "a.fq.gz is cut short"),
        ({"a.fq": SOUND, "b.fq": RECORD.format(2)}, "a.fq and b.fq are not mates"),
        ({"a.fq": SOUND, "b.fq": SOUND.replace("@a", "@z")}, "a.fq and b.fq are not mates"),
    ],
)
def test_a_file_is_trimmed_whole_or_named_as_damaged(tmp_path, files, damage):
    for number, (name, content) in enumerate(files.items(), 1):
        (tmp_path / f"in/{number}").mkdir(parents=True)
        (tmp_path / f"in/{number}" / name).write_bytes(content.encode() if isinstance(content, str) else content)
    (tmp_path / "lanes").write_text(f"c\t1\t{len(files)}\n")

    subprocess.run([ROOT / "bin/karyoflow_trim.sh", "lanes", "in", "1", "cells"], cwd=tmp_path, check=True)

    names = gzip.decompress((tmp_path / "trimmed/c.fq.gz").read_bytes()).decode().splitlines()[::4]
    assert names == ["@a/1\tRG:Z:c"] * (0 if damage else 3 * len(files))
    assert not damage or damage in (tmp_path / "logs/c.damaged").read_text()
