from pathlib import Path

import pytest

from shortcut_table import write_table_sweep
from shortcutbench import read_trials
from shortcutbench.train import evaluator
from shortcutbench.train.loop import Loop

MLP = {"backbone": {"name": "mlp", "widths": [8]}, "tuning": "full"}
RULES = ["loss", "worst_group_acc"]


def scores(folder):
    return read_trials(folder).filter(regex=r"(val|test)\.|selected_step|^steps|events")


@pytest.mark.parametrize("more", [{"method": "jtt", "model": MLP}, {"seeds": [*range(6)]}])
def test_a_new_rule_takes_no_step_and_gives_what_training_would(sweep, monkeypatch, more):
    file = write_table_sweep(train={"lr": 0.3}, **more)
    sweep(file, "--out", "afresh", select=RULES)
    sweep(file)
    seconds = [*read_trials("runs/table").seconds]
    monkeypatch.setattr(Loop, "_take_step", None)
    monkeypatch.setattr("shortcutbench.train.packs.pack.Pack.take_step", None)
    done = sweep(file, select=RULES)
    assert (done.code, "take no training step" in done.err) == (0, True)
    assert scores("runs/table").to_numpy(float) == pytest.approx(
        scores("afresh").to_numpy(float), abs=1e-5, nan_ok=True
    )
    assert [*read_trials("runs/table").seconds] == seconds


def test_damaged_weights_cost_only_a_training_run(sweep):
    file = write_table_sweep()
    sweep(file, "--out", "afresh", select=RULES)
    sweep(file)
    next(Path("runs/table").rglob("evaluated/step-20.*")).write_bytes(b"torn")
    assert sweep(file, select=RULES).code == 0
    assert scores("runs/table").equals(scores("afresh"))


@pytest.mark.parametrize(("limit", "files"), [(96, 4), (95, 0)])
def test_the_weights_of_all_evaluations_stay_within_their_limit(sweep, monkeypatch, limit, files):
    monkeypatch.setattr(evaluator, "MAX_EVALUATED_BYTES", limit)
    sweep(write_table_sweep())
    assert len([*Path("runs/table").rglob("evaluated/*")]) == files
