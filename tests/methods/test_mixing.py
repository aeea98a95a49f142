from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import cross_entropy, one_hot

from shortcutbench import Batch, InputError
from shortcutbench.testing.harness import last_weights, same_weights
from shortcutbench_methods.invariance.dann import reverse_gradient
from shortcutbench_methods.mixing import dm_ada
from shortcutbench_methods.mixing.blending import cutmix, draw_partners
from shortcutbench_methods.mixing.dm_ada import DMADA
from shortcutbench_methods.mixing.lisa import LISA
from shortcutbench_methods.mixing.mixup import Mixup

seeds = st.integers(0, 2**32 - 1)
PROMPTS = {"name": "visual_prompt", "length": 2}
LABELS, ATTRIBUTES = torch.arange(8) // 4, torch.arange(8) % 2


def mixed(method, labels=LABELS, attributes=ATTRIBUTES, seed=0):
    """What a step trains on. Image i fills channel i, so a mixture shows what it is made of."""
    images = torch.eye(len(labels))[:, :, None, None].expand(-1, -1, 8, 8)
    logits = torch.zeros(len(labels), 2, requires_grad=True)
    seen = SimpleNamespace(events=Counter())

    def forward(inputs):
        seen.parts = inputs.mean((2, 3))
        seen.whole_pixels = ((inputs == 0) | (inputs == 1)).all()
        return SimpleNamespace(logits=logits)

    trainer = SimpleNamespace(
        forward=forward,
        rng=lambda *_: np.random.default_rng(seed),
        step=0,
        events=seen.events,
        total_steps=10,
        batch_size=len(labels),
        device="cpu",
    )
    method.loss(trainer, Batch(None, images, labels, None, attributes)).backward()
    seen.targets = 0.5 - len(labels) * logits.grad
    seen.pairs = torch.where(seen.parts * (1 - torch.eye(len(labels))))
    return seen


@given(seeds)
def test_partners_are_allowed_ones_or_else_the_example_itself(seed):
    rng = np.random.default_rng(seed)
    allowed = torch.from_numpy(rng.random((6, 6)) < 0.2)
    for row, partner in enumerate(draw_partners(allowed, rng)):
        assert allowed[row, partner] if allowed[row].any() else partner == row


def test_partners_are_drawn_evenly():
    allowed = torch.tensor([True, False, True, True]).expand(3000, 4)
    shares = draw_partners(allowed, np.random.default_rng(0)).bincount() / 3000
    assert shares.tolist() == pytest.approx([1 / 3, 0, 1 / 3, 1 / 3], abs=0.03)


def test_cutmix_pastes_a_box_of_at_most_the_drawn_area():
    own, shares = torch.ones(200, 3, 16, 32), torch.full([200], 0.75)
    images, kept = cutmix(own, 0 * own, shares, np.random.default_rng(0))
    pasted = images == 0
    assert pasted.equal(pasted.any(2, keepdim=True) & pasted.any(3, keepdim=True))
    torch.testing.assert_close(kept, images.mean((1, 2, 3)))
    assert kept.min() == 0.75 < kept.max() < 1


@pytest.mark.parametrize(
    "method", [LISA(), LISA(mix="cutmix"), DMADA(adversarial_weight=0)], ids=repr
)
@pytest.mark.parametrize("seed", range(4))
def test_labels_are_mixed_as_the_pixels_are(method, seed):
    seen = mixed(method, seed=seed)
    assert len(seen.pairs[0]) > 4
    assert seen.whole_pixels == (getattr(method, "mix", None) == "cutmix")
    torch.testing.assert_close(seen.targets, seen.parts @ one_hot(LABELS).float())


def test_lisa_within_a_class_crosses_attributes_and_keeps_labels_one_hot():
    seen = mixed(LISA(same_class_probability=1))
    rows, partners = seen.pairs
    assert (ATTRIBUTES[rows] != ATTRIBUTES[partners]).tolist() == [True] * 8
    torch.testing.assert_close(seen.targets, one_hot(LABELS).float())


def test_lisa_across_classes_keeps_the_attribute():
    rows, partners = mixed(LISA(same_class_probability=0)).pairs
    assert ATTRIBUTES[rows].equal(ATTRIBUTES[partners])
    assert (LABELS[rows] != LABELS[partners]).tolist() == [True] * 8


def test_lisa_chooses_its_strategy_anew_in_each_step():
    steps = [mixed(LISA(same_class_probability=0.8), seed=seed).pairs for seed in range(100)]
    assert 70 < sum(LABELS[rows].equal(LABELS[partners]) for rows, partners in steps) < 90


@pytest.mark.parametrize(
    ("method", "attributes"),
    [(LISA(same_class_probability=0), LABELS), (DMADA(adversarial_weight=0), 0 * LABELS)],
)
def test_a_batch_without_valid_pairs_passes_unmixed_and_is_flagged(method, attributes):
    seen = mixed(method, attributes=attributes)
    assert seen.parts.equal(torch.eye(8))
    assert seen.events == {"unpaired_examples": 8}


def test_dm_ada_pairs_different_environments():
    rows, partners = mixed(DMADA(adversarial_weight=0)).pairs
    assert (ATTRIBUTES[rows] != ATTRIBUTES[partners]).tolist() == [True] * 8


def test_dm_ada_without_mixing_or_adversary_is_erm(trial, monkeypatch):
    monkeypatch.setattr(dm_ada, "draw_shares", lambda alpha, like, rng: torch.ones(len(like)))
    found = last_weights(trial({"name": "dm_ada", "adversarial_weight": 0}, PROMPTS))
    torch.testing.assert_close(found, last_weights(trial("erm", PROMPTS)))


def test_gradient_reversal_changes_only_the_gradient():
    values = torch.tensor([1.0, -2.0], requires_grad=True)
    passed = reverse_gradient(values, 0.25)
    passed.square().sum().backward()
    assert (passed.tolist(), values.grad.tolist()) == ([1, -2], [-0.5, 1])


def test_the_discriminator_learns_the_mixed_environment_and_the_features_oppose_it():
    images = one_hot(ATTRIBUTES).float()
    scale, judge = torch.ones(2, requires_grad=True), torch.ones(2, requires_grad=True)
    seen = []

    def forward(inputs):
        seen.append(inputs)
        return SimpleNamespace(logits=torch.zeros(8, 2), features=inputs * scale)

    trainer = SimpleNamespace(
        forward=forward,
        rng=lambda *_: np.random.default_rng(0),
        step=0,
        total_steps=10,
        batch_size=8,
        events=Counter(),
        model=SimpleNamespace(extras={"discriminator": judge.mul}),
    )
    batch = Batch(None, images, LABELS, None, ATTRIBUTES)
    DMADA(adversarial_weight=0.5).loss(trainer, batch).backward()
    (descent,) = torch.autograd.grad(cross_entropy(seen[0] * judge, seen[0]), judge)
    torch.testing.assert_close((judge.grad, scale.grad), (descent, -0.5 * descent))


def test_the_discriminator_trains_with_the_model(trial):
    planned = trial({"name": "dm_ada", "environments": "groups"}, PROMPTS)
    start, end = planned.build_model().trained_state(), last_weights(planned)
    output = "extras.discriminator.2.bias"
    assert end[output].shape == (4,)
    assert not same_weights({output: start[output]}, {output: end[output]})


@pytest.mark.parametrize("method", ["lisa", "dm_ada", "disc"])
def test_mixing_pixels_is_refused_on_cached_features(trial, method):
    with pytest.raises(InputError, match=f"{method} works on pixels"):
        trial(method)


@given(seeds)
def test_mixup_blends_labels_as_it_blends_inputs(seed):
    seen = mixed(Mixup(alpha=2), seed=seed)
    torch.testing.assert_close(seen.targets, seen.parts @ one_hot(LABELS).float())
    torch.testing.assert_close(seen.parts.sum(0), torch.ones(8))
    assert len(seen.parts.diagonal()[seen.pairs[0]].round(decimals=5).unique()) == 1
