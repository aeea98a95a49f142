"""What `bench predict` is asked about: tables, image files and folders, or typed texts."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from shortcutbench.data.images import is_image
from shortcutbench.data.tables.folders import files_in
from shortcutbench.data.tables.hub import HUB
from shortcutbench.data.tables.reading import read_columns
from shortcutbench.data.vectors import Vectors
from shortcutbench.errors import InputError
from shortcutbench.export.saved_model import SavedExport
from shortcutbench.inputs.types import INPUT_TYPES

WHAT_TO_GIVE = {
    "images": "nothing to predict. Give images, their folder or a table.",
    "texts": "give either a table of texts or --text.",
    "vectors": "nothing to predict. Give a table, or a .npy file.",
}

logger = logging.getLogger(__name__)


class ListedInput(NamedTuple):
    cells: dict[str, str]
    """What the output repeats, to say which example a row is about."""
    input: Any


@dataclass(frozen=True)
class Listing:
    model: SavedExport
    named_columns: Sequence[str]
    kept: Sequence[str]
    root: Path | None

    def __post_init__(self) -> None:
        given, usual = self.columns, self.model.spec.columns
        if len(given) != len(usual) or len(set(given)) != len(given):
            wanted = f"{len(usual)} different ones: {', '.join(usual):.200}" if usual[1:] else "one"
            raise InputError(f"--column: found {', '.join(given)}, but the model reads {wanted}.")
        for name in (*given, *self.kept):
            if name == "prediction" or name.startswith("probability."):
                raise InputError(f"the output has its own column {name}. Rename yours.")

    @property
    def columns(self) -> Sequence[str]:
        return self.named_columns or self.model.spec.columns

    @property
    def modality(self) -> str:
        return self.model.modality

    def read(self, paths: Sequence[Path], texts: Sequence[str]) -> list[ListedInput]:
        if texts and self.modality != "texts":
            raise InputError(f"--text is for a model of texts, and this one reads {self.modality}.")
        if bool(paths) == bool(texts):
            raise InputError(WHAT_TO_GIVE[self.modality])
        if texts:
            return self._typed(texts)
        return [example for path in paths for example in self._examples(path)]

    def _typed(self, texts: Sequence[str]) -> list[ListedInput]:
        self._check_nothing_is_kept("--text")
        width = len(self.columns)
        if len(texts) % width:
            raise InputError("this model reads pairs of texts. Give --text twice for each pair.")
        groups = (texts[at : at + width] for at in range(0, len(texts), width))
        return [ListedInput(dict(zip(self.columns, parts, strict=True)), parts) for parts in groups]

    def _examples(self, path: Path) -> Iterator[ListedInput]:
        if not (path.exists() or str(path).startswith(HUB)):
            hint = ", or give a text with --text" if self.modality == "texts" else ""
            raise InputError(f"there is no file {path}. Check the path{hint}.")
        if self.modality == "vectors" and path.suffix.lower() == ".npy":
            self._check_nothing_is_kept(str(path))
            vectors = enumerate(Vectors.from_file(path).values, 1)
            return (ListedInput({"row": str(row)}, vector) for row, vector in vectors)
        # A folder is also how a Hugging Face dataset comes, which is a table.
        is_gallery = path.is_dir() and self.modality == "images" and not self.named_columns
        if not (is_gallery or is_image(path)):
            return self._rows(path)
        if self.modality != "images":
            raise InputError(f"{path} is an image, and this model reads {self.modality}.")
        self._check_nothing_is_kept(str(path))
        files = _images_in(path) if is_gallery else [path]
        return (ListedInput({self.columns[0]: str(file)}, file) for file in files)

    def _rows(self, path: Path) -> Iterator[ListedInput]:
        wanted = list(dict.fromkeys([*self.columns, *self.kept]))
        by_default = not (self.named_columns or self.kept or self.model.spec.encoder)
        advice = "Name the input's column with --column." if by_default else ""
        folder = self.root or (path if path.is_dir() else path.parent)
        spec, lists = self.model.spec, self.columns if self.modality == "vectors" else ()
        rows = read_columns(path, wanted, advice=advice, lists=lists)
        examples = INPUT_TYPES[self.model.modality].from_rows(rows, self.columns, folder, spec)
        for row, example in zip(rows, examples, strict=True):
            yield ListedInput({column: row.cells[column] for column in wanted}, example)

    def _check_nothing_is_kept(self, what: str) -> None:
        if self.kept:
            raise InputError(f"--keep copies a table's columns, and {what} is no table.")


def _images_in(folder: Path) -> list[Path]:
    files = sorted(files_in(folder))
    images = [path for path in files if is_image(path)]
    if not images:
        raise InputError(f"{folder} holds no images. For a Hugging Face dataset, add --column.")
    if others := [path for path in files if not is_image(path)]:
        message = "%s: files that are in no known image format are left out (%d, such as %s)."
        logger.warning(message, folder, len(others), others[0].name)
    return images
