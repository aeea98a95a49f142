import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import cross_entropy, linear
from torch.nn.utils import parameters_to_vector

from shortcutbench import InputError
from shortcutbench.testing.harness import build_stages, last_weights, started, train
from shortcutbench.train.stages import stages_of, start_loop
from shortcutbench_methods.last_layer.afr import example_weights
from shortcutbench_methods.last_layer.held_out import PartialERM, held_out_rows

examples = st.lists(st.tuples(st.integers(0, 1), st.floats(0.01, 0.99)), min_size=1, max_size=20)


def weigh(pairs, gamma):
    """The weights of examples, each given as its label and ERM's probability of that label."""
    logits = torch.tensor([[1 - p, p] if label else [p, 1 - p] for label, p in pairs]).log()
    return example_weights(logits, torch.tensor([label for label, _ in pairs]), gamma)


def test_worked_weights():
    # In the proportions exp(-1.8) / 2, exp(-0.8) / 2 and exp(-1).
    found = weigh([(0, 0.9), (0, 0.4), (1, 0.5)], gamma=2)
    assert found.tolist() == pytest.approx([0.1224, 0.3327, 0.5449], abs=1e-4)


@given(examples)
def test_without_gamma_the_classes_weigh_the_same(pairs):
    labels = torch.tensor([label for label, _ in pairs])
    totals = labels.bincount(weigh(pairs, 0))[labels.unique()]
    assert totals.tolist() == pytest.approx([1 / len(totals)] * len(totals), abs=1e-5)


@given(st.sets(st.integers(1, 99), min_size=2), st.floats(0.1, 20))
def test_within_a_class_easier_examples_weigh_less(percents, gamma):
    assert weigh([(1, percent / 100) for percent in sorted(percents)], gamma).diff().max() < 0


def test_a_huge_gamma_leaves_the_hardest_example():
    assert weigh([(0, 0.9), (1, 0.8)], gamma=1e4).tolist() == [0, 1]


def test_the_head_descends_on_exactly_the_examples_that_erm_did_not_see(trial, monkeypatch):
    seen, loss = set(), PartialERM.loss

    def spy(self, trainer, batch):
        seen.update(batch.indices.tolist())
        return loss(self, trainer, batch)

    monkeypatch.setattr(PartialERM, "loss", spy)
    recipe = {"epochs": 3, "batch_size": 150, "lr": 0.1, "weight_decay": 0.1}
    method = {"name": "afr", "gamma": 3, "penalty": 2, "head_steps": 13}
    planned = trial(method, train=recipe)
    build_stages(stages_of(planned))
    trainer = start_loop(planned, "cpu").trainer
    rows = held_out_rows(trainer, 0.2)
    assert (len(rows), seen) == (200, set(range(1000)) - set(rows))

    batch, head = trainer.train.batch(rows), [*trainer.model.head.parameters()]
    start = [part.detach().clone() for part in head]
    weights = example_weights(linear(batch.inputs, *start), batch.labels, 3)
    for _ in range(13):
        fit = weights @ cross_entropy(linear(batch.inputs, *head), batch.labels, reduction="none")
        parts = zip(head, start, torch.autograd.grad(fit, head), strict=True)
        slopes = [slope + 4 * (now - then) for now, then, slope in parts]
        norm = sum(slope.square().sum() for slope in slopes).sqrt().item()
        head = [now - 0.01 * slope / max(1, norm) for now, slope in zip(head, slopes, strict=True)]
    found = last_weights(planned)
    torch.testing.assert_close([found["head.weight"], found["head.bias"]], head)


def test_a_steep_gradient_moves_the_head_by_the_authors_rate(trial):
    loop = started(trial({"name": "afr", "head_steps": 1}))
    problem = loop.method._problem
    loop.method._problem = problem._replace(weights=1e6 * problem.weights)
    list(loop.run())
    moved = parameters_to_vector(loop.model.head.parameters()) - problem.start
    assert moved.norm().item() == pytest.approx(0.01, rel=1e-3)


def test_a_budget_of_one_epoch_still_lets_validation_stop_the_head_early(trial):
    planned = trial({"name": "afr", "head_steps": 20}, train={"epochs": 1, "eval_every": None})
    assert len({row["val.loss"] for row in train(planned).history}) == 10


def test_only_the_head_moves_despite_weight_decay_and_batch_norm(trial):
    planned = trial("afr", "full", "hf_resnet", train__weight_decay=0.1)
    retrained = train(planned)[0].choices["last"].snapshot.weights
    erm = last_weights(planned.earlier_runs["erm"])
    assert any("running_mean" in name for name in erm)
    changed = {name for name in erm if not erm[name].equal(retrained[name])}
    assert changed == {"head.weight", "head.bias"}


def test_a_head_of_text_embeddings_is_refused(trial):
    with pytest.raises(InputError, match="afr sets the head"):
        trial("afr", "projection", "clip_vit")
