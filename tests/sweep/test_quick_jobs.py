import numpy as np
import pytest

from shortcut_table import write_table_sweep
from shortcutbench import read_trials, run_sweep
from shortcutbench.sweep import jobs
from shortcutbench.sweep.backends import quick, tune
from shortcutbench.sweep.backends.inline import Inline
from shortcutbench.sweep.backends.local_ray import LocalRay


@pytest.fixture
def sent_to_ray(monkeypatch, sweep):
    """The number of jobs in each call. They run here, since other tests cover Ray."""
    sent = []

    def run(_, jobs, listener):
        sent.append(len(jobs))
        Inline().execute(jobs, listener)

    def without_ray(self):
        Inline.__init__(self)
        self._quick, self._started_in = quick.QuickJobs(), None

    monkeypatch.setattr(LocalRay, "__init__", without_ray)
    monkeypatch.setattr(tune, "run_with_tune", run)
    return sent


def test_a_short_sweep_starts_no_ray_and_leaves_the_callers_generator_alone(sent_to_ray):
    np.random.seed(5)
    trials = run_sweep(write_table_sweep(seeds=[0, 1], resources={}))
    assert (sent_to_ray, {*trials.status}) == ([], {"finished"})
    assert np.random.random() == np.random.RandomState(5).random()


def test_many_steps_and_given_resources_go_to_ray(sent_to_ray, monkeypatch):
    run_sweep(write_table_sweep(), out="given")
    assert sent_to_ray[-1] == 1
    sent_to_ray.clear()
    monkeypatch.setattr(quick, "MAX_STEPS", 200)
    run_sweep(write_table_sweep(seeds=[0, 1], resources={}))
    assert sent_to_ray == [2]


def test_a_job_that_takes_too_long_moves_to_ray_and_gives_the_same_result(sent_to_ray, monkeypatch):
    file = write_table_sweep(seeds=[0, 1], resources={})
    expected = run_sweep(file, out="here")
    clock = iter(range(0, 10_000, 3))
    monkeypatch.setattr(jobs, "SECONDS_BETWEEN_REPORTS", 0)
    monkeypatch.setattr(quick, "time", type("Clock", (), {"monotonic": lambda: next(clock)}))
    run_sweep(file)
    assert sent_to_ray == [2]
    assert read_trials("runs/table")["test.loss"].equals(expected["test.loss"])
