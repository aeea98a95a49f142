"""A peft adapter with its head. It names the pretrained backbone, and does not hold it."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from shortcutbench.errors import InputError
from shortcutbench.export import loaders
from shortcutbench.export.formats import layers
from shortcutbench.export.formats.auto_classifier import (
    check_classifier,
    classifier_with_head,
    head_layers,
)
from shortcutbench.export.formats.base import TrainedModel, UnsupportedModelError
from shortcutbench.export.formats.transformers import (
    AutoClassFormat,
    auto_class,
    resize_positions,
    save_pipeline,
    write_image_processor,
)
from shortcutbench.export.manifest import ExportManifest
from shortcutbench.models.backbones.from_transformers.kernels import no_kernel_downloads
from shortcutbench.models.backbones.pretrained import locate_backbone
from shortcutbench.models.tunings.virtual_tokens import WithVirtualTokens


class PeftFormat(AutoClassFormat):
    name = "peft"
    loader = loaders.peft_model

    def check(self, model: TrainedModel) -> None:
        check_classifier(model)
        if getattr(model.source, "base", None):
            raise UnsupportedModelError("its backbone is an adapter, which another cannot name")
        if _config_of(model).peft_type == "PROMPT_TUNING" and not model.backbone.is_decoder:
            raise UnsupportedModelError(
                "its head reads the text's first token, and peft's would read the prompt's"
            )

    def write(self, model: TrainedModel, folder: Path) -> dict[str, Any]:
        from peft import get_peft_model

        classifier, network = classifier_with_head(model), model.backbone.network
        base, prefix = classifier.base_model, f"{classifier.base_model_prefix}."
        # peft cannot save a layer inside one that it saves anyway, such as `classifier`.
        head = [
            name if name.startswith(prefix) else name.partition(".")[0]
            for name in head_layers(model, classifier)
        ]
        config = replace(
            _config_of(model),
            task_type="SEQ_CLS" if model.bundle.data.modality == "texts" else None,
            modules_to_save=sorted(set(head)),
            base_model_name_or_path=None,
        )
        if not config.is_prompt_learning:
            config.target_modules = {prefix + name for name in layers.lora_layers(network)}
        adapted = get_peft_model(classifier, config)
        base.load_state_dict(network.state_dict(), strict=False)
        if isinstance(encoder := model.network.encoder, WithVirtualTokens):
            adapted.prompt_encoder.load_state_dict(encoder.virtual.state_dict())
        config, reference = adapted.active_peft_config, model.bundle.backbone
        if reference.pinned:
            repository, _, config.revision = reference.pinned.removeprefix("hf:").partition("@")
        config.base_model_name_or_path = repository if reference.pinned else reference.name
        # Left to decide on the embeddings, peft would ask the hub.
        adapted.save_pretrained(folder, save_embedding_layers=False)
        size = model.bundle.inputs.size
        is_resized = getattr(network.config, "image_size", size) != size
        arguments = getattr(model.backbone, "any_size", {}) if is_resized else {}
        return write_image_processor(model, folder) | {"model_arguments": arguments}

    def local_paths(self, model: TrainedModel) -> list[Path]:
        return [model.source.folder]

    @no_kernel_downloads()
    def save_for_mlflow(self, folder: Path, **arguments: Any) -> None:
        """Merged, because MLflow would load an adapter's backbone without our classes."""
        from peft import PeftConfig, PeftModel

        config, manifest = PeftConfig.from_pretrained(str(folder)), ExportManifest.open(folder)
        if config.is_prompt_learning:
            raise InputError("MLflow's flavour cannot hold virtual tokens. Use --format onnx.")
        name = config.base_model_name_or_path
        source = locate_backbone(
            f"hf:{name}@{config.revision}" if config.revision else name, folder
        )
        base = auto_class(folder).from_pretrained(
            source.folder,
            id2label=dict(enumerate(manifest.classes)),
            ignore_mismatched_sizes=True,
            dtype=torch.float32,
        )
        merged = PeftModel.from_pretrained(base, str(folder), torch_device="cpu").merge_and_unload()
        if manifest.preprocessing["model_arguments"]:
            resize_positions(merged.base_model, manifest.preprocessing["size"])
        save_pipeline(merged, folder, arguments)


def _config_of(model: TrainedModel) -> Any:
    if isinstance(encoder := model.network.encoder, WithVirtualTokens):
        return encoder._peft.active_peft_config
    if not layers.lora_layers(model.backbone.network):
        raise UnsupportedModelError(f"peft has no adapter for {model.bundle.tuning['name']} tuning")
    layers.check_mergeable(model)
    return model.backbone.network.peft_config["default"]
