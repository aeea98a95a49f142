"""Compute what each sweep in sweeps/paper needs, and write that into its opening comment.

Models are built on torch's `meta` device, so this needs no GPU, weights or data.
docs/clusters.md says what the figures count.
"""

import math
import re
import sys
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from shortcutbench.config.run_settings import read_model
from shortcutbench.config.sweep_file import read_sweep
from shortcutbench.data.splits import DataCard
from shortcutbench.models.backbones.source import BackboneSource
from shortcutbench.models.backbones.text import Reading, TextBackbone
from shortcutbench.models.clip.parts import TextHead
from shortcutbench.models.clip.text_tower import TextTower
from shortcutbench.models.model import Model
from shortcutbench.train.compatibility import caches_features

FOLDER = Path(__file__).parents[1] / "sweeps" / "paper"
NEEDS = re.compile(r"^# Needs: .*\n", re.MULTILINE)

BERTS = {
    "hf:google-bert/bert-base-uncased": (12, 768),
    "hf:google-bert/bert-large-uncased": (24, 1024),
    "hf:google/bert_uncased_L-4_H-512_A-8": (4, 512),
    "hf:google/bert_uncased_L-2_H-128_A-2": (2, 128),
}
"""Layers and width."""
LLAMA = "hf:meta-llama/Llama-3.2-1B"
QQP_EXAMPLES = 363_846 + 40_430 + 677
"""In GLUE's layout. The dataset declares only its test split's size, since layouts differ."""
TWO_PASSES = {"lff", "disc", "ssa_first_stage"}
"""The methods that hold two batches' activations at once."""
GROUP_GRADIENTS = {"cpt", "mgda", "cgd"}
GROUPS = 4
"""As in Waterbirds and CelebA. Elsewhere those methods train only small prompts."""
STAGE_BATCH = 32
"""How many examples a frozen backbone encodes at once."""


class Work(NamedTuple):
    """A trial or an earlier run."""

    dataset: object
    model: object
    tuning: object
    method: object
    recipe: object
    seed: int

    @property
    def key(self) -> str:
        parts = (self.dataset, self.tuning, self.method, self.recipe)
        return repr([self.model.backbone, self.size, self.seed, [p.values() for p in parts]])

    @property
    def backbone(self) -> str:
        return self.model.backbone["name"]

    @property
    def reads_texts(self) -> bool:
        return self.backbone in BERTS or self.backbone == LLAMA

    @property
    def size(self) -> int:
        return self.model.max_length if self.reads_texts else self.model.image_size

    @property
    def card(self) -> DataCard:
        """Only heads depend on it, and they are too small to matter."""
        sizes = dict.fromkeys("abcd", 1000)
        splits = dict.fromkeys(("train", "val", "test"), sizes)
        modality = "texts" if self.reads_texts else "images"
        return DataCard("", ("no", "yes"), splits, ("x", "y"), (0, 1, 0, 1), modality)

    def earlier_runs(self) -> Iterator["Work"]:
        for stage in self.method.resolve(self.card).stages().values():
            run = self._replace(method=stage.method)
            if stage.model is not None:
                keys = self.model.model_dump(exclude_unset=True) | dict(stage.model)
                model, _, tuning = read_model(keys, FOLDER)
                run = run._replace(model=model, tuning=tuning)
            default = run.tuning.default_recipe(self.card, checkpoint_bytes=0)
            run = run._replace(recipe=stage.recipe(self.recipe, default, self.card.size("train")))
            yield from (run, *run.earlier_runs())


class FullLengthTexts(TextBackbone):
    """Every text has the most tokens allowed, since `meta` tensors have no lengths to read."""

    def forward(self, tokens, prompts=None, cache=None):
        inputs = self._embedded(tokens[..., 0], prompts)
        inputs |= {} if cache is None else {"cache": cache}
        # Given whole, or transformers would look at its values.
        length = inputs["inputs_embeds"].shape[1]
        mask = torch.ones(1, 1, length, self.virtual_tokens + tokens.shape[1], dtype=torch.bool)
        return self.network(**inputs, attention_mask=mask, use_cache=False).last_hidden_state[:, 0]


class EmptySource(BackboneSource):
    """A backbone's architecture. For CLIP, it also stands in for the model's `clip`."""

    modalities = ("images", "texts")

    def __init__(self, name: str) -> None:
        self.name = name
        self.open_clip = name.startswith("open_clip:") or None

    def values(self):
        return self.name

    def identity(self):
        return self.name

    def load(self, shape, seed):
        library, _, name = self.name.partition(":")
        return {"timm": self._timm, "open_clip": self._clip, "hf": self._text}[library](name)

    def _timm(self, name):
        import timm

        from shortcutbench.models.backbones.from_timm import TimmBackbone, TimmVisionTransformer

        network = timm.create_model(name, num_classes=0)
        kind = TimmVisionTransformer if name.startswith("vit") else TimmBackbone
        return kind(network, [0.0] * 3, [1.0] * 3)

    def _clip(self, name):
        import open_clip

        from shortcutbench.models.backbones.from_open_clip import image_tower

        config = open_clip.get_model_config(name.partition("/")[0])
        self._rest, self._width = open_clip.CLIP(**config), config["embed_dim"]
        self._images = image_tower(self._rest.visual, [0.0] * 3, [1.0] * 3)
        del self._rest.visual
        return deepcopy(self._images)

    def _text(self, name):
        import transformers

        if self.name == LLAMA:
            config = transformers.LlamaConfig(
                vocab_size=128_256,
                hidden_size=2048,
                intermediate_size=8192,
                num_hidden_layers=16,
                num_attention_heads=32,
                num_key_value_heads=8,
            )
        else:
            layers, width = BERTS[self.name]
            config = transformers.BertConfig(
                hidden_size=width,
                intermediate_size=4 * width,
                num_hidden_layers=layers,
                num_attention_heads=width // 64,
            )
        network = transformers.AutoModel.from_config(config)
        return FullLengthTexts(network, Reading(causal=self.name == LLAMA))

    def tokenizer(self, texts):
        import open_clip

        with torch.device("cpu"):
            return open_clip.tokenize(texts)

    def text_tower(self):
        return TextTower(self._rest)

    def projection(self):
        return self._images.remove_projection()

    def text_head(self, wording):
        return TextHead(torch.empty(len(wording.names), self._width), torch.empty(()))


class PeakMemory(TorchDispatchMode):
    """The most bytes held at once by the tensors that are made within it."""

    def __init__(self) -> None:
        super().__init__()
        self.peak = 0
        self._held: dict[int, int] = {}

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        result = operation(*arguments, **(options or {}))
        # A view of an argument, or an argument that was changed in place, takes no new memory.
        given = _storages([arguments, options])
        for key, storage in _storages(result).items():
            if key not in given and key not in self._held:
                self._held[key] = storage.nbytes()
                weakref.finalize(storage, self._held.pop, key)
        self.peak = max(self.peak, sum(self._held.values()))
        return result


def _storages(tree):
    storages = (t.untyped_storage() for t in tree_leaves(tree) if isinstance(t, torch.Tensor))
    return {id(storage): storage for storage in storages}


@contextmanager
def cuda_like_meta() -> Iterator[None]:
    """By itself, `meta` keeps the attention matrices and float masks that CUDA's kernels avoid."""

    def attention(query, key, value, *arguments, **options):
        key, value = (t.repeat_interleave(query.shape[1] // t.shape[1], 1) for t in (key, value))
        fused = torch.ops.aten._scaled_dot_product_efficient_attention
        return fused(query, key, value, None, True)[0]

    def dropout(inputs, p, train):
        return torch.native_dropout(inputs, p, True)[0] if train and p else inputs

    with torch.library._scoped_library("aten", "IMPL") as library, torch.device("meta"):
        library.impl("scaled_dot_product_attention", attention, "AutogradMeta")
        library.impl("dropout", dropout, "AutogradMeta")
        yield


@dataclass(frozen=True)
class Sizes:
    """Of one model, in bytes."""

    weights: int
    trained: int
    input: int
    features: int
    """For one example, as are `input`, `training` and `inference`."""
    training: float
    inference: float


PROBE_BATCH = 256
"""So large that what a pass needs for any batch, such as a copy of a weight, hardly counts."""
_sizes: dict[str, Sizes] = {}


def sizes_of(work: Work) -> Sizes:
    key = repr([work.backbone, work.size, work.tuning, type(work.method).adapt])
    if key not in _sizes:
        with cuda_like_meta():
            _sizes[key] = _measure(work)
    return _sizes[key]


def _measure(work: Work) -> Sizes:
    source, card = EmptySource(work.backbone), work.card
    model = Model(source, card.modality, work.size, work.tuning)
    with patch("shortcutbench.models.model.Clip", lambda *_: source):
        network = model.assemble(card, 0, "fp32", adapt=work.method.resolve(card).adapt).to("meta")
    inputs = torch.empty(PROBE_BATCH, *model.input_shape)
    if work.reads_texts:
        inputs = torch.empty(PROBE_BATCH, work.size, 2, dtype=torch.long)
    with PeakMemory() as training:
        # Activations are at their most when the backward pass begins.
        network(inputs)
    with PeakMemory() as inference, torch.no_grad():
        features = network.eval().encoder(inputs)
    return Sizes(
        weights=sum(tensor.nbytes for tensor in network.parameters()),
        trained=sum(tensor.nbytes for tensor in network.live_state().values()),
        input=inputs[0].nbytes,
        features=features[0].nbytes,
        training=training.peak / PROBE_BATCH,
        inference=inference.peak / PROBE_BATCH,
    )


def gpu_bytes(work: Work) -> float:
    sizes, recipe, name = sizes_of(work), work.recipe, work.method.name
    if caches_features(work.tuning, recipe):  # Computing the features takes more than the trial.
        return sizes.weights + STAGE_BATCH * (sizes.input + sizes.inference)
    at_once = min(recipe.micro_batch_size or recipe.batch_size, recipe.batch_size)
    moments = 1 if recipe.optimizer == "sgd" else 2
    copies = 1 + moments  # With the gradient.
    if name == "lff":  # Its twin.
        copies += 1 + copies
    if name in GROUP_GRADIENTS:  # Once apart, and once stacked.
        copies += 2 * GROUPS
    passes = 2 if name in TWO_PASSES else 1
    training = recipe.batch_size * sizes.input + passes * at_once * sizes.training
    evaluation = 4 * at_once * (sizes.input + sizes.inference)
    return sizes.weights + copies * sizes.trained + max(training, evaluation)


def input_cache(work: Work) -> tuple[tuple[object, ...], int]:
    """What identifies the stored inputs, and their bytes."""
    dataset = work.dataset
    examples = QQP_EXAMPLES if dataset.name == "qqp" else sum(dataset.published_sizes().values())
    if caches_features(work.tuning, work.recipe):
        kind, each = (work.backbone, work.tuning.trains_projection), sizes_of(work).features
    elif work.reads_texts:  # Two int32 for each token, and an int64 for where the text ends.
        kind, each = work.backbone, 8 * work.size + 8
    else:
        kind, each = "pixels", 3 * dataset.transform.stored_size(work.size) ** 2
    return (dataset.name, work.size, kind), examples * each


def trials_of(path: Path) -> list[tuple[Work, int]]:
    """Each with the most steps whose weights it keeps. Draws that are alike count once."""
    trials = {}
    for run in (run for row in read_sweep(path).rows for run in row):
        steps = len({"last", *(rule.name for rule in run.select)}) if run.method.takes_steps else 1
        for seed in run.seeds:
            work = Work(run.dataset, run.model, run.tuning, run.method, run.recipe, seed)
            trials[work.key] = work, steps
    return [*trials.values()]


def needs_of(path: Path) -> str:
    trials = trials_of(path)
    earlier = {run.key: run for work, _ in trials for run in work.earlier_runs()}.values()
    every = [*(work for work, _ in trials), *earlier]
    cache = sum(dict(map(input_cache, every)).values()) + sum(sizes_of(w).trained for w in earlier)
    records = sum(steps * sizes_of(work).trained for work, steps in trials)
    every.sort(key=gpu_bytes)  # So that each row keeps its largest.
    rows = {(work.method.name, work.tuning.name, work.backbone): gpu_bytes(work) for work in every}
    for row, size in sorted(rows.items(), key=lambda item: item[1]):
        print(f"{path.stem:24} {size / 2**30:5.1f} GiB ", *row)
    return (
        f"# Needs: {len(trials)} trials, {math.ceil(max(rows.values()) / 2**30)} GiB of GPU "
        f"memory, {math.ceil(cache / 1e9)} GB for the cache, {math.ceil(records / 1e9)} GB for "
        "the records' weights.\n"
    )


def with_needs(text: str, needs: str) -> str:
    return re.sub(r"^(?=name:)", needs, NEEDS.sub("", text), count=1, flags=re.MULTILINE)


if __name__ == "__main__":
    for file in [*map(Path, sys.argv[1:])] or sorted(FOLDER.glob("*.yaml")):
        file.write_text(with_needs(file.read_text("utf-8"), needs_of(file)), "utf-8")
