"""The sweep file and the plugin files with which a compact copy can be run again."""

import os
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from shortcutbench.records.formats import SweepSource

SWEEP_FILE, PLUGINS = "sweep.yaml", "plugins"
HEADER = "# Written by `bench archive`. Give it to `bench sweep` to train these trials again.\n"


def write_rerun(source: SweepSource, folder: Path, final: Path) -> None:
    """Into the draft of the folder `final`. A sweep file that the user put there stays."""
    file = folder / SWEEP_FILE
    if file.exists() and not file.read_bytes().startswith(HEADER.strip().encode()):
        return
    # No path of this machine is kept: one outside the project is cut down to its name.
    project = Path.cwd().resolve()
    near = [path for path in map(Path, source.paths) if path.resolve().is_relative_to(project)]
    near *= final.is_relative_to(project)
    places = {str(path): Path(os.path.relpath(path.resolve(), final)).as_posix() for path in near}
    for path in (path for path in source.paths if Path(path) not in near):
        places[path] = _unique(Path(path).name, [*places.values()])
    lacking = sorted(places[path] for path in places if Path(path) not in near)
    note = f"# First copy these beside it, or correct their paths: {', '.join(lacking)!r}.\n"

    names: list[str] = []
    for path, text in source.plugins.items():
        names.append(_unique(Path(path).name, names))
        (folder / PLUGINS / names[-1]).parent.mkdir(parents=True, exist_ok=True)
        (folder / PLUGINS / names[-1]).write_text(text, encoding="utf-8")
    plugins = [f"{PLUGINS}/{name}" for name in names]
    yaml = YAML(typ="safe", pure=True)  # The other kinds write None as nothing, which is refused.
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    with file.open("w", encoding="utf-8") as stream:
        stream.write(HEADER + note * bool(lacking))
        settings = _replaced(source.settings, places)
        yaml.dump(settings | ({"plugins": plugins} if plugins else {}), stream)


def _unique(name: str, taken: list[str]) -> str:
    return f"{len(taken)}/{name}" if name in taken else name


def _replaced(value: Any, places: dict[str, str]) -> Any:
    if isinstance(value, dict):
        return {key: _replaced(own, places) for key, own in value.items()}
    if isinstance(value, list):
        return [_replaced(own, places) for own in value]
    return places.get(value, value)
