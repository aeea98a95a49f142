"""From a sweep file and its overrides to validated runs, by row and configuration."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt, field_validator

from shortcutbench.analysis.layout import Layout
from shortcutbench.config.axes import (
    Point,
    count_compared,
    drawn_point,
    expand_compared,
    fill_in,
    has_searched_axis,
    searched_axes,
)
from shortcutbench.config.reading import (
    NAMED_BLOCKS,
    OVERRIDES,
    read_assignment,
    read_mapping,
    read_sweep_file,
)
from shortcutbench.config.run_settings import RunKeys, RunReader, RunSettings, located
from shortcutbench.config.shipped import find_sweep
from shortcutbench.config.spelling import check_engine_keys, check_keys, check_plugin_keys
from shortcutbench.config.tree import Block, Node, Options, blocks_at, merge, to_python
from shortcutbench.errors import SettingError, error_prefix
from shortcutbench.files import absolute
from shortcutbench.plugins import registry
from shortcutbench.settings import Settings

MAX_TRIALS = 100_000
UNSEARCHABLE = ("select", "seeds", "resources", "groups", "inherit")
SWEEP_KEYS = ("name", "plugins", "search", "table", "original", "runs")
"""The keys of the sweep as a whole, which a run cannot have."""


class Search(Settings):
    draws: PositiveInt = 8
    """How many hyperparameter configurations each row tries."""
    seed: NonNegativeInt = 0
    seeds: PositiveInt | None = None
    """How many of the seeds every configuration gets. The others train only the winner."""
    method_spaces: bool = False
    """Also search each method's settings over its own space, unless the sweep sets them."""
    algorithm: Literal["stratified", "random", "optuna"] = "stratified"
    per_round: PositiveInt = 4
    """How many configurations Optuna proposes at a time. The first round is stratified."""
    early_stopping: Literal["asha"] | None = None

    def unused(self) -> set[str]:
        return set() if self.is_adaptive else {"per_round"}

    @property
    def is_adaptive(self) -> bool:
        """Whether it proposes configurations from the results of earlier ones."""
        return self.algorithm == "optuna"

    def point(self, row: Node, draw: int) -> Point:
        return drawn_point(row, self.seed, draw, stratified=self.algorithm != "random")


class OriginalFile(Settings):
    predictions: Path


class SweepKeys(Settings):
    name: str = Field(max_length=100, coerce_numbers_to_str=True)
    """Names the output folder and the MLflow experiment."""
    plugins: Annotated[
        list[str], BeforeValidator(lambda paths: [paths] if isinstance(paths, str) else paths)
    ] = []
    """Python files that define plugins, such as a method or a metric. They are run."""
    search: dict[str, Any] = {}
    """How hyperparameters are searched."""
    table: dict[str, Any] = {}
    """The rows and columns of the sweep's table."""
    original: str | dict[str, Any] | None = None
    """The model that a fix must clearly beat: a row such as `erm`, or {predictions: FILE}."""

    @field_validator("name")
    @classmethod
    def _names_a_folder(cls, name: str) -> str:
        # macOS stores a file name's accents apart from their letters.
        name = unicodedata.normalize("NFC", name)
        allowed = (unicodedata.category(c)[0] in "LMN" or c in " ._-()" for c in name)
        if not (name[:1].isalnum() and all(allowed)):
            raise ValueError(
                "it names a folder. Start with a letter or digit, and add only those, spaces, "
                "dots, dashes, underscores and round brackets"
            )
        return name


@dataclass(frozen=True)
class Sweep:
    name: str
    search: Search
    table: dict[str, Any]
    original: str | Path | None
    """A row's pattern, or a file of predictions."""
    trees: list[Node]
    """Each row, with its searched axes still open."""
    rows: list[list[RunSettings]]
    """Each row's configurations, as far as they are drawn without results."""
    shared: Block
    """The file with its runs, and with what the overrides say of the sweep as a whole."""
    overrides: Block
    """All that is laid over every run."""

    @property
    def columns(self) -> set[str]:
        """The words in the names of its table's columns."""
        return set(re.findall(r"[\w-]+", str(self.table.get("columns", ""))))

    @property
    def size(self) -> int:
        return sum(len(run.seeds) for row in self.rows for run in row)


def read_sweep(path: Path, assignments: Sequence[str] = ()) -> Sweep:
    """`path` may also name a shipped sweep."""
    layers = [read_sweep_file(find_sweep(path)), *map(read_assignment, assignments)]
    return sweep_of(layers, default_name=path.stem)


def sweep_of(layers: Sequence[Block], default_name: str) -> Sweep:
    """The first layer is the sweep, and the others override it. Its plugin files are run."""
    own = Block(layers[0].location, {})
    layers = [layers[0], *_own_overrides(layers[0]), *layers[1:]]
    for layer in layers:
        check_keys(layer, "", [*SWEEP_KEYS, *RunKeys.model_fields])
        for key in layer.entries.keys() & SWEEP_KEYS:
            base = own.entries.get(key) if key in ("search", "table") else None
            own.entries[key] = merge(base, layer.entries.pop(key))
    shared = Block(own.location, layers[0].entries | own.entries)
    runs = own.entries.pop("runs", None)
    keys, search = _read_own_keys(own, default_name)

    tree: Node = merge(layers[0], runs) if isinstance(runs, Options) else layers[0]
    searches = has_searched_axis(tree)
    _check_replaced_blocks(layers[0], tree)
    # Joined first, so that a name given late does not discard the settings given before it.
    overrides = reduce(merge, layers[1:] or [Block(own.location, {})])
    if overrides.entries:
        tree = merge(tree, overrides)
    if to_python(own).get("search") and not (
        searches or has_searched_axis(tree) or search.method_spaces
    ):
        raise own.find("search").location.error(
            "search: no run uses it. Add a choice, uniform or loguniform axis, or remove it."
        )
    _check_size(tree, count_compared(tree))
    check_engine_keys(tree)
    with located(own), error_prefix("plugins"):
        folder = own.find("plugins").location.folder
        registry.use_only(absolute(path, folder) for path in keys.plugins)
    with located(own), error_prefix("table"):
        Layout.parse(keys.table)
    check_plugin_keys(tree)
    rows, original = _read_rows(tree, search), _original(keys, own)
    return Sweep(keys.name, search, keys.table, original, *rows, shared, overrides)


def _original(keys: SweepKeys, own: Block) -> str | Path | None:
    if not isinstance(keys.original, dict):
        return keys.original
    with located(own), error_prefix("original"):
        file = OriginalFile.parse(keys.original).predictions
    return absolute(file, own.find("original").location.folder)


def _own_overrides(file: Block) -> list[Block]:
    node = file.entries.pop(OVERRIDES, None)
    if node and not isinstance(node, Block) and to_python(node) is not None:
        raise node.location.error(f"{OVERRIDES}: write a mapping, like `{{train: {{lr: 0.1}}}}`.")
    return [node] if isinstance(node, Block) else []


def _check_size(tree: Node, trials: int) -> None:
    if trials > MAX_TRIALS:
        raise tree.location.error(f"a sweep can have {MAX_TRIALS:,} trials. Split this one.")


def _check_replaced_blocks(shared: Block, tree: Node) -> None:
    """Settings under a name that every run replaces would never be read, typos and all."""
    for path in NAMED_BLOCKS:
        kept = {block.value("name") for block in blocks_at(tree, path)}
        for block in blocks_at(shared, path):
            if (name := block.value("name")) and name not in kept and len(block.entries) > 1:
                raise block.location.error(
                    f"{path}: no run uses {name} or its settings. Remove them."
                )


def _read_own_keys(own: Block, default_name: str) -> tuple[SweepKeys, Search]:
    with located(own):
        keys = SweepKeys.parse({"name": default_name} | to_python(own))
        with error_prefix("search"):
            search = Search.parse(keys.search)
            for key in search.unused() & keys.search.keys():
                raise SettingError(key, "no run uses it. Set algorithm to optuna, or remove it.")
    return keys, search


def _read_rows(tree: Node, search: Search) -> tuple[list[Node], list[list[RunSettings]]]:
    compared = count_compared(tree)
    reader, trials = RunReader(), 0
    rows: list[tuple[Node, int]] = []
    for row in expand_compared(tree):
        for path, axis in searched_axes(row).items():
            if (key := path.split(".")[1]) in UNSEARCHABLE:
                raise axis.location.error(
                    f"{key}: it cannot be searched. Give one value or a grid."
                )
        first = reader.read(fill_in(row, search.point(row, 0)))
        if search.method_spaces:
            spaces = read_mapping({"method": dict(first.method.search_space)}, row.location)
            row = merge(spaces, row)
        draws = search.draws if has_searched_axis(row) else 1
        trials += draws * len(first.seeds)
        _check_size(tree, trials + compared - len(rows) - 1)
        rows.append((row, draws))
    read = [
        [reader.read(fill_in(row, search.point(row, n))) for n in range(draws)]
        for row, draws in rows
    ]
    reader.check_all_used()
    return [row for row, _ in rows], read
