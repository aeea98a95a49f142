"""`bench score` on our own files, and on those that leave room for doubt."""

import json
import sys
from pathlib import Path

import pandas as pd
import pytest

from shortcutbench.markup import csv_table

RELEASE = Path(__file__).parents[1] / "release" / "format_1"


@pytest.fixture
def score(bench):
    def run(text, *options):
        Path("p.csv").write_text(text.replace(" / ", "\n") + "\n", encoding="utf-8")
        return bench("score", "p.csv", "--json", *options)

    return run


def test_signed_labels_read_back_as_predict_wrote_them(score):
    pairs = [("+1", "1")] * 3 + [("-1", "-1")] * 2 + [("+1", "-1")] * 3
    rows = [{"label": y, "prediction": guess, "probability.1": 0.5} for y, guess in pairs]
    assert score(csv_table(rows)).json()["acc"] == 0.625


@pytest.mark.parametrize("style", ["csv", "json"])
def test_kept_columns_read_back_as_they_were(bench, style):
    kinds = ["=1+1", "'=1+1", "'tis", "-1", "'-1", "@home", "\x1b[31m"]
    pd.DataFrame({"review": "Fine", "label": "good", "kind": kinds}).to_csv("t.csv")
    options = ("--keep=label", "--keep=kind", f"--backbone={RELEASE / 'bert'}", f"--format={style}")
    done = bench("predict", RELEASE / "reviews", "t.csv", *options)
    Path(f"p.{style}").write_text(done.out, encoding="utf-8")
    metrics = bench("score", f"p.{style}", "--attribute=kind", "--json").json()
    assert {name.partition("kind=")[2] for name in metrics if "kind=" in name} == {*kinds}


def test_predict_sends_no_control_character_to_a_terminal(bench, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    done = bench("predict", RELEASE / "reviews", "--text=\x1b[2J", f"--backbone={RELEASE / 'bert'}")
    assert done.out.splitlines()[1].startswith("\\x1b[2J,")


@pytest.mark.parametrize("key", ["3e131fca424e1a79", "92322bf5b91d390b"])
def test_a_trials_predictions_give_its_own_scores_or_are_refused(bench, key):
    record = RELEASE / "runs" / "hooks" / "trials" / key
    file = record / "predictions.parquet"
    assert "Choose one with --split" in bench("score", file).refusal()
    assert "--step: found '77', but" in bench("score", file, "--split=val", "--step=77").refusal()
    for chosen in json.loads((record / "result.json").read_text())["selections"].values():
        for split in ("val", "test"):
            options = (f"--split={split}", f"--step={chosen['step']}", "--attribute=group")
            metrics = bench("score", file, *options, "--json").json()
            for name in ("acc", "worst_group_acc"):
                assert metrics[name] == pytest.approx(chosen["metrics"][f"{split}.{name}"])


def test_a_trials_steps_are_never_pooled(score):
    text = "label,prediction,split,step,scored / 1,1,val,3,true / 1,0,val,6,true"
    assert "has the steps 3, 6. Choose one with --step" in score(text).refusal()


def test_another_files_splits_are_pooled_with_a_warning(score):
    done = score(text := "label,prediction,split / 1,1,train / 0,0,train / 1,0,test / 0,0,test")
    assert done.json()["acc"] == 0.75
    assert "has the splits train, test, which are scored as one" in done.err
    assert score(text, "--split=test").json()["acc"] == 0.5


def test_without_predictions_the_likeliest_class_is_scored(score):
    text = "template,toxicity,score / a,toxic,0.9 / a,fine,0.2 / b,toxic,0.4 / b,fine,0.1"
    options = ("--label=toxicity", "--attribute=template", "--probability=toxic=score")
    metrics = score(text, *options).json()
    assert (metrics["acc"], metrics["worst_group_acc"], metrics["auroc"]) == (0.75, 0, 1)
    assert "one column 'guess'" in score(text, *options, "--prediction=guess").refusal()


def test_a_model_that_always_gives_one_class_is_pointed_out(score):
    assert "always gives one class, 'a'" in score("label,prediction / a,a / b,a").err
    assert not score("label,prediction / a,a / b,b").err


def test_hidden_labels_are_pointed_out(score):
    assert "2 labels are -1" in score("label,prediction / 0,0 / 1,1 / -1,0 / -1,1").err
