"""What the records in results/ show about each method, for the last column of methods.md."""

import csv
import re
import subprocess
import sys
from functools import cache

from list_reproductions import FIGURES, RESULTS

# Each run is judged by one metric, fixed before it ran. The first run that a method wins is named.
RUNS = {
    "waterbirds_frozen": "test.worst_group_acc",
    "planted_debiasing": "test.acc",
    "colored_mnist_methods": "test.acc",
    "waterbirds_clip": "test.worst_group_acc",
    "waterbirds_wide_search": "test.worst_group_acc",
    "waterbirds_vit_frozen": "test.worst_group_acc",
    "waterbirds_more_seeds": "test.worst_group_acc",
}
ONE_CLASS = "each environment in these runs holds almost only one class"
# Why a method has won no run, where we know.
REASONS = {
    **dict.fromkeys(["pretrained", "constant"], "it trains nothing, so it is a baseline like ERM"),
    "contrastive_adapter": "it gains on average, but too few seeds were run to establish that",
    **dict.fromkeys(["coral", "mmd", "ib_irm"], ONE_CLASS),
    "mixup": "it gains on one backbone and loses on another",
    "dm_ada": "mixing leaves the colour as predictive as it was",
    "cim": "its gain in [a longer run](results.md#colored_mnist_long) rests on one seed",
    "disc": "it is below ERM in [a longer run](results.md#colored_mnist_long)",
    "fairer_clip": "it is sensitive to its guessed attributes and to its threshold",
    "zero_shot": "it trains nothing, so it is a baseline like ERM",
    "confidence_regularization": "its teacher follows the shortcut, and so does the student",
    "curriculum": "it gains only with a small alpha, at a step that validation does not select",
}
# How a method has changed since the runs above were stored.
CHANGED = {
    **dict.fromkeys(["afr", "crt", "dfr", "disc"], "That was an earlier version of the method."),
    **dict.fromkeys(["ula", "logit_adjustment"], "That was an earlier search space."),
}


def evidence(method: str) -> str:
    return f"{_finding(method)}. {CHANGED[method]}" if method in CHANGED else _finding(method)


def _finding(method: str) -> str:
    if method in _reproduced():
        return "[Reproduced](reproductions.md)"
    tried = []
    for run in RUNS:
        if rows := _gains(run).get(method):
            link = f"[`{run}`](results.md#{run})"
            gain, low, high = max(rows, key=lambda row: row[1])
            interval = f"{gain:+.1f} [{low:.1f}, {high:.1f}]"
            if low > 0:
                return f"Beats ERM on {link}: {interval}"
            tried.append(f"{interval} on {link}")
    found = "; ".join(tried) or "it is in no run"
    if method not in REASONS:
        return f"Not shown: {found}"
    return f"Not shown: {REASONS[method]}" + (f" ({found})" if tried else "")


@cache
def _reproduced() -> set[str]:
    return {
        figure.method
        for figure in FIGURES
        if (RESULTS / figure.sweep).exists() and figure.compare().reproduced
    }


@cache
def _gains(run: str) -> dict[str, list[tuple[float, float, float]]]:
    """Each method's rows of test differences from ERM, with their intervals."""
    options = ["--baseline", "erm", "--columns", RUNS[run], "--format", "csv", "--no-ties"]
    command = [sys.executable, "-m", "shortcutbench", "table", str(RESULTS / run), *options]
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout
    gains: dict[str, list[tuple[float, float, float]]] = {}
    for row in csv.DictReader(printed.splitlines()):
        method = row["Method"].partition(",")[0]
        # A run with two selection rules has tables for each.
        if method != "erm" and re.search(r"best validation .* difference of means", row["Table"]):
            (title,) = (key.removesuffix(" low") for key in row if key.endswith(" low"))
            gain, low, high = (float(row[title + part]) for part in ("", " low", " high"))
            gains.setdefault(method, []).append((gain, low, high))
    return gains
