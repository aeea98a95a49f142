"""Work that several trials need: done once, before them, and shared between sweeps."""

import json
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from filelock import FileLock

from shortcutbench.cost import Cost
from shortcutbench.errors import InputError
from shortcutbench.files import atomic_folder, remove_drafts
from shortcutbench.hashing import digest
from shortcutbench.stores import folders
from shortcutbench.stores.objects import Remote

SIZES = "sizes.json"
"""Lists a stage's files with their sizes, so that one that was cut short or purged is noticed."""
COST = "cost.json"

OnProgress = Callable[[int, int], None]
"""Receives the amount of work done and its total."""
ShouldContinue = Callable[[float, float], bool]
"""Whether a trial should go on, given its spent share of the budget and its validation score."""


def always_continue(spent: float, score: float) -> bool:
    return True


@dataclass(frozen=True)
class Context:
    """How a stage or a trial is run. None of it decides a result."""

    device: str
    on_progress: OnProgress
    checkpoint_seconds: float
    should_continue: ShouldContinue = always_continue
    cost: Cost = field(default_factory=Cost)
    """A run that resumes adds the time that its checkpoint holds."""
    on_weights: Callable[[str, int, Any], None] | None = None
    """Receives a trial's key, step and trained weights at each evaluation, if those are small."""
    on_checkpoint: Callable[[], None] | None = None


@dataclass(frozen=True)
class Stage(ABC):
    cache: Path

    kind: ClassVar[str]
    version: ClassVar[int] = 1
    """Raise it whenever the same identity would give another output."""
    runs_a_model: ClassVar[bool] = True

    @property
    @abstractmethod
    def label(self) -> str:
        """What to call the stage in progress lines."""

    @abstractmethod
    def identity(self) -> dict[str, Any]:
        """Everything that decides the stage's output."""

    @abstractmethod
    def build(self, context: Context) -> None:
        """Compute the output, unless it is done."""

    @property
    def needs(self) -> tuple["Stage", ...]:
        return ()

    @property
    def max_workers(self) -> int:
        """How many workers can usefully call `build` at once."""
        return 1

    @cached_property
    def key(self) -> str:
        return digest([self.kind, self.version, self.identity()])

    @property
    def folder(self) -> Path:
        return self.cache / self.kind / self.key

    @property
    def done(self) -> bool:
        return is_whole(self.folder)

    @property
    def is_published(self) -> bool:
        """Whether every node can have it. `done` is about this machine."""
        remote = Remote.of(self.folder)
        return (remote + ".zip").exists() if remote else self.done

    def fetch(self) -> bool:
        """Whether it is then done. The first worker of a node to ask fetches it for the others."""
        if not Remote.of(self.folder) or self.done:
            return self.done
        with self._locked():
            if not self.done:
                shutil.rmtree(self.folder, ignore_errors=True)
                folders.refresh(self.folder)
                folders.fetch_all(self.folder)
        return self.done

    def require(self) -> None:
        """Fetch a stage that an earlier wave has published, with all that it needs in turn."""
        if remote := Remote.of(self.folder):
            for stage in self.needs:
                stage.require()
            if not self.fetch():
                self.withdraw()
                raise InputError(f"{remote.address} is missing or damaged. Run the sweep again.")

    def withdraw(self) -> None:
        """From the bucket, so that the next sweep builds it again."""
        if remote := Remote.of(self.folder):
            (remote + ".zip").delete()

    def run(self, context: Context) -> None:
        """Build and publish it, unless another node has."""
        if Remote.of(self.folder) and not self.fetch():
            for stage in self.needs:
                stage.require()
        self.build(context)
        if not self.is_published:
            folders.publish(self.folder, is_finished=True)

    @property
    def cost(self) -> Cost:
        return cost_of(self.folder)

    @contextmanager
    def drafting(self) -> Iterator[Path | None]:
        """Under its lock: an empty folder that becomes the output, or None if it is done."""
        with self._locked():
            if self.done:
                yield None
                return
            remove_drafts(self.folder.parent, self.key)
            with atomic_folder(self.folder, replace=True) as draft:
                yield draft
                (draft / SIZES).write_text(json.dumps(_sizes(draft)), encoding="utf-8")

    def _locked(self) -> FileLock:
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        return FileLock(self.folder.with_suffix(".lock"))


def is_whole(folder: Path) -> bool:
    try:
        listed = json.loads((folder / SIZES).read_bytes())
        return listed.items() <= _sizes(folder).items() and COST in listed
    except (AttributeError, OSError, ValueError):
        return False


def cost_of(folder: Path) -> Cost:
    return Cost(**json.loads((folder / COST).read_bytes()))


def write_cost(folder: Path, cost: Cost) -> None:
    (folder / COST).write_text(json.dumps(asdict(cost)), encoding="utf-8")


def _sizes(folder: Path) -> dict[str, int]:
    files = filter(Path.is_file, folder.rglob("*"))
    return {path.relative_to(folder).as_posix(): path.stat().st_size for path in files}
