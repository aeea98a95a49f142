"""Each type of input as another library's format describes it, and as its loader takes it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import deepcopy
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from PIL import ExifTags, Image

from shortcutbench.export import loaders
from shortcutbench.export.bundle import Bundle
from shortcutbench.export.formats.base import TrainedModel
from shortcutbench.inputs.tokens import load_tokenizer, text_ending
from shortcutbench.inputs.types import INPUT_TYPES
from shortcutbench.inputs.types.base import InputSpec
from shortcutbench.inputs.types.texts import PROBE_TEXT
from shortcutbench.preprocessing.decoding import open_image
from shortcutbench.preprocessing.texts import encode_texts, text_parts
from shortcutbench.preprocessing.tokenizer import PlainTokenizer


class ExportedInput(ABC):
    preprocessing: ClassVar[Callable[[Path], Any]]
    """The function in `loaders` that prepares it exactly as in training."""

    @abstractmethod
    def write(self, model: TrainedModel, folder: Path) -> dict[str, Any]:
        """Write any files that the loader needs, and return its settings."""

    @abstractmethod
    def made_up(self, model: TrainedModel, scratch: Path) -> Any:
        """Raw inputs that try the parts of the preprocessing that real ones may not reach."""

    @abstractmethod
    def example(self, spec: InputSpec) -> str:
        """For the card: code that defines `inputs`."""

    def raw(self, model: TrainedModel, scratch: Path) -> Any:
        """The model's `examples` as the card's `inputs`, with any files of theirs in `scratch`."""
        return model.examples


class ExportedImages(ExportedInput):
    preprocessing = loaders.image_preprocessing

    def write(self, model: TrainedModel, folder: Path) -> dict[str, Any]:
        return model.bundle.inputs.model_dump(exclude={"strip", "encoder"})

    def made_up(self, model: TrainedModel, scratch: Path) -> list[Path]:
        side = model.bundle.inputs.resized or model.bundle.inputs.size
        bits = model.bundle.inputs.bits
        image, turned = open_image(model.examples[0], bits=bits), Image.Exif()
        turned[ExifTags.Base.Orientation] = 6
        # Libraries round the centre in different ways, which show at different widths.
        image.resize((side + 1, side)).convert("P").save(scratch / "palette.png")
        image.resize((2 * side + 1, side + 3)).save(scratch / "turned.jpg", exif=turned)
        clear = image.resize((side + 3, side))
        clear.putalpha(128)
        clear.save(scratch / "clear.png")
        Image.fromarray(np.asarray(image, np.uint16)[..., 0] << bits - 8).save(scratch / "deep.png")
        return [scratch / name for name in ("palette.png", "turned.jpg", "clear.png", "deep.png")]

    def example(self, spec: InputSpec) -> str:
        return 'inputs = ["photo.jpg"]'

    def raw(self, model: TrainedModel, scratch: Path) -> list[Path]:
        paths = []
        for row, example in enumerate(model.examples):
            paths.append(example if isinstance(example, Path) else scratch / f"{row}.png")
            if paths[-1] is not example:
                open_image(example).save(paths[-1])
        return paths


class ExportedTexts(ExportedInput):
    preprocessing = loaders.text_preprocessing

    def write(self, model: TrainedModel, folder: Path) -> dict[str, Any]:
        tokenizer = deepcopy(load_tokenizer(model.source))
        tokenizer.model_max_length = model.bundle.inputs.size
        # XLNet's classifier reads the last position, whether or not that is padding.
        side = "left" if model.backbone.network.config.model_type == "xlnet" else "right"
        tokenizer.padding_side = side
        # Padding is masked, so any token serves.
        own = tokenizer.pad_token or tokenizer.eos_token
        tokenizer.pad_token = own or tokenizer.convert_ids_to_tokens(0)
        tokenizer.model_input_names = token_inputs(model)
        # Of its attributes, a tokenizer saves only those that it was made with.
        tokenizer.init_kwargs |= {"padding_side": side, "model_input_names": token_inputs(model)}
        tokenizer.chat_template = None
        tokenizer.save_pretrained(folder)
        return {
            **model.bundle.inputs.model_dump(include={"columns", "size", "strip"}),
            "suffix": text_ending(model.source),
            "plain_tokenizer": self._plain_settings(tokenizer, model, folder),
        }

    def _plain_settings(
        self, tokenizer: Any, model: TrainedModel, folder: Path
    ) -> dict[str, Any] | None:
        """Those of a `PlainTokenizer`, unless a step of this tokenizer is written in Python."""
        padding = {"direction": tokenizer.padding_side, "pad_id": tokenizer.pad_token_id}
        settings: dict[str, Any] = {
            "inputs": token_inputs(model),
            "padding": padding | {"pad_type_id": tokenizer.pad_token_type_id},
            "cut_side": tokenizer.truncation_side,
        }
        try:
            tokenizer.backend_tokenizer.to_str()
            plain = PlainTokenizer(folder, **settings)
        except Exception:  # tokenizers raises no narrower class.
            return None
        spec = model.bundle.inputs
        parts = text_parts([*model.examples, *self.made_up(model, folder)], spec.columns, False)
        found, expected = (
            encode_texts(own, parts, text_ending(model.source), spec.size, padding=True)
            for own in (plain, tokenizer)
        )
        is_same = all(np.array_equal(found[name], expected[name]) for name in found)
        return settings if is_same else None

    def made_up(self, model: TrainedModel, scratch: Path) -> list[Any]:
        spec, special = model.bundle.inputs, load_tokenizer(model.source).all_special_tokens
        texts = [" A\n", " ".join([PROBE_TEXT] * spec.size), f"A {' '.join(special[:4])} text."]
        return [[text] * len(spec.columns) for text in texts]

    def example(self, spec: InputSpec) -> str:
        return f"inputs = [{INPUT_TYPES['texts'].describe(spec)[1]}]"


class ExportedVectors(ExportedInput):
    preprocessing = loaders.vector_preprocessing

    def write(self, model: TrainedModel, folder: Path) -> dict[str, Any]:
        return model.bundle.inputs.model_dump(include={"columns", "size", "encoder"})

    def made_up(self, model: TrainedModel, scratch: Path) -> list[Any]:
        return [INPUT_TYPES["vectors"].probe(model.bundle.inputs)]

    def example(self, spec: InputSpec) -> str:
        return f"inputs = [[0.0] * {spec.size}]"

    def raw(self, model: TrainedModel, scratch: Path) -> Any:
        return [example.vector for example in model.examples]


class ExportedTable(ExportedVectors):
    preprocessing = loaders.table_preprocessing

    def example(self, spec: InputSpec) -> str:
        return 'inputs = "table.csv"'

    def raw(self, model: TrainedModel, scratch: Path) -> Any:
        import pandas as pd

        return pd.DataFrame(model.examples, dtype=object)


def exported_input(bundle: Bundle) -> ExportedInput:
    kinds = {"images": ExportedImages(), "texts": ExportedTexts(), "vectors": ExportedVectors()}
    return ExportedTable() if bundle.inputs.encoder else kinds[bundle.data.modality]


def token_inputs(model: TrainedModel) -> list[str]:
    segments = ["token_type_ids"] if model.backbone._has_segments else []
    return ["input_ids", "attention_mask", *segments]
