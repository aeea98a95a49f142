"""The tutorial, and the examples of plugins and of the Python API."""

import io
import re
from pathlib import Path

import pandas as pd
import pytest

import manual
from commands import plan
from shortcutbench.testing.harness import train
from tables import cells

DEMO = "cpt_c_grid"


@pytest.fixture
def quick(backbones):
    """A tiny backbone, and few steps."""
    return {
        "hf:facebook/dinov2-small": str(backbones / "hf_vit"),
        r'(image_size"?: )28': r"\g<1>8",
        r'(steps"?: )\d+': r"\g<1>4",
    }


@pytest.fixture
def follow(run_commands, quick):
    """Save a page's files and run its commands. Returns the plugins checked, and each output."""

    def run(page):
        manual.save_files(page, quick)
        printed = run_commands(manual.commands(page))
        return re.findall(r"^(\w+) \(.*\)\n  ok ", "".join(printed), re.MULTILINE), printed

    return run


def column(table, heading):
    return [cell for (cell,) in cells(table, heading)]


def number(cell):
    return float(re.search(r"[\d.]+", cell)[0])


@pytest.mark.slow
def test_the_tutorial_shows_what_it_promises(run_commands, quick):
    page = "tutorial.md"
    tiny = {"model.backbone": quick["hf:facebook/dinov2-small"], "model.image_size": 8}
    tiny |= {"train.steps": 1, "seeds": [0], "resources": "{cpus: 1, gpus: 0}"}
    run_commands([["sweep", DEMO, *(f"--set={key}={value}" for key, value in tiny.items())]])
    exec(*manual.blocks(page, "python"), {})
    manual.save_files(page)
    Path("applicants.csv").write_text(*manual.blocks(page, "csv"))

    trials, shown, table, compared, report, _, predicted = run_commands(manual.commands(page))

    assert trials.count("finished") == 5
    assert "yes_north" in shown
    assert column(table, "Method")[0] == "erm"
    assert [*map(number, column(table, "Worst group"))] == pytest.approx([40, 80, 80], abs=7)
    erm, *robust = map(number, column(table, "Train-weighted"))
    assert max(robust) < erm
    assert compared.count("**+") == 2
    assert Path(report.strip()).is_file()
    assert list(pd.read_csv(io.StringIO(predicted))["prediction"]) == ["yes", "no"]


def test_the_methods_are_checked_and_compared(follow):
    checked, (_, first, *_, second) = follow("your-method.md")
    assert checked == ["soft_worst_group", "first_run", "doubt"]
    own = [f"soft_worst_group, sharpness={sharpness}" for sharpness in (1, 4)]
    assert column(first, "Method") == ["erm", "group_dro", *own]
    assert column(second, "Method") == ["doubt"]


def test_a_built_in_method_is_extended_with_another_as_its_first_stage(quick):
    manual.save_files("your-method.md", quick)
    changes = {"plugins": ["warm_cpt.py"], "method": "warm_cpt", "seeds": [0]}
    (trial,) = plan("compare.yaml", changes).trials.values()
    assert trial.earlier_runs["first"].method.name == "group_dro"
    assert "solver_fallbacks" in train(trial).outcome.events


def test_a_short_file_gives_variants(quick, sweep):
    manual.save_files("your-method.md", quick)
    done = sweep(
        "compare.yaml", plugins=["leaning.py"], method={"name": "leaning", "bonus": [-99, 99]}
    )
    assert column(done.out, "Method") == ["leaning, bonus=-99", "leaning, bonus=99"]
    assert done.out.count("predicts one class") >= 1


def test_the_example_method_favours_the_group_with_the_highest_loss(quick):
    manual.save_files("your-method.md", quick)
    *_, last = plan("compare.yaml", {"train.steps": 1}).trials.values()
    outcome, (row,) = train(last)
    by_loss, by_weight = (
        sorted(outcome.data.groups, key=lambda group, what=what: row[f"train.{what}.{group}"])
        for what in ("group_loss", "group_weight")
    )
    assert by_loss == by_weight


def test_a_short_file_gives_a_backbone_and_another_a_tuning(follow):
    checked, (_, table, *_) = follow("your-model.md")
    assert checked == ["small_cnn", "norms"]
    assert len(Path("small_cnn.py").read_text().splitlines()) < 30
    # Two 3 x 3 convolutions and a head, with their biases.
    sizes = [28 * width + (9 * width + 1) * width + 2 * (width + 1) for width in (16, 32)]
    assert re.findall(r"\| ([\d,]{5,}) ", table) == [f"{size:,}" for size in sizes]
    assert Path("runs/cnn/bundle/bundle.json").is_file()


def test_a_short_file_gives_a_metric_and_another_a_selection_rule(follow, bench):
    checked, (_, table, intervals, _, reselected) = follow("your-metric.md")
    assert checked == ["accuracy_gap", "midway"]
    assert len(Path("accuracy_gap.py").read_text().splitlines()) < 30
    assert len(column(table, "Gap")) == 2
    assert ["[" in cell for cell in column(intervals, "Gap")] == [True, True]
    assert "midway" in reselected
    trial, *_ = bench("trials", "runs/gap", "--format", "json").json()
    by_group = [value for key, value in trial.items() if key.startswith("test.group_acc.")]
    assert trial["test.accuracy_gap"] == pytest.approx(max(by_group) - min(by_group))


def test_a_short_file_gives_a_source_of_groups(follow):
    checked, (_, table) = follow("your-source.md")
    assert checked == ["unsure"]
    assert len(Path("unsure.py").read_text().splitlines()) < 30
    assert cells(table, "Groups", "Group labels") == [
        *(("classes", "none"), ("unsure", "none"), ("given", "train, val"))
    ]


def test_the_dataset_is_checked_shown_and_trained_on(follow):
    checked, (_, shown, table) = follow("your-dataset.md")
    assert checked == ["stripes"]
    assert "across_red" in shown
    assert column(table, "Method") == ["erm", "balanced"]


@pytest.mark.usefixtures("sweep")
def test_a_sweep_from_python_is_read_back_as_a_table_and_a_figure(quick, capsys):
    blocks = manual.blocks("python.md", "python", quick)
    exec("".join(code for code in blocks if "runs/notebook" in code), {})
    assert "\\begin{table}" in capsys.readouterr().out
    assert [*Path().glob("*-bars.pdf")]


@pytest.mark.usefixtures("sweep")
def test_dataframes_become_a_table_across_datasets_a_figure_and_a_model(capsys):
    (code,) = (code for code in manual.blocks("python.md", "python", {}) if "pd.DataFrame" in code)
    exec(code, {})
    assert "Mean rank" in capsys.readouterr().out
    assert Path("first.pdf").exists()


def test_the_examples_of_your_own_loop_run_and_their_assertions_hold(backbones):
    tiny = {"google/bert_uncased_L-2_H-128_A-2": str(backbones / "hf_bert")}
    blocks = manual.blocks("own-loop.md", "python", tiny)
    code = "".join(blocks)
    assert code.count("\nassert ") == len(blocks)
    exec(code, {})
