"""Trials that can share a run become one job."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from math import ceil, inf

from shortcutbench.sweep.jobs import Job
from shortcutbench.sweep.machine import ResourceRequest
from shortcutbench.sweep.recording import Member, Recording
from shortcutbench.train.checkpoint import pack_members
from shortcutbench.train.packs.fitness import pack_key

MIN_PACK, MAX_PACK = 6, 64
"""Fewer trials are faster alone, and more gain nothing."""
PACK_COST = 2
"""In single steps, what a shared step takes beside its trials' own parts."""
SEED_PACK = 16
"""So many trials with one seed get packs of their own, whose steps read only one batch."""
NARROW = 128
"""Of vectors up to this width, a batch for each trial costs less than a further pack does."""


def combine(
    jobs: Sequence[Job], places: Callable[[ResourceRequest], int], settled: Mapping[str, Member]
) -> list[Job]:
    """`settled` holds the sweep's trials that need no job, by key."""
    alike: dict[tuple[Hashable, str, ResourceRequest], list[Job]] = defaultdict(list)
    for job in jobs:
        shared = _shared_key(job)
        alike[shared, "" if shared else job.key, job.request].append(job)
    combined: list[Job] = []
    for (shared, _, request), members in alike.items():
        if shared and not _work(members[0]).trials[0].variants:
            combined += _packs(members, places(request) // len(alike), settled)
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


def _packs(jobs: list[Job], places: int, settled: Mapping[str, Member]) -> Iterator[Job]:
    """A pack that was interrupted forms again, since only its own members can resume it."""
    waiting = {job.key: job for job in jobs}
    for path in (path for job in jobs for path in _work(job).records[0].checkpoints()):
        keys = pack_members(path)
        if waiting.keys() & keys and all(key in waiting or key in settled for key in keys):
            members = [settled.get(key) or _member(waiting[key]) for key in keys]
            yield _joined([waiting.pop(key) for key in keys if key in waiting], members)
    if waiting:
        yield from map(_joined, _new_packs([*waiting.values()], places))


def _new_packs(jobs: list[Job], places: int) -> Iterator[list[Job]]:
    by_seed = defaultdict(list)
    for job in jobs:
        by_seed[_work(job).trials[0].seed].append(job)
    is_wide = (_work(jobs[0]).trials[0].card.width or inf) > NARROW
    apart = {seed for seed, own in by_seed.items() if is_wide and len(own) >= SEED_PACK}
    pools = [own for seed, own in by_seed.items() if seed in apart]
    pools.append([job for seed, own in by_seed.items() if seed not in apart for job in own])
    for pool in pools:
        count = min(ceil(places * len(pool) / len(jobs)), len(pool) // (2 * MIN_PACK))
        count = len(pool) if len(pool) < MIN_PACK else max(count, ceil(len(pool) / MAX_PACK))
        yield from (pool[start::count] for start in range(count))


def _joined(jobs: list[Job], members: Sequence[Member] = ()) -> Job:
    """`members` are those of the run, if it has more than the jobs' own."""
    if len(jobs) == 1 and not members:
        return jobs[0]
    trials, records = zip(*(members or map(_member, jobs)), strict=True)
    others = f"{len(trials) - 1} more {'variants' if trials[0].variants else 'in its pack'}"
    return replace(
        jobs[0],
        label=f"{jobs[0].label}, and {others}",
        work=Recording(trials, records),
        members={job.key: job.label for job in jobs},
        light_steps=jobs[0].light_steps * (PACK_COST + len(trials) / MIN_PACK),
    )


def _member(job: Job) -> Member:
    return _work(job).trials[0], _work(job).records[0]


def _work(job: Job) -> Recording:
    assert isinstance(job.work, Recording)
    return job.work
