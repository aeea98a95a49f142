"""A local Ray under signals and a slow start. Only processes that a test started are signalled."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from processes import Watcher, environment, family

OUT = Path("runs/tiny")
SLOW = "method: {name: sample_paced, brake: brake}\ntrain: {steps: 4000, eval_every: 3}"
# Ray reads its settings as it is imported, so it is patched only after the backend has set them.
PATCHED_BENCH = """
from shortcutbench.cli.app import main
from shortcutbench.sweep.backends.local_ray import LocalRay

def expire(*arguments, **options):
    raise Exception("The current node timed out during startup.")

LocalRay()
import ray
{}
main()
"""
EVERY_START_EXPIRES = PATCHED_BENCH.format("ray.init = expire")
FIRST_START_EXPIRES = PATCHED_BENCH.format("""
def expire_once(*arguments, get_node=ray._private.services.get_node):
    ray._private.services.get_node = get_node
    expire()

ray._private.services.get_node = expire_once
""")


@pytest.fixture
def slow_sweep(sweep, sweep_file):
    """Its features are cached, which spares the worker the import of transformers."""
    file = sweep_file(SLOW)
    sweep(file, "--out", "quick", train__steps=1)
    Path("brake").touch()
    return file


def to_the_group(command):
    os.killpg(command.pid, signal.SIGTERM)


def to_every_process(command):
    for process in reversed(family(command)):
        with suppress(psutil.NoSuchProcess):
            process.terminate()


def is_training(command):
    assert command.poll() is None, command.communicate()
    return any(history.stat().st_size for history in OUT.glob("trials/*/history.jsonl"))


def rays_folder(watcher):
    line = next(line for line in watcher.command_lines if "--temp_dir=" in line)
    return Path(line.partition("--temp_dir=")[2].split()[0])


@pytest.mark.parametrize("send_sigterm", [to_the_group, to_every_process])
def test_sigterm_to_many_processes_saves_a_checkpoint(start_bench, slow_sweep, bench, send_sigterm):
    command = start_bench("sweep", slow_sweep, start_new_session=True)
    watcher = Watcher(command)
    watcher.until(lambda: is_training(command))
    send_sigterm(command)
    _, err = command.communicate(timeout=120)
    assert command.returncode == 143, err
    assert err.splitlines()[-1].startswith("started: sample_paced"), err
    assert len([*OUT.glob("trials/*/checkpoint.safetensors")]) == 1
    assert bench("trials", OUT, "--format", "json").json()[0]["status"] == "stopped"
    assert watcher.survivors() == []
    assert not rays_folder(watcher).exists()


@pytest.mark.slow
def test_a_second_start_of_ray_and_then_a_killed_driver(slow_sweep, bench, tmp_path):
    arguments = [sys.executable, "-c", FIRST_START_EXPIRES, "sweep", slow_sweep]
    with Path("log").open("w") as log:
        command = subprocess.Popen(arguments, env=environment(tmp_path / "home"), stderr=log)
    watcher = Watcher(command)
    try:
        watcher.until(lambda: is_training(command))
        raylets = [process for process in family(command) if process.name() == "raylet"]
    finally:
        command.kill()
        command.wait()
    assert Path("log").read_text().count("timed out during startup.); trying again") == 1
    assert len(raylets) == 1
    # This is the process that would ask the clouds' metadata addresses.
    assert not any("dashboard/dashboard.py" in line for line in watcher.command_lines)

    watcher.until(lambda: not watcher.survivors())
    assert bench("trials", OUT).code == 0
    assert not rays_folder(watcher).exists()


@pytest.mark.usefixtures("sweep")
@pytest.mark.slow
def test_a_ray_that_never_starts_names_inline(sweep_file, tmp_path):
    arguments = [sys.executable, "-c", EVERY_START_EXPIRES, "sweep", sweep_file()]
    variables = environment(tmp_path / "home")
    done = subprocess.run(arguments, env=variables, capture_output=True, text=True, timeout=240)
    assert (done.returncode, done.stderr.count("trying again")) == (2, 2), done.stderr
    assert "add --inline" in done.stderr
