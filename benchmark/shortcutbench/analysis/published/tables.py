"""The papers' tables: their layouts and published figures, from the YAML files here."""

from functools import cache
from importlib.resources import files
from typing import Any

from ruamel.yaml import YAML

from shortcutbench.settings import Settings

PAPERS = ("cpt", "curriculum")


class Task(Settings):
    """A dataset as the paper used it."""

    title: str
    dataset: str
    sizes: dict[str, int]
    classes: int | None = None
    select: str
    metrics: dict[str, str]
    """Each column's metric, with its title."""
    backbone: str | None = None
    """For a table that has a block of columns for each backbone."""
    image_size: int | None = None


class PaperRow(Settings):
    title: str
    match: str
    """The pattern of the rows of ours that belong here."""
    backbone: str | None = None
    tuning: str | None = None
    """None if the paper does not say."""
    epochs: int | None = None
    """Its own training, if the table gives none for all its rows."""
    size: str | dict[str, str] = ""
    """What it trains, as the paper prints it: for all tasks, or by task."""
    figures: dict[str, list[str]] = {}
    """By task: each metric as printed."""


class PaperTable(Settings):
    title: str
    source: str
    layout: dict[str, Any] = {}
    """The keys of a `table` block that it sets."""
    tasks: dict[str, Task]
    metadata: list[str] = []
    rows: list[PaperRow] = []
    """None, for a table of the tasks' sizes."""
    epochs: int | None = None
    """The paper's shortest training, if it gives one."""
    notes: list[str] = []


@cache
def paper_tables(paper: str) -> dict[str, PaperTable]:
    text = (files(__package__) / f"{paper}.yaml").read_text(encoding="utf-8")
    content = YAML(typ="safe").load(text)
    return {
        name: PaperTable(source=content["source"], **table)
        for name, table in content["tables"].items()
    }


def paper_table(name: str) -> PaperTable | None:
    paper = name.partition("_")[0]
    return paper_tables(paper).get(name) if paper in PAPERS else None


def layout_names() -> list[str]:
    return [name for paper in PAPERS for name in paper_tables(paper)]
