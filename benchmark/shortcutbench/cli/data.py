"""`bench data`."""

import json
import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from shortcutbench.cli.options import AsJson, Assignments

if TYPE_CHECKING:
    from shortcutbench.data.dataset import Data, Dataset

Name = Annotated[str, typer.Argument(help="As in `bench list datasets`.")]

app = typer.Typer(help="Get and inspect datasets.", no_args_is_help=True)
logger = logging.getLogger(__name__)


@app.command()
def get(
    name: Name,
    assignments: Assignments = None,
    source: Annotated[
        str | None,
        typer.Option(
            "--from", metavar="URL|FILE", help="A tar or zip archive, instead of the usual one."
        ),
    ] = None,
    sha256: Annotated[str | None, typer.Option(help="Refuse an archive with another hash.")] = None,
) -> None:
    """Download, check and unpack a dataset, and print its folder."""
    from shortcutbench.data.dataset import FolderDataset
    from shortcutbench.data.download import download

    dataset = _dataset(name, assignments or [])
    if not isinstance(dataset, FolderDataset):
        logger.info("%s needs no download", name)
        return
    logger.info("Terms of %s: %s", name, dataset.terms)
    download(dataset, source, sha256)
    _load(dataset)
    print(dataset.folder)


@app.command()
def show(name: Name, assignments: Assignments = None, as_json: AsJson = False) -> None:
    """Print a dataset's split sizes, group counts and fingerprint."""
    from shortcutbench.report.text import markdown_table

    card = _load(_dataset(name, assignments or [])).card
    sizes = card.group_sizes
    if as_json:
        splits = {
            s: {"size": sum(groups.values()), "groups": groups} for s, groups in sizes.items()
        }
        print(json.dumps({"fingerprint": card.fingerprint, "splits": splits}, indent=1))
        return
    rows = [
        {"Group": g, **{split: f"{sizes[split][g]:,}" for split in sizes}} for g in sizes["train"]
    ]
    rows.append({"Group": "all", **{split: f"{sum(sizes[split].values()):,}" for split in sizes}})
    print(f"{markdown_table(rows)}\n\nFingerprint: {card.fingerprint}")


def _load(dataset: "Dataset") -> "Data":
    data = dataset.load()
    differences = [
        f"{split} has {found:,} examples, not {size:,}"
        for split, size in dataset.published_sizes().items()
        if (found := len(data.splits.get(split, ()))) != size
    ]
    if differences:
        logger.warning("this is not the published %s: %s.", dataset.name, "; ".join(differences))
    return data


def _dataset(name: str, assignments: list[str]) -> "Dataset":
    from shortcutbench.sweep.reading import read_assignment, read_mapping
    from shortcutbench.sweep.run_settings import RunReader, located
    from shortcutbench.sweep.tree import Block, Place, lay_over

    tree = read_mapping({"dataset": name}, Place("bench data", Path.cwd()))
    for assignment in assignments:
        override = read_assignment(assignment)
        # As in a sweep, or without the leading "dataset.".
        if "dataset" not in override.entries:
            override = Block(override.place, {"dataset": override})
        tree = lay_over(tree, override)
    reader = RunReader()
    with located(tree):
        dataset = reader.plugin(tree, "dataset", "datasets")
    reader.check_all_used()
    return dataset
