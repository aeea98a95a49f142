"""The examples that a method may train on, served as batches on the device."""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from shortcutbench.data.clusters import numbered, rarest_examples
from shortcutbench.data.splits import UNKNOWN, Data, Split
from shortcutbench.data.views import loaded_rows
from shortcutbench.fast_paths import fast_paths_on
from shortcutbench.inputs.stage import InputStage
from shortcutbench.inputs.transfer import to_device
from shortcutbench.train.batches.batch import Batch, granted
from shortcutbench.train.batches.prefetch import Prefetcher
from shortcutbench.train.sampler import Indices, Strata


def seeded_rng(seed: int, purpose: str, index: int = 0) -> np.random.Generator:
    return np.random.default_rng([seed, zlib.crc32(purpose.encode()), index])


def dense_codes(codes: Indices) -> Indices:
    """Renumber codes from 0, in their order, so that groups without examples drop out."""
    dense = np.unique(codes[codes >= 0]).searchsorted(codes)
    return np.where(codes < 0, UNKNOWN, dense)


def lent_validation_rows(data: Data, seed: int) -> Indices:
    """Half of each validation group's clusters, to train on. An odd one stays to select."""
    rng, val = seeded_rng(seed, "lent validation"), data.splits["val"]
    known = np.flatnonzero(val.groups >= 0)
    clusters = _clusters(val, known)
    groups = val.groups[known][rarest_examples(val.groups[known], clusters)]
    members = [np.flatnonzero(groups == code) for code in range(len(data.groups))]
    lent = np.concatenate([rng.permutation(own)[: len(own) // 2] for own in members])
    return known[np.isin(clusters, lent)]


def selecting_validation_rows(data: Data, seed: int) -> NDArray[np.bool_]:
    """Those that are left to select: none of a lent cluster, even if its group is unknown."""
    clusters = _clusters(val := data.splits["val"], np.arange(len(val)))
    return ~np.isin(clusters, clusters[lent_validation_rows(data, seed)])


def _clusters(split: Split, rows: Indices) -> Indices:
    return np.arange(len(rows)) if split.clusters is None else numbered(split.clusters[rows])


class Examples:
    """Some rows of one split. `labels`, `groups` and `attributes` hold a code for each."""

    def __init__(
        self, data: Data, split: str, rows: Indices, inputs: InputStage, device: str, grouped: bool
    ) -> None:
        self._inputs = inputs
        self._split = split
        self._stored = Prefetcher(inputs.open(split))
        self._prefetches = inputs.has_large_rows and fast_paths_on()
        self._rows = loaded_rows(data, split, rows)
        self._classes = len(data.classes)
        self._host_classes = dense_codes(data.splits[split].labels[rows])
        self.labels = torch.tensor(data.splits[split].labels[rows], device=device).long()
        self._host_clusters = _clusters(data.splits[split], rows)
        self._groups = self._attributes = self._environments = None
        self._latest: tuple[Tensor, Indices] | None = None
        """The last batch's groups, on the device and on the host."""
        self._device = torch.device(device)
        groups = data.splits[split].groups[rows]
        self._host_groups = dense_codes(groups)
        """Samplers read these even for a method that may not."""
        self._host_attributes = np.array([*data.card.group_attributes, UNKNOWN])[groups]
        given = data.splits[split].environments
        self._host_environments = self._host_attributes if given is None else given[rows]
        if grouped:
            self._groups = torch.tensor(self._host_groups, device=device)
            self._attributes = torch.tensor(self._host_attributes, device=device)
            self._environments = torch.tensor(self._host_environments, device=device).long()

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def groups(self) -> Tensor:
        """Numbered without gaps, over the groups that these examples have."""
        return granted(self._groups)

    @property
    def attributes(self) -> Tensor:
        """Indices into the dataset's attribute names, so the same in every split."""
        return granted(self._attributes)

    @property
    def environments(self) -> Tensor:
        """Indices into the dataset's environments. Where it has none, the attributes."""
        return granted(self._environments)

    @cached_property
    def clusters(self) -> Tensor:
        """Numbered without gaps. Examples that are kept together share one, and others none."""
        return torch.tensor(self._host_clusters, device=self._device)

    def _strata(self, kind: Strata) -> Indices:
        if kind == "environments":
            return dense_codes(self._host_environments)
        return self._host_groups if kind == "groups" else self._host_classes

    def _read_ahead(self, batches: Iterable[Indices]) -> None:
        if self._prefetches:
            self._stored.read_ahead(self._rows[indices] for indices in batches)

    def _in_batches(self, batches: Sequence[Indices]) -> Iterator[Batch]:
        for position, indices in enumerate(batches):
            batch = self.batch(indices)
            self._read_ahead(islice(batches, position + 1, None))
            yield batch

    def _cheapest_order(self) -> Indices:
        return self._inputs.cheapest_order(self._split, self._rows)

    def _groups_on_host(self, batch: Batch) -> Indices:
        """Those of the last batch served are known without waiting for the device."""
        if self._latest and self._latest[0] is batch.groups:
            return self._latest[1]
        return batch.groups.cpu().numpy()

    def batch(self, indices: Indices, augment: np.random.Generator | None = None) -> Batch:
        device, indices = self.labels.device, np.array(indices, dtype=np.int64)
        stored = to_device(self._stored[self._rows[indices]], device)
        at = to_device(indices, device)
        columns = (self._groups, self._attributes, self._environments)
        groups, *others = (column if column is None else column[at] for column in columns)
        if groups is not None:
            self._latest = groups, self._host_groups[indices]
        return Batch(at, self._inputs.prepare(stored, augment), self.labels[at], groups, *others)
