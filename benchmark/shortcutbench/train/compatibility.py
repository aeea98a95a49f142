"""Combinations that cannot work, refused from what their parts declare."""

import torch

from shortcutbench.data.splits import DataCard
from shortcutbench.errors import SettingError, error_prefix
from shortcutbench.models.classifier import Classifier
from shortcutbench.models.model import Model
from shortcutbench.models.tunings.base import Tuning
from shortcutbench.train.method import Method
from shortcutbench.train.recipe import Recipe
from shortcutbench.train.sources.base import GroupSource

BACKBONE_HINTS = {
    "images": "",
    "texts": " (a text model has its tokenizer beside it)",
    "vectors": ", such as mlp or identity",
}


def caches_features(tuning: Tuning, recipe: Recipe) -> bool:
    return not (tuning.changes_encoder or recipe.augment)


def check_combination(method: Method, tuning: Tuning, recipe: Recipe) -> None:
    if method.needs_pixels and caches_features(tuning, recipe):
        raise SettingError(
            "method",
            f"{method.name} works on pixels, but the tuning {tuning.name} trains on cached "
            "features. Choose a tuning such as visual_prompt or full, or set train.augment.",
        )
    if method.needs_trained_features and not tuning.trains_features:
        raise SettingError(
            "method",
            f"{method.name} shapes the features, which the tuning {tuning.name} leaves fixed. "
            "Choose a tuning such as feature_adapter, visual_prompt or full.",
        )
    if method.needs_frozen_encoder and (tuning.changes_encoder or tuning.trains_projection):
        remedy = "feature_adapter" if method.needs_trained_features else "head"
        raise SettingError(
            "method",
            f"{method.name} works on the pretrained features, which the tuning {tuning.name} "
            f"changes. Choose a tuning such as {remedy}.",
        )
    if method.needs_head == "text" and not tuning.classifies_by_text:
        raise SettingError(
            "method",
            f"{method.name} compares images with texts, but the tuning {tuning.name} has a linear "
            "head. Choose a tuning such as feature_adapter or projection.",
        )


def check_model(method: Method, model: Model, data: DataCard) -> None:
    """What can be told once the backbone is found and the data is read. No weights load."""
    tuning, backbone = model.tuning, model.backbone
    for path, name, modalities in (
        ("model.backbone", backbone.name, backbone.modalities),
        ("model.tuning", tuning.name, [tuning.modality] if tuning.modality else []),
        ("method", method.name, ["images"] if method.needs_pixels else []),
    ):
        if modalities and data.modality not in modalities:
            hint = BACKBONE_HINTS[data.modality] if path == "model.backbone" else ""
            raise SettingError(
                path,
                f"{name} is for {' and '.join(modalities)}, but the dataset holds {data.modality}. "
                f"Choose one for {data.modality}{hint}.",
            )
    for path, name, needs_text_tower in (
        ("model.tuning", tuning.name, tuning.needs_text_tower),
        ("method", method.name, method.needs_text_tower or method.needs_head == "text"),
    ):
        if needs_text_tower and not backbone.has_text_tower:
            raise SettingError(
                path,
                f"{name} needs a text tower, which {backbone.name} lacks. "
                "Choose a backbone such as open_clip:RN50/openai.",
            )
    if method.needs_head == "linear" and tuning.classifies_by_text and backbone.has_text_tower:
        raise SettingError(
            "method",
            f"{method.name} sets the head itself, but the tuning {tuning.name} has the classes' "
            "texts in its place. Choose a tuning such as head.",
        )
    if method.needs_head == "pretrained" and not model.head:
        raise SettingError(
            "method", f"{method.name} needs the checkpoint's own head. Set model.head: pretrained."
        )
    with error_prefix("model.tuning"):
        tuning.check(data)


def check_known_attributes(method: Method, recipe: Recipe, data: DataCard) -> None:
    unknown = data.unknown.get("train")
    reads = method.needs_groups and not isinstance(method, GroupSource)
    if unknown and (reads or recipe.needs_groups):
        reader = f"{method.name}'s sampler, {recipe.sampler.name},"
        reader = method.name if reads else "train.group_margin" if recipe.group_margin else reader
        raise SettingError(
            "method",
            f"{reader} needs every training example's group, but the attribute of {unknown:,} is "
            "unknown. Add `groups: predicted` to learn it from the others, or `groups: xrm` to "
            "do without it.",
        )
    if method.trains_on_validation and not data.known_share("val"):
        raise SettingError(
            "method",
            f"{method.name} trains on validation groups, but no attribute there is known. Add "
            "`groups: predicted` to learn them from train, or `groups: xrm` to do without them.",
        )


def check_batch_size(method: Method, recipe: Recipe, data: DataCard) -> None:
    groups = len(data.train_groups)
    environments = sum(map(bool, data.environments.values())) or len(data.training_attributes)
    if recipe.sampler.name == "every_group" and recipe.batch_size < groups:
        problem = (
            f"batches hold each of {groups} groups. Raise it, or set train.sampler to n_groups "
            "or balanced."
        )
    elif recipe.sampler.name == "every_environment" and recipe.batch_size < environments:
        problem = f"batches hold each of {environments} environments. Raise it."
    elif recipe.sampler.name == "n_groups" and recipe.batch_size < min(recipe.sampler.n, groups):
        problem = f"batches hold {recipe.sampler.n} groups. Raise it, or lower train.sampler.n."
    elif recipe.batch_size < method.smallest_batch():
        problem = f"settings need batches of {method.smallest_batch()}. Raise it."
    else:
        return
    raise SettingError(
        "train.batch_size", f"found {recipe.batch_size}, but {method.name}'s {problem}"
    )


def check_group_count(method: Method, recipe: Recipe, data: DataCard) -> None:
    sampler, limit = recipe.sampler, method.max_groups_per_step
    groups = len(data.train_groups)
    if sampler.name != "every_group":
        groups = min(groups, recipe.batch_size)
    if sampler.name == "n_groups":
        groups = min(groups, sampler.n)
    if limit and groups > limit:
        raise SettingError(
            "train.sampler",
            f"a batch can hold {groups:,} groups, and {method.name}'s limit is {limit:,}. Set it "
            "to {name: n_groups, n: 8}, or merge groups.",
        )


def check_batch_norm(network: Classifier, model: Model, recipe: Recipe) -> None:
    """One example is enough only where its image still has several positions. Spoils `network`."""
    if recipe.batch_size > 1 or not network.batch_norms:
        return
    try:
        if set(network.batch_norms) & set(network.encoder.modules()):
            network(torch.zeros(1, *model.input_shape))
        else:
            network.neck(torch.zeros(1, network.width))
    except ValueError as error:
        raise SettingError(
            "train.batch_size", "found 1, but batch norm cannot train on one example. Raise it."
        ) from error
