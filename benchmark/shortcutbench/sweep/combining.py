"""Trials that can share a run become one job."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from math import ceil
from typing import TypeVar

from shortcutbench.sweep.jobs import Job
from shortcutbench.sweep.machine import ResourceRequest
from shortcutbench.sweep.recording import Recording
from shortcutbench.train.checkpoint import pack_members
from shortcutbench.train.packs.pack import pack_key

MIN_PACK, MAX_PACK = 6, 64
"""Fewer trials are faster alone. More gain nothing, unless they share their batches."""
SEED_PACK = 12
"""So many trials with one seed stay together, so that their steps read only one batch."""
MAX_LOGITS = 512
"""Such trials may exceed `MAX_PACK`, up to so many logits for an example in all their heads."""

T = TypeVar("T")


def combine(jobs: Sequence[Job], places: Callable[[ResourceRequest], int]) -> list[Job]:
    alike: dict[tuple[Hashable, ResourceRequest], list[Job]] = defaultdict(list)
    for job in jobs:
        alike[_shared_key(job) or job.key, job.request].append(job)
    combined: list[Job] = []
    for (_, request), members in alike.items():
        if members[1:] and not _work(members[0]).trials[0].variants:
            combined += map(_joined, _packs(members, places(request) // len(alike)))
        else:
            combined.append(_joined(members))
    return combined


def _shared_key(job: Job) -> Hashable | None:
    if not isinstance(job.work, Recording) or job.work.twin:
        return None
    (trial,), (record,) = job.work.trials, job.work.records
    if trial.variants:
        return "variants", replace(trial, variant=0).key
    return None if job.is_prunable or record.has_own_checkpoint() else pack_key(trial)


def _packs(jobs: list[Job], places: int) -> Iterator[list[Job]]:
    """A pack that was interrupted forms again, since only its own members can resume it."""
    waiting = {job.key: job for job in jobs}
    for path in (path for job in jobs for path in _work(job).records[0].checkpoints()):
        if (keys := pack_members(path)) and waiting.keys() >= {*keys}:
            yield [waiting.pop(key) for key in keys]
    if waiting:
        yield from _new_packs([*waiting.values()], places)


def _new_packs(jobs: list[Job], places: int) -> Iterator[list[Job]]:
    by_seed = defaultdict(list)
    for job in jobs:
        by_seed[_work(job).trials[0].seed].append(job)
    # Seeds with equally many trials can share a pack in which each still reads only one batch.
    by_size = defaultdict(list)
    for own in by_seed.values():
        by_size[len(own) if len(own) >= SEED_PACK else 0].append(own)
    classes = len(_work(jobs[0]).trials[0].card.classes)
    most = max(MAX_PACK, MAX_LOGITS // classes)
    for size, seeds in by_size.items():
        pool = [*chain(*seeds)]
        if len(pool) < MIN_PACK:
            yield from ([job] for job in pool)
            continue
        count = min(max(1, places // len(by_size)), max(1, len(pool) // SEED_PACK))
        if not size:
            yield from _dealt(pool, max(count, ceil(len(pool) / MAX_PACK)))
        elif size > most or count > len(seeds):
            count = max(ceil(count / len(seeds)), ceil(size / most))
            yield from (pack for own in seeds for pack in _dealt(own, count))
        else:
            count = max(count, ceil(len(seeds) / (most // size)))
            yield from ([*chain(*some)] for some in _dealt(seeds, count))


def _dealt(items: list[T], count: int) -> list[list[T]]:
    return [items[start::count] for start in range(count)]


def _joined(jobs: list[Job]) -> Job:
    if len(jobs) == 1:
        return jobs[0]
    trials = (*(_work(job).trials[0] for job in jobs),)
    work = Recording(trials, (*(_work(job).records[0] for job in jobs),))
    others = f"{len(jobs) - 1} more {'variants' if trials[0].variants else 'in its pack'}"
    members = {job.key: job.label for job in jobs}
    return replace(jobs[0], label=f"{jobs[0].label}, and {others}", work=work, members=members)


def _work(job: Job) -> Recording:
    assert isinstance(job.work, Recording)
    return job.work
