"""What the benchmark and the reproductions show of each method, for methods.md's last column."""

from functools import cache

from list_reproductions import FIGURES, RESULTS

from shortcutbench.evaluate.intervals import Interval
from shortcutbench.leaderboard.board import Board, Row
from shortcutbench.leaderboard.protocol import BASELINE
from shortcutbench.leaderboard.run import BOARD, STORED
from shortcutbench.leaderboard.tables import signed

NEEDS_CLIP = "No task has CLIP. See [its own run](results.md#waterbirds_clip)"
NEEDS_A_HEAD = "It trains nothing, and no task has a checkpoint with its own head"


def evidence(method: str, needs_clip: bool) -> str:
    found = [
        f"`{track.track}`: {gain}"
        for track in _board().tracks
        for row in track.rows
        if row.method == method != BASELINE and (gain := _gain(row))
    ]
    found += ["[Reproduced](reproductions.md)"] * (method in _reproduced())
    return "; ".join(found) or (NEEDS_CLIP if needs_clip else NEEDS_A_HEAD)


def _gain(row: Row) -> str:
    if row.means:
        return _shown(row.means.gain)
    gains = {task: score.gain for task, score in row.scores.items() if score.gain}
    return ", ".join(f"{_shown(gain)} on `{task}` alone" for task, gain in gains.items())


def _shown(gain: Interval) -> str:
    return f"**{signed(gain)}**" if gain.low > 0 else signed(gain)


@cache
def _board() -> Board:
    return Board.read(STORED / BOARD)


@cache
def _reproduced() -> set[str]:
    run = [figure for figure in FIGURES if (RESULTS / figure.sweep).exists()]
    missed = {(own.method, own.sweep) for own in run if not own.compare().reproduced}
    return {own.method for own in run if (own.method, own.sweep) not in missed}
