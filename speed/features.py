"""The stage of frozen features on one core, beside other ways to compute the same features.

Ours is the whole stage, from the files to its cache. No side counts the loading of its model.
"""

import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
import timm
import torch
import transformers
from measure import Timing, interleaved, report
from numpy.typing import NDArray
from PIL import Image
from workloads import MINIATURE, planned, scratch, write_bert, write_images, write_timm

from shortcutbench.inputs.features import FeatureStage
from shortcutbench.testing.harness import quiet_context

IMAGES, TEXTS, ROUNDS = (4, 24, 1) if MINIATURE else (60, 512, 3)
PHOTOGRAPH = (500, 375)
PEER_BATCHES = (32, 4)
"""The usual size, and one whose activations stay in the processor's cache."""
NETWORKS = {"ResNet-18": ("resnet18", 160), "ViT-Tiny/16": ("vit_tiny_patch16_224", 224)}
SMALL_NETWORKS = {"ResNet-18": ("test_resnet", 32), "ViT-Tiny/16": ("test_vit", 160)}
MINILM = {"num_hidden_layers": 6, "hidden_size": 384, "intermediate_size": 1536}
SMALL_MINILM = {"num_hidden_layers": 1, "hidden_size": 24, "intermediate_size": 48}
MAX_LENGTH = 256

Features = NDArray[np.float32]


@contextmanager
def rebuilding(dataset: dict[str, Any], **model: Any) -> Iterator[Callable[[], Features]]:
    """Each call computes the stage afresh with the backbone loaded, and gives all its rows."""
    model |= {"tuning": "head"}
    stage = planned(dataset=dataset, model=model, train={"precision": "fp32"}, method="erm").inputs
    context = quiet_context()

    def rebuild() -> Features:
        shutil.rmtree(stage.folder)
        stage.build(context)
        return np.concatenate([stage.open("train"), stage.open("val")])

    with patch.object(FeatureStage, "converter", return_value=stage.converter(context)):
        yield rebuild


def race(contenders: dict[str, Callable[[], Features]]) -> dict[str, Timing]:
    """Fails unless all give the features that the first gives."""
    found: dict[str, Features] = {}

    def run(name: str) -> None:
        found[name] = contenders[name]()

    timings = interleaved({name: partial(run, name) for name in contenders}, ROUNDS, warm_up=0)
    first, *others = found.values()
    for features in others:
        np.testing.assert_allclose(features, first, atol=1e-4 * np.abs(first).max())
    return timings


def onnx_runtime(network: torch.nn.Module, size: int) -> Callable[[Features], Features]:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    example, free = (torch.zeros(2, 3, size, size),), [{0: "images"}]
    program: Any = torch.onnx.export(network, example, dynamic_shapes=free, verbose=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(
        program.model_proto.SerializeToString(), options, ["CPUExecutionProvider"]
    )
    return lambda pixels: session.run(None, {session.get_inputs()[0].name: pixels})[0]


def channels_last(network: Any) -> Callable[[Features], Features]:
    network.to(memory_format=torch.channels_last)
    return torch.inference_mode()(lambda pixels: network(torch.from_numpy(pixels)).numpy())


def time_images(title: str, folder: Path, architecture: str, size: int) -> None:
    dataset = write_images(folder / "images", IMAGES, size=PHOTOGRAPH)
    paths = sorted((folder / "images").glob("*.jpg"), key=lambda path: int(path.stem))
    backbone = write_timm(folder / "network", architecture)
    network = timm.create_model(f"local-dir:{backbone}", pretrained=True, num_classes=0).eval()
    mean, std = (np.array(network.pretrained_cfg[key], np.float32) for key in ("mean", "std"))

    def decoded(some: Sequence[Path]) -> Features:
        square = (size, size), Image.Resampling.BILINEAR
        images = (Image.open(path).convert("RGB").resize(*square) for path in some)
        pixels = np.stack([np.asarray(image) for image in images])
        return ((pixels / np.float32(255) - mean) / std).transpose(0, 3, 1, 2)

    def encoded(run: Callable[[Features], Features], batch: int) -> Features:
        starts = range(0, len(paths), batch)
        return np.concatenate([run(decoded(paths[at : at + batch])) for at in starts])

    engines = {"ONNX Runtime": onnx_runtime(network, size), "torch": channels_last(network)}
    peers = {
        f"{name}, batch {batch}": partial(encoded, run, batch)
        for name, run in engines.items()
        for batch in PEER_BATCHES
    }
    dataset |= {"framing": {"margin": 1}}
    with rebuilding(dataset, backbone=backbone, image_size=size) as rebuild:
        timings = race({"ours": rebuild, **peers})
    rates = {name: len(paths) / timing.median for name, timing in timings.items()}
    best = max(peers, key=rates.__getitem__)
    report(
        f"Frozen {title}: faster than channels-last torch and ONNX Runtime",
        timings[best] / timings["ours"],
        f"{rates['ours']:.1f} images/s; {rates[best]:.1f} ({best})",
        at_least=0.9,
        in_miniature=MINIATURE,
    )


def invented_texts() -> list[str]:
    """Of about 20 words. The gaps vary so that, as in prose, characters only suggest the tokens."""
    rng = np.random.default_rng(0)
    counts = 1 + rng.lognormal(3.0, 0.6, TEXTS).astype(int)
    return ["".join("word" + " " * gap for gap in rng.integers(1, 10, n)).strip() for n in counts]


def time_texts(title: str, folder: Path, backbone: str, texts: list[str]) -> None:
    from sentence_transformers import SentenceTransformer

    peer = SentenceTransformer(backbone, device="cpu")
    peer.max_seq_length = MAX_LENGTH
    peer.save(str(folder / "pooled"), create_model_card=False)
    rows = np.arange(len(texts))
    split = np.where(rows < len(texts) // 2, "train", "val")
    pd.DataFrame({"text": texts, "label": rows % 2, "split": split}).to_csv(folder / "texts.csv")
    dataset = {"name": "table", "path": str(folder / "texts.csv"), "text": "text", "split": "split"}
    with rebuilding(dataset, backbone=str(folder / "pooled"), max_length=MAX_LENGTH) as rebuild:
        ours, theirs = race({"ours": rebuild, "peer": partial(peer.encode, texts)}).values()
    report(
        f"Frozen {title}: faster than sentence-transformers",
        theirs / ours,
        f"{len(texts) / ours.median:.0f} texts/s; {len(texts) / theirs.median:.0f}",
        at_least=1,
        in_miniature=MINIATURE,
    )


def main() -> None:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.set_num_threads(1)
    for title, (architecture, size) in (SMALL_NETWORKS if MINIATURE else NETWORKS).items():
        with scratch() as folder:
            time_images(title, folder, architecture, size)
    shape = SMALL_MINILM if MINIATURE else MINILM
    # Only BERT's family skips the padding.
    for title in ("BERT", "MPNet"):
        with scratch() as folder:
            backbone = write_bert(folder / "network", **shape)
            if title == "MPNet":
                transformers.MPNetModel(transformers.MPNetConfig(**shape)).save_pretrained(backbone)
            time_texts(title, folder, backbone, invented_texts())


if __name__ == "__main__":
    main()
