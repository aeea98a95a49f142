"""The predicted classes and the probabilities that a table's columns hold."""

import logging
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from shortcutbench.data.column_rules import ColumnRules
from shortcutbench.data.data_table import DataTable
from shortcutbench.errors import InputError
from shortcutbench.evaluate.group_columns import GroupColumns
from shortcutbench.evaluate.predictions import Codes, Floats
from shortcutbench.preprocessing.columns.cells import name_of, plain_number
from shortcutbench.preprocessing.columns.column import Column, Notation
from shortcutbench.preprocessing.columns.names import Names, find_names
from shortcutbench.preprocessing.columns.numbers import to_numbers
from shortcutbench.preprocessing.columns.numerals import matches

ROUNDING = 0.006
"""How far each probability may have been moved by saving it with two decimals."""
OVERSHOOT = 1e-6
"""How far arithmetic in float32 may have moved a probability beyond 0 or 1."""
PREDICTION = "prediction"
OF_PREDICT = "probability."
"""What `bench predict` puts before a class's name."""

logger = logging.getLogger(__name__)


def answer_columns(
    prediction: str | None, probabilities: Sequence[str]
) -> tuple[list[str], list[str]]:
    """Those that a table needs, and those that it may have."""
    column, given = prediction or PREDICTION, [entry.rpartition("=")[2] for entry in probabilities]
    if given:
        return ([*given, column], []) if prediction else (given, [column])
    # Another column of predictions than `bench predict`'s is not the one that these belong to.
    return [column], [f"{OF_PREDICT}*"] * (column.lower() == PREDICTION)


class WrittenAnswers(NamedTuple):
    names: list[str]
    """The classes, and then any predictions that are none."""
    classes: int
    labels: Codes
    predictions: Codes
    log_probabilities: Floats | None
    positive: int


def answers_in(
    table: DataTable,
    actual: Names,
    grouping: GroupColumns,
    prediction: str | None,
    probabilities: Sequence[str],
) -> WrittenAnswers:
    """`actual` has the label of every row."""
    given = [entry.rpartition("=")[::2] for entry in probabilities]
    path, column = table.path, prediction or PREDICTION
    _check_classes(table[grouping.label], actual, grouping.rules)
    named = _classes_named([name for name, _ in given if name.strip()], actual)
    classes = sorted({*actual.values, *named})
    columns = _by_class(named, [c for _, c in given], classes) if given else {}
    if not given:
        columns = _of_predict(table, [*grouping.columns, column], actual)
        classes = sorted({*classes, *columns})
    predicted = (
        predicted_classes(table[column], classes, grouping.rules) if column in table else None
    )
    if not predicted and len(classes := sorted({*classes, *columns})) < 2:
        raise InputError(
            f"{path} has no column {column}, and only the class {classes[0]!r} is known. Add the "
            "column, or give --probability CLASS=COLUMN for another class."
        )
    codes = {name: code for code, name in enumerate(predicted.values if predicted else classes)}
    labels = np.array([codes[name] for name in actual.values])[actual.codes]
    predictions, logs = predicted.codes if predicted else labels[:0], None
    if columns:
        with np.errstate(divide="ignore"):
            logs = np.log(_probabilities(table, columns, [*codes]))
        if not predicted:
            logger.info("%s has no column %s, so the likeliest class is scored.", path, column)
            predictions = logs.argmax(axis=1)
    names = [*codes]
    _warn_of_odd_classes(actual, {*compress(codes, np.bincount(predictions))})
    positive = codes.get([*columns][-1], 1) if columns else 1
    return WrittenAnswers(names, len(classes), labels, predictions, logs, positive)


def _warn_of_odd_classes(labels: Names, predicted: set[str]) -> None:
    sizes = dict(zip(labels.values, np.bincount(labels.codes), strict=False))
    classes = {name for name, size in sizes.items() if size}
    if len(predicted) == 1 < len(classes):
        logger.warning("the model always gives one class, %r, whatever the input.", *predicted)
    if "-1" in classes - predicted and classes != {"-1", "1"}:
        logger.warning(
            "%d labels are -1, which is never predicted. They count as wrong, so remove their rows "
            "if -1 stands for a hidden label.",
            sizes["-1"],
        )


def _check_classes(column: Column, actual: Names, rules: ColumnRules) -> None:
    """Whole numbers pass, since a few test examples may have any of many classes' numbers."""
    if any(map(_is_fraction, actual.values)) and rules.bins_of(column):
        raise InputError(
            f"{column.places.path()}: {column.name} holds {len(actual.values):,} different "
            "numbers, and regression is not supported. Give classes, or ranges with --bins."
        )


def _of_predict(table: DataTable, asked: Collection[str], actual: Names) -> dict[str, str]:
    """The column of each class, if the file is one that `bench predict` wrote."""
    columns = [c for c in table.columns if c.lower().startswith(OF_PREDICT) and c not in asked]
    named = _classes_named([name[len(OF_PREDICT) :] for name in columns], actual)
    if not len({*named}) == len(named) > 1:
        return {}
    try:
        _probabilities(table, by_class := dict(zip(named, columns, strict=True)), named)
    except InputError as error:  # Nobody asked for them, so they stop nothing.
        logger.warning("the columns %s* are not used: %s", OF_PREDICT, error)
        return {}
    return by_class


def _classes_named(names: Sequence[str], actual: Names) -> list[str]:
    return Names([*map(name_of, names)], np.arange(len(names))).spelt_as(actual.values).values


def predicted_classes(column: Column, classes: list[str], rules: ColumnRules) -> Names:
    """A class that no label has is a wrong answer, unless it looks like a mistake in the file.

    The values begin with `classes`.
    """
    found = find_names(column, classes)
    rows = np.flatnonzero(found < 0)
    others = rules.names(column.take(rows)).by_row()
    for name in (unknown := Counter(others)):
        remedy, row = "", rows[others.index(name)]
        if not name:
            raise column.error(row, "Fill it in, or remove the row.")
        if _is_fraction(name):
            remedy = "Give the predicted classes here, and probabilities with --probability."
        elif len(classes) > 1 and len(others) == len(found):
            remedy = "Write the classes alike in both columns."
        if remedy:
            raise column.error(row, f", but the labels are {', '.join(classes)[:200]}. {remedy}")
    if unknown:
        message = "%d predictions are no label's class, and count as wrong: %.200s"
        logger.warning(message, len(others), ", ".join(map(repr, unknown)))
    codes = {name: code for code, name in enumerate(dict.fromkeys([*classes, *unknown]))}
    found[rows] = [codes[name] for name in others]
    return Names([*codes], found)


def _by_class(named: list[str], columns: list[str], classes: list[str]) -> dict[str, str]:
    """The column of each class. With two classes, one of them may go without."""
    if not named and len(columns) == 1:
        for pair in (("0", "1"), ("-1", "1"), ("false", "true")):
            if {*classes} <= {*pair}:
                return {pair[1]: columns[0]}
    if len({*named}) == len(columns) and (len(columns) == len(classes) or len(classes) == 2):
        return dict(zip(named, columns, strict=True))
    raise InputError(
        f"--probability: the classes are {', '.join(classes)[:200]}. Give CLASS=COLUMN once for "
        "each of them, or for one of two."
    )


def _probabilities(table: DataTable, columns: dict[str, str], classes: list[str]) -> Floats:
    """With a column for each of `classes`."""
    given = np.stack([_probability(table[name]) for name in columns.values()], axis=1)
    totals = given.sum(axis=1)
    if len(columns) == 1:
        return np.stack([totals if name in columns else 1 - totals for name in classes], axis=1)
    for n in np.flatnonzero(abs(totals - 1) > ROUNDING * len(columns)).tolist():
        raise table.places.error(
            n, f"the probabilities add up to {totals[n]:.3g}. Give all the classes'."
        )
    own = dict(zip(columns, given.T, strict=True))
    return np.stack([own.get(name, 0 * totals) for name in classes], axis=1)


def _probability(column: Column) -> Floats:
    # No probability is in the thousands, so 1.000 and 1,000 are both 1.
    has_commas = column.values.type == pa.large_string() and matches(column.values, ",").any()
    notation = Notation(decimal="," if has_commas else ".")
    numbers = to_numbers(replace(column, notation=notation)).values.to_numpy()
    for row in np.flatnonzero(~(abs(numbers - 0.5) <= 0.5 + OVERSHOOT)):
        raise column.error(row, "Give a probability from 0 to 1.")
    return numbers.clip(0, 1)


def _is_fraction(name: str) -> bool:
    return (number := plain_number(name)) is not None and not number.is_integer()
