"""What every layout's reader gives: named cells or samples, each with a value for every row of the file."""

from __future__ import annotations

import mmap
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from karyoflow.formats.intervals import BinColumns
from karyoflow.formats.layouts.annotations import annotate_bins
from karyoflow.formats.table import Table
from karyoflow.model import Array
from karyoflow.numerics.parallel import map_threads

_NO_VALUE = np.iinfo(np.uint16).max  # in a compact block


@dataclass(frozen=True)
class Request:
    """What a file is opened for."""

    for_cells: bool  # raw counts in bins that tile the genome; else bulk coverage of any kind
    check_size: Callable[[int, int, str], None]  # takes cells or samples, rows, and the file's name
    max_rows: int
    bin_size_bp: int | None = None  # serves only a table that has no coordinates
    bin_file: Path | None = None  # Ginkgo keeps its bins apart from its counts
    threads: int = 1


@dataclass(frozen=True, kw_only=True)
class Source(ABC):
    path: Path
    names: list[str]
    table: Table | None = None  # has a row for each bin, and whatever columns describe them
    unit: str = ""  # count, depth, log2 or intensity, where the layout says
    named_by_file: bool = False
    unscreened: bool = False  # whether some of `names` may yet turn out, by their values, to describe bins
    lengths: dict[str, int] = field(default_factory=dict)  # of the chromosomes, where the file states them

    @abstractmethod
    def read_bins(self) -> BinColumns:
        """With their GC, mappability and mask."""

    @abstractmethod
    def read_matrix(self, request: Request) -> Array:
        """(names, rows), which the caller may overwrite: int32, or float32 with NaN for missing values."""

    @abstractmethod
    def row_blocks(self, columns: list[int]) -> Iterator[Array]:
        """(rows, columns) of float32, a few megabytes at a time."""

    @abstractmethod
    def place_of(self, row: int) -> str:
        """Where a row is, for messages."""


@dataclass(frozen=True, kw_only=True)
class Columns(Source):
    """A table with a column for each name, which is read only when asked for."""

    table: Table
    places: list[int]
    locate: Callable[[Table], BinColumns]

    def read_bins(self) -> BinColumns:
        return annotate_bins(self.table, self.locate(self.table))

    def read_matrix(self, request: Request) -> Array:
        blocks, rows, all_integers = [], 0, True
        for block in self.table.number_blocks(self.places, None, request.threads):
            rows, all_integers = rows + len(block), all_integers and block.dtype == np.int32
            request.check_size(len(self.places), rows, str(self.path))
            blocks.append(_in_own_pages(compact(block)))
        matrix = _unfilled((len(self.places), rows), np.int32 if all_integers else np.float32)
        stops = np.cumsum([len(block) for block in blocks])

        def lay_out(place: int) -> None:
            block, blocks[place] = blocks[place], np.empty(0)  # which frees it
            matrix[:, stops[place] - len(block) : stops[place]] = (block if all_integers else expand(block)).T

        map_threads(lay_out, range(len(blocks)), request.threads)
        return matrix

    def row_blocks(self, columns: list[int]) -> Iterator[Array]:
        return self.table.number_blocks([self.places[column] for column in columns], np.float32)

    def place_of(self, row: int) -> str:
        return f"line {self.table.line_of(row)}"


@dataclass(frozen=True, kw_only=True)
class Grid(Source):
    """Values that had to be read whole to be laid out."""

    found: BinColumns
    values: Array

    def read_bins(self) -> BinColumns:
        return self.found if self.table is None else annotate_bins(self.table, self.found)

    def read_matrix(self, request: Request) -> Array:
        return self.values

    def row_blocks(self, columns: list[int]) -> Iterator[Array]:
        yield self.values[columns].T.astype(np.float32, copy=False)

    def place_of(self, row: int) -> str:
        bins, place = self.found.bins, int(np.argmax(self.found.order == row))
        return f"bin {bins.chrom[place]}:{bins.start[place]}-{bins.end[place]}"


def _unfilled(shape: tuple[int, int], dtype: type) -> Array:
    """Unlike `np.empty`, which asks for huge pages, this takes memory only as stripes of columns are filled."""
    size = shape[0] * shape[1]
    pages = mmap.mmap(-1, max(1, size * np.dtype(dtype).itemsize), flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    return np.frombuffer(pages, dtype, size).reshape(shape)


def _in_own_pages(values: Array) -> Array:
    """A copy whose memory goes back to the system once it is dropped, which the heap's does not."""
    copy = _unfilled((len(values), values.shape[1]), values.dtype.type)
    copy[:] = values
    return copy


def compact(values: Array) -> Array:
    """Values in two bytes each, as nearly all counts fit, while they wait for the matrix to be laid out."""
    if values.dtype == np.int32:
        return values.astype(np.uint16) if values.min() >= 0 and values.max() < _NO_VALUE else values
    missing = np.isnan(values)
    if (missing | ((values >= 0) & (values < _NO_VALUE) & (values == np.floor(values)))).all():
        return np.where(missing, _NO_VALUE, values).astype(np.uint16)
    with np.errstate(over="ignore"):
        return values.astype(np.float32)


def expand(values: Array) -> Array:
    """What `compact` gave, with NaN for missing values again."""
    return np.where(values == _NO_VALUE, np.float32("nan"), values) if values.dtype == np.uint16 else values
