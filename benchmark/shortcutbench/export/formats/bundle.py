"""Our own format, which holds every model and needs shortcutbench to load."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from shortcutbench.errors import InputError
from shortcutbench.export.answers import answer_columns
from shortcutbench.export.bundle import CARD, MANIFEST, WEIGHTS, Bundle
from shortcutbench.export.card import bundle_usage, model_card
from shortcutbench.export.formats.base import Format, TrainedModel
from shortcutbench.export.formats.own_code import code_paths, requirements
from shortcutbench.export.predictor import load
from shortcutbench.inputs.types import INPUT_TYPES
from shortcutbench.plugins import registry

LOADER = "shortcutbench.ship.mlflow_model"


class BundleFormat(Format):
    name = "bundle"

    def check(self, model: TrainedModel) -> None:
        """A bundle holds any model that can be rebuilt."""

    def export(self, model: TrainedModel, folder: Path) -> None:
        for index, path in enumerate(model.weights):
            shutil.copyfile(path, folder / WEIGHTS.format(index))
        model.bundle.write(folder / MANIFEST)
        card = model_card(model.bundle, model.terms, bundle_usage(model.bundle), model.verdict)
        (folder / CARD).write_text(card, encoding="utf-8")

    def save_for_mlflow(self, folder: Path, **arguments: Any) -> None:
        """It names a module as its loader, so nothing is pickled."""
        import mlflow.pyfunc

        bundle = Bundle.open(folder)
        _check_installed("backbones", bundle.backbone.architecture)
        _check_installed("tunings", bundle.tuning)
        _check_installed("methods", bundle.method)
        with TemporaryDirectory() as scratch:
            mlflow.pyfunc.save_model(
                loader_module=LOADER,
                data_path=str(folder),
                signature=_signature(bundle),
                code_paths=code_paths(Path(scratch)),
                pip_requirements=requirements(),
                **arguments,
            )


def _check_installed(kind: registry.Kind, settings: dict[str, Any] | None) -> None:
    if settings and settings["name"] not in registry.installed(kind):
        raise InputError(
            f"an MLflow model can take the {registry.noun(kind)} {settings['name']!r} only from a "
            "package, not from a file. Put the plugin in a package and install that, or use "
            "--format onnx."
        )


def _signature(bundle: Bundle) -> Any:
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema
    from mlflow.types.schema import AnyType

    served = INPUT_TYPES[bundle.data.modality].served_as
    kind = AnyType() if served == "any" else served
    probabilities = [ColSpec("double", f"probability.{name}") for name in bundle.data.classes]
    return ModelSignature(
        Schema([ColSpec(kind, column) for column in bundle.inputs.columns]),
        Schema([ColSpec("string", "prediction"), *probabilities]),
        ParamSchema([ParamSpec("variant", "string", bundle.variants[0].name)]),
    )


class PyfuncModel:
    def __init__(self, folder: Path) -> None:
        self._bundle, self._model = Bundle.open(folder), load(folder)

    def predict(self, model_input: pd.DataFrame, params: dict[str, Any] | None = None) -> Any:
        inputs = model_input[self._bundle.inputs.columns].to_numpy().tolist()
        takes_bytes = INPUT_TYPES[self._bundle.data.modality].served_as == "binary"
        if takes_bytes and not all(isinstance(image, bytes | bytearray) for (image,) in inputs):
            raise InputError("give each image as the bytes of its file.")
        if len(self._bundle.inputs.columns) == 1 and not self._bundle.inputs.encoder:
            inputs = [only for (only,) in inputs]
        variant, model = (params or {}).get("variant"), self._model
        logits, offsets = model.logits(inputs, variant), model._offsets(variant)
        return pd.DataFrame(answer_columns(model.classes, logits, offsets), index=model_input.index)
