"""Loaded data: labelled, grouped examples in named splits."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, field, replace
from functools import cached_property
from itertools import combinations
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from shortcutbench.data.collapse import Collapse
from shortcutbench.data.images import ImageFiles
from shortcutbench.data.inputs import Inputs, Modality
from shortcutbench.errors import InputError
from shortcutbench.hashing import digest
from shortcutbench.preprocessing.decoding import ALL_BITS

Codes = NDArray[np.int64]
UNKNOWN = -1
"""The group of an example whose attribute is not known."""


@dataclass(frozen=True, kw_only=True)
class Split:
    """Examples, in parallel sequences. Labels and groups index the names in `Data`."""

    ids: Sequence[str]
    inputs: Inputs
    labels: Codes
    groups: Codes
    """The partition that training sees, which is also scored unless `evaluation_groups` is.
    An example whose attribute is unknown has -1, and is in no group."""
    collapse: Collapse | None = None
    """For a test split with coarser classes. Its labels then index those."""
    evaluation_groups: Mapping[str, NDArray[np.bool_]] | None = None
    """By name, a mask of each group to score in the place of `groups`. They may overlap."""
    environments: Codes | None = None
    """Indices into `Data.environments`."""
    clusters: Codes | None = None
    """A code that the examples of one patient or customer share, and that is theirs in every
    split. Intervals resample them together."""

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, rows: Codes) -> Self:
        masks, environments = self.evaluation_groups, self.environments
        return replace(
            self,
            ids=[self.ids[row] for row in rows],
            inputs=self.inputs.take(rows),
            labels=self.labels[rows],
            groups=self.groups[rows],
            evaluation_groups=masks and {name: np.asarray(masks[name])[rows] for name in masks},
            environments=None if environments is None else np.asarray(environments)[rows],
            clusters=None if self.clusters is None else self.clusters[rows],
        )

    def predictions(self, logits: NDArray[np.floating]) -> Codes:
        """The classes that a model with these logits predicts, in the codes of `labels`."""
        return self.collapse.predictions(logits) if self.collapse else logits.argmax(axis=1)

    def contents(self) -> list[Any]:
        """What the split adds to the data's fingerprint."""
        contents: list[Any] = [
            [*self.ids],
            self.labels.tolist(),
            self.groups.tolist(),
            self.inputs.digest(),
        ]
        if self.collapse:
            contents.append(astuple(self.collapse))
        if masks := self.evaluation_groups:
            contents.append([[name, np.flatnonzero(masks[name]).tolist()] for name in masks])
        if self.clusters is not None:
            contents.append({"clusters": self.clusters.tolist()})
        return contents if self.environments is None else [*contents, self.environments.tolist()]


@dataclass(frozen=True)
class DataCard:
    """What a sweep needs to know of the data, without the examples."""

    fingerprint: str
    classes: tuple[str, ...]
    group_sizes: Mapping[str, Mapping[str, int]]
    """By split, then by group name, in group order."""
    attributes: tuple[str, ...]
    group_attributes: tuple[int, ...]
    """For each group, its index into `attributes`."""
    modality: Modality = "images"
    width: int | None = None
    """Of the inputs, if they are vectors."""
    evaluation_groups: tuple[str, ...] = ()
    """The overlapping groups that are scored, if the data has any."""
    environments: Mapping[str, int] = field(default_factory=dict)
    """The data's own environments, with the number of training examples in each."""
    training_attributes: tuple[str, ...] = ()
    """Those that train or val has, with which `attributes` begins. Size a head by these, so that a
    value in a test split cannot change training."""
    unknown: Mapping[str, int] = field(default_factory=dict)
    """By split, the number of examples that are in no group, if there are any."""
    loaded_sizes: Mapping[str, int] = field(default_factory=dict)
    """By split, the examples that the caches of inputs hold. A trial may use only some."""
    coarser_classes: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """By split, for those with classes of their own."""
    image_bits: int = ALL_BITS
    """How many bits of its 16-bit images are in use."""
    by_attribute: tuple[tuple[int, ...], ...] = ()
    """For each value of the attribute, the codes of its groups. Where the scored groups overlap,
    for each value of each named attribute."""
    embedding_length: float | None = None
    """Of a typical training example, if the inputs are vectors that no table's columns made."""

    @property
    def scale(self) -> dict[str, int]:
        """What keys add to the fingerprint. It is empty if images are read at their whole range."""
        return {} if self.image_bits == ALL_BITS else {"image_bits": self.image_bits}

    def size(self, split: str) -> int:
        return sum(self.group_sizes[split].values()) + self.unknown.get(split, 0)

    def known_share(self, split: str) -> float:
        return sum(self.group_sizes[split].values()) / self.size(split)

    @property
    def train_groups(self) -> tuple[str, ...]:
        """The groups that have training examples: those that methods and samplers see."""
        return tuple(name for name, size in self.group_sizes["train"].items() if size)


@dataclass(frozen=True, kw_only=True)
class Data:
    """A loaded dataset. It has the splits `train` and `val`; any others are test splits."""

    classes: Sequence[str]
    groups: Mapping[str, str]
    """Each group's name, in group order, with the name of its spurious attribute's value."""
    splits: Mapping[str, Split]
    subsets: Mapping[str, Codes] = field(default_factory=dict)
    """Named rows of the training split, scored at each evaluation. No method sees them."""
    named_attributes: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Each attribute by its name, with its value in every group."""
    environments: Sequence[str] = ()
    """Where or when examples were collected, for the methods that seek invariance across that."""

    max_groups: ClassVar[int] = 10_000

    def __post_init__(self) -> None:
        if len(self.groups) > self.max_groups:
            raise InputError(
                f"the data has {len(self.groups):,} groups, and the limit is {self.max_groups:,}. "
                "Merge rare classes or attribute values."
            )
        for name in ("train", "val"):
            if not self.splits.get(name):
                raise InputError(f"the data has no {name} examples. Add some.")
        for name, split in self.splits.items():
            if not len(split) == len(split.inputs) == len(split.labels) == len(split.groups) > 0:
                raise InputError(f"the {name} split needs one input, label and group for each id.")
            classes = split.collapse.classes if split.collapse else self.classes
            for codes, names, lowest in (
                (split.labels, classes, 0),
                (split.groups, [*self.groups], UNKNOWN),
            ):
                if codes.min() < lowest or codes.max() >= len(names):
                    raise InputError(f"the {name} split has codes that do not index {names}.")
            self._check_inputs(name, split.inputs)
            self._check_evaluation_groups(name, split)
            self._check_environments(name, split)
        self._check_clusters()

    def _check_clusters(self) -> None:
        given = {name: s.clusters for name, s in self.splits.items() if s.clusters is not None}
        for name, own in given.items():
            is_array = isinstance(own, np.ndarray) and own.dtype.kind in "iu"
            if not is_array or own.shape != (len(self.splits[name]),):
                raise InputError(f"the {name} clusters need an array with an integer for each id.")
        for one, other in combinations(given, 2):
            shared = np.flatnonzero(np.isin(given[other], given[one]))
            if len(shared):
                raise InputError(
                    f"the {other} example {self.splits[other].ids[shared[0]]} is of a cluster that "
                    f"{one} has too. Keep each cluster in one split, under a code of its own."
                )

    def _check_environments(self, name: str, split: Split) -> None:
        if split.environments is None and not (self.environments and name == "train"):
            return
        codes = np.asarray(split.environments)
        if codes.shape != (len(split),) or not np.isin(codes, range(len(self.environments))).all():
            raise InputError(
                f"each {name} example needs an environment: an index into {[*self.environments]}."
            )

    def _check_inputs(self, name: str, inputs: Inputs) -> None:
        if not hasattr(inputs, "modality"):
            raise InputError(
                f"the {name} inputs are a {type(inputs).__name__}. Wrap them in ImageArrays, "
                "ImageFiles, Texts or Vectors."
            )
        train = self.splits["train"].inputs
        if (inputs.modality, _width(inputs)) != (train.modality, _width(train)):
            raise InputError(
                f"the {name} inputs differ from train's in type or width. Make them alike."
            )

    def _check_evaluation_groups(self, name: str, split: Split) -> None:
        masks = split.evaluation_groups or {}
        names = [*(self.splits["val"].evaluation_groups or ())]
        if [*masks] != names and (masks or name != "train"):
            raise InputError(
                f"the {name} and val splits need the same evaluation groups, in one order."
            )
        if any(
            m.dtype != bool or m.shape != (len(split),) for m in map(np.asarray, masks.values())
        ):
            raise InputError(f"each evaluation group of {name} needs a True or False for each id.")

    def _identify(self) -> tuple[str, dict[str, int]]:
        """The fingerprint and the split sizes under which its inputs are cached."""
        contents = {name: split.contents() for name, split in self.splits.items()}
        contents |= {f"subset {name}": rows.tolist() for name, rows in self.subsets.items()}
        sizes = {name: len(split) for name, split in self.splits.items()}
        return digest([list(self.classes), list(self.groups), contents]), sizes

    @cached_property
    def card(self) -> DataCard:
        fingerprint, loaded_sizes = self._identify()
        unknown = {name: int((own.groups < 0).sum()) for name, own in self.splits.items()}
        train, val = self.splits["train"], self.splits["val"]
        of_groups = [*self.groups.values()]
        seen = {of_groups[group] for group in np.union1d(train.groups, val.groups) if group >= 0}
        attributes = sorted(dict.fromkeys(of_groups), key=lambda name: name not in seen)
        attribute_codes = {name: code for code, name in enumerate(attributes)}
        codes = () if train.environments is None else train.environments
        sizes = np.bincount(np.array(codes, int), minlength=len(self.environments)).tolist()
        return DataCard(
            width=_width(train.inputs),
            embedding_length=getattr(train.inputs, "embedding_length", None),
            image_bits=train.inputs.bits if isinstance(train.inputs, ImageFiles) else ALL_BITS,
            evaluation_groups=tuple(val.evaluation_groups or ()),
            environments=dict(zip(self.environments, sizes, strict=True)),
            attributes=tuple(attributes),
            training_attributes=tuple(attributes[: len(seen) or None]),
            group_attributes=tuple(attribute_codes[name] for name in of_groups),
            by_attribute=self._by_attribute(),
            fingerprint=fingerprint,
            loaded_sizes=loaded_sizes,
            coarser_classes={n: s.collapse.classes for n, s in self.splits.items() if s.collapse},
            unknown={name: count for name, count in unknown.items() if count},
            classes=tuple(self.classes),
            modality=self.splits["train"].inputs.modality,
            group_sizes={name: self._group_sizes(split) for name, split in self.splits.items()},
        )

    def _by_attribute(self) -> tuple[tuple[int, ...], ...]:
        overlap = self.splits["val"].evaluation_groups and self.named_attributes
        codes = defaultdict(list)
        for name, values in (overlap or {"": [*self.groups.values()]}).items():
            for code, value in enumerate(values):
                codes[name, value].append(code)
        return tuple(map(tuple, codes.values()))

    def _group_sizes(self, split: Split) -> dict[str, int]:
        sizes = np.bincount(split.groups[split.groups >= 0], minlength=len(self.groups))
        return dict(zip(self.groups, sizes.tolist(), strict=True))

    def take(self, split: str, rows: Codes) -> Self:
        """With only these rows of one split."""
        subsets = self.subsets
        if split == "train":
            masks = {name: np.isin(rows, members) for name, members in subsets.items()}
            subsets = {name: np.flatnonzero(mask) for name, mask in masks.items() if mask.any()}
        splits = {**self.splits, split: self.splits[split].take(rows)}
        return replace(self, splits=splits, subsets=subsets)


def _width(inputs: Inputs) -> int | None:
    return getattr(inputs, "width", None)
