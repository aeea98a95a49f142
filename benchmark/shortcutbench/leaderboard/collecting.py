"""From a contest's finished sweep to its entries."""

from collections.abc import Mapping, Sequence
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from shortcutbench.analysis.rows import Configuration, ResultRow, choose, selections_of
from shortcutbench.analysis.samples import kept_predictions
from shortcutbench.errors import InputError
from shortcutbench.leaderboard.contests import Contest, Entrant
from shortcutbench.leaderboard.entries import ContestIndex, ContestRecord, Draw, Entry
from shortcutbench.leaderboard.protocol import BASELINE, protocol
from shortcutbench.records.folder import SweepFolder
from shortcutbench.records.naming.labels import settings_of
from shortcutbench.records.predictions import StoredPredictions
from shortcutbench.records.trials import TrialState


def collect(
    contest: Contest, entrants: Sequence[Entrant], folder: SweepFolder, stored: ContestRecord | None
) -> ContestRecord:
    """The stored entries with the entrants'. Without stored ones, the baseline enters first."""
    rows = {entrant.name: _row(entrant, folder) for entrant in entrants}
    answers = {name: _answers(row, contest.task.split) for name, row in rows.items()}
    if BASELINE in rows and (problem := _problem(rows[BASELINE])):
        raise InputError(f"{BASELINE} did not finish on {contest.name}: {problem}.")
    if not stored:
        baseline = folder.manifest.trials[entrants[0].first_trial.key]
        index = ContestIndex(
            track=contest.track,
            domain=contest.domain,
            baseline=baseline.model_copy(update={"locations": {}}),
            entries={},
        )
        stored = ContestRecord(index, answers[BASELINE][0])
    metric, examples = contest.task.keys.metric, stored.examples
    entries = {own.name: _entry(own, rows[own.name], metric) for own in entrants}
    predictions = {name: _stacked(own, len(examples.labels)) for name, own in answers.items()}
    index = stored.index.model_copy(update={"entries": stored.index.entries | entries})
    return ContestRecord(index, examples, stored.predictions | predictions)


def _row(entrant: Entrant, folder: SweepFolder) -> ResultRow:
    """A method's variants are further configurations, among which validation chooses."""
    firsts = {trial.key for trial in entrant.first_trial.with_its_variants()}
    # Rows that begin alike are the same row, since each axis draws from its own path.
    rows = {row[0][0]: row for row in folder.manifest.rows if row[0][0] in firsts}
    configurations = [
        [TrialState.read(folder.record(key)) for key in keys]
        for row in rows.values()
        for keys in row
    ]
    return choose(configurations, entrant.first_trial.select[0].name)


def _entry(entrant: Entrant, row: ResultRow, metric: str) -> Entry:
    selections, results = [*row.selections.values()], row.results
    trials = (trial for configuration in row.configurations for trial in configuration)
    scores = [own.metrics.get(metric) for own in selections]
    if None in scores:
        raise InputError(f"the task's metric {metric} is undefined on its data. Choose another.")
    return Entry(
        version=entrant.first_trial.method.version,
        draws=[_draw(configuration, row) for configuration in row.configurations],
        chosen=row.searched,
        keys=[trial.info.key for trial in row.chosen if trial.status == "finished"],
        scores=scores,  # type: ignore[arg-type]
        metrics=_means([{k: own.metrics.get(k) for k in row.info.columns} for own in selections]),
        measures=_means([result.measures for result in results]),
        seconds=round(sum(t.result.seconds_without_inputs or 0 for t in trials if t.result), 1),
        problem=_problem(row),
    )


def _draw(configuration: Configuration, row: ResultRow) -> Draw:
    settings = settings_of(configuration[0].info)
    searching = selections_of(configuration[: protocol().search["seeds"]], row.rule).values()
    return Draw(
        settings={key: value for key, value in settings.items() if key not in row.compared},
        validation=fmean(own.score for own in searching) if searching else None,
    )


def _means(seeds: Sequence[Mapping[str, float | None]]) -> dict[str, float]:
    values = {name: [seed.get(name) for seed in seeds] for name in (seeds[0] if seeds else ())}
    return {k: round(fmean(v), 6) for k, v in values.items() if None not in v}  # type: ignore[arg-type]


def _problem(row: ResultRow) -> str:
    unfinished = (trial for trial in row.chosen if trial.status != "finished")
    return next((f"a trial {trial.status} ({trial.error})" for trial in unfinished), "")


def _answers(row: ResultRow, split: str) -> list[StoredPredictions]:
    return [stored for stored, _ in kept_predictions(row, split)]


def _stacked(answers: Sequence[StoredPredictions], examples: int) -> NDArray[np.int32]:
    return np.array([own.predictions for own in answers], np.int32).reshape(-1, examples)
