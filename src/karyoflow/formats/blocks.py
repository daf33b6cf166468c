"""A table's rows in blocks of plain tab-separated text, and the parsing of their fields by pyarrow."""

from __future__ import annotations

import csv
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from karyoflow.errors import InputError
from karyoflow.formats.arrow import distinct, read_columns, values_of
from karyoflow.formats.numbers import MISSING
from karyoflow.formats.sniff import is_comment, split_rows
from karyoflow.model import Array

WIDE = 64  # pyarrow slows with each column, so the fields of a wider table are parsed as one long column
_TAB, _NEWLINE, _SPACE = b"\t\n "
_LAST_ASCII = 0x7F  # beyond it is the no-break space
_LONG_ROW_FIELDS = 1_000  # from here, tabs are counted sooner row by row
_NULLS = sorted({spelt for word in MISSING for spelt in (word, word.upper(), word.title())} | {"NaN"})


@dataclass(frozen=True)
class Words:
    """Fields as text: field i is `levels[codes[i]]`. Levels may repeat."""

    levels: list[str]
    codes: Array


@dataclass(frozen=True)
class Block:
    text: bytes  # rows of exactly `width` fields, without quotes
    width: int
    lines: Array  # the line of the file that each row is on
    short: dict[int, int] = field(default_factory=dict)  # the fields that a row had, where it was padded

    def __len__(self) -> int:
        return len(self.lines)

    def take(self, rows: Array) -> Block:
        every = self.text.split(b"\n")
        return Block(b"".join(every[row] + b"\n" for row in rows.tolist()), self.width, self.lines[rows])

    def cut(self, first: int, stop: int) -> Block:
        """The columns first:stop."""
        after = self.width - stop
        rows = self.text.split(b"\n")[:-1]
        if 4 * stop < self.width:
            rows = [b"\t".join(row.split(b"\t", stop)[first:stop]) for row in rows]
        else:
            rows = [row.split(b"\t", first)[-1].rsplit(b"\t", after)[0] for row in rows]
        return Block(b"\n".join([*rows, b""]), stop - first, self.lines, self.short)

    def numbers(self, places: Array) -> Array | None:
        """(rows, places): int32 if all are, else float64 with NaN for none. None if any is not spelt plainly."""
        for dtype in (np.int32, np.float64):
            try:
                columns, picked = self._read(places, dtype.__name__)
            except ValueError:
                continue
            return self._arrange([values_of(column, dtype) for column in columns], picked)
        return None

    def words(self, places: Sequence[int]) -> Words:
        """With codes (rows, places), and without the spaces around each field."""
        columns, picked = self._read(np.asarray(places), "word")
        levels: list[str] = []
        codes = []
        for words, own in map(distinct, columns):
            codes.append(own + len(levels))
            levels += map(str.strip, words)
        return Words(levels, self._arrange(codes, picked))

    def _read(self, places: Array, kind: str) -> tuple[list[Any], Array]:
        """pyarrow's columns, and where each of `places` is among their fields, side by side."""
        if self.width <= WIDE:
            wanted, picked = np.unique(places, return_inverse=True)
            kinds = dict.fromkeys(wanted.tolist(), kind)
            return list(read_columns(self.text, self.width, kinds, _NULLS).values()), picked
        first, stop = int(places.min()), int(places.max()) + 1
        chars = np.frombuffer(self.cut(first, stop).text, np.uint8)
        one_column = chars + (chars == _TAB)  # a newline is the character after a tab
        return [read_columns(one_column.data, 1, {0: kind}, _NULLS)[0]], places - first

    def _arrange(self, columns: list[Array], picked: Array) -> Array:
        values = columns[0].reshape(len(self), -1) if len(columns) == 1 else np.column_stack(columns)
        return values if np.array_equal(picked, np.arange(values.shape[1])) else values[:, picked]


def make_block(text: str, delimiter: str, width: int, first_line: int, path: Path) -> Block:
    """Whole lines of a file as a block, without its empty rows and comments."""
    if '"' in text or (delimiter != "\t" and "\t" in text):
        text = _unquote(text, delimiter, first_line, path)
    elif delimiter == " ":
        text = "\n".join("\t".join(line.split()) for line in text.split("\n"))
    elif delimiter != "\t":
        text = text.replace(delimiter, "\t")
    data = text.encode() if text.endswith("\n") else text.encode() + b"\n"
    chars = np.frombuffer(data, np.uint8)
    starts = np.r_[0, np.flatnonzero(chars == _NEWLINE)[:-1] + 1]
    if width > _LONG_ROW_FIELDS:
        tabs = np.array([np.count_nonzero(row) for row in np.split(chars == _TAB, starts[1:])])
    else:
        tabs = np.add.reduceat((chars == _TAB).view(np.uint8), starts, dtype=np.uint32)
    lines = first_line + np.arange(len(starts))
    may_be_blank = (chars[starts] <= _SPACE) | (chars[starts] > _LAST_ASCII)
    odd = np.flatnonzero((tabs != width - 1) | may_be_blank)
    return _mend(Block(data, width, lines), odd, path) if len(odd) else Block(data, width, lines)


def _mend(block: Block, odd: Array, path: Path) -> Block:
    """Drop the `odd` rows that are empty or comments, and give the others the block's width."""
    rows, keep = block.text.split(b"\n")[:-1], np.ones(len(block), dtype=bool)
    had = np.full(len(block), block.width)
    for place in odd.tolist():
        whole = rows[place].decode()
        row, fields = whole.rstrip(), whole.count("\t") + 1
        filled = row.count("\t") + 1
        if not row or is_comment(row):
            keep[place] = False
        elif filled > block.width:
            raise InputError(
                f"{path}, line {block.lines[place]}: {filled} fields, but the table has {block.width} columns. "
                "Name every column, and put quotes around values that contain the delimiter."
            )
        else:
            rows[place], had[place] = row.encode() + b"\t" * (block.width - filled), fields
    text = b"".join(rows[place] + b"\n" for place in np.flatnonzero(keep).tolist())
    had = had[keep]
    short = {row: int(had[row]) for row in np.flatnonzero(had < block.width).tolist()}
    return Block(text, block.width, block.lines[keep], short)


def _unquote(text: str, delimiter: str, first_line: int, path: Path) -> str:
    """One row for each line; a row that spans lines is followed by empty ones."""
    rows: list[str] = []
    try:
        for fields in split_rows((line + "\n" for line in text.split("\n")), delimiter):
            row = "\t".join([field.replace("\t", " ") for field in fields])
            if fields and fields[-1].endswith("\n\n") and "\n" in row.rstrip("\n"):
                raise csv.Error("it runs to the end of the file")
            rows += [row.replace("\n", " ")] + [""] * row.count("\n")
    except csv.Error as error:
        raise InputError(
            f"{path}, line {first_line + len(rows)}: a quote is opened and not closed ({error})."
        ) from None
    return "\n".join(rows)
