"""A folder of tables, or of images in a folder for each class, as one table."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import median_high

from shortcutbench.data.data_table import DataTable
from shortcutbench.data.images import is_image
from shortcutbench.data.tables.formats import READERS, read_file, table_suffix
from shortcutbench.data.tables.hub import hugging_face, read_packed
from shortcutbench.data.tables.layout import Layout, is_usual, layout_of, stem
from shortcutbench.data.tables.wanted import MissingColumnError, Wanted
from shortcutbench.data.tables.workbook import WORKBOOK_SUFFIXES
from shortcutbench.errors import InputError
from shortcutbench.preprocessing.columns.column import Places, Source
from shortcutbench.preprocessing.warnings import warn

PACKED_SUFFIXES = (".arrow", ".zip", ".tar", ".bz2", ".xz", ".zst")
DESCRIPTIONS = ("README.md", "dataset_info.json", "dataset_infos.json")


def files_in(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Through links too. Hidden files are left out: macOS puts a ._photo.jpg beside each photo."""
    if (real := folder.resolve()) in above:
        return
    try:
        entries = [path for path in folder.iterdir() if not path.name.startswith(".")]
    except OSError as error:
        raise InputError(f"cannot list {folder}: {error.strerror}. Allow it.") from error
    for path in entries:
        yield from files_in(path, above | {real}) if path.is_dir() else [path]


def read_folder(folder: Path, wanted: Wanted) -> list[DataTable]:
    """A row's split is its column `split`. A warning counts the files that gave no row."""
    files = sorted((f for f in files_in(folder) if f.name not in DESCRIPTIONS), key=str)
    split = next((name for name, known in wanted.spellings.items() if "split" in known), "")
    reader = FolderReader(folder, replace(wanted, optional=[*wanted.optional, split]))
    splits = reader.splits(files)
    parts = [part for own in splits.values() for part in own]
    if split and (len(splits) > 1 or any(split in part for part in parts)):
        parts = [
            part if split in part else part.with_texts(split, [name] * len(part))
            for name, own in splits.items()
            for part in own
        ]
    elif split and split not in wanted.optional:
        raise InputError(f"{folder} has neither splits nor a column {split}. Do not ask for one.")
    if unread := _unread(folder, [file for file in files if file not in reader.used], parts):
        count = f"{len(unread):,} of its {len(files):,} files"
        names = ", ".join(repr(str(file.relative_to(folder))) for file in unread[:3])
        warn("%s: left %s unread, such as %s.", folder, count, names)
    return parts


@dataclass
class FolderReader:
    folder: Path
    wanted: Wanted
    used: set[Path] = field(default_factory=set)
    class_names: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By column, those that the folder's README gives its numbered classes."""

    def splits(self, files: list[Path]) -> dict[str, list[DataTable]]:
        """From the tables, or else from the images, or else from archives."""
        declared = self._declared()
        if declared:
            files = [file for own in declared.values() for file in own]
        tables = [file for file in files if table_suffix(file) in READERS]
        images = [*filter(is_image, files)]
        if images or any(table_suffix(table) not in WORKBOOK_SUFFIXES for table in tables):
            # Beside other data, a workbook holds its source or someone's notes.
            tables = [table for table in tables if table_suffix(table) not in WORKBOOK_SUFFIXES]
        packed = [file for file in files if table_suffix(file) in PACKED_SUFFIXES]
        if tables:
            try:
                return self._tables(_among(declared, tables) or self._by_name(tables))
            except MissingColumnError:
                if not images or any(stem(table) == "metadata" for table in tables):
                    raise
                self.used.clear()
        if images:
            return self._images(images, declared)
        if not packed:
            raise InputError(f"{self.folder} holds no table and no image. Give a table's path.")
        layout = _among(declared, packed) or self._by_name(packed)
        self.used.update(*layout.values())
        return {name: [read_packed(self.folder, own, self.wanted)] for name, own in layout.items()}

    def _declared(self) -> Layout:
        """A dataset from the Hugging Face hub may list its files and classes atop its README."""
        readme = self.folder / "README.md"
        if not (readme.is_file() and readme.read_bytes().startswith(b"---")):
            return {}
        with hugging_face(str(self.folder)) as datasets:
            from huggingface_hub import metadata_load

            card = metadata_load(readme) or {}
            if not card.keys() & {"configs", "dataset_info"}:
                return {}
            builder = datasets.load_dataset_builder(str(self.folder.absolute()))
        features = (builder.info.features or {}).items()
        self.class_names = {n.lower(): f.names for n, f in features if hasattr(f, "names")}
        listed = builder.config.data_files if "configs" in card else {}
        roots = (self.folder.absolute(), self.folder.resolve())
        return {
            str(split): [self.folder / _below(Path(name), roots) for name in names]
            for split, names in listed.items()
        }

    def _by_name(self, files: list[Path]) -> Layout:
        places = {file: [*file.relative_to(self.folder).parent.parts, stem(file)] for file in files}
        return layout_of(self.folder, places)

    def _tables(self, layout: Layout) -> dict[str, list[DataTable]]:
        splits: dict[str, list[DataTable]] = {}
        problems = []
        for split, files in layout.items():
            for file in files:
                try:
                    table = self._table(file)
                except MissingColumnError as error:
                    if is_usual(split):
                        raise
                    problems.append(error)  # A list of classes, say. It is counted as unread.
                else:
                    splits.setdefault(split, []).append(table)
                    self.used.add(file)
        if not splits:
            raise problems[0]
        return splits

    def _table(self, file: Path) -> DataTable:
        """In Hugging Face's metadata files, `file_name` gives the column `image`."""
        spellings = dict(self.wanted.spellings)
        images = [name for name, known in spellings.items() if "image" in known]
        if is_metadata := stem(file) == "metadata":
            spellings |= {name: ["file_name", "image_file_name", "image"] for name in images}
        table = read_file(file, replace(self.wanted, spellings=spellings))
        for name in images if is_metadata else ():
            paths = (file.parent.absolute() / c.replace("\\", "/") for c in table[name].filled())
            table = table.with_texts(name, [*map(str, paths)])
        for name in table.columns:
            if listed := self.class_names.get(name.lower()):
                names = {
                    str(code): own for code, own in enumerate(listed) if str(code) not in listed
                }
                table = table.with_texts(name, [names.get(c, c) for c in table[name].texts()])
        return table

    def _images(self, images: list[Path], declared: Layout) -> dict[str, list[DataTable]]:
        """The columns are `image`, and `label`, which is the name of the image's folder."""
        positions = self.wanted.find(
            ["image", "label"], int, str(self.folder), "a folder of images"
        )
        places = {image: image.relative_to(self.folder).parent.parts for image in images}
        if 1 in positions.values():
            places = self._in_class_folders(places)
            layout = _among(declared, [*places]) or layout_of(
                self.folder, {image: parts[:-1] for image, parts in places.items()}
            )
        else:
            layout = {"": images}
        splits = {}
        for split, own in layout.items():
            values = [str(image.absolute()) for image in own], [image.parent.name for image in own]
            numbers = range(len(self.used) + 1, len(self.used) + len(own) + 1)
            cells = {name: values[at] for name, at in positions.items()}
            splits[split] = [DataTable.of(cells, Places.of(Source(self.folder, "row"), numbers))]
            self.used.update(own)
        return splits

    def _in_class_folders(self, places: dict[Path, tuple[str, ...]]) -> dict[Path, tuple[str, ...]]:
        """Images above the class folders, such as a test set without labels, have no class."""
        depth = median_high(map(len, places.values()))
        # One class may well be called train, but not beside another called test.
        are_splits = sum(is_usual(n.lower()) for n in {image.parent.name for image in places}) > 1
        for image, parts in places.items():
            if len(parts) > depth or not depth or are_splits:
                raise InputError(
                    f"{self.folder}: the class of {image.relative_to(self.folder)} is unclear. Put "
                    "every image at CLASS/FILE or at SPLIT/CLASS/FILE, or list them in a table."
                )
        return {image: parts for image, parts in places.items() if len(parts) == depth}


def _among(layout: Layout, files: Sequence[Path]) -> Layout:
    wanted = {*files}
    kept = {split: [file for file in own if file in wanted] for split, own in layout.items()}
    return {split: own for split, own in kept.items() if own}


def _below(path: Path, roots: Sequence[Path]) -> Path:
    return next((path.relative_to(root) for root in roots if path.is_relative_to(root)), path)


def _unread(folder: Path, files: list[Path], parts: list[DataTable]) -> list[Path]:
    """Those of `files` that no cell names."""
    if not any(map(is_image, files)):
        return files
    columns = (column for part in parts for column in part.columns.values())
    cells = {cell.replace("\\", "/") for column in columns for cell in column.distinct[0]}
    named = {os.path.normpath(folder.absolute() / cell) for cell in cells}
    unread = [file for file in files if os.path.normpath(file.absolute()) not in named]
    if len(unread) < len(files):
        return unread
    # The paths start elsewhere, at a `root` that only the dataset knows.
    names = {cell.rpartition("/")[2] for cell in cells}
    return [file for file in files if file.name not in names]
