import gzip
import logging
import lzma

import numpy as np
import pysam
import pytest

from karyoflow.errors import InputError
from karyoflow.formats.genotypes import read_genotypes
from karyoflow.params.genotypes import GenotypeParams

HEADER = """##fileformat=VCFv4.2
##contig=<ID=chr1>
##INFO=<ID=END,Number=1,Type=Integer,Description="">
##FILTER=<ID=low,Description="">
##FORMAT=<ID=GT,Number=1,Type=String,Description="">
##FORMAT=<ID=DP,Number=1,Type=Integer,Description="">
#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT 001 NA c d
"""
RECORDS = """chr1 10 . A C . PASS . GT:DP 0/0:5 0|1:5 1/1:5 ./.
chr1 20 . A C,G . . . GT 0/2 1|2 2/2 0/0
chr1 30 . AT A,* . . . GT 1 0 ./1 0/.
chr1 40 . A C . low . GT 0/1 0/1 0/1 0/1
chr1 50 . A <DEL> . . . GT 0/1 0/1 0/1 0/1
chr1 60 . A C . . . DP 1 2 3 4
"""
SITES = {
    "chr1:10:A>C": [0, 1, 2, -1],
    "chr1:20:A>C": [0, 1, 0, 0],
    "chr1:20:A>G": [1, 1, 2, 0],
    "chr1:30:AT>A": [1, 0, 1, -1],
}


def write(folder, text=HEADER + RECORDS, form="vcf"):
    plain, path = folder / "plain.vcf", folder / f"calls.{form}"
    plain.write_text(text.replace(" ", "\t"))
    if form == "bcf":
        with pysam.VariantFile(plain) as source, pysam.VariantFile(path, "wb", header=source.header) as target:
            for record in source:
                target.write(record)
    elif form == "vcf.bgz":
        pysam.tabix_compress(str(plain), str(path))
    else:
        path.write_bytes({"vcf.gz": gzip.compress, "vcf.xz": lzma.compress}.get(form, bytes)(plain.read_bytes()))
    return path


@pytest.mark.parametrize("form", ["vcf", "txt", "vcf.gz", "vcf.bgz", "bcf"])
def test_every_kind_of_record_is_used_or_skipped_with_counts(tmp_path, caplog, form):
    caplog.set_level(logging.INFO, "karyoflow")
    matrix = read_genotypes(write(tmp_path, form=form), GenotypeParams())
    assert matrix.cells == ["001", "NA", "c", "d"]
    assert dict(zip(matrix.sites, matrix.calls.T.tolist(), strict=True)) == SITES
    for said in (
        "3 substitutions",
        "1 indels",
        "2 alleles that are symbolic",
        "1 records that failed",
        "1 records without",
    ):
        assert said in caplog.text


def test_filtered_records_can_be_kept(tmp_path):
    assert "chr1:40:A>C" in read_genotypes(write(tmp_path), GenotypeParams(genotype_pass_only=False)).sites


def test_a_leading_phase_and_other_ploidies_are_read(tmp_path):
    path = write(tmp_path, HEADER + "chr1 1 . A C . . . GT |0|1 /1/1 0/0/1 .\n")
    assert read_genotypes(path, GenotypeParams()).calls.T.tolist() == [[1, 2, 1, -1]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + RECORDS[:-5], "cut short"),
        (HEADER + "chr1 1 . A C . . . GT 0/0 0/2 0/0 0/0\n", "chr1:1: '0/2' is not a genotype"),
        (HEADER + "chr1 1 . A C . low . GT 0/0 0/1 0/0 0/0\n", "no usable records.*--no-genotype-pass-only"),
        (HEADER.replace(" FORMAT 001 NA c d", ""), "one sample column for each cell"),
        (HEADER.replace(" c d", " c c") + RECORDS, "2 cells named 'c'"),
    ],
)
def test_bad_files_get_a_message_that_names_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_genotypes(write(tmp_path, text), GenotypeParams())


@pytest.mark.parametrize("form", ["vcf.gz", "vcf.bgz", "vcf.xz", "bcf"])
@pytest.mark.parametrize("damage", [lambda data: data[:-40], lambda data: data[:60] + bytes(40) + data[100:]])
def test_a_damaged_file_is_never_read_in_part(tmp_path, form, damage):
    path = write(tmp_path, form=form)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match="damaged"):
        read_genotypes(path, GenotypeParams())


def record(tmp_path, keys, samples, alt="C", info="."):
    path = write(tmp_path, HEADER + f"chr1 1 . A {alt} . . {info} {keys} {samples}\n")
    return read_genotypes(path, GenotypeParams())


@pytest.mark.parametrize("summary", ["", " <0X1X>"], ids=["gatk", "monovar"])
def test_a_call_that_rests_on_no_reads_is_missing(tmp_path, summary):
    matrix = record(tmp_path, "GT:AD:DP:PL", "0/0:0,0:0:0,0,0 0/0:.:0 0/1:4,6:10:90,0,70 0/0:.:.:0,0,0" + summary)
    assert matrix.calls.ravel().tolist() == [-1, -1, 1, -1]
    assert matrix.left_out == {"calls that rest on no reads": 3}


def test_each_sample_gives_its_reads_or_else_its_likelihoods_or_else_its_call(tmp_path):
    matrix = record(tmp_path, "GT:AD:PL", "./.:3,1,2:0,1,2,3,4,5 0/2:.:50,60,999,10,30,40 2/2 0/0:99999,0,0", "C,G")
    assert matrix.reads[:, 1].tolist() == [[4, 2], [0, 0], [0, 0], [65535, 0]]
    assert matrix.phred[1].tolist() == [[0, 20, 255], [40, 0, 30]] and not matrix.phred[[0, 2, 3]].any()
    assert matrix.calls[:, 1].tolist() == [-1, 1, 2, 0]


def test_records_without_calls_get_them_from_reads_or_likelihoods(tmp_path):
    matrix = record(tmp_path, "GL:AD", "-0.05,-1.25,-inf -2e1,0,-3.1E-1 .:0,9 .")
    assert matrix.phred[:2, 0].tolist() == [[0, 12, 255], [200, 0, 3]]
    assert matrix.calls.ravel().tolist() == [0, 1, 2, -1]


@pytest.mark.parametrize(("keys", "sample"), [("GT:AD:DP", "0/1:3:10"), ("GT:RD:AD:FREQ", "0/1:7:3:30%")])
def test_an_ad_of_the_alternate_alone_is_completed(tmp_path, keys, sample):
    assert record(tmp_path, keys, f"{sample} . . .").reads[0, 0].tolist() == [7, 3]


@pytest.mark.parametrize(
    ("info", "germline"), [("AF=0.5", False), ("DP=3;gnomAD_AF=0.2", True), ("POPAF=1.3", True), ("POPAF=6", False)]
)
def test_a_population_frequency_marks_a_germline_site(tmp_path, info, germline):
    assert record(tmp_path, "GT", "0/1 0/1 0/1 0/0", info=info).germline().tolist() == [germline]


@pytest.mark.parametrize("sample", ["0/1:3,x", "0/1:-3,4", "A/C:1,1"])
def test_a_malformed_sample_is_quoted(tmp_path, sample):
    with pytest.raises(InputError, match=f"chr1:1: '{sample}'"):
        record(tmp_path, "GT:AD", f"0/0 {sample} . .")


def test_random_samples_are_parsed_as_htslib_parses_them(tmp_path):
    rng, lines = np.random.default_rng(0), []
    for pos in range(1, 40):
        calls, reads = rng.choice(["0/0", "0|1", "1/0", "1/1", "./."], 4), rng.integers(1, 3000, (4, 2))
        samples = (f"{call}:{ref},{alt}" for call, (ref, alt) in zip(calls, reads, strict=True))
        lines.append(f"chr1 {pos} . A C . . . GT:AD {' '.join(samples)}\n")
    header = HEADER.replace("#CHROM", '##FORMAT=<ID=AD,Number=R,Type=Integer,Description="">\n#CHROM')
    path = write(tmp_path, header + "".join(lines))
    matrix = read_genotypes(path, GenotypeParams())
    with pysam.VariantFile(path) as source:
        samples = [list(row.samples.values()) for row in source]
        assert matrix.reads.transpose(1, 0, 2).tolist() == [[list(of["AD"]) for of in row] for row in samples]
        assert matrix.calls.T.tolist() == [[-1 if None in of["GT"] else sum(of["GT"]) for of in row] for row in samples]
