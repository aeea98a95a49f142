import numpy as np
import pytest
import torch

from shortcut_features import in_many_places, shortcut_features
from shortcutbench import infer_contexts
from shortcutbench.linear.contexts.blurred import blurred_contexts
from shortcutbench.linear.contexts.sample import Sample


def inferred(features, labels, **options):
    return infer_contexts(features, labels, np.random.default_rng(0), **options)


@pytest.mark.parametrize("classes", [2, 4, 10])
def test_the_planted_context_is_found_in_train_and_in_new_rows(classes):
    train, new = (shortcut_features(1500, classes, signal=3, context=6, seed=n) for n in (0, 1))
    found = inferred(*train[:2], others=[new[:2]])
    hard = torch.cat([labels != contexts for _, labels, contexts in (train, new)])
    assert (found.hard != hard).sum() < 0.05 * hard.sum()


def test_further_rows_shape_nothing():
    features, labels, _ = shortcut_features(context=3)
    alone = inferred(features, labels).hard
    beside = inferred(features, labels, others=[(features * 9, 2 - labels)]).hard
    assert alone.any()
    assert alone.equal(beside[: len(alone)])


def test_a_column_may_be_the_context_itself():
    features, labels, contexts = shortcut_features()
    columns = torch.stack([features[:, 0] / 4, contexts, 1 - contexts], dim=1)
    assert inferred(columns, labels).hard.equal(labels != contexts)


def test_two_kinds_of_one_class_are_no_contexts():
    features, labels, contexts = shortcut_features(3000, agreement=0.97)
    features[:, -1] += 5 * labels * (torch.arange(3000) % 2)
    assert (inferred(features, labels).hard != (labels != contexts)).sum() < 10


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("data", [{"context": 0}, {"agreement": 0.5}, {"count": 6}])
def test_without_a_factor_that_goes_with_the_classes_nothing_is_hard(data, seed):
    found = inferred(*shortcut_features(**data, seed=seed)[:2])
    assert found.fallback
    assert not found.hard.any()


@pytest.mark.parametrize("classes", [2, 4])
def test_mislabelled_examples_are_not_taken_for_a_minority(classes):
    found = inferred(*shortcut_features(classes=classes, signal=0)[:2])
    assert "labels are noisy" in found.fallback
    assert not found.hard.any()


def test_constant_features_fall_back():
    assert inferred(torch.ones(50, 3), torch.arange(50) % 2).fallback


def test_a_factor_that_only_one_rank_finds_is_not_trusted():
    features, labels, _ = shortcut_features()
    louder = torch.tensor(np.random.default_rng(1).normal(0, 5, (len(labels), 18))).float()
    features = torch.cat([features, louder], dim=1)
    assert inferred(features, labels).fallback
    assert not inferred(features, labels, ranks=[32]).fallback


def test_a_context_of_many_kinds_is_found():
    features, labels, contexts = in_many_places()
    hard = labels != contexts
    assert (inferred(features, labels).hard != hard).sum() < 0.03 * hard.sum()


@pytest.mark.parametrize("data", [{"agreement": 0.65}, {"shared": False}, {"noise": 10}])
def test_many_contexts_must_lean_clearly_and_agree_beyond_the_columns_that_chose_them(data):
    features, labels, _ = in_many_places(**data)
    sample = Sample.of(features, labels, 2, (8, 16, 32))
    assert blurred_contexts(sample, np.random.default_rng(0)) is None


@pytest.mark.parametrize(("agreement", "is_found"), [(0.72, False), (0.85, True)])
def test_a_column_that_goes_only_loosely_with_the_classes_is_left_alone(agreement, is_found):
    features, labels, _ = shortcut_features(3000, agreement=agreement)
    assert bool(inferred(features, labels).hard.any()) == is_found
