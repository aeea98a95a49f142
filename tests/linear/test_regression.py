import math

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from shortcut_features import shortcut_features
from shortcutbench import Moments, solve_linear
from shortcutbench.linear import moments, regression
from shortcutbench.linear.regression import head_logits


def problem(classes=2, count=300):
    features, labels, _ = shortcut_features(count, classes, context=1, signal=1)
    return features + 3, labels, torch.tensor(np.random.default_rng(1).random((2, count))).float()


def test_a_worked_case():
    """Where x is 0 the weighted odds are 1 to 3, and where it is 1 they are 2 to 1."""
    features, labels = torch.tensor([[0.0], [0], [1], [1]]), torch.tensor([0, 1, 0, 1])
    heads = solve_linear(features, labels, 2, torch.tensor([[3.0, 1, 1, 2]]), [1e-7])
    assert heads[0, 0].diff(dim=0)[0] == pytest.approx([math.log(6), -math.log(3)], abs=5e-3)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_worked_case_with_a_margin(classes):
    """Both values of x have one example of each class. Only the very last one has a margin."""
    features = torch.tensor([0.0, 1]).repeat_interleave(classes)[:, None]
    labels, weights = torch.arange(classes).repeat(2), torch.ones(1, 2 * classes)
    margins = torch.zeros(2 * classes)
    margins[-1] = 1.5
    head = solve_linear(features, labels, classes, weights, [1e-7], margins=margins)[0, 0]
    logits = head_logits(head, torch.tensor([[0.0], [1]]))
    # With u = exp(lead), it solves (K - 1) u / (u + K - 1) = (K - 1) / (u exp(-1.5) + K - 1).
    rest, shrunk = classes - 1, math.exp(-1.5)
    u = max(np.roots([shrunk, rest - 1, -rest]))
    assert (logits[-1] - logits[0]).tolist() == pytest.approx([0, math.log(u)], abs=5e-3)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("l1", [False, True])
def test_every_fit_of_a_batch_is_scikit_learns(classes, l1):
    features, labels, weights = problem(classes)
    penalties = [10, 1]
    heads = solve_linear(features, labels, classes, weights, penalties, l1=l1)
    centred = (features - 3).double().numpy()
    for own, path in zip(weights.numpy(), heads, strict=True):
        for penalty, head in zip(penalties, path, strict=True):
            options = {"l1_ratio": 1, "solver": "saga", "random_state": 0} if l1 else {}
            theirs = LogisticRegression(C=1 / penalty, tol=1e-6, max_iter=3000, **options)
            expected = theirs.fit(centred, labels.numpy(), own).predict_proba(centred)
            assert pytest.approx(expected, abs=0.01) == head_logits(head, features).softmax(0).T
            assert (head[-1, :-1] == 0).sum() == pytest.approx((theirs.coef_[-1] == 0).sum(), abs=1)


def test_the_hinge_loss_gives_scikit_learns_svm():
    features, labels, weights = problem()
    features -= 3
    head = solve_linear(features, labels, 2, weights, [10], hinge=True)[0, 0]
    theirs = LinearSVC(C=0.1, intercept_scaling=100, tol=1e-8).fit(features, labels, weights[0])
    assert 2 * head[1, :-1] == pytest.approx(theirs.coef_[0], abs=2e-3)


def test_small_chunks_and_batches_give_the_same_heads(monkeypatch):
    features, labels, weights = problem(3, 700)
    whole = solve_linear(features, labels, 3, weights, [10, 1])
    monkeypatch.setitem(moments.CHUNK_NUMBERS, "cpu", 1)
    monkeypatch.setattr(regression, "MAX_UNKNOWNS", 1)
    parted = solve_linear(features, labels, 3, weights, [10, 1])
    torch.testing.assert_close(parted[..., :-1], whole[..., :-1], atol=0.01, rtol=0)


@pytest.mark.parametrize(("classes", "present"), [(3, [0, 2]), (2, [0]), (2, [1])])
def test_a_class_without_examples_is_never_predicted(classes, present):
    features, labels, weights = problem()
    labels = torch.tensor(present)[labels % len(present)]
    head = solve_linear(features, labels, classes, weights, [1])[0, 0]
    assert head.isfinite().all()
    assert head_logits(head, features).argmax(0).unique().tolist() == present


def test_folding_the_scaler_into_the_head_keeps_the_logits():
    torch.manual_seed(0)
    features, head = torch.randn(9, 4) * torch.tensor([1, 30, 0.1, 0]) + 5, torch.randn(3, 5)
    found = Moments.of(features)
    standard = found.standardized(features)
    assert standard.square().mean(0).tolist() == pytest.approx([1, 1, 1, 0], abs=1e-4)
    on_raw = head_logits(found.on_raw_features(head), features)
    torch.testing.assert_close(on_raw, head_logits(head, standard), atol=1e-4, rtol=0)


def test_wide_features_get_their_leading_axes_without_the_whole_covariance(monkeypatch):
    torch.manual_seed(0)
    features = torch.randn(500, 80) / torch.arange(1, 81)
    exact = moments.principal_axes(features, features.mean(0), 4)
    monkeypatch.setattr(moments, "WIDEST_EXACT", 0)
    variances, axes = moments.principal_axes(features, features.mean(0), 4)
    torch.testing.assert_close(variances, exact[0], rtol=1e-3, atol=0)
    assert (axes * exact[1]).sum(0).abs().min() > 0.999
