import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn import metrics as sklearn

from tables import metrics_of


def binary(correct, members, train_sizes):
    """Metrics for examples of class 0, given which of them were classified correctly."""
    logits = np.eye(2)[1 - np.asarray(correct, dtype=int)]
    members = {name: np.asarray(mask, dtype=bool) for name, mask in members.items()}
    return metrics_of(logits, np.zeros(len(logits), dtype=int), members, train_sizes)


def test_the_three_averages_have_their_own_names():
    sizes, accuracies = np.array([2255, 2255, 642, 642]) * 100, [0.99, 0.80, 0.60, 0.95]
    groups = np.repeat(range(4), sizes)
    correct = np.concatenate(
        [np.arange(n) < round(n * acc) for n, acc in zip(sizes, accuracies, strict=True)]
    )
    train_sizes = dict(zip("abcd", [3498, 184, 56, 1057], strict=True))
    found = binary(correct, {name: groups == g for g, name in enumerate("abcd")}, train_sizes)
    assert found["train_weighted_acc"] == pytest.approx(0.9693, abs=5e-5)
    assert found["acc"] == pytest.approx(0.8684, abs=5e-5)
    assert found["mean_group_acc"] == pytest.approx(0.8350)
    assert found["worst_group_acc"] == pytest.approx(0.60)


def test_an_example_in_two_groups_counts_once_overall():
    found = binary([1, 0, 1], {"A": [1, 1, 0], "B": [1, 0, 0]}, {"A": 1, "B": 1})
    assert (found["group_acc.A"], found["group_acc.B"]) == (0.5, 1.0)
    assert (found["worst_group_acc"], found["acc"]) == (0.5, 2 / 3)


def test_what_the_data_leaves_undefined_is_none_and_an_empty_group_is_not_the_worst():
    found = binary([1, 1], {"seen": [1, 1], "missing": [0, 0]}, {"seen": 5, "missing": 5})
    assert found["train_weighted_acc"] is None
    assert found["auroc"] is None
    assert found["worst_group_acc"] == 1
    assert "group_acc.missing" not in found


def test_the_percentile_interpolates_between_the_groups_that_have_examples():
    groups = np.repeat(range(6), 10)
    correct = np.tile(range(10), 6) < np.array([2, 4, 6, 8, 10, 10])[groups]
    found = binary(correct, {str(group): groups == group for group in range(7)}, {})
    assert found["p10_group_acc"] == pytest.approx(0.3)


@given(st.lists(st.integers(0, 4), min_size=1, max_size=30))
def test_the_percentile_is_numpys(hits):
    groups = np.repeat(range(len(hits)), 4)
    correct = np.tile(range(4), len(hits)) < np.array(hits)[groups]
    found = binary(correct, {str(group): groups == group for group in range(-1, len(hits))}, {})
    assert found["p10_group_acc"] == pytest.approx(np.percentile(hits, 10) / 4)


def test_macro_f1_leaves_out_a_class_without_examples():
    found = metrics_of(np.eye(3)[[0, 2, 1, 1]], np.array([0, 0, 1, 0]), {}, {})
    assert found["macro_f1"] == pytest.approx((1 / 2 + 2 / 3) / 2)
    assert found["worst_group_acc"] is None


def test_calibration_error_of_a_worked_case():
    confidence = np.array([0.9, 0.9, 0.9, 0.9, 0.55, 0.55])
    logits = np.log(np.stack([confidence, 1 - confidence], axis=1))
    found = metrics_of(logits, np.array([0, 0, 0, 1, 0, 0]), {"a": confidence > 0}, {"a": 1})
    assert found["ece"] == pytest.approx(4 / 6 * 0.15 + 2 / 6 * 0.45)


def test_auroc_ranks_examples_whose_probability_rounds_to_one():
    logits = np.array([[0.0, 50], [0, 60]])
    assert metrics_of(logits, np.array([0, 1]), {"a": np.ones(2, bool)}, {"a": 1})["auroc"] == 1


@given(st.integers(0, 2**32 - 1), st.integers(2, 5), st.integers(6, 60), st.booleans())
def test_metrics_agree_with_scikit_learn(seed, classes, size, with_ties):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.arange(size) % classes)
    logits = rng.normal(size=(size, classes))
    if with_ties:
        logits = logits[rng.integers(3, size=size)]
    first = np.arange(size) < 3
    found = metrics_of(logits, labels, {"a": first, "b": ~first}, {"a": 1, "b": 1})

    probabilities, predictions = softmax(logits, axis=1), logits.argmax(axis=1)
    scores = probabilities[:, 1] if classes == 2 else probabilities
    expected = {
        "acc": sklearn.accuracy_score(labels, predictions),
        "worst_class_acc": sklearn.recall_score(labels, predictions, average=None).min(),
        "auroc": sklearn.roc_auc_score(labels, scores, multi_class="ovr"),
        "mcc": sklearn.matthews_corrcoef(labels, predictions),
        "macro_f1": sklearn.f1_score(labels, predictions, average="macro"),
        "loss": sklearn.log_loss(labels, probabilities),
        "group_acc.a": sklearn.accuracy_score(labels[:3], predictions[:3]),
        "group_loss.a": sklearn.log_loss(labels[:3], probabilities[:3], labels=range(classes)),
        "group_size.a": 3,
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected)


@given(st.integers(0, 2**32 - 1), st.integers(4, 300), st.integers(0, 3))
def test_recall_at_a_rate_is_the_best_point_of_the_roc_curve(seed, size, decimals):
    rng, labels = np.random.default_rng(seed), np.arange(size) % 2
    scores = (rng.normal(size=size) + labels).round(decimals)
    found = metrics_of(np.stack([0 * scores, scores], 1), labels, {"a": labels >= 0}, {})
    rates, recalls, _ = sklearn.roc_curve(labels, scores, drop_intermediate=False)
    for percent in (1, 5, 10):
        expected = recalls[rates <= percent / 100].max()
        assert found[f"recall_at_{percent}pct_fpr"] == pytest.approx(expected)


def test_recall_at_a_rate_needs_two_classes():
    labels = np.arange(3)
    assert metrics_of(np.eye(3), labels, {"a": labels >= 0}, {})["recall_at_5pct_fpr"] is None
