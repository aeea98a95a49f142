"""Group gradients of models that the engine has never seen."""

from copy import deepcopy

import peft
import pytest
import torch
import transformers
from torch import nn
from torch.nn.functional import cross_entropy
from torch.utils.checkpoint import checkpoint

from shortcutbench import GradientRecorder
from tiny_text import SHAPE

GROUPS = torch.tensor([5, 0, 5, 2, 0, 5, 5, 2])
LABELS = torch.tensor([0, 1, 1, 0, 0, 1, 0, 1])


class Net(nn.Module):
    """Two layers and a free tensor, used as `run` says, on inputs of shape (examples, 8, 8)."""

    def __init__(self, run):
        super().__init__()
        self.first, self.last, self.run = nn.Linear(8, 8), nn.Linear(8, 2), run
        self.free = nn.Parameter(torch.randn(8, 8))

    def forward(self, inputs):
        return self.last(self.run(self, inputs).tanh().mean(1))


class Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx, inputs, weight):
        ctx.save_for_backward(inputs, weight)
        return inputs * weight

    @staticmethod
    def backward(ctx, slopes):
        inputs, weight = ctx.saved_tensors
        return slopes * weight, (slopes * inputs).sum(0)


def in_other_order(net, x):
    order = x.sum((1, 2)).argsort()
    return net.first(x[order])[order.argsort()]


def mixed_behind_zeros(net, x):
    """As a LoRA that has just started: no gradient shows that the examples mix."""
    return x + 0 * net.first(x).cumsum(0)


ONE_PASS = {
    "an unused tensor": lambda net, x: net.first(x),
    "a layer used twice": lambda net, x: net.first(net.first(x).sin()),
    "an output changed in place": lambda net, x: net.first(x).add_(net.free).relu_(),
    "flattened tokens": lambda net, x: net.first(x.flatten(0, 1)).view_as(x),
    "computed weights": lambda net, x: net.first(x) @ (net.free * net.first.weight).T,
    "a scale and a shift": lambda net, x: net.free[0] * net.first(x) + net.free[None],
    "a prompt": lambda net, x: net.first(torch.cat([net.free.repeat(len(x), 1, 1), x], 1)),
    "recomputing": lambda net, x: checkpoint(
        lambda x: net.first(x).sin() @ net.free.exp(), x, use_reentrant=False
    ),
}
SEVERAL_PASSES = {
    "tokens before examples": lambda net, x: net.first(x.transpose(0, 1)).transpose(0, 1),
    "examples in another order": in_other_order,
    "mixing": lambda net, x: (h := net.first(x)) - 1e-6 * h.mean(0),
    "mixing behind zeros": mixed_behind_zeros,
    "an operation without a rule": lambda net, x: torch.einsum("nti,oi->nto", x, net.free),
    "one use without a rule": lambda net, x: net.first(x) / (2 + net.first.bias),
    "a custom function": lambda net, x: Product.apply(net.first(x), net.free),
    "rows that are no examples": lambda net, x: x + net.first(torch.eye(8)[:3]).sum(0),
    "as many such rows as examples": lambda net, x: x + net.first(torch.eye(8)),
    "recomputing without a rule": lambda net, x: checkpoint(
        lambda x: net.first(x).sin() / net.free.exp(), x, use_reentrant=False
    ),
}


def check(model, logits_of, recorder=None, count=8, tolerance=1e-4):
    """Compares with a forward and a backward pass for each group. Returns the recorder."""
    recorder, groups = recorder or GradientRecorder(model), GROUPS[:count]

    def losses():
        torch.manual_seed(0)
        return cross_entropy(logits_of(model).float(), LABELS[:count], reduction="none")

    with recorder.recording():
        recorded = losses()
    found = recorder.group_gradients(recorded, groups)
    assert found.groups.tolist() == sorted({*groups.tolist()})
    assert {type(parameter) for parameter in model.parameters()} == {nn.Parameter}
    for group, loss, gradient in zip(found.groups, found.losses, found.gradients, strict=True):
        own = losses()[groups == group].mean()
        parts = torch.autograd.grad(own, recorder.parameters, materialize_grads=True)
        expected = torch.cat([part.flatten() for part in parts])
        torch.testing.assert_close(loss, own.detach())
        assert (gradient - expected).norm() <= tolerance * expected.norm()
    return recorder


@pytest.mark.parametrize("name", ONE_PASS | SEVERAL_PASSES)
def test_the_gradients_are_exact_and_take_one_pass_only_where_that_is(name, caplog):
    torch.manual_seed(0)
    model, inputs = Net((ONE_PASS | SEVERAL_PASSES)[name]), torch.randn(8, 8, 8)
    recorder = GradientRecorder(model)
    for count in (8, 1, 8):
        check(model, lambda net, count=count: net(inputs[:count]), recorder, count)
        assert recorder.allows_one_pass == (name in ONE_PASS)
    assert caplog.text.count("its own backward pass") == (name in SEVERAL_PASSES)


@pytest.mark.parametrize(
    ("family", "tuning", "in_one_pass"),
    [
        ("Bert", peft.LoraConfig(task_type="SEQ_CLS", lora_dropout=0.1), True),
        ("Bert", peft.IA3Config(task_type="SEQ_CLS"), True),
        ("Bert", peft.PromptTuningConfig(task_type="SEQ_CLS", num_virtual_tokens=2), True),
        ("Bert", peft.LoraConfig(task_type="SEQ_CLS", use_dora=True), False),
        ("Bert", None, True),
        ("GPT2", peft.LoraConfig(task_type="SEQ_CLS", fan_in_fan_out=True), True),
        ("GPT2", None, True),
        ("Llama", None, True),
    ],
)
def test_models_of_transformers_and_peft(family, tuning, in_one_pass):
    config = getattr(transformers, f"{family}Config")(**SHAPE, pad_token_id=0)
    model = transformers.AutoModelForSequenceClassification.from_config(config)
    model = (peft.get_peft_model(model, deepcopy(tuning)) if tuning else model).train()
    for parameter in model.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    ids = torch.randint(1, 9, (8, 8)).tril()
    recorder = check(model, lambda net: net(input_ids=ids, attention_mask=ids > 0).logits)
    assert recorder.allows_one_pass == in_one_pass


def test_after_the_first_batches_a_step_takes_one_backward_pass():
    model, passes = Net(ONE_PASS["an unused tensor"]), []
    recorder = GradientRecorder(model)
    for _ in range(4):
        passes.append(0)
        with recorder.recording():
            logits = model(torch.randn(8, 8, 8))
        logits.register_hook(lambda _: passes.append(passes.pop() + 1))
        recorder.group_gradients(logits[:, 0], GROUPS)
    assert passes == [3, 3, 1, 1]


def test_batch_norm_is_exact_and_sees_the_batch_once():
    layers = nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8, affine=False), nn.Linear(8, 2))
    inputs, recorder = torch.randn(8, 8), GradientRecorder(layers)
    check(layers, lambda net: checkpoint(net, inputs, use_reentrant=False), recorder)
    assert not recorder.allows_one_pass
    layers[1].reset_running_stats()
    recorder.group_gradients(checkpoint(layers, inputs, use_reentrant=False)[:, 0], GROUPS)
    assert layers[1].num_batches_tracked == 1


def test_mixed_precision_gives_gradients_in_float32():
    model, inputs = Net(ONE_PASS["a layer used twice"]), torch.randn(8, 8, 8)
    in_bf16 = torch.autocast("cpu", torch.bfloat16)(lambda net: net(inputs))
    assert check(model, in_bf16, tolerance=0.03).allows_one_pass


def test_a_compiled_model_takes_one_pass():
    model, inputs = Net(ONE_PASS["a layer used twice"]), torch.randn(8, 8, 8)
    assert check(torch.compile(model, backend="eager"), lambda net: net(inputs)).allows_one_pass


def test_a_sparse_embedding_gives_dense_gradients():
    table = nn.Embedding(3, 1, sparse=True)
    recorder = GradientRecorder(table)
    with recorder.recording():
        losses = table(torch.tensor([[0], [1], [2]])).flatten()
    found = recorder.group_gradients(losses, torch.tensor([0, 0, 1]))
    assert found.gradients.tolist() == [[0.5, 0.5, 0], [0, 0, 1]]


def test_a_recorded_pass_can_also_be_differentiated_as_usual():
    model, inputs = Net(ONE_PASS["computed weights"]), torch.randn(8, 8, 8)
    with GradientRecorder(model).recording():
        recorded = model(inputs).square().sum()
    losses = (recorded, model(inputs).square().sum())
    torch.testing.assert_close(*(torch.autograd.grad(own, [*model.parameters()]) for own in losses))


def test_an_error_in_the_model_leaves_its_parameters_as_they_were():
    model = nn.Linear(8, 2)
    with pytest.raises(RuntimeError, match="shapes"), GradientRecorder(model).recording():
        model(torch.ones(8, 3))
    assert (type(model.weight), vars(model.weight)) == (nn.Parameter, {})


def test_a_mean_loss_or_a_frozen_model_is_refused():
    model = nn.Linear(8, 1)
    losses = model(torch.ones(8, 8))[:, 0]
    with pytest.raises(ValueError, match=r"one entry for each example, not \(\) and \(8,\)"):
        GradientRecorder(model).group_gradients(losses.mean(), GROUPS)
    with pytest.raises(ValueError, match="Is any parameter trainable"):
        GradientRecorder(model).group_gradients(losses.detach(), GROUPS)


def test_reentrant_checkpointing_is_refused_since_its_gradients_would_be_lost():
    model = Net(lambda net, x: checkpoint(net.first, x.requires_grad_(), use_reentrant=True))
    with pytest.raises(ValueError, match="use_reentrant=False"):
        check(model, lambda net: net(torch.ones(8, 8, 8)))
