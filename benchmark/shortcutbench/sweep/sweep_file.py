"""From a sweep file and its overrides to validated runs, by table row and tuned draw."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from shortcutbench.errors import SettingError, suggest, under
from shortcutbench.settings import Settings
from shortcutbench.sweep.axes import count_compared, expand_compared, has_tuned_axis, random_draw
from shortcutbench.sweep.reading import read_assignment, read_mapping, read_sweep_file
from shortcutbench.sweep.run_settings import RunKeys, RunReader, RunSettings, located
from shortcutbench.sweep.tree import Block, Node, Options, Value, lay_over, plain

MAX_TRIALS = 100_000
SWEEP_KEYS = ("name", "search", "runs")
"""The keys of the sweep as a whole, which a run cannot have."""


class Search(Settings):
    draws: PositiveInt = 8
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
    search: dict[str, Any] = {}


@dataclass(frozen=True)
class Sweep:
    name: str
    search: Search
    trees: list[Node]
    """Each row, with its tuned axes still open."""
    rows: list[list[RunSettings]]
    """Each row's random draws."""

    @property
    def size(self) -> int:
        return sum(len(run.seeds) for row in self.rows for run in row)


def read_sweep(path: Path, assignments: Sequence[str] = ()) -> Sweep:
    layers = [read_sweep_file(path), *map(read_assignment, assignments)]
    own = Block(layers[0].place, {"name": Value(layers[0].place, path.stem)})
    for layer in layers:
        _check_keys(layer)
        for key in layer.entries.keys() & SWEEP_KEYS:
            base = own.entries.get(key) if key == "search" else None
            own.entries[key] = lay_over(base, layer.entries.pop(key))
    runs = own.entries.pop("runs", None)
    name, search = _read_own_keys(own)

    tree: Node = lay_over(layers[0], runs) if isinstance(runs, Options) else layers[0]
    tunes = has_tuned_axis(tree)
    for override in layers[1:]:
        tree = lay_over(tree, override)
    if plain(own).get("search") and not (tunes or has_tuned_axis(tree) or search.method_spaces):
        raise own.find("search").place.error(
            "search: no run uses it. Add a choice, uniform or loguniform axis, or remove it."
        )
    return Sweep(name, search, *_read_rows(tree, search))


def _check_keys(layer: Block) -> None:
    known = [*SWEEP_KEYS, *RunKeys.model_fields]
    for key, node in layer.entries.items():
        if key not in known:
            raise node.place.error(f"{key}: unknown key. {suggest(key, known)}")


def _read_own_keys(own: Block) -> tuple[str, Search]:
    with located(own):
        keys = SweepKeys.parse(plain(own))
        if not (keys.name[:1].isalnum() and all(c.isalnum() or c in " ._-" for c in keys.name)):
            raise SettingError(
                "name",
                f"found {keys.name!r}, but it names a folder. Start with a letter or digit, "
                "and add only those, spaces, dots, dashes and underscores.",
            )
        with under("search"):
            search = Search.parse(keys.search)
            for key in search.unused() & keys.search.keys():
                raise SettingError(key, "no run uses it. Set algorithm to optuna, or remove it.")
    return keys.name, search


def _read_rows(tree: Node, search: Search) -> tuple[list[Node], list[list[RunSettings]]]:
    def check_size(trials: int) -> None:
        if trials > MAX_TRIALS:
            raise tree.place.error(f"a sweep can have {MAX_TRIALS:,} trials. Split this one.")

    compared = count_compared(tree)
    check_size(compared)
    reader, trials = RunReader(), 0
    rows: list[tuple[Node, int]] = []
    for row in expand_compared(tree):
        first = reader.read(random_draw(row, search.seed, 0))
        if search.method_spaces:
            spaces = read_mapping({"method": dict(first.method.search_space)}, row.place)
            row = lay_over(spaces, row)
        draws = search.draws if has_tuned_axis(row) else 1
        trials += draws * len(first.seeds)
        check_size(trials + compared - len(rows) - 1)
        rows.append((row, draws))
    read = [
        [reader.read(random_draw(row, search.seed, n)) for n in range(draws)] for row, draws in rows
    ]
    reader.check_all_used()
    return [row for row, _ in rows], read
