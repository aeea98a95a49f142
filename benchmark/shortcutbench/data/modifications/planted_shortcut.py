"""A known shortcut in any texts, after Clark, Yatskar and Zettlemoyer (EMNLP 2019)."""

from dataclasses import replace
from typing import ClassVar

import numpy as np
from numpy.random import RandomState
from pydantic import ConfigDict, Field

from shortcutbench.data.modifications.base import Modification
from shortcutbench.data.splits import Codes, Data, Split
from shortcutbench.data.texts import Texts
from shortcutbench.errors import InputError, SettingError

CUES = ("amber", "cedar", "delta", "flint", "harbor", "ivory", "maple", "pearl", "raven", "willow")
"""Not the classes' names, whose meaning a pretrained model knows. Each is one token of BERT's."""
HELD_OUT = 10
"""One training text in so many is held out for validation, if `val` must serve as the test."""


class PlantedShortcut(Modification):
    """Put a cue word, which stands for a class, before each text. The cue is the attribute."""

    model_config = ConfigDict(json_schema_extra={"shorthand": "number"})
    columns: ClassVar[tuple[str, ...]] = ("val.acc", "test.acc", "test.worst_group_acc")
    shorthand_keys = ("agreement",)

    agreement: float = Field(default=0.9, ge=0, le=1, strict=True)
    """The share of train and val that has its own class's cue. In tests, that is left to chance."""
    cues: tuple[str, ...] = CUES
    """A word for each class, in class order."""

    def apply(self, data: Data) -> Data:
        if (modality := data.splits["train"].inputs.modality) != "texts":
            raise InputError(f"it needs texts, and the data has {modality}. Remove it.")
        cues = self.cues[: len(data.classes)]
        if len({cue.strip().lower() for cue in cues} - {""}) < len(data.classes):
            raise SettingError("cues", f"list {len(data.classes)} different words, one a class.")
        groups: dict[str, str] = {}
        splits = {}
        for name, split in self._with_a_test_split(data).items():
            classes = split.collapse.classes if split.collapse else data.classes
            own = {f"{label}_{cue}": cue for label in classes for cue in cues}
            groups |= own
            codes = np.array([[*groups].index(group) for group in own])
            agreement = self.agreement if name in ("train", "val") else 1 / len(cues)
            planted = _choose_cues(split.labels, len(cues), agreement, self._rng(name))
            splits[name] = replace(
                split,
                inputs=_with_cues(split, [cues[code] for code in planted]),
                groups=codes[split.labels * len(cues) + planted],
                evaluation_groups=None,
            )
        agrees = splits["train"].groups % len(cues) == splits["train"].labels
        subsets = {"biased": np.flatnonzero(agrees), "unbiased": np.flatnonzero(~agrees)}
        return replace(
            data,
            groups=groups,
            splits=splits,
            subsets={name: rows for name, rows in subsets.items() if len(rows)},
            named_attributes={"cue": [*groups.values()]},
        )

    def _with_a_test_split(self, data: Data) -> dict[str, Split]:
        train, val = data.splits["train"], data.splits["val"]
        if len(data.splits) > 2:
            return {"train": train, "val": val, **data.splits}
        # A cluster stays together, and without any, the copies of a text do.
        together = train.inputs.identities() if train.clusters is None else train.clusters
        units, unit_of = np.unique(np.array(together, object), return_inverse=True)
        held = (self._rng("held out").permutation(len(units)) % HELD_OUT == 0)[unit_of]
        kept, held_out = (train.take(np.flatnonzero(mask)) for mask in (~held, held))
        return {"train": kept, "val": held_out, "test": val}


def _choose_cues(labels: Codes, count: int, agreement: float, rng: RandomState) -> Codes:
    """Exactly that share of each class has its own cue. The rest share the others evenly."""
    cues = labels.copy()
    for label in np.unique(labels):
        members = rng.permutation(np.flatnonzero(labels == label))
        others = members[round(agreement * len(members)) :]
        cues[others] = (label + 1 + np.arange(len(others)) % (count - 1)) % count
    return cues


def _with_cues(split: Split, cues: list[str]) -> Texts:
    """Of a pair, the second text gets the cue."""
    texts = split.inputs
    assert isinstance(texts, Texts)
    cued = [f"{cue} {text}" for cue, text in zip(cues, texts.second or texts.first, strict=True)]
    return Texts(texts.first, cued) if texts.second else Texts(cued)
