"""A job is one stage or one trial: a plain function that can run here or in a Ray worker."""

import gc
import math
import time
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Literal, Protocol

import torch

from shortcutbench.errors import DivergedError, InputError, summarize
from shortcutbench.stage import Context, OnProgress, ShouldContinue, Stage, always_continue
from shortcutbench.sweep.machine import ResourceRequest
from shortcutbench.train.checkpoint import StoppedError, stop_requested
from shortcutbench.train.packs.stacking import CannotPackError

SECONDS_BETWEEN_REPORTS = 1.0
OUT_OF_MEMORY = (
    "Lower train.batch_size or train.micro_batch_size (which batch norm refuses), set "
    "train.activation_checkpointing or train.precision: bf16, or give each trial more resources."
)


@dataclass(frozen=True)
class Failure:
    message: str
    details: str = ""
    is_bad_input: bool = False
    status: Literal["failed", "diverged"] = "failed"
    may_break_device: bool = False
    """After many of CUDA's errors, every later call in the same process fails too."""
    is_of_pack: bool = False
    """Whether the job's trials only have to be run one by one."""


@dataclass(frozen=True)
class Job:
    key: str
    label: str
    request: ResourceRequest
    work: Callable[[Context], None]
    """Its results go to disk."""
    checkpoint_seconds: float
    is_prunable: bool = False
    """Whether it asks after each evaluation if it should go on."""
    members: Mapping[str, str] = field(default_factory=dict)
    """If it runs several trials: their labels, by key. Its own key is the first one's."""
    light_steps: float = math.inf
    """About how many steps it takes, if they are so light that it needs no worker."""

    def parts(self) -> list["Job"]:
        parts = self.members or {self.key: self.label}
        return [replace(self, key=key, label=label, members={}) for key, label in parts.items()]

    def run(self, on_progress: OnProgress, decision: ShouldContinue) -> Failure | None:
        """Raises `StoppedError` when it is asked to stop, or judged not worth finishing."""
        failure = self._attempt(on_progress, decision)
        if self.request.gpus and not (failure and failure.may_break_device):
            # The worker lives on, and other processes may share its card.
            gc.collect()
            with suppress(RuntimeError):
                torch.cuda.empty_cache()
        return failure

    def _attempt(self, on_progress: OnProgress, decision: ShouldContinue) -> Failure | None:
        torch.set_num_threads(self.request.threads)
        reported, was_asked_to_stop = time.monotonic(), False

        def throttled(done: int, total: int) -> None:
            nonlocal reported, was_asked_to_stop
            # Work that can save a checkpoint has had a whole step to do so, and has stopped.
            if was_asked_to_stop:
                raise StoppedError
            was_asked_to_stop = stop_requested.is_set()
            if time.monotonic() - reported >= SECONDS_BETWEEN_REPORTS:
                on_progress(done, total)
                reported = time.monotonic()

        should_continue = decision if self.is_prunable else always_continue
        try:
            self.work(
                Context(self.request.device, throttled, self.checkpoint_seconds, should_continue)
            )
        except CannotPackError as error:
            return Failure(str(error), may_break_device="CUDA" in str(error), is_of_pack=True)
        except DivergedError as error:
            return Failure(str(error), traceback.format_exc(), status="diverged")
        except InputError as error:
            return Failure(str(error), traceback.format_exc(), is_bad_input=True)
        except (Exception, SystemExit) as error:
            is_of_device = bool(self.request.gpus) or "CUDA" in str(error)
            return Failure(_cause(error), traceback.format_exc(), may_break_device=is_of_device)
        return None


@dataclass(frozen=True)
class Building:
    """A stage's work."""

    stage: Stage

    def __call__(self, context: Context) -> None:
        self.stage.run(context)


class Listener(Protocol):
    """Hears of jobs, in the driver."""

    def started(self, job: Job) -> None: ...

    def advanced(self, job: Job, done: int, total: int) -> None: ...

    def should_continue(self, job: Job, spent: float, score: float) -> bool: ...

    def ended(self, job: Job, failure: Failure | None) -> None: ...


def _cause(error: BaseException) -> str:
    # On a CPU, torch reports it as a plain RuntimeError.
    if isinstance(error, MemoryError | torch.OutOfMemoryError) or "can't allocate" in str(error):
        return f"out of memory ({summarize(error):.150}). {OUT_OF_MEMORY}"
    return summarize(error)
