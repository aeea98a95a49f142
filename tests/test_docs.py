"""The manual's tables come from the committed records, and its examples work."""

import re
from dataclasses import replace
from pathlib import Path

import pytest

from harness import train
from shortcutbench import registry
from shortcutbench.sweep.sweep_file import read_sweep

ROOT = Path(__file__).parent.parent
RESULTS = sorted(path.parent.name for path in ROOT.glob("results/*/sweep.json"))


def page(name):
    return (ROOT / name).read_text(encoding="utf-8")


def example(name, language):
    return re.search(rf"```{language}\n(.*?)```", page(name), re.DOTALL)[1]


@pytest.mark.parametrize("name", RESULTS)
def test_the_results_page_has_what_the_stored_records_give(bench, name):
    done = bench("table", ROOT / "results" / name)
    assert (done.code, done.err) == (0, "")
    assert done.out in page("docs/results.md")


def test_the_readme_has_the_main_jobs_table(bench):
    assert bench("table", ROOT / "results" / "cpt_c_grid").out in page("README.md")


@pytest.mark.parametrize("name", RESULTS)
def test_a_shipped_sweep_asks_for_as_many_rows_as_were_recorded(bench, name):
    table = bench("table", ROOT / "results" / name, "--select", "last").out
    rows = sum(line.startswith("|") for line in table.splitlines()) - 2
    assert len(read_sweep(ROOT / "sweeps" / f"{name}.yaml").rows) == rows


def test_every_method_is_in_the_manual():
    manual = page("docs/methods.md") + page("docs/clip.md")
    built_in = [name for name in registry.names("methods") if not name.startswith("sample_")]
    assert [name for name in built_in if f"| `{name}` |" not in manual] == []


@pytest.mark.parametrize(("name", "trials"), [("docs/sweeps.md", 24), ("docs/clip.md", 3)])
def test_the_example_sweeps_expand(name, trials):
    Path("example.yaml").write_text(example(name, "yaml"), encoding="utf-8")
    assert read_sweep(Path("example.yaml")).size == trials


def test_the_example_method_favours_the_group_with_the_highest_loss(trial):
    namespace = {"__name__": __name__}
    exec(example("docs/extending.md", "python"), namespace)
    planned = trial("group_dro", train__steps=1)
    outcome, (row,) = train(replace(planned, method=namespace["SoftWorstGroup"]()))
    by_loss, by_weight = (
        sorted(outcome.data.groups, key=lambda group, what=what: row[f"train.{what}.{group}"])
        for what in ("group_loss", "group_weight")
    )
    assert by_loss == by_weight
