import pytest
import torch
from torch.nn.functional import cross_entropy

from shortcutbench import Batch, Method
from shortcutbench.testing.harness import DEVICES, build_stages, last_weights, started
from shortcutbench.train.stages import stages_of, start_loop
from shortcutbench.train.updates.gradients import (
    GroupGradientStrategies,
    Membership,
    example_cross_entropy,
)

PROMPTS = {"name": "visual_prompt", "length": 2, "dropout": 0}
TEXT = {"name": "text_prompt", "length": 6}
LORA = {"name": "lora", "rank": 2, "dropout": 0}
RESIDUAL = {"name": "feature_adapter", "form": "residual"}
TEXT_TUNINGS = ("lora", "adalora", "adapter", "bitfit", "prompt", "prefix")
SLOTS = torch.tensor([0, 2, 0, 1, 0, 2, 0])


def weighted_focal(logits, batch):
    losses = cross_entropy(logits, batch.labels, reduction="none")
    return (1 + batch.indices) * (1 - losses.neg().exp()) ** 2 * losses / 7


def separate_passes(model, batch, slots, loss=example_cross_entropy):
    """The textbook way: a forward and a backward pass for each group."""
    rows = []
    for slot in range(3):
        model.zero_grad()
        torch.manual_seed(0)
        loss(model(batch.inputs).logits, batch)[slots == slot].mean().backward()
        parts = [p.grad if p.grad is not None else 0 * p for p in model.trainable.values()]
        rows.append(torch.cat([part.flatten() for part in parts]))
    return torch.stack(rows)


def fill_zeros(model):
    """A factor that starts at 0 would leave the other without a gradient."""
    for parameter in model.trainable.values():
        if not parameter.any():
            torch.nn.init.normal_(parameter, std=0.1)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("way", "backbone", "tuning", "micro_batch_size"),
    [
        ("one_pass", "hf_vit", PROMPTS, None),
        ("one_pass", "hf_dinov2", PROMPTS, 3),
        ("one_pass", "timm_vit", PROMPTS, None),
        ("one_pass", "timm_vit", LORA, None),
        ("one_pass", "hf_vit", LORA, 3),
        ("one_pass", "hf_dinov2", LORA, None),
        ("one_pass", "hf_vit", "bitfit", None),
        ("one_pass", "hf_resnet", "bitfit", None),
        ("one_pass", "timm_vit", "adapter", None),
        ("head", "timm_resnet", "head", None),
        ("head", "hf_vit", "head", 3),
        ("split", "hf_dinov2", "full", None),
        ("split", "timm_vit", "full", 2),
        ("repeated", "hf_resnet", "full", None),
        ("one_pass", "clip_vit", PROMPTS, None),
        ("head", "clip_vit", TEXT, 2),
        ("one_pass", "clip_vit", "projection", None),
        ("split", "clip_resnet", "projection", 2),
        ("one_pass", "clip_vit", RESIDUAL, None),
        ("repeated", "clip_vit", "feature_adapter", None),
        ("repeated", "hf_vit", "feature_adapter", None),
    ],
)
def test_group_gradients_equal_separate_passes(
    trial, device, way, backbone, tuning, micro_batch_size
):
    size = 32 if backbone == "clip_resnet" else 8
    model = trial(tuning=tuning, backbone=backbone, model__image_size=size).build_model().to(device)
    fill_zeros(model)
    strategies = GroupGradientStrategies(model, micro_batch_size)
    cheapest = strategies.cheapest()
    parts = (torch.arange(7), torch.rand(7, 3, size, size), SLOTS % 2)
    batch = Batch(*(part.to(device) for part in parts))
    members = Membership.of(3 * SLOTS.numpy(), batch.inputs.device)
    for loss in (example_cross_entropy, weighted_focal):
        logits, losses, gradients = cheapest(batch, members, loss)
        expected = separate_passes(model, batch, SLOTS.to(device), loss)
        torch.testing.assert_close(gradients, expected, atol=1e-5, rtol=1e-3)
        torch.testing.assert_close(logits, model(batch.inputs).logits, atol=1e-4, rtol=1e-4)
        torch.testing.assert_close(losses, loss(logits, batch))
    assert strategies.cheapest().__name__ == f"{way}_gradients"


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("backbone", "tuning", "recomputes"),
    [
        *(("hf_bert_dropout", name, False) for name in TEXT_TUNINGS),
        ("hf_bert_dropout", "adalora", True),
        ("hf_bert_dropout", "bitfit", True),
        ("hf_bert", "lora", False),
        ("hf_llama", "lora", True),
        ("hf_llama", "adapter", False),
    ],
)
def test_one_pass_serves_every_efficient_tuning_of_texts_with_its_dropout(
    text_trial, device, backbone, tuning, recomputes
):
    tuning = {"name": tuning, "dropout": 0} if backbone == "hf_bert" else tuning
    planned = text_trial("cpt", tuning, backbone, train__activation_checkpointing=recomputes)
    build_stages(stages_of(planned))
    trainer = start_loop(planned, device).trainer
    model, batch = trainer.model, trainer.train.batch(range(7))
    fill_zeros(model)
    strategies = GroupGradientStrategies(model, None)
    # Packed texts are sorted by group, which decides who gets which dropout mask.
    slots = SLOTS.sort().values if "dropout" in backbone else SLOTS
    members = Membership.of(slots.numpy(), trainer.device)
    torch.manual_seed(0)
    logits, losses, gradients = strategies.cheapest()(batch, members, weighted_focal)
    assert strategies.cheapest() == strategies.one_pass_gradients
    torch.manual_seed(0)
    torch.testing.assert_close(logits, model(batch.inputs).logits, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(losses, weighted_focal(logits, batch))
    expected = separate_passes(model, batch, slots.to(device), weighted_focal)
    torch.testing.assert_close(gradients, expected, atol=1e-5, rtol=1e-3)


def test_the_history_keeps_the_cross_entropy_whatever_loss_is_differentiated(trial):
    loop = started(trial("cpt"))
    batch = loop.trainer.train.batch(range(8))
    found = loop.trainer.group_gradients(batch, lambda *given: 3 * example_cross_entropy(*given))
    losses = example_cross_entropy(loop.model(batch.inputs).logits, batch).detach()
    assert loop.monitor.flush()["loss"] == pytest.approx(float(losses.mean()))
    torch.testing.assert_close(found.losses[0], 3 * losses[batch.groups == found.groups[0]].mean())


@pytest.mark.parametrize(
    ("backbone", "tuning", "passes"),
    [("hf_vit", "visual_prompt", 1), ("hf_vit", "full", 1), ("hf_resnet", "full", 4)],
)
def test_each_example_goes_backward_once_unless_batch_norm_mixes_them(
    trial, backbone, tuning, passes
):
    planned = trial("cpt", tuning, backbone, train__steps=2)
    build_stages(stages_of(planned))
    loop, examples = start_loop(planned, "cpu"), []

    def count_backward(module, inputs, features):
        if features.requires_grad:
            features.register_hook(lambda gradient: examples.append(len(gradient)))

    steps = loop.run()
    next(steps)  # The first also tries whether one pass is exact.
    loop.model.encoder.register_forward_hook(count_backward)
    list(steps)
    assert sum(examples) == 16 * passes


@pytest.mark.parametrize(("layer", "way"), [("Linear", "one_pass"), ("PReLU", "split")])
def test_a_layer_that_a_method_adds_is_tried_too(trial, layer, way):
    class WithNeck(Method):
        def adapt(self, model, data):
            model.neck = getattr(torch.nn, layer)(model.width, model.width)

    model = trial(tuning=PROMPTS).build_model(WithNeck())
    strategies = GroupGradientStrategies(model, None)
    batch = Batch(torch.arange(7), torch.rand(7, 3, 8, 8), SLOTS % 2)
    members = Membership.of(SLOTS.numpy(), SLOTS.device)
    *_, gradients = strategies.cheapest()(batch, members, example_cross_entropy)
    assert strategies.cheapest().__name__ == f"{way}_gradients"
    expected = separate_passes(model, batch, SLOTS)
    torch.testing.assert_close(gradients, expected, atol=1e-4, rtol=1e-3)


def test_a_hook_on_the_head_is_differentiated(trial):
    model = trial().build_model()
    model.head.register_forward_hook(lambda head, features, logits: 3 * logits)
    batch = Batch(torch.arange(7), torch.rand(7, 3, 8, 8), SLOTS % 2)
    members, strategies = (
        Membership.of(SLOTS.numpy(), SLOTS.device),
        GroupGradientStrategies(model, None),
    )
    *_, gradients = strategies.cheapest()(batch, members, example_cross_entropy)
    torch.testing.assert_close(gradients, separate_passes(model, batch, SLOTS))


def test_groups_are_those_of_the_batch_given_not_of_the_last_one_drawn(trial):
    planned = trial("cpt")
    build_stages(stages_of(planned))
    trainer = start_loop(planned, "cpu").trainer
    rows = [(trainer.train.groups == group).nonzero()[:2, 0].numpy() for group in range(4)]
    first, last = (trainer.train.batch([*rows[a], *rows[b]]) for a, b in [(3, 1), (0, 2)])
    found = [trainer.group_gradients(batch).groups.tolist() for batch in (first, last, last[2:])]
    assert found == [[1, 3], [0, 2], [2]]


def test_recomputing_activations_leaves_cpt_with_lora_and_its_dropout_unchanged(trial):
    kept, recomputed = (
        last_weights(trial("cpt", "lora", "timm_vit", train__activation_checkpointing=recomputes))
        for recomputes in (False, True)
    )
    torch.testing.assert_close(kept, recomputed, atol=1e-4, rtol=1e-3)
