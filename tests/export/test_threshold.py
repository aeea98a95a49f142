import csv
import io
import json
from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit

import shortcutbench
from commands import plan
from exports import card_logits, exported
from shortcutbench import InputError
from shortcutbench.records.predictions import read_predictions
from vector_tables import loans, vector_sweep


@pytest.fixture
def table(sweep_file, record):
    """Its income hardly tells who repays, so that a threshold moves many answers."""
    frame = loans(800).assign(income=lambda own: own.income + own.age / 5).drop(columns="age")
    frame.to_csv("loans.csv", index=False)
    text = vector_sweep(more="select: recall_at_10pct_fpr", features=["income"], split="part")
    record(*plan(sweep_file(text)).trials.values())
    return frame


def rate(frame, answers, split, label):
    return (np.array(answers)[(frame.part == split) & (frame.repaid == label)] == "yes").mean()


def test_a_bundle_predicts_at_its_threshold_and_keeps_its_probabilities(table, bench):
    assert bench("export", "out", "--select=last", "--out=model", "--threshold=recall=.9").code == 0
    rows = [*csv.DictReader(io.StringIO(bench("predict", "model", "loans.csv").out))]
    answers, model = [row["prediction"] for row in rows], shortcutbench.load("model")
    assert answers == model.predict(table)
    assert 0.9 <= rate(table, answers, "val", "yes") < 0.92

    plain = shortcutbench.load(exported("bundle", threshold="none"))
    probabilities = plain.probabilities(table)[:, 1]
    assert [float(row["probability.yes"]) for row in rows] == pytest.approx(probabilities, abs=1e-5)
    assert answers != plain.predict(table)

    (variant,) = model._bundle.variants
    assert answers == np.where(probabilities > variant.threshold.probability, "yes", "no").tolist()
    right = (table.repaid == answers)[table.part == "test"]
    assert variant.metrics["test.acc"] == pytest.approx(right.mean())
    text = Path("model/README.md").read_text(encoding="utf-8")
    assert (
        f"yes above a probability of {variant.threshold.probability:.3g}, chosen on validation"
        in text
    )
    assert f"{rate(table, answers, 'test', 'no'):.1%} (" in text


def test_a_model_chosen_for_its_recall_at_a_rate_is_set_to_that_rate(table):
    folder = shortcutbench.export_model("out", format="onnx").folder
    answers = np.array(["no", "yes"])[card_logits(folder, table).argmax(1)]
    assert 0.08 < rate(table, answers, "val", "no") <= 0.1


def test_either_class_can_be_the_positive_one(table):
    answers = shortcutbench.load(exported("bundle", threshold="fpr=1%", positive="no")).predict(
        table
    )
    assert rate(table, answers, "val", "yes") >= 0.99
    assert "rate rests on" in Path("out/bundle/README.md").read_text(encoding="utf-8")
    with pytest.raises(InputError, match="'maybe' is no class"):
        exported("bundle", "other", threshold=0.5, positive="maybe")


@pytest.mark.parametrize(
    ("format_", "backbone"), [("timm", "timm_vit"), ("peft", "hf_vit"), ("transformers", "hf_vit")]
)
def test_other_libraries_hold_the_threshold_in_the_heads_bias(trial, record, format_, backbone):
    (trained,) = record(planned := trial("erm", "lora", backbone, train__eval_every=None))
    folder = exported(format_, threshold=expit(2))
    threshold = json.loads((folder / "export.json").read_bytes())["threshold"]
    assert threshold["offset"] == pytest.approx(-2)
    recorded = read_predictions(trained, trained.result().steps, "test").logits[:3]
    images = [*map(planned.dataset.load().splits["test"].inputs.open, range(3))]
    np.testing.assert_allclose(card_logits(folder, images), recorded - [0, 2], atol=1e-3)
