"""A leaderboard in no format yet. Scores and gains are in points."""

from statistics import fmean
from typing import Literal

from pydantic import BaseModel

from shortcutbench.evaluate.intervals import Interval
from shortcutbench.leaderboard.tasks import Track
from shortcutbench.records.flat import Flat
from shortcutbench.records.formats import Document


class Score(BaseModel):
    """A contender on a task: the mean over its seeds, and over the held-out domains."""

    value: Interval | None = None
    gain: Interval | None = None
    """Over the baseline."""
    chosen: dict[str, Flat] = {}
    """By held-out domain."""
    seconds: float = 0
    is_constant: bool = False
    """Whether some seed gives every test example the same class."""
    absence: Literal["", "not run", "cannot run", "failed"] = ""
    reason: str = ""


class Means(BaseModel):
    gain: Interval
    ranks: dict[str, float]
    """By task. Equal scores share their ranks."""
    worst_gain: float
    behind_leader: Interval
    leads: dict[str, Interval] = {}
    """Over each other row, for a row that was asked about."""

    @property
    def rank(self) -> float:
        return round(fmean(self.ranks.values()), 4)


class Row(BaseModel):
    method: str
    scores: dict[str, Score]
    means: Means | None
    means_without: Means | None


class TrackBoard(BaseModel):
    track: Track
    metrics: dict[str, str]
    """By task."""
    counted: list[str]
    """The tasks in the means."""
    no_harm: list[str]
    without: str | None
    """The task that each row's `means_without` leaves out."""
    rows: list[Row]


class Board(Document):
    remedy = "Restore it, or delete it."

    tracks: list[TrackBoard]
    sources: dict[str, str] = {}
    """By task, a hash of its task file and its records."""
