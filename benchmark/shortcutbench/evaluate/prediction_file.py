"""Anyone's predictions, from a table with a row for each example."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from shortcutbench.data.data_table import DataTable
from shortcutbench.data.tables.frames import NamedFrame
from shortcutbench.data.tables.reading import read_columns
from shortcutbench.errors import InputError
from shortcutbench.evaluate.answers import answer_columns, answers_in
from shortcutbench.evaluate.group_columns import GroupColumns, groups_in
from shortcutbench.evaluate.predictions import Mask, Predictions
from shortcutbench.preprocessing.columns.cells import name_of
from shortcutbench.preprocessing.columns.names import find_names

OF_TRIALS = ("split", "step", "scored")
"""The columns that tell a trial's own predictions from other files."""

logger = logging.getLogger(__name__)


def read_prediction_file(
    path: Path,
    grouping: GroupColumns,
    prediction: str | None,
    probabilities: Sequence[str],
    train: Path | None,
    only: Mapping[str, str],
) -> Predictions:
    """Each of `probabilities` is CLASS=COLUMN, or the column of the class 1 or true.

    With those, a file needs no column of predictions. `only` has the split and step to score.
    The class whose probability comes last is the positive one.
    """
    needed, optional = answer_columns(prediction, probabilities)
    table = read_evaluation(path, [*grouping.columns, *needed], optional, only, grouping)
    return predictions_in(table, grouping, prediction, probabilities, train)


def read_evaluation(
    source: Path | NamedFrame,
    needed: Sequence[str],
    optional: Sequence[str],
    only: Mapping[str, str],
    grouping: GroupColumns,
) -> DataTable:
    """The rows of one split and step."""
    needed = [*needed, *only]
    optional = [name for name in (*optional, *OF_TRIALS) if name not in needed]
    if isinstance(source, NamedFrame):
        table = source.read(needed, optional)
    else:
        table = read_columns(source, needed, optional=optional)
    return _one_evaluation(table, only, [grouping.label, *grouping.attributes])


def predictions_in(
    table: DataTable,
    grouping: GroupColumns,
    prediction: str | None = None,
    probabilities: Sequence[str] = (),
    train: Path | None = None,
) -> Predictions:
    """Of the rows that have a label."""
    table, actual = grouping.labelled(table)
    own = answers_in(table, actual, grouping, prediction, probabilities)
    together = grouping.keep_together
    groups, sizes = groups_in(table, actual, grouping, train)
    clusters = grouping.rules.clusters(table[together]) if together else None
    answers = own.labels, own.predictions, own.classes, own.log_probabilities
    return Predictions(*answers, groups, groups, sizes, clusters=clusters, positive=own.positive)


def _one_evaluation(table: DataTable, only: Mapping[str, str], groups: Sequence[str]) -> DataTable:
    """A trial's predictions.parquet holds every split, at each step that a rule selected."""
    path, is_trials = table.path, all(name in table for name in OF_TRIALS)
    for column in filter(table.__contains__, ("split", "step")):
        values = table[column].distinct[0]
        listed = f"{', '.join(values):.200}"
        if column in only:
            if not (chosen := find_names(table[column], [name_of(only[column])]) == 0).any():
                raise InputError(f"--{column}: found {only[column]!r}, but {path} has {listed}.")
            table = table.take(chosen)
        elif len(values) > 1 and column not in groups:
            problem = f"{path} has the {column}s {listed}"
            if is_trials:
                raise InputError(f"{problem}. Choose one with --{column}.")
            logger.warning("%s, which are scored as one. Choose one with --%s.", problem, column)
    if is_trials and "group" in table:
        table = table.with_texts("group", ["" if g == "-1" else g for g in table["group"].texts()])
    if is_trials and not (scored := _flags(table, "scored")).all():
        message = "%s: dropped %d validation examples that the model was trained on."
        logger.warning(message, path, (~scored).sum())
        return table.take(scored)
    return table


def _flags(table: DataTable, column: str) -> Mask:
    _, firsts, codes = np.unique(table[column].distinct[1], return_index=True, return_inverse=True)
    return np.array([row.flag(column) for row in table.take(firsts)])[codes]
