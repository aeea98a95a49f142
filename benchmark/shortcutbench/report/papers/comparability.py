"""Whether a row of ours can be compared with a published one, and the table of data sizes."""

from collections.abc import Sequence
from statistics import fmean

from shortcutbench.analysis.published.tables import PaperRow, PaperTable, Task
from shortcutbench.analysis.rows import ResultRow
from shortcutbench.report.tables.cells import Cell, Line, ShownColumn, Table

MEANING = (
    "Comparable means the paper's backbone, tuning, image size, split sizes and selection rule, "
    "and no far shorter training. Other settings can still differ."
)
SIZE_TITLES = {"train": "Train", "val": "ID", "test": "OOD"}


def mismatches(paper: PaperTable, task: Task, theirs: PaperRow, ours: ResultRow) -> dict[str, str]:
    """By a word for each kind of difference: a sentence that spells it out."""
    config, sizes = ours.config, split_sizes(ours)
    pairs = {
        "backbone": (config.backbone, task.backbone or theirs.backbone),
        "tuning": (config.tuning, theirs.tuning or "not stated"),
        "image size": (config.image_size or task.image_size, task.image_size),
        "selection": (ours.rule, task.select),
    }
    found = {
        kind: f"Our {kind} is {own}, and the paper's is {published}."
        for kind, (own, published) in pairs.items()
        if own != published
    }
    if any(sizes.get(split) != size for split, size in task.sizes.items()):
        found["data size"] = (
            f"Our {task.dataset} has {' / '.join(_size(sizes, s) for s in task.sizes)} "
            f"examples in {' / '.join(task.sizes)}, and the paper's has "
            f"{' / '.join(f'{size:,}' for size in task.sizes.values())}."
        )
    steps = [result.steps for result in ours.results if result.steps]
    if steps and config.batch_size:
        passes = fmean(steps) * config.batch_size / sizes.get("train", task.sizes["train"])
        if (epochs := theirs.epochs or paper.epochs) and passes < epochs / 2:
            found["training length"] = f"We train for under half the paper's {epochs} epochs."
        elif not epochs and passes < 1:
            found["training length"] = "We train for under one pass over the data."
    return found


def split_sizes(row: ResultRow) -> dict[str, int]:
    return {split: sum(sizes.values()) for split, sizes in row.info.group_sizes.items()}


def _size(sizes: dict[str, int], split: str) -> str:
    return f"{sizes[split]:,}" if split in sizes else "none"


def sizes_table(paper: PaperTable, rows: Sequence[ResultRow], published: bool) -> Table:
    lines = []
    for task in paper.tasks.values():
        copies = {r.info.fingerprint: r for r in rows if r.config.dataset == task.dataset}
        for row in copies.values():
            sizes = split_sizes(row)
            own = [_size(sizes, split) for split in SIZE_TITLES]
            lines.append([task.title, "ours", *own, str(len(row.info.classes)), ""])
        if published:
            same = {split_sizes(row) == task.sizes for row in copies.values()}
            comparable = "not run" if not same else "yes" if all(same) else "no: data size"
            theirs = [f"{task.sizes[split]:,}" for split in SIZE_TITLES]
            lines.append([task.title, "published", *theirs, str(task.classes), comparable])
        elif not copies:
            lines.append([task.title, "not run", *[""] * 5])
    numbers = [ShownColumn(title, numeric=True) for title in (*SIZE_TITLES.values(), "Classes")]
    columns = [
        ShownColumn("Dataset"),
        ShownColumn("Source"),
        *numbers,
        *[ShownColumn("Comparable")] * published,
    ]
    return Table(
        f"After {paper.title} of {paper.source}: examples in each split.",
        columns,
        [Line(line[0], [*map(Cell, line[: len(columns)])]) for line in lines],
        title="Sizes of the splits",
    )
