"""`bench compare` as a function."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from shortcutbench.data.column_rules import Bins, ColumnRules
from shortcutbench.data.data_table import DataTable
from shortcutbench.data.tables.frames import NamedFrame
from shortcutbench.errors import InputError
from shortcutbench.evaluate.answers import PREDICTION, answer_columns
from shortcutbench.evaluate.comparison import Comparison
from shortcutbench.evaluate.group_columns import GroupColumns
from shortcutbench.evaluate.pairing import paired_with
from shortcutbench.evaluate.prediction_file import predictions_in, read_evaluation
from shortcutbench.evaluate.predictions import Predictions
from shortcutbench.export.exporting import listed
from shortcutbench.export.manifest import EXPORT_MANIFEST
from shortcutbench.export.saved_model import Loading, SavedExport, open_saved

Names = str | Iterable[str]
Source = Path | NamedFrame
USUAL_KEY = "id"


def compare(
    old: Any,
    new: Any,
    table: Any = None,
    *,
    label: str | None = None,
    attributes: Names = (),
    keep_together: str | None = None,
    tolerance: float = 0,
    prediction: Names = (),
    probability: Names = (),
    id: str | None = None,
    split: str | None = None,
    step: int | Iterable[int] = (),
    overlapping: bool = False,
    bins: Mapping[str, Bins] | None = None,
    categorical: Names = (),
    missing: Names | None = None,
    columns: Names = (),
    root: str | Path | None = None,
    device: str | None = None,
    batch_size: int = 32,
    plugins: str | Path | Iterable[str | Path] = (),
) -> Comparison:
    """Do what `bench compare` does, with an argument for each of its flags.

    `old` and `new` are each a table of predictions, an export, or a sequence of predicted classes.
    The last two need `table`. A table is a path or a DataFrame.
    """
    if not 0 <= tolerance < 1:
        raise InputError(f"--tolerance: found {tolerance:g}. Give a fraction, such as 0.01 for 1%.")
    loading = Loading(plugins=[*map(Path, listed(plugins))], device=device, batch_size=batch_size)
    predicted = _for_each(listed(prediction), "--prediction")
    steps = _for_each([*step] if isinstance(step, Iterable) else [step], "--step")
    sources = _opened(old, "old", loading), _opened(new, "new", loading)
    sides = [
        _Side(source, column, listed(probability), _only(split, own_step))
        for source, column, own_step in zip(sources, predicted, steps, strict=True)
    ]
    models = [side.source for side in sides if isinstance(side.source, SavedExport)]
    rules = ColumnRules(
        bins or {}, listed(categorical), None if missing is None else listed(missing)
    )
    grouping = GroupColumns(
        label or (models[-1].label if models else "label"),
        [*dict.fromkeys(listed(attributes))],
        overlapping,
        rules.over(models[-1].dataset) if models else rules,
        keep_together,
        with_margins=True,
    )
    reader = _Reader(grouping, id, listed(columns), Path(root).expanduser() if root else None)
    if table is not None:
        before, after = reader.on_table(sides, _table(table, "table"), _only(split, None))
    elif models:
        raise InputError(f"{models[0].folder} is a model. Give a table of examples after NEW.")
    else:
        before, after = reader.on_own_rows(*sides)
    return Comparison.of(before, after, tolerance)


@dataclass(frozen=True)
class _Side:
    source: Source | SavedExport
    prediction: str | None
    probabilities: Sequence[str]
    only: Mapping[str, str]


@dataclass(frozen=True)
class _Reader:
    grouping: GroupColumns
    key: str | None
    inputs: Sequence[str]
    """The table's columns for the models, if not those that they were trained on."""
    root: Path | None

    def on_own_rows(self, old: _Side, new: _Side) -> list[Predictions]:
        """The new side's table gives the groups."""
        rows = self._read(new, self.grouping.columns)
        earlier = self._paired(self._read(old, [self.grouping.label]), rows)
        return self._scored([(earlier, old), (rows, new)])

    def on_table(
        self, sides: Sequence[_Side], source: Source, only: Mapping[str, str]
    ) -> list[Predictions]:
        models = [side.source for side in sides if isinstance(side.source, SavedExport)]
        inputs = [name for model in models for name in self.inputs or model.spec.columns]
        usual = [name for model in models if (name := model.dataset.get("keep_together"))]
        rows = self._rows(source, [*self.grouping.columns, *inputs], usual, only)
        if not self.grouping.keep_together and (found := [n for n in usual if n in rows]):
            together = replace(self.grouping, keep_together=found[-1])
            return replace(self, grouping=together).on_table(sides, source, only)
        for model in models if isinstance(source, Path) and not only else ():
            if model.training_split_in(Path(str(source)), len(rows), self.root):
                raise InputError(
                    f"{model.folder} was trained on {source}, so most rows would flatter it. Give "
                    "a table of other examples, or choose its held-out rows with --split."
                )
        folder = self.root or (source.parent if isinstance(source, Path) else Path())

        def answered(side: _Side) -> tuple[DataTable, _Side]:
            if not isinstance(side.source, SavedExport):
                return self._paired(self._read(side, []), rows), side
            names = side.source.answer_table(rows, folder, self.inputs).names()
            plain = replace(side, prediction=None, probabilities=())
            return rows.with_texts(PREDICTION, names), plain

        return self._scored([*map(answered, sides)])

    def _rows(
        self,
        source: Source,
        needed: Sequence[str],
        optional: Sequence[str],
        only: Mapping[str, str],
    ) -> DataTable:
        needed = [*dict.fromkeys([*needed, *filter(None, [self.key])])]
        optional = [*optional, *self.grouping.columns, self.key or USUAL_KEY]
        return read_evaluation(source, needed, optional, only, self.grouping)

    def _read(self, side: _Side, needed: Sequence[str]) -> DataTable:
        assert not isinstance(side.source, SavedExport), "a model has no rows of its own"
        answers, optional = answer_columns(side.prediction, side.probabilities)
        return self._rows(side.source, [*needed, *answers], optional, side.only)

    def _paired(self, table: DataTable, rows: DataTable) -> DataTable:
        """With the labels and groups of `rows`."""
        shared = self.grouping.columns
        table = paired_with(table, rows, self.key or USUAL_KEY, shared, self.grouping.rules)
        return replace(table, columns={**table.columns, **{name: rows[name] for name in shared}})

    def _scored(self, answered: Sequence[tuple[DataTable, _Side]]) -> list[Predictions]:
        ungrouped = replace(self.grouping, attributes=(), keep_together=None, with_margins=False)
        return [
            predictions_in(table, grouping, side.prediction, side.probabilities)
            for (table, side), grouping in zip(answered, (ungrouped, self.grouping), strict=True)
        ]


def _opened(given: Any, name: str, loading: Loading) -> Source | SavedExport:
    if isinstance(given, str | Path):
        if model := open_saved(given, loading):
            return model
        if any(Path(given, file).is_file() for file in (EXPORT_MANIFEST, "config.json")):
            raise InputError(
                f"{given} is neither a bundle nor an ONNX export. Give one of those, or a file of "
                "the model's predictions."
            )
    elif not hasattr(given, "columns"):
        if np.ndim(given) != 1:
            raise InputError(
                f"{name}: give a path, a DataFrame, or a predicted class for each row."
            )
        given = pd.DataFrame({PREDICTION: given})
    return _table(given, name)


def _table(given: Any, name: str) -> Source:
    if isinstance(given, str | Path):
        return Path(given).expanduser()
    if not hasattr(given, "columns"):
        raise InputError(f"{name}: give a path or a DataFrame.")
    return NamedFrame(given, name)


def _for_each(values: Sequence[Any], flag: str) -> list[Any]:
    """For the old side and the new."""
    if len(values) > 2:
        raise InputError(f"{flag}: give one for both, or one for OLD and then one for NEW.")
    return [values[0], values[-1]] if values else [None, None]


def _only(split: str | None, step: int | None) -> dict[str, str]:
    return {
        name: str(own) for name, own in {"split": split, "step": step}.items() if own is not None
    }
