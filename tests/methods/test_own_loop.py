"""The losses and samplers, without the benchmark around them."""

from copy import deepcopy

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import DataLoader

from shortcutbench.testing.harness import build_stages
from shortcutbench.train.stages import stages_of, start_loop
from shortcutbench_methods import (
    CPTLoss,
    CurriculumSampler,
    EveryGroupSampler,
    GroupDROLoss,
    LogitAdjustedLoss,
    RobustTrainer,
    cpt_weights,
)
from shortcutbench_methods.bias_scores.auxiliary import bias_scores

flat = torch.nn.utils.parameters_to_vector
C = [4, 1, 2, 1]
STEPS, BATCH, RATE = 4, 16, 0.3
TWINS = {
    "cpt": ({"name": "cpt", "c": C}, lambda model, train: CPTLoss(model, C)),
    "epo": ({"name": "cpt", "form": "epo"}, lambda model, train: CPTLoss(model, form="epo")),
    "group_dro": (
        {"name": "group_dro", "eta": 0.5, "adjustment": 2},
        lambda model, train: GroupDROLoss(train.groups, eta=0.5, adjustment=2),
    ),
    "argmax": (
        {"name": "group_dro", "form": "argmax"},
        lambda model, train: GroupDROLoss(train.groups, form="argmax"),
    ),
    "by class": (
        {"name": "logit_adjustment", "eta": 9},
        lambda model, train: LogitAdjustedLoss(train.labels, eta=9),
    ),
    "by group": (
        {"name": "logit_adjustment", "by": "group"},
        lambda model, train: LogitAdjustedLoss(train.labels, train.attributes),
    ),
}
"""Each method, and the loss that should make its updates."""


class Logits(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, pixels, labels=None):
        logits = self.model(pixels)
        logits = getattr(logits, "logits", logits)
        return {"logits": logits} if labels is None else {"loss": logits.sum(), "logits": logits}


def arguments(**options):
    """Plain SGD at a constant rate, on the examples in their order."""
    sgd = {"optim": "sgd", "lr_scheduler_type": "constant", "max_grad_norm": 0}
    sgd |= {"learning_rate": RATE, "per_device_train_batch_size": BATCH, "max_steps": STEPS}
    quiet = {"use_cpu": True, "save_strategy": "no", "disable_tqdm": True}
    order = {"train_sampling_strategy": "sequential"}
    return transformers.TrainingArguments("out", **sgd | quiet | order | options)


@pytest.mark.parametrize("name", TWINS)
def test_a_plain_loop_and_transformers_trainer_make_the_engines_updates(trial, name):
    method, make = TWINS[name]
    lora = {"name": "lora", "rank": 2, "dropout": 0}
    planned = trial(method, lora, train__momentum=0, train__lr=RATE, train__weight_decay=0)
    build_stages(stages_of(planned))
    engine = start_loop(planned, "cpu").trainer
    planned.method.adapt(engine.model, planned.card)
    start, plain, in_trainer = (deepcopy(engine.model) for _ in range(3))
    rows = engine.sample(0)[: STEPS * BATCH].reshape(STEPS, BATCH)
    planned.method.setup(engine)
    criterion, optimizer = make(plain, engine.train), torch.optim.SGD(plain.parameters(), RATE)
    examples = []
    for batch in map(engine.train.batch, rows):
        planned.method.step(engine, batch)
        columns = {"labels": batch.labels}
        if criterion.column:
            columns[criterion.column] = getattr(batch, f"{criterion.column}s")
        with criterion.recording():
            logits = plain(batch.inputs).logits
        criterion(logits, *columns.values()).backward()
        optimizer.step()
        optimizer.zero_grad()
        columns["pixels"] = batch.inputs
        examples += [{key: own[at] for key, own in columns.items()} for at in range(BATCH)]
    criterion = make(in_trainer, engine.train)
    RobustTrainer(Logits(in_trainer), arguments(), None, examples, criterion=criterion).train()

    expected, *found = (
        flat(model.parameters()) - flat(start.parameters())
        for model in (engine.model, plain, in_trainer)
    )
    assert all((change - expected).norm() < 1e-3 * expected.norm() for change in found)
    assert not isinstance(criterion, CPTLoss) or criterion.recorder.allows_one_pass


def test_the_samplers_draw_the_engines_examples(trial):
    for method in ("curriculum", "cpt"):
        planned = trial(method, train__steps=None, train__epochs=3)
        build_stages(stages_of(planned))
        engine = start_loop(planned, "cpu").trainer
        engine.rng = lambda purpose, epoch: np.random.default_rng([7, epoch])
        planned.method.setup(engine)
        if method == "cpt":
            sampler = EveryGroupSampler(engine.train.groups, engine.batch_size, seed=7)
        else:
            sampler = CurriculumSampler(bias_scores(engine), epochs=3, seed=7)
        assert drawn(sampler, 3) == [planned.method.plan(engine, n).tolist() for n in range(3)]


def test_every_group_is_in_each_batch_and_each_pass_is_a_new_epoch():
    groups = np.array([0] * 97 + [3, 3, 8])
    sampler = EveryGroupSampler(groups, batch_size=6)
    first, second = list(sampler), list(sampler)
    assert first != second
    assert len(first) == len(sampler) == 102
    assert (np.sort(groups[first].reshape(-1, 6)) == [0, 0, 3, 3, 8, 8]).all()


def linear_trainer(make, rows=range(64), **options):
    torch.manual_seed(0)
    model, pixels = Logits(torch.nn.Linear(3, 2)), torch.randn(64, 3)
    examples = [{"pixels": pixels[n], "labels": n % 2, "group": n % 4, "id": "x"} for n in rows]
    return RobustTrainer(
        model, arguments(**options), None, examples, examples, criterion=make(model)
    )


def trained(trainer, **options):
    trainer.train(**options)
    return flat(trainer.model.parameters())


def test_the_trainer_resumes_with_the_group_weights_and_evaluates_without_moving_them():
    def make(model):
        return GroupDROLoss([0, 1, 2, 3], eta=1)

    whole = linear_trainer(make, save_strategy="steps", save_steps=2)
    expected, weights = trained(whole), whole.criterion.weights
    assert "eval_loss" in whole.evaluate()
    assert whole.criterion.weights.equal(weights)
    resumed = trained(linear_trainer(make), resume_from_checkpoint="out/checkpoint-2")
    torch.testing.assert_close(resumed, expected)


def test_accumulated_batches_are_averaged():
    twice = linear_trainer(CPTLoss, [*range(16)] * 2, gradient_accumulation_steps=2)
    torch.testing.assert_close(trained(twice), trained(linear_trainer(CPTLoss, range(16))))


def test_the_trainer_names_a_missing_column():
    trainer = linear_trainer(lambda model: LogitAdjustedLoss([0, 1], attributes=[0, 1]))
    with pytest.raises(ValueError, match="no 'attribute', only pixels, labels"):
        trainer.train()


def test_group_dro_follows_a_worked_case_and_skips_numbers_that_are_no_group():
    criterion, labels = GroupDROLoss([0, 2], eta=1), torch.tensor([0, 0])
    logits = torch.tensor([[1.0, 1], [1, 3]]).log()  # The losses are log 2 and log 4.
    with torch.no_grad():
        assert criterion(logits, labels, [0, 2]) == pytest.approx(1.5 * np.log(2))
    assert criterion(logits, labels, [0, 2]) == pytest.approx((1 / 3 + 4 / 3) * np.log(2))
    criterion(logits * torch.nan, labels, [0, 2])
    assert criterion.weights.tolist() == pytest.approx([1 / 3, 0, 2 / 3])


def test_cpts_loss_is_the_mean_of_the_groups_with_or_without_gradients():
    model, labels = torch.nn.Linear(1, 2, bias=False), torch.tensor([0, 0, 1])
    model.weight.data = torch.tensor([[1.0], [3]]).log()
    for has_gradients in (True, False):
        with torch.set_grad_enabled(has_gradients):
            loss = CPTLoss(model)(model(torch.ones(3, 1)), labels, [0, 0, 7])
        assert loss.item() == pytest.approx((np.log(4) + np.log(4 / 3)) / 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda *_: GroupDROLoss(["north", "south"]), "For names, use pandas.factorize"),
        (lambda *_: GroupDROLoss([0, -1]), "counting from 0"),
        (lambda *_: GroupDROLoss([0, np.nan]), "one whole number"),
        (lambda *_: GroupDROLoss([0, 1], form="max"), "form must be"),
        (lambda *batch: GroupDROLoss([0, 1])(*batch, [0, 2]), "has 2, but the loss knows only 0"),
        (lambda *batch: GroupDROLoss([0, 1])(*batch, [0, 1, 1]), "3 groups for 2 labels"),
        (lambda *batch: CPTLoss(torch.nn.Identity(), [1])(*batch, [0, 1]), "groups has 1"),
        (lambda *_: CPTLoss(torch.nn.Identity(), [1, 0]), "every entry of c positive"),
        (lambda *batch: LogitAdjustedLoss([0, 2])(*batch), "labels has 2"),
        (lambda *batch: LogitAdjustedLoss([0, 1], [0, 1])(*batch), "give attributes both"),
        (lambda *_: EveryGroupSampler([0, 1, 2], 2), "cannot hold all 3 groups"),
    ],
)
def test_bad_arguments_for_the_losses(call, message):
    with pytest.raises(ValueError, match=message):
        call(torch.zeros(2, 2), torch.tensor([0, 1]))


@pytest.mark.parametrize("form", ["paper", "epo"])
def test_the_weights_give_the_step_that_the_method_takes(trial, form):
    c = [4, 1, 2, 1]
    planned = trial({"name": "cpt", "c": c, "form": form}, train={"momentum": 0, "lr": 1})
    build_stages(stages_of(planned))
    trainer = start_loop(planned, "cpu").trainer
    batch = trainer.train.batch(trainer.sample(0)[:16])
    by_group = trainer.group_gradients(batch)
    before = torch.nn.utils.parameters_to_vector(trainer.model.trainable.values()).detach()
    planned.method.setup(trainer)
    planned.method.step(trainer, batch)
    after = torch.nn.utils.parameters_to_vector(trainer.model.trainable.values()).detach()

    weights = cpt_weights(by_group.gradients, by_group.losses, c, form=form)
    torch.testing.assert_close(weights @ by_group.gradients, before - after)


def test_with_orthogonal_gradients_the_group_that_is_behind_gets_all_the_weight():
    gradients, losses = torch.eye(2), torch.tensor([2.0, 1.0], requires_grad=True)
    weights = cpt_weights(gradients, losses)
    assert weights.tolist() == pytest.approx([1, 0])
    assert (weights.dtype, weights.requires_grad) == (torch.float32, False)
    # c * L is now [2, 3], and the paper's form scales the winner's gradient by its c.
    assert cpt_weights(gradients, losses, [1, 3]).tolist() == pytest.approx([0, 3])
    assert cpt_weights(gradients, losses, [1, 3], form="epo").tolist() == pytest.approx([0, 1])
    assert cpt_weights(gradients, losses, [1, 2]).tolist() == pytest.approx([0.5, 1])


def test_a_batch_of_one_group_gives_its_own_gradient():
    assert cpt_weights(torch.ones(1, 3), torch.ones(1)).tolist() == [1]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"c": [1, 1, 1]}, r"not \(2, 2\), \(2,\), \(3,\)"),
        ({"gradients": torch.ones(2)}, "need shapes"),
        ({"c": [1, 0]}, "every entry of c positive"),
        ({"c": [1, float("inf")]}, "every entry of c positive"),
        ({"form": "EPO"}, "form must be"),
        ({"losses": torch.tensor([1, torch.nan])}, "Leave out groups without examples"),
    ],
)
def test_bad_arguments_for_the_weights(changes, message):
    with pytest.raises(ValueError, match=message):
        cpt_weights(**{"gradients": torch.eye(2), "losses": torch.ones(2)} | changes)


def test_a_data_loader_keeps_examples_at_the_papers_rates():
    """In epoch t of 4, the rate is min(1, alpha * score ** (beta - 2 * t / 4))."""
    scores = torch.tensor([1.0, 0.25]).repeat(4000)
    sampler = CurriculumSampler(scores, epochs=4, alpha=0.6, beta=1.0)
    loader = DataLoader(range(len(scores)), batch_size=100, sampler=sampler)
    steps = 0
    for epoch, hard_rate in enumerate([0.15, 0.3, 0.6, 1]):
        sampler.set_epoch(epoch)
        batches = list(loader)
        rows, steps = torch.cat(batches), steps + len(batches)
        assert len(rows.unique()) == len(rows) == len(sampler)
        assert ((rows % 2).bincount() / 4000).tolist() == pytest.approx([0.6, hard_rate], abs=0.03)
    assert sampler.total_steps(100) == steps


def test_the_seed_and_the_epoch_decide_the_draw():
    def draw(seed, *epochs):
        sampler = CurriculumSampler(np.ones(50), epochs=3, seed=seed)
        for epoch in epochs:
            sampler.set_epoch(epoch)
        return list(sampler)

    assert draw(0, 2) == draw(0, 0, 1, 2)
    assert draw(0, 1) != draw(0, 2) != draw(1, 2)


def drawn(sampler, epochs):
    return [sampler.set_epoch(epoch) or list(sampler) for epoch in range(epochs)]


class Recorder(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight, self.seen = torch.nn.Parameter(torch.ones(())), []

    def forward(self, row):
        self.seen += row.tolist()
        return {"loss": self.weight.square()}


@pytest.mark.parametrize("budget", ["epochs", "steps", "accumulated steps", "more steps"])
def test_transformers_trainer_draws_every_round_whole(budget):
    sampler, own_loop = (CurriculumSampler(np.linspace(0.05, 1, 500), epochs=4) for _ in range(2))
    rounds = drawn(own_loop, 4)
    assert len(rounds[-1]) > 2 * len(rounds[0])

    options = {"num_train_epochs": 4, "per_device_train_batch_size": 32}
    if budget != "epochs":
        options["max_steps"] = sampler.total_steps(32) + 25 * (budget == "more steps")
    if budget == "accumulated steps":
        options |= {"per_device_train_batch_size": 8, "gradient_accumulation_steps": 4}
    arguments = transformers.TrainingArguments(use_cpu=True, save_strategy="no", **options)
    examples = [{"row": row} for row in range(500)]
    trainer = RobustTrainer(Recorder(), arguments, train_dataset=examples, sampler=sampler)
    trainer.train()
    whole, seen = np.concatenate(rounds).tolist(), trainer.model.seen
    assert (seen[: len(whole)] if budget == "more steps" else seen) == whole
    assert trainer.state.global_step == trainer.state.max_steps  # So the schedule reaches its end.


@given(st.integers(1, 300), st.integers(1, 9), st.integers(1, 70))
def test_equal_epochs_hold_the_rounds_within_the_length_and_the_steps(examples, epochs, batch_size):
    sampler, own_loop = (CurriculumSampler(np.linspace(0, 1, examples), epochs) for _ in range(2))
    steps, length = sampler.total_steps(batch_size), len(sampler)
    found = drawn(sampler, epochs)
    assert np.array_equal(np.concatenate(found), np.concatenate(drawn(own_loop, epochs)))
    assert max(map(len, found)) <= length == len(sampler)
    assert sum(-(-len(rows) // batch_size) for rows in found) <= steps
