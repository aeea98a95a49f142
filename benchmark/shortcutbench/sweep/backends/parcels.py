"""Inputs in the cache's bucket, for nodes that do not share the command's disk."""

import hashlib
import pickle
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from shortcutbench.cost import Cost
from shortcutbench.data.splits import Data
from shortcutbench.errors import InputError
from shortcutbench.stage import Context, Stage, write_cost

FILES = "files"
DATA = "data.pickle"


@dataclass(frozen=True)
class Parcel(Stage):
    """Files under a hash of their content. The command publishes them, and each node fetches."""

    content: str
    files: Mapping[str, Path | bytes] = field(default_factory=dict, compare=False)
    """By name. Only the command has them."""

    kind = "inputs"
    runs_a_model = False

    @property
    def label(self) -> str:
        return f"inputs {self.content}"

    def identity(self) -> dict[str, Any]:
        return {"content": self.content}

    def __reduce__(self) -> tuple[Any, ...]:
        return Parcel, (self.cache, self.content)

    def path(self, name: str = "") -> Path:
        return self.folder / FILES / name

    def build(self, context: Context) -> None:
        """As links, so that the command's own node needs no copy."""
        with self.drafting() as draft:
            for name, source in self.files.items() if draft else ():
                assert draft
                (target := draft / FILES / name).parent.mkdir(parents=True, exist_ok=True)
                if isinstance(source, bytes):
                    target.write_bytes(source)
                else:
                    target.symlink_to(source.resolve())
            if draft:
                write_cost(draft, Cost())

    def send(self) -> None:
        links = (
            (self.path(name), own) for name, own in self.files.items() if isinstance(own, Path)
        )
        if any(link.is_symlink() and link.resolve() != own.resolve() for link, own in links):
            shutil.rmtree(self.folder)  # It links to another copy, which may have changed.
        if not self.is_published:
            self.run(Context("cpu", lambda done, total: None, 0))


def fetched(parcel: Parcel, name: str) -> Path:
    parcel.require()
    return parcel.path(name)


def data_of(parcel: Parcel, images: Parcel | None, reads_files: bool) -> Data:
    if images and reads_files and images not in _whole:
        images.require()
        _whole.add(images)  # Looking at every image again for each batch would take too long.
    return _unpickled(parcel)


_whole: set[Parcel] = set()


@lru_cache(maxsize=1)
def _unpickled(parcel: Parcel) -> Data:
    content = fetched(parcel, DATA).read_bytes()
    # The hash came with the job. Without it, whoever can write to the bucket could run code here.
    if hashlib.sha256(content).hexdigest() != parcel.content:
        raise InputError(f"{parcel.folder} is not what the command sent. Delete it in the bucket.")
    data: Data = pickle.loads(content)
    return data
