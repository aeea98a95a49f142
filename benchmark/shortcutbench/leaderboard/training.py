"""Train what a task's stored records lack."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from shortcutbench.data.dataset import FolderDataset
from shortcutbench.data.install import download
from shortcutbench.evaluate.metrics import registered_metric
from shortcutbench.leaderboard.collecting import collect
from shortcutbench.leaderboard.contests import Contest, contests_of
from shortcutbench.leaderboard.entries import ContestRecord, TaskRecords, joined_refusals
from shortcutbench.leaderboard.protocol import BASELINE, Contender, protocol
from shortcutbench.leaderboard.tasks import BenchmarkTask
from shortcutbench.sweep import CHECKPOINT_SECONDS
from shortcutbench.sweep.backends.inline import Inline
from shortcutbench.sweep.display import Display
from shortcutbench.sweep.plan import Planner
from shortcutbench.sweep.session import Session
from shortcutbench.train.trial import Trial

logger = logging.getLogger(__name__)


@dataclass
class Training:
    task: BenchmarkTask
    plugins: Sequence[Path]
    out: Path
    inline: bool
    address: str | None
    refusals: dict[str, str] = field(default_factory=dict)
    """By name, why a contender could not run."""
    differs: bool = False
    """Whether the stored runs were made on something else."""

    @cached_property
    def _planner(self) -> Planner:
        return Planner(Inline().inspected())

    def get_data(self) -> None:
        """Download a dataset that is not there."""
        contest = contests_of(self.task, self.plugins)[0]
        dataset = contest.sweep([contest.run_of(Contender(name=BASELINE))]).rows[0][0].dataset
        if not isinstance(dataset, FolderDataset) or dataset.download_files():
            return
        if not any(dataset.folder.glob("*")):
            download(dataset, None, None)

    def run(
        self, names: Sequence[str], stored: TaskRecords, retrain: bool, display: Display
    ) -> TaskRecords:
        """The stored records, with those of `names` that they lack, or with all if `retrain`."""
        records = dict(stored)
        for contest in contests_of(self.task, self.plugins):
            key = (contest.track, contest.domain)
            if record := self._run(contest, names, records.pop(key, None), retrain, display):
                records[key] = record
        return records

    def _run(
        self,
        contest: Contest,
        names: Sequence[str],
        stored: ContestRecord | None,
        retrain: bool,
        display: Display,
    ) -> ContestRecord | None:
        (baseline,), _ = contest.entrants([BASELINE], self._planner)
        self._check_metric(baseline.first_trial)
        if stored and stored.index.baseline.key != baseline.first_trial.key:
            is_same_data = (
                stored.index.baseline.fingerprint == baseline.first_trial.card.fingerprint
            )
            logger.warning(
                "%s: your %s differs from that of the stored runs, so those are left out. %s and "
                "each --method are trained on yours.",
                *(contest.name, "backbone or recipe" if is_same_data else "data", BASELINE),
            )
            stored, self.differs = None, True
        entries = stored.index.entries.items() if stored and not retrain else ()
        # What a plugin file defines may have changed, which only its trials' keys can tell.
        known = {name for name, entry in entries if not entry.problem} & {*protocol().names()}
        wanted = [name for name in names if name not in known and name != BASELINE]
        entrants, refusals = contest.entrants(wanted, self._planner)
        if BASELINE not in known and (BASELINE in names or (entrants and not stored)):
            entrants.insert(0, baseline)
        self.refusals = joined_refusals([self.refusals, refusals])
        if not entrants:
            return stored and stored.with_refusals(refusals)
        logger.info("%s: %s", contest.name, ", ".join(own.name for own in entrants))
        # The tracks share a folder, so that a trial which two of them need is trained once.
        out = self.out / self.task.stem / contest.domain
        sweep = contest.sweep([own.run for own in entrants])
        folder = Session(sweep, out, self.inline, self.address, CHECKPOINT_SECONDS).run(display)
        return collect(contest, entrants, folder, stored).with_refusals(refusals)

    def _check_metric(self, trial: Trial) -> None:
        task, metric = self.task, registered_metric(self.task.metric)
        if task.split not in trial.card.group_sizes:
            raise task.location.error(f"metric: the data has no split {task.split}.")
        is_share = metric and metric.in_percent and metric.higher_is_better
        if not (metric and is_share) or metric.needs_probabilities or metric.by_group:
            raise task.location.error(
                f"metric: found {task.metric}. Give a share that the predicted classes decide, "
                "such as acc or worst_group_acc."
            )
