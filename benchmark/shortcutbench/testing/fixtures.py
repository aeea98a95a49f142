"""Small made-up data, and tiny networks with random weights."""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from safetensors.torch import save_file

from shortcutbench.data.dataset import Dataset
from shortcutbench.data.images import ImageArrays
from shortcutbench.data.inputs import Modality
from shortcutbench.data.splits import Codes, Data, Split
from shortcutbench.data.texts import Texts
from shortcutbench.data.vectors import Vectors
from shortcutbench.train.method import Method

SIDE = 8
GROUP_SIZES = {"train": (36, 6, 6, 36), "val": (12, 12, 12, 12), "test": (6, 6, 6, 6)}
CLASSES, COLORS = ("dark", "light"), ("red", "green")
TINY_VIT: dict[str, Any] = {
    "patch_size": 4,
    "embed_dim": 16,
    "depth": 2,
    "num_heads": 2,
    "num_classes": 0,
}
WORDS = [*CLASSES, *COLORS, "a", "very", "plain", "small", "thing"]


class FixtureMethod(Method):
    """ERM, for trying out a tuning."""

    name = "contract_erm"


class FixtureDataset(Dataset):
    """Is a picture light? In training, its colour gives the answer away."""

    name = "contract_toy"

    holds: Modality = "images"
    train_groups: Literal["true", "shuffled", "scarce"] = "true"
    """`scarce` leaves one group without examples, and another with one."""
    balanced_val: bool = True
    scrambled: bool = False
    """Whether the attributes that `known_attributes` hides are drawn at random."""

    def load(self) -> Data:
        rng, splits = np.random.default_rng(0), {}
        uneven = {} if self.balanced_val else {"val": (20, 12, 12, 20)}
        for name, sizes in (GROUP_SIZES | uneven).items():
            groups = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
            labels, colors = np.divmod(groups, len(COLORS))
            draw: Any = {"images": _images, "texts": _texts, "vectors": _vectors}[self.holds]
            splits[name] = Split(
                ids=[f"{name}{row}" for row in range(len(groups))],
                inputs=draw(labels, colors, rng),
                labels=labels,
                groups=self._told(groups) if name == "train" else groups,
            )
        names = {f"{label}_{color}": color for label in CLASSES for color in COLORS}
        data = Data(classes=CLASSES, groups=names, splits=splits)
        if self.scrambled and self.known_attributes:
            for name, split in self.known_attributes.apply(data).splits.items():
                drawn = split.labels * len(COLORS) + rng.integers(len(COLORS), size=len(split))
                splits[name] = replace(
                    split, groups=np.where(split.groups < 0, drawn, split.groups)
                )
        return data

    def _told(self, groups: Codes) -> Codes:
        if self.train_groups == "shuffled":
            return np.random.default_rng(1).permutation(groups)
        if self.train_groups == "scarce":
            told = np.array([0, 0, 3, 3])[groups]
            told[np.flatnonzero(groups == 2)[0]] = 2
            return told
        return groups


def _images(labels: Codes, colors: Codes, rng: np.random.Generator) -> ImageArrays:
    pixels = rng.integers(128, size=(len(labels), SIDE, SIDE, 3))
    pixels += 24 * labels[:, None, None, None]
    pixels[np.arange(len(labels)), :, :, colors] += 96
    return ImageArrays(pixels.astype(np.uint8))


def _texts(labels: Codes, colors: Codes, rng: np.random.Generator) -> Texts:
    def sentence(label: int, color: int) -> str:
        return " ".join([*rng.choice(WORDS, rng.integers(1, 6)), CLASSES[label], COLORS[color]])

    return Texts(list(map(sentence, labels, colors)))


def _vectors(labels: Codes, colors: Codes, rng: np.random.Generator) -> Vectors:
    return Vectors(rng.normal(size=(len(labels), 6)) + np.stack([labels, 2 * colors] * 3, axis=1))


def _write_timm(folder: Path, architecture: str, **options: int) -> None:
    import timm

    network = timm.create_model(architecture, **options)
    # With the usual small weights, a network's output would hardly depend on its input.
    for parameter in (parameter for parameter in network.parameters() if parameter.ndim > 1):
        torch.nn.init.normal_(parameter, std=0.2)
    timm.models.save_for_hf(network, folder, model_args=options, safe_serialization=True)


@torch.no_grad()
def write_clip(folder: Path) -> None:
    import open_clip

    vision = {"image_size": SIDE, "patch_size": 4, "width": 24, "head_width": 12, "layers": 2}
    text = {"context_length": 32, "width": 16, "heads": 2, "layers": 1}
    config = {"embed_dim": 16, "vision_cfg": vision, "text_cfg": text}
    network = open_clip.CLIP(**config)
    # Uncentred, the embeddings are so alike that a zero-shot head always gives one class.
    inputs = FixtureDataset().load().splits["val"].inputs
    assert isinstance(inputs, ImageArrays)
    mean, std = map(torch.tensor, (open_clip.OPENAI_DATASET_MEAN, open_clip.OPENAI_DATASET_STD))
    images = ((torch.tensor(inputs.pixels) / 255 - mean) / std).permute(0, 3, 1, 2)
    tower = network.visual
    tower.ln_post.bias -= tower(images).mean(0) @ tower.proj.pinverse()
    folder.mkdir()
    save_file(network.state_dict(), folder / "open_clip_model.safetensors")
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": config}))


def write_bert(folder: Path, kind: str = "BertModel") -> None:
    import transformers

    transformers.logging.disable_progress_bar()
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
    config = transformers.BertConfig(
        vocab_size=len(tokens),
        hidden_size=16,
        intermediate_size=32,
        num_hidden_layers=1,
        num_attention_heads=2,
        initializer_range=0.2,
        hidden_dropout_prob=0,
        attention_probs_dropout_prob=0,
    )
    getattr(transformers, kind)(config).save_pretrained(folder)
    vocabulary = {token: code for code, token in enumerate(tokens)}
    transformers.BertTokenizer(vocab=vocabulary).save_pretrained(folder)


WRITERS: dict[str, Callable[[Path], None]] = {
    "vit": partial(_write_timm, architecture="vit_tiny_patch16_224", **TINY_VIT),
    "clip": write_clip,
    "bert": write_bert,
    "resnet": partial(_write_timm, architecture="test_resnet", num_classes=0),
}
CLASSIFIER_WRITERS: dict[str, Callable[[Path], None]] = {
    "resnet_classifier": partial(_write_timm, architecture="test_resnet", num_classes=2),
    "bert_classifier": partial(write_bert, kind="BertForSequenceClassification"),
}
