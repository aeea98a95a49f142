"""The check of a method in a pack. Its docstring is what it claims."""

from contextlib import suppress
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from shortcutbench.errors import InputError
from shortcutbench.testing.harness import TrainedTrial, build_stages, train, train_together
from shortcutbench.testing.plugin_under_test import (
    NotApplicableError,
    PluginUnderTest,
    RefusedError,
    require,
)
from shortcutbench.testing.training_checks import other_values
from shortcutbench.train.packs.fitness import pack_key
from shortcutbench.train.packs.rehearsal import rehearse
from shortcutbench.train.packs.stacking import CannotPackError
from shortcutbench.train.stages import stages_of
from shortcutbench.train.trial import Trial

TOLERANCE = 1e-4


def packs(tested: PluginUnderTest) -> None:
    """its trials train in a pack as they do alone, if they form one"""
    trials = _pack_of(tested)
    build_stages(stage for trial in trials for stage in stages_of(trial))
    try:
        rehearse(trials, "cpu")
        packed = train_together(trials)
    except CannotPackError as cause:
        raise NotApplicableError(f"it trains alone, since {cause}") from cause
    require(
        all(map(_agree, map(train, trials), packed)),
        "a pack gives other results. Keep its state in attributes that start with `_`.",
    )


def _pack_of(tested: PluginUnderTest) -> list[Trial]:
    """Trials that differ in all that a pack's may: the seed, the rate and each float setting."""
    changed = tested
    try:
        key = pack_key(_head_trial(tested))
    except (InputError, RefusedError) as refusal:
        raise NotApplicableError("it trains alone, since it takes no small model") from refusal
    if key is None:
        raise NotApplicableError("it trains alone")
    for name in (name for name, value in tested.instance if isinstance(value, float)):
        for value in other_values(tested, name):
            candidate = replace(changed, settings={**changed.settings, name: value})
            with suppress(InputError, RefusedError):
                if pack_key(_head_trial(candidate)) == key:
                    changed = candidate
                    break
    rows = product((0, 1), ((tested, 0.05), (changed, 0.02)))
    return [_head_trial(own, seed, lr) for seed, (own, lr) in rows]


def _head_trial(tested: PluginUnderTest, seed: int = 0, lr: float = 0.05) -> Trial:
    recipe = {"augment": False, "lr": lr}
    return tested.trial(model={"tuning": "head"}, train=recipe, seeds=[seed])


def _agree(alone: TrainedTrial, packed: TrainedTrial) -> bool:
    def numbers(own: TrainedTrial) -> dict[Any, Any]:
        means = {
            (row["step"], key): value
            for row in own.history
            for key, value in row.items()
            if key.startswith("train.")
        }
        return {**own.outcome.choices["last"].snapshot.weights, **means}

    expected, found = numbers(alone), numbers(packed)
    return (
        alone.outcome.events == packed.outcome.events
        and expected.keys() == found.keys()
        and all(np.allclose(found[key], expected[key], atol=TOLERANCE) for key in expected)
    )
