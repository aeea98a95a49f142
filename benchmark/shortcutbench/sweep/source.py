"""What a compact copy needs to be run again: the sweep as it was asked for, and its plugins."""

import os
from typing import Any

from shortcutbench.config.run_settings import ModelKeys, names_architecture
from shortcutbench.config.sweep_file import Sweep
from shortcutbench.config.tree import Location
from shortcutbench.config.writing import as_written
from shortcutbench.files import absolute
from shortcutbench.plugins import registry
from shortcutbench.records.formats import SweepSource

BACKBONE_KEYS = (".backbone", ".auxiliary")


def source_of(sweep: Sweep) -> SweepSource:
    keys = (*_path_keys(sweep), "original.predictions.")
    paths: set[str] = set()

    def resolved(key: str, value: Any, location: Location) -> Any:
        is_backbone = key.removesuffix(".name").endswith(BACKBONE_KEYS)
        if not (isinstance(value, str) and (is_backbone or f"{key}.".startswith(keys))):
            return value
        if is_backbone and names_architecture(ModelKeys(backbone={"name": value}), location.folder):
            return value
        # A column's name, a hub's id and a plugin's name can stand in the same places.
        if not os.path.exists(path := str(absolute(value, location.folder))):  # noqa: PTH110
            return value
        paths.add(path)
        return path

    settings, overrides = (as_written(own, resolved) for own in (sweep.shared, sweep.overrides))
    settings.pop("plugins", None)
    return SweepSource(
        settings={"name": sweep.name} | settings | ({"overrides": overrides} if overrides else {}),
        paths=sorted(paths),
        plugins={str(file.path): file.text for file in registry.files_in_use()},
    )


def _path_keys(sweep: Sweep) -> set[str]:
    """Each ends in a dot."""
    return {
        f"{part}.{key}."
        for row in sweep.rows
        for run in row
        for part, plugin in (
            ("dataset", run.dataset),
            ("model.backbone", run.architecture),
            ("model.tuning", run.tuning),
            ("method", run.method),
            ("groups", run.source),
        )
        for key in (plugin.path_keys() if plugin else ())
    }
