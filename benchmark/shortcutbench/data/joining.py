"""Examples of several splits as one."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from shortcutbench.data.images import ImageArrays, ImageFiles
from shortcutbench.data.inputs import Inputs
from shortcutbench.data.splits import Split
from shortcutbench.data.texts import Texts
from shortcutbench.data.vectors import Vectors
from shortcutbench.errors import InputError


def joined_splits(splits: Sequence[Split]) -> Split:
    def joined(parts: Sequence[Any]) -> Any:
        return None if any(part is None for part in parts) else np.concatenate(parts)

    masks = [split.evaluation_groups or {} for split in splits]
    names = max(masks, key=len)
    if any(own.keys() != names.keys() for own in masks):
        raise InputError("some of its examples have evaluation groups, and others have none.")
    return Split(
        ids=[*chain(*(split.ids for split in splits))],
        inputs=_joined_inputs([split.inputs for split in splits]),
        labels=joined([split.labels for split in splits]),
        groups=joined([split.groups for split in splits]),
        evaluation_groups={name: joined([own[name] for own in masks]) for name in names} or None,
        environments=joined([split.environments for split in splits]),
        clusters=joined([split.clusters for split in splits]),
    )


def _joined_inputs(parts: Sequence[Any]) -> Inputs:
    first, kinds = parts[0], {*map(type, parts)}
    if kinds == {ImageFiles}:
        return replace(first, paths=[*chain(*(part.paths for part in parts))])
    if kinds == {ImageArrays}:
        return ImageArrays(np.concatenate([part.pixels for part in parts]))
    if kinds == {Texts}:
        second = first.second and [*chain(*(part.second for part in parts))]
        return Texts([*chain(*(part.first for part in parts))], second)
    if kinds == {Vectors}:
        return Vectors.joined(parts)
    raise InputError(
        "it moves examples between splits, which needs all inputs to be ImageFiles, ImageArrays, "
        "Texts or Vectors. Remove it."
    )
