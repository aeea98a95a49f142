"""Pretrained backbones. Their files are found, and identified by content, before any loads."""

import json
import logging
import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

import torch

from shortcutbench.data.inputs import Modality
from shortcutbench.errors import InputError, suggest, summarize
from shortcutbench.files import absolute, cache_folder, write_atomically
from shortcutbench.hashing import digest, remembered
from shortcutbench.models.backbones.base import Backbone
from shortcutbench.models.backbones.files import (
    EXTRA_FILES,
    MAIN_FILES,
    OTHER_VOCABULARIES,
    PREPROCESSOR,
    PROCESSOR,
    VOCABULARIES,
    HashedFiles,
    has_image_processor,
    matching,
    model_files,
    read_json,
)
from shortcutbench.models.backbones.open_clip_source import OpenClipSource, find_listed, find_saved
from shortcutbench.models.backbones.source import BackboneSource
from shortcutbench.plugins import registry

BF16_WEIGHTS, BARE_TEXTS = "bf16_weights", "bare_texts"
LARGE_BYTES = 4 * 2**30
PROBE_VERSION = 2
"""Raise it whenever `find_correction` would answer otherwise, since its answers are cached."""

MAX_HUB_ID = 200

logger = logging.getLogger(__name__)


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
    def is_large(self) -> bool:
        return sum(path.stat().st_size for path in self.files.stamps) > LARGE_BYTES

    @property
    def has_bf16_weights(self) -> bool:  # type: ignore[override]
        return BF16_WEIGHTS in self.correction.split("+")

    def corrected(self, term: str) -> Self:
        terms = dict.fromkeys([*self.correction.split("+"), term])
        return replace(self, correction="+".join(filter(None, terms)))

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

            terms = [
                term
                for term in self.correction.split("+")
                if term not in ("", BF16_WEIGHTS, BARE_TEXTS)
            ]
            dtype = torch.bfloat16 if self.has_bf16_weights else torch.float32
            return loading.load(self.name, self.folder, self.modality, terms, dtype)

    def has_classification_head(self) -> bool:
        config = self.config()
        if self.is_timm:
            return bool(config.get("num_classes"))
        return any("Classification" in name for name in config.get("architectures") or ())

    def for_its_head(self) -> Self:
        """A text is then tokenised as it is, and DINOv2 also reads the mean of its patches."""
        if self.modality == "texts":
            return self.corrected(BARE_TEXTS)
        is_dinov2 = self.config().get("model_type", "").startswith("dinov2")
        return self.corrected("patch_mean") if is_dinov2 else self

    def find_correction(self) -> str:
        """A probe loads the model, so each revision's answer is cached."""
        is_transformers = not (self.open_clip or self.is_timm)
        if not (is_transformers and (self.modality == "texts" or has_image_processor(self.folder))):
            return ""
        key = digest([self.revision, PROBE_VERSION, version("transformers")])
        memo = cache_folder() / "probes" / key
        try:
            return read_json(memo)["correction"]
        except (InputError, KeyError, OSError):  # It is missing or damaged.
            from shortcutbench.models.backbones.from_transformers import loading

        with self.reading():
            correction = loading.find_correction(
                self.name, self.folder, self.modality, self.is_large
            )
        with suppress(OSError):  # The cache only saves time.
            write_atomically(memo, json.dumps({"correction": correction}))
        return correction

    @contextmanager
    def reading(self) -> Iterator[None]:
        try:
            with self.files.unchanged():
                yield
        except InputError:
            raise
        except Exception as error:  # Each library has its own errors for a damaged model.
            raise InputError(
                f"cannot load {self.name} from {self.folder} ({summarize(error)}). "
                "Check that it is a whole timm, open_clip or transformers model."
            ) from error

    def config(self) -> dict[str, Any]:
        return {} if self.open_clip else read_json(self.folder / "config.json")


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
        folder = _from_hub(name, expected=[PREPROCESSOR, PROCESSOR, *VOCABULARIES])
    elif library == "timm":
        # Importing timm takes seconds, and a trial on cached features needs it for nothing else.
        memo = f"{digest([name, version('timm')])}.timm"
        padded = remembered(memo, MAX_HUB_ID, lambda: _timm_repository(name).ljust(MAX_HUB_ID))
        folder = _from_hub(padded.rstrip(), expected=["config.json"])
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
    if not _is_complete(folder):
        raise InputError(
            f"{folder} needs a config.json and weights in model.safetensors. Save the model "
            "with transformers' save_pretrained, or with timm's or open_clip's save_for_hf."
        )
    files = HashedFiles.of(partial(model_files, folder))
    has_tokenizer = matching(folder, VOCABULARIES + OTHER_VOCABULARIES)
    modality: Modality = "texts" if has_tokenizer and not has_image_processor(folder) else "images"
    is_local = library not in ("hf", "timm")
    return PretrainedSource(reference, folder, files.digest, files, is_local, modality=modality)


def _is_complete(folder: Path) -> bool:
    return (folder / "config.json").is_file() and any(folder.glob("model*.safetensors"))


def _from_hub(name: str, expected: list[str]) -> Path:
    """The cached copy wins: sweeps then work offline, and new uploads do not change their keys."""
    from huggingface_hub import snapshot_download

    repository, _, revision = name.partition("@")

    def snapshot(cached: bool) -> Path:
        return Path(
            snapshot_download(
                repository,
                revision=revision or None,
                allow_patterns=MAIN_FILES + ([] if cached else EXTRA_FILES + OTHER_VOCABULARIES),
                local_files_only=cached,
            )
        )

    try:
        if _is_complete(folder := snapshot(cached=True)) and matching(folder, expected):
            return folder
    except (OSError, ValueError):
        logger.info("downloading %s", name)
    try:
        return snapshot(cached=False)
    except Exception as error:  # The hub's errors and its HTTP client's share no other base.
        raise InputError(
            f"cannot get {name!r} from the Hugging Face hub ({summarize(error)}). Check the name, "
            "your network and your token, or give the folder of a saved model."
        ) from error


def _timm_repository(name: str) -> str:
    import timm

    known = timm.list_pretrained()
    if name not in {*known, *(tagged.partition(".")[0] for tagged in known)}:
        raise InputError(f"timm has no pretrained model {name!r}. {suggest(name, known)}")
    repository = timm.models.get_pretrained_cfg(name).hf_hub_id
    if not repository:
        raise InputError(f"timm keeps {name!r} outside the hub. Give the folder of a saved copy.")
    return repository
