import pytest
import torch
from torch.nn.functional import cross_entropy

from shortcut_features import shortcut_features
from shortcutbench import InfluenceSolver, solve_linear

PENALTY = 0.05


def problem(classes):
    features, labels, _ = shortcut_features(90, classes, signal=1.0, context=1.0)
    weights = torch.linspace(1, 3, 60).double()
    features = features.double() + 2
    return (features[:60], labels[:60]), (features[60:], labels[60:]), weights / weights.sum()


def logits(head, features):
    return features @ head[:, :-1].T + head[:, -1]


@pytest.mark.parametrize("classes", [2, 3])
def test_a_warm_start_ends_at_the_head_of_solve_linear(classes):
    own, _, weights = problem(classes)
    solver = InfluenceSolver(*own, classes, PENALTY)
    found = solver.solve(weights, start=solver.solve(weights.flip(0)))
    expected = solve_linear(*own, classes, weights[None], [PENALTY])[0, 0]
    assert logits(found, own[0]).softmax(1).allclose(logits(expected, own[0]).softmax(1), atol=5e-3)


@pytest.mark.parametrize("classes", [2, 3])
def test_influences_are_the_slopes_that_solving_again_shows(classes, monkeypatch):
    monkeypatch.setattr("shortcutbench.linear.lbfgs.TOLERANCE", 0)
    monkeypatch.setattr("shortcutbench.linear.lbfgs.NEGLIGIBLE", 1e-15)
    own, (features, labels), weights = problem(classes)
    targets, solver = torch.linspace(0, 0.1, 30).double(), InfluenceSolver(*own, classes, PENALTY)
    found = solver.influences(solver.solve(weights), weights, features, labels, targets)

    def losses(change):
        moved = weights + change * torch.eye(60)[::6]
        heads = solve_linear(*own, classes, moved / moved.sum(1, keepdim=True), [PENALTY])[:, 0]
        each = [cross_entropy(logits(head, features), labels, reduction="none") for head in heads]
        return torch.stack(each) @ targets

    expected = (losses(1e-4) - losses(-1e-4)) / 2e-4
    assert (found[::6] - expected).norm() < 0.01 * expected.norm()


@pytest.mark.parametrize(("classes", "kept"), [(2, 1), (3, 2)])
def test_a_class_that_only_the_other_examples_have_leaves_them_finite(classes, kept):
    (features, labels), others, weights = problem(classes)
    solver = InfluenceSolver(features, labels % kept, classes, PENALTY)
    targets = torch.full((30,), 1 / 30).double()
    assert solver.influences(solver.solve(weights), weights, *others, targets).isfinite().all()
