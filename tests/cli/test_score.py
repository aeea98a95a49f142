import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tables import cells, metrics_of


@pytest.fixture
def score(bench):
    def run(text, *options):
        Path("p.csv").write_text(text.replace(" / ", "\n") + "\n", encoding="utf-8")
        return bench("score", "p.csv", *options)

    return run


def lines(*groups):
    """From (label, place, right answers, examples)."""
    rows = (
        f"{y},{y if n < hits else 1 - y},{a}" for y, a, hits, size in groups for n in range(size)
    )
    return " / ".join(["label,prediction,place", *rows])


def test_the_three_averages_have_their_own_names(score):
    training = lines((0, "land", 0, 70), (0, "sea", 0, 5), (1, "land", 0, 5), (1, "sea", 0, 20))
    Path("train.csv").write_text(training.replace(" / ", "\n"))
    text = lines((0, "land", 99, 100), (0, "sea", 80, 100), (1, "land", 12, 20), (1, "sea", 19, 20))
    metrics = score(text, "--attribute", "place", "--train", "train.csv", "--json").json()
    expected = {"acc": 0.875, "mean_group_acc": 0.835, "train_weighted_acc": 0.953}
    expected |= {"worst_group_acc": 0.6, "worst_class_acc": 0.775, "auroc": None}
    expected |= {"group_acc.label=1, place=land": 0.6, "group_size.label=1, place=land": 20}
    assert {name: metrics[name] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize("classes", [2, 3])
def test_it_agrees_with_a_trials_own_metrics(score, classes):
    random = np.random.default_rng(0)
    labels, logits = np.arange(60) % classes, random.normal(size=(60, classes))
    chances = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    rows = [",".join(map(str, [y, p.argmax(), *p])) for y, p in zip(labels, chances, strict=True)]
    header = ",".join(["label,prediction", *(f"p{k}" for k in range(classes))])
    options = (
        [f"--probability={k}.0=p{k}" for k in range(classes)]
        if classes > 2
        else ["--probability=p1"]
    )
    metrics = score(" / ".join([header, *rows]), *options, "--json").json()
    expected = metrics_of(logits, labels, {"all": labels >= 0}, {"all": 1})
    for name in ("acc", "worst_class_acc", "auroc", "mcc", "ece", "loss"):
        assert metrics[name] == pytest.approx(expected[name])


def test_labels_are_read_as_people_save_them(score):
    text = "Y;Guess;Region / 1;1.0; NA / 1,0; 1 ;NA / 0;0;EU / x;X;EU / TRUE;True;None / 0;1e0;EU"
    options = ("--label", "y", "--prediction", "guess", "--attribute", "region", "--json")
    metrics = score(text, *options).json()
    assert (metrics["acc"], metrics["worst_group_acc"]) == (pytest.approx(5 / 6), 0.5)
    assert metrics["group_size.y=1, region=NA"] == 2


def test_accents_and_spaces_mean_the_same_however_they_are_encoded(score):
    text = "label,prediction / caf\xe9 noir,cafe\u0301\xa0noir / cafe\u0301  noir,caf\xe9 noir"
    assert score(text, "--json").json()["worst_class_acc"] == 1


def test_a_training_group_without_predictions_is_named(score):
    Path("train.csv").write_text("label,place\n0,land\n1,lake\n")
    text = lines((0, "land", 1, 1), (1, "sea", 1, 1))
    done = score(text, "--attribute", "place", "--train", "train.csv", "--json")
    assert done.json()["train_weighted_acc"] is None
    assert "has the group label=1, place=lake" in done.err


def test_groups_are_crossed_unless_they_overlap(score):
    text = "label,prediction,a,b / 1,1,1,1 / 1,0,1,0 / 1,1,0,0"
    options = ("--attribute", "a", "--attribute", "b", "--json")
    assert score(text, *options).json()["worst_group_acc"] == 0
    metrics = score(text, *options, "--overlapping").json()
    assert (metrics["group_acc.label=1, a=1"], metrics["group_acc.label=1, b=1"]) == (0.5, 1)
    assert (metrics["worst_group_acc"], metrics["acc"]) == (0.5, pytest.approx(2 / 3))


def test_what_the_data_leaves_undefined_is_never_zero(score):
    text = "label,prediction,p / 1,1,0.9 / 1,0,0"
    undefined = {"worst_group_acc", "mean_group_acc", "train_weighted_acc", "auroc", "mcc", "loss"}
    undefined |= {
        "p10_group_acc",
        "worst_group_auroc",
        *(f"recall_at_{n}pct_fpr" for n in (1, 5, 10)),
    }
    metrics = score(text, "--probability", "p", "--json").json()
    assert {name for name, value in metrics.items() if value is None} == undefined
    shown = dict(cells(score(text, "--probability", "p").out, "Metric", "Value"))
    assert (shown["auroc"], shown["acc"], shown["ece"]) == ("undefined", "0.5000", "0.5500")


def test_certain_probabilities_still_rank(score):
    text = "label,prediction,p / cat,cat,1 / dog,cat,100% / dog,dog,0 / cat,cat,0.5"
    assert score(text, "--probability", "cat=p", "--json").json()["auroc"] == 0.625


def test_a_class_that_no_label_has_is_wrong_and_named(score):
    done = score("label,prediction / cat,cat / dog,fox", "--json")
    assert done.json()["acc"] == 0.5
    assert "count as wrong: 'fox'" in done.err


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("label,pred / 1,1", (), "'prediction'"),
        ("label,prediction / 1,1 / 0,", (), "line 3: prediction is empty"),
        ("label,prediction / 1,1 / 0,0.3", (), "line 3: prediction is '0.3'"),
        ("label,prediction / cat,0 / dog,1", (), "Write the classes alike"),
        ("label,prediction / 1,1 / 0,NA", (), "line 3: prediction is 'NA'"),
        ("label,prediction / ,1 / NA,0", (), "has only rows without a label"),
        ("label,prediction,a / 1,1,1", ("--attribute=a", "--bins=a=x"), "Write age=4"),
        ("label,prediction,a / 1,1,1", ("--bins=a=2",), "a is no attribute"),
        ("label,prediction,p / 1,1,2.5", ("--probability", "p"), "line 2: p is '2.5'"),
        ("label,prediction,p / 1,1,nan", ("--probability", "p"), "line 2: p is 'nan'"),
        ("label,prediction,p / a,a,1 / b,b,0", ("--probability", "p"), "CLASS=COLUMN"),
        ("label,prediction,p / a,a,1 / b,b,0", ("--probability", "c=p"), "CLASS=COLUMN"),
        ("label,prediction,p / a,a,1 / b,b,0", ("--probability=a=p", "--probability=b=p"), "to 2"),
        ("label,prediction / 1,1", ("--train", "p.csv"), "Add --attribute"),
    ],
)
def test_a_file_that_cannot_be_meant_so_is_refused(score, text, options, message):
    assert message in score(text, *options).refusal()


def test_spellings_of_one_name_are_one_class_or_group(score):
    text = "label,prediction,a / cat,Cat,sea / Cat,cat.,Sea / cat,dog,sea. / dog,DOG,sea"
    metrics = score(text, "--attribute=a", "--json").json()
    assert (metrics["acc"], metrics["group_size.label=cat, a=sea"]) == (0.75, 3)


@pytest.mark.parametrize("marker", ["", "NA", "#N/A", "NULL", "?"])
def test_a_missing_label_is_dropped_and_a_missing_attribute_is_unknown(score, marker):
    rows = ["1,1,f"] * 9 + ["1,0,f", f"1,0,{marker}", f"{marker},0,f", "0,0,m"]
    done = score(" / ".join(["label,prediction,sex", *rows]), "--attribute=sex", "--json")
    assert (done.json()["worst_group_acc"], done.json()["acc"]) == (0.9, pytest.approx(10 / 12))
    assert "dropped 1 row without a label, the first on line 13" in done.err


def test_the_user_may_say_what_is_missing(score):
    text = "label,prediction,a / 1,1,Asia / 1,0,NA / 1,0,-9"
    metrics = score(text, "--attribute=a", "--missing=-9", "--json").json()
    assert [name[-7:] for name in metrics if "group_size" in name] == [" a=Asia", "1, a=NA"]


def test_a_numeric_attribute_is_cut_into_ranges(score):
    rows = (f"1,{int(age >= 30)},{age}" for age in range(20, 60))
    text = " / ".join(["label,prediction,age", *rows])

    def groups(*options):
        metrics = score(text, "--attribute=age", "--json", *options).json()
        return {n.partition("age=")[2]: v for n, v in metrics.items() if "group_acc." in n}

    assert groups() == {"under 30": 0, "30 to 40": 1, "40 to 50": 1, "from 50": 1}
    assert groups("--bins=age=2") == groups("--bins=age=[40]") == {"under 40": 0.5, "from 40": 1}
    assert len(groups("--categorical=age")) == 40
    Path("train.csv").write_text("label,age\n" + "".join(f"1,{age}\n" for age in range(20, 30)))
    assert groups("--bins=age=2", "--train=train.csv") == {"under 25": 0, "from 25": 30 / 35}


def test_a_continuous_label_is_refused(score):
    text = " / ".join(["label,prediction", *(f"{n}.5,{n}.5" for n in range(30))])
    assert "regression is not supported" in score(text).refusal()


def test_probabilities_may_be_off_by_rounding(score):
    text = "label,p / 1,1.0000000000000002 / 0,-1e-17 / 0,0.2"
    assert score(text, "--probability=p", "--json").json()["auroc"] == 1


def test_the_probabilities_that_predict_wrote_are_used(score):
    rows = ["a,a,0.9,0.1,0", "a,b,0.4,0.6,0", "b,a,0.5,0.3,0.2", "b,b,0.2,0.8,0"]
    header = "label,prediction,probability.a,probability.b,probability.c"
    assert score(" / ".join([header, *rows]), "--json").json()["loss"] == pytest.approx(
        -np.log([0.9, 0.4, 0.3, 0.8]).mean()
    )
    text = "label,prediction,probability.no,probability.yes / no,no,.9,.1 / no,yes,.4,.6"
    assert score(f"{text} / yes,no,.6,.4 / yes,yes,.2,.8", "--json").json()["auroc"] == 0.75


def test_the_manuals_example(bench):
    page = (Path(__file__).parents[2] / "docs" / "metrics.md").read_text(encoding="utf-8")
    Path("predictions.csv").write_text(re.search(r"```csv\n(.*?)```", page, re.DOTALL)[1])
    metrics = bench(*re.search(r"^bench (score .*)", page, re.M)[1].split(), "--json").json()
    assert (metrics["acc"], metrics["worst_group_acc"], metrics["auroc"]) == (0.75, 0, 0.75)


def test_scoring_and_layouts_need_neither_torch_nor_pandas():
    modules = "shortcutbench.evaluate.prediction_file, shortcutbench.report.build"
    code = f"import sys, {modules}; print(sorted({{'torch', 'pandas'}} & {{*sys.modules}}))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


def test_the_worst_auroc_is_among_the_attributes_values_that_have_both_classes(score):
    text = "label,site,p / 0,a,.1 / 1,a,.2 / 0,b,.3 / 1,b,.4 / 0,b,.5 / 1,b,.6 / 0,c,.9"
    metrics = score(text, "--probability=p", "--attribute=site", "--json").json()
    assert (metrics["auroc"], metrics["worst_group_auroc"]) == (0.5, 0.75)


def test_the_class_whose_probability_is_given_is_the_positive_one(score):
    text = "label,p,q / fraud,.9,.1 / fraud,.8,.2 / fraud,.3,.7 / ok,.5,.5 / ok,.1,.9"
    for given, recall in (("fraud=p", 2 / 3), ("ok=q", 1 / 2)):
        metrics = score(text, "--probability", given, "--json").json()
        assert metrics["recall_at_1pct_fpr"] == pytest.approx(recall)


def test_intervals_resample_the_patients(score):
    rows = [f"{n % 2},{n % 2 if n < 60 else 1 - n % 2},p{n}" for n in range(100)]
    once, tenfold = (" / ".join(["label,prediction,patient", *rows * n]) for n in (1, 10))
    expected = score(once, "--intervals", "--json").json()["intervals"]["acc"]
    assert expected == pytest.approx([0.5, 0.7], abs=0.015)
    found = score(tenfold, "--keep-together=patient", "--json").json()["intervals"]["acc"]
    assert found == pytest.approx(expected)
    refusal = score(f"{once} / 1,1,", "--keep-together=patient").refusal()
    assert "line 102: patient is empty" in refusal
