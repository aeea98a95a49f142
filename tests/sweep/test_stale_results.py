"""A trial's key holds all that decides its numbers, and nothing else."""

import json
import sys
from pathlib import Path

import pytest

from commands import plan
from product_reviews import review_sweep

OUT = Path("runs/tiny")
SCALED = """\
from pathlib import Path

from shortcutbench import Method


class Scaled(Method):
    name = "scaled"

    weights: Path

    def setup(self, trainer):
        trainer.events["scale"] = int(self.weights.read_text())
        if self.weights.name == "overwritten.txt":
            self.weights.write_text("9")
"""
AUXILIARY = "auxiliary: {backbone: BERT, tuning: head, train: {steps: 8}}"


def scales():
    results = (json.loads(path.read_text()) for path in OUT.rglob("result.json"))
    return sorted(result["events"]["scale"] for result in results)


@pytest.fixture
def scaled(sweep_file):
    Path("scaled.py").write_text(SCALED)

    def write(**files):
        for name, text in files.items():
            Path(f"{name}.txt").write_text(text)
        grid = [f"{name}.txt" for name in files]
        method = f"{{name: scaled, weights: {{grid: {grid}}}}}"
        return sweep_file(f"plugins: [scaled.py]\nmethod: {method}")

    return write


def test_a_plugins_file_is_in_the_key_by_its_content(sweep, scaled):
    assert sweep(scaled(a="1", b="2")).code == 0
    assert scales() == [1, 2]
    assert "0 of 2 trials to run" in sweep(scaled(moved="1", b="2")).err
    edited = sweep(scaled(a="1", b="3")).err
    assert "1 of 2 trials to run" in edited
    assert "the content of method.weights has changed" in edited
    assert scales() == [1, 2, 3]


def test_a_file_that_changes_during_a_trial_fails_it(sweep, scaled):
    done = sweep(scaled(overwritten="1"))
    assert done.code == 1
    assert "scaled's weights changed while the sweep ran" in done.err


@pytest.mark.parametrize(
    "statement", ["import beside", "def later():\n    from beside import x", "import parts.loss"]
)
def test_a_local_import_is_refused_even_where_python_would_find_it(
    bench, scaled, tmp_path, monkeypatch, statement
):
    monkeypatch.syspath_prepend(tmp_path)  # As `python -m` and notebooks do.
    Path("parts").mkdir()
    for name in ("beside.py", "parts/loss.py"):
        Path(name).write_text("x = 1\n")
    Path("scaled.py").write_text(f"{statement}\n{SCALED}")
    refusal = bench("sweep", scaled(a="1"), "--dry-run").refusal()
    assert "cannot import the files beside it" in refusal
    assert "beside" not in sys.modules


def test_a_folder_named_like_an_installed_package_is_no_local_import(bench, scaled):
    Path("torch").mkdir()
    Path("torch/notes.py").touch()
    Path("scaled.py").write_text(f"import torch\n{SCALED}")
    assert bench("sweep", scaled(a="1"), "--dry-run").code == 0


@pytest.mark.parametrize(("tuning", "differs"), [("lora", True), ("head", False)])
def test_switching_off_the_fast_paths_changes_the_key_where_dropout_differs(
    text_trial, monkeypatch, tuning, differs
):
    fast = text_trial(tuning=tuning, backbone="hf_bert_dropout").key
    monkeypatch.setenv("BENCH_PLAIN", "1")
    assert (text_trial(tuning=tuning, backbone="hf_bert_dropout").key != fast) == differs


def test_seeds_from_other_versions_or_devices_get_a_note(sweep, sweep_file, bench):
    assert "different" not in sweep(sweep_file("method: cpt\nseeds: [0, 1]")).out
    path = min(OUT.rglob("provenance.json"))
    provenance = json.loads(path.read_text())
    assert provenance["fast_paths"] is True
    assert provenance["gradient_strategy"]
    assert {"peft", "tokenizers"} <= provenance["versions"].keys()
    provenance["versions"]["torch"], provenance["device"] = "1.0", "NVIDIA A100"
    path.write_text(json.dumps(provenance))
    note = bench("table", OUT).out.partition("its seeds ran with different")[2]
    assert all(part in note for part in ("torch (", "1.0", "device (", "NVIDIA A100"))


@pytest.mark.parametrize(
    ("run", "path"),
    [
        ("method: erm, dataset: {split_seed: {grid: [0, 1]}}", "dataset.split_seed"),
        ("method: upweight, dataset: {val_share: {grid: [0.1, 0.4]}}", "dataset.val_share"),
        ("method: dfr, train: {lr: {grid: [1e-3, 1e-1]}}", "train.lr"),
        (
            f"method: {{name: curriculum, {AUXILIARY}, rounds: {{grid: [2, 20]}}}}, "
            "train: {epochs: 2}",
            "method.rounds",
        ),
        (
            f"method: {{name: curriculum, {AUXILIARY}, match_budget: {{grid: [false, true]}}}}",
            "method.match_budget",
        ),
        (
            f"method: {{name: curriculum, {AUXILIARY}, variant: no_scheduler_no_sampling, "
            "alpha: {grid: [0.1, 0.9]}}",
            "method.alpha",
        ),
        (
            "method: {name: jtt, first_stage_train: {steps: 2}, "
            "first_stage_budget: {grid: [0.1, 0.9]}}",
            "method.first_stage_budget",
        ),
        (
            "method: {name: jtt, first_stage_train: {momentum: {grid: [0.1, 0.5]}}}",
            "method.first_stage_train.momentum",
        ),
    ],
)
def test_values_that_would_give_the_same_model_are_refused(bench, sweep_file, backbones, run, path):
    runs = f"runs: [{{{run.replace('BERT', str(backbones / 'hf_bert'))}}}]"
    refusal = bench("sweep", sweep_file(review_sweep(backbones, runs)), "--dry-run").refusal()
    assert f"line 1: {path}: no run uses it" in refusal


def test_a_setting_that_affects_only_some_runs_trains_the_others_once(sweep_file, backbones):
    text = review_sweep(backbones, "method: {grid: [erm, dfr]}", lr={"grid": [0.01, 0.1]})
    methods = [trial.method.name for trial in plan(sweep_file(text)).trials.values()]
    assert sorted(methods) == ["dfr", "erm", "erm"]
