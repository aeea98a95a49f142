"""`bench audit` on bundles, trials and columns of predictions, and the sweeps that it writes."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from ruamel.yaml import YAML

from audits import biased_loans, gaussians
from commands import LAPTOP, plan, snapshot_of
from shortcutbench import open_results
from shortcutbench.config.sweep_file import read_sweep
from shortcutbench.fit.portfolio import portfolio
from shortcutbench.records.folder import SweepFolder
from shortcutbench.sweep.original import mark_original
from shortcutbench.sweep.plan import Planner
from vector_tables import vector_sweep

STORED = Path(__file__).parents[1] / "release" / "format_1"
QUICK = {"seeds": [0], "resources": {"cpus": 1, "gpus": 0}}


def original_answers():
    """The audited model's, by split, as the sweep of fixes reads them."""
    sweep, planner = read_sweep(Path("audit/fix.yaml")), Planner(LAPTOP)
    planned = planner.plan(sweep.name, sweep.rows)
    mark_original(planned.manifest, sweep.original, map(planner.data_of, planned.trials.values()))
    (answers,) = planned.manifest.original_answers.values()
    return answers


@pytest.fixture
def audit(bench):
    """Run it into `audit`, and return the summary and the examples."""

    def run(*arguments):
        done = bench("audit", *arguments)
        assert done.code == 0, done.err
        summary = json.loads(Path("audit/audit.json").read_bytes())
        assert done.out.startswith(summary["verdict"])
        assert "[3/3] finished" in done.err
        return summary, pd.read_csv("audit/examples.csv", keep_default_na=False)

    return run


@pytest.fixture
def biased_trial(sweep, sweep_file):
    biased_loans(1500, 0.95).to_csv("loans.csv", index=False)
    file = sweep_file(vector_sweep(backbone="identity", tuning="head", attribute="region"))
    assert sweep(file, train__steps=100).code == 0
    return "runs/tiny"


@pytest.fixture
def stored(tmp_path):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("runs"))


def test_the_slices_show_the_shortcut_and_their_sweep_fixes_it(biased_trial, audit, bench, sweep):
    (frame := biased_loans(1500, 0.8, seed=1)).to_csv("new.csv", index=False)
    assert bench("export", biased_trial, "--out=bundle").code == 0
    summary, examples = audit("bundle", "new.csv")

    marks = {own["name"]: own["terms"][0]["text"] for own in summary["slices"]}
    assert marks == {"no_slice_1": "region = north", "yes_slice_1": "region = south"}
    right = (examples.label == examples.prediction).groupby(examples.slice)
    listed = [(own["acc"], own["size"]) for own in summary["slices"]]
    assert listed == sorted((right.mean()[name], right.size()[name]) for name in marks)
    assert examples.label.tolist() == frame.repaid.tolist()
    assert "<mark>region north</mark>" in Path("audit/index.html").read_text(encoding="utf-8")

    assert sweep("audit/fix.yaml", **QUICK).code == 0
    verdict = open_results("runs/audit_fix").choose().verdict
    assert verdict.is_better
    rows = pd.read_json("audit/fix.jsonl", lines=True)
    on_test = (examples.label == examples.prediction)[rows.split == "test"]
    assert verdict.test.overall.old == pytest.approx(on_test.mean())
    assert sum(group.difference.low > 0.2 for group in verdict.test.groups) == 2


def test_without_a_shortcut_no_fix_is_recommended_and_the_sweep_keeps_the_model(
    sweep, sweep_file, audit, bench
):
    gaussians(1000).to_csv("loans.csv", index=False)
    gaussians(2000, seed=1).to_csv("new.csv", index=False)
    data = {"features": ["x*"], "label": "label", "attribute": "none"}
    assert sweep(sweep_file(vector_sweep(backbone="identity", tuning="head", **data))).code == 0
    done = bench("audit", "runs/tiny", "new.csv")
    assert done.out.startswith("Nothing found")
    assert done.out.endswith("No fix is recommended.\n")
    assert sweep("audit/fix.yaml", **QUICK).code == 0
    assert not open_results("runs/audit_fix").choose().verdict.is_better


@pytest.mark.parametrize("features", [["age", "income"], ["region"]])
def test_the_rows_that_a_model_was_trained_on_are_left_out(
    sweep, sweep_file, audit, bench, features
):
    (frame := biased_loans(400, 0.8)).to_csv("loans.csv", index=False)
    assert sweep(sweep_file(vector_sweep(features=features))).code == 0
    assert bench("export", "runs/tiny", "--out=bundle").code == 0
    (record,) = SweepFolder.open(Path("runs/tiny")).records()
    held_out = [open_results("runs/tiny").predictions(record.info.key, s) for s in ("val", "test")]
    scored = pd.concat(held_out)
    for model in ("runs/tiny", "bundle"):
        summary, examples = audit(model, "loans.csv")
        assert (len(examples), summary["left_out"]) == (len(scored), 400 - len(scored))
        assert summary["acc"] == pytest.approx((scored.label == scored.prediction).mean())
    assert audit("bundle", "loans.csv", "--split=all")[0]["size"] == 400
    # Other people with the same region are no copies.
    pd.concat([frame, biased_loans(100, 0.8, seed=1)]).to_csv("more.csv", index=False)
    expected = 500 if features == ["region"] else 100 + len(scored)
    assert audit("runs/tiny", "more.csv")[0]["size"] == pytest.approx(expected, abs=2)


def test_a_column_of_predictions_needs_no_model(audit, bench):
    frame = biased_loans(900, 0.8).assign(split=["train", "test", "test"] * 300, id=range(900))
    frame["guess"] = np.where(frame.region == "north", "yes", "no")
    frame.loc[frame.split == "train", "guess"] = ""
    frame.to_csv("t.csv", index=False)
    flags = ["--prediction=guess", "--label=repaid"]
    summary, examples = audit("t.csv", *flags, "--feature=*")
    assert {own["rule"] for own in summary["slices"]} == {"region = north", "region = south"}
    assert (summary["size"], summary["left_out"], len(examples)) == (600, 300, 600)
    assert json.loads(examples.input[0]) == [*map(str, frame.iloc[1, :4])]
    assert pd.read_csv("audit/weights.csv").row.tolist() == [*range(900)]
    assert not Path("audit/fix.yaml").exists()
    for more, message in [
        ([], "--image, --text or --feature"),
        (["--feature=guess"], "guess is the model's answer"),
        (["--feature=id"], "no rule can use id"),
        (["--feature=z*"], "no further column matches"),
        (["--feature=age", "--split=all"], "line 2: guess is empty"),
        (["t.csv", "--feature=age"], "give only the table"),
    ]:
        assert message in bench("audit", "t.csv", *flags, *more).refusal()


@pytest.mark.slow
def test_an_onnx_export_is_audited_as_its_trial_is(biased_trial, audit, bench):
    biased_loans(600, 0.8, seed=1).to_csv("new.csv", index=False)
    assert bench("export", biased_trial, "--format=onnx", "--out=onnx").code == 0
    expected, _ = audit(biased_trial, "new.csv")
    found, _ = audit("onnx/model.onnx", "new.csv", "--label=repaid")
    assert found["slices"] == expected["slices"] != []
    assert (Path("audit/weights.csv").exists(), Path("audit/fix.yaml").exists()) == (True, False)


def test_patients_stay_together_in_the_sweep(biased_trial, audit):
    biased_loans(600, 0.8, seed=1).assign(patient=np.arange(600) // 3).to_csv("new.csv")
    audit(biased_trial, "new.csv", "--keep-together=patient")
    trial, *_ = plan("audit/fix.yaml").trials.values()
    assert {*np.unique(trial.dataset.load().splits["val"].clusters, return_counts=True)[1]} == {3}


def test_attributes_are_ranked_and_the_first_makes_the_groups(biased_trial, audit):
    biased_loans(1500, 0.8, seed=1).to_csv("new.csv", index=False)
    flags = [f"--attribute={name}" for name in ("sex", "age", "region")]
    summary, _ = audit(biased_trial, "new.csv", *flags)
    assert len(summary["attributes"]) == 7
    assert [*summary["attributes"][0]["values"]] == ["region"]
    assert "with region = " in summary["verdict"]
    trial, *_ = plan("audit/fix.yaml").trials.values()
    assert trial.card.train_groups == ("no_north", "no_south", "yes_north", "yes_south")


def test_a_trial_has_its_recorded_accuracy_on_its_own_data(sweep, sweep_file, audit, bench):
    assert sweep(sweep_file("method: {grid: [erm, balanced]}")).code == 0
    for record in SweepFolder.open(Path("runs/tiny")).records():
        summary, _ = audit(record.folder, "--split=test", "--select=last")
        recorded = record.result().selections["last"].metrics
        assert summary["acc"] == pytest.approx(recorded["test.acc"])
        answers = open_results("runs/tiny").predictions(record.info.key, "test", "last").prediction
        assert [record.info.classes[code] for code in original_answers()["test"]] == [*answers]
    assert summary["attributes"]
    assert "data:image/png" in Path("audit/index.html").read_text(encoding="utf-8")
    assert "Did you mean 'test'" in bench("audit", "runs/tiny", "--split=tset").refusal()


@pytest.mark.parametrize(
    ("dataset", "known"),
    [({"attribute": None}, "none"), ({"known_attributes": {"train": 0.5}}, "some")],
)
def test_groups_that_a_trials_data_lacks_are_inferred(sweep, sweep_file, audit, dataset, known):
    biased_loans(2000, 0.9).to_csv("loans.csv", index=False)
    assert sweep(sweep_file(vector_sweep(**dataset).replace("None", "null"))).code == 0
    assert audit("runs/tiny")[0]["conclusion"] == "shortcut"
    assert YAML(typ="safe").load(Path("audit/fix.yaml"))["groups"] == portfolio(known)["groups"]
    assert [*original_answers()] == ["val", "test"]


def test_embeddings_come_from_a_column_or_a_file(sweep, sweep_file, audit, bench):
    vectors = (frame := biased_loans(200, 0.9))[["age", "income"]].to_numpy()
    frame.assign(v=vectors.tolist(), split=["a", "b"] * 100).to_csv("loans.csv", index=False)
    np.save("v.npy", vectors)
    assert sweep(sweep_file(vector_sweep(embedding="v", split="none"))).code == 0
    _, from_column = audit("runs/tiny", "loans.csv", "--split=all")
    assert [*original_answers()] == ["val", "test"]
    _, from_file = audit("runs/tiny", "loans.csv", "--embedding=v.npy", "--split=all")
    assert from_file.confidence.tolist() == pytest.approx(from_column.confidence.tolist())
    assert from_file.input[1] == "loans.csv, line 3"
    assert [*original_answers()] == ["val", "test"]
    for wrong, message in [(vectors[1:], "199 rows"), (vectors[:, :1], "the model reads 2")]:
        np.save("v.npy", wrong)
        assert message in bench("audit", "runs/tiny", "loans.csv", "--embedding=v.npy").refusal()


@pytest.mark.usefixtures("stored")
def test_a_bundle_predicts_as_bench_predict_does_and_files_keep_their_names(audit, bench):
    variant = "--variant=c=[4,1,1,4]"
    predicted = pd.read_csv(io.StringIO(bench("predict", "photos", "photos.csv", variant).out))
    _, examples = audit("photos", "photos.csv", variant, "--split=all")
    assert examples.input.tolist() == predicted.file.tolist()
    assert examples.confidence.tolist() == pytest.approx(predicted.filter(like=".").max(axis=1))


@pytest.mark.usefixtures("stored")
def test_odd_texts_and_column_names_survive_into_the_sweep(audit):
    texts = [f'=1+{n} "quoted", <b>\nné 🙂' for n in range(40)]
    column, label = "a: #text\N{NO-BREAK SPACE}🙂", "null"
    pd.DataFrame({column: texts, label: ["bad", "good"] * 20}).to_csv("odd.csv", index=False)
    _, examples = audit("reviews", "odd.csv", "--text", column, "--label", label)
    assert examples.input.tolist() == [f"'{text}" for text in texts]
    trial, *_ = plan("audit/fix.yaml").trials.values()
    splits = trial.dataset.load().splits.values()
    assert {text for split in splits for text in split.inputs.first} == {*texts}


@pytest.mark.usefixtures("stored")
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("photos", "give a table"),
        ("model.pkl photos.csv", "loading one can run any code"),
        ("photos photos.csv --feature=x", "knows its own columns"),
        ("photos absent.csv", "there is no file"),
        ("photos photos.csv --label=color", "Did you mean 'colour'"),
        ("photos photos.csv --label=file", "file is the label"),
        ("photos photos.csv --text=file", "this model reads images"),
        ("photos photos.csv --text=file --image=file", "give one of"),
        ("photos photos.csv --root=absent", "line 2: there is no image"),
        ("photos photos.csv --split=val", "one column 'split'"),
        ("photos photos.csv --trial=abc", "--trial does not apply to a bundle"),
        ("photos photos.csv --variant=other", "no variant"),
        ("photos photos.csv " + " ".join(f"--attribute={n}" for n in range(9)), "the limit is 8"),
        ("reviews reviews.csv --text=verdict --label=review", "line 2: review is 'Never"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(bench, arguments, message):
    assert message in bench("audit", *arguments.split()).refusal()
    assert not Path("audit").exists()


@pytest.mark.usefixtures("stored")
@pytest.mark.parametrize("name", ["examples.csv", "fix.yaml", "fix.jsonl"])
def test_a_users_file_in_the_folder_is_never_overwritten(bench, name):
    (folder := Path("audit")).mkdir()
    (folder / name).write_text("mine")
    before = snapshot_of(folder)
    assert "would be overwritten" in bench("audit", "photos", "photos.csv").refusal()
    assert snapshot_of(folder) == before
