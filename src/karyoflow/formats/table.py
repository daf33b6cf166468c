"""The one table reader. Every table and samplesheet goes through it.

Fields are text until a caller asks for numbers, so `001` and `NA` stay names. Opening a table reads only its first
lines: check `names` against any limit before asking for columns.
"""

from __future__ import annotations

import csv
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager
from copy import copy
from functools import cached_property, partial
from io import StringIO
from itertools import islice
from pathlib import Path
from typing import TextIO

import numpy as np
from numpy.typing import DTypeLike

from karyoflow.errors import InputError
from karyoflow.formats.blocks import WIDE, Block, Words, make_block
from karyoflow.formats.fields import NumberReader
from karyoflow.formats.magic import is_workbook, not_text, refuse_other_text
from karyoflow.formats.sniff import Outline, filled_width, find_outline, is_blank, is_comment
from karyoflow.formats.text import open_text
from karyoflow.formats.workbook import workbook_as_text
from karyoflow.model import Array

MAX_ROWS = 50_000_000
MAX_LINE_CHARS = 32_000_000  # a million columns with long names
_HEAD_LINES, _HEAD_CHARS = 60, 200_000  # enough rows to see past titles, few enough to split quickly
_MAX_PREAMBLE_LINES = 500_000  # an interval list has a line for each contig
_BLOCK_CHARS = 4_000_000
_KEPT_CHARS = 100_000_000  # a larger table is read again for each request, so that only its numbers take memory
_LEADING_COLUMNS = 16  # of a wide table are kept even so: they describe its rows, and are asked for one by one
_PUNCTUATION = re.compile(r"[\s_.#'-]+")

Column = str | int  # a name as it stands in `names`, or a position there
Opener = Callable[[], AbstractContextManager[TextIO]]


def read_table(
    path: Path | str,
    header: bool | None = True,
    expect: Collection[str] = (),
    max_rows: int = MAX_ROWS,
    text: str | None = None,
) -> Table:
    """Open a delimited table, an Excel workbook, or the `text` of a table that `path` holds in another form.

    With `header=None`, the first row is a header if it has words where later rows have numbers. `expect` lists
    lower-case names, any of which marks the header however many title lines stand above it.
    """
    if text is None and is_workbook(path):
        text = workbook_as_text(Path(path))
    opener: Opener = partial(open_text, path) if text is None else partial(StringIO, text)
    with opener() as stream:
        head = _read_head(stream, path)
    refuse_other_text(path, head)
    try:
        outline = find_outline(head, header, expect)
    except csv.Error as error:
        raise InputError(f"{path} is not a table ({error}).") from None
    if outline is None:
        raise InputError(f"{path} is empty: it has no rows.")
    return Table(Path(path), opener, outline, max_rows)


def _read_line(stream: TextIO, path: Path | str) -> str:
    line = stream.readline(MAX_LINE_CHARS)
    if len(line) == MAX_LINE_CHARS:
        raise InputError(f"{path} has a line of more than {MAX_LINE_CHARS:,} characters, the limit for a table.")
    if "\0" in line:
        raise not_text(path)
    return line


def _read_head(stream: TextIO, path: Path | str) -> list[str]:
    head: list[str] = []
    rows = chars = 0
    while rows < _HEAD_LINES and (chars < _HEAD_CHARS or rows < 8) and (line := _read_line(stream, path)):
        head.append(line)
        if len(head) > _MAX_PREAMBLE_LINES:
            raise InputError(f"{path} starts with over {_MAX_PREAMBLE_LINES:,} empty or comment lines. Remove them.")
        if not is_blank(line) and not is_comment(line):
            rows, chars = rows + 1, chars + len(line)
    return head


def name_key(name: str) -> str:
    """A column's name without its case and punctuation."""
    return _PUNCTUATION.sub("", name.lower())


class Table:
    """`names` (empty strings if there is no header), `comments` (the lines above the table) and `first_rows`."""

    def __init__(self, path: Path, opener: Opener, outline: Outline, max_rows: int) -> None:
        self.path, self.comments, self.has_header = path, outline.comments, outline.header is not None
        self.max_rows, self.open, self._outline = max_rows, opener, outline
        self._kept: list[Block] | None = None  # all blocks, of the first `_kept_width` columns
        self._kept_width = 0
        self._length: int | None = None
        widths = [filled_width(row) for row in outline.first_rows]
        if outline.header is None:
            names = [""] * max(widths)
        else:
            names = outline.header[: filled_width(outline.header)]
            if len(names) == len(outline.header) and widths and min(widths) == max(widths) == len(names) + 1:
                names = ["", *names]  # R writes no name above row names
        self._width = len(names)
        rows = [row + [""] * (len(names) - len(row)) for row in outline.first_rows]
        self._places = [
            place for place, name in enumerate(names) if name or not self.has_header or any(row[place] for row in rows)
        ]
        self.names = [names[place] for place in self._places]
        self.first_rows = [[row[place] for place in self._places] for row in rows]
        self._numbers = NumberReader(path, names, rows, outline.delimiter, self._blocks)

    def __len__(self) -> int:
        if self._length is None:
            self._length = sum(map(len, self._blocks(1)))
        return self._length

    def find(self, *aliases: str) -> str | None:
        """The name of the column that the first matching alias stands for. Case and punctuation do not count."""
        for alias in aliases:
            found = self._names_by_key.get(name_key(alias), [])
            if len(found) > 1:
                raise InputError(f"{self.path} has more than one column named {found[0]!r}. Remove or rename one.")
            if found:
                return found[0]
        return None

    def require(self, *aliases: str) -> str:
        name = self.find(*aliases)
        if name is None:
            seen = ", ".join(map(repr, self.names[:8])) + ", ..." * (len(self.names) > 8)
            raise InputError(f"{self.path} needs a column named {aliases[0]!r}; its columns are {seen}.")
        return name

    def text(self, column: Column) -> Array:
        """One column as str objects, without the spaces around them."""
        levels, codes = self.words(column)
        return np.array(levels, dtype=object)[codes]

    def words(self, column: Column) -> tuple[list[str], Array]:
        """A column's distinct values, as they first appear, and each row's index among them."""
        place = self._place(column)
        code_of: dict[str, int] = {}
        parts = [np.empty(0, dtype=np.int32)]
        for block in self._blocks(place + 1):
            words = block.words([place])
            codes = np.array([code_of.setdefault(level, len(code_of)) for level in words.levels], dtype=np.int32)
            parts.append(codes[words.codes[:, 0]])
        return list(code_of), np.concatenate(parts)

    def numbers(self, columns: Column | Sequence[Column], dtype: DTypeLike = np.float64) -> Array:
        """One column (rows,) or several (rows, columns) as floats, with NaN for missing values."""
        if isinstance(columns, str | int):
            return self.numbers([columns], dtype)[:, 0]
        return np.concatenate([np.empty((0, len(columns)), dtype), *self.number_blocks(columns, dtype)])

    def number_blocks(
        self, columns: Sequence[Column], dtype: DTypeLike | None = np.float64, threads: int = 1
    ) -> Iterator[Array]:
        """The rows of `numbers`, a few megabytes at a time. With no `dtype`, a block of integers stays so."""
        places = [self._place(column) for column in columns]
        for values in self._numbers.read_each(self._blocks(max(places, default=0) + 1), places, threads):
            yield values if dtype is None else values.astype(dtype, copy=False)

    def batches(self, texts: Sequence[Column], numbers: Sequence[Column]) -> Iterator[tuple[Block, Words, Array]]:
        """Some columns as text and others as numbers, in one pass, with the block of rows that they are from."""
        text_places, number_places = ([self._place(column) for column in group] for group in (texts, numbers))
        for block in self._blocks(self._width):
            yield block, block.words(text_places), self._numbers.read(block, number_places)

    def rows(self) -> Iterator[list[str]]:
        """Each row's fields, in the order of `names` and without the spaces around them."""
        for block in self._blocks(self._width):
            for row in block.text.decode().split("\n")[:-1]:
                fields = row.split("\t")
                yield [fields[place].strip() for place in self._places]

    def lines(self) -> Array:
        """The line of the file that each row is on."""
        return np.concatenate([block.lines for block in self._blocks(1)])

    def line_of(self, row: int) -> int:
        """The line of the file that holds a row, for messages."""
        return int(self.lines()[row])

    def head(self) -> Table:
        """The table of its first few megabytes."""
        return self.only(list(islice(self._blocks(self._width), 1)))

    def only(self, blocks: list[Block]) -> Table:
        """The table of some of its rows."""
        part = copy(self)
        part._kept, part._kept_width, part._length = blocks, self._width, None
        return part

    @cached_property
    def _names_by_key(self) -> dict[str, list[str]]:
        grouped: dict[str, list[str]] = {}
        for name in self.names:
            grouped.setdefault(name_key(name), []).append(name)
        return grouped

    @cached_property
    def _place_of_name(self) -> dict[str, int | None]:
        places: dict[str, int | None] = {}
        for name, place in zip(self.names, self._places, strict=True):
            places[name] = None if name in places else place
        return places

    def _place(self, column: Column) -> int:
        place = self._place_of_name[column] if isinstance(column, str) else self._places[column]
        if place is None:
            raise InputError(f"{self.path} has more than one column named {column!r}. Remove or rename one.")
        return place

    def _blocks(self, width: int) -> Iterator[Block]:
        """Blocks that have at least the first `width` columns."""
        if self._kept is not None and width <= self._kept_width:
            yield from self._kept
            return
        kept: list[Block] = []
        kept_width, rows, chars = self._width, 0, 0
        for block in self._read_blocks():
            rows, chars = rows + len(block), chars + len(block.text)
            if rows > self.max_rows:
                raise InputError(f"{self.path} has more than {self.max_rows:,} rows, the limit for this table.")
            if chars > _KEPT_CHARS and kept_width == self._width:
                kept_width = _LEADING_COLUMNS if self._width > WIDE else 0
                kept = [earlier.cut(0, kept_width) for earlier in kept if kept_width]
            if kept_width:
                kept.append(block if kept_width == self._width else block.cut(0, kept_width))
            yield block
        self._kept, self._kept_width, self._length = kept, kept_width, rows

    def _read_blocks(self) -> Iterator[Block]:
        line = self._outline.body_line + 1
        with self.open() as stream:
            for _ in range(self._outline.body_line):
                stream.readline()
            while text := stream.read(_BLOCK_CHARS) + _read_line(stream, self.path):
                if len(block := make_block(text, self._outline.delimiter, self._width, line, self.path)):
                    yield block
                line += text.count("\n")
