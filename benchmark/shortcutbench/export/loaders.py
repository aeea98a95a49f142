"""The code that uses an export without shortcutbench.

A model card prints two of these functions, and the check before an export runs the card's code.
Each may use the card's `IMPORTS`, and imports everything else itself. What it imports of
shortcutbench is copied into the export, so none repeats a step of the preprocessing.
One function prepares a list of inputs as arrays, and the other maps those arrays to logits.
"""

import json
from pathlib import Path
from typing import Any

IMPORTS = "import json\nimport sys\nfrom pathlib import Path\nfrom typing import Any"


def image_preprocessing(folder: Path) -> Any:
    import numpy as np

    from shortcutbench.preprocessing.images import pixel_values

    settings = json.loads((folder / "export.json").read_bytes())["preprocessing"]
    mean, std = (np.array(settings[name], np.float32)[:, None, None] for name in ("mean", "std"))

    def prepare(images: list[Any]) -> dict[str, Any]:
        """An image is a path, a file's bytes, a Pillow image or an array."""
        return {"pixel_values": (pixel_values(images, settings) - mean) / std}

    return prepare


def text_preprocessing(folder: Path) -> Any:
    from shortcutbench.preprocessing.texts import encode_texts, text_parts
    from shortcutbench.preprocessing.tokenizer import saved_tokenizer

    settings = json.loads((folder / "export.json").read_bytes())["preprocessing"]
    tokenizer = saved_tokenizer(folder, settings)
    suffix, size = settings["suffix"], settings["size"]

    def prepare(texts: list[Any]) -> dict[str, Any]:
        """Each is a text, or a pair of texts."""
        parts = text_parts(texts, settings["columns"], settings["strip"])
        return dict(encode_texts(tokenizer, parts, suffix, size, padding=True, return_tensors="np"))

    return prepare


def vector_preprocessing(folder: Path) -> Any:
    from shortcutbench.preprocessing.columns.embeddings import embeddings_of

    width = json.loads((folder / "export.json").read_bytes())["preprocessing"]["size"]
    return lambda vectors: {"vectors": embeddings_of(vectors, "the vector", width)}


def table_preprocessing(folder: Path) -> Any:
    from shortcutbench.data.tables.formats import read_file
    from shortcutbench.data.tables.wanted import Wanted
    from shortcutbench.preprocessing.columns.encoder import ColumnEncoder

    settings = json.loads((folder / "export.json").read_bytes())["preprocessing"]
    encoder = ColumnEncoder(**settings["encoder"])

    def prepare(table: Any) -> dict[str, Any]:
        """A table is a file's path, a DataFrame, or a list with a dict for each row."""
        if not isinstance(table, str | Path):
            return {"vectors": encoder.encode_values(table)}
        read = read_file(Path(table), Wanted.of(encoder.names))
        return {"vectors": encoder.encode([read[name] for name in encoder.names])}

    return prepare


def onnx_model(folder: Path) -> Any:
    import os

    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # ONNX Runtime would report its use to Microsoft.
    from onnxruntime import InferenceSession

    session = InferenceSession(folder / "model.onnx", providers=["CPUExecutionProvider"])
    return lambda arrays: session.run(["logits"], arrays)[0]


def timm_model(folder: Path) -> Any:
    import timm
    import torch

    model = timm.create_model(f"local-dir:{folder}", pretrained=True).eval().requires_grad_(False)
    return lambda arrays: model(torch.from_numpy(arrays["pixel_values"])).numpy()


def transformers_model(folder: Path) -> Any:
    import torch
    from transformers import AutoModelForImageClassification, AutoModelForSequenceClassification

    reads_texts = json.loads((folder / "export.json").read_bytes())["input"] == "texts"
    kind = AutoModelForSequenceClassification if reads_texts else AutoModelForImageClassification
    model = kind.from_pretrained(folder).requires_grad_(False)
    return lambda arrays: model(**{k: torch.tensor(v) for k, v in arrays.items()}).logits.numpy()


def peft_model(folder: Path, backbone: Path | None = None) -> Any:
    """`backbone` is a copy of the pretrained model, to use in place of the one that is named."""
    import torch
    from peft import PeftConfig, PeftModel
    from transformers import AutoModelForImageClassification, AutoModelForSequenceClassification

    export = json.loads((folder / "export.json").read_bytes())
    reads_texts = export["input"] == "texts"
    kind = AutoModelForSequenceClassification if reads_texts else AutoModelForImageClassification
    config = PeftConfig.from_pretrained(str(folder))
    base = kind.from_pretrained(
        backbone or config.base_model_name_or_path,
        revision=config.revision,
        id2label=dict(enumerate(export["classes"])),
        ignore_mismatched_sizes=True,  # The adapter brings its own head.
        dtype=torch.float32,
    )
    model = PeftModel.from_pretrained(base, str(folder), torch_device="cpu").requires_grad_(False)
    options = export["preprocessing"]["model_arguments"]

    def logits(arrays: dict[str, Any]) -> Any:
        return model(**{k: torch.tensor(v) for k, v in arrays.items()}, **options).logits.numpy()

    return logits
