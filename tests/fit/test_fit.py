"""`bench fit` from a table to a bundle, and what it says and refuses."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import shortcutbench
from commands import snapshot_of, write_image
from shortcut_table import shortcut_table, write_table_sweep
from shortcutbench import InputError, Vectors, fit_model
from shortcutbench.export.saved_model import Loading, open_saved
from shortcutbench_datasets.table import TableDataset
from shortcutbench_methods import BoostedTrees

COLUMNS = ("--feature", "x", "--feature", "cue", "--attribute", "place")
TABLE = shortcut_table()
IN_TRAIN = TABLE.split == "train"
RARE = (TABLE.label == 1) & (TABLE.place == "land")


@pytest.fixture
def fit(bench):
    def run(table, *flags):
        table.to_csv("table.csv", index=False)
        return bench("fit", "table.csv", "--out", "model", *flags)

    return run


def on_vectors(table, out="model", **options):
    """The shortest fit: an embedding gets no trees."""
    options = {"attributes": "place"} | options
    return fit_model(table, out, embedding=table[["x", "cue"]].to_numpy(), **options)


def test_the_bundle_is_the_model_that_the_report_and_the_sweep_file_describe(fit, bench):
    table = shortcut_table(2000)
    done = fit(table, *COLUMNS)
    assert done.code == 0
    assert "finished in" in done.err

    printed = bench("predict", "model", "table.csv").out
    right = pd.read_csv(io.StringIO(printed)).prediction == table.label
    in_test = table.split == "test"
    worst = right[in_test].groupby([table.label, table.place]).mean().min()
    assert worst > 0.65
    assert f"to {worst:.1%}, +" in done.out
    assert f"to {right[in_test].mean():.1%}, -" in done.out
    assert done.out.partition("\n\n")[0] in Path("model/README.md").read_text()

    again = bench("sweep", "model/sweep.yaml", "--inline", "--out", "model/records")
    assert "0 of 4 trials to run" in again.err
    (variant,) = json.loads(Path("model/bundle.json").read_text())["variants"]
    assert variant["trial"] == shortcutbench.open_results("model/records").choose().key


def test_test_labels_change_neither_the_choice_nor_the_weights():
    table = shortcut_table()
    flipped = table.assign(label=table.label.where(table.split != "test", 1 - table.label))
    first, second = on_vectors(table, "first"), on_vectors(flipped, "second")
    assert first.name == second.name
    assert (
        len({(own.folder / "weights-0.safetensors").read_bytes() for own in (first, second)}) == 1
    )


def test_a_least_average_gives_up_the_worst_group():
    table = shortcut_table(2000)
    robust = on_vectors(table).comparison
    cautious = on_vectors(table, min_average=0.88, replace=True).comparison
    assert cautious.overall.new > robust.overall.new
    assert min(group.new for group in cautious.groups) < min(group.new for group in robust.groups)


@pytest.mark.parametrize(("rows", "trials"), [(399, 2), (400, 5)])
def test_weaker_weights_compete_only_if_each_validation_group_is_large(rows, trials):
    group = np.arange(100 + rows) % 4
    table = shortcut_table(len(group)).assign(label=group // 2, place=group % 2)
    fitted = on_vectors(table.assign(split=["train"] * 100 + ["val"] * rows))
    assert len(shortcutbench.read_trials(fitted.folder / "records")) == trials


def test_without_a_shortcut_it_claims_no_gain():
    rows = np.arange(2000)
    label, cue = rows // 4 % 2, rows // 8 % 2
    table = shortcut_table(2000).assign(label=label, cue=cue, place=cue)
    fitted = on_vectors(table.assign(x=np.random.default_rng(1).normal(label, 0.6)))
    assert "not clearly better than ERM" in str(fitted) or "That is ERM" in str(fitted)
    assert fitted.warnings == []


def test_a_model_that_only_guesses_says_so_in_its_card():
    table = shortcut_table()
    fitted = on_vectors(table.assign(label=table.label.sample(frac=1, random_state=0).to_numpy()))
    assert "not clearly better than guessing" in (fitted.folder / "README.md").read_text()


def test_unknown_attributes_are_predicted_and_a_missing_test_split_is_admitted():
    table = shortcut_table(1200).replace({"split": {"test": "train"}})
    table.loc[table.split == "train", "place"] = None
    fitted = on_vectors(table)
    assert "groups: predicted" in (fitted.folder / "sweep.yaml").read_text()
    assert "on validation, which flatters the choice" in str(fitted)


def test_a_shortcut_that_no_column_names_is_resisted():
    table, random = shortcut_table(3000), np.random.default_rng(2)
    vectors = random.normal(size=(len(table), 40))
    vectors[:, 0] += 3 * table.label
    vectors[:, 1] += 8 * table.cue
    fitted = fit_model(table[["label", "split"]], "model", embedding=vectors)
    assert "In the inferred groups" in str(fitted)
    against = ((table.label != table.cue) & (table.split == "test")).to_numpy()
    answers = shortcutbench.load(fitted.folder).predict(vectors[against])
    assert np.mean(np.array(answers, int) == table.label[against]) > 0.85


def test_an_attribute_that_only_the_test_split_has_scores_the_inferred_groups():
    fitted = on_vectors(TABLE.assign(place=TABLE.place.where(TABLE.split == "test")))
    assert "groups: context" in (fitted.folder / "sweep.yaml").read_text()
    assert "worst group's" in str(fitted)


def test_the_table_is_read_once_and_its_warnings_still_reach_the_card(fit, monkeypatch):
    load, loads = TableDataset.load, []
    monkeypatch.setattr(TableDataset, "load", lambda self: loads.append(1) or load(self))
    done = fit(shortcut_table().replace({"split": {"val": "train"}}), *COLUMNS)
    assert (len(loads), done.err.count("has no val split")) == (1, 1)
    assert "has no val split" in Path("model/README.md").read_text()


def test_the_rows_of_a_patient_stay_in_one_split(fit):
    table = shortcut_table().drop(columns="split").assign(patient=np.arange(600) // 6)
    assert fit(table, *COLUMNS, "--keep-together", "patient").code == 0
    results = shortcutbench.open_results("model/records")
    rows = results.predictions(results.choose().key, "test").id.str.removeprefix("row-").astype(int)
    assert {*((rows - 1) // 6).value_counts()} == {6}


@pytest.mark.parametrize("kind", ["image", "text"])
def test_images_and_texts_take_a_backbone_and_a_size(kind, fit, backbones, monkeypatch):
    table = shortcut_table(64)[["label"]].assign(input=[f"{n}.png" for n in range(64)])
    for n, name in enumerate(table.input):
        write_image(Path(name), n)
    backbone = backbones / {"image": "hf_vit", "text": "hf_bert"}[kind]
    assert fit(table, f"--{kind}", "input", "--backbone", backbone, "--size", 8).code == 0
    assert json.loads(Path("model/bundle.json").read_text())["inputs"]["size"] == 8
    assert shortcutbench.load("model").probabilities(["0.png"]).shape == (1, 2)


def test_a_method_that_fails_leaves_the_choice_to_the_others(fit, monkeypatch):
    monkeypatch.setattr(BoostedTrees, "grow", lambda *_: 1 / 0)
    done = fit(shortcut_table(), *COLUMNS)
    assert done.out.startswith("Chose logistic")
    assert "2 of 4 trials did not finish" in done.err


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (TABLE[:0], "no rows"),
        (TABLE[:12].drop(columns="split"), "too few rows"),
        (TABLE[:40], "too few rows: 20 are left to train on"),
        (TABLE.assign(label=1), "label is always '1'"),
        (TABLE[~IN_TRAIN | (TABLE.label == 0)], "every training row has the class '0'"),
        (TABLE.assign(label=[2] * 4 + [*TABLE.label[4:]]), "needs 5 to train on, but '2' has 2"),
        (TABLE[(TABLE.split != "val") | (TABLE.label == 0)], "needs a validation row"),
        (TABLE[~(RARE & IN_TRAIN)], "'label1_land' has none"),
        (TABLE[~RARE].drop(columns="split"), "'label1_land' has none"),
    ],
)
def test_too_little_data_gets_a_message_and_no_bundle(fit, table, message):
    done = fit(table, *COLUMNS)
    assert done.code == 2
    assert message in done.err
    assert not Path("model").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ((), "say what the model reads"),
        (("--text", "place", *COLUMNS), "say what the model reads"),
        (("--feature", "z"), "z"),
        ((*COLUMNS, "--size", 8), "are for images and texts"),
        ((*COLUMNS, "--min-average", 90), "Give a fraction"),
    ],
)
def test_a_wrong_option_is_refused(fit, flags, message):
    done = fit(TABLE, *flags)
    assert (done.code, Path("model").exists()) == (2, False)
    assert message in done.err


def test_nothing_is_overwritten_unasked_or_by_a_fit_that_fails():
    folder = on_vectors(TABLE).folder
    (folder / "notes.txt").write_text("mine")
    before = snapshot_of(folder)
    with pytest.raises(InputError, match="Add --replace"):
        on_vectors(TABLE)
    assert snapshot_of(folder) == before

    files = {path: path.read_bytes() for path in folder.glob("*.*")}
    with pytest.raises(InputError, match="Lower --min-average"):
        on_vectors(TABLE[4:], min_average=1, replace=True)
    assert {path: path.read_bytes() for path in folder.glob("*.*")} == files
    on_vectors(TABLE[4:], replace=True)
    changed = {path.name for path, was in files.items() if path.read_bytes() != was}
    assert changed == {"bundle.json", "README.md", "sweep.yaml", "weights-0.safetensors"}

    Path("README.md").write_text("mine")
    with pytest.raises(InputError, match="is not from `bench fit`"):
        on_vectors(TABLE, ".", replace=True)


def test_another_sweeps_records_are_left_alone(sweep):
    sweep(write_table_sweep(), "--out", "model/records")
    with pytest.raises(InputError, match="holds the sweep table"):
        on_vectors(shortcut_table())


def test_the_records_describe_the_old_bundle_after_a_replacement_fails():
    on_vectors(shortcut_table())
    before = shortcutbench.read_trials("model/records")
    with pytest.raises(InputError, match="min-average"):
        on_vectors(shortcut_table(700), replace=True, min_average=0.9999)
    assert shortcutbench.read_trials("model/records").key.equals(before.key)


def test_patients_names_stay_out_of_the_bundle_and_compare_keeps_their_rows_together():
    table = shortcut_table().drop(columns="split")
    table = table.assign(
        patient=table.index // 4, name=[f"Kim {'x' * (n // 4)}" for n in table.index]
    )
    table.to_csv("own.csv", index=False)
    fit_model("own.csv", "model", features="*", attributes="place", keep_together="patient")
    assert "Kim" not in Path("model/bundle.json").read_text()
    with pytest.raises(InputError, match="was trained on"):
        shortcutbench.compare("model", "model", "own.csv")
    others = table.loc[table.index.repeat(3)]
    usual, given = (
        shortcutbench.compare([*others.cue], "model", others, keep_together=column).json()
        for column in (None, "patient")
    )
    apart = shortcutbench.compare([*others.cue], "model", others.drop(columns="patient")).json()
    assert usual == given != apart


def test_a_fix_reads_its_inputs_as_the_audited_model_does(sweep, bench):
    for name, size in (("own", 600), ("new", 900)):
        table = shortcut_table(size).drop(columns="split")
        table["x"] = [f"{5000 + 1000 * x:,.2f}".translate({44: ".", 46: ","}) for x in table.x]
        table.to_csv(f"{name}.csv", sep=";", index=False)
    dataset = {"path": "own.csv", "split": "none", "positive": 0, "missing": [-999]}
    sweep(write_table_sweep(dataset=dataset))
    assert bench("audit", "runs/table", "new.csv", "--attribute", "place").code == 0
    sweep("audit/fix.yaml", "--out", "fixed", runs=[{"method": "logistic"}], original=None)
    model = shortcutbench.load(shortcutbench.export_model("fixed", "fix").folder)
    rows = [{"x": x, "cue": 1} for x in ("6.500", 6500, -999, None)]
    german, number, marked, empty = model.probabilities(rows)[:, 0]
    assert (german, marked) == (number, empty)
    assert str(shortcutbench.read_trials("fixed")["dataset.positive"][0]) == "0"


def test_a_threshold_moves_an_exports_answers_and_not_its_probabilities():
    on_vectors(shortcut_table())
    shortcutbench.export_model("model/records", "strict", threshold=0.95)
    inputs = Vectors(shortcut_table()[["x", "cue"]].to_numpy())
    plain, strict = (open_saved(name, Loading()).answer(inputs) for name in ("model", "strict"))
    assert strict.probabilities == pytest.approx(plain.probabilities, abs=1e-5)
    assert strict.predictions.sum() < plain.predictions.sum()
