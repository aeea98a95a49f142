"""ONNX: a trace of the whole network, whatever a tuning or a method has added to it."""

import io
import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from shortcutbench.export import loaders
from shortcutbench.export.formats import layers
from shortcutbench.export.formats.base import TrainedModel
from shortcutbench.export.formats.inputs import token_inputs
from shortcutbench.export.formats.standalone import (
    StandaloneFormat,
    companions,
    described_by,
    pinned,
)
from shortcutbench.export.manifest import ExportManifest
from shortcutbench.models.backbones.text import PADDING, TextBackbone, probe_tokens
from shortcutbench.models.classifier import Classifier
from shortcutbench.models.clip.parts import TextHead
from shortcutbench.models.tunings.text_prompt import PromptedTextHead

MODEL = "model.onnx"
OPSET = 18
"""The oldest that torch writes directly, so that the most runtimes can read it."""
MAX_INLINE_BYTES = 1536 * 2**20
"""Larger weights go into a second file, as in torch: protobuf cannot hold 2 GB."""


class OnnxFormat(StandaloneFormat):
    name = "onnx"
    loader = loaders.onnx_model

    def check(self, model: TrainedModel) -> None:
        layers.check_padding(model)

    def write(self, model: TrainedModel, folder: Path) -> dict[str, Any]:
        from onnx_ir.passes.common import ClearMetadataAndDocStringPass

        inputs, modality = _traced_inputs(model), model.bundle.data.modality
        axes = {0: "batch", 1: "length"} if modality == "texts" else {0: "batch"}
        with _quietly():
            program = torch.onnx.export(
                _Logits(_traceable(model), model.offsets, reads_tokens=modality == "texts").eval(),
                (list(inputs.values()),),
                input_names=list(inputs),
                output_names=["logits"],
                dynamic_shapes=([axes] * len(inputs),),
                opset_version=OPSET,
                verbose=False,
            )
        assert program is not None
        # Each node has a stack trace, with this machine's paths.
        ClearMetadataAndDocStringPass()(program.model)
        program.model.metadata_props["classes"] = json.dumps(model.bundle.data.classes)
        program.save(folder / MODEL)
        # The graph normalises its pixels itself, since a method's `front` reads them before that.
        return {"mean": [0, 0, 0], "std": [1, 1, 1]} if modality == "images" else {}

    def save_for_mlflow(self, folder: Path, **arguments: Any) -> None:
        import mlflow.onnx
        import onnx
        from mlflow.models import ModelSignature

        model = onnx.load(folder / MODEL)
        files = [folder / name for name in ExportManifest.open(folder).files]
        size = sum(path.stat().st_size for path in files)
        mlflow.onnx.save_model(
            model,
            signature=ModelSignature(_schema(model.graph.input), _schema(model.graph.output)),
            pip_requirements=pinned("onnx", "onnxruntime"),
            onnx_execution_providers=["CPUExecutionProvider"],
            metadata=described_by(folder),
            save_as_external_data=size > MAX_INLINE_BYTES,
            extra_files=companions(folder, f"{MODEL}*"),
            **arguments,
        )


class _Logits(nn.Module):
    """Reads what a tokenizer gives, in place of our own batches of tokens."""

    def __init__(self, network: Classifier, offsets: Tensor, reads_tokens: bool) -> None:
        super().__init__()
        self.network = network
        self.offsets = nn.Buffer(offsets)
        self.reads_tokens = reads_tokens

    def forward(self, inputs: list[Tensor]) -> Tensor:
        batch = self._tokens(*inputs) if self.reads_tokens else inputs[0]
        return self.network(batch).logits + self.offsets

    def _tokens(self, ids: Tensor, mask: Tensor, *segments: Tensor) -> Tensor:
        tokens = torch.stack([ids, segments[0] if segments else torch.zeros_like(ids)], dim=-1)
        return tokens.masked_fill(mask[..., None] == 0, PADDING)


def _traceable(model: TrainedModel) -> Classifier:
    """The network without the shortcuts whose steps depend on the values of its inputs."""
    network = model.network
    if isinstance(model.backbone, TextBackbone):
        model.backbone.packs = False
        # A mixture of experts would sort its tokens by expert, for which ONNX has no operator.
        model.backbone.network.config._experts_implementation = "batched_mm"
    if isinstance(head := network.head, PromptedTextHead):  # This also leaves the text tower out.
        network.head = TextHead(head._encode_once(), head.tower.scale)
    return network


def _traced_inputs(model: TrainedModel) -> dict[str, Tensor]:
    """Two examples, since torch takes an axis of length 1 to be fixed."""
    if model.bundle.data.modality != "texts":
        name = "pixel_values" if model.bundle.data.modality == "images" else "vectors"
        return {name: torch.zeros(2, *model.predictor._model.input_shape)}
    ids = probe_tokens(model.backbone.network)[..., 0].contiguous()
    tensors = (ids, torch.ones_like(ids), torch.zeros_like(ids))
    return dict(zip(token_inputs(model), tensors, strict=False))


def _schema(values: Any) -> Any:
    from mlflow.types import Schema, TensorSpec
    from onnx.helper import tensor_dtype_to_np_dtype

    def spec(name: str, tensor: Any) -> Any:
        shape = [axis.dim_value or -1 for axis in tensor.shape.dim]
        return TensorSpec(np.dtype(tensor_dtype_to_np_dtype(tensor.elem_type)), shape, name)

    return Schema([spec(value.name, value.type.tensor_type) for value in values])


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter warns of its own internals, and prints whole graphs when it fails."""
    disabled = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(disabled)
