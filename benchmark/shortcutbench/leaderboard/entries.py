"""A task's records: each contender's search, scores and test predictions, in one small file.

The file is a zip archive that `numpy.load` opens. Its JSON follows the rules of records/formats.py.
"""

import io
import lzma
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from shortcutbench.errors import explained
from shortcutbench.files import atomic_file
from shortcutbench.leaderboard.tasks import TRACKS, BenchmarkTask, Track
from shortcutbench.records.flat import Flat
from shortcutbench.records.formats import Document, TrialInfo
from shortcutbench.records.predictions import StoredPredictions

INDEX = "entries.json"
OTHER_TRACK = "no track there is for the labels that it reads."
OF_EXAMPLES = ("labels", "groups", "memberships", "clusters")


class Draw(BaseModel):
    settings: Flat
    validation: float | None
    """On the seeds that searched. None if they did not finish."""


class Entry(BaseModel):
    """One contender in one contest."""

    version: int | str
    """The method's."""
    draws: list[Draw]
    chosen: Flat
    keys: list[str]
    """Of the winner's trials that finished, in the order of their seeds."""
    scores: list[float]
    metrics: dict[str, float]
    """The means of the dataset's own columns."""
    measures: dict[str, float]
    seconds: float
    """Of all its trials, without the cached inputs."""
    problem: str = ""
    """Why a seed is missing."""


class ContestIndex(Document):
    remedy = "Restore it."

    track: Track
    domain: str
    baseline: TrialInfo
    """The baseline's first trial. Its key stands for the data, the backbone and the budget."""
    entries: dict[str, Entry]
    refusals: dict[str, str] = {}
    """By name, why a contender cannot run here."""


class TaskIndex(Document):
    remedy = "Restore it."

    version: int
    definition: str
    contests: list[ContestIndex]


@dataclass(frozen=True)
class ContestRecord:
    index: ContestIndex
    examples: StoredPredictions
    """Of the headline split. Its own `predictions` have no meaning."""
    predictions: dict[str, NDArray[np.integer]] = field(default_factory=dict)
    """By entry, of shape (seeds, examples)."""

    def with_refusals(self, refusals: Mapping[str, str]) -> Self:
        known = {**self.index.refusals, **refusals}
        kept = {name: reason for name, reason in known.items() if name not in self.index.entries}
        return replace(self, index=self.index.model_copy(update={"refusals": kept}))


TaskRecords = dict[tuple[Track, str], ContestRecord]
"""By track and held-out domain."""


def joined_refusals(parts: Iterable[Mapping[str, str]]) -> dict[str, str]:
    """Of a task's contests. That a row belongs in another track is the last of the reasons."""
    pairs = [pair for part in parts for pair in part.items()]
    return dict(sorted(pairs, key=lambda pair: pair[1] != OTHER_TRACK))


def records_file(task: BenchmarkTask, folder: Path) -> Path:
    return folder / f"{task.stem}.npz"


def read_records(task: BenchmarkTask, folder: Path) -> TaskRecords:
    """Those of another version of the task do not count."""
    if not (path := records_file(task, folder)).exists():
        return {}
    damage = (EOFError, KeyError, ValueError, lzma.LZMAError, zipfile.BadZipFile)
    with explained(f"{path} is damaged", "Restore it.", *damage), np.load(path) as file:
        stored = TaskIndex.parse(file[INDEX], path)
        if stored.version != task.keys.version:
            return {}
        if stored.definition != task.definition:
            raise task.location.error(
                f"it has changed since its rows were stored in {path}. Restore it, or raise "
                "its `version` to replace them."
            )
        return {
            (index.track, index.domain): _read_contest(index, file, f"{n}/")
            for n, index in enumerate(stored.contests)
        }


def write_records(task: BenchmarkTask, records: TaskRecords, folder: Path) -> None:
    """Equal records give equal bytes."""
    contests = [records[key] for key in sorted(records, key=lambda k: (TRACKS.index(k[0]), k[1]))]
    indices = [contest.index for contest in contests]
    index = TaskIndex(version=task.keys.version, definition=task.definition, contests=indices)
    members = {INDEX: index.model_dump_json().encode()}
    for n, contest in enumerate(contests):
        for name, array in _arrays(contest):
            np.save(content := io.BytesIO(), array)
            members[f"{n}/{name}.npy"] = content.getvalue()
    with atomic_file(records_file(task, folder)) as draft, zipfile.ZipFile(draft, "w") as archive:
        for name, member in members.items():
            archive.writestr(zipfile.ZipInfo(name), member, zipfile.ZIP_LZMA)


def _arrays(contest: ContestRecord) -> Iterator[tuple[str, NDArray[Any]]]:
    for name in OF_EXAMPLES:
        if (array := getattr(contest.examples, name)) is not None:
            yield name, array
    answers = np.concatenate([contest.predictions[name] for name in contest.index.entries])
    # Models mostly agree, so an example's answers compress best side by side.
    yield "predictions", np.ascontiguousarray(answers.T, np.min_scalar_type(answers.max(initial=0)))


def _read_contest(index: ContestIndex, file: Any, prefix: str) -> ContestRecord:
    labels, groups, memberships, clusters = (file.get(prefix + name) for name in OF_EXAMPLES)
    ends = np.cumsum([len(entry.keys) for entry in index.entries.values()])
    answers = np.split(file[prefix + "predictions"].T, ends[:-1])
    scored = np.ones(len(labels), bool)
    examples = StoredPredictions(
        labels, groups, labels, scored, None, memberships, clusters=clusters
    )
    return ContestRecord(index, examples, dict(zip(index.entries, answers, strict=True)))
