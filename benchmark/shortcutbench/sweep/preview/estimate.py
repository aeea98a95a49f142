"""The time, memory and disk that the rest of a sweep would take."""

import logging
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import partial

from shortcutbench.inputs.stage import InputStage
from shortcutbench.markup import markdown_table
from shortcutbench.stage import Stage
from shortcutbench.sweep.backends.base import Backend
from shortcutbench.sweep.jobs import Job
from shortcutbench.sweep.plan import Plan
from shortcutbench.sweep.preview.timing import Rates, kind_of, time_miniature
from shortcutbench.sweep.schedule import Schedule
from shortcutbench.train.batches.iterator import DEFAULT_EVALUATIONS
from shortcutbench.train.evaluator import MAX_EVALUATED_BYTES
from shortcutbench.train.stages import EarlierRunStage, all_stages_of
from shortcutbench.train.trial import Trial

SECONDS_FOR_A_RECORD = 0.4
"""With its metrics and its run in MLflow."""
SECONDS_TO_START = 15
"""For the libraries' imports, MLflow's store and the workers."""

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Need:
    seconds: float
    disk: float
    peak_memory: int


def estimate(plan: Plan, work: Schedule, backend: Backend) -> str:
    """A line for each kind of job, and a sentence for the whole."""
    stages = {stage.key: stage for stage in work.all_stages}
    pending: dict[str, Stage | Trial] = {
        job.key: stages[job.key] for job in work.stages if job.key in stages
    }
    pending |= {job.key: plan.trials[job.key] for job in work.trials}
    rates: dict[Hashable, Rates] = {}
    for job in work.trials:
        parts = [job.key, *(stage.key for stage in all_stages_of(plan.trials[job.key]))]
        if any(key in pending and kind_of(pending[key]) not in rates for key in parts):
            logger.info("timing %s", job.label)
            timing = partial(time_miniature, plan.settings[job.key], plan.machine, job.request)
            rates = backend.call(timing, job.request) | rates
    needs = {key: _need(own, rates[kind_of(own)]) for key, own in pending.items()}
    if not needs:
        return "Nothing is left to run."
    waves = (work.data_stages, *work.later_stages, work.trials)
    seconds = SECONDS_TO_START + sum(_wall_time(wave, needs, backend) for wave in waves if wave)
    by_kind = defaultdict(list)
    for job in (job for wave in waves for job in wave if job.key in needs):
        by_kind[job.key in stages, kind_of(pending[job.key])].append(job)
    lines = [_line(jobs, [needs[job.key] for job in jobs]) for jobs in by_kind.values()]
    return (
        f"{markdown_table(lines)}\n\nEstimate: {_duration(seconds)} in all, at most "
        f"{_bytes(max(need.peak_memory for need in needs.values()))} of memory for a job, and "
        f"{_bytes(sum(need.disk for need in needs.values()))} of disk."
    )


def _need(work: Stage | Trial, rates: Rates) -> Need:
    if isinstance(work, InputStage):
        rows = sum(work.card.loaded_sizes.values())
        return Need(rates.fixed + rows * rates.row, rows * rates.size, rates.peak_memory)
    trial = work.trial if isinstance(work, EarlierRunStage) else work
    assert isinstance(trial, Trial)
    recipe, sizes = trial.recipe, dict(trial.card.loaded_sizes)
    train, val = sizes.pop("train"), sizes.pop("val")
    steps = recipe.steps or (recipe.epochs or 0) * -(-train // recipe.batch_size)
    steps *= trial.method.takes_steps
    seconds = rates.fixed + steps * rates.step
    if trial is not work:
        return Need(seconds + train * rates.row, rates.size, rates.peak_memory)
    usual = recipe.epochs or DEFAULT_EVALUATIONS
    evaluations = max(1, -(-steps // recipe.eval_every) if recipe.eval_every else min(usual, steps))
    kept = min(evaluations, len({rule.name for rule in trial.select} | {"last"}))
    tests = sum(sizes.values()) * (evaluations if recipe.test_curves else kept)
    if trial.variant:  # It shares the first variant's run.
        seconds, evaluations = 0, kept
    seconds += (evaluations * val + tests) * rates.row + SECONDS_FOR_A_RECORD
    logits = 4 * len(trial.card.classes) * (val + sum(sizes.values()))
    evaluated = evaluations * rates.size
    evaluated *= evaluated <= MAX_EVALUATED_BYTES and not trial.variants
    return Need(seconds, kept * (rates.size + logits) + evaluated, rates.peak_memory)


def _wall_time(wave: Sequence[Job], needs: dict[str, Need], backend: Backend) -> float:
    """The jobs beyond those in `needs` share a stage with one of them."""
    seconds = [needs[job.key].seconds for job in wave if job.key in needs]
    places = min(len(wave), *map(backend.places, {job.request for job in wave}))
    return max(sum(seconds) / places, max(seconds) if len(seconds) == len(wave) else 0)


def _line(jobs: Sequence[Job], needs: Sequence[Need]) -> dict[str, str]:
    return {
        "Work": jobs[0].label + (f", and {len(jobs) - 1:,} like it" if jobs[1:] else ""),
        "Each": _duration(sum(need.seconds for need in needs) / len(needs)),
        "Peak memory": _bytes(max(need.peak_memory for need in needs)),
        "Disk": _bytes(sum(need.disk for need in needs)),
    }


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 5400 else f"{seconds / 3600:,.1f} hours"


def _bytes(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.1f} MB"
