"""The data that trials see: what a dataset reads, with its modifications applied."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace

import pyarrow as pa

from shortcutbench.data.dataset import Dataset
from shortcutbench.data.images import ImageFiles
from shortcutbench.data.modifications.base import Modification, Phase
from shortcutbench.data.splits import Data
from shortcutbench.data.views import View
from shortcutbench.errors import InputError, error_prefix
from shortcutbench.files import data_folder
from shortcutbench.preprocessing.warnings import keeping_warnings, recall, warn

_held: ContextVar[tuple[Dataset, Data, list[str]] | None] = ContextVar("held", default=None)
_last_loaded: dict[str, Data] = {}
_offered: dict[str, Callable[[bool], Data]] = {}


@contextmanager
def holding_data(dataset: Dataset) -> Iterator[Data]:
    """Read it once for the whole block, in which a command plans, trains and exports."""
    with keeping_warnings() as warnings:
        data = load_data(dataset)
    token = _held.set((dataset, data, warnings))
    try:
        yield data
    finally:
        _held.reset(token)


def load_data(dataset: Dataset) -> Data:
    if (held := _held.get()) and repr(held[0]) == repr(dataset):
        _, data, warnings = held
        recall(warnings)
        return data
    for key in ("known_attributes", "framing"):  # The engine reads these by name.
        if type(dataset).model_fields[key].annotation != Dataset.model_fields[key].annotation:
            raise InputError(f"every dataset has the setting {key}. Give yours another name.")
    _last_loaded.clear()
    data = dataset.load()
    pa.default_memory_pool().release_unused()  # Arrow would keep what parsing a table took.
    differences = [
        f"{split} has {found:,} examples, not {size:,}"
        for split, size in dataset.published_sizes().items()
        if (found := len(data.splits.get(split, ()))) != size
    ]
    if differences:
        warn("this is not the published %s: %s.", dataset.name, "; ".join(differences))
    data = _last_loaded[_identity(dataset)] = _modified(dataset, _scaled(data), "loading")
    return data


def _scaled(data: Data) -> Data:
    """With the scale of the training split's 16-bit images. A plugin's own inputs keep theirs."""
    train = data.splits["train"].inputs
    if type(train) is not ImageFiles or (bits := train.bits_in_use()) == train.bits:
        return data
    splits = {
        name: replace(split, inputs=replace(split.inputs, bits=bits))
        for name, split in data.splits.items()
        if type(split.inputs) is ImageFiles
    }
    return replace(data, splits={**data.splits, **splits})


def true_data(dataset: Dataset, loaded: Data) -> Data:
    """The examples that a trial uses, with their true groups. Test scores rest on it."""
    return _modified(dataset, loaded, "resampling")


def known_data(dataset: Dataset, true: Data) -> Data:
    """Without the attributes that are hidden from training and selection."""
    return _modified(dataset, true, "hiding")


def _modified(dataset: Dataset, data: Data, phase: Phase) -> Data:
    for key, modification in _modifications(dataset).items():
        if modification.phase == phase:
            with error_prefix(key):
                data = modification.apply(data if phase == "loading" else View.of(data))
    return data


def default_columns(dataset: Dataset) -> tuple[str, ...]:
    candidates = [own.columns for own in _modifications(dataset).values()]
    return next(filter(None, candidates), dataset.columns)


def _modifications(dataset: Dataset) -> dict[str, Modification]:
    return {key: value for key, value in dataset if isinstance(value, Modification)}


def offer_planned(fingerprint: str, load: Callable[[bool], Data]) -> None:
    """For a node that cannot read the dataset. `load` is told whether image files are needed."""
    _offered[fingerprint] = load


def load_planned(dataset: Dataset, fingerprint: str, reads_files: bool = False) -> Data:
    """The data that a sweep was planned on. A process reads it once, to plan and for its trials."""
    if fingerprint in _offered:
        return _offered[fingerprint](reads_files)
    data = _last_loaded.get(_identity(dataset))
    if not data or data.card.fingerprint != fingerprint:
        with keeping_warnings(is_logged=False):  # Planning has given them.
            data = load_data(dataset)
        if data.card.fingerprint != fingerprint:
            raise InputError(f"{dataset.name} changed while the sweep ran. Run the sweep again.")
    return data


def _identity(dataset: Dataset) -> str:
    return f"{dataset!r} {data_folder()}"
