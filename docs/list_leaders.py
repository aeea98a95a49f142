"""Rewrite the README's table of the leaderboard's first rows."""

import re
from pathlib import Path

from shortcutbench.leaderboard.board import Board
from shortcutbench.leaderboard.run import BOARD, STORED
from shortcutbench.leaderboard.tables import TITLES, signed

PAGE = Path(__file__).parents[1] / "README.md"
MARKER = "<!-- leaders -->\n"
SHOWN = 3


def rewritten(page: str) -> str:
    lines = [
        "| Track | Method | Mean gain over ERM | Without Waterbirds | Mean rank | Worst gain |",
        "|---|---|---|---|---|---|",
    ]
    for track in Board.read(STORED / BOARD).tracks:
        ranked = sum(bool(row.means) for row in track.rows)
        titles = [f"{TITLES[track.track]} ({len(track.counted)} tasks)", *[""] * (SHOWN - 1)]
        for title, row in zip(titles, track.rows, strict=False):
            assert row.means
            assert row.means_without
            gains = f"{signed(row.means.gain)} | {signed(row.means_without.gain)}"
            rank = f"{row.means.rank:.1f} of {ranked}"
            lines.append(
                f"| {title} | `{row.method}` | {gains} | {rank} | {row.means.worst_gain:+z.1f} |"
            )
    before, _, after = page.partition(MARKER)
    return before + MARKER + "\n".join(lines) + "\n" + re.sub(r"\A(\|.*\n)*", "", after)


if __name__ == "__main__":
    PAGE.write_text(rewritten(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
