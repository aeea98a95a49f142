"""What would make results on a dataset noisy or too good: tiny groups, repeats and the like."""

from collections.abc import Iterator, Sequence
from itertools import combinations, compress
from statistics import median

import numpy as np

from shortcutbench.data.codes import codes_of
from shortcutbench.data.copies import are_copies
from shortcutbench.data.splits import Codes, Data
from shortcutbench.data.texts import Texts
from shortcutbench.data.vectors import Vectors
from shortcutbench.preprocessing.columns.encoder import ColumnEncoder
from shortcutbench.preprocessing.columns.packed import PackedVectors

MIN_GROUP_SIZE = 10
MAX_LISTED = 5
MAX_RELATIVE_LENGTH = 100
"""As a multiple of the median length."""


def diagnostics(data: Data) -> Iterator[str]:
    """A sentence for each."""
    yield from _unknown_attributes(data)
    yield from _constant_attributes(data)
    yield from _small_groups(data)
    yield from _long_texts(data)
    yield from _copies(data)


def _copies(data: Data) -> Iterator[str]:
    joined = _input_codes(data)
    if (distinct := joined.max() + 1) == len(joined) or _are_lookalikes(data):
        return
    ends = np.cumsum([*map(len, data.splits.values())])
    codes = dict(zip(data.splits, np.split(joined, ends[:-1]), strict=True))
    sizes = {name: np.bincount(own, minlength=distinct) for name, own in codes.items()}

    def ids(split: str, code: int) -> list[str]:
        return [data.splits[split].ids[row] for row in np.flatnonzero(codes[split] == code)[:2]]

    for name, own in codes.items():
        if len(repeats := np.flatnonzero(sizes[name][own] > 1)):
            first, second = ids(name, own[repeats[0]])
            count = _counted(len(own) - int(np.count_nonzero(sizes[name])), "repeated row")
            pairs = np.unique([own[repeats], data.splits[name].labels[repeats]], axis=1)
            disputed = int((np.bincount(pairs[0]) > 1).sum())
            labels = f" The labels differ for {_counted(disputed, 'input')}." if disputed else ""
            yield f"{name} has {count}: for example, {second} has the input of {first}.{labels}"
    for one, other in combinations(codes, 2):
        if len(shared := codes[other][sizes[one][codes[other]] > 0]):
            first, second = (ids(split, shared[0])[0] for split in (one, other))
            yield (
                f"{one} and {other} share {_counted(len(np.unique(shared)), 'input')}, such as "
                f"{first} and {second}. An example in more than one split can inflate the scores."
            )


def _input_codes(data: Data) -> Codes:
    """For the examples of all splits in turn. Copies share one."""
    if table := _table(data):
        return codes_of(table[0].entries)
    codes: dict[str, int] = {}
    identities = (own for split in data.splits.values() for own in split.inputs.identities())
    return np.array([codes.setdefault(identity, len(codes)) for identity in identities])


def _table(data: Data) -> tuple[PackedVectors, ColumnEncoder] | None:
    """The inputs of all splits in turn, if they are one table's columns."""
    parts = [s.inputs for s in data.splits.values() if isinstance(s.inputs, Vectors)]
    if not (parts and (encoder := parts[0].encoder)):
        return None
    categories = parts[0].packed.categories
    if all(np.array_equal(own.packed.categories, categories) for own in parts):
        return PackedVectors(np.concatenate([p.packed.entries for p in parts]), categories), encoder
    return PackedVectors.of_numbers(np.concatenate([own.values for own in parts])), encoder


def _are_lookalikes(data: Data) -> bool:
    """Whether the inputs are a table's columns, in which different people can be equal."""
    if not (table := _table(data)):
        return False
    vectors, encoder = table
    ends = vectors.bounds.searchsorted(np.cumsum([column.width for column in encoder.columns]))
    labels = np.concatenate([split.labels for split in data.splits.values()])
    return not are_copies(np.hsplit(vectors.entries, ends[:-1]), labels)


def _unknown_attributes(data: Data) -> Iterator[str]:
    for name, count in data.card.unknown.items():
        size = len(data.splits[name])
        effect = "train_weighted_acc rests" if name == "train" else "its group metrics rest"
        yield (
            f"the attribute is unknown for {count:,} of {size:,} {name} examples, so {effect} on "
            f"the other {size - count:,}."
            if count < size
            else f"the attribute is unknown for all {size:,} {name} examples."
        )


def _constant_attributes(data: Data) -> Iterator[str]:
    trained = [size > 0 for size in data.card.group_sizes["train"].values()]
    unnamed = {"the attribute": [*data.groups.values()]}
    for name, values in (data.named_attributes or unnamed).items():
        in_training = {*compress(values, trained)}
        if len(in_training) == 1 and (data.named_attributes or len({*values}) > 1):
            yield (
                f"{name} is {min(in_training)!r} in every training example, so no method can "
                "balance or compare its values."
            )


def _small_groups(data: Data) -> Iterator[str]:
    sizes = data.card.group_sizes
    # A split with classes of its own has groups of its own, which the others are not missing.
    coarse = [name for name, split in data.splits.items() if split.collapse]
    apart = {group for name in coarse for group, size in sizes[name].items() if size}
    for name, groups in ((name, own) for name, own in sizes.items() if any(own.values())):
        expected = {g: size for g, size in groups.items() if (g in apart) == (name in coarse)}
        if data.environments:  # Holding a whole environment out is the point of having them.
            present = {data.groups[group] for group, size in expected.items() if size}
            expected = {g: size for g, size in expected.items() if data.groups[g] in present}
        if empty := [group for group, size in expected.items() if not size]:
            effect = "No method learns from them" if name == "train" else "No metric covers them"
            yield f"{name} has {_counted(len(empty), 'empty group')}: {_listed(empty)}. {effect}."
        masks = data.splits[name].evaluation_groups if name != "train" else None
        scored = {g: int(sum(mask)) for g, mask in masks.items()} if masks else groups
        if tiny := [f"{g} ({size})" for g, size in scored.items() if 0 < size < MIN_GROUP_SIZE]:
            yield (
                f"{name} has {_counted(len(tiny), 'tiny group')}, with under {MIN_GROUP_SIZE} "
                f"examples: {_listed(tiny)}. Expect noisy worst-group results."
            )


def _long_texts(data: Data) -> Iterator[str]:
    for name, split in data.splits.items():
        if not isinstance(split.inputs, Texts):
            continue
        for texts in filter(None, (split.inputs.first, split.inputs.second)):
            usual = max(1, median(map(len, texts)))
            if long := [
                row for row, text in enumerate(texts) if len(text) > MAX_RELATIVE_LENGTH * usual
            ]:
                yield (
                    f"{name} has {_counted(len(long), 'text')} over {MAX_RELATIVE_LENGTH} times "
                    f"the usual length, such as {split.ids[long[0]]}. A stray quote may have "
                    "merged rows."
                )


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - MAX_LISTED:,} more" if len(names) > MAX_LISTED else ""
    return ", ".join(names[:MAX_LISTED]) + more
