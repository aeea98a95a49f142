"""Texts tokenised once, and served in batches that are as long as their longest example.

A batch has the shape (examples, length, 2): each token's id and its segment, or `PADDING` twice.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shortcutbench.data.texts import Texts
from shortcutbench.errors import explained
from shortcutbench.inputs.stage import InputStage
from shortcutbench.models.backbones.pretrained import PretrainedSource
from shortcutbench.models.backbones.text import BARE_TEXTS, PADDING
from shortcutbench.preprocessing.texts import encode_texts

Tokens = NDArray[np.int32]


def tokenize(
    source: PretrainedSource, texts: Texts, rows: Sequence[int], max_length: int
) -> Tokens:
    """A batch of the given rows."""
    tokenizer, end = load_tokenizer(source), text_ending(source)
    parts = ([side[row] for side in (texts.first, texts.second) if side] for row in rows)
    encoded = encode_texts(tokenizer, parts, end, max_length, return_token_type_ids=True)
    ids, segments = encoded["input_ids"], encoded["token_type_ids"]
    return _padded([np.array(pair).T for pair in zip(ids, segments, strict=True)])


def text_ending(source: PretrainedSource) -> str:
    """Without a separator token, a line end parts a pair and gives a decoder a last token."""
    return "" if BARE_TEXTS in source.correction or load_tokenizer(source).sep_token else "\n"


@cache
def load_tokenizer(source: PretrainedSource) -> Any:
    from transformers import AutoTokenizer

    with source.files.unchanged():
        problem = f"cannot load the tokenizer of {source.name} from {source.folder}"
        with explained(problem, "Save it beside the model."):
            # An example that contains "[SEP]" means the text, not the token.
            return AutoTokenizer.from_pretrained(
                source.saved.preprocessing, split_special_tokens=True, trust_remote_code=False
            )


@dataclass(frozen=True)
class StoredTokens:
    tokens: Tokens
    """Of all the examples, end to end."""
    bounds: NDArray[np.int64]

    def __getitem__(self, rows: NDArray[np.int64]) -> Tokens:
        return _padded([self.tokens[self.bounds[row] : self.bounds[row + 1]] for row in rows])


@dataclass(frozen=True)
class TokenStage(InputStage):
    backbone: PretrainedSource
    max_length: int

    kind = "tokens"
    chunk = 256  # Enough to make batches of similar lengths for a backbone.

    @property
    def label(self) -> str:
        return f"tokenise {self.dataset.name} for {self.backbone.name}"

    def identity(self) -> dict[str, Any]:
        tokenizer = {"backbone": self.backbone.revision, "max_length": self.max_length}
        bare = {BARE_TEXTS: True} if BARE_TEXTS in self.backbone.correction else {}
        return {"data": self.card.fingerprint, **tokenizer, **bare}

    def convert(self, inputs: Texts, rows: Sequence[int]) -> Tokens:
        return tokenize(self.backbone, inputs, rows, self.max_length)

    def store(self, folder: Path, pieces: Iterator[tuple[str, range, Tokens]]) -> None:
        lengths: dict[str, list[int]] = defaultdict(lambda: [0])
        for split, _, batch in pieces:
            real = batch[..., 0] != PADDING
            lengths[split] += real.sum(axis=1).tolist()
            with (folder / f"{split}.int32").open("ab") as file:
                file.write(batch[real].tobytes())
        for split, counts in lengths.items():
            np.save(folder / f"{split}.npy", np.cumsum(counts))

    def stack(self, rows: Sequence[Tokens]) -> Tokens:
        return _padded(rows)

    def read(self, folder: Path, split: str) -> StoredTokens:
        tokens = np.memmap(folder / f"{split}.int32", np.int32, mode="r")
        return StoredTokens(np.asarray(tokens).reshape(-1, 2), super().read(folder, split))

    def cheapest_order(self, split: str, rows: NDArray[np.int64]) -> NDArray[np.int64]:
        return np.diff(self.open(split).bounds)[rows].argsort(kind="stable")


def _padded(examples: Sequence[NDArray[np.integer]]) -> Tokens:
    batch = np.full((len(examples), max(map(len, examples)), 2), PADDING, dtype=np.int32)
    for row, example in zip(batch, examples, strict=True):
        row[: len(example)] = example
    return batch
