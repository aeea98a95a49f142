"""The split that each of a folder's files belongs to, by the folder's own layout."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from shortcutbench.errors import InputError
from shortcutbench.preprocessing.warnings import warn

USUAL_SPLITS = (("train", "training"), ("val", "valid", "validation", "dev"), ("test", "testing"))
TRAIN = re.compile(r"train(ing)?([_-]?\d+)?")
NUMBERED_VAL = re.compile(r"^(val|valid|validation|dev)[_-]?\d+$")
SHARD = re.compile(r"-\d+-of-\d+.*")

Layout = dict[str, list[Path]]
"""Each split's files. A folder without splits has one, whose name is empty."""


def layout_of(folder: Path, places: Mapping[Path, Sequence[str]]) -> Layout:
    """`places` has, for each file, the parts of its path that may name its split.

    The splits are named at the highest level at which one is train. Files above it are left out.
    """
    for level in range(max(map(len, places.values()), default=0)):
        named = {file: parts[level] for file, parts in places.items() if parts[level:]}
        splits = _split_names({*named.values()})
        if "train" in splits.values():
            layout: Layout = {split: [] for split in sorted(splits.values(), key=_rank)}
            for file, name in named.items():
                layout[splits[name]].append(file)
            for files in layout.values():
                _warn_if_pooled(folder, {file: places[file][: level + 1] for file in files})
            return layout
    held_out = {word for words in USUAL_SPLITS for word in words}
    if len(kinds := {"/".join(parts) for parts in places.values()}) > 1:
        for kind in sorted(kinds):
            if held_out & {*re.split(r"[^a-z]+", kind.lower())}:
                raise InputError(
                    f"{folder}: {kind} looks like a split, but no folder or table is named train. "
                    "Name them train, val and test, or give one table with a split column."
                )
    _warn_if_pooled(folder, places)
    return {"": [*places]} if places else {}


def stem(file: Path) -> str:
    """What the shards of one table share: train, for train-00000-of-00002.jsonl.gz."""
    return SHARD.sub("", Path(file.name.lower().removesuffix(".gz")).stem)


def is_usual(split: str) -> bool:
    return _rank(split)[0] < len(USUAL_SPLITS)


def _split_names(names: set[str]) -> dict[str, str]:
    """Without the words that all share, so that cats_train and cats_test are train and test."""
    words = {name: re.split(r"[\W_]+", name.lower()) for name in names}
    for end in (0, -1):
        while all(own[1:] for own in words.values()) and len({w[end] for w in words.values()}) == 1:
            if TRAIN.fullmatch(next(iter(words.values()))[end]):
                break
            for own in words.values():
                own.pop(end)
    whole = {name: re.sub(r"[^\w-]+", "_", name.lower()) for name in names}
    short = {name: "_".join(own) for name, own in words.items()}
    chosen = whole if any(map(TRAIN.fullmatch, whole.values())) else short
    # One split trains and one selects, so their numbered parts are joined. Test splits stay apart.
    return {
        name: "train" if TRAIN.fullmatch(own) else NUMBERED_VAL.sub(r"\1", own)
        for name, own in chosen.items()
    }


def _rank(split: str) -> tuple[int, str]:
    usual = (at for at, names in enumerate(USUAL_SPLITS) if split in names)
    return next(usual, len(USUAL_SPLITS)), split


def _warn_if_pooled(folder: Path, places: Mapping[Path, Sequence[str]]) -> None:
    if len(kinds := sorted({"/".join(parts) or "." for parts in places.values()})) > 1:
        message = "%s: %d of its folders or tables are read as one, such as %r and %r."
        warn(message, folder, len(kinds), *kinds[:2])
