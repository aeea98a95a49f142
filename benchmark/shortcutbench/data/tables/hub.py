"""Hugging Face datasets: on the hub, saved, or packed in a folder."""

import glob
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

from shortcutbench.data.data_table import DataTable
from shortcutbench.data.tables.typed import from_arrow
from shortcutbench.data.tables.wanted import Wanted
from shortcutbench.errors import InputError, explained, suggest

HUB = "hf:"
WHAT_TO_GIVE = "Give a file, a dataset's folder, or hf:OWNER/NAME[/CONFIG][@REVISION]."


def is_saved_dataset(path: Path) -> bool:
    """Whether Hugging Face's `save_to_disk` wrote this folder."""
    return any((path / name).exists() for name in ("dataset_dict.json", "state.json"))


def read_hugging_face(source: Path, wanted: Wanted) -> list[DataTable]:
    """A table for each split, which is its column `split`."""
    address, only = str(source), ""
    if address.startswith(HUB):
        name, _, only = address.removeprefix(HUB).partition(":")
        address = HUB + name
    with hugging_face(address) as datasets:
        if address.startswith(HUB):
            name, _, revision = name.partition("@")
            parts = name.split("/", 2)
            loaded = datasets.load_dataset(
                "/".join(parts[:2]), *parts[2:], revision=revision or None
            )
        else:
            loaded = datasets.load_from_disk(address)
    splits = loaded if isinstance(loaded, Mapping) else {"train": loaded}
    if only and only not in splits:
        raise InputError(f"{address} has no split {only!r}. {suggest(only, splits)}")
    tables = []
    for name in [only] if only else splits:
        table = splits[name].with_format("arrow")[:]
        if len(splits) > 1 and "split" not in map(str.lower, table.column_names):
            table = table.append_column("split", pa.repeat(str(name), len(table)))
        tables.append(from_arrow(Path(f"{address}:{name}"), table, wanted))
    return tables


def read_packed(folder: Path, files: Sequence[Path], wanted: Wanted) -> DataTable:
    """Files in the other formats that Hugging Face reads, such as Arrow, or images in a zip."""
    with hugging_face(str(folder), "Unpack its archives.") as datasets:
        names = [glob.escape(str(file.absolute())) for file in files]
        loaded = datasets.load_dataset(str(folder.absolute()), data_files=names, split="train")
    return from_arrow(files[0], loaded.with_format("arrow")[:], wanted)


@contextmanager
def hugging_face(address: str, remedy: str = WHAT_TO_GIVE) -> Iterator[Any]:
    """The library `datasets`, whose errors become those of `address`."""
    import datasets

    datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False  # It would report even a local folder.
    # The library has no base class for its errors.
    with explained(f"{address} does not load as a Hugging Face dataset", remedy):
        yield datasets
