import shutil
from pathlib import Path

from shortcut_table import write_table_sweep
from shortcutbench import read_trials
from shortcutbench.records.formats import SweepSource
from shortcutbench.records.rerun import write_rerun

PLUGIN = """
from shortcutbench import Method

class Mine(Method):
    name = "mine"
    note: str = "no"
"""
RUNS = [
    {"method": "mine", "train": {"lr": {"loguniform": [0.001, 0.1]}}},
    {"method": {"name": "cpt", "c": {"grid": [[1, 1, 1, 1], [2, 1, 1, 2]]}}},
]


def test_a_copy_runs_again_under_the_same_keys_in_another_place(sweep, bench, monkeypatch):
    Path("mine.py").write_text(PLUGIN)
    file = write_table_sweep(runs=RUNS, plugins=["mine.py"], search={"draws": 3})
    assert (
        sweep(
            file, method__note="yes", train__steps=10, search__draws=2, train__eval_every=None
        ).code
        == 0
    )
    Path("mine.py").write_text("raise SystemExit")
    assert bench("archive", "runs/table").code == 0
    assert str(Path.cwd()) not in Path("results/table/sweep.yaml").read_text()

    shutil.copytree("results", "clone/results")
    shutil.move("table.csv", "clone")
    monkeypatch.chdir("clone")
    done = sweep("results/table/sweep.yaml")
    assert done.code == 0, done.err
    again, copied = (
        read_trials(folder)[["key", "test.loss"]] for folder in ("runs/table", "results/table")
    )
    assert (len(again), again.equals(copied)) == (4, True)


def test_a_path_outside_the_project_is_cut_down_to_its_name(sweep, bench, monkeypatch):
    sweep(write_table_sweep())
    Path("paper").mkdir()
    monkeypatch.chdir("paper")
    bench("archive", "../runs/table")
    text = Path("results/table/sweep.yaml").read_text()
    assert "path: table.csv" in text
    assert "correct their paths: 'table.csv'" in text


def test_only_the_copys_own_sweep_file_is_replaced(sweep, bench):
    file, copied = write_table_sweep(), Path("results/table/sweep.yaml")
    for steps in (10, 20):
        sweep(file, train__steps=steps)
        bench("archive", "runs/table", "--replace")
    assert "{steps: 20}" in copied.read_text()
    copied.write_text("# Mine\n")
    bench("archive", "runs/table", "--replace")
    assert copied.read_text() == "# Mine\n"


def test_two_outside_files_of_one_name_stay_two(tmp_path):
    paths = [str(tmp_path.parent / site / "table.csv") for site in "ab"]
    source = SweepSource(settings={"grid": paths}, paths=paths, plugins={})
    write_rerun(source, Path(), Path.cwd())
    assert "grid: [table.csv, 1/table.csv]" in Path("sweep.yaml").read_text()


def test_a_folder_with_the_name_of_a_registered_backbone_is_no_path(sweep, bench):
    Path("mlp").mkdir()
    sweep(write_table_sweep(model={"backbone": "mlp", "tuning": "full"}))
    bench("archive", "runs/table")
    assert "backbone: mlp" in Path("results/table/sweep.yaml").read_text()
