"""An export that answers on a table: a bundle, or an ONNX file."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError

from shortcutbench.data.data_table import DataTable
from shortcutbench.data.inputs import Inputs, Modality
from shortcutbench.data.splits import Split
from shortcutbench.errors import InputError, summarize
from shortcutbench.export import loaders
from shortcutbench.export.answers import Answers, answer_columns, read_inputs
from shortcutbench.export.bundle import MANIFEST, Bundle
from shortcutbench.export.manifest import EXPORT_MANIFEST, ExportManifest
from shortcutbench.export.threshold import Threshold, offsets_of
from shortcutbench.files import absolute
from shortcutbench.inputs.types import INPUT_TYPES
from shortcutbench.inputs.types.base import InputSpec, chunks
from shortcutbench.inputs.types.vectors import vectors_of
from shortcutbench.preprocessing.warnings import keeping_warnings
from shortcutbench.stage import OnProgress

Logits = Callable[[list[Any]], NDArray[np.float32]]
BATCHES_AT_ONCE = 32
"""The texts of one call are sorted by their length, so that they need little padding."""


@dataclass(frozen=True, kw_only=True)
class Loading:
    """The options of `bench predict`. Only the batch's size applies to an ONNX file."""

    variant: str | None = None
    backbone: str | None = None
    plugins: Sequence[Path] = ()
    device: str | None = None
    batch_size: int = 32


@dataclass(frozen=True)
class SavedExport(ABC):
    """No weights are loaded until it answers, so a table's mistakes can be reported at once."""

    folder: Path
    loading: Loading
    modality: Modality
    classes: Sequence[str]
    spec: InputSpec
    """Its `columns` are where a table holds the inputs by default."""
    dataset: Mapping[str, Any] = field(default_factory=dict)
    """The settings of the data that it was trained on, if they are known."""
    threshold: Threshold | None = None

    @property
    def label(self) -> str:
        """The column of true classes in training."""
        return str(self.dataset.get("label", "label"))

    def answer_table(
        self, table: DataTable, folder: Path, columns: Sequence[str] | None = None
    ) -> Answers:
        """Image paths start at `folder`."""
        named = columns or self.spec.columns
        return self.answer(read_inputs(table, named, folder, self.modality, self.spec))

    def answer(self, inputs: Inputs, on_progress: OnProgress = lambda *_: None) -> Answers:
        logits_of, parts = self._load(), []
        for rows in chunks(range(len(inputs)), BATCHES_AT_ONCE * self.loading.batch_size):
            parts.append(logits_of(INPUT_TYPES[self.modality].examples(inputs, rows)))
            on_progress(rows[-1] + 1, len(inputs))
        offsets = offsets_of(self.threshold, self.classes)
        return Answers.of_logits(self.classes, np.concatenate(parts), offsets)

    def output(self, examples: list[Any]) -> dict[str, list[Any]]:
        """The columns that `bench predict` prints."""
        offsets = offsets_of(self.threshold, self.classes)
        return answer_columns(self.classes, self._load()(examples), offsets)

    def training_split_in(self, path: Path, rows: int, root: Path | None) -> Split | None:
        """Its training split, if it can tell that it was drawn from this very table."""
        return None

    @abstractmethod
    def _load(self) -> Logits: ...


class SavedBundle(SavedExport):
    def training_split_in(self, path: Path, rows: int, root: Path | None) -> Split | None:
        from shortcutbench.data.loading import load_data, true_data
        from shortcutbench.export.network import plugin

        card = Bundle.open(self.folder).data
        if rows != sum(card.loaded_sizes.values()) or not path.exists():
            return None
        paths = {"path": path, **({"root": root} if root else {})}
        with suppress(InputError), keeping_warnings(is_logged=False):
            dataset = plugin("datasets", {**self.dataset, **paths})
            if "path" in dataset.path_keys():
                data = true_data(dataset, load_data(dataset))
                return data.splits["train"] if data.card.fingerprint == card.fingerprint else None
        return None

    def _load(self) -> Logits:
        from shortcutbench.export.predictor import load

        options = {key: value for key, value in vars(self.loading).items() if key != "variant"}
        predictor = load(self.folder, **options)
        return lambda examples: predictor.logits(examples, self.loading.variant)


class SavedOnnx(SavedExport):
    def _load(self) -> Logits:
        """With our own preprocessing. The copy in the folder is code, and may be anyone's."""
        try:
            model, prepare = loaders.onnx_model(self.folder), self._preprocessing()
        except Exception as error:  # The libraries have no one error for a damaged file.
            raise _damaged(self.folder, error) from error

        def logits(examples: list[Any]) -> NDArray[np.float32]:
            found = np.empty((len(examples), len(self.classes)), np.float32)
            order = INPUT_TYPES[self.modality].order(examples)
            for rows in chunks(order, self.loading.batch_size):
                found[rows] = model(prepare([examples[row] for row in rows]))
            return found

        return logits

    def _preprocessing(self) -> Callable[[list[Any]], dict[str, Any]]:
        if self.modality == "vectors":
            return lambda examples: {"vectors": vectors_of(examples, self.spec)}
        is_text = self.modality == "texts"
        return (loaders.text_preprocessing if is_text else loaders.image_preprocessing)(self.folder)


def open_saved(path: str | Path, loading: Loading) -> SavedExport | None:
    """None if `path` is no bundle, no folder of an ONNX export and no ONNX file."""
    folder = absolute(path)
    if (folder / MANIFEST).is_file():
        bundle = Bundle.open(folder)
        variant = bundle.variants[bundle.find(loading.variant)[0]]
        described = (bundle.data.modality, bundle.data.classes, bundle.inputs)
        dataset = variant.config.dataset_block
        return SavedBundle(folder, loading, *described, dataset, variant.threshold)
    if folder.suffix.lower() == ".onnx" and folder.is_file():
        if not (folder.name == "model.onnx" and folder.with_name(EXPORT_MANIFEST).is_file()):
            raise InputError(
                f"{path} is not from `bench export`, so its preprocessing and its classes are "
                "unknown. Run it yourself, and give its predictions as a column of the table."
            )
        folder = folder.parent
    if not (folder / EXPORT_MANIFEST).is_file():
        return None
    if (manifest := ExportManifest.open(folder)).format != "onnx":
        return None
    if loading.variant is not None:
        raise InputError(f"--variant: {path} holds only one model. Leave it out, or give a bundle.")
    spec, threshold = _spec(manifest, folder), manifest.threshold
    return SavedOnnx(folder, loading, manifest.input, manifest.classes, spec, threshold=threshold)


def _spec(manifest: ExportManifest, folder: Path) -> InputSpec:
    usual = ["image" if manifest.input == "images" else "embedding"]
    try:
        spec = InputSpec.model_validate({"columns": usual} | manifest.preprocessing)
    except ValidationError as error:
        raise _damaged(folder, error) from error
    return spec.model_copy(update={"columns": spec.encoder.names}) if spec.encoder else spec


def _damaged(folder: Path, error: Exception) -> InputError:
    return InputError(f"cannot load {folder} ({summarize(error):.300}). Copy or export it again.")
