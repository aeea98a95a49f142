"""The mirror's own process."""

import os
import signal
from pathlib import Path

import psutil
import pytest

from shortcutbench.api import tables
from shortcutbench.tracking import background
from shortcutbench.tracking.background import WORKER, MirrorProcess

pytestmark = pytest.mark.slow


@pytest.fixture
def on_start(mirrored, monkeypatch):
    """Send the real process a signal as it starts. Returns the list that will hold it."""

    def arrange(number):
        def start(*arguments):
            worker = MirrorProcess(*arguments)
            found.extend(p for p in psutil.Process().children() if WORKER in p.cmdline())
            os.kill(found[0].pid, number)
            return worker

        found = []
        monkeypatch.setattr(background, "MirrorProcess", start)
        return found

    return arrange


def test_the_table_comes_while_mlflow_stands_still(
    sweep, sweep_file, mirrored, on_start, monkeypatch
):
    stopped = on_start(signal.SIGSTOP)

    def resume(tables, to_markdown=tables.to_markdown):
        assert len([*Path("runs/tiny").glob("trials/*/result.json")]) == 2
        assert mirrored.get_experiment_by_name("tiny") is None
        stopped[0].resume()
        return to_markdown(tables)

    monkeypatch.setattr(tables, "to_markdown", resume)
    done = sweep(sweep_file("method: erm\nseeds: [0, 1]"))
    experiment = mirrored.get_experiment_by_name("tiny").experiment_id
    assert [run.info.status for run in mirrored.search_runs([experiment])] == ["FINISHED"] * 2
    assert (done.code, f"/#/experiments/{experiment}/runs" in done.err) == (0, True)
    assert not stopped[0].is_running()


def test_a_killed_mirror_costs_no_result(sweep, sweep_file, on_start):
    on_start(signal.SIGKILL)
    done = sweep(sweep_file())
    assert (done.code, done.err.count("the copying to MLflow ended early")) == (0, 1)
    assert "bench ui" not in done.err
