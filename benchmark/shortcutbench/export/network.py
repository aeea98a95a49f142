"""Rebuild the network that a bundle describes, without its trained weights, and run one."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, Literal, cast

import numpy as np
import torch
from numpy.typing import NDArray

from shortcutbench.data.inputs import Inputs
from shortcutbench.errors import InputError, explained
from shortcutbench.export.bundle import BackboneReference, Bundle
from shortcutbench.hashing import digest, digest_files
from shortcutbench.inputs.types import INPUT_TYPES
from shortcutbench.inputs.types.base import InputSpec
from shortcutbench.models.backbones.architecture import ArchitectureSource
from shortcutbench.models.backbones.files import MAIN_FILES, matching
from shortcutbench.models.backbones.hub import pinned_name
from shortcutbench.models.backbones.pretrained import PretrainedSource, locate_backbone
from shortcutbench.models.backbones.source import BackboneSource
from shortcutbench.models.classifier import Classifier
from shortcutbench.models.inference import infer
from shortcutbench.models.model import Model
from shortcutbench.plugins import registry
from shortcutbench.stage import OnProgress


def reference_to(source: BackboneSource) -> BackboneReference:
    if not isinstance(source, PretrainedSource):
        settings = cast(dict[str, Any], source.values())
        revision = digest(source.identity())
        return BackboneReference(name=source.name, revision=revision, architecture=settings)
    pinned = None
    if not (source.is_local or source.open_clip) and source.folder.parent.name == "snapshots":
        pinned = f"hf:{pinned_name(source.folder)}"
    name = str(source.folder) if source.is_local else source.name
    return BackboneReference(
        name=name, revision=source.identity(), hashes_every_file=True, pinned=pinned
    )


def find_same_backbone(
    reference: BackboneReference, start: Path, instead: str | Path | None, option: str
) -> BackboneSource:
    """The backbone as it was trained. `instead` is the user's copy, which `option` gives."""
    if reference.architecture:
        if instead:
            raise InputError(f"the backbone {reference.name} has no files. Remove {option}.")
        return ArchitectureSource(plugin("backbones", reference.architecture))
    remedy = f"Give a copy of the one that was trained on with {option}."
    revision, _, correction = reference.revision.partition("+")

    def is_same(source: PretrainedSource) -> bool:
        return source.revision == revision or (
            not reference.hashes_every_file
            and digest_files(matching(source.folder, MAIN_FILES)) == revision
        )

    try:
        if instead:
            source = locate_backbone(str(instead), Path())
        else:
            source = locate_backbone(reference.name, start)
            if not is_same(source) and reference.pinned:
                source = locate_backbone(reference.pinned, start)
    except InputError as error:
        cause = str(error).partition(". ")[0]  # Its remedy is for a sweep file.
        raise InputError(f"cannot find the backbone: {cause}. {remedy}") from error
    if not is_same(source):
        raise InputError(
            f"the backbone in {source.folder} has the revision {source.revision}, but the weights "
            f"belong to {revision}. {remedy}"
        )
    return replace(source, correction=correction)


def plugin_class(kind: registry.Kind, settings: Mapping[str, Any]) -> Any:
    name = str(settings.get("name"))
    if name not in registry.names(kind):
        raise InputError(
            f"this model needs the {registry.noun(kind)} {name!r}, which is not installed. Install "
            "its package, or give its file with --plugin (in Python, `plugins=`)."
        )
    return registry.load(kind, name)


def plugin(kind: registry.Kind, settings: Mapping[str, Any]) -> Any:
    """The plugin that a record's or a bundle's settings describe."""
    known = plugin_class(kind, settings)
    try:
        # A plugin's `values` may add facts about its files, which are no settings.
        return known.parse({k: v for k, v in settings.items() if k in known.model_fields})
    except InputError as error:
        raise InputError(
            f"the {registry.noun(kind)} {known.name!r} cannot be rebuilt from its stored "
            f"settings, which hold no paths: {error}"
        ) from error


def build_network(bundle: Bundle, model: Model) -> Classifier:
    method = bundle.method and plugin("methods", bundle.method)
    data = bundle.data
    # Building seeds torch, and the caller's random numbers are not ours to change.
    with torch.random.fork_rng(devices=[]):
        remedy = (
            "A tuning and a method's `adapt` must need nothing but their settings and the "
            "data's card."
        )
        with explained("cannot rebuild the network", remedy):
            adapt = method.resolve(data).adapt if method else None
            network = model.assemble(data, bundle.seed, bundle.precision, adapt=adapt, trains=False)
            return network.eval()


def run_network(
    network: Classifier,
    model: Model,
    spec: InputSpec,
    inputs: Inputs,
    part: Literal["logits", "features"],
    batch_size: int,
    on_progress: OnProgress = lambda *_: None,
) -> NDArray[np.float32]:
    """That part of its output, with a row for each input."""
    # Boosted trees on plain vectors have buffers, and no parameter.
    device = next(chain(network.parameters(), network.buffers()), torch.empty(0)).device
    input_type = INPUT_TYPES[model.modality]
    examples = input_type.examples(inputs, range(len(inputs)))

    def run(batch: torch.Tensor) -> torch.Tensor:
        return getattr(network(batch), part)

    order: list[int] = []
    outputs = []
    for rows, batch in input_type.batches(examples, batch_size, spec, model):
        outputs.append(infer(run, batch, network, device, batch_size))
        order += rows
        on_progress(len(order), len(inputs))
    return np.concatenate(outputs)[np.argsort(order)]
