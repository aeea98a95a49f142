"""A transformers folder, which the Auto classes and `pipeline` load."""

import json
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import torch
from PIL import Image

from shortcutbench.export import loaders
from shortcutbench.export.bundle import CARD
from shortcutbench.export.formats import layers
from shortcutbench.export.formats.auto_classifier import check_classifier, classifier_with_head
from shortcutbench.export.formats.base import TrainedModel
from shortcutbench.export.formats.standalone import StandaloneFormat, described_by, pinned
from shortcutbench.export.manifest import ExportManifest
from shortcutbench.models.backbones.files import PREPROCESSOR
from shortcutbench.models.backbones.from_transformers.kernels import no_kernel_downloads


class AutoClassFormat(StandaloneFormat):
    """One that is loaded through transformers' Auto classes."""

    def own_pixels(self, folder: Path, images: list[Image.Image]) -> Any:
        return _image_processor(folder)(images, return_tensors="np")["pixel_values"]

    def loading(self) -> AbstractContextManager[None]:
        return no_kernel_downloads()


class TransformersFormat(AutoClassFormat):
    name = "transformers"
    loader = loaders.transformers_model

    def check(self, model: TrainedModel) -> None:
        check_classifier(model)
        layers.check_mergeable(model)

    def write(self, model: TrainedModel, folder: Path) -> dict[str, Any]:
        network = model.backbone.network
        layers.merge_lora(network)
        if getattr(model.backbone, "any_size", None):
            resize_positions(network, model.bundle.inputs.size)
        classifier = classifier_with_head(model)
        classifier.base_model.load_state_dict(network.state_dict(), strict=False, assign=True)
        classifier.save_pretrained(folder)
        return write_image_processor(model, folder)

    @no_kernel_downloads()
    def save_for_mlflow(self, folder: Path, **arguments: Any) -> None:
        save_pipeline(auto_class(folder).from_pretrained(folder), folder, arguments)


def auto_class(folder: Path) -> Any:
    import transformers

    if ExportManifest.open(folder).input == "texts":
        return transformers.AutoModelForSequenceClassification
    return transformers.AutoModelForImageClassification


def write_image_processor(model: TrainedModel, folder: Path) -> dict[str, Any]:
    """One processor serves every family, since a family's own may lack a step, such as the crop."""
    if model.bundle.data.modality != "images":
        return {}
    spec, statistics = model.bundle.inputs, layers.normalization(model)
    sides = ["shortest_edge"] if spec.keep_aspect else ["height", "width"]
    config = {
        "image_processor_type": "BitImageProcessor",
        "size": dict.fromkeys(sides, spec.resized),
        "resample": Image.Resampling[spec.interpolation.upper()],
        "crop_size": {"height": spec.size, "width": spec.size},
        "image_mean": statistics["mean"],
        "image_std": statistics["std"],
    }
    (folder / PREPROCESSOR).write_text(json.dumps(config, indent=1) + "\n", encoding="utf-8")
    return statistics


def _image_processor(folder: Path) -> Any:
    from transformers import AutoImageProcessor

    # Training resized with Pillow. The default, torchvision, rounds some pixels the other way.
    return AutoImageProcessor.from_pretrained(folder, backend="pil")


def save_pipeline(classifier: Any, folder: Path, arguments: dict[str, Any]) -> None:
    """Save it in MLflow's flavour, with the tokenizer or image processor of the export."""
    import mlflow.transformers
    import transformers
    from huggingface_hub import ModelCard
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, Schema

    manifest = ExportManifest.open(folder)
    # MLflow looks up this name on the hub, unless it is a path.
    classifier.name_or_path = str(folder)
    columns, outputs = [ColSpec("string")], None
    if manifest.input == "texts":
        task, options = "text-classification", {"truncation": True}
        parts = {"tokenizer": transformers.AutoTokenizer.from_pretrained(folder)}
        outputs = Schema([ColSpec("string", "label"), ColSpec("double", "score")])
        if manifest.preprocessing["columns"][1:]:
            columns = [ColSpec("string", "text"), ColSpec("string", "text_pair")]
    else:
        task, options = "image-classification", {}
        parts = {"image_processor": _image_processor(folder)}
    mlflow.transformers.save_model(
        transformers.pipeline(task, classifier, device="cpu", **parts),
        model_card=ModelCard("---\n{}\n---\n" + (folder / CARD).read_text(encoding="utf-8")),
        model_config=options,
        signature=ModelSignature(Schema([*columns]), outputs),
        pip_requirements=pinned("transformers", "torch", "torchvision", "accelerate"),
        metadata=described_by(folder),
        **arguments,
    )


def resize_positions(network: Any, size: int) -> None:
    """Store the position embeddings that training interpolated, so that no caller has to ask."""
    embeddings, config = getattr(network, "embeddings", None), network.config
    if getattr(embeddings, "position_embeddings", None) is None or config.image_size == size:
        return
    assert embeddings is not None
    tokens = network.embeddings(torch.zeros(1, 3, size, size), interpolate_pos_encoding=True)
    positions = embeddings.interpolate_pos_encoding(tokens, size, size)
    embeddings.position_embeddings = torch.nn.Parameter(positions.contiguous())
    config.image_size = size
