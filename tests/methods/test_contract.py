"""What every registered method must do. The model that it is tried on follows from its needs."""

import pytest
import torch

from harness import DEVICES, build_stages, last_weights, same_weights, train
from shortcutbench import registry
from shortcutbench.train.stages import stages_of, start_loop

METHODS = [name for name in registry.names("methods") if not name.startswith("sample_")]
FORMS = [{"name": "cpt", "form": "epo"}, {"name": "group_dro", "form": "argmax"}]
VARIANTS = [{"name": name} for name in METHODS] + FORMS
every_method = pytest.mark.parametrize("method", VARIANTS, ids=lambda m: "-".join(m.values()))

PROMPTS = {"name": "visual_prompt", "length": 2}
SMALL = {"random_features": 64}
"""Settings whose defaults are too slow for a test."""


@pytest.fixture
def suited(trial):
    """A trial of the method on a model that it can train."""

    def make(method, dropout=0.1, **settings):
        plugin = registry.load("methods", method["name"])
        if not (plugin.needs_text_tower or plugin.needs_head == "text"):
            return trial(method, PROMPTS | {"dropout": dropout}, **settings)
        tuning = "head"
        if plugin.needs_head == "text":
            # This form of the adapter has no batch norm, and so allows micro-batches.
            adapter = {"name": "feature_adapter", "form": "residual"}
            tuning = adapter if plugin.needs_frozen_encoder else "projection"
        small = {key: value for key, value in SMALL.items() if key in plugin.model_fields}
        return trial(small | method, tuning, "clip_vit", **settings)

    return make


@every_method
def test_the_seed_alone_decides_the_weights(suited, method):
    first = last_weights(suited(method))
    assert same_weights(first, last_weights(suited(method)))
    if any(parameter.requires_grad for parameter in suited(method).build_model().parameters()):
        assert not same_weights(first, last_weights(suited(method, seeds=[1])))


@every_method
def test_a_killed_trial_resumes_to_the_same_end(suited, method):
    recipe = {"steps": 8, "batch_size": 16, "lr": 0.05, "schedule": "cosine", "eval_every": 3}
    planned = suited(method, train=recipe | {"augment": True})
    (straight, history), (resumed, resumed_history) = train(planned), train(planned, killed_at=5)
    assert resumed.resumed_from_step == min(5, straight.steps)
    assert (resumed_history, resumed.events) == (history, straight.events)
    for rule, choice in straight.choices.items():
        again = resumed.choices[rule].snapshot
        assert same_weights(again.weights, choice.snapshot.weights)
        assert (again.logits["test"] == choice.snapshot.logits["test"]).all()


@every_method
@pytest.mark.parametrize("device", DEVICES)
def test_absent_and_single_example_groups_keep_training_finite(suited, method, device):
    dataset = {"name": "sample_digits", "change": "tiny_group"}
    recipe = {"epochs": 1, "batch_size": 111}
    if registry.load("methods", method["name"]).uses_sampler:
        recipe["sampler"] = "natural"
    planned = suited(method, dataset=dataset, train=recipe)
    assert all(tensor.isfinite().all() for tensor in last_weights(planned, device).values())


@every_method
def test_training_reads_groups_exactly_when_the_record_says_so(suited, method):
    shuffled = suited(method, dataset={"name": "sample_digits", "change": "train_groups"})
    unchanged = same_weights(last_weights(suited(method)), last_weights(shuffled))
    assert unchanged != shuffled.trains_on_groups


@every_method
def test_frozen_parameters_and_buffers_stay_unchanged(suited, method):
    # Augmenting keeps the backbone in the model where its features would otherwise be cached.
    planned = suited(method, train__augment=True)
    build_stages(stages_of(planned))
    pretrained = planned.build_model()
    frozen = pretrained.state_dict().keys() - pretrained.live_state().keys()
    loop = start_loop(planned, "cpu")
    list(loop.run())
    assert frozen
    assert all(loop.model.state_dict()[k].equal(pretrained.state_dict()[k]) for k in frozen)


@every_method
def test_micro_batches_leave_the_update_unchanged(suited, method):
    whole = last_weights(suited(method, dropout=0))
    split = last_weights(suited(method, dropout=0, train__micro_batch_size=5))
    torch.testing.assert_close(split, whole, atol=1e-4, rtol=1e-3)


def test_no_two_methods_give_the_same_model(suited):
    models = {}
    for method in VARIANTS:
        logits = train(suited(method))[0].choices["last"].snapshot.logits["test"]
        twins = [other for other, seen in models.items() if abs(seen - logits).max() < 1e-5]
        assert not twins, method
        models[str(method)] = logits
