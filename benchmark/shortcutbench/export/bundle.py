"""A bundle's files. docs/shipping.md describes them for users."""

from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat, TypeAdapter, ValidationError, model_validator

from shortcutbench import migrations
from shortcutbench.data.splits import DataCard
from shortcutbench.errors import InputError
from shortcutbench.export.manifest import EXPORT_MANIFEST
from shortcutbench.export.threshold import Threshold
from shortcutbench.hashing import sha256_of
from shortcutbench.inputs.types.base import InputSpec
from shortcutbench.records.config import TrialConfig
from shortcutbench.records.flat import show
from shortcutbench.records.formats import Document
from shortcutbench.records.naming.patterns import terms

MANIFEST = "bundle.json"
CARD = "README.md"
WEIGHTS = "weights-{}.safetensors"
COPY_AGAIN = "Copy or export the bundle again."
VALUE: TypeAdapter[Any] = TypeAdapter(FiniteFloat | list[FiniteFloat])


class BackboneReference(BaseModel):
    name: str
    """As in a sweep file. A relative folder starts at the bundle."""
    revision: str
    """A hash of the backbone's files, and after plus signs any corrections that it runs with."""
    hashes_every_file: bool = False
    """The first release's hash left out files such as added_tokens.json."""
    pinned: str | None = None
    """Its commit on the hub, for when `name` has come to mean other files."""
    architecture: dict[str, Any] | None = None
    """The settings of a backbone that is a plugin, and has no files."""


class Variant(BaseModel):
    """One trial's weights at one step."""

    name: str
    trial: str
    step: int
    config: TrialConfig
    metrics: dict[str, int | float | None]
    warnings: list[str] = []
    threshold: Threshold | None = None
    sha256: str


class Bundle(Document):
    """bundle.json."""

    remedy = COPY_AGAIN
    _migrated = staticmethod(migrations.bundle)

    name: str
    chosen: str
    """How the first variant was picked, in words."""
    versions: dict[str, str]
    backbone: BackboneReference
    inputs: InputSpec
    data: DataCard
    tuning: dict[str, Any]
    head: tuple[int, ...] | None = None
    """If the checkpoint's head was kept: its output for each class."""
    method: dict[str, Any] | None
    """Only one that changes the network, so that no other has to be installed."""
    varies: str | None = None
    """A setting of that method for which the first variant can take any value."""
    precision: Literal["fp32", "tf32", "bf16"]
    seed: int
    variants: list[Variant] = Field(min_length=1)
    """The first is the default."""
    probe_logits: list[float] = []
    """The first variant's answer to a made-up input, by which a rebuilt network is checked."""

    @model_validator(mode="after")
    def _is_usable(self) -> Self:
        if not self.data.classes:
            raise ValueError("it has no classes")
        if {v.threshold.positive for v in self.variants if v.threshold} - {*self.data.classes}:
            raise ValueError("a threshold names no class")
        if (self.inputs.resized or self.inputs.size) < self.inputs.size:
            raise ValueError("inputs.resized is less than inputs.size")
        return self

    @classmethod
    def open(cls, folder: Path) -> Self:
        if not (path := folder / MANIFEST).is_file():
            raise no_bundle_in(folder, "--format bundle")
        return cls.read(path)

    def intact_weights(self, folder: Path) -> list[Path]:
        paths = [folder / WEIGHTS.format(n) for n in range(len(self.variants))]
        for path, variant in zip(paths, self.variants, strict=True):
            if not path.is_file():
                raise InputError(f"{path} is missing. {COPY_AGAIN}")
            if sha256_of(path) != variant.sha256:
                raise InputError(f"{path} is damaged (its checksum has changed). {COPY_AGAIN}")
        return paths

    def find(self, variant: object) -> tuple[int, Any]:
        """The index of a stored variant, and any other value that it is to take.

        A stored one goes by its name or just the value in that, however the numbers are spelt.
        """
        if variant is None:
            return 0, None
        wanted = show(np.asarray(variant, dtype=object).tolist())  # Any sequence becomes a list.
        names = [known.name for known in self.variants]
        for index, name in enumerate(names):
            key = name.partition("=")[0]
            if terms(name) in (terms(wanted), terms(f"{key}=[{wanted}]")):
                return index, None
        if self.varies and not self.variants[0].threshold:  # It was chosen for one value.
            text = variant if isinstance(variant, str) else wanted
            with suppress(ValidationError):
                return 0, VALUE.validate_json(text.removeprefix(f"{self.varies}="))
            names.append(f"a number or a list for {self.varies}")
        raise InputError(
            f"the bundle has no variant {wanted!r}. Choose from: {', '.join(map(repr, names))}."
        )


def no_bundle_in(folder: Path, formats: str) -> InputError:
    """`formats` are those that would serve."""
    if (folder / EXPORT_MANIFEST).is_file():
        return InputError(
            f"{folder} holds a model in another library's format, and its {CARD} shows how "
            f"to load it. Give a folder that was exported with {formats}."
        )
    nearby = [*folder.glob(f"*/{MANIFEST}"), *folder.parent.glob(MANIFEST)]
    example = f", such as {nearby[0].parent}" if nearby else ""
    return InputError(
        f"{folder} holds no {MANIFEST}. Give a folder that `bench export` wrote{example}."
    )
