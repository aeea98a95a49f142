"""Numbers that stand for values, found by hashing, which is far quicker than sorting."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike, NDArray

Codes = NDArray[np.int64]


def codes_of(column: ArrayLike) -> Codes:
    """From 0 without gaps, and equal for equal values, or for equal rows of values."""
    values = np.ascontiguousarray(column)
    if values.ndim == 1 and values.dtype.kind not in "iu":
        return np.unique(values, return_inverse=True)[1]
    kind = pa.binary(values[0].nbytes)
    cells = pa.Array.from_buffers(kind, len(values), [None, pa.py_buffer(values)])
    return pc.dictionary_encode(cells).indices.to_numpy().astype(np.int64)


def crossed_codes(columns: list[Codes]) -> Codes:
    """Equal for the rows that agree in all columns, none of which has a negative code."""
    codes = columns[0]
    for column in columns[1:]:
        count = int(column.max()) + 1
        if (int(codes.max()) + 1) * count >= 2**63:
            codes = codes_of(codes)
        codes = codes * count + column
    return codes_of(codes)
