"""The leaderboard as numbers: scores, gains over the baseline and ranks, from the predictions."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean

import numpy as np
from scipy.stats import rankdata

from shortcutbench.errors import InputError
from shortcutbench.evaluate.bootstrap import RESAMPLES, resample_metrics
from shortcutbench.evaluate.intervals import Interval, Sample, interval_of_sum
from shortcutbench.evaluate.metrics import registered_metrics
from shortcutbench.leaderboard.board import Board, Means, Row, Score, TrackBoard
from shortcutbench.leaderboard.entries import ContestRecord, TaskRecords
from shortcutbench.leaderboard.protocol import BASELINE, protocol
from shortcutbench.leaderboard.tasks import TRACKS, BenchmarkTask, Track

Terms = list[Sample]
"""Their sum is a score in points: one for each task and held-out domain, times its weight."""
TOLERANCE = 1e-5


def board_of(
    tasks: Sequence[BenchmarkTask], records: Mapping[str, TaskRecords], new: Sequence[str] = ()
) -> Board:
    """`records` are by task. Each row named in `new` is also compared with every other."""
    by_track = {track: [task for task in tasks if track in task.keys.tracks] for track in TRACKS}
    tracks = [_Track(track, own, records).board(new) for track, own in by_track.items() if own]
    return Board(tracks=tracks)


class _Track:
    def __init__(
        self, track: Track, tasks: Sequence[BenchmarkTask], records: Mapping[str, TaskRecords]
    ) -> None:
        self._track, self._tasks = track, tasks
        self._contests: dict[str, list[ContestRecord]] = {}
        for task in tasks:
            found = [records[task.name].get((track, domain)) for domain in task.domains]
            self._contests[task.name] = [*filter(None, found)] if all(found) else []
        self._terms = {task.name: _task_terms(task, self._contests[task.name]) for task in tasks}
        entries = (contest.index.entries for own in self._contests.values() for contest in own)
        self._names = sorted({name for own in entries for name in own})
        self._comparisons = max(1, len(self._names) - 1)

    def board(self, new: Sequence[str]) -> TrackBoard:
        counted = [task.name for task in self._tasks if task.keys.role != "apart"]
        counted = counted or [task.name for task in self._tasks]
        without = protocol().also_without
        others = [name for name in counted if name != without]
        means = self._means(counted, new)
        second = self._means(others, ()) if others and others != counted else {}
        rows = [
            Row(
                method=name,
                scores={task.name: self._score(task.name, name) for task in self._tasks},
                means=means.get(name),
                means_without=second.get(name),
            )
            for name in self._names
        ]
        rows.sort(key=lambda row: -row.means.gain.value if row.means else np.inf)
        return TrackBoard(
            track=self._track,
            metrics={task.name: task.keys.metric for task in self._tasks},
            counted=counted,
            no_harm=[task.name for task in self._tasks if task.keys.role == "no_harm"],
            without=without if second else None,
            rows=rows,
        )

    def _score(self, task: str, name: str) -> Score:
        contests, terms = self._contests[task], self._terms[task]
        entries = {c.index.domain: e for c in contests if (e := c.index.entries.get(name))}
        if name not in terms:
            if problems := [entry.problem for entry in entries.values() if entry.problem]:
                return Score(absence="failed", reason=problems[0])
            if refusals := [own for c in contests if (own := c.index.refusals.get(name))]:
                return Score(absence="cannot run", reason=refusals[0])
            return Score(absence="not run")
        return Score(
            value=_rounded(interval_of_sum(terms[name]).within(-100, 100)),
            gain=self._lead(terms[name], terms[BASELINE]),
            chosen={domain: entry.chosen for domain, entry in entries.items()},
            seconds=round(sum(entry.seconds for entry in entries.values()), 1),
            is_constant=any(not np.ptp(c.predictions[name], axis=1).all() for c in contests),
        )

    def _means(self, tasks: Sequence[str], new: Sequence[str]) -> dict[str, Means]:
        """A row that lacks a task has none, and is not ranked."""
        names = [name for name in self._names if all(name in self._terms[t] for t in tasks)]
        if not names:
            return {}
        scores = np.array([[_value(self._terms[t][name]) for t in tasks] for name in names])
        ranks = rankdata(-scores.round(6), axis=0)
        gains = scores - scores[names.index(BASELINE)]
        terms = {
            name: [term * (1 / len(tasks)) for t in tasks for term in self._terms[t][name]]
            for name in names
        }
        leader = names[int(gains.mean(axis=1).argmax())]
        return {
            name: Means(
                gain=self._lead(terms[name], terms[BASELINE]),
                ranks=dict(zip(tasks, places, strict=True)),
                worst_gain=round(own.min(), 4),
                behind_leader=self._lead(terms[leader], terms[name]),
                leads={
                    other: self._lead(terms[name], terms[other])
                    for other in names
                    if name in new and other != name
                },
            )
            for name, places, own in zip(names, ranks, gains, strict=True)
        }

    def _lead(self, terms: Terms, others: Terms) -> Interval:
        if terms is others:
            return Interval(0, 0, 0)
        sides = [*terms, *(term * -1 for term in others)]
        return _rounded(interval_of_sum(sides, comparisons=self._comparisons).within(-100, 100))


def _task_terms(task: BenchmarkTask, contests: Sequence[ContestRecord]) -> dict[str, Terms]:
    """By name, for the entries that have every seed in every domain."""
    by_domain = [_samples(task, contest) for contest in contests]
    return {
        name: [samples[name] * (100 / len(by_domain)) for samples in by_domain]
        for name in (by_domain[0] if by_domain else ())
        if all(name in samples for samples in by_domain)
    }


def _samples(task: BenchmarkTask, contest: ContestRecord) -> dict[str, Sample]:
    index, examples = contest.index, contest.examples
    names = [name for name, entry in index.entries.items() if not entry.problem]
    answers = np.concatenate([contest.predictions[name] for name in names])
    first = examples.for_metrics(index.baseline)
    first = replace(first, classes=max(first.classes, int(answers.max()) + 1))
    models = [(replace(first, predicted=own.astype(np.int64)), examples.scored) for own in answers]
    metric = registered_metrics()[task.metric]
    sample = resample_metrics(models, [metric], groups=examples.groups)[task.metric]
    recorded = [score for name in names for score in index.entries[name].scores]
    if not np.allclose(sample.scores, recorded, rtol=0, atol=TOLERANCE):
        raise InputError(f"the predictions of {task.name} do not give its scores. Restore them.")
    # Each split gets an order of its own, or a mean over tasks would pair unrelated examples.
    seed = zlib.crc32(f"{task.name} {index.domain}".encode())
    order = np.random.default_rng(seed).permutation(RESAMPLES)
    sample = replace(sample, resampled=sample.resampled[order])
    ends = np.cumsum([0, *(len(index.entries[name].scores) for name in names)])
    return {name: sample[ends[n] : ends[n + 1]] for n, name in enumerate(names)}


def _value(terms: Terms) -> float:
    return sum(fmean(term.scores) for term in terms)


def _rounded(interval: Interval) -> Interval:
    return Interval(*(round(bound, 4) + 0.0 for bound in vars(interval).values()))
