"""The plugins, data and backbone that a recorded trial ran with, found again."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from shortcutbench.data.dataset import Dataset
from shortcutbench.data.loading import load_data
from shortcutbench.data.splits import Data
from shortcutbench.errors import InputError, suggest
from shortcutbench.export.bundle import BackboneReference
from shortcutbench.export.network import find_same_backbone, plugin, plugin_class
from shortcutbench.files import absolute
from shortcutbench.models.backbones.source import BackboneSource
from shortcutbench.plugins import registry
from shortcutbench.records.formats import TrialInfo

BACKBONE = "model.backbone"


@dataclass(frozen=True)
class Origin:
    dataset: Dataset
    data: Data
    backbone: BackboneSource

    @classmethod
    def find(cls, info: TrialInfo, new_paths: Mapping[str, str | Path]) -> Self:
        """`new_paths` say where things have moved to, by keys such as dataset.root."""
        paths = plugin_class("datasets", info.config.dataset_block).path_keys()
        moved = _moved(new_paths, {BACKBONE, *(f"dataset.{key}" for key in paths)})
        reference = BackboneReference(
            name=info.locations.get(BACKBONE, info.config.backbone),
            revision=info.identity.revision,
            architecture=info.config.architecture_block,
        )
        option = f"--set {BACKBONE}=FOLDER"
        backbone = find_same_backbone(reference, Path(), moved.pop(BACKBONE, None), option)
        dataset = recorded_dataset(info, moved)
        return cls(dataset, _same_data(dataset, info), backbone)


def recorded_dataset(info: TrialInfo, moved: Mapping[str, str]) -> Dataset:
    # A record leaves out the settings that were None, which a dataset might otherwise fill in.
    fields = plugin_class("datasets", info.config.dataset_block).model_fields
    unset = {key: None for key, field in fields.items() if field.default is None}
    return plugin(
        "datasets", unset | info.config.dataset_block | _dataset_paths({**info.locations, **moved})
    )


def use_recorded_plugins(infos: Sequence[TrialInfo], given: Sequence[Path]) -> None:
    """Only files that the user names are run: a folder of records may be anyone's."""
    registry.use_only(given)
    for info in infos:
        config = info.config
        needed: dict[registry.Kind, Any] = {
            "datasets": config.dataset_block,
            "tunings": config.tuning_block,
            "methods": config.method_block,
        }
        if backbone := config.architecture_block:
            needed["backbones"] = backbone
        files = [path for key, path in info.locations.items() if key.startswith("plugins.")]
        for kind, settings in needed.items():
            if files and settings["name"] not in registry.names(kind):
                raise InputError(
                    f"the {registry.noun(kind)} {settings['name']!r} comes from a plugin file. "
                    f"Add {' '.join(f'--plugin {file}' for file in files)}"
                )


def _moved(new_paths: Mapping[str, str | Path], known: set[str]) -> dict[str, str]:
    moved = {}
    for key, path in zip(new_paths, map(str, new_paths.values()), strict=True):
        if ".".join(key.split(".")[:2]) not in known:
            raise InputError(f"--set: {key!r} is not a path of this trial. {suggest(key, known)}")
        if not path:
            raise InputError(f"--set: {key} has no value. Write {key}=PATH.")
        moved[key] = path if key == BACKBONE or path.startswith("hf:") else str(absolute(path))
    return moved


def _dataset_paths(locations: Mapping[str, str]) -> dict[str, Any]:
    paths: dict[str, Any] = {}
    for key, path in locations.items():
        match key.split(".", 2):
            case ["dataset", setting]:
                paths[setting] = path
            case ["dataset", setting, split]:
                paths.setdefault(setting, {})[split] = path
    return paths


def _same_data(dataset: Dataset, info: TrialInfo) -> Data:
    keys = " or ".join(f"--set dataset.{key}=PATH" for key in sorted(dataset.path_keys()))
    need = "An export is checked on the data that it was trained with"
    need += f": if that has moved, give {keys}." if keys else "."
    try:
        data = load_data(dataset)
    except InputError as error:
        raise InputError(f"cannot read {dataset.name}: {error} {need}") from error
    if data.card.fingerprint != info.fingerprint:
        raise InputError(
            f"{dataset.name} has changed since the trial ran. {need} Otherwise run the sweep again."
        )
    return data
