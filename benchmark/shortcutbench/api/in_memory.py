"""DataFrames and arrays in a sweep. Workers and later commands need them as files."""

import hashlib
import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from shortcutbench.errors import explained
from shortcutbench.files import atomic_file, data_folder

FOLDER = "from_python"


def as_files(values: Any, key: str = "") -> Any:
    """With the path of a copy in the place of each DataFrame, and of each array of embeddings."""
    if isinstance(values, pd.DataFrame) and key != "embedding":
        return _table_file(values)
    if key == "embedding" and getattr(values, "ndim", None) == 2:
        np.save(content := io.BytesIO(), np.asarray(values), allow_pickle=False)
        return _stored(content.getvalue(), ".npy")
    if isinstance(values, list | tuple):
        return [as_files(item, key) for item in values]
    if not isinstance(values, Mapping):
        return values
    # A frame has no folder of its own for its image paths to start from.
    root = (
        {"root": "."} if "image" in values and isinstance(values.get("path"), pd.DataFrame) else {}
    )
    return root | {k: as_files(v, key if k in ("grid", "choice") else k) for k, v in values.items()}


def _table_file(frame: pd.DataFrame) -> Path:
    remedy = "Give each column a name of its own and one type, as with astype(str)."
    with explained("cannot store the DataFrame", remedy, pa.ArrowException, ValueError):
        content = frame.rename(columns=str).to_parquet(index=False)
    return _stored(content, ".parquet")


def _stored(content: bytes, suffix: str) -> Path:
    path = data_folder() / FOLDER / f"{hashlib.sha256(content).hexdigest()[:16]}{suffix}"
    if not path.exists():
        with atomic_file(path) as draft:
            draft.write_bytes(content)
    return path
