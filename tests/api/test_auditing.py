"""`audit_model`, and the fixes for a model that a sweep cannot train."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from audits import biased_loans, gaussians
from shortcutbench import InputError, audit_model

FEATURES = ["income", "region"]


def fitted(rows, weights=None):
    columns = make_column_transformer((OneHotEncoder(), ["region"]), remainder="passthrough")
    model = make_pipeline(columns, LogisticRegression())
    return model.fit(rows[FEATURES], rows.repaid, logisticregression__sample_weight=weights)


def test_a_pipeline_is_audited_and_its_weights_fix_it():
    train, new = biased_loans(2000, 0.95), biased_loans(1000, 0.7, seed=1)
    frame = pd.concat([train.assign(split="train"), new.assign(split="test")])
    audit = audit_model((model := fitted(train)).predict_proba, frame, label="repaid")
    assert (audit.size, audit.left_out) == (1000, 2000)
    assert audit.examples.prediction.tolist() == model.predict(new).tolist()
    assert {own["rule"] for own in audit.slices} == {"region = north", "region = south"}
    assert not [*Path().iterdir()]

    weights = audit.weights[:2000]
    assert weights.groupby("group").weight.sum().tolist() == pytest.approx([500] * 4, rel=1e-4)
    fresh = biased_loans(2000, 0.5, seed=2)
    before, after = (
        (own.predict(fresh) == fresh.repaid).groupby([fresh.repaid, fresh.region]).mean().min()
        for own in (model, fitted(train, weights.weight))
    )
    assert before < 0.3 < 0.65 < after


def test_a_threshold_is_offered_only_if_it_clearly_helps():
    frame = gaussians(2000)

    def biased(rows):
        return np.c_[expit(4 - 2.56 * rows.x0), expit(2.56 * rows.x0 - 4)]

    audit = audit_model(biased, frame, out="audit")
    saved = json.loads(Path("audit/thresholds.json").read_bytes())
    assert (audit.conclusion, saved["class"]) == ("failing_class", "1")
    assert expit(-4.6) < saved["threshold"] < expit(-3.4)

    loans = biased_loans(1000, 0.8)
    north = np.where(loans.region == "north", 0.9, 0.1)
    audit = audit_model(lambda _: np.c_[1 - north, north], loans, label="repaid", out="audit")
    assert (audit.conclusion, audit.thresholds) == ("shortcut", None)
    assert not Path("audit/thresholds.json").exists()


def test_texts_and_pairs_arrive_as_lists():
    frame, given = pd.DataFrame({"a": ["x", "y"], "b": ["z", "w"], "label": [True, False]}), []
    for text in ("a", ["a", "b"]):
        audit = audit_model(lambda own: given.append(own) or [True, True], frame, text=text)
        assert audit.acc == 0.5
    assert given == [["x", "y"], [["x", "z"], ["y", "w"]]]


@pytest.mark.parametrize(
    ("predict", "options", "message"),
    [
        ("model.pkl", {}, "No file is loaded"),
        (lambda rows: [0], {}, r"shape \(1,\) for 40 rows"),
        (lambda rows: np.ones((40, 3)) / 3, {}, "Name each column's class"),
        (lambda rows: np.ones((40, 2)), {}, "add up to 2"),
        (lambda rows: expit(rows.x0), {}, "Give the predicted classes"),
        (lambda rows: ["cat"] * 40, {}, "Write the classes alike"),
        (None, {"label": "lable"}, "Did you mean 'label'"),
        (None, {"features": "x0", "text": "x1"}, "give one of"),
    ],
)
def test_bad_input_is_refused(predict, options, message):
    with pytest.raises(InputError, match=message):
        audit_model(predict, gaussians(40), **options)


def test_one_marker_of_missing_cells_is_not_read_letter_by_letter():
    frame = biased_loans(600, 0.7).assign(branch=["n", "u", "unknown"] * 200)
    options = {"label": "repaid", "features": FEATURES, "attributes": "branch"}
    one, listed = (
        audit_model(fitted(frame).predict_proba, frame, missing=missing, **options).attributes
        for missing in ("unknown", ["unknown"])
    )
    assert one == listed
