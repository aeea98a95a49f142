"""Anyone's predictions, from a table with a row for each example."""

import logging
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from shortcutbench.data.codes import crossed_codes
from shortcutbench.data.column_rules import ColumnRules
from shortcutbench.data.data_table import DataTable
from shortcutbench.data.tables.frames import NamedFrame
from shortcutbench.data.tables.reading import read_columns
from shortcutbench.errors import InputError
from shortcutbench.evaluate.predictions import Codes, Floats, Groups, Mask, Predictions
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
OF_TRIALS = ("split", "step", "scored")
"""The columns that tell a trial's own predictions from other files."""

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class GroupColumns:
    label: str
    attributes: Sequence[str]
    overlapping: bool
    """Whether each attribute makes groups by itself, instead of with all the others."""
    rules: ColumnRules = field(default_factory=ColumnRules)
    keep_together: str | None = None
    """The column whose rows with one value are resampled together."""
    with_margins: bool = False
    """Whether each attribute's values are groups too, or the classes if there is no attribute."""

    @property
    def columns(self) -> list[str]:
        return [self.label, *self.attributes, *filter(None, [self.keep_together])]

    def labelled(self, table: DataTable) -> tuple[DataTable, Names]:
        """The rows that have a label, and their classes."""
        labels = self.rules.classes(table[self.label])
        known = labels.codes >= 0
        return table.without(~known, "without a label"), labels.take(known)

    def members(self, names: Mapping[str, Names]) -> dict[tuple[str, ...], Codes]:
        """For each group's COLUMN=VALUE terms, its rows. A missing attribute makes no group."""
        crossed = [[a] for a in self.attributes] if self.overlapping else [self.attributes]
        margins = [[name] for name in self.attributes or [self.label] if self.with_margins]
        members = {}
        for columns in [*([self.label, *own] for own in crossed if own), *margins]:
            rows = _rows_by_names([names[column] for column in columns])
            for cell in filter(all, rows):
                members[*map("=".join, zip(columns, cell, strict=True)),] = rows[cell]
        return {terms: members[terms] for terms in sorted(members, key=_group_name)}


def _rows_by_names(columns: Sequence[Names]) -> dict[tuple[str, ...], Codes]:
    # Once they are spelt alike, two of a column's values may be one.
    merged = [np.unique(np.array([*c.values, ""], object), return_inverse=True) for c in columns]
    kinds = crossed_codes([same[c.codes] for c, (_, same) in zip(columns, merged, strict=True)])
    parts = np.split(kinds.argsort(kind="stable"), np.bincount(kinds).cumsum()[:-1])
    spelt = [([*column.values, ""], column.codes) for column in columns]
    return {tuple(values[codes[rows[0]]] for values, codes in spelt): rows for rows in parts}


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


def answer_columns(
    prediction: str | None, probabilities: Sequence[str]
) -> tuple[list[str], list[str]]:
    """Those that a table needs, and those that it may have."""
    column, given = prediction or PREDICTION, [entry.rpartition("=")[2] for entry in probabilities]
    if given:
        return ([*given, column], []) if prediction else (given, [column])
    # Another column of predictions than `bench predict`'s is not the one that these belong to.
    return [column], [f"{OF_PREDICT}*"] * (column.lower() == PREDICTION)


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
    groups, sizes = _groups(table, actual, grouping, train)
    clusters = grouping.rules.clusters(table[together]) if together else None
    answers = own.labels, own.predictions, own.classes, own.log_probabilities
    return Predictions(*answers, groups, groups, sizes, clusters=clusters, positive=own.positive)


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


def _groups(
    table: DataTable, actual: Names, grouping: GroupColumns, train: Path | None
) -> tuple[Groups, dict[str, int]]:
    """With their sizes in training, whose rows then decide the ranges, as they do in a sweep."""
    rules, scored, trained = grouping.rules, {grouping.label: actual}, {}
    if train:
        training, labels = grouping.labelled(read_columns(train, [*scored, *grouping.attributes]))
        trained[grouping.label] = labels
    for name in grouping.attributes:
        if train and (bins := rules.bins_of(training[name])):
            trained[name] = rules.ranges(training[name], bins)
            scored[name] = rules.ranges(table[name], rules.edges(training[name], bins))
        elif train:
            trained[name], scored[name] = rules.names(training[name]), rules.names(table[name])
        else:
            scored[name] = rules.attribute(table[name])
    members = grouping.members(scored)
    in_groups = np.arange(len(members)).repeat([*map(len, members.values())] or 0)
    in_rows = np.concatenate([in_groups[:0], *members.values()])
    if grouping.attributes and (grouped := np.count_nonzero(np.bincount(in_rows))) < len(table):
        message = "%s: the attribute is unknown for %d of %d rows, so group metrics rest on %d."
        logger.warning(message, table.path, len(table) - grouped, len(table), grouped)
    by_attribute = defaultdict(list)
    for code, (_, *values) in enumerate(members):
        if values:  # A margin has only one term.
            by_attribute[*values,].append(code)
    groups = Groups.of_pairs([*map(_group_name, members)], in_groups, in_rows, len(table))
    groups = replace(groups, by_attribute=[*by_attribute.values()])
    if not train:
        return groups, {}
    alike = {name: own.spelt_as(scored[name].values) for name, own in trained.items()}
    sizes = {_group_name(terms): len(own) for terms, own in grouping.members(alike).items()}
    if absent := sorted(sizes.keys() - {*groups.names}):
        message = "train_weighted_acc is undefined: %s has the group %s, and no prediction does."
        logger.warning(message, train, absent[0])
    return groups, sizes


def _group_name(terms: Sequence[str]) -> str:
    return ", ".join(terms)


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
