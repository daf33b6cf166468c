"""A table's fields as numbers. How a number is spelt is decided within its own column."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from karyoflow.errors import InputError
from karyoflow.formats.blocks import Block, Words
from karyoflow.formats.numbers import (
    AmbiguousNumberError,
    Spelling,
    decimal_mark,
    find_locale_mark,
    parse_number,
    spelling_of,
)
from karyoflow.model import Array
from karyoflow.numerics.parallel import stream_threads


class NumberReader:
    """`blocks(width)` goes through the whole table, for a column whose first rows do not show its decimal mark."""

    def __init__(
        self,
        path: Path,
        names: list[str],
        first_rows: list[list[str]],
        delimiter: str,
        blocks: Callable[[int], Iterator[Block]],
    ) -> None:
        self._path, self._names, self._first_rows = path, names, first_rows
        self._delimiter, self._blocks = delimiter, blocks
        self._mark_of: dict[int, str | None] = {}

    def read(self, block: Block, places: Sequence[int]) -> Array:
        """(rows, places): int32 where all are plain integers, else float64 with NaN for missing values."""
        return next(self.read_each([block], places))

    def read_each(self, blocks: Iterable[Block], places: Sequence[int], threads: int = 1) -> Iterator[Array]:
        """`read` of each block. Only the parsing of plain numbers goes to other threads."""
        if not places:
            yield from (np.empty((len(block), 0)) for block in blocks)
            return
        wanted = np.asarray(places)
        for block, plain in stream_threads(lambda block: (block, block.numbers(wanted)), blocks, threads):
            self._refuse_short_rows(block, wanted.max())
            yield self._settle(block, places, plain)

    def _settle(self, block: Block, places: Sequence[int], values: Array | None) -> Array:
        if values is not None and (values.dtype == np.int32 or self._points_are_decimal(block, places, values)):
            return values
        return self._read_by_spelling(block, places)

    def _refuse_short_rows(self, block: Block, last_place: int) -> None:
        for row, fields in block.short.items():
            if fields <= last_place:
                raise InputError(
                    f"{self._path}, line {block.lines[row]}: {fields} fields, but the table has {len(self._names)} "
                    "columns. Is it cut short?"
                )

    def _points_are_decimal(self, block: Block, places: Sequence[int], values: Array) -> bool:
        """Whether none of the columns writes a thousand as 1.000, which pyarrow has read as one."""
        if b"." not in block.text:
            return True
        if b".000" not in block.text:
            places = np.asarray(places)[(values > np.floor(values)).any(axis=0)].tolist()
        return "," not in self._marks(places)

    def _read_by_spelling(self, block: Block, places: Sequence[int]) -> Array:
        """Each distinct spelling is parsed once for each decimal mark."""
        words, marks = block.words(places), np.array(self._marks(places), dtype=object)
        values = np.empty(words.codes.shape)
        for mark in dict.fromkeys(marks):
            columns = np.flatnonzero(marks == mark)
            value_of = np.empty(len(words.levels))
            codes = words.codes[:, columns]
            for code in np.flatnonzero(np.bincount(codes.ravel())).tolist():
                try:
                    value_of[code] = parse_number(words.levels[code], mark)
                except ValueError as error:
                    row, column = np.argwhere(codes == code)[0]
                    raise self._error(error, words.levels[code], block.lines[row], places[columns[column]]) from None
            values[:, columns] = value_of[codes]
        return values

    def _error(self, error: ValueError, field: str, line: int, place: int) -> InputError:
        where = f"{self._path}, line {line}, column {repr(self._names[place]) if self._names[place] else place + 1}"
        if isinstance(error, AmbiguousNumberError):
            return InputError(
                f"{where}: the comma in {field!r} may mark decimals or thousands. "
                "Save the table without thousands separators and with decimal points."
            )
        return InputError(f"{where}: {field[:60]!r} is not a number.")

    def _marks(self, places: Sequence[int]) -> list[str | None]:
        """Each column's decimal mark. The table is read only as far as it takes a field of each to show it."""
        undecided = []
        for place in (place for place in places if place not in self._mark_of):
            spellings = map(spelling_of, (row[place] for row in self._first_rows))
            if Spelling.POINT in spellings:
                self._mark_of[place] = "."
            else:
                undecided.append(place)
        if undecided:
            for place, seen in zip(undecided, self._count_spellings(undecided).tolist(), strict=True):
                self._mark_of[place] = decimal_mark(seen, self._locale_mark, self._delimiter)
        return [self._mark_of[place] for place in places]

    def _count_spellings(self, places: list[int]) -> Array:
        """(places, spellings)"""
        seen = np.zeros((len(places), len(Spelling)), dtype=np.int64)
        for block in self._blocks(max(places) + 1):
            seen += _tally(block.words(places))
            if seen[:, [Spelling.POINT, Spelling.COMMA]].any(axis=1).all():
                break
        return seen

    @cached_property
    def _locale_mark(self) -> str | None:
        return find_locale_mark({field for row in self._first_rows for field in row})


def _tally(words: Words) -> Array:
    spellings = np.array([spelling_of(level) for level in words.levels], dtype=np.uint8)[words.codes]
    return np.column_stack([np.count_nonzero(spellings == spelling, axis=0) for spelling in Spelling])
