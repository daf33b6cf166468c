"""Sites from a VCF or BCF: one person's heterozygous substitutions, or a list of common SNPs."""

from __future__ import annotations

import logging
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any

import numpy as np

from karyoflow.errors import InputError, suggest
from karyoflow.formats.alleles.sites import Sites
from karyoflow.formats.arrow import distinct, read_columns, values_of
from karyoflow.formats.text import open_text
from karyoflow.model import Array, chrom_key, natural_order

log = logging.getLogger(__name__)

MAX_SITES = 100_000_000  # the largest list of common human SNPs in use has 37 million
NO_SAMPLE = "none"  # as --snps-sample, takes the file for a list of SNPs
_CHROM, _POS, _REF, _ALT, _FILTER, _FORMAT, _FIRST_SAMPLE = 0, 1, 3, 4, 6, 8, 9
_BLOCK_BYTES = 1 << 21
_CONTIG = re.compile(r"##contig=<(?=.*\bID=([^,>]+))(?=.*\blength=(\d+))")
_ANY_OTHER_ALLELE = re.compile(r",<(NON_REF|\*)>$")  # a gVCF adds it to every record
_MULTIPLE, _INDEL, _HOMOZYGOUS = 1, 2, 2  # codes below those of letters, and beyond those of phases
_PHASE_OF = {"1|0": 1, "0|1": -1, "0/1": 0, "1/0": 0}


def read_sites(path: Path | str, sample: str | None = None, heterozygous_only: bool = True) -> Sites:
    """The usable sites. Without `heterozygous_only`, or in a file with no samples, genotypes are of no account."""
    path = Path(path)
    skipped: Counter[str] = Counter()
    chroms: dict[str, str] = {}  # the first spelling of each, by key
    blocks: list[dict[str, Array]] = []
    with _as_text(path) as text, open_text(text) as stream:
        lengths, columns = _read_header(stream.buffer, path)
        column = _choose_sample(columns, sample, path) if heterozygous_only else None
        words = [_CHROM, _REF, _ALT, _FILTER] + ([] if column is None else [_FORMAT])
        types = dict.fromkeys(words, "word") | {_POS: "int64"} | ({} if column is None else {column: "string"})
        for table in _read_blocks(stream.buffer, path, len(columns), types):
            blocks.append(_usable(table, column, chroms, skipped))
            if sum(len(block["position"]) for block in blocks) > MAX_SITES:
                raise InputError(f"{path} has more than {MAX_SITES:,} sites, the limit. Keep the common SNPs only.")
    if not blocks:
        raise InputError(f"{path} has no records. Give a VCF of the patient's heterozygous sites, or of common SNPs.")
    sites = _assemble(blocks, chroms, skipped, source=path.name, genotyped=column is not None, lengths=lengths)
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in (+skipped).items())
    if not len(sites):
        what = "substitution" if column is None else f"heterozygous substitution in {columns[column]}"
        raise InputError(
            f"{path} has no {what} (skipped: {reasons}). Give the patient's germline calls or a list of common "
            f"SNPs; --snps-sample {NO_SAMPLE} takes this file for such a list."
        )
    message = "%s has %s usable sites, %s of them phased. Skipped: %s."
    log.info(message, path.name, f"{len(sites):,}", f"{np.count_nonzero(sites.phase):,}", reasons or "none")
    return sites


@contextmanager
def _as_text(path: Path) -> Iterator[Path]:
    """The file itself, or a BCF's records as text."""
    with open_text(path) as stream:
        is_bcf = stream.buffer.read(4) == b"BCF\2"
    if not is_bcf:
        yield path
        return
    import pysam.bcftools

    with TemporaryDirectory() as folder:
        try:
            pysam.bcftools.view("-o", f"{folder}/sites.vcf", str(path.absolute()), catch_stdout=False)
        except pysam.SamtoolsError:
            raise InputError(f"{path} is truncated or damaged. Copy or make it again.") from None
        yield Path(folder) / "sites.vcf"


def _read_header(stream: IO[bytes], path: Path) -> tuple[dict[str, int], list[str]]:
    """The chromosomes' lengths, and the names of the columns."""
    lengths = {}
    for raw in stream:
        line = raw.decode("utf-8-sig", errors="replace").rstrip("\r\n")
        if contig := _CONTIG.match(line):
            lengths[contig[1]] = int(contig[2])
        elif line.startswith("#CHROM\t") and line.count("\t") >= _FILTER:
            return {name: length for name, length in lengths.items() if length}, line.split("\t")
        elif line and not line.startswith("##"):
            break
    raise InputError(f"{path} is not a VCF: it has no #CHROM line of tab-separated columns. --snps takes VCF or BCF.")


def _choose_sample(columns: list[str], sample: str | None, path: Path) -> int | None:
    """The column of the patient's genotypes, if there is one."""
    samples = list(filter(None, columns[_FIRST_SAMPLE:]))
    if sample in samples:
        return columns.index(sample, _FIRST_SAMPLE)
    if sample == NO_SAMPLE or (sample is None and not samples):
        return None
    if sample is None and len(samples) == 1:
        return _FIRST_SAMPLE
    listed = ", ".join(samples[:6]) + ", ..." * (len(samples) > 6)
    if sample is not None:
        raise InputError(f"{path} has no sample {sample!r}; it has {listed or 'none'}.{suggest(sample, samples)}")
    raise InputError(
        f"{path} has {len(samples):,} samples ({listed}). Say which is the patient's normal with --snps-sample, "
        f"or give --snps-sample {NO_SAMPLE} to take the file for a list of common SNPs."
    )


def _coded(column: Any, code: Callable[[str], int], dtype: type) -> Array:
    """`code` of every value of a column, worked out once for each distinct one."""
    words, index = distinct(column)
    return np.array([code(word) for word in words], dtype=dtype)[index]


def _allele_code(allele: str) -> int:
    allele = _ANY_OTHER_ALLELE.sub("", allele).upper()
    return ord(allele) if allele in ("A", "C", "G", "T") else _MULTIPLE if "," in allele else _INDEL


def _phase_code(genotype: str) -> int:
    return _PHASE_OF.get(genotype.lstrip("|/"), _HOMOZYGOUS)  # since VCF 4.4, the first allele may have a phase too


def _usable(table: Any, column: int | None, chroms: dict[str, str], skipped: Counter[str]) -> dict[str, Array]:
    """One block's usable records. New chromosomes are added to `chroms`, and the other records to `skipped`."""
    for name in distinct(table[_CHROM])[0]:
        chroms.setdefault(chrom_key(name), name)
    number = {key: rank for rank, key in enumerate(chroms)}
    position = values_of(table[_POS], np.int64)
    ref, alt = (_coded(table[place], _allele_code, np.uint8) for place in (_REF, _ALT))
    phase, phase_set = np.zeros(len(ref), np.int8), np.zeros(len(ref), np.int32)
    if column is not None:
        phase, phase_set = _genotypes(table[_FORMAT], table[column])
    faults = {
        "with several alternate alleles": alt == _MULTIPLE,
        "indels and other changes": (ref <= _INDEL) | (alt == _INDEL) | (ref == alt),
        "at no position": (position < 1) | (position >= 1 << 40),
        "that failed a filter": _coded(table[_FILTER], lambda word: word not in ("PASS", ".", ""), bool),
        "not heterozygous": phase == _HOMOZYGOUS,
    }
    kept = np.ones(len(ref), dtype=bool)
    for reason, faulty in faults.items():
        skipped[reason] += int(np.count_nonzero(kept & faulty))
        kept &= ~faulty
    chrom = _coded(table[_CHROM], lambda name: number[chrom_key(name)], np.int32)
    found = {"chrom": chrom, "position": position, "ref": ref, "alt": alt, "phase": phase, "phase_set": phase_set}
    return {name: values[kept] for name, values in found.items()}


def _genotypes(formats: Any, calls: Any) -> tuple[Array, Array]:
    """Each record's phase code and phase set, from its FORMAT and one sample's fields."""
    layouts, layout_of = distinct(formats)
    phase_set = np.zeros(len(calls), dtype=np.int32)
    phase = _coded(calls if layouts == ["GT"] else _field(calls, 0), _phase_code, np.int8)
    keys = [layout.split(":") for layout in layouts]
    phase[np.array([names[0] != "GT" for names in keys])[layout_of]] = _HOMOZYGOUS
    place_of = np.array([names.index("PS") if "PS" in names else 0 for names in keys])[layout_of]
    for place in np.unique(place_of[place_of > 0]).tolist():
        sets = _coded(_field(calls, place), lambda word: int(word) % 2**31 if word.isdecimal() else 0, np.int32)
        phase_set = np.where(place_of == place, sets, phase_set)
    return phase, phase_set


def _field(calls: Any, place: int) -> Any:
    """One of the colon-separated fields of each call; empty where the call stops short of it."""
    import pyarrow.compute as pc

    return pc.extract_regex(calls, rf"^(?:[^:]*:?){{{place}}}(?P<field>[^:]*)").field(0)


def _assemble(blocks: list[dict[str, Array]], chroms: dict[str, str], skipped: Counter[str], **about: Any) -> Sites:
    """Sort the records. One that is repeated counts once, and a position with two alternate alleles is skipped."""
    found = {name: np.concatenate([block.pop(name) for block in blocks]) for name in list(blocks[0])}
    keys = sorted(chroms, key=natural_order)
    rank_of = {key: rank for rank, key in enumerate(keys)}
    rank = np.array([rank_of[key] for key in chroms], dtype=np.int32)[found.pop("chrom")]
    place = rank.astype(np.int64) << 40 | found["position"]
    if (place[1:] <= place[:-1]).any():
        order = np.argsort(place, kind="stable")
        place, alt = place[order], found["alt"][order]
        repeated = np.r_[False, place[1:] == place[:-1]]
        disputed = np.isin(place, place[repeated & (alt != np.roll(alt, 1))])
        skipped["with several alternate alleles"] += int(disputed.sum())
        skipped["repeated"] += int((repeated & ~disputed).sum())
        kept = order[~repeated & ~disputed]
        found, rank = {name: values[kept] for name, values in found.items()}, rank[kept]
    sizes = np.bincount(rank, minlength=len(keys))
    names = [chroms[key] for key, size in zip(keys, sizes, strict=True) if size]
    about.update(found)
    return Sites(chroms=names, edges=np.r_[0, np.cumsum(sizes[sizes > 0])], **about)


def _read_blocks(stream: IO[bytes], path: Path, width: int, kinds: Mapping[int, str]) -> Iterator[dict[int, Any]]:
    """Some columns, by position, of the remaining records, a block at a time."""
    while text := stream.read(_BLOCK_BYTES) + stream.readline():
        if text.isspace():
            continue
        try:
            columns = read_columns(text, width, kinds, skip_empty=True)
        except ValueError as error:
            cause = re.sub(r"CSV |Row #\d+: |In CSV column #\d+: ", "", str(error))[:200]
            raise InputError(f"{path} has a faulty record ({cause}). Is it cut short, or edited by hand?") from None
        yield columns
