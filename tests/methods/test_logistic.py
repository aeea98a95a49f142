import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from shortcut_features import shortcut_features
from shortcutbench import InputError, export_model, load, run_sweep


@pytest.fixture
def swept(tmp_path, monkeypatch):
    """Run a sweep without a recipe. The shortcut holds in train and val, and not in test."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("BENCH_DATA", str(tmp_path / "data"))

    def run(context=5.0, **sweep):
        parts = shortcut_features(context=context), shortcut_features(agreement=0.5, seed=1)
        features, labels, contexts = (np.concatenate(own) for own in zip(*parts, strict=True))
        split = np.repeat(["train", "val", "test"], [1200, 300, 1500])
        frame = pd.DataFrame({"label": labels, "attribute": contexts, "split": split})
        dataset = {"name": "table", "path": frame, "embedding": features, "attribute": "attribute"}
        sweep |= {"dataset": dataset, "model": {"backbone": "identity"}}
        return run_sweep(sweep, inline=True), features[:1200], frame[:1200]

    return run


def test_each_variant_is_the_minimum_for_its_weights_and_a_bundle_holds_them_all(swept):
    method = {"name": "logistic", "balance": [0, 1], "c": [1, 1, 3, 1], "penalty": 0.05}
    _, features, train = swept(method=method)
    model, groups = (
        load(export_model("runs/sweep", "model").folder),
        2 * train.label + train.attribute,
    )
    for balance, weights in enumerate(
        [None, (np.array([1, 1, 3, 1]) / np.bincount(groups))[groups]]
    ):
        total = len(train) if weights is None else weights.sum()
        theirs = LogisticRegression(C=1 / (0.05 * total), tol=1e-8).fit(
            features, train.label, weights
        )
        ours = model.probabilities(features, variant=balance)
        assert ours == pytest.approx(theirs.predict_proba(features), abs=0.01)
    with pytest.raises(InputError, match="Give one of 0, 1"):
        model.predict(features, variant=0.5)


def test_inferred_contexts_drop_the_shortcut_that_balanced_classes_keep(swept):
    runs = [{"method": {"name": "logistic", "weights": "classes"}}, {"groups": "context"}]
    trials, *_ = swept(method="logistic", runs=runs)
    plain, inferred = trials["test.worst_group_acc"]
    assert plain < 0.75
    assert inferred > 0.85
    assert trials["measures.group_recall"].iloc[1] > 0.98


def test_without_a_context_the_trial_says_so_once(swept):
    trials, *_ = swept(context=0, method="logistic", groups="context")
    (warnings,) = trials.warnings
    assert "context fell back to the classes" in str(warnings)
    assert "put no" not in str(warnings)
