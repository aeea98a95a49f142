"""What all tasks share: the search, the seeds and the contenders. It is in protocol.yaml."""

from functools import cache
from pathlib import Path

from shortcutbench.config.reading import read_values
from shortcutbench.config.tree import Location
from shortcutbench.leaderboard.tasks import TRACKS, Layer, Track
from shortcutbench.plugins import registry
from shortcutbench.settings import Settings

FILE = Path(__file__).with_name("protocol.yaml")
LOCATION = Location("the benchmark's protocol", FILE.parent)
BASELINE = "erm"


class Contender(Settings):
    """A row of the leaderboard: a method with its settings, whatever model a task gives it."""

    name: str
    """METHOD, or METHOD+WHAT for a method with something added."""
    run: Layer = {}
    tracks: tuple[Track, ...] = TRACKS
    """The labels that it reads may rule out more of them."""
    like: tuple[str, ...] = ()
    """It also gets what a task gives the methods with these needs."""

    @property
    def method(self) -> str:
        return self.name.partition("+")[0]


class Protocol(Settings):
    search: Layer
    seeds: list[int]
    group_methods: Layer
    """What every method that trains on groups gets."""
    also_without: str
    """A task without which the means are given too."""
    contenders: list[Contender]
    """Those that are not a method at its defaults."""

    def names(self) -> list[str]:
        """Of every installed method, and of the other contenders."""
        return [
            *dict.fromkeys([*registry.installed("methods"), *(c.name for c in self.contenders)])
        ]

    def named(self, name: str) -> list[Contender]:
        """A name may have a contender for each track."""
        return [own for own in self.contenders if own.name == name] or [Contender(name=name)]


@cache
def protocol() -> Protocol:
    return Protocol.parse(read_values(FILE)[0])
