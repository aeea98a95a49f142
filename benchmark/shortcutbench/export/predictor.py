"""A bundle in use."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.torch import load_file

from shortcutbench.errors import InputError, explained
from shortcutbench.export.answers import softmax
from shortcutbench.export.bundle import Bundle
from shortcutbench.export.network import build_network, find_same_backbone, plugin
from shortcutbench.export.threshold import offsets_of
from shortcutbench.files import absolute
from shortcutbench.inputs.types import INPUT_TYPES
from shortcutbench.models.backbones.source import BackboneSource
from shortcutbench.models.inference import infer, use_channels_last
from shortcutbench.models.model import Model
from shortcutbench.plugins import registry

PROBE_TOLERANCE = 2e-3


def load(
    path: str | Path,
    *,
    device: str | None = None,
    backbone: str | Path | None = None,
    plugins: Iterable[str | Path] = (),
    batch_size: int = 32,
) -> "Predictor":
    """The model in a folder that `bench export` wrote.

    `device` is a GPU by default, if there is one. `backbone` names a copy of the bundle's backbone,
    and `plugins` the files that define its tuning or method, if those are your own.
    """
    folder = absolute(path)
    bundle = Bundle.open(folder)
    weights = bundle.intact_weights(folder)
    if batch_size < 1:
        raise InputError(f"the batch size is {batch_size}. Make it 1 or more.")
    for file in [plugins] if isinstance(plugins, str | Path) else plugins:
        registry.use_file(file)
    option = "--backbone (in Python, `backbone=`)"
    source = find_same_backbone(bundle.backbone, folder, backbone, option)
    predictor = Predictor(bundle, weights, source, batch_size)
    if not agree(predictor._probe(), np.array([bundle.probe_logits]), PROBE_TOLERANCE):
        versions = ", ".join(f"{name} {version}" for name, version in bundle.versions.items())
        raise InputError(
            f"the model in {folder} no longer answers as it did when it was exported. Its settings "
            f"were edited, or a plugin or library has changed. It was exported with {versions}."
        )
    predictor._device = move_to(device, predictor._network)
    return predictor


def agree(found: NDArray[np.floating], expected: NDArray[np.floating], tolerance: float) -> bool:
    """Whether logits differ by no more than this share of the largest, or of 1."""
    if found.shape != expected.shape:
        return False
    return bool(np.abs(found - expected).max() <= tolerance * max(1, np.abs(expected).max()))


class Predictor:
    """Made by `load`. Threads may share one, and take turns.

    Inputs are a list of images (paths, files' bytes, Pillow images or uint8 arrays), of texts, of
    pairs of texts, or of vectors. A model of a table's columns takes a DataFrame, or a list of
    mappings. `variant` is one of `variants` or the value in it, and by default the first. A model
    from a run with variants also takes any other value of their setting.
    """

    def __init__(
        self, bundle: Bundle, weights: list[Path], backbone: BackboneSource, batch_size: int
    ) -> None:
        self.classes = list(bundle.data.classes)
        self.variants = [variant.name for variant in bundle.variants]
        self._bundle = bundle
        self._batch_size = batch_size
        self._type = INPUT_TYPES[bundle.data.modality]
        tuning = plugin("tunings", bundle.tuning)
        self._model = Model(backbone, bundle.data.modality, bundle.inputs.size, tuning, bundle.head)
        self._network = build_network(bundle, self._model)
        self._device = torch.device("cpu")
        self._lock = Lock()
        # Each is tried now, so that no later call can fail to switch.
        self._states = [self._fitted(*pair) for pair in zip(weights, self.variants, strict=True)]
        self._active: tuple[int, Any] | None = None
        self._switch(0, None)

    def predict(self, inputs: Iterable[Any], variant: object = None) -> list[str]:
        """Each input's class."""
        return [self.classes[code] for code in self.logits(inputs, variant).argmax(axis=1)]

    def probabilities(self, inputs: Iterable[Any], variant: object = None) -> NDArray[np.float64]:
        """Of shape (inputs, classes). A threshold does not change them."""
        return softmax(self.logits(inputs, variant) - self._offsets(variant))

    def logits(self, inputs: Iterable[Any], variant: object = None) -> NDArray[np.float32]:
        """Of shape (inputs, classes). With any threshold's offset, so the largest predicts."""
        inputs = self._type.from_container(inputs, self._bundle.inputs)
        # Iterating over these would give letters, or the names of a table's columns.
        misleading = isinstance(inputs, str | bytes | os.PathLike | Mapping)
        if misleading or hasattr(inputs, "columns") or not isinstance(inputs, Iterable):
            raise InputError(f"found a {type(inputs).__name__}. Give a list, even of one input.")
        examples, wanted = list(inputs), self._bundle.find(variant)
        logits = np.empty((len(examples), len(self.classes)), np.float32)
        with self._lock:
            if wanted != self._active:
                self._switch(*wanted)
            spec = self._bundle.inputs
            for rows, batch in self._type.batches(examples, self._batch_size, spec, self._model):
                logits[rows] = infer(
                    self._logits, batch, self._network, self._device, self._batch_size
                )
        return logits + self._offsets(variant)

    def _logits(self, inputs: torch.Tensor) -> torch.Tensor:
        return self._network(inputs).logits

    def _offsets(self, variant: object = None) -> NDArray[np.float32]:
        index, _ = self._bundle.find(variant)
        return offsets_of(self._bundle.variants[index].threshold, self.classes)

    @torch.no_grad()
    def _switch(self, index: int, value: Any) -> None:
        self._active = None  # The method may refuse the value.
        self._network.load_trained_state(self._states[index])
        if value is not None and self._bundle.method:
            method = plugin("methods", self._bundle.method).resolve(self._bundle.data)
            method.use_variant(self._network, value)
        self._active = index, value

    def _fitted(self, path: Path, name: str) -> dict[str, torch.Tensor]:
        try:
            # Copied, since a mapped file could be replaced while the model is in use.
            state = {key: tensor.clone() for key, tensor in load_file(path).items()}
            self._network.load_trained_state(state)
        except (RuntimeError, SafetensorError, ValueError) as error:
            raise InputError(
                f"the weights of {name!r} do not fit the network that the settings describe "
                f"({' '.join(str(error).split()):.300}). Variants must share one network, and a "
                "method must add its layers in `adapt`."
            ) from error
        return state

    def _probe(self) -> NDArray[np.float32]:
        """Taken on the CPU and in full precision, where machines agree best."""
        self._network.precision = "fp32"
        logits = self.logits([self._type.probe(self._bundle.inputs)])
        self._network.precision = self._bundle.precision
        return logits


def move_to(name: str | None, network: torch.nn.Module) -> torch.device:
    """To predict there. The default is a GPU, if there is one."""
    refusals = (AssertionError, ImportError, RuntimeError)
    with explained(f"cannot use the device {name or 'cuda'!r}", "Try cpu.", *refusals):
        network.to(device := torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu")))
    use_channels_last(network)
    return device
