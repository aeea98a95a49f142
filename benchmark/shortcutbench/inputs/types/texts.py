"""Texts, and pairs of texts, as an input."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from shortcutbench.data.data_table import DataTable
from shortcutbench.data.dataset import Dataset
from shortcutbench.data.splits import Data, DataCard
from shortcutbench.data.texts import Texts
from shortcutbench.inputs.types.base import Batches, InputSpec, InputType, chunks, named_columns
from shortcutbench.preprocessing.texts import text_parts

if TYPE_CHECKING:
    from shortcutbench.inputs.stage import InputStage
    from shortcutbench.models.model import Model

SAMPLED_TEXTS = 2000
"""Of each split, to estimate the share that is cut."""
PROBE_TEXT = "No two of these 12 words were chosen for what they mean."


class TextInput(InputType):
    served_as = "string"

    def stage(self, cache: Path, dataset: Dataset, card: DataCard, model: "Model") -> "InputStage":
        from shortcutbench.inputs.tokens import TokenStage

        return TokenStage(cache, dataset, card, _pretrained(model), model.size)

    def warnings(self, data: Data, model: "Model") -> list[str]:
        from shortcutbench.inputs.tokens import tokenize
        from shortcutbench.models.backbones.text import PADDING

        shares = []
        for name, split in data.splits.items():
            rows = range(0, len(split), -(-len(split) // SAMPLED_TEXTS))
            tokens = tokenize(_pretrained(model), cast(Texts, split.inputs), rows, model.size + 1)
            if share := np.mean((tokens[..., 0] != PADDING).sum(axis=1) > model.size):
                shares.append(f"{'about ' * (rows.step > 1)}{share:.1%} of {name}")
        cut = f"texts of over {model.size} tokens are cut: {', '.join(shares)}."
        return [f"{cut} Raise model.max_length to read them whole."] if shares else []

    def spec(self, dataset: Dataset, inputs: Texts, model: "Model") -> InputSpec:
        usual = ["text"] if inputs.second is None else ["text", "text_pair"]
        strip = all(text == text.strip() for text in (*inputs.first, *(inputs.second or ())))
        columns = named_columns(dataset, "text", usual)
        return InputSpec(columns=columns, size=model.size, strip=strip)

    def examples(self, inputs: Texts, rows: Sequence[int]) -> list[Any]:
        return [[side[row] for side in (inputs.first, inputs.second) if side] for row in rows]

    def from_rows(
        self, rows: DataTable, columns: Sequence[str], folder: Path, spec: InputSpec
    ) -> list[Any]:
        return [[row.text(column) for column in columns] for row in rows]

    def order(self, examples: Sequence[Any]) -> Sequence[int]:
        # Neighbours in length need little padding.
        return sorted(range(len(examples)), key=lambda row: sum(map(len, examples[row])))

    def batches(
        self, examples: Sequence[Any], size: int, spec: InputSpec, model: "Model"
    ) -> Batches:
        from shortcutbench.inputs.tokens import tokenize

        parts = text_parts(examples, spec.columns, spec.strip)
        for rows in chunks(self.order(parts), size):
            texts = Texts(*zip(*(parts[row] for row in rows), strict=True))
            yield rows, tokenize(_pretrained(model), texts, range(len(rows)), spec.size)

    def probe(self, spec: InputSpec) -> Any:
        return (PROBE_TEXT, PROBE_TEXT[:20]) if spec.columns[1:] else PROBE_TEXT

    def describe(self, spec: InputSpec) -> tuple[str, str]:
        cut = f"cut to {spec.size} tokens"
        if spec.columns[1:]:
            return f"a pair of texts, in the order of training, {cut}", '("A text.", "Its pair.")'
        return f"a text, {cut}", '"A text."'


def _pretrained(model: "Model") -> Any:
    """Only a pretrained backbone reads texts, since it alone has a tokenizer."""
    return model.backbone
