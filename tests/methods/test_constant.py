import numpy as np
import pandas as pd
import pytest

from shortcutbench import export_model, load, run_sweep


def test_it_answers_the_commonest_training_class_with_the_training_shares():
    labels = np.repeat(list("abcabcabc"), [10, 25, 15, 9, 2, 2, 9, 2, 2])
    frame = pd.DataFrame(
        {"label": labels, "split": np.repeat(["train", "val", "test"], [50, 13, 13])}
    )
    features = np.random.default_rng(0).normal(size=(76, 3)).astype("float32")
    dataset = {"name": "table", "path": frame, "embedding": features}
    sweep = {"dataset": dataset, "model": {"backbone": "identity"}, "method": "constant"}
    run_sweep(sweep, inline=True)
    model = load(export_model("runs/sweep", "model").folder)
    assert model.probabilities(features) == pytest.approx(np.tile([0.2, 0.5, 0.3], (76, 1)))
