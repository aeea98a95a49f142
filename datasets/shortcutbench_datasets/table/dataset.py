from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, ConfigDict, Field, field_validator, model_validator

from shortcutbench import (
    ColumnRules,
    Data,
    Dataset,
    DataTable,
    InputError,
    SettingError,
    Split,
    Vectors,
    read_columns,
    warn,
)
from shortcutbench_datasets._shared.examples import SPLITS
from shortcutbench_datasets._shared.holding_out import Indices
from shortcutbench_datasets.table.clusters import Clusters, warn_of_people
from shortcutbench_datasets.table.drawing import Draw
from shortcutbench_datasets.table.groups import (
    Mask,
    Values,
    environments_of,
    group_rows,
    in_order,
    overlapping_groups,
    with_last,
)
from shortcutbench_datasets.table.inputs import (
    Inputs,
    feature_identities,
    read_embeddings,
    read_images,
    read_texts,
)
from shortcutbench_datasets.table.splits import (
    names_splits,
    scorable,
    splits_of,
    splits_of_folders,
    without_hidden_names,
)

ALL = slice(None)
SUBPOPBENCH = {"image": "filename", "label": "y", "attribute": "a", "split": "split"}
NAME_COLUMNS = (
    "Name your columns, as in `label: stars` with `text: review`, `image: file` or `features`."
)


def _as_list(names: Any) -> Any:
    if names in (None, "none", []):
        return None
    return names if isinstance(names, list | tuple) else [names]


def _as_markers(markers: Any) -> Any:
    """Here an empty list says something: that only empty cells are missing."""
    return markers if markers is None or isinstance(markers, list | tuple) else [markers]


def _members(places: list[str]) -> dict[str, Indices]:
    """The rows of each split, with the usual splits first."""
    found, by_row = {*places}, np.array(places, object)
    names = dict.fromkeys([*SPLITS, *sorted(found)])
    return {name: np.flatnonzero(by_row == name) for name in names if name in found}


Names = Annotated[tuple[str, ...] | None, BeforeValidator(_as_list)]
BinCount = Annotated[int, Field(ge=2, le=100, strict=True)]
Edges = Annotated[tuple[float, ...], Field(min_length=1)]


class TableDataset(Dataset):
    """Your own images, texts or vectors, in a CSV, JSON, Excel, Parquet or Hugging Face table.

    With no column named, it is read as one of SubpopBench's metadata files.
    """

    model_config = ConfigDict(coerce_numbers_to_str=True)

    name = "table"
    display_name = "Own data"
    terms = "Those of your data."

    path: Path
    """A file, a folder of tables or of images, or hf:OWNER/NAME[/CONFIG][@REVISION][:SPLIT]."""
    image: str | None = None
    """The column of image paths."""
    text: Names = None
    """The column of texts, or the two of a pair."""
    features: Names = None
    """The columns of numbers and categories. A name with * stands for all others that match it."""
    exclude: Names = None
    """The columns that no pattern in `features` takes. These names may have a * too."""
    categorical: Names = None
    """The columns whose numbers are only codes."""
    missing: Annotated[tuple[str, ...] | None, BeforeValidator(_as_markers)] = None
    """What marks a missing cell beside an empty one, in place of NA and the like."""
    embedding: str | Path | None = None
    """The column of vectors, or a .npy file with a vector for each row."""
    label: str = "label"
    positive: str | None = None
    """The class to detect, of two. It becomes the second, whose recall the metrics give."""
    attribute: Names = None
    """The columns that divide each class into groups. A missing cell is an unknown attribute."""
    bins: dict[str, BinCount | Edges] | None = None
    """For a numeric attribute or label: its number of ranges, or the values at which they part."""
    overlapping: bool | None = None
    """Score the groups that each attribute makes by itself. Training still crosses them all."""
    environment: str | None = None
    """The column of environments, such as sites or years, for methods such as irm.
    It is also the attribute, unless that is given."""
    split: str | None = None
    """The column that says train, val or test. By default a column called split, or else the
    images' folders, if they say so. Otherwise, or with `none`, the rows are split at random."""
    keep_together: str | None = None
    """A column such as patient. The rows with one value stay in one split, and intervals resample
    them together."""
    root: Path | None = None
    """Where image paths start, if not at the table's folder."""
    val_share: float = Field(default=0.15, gt=0, lt=1)
    test_share: float = Field(default=0.15, ge=0, lt=1)
    split_seed: int = Field(default=0, ge=0, strict=True)

    @model_validator(mode="before")
    @classmethod
    def _as_in_subpopbench(cls, values: dict[str, Any]) -> dict[str, Any]:
        return (
            values
            if values.keys() & {"text", "features", "embedding", *SUBPOPBENCH}
            else values | SUBPOPBENCH
        )

    @model_validator(mode="before")
    @classmethod
    def _grouped_by_environment(cls, values: dict[str, Any]) -> dict[str, Any]:
        """As in DomainBed. Otherwise a group method would balance nothing but the classes."""
        is_only = values.get("environment") and "attribute" not in values
        return values | {"attribute": values["environment"]} if is_only else values

    @model_validator(mode="after")
    def _check(self) -> Self:
        kinds = [*filter(None, [self.image, self.text, self.features, self.embedding])]
        if len(kinds) != 1 or len(self.text or ()) > 2:
            raise ValueError(
                "give one of `image: COLUMN`, `text: COLUMN`, `text: [ONE, TWO]`, "
                "`features: [COLUMN, ...]` and `embedding: COLUMN`."
            )
        if self.label.lower() in map(str.lower, self._input_columns):
            raise ValueError(f"{self.label} is both the label and an input. Name another column.")
        if self.label.lower() == (self.keep_together or "").lower():
            raise SettingError("keep_together", f"{self.label} is the label. Name another column.")
        if self.val_share + self.test_share >= 1:
            raise ValueError("val_share and test_share leave nothing to train on. Lower them.")
        for column in (self.bins or {}).keys() - {*(self.attribute or ()), self.label}:
            raise SettingError("bins", f"{column} is no attribute. List it under `attribute` too.")
        return self

    @field_validator("positive", mode="before")
    @classmethod
    def _as_class(cls, value: Any) -> Any:
        return str(value).lower() if isinstance(value, bool) else value

    @field_validator("embedding")
    @classmethod
    def _as_path(cls, value: str | Path | None) -> str | Path | None:
        return Path(value) if value and cls.holds_path("embedding", value) else value

    @classmethod
    def holds_path(cls, key: str, value: object) -> bool:
        is_file = isinstance(value, Path) or str(value).lower().endswith((".npy", ".npz"))
        return is_file if key == "embedding" else super().holds_path(key, value)

    def unused(self) -> set[str]:
        moot = {
            "test_share": self._split_column,
            "root": not self.image,
            "exclude": not self._patterns,
        }
        moot["categorical"] = not (self.features or self.attribute or self._is_listed(self.label))
        moot["overlapping"] = not self.attribute
        return {key for key, is_moot in moot.items() if is_moot}

    def load(self) -> Data:
        listed = self._read()
        named = without_hidden_names(listed, self.label)
        table, labels, stated = self._labelled(named)
        # A drawn test split takes no group's last input, so it has no values of its own.
        in_test = ~np.isin(stated, ["train", "val"]) if stated else np.zeros(len(table), bool)
        deciding = np.array(stated) == "train" if stated else ~in_test
        is_cut = self.label in (self.bins or {})
        classes = labels if is_cut else in_order(table, self.label, labels, in_test)
        if self.positive is not None:
            classes = with_last(self.positive, classes)
        bins = {c: self._rules.bins_of(table[c], deciding) for c in self.attribute or ()}
        # Bins by count and scaled features depend on the training rows, so those are found first.
        early = [c for c, own in bins.items() if not isinstance(own, int)]
        attributes = {c: self._attribute(table, c, bins[c], in_test) for c in early}
        grouping = group_rows(table, self.label, classes, attributes, in_test)
        features, inputs = self._features(table, deciding), self._inputs(table, len(listed))
        identities = (
            partial(feature_identities, features, self._rules, grouping.labels, grouping.codes)
            if inputs is None
            else inputs.identities
        )
        together = self.keep_together
        clusters = Clusters.read(table, together, self._rules) if together else None
        if not (clusters or stated):
            warn_of_people(table)
        draw = Draw(self.path, self.val_share, self.test_share, self.split_seed, clusters)
        members_of = _members(draw.completed(stated, identities, grouping))
        train = members_of["train"]
        if inputs is None:
            names = [*features.columns]
            words = [name for name in names if not features[name].holds_numbers]
            inputs = Vectors.from_columns(
                features, names, train, [*words, *(self.categorical or ())]
            )

        if len(early) < len(bins):
            attributes = {
                c: attributes.get(c) or self._attribute(table, c, bins[c], in_test, train)
                for c in bins
            }
            grouping = group_rows(table, self.label, classes, attributes, in_test)
        masks = overlapping_groups(grouping, self.label, attributes) if self.overlapping else {}
        environments, sites = (
            environments_of(table, self.environment, self._rules, in_test)
            if self.environment
            else ([], None)
        )
        numbers = named.positions.searchsorted(table.positions) + 1
        splits = {
            name: Split(
                ids=[f"row-{number}" for number in numbers[members].tolist()],
                inputs=inputs.take(members),
                labels=grouping.labels[members],
                groups=grouping.codes[members],
                evaluation_groups={group: mask[members] for group, mask in masks.items()} or None,
                environments=None if sites is None or in_test[members[0]] else sites[members],
                clusters=clusters.codes[members] if clusters else None,
            )
            for name, members in members_of.items()
        }
        return Data(
            classes=grouping.classes,
            groups=grouping.groups,
            splits=splits,
            named_attributes=grouping.named_attributes,
            environments=environments,
        )

    @property
    def _input_columns(self) -> list[str]:
        single = [name for name in (self.image, self.embedding) if isinstance(name, str)]
        return [*single, *(self.text or ()), *(self.features or ())]

    @property
    def _other_columns(self) -> list[str]:
        optional = [self.environment, self._split_column, self.keep_together]
        return [self.label, *(self.attribute or ()), *filter(None, optional)]

    @property
    def _split_column(self) -> str | None:
        return None if self.split == "none" else self.split

    @property
    def _patterns(self) -> list[str]:
        return [name for name in self.features or () if "*" in name]

    @property
    def _rules(self) -> ColumnRules:
        """Environments are never cut into ranges, so their column is not as an attribute either."""
        is_lone = self.environment not in (None, *(self.features or ()))
        codes = [*(self.categorical or ()), *([str(self.environment)] * is_lone)]
        return ColumnRules(self.bins or {}, codes, self.missing)

    def _is_listed(self, column: str) -> bool:
        return column.lower() in map(str.lower, self.categorical or ())

    def _read(self) -> DataTable:
        named = [n for n in self._input_columns + self._other_columns if n not in self._patterns]
        return read_columns(
            self.path,
            named,
            optional=[] if self.split or "split" in named else ["split"],
            advice=NAME_COLUMNS if (self.image, self.label) == ("filename", "y") else "",
            patterns=self._patterns,
            excluded=self.exclude or (),
            lists=[self.embedding] if isinstance(self.embedding, str) else [],
        )

    def _labelled(self, table: DataTable) -> tuple[DataTable, Values, list[str] | None]:
        """The rows that can be scored, their classes, and the splits that the table gives them."""
        is_missing = self._rules.is_missing(table[self.label])
        table = table.without(is_missing, "without a label")
        self._check_label(table)
        if not (stated := self._stated_splits(table)):
            return table, self._rules.classes(table[self.label]), None
        labels = self._rules.classes(table[self.label], np.array(stated) == "train")
        scored = scorable(table, self.label, labels.by_row(), stated)
        kept = table.positions.searchsorted(scored.positions)
        return scored, labels.take(kept), [stated[row] for row in kept.tolist()]

    def _check_label(self, table: DataTable) -> None:
        column = table[self.label]
        if self.label not in (self.bins or {}) and self._rules.bins_of(column):
            raise InputError(
                f"{table.path}: {self.label} holds {len(column.distinct[0]):,} different numbers, "
                "and regression is not supported. Cut it into classes, as with "
                f"`bins: {{{self.label}: [{self._rules.edges(column, 2)[0]:.6g}]}}`, or list it "
                "under `categorical` if its numbers are classes already."
            )

    def _names_clusters(self, table: DataTable, name: str, deciding: Mask) -> bool:
        """Such as a patient's name, which says nothing of new ones and would go into exports."""
        if not self.keep_together or self._rules.feature(table[name], deciding).holds_numbers:
            return False
        clusters, cells = (table[own].take(deciding).texts() for own in (self.keep_together, name))
        count = len({*clusters})
        return len({*zip(clusters, cells, strict=True)}) == count <= 1.1 * len({*cells})

    def _features(self, table: DataTable, deciding: Mask) -> DataTable:
        """The named ones, and then those that a pattern matched, each of its own type."""
        names = [name for name in self.features or () if "*" not in name]
        others = {*names, *self._other_columns, "split"}
        matched = [name for name in table.columns if name not in others] if self.features else []
        flaws = {name: self._rules.flaw(table[name].take(deciding)) for name in matched}
        flaws |= {
            name: f"an id of each {self.keep_together}"
            for name in matched
            if not flaws[name] and self._names_clusters(table, name, deciding)
        }
        if left_out := ", ".join(f"{name} ({flaw})" for name, flaw in flaws.items() if flaw):
            message = "%s: left out %.300s. To use a column, name it under `features`."
            warn(message, table.path, left_out)
        names = [*dict.fromkeys(names + [name for name in matched if not flaws[name]])]
        if self.features and not names:
            raise SettingError("features", f"only {left_out:.300} match. Name other columns.")
        usable = {*map(str.lower, [*names, *self._other_columns])}
        for column in (c for c in self.categorical or () if c.lower() not in usable):
            raise SettingError("categorical", f"{column} is no feature. List it under `features`.")
        return replace(table, columns={n: self._rules.feature(table[n], deciding) for n in names})

    def _inputs(self, table: DataTable, listed: int) -> Inputs | None:
        """None for features."""
        if self.embedding:
            return read_embeddings(table, self.embedding, listed)
        if self.image:
            folder = self.root or (self.path if self.path.is_dir() else self.path.parent)
            return read_images(table, self.image, folder)
        return read_texts(table, self.text) if self.text else None

    def _attribute(
        self, table: DataTable, column: str, bins: Any, in_test: Mask, train: Indices | slice = ALL
    ) -> Values:
        if bins:
            return self._rules.ranges(table[column], bins, train).prefixed(column)
        return in_order(table, column, self._rules.names(table[column]), in_test)

    def _stated_splits(self, table: DataTable) -> list[str] | None:
        is_hugging_face = str(self.path).startswith("hf:") or self.path.is_dir()
        is_own = "split" in table and "split" not in self._input_columns + self._other_columns
        if self.split == "none":
            return None
        if self.split or (is_own and (is_hugging_face or names_splits(table, "split"))):
            places = splits_of(table, self.split or "split", any_name=is_hugging_face)
        elif not (self.image and (places := splits_of_folders(table, self.image))):
            return None
        if "train" not in places:
            raise InputError(
                f"{self.path} has no rows whose split is train, or 0. Its splits are "
                f"{', '.join(dict.fromkeys(places)):.200}. Add some, or rename one."
            )
        return places
