"""Pretrained backbones. Their files are found, and identified by content, before any loads."""

import json
import operator
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

import torch

from shortcutbench.data.inputs import Modality
from shortcutbench.errors import InputError, explained, suggest
from shortcutbench.files import absolute, cache_folder, write_atomically
from shortcutbench.hashing import digest, remembered
from shortcutbench.models.backbones import peft_adapter
from shortcutbench.models.backbones.base import Backbone
from shortcutbench.models.backbones.files import (
    EXPORT_MANIFEST,
    PREPROCESSOR,
    PROCESSOR,
    VOCABULARIES,
    HashedFiles,
    SavedModel,
    has_image_processor,
    has_tokenizer,
    is_adapter,
    is_complete,
    matching,
    model_files,
    read_json,
)
from shortcutbench.models.backbones.hub import add_files, from_hub
from shortcutbench.models.backbones.open_clip_source import OpenClipSource, find_listed, find_saved
from shortcutbench.models.backbones.sentence_modules import MODULE_FILES, MODULES, modules_term
from shortcutbench.models.backbones.source import BackboneSource
from shortcutbench.models.backbones.text import BARE_TEXTS, NO_POOLER
from shortcutbench.plugins import registry

BF16_WEIGHTS = "bf16_weights"
LARGE_BYTES = 4 * 2**30
PROBE_VERSION = 3
"""Raise it whenever `find_correction` would answer otherwise, since its answers are cached."""

MAX_HUB_ID = 200
PREPROCESSING = [PREPROCESSOR, PROCESSOR, *VOCABULARIES]
CLASSIFIER = re.compile("For(Sequence|Image)Classification")


@dataclass(frozen=True)
class PretrainedSource(BackboneSource):
    name: str
    """As in the sweep file; for a local folder, just the folder's name."""
    folder: Path
    revision: str
    """A hash of the configuration and weights, so a copy elsewhere is the same backbone."""
    files: HashedFiles
    is_local: bool
    open_clip: OpenClipSource | None = None
    modality: Modality = "images"
    correction: str = ""
    """How it must be run, where a probe contradicts what its configuration and layers declare,
    or where the sweep asks for it. Its terms are joined by plus signs.

    Results that were computed without the correction have other keys, and still load without it.
    """
    base: Path | None = None
    """If `folder` holds only a peft adapter, the folder of the model that it changes."""

    @property
    def terms(self) -> list[str]:
        return [*filter(None, self.correction.split("+"))]

    @property
    def saved(self) -> SavedModel:
        preprocessing = _preprocessing_folder(self.folder, self.base)
        adapter = self.folder if self.base else None
        return SavedModel(
            self.name, self.modality, self.base or self.folder, preprocessing, adapter
        )

    @property
    def modalities(self) -> tuple[Modality, ...]:  # type: ignore[override]
        return (self.modality,)

    @property
    def is_timm(self) -> bool:
        return "pretrained_cfg" in self.config()

    def values(self) -> str:
        return self.name

    def identity(self) -> str:
        return f"{self.revision}+{self.correction}" if self.correction else self.revision

    @property
    def checkpoint_bytes(self) -> int:
        return sum(size for size, _ in self.files.stamps.values())

    @property
    def is_large(self) -> bool:
        return self.checkpoint_bytes > LARGE_BYTES

    @property
    def has_bf16_weights(self) -> bool:  # type: ignore[override]
        return BF16_WEIGHTS in self.terms

    def corrected(self, term: str) -> Self:
        return replace(self, correction="+".join(dict.fromkeys([*self.terms, term])))

    def without(self, *starts: str) -> Self:
        """Without the terms that begin with one of these."""
        return replace(self, correction="+".join(t for t in self.terms if not t.startswith(starts)))

    def load(self, shape: tuple[int, ...], seed: int) -> Backbone:
        backbone = self._load(shape)
        # Biases and scales are small, and normalisation needs them in float32.
        for parameter in backbone.parameters() if self.has_bf16_weights else ():
            parameter.data = parameter.data.to(
                torch.bfloat16 if parameter.ndim > 1 else torch.float32
            )
        return backbone

    def _load(self, shape: tuple[int, ...]) -> Backbone:
        with self.reading():
            if self.open_clip:
                from shortcutbench.models.backbones import from_open_clip

                return from_open_clip.load(self.open_clip, shape[-1])[0]
            if timm_config := self.config().get("pretrained_cfg"):
                from shortcutbench.models.backbones import from_timm

                return from_timm.load(self.folder, timm_config, shape[-1])
            from shortcutbench.models.backbones.from_transformers import loading

            for term in (term for term in self.terms if term.startswith(MODULES)):
                self._check_modules(term)
            dtype = torch.bfloat16 if self.has_bf16_weights else torch.float32
            return loading.load(self.saved, self.terms, dtype)

    def _check_modules(self, term: str) -> None:
        if term != modules_term(self.folder) and term != self._fetched_modules():
            raise InputError(
                f"modules.json and its modules in {self.folder} are not those with which "
                f"{self.name} was pooled. Restore them, or train again on them as they are now."
            )

    def _fetched_modules(self) -> str:
        """A model that is in the hub's cache may have been downloaded without them."""
        if not self.is_local:
            add_files(self.folder, MODULE_FILES)
        return modules_term(self.folder)

    def as_local(self) -> Self:
        """For a copy of its folder on a machine that may not reach the hub."""
        if self.modality == "texts" and not self.base:
            self._fetched_modules()
        return replace(self, is_local=True)

    def files_in(self, folder: Path) -> set[Path]:
        """What such a copy needs: its hashed files, and those that say how it is pooled."""
        hashed = (path for path in self.files.stamps if path.is_relative_to(folder))
        return {*hashed, *matching(folder, [*MODULE_FILES, EXPORT_MANIFEST])}

    def has_classification_head(self) -> bool:
        config = self.config()
        if self.is_timm:
            return bool(config.get("num_classes"))
        return bool(self.base) or any(map(CLASSIFIER.search, config.get("architectures") or ()))

    def for_its_head(self) -> Self:
        """Texts are tokenised as they are, and pooled for it. DINOv2 adds its patches' mean."""
        if self.modality == "texts":
            return self.without(MODULES, NO_POOLER).corrected(BARE_TEXTS)
        is_dinov2 = self.config().get("model_type", "").startswith("dinov2")
        return self.corrected("patch_mean") if is_dinov2 else self

    def find_correction(self) -> str:
        """A probe loads the model, so each revision's answer is cached."""
        is_text = self.modality == "texts"
        has_processor = has_image_processor(self.saved.preprocessing)
        if self.open_clip or self.is_timm or not (is_text or has_processor):
            return ""
        modules = self._fetched_modules() if is_text and not self.base else ""
        key = digest([self.revision, modules, PROBE_VERSION, version("transformers")])
        memo = cache_folder() / "probes" / key
        try:
            return read_json(memo)["correction"]
        except (InputError, KeyError, OSError):  # It is missing or damaged.
            from shortcutbench.models.backbones.from_transformers import loading

        with self.reading():
            correction = loading.find_correction(self.saved, self.is_large)
        with suppress(OSError):  # The cache only saves time.
            write_atomically(memo, json.dumps({"correction": correction}))
        return correction

    @contextmanager
    def reading(self) -> Iterator[None]:
        problem = f"cannot load {self.name} from {self.folder}"
        remedy = "Check that it is a whole timm, open_clip or transformers model."
        # Each library has its own errors for a damaged model.
        with explained(problem, remedy), self.files.unchanged():
            yield

    def config(self) -> dict[str, Any]:
        return {} if self.open_clip else read_json((self.base or self.folder) / "config.json")


def find_backbone(
    reference: str, relative_to: Path, call: Callable[[Callable[[], str]], str] = operator.call
) -> PretrainedSource:
    """The backbone as new trials run it. A sweep asks once for each, while it plans.

    `call` runs the probe, which loads weights.
    """
    source = locate_backbone(reference, relative_to)
    return replace(source, correction=call(source.find_correction))


def locate_backbone(reference: str, relative_to: Path) -> PretrainedSource:
    """Resolve `hf:ID`, `timm:NAME`, `open_clip:NAME/TAG` or a folder, downloading if need be."""
    library, _, name = reference.partition(":")
    if library == "open_clip":
        listed = find_listed(name)
        folder = listed.weights.parent
        return PretrainedSource(reference, folder, listed.revision, listed.files, False, listed)
    if library == "hf":
        # transformers may have cached the weights alone, without the means to prepare inputs.
        folder = from_hub(name, expected=PREPROCESSING)
    elif library == "timm":
        # Importing timm takes seconds, and a trial on cached features needs it for nothing else.
        memo = f"{digest([name, version('timm')])}.timm"
        padded = remembered(memo, MAX_HUB_ID, lambda: _timm_repository(name).ljust(MAX_HUB_ID))
        folder = from_hub(padded.rstrip(), expected=["config.json"])
    else:
        folder = absolute(reference, relative_to)
        if not folder.is_dir():
            raise InputError(
                f"found {reference!r}, but there is no folder {folder}. "
                "Write hf:ID, timm:NAME, open_clip:NAME/TAG, the path of a saved model, or one of: "
                f"{', '.join(registry.names('backbones'))}."
            )
        reference = folder.name
        if saved := find_saved(folder):
            return PretrainedSource(reference, folder, saved.revision, saved.files, True, saved)
    is_local = library not in ("hf", "timm")
    base = _base_of(folder) if is_adapter(folder) else None
    if not is_complete(base or folder):
        raise InputError(
            f"{base or folder} needs a config.json and weights in model.safetensors. Save the "
            "model with transformers' save_pretrained, or with timm's or open_clip's save_for_hf."
        )
    files = HashedFiles.of(partial(_files_in, *filter(None, (folder, base))))
    inputs = _preprocessing_folder(folder, base)
    reads_texts = has_tokenizer(inputs) and not has_image_processor(inputs)
    modality: Modality = "texts" if reads_texts else "images"
    return PretrainedSource(
        reference, folder, files.digest, files, is_local, modality=modality, base=base
    )


def _base_of(adapter: Path) -> Path:
    base = peft_adapter.find_base(adapter)
    if isinstance(base, Path):
        return base
    try:
        return from_hub(base, expected=PREPROCESSING)
    except InputError as error:
        raise InputError(f"{adapter} is an adapter, which needs its model: {error}") from error


def _files_in(*folders: Path) -> list[Path]:
    return [path for folder in folders for path in model_files(folder)]


def _preprocessing_folder(folder: Path, base: Path | None) -> Path:
    return folder if not base or has_tokenizer(folder) or has_image_processor(folder) else base


def _timm_repository(name: str) -> str:
    import timm

    known = timm.list_pretrained()
    if name not in {*known, *(tagged.partition(".")[0] for tagged in known)}:
        raise InputError(f"timm has no pretrained model {name!r}. {suggest(name, known)}")
    repository = timm.models.get_pretrained_cfg(name).hf_hub_id
    if not repository:
        raise InputError(f"timm keeps {name!r} outside the hub. Give the folder of a saved copy.")
    return repository
