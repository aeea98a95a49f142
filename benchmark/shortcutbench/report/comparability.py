"""Whether a row of ours can be compared with a published one, and the table of data sizes."""

from collections.abc import Sequence
from statistics import fmean

from shortcutbench.report.cells import Cell, Column, Line, Table
from shortcutbench.report.facts import results_of
from shortcutbench.report.papers import PaperRow, PaperTable, Task
from shortcutbench.report.rows import Row

MEANING = (
    "Comparable means the paper's backbone, tuning, image size, split sizes and selection rule, "
    "and no far shorter training. Other settings can still differ."
)
SIZE_TITLES = {"train": "Train", "val": "ID", "test": "OOD"}


def obstacles(paper: PaperTable, task: Task, theirs: PaperRow, ours: Row) -> dict[str, str]:
    """By a word for each kind of difference: a sentence that spells it out."""
    settings, sizes = ours.settings, split_sizes(ours)
    pairs = {
        "backbone": (settings["model.backbone"], task.backbone or theirs.backbone),
        "tuning": (settings["model.tuning"], theirs.tuning or "not stated"),
        "image size": (settings.get("model.image_size") or task.image_size, task.image_size),
        "selection": (ours.rule, task.select),
    }
    found = {
        kind: f"Our {kind} is {own}, and the paper's is {published}."
        for kind, (own, published) in pairs.items()
        if own != published
    }
    if any(sizes.get(split) != size for split, size in task.sizes.items()):
        known = any(sizes.get(split, size) != size for split, size in task.sizes.items())
        known |= not task.sizes.keys() <= {*ours.info.splits}
        found["data size" if known else "unknown data size"] = (
            f"Our {task.dataset} has {' / '.join(_size(sizes, ours, s) for s in task.sizes)} "
            f"examples in {' / '.join(task.sizes)}, and the paper's has "
            f"{' / '.join(f'{size:,}' for size in task.sizes.values())}."
        )
    steps = [result.steps for result in results_of(ours) if result.steps]
    if steps and "train.batch_size" in settings:
        passes = (
            fmean(steps) * settings["train.batch_size"] / sizes.get("train", task.sizes["train"])
        )
        if paper.epochs and passes < paper.epochs / 2:
            found["training length"] = f"We train for under half the paper's {paper.epochs} epochs."
        elif not paper.epochs and passes < 1:
            found["training length"] = "We train for under one pass over the data."
    return found


def split_sizes(row: Row) -> dict[str, int]:
    """Those that the records give."""
    if row.info.group_sizes:
        return {split: sum(sizes.values()) for split, sizes in row.info.group_sizes.items()}
    sizes: dict[str, int] = {}
    for selection in [*row.selections.values()][:1]:
        for name, value in selection.metrics.items():
            split, is_size, _ = name.partition(".group_size.")
            if is_size and not (split == "val" and row.info.trains_on_validation):
                sizes[split] = sizes.get(split, 0) + int(value or 0)
    return sizes


def _size(sizes: dict[str, int], row: Row, split: str) -> str:
    if split in sizes:
        return f"{sizes[split]:,}"
    return "unrecorded" if split in row.info.splits else "none"


def sizes_table(paper: PaperTable, rows: Sequence[Row], published: bool) -> Table:
    lines = []
    for task in paper.tasks.values():
        copies = {r.info.identity["data"]: r for r in rows if r.settings["dataset"] == task.dataset}
        for row in copies.values():
            sizes = split_sizes(row)
            own = [_size(sizes, row, split) for split in SIZE_TITLES]
            lines.append([task.title, "ours", *own, str(len(row.info.classes)), ""])
        if published:
            same = {split_sizes(row) == task.sizes for row in copies.values()}
            verdict = "not run" if not same else "yes" if all(same) else "no: data size"
            theirs = [f"{task.sizes[split]:,}" for split in SIZE_TITLES]
            lines.append([task.title, "published", *theirs, str(task.classes), verdict])
        elif not copies:
            lines.append([task.title, "not run", *[""] * 5])
    numbers = [Column(title, numeric=True) for title in (*SIZE_TITLES.values(), "Classes")]
    columns = [Column("Dataset"), Column("Source"), *numbers, *[Column("Comparable")] * published]
    return Table(
        f"After {paper.title} of {paper.source}: examples in each split.",
        columns,
        [Line(line[0], [*map(Cell, line[: len(columns)])]) for line in lines],
    )
