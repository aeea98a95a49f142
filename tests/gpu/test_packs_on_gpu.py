"""Packs, which a GPU runs by default whenever heads train on cached features."""

import math
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest

from shortcutbench.stage import Context
from shortcutbench.testing.harness import build_stages, train
from shortcutbench.train.checkpoint import StoppedError
from shortcutbench.train.packs.fitness import pack_key
from shortcutbench.train.run import run_trials
from shortcutbench.train.stages import stages_of


def stop(done, total):
    raise StoppedError


@pytest.mark.parametrize("seeds", [[0, 0], [0, 0, 1, 1]])
@pytest.mark.parametrize("method", ["erm", "upweight", "group_dro", "logit_adjustment", "cpt"])
def test_a_pack_resumes_and_agrees_with_a_single_trial(trial, method, seeds):
    first = trial(method)
    assert pack_key(first)
    trials = [
        replace(first, seed=seed, recipe=first.recipe.model_copy(update={"lr": 0.01 * (1 + n)}))
        for n, seed in enumerate(seeds)
    ]
    build_stages(stages_of(first), "cuda")
    writers = [lambda *_: None] * len(trials)
    with suppress(StoppedError):
        run_trials(trials, Context("cuda", stop, 0), Path("saved"), writers)
    *_, packed = run_trials(
        trials, Context("cuda", lambda *_: None, math.inf), Path("saved"), writers
    )
    assert packed.resumed_from_step == 1
    found, expected = (
        outcome.choices["last"].snapshot.logits["test"]
        for outcome in (packed, train(trials[-1], "cuda").outcome)
    )
    assert found == pytest.approx(expected, abs=1e-3)
