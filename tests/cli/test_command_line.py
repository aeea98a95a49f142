"""What the command takes from its arguments and environment, and what it sends to a terminal."""

import io
import os
import subprocess
from importlib.metadata import version
from pathlib import Path

import joblib
import pytest
from rich.console import Console
from rich.progress import Progress

from processes import BENCH
from shortcutbench.cli.progress import LiveDisplay
from shortcutbench.sweep.jobs import Job


def test_the_version(bench):
    done = bench("--version")
    assert (done.code, done.out) == (0, f"shortcutbench {version('shortcutbench')}\n")


def test_output_is_utf8_in_an_ascii_locale():
    splits = ["train", "val", "test"]
    rows = [f"text {n},{['süß', '苦い'][n % 2]},{splits[n % 3]}" for n in range(24)]
    Path("t.csv").write_text("\n".join(["text,label,split", *rows]), encoding="utf-8")
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [*BENCH, "data", "show", "table", "--set", "path=t.csv", "--set", "text=text"]
    done = subprocess.run(command, env=os.environ | ascii_only, capture_output=True)
    assert done.returncode == 0, done.stderr
    assert "苦い" in done.stdout.decode("utf-8")


def test_control_characters_in_the_log_are_spelt_out(bench):
    message = bench("trials", "a\x1b[2Jb\rc\x9bd").refusal()
    assert message.startswith(r"a\x1b[2Jb\rc\x9bd holds no sweep.json")


def test_control_characters_in_a_progress_bar_are_spelt_out():
    console = Console(file=io.StringIO(), width=100)
    LiveDisplay(progress := Progress("{task.description}", console=console)).started(
        Job("key", "a\x1bcb", request=None, work=None, checkpoint_seconds=0)
    )
    console.print(progress)
    assert r"a\x1bcb" in console.file.getvalue()


@pytest.mark.parametrize("command", [["sweep", "cpt_c_grid"], ["data", "show", "colored_digits"]])
def test_a_key_of_thousands_of_parts_is_refused(bench, command):
    message = bench(*command, "--set", ".".join(["a"] * 3000) + "=1").refusal()
    assert "has 3,000 parts, and can have 40" in message
    assert len(message) < 200


@pytest.mark.parametrize(
    ("variable", "cpus", "threads"), [("1", None, 1), ("2,1", None, 2), ("", None, 3), ("1", 2, 2)]
)
def test_omp_num_threads_caps_the_default(
    sweep, sweep_file, bench, monkeypatch, variable, cpus, threads
):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 3)
    monkeypatch.setenv("OMP_NUM_THREADS", variable)
    sweep(sweep_file("method: sample_spy"), resources__cpus=cpus)
    (trial,) = bench("trials", "runs/tiny", "--format", "json").json()
    assert trial["events.threads"] == threads
