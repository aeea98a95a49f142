"""The shipped leaderboard is what its records give, and its records are what training gives."""

import io
import re
import shutil
from itertools import product
from pathlib import Path

import pandas as pd
import pytest

from shortcutbench.leaderboard.board import Board
from shortcutbench.leaderboard.contests import contests_of
from shortcutbench.leaderboard.entries import OTHER_TRACK, joined_refusals, read_records
from shortcutbench.leaderboard.protocol import Contender, protocol
from shortcutbench.leaderboard.run import BOARD, STORED
from shortcutbench.leaderboard.standings import board_of
from shortcutbench.leaderboard.tasks import find_tasks
from shortcutbench.plugins import registry

RESULTS = Path(__file__).parents[2] / "results" / "benchmark"
TASKS = find_tasks([])
FILES = {
    "leaderboard.md": (),
    "leaderboard.csv": ("--format", "csv"),
    "leaderboard.tex": ("--format", "latex"),
    "tasks.md": ("--settings",),
}
"""As in the Makefile."""


def numbers(value):
    match value:
        case dict():
            return [leaf for item in value.items() for leaf in numbers([*item])]
        case list():
            return [leaf for item in value for leaf in numbers(item)]
    return [value]


@pytest.fixture(scope="module")
def records():
    return {task.name: read_records(task, STORED) for task in TASKS}


@pytest.mark.slow
def test_the_leaderboard_is_what_the_predictions_give(records):
    computed, stored = board_of(TASKS, records), Board.read(STORED / BOARD)
    found, expected = (numbers(own.model_dump()["tracks"]) for own in (computed, stored))
    assert found == pytest.approx(expected, abs=1e-3), "run `make leaderboard`"


@pytest.mark.parametrize("name", FILES)
def test_it_is_printed_without_data_and_without_resampling(bench, monkeypatch, name):
    monkeypatch.delattr("shortcutbench.leaderboard.standings.board_of")
    done = bench("benchmark", *FILES[name])
    assert (done.code, done.err) == (0, "")
    assert done.out == (RESULTS / name).read_text(encoding="utf-8"), "run `make leaderboard`"
    assert not Path("runs").exists()


def test_every_method_has_its_rows_at_its_present_version(records):
    ours = {name for name in protocol().names() if not name.startswith("sample_")}
    ranked = set()
    for task in TASKS:
        indices = [contest.index for contest in records[task.name].values()]
        assert len(indices) == len(contests_of(task))
        entries = [(name, entry) for index in indices for name, entry in index.entries.items()]
        for name, entry in entries:
            assert entry.version == registry.load("methods", name.partition("+")[0]).version, name
            assert (len(entry.scores), entry.problem) == (len(protocol().seeds), ""), name
        ranked |= {name for name, _ in entries}
        if "training" in task.keys.tracks and not task.keys.baselines:
            reasons = joined_refusals(index.refusals for index in indices)
            refused = {name for name, reason in reasons.items() if reason != OTHER_TRACK}
            assert {name for name, _ in entries} | refused == ours, task.name
    assert len({name for name in ranked if "+" not in name}) >= 40


def test_the_records_hold_no_path(records):
    texts = [own.index.model_dump_json() for task in records.values() for own in task.values()]
    assert [found for text in texts for found in re.findall(r"[\s\"]/\w+/\S*", text)] == []


def test_a_stored_row_is_compared_with_the_others_without_any_data(bench):
    done = bench("benchmark", "--method", "jtt", "--task", "bar", "--task", "prompts")
    assert (done.code, "Lead of jtt" in done.out, Path("runs").exists()) == (0, True, False)


def test_a_task_tells_methods_apart_or_is_a_check_for_harm():
    clear = {task.name: set() for task in TASKS if task.keys.role != "no_harm"}
    for track in Board.read(STORED / BOARD).tracks:
        (baseline,) = (row for row in track.rows if row.method == "erm")
        for row, task in product(track.rows, clear.keys() & track.metrics.keys()):
            score, bar = row.scores[task], baseline.scores[task].value.high
            if score.value and (score.gain.low > 0 or score.value.low > bar):
                clear[task].add(row.method)
    assert [task for task, methods in clear.items() if not methods] == []


@pytest.mark.parametrize("task", find_tasks([], "full"), ids=lambda task: task.name)
def test_the_full_size_tier_is_a_valid_sweep_and_is_marked_as_not_run(bench, task):
    for contest in contests_of(task):
        assert contest.sweep([contest.run_of(Contender(name="erm"))]).size == 30
    done = bench("benchmark", "--tier", "full", "--task", task.name)
    assert (done.code, f"Not run: {task.name}." in done.out) == (0, True)


def test_a_cell_trained_from_nothing_lands_on_its_stored_score(real_data, bench):
    shutil.copytree(real_data / "classic" / "adult", "data/adult")

    def scores(*options):
        done = bench("benchmark", "--task", "adult", "--format", "csv", "--inline", *options)
        assert done.code == 0, done.err
        sheet = pd.read_csv(io.StringIO(done.out), keep_default_na=False)
        return sheet.set_index(["track", "method"])["adult"], done.err

    stored = pd.read_csv(RESULTS / "leaderboard.csv", keep_default_na=False)
    expected = float(stored.set_index(["track", "method"])["adult"]["training", "group_dro"])
    found, log = scores("--method", "group_dro", "--retrain")
    assert ("differs" in log, log.count("started: group_dro")) == (False, 10)
    # Other processors round differently, which can change the configuration that wins.
    assert found["training", "group_dro"] == pytest.approx(expected, abs=1)
