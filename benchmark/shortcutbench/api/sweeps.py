"""`bench sweep` and `bench trials` as functions."""

import logging
import os
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import pandas as pd

from shortcutbench.api.in_memory import as_files
from shortcutbench.api.launch import Launch
from shortcutbench.api.progress import like_a_command
from shortcutbench.config.reading import nested, read_mapping, read_sweep_file
from shortcutbench.config.shipped import find_sweep
from shortcutbench.config.sweep_file import sweep_of
from shortcutbench.config.tree import Block, Location
from shortcutbench.files import folder_at
from shortcutbench.plugins.base import Plugin
from shortcutbench.records.folder import SweepFolder
from shortcutbench.records.trials import TrialState
from shortcutbench.sweep.display import Display


def run_sweep(
    sweep: Mapping[str, Any] | str | Path,
    overrides: Mapping[str, Any] | None = None,
    *,
    out: str | Path | None = None,
    inline: bool = False,
    address: str | None = None,
    tracking_uri: str | None = None,
    experiment: str | None = None,
) -> pd.DataFrame:
    """Do what `bench sweep` does, and return the trials as `read_trials` gives them.

    `sweep` is a sweep file's content, its path, or a shipped sweep's name. `overrides` is `--set`:
    values by dotted path. Bad input raises `InputError`; a trial that fails only has that status.
    """
    with like_a_command():
        if isinstance(sweep, Mapping):
            name, layers = "sweep", [_layer(sweep, "the sweep")]
        else:
            name, layers = Path(sweep).stem, [read_sweep_file(find_sweep(Path(sweep).expanduser()))]
        layers += [_layer(nested(*item), "overrides") for item in (overrides or {}).items()]
        launch = Launch(sweep_of(layers, name), out, inline, address, tracking_uri, experiment)
        with launch.run(nullcontext(Display(failure_level=logging.WARNING))) as folder:
            return read_trials(folder.path)


def read_trials(folder: str | Path) -> pd.DataFrame:
    """A row for each trial of the folder's latest sweep, with the fields of `bench trials`."""
    records = SweepFolder.open(folder_at(folder)).records()
    return pd.DataFrame([TrialState.read(record).fields() for record in records])


def _layer(values: Mapping[str, Any], source: str) -> Block:
    location = Location(source, Path.cwd())
    return read_mapping(_as_in_yaml(as_files(values), location), location)


def _as_in_yaml(value: Any, location: Location) -> Any:
    if isinstance(value, type | Plugin):
        name = (value if isinstance(value, type) else type(value)).__name__
        raise location.error(
            f"found the class {name}, but a trial's key must cover all the code that it runs. "
            "Put the class in a file, as %%writefile does, list that file under plugins, and "
            "give its `name` here."
        )
    if hasattr(value, "tolist"):  # NumPy's, torch's and pandas' numbers and arrays.
        value = value.tolist()
    match value:
        case Mapping():
            return {key: _as_in_yaml(item, location) for key, item in value.items()}
        case list() | tuple() | range():
            return [_as_in_yaml(item, location) for item in value]
        case os.PathLike():
            return os.fspath(value)
        case str() | int() | float() | None:
            return value
    raise location.error(f"found {value!r}. Give numbers, text, paths, lists and mappings.")
