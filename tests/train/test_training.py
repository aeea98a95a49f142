import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy

from shortcutbench.errors import DivergedError
from shortcutbench.evaluate.selection import Standing, find_rule
from shortcutbench.evaluate.splits import score_split
from shortcutbench.testing.harness import DEVICES, last_weights, same_weights, train
from shortcutbench.train.batches.iterator import BatchIterator
from shortcutbench.train.recipe import Recipe
from shortcutbench.train.updates.gradients import GroupGradientStrategies


@pytest.mark.parametrize(
    ("schedule", "warmup", "rates"),
    [
        ("constant", 0, [1, 1, 1, 1]),
        ("linear", 0, [1, 0.75, 0.5, 0.25]),
        ("cosine", 0, [1, 0.853553, 0.5, 0.146447]),
        ("linear", 0.5, [0.5, 1, 1, 0.5]),
    ],
)
def test_schedules(schedule, warmup, rates):
    recipe = Recipe(steps=4, lr=1, schedule=schedule, warmup=warmup)
    assert [recipe.learning_rate(step, 4) for step in range(4)] == pytest.approx(rates, abs=1e-6)


@pytest.mark.parametrize(
    ("budget", "mixes_examples", "sizes", "evaluations"),
    [
        ({"epochs": 2}, False, [4, 1, 4, 4, 2], {2, 5}),
        ({"epochs": 2}, True, [5, 4, 4, 2], {1, 4}),
        ({"steps": 3, "eval_every": 2}, False, [4, 1, 4], {2, 3}),
    ],
)
def test_the_timetable_follows_plans_of_any_length(budget, mixes_examples, sizes, evaluations):
    recipe = Recipe(batch_size=4, **budget)
    epochs = recipe.epochs or 0
    timetable = BatchIterator(
        lambda epoch: np.arange(5 + 5 * epoch), recipe, epochs, mixes_examples
    )
    assert [len(timetable.next_batch()) for _ in sizes] == sizes
    assert (timetable.total_steps, timetable.evaluation_steps) == (len(sizes), evaluations)


@pytest.mark.parametrize("optimizer", ["sgd", "adam", "adamw"])
def test_training_equals_a_plain_pytorch_loop(trial, optimizer):
    recipe = {"steps": 4, "batch_size": 1000, "optimizer": optimizer, "lr": 0.1}
    planned = trial(train=recipe | {"weight_decay": 0.3, "schedule": "linear", "clip_norm": 0.05})
    found = last_weights(planned)

    head = planned.build_model(cached=True).head
    features = torch.tensor(planned.inputs.open("train"))
    labels = torch.tensor(planned.dataset.load().splits["train"].labels)
    plain = {
        "sgd": torch.optim.SGD(head.parameters(), 0.1, momentum=0.9, weight_decay=0.3),
        "adam": torch.optim.Adam(head.parameters(), 0.1, weight_decay=0.3),
        "adamw": torch.optim.AdamW(
            [{"params": [head.weight]}, {"params": [head.bias], "weight_decay": 0}],
            0.1,
            weight_decay=0.3,
        ),
    }[optimizer]
    schedule = torch.optim.lr_scheduler.LinearLR(plain, 1, 0, total_iters=4)
    for _ in range(4):
        plain.zero_grad()
        cross_entropy(head(features), labels).backward()
        torch.nn.utils.clip_grad_norm_(head.parameters(), 0.05)
        plain.step()
        schedule.step()
    torch.testing.assert_close(found, {"head.weight": head.weight, "head.bias": head.bias})


def test_micro_batches_hold_one_micro_batchs_activations(trial):
    model = trial(tuning="full").build_model()

    def kept_for_backward(micro_batch_size):
        sizes = []
        with torch.autograd.graph.saved_tensors_hooks(lambda t: sizes.append(t.numel()), print):
            GroupGradientStrategies(model, micro_batch_size).forward(torch.rand(64, 3, 8, 8))
        return sum(size for size in sizes if size != 64 * 3 * 8 * 8)

    assert kept_for_backward(8) < kept_for_backward(None) / 8


@pytest.mark.parametrize("method", ["erm", "cpt"])
@pytest.mark.parametrize(
    ("backbone", "tuning"),
    [
        ("hf_vit", "visual_prompt"),
        ("hf_vit", "full"),
        ("timm_vit", "full"),
        ("timm_resnet", "full"),
    ],
)
def test_activation_checkpointing_changes_neither_weights_nor_key(trial, method, backbone, tuning):
    plain = trial(method, tuning, backbone)
    checkpointed = trial(method, tuning, backbone, train__activation_checkpointing=True)
    assert checkpointed.key == plain.key
    assert same_weights(last_weights(checkpointed), last_weights(plain))


@pytest.mark.parametrize("tuning", ["visual_prompt", "full"])
def test_activation_checkpointing_recomputes_blocks(trial, tuning):
    model = trial(tuning=tuning, train__activation_checkpointing=True).build_model()
    calls = []
    backbone = getattr(model.encoder, "backbone", model.encoder)
    backbone.blocks[0].mlp.register_forward_pre_hook(lambda *_: calls.append(1))
    model(torch.rand(2, 3, 8, 8)).logits.sum().backward()
    assert len(calls) == 2


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("method", ["erm", "cpt"])
def test_mixed_precision_is_close_to_full_precision_and_keeps_float32_weights(
    trial, method, device
):
    full, mixed = (
        last_weights(trial(method, "visual_prompt", train__precision=p, train__steps=1), device)
        for p in ("fp32", "bf16")
    )
    assert not same_weights(full, mixed)
    torch.testing.assert_close(mixed, full, atol=0.02, rtol=0)


def test_augmentation_changes_training_reproducibly(trial):
    augmented = last_weights(trial(train__augment=True))
    assert same_weights(augmented, last_weights(trial(train__augment=True)))
    assert not torch.allclose(augmented["head.weight"], last_weights(trial())["head.weight"])


def test_evaluating_more_often_does_not_change_training(trial):
    rarely, often = (trial(tuning="visual_prompt", train__eval_every=n) for n in (6, 1))
    assert same_weights(last_weights(rarely), last_weights(often))


RULES = ["worst_group_acc", "worst_class_acc", "acc", "auroc"]
NOISY = {"train": {"steps": 20, "lr": 0.5, "eval_every": 1}, "select": RULES}


def test_each_rule_keeps_its_best_step_and_the_last_is_kept_too(trial):
    planned = trial("balanced", **NOISY)
    outcome, history = train(planned)
    head = planned.build_model(cached=True)
    for rule in RULES:
        standings = [Standing.of(find_rule(rule), row) for row in history]
        best = history[standings.index(max(standings))]
        snapshot = outcome.choices[rule].snapshot
        head.load_trained_state(snapshot.weights)
        assert snapshot.step == best["step"]
        for split in ("val", "test"):
            logits = head(torch.tensor(planned.inputs.open(split))).logits.detach().numpy()
            rescored = score_split(outcome.data, split, logits)[rule]
            assert rescored == pytest.approx(snapshot.metrics[f"{split}.{rule}"], abs=1e-4)
    assert outcome.choices["worst_group_acc"].snapshot.step < 20
    assert outcome.choices["last"].snapshot.step == 20


def test_test_labels_change_no_choice(trial):
    honest, history = train(trial("balanced", **NOISY))
    altered = {"name": "sample_digits", "change": "test_labels"}
    flipped, flipped_history = train(trial("balanced", dataset=altered, **NOISY))
    assert flipped_history == history
    for rule in RULES:
        first, second = honest.choices[rule].snapshot, flipped.choices[rule].snapshot
        assert same_weights(first.weights, second.weights)
        assert first.metrics["test.acc"] == pytest.approx(1 - second.metrics["test.acc"])


def test_history_has_each_groups_loss_and_weight(trial):
    planned = trial(train={"steps": 1, "batch_size": 1000, "lr": 1e-12})
    _, (row,) = train(planned)
    data = planned.dataset.load()
    logits = planned.build_model(cached=True)(torch.tensor(planned.inputs.open("train"))).logits
    expected = score_split(data, "train", logits.detach().numpy())
    for name in data.groups:
        assert row[f"train.group_loss.{name}"] == pytest.approx(expected[f"group_loss.{name}"])
        assert row[f"train.group_weight.{name}"] == expected[f"group_size.{name}"] / 1000


def test_a_method_that_did_not_ask_for_groups_cannot_read_them(trial):
    with pytest.raises(PermissionError, match="needs_groups"):
        train(trial({"name": "sample_faulty", "fault": "peek"}))


@pytest.mark.parametrize("method", ["erm", "group_dro", "cpt", "mgda", "cgd"])
@pytest.mark.parametrize("plain", ["0", "1"])
def test_an_exploding_run_is_reported_as_diverged(trial, method, plain, monkeypatch):
    monkeypatch.setenv("BENCH_PLAIN", plain)
    with pytest.raises(DivergedError):
        train(trial(method, train__lr=1e20, train__weight_decay=1e10))


def test_a_trial_is_not_affected_by_what_an_earlier_one_did_to_the_process(trial):
    before = last_weights(trial(tuning="visual_prompt"))
    with pytest.raises(ValueError, match="after changing the process"):
        train(trial({"name": "sample_faulty", "fault": "litter"}))
    assert same_weights(before, last_weights(trial(tuning="visual_prompt")))
