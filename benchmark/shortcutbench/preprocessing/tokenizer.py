"""The tokenizer in an export's folder."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

FIELDS = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}


def saved_tokenizer(folder: Path, settings: Mapping[str, Any]) -> Any:
    """Without transformers where the export allows it, since that imports torch if it can."""
    if plain := settings.get("plain_tokenizer"):
        return PlainTokenizer(folder, **plain)
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(folder)


class PlainTokenizer:
    """tokenizer.json alone. It is called as transformers' are, and always gives padded arrays."""

    def __init__(
        self, folder: Path, inputs: Sequence[str], padding: Mapping[str, Any], cut_side: str
    ) -> None:
        from tokenizers import Tokenizer

        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._tokenizer.encode_special_tokens = True  # "[SEP]" in a text means the text.
        self._tokenizer.enable_padding(**padding)
        self._inputs, self._cut_side = inputs, cut_side

    def __call__(self, *sides: list[str], max_length: int, **_: Any) -> dict[str, NDArray[Any]]:
        self._tokenizer.enable_truncation(max_length, direction=self._cut_side)
        texts = [*zip(*sides, strict=True)] if sides[1:] else sides[0]
        encodings = self._tokenizer.encode_batch(texts)
        return {
            name: np.array([getattr(own, FIELDS[name]) for own in encodings], np.int64)
            for name in self._inputs
        }
