"""A table's images, texts or vectors."""

import os
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path

from numpy.typing import ArrayLike

from shortcutbench import ColumnRules, DataTable, ImageFiles, InputError, Texts, Vectors, warn
from shortcutbench_datasets._shared.holding_out import identities_of

Inputs = ImageFiles | Texts | Vectors


def read_texts(table: DataTable, columns: Sequence[str]) -> Texts:
    return Texts(*(table[column].filled() for column in columns))


def read_images(table: DataTable, column: str, folder: Path) -> ImageFiles:
    """The paths may begin with a folder of the computer that wrote the table."""
    rows = [*table]
    names = [row.text(column).replace("\\", "/") for row in rows]
    foreign = _foreign_folder(names, folder)
    images = ImageFiles(
        [
            row.image(folder, name.removeprefix(foreign))
            for row, name in zip(rows, names, strict=True)
        ]
    )
    if foreign:
        warn(
            "%s: no image is where the column %s says, so all are read from %s, without the %r "
            "that begins each path.",
            *(rows[0].path, column, folder, foreign),
        )
    if unreadable := images.first_unreadable():
        raise rows[unreadable[0]].error(unreadable[1])
    return images


def read_embeddings(table: DataTable, source: str | Path, listed: int) -> Vectors:
    """A .npy file has a vector for each of the `listed` rows, dropped ones too."""
    if isinstance(source, str):
        return Vectors.from_embeddings(table, source)
    vectors = Vectors.from_file(source)
    if len(vectors) != listed:
        raise InputError(
            f"{source} has {len(vectors):,} rows, and {table.path} has {listed:,}. Give a "
            "vector for each of the table's rows, in its order."
        )
    return vectors[table.positions]


def feature_identities(
    features: DataTable, rules: ColumnRules, labels: ArrayLike, groups: ArrayLike
) -> list[str]:
    """Equal for copies of one row, however their cells are spelt."""

    def folded(name: str) -> str:
        try:
            return repr(float(name.replace(",", ".")))
        except ValueError:
            return unicodedata.normalize("NFKC", name).casefold()

    values = []
    for column in features.columns.values():
        if column.holds_numbers and not rules.is_listed(column):
            names, codes = column.distinct  # These are float64, so their texts are their reprs.
        else:
            found, codes = rules.names(column)
            names = [*map(folded, found), ""]
        values.append((names, codes))
    return identities_of(values, labels, groups)


def _foreign_folder(names: Sequence[str], folder: Path) -> str:
    """The start that all `names` share and without which most are files in `folder`.

    There is none if any name is a file as it stands, since the others are then just missing.
    """
    shared = os.path.commonprefix(names)  # noqa: RUF071
    starts = [shared[: at + 1] for at, letter in enumerate(shared) if letter == "/"]

    def found(start: str) -> Iterator[bool]:
        # Unlike Path.is_file, this does not raise for a name that is too long.
        return (os.path.isfile(folder / name.removeprefix(start)) for name in names)  # noqa: PTH113

    return "" if any(found("")) else max(["", *starts], key=lambda start: sum(found(start)))
