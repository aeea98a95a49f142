"""From a sweep file and its overrides to validated runs, by table row and tuned draw."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import Field, NonNegativeInt, PositiveInt

from shortcutbench.errors import SettingError, suggest, under
from shortcutbench.settings import Settings
from shortcutbench.sweep.axes import count_compared, draw_tuned, expand_compared, has_tuned_axis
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


class SweepKeys(Settings):
    name: str = Field(max_length=100, coerce_numbers_to_str=True)
    search: dict[str, Any] = {}


@dataclass(frozen=True)
class Sweep:
    name: str
    rows: list[list[RunSettings]]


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
    return Sweep(name, _read_rows(tree, search))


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
            return keys.name, Search.parse(keys.search)


def _read_rows(tree: Node, search: Search) -> list[list[RunSettings]]:
    def check_size(trials: int) -> None:
        if trials > MAX_TRIALS:
            raise tree.place.error(f"a sweep can have {MAX_TRIALS:,} trials. Split this one.")

    compared = count_compared(tree)
    check_size(compared)
    reader, rows, trials = RunReader(), [], 0
    for row in expand_compared(tree):
        first = reader.read(draw_tuned(row, search.seed, 0))
        if search.method_spaces:
            spaces = read_mapping({"method": dict(first.method.search_space)}, row.place)
            row = lay_over(spaces, row)
        draws = search.draws if has_tuned_axis(row) else 1
        trials += draws * len(first.seeds)
        check_size(trials + compared - len(rows) - 1)
        rows.append((row, draws))
    read = [
        [reader.read(draw_tuned(row, search.seed, n)) for n in range(draws)] for row, draws in rows
    ]
    reader.check_all_used()
    return read
