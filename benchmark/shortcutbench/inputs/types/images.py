"""Images as an input."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from shortcutbench.data.data_table import DataTable
from shortcutbench.data.dataset import Dataset
from shortcutbench.data.images import ImageFiles, ImageTransform
from shortcutbench.data.splits import Data, DataCard
from shortcutbench.inputs.types.base import Batches, InputSpec, InputType, chunks, named_columns
from shortcutbench.preprocessing.decoding import ALL_BITS
from shortcutbench.preprocessing.images import pixel_values

if TYPE_CHECKING:
    from shortcutbench.inputs.stage import InputStage
    from shortcutbench.models.model import Model


class ImageInput(InputType):
    # With paths, a served model would read the server's files for anyone.
    served_as = "binary"

    def stage(self, cache: Path, dataset: Dataset, card: DataCard, model: "Model") -> "InputStage":
        from shortcutbench.inputs.pixels import PixelStage

        return PixelStage(cache, dataset, card, model.size, _transform(dataset, model))

    def spec(self, dataset: Dataset, inputs: Any, model: "Model") -> InputSpec:
        transform = _transform(dataset, model)
        return InputSpec(
            columns=named_columns(dataset, "image", ["image"]),
            size=model.size,
            resized=transform.stored_size(model.size),
            keep_aspect=transform.keep_aspect,
            interpolation=transform.interpolation,
            centering=transform.centering,
        )

    def warnings(self, data: Data, model: "Model") -> list[str]:
        if not model.head or model.framing:
            return []
        return [
            f"{model.backbone.name} has no preprocessing that can be reproduced, so its images are "
            "framed as the dataset says. Check `model.image_size` and `dataset.framing`."
        ]

    def examples(self, inputs: Any, rows: Sequence[int]) -> list[Any]:
        # A plugin's own kind of inputs may make anything of its files.
        return [
            inputs.paths[row] if type(inputs) is ImageFiles else inputs.open(row) for row in rows
        ]

    def from_rows(
        self, rows: DataTable, columns: Sequence[str], folder: Path, spec: InputSpec
    ) -> list[Any]:
        return [row.image(folder, row.text(columns[0]).replace("\\", "/")) for row in rows]

    def batches(
        self, examples: Sequence[Any], size: int, spec: InputSpec, model: "Model"
    ) -> Batches:
        return decoded_batches(examples, size, spec)

    def probe(self, spec: InputSpec) -> Any:
        side = spec.resized or spec.size  # So that no resampling has a say.
        row, column, channel = np.indices((side, side, 3))
        return ((7 * row + 13 * column * (channel + 1)) % 256).astype(np.uint8)

    def describe(self, spec: InputSpec) -> tuple[str, str]:
        squaring = "cut and scaled" if spec.keep_aspect else "squeezed"
        crop = f", of which the central {spec.size} are read" if spec.resized != spec.size else ""
        square = f"a square of {spec.resized} px ({spec.interpolation})"
        scale = f". A 16-bit image is white from {2**spec.bits - 1:,}" * (spec.bits < ALL_BITS)
        return f"an image, {squaring} to {square}{crop}{scale}", '"photo.jpg"'


def decoded_batches(examples: Sequence[Any], size: int, spec: InputSpec) -> Batches:
    import torch

    settings = spec.model_dump() | {"resized": spec.resized or spec.size}

    def decoded(rows: list[int]) -> tuple[list[int], Any]:
        return rows, pixel_values((examples[row] for row in rows), settings, rows[0])

    # Beside a GPU, decoding is the slow part. One batch for each thread bounds the memory.
    are_files = all(isinstance(example, Path) for example in examples)
    threads = torch.get_num_threads() if are_files else 1
    with ThreadPoolExecutor(threads) as pool:
        for rows in chunks(range(len(examples)), size * threads):
            yield from (pool.map if len(rows) > size else map)(decoded, chunks(rows, size))


def _transform(dataset: Dataset, model: "Model") -> ImageTransform:
    """The dataset's, with the framing that the sweep gives, or else that of a kept head."""
    framing = dataset.framing or model.framing
    return dataset.transform.model_copy(update=dict(framing or {}))
