"""Find an open_clip model's files, and the architecture that its weights were trained in."""

from dataclasses import dataclass
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import Any

from shortcutbench.errors import InputError, explained, suggest
from shortcutbench.hashing import digest
from shortcutbench.models.backbones.files import HashedFiles, matching

CONFIG = "open_clip_config.json"
WEIGHTS = ("open_clip_model.safetensors", "open_clip_pytorch_model.bin")
"""In open_clip's order of preference."""
TOKENIZER_FILES = ("*token*.json", "*.model", "vocab.*", "merges.txt")


@dataclass(frozen=True)
class OpenClipSource:
    weights: Path
    revision: str
    files: HashedFiles
    listed_as: str | None = None
    tag: str | None = None
    """Of a listed model. A folder holds its own configuration."""

    @property
    def architecture(self) -> str:
        """What open_clip's factories take as the model's name."""
        return self.listed_as or f"local-dir:{self.weights.parent}"

    @property
    def listing(self) -> dict[str, Any]:
        """What open_clip records of the tag, such as its activation, mean and std."""
        import open_clip

        return open_clip.get_pretrained_cfg(self.architecture, self.tag) if self.tag else {}


def find_saved(folder: Path) -> OpenClipSource | None:
    """The open_clip model in a folder, or nothing if the folder has no open_clip configuration."""
    if not (folder / CONFIG).is_file():
        return None
    weights = _weights(folder)
    if not weights.is_file():
        raise InputError(
            f"{folder} has an {CONFIG}, but no weights in {WEIGHTS[0]}. "
            "Save the model with open_clip's save_for_hf."
        )
    files = HashedFiles.of(partial(_saved_files, folder))
    return OpenClipSource(weights, files.digest, files)


def _weights(folder: Path) -> Path:
    paths = [folder / name for name in WEIGHTS]
    return next(filter(Path.is_file, paths), paths[0])


def _saved_files(folder: Path) -> list[Path]:
    return [folder / CONFIG, _weights(folder), *matching(folder, TOKENIZER_FILES)]


def find_listed(name: str) -> OpenClipSource:
    """Resolve NAME/TAG, downloading what the hub's cache lacks."""
    import open_clip

    architecture, _, tag = name.partition("/")
    tags = open_clip.list_pretrained_tags_by_model(architecture)
    config = open_clip.get_model_config(architecture) if tags else None
    if not config or "vision_cfg" not in config:
        known = {listed for listed, _ in open_clip.list_pretrained()} - {architecture}
        close = get_close_matches(architecture, known, n=1)
        hint = f"Did you mean {close[0]!r}? " if close else ""
        raise InputError(
            f"open_clip has no pretrained image model {architecture!r}. {hint}"
            "Write open_clip:NAME/TAG, as in open_clip:ViT-L-14-336/openai."
        )
    listing = open_clip.get_pretrained_cfg(architecture, tag)
    if not listing:
        raise InputError(
            f"open_clip has no weights {tag!r} for {architecture}. {suggest(tag, tags)}"
        )
    weights = _download(name, listing)
    # A name with and without -quickgelu is one model, since the tag decides the activation.
    config["quick_gelu"] = any(part.get("quick_gelu") for part in (config, listing))
    files = HashedFiles.of(partial(list, [weights]))
    revision = digest([files.digest, config, listing["mean"], listing["std"]])
    return OpenClipSource(weights, revision, files, architecture, tag)


def _download(name: str, listing: dict[str, Any]) -> Path:
    """The cached copy wins: sweeps then work offline, and new uploads do not change their keys."""
    import open_clip
    from huggingface_hub import try_to_load_from_cache

    repository, _, file = listing["hf_hub"].rpartition("/")
    candidates = (str(Path(file).with_suffix(".safetensors")), file) if file else WEIGHTS
    for candidate in candidates if repository else ():
        if isinstance(cached := try_to_load_from_cache(repository, candidate), str):
            return Path(cached)
    remedy = "Check your network and your token, or give the folder of a saved model."
    # The hub's errors and its HTTP client's share no base but `Exception`.
    with explained(f"cannot get {name!r} from {repository or listing['url']}", remedy):
        return Path(open_clip.download_pretrained(listing))
