"""A leaderboard's tables, and its sheet."""

from collections.abc import Iterator
from typing import Any

from shortcutbench.evaluate.intervals import Interval
from shortcutbench.leaderboard.board import Board, Means, Row, Score, TrackBoard
from shortcutbench.leaderboard.protocol import BASELINE
from shortcutbench.leaderboard.tasks import Track
from shortcutbench.records.naming.labels import assignments
from shortcutbench.report.tables.cells import MARK, TIE, Cell, Line, ShownColumn, Table

TITLES: dict[Track, str] = {
    "none": "No attribute labels",
    "validation": "Attribute labels in validation",
    "training": "Attribute labels in training",
}
GAIN = f"Mean gain over {BASELINE}"


def ranking_tables(board: Board) -> list[Table]:
    """Each track's, and then the paired comparisons of the rows that were asked about."""
    return [*map(_ranking, board.tracks), *filter(None, map(_comparisons, board.tracks))]


def paper_tables(board: Board) -> list[Table]:
    """The same, with each track's means apart from its scores, so that a page holds them."""
    halves = (half for track in board.tracks for half in _halves(track))
    return [*halves, *filter(None, map(_comparisons, board.tracks))]


def settings_tables(board: Board) -> list[Table]:
    """What validation chose, with each task's score and gain."""
    return [*map(_settings, board.tracks)]


def sheet(board: Board) -> list[dict[str, Any]]:
    """A row for each method in each track. A task that it lacks is an empty cell."""
    tasks = [*dict.fromkeys(task for track in board.tracks for task in track.metrics)]
    without = next((track.without for track in board.tracks if track.without), None)
    lines = []
    for track in board.tracks:
        for row in track.rows:
            line: dict[str, Any] = {"method": row.method, "track": track.track}
            values = {task: score.value for task, score in row.scores.items()}
            line |= {task: (own := values.get(task)) and own.value for task in tasks}
            line |= _mean_fields(row.means, "")
            line["worst_gain"] = row.means and row.means.worst_gain
            line["seconds"] = row.means and _seconds(row, track)
            line |= _mean_fields(row.means_without, f"_without_{without}") if without else {}
            chosen = (f"{task}: {_chosen(s)}" for task, s in row.scores.items() if _chosen(s))
            lines.append(line | {"chosen": " | ".join(chosen)})
    return lines


def _mean_fields(means: Means | None, suffix: str) -> dict[str, float | None]:
    names = ("mean_gain{}", "mean_gain{}_low", "mean_gain{}_high", "mean_rank{}")
    values = (*vars(means.gain).values(), means.rank) if means else (None,) * len(names)
    return {name.format(suffix): value for name, value in zip(names, values, strict=True)}


def _ranking(track: TrackBoard) -> Table:
    titles = [GAIN, "Mean rank", "Worst gain"]
    titles += [f"Gain without {track.without}"] * bool(track.without)
    columns = [ShownColumn("Method", role="name")]
    columns += [ShownColumn(title, numeric=True, role="score") for title in titles]
    columns += [ShownColumn(task, numeric=True, role="score") for task in track.metrics]
    columns.append(ShownColumn("Seconds", numeric=True))
    lines = [Line(row.method, [*_cells(row, track)]) for row in track.rows]
    metrics = ", ".join(f"{task} {metric}" for task, metric in track.metrics.items())
    caption = f"{TITLES[track.track]} (the track {track.track}). Test scores in percent: {metrics}."
    notes = [*_notes_on_means(track), *_notes_on_scores(track)]
    return Table(caption, columns, lines, notes, title=TITLES[track.track])


def _halves(track: TrackBoard) -> tuple[Table, Table]:
    whole = _ranking(track)
    end = len(whole.columns) - 1
    start = end - len(track.metrics)

    def part(places: list[int], caption: str, notes: list[str]) -> Table:
        lines = [Line(line.name, [line.cells[n] for n in places]) for line in whole.lines]
        return Table(caption, [whole.columns[n] for n in places], lines, notes)

    caption = f"{whole.title}: the means over tasks, in points."
    return (
        part([*range(start), end], caption, [*_notes_on_means(track)]),
        part([0, *range(start, end)], whole.caption, [*_notes_on_scores(track)]),
    )


def _cells(row: Row, track: TrackBoard) -> Iterator[Cell]:
    yield Cell(row.method)
    if means := row.means:
        is_first = row is track.rows[0]
        is_tied = not is_first and means.behind_leader.low <= 0
        text = _gain(means.gain, row.method)
        yield Cell(text, bold=is_first, tied=is_tied, numbers={"": means.gain.value})
        yield Cell(f"{means.rank:.1f}")
        yield Cell(f"{means.worst_gain:+z.1f}", numbers={"": means.worst_gain})
    else:
        yield from [Cell()] * 3
    if track.without:
        second = row.means_without
        text = _gain(second.gain, row.method) if second else ""
        yield Cell(text, numbers={"": second.gain.value if second else None})
    for score in row.scores.values():
        text = f"{score.value.value:z.1f}" if score.value else score.absence
        yield Cell(text, marked=score.is_constant)
    yield Cell(f"{_seconds(row, track):,.0f}" if means else "")


def _comparisons(track: TrackBoard) -> Table | None:
    asked = {row.method: row.means.leads for row in track.rows if row.means and row.means.leads}
    if not asked:
        return None
    columns = [ShownColumn("Other row", role="name")]
    columns += [ShownColumn(f"Lead of {name}", numeric=True, role="score") for name in asked]
    lines = [
        Line(
            row.method, [Cell(row.method), *(_lead(own.get(row.method)) for own in asked.values())]
        )
        for row in track.rows
        if row.means
    ]
    notes = []
    for name, leads in asked.items():
        ahead = sum(lead.low > 0 for lead in leads.values())
        behind = sum(lead.high < 0 for lead in leads.values())
        notes.append(f"{name} is clearly ahead of {ahead} and behind {behind} of {len(leads)}.")
    title = f"{TITLES[track.track]}: paired comparisons"
    caption = f"{title} of the means. A lead in bold has an interval that excludes 0."
    return Table(caption, columns, lines, notes, title=title)


def _lead(lead: Interval | None) -> Cell:
    if not lead:
        return Cell()
    return Cell(signed(lead), bold=not lead.low <= 0 <= lead.high, numbers={"": lead.value})


def _notes_on_means(track: TrackBoard) -> Iterator[str]:
    if any(row.means for row in track.rows):
        yield (
            "The 95% intervals are over test examples and seeds, and hold for all rows at once. "
            f"They are about these tasks, and not about others. {TIE} marks a mean that cannot be "
            "told from the first. Seconds are those of the search and all seeds, on cached inputs."
        )
    if apart := [task for task in track.metrics if task not in track.counted]:
        yield f"The means leave out {', '.join(apart)}."
    if not all(row.means for row in track.rows):
        yield "A row that lacks a task has no mean, and is not ranked."


def _notes_on_scores(track: TrackBoard) -> Iterator[str]:
    scores = [(row, task, score) for row in track.rows for task, score in row.scores.items()]
    if unrun := [t for t in track.metrics if not any(r.scores[t].value for r in track.rows)]:
        yield f"Not run: {', '.join(unrun)}."
    if track.no_harm:
        yield f"Mainly a check that a method does no harm: {', '.join(track.no_harm)}."
    if any(score.is_constant for _, _, score in scores):
        yield f"{MARK} beside a score: at least one seed gives every test example the same class."
    for row, task, score in scores:
        if score.absence == "failed":
            yield f"{row.method} on {task}: {score.reason}."


def _settings(track: TrackBoard) -> Table:
    columns = [
        ShownColumn("Method", role="name"),
        ShownColumn("Task", role="name"),
        ShownColumn("Score", numeric=True, role="score"),
        ShownColumn(f"Gain over {BASELINE}", numeric=True, role="score"),
        ShownColumn("Seconds", numeric=True),
        ShownColumn("Chosen settings"),
    ]
    lines = []
    for row in track.rows:
        for task, score in row.scores.items():
            if (value := score.value) and (gain := score.gain):
                cells = [
                    Cell(row.method),
                    Cell(task),
                    Cell(f"{value.value:z.1f} [{value.low:z.1f}, {value.high:z.1f}]"),
                    Cell("baseline") if row.method == BASELINE else _lead(gain),
                    Cell(f"{score.seconds:,.0f}"),
                    Cell(_chosen(score)),
                ]
                lines.append(Line(row.method, cells))
    caption = f"{TITLES[track.track]}: each task. A gain in bold has an interval that excludes 0."
    return Table(caption, columns, lines, title=f"{TITLES[track.track]}: each task")


def _gain(gain: Interval, method: str) -> str:
    return "baseline" if method == BASELINE else signed(gain)


def signed(gain: Interval) -> str:
    return f"{gain.value:+z.1f} [{gain.low:z.1f}, {gain.high:z.1f}]"


def _seconds(row: Row, track: TrackBoard) -> float:
    return round(sum(row.scores[task].seconds for task in track.counted), 1)


def _chosen(score: Score) -> str:
    return "; ".join(
        ", ".join(assignments(chosen)) + f" ({domain})" * bool(domain)
        for domain, chosen in score.chosen.items()
        if chosen
    )
