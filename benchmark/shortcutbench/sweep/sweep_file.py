"""From a sweep file and its overrides to validated runs, by table row and tuned draw."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt, field_validator

from shortcutbench import registry
from shortcutbench.errors import SettingError, under
from shortcutbench.files import absolute
from shortcutbench.plugin_file import PluginFile
from shortcutbench.report.layout import Layout
from shortcutbench.settings import Settings
from shortcutbench.sweep.axes import (
    count_compared,
    expand_compared,
    has_tuned_axis,
    random_draw,
    tuned_axes,
)
from shortcutbench.sweep.reading import NAMED_BLOCKS, read_assignment, read_mapping, read_sweep_file
from shortcutbench.sweep.run_settings import RunKeys, RunReader, RunSettings, located
from shortcutbench.sweep.shipped import find_sweep
from shortcutbench.sweep.spelling import check_keys, check_spelling
from shortcutbench.sweep.tree import Block, Node, Options, blocks_at, lay_over, plain

MAX_TRIALS = 100_000
UNTUNABLE = ("select", "seeds", "resources")
SWEEP_KEYS = ("name", "plugins", "search", "table", "runs")
"""The keys of the sweep as a whole, which a run cannot have."""


class Search(Settings):
    draws: PositiveInt = 8
    """How many tuned values each row tries."""
    seed: NonNegativeInt = 0
    method_spaces: bool = False
    """Also tune each method's settings over its own search space, unless the sweep sets them."""
    algorithm: Literal["random", "optuna"] = "random"
    per_round: PositiveInt = 4
    """How many draws Optuna proposes at a time. The first round is random."""
    early_stopping: Literal["asha"] | None = None

    def unused(self) -> set[str]:
        return {"per_round"} if self.algorithm == "random" else set()


class SweepKeys(Settings):
    name: str = Field(max_length=100, coerce_numbers_to_str=True)
    """Names the output folder and the MLflow experiment."""
    plugins: Annotated[
        list[str], BeforeValidator(lambda paths: [paths] if isinstance(paths, str) else paths)
    ] = []
    """Python files that define methods, tunings, datasets or selection rules. They are run."""
    search: dict[str, Any] = {}
    """How tuned axes are drawn."""
    table: dict[str, Any] = {}
    """The rows and columns of the sweep's table."""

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
    trees: list[Node]
    """Each row, with its tuned axes still open."""
    rows: list[list[RunSettings]]
    """Each row's random draws."""

    @property
    def size(self) -> int:
        return sum(len(run.seeds) for row in self.rows for run in row)


def read_sweep(path: Path, assignments: Sequence[str] = ()) -> Sweep:
    """`path` may also name a shipped sweep."""
    layers = [read_sweep_file(find_sweep(path)), *map(read_assignment, assignments)]
    return sweep_of(layers, default_name=path.stem)


def sweep_of(layers: Sequence[Block], default_name: str) -> Sweep:
    """The first layer is the sweep, and the others override it. Its plugin files are run."""
    own = Block(layers[0].place, {})
    for layer in layers:
        check_keys(layer, "", [*SWEEP_KEYS, *RunKeys.model_fields])
        for key in layer.entries.keys() & SWEEP_KEYS:
            base = own.entries.get(key) if key in ("search", "table") else None
            own.entries[key] = lay_over(base, layer.entries.pop(key))
    runs = own.entries.pop("runs", None)
    keys, search = _read_own_keys(own, default_name)

    tree: Node = lay_over(layers[0], runs) if isinstance(runs, Options) else layers[0]
    tunes = has_tuned_axis(tree)
    _check_replaced_blocks(layers[0], tree)
    if overrides := layers[1:]:
        # Joined first, so that a name given late does not discard the settings given before it.
        tree = lay_over(tree, reduce(lay_over, overrides))
    if plain(own).get("search") and not (tunes or has_tuned_axis(tree) or search.method_spaces):
        raise own.find("search").place.error(
            "search: no run uses it. Add a choice, uniform or loguniform axis, or remove it."
        )
    _check_size(tree, count_compared(tree))
    with located(own), under("plugins"):
        folder = own.find("plugins").place.folder
        files = [PluginFile.read(absolute(path, folder)) for path in keys.plugins]
    check_spelling(tree, files)
    with located(own), under("plugins"):
        registry.use_only(files)
    return Sweep(keys.name, search, keys.table, *_read_rows(tree, search))


def _check_size(tree: Node, trials: int) -> None:
    if trials > MAX_TRIALS:
        raise tree.place.error(f"a sweep can have {MAX_TRIALS:,} trials. Split this one.")


def _check_replaced_blocks(shared: Block, tree: Node) -> None:
    """Settings under a name that every run replaces would never be read, typos and all."""
    for path in NAMED_BLOCKS:
        kept = {block.value("name") for block in blocks_at(tree, path)}
        for block in blocks_at(shared, path):
            if (name := block.value("name")) and name not in kept and len(block.entries) > 1:
                raise block.place.error(f"{path}: no run uses {name} or its settings. Remove them.")


def _read_own_keys(own: Block, default_name: str) -> tuple[SweepKeys, Search]:
    with located(own):
        keys = SweepKeys.parse({"name": default_name} | plain(own))
        with under("search"):
            search = Search.parse(keys.search)
            for key in search.unused() & keys.search.keys():
                raise SettingError(key, "no run uses it. Set algorithm to optuna, or remove it.")
        with under("table"):
            Layout.parse(keys.table)
    return keys, search


def _read_rows(tree: Node, search: Search) -> tuple[list[Node], list[list[RunSettings]]]:
    compared = count_compared(tree)
    reader, trials = RunReader(), 0
    rows: list[tuple[Node, int]] = []
    for row in expand_compared(tree):
        for path, axis in tuned_axes(row).items():
            if (key := path.split(".")[1]) in UNTUNABLE:
                raise axis.place.error(f"{key}: it cannot be tuned. Give one value, or a grid.")
        first = reader.read(random_draw(row, search.seed, 0))
        if search.method_spaces:
            spaces = read_mapping({"method": dict(first.method.search_space)}, row.place)
            row = lay_over(spaces, row)
        draws = search.draws if has_tuned_axis(row) else 1
        trials += draws * len(first.seeds)
        _check_size(tree, trials + compared - len(rows) - 1)
        rows.append((row, draws))
    read = [
        [reader.read(random_draw(row, search.seed, n)) for n in range(draws)] for row, draws in rows
    ]
    reader.check_all_used()
    return [row for row, _ in rows], read
