"""The stages that hold a dataset's examples in the form that a model reads."""

import shutil
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from shortcutbench.cost import Cost
from shortcutbench.data.dataset import Dataset
from shortcutbench.data.images import ImageFiles
from shortcutbench.data.loading import load_planned
from shortcutbench.data.splits import Data, DataCard
from shortcutbench.errors import InputError
from shortcutbench.hashing import digest, stamp_files
from shortcutbench.inputs.local_copy import nearest_copy
from shortcutbench.inputs.reuse import DIGESTS, converted_rows, input_digests
from shortcutbench.inputs.shards import SHARD_ROWS, Compute, Piece, Shard, fill_shards, shards_of
from shortcutbench.stage import Context, Stage, write_cost
from shortcutbench.stores.objects import Remote, concurrently

BATCH_SIZE = 32

Convert = Callable[[Any, Sequence[int]], NDArray[Any]]


@dataclass(frozen=True)
class InputStage(Stage):
    """Stores a row for each example: by default, in one memory-mapped array per split."""

    dataset: Dataset
    card: DataCard

    runs_a_model = False
    has_large_rows: ClassVar[bool] = False
    """Whether reading a batch takes long enough to be done ahead."""

    @property
    def chunk(self) -> int:
        """How many examples are converted at once."""
        return BATCH_SIZE

    @property
    def max_workers(self) -> int:
        return max(1, sum(self.card.loaded_sizes.values()) // SHARD_ROWS)

    @abstractmethod
    def convert(self, inputs: Any, rows: Sequence[int]) -> NDArray[Any]:
        """The stored form of some of a split's inputs."""

    def converter(self, context: Context) -> Convert:
        """Called once by each worker that has something to convert."""
        return self.convert

    def stack(self, rows: Sequence[NDArray[Any]]) -> NDArray[Any]:
        return np.stack(rows)

    def prepare(self, rows: Tensor, augment: np.random.Generator | None = None) -> Tensor:
        """Turn stored rows, which are on the device, into the model's input."""
        return rows

    def open(self, split: str) -> Any:
        """The split's stored rows, to be indexed by an array."""
        return self.read(nearest_copy(self.folder), split)

    def read(self, folder: Path, split: str) -> Any:
        return np.asarray(np.load(folder / f"{split}.npy", mmap_mode="r"))

    def cheapest_order(self, split: str, rows: NDArray[np.int64]) -> NDArray[np.int64]:
        """The positions in `rows`, so that neighbours make batches with little padding."""
        return np.arange(len(rows))

    def build(self, context: Context) -> None:
        """Any number of workers may call it at once. The first to run out of shards joins them."""
        if not self.done:
            shards = shards_of(self._shard_folder, self.card.loaded_sizes, _stamp(self._data()))
            work = (shards, self._computer(context), self.chunk, context.on_progress)
            fill = partial(fill_shards, *work, lambda: self.done, self._share)
            # The error means that another worker has joined the shards, and removed them.
            with suppress(FileNotFoundError), (cost := Cost()).measuring(context.device):
                fill(wait=False)
            with self.drafting() as draft:
                if draft:
                    fill(wait=True)
                    self._join(shards, draft)
                    # The shards know their own time, whichever worker filled them, and when.
                    cost.seconds = sum(shard.progress().seconds for shard in shards)
                    write_cost(draft, cost)
            self._conversions.mkdir(parents=True, exist_ok=True)
            (self._conversions / self.key).touch()
        shutil.rmtree(self._shard_folder, ignore_errors=True)

    def run(self, context: Context) -> None:
        super().run(context)
        self._withdraw_shards()

    def _share(self, shard: Shard) -> None:
        """With the other nodes, unless the data's files have changed meanwhile."""
        if self._shares_shards and _stamp(self._data()) == shard.stamp:
            shard.publish()

    @property
    def _shares_shards(self) -> bool:
        return self.max_workers > 1 and bool(Remote.of(self.folder))

    def _withdraw_shards(self) -> None:
        if self._shares_shards:
            concurrently(Shard.withdraw, shards_of(self._shard_folder, self.card.loaded_sizes, ""))

    def _join(self, shards: list[Shard], folder: Path) -> None:
        data = self._data()
        # A copy of the data hashes its inputs afresh. The stamp shows a change that was undone.
        is_same = replace(data).card.fingerprint == self.card.fingerprint
        if not is_same or _stamp(data) != shards[0].stamp:
            shutil.rmtree(self._shard_folder, ignore_errors=True)
            self._withdraw_shards()
            raise InputError(
                f"the files of {self.dataset.name} changed while they were read, so nothing was "
                "cached. Run the sweep again."
            )
        digests = defaultdict(list)

        def pieces() -> Iterator[tuple[str, range, NDArray[Any]]]:
            for shard in shards:
                for rows, piece in shard.pieces():
                    digests[shard.split].append(piece.digests)
                    yield shard.split, rows, piece.values

        self.store(folder, pieces())
        for split, parts in digests.items():
            np.save(folder / DIGESTS.format(split), np.concatenate(parts))

    def store(self, folder: Path, pieces: Iterator[tuple[str, range, NDArray[Any]]]) -> None:
        # Appending, unlike writing through a memory map, reports a full disk as an error.
        for split, rows, values in pieces:
            with (folder / f"{split}.npy").open("ab") as file:
                if rows.start == 0:
                    shape = (self.card.loaded_sizes[split], *values.shape[1:])
                    header = {"descr": values.dtype.str, "fortran_order": False, "shape": shape}
                    np.lib.format.write_array_header_1_0(file, header)
                file.write(values.tobytes())

    @property
    def _shard_folder(self) -> Path:
        return self.folder.with_suffix(".shards")

    @property
    def _conversions(self) -> Path:
        """Lists the stages that differ from this one only in their data."""
        conversion = digest([self.kind, self.version, self.identity() | {"data": None}])
        return self.cache / "conversions" / conversion

    def _data(self) -> Data:
        return load_planned(self.dataset, self.card.fingerprint, reads_files=True)

    def _computer(self, context: Context) -> Compute:
        converter = cache(lambda: self.converter(context))
        known = cache(lambda: converted_rows(self._conversions, self.folder.parent, self.read))

        def compute(split: str, rows: range) -> tuple[Piece, float]:
            inputs = self._data().splits[split].inputs
            digests = input_digests(inputs, rows)
            pairs = zip(rows, digests.tolist(), strict=False)
            if not (reused := {row: known()[own] for row, own in pairs if own in known()}):
                return Piece(converter()(inputs, rows), digests), 0.0
            values = {row: donor.stored[np.array([at])][0] for row, (donor, at) in reused.items()}
            if new := [row for row in rows if row not in reused]:
                values |= zip(new, converter()(inputs, new), strict=True)
            saved = sum(donor.seconds_per_row for donor, _ in reused.values())
            return Piece(self.stack([values[row] for row in rows]), digests), saved

        return compute


def _stamp(data: Data) -> str:
    """Of the files that are read after the dataset has loaded."""
    inputs = (split.inputs for split in data.splits.values())
    return stamp_files([path for i in inputs if isinstance(i, ImageFiles) for path in i.paths])
