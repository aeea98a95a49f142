"""The page's glossary, which has only the terms that the page uses."""

import inspect
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from shortcutbench.analysis.columns import MetricColumn, quantity
from shortcutbench.plugins import registry
from shortcutbench.report.figures.figure_group import FigureGroup


@dataclass(frozen=True)
class Definition:
    name: str
    meaning: str
    pattern: str = ""
    """What shows that a text uses it, if not its name as a column's title."""

    @property
    def title(self) -> str:
        """That of the column which it explains."""
        return self.name.partition(", ")[0]

    def is_in(self, text: str) -> bool:
        return bool(re.search(self.pattern or f"^{re.escape(self.name)}$", text, re.MULTILINE))


FIXED = (
    Definition(
        "Row", "One method with its settings. Its scores summarise one trial for each seed.", "row"
    ),
    Definition("Seeds", "The number of trials in a row. “3 of 4” means that one has no result."),
    Definition(
        "Interval",
        "Two numbers in square brackets after a score. They are a 95% confidence interval, which "
        "covers the choice of seeds and of examples.",
        "interval",
    ),
    Definition(
        "Tie, ≈",
        "A row that cannot be told from the best: the paired interval of their difference, "
        "corrected for the number of rivals, includes 0. A tie does not show that they are equal.",
        "[Tt]ies",
    ),
    Definition("Baseline", "The row that the others are compared with.", "[Bb]aseline|^Against$"),
    Definition("Runner-up", "The row with the second best validation score.", "runner-up"),
    Definition(
        "Group labels",
        "The splits whose true groups a row read. “val” alone means only to choose a checkpoint, "
        "and “none” that it read none. A percentage is the share that was known.",
        "[Gg]roup labels",
    ),
    Definition(
        "val (trained on)",
        "The row trained on group labels of the validation split.",
        r"val \(.*trained on",
    ),
    Definition(
        "Groups", "Where the groups that a row saw came from. “given” means from the dataset."
    ),
    Definition("Tuning", "Which of the model's parameters train."),
    Definition("Sampler", "How the examples of each batch are drawn."),
    Definition("natural", "This sampler gives every example the same chance."),
    Definition("balanced", "As a sampler, it gives every group the same chance."),
    Definition("class_balanced", "This sampler gives every class the same chance."),
    Definition("every_group", "This sampler puts every group into each batch."),
    Definition("own", "The method draws its examples itself, and uses no sampler."),
    Definition("Settings", "The other settings in which the rows differ."),
    Definition(
        "Searched", "The hyperparameters that validation chose, and how many sets were tried."
    ),
    Definition(
        "Trains once", "“no” if the row needs an earlier training run, such as a first stage."
    ),
    Definition("Params", "The number of trainable parameters, with the head."),
    Definition("Trainable", "The share of the backbone's parameters that train."),
    Definition(
        "collapsed",
        "Said of a seed that predicts one class, or scores far below the others. It still counts.",
        "collapsed",
    ),
)


def terms_used(texts: Sequence[str], figure_groups: Sequence[FigureGroup]) -> list[Definition]:
    text = "\n".join(texts)
    return [term for term in (*_of_data(figure_groups), *_of_metrics(), *FIXED) if term.is_in(text)]


def _of_data(figure_groups: Sequence[FigureGroup]) -> Iterator[Definition]:
    validation = "The split that chooses checkpoints, hyperparameters and rows."
    test = "The split that is reported, and that chooses nothing."
    if names := {g.info.config.dataset: None for g in figure_groups if g.has_challenge_set}:
        validation += f" In {', '.join(names)} it is in-distribution: like the training data."
        test += f" In {', '.join(names)} it is a challenge set, on which the shortcut fails."
    yield Definition("Val, validation", validation, "[Vv]al")
    yield Definition("Test", test, "[Tt]est")
    yield Definition(
        "Group",
        "Usually one class with one value of an attribute that a model might use as a shortcut.",
        "[Gg]roup",
    )
    if notes := "".join(dict.fromkeys(figure_group.c_note for figure_group in figure_groups)):
        meaning = "A vector with each group's priority. A higher entry asks for a lower loss."
        yield Definition("c", meaning + notes, r"\bc=\[")


def _of_metrics() -> Iterator[Definition]:
    """By both the title of its column and its name in sentences and on axes."""
    for name, metric in registry.load_all("metrics").items():
        if (column := MetricColumn.parse(name, {})) and (meaning := inspect.getdoc(metric)):
            words = {word.lower(): word for word in (quantity(name, {}), column.title)}
            pattern = "|".join(map(re.escape, words))
            title = ", ".join(reversed(words.values()))
            yield Definition(title, meaning.partition("\n")[0], rf"(?i)\b({pattern})\b")
