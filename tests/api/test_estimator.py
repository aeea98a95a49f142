import numpy as np
import pandas as pd
import pytest
from sklearn.utils.estimator_checks import check_estimator

import manual
from shortcut_features import shortcut_features, worst_group
from shortcutbench import RobustClassifier

X, Y, CONTEXTS = (own.numpy() for own in shortcut_features())
NEW, *TRUTH = (own.numpy() for own in shortcut_features(4000, agreement=0.5, seed=1))


def test_it_passes_scikit_learns_checks():
    check_estimator(RobustClassifier(), on_skip=None)


@pytest.mark.parametrize(
    "attributes",
    [None, CONTEXTS, pd.Series(CONTEXTS, index=range(1500, 0, -1)).where(np.arange(1500) < 500)],
    ids=["none", "all", "some"],
)
def test_it_drops_the_shortcut_that_balanced_classes_keep(attributes):
    plain = RobustClassifier(groups="classes").fit(X, Y)
    robust = RobustClassifier().fit(X, Y, attributes)
    assert worst_group(plain.predict(NEW), *TRUTH) < 0.75
    assert worst_group(robust.predict(NEW), *TRUTH) > 0.86


def test_without_a_context_it_says_so_and_balances_the_classes():
    features, labels, _ = shortcut_features(400, context=0)
    model = RobustClassifier().fit(features.numpy(), labels.numpy())
    assert "no clear factor" in model.fallback_
    assert model.group_names_ == ["0_all", "1_all"]


def test_columns_in_any_units_give_the_same_answers():
    units = np.geomspace(1e-3, 1e5, X.shape[1])
    usual = RobustClassifier(standardize=True).fit(X, Y, CONTEXTS).predict_proba(NEW)
    other = RobustClassifier().fit((X + 50) * units, Y, CONTEXTS).predict_proba((NEW + 50) * units)
    assert other == pytest.approx(usual, abs=0.01)


def test_a_frame_may_hold_categories_and_missing_cells():
    def frame(features, contexts):
        size = pd.Series(1000 * (features[:, 1] - features[:, 0])).mask(features[:, -1] > 2)
        return pd.DataFrame({"size": size, "site": np.array(["north", "south"])[contexts]})

    train, new, names = frame(X, CONTEXTS), frame(NEW, TRUTH[1]), np.array(["ill", "well"])
    model = RobustClassifier().fit(train, names[Y], attributes=train[["site"]])
    assert model.group_names_ == ["ill_north", "ill_south", "well_north", "well_south"]
    assert worst_group(model.predict(new) == "well", *TRUTH) > 0.85
    with pytest.raises(ValueError, match="feature names should match"):
        model.predict(new[["site", "size"]])


def test_the_manuals_example_holds():
    exec(*manual.blocks("solved-heads.md", "python"), {})


def test_a_group_without_rows_is_named():
    with pytest.warns(UserWarning, match="1_0 has 0"):
        RobustClassifier(penalty=1).fit(X, Y, CONTEXTS | Y)


@pytest.mark.parametrize(
    ("settings", "labels", "attributes", "message"),
    [
        ({}, 0 * Y, None, "y has one class"),
        ({}, Y, X[:, 0], "Cut numbers into ranges"),
        ({}, Y, CONTEXTS[:9], "inconsistent numbers"),
        ({}, Y, [None] * len(Y), "fewer than two known values"),
        ({"balance": -1}, Y, None, "balance is -1. Give a number from 0 to 2"),
        ({"groups": "xrm"}, Y, None, "groups is 'xrm'"),
    ],
)
def test_bad_input_is_named(settings, labels, attributes, message):
    with pytest.raises(ValueError, match=message):
        RobustClassifier(**settings).fit(X, labels, attributes)


def test_one_column_in_a_small_unit_is_not_drowned():
    random = np.random.default_rng(0)
    labels = random.integers(2, size=600)
    features = np.c_[labels + random.normal(0, 0.3, 600), random.normal(5e4, 2e4, (600, 12))]
    assert RobustClassifier(groups="classes").fit(features, labels).score(features, labels) > 0.9
