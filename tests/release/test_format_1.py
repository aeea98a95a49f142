"""What commit 7b5c143 stored, and the plugins written against it, go on working with their keys.

That commit made the files in format_1/, so never make them again. Its trials.json holds what
`bench trials` gave for each sweep there, and for `stopped` when it was not interrupted.
"""

import csv
import io
import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import shortcutbench
import shortcutbench_methods
from commands import snapshot_of

STORED = Path(__file__).parent / "format_1"


@pytest.fixture(autouse=True)
def _copy(tmp_path, sweep):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)


def test_the_plugins_use_every_public_name_of_that_release():
    elsewhere = {"load", "read_trials", "run_sweep"}
    imported = Path("plugins.py").read_text().partition("import (")[2].partition(")")[0]
    names = {*imported.replace(",", " ").split(), *elsewhere}
    assert len(names) == 29
    assert all(getattr(shortcutbench, name) for name in names)
    assert {"CurriculumSampler", "cpt_weights"} <= {*dir(shortcutbench_methods)}


def upgrade_plugins():
    """The changelog's step for a method that assigns `trainer.epochs`."""
    text = Path("plugins.py").read_text()
    text = text.replace("        if trainer.epochs:\n            trainer.epochs += 1\n", "")
    hook = "    def count_epochs(self, trainer, budget):\n        return budget + 1\n\n"
    last = "    def plan(self, trainer: Trainer, epoch):\n        return trainer.rng("
    Path("plugins.py").write_text(text.replace(last, hook + last))


def trained_again():
    store = f"sqlite:///{Path('runs/mlflow.db').resolve()}"
    return shortcutbench.run_sweep("hooks.yaml", out="again", inline=True, tracking_uri=store)


def test_the_plugins_keep_the_contract(bench):
    upgrade_plugins()
    done = bench("check", "plugins.py", "--set", "root=.")
    assert done.code == 0, done.out


def test_the_plugins_train_to_the_same_numbers():
    upgrade_plugins()
    trials = trained_again()
    assert trials.equals(shortcutbench.read_trials("again"))
    stored = pd.DataFrame(json.loads(Path("trials.json").read_bytes())["hooks"])
    numbers = stored.filter(regex=r"(val|test)\.|step|events|measures").astype(float)
    assert trials[numbers.columns].to_numpy(float) == pytest.approx(
        numbers.to_numpy(), abs=1e-4, nan_ok=True
    )


@pytest.mark.parametrize("folder", ["runs/hooks", "results/hooks", "converted/hooks"])
def test_full_and_compact_records_give_the_same_numbers(bench, check_trials, folder):
    assert bench("archive", "results/hooks", "--to", "converted").code == 0
    before = snapshot_of(Path(folder))
    check_trials(folder, "hooks")
    columns = "val.worst_group_acc,val.train_weighted_acc,val.mcc"
    done = bench("table", folder, "--intervals", "--format", "csv", "--columns", columns)
    texts = (done.out, Path("intervals.csv").read_text())
    tables = (sorted(csv.DictReader(io.StringIO(t)), key=lambda r: r["Method"][:3]) for t in texts)
    for found, recorded in zip(*tables, strict=True):
        numbers = {k: float(v) for k, v in recorded.items() if k.startswith("Val ") and v}
        # That release's intervals were too narrow for so few examples.
        scores = {k: v for k, v in numbers.items() if not k.endswith((" low", " high"))}
        assert {key: float(found[key]) for key in scores} == pytest.approx(scores, abs=1e-4)
        for key in numbers.keys() - scores.keys():
            wider = float(found[key]) - numbers[key]
            assert wider <= 0 if key.endswith(" low") else wider >= 0
    assert snapshot_of(Path(folder)) == before


@pytest.mark.parametrize("name", ["hooks", "search"])
def test_a_finished_sweep_trains_nothing_again(check_nothing_trains, name):
    check_nothing_trains(name)


def test_a_checkpoint_resumes_to_the_same_end(sweep, check_trials):
    assert sweep("stopped.yaml").code == 0
    (trial,) = check_trials("runs/stopped", "stopped")
    assert trial["resumed_from_step"] == 5


def test_a_record_is_exported(bench):
    done = bench("export", "runs/hooks", "--rows", "everything", "--plugin", "plugins.py")
    assert done.code == 0, done.err
    model = shortcutbench.load("runs/hooks/bundle", plugins="plugins.py")
    assert model.predict(["img/36.png"])[0] in ("dark", "light")
