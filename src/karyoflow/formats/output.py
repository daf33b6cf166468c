"""Writing result tables: tab-separated UTF-8, compressed if the name ends in .gz.

Names are written as they came, in quotes only where they hold a quote or a tab. Missing values are empty.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from xopen import xopen

from karyoflow.model import Array
from karyoflow.numerics.parallel import chunks, stream_threads

Columns = Mapping[str, Sequence[Any] | Array]

_LEADING_DECIMALS = 6  # of the columns that describe a matrix's rows
_BLOCK_ROWS = 50_000
_BLOCK_VALUES = 1_000_000
_MAX_SPELLINGS = 1 << 17  # the widest range of values that is spelt once and then looked up
_PAD = 0  # fills numpy's fixed-width byte strings


def write_table(path: Path, columns: Columns, decimals: int = 4) -> None:
    """Write named columns of one length. Floats get at most `decimals` places; booleans are True and False."""
    write_table_blocks(path, [columns], decimals)


def write_table_blocks(path: Path, blocks: Iterable[Columns], decimals: int = 4, threads: int = 1) -> None:
    """`write_table` for a table that comes as one or more blocks of rows, each with the same columns."""
    first = next(blocks := iter(blocks))
    parts = (
        [column[rows] for column in block.values()]
        for block in chain([first], blocks)
        for rows in chunks(len(next(iter(block.values()))), _BLOCK_ROWS)
    )
    _write(path, list(first), stream_threads(lambda part: _spell_lines(part, decimals), parts, threads))


def write_matrix(path: Path, leading: Columns, names: Sequence[str], values: Array, decimals: int = 4) -> None:
    """Write the `leading` columns, then `values` (rows, len(names)), which may be a transposed view."""
    if not len(names):
        return write_table(path, leading, decimals)

    def block(rows: slice) -> bytes:
        spelt = (_spell_column(column[rows], _LEADING_DECIMALS) for column in leading.values())
        fields = zip(*(np.array(spellings, dtype=object)[codes] for spellings, codes in spelt), strict=True)
        pairs = zip(fields, _spell_rows(values[rows], decimals), strict=True)
        return b"".join(b"\t".join(left) + right + b"\n" for left, right in pairs)

    _write(path, [*leading, *names], map(block, chunks(len(values), max(1, _BLOCK_VALUES // len(names)))))


def _write(path: Path, header: list[str], blocks: Iterable[bytes]) -> None:
    with xopen(path, "wb", threads=0) as stream:
        stream.write("\t".join(map(spell_text, header)).encode() + b"\n")
        for block in blocks:
            stream.write(block)


def spell_text(text: str) -> str:
    """`text` as one field of a table."""
    return '"' + text.replace('"', '""') + '"' if '"' in text or "\t" in text or "\n" in text else text


def _spell(value: Any, decimals: int) -> str:
    if value is None or value != value:
        return ""
    if isinstance(value, float | np.floating):
        return str(round(float(value), decimals) + 0.0).removesuffix(".0")
    return spell_text(str(value))


def _spell_column(column: Sequence[Any] | Array, decimals: int) -> tuple[list[bytes], Array]:
    """The spelling of each distinct value, and which of them each row has."""
    if isinstance(column, np.ndarray) and column.dtype.kind in "fiub":
        rounded = np.round(column.astype(np.float64), decimals) if column.dtype.kind == "f" else column
        distinct, codes = np.unique(rounded, return_inverse=True)
        return [_spell(value, decimals).encode() for value in distinct.tolist()], codes
    values = np.asarray(column, dtype=object)
    opens_run = np.r_[True, values[1:] != values[:-1]]  # names mostly come in runs
    code_of: dict[Any, int] = {}
    code_of_run = np.array([code_of.setdefault(value, len(code_of)) for value in values[opens_run].tolist()])
    return [_spell(value, decimals).encode() for value in code_of], code_of_run[np.cumsum(opens_run) - 1]


def _spell_lines(columns: list[Sequence[Any] | Array], decimals: int) -> bytes:
    """The rows as text. Python spells only the distinct values, and numpy copies those into place."""
    pieces: list[bytes] = []
    used = np.empty((len(columns[0]), len(columns)), np.intp)
    for place, column in enumerate(columns):
        spellings, codes = _spell_column(column, decimals)
        ending = b"\n" if place == len(columns) - 1 else b"\t"
        used[:, place] = codes + len(pieces)
        pieces += [spelling + ending for spelling in spellings]
    return _join_pieces(pieces, used.ravel())


def _join_pieces(pieces: list[bytes], used: Array) -> bytes:
    """`b"".join(pieces[place] for place in used)`, for pieces that are not empty."""
    sizes = np.array([len(piece) for piece in pieces])
    length, stop = sizes[used], np.cumsum(sizes)[used]
    start = stop - length
    # Each byte's source is one past that of the byte before it, except where a piece begins.
    moves = np.ones(length.sum(), np.intp)
    moves[0] = start[0]
    moves[np.cumsum(length[:-1])] = start[1:] - stop[:-1] + 1
    return np.frombuffer(b"".join(pieces), np.uint8).take(np.cumsum(moves)).tobytes()


def _spell_rows(values: Array, decimals: int) -> list[bytes]:
    """Each row as tab-led fields. Every distinct value is spelt once, which is what makes large tables quick."""
    if values.dtype.kind != "f" and 0 <= values.min() <= values.max() < _MAX_SPELLINGS:
        codes = np.ascontiguousarray(values, dtype=np.intp)
        present = np.bincount(codes.ravel()) > 0
        levels, codes = np.flatnonzero(present), (np.cumsum(present) - 1)[codes]
    else:
        levels, codes = np.unique(np.round(values, decimals), return_inverse=True)
    spellings = np.array([b"\t" + _spell(level, decimals).encode() for level in levels.tolist()])
    return [row.tobytes().translate(None, bytes([_PAD])) for row in spellings[codes.reshape(values.shape)]]
