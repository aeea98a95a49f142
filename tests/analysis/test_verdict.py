"""A fix replaces the original model only if validation shows that it is clearly better."""

import html
import json
from pathlib import Path

import pandas as pd
import pytest

import shortcutbench
from shortcut_table import shortcut_table, write_table_sweep
from shortcutbench.records.folder import SweepFolder
from shortcutbench.report.html import page
from tables import Run, cells, model, write_sweep

# The even examples are the group a, and the odd ones the group b. Each has 200.
ORIGINAL = model(range(0, 160, 2))  # 60% and 100%.
SLIGHT = model(range(72, 184, 2))  # 72% and 100%. It gains 36 and loses 12, so z is 3.5.
CLEAR = model([*range(0, 20, 2), *range(301, 361, 2)])  # 95% and 85%.


def write(*fixes, original=ORIGINAL, steps=1):
    runs = [Run("pretrained", [original])]
    runs += [Run(f"fix{n}", [fix]) for n, fix in enumerate(fixes)]
    folder = SweepFolder.open(write_sweep(runs))
    folder.manifest.original = "pretrained"
    folder.save_manifest()
    for record in folder.records()[1:]:
        append = record.history_writer()
        for step in range(steps):
            append(step, {})


def summary(bench, monkeypatch):
    monkeypatch.setattr(page, "figures_of", lambda _: {})
    assert bench("report", "out").code == 0
    return html.unescape(Path("out/report/index.html").read_text(encoding="utf-8"))


@pytest.mark.parametrize(
    ("fixes", "steps", "chosen"),
    [
        ([SLIGHT, CLEAR], 1, "fix1"),
        ([SLIGHT], 1, "fix0"),
        ([SLIGHT], 500, "pretrained"),
        ([ORIGINAL], 1, "pretrained"),
        ([model(range(200))], 1, "pretrained"),
    ],
)
def test_pick_the_report_and_python_give_one_verdict(bench, monkeypatch, fixes, steps, chosen):
    write(*fixes, steps=steps)
    found, choice = (
        bench("pick", "out", "--json").json(),
        shortcutbench.open_results("out").choose(),
    )
    assert (found["trial"], found["key"]) == (f"{chosen}, seed 0", choice.key)
    verdict = found["verdict"]
    assert (verdict["better"], verdict["tried"]) == (chosen != "pretrained", steps * len(fixes))
    assert str(choice.verdict).startswith("Keep your model.") == (chosen == "pretrained")
    text = summary(bench, monkeypatch)
    assert f"Validation chose <strong>{chosen}</strong>" in text
    assert str(choice.verdict) in text
    assert "The original and the fix, on test" in text
    assert bench("archive", "out").code == 0
    assert bench("pick", "results/out", "--json").json()["verdict"] == verdict


def test_pick_says_what_was_gained_and_paid_and_shows_nothing_of_the_test_split(bench):
    write(CLEAR)
    out = bench("pick", "out", "--by=worst_group_acc").out
    assert "worst-group accuracy goes from 60.0% to 85.0%, +25.0 points" in out
    assert "It pays on b: from 100.0% to 85.0%, -15.0 points" in out
    assert cells(out, "Group", "Original", "Fix", "Clearly", table=1) == [
        ("all examples", "80.0%", "90.0%", "better"),
        ("a", "60.0%", "95.0%", "better"),
        ("b", "100.0%", "85.0%", "worse"),
    ]
    assert "test" not in out


def test_a_fix_that_is_asked_for_is_given_with_a_warning_and_the_same_allowance(bench):
    write(SLIGHT, SLIGHT, steps=250)
    found = bench("pick", "out", "--rows=fix1", "--json").json()
    assert (found["trial"], found["verdict"]["tried"]) == ("fix1, seed 0", 500)
    assert "not clearly better than the original" in found["warnings"][0]
    assert bench("pick", "out", "--min-average=0.7", "--json").json()["trial"] == "fix0, seed 0"
    assert "verdict" not in bench("pick", "out", "--rows=pretrained", "--json").json()


def test_the_option_names_another_original_and_a_slip_in_it_is_refused(bench):
    write(SLIGHT, CLEAR, steps=500)
    assert bench("pick", "out", "--original=fix0", "--json").json()["trial"] == "fix0, seed 0"
    assert "no row matches 'fix'" in bench("pick", "out", "--original=fix").refusal()


def test_an_original_that_failed_is_not_passed_over_in_silence(bench):
    write(CLEAR, original="failed")
    assert "nothing shows that this is better" in bench("pick", "out").err


def test_a_sweep_refuses_an_original_that_it_lacks_before_it_trains(sweep):
    done = sweep(write_table_sweep(original="pretrained"), "--out=out")
    assert "original: no row matches 'pretrained'" in done.refusal()
    assert not Path("out").exists()


@pytest.mark.parametrize(("has_shortcut", "method"), [(True, "balanced"), (False, "erm")])
def test_the_export_is_the_fix_only_where_there_is_something_to_fix(
    bench, sweep, has_shortcut, method
):
    table = shortcut_table(6000)
    if not has_shortcut:
        table["cue"] = table["cue"].sample(frac=1, random_state=0).to_numpy()
    blocks = {"method": {"grid": ["erm", "balanced"]}, "select": "worst_group_acc"}
    assert sweep(write_table_sweep(table, original="erm", **blocks), "--out=out").code == 0
    done = bench("export", "out", "--out=model")
    assert ("Keep your model" in done.err) != has_shortcut
    (variant,) = json.loads(Path("model/bundle.json").read_text())["variants"]
    assert variant["config"]["method"]["name"] == method
    card = Path("model/README.md").read_text()
    assert f"This export is the {'fix' if has_shortcut else 'original'}." in card
    for number, split in ((1, "val"), (2, "test")):
        own = cells(card, "Fix" if has_shortcut else "Original", table=number)[0]
        assert own == (f"{variant['metrics'][f'{split}.acc']:.1%}",)


def test_a_gain_on_groups_made_of_errors_decides_nothing(sweep):
    table = shortcut_table(6000)
    table["cue"] = table["x"].sample(frac=1, random_state=0).to_numpy()
    blocks = {"method": {"grid": ["erm", "balanced"]}, "select": "worst_group_acc"}
    blocks["groups"] = {"name": "errors", "budget": 1}
    file = write_table_sweep(table, {"attribute": []}, {"steps": 100, "eval_every": 100}, **blocks)
    assert sweep(file, "--out=out").code == 0
    results = shortcutbench.open_results("out")
    erm, fix = (results.choose(rows=name).json() for name in ("erm", "balanced"))
    assert fix["worst_group_acc"] > 0.05 > erm["worst_group_acc"]
    choice = results.choose(original="erm")
    assert choice.key == erm["key"]
    assert [change.name for change in choice.verdict.validation.groups] == ["0", "1"]


def test_a_file_of_predictions_is_judged_as_the_model_that_gave_them(bench, sweep, monkeypatch):
    table = shortcut_table(6000)
    blocks = {"method": {"grid": ["erm", "balanced"]}, "select": "worst_group_acc"}
    file = write_table_sweep(table, original={"predictions": "old.csv"}, **blocks)

    def verdict(predictions, **columns):
        pd.DataFrame({"prediction": predictions, **columns}).to_csv("old.csv", index=False)
        assert sweep(file, "--out=out").code == 0
        return bench("pick", "out", "--json").json()

    found, val = verdict(table["cue"]), table[table["split"] == "val"]
    assert (found["trial"], found["verdict"]["original"]) == ("balanced, seed 0", None)
    assert found["verdict"]["gain"]["old"] == 0
    accuracy = found["verdict"]["validation"]["overall"]["old"]
    assert accuracy == pytest.approx((val["cue"] == val["label"]).mean())

    # The best rule that ignores the cue, for the validation rows alone and in another order.
    ids = [f"row-{row + 1}" for row in val.index[::-1]]
    found = verdict((val["x"][::-1] > 0.5).astype(int), id=ids)
    assert (found["key"], found["verdict"]["better"]) == (None, False)
    assert found["verdict"]["gain"]["old"] > 0.7
    assert bench("pick", "out").out.startswith("Keep your model.")
    assert "Validation chose the original model" in summary(bench, monkeypatch)
    assert f"--trial {(fix := found['verdict']['fix'])}" in bench("export", "out").refusal()
    assert not Path("out/bundle").exists()
    assert bench("export", "out", f"--trial={fix}").code == 0
    assert "Keep your model" in Path("out/bundle/README.md").read_text()

    table["cue"][1:].rename("prediction").to_csv("old.csv", index=False)
    assert "5,999 rows, which cannot be paired" in sweep(file, "--out=out").refusal()
