"""A task file: data, a model, a budget, a headline metric, and how validation selects."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self, get_args

from pydantic import Field, PositiveInt

from shortcutbench.config.reading import read_mapping, read_values
from shortcutbench.config.tree import Block, Location
from shortcutbench.errors import InputError, SettingError, suggest
from shortcutbench.hashing import digest
from shortcutbench.settings import Settings

FOLDER = Path(__file__).with_name("task_files")

Track = Literal["none", "validation", "training"]
"""The attributes that may be read: none, those of val, or those of train too."""
TRACKS: tuple[Track, ...] = get_args(Track)
Tier = Literal["laptop", "full"]
Layer = dict[str, Any]
"""Keys of a sweep file."""


class TaskKeys(Settings):
    version: PositiveInt = 1
    summary: str = ""
    shift: Literal["real", "planted"] = "real"
    role: Literal["ranks", "no_harm", "apart"] = "ranks"
    """`no_harm` tells few methods apart. `apart` is left out of the means."""
    metric: str = Field(pattern=r"^test\w*\.\w+$")
    """The headline, as SPLIT.METRIC."""
    dataset: Layer | str
    model: Layer
    train: Layer
    select: str
    held_out: list[str] = []
    """Each is held out in turn, and the score is the mean over them."""
    tracks: dict[Track, Layer] = Field(default={"none": {}}, min_length=1)
    """The tracks that it is in, each with what it changes."""
    for_methods_with: dict[str, Layer] = {}
    """What changes for the methods that have that name, or such a setting or declaration."""
    baselines: list[str] | None = None
    """The rows that are trained unasked, if not all."""
    full: Layer | None = None
    """What the full-size tier changes."""


@dataclass(frozen=True)
class BenchmarkTask:
    name: str
    keys: TaskKeys
    location: Location
    tier: Tier = "laptop"

    @classmethod
    def read(cls, path: Path, tier: Tier = "laptop") -> Self:
        values, location = read_values(path)
        try:
            keys = TaskKeys.parse(values)
            if tier == "full" and keys.full is None:
                raise SettingError("full", "--tier full needs this key. Add it.")
        except InputError as error:
            raise location.error(error) from error
        return cls(path.stem, keys, location, tier)

    @property
    def stem(self) -> str:
        """Names its records."""
        return self.name if self.tier == "laptop" else f"{self.name}-{self.tier}"

    @property
    def definition(self) -> str:
        """A hash of the keys that decide its scores."""
        skipped = {"summary", "shift", "role", "baselines", *["full"] * (self.tier == "laptop")}
        return digest(self.keys.model_dump(exclude=skipped))

    @property
    def is_shipped(self) -> bool:
        return self.name in shipped_tasks()

    @property
    def split(self) -> str:
        return self.keys.metric.partition(".")[0]

    @property
    def metric(self) -> str:
        return self.keys.metric.partition(".")[2]

    @property
    def domains(self) -> list[str]:
        """One empty name, if it holds none out."""
        return self.keys.held_out or [""]

    def layers(self, track: Track, domain: str, features: Sequence[str]) -> list[Block]:
        """For a method that has these settings and needs."""
        keys = self.keys
        layers = [
            keys.model_dump(include={"dataset", "model", "train", "select"}),
            {"dataset": {"held_out": domain}} if domain else {},
            keys.tracks[track],
            *(layer for key, layer in keys.for_methods_with.items() if key in features),
            (keys.full or {}) if self.tier == "full" else {},
        ]
        return [read_mapping(layer, self.location) for layer in layers]


def shipped_tasks() -> dict[str, Path]:
    return {path.stem: path for path in sorted(FOLDER.glob("*.yaml"))}


def find_tasks(names: Sequence[str], tier: Tier = "laptop") -> list[BenchmarkTask]:
    """Each is a shipped task's name, or a task file. Without any, all the shipped ones."""
    shipped, paths = shipped_tasks(), dict[str, Path]()
    for name in names or shipped:
        path = shipped.get(name, Path(name).expanduser())
        if not path.is_file():
            raise InputError(f"there is no task or task file {name}. {suggest(name, shipped)}")
        taken = paths.get(path.stem) or shipped.get(path.stem, path)
        if not taken.samefile(path):
            raise InputError(f"{path} has the name of another task. Rename the file.")
        paths[path.stem] = path
    return [BenchmarkTask.read(path, tier) for path in paths.values()]
