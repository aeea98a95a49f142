from pathlib import Path

import pytest

from shortcut_table import shortcut_table, write_table_sweep
from shortcutbench import load, open_results, read_trials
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


def with_further_validation():
    """In ood_val the cue says the opposite, so it prefers other steps than val does."""
    table = shortcut_table(1200)
    further = (table.split == "test") & (table.index < 600)
    table.loc[further, "split"] = "ood_val"
    table.loc[further, "cue"] = 1 - table.label
    return table


@pytest.mark.parametrize("seeds", [[0], [*range(6)]])
def test_a_rule_on_another_validation_split_takes_no_step(sweep, bench, monkeypatch, seeds):
    file = write_table_sweep(with_further_validation(), seeds=seeds, select="loss")
    sweep(file, "--out", "afresh", select="ood_val.loss")
    sweep(file)
    by_val = read_trials("runs/table").selected_step
    monkeypatch.setattr(Loop, "_take_step", None)
    monkeypatch.setattr("shortcutbench.train.packs.pack.Pack.take_step", None)
    done = sweep(file, select="ood_val.loss")
    assert "the step with the best ood_val loss" in done.out
    results = open_results("runs/table")
    trials = results.trials()
    assert trials.selected_step.equals(read_trials("afresh").selected_step)
    assert not trials.selected_step.equals(by_val)
    for key, step in zip(trials.key, trials.selected_step, strict=True):
        history = results.history(key)
        assert step == history.step[history["ood_val.loss"].idxmin()]
        assert history.filter(like="test.").empty
    assert results.choose().key == trials.key[trials["ood_val.loss"].idxmin()]
    assert bench("pick", "runs/table").code == 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"select": "test.acc"}, "unknown selection rule 'test.acc'"),
        ({"select": "id_val.acc"}, "the data has no split id_val"),
        ({"select": "ood_val.worst_group_acc", "groups": "xrm"}, "would read true attributes"),
    ],
)
def test_a_rule_reads_no_test_split_and_no_hidden_attribute(sweep, settings, message):
    done = sweep(write_table_sweep(with_further_validation(), **settings))
    assert (done.code, message in done.err) == (2, True), done.err


def test_a_model_chosen_for_its_recall_on_another_split_is_cut_there(sweep, bench):
    metric = "recall_at_5pct_fpr"
    sweep(write_table_sweep(with_further_validation(), select=f"ood_val.{metric}"))
    done = bench("export", "runs/table")
    assert done.code == 0, done.err
    (variant,) = load("runs/table/bundle")._bundle.variants
    assert 0.03 < variant.threshold.rates["ood_val.fpr"][0] < 0.051
