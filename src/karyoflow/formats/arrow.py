"""Tab-separated text through pyarrow.

Columns reach numpy through their buffers, since `to_numpy` would import pandas, which takes as long as the reading.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from karyoflow.model import Array


def read_columns(
    text: bytes | memoryview, width: int, kinds: Mapping[int, str], nulls: Sequence[str] = (), skip_empty: bool = False
) -> dict[int, Any]:
    """The columns in `kinds`, by position, of lines of `width` fields. Raises ValueError if one does not fit.

    A kind is the name of a pyarrow type, or `word` for text with few distinct values.
    """
    import pyarrow
    from pyarrow import csv

    word = pyarrow.dictionary(pyarrow.int32(), pyarrow.string())
    types = {str(place): word if kind == "word" else kind for place, kind in kinds.items()}
    pool = pyarrow.system_memory_pool()  # its own allocator holds on to tens of megabytes
    # pyarrow's reading thread may be the last to let go of the text, and must not need Python for that at exit.
    buffer = pyarrow.allocate_buffer(len(text), memory_pool=pool)
    memoryview(buffer).cast("B")[:] = text
    table = csv.read_csv(
        pyarrow.BufferReader(buffer),
        csv.ReadOptions(use_threads=False, block_size=len(text) + 1, column_names=list(map(str, range(width)))),
        csv.ParseOptions(delimiter="\t", quote_char=False, ignore_empty_lines=skip_empty),
        csv.ConvertOptions(column_types=types, include_columns=list(types), null_values=nulls),
        memory_pool=pool,
    )
    return {place: column.chunk(0) for place, column in zip(kinds, table.columns, strict=True)}


def values_of(column: Any, dtype: type) -> Array:
    """A column of numbers; as floats, with NaN, if any is missing."""
    validity, data = column.buffers()
    rows = slice(column.offset, column.offset + len(column))
    values: Array = np.frombuffer(data, dtype, rows.stop)[rows]
    if not column.null_count:
        return values
    present = np.unpackbits(np.frombuffer(validity, np.uint8), bitorder="little").view(bool)
    return np.where(present[rows], values, np.nan)


def distinct(column: Any) -> tuple[list[str], Array]:
    """A column of text as its distinct values, and which of them each row has."""
    if not hasattr(column, "dictionary"):
        column = column.dictionary_encode()
    return column.dictionary.to_pylist(), values_of(column.indices, np.int32)
