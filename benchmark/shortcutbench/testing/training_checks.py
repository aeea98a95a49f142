"""The checks of methods and tunings. Each one's docstring is what it claims."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import product
from typing import Any, Literal, get_args, get_origin

import numpy as np
import torch

from shortcutbench.config.axes import drawn_point, fill_in
from shortcutbench.config.reading import read_mapping
from shortcutbench.config.tree import Location, to_python
from shortcutbench.data.inputs import Modality
from shortcutbench.errors import DivergedError, InputError, SettingError
from shortcutbench.models.tunings.base import Tuning
from shortcutbench.testing.harness import (
    DEVICES,
    last_weights,
    same_weights,
    started,
    train,
)
from shortcutbench.testing.plugin_under_test import (
    ContractViolationError,
    NotApplicableError,
    PluginUnderTest,
    RefusedError,
    require,
)
from shortcutbench.train.batches.examples import Examples
from shortcutbench.train.method_state import added_state, unsaved_attributes
from shortcutbench.train.trial import Trial

KILLED_AT = 4
DRAWS = 8
FACTORS: dict[type, tuple[float, ...]] = {int: (0.5, 2, 0.1), float: (2, 0.5, 0.1, 10, 1e4)}
"""What a setting is multiplied by, until the weights change. Large counts would be slow."""
CIRCUMSTANCES: list[dict[str, Any]] = [
    {},
    {"train": {"epochs": 3}},
    {"dataset": {"balanced_val": False}},
    {"model": {"backbone": "resnet"}},
]
"""A setting may act only under a budget of epochs, on uneven groups, or with batch norm."""


def trains(tested: PluginUnderTest) -> None:
    """it trains a tiny model"""
    require(
        not tested.baseline.outcome.steps
        or not same_weights(tested.last.weights, started(tested.trial()).model.trained_state()),
        "its steps changed no weight. Return a loss that depends on `trainer.forward`; in `step`, "
        "call `trainer.minimize` or `trainer.descend`.",
    )


def repeats(tested: PluginUnderTest) -> None:
    """the seed alone decides the weights"""
    require(
        same_weights(tested.last.weights, last_weights(tested.trial())),
        "two runs of one trial differ. Draw random numbers from `trainer.rng` or torch, and keep "
        "no state in the class or the module.",
    )
    if tested.baseline.outcome.steps:
        require(
            not same_weights(tested.last.weights, last_weights(tested.trial(seeds=[1]))),
            "two seeds give the same weights. Do not reseed, and draw from `trainer.rng`.",
        )


def resumes(tested: PluginUnderTest) -> None:
    """a killed trial resumes to the same end"""
    straight, history = tested.baseline
    resumed, resumed_history = train(tested.trial(), killed_at=KILLED_AT)
    assert resumed.resumed_from_step == min(KILLED_AT, straight.steps)
    pairs = [(c.snapshot, resumed.choices[rule].snapshot) for rule, c in straight.choices.items()]
    if not (
        (resumed_history, resumed.events) == (history, straight.events)
        and all(same_weights(first.weights, again.weights) for first, again in pairs)
        and all(np.array_equal(a.logits["test"], b.logits["test"]) for a, b in pairs)
    ):
        raise ContractViolationError(f"it ends differently. {_why_state_is_lost(tested)}")


def _why_state_is_lost(tested: PluginUnderTest) -> str:
    loop = started(tested.trial())
    list(loop.run())
    if unsaved := unsaved_attributes(loop.method, loop.model):
        return (
            f"A checkpoint cannot hold {', '.join(unsaved)}. Keep what changes as tensors, arrays, "
            "numbers, modules or optimisers."
        )
    return (
        "Keep state in declared attributes that start with `_`, or in a module's parameters and "
        "buffers, but not in its plain attributes. Draw from `trainer.rng` or torch."
    )


def reloads(tested: PluginUnderTest) -> None:
    """its stored weights give its predictions again"""
    trial, data = tested.trial(), tested.baseline.outcome.data
    model = trial.build_model(cached=True)
    model.load_trained_state(tested.last.weights)
    rows = np.arange(len(data.splits["test"]))
    inputs = Examples(data, "test", rows, trial.inputs, "cpu", grouped=False).batch(rows).inputs
    logits = model.eval()(inputs).logits.detach()
    require(
        np.allclose(logits, tested.last.logits["test"], atol=1e-4, rtol=1e-3),
        "a new model with those weights predicts otherwise, and so would an exported one. Change "
        "the model's structure only in `adapt` or `build`, and keep what it learns in trainable "
        "tensors, or in those of its `front`, `neck` or `head`.",
    )


def works_on_texts(tested: PluginUnderTest) -> None:
    """it trains, resumes and reloads on texts too"""
    _works_on("texts", tested)


def works_on_vectors(tested: PluginUnderTest) -> None:
    """it trains, resumes and reloads on vectors too"""
    _works_on("vectors", tested)


def _works_on(modality: Modality, tested: PluginUnderTest) -> None:
    restricted, usual = replace(tested, only=modality), tested.trial().card.modality
    if usual == modality:
        raise NotApplicableError(f"the other checks use {modality}")
    try:
        restricted.trial()
    except RefusedError as refusal:
        raise NotApplicableError(f"it does not take {modality}") from refusal
    for check in (trains, resumes, reloads):
        check(restricted)


def declares_its_seed(tested: PluginUnderTest) -> None:
    """its starting weights depend on the seed exactly when it says so"""
    shape, states = tested.trial().model.input_shape, []
    for seed in (0, 1):
        torch.manual_seed(seed)
        states.append(tested.instance.build(shape).state_dict())
    differ = not same_weights(*states)
    require(
        differ == tested.instance.seeded,
        f"two seeds give {'other' if differ else 'the same'} weights. Set `seeded = {differ}`.",
    )


def survives_scarce_groups(tested: PluginUnderTest) -> None:
    """absent and single-example groups keep training finite"""
    # 84 examples leave a last batch of one. Unaugmented, so that cached features are tried too.
    recipe = {"epochs": 2, "batch_size": 83, "augment": False, "sampler": "natural"}
    trial = tested.trial(dataset={"train_groups": "scarce"}, train=recipe)
    for device in DEVICES:
        require(
            all(tensor.isfinite().all() for tensor in last_weights(trial, device).values()),
            "some weights are not finite. Skip groups that are too small for your statistic.",
        )


def declares_its_groups(tested: PluginUnderTest) -> None:
    """training reads groups exactly when the record says so"""
    shuffled = tested.trial(dataset={"train_groups": "shuffled"})
    reads_groups = not same_weights(tested.last.weights, last_weights(shuffled))
    require(
        reads_groups == shuffled.trains_on_groups,
        "other group labels give other weights. Set `needs_groups = True`."
        if reads_groups
        else "other group labels give the same weights, yet tables would say that it uses them. "
        "Remove `needs_groups`.",
    )


def leaves_frozen_parts(tested: PluginUnderTest) -> None:
    """frozen parameters and buffers stay unchanged"""
    trial = tested.trial()
    pretrained, loop = trial.build_model(), started(trial)
    list(loop.run())
    before, after = pretrained.state_dict(), loop.model.state_dict()
    frozen = before.keys() - pretrained.live_state().keys() - added_state(pretrained).keys()
    if not frozen:
        raise NotApplicableError("nothing is frozen")
    changed = sorted(name for name in frozen if not after[name].equal(before[name]))
    require(
        not changed,
        f"{', '.join(changed[:3])} changed, and no record would hold that. Change only what is "
        "trainable, or a part that `adapt` adds outside the encoder.",
    )


def allows_micro_batches(tested: PluginUnderTest) -> None:
    """micro-batches leave the update unchanged"""
    whole = _without_dropout(tested, steps=3)
    try:
        split = last_weights(_without_dropout(tested, steps=3, micro_batch_size=13))
    except SettingError as refusal:
        raise NotApplicableError("they are refused, because of batch norm") from refusal
    require(
        all(w.allclose(split[k], atol=1e-4, rtol=1e-3) for k, w in last_weights(whole).items()),
        "they give other weights. Let no layer mix a batch's examples: do that in the loss.",
    )


def uses_its_settings(tested: PluginUnderTest) -> None:
    """each setting changes the weights, or is declared unused"""
    trial = tested.trial()
    declared = trial.method.unused_with(trial.recipe.values(), trial.model.tuning)
    unused = tested.instance.unused() | {path.removeprefix("method.") for path in declared}
    tried, inert = 0, []
    for key in (key for key in tested.plugin.model_fields if key not in unused):
        changes = _changes(tested, key)
        if (first := next(changes, None)) is not None:
            tried += 1
            inert += [] if first or any(changes) else [key]
    if not tried:
        raise NotApplicableError("it has no numbers or choices")
    require(
        not inert,
        f"no other value of {', '.join(inert)} changed a weight. Use it, remove it, or return it "
        "from `unused` where it has no effect.",
    )


def other_values(tested: PluginUnderTest, key: str) -> list[Any]:
    """Of a number or a choice. Some may be invalid."""
    value = getattr(tested.instance, key)
    annotation = tested.plugin.model_fields[key].annotation
    others: Iterable[Any] = get_args(annotation) if get_origin(annotation) is Literal else ()
    if isinstance(value, bool):
        others = [not value]
    elif isinstance(value, int | float) and not others:
        scaled = (type(value)(value * factor) for factor in FACTORS[type(value)])
        others = dict.fromkeys([*scaled, type(value)(0.5), 1, 2])
    return [other for other in others if other != value]


def _changes(tested: PluginUnderTest, key: str) -> Iterator[bool]:
    """For each other valid value, whether the weights change."""
    for layer, other in product(CIRCUMSTANCES, other_values(tested, key)):
        changed = replace(tested, settings={**tested.settings, key: other})
        with suppress(InputError, RefusedError, DivergedError):
            usual = last_weights(tested.trial(**layer)) if layer else tested.last.weights
            yield not same_weights(usual, last_weights(changed.trial(**layer)))


def has_a_valid_search_space(tested: PluginUnderTest) -> None:
    """its search space holds valid settings"""
    space = dict(tested.instance.search_space)
    if not space:
        raise NotApplicableError("it has none")
    tree = read_mapping(space, Location("search_space", tested.harness.folder))
    for draw in range(DRAWS):
        drawn = fill_in(tree, drawn_point(tree, 0, draw))
        tested.plugin.parse({**tested.settings, **to_python(drawn)})


def gives_group_gradients(tested: PluginUnderTest) -> None:
    """each group's gradient is that of its own loss"""
    trainer = started(_without_dropout(tested)).trainer
    batch = trainer.train.batch(np.arange(12))
    groups = torch.arange(len(batch)) % 3
    found = trainer.group_gradients(replace(batch, _groups=groups))
    logits = trainer.model(batch.inputs).logits
    for group, gradient in enumerate(found.gradients):
        members = groups == group
        loss = torch.nn.functional.cross_entropy(logits[members], batch.labels[members])
        parameters = [*trainer.model.trainable.values()]
        parts = torch.autograd.grad(loss, parameters, retain_graph=True, materialize_grads=True)
        require(
            gradient.allclose(torch.cat([p.flatten() for p in parts]), atol=1e-4, rtol=1e-3),
            "they differ from separate backward passes. Let no "
            "layer but batch norm mix a batch's examples.",
        )


def declares_its_encoder(tested: PluginUnderTest) -> None:
    """its features can be cached, if it says so"""
    if tested.instance.changes_encoder:
        raise NotApplicableError("it changes the encoder")
    require(
        type(tested.instance).build is Tuning.build,
        "it overrides `build`, which is skipped when features are cached. Remove "
        "`changes_encoder = False`.",
    )


def _without_dropout(tested: PluginUnderTest, **recipe: int) -> Trial:
    """Dropout draws other masks for a batch that passes in pieces."""
    has_setting = "dropout" in type(tested.trial().model.tuning).model_fields
    model = {"tuning": {"dropout": 0}} if has_setting else {}
    trial = tested.trial(model=model, train={"augment": False, **recipe})
    loop = started(trial)
    inputs = loop.trainer.train.batch(np.arange(4)).inputs
    if not loop.model(inputs).logits.equal(loop.model(inputs).logits):
        raise NotApplicableError("the model's output is random in training")
    return trial
