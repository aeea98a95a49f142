"""Run trials: train, select on validation, and only then score the test splits."""

from collections.abc import Sequence
from pathlib import Path

from shortcutbench.errors import DivergedError
from shortcutbench.stage import Context
from shortcutbench.train.evaluator import Evaluator, OnEvaluation, Outcome
from shortcutbench.train.packs.running import run_pack
from shortcutbench.train.stages import data_of, start_loop
from shortcutbench.train.trial import Trial
from shortcutbench.train.variants import run_variants


def run_trials(
    trials: Sequence[Trial], context: Context, checkpoint: Path, writers: Sequence[OnEvaluation]
) -> Sequence[Outcome | DivergedError]:
    """One trial, the variants of one, or a pack. Only a pack goes on when a trial diverges.

    It resumes from `checkpoint` if that exists; evaluations after its step are reported again.
    """
    run = run_variants if trials[0].variants else run_pack if trials[1:] else _run_alone
    for trial in trials:
        trial.check_files()
    outcomes = run(trials, context, checkpoint, writers)
    for trial in trials:
        trial.check_files()
    return outcomes


def _run_alone(
    trials: Sequence[Trial], context: Context, checkpoint: Path, writers: Sequence[OnEvaluation]
) -> list[Outcome]:
    (trial,), (writer,) = trials, writers
    loop = start_loop(trial, context.device)
    evaluator = Evaluator(trial, data_of(trial)[0], loop, context, writer)
    resumed_from_step = loop.run_resumably(checkpoint, context, evaluator)
    evaluator.score_kept_steps()
    return [evaluator.outcome(resumed_from_step)]
