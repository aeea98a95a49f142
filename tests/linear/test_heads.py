import numpy as np
import pytest
import torch

from shortcut_features import shortcut_features, worst_group
from shortcutbench import InputError, fit_head, group_shares
from shortcutbench.linear import heads
from shortcutbench.linear.regression import head_logits


def fitted(features, labels, groups, balance=1, **options):
    shares, rng = group_shares(groups, balance), np.random.default_rng(0)
    return fit_head(features, labels, int(labels.max()) + 1, groups, shares, rng, **options)


def test_shares_run_from_natural_to_equal_and_skip_an_empty_group():
    groups = torch.tensor([0] * 9 + [2])
    for balance, first in [(0, 0.9), (0.5, 0.75), (1, 0.5)]:
        assert group_shares(groups, balance).tolist() == pytest.approx([first, 0, 1 - first])


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("rows", [10**6, 600])
def test_equal_weights_drop_the_shortcut(monkeypatch, classes, rows):
    monkeypatch.setattr(heads, "CROSS_VALIDATED_ROWS", rows)
    monkeypatch.setattr(heads, "ENOUGH_HELD_OUT", min(rows // 10, 500))
    features, labels, contexts = shortcut_features(classes=classes)
    new, *truth = shortcut_features(6000, classes, agreement=1 / classes, seed=1)
    natural, equal = (
        worst_group(head_logits(head.parameters, new).argmax(0), *truth)
        for head in (fitted(features, labels, classes * labels + contexts, b) for b in (0, 1))
    )
    assert natural + 0.1 < equal > 0.75


def test_a_margin_is_chosen_where_small_groups_are_memorised():
    def draw(count, agreement, seed):
        features, *truth = shortcut_features(count, agreement=agreement, seed=seed)
        noise = torch.randn(count, 400, generator=torch.Generator().manual_seed(seed))
        return torch.cat([features, noise], dim=1), *truth

    (features, labels, contexts), (new, *truth) = draw(800, 0.95, 0), draw(6000, 0.5, 1)
    plain, chosen = (fitted(features, labels, 2 * labels + contexts, margin=m) for m in (0, None))
    scores = [
        worst_group(head_logits(h.parameters, new).argmax(0), *truth) for h in (plain, chosen)
    ]
    assert (plain.margin, chosen.margin > 0) == (0, True)
    assert scores[1] > scores[0] + 0.02


def test_equal_weights_level_a_group_whose_class_is_harder_to_see():
    def draw(seed):
        groups = torch.arange(8000) % 4
        noise = torch.randn(8000, 1, generator=torch.Generator().manual_seed(seed))
        return noise + torch.tensor([-1.5, -1.5, 0.2, 2.8])[groups, None], groups // 2, groups

    problem, (new, labels, groups) = draw(0), draw(1)
    exact, levelled = (
        worst_group(head_logits(head.parameters, new).argmax(0), labels, groups % 2)
        for head in (fitted(*problem, penalty=1e-6), fitted(*problem))
    )
    # Half-way between the two nearest groups, each has the normal distribution's share below 0.85.
    assert exact + 0.05 < levelled == pytest.approx(0.802, abs=0.025)


@pytest.mark.parametrize("options", [{"balance": 0.5}, {"penalty": 0.1}])
def test_no_margin_is_chosen_for_unequal_weights_or_a_given_penalty(options):
    features, labels, contexts = shortcut_features(400)
    problem = features, labels, 2 * labels + contexts
    assert fitted(*problem, **options).margin == 0
    assert fitted(*problem, **options, margin=0.3).margin == 0.3


def test_the_units_of_the_features_do_not_matter():
    features, labels, contexts = shortcut_features(400)
    plain, scaled = (
        fitted(own, labels, 2 * labels + contexts) for own in (features, features / 64)
    )
    assert plain.penalty == pytest.approx(scaled.penalty * 64**2)
    logits = head_logits(plain.parameters, features), head_logits(scaled.parameters, features / 64)
    torch.testing.assert_close(*logits, atol=0.02, rtol=0)


def test_features_that_overflow_are_refused():
    features, labels, _ = shortcut_features(50)
    with pytest.raises(InputError, match="too large to square"):
        fitted(features * 1e30, labels, labels)


def test_noise_gets_no_confident_answers():
    torch.manual_seed(0)
    features, labels = torch.randn(200, 100), torch.arange(200) % 2
    head = fitted(features, labels, labels).parameters
    assert head_logits(head, torch.randn(500, 100)).softmax(0).amax(0).mean() < 0.6


def test_copies_that_are_kept_together_cannot_pass_for_skill():
    torch.manual_seed(0)
    clusters = torch.arange(300) % 60
    features, labels = torch.randn(60, 100)[clusters], clusters % 2
    assert fitted(features, labels, labels).accuracies.min() > 0.95
    honest = fitted(features, labels, labels, clusters=clusters).accuracies
    assert honest is None or honest.mean() < 0.7


@pytest.mark.parametrize("labels", [[0, 1], [0, 0, 0, 0, 0, 1], [0, 1, 2, 2, 2, 2, 2]])
@pytest.mark.parametrize("scale", [0, 1])
def test_a_few_rows_or_constant_features_give_a_finite_head(labels, scale):
    labels = torch.tensor(labels)
    assert fitted(scale * labels[:, None].float(), labels, labels).parameters.isfinite().all()
