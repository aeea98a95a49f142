"""Tables whose cells have types: JSON and Parquet."""

import hashlib
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from shortcutbench.data.data_table import DataTable
from shortcutbench.data.tables.lines import read_lines
from shortcutbench.data.tables.wanted import Wanted
from shortcutbench.errors import InputError, summarize
from shortcutbench.files import atomic_file, cache_folder
from shortcutbench.preprocessing.columns.cells import cell_text
from shortcutbench.preprocessing.columns.column import Places, Source
from shortcutbench.preprocessing.columns.numerals import decimal_mark

JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
PARQUET_SUFFIXES = (".parquet", ".pq")
SURROGATE = re.compile(r"[\ud800-\udfff]")
SAMPLED_ROWS = 1000
ONE_A_LINE = "Write one whole object on each line."


def read_json(path: Path, wanted: Wanted) -> DataTable:
    """One object on each line, or all in one list. A key that an object lacks is an empty cell."""
    written = read_lines(path).to_pylist()
    lines = ["" if line.startswith(("```", "#", "//")) else line for line in written]
    if "".join(lines[:9]).lstrip().startswith("["):
        records = _parsed("\n".join(lines), path, 1)
        places = Places.of(Source(path, "row"), range(1, len(records) + 1))
    else:
        filled = [number for number, line in enumerate(lines, 1) if line.strip()]
        records = [_parsed(lines[number - 1].rstrip(", "), path, number) for number in filled]
        places = Places.of(Source(path), filled)
    for row, record in enumerate(records):
        if not isinstance(record, dict):
            raise places.error(row, f"found {json.dumps(record):.60}. {ONE_A_LINE}")
    if not records:
        return DataTable.of({}, places)
    keys = [*dict.fromkeys(key for record in records for key in record)]
    place = f"{path}, {places.line(0)}"
    found = wanted.find(keys, lambda at: [r.get(keys[at]) for r in records], place, "an object")
    return _table({n: _texts(n, own, places, wanted) for n, own in found.items()}, places)


def _parsed(text: str, path: Path, line: int) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        problem = f"not JSON ({summarize(error)})"
        raise InputError(f"{path}, line {line}: {problem}. {ONE_A_LINE}") from error


def read_parquet(path: Path, wanted: Wanted) -> DataTable:
    try:
        with pq.ParquetFile(path) as file:
            table = file.read()
    except (pa.ArrowException, OSError) as error:
        raise InputError(
            f"{path} is not a whole Parquet file ({summarize(error)}). Restore it."
        ) from error
    return from_arrow(path, table, wanted)


def from_arrow(path: Path, table: Any, wanted: Wanted) -> DataTable:
    """Numbers, dates and lists keep their types."""
    described = json.loads((table.schema.metadata or {}).get(b"huggingface", "{}"))
    features = described.get("info", {}).get("features", {})
    places = Places.of(Source(path, "row"), range(1, len(table) + 1))

    def cells(at: int) -> Any:
        feature = features.get(table.column_names[at])
        if isinstance(feature, dict) and feature.get("_type") == "ClassLabel":
            # Each source numbers the classes in its own order, so only their names are safe.
            names = dict(enumerate(feature["names"]))
            return pa.chunked_array(
                [[str(names.get(c, cell_text(c))) for c in table[at].to_pylist()]], pa.string()
            )
        return table[at]

    columns = wanted.find(table.column_names, cells, str(path), "a table")
    for name, own in columns.items():
        is_list = name in wanted.lists and "list" in str(own.type)
        is_plain = pa.types.is_primitive(own.type) and own.type not in (pa.null(), pa.float16())
        if is_list or is_plain:
            columns[name] = own.combine_chunks()
        else:
            columns[name] = _texts(name, own.to_pylist(), places, wanted)
    return _table(columns, places)


def _table(columns: dict[str, Any], places: Places) -> DataTable:
    texts = [own for own in columns.values() if isinstance(own, list)]
    sample = (cell for own in texts for cell in own[:SAMPLED_ROWS])
    return DataTable.of(columns, places, decimal_mark(sample, "."))


def _texts(name: str, values: Sequence[Any], places: Places, wanted: Wanted) -> list[str]:
    texts = []
    for row, value in enumerate(values):
        if isinstance(value, dict) and value.keys() == {"bytes", "path"}:  # An image.
            value = _cached_file(value["bytes"]) if value["bytes"] else value["path"]
        if isinstance(value, dict | bytes) or (
            isinstance(value, list) and name not in wanted.lists
        ):
            remedy = wanted.advice or "Give each cell one text or number."
            raise places.error(row, f"{name} holds {str(value)[:60]}. {remedy}")
        texts.append(text := cell_text(value))
        if not text.isascii() and (half := SURROGATE.search(text)):
            raise places.error(
                row,
                f"{name} holds {half[0]!a}, which is half of a character, as when a text is cut "
                "inside an emoji. Remove it, or restore the other half.",
            )
    return texts


def _cached_file(content: bytes) -> Path:
    path = cache_folder() / "embedded" / hashlib.sha256(content).hexdigest()
    if not path.exists() or path.stat().st_size != len(content):
        with atomic_file(path) as draft:
            draft.write_bytes(content)
    return path
