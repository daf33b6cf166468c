"""The dataclasses that cross module borders. Coordinates are 0-based and half-open."""

from __future__ import annotations

import re
from dataclasses import dataclass, fields
from functools import cached_property, lru_cache
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

Array = NDArray  # shapes and types are given where each array is described

_NUMBERED_SEX_CHROMOSOMES = [("23", "24"), ("20", "21")]  # human, mouse
_LONGEST_LATE_AUTOSOME_BP = 110_000_000  # in lab and farm species, autosomes 20 and 23 are far shorter, and X is longer


def _accessions(prefix: str, numbers: range, autosomes: int) -> dict[str, str]:
    names = [*map(str, range(1, autosomes + 1)), "X", "Y"]
    return {f"{prefix}{number:06d}": name for number, name in zip(numbers, names, strict=False)}


_CHROM_OF_ACCESSION = {  # RefSeq's and GenBank's, without the version, which is all that tells most builds apart
    **_accessions("NC_", range(1, 25), 22),  # hg19 and hg38
    **_accessions("CM", range(663, 687), 22),
    **_accessions("NC_", range(60925, 60949), 22),  # T2T
    **_accessions("CP", range(68277, 68254, -1), 22),
    "CP086569": "Y",
    **_accessions("NC_", range(67, 88), 19),  # mouse
    **_accessions("CM", range(994, 1015), 19),
    **dict.fromkeys(["M", "NC_012920", "NC_001807", "J01415", "CP068254", "NC_005089", "AY172335"], "MT"),
}


@lru_cache(maxsize=4096)
def chrom_key(name: str) -> str:
    """The spelling under which `chr1`, `1` and `NC_000001.11`, or `chrM` and `MT`, are one chromosome."""
    bare = name.upper().removeprefix("CHR")
    return _CHROM_OF_ACCESSION.get(bare.partition(".")[0], bare)


def natural_order(name: str) -> list[tuple[int, int | str]]:
    """Sort key that puts 2 before 10, and numbers before letters."""
    return [(0, int(part)) if part.isdecimal() else (1, part) for part in re.findall(r"\d+|\D+", name)]


@dataclass(frozen=True)
class Bins:
    """Genome intervals: bins, targets or probes. Each chromosome's rows are adjacent and sorted by start."""

    chrom: Array  # str objects, spelt as in the input
    start: Array
    end: Array
    gc: Array | None = None  # fraction; NaN where unknown
    mappability: Array | None = None
    usable: Array | None = None  # False where the user or a blacklist excludes the bin
    gene: Array | None = None  # str objects; "" for none

    def __len__(self) -> int:
        return len(self.start)

    def __repr__(self) -> str:
        return f"<Bins: {len(self):,} on {len(self.chrom_rows)} chromosomes>"

    def take(self, rows: Array | slice) -> Bins:
        """The bins picked by an index array, a mask or a slice."""
        columns = {field.name: getattr(self, field.name) for field in fields(self)}
        return Bins(**{name: column[rows] for name, column in columns.items() if column is not None})

    @cached_property
    def chrom_edges(self) -> Array:
        """(chromosomes + 1,): chromosome i holds rows edges[i]:edges[i + 1]."""
        changes = np.flatnonzero(self.chrom[1:] != self.chrom[:-1]) + 1
        return np.unique(np.r_[0, changes, len(self)]).astype(np.int64)

    @cached_property
    def chrom_rows(self) -> dict[str, slice]:
        return {str(self.chrom[first]): slice(int(first), int(stop)) for first, stop in pairwise(self.chrom_edges)}

    def on_chrom(self, name: str) -> Array:
        """Mask of the bins on one chromosome, however it is spelt."""
        found = np.array([key == chrom_key(name) for key in self.chrom_keys], dtype=bool)
        return np.repeat(found, np.diff(self.chrom_edges))

    @cached_property
    def chrom_keys(self) -> list[str]:
        """Each chromosome's key, with X and Y in place of the numbers that some tools give them."""
        reach_bp = {chrom_key(chrom): self.end[rows.stop - 1] for chrom, rows in self.chrom_rows.items()}
        keys = [chrom_key(chrom) for chrom in self.chrom_rows]
        for x, y in _NUMBERED_SEX_CHROMOSOMES:
            if "X" not in reach_bp and reach_bp.get(x, 0) > _LONGEST_LATE_AUTOSOME_BP:
                return [{x: "X", y: "Y"}.get(key, key) for key in keys]
        return keys

    @cached_property
    def rows_by_key(self) -> dict[str, slice]:
        """`chrom_rows` by `chrom_keys`, to match the bins with another file's."""
        return dict(zip(self.chrom_keys, self.chrom_rows.values(), strict=True))

    @cached_property
    def autosomal(self) -> Array:
        return ~(self.on_chrom("X") | self.on_chrom("Y") | self.on_chrom("MT"))

    @property
    def width_bp(self) -> Array:
        return self.end - self.start


def genome_order(chrom: Array, start: Array, end: Array) -> Array:
    """The row order that `Bins` needs, whatever order a file came in."""
    names = sorted(set(chrom), key=lambda name: natural_order(chrom_key(name)))
    rank = {name: place for place, name in enumerate(names)}
    return np.lexsort((end, start, np.fromiter(map(rank.__getitem__, chrom), np.int64, len(chrom))))


@dataclass(frozen=True)
class CountMatrix:
    bins: Bins
    cells: list[str]
    counts: Array  # (cells, bins) int32

    def __repr__(self) -> str:
        return f"<CountMatrix: {len(self.cells):,} cells by {len(self.bins):,} bins>"


@dataclass(frozen=True)
class Segments:
    """Runs of bins with one value. Segment i covers rows first[i]:stop[i] of a `Bins`, within one chromosome."""

    owner: Array  # index of the cell, clone or sample; ascending
    first: Array
    stop: Array
    value: Array

    def __len__(self) -> int:
        return len(self.owner)

    @classmethod
    def from_profiles(cls, profiles: Array, bins: Bins) -> Segments:
        """The runs of equal values in each row of `profiles` (owners, bins)."""
        opens = np.ones(profiles.shape, dtype=bool)
        opens[:, 1:] = profiles[:, 1:] != profiles[:, :-1]
        opens[:, bins.chrom_edges[:-1]] = True
        owner, first = np.divmod(np.flatnonzero(opens), len(bins))  # several times as quick as np.nonzero
        following = np.roll(first, -1)
        return cls(owner, first, np.where(following == 0, len(bins), following), profiles[owner, first])


@dataclass(frozen=True)
class Clones:
    """A rooted tree of clones, and the cells in them. An inferred ancestor has no cells."""

    names: list[str]
    parent: Array  # (clones,) index of the parent; -1 for the root
    of_cell: Array  # (cells,) index of each input cell's clone; -1 for none
    branch_length: Array  # (clones,) events or mutations gained since the parent
    support: Array | None = None  # (clones,) confidence in the edge from the parent, 0 to 1

    @property
    def sizes(self) -> Array:
        return np.bincount(self.of_cell[self.of_cell >= 0], minlength=len(self.names))


@dataclass(frozen=True)
class SheetRow:
    """One input file of a study. Files are absolute paths or URLs; "" stands for not given."""

    sample: str  # "" for a bulk file given on the command line, which names its own samples
    analysis: str  # cells, genotypes or bulk
    file: str
    index: str = ""
    cell: str = ""
    barcodes: str = ""
    status: str = ""  # tumour or normal; or alleles, for a file of `bulk --alleles`
    patient: str = ""
    sex: str = ""  # female or male
    ploidy: str = ""  # a number, or a range such as 2.8-3.4
    purity: str = ""
    file2: str = ""  # a FASTQ's mate
    snps: str = ""
    alleles: str = ""
    cell_info: str = ""
    genotype_regions: str = ""
    genotype_keep: str = ""
    genotype_germline: str = ""


def as_text(text: str) -> str:
    """`text` fit to be written, though it holds a file name that the locale could not decode."""
    return text.encode(errors="surrogateescape").decode(errors="replace")


def is_url(location: str) -> bool:
    return "://" in location


def is_web_url(location: str) -> bool:
    """Whether it is percent-encoded and may have a query. The keys of cloud stores are plain text."""
    return location.startswith(("http://", "https://", "ftp://"))


def without_secrets(location: str) -> str:
    """A location as results may show it: without a URL's password or signature."""
    return re.sub(r"(?<=://)[^/]*@|\?.*", "", location) if is_web_url(location) else location
