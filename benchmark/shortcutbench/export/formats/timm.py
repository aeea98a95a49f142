"""A timm checkpoint, in the layout of timm's models on the hub."""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from shortcutbench.export import loaders
from shortcutbench.export.formats import layers
from shortcutbench.export.formats.base import TrainedModel, UnsupportedModelError
from shortcutbench.export.formats.standalone import (
    StandaloneFormat,
    companions,
    described_by,
    pinned,
)
from shortcutbench.export.manifest import ExportManifest


class TimmFormat(StandaloneFormat):
    name = "timm"
    loader = loaders.timm_model

    def check(self, model: TrainedModel) -> None:
        layers.check_library(model, "timm")
        if model.source.architecture:
            raise UnsupportedModelError(f"its backbone {model.source.name} is built by a plugin")
        layers.check_linear_head(model)
        layers.check_mergeable(model)

    def write(self, model: TrainedModel, folder: Path) -> dict[str, Any]:
        import timm

        spec, classes = model.bundle.inputs, list(model.bundle.data.classes)
        config = model.source.config()
        arguments = config.get("model_args", {}) | {"num_classes": len(classes)}
        if config["pretrained_cfg"].get("fixed_input_size"):
            arguments["img_size"] = spec.size
        classifier = timm.create_model(f"local-dir:{model.source.folder}", **arguments)
        layers.merge_lora(model.backbone.network)
        state = model.backbone.network.state_dict()
        # Distilled models average two heads, and some models' head is a 1x1 convolution.
        weight, bias = layers.head_weights(model)
        for name, tensor in classifier.state_dict().items():
            if name not in state:
                state[name] = (bias if name.endswith("bias") else weight).view_as(tensor)
        classifier.load_state_dict(state)
        statistics = layers.normalization(model)
        timm.models.save_for_hf(
            classifier,
            folder,
            model_config={"label_names": classes},
            model_args=arguments,
            safe_serialization=True,
            data_config={
                "input_size": (3, spec.size, spec.size),
                "interpolation": spec.interpolation,
                "crop_mode": "center" if spec.keep_aspect else "squash",
                "crop_pct": _crop_share(spec.size, spec.resized or spec.size),
                **statistics,
            },
        )
        return statistics

    def own_pixels(self, folder: Path, images: list[Image.Image]) -> Any:
        from timm.data import create_transform, resolve_data_config

        config = json.loads((folder / "config.json").read_bytes())["pretrained_cfg"]
        transform = create_transform(**resolve_data_config(pretrained_cfg=config))
        return np.stack([transform(image) for image in images])

    def save_for_mlflow(self, folder: Path, **arguments: Any) -> None:
        """MLflow has no flavour for timm. PyTorch's holds a traced graph, and no pickle."""
        import mlflow.pytorch
        import timm
        from mlflow.models import ModelSignature
        from mlflow.types import Schema, TensorSpec

        manifest, dtype = ExportManifest.open(folder), np.dtype(np.float32)
        shape = (3, manifest.preprocessing["size"], manifest.preprocessing["size"])
        mlflow.pytorch.save_model(
            timm.create_model(f"local-dir:{folder}", pretrained=True).eval(),
            serialization_format="pt2",
            input_example=np.zeros((2, *shape), dtype),
            signature=ModelSignature(
                Schema([TensorSpec(dtype, (-1, *shape))]),
                Schema([TensorSpec(dtype, (-1, len(manifest.classes)))]),
            ),
            pip_requirements=pinned("torch"),
            metadata=described_by(folder),
            extra_files=companions(folder, "*.safetensors"),
            **arguments,
        )


def _crop_share(size: int, resized: int) -> float:
    """timm resizes to size / share, rounded down, and a division can come out just too low."""
    share = size / resized
    return share if math.floor(size / share) == resized else math.nextafter(share, 0)
