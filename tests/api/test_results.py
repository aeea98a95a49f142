from pathlib import Path

import numpy as np
import pytest

from shortcut_table import write_table_sweep
from shortcutbench import InputError, open_results, read_trials
from shortcutbench.analysis.rows import read_rows
from shortcutbench.records.folder import SweepFolder
from shortcutbench.report.build import layout_of
from shortcutbench.report.figures.figure_group import figure_groups_of

STORED = sorted(path.parent for path in Path(__file__).parents[2].glob("results/*/sweep.json"))


@pytest.mark.slow
@pytest.mark.parametrize("folder", STORED, ids=lambda folder: folder.name)
def test_pick_and_choose_take_a_seed_of_the_row_that_the_report_names(bench, folder):
    sweeps = [SweepFolder.open(folder)]
    layout = layout_of(sweeps, {"rows": [], "select": None}, "page")
    rankings = [
        ranking
        for group in figure_groups_of(read_rows(sweeps), layout)
        for rows in group.tasks
        for ranking in group.rankings(rows)
    ]
    for ranking in rankings:
        keys = [t.info.key for s in ranking for seeds in s.row.configurations for t in seeds]
        trials = keys * (len(rankings) > 1)
        choice = open_results(folder).choose(trial=trials)
        row = ranking[0].row
        (named,) = (t for t in row.chosen if t.info.seed == row.best_seed)
        assert (choice.key, choice.step) == (named.info.key, row.selections[row.best_seed].step)
    options = [f"--trial={key}" for key in trials]
    assert bench("pick", folder, "--json", *options).json() == choice.json()


def test_it_gives_what_the_commands_print_and_what_the_records_hold(sweep, bench):
    rates = {"lr": {"choice": [1e-4, 0.1]}}
    sweep(write_table_sweep(train=rates, search={"draws": 6}, method="balanced", seeds=[0, 1]))
    results = open_results("runs/table")
    trials = results.trials()
    assert trials.drop(columns="chosen").equals(read_trials("runs/table"))
    assert [*trials[trials.chosen]["train.lr"]] == [0.1, 0.1]

    table = results.table(columns=["acc"], intervals=True)
    options = "table", "runs/table", "--columns=acc", "--intervals"
    assert f"{table}\n" == bench(*options).out
    assert f"{table.latex()}\n" == bench(*options, "--format=latex").out
    assert table.frame["Per example"][0] == pytest.approx(
        100 * trials[trials.chosen]["test.acc"].mean()
    )

    key = results.choose().key
    trial = trials.set_index("key").loc[key]
    assert trial.chosen
    assert [*results.history(key).step] == [10, 20, 30, 40]
    for rule, column in ((None, "test.acc"), ("last", "last.test.acc")):
        answers = results.predictions(key, "test", rule)
        assert (answers.label == answers.prediction).mean() == pytest.approx(trial[column])
    # The head is linear in the features.
    answers, features = results.predictions(key, "test"), results.features(key, "test")
    odds = np.log(answers["probability.1"] / answers["probability.0"])
    _, (residual,), *_ = np.linalg.lstsq(np.c_[features, np.ones(150)], odds)
    assert (features.shape, residual) == ((150, 2), pytest.approx(0, abs=1e-6))

    figure = results.figures()["table-identity-bars"]
    figure.save("bars.pdf")
    assert Path("bars.pdf").read_bytes().startswith(b"%PDF")
    assert figure._repr_png_().startswith(b"\x89PNG")
    assert results.report("page").name == "index.html"
    assert Path("page/table-identity-bars.pdf").read_bytes() == Path("bars.pdf").read_bytes()


def test_figures_at_the_last_step_and_in_the_home_folder(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    figure, *_ = open_results(STORED[0].with_name("qqp_tiny")).figures(select="last").values()
    figure.save("~/last.png")
    assert (tmp_path / "last.png").exists()


def test_rows_that_differ_only_in_their_seeds_pool_across_folders(sweep):
    file = write_table_sweep()
    sweep(file, "--out", "first", seeds=[0, 1])
    sweep(file, "--out", "second", seeds=[1, 2])
    sweep(file, "--out", "other", seeds=[3], train__lr=0.5)
    results = open_results("first", "second", "other")
    assert [*results.table(ties=False).frame["Seeds"]] == ["3", "1"]
    assert len(results.trials()) == 4


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda results, key: results.table(colums=["acc"]), "Did you mean 'columns'?"),
        (lambda results, key: results.figures(rows="ermm"), "ermm"),
        (lambda results, key: results.history("abc"), "no trial has the key 'abc'"),
        (lambda results, key: results.predictions(key, "tset"), "Did you mean 'test'?"),
        (lambda results, key: results.predictions(key, "test", "lst"), "Did you mean 'last'?"),
        (lambda results, key: results.features(key, "test"), "has no weights"),
        (lambda results, key: results.choose(min_average=1), "Lower --min-average"),
    ],
)
def test_a_mistake_is_named(call, message):
    results = open_results(STORED[0].with_name("cpt_c_grid"))
    with pytest.raises(InputError, match=message):
        call(results, results.choose().key)
