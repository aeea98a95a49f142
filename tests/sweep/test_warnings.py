"""A reason to doubt a result reaches everyone who reads that result."""

import html
import json
import re
from pathlib import Path

import pandas as pd
import pytest

from product_reviews import review_sweep, reviews
from tables import Run, write_sweep

OUT = "runs/tiny"


@pytest.fixture
def readers(sweep, sweep_file, bench):
    """Run a sweep, and return what each of its readers is told."""

    def run(text):
        trained, picked = sweep(sweep_file(text)), bench("pick", OUT)
        exported, reported = bench("export", OUT), bench("report", OUT, "--out", "report")
        assert [done.code for done in (trained, picked, exported, reported)] == [0] * 4
        said = {
            "log": trained.err,
            "table": bench("table", OUT).out,
            "report": html.unescape(Path("report/index.html").read_text()),
            "pick": picked.err,
            "pick --json": "".join(bench("pick", OUT, "--json").json().get("warnings", [])),
            "export": exported.err,
            "card": Path(OUT, "bundle", "README.md").read_text(),
        }
        return {reader: " ".join(text.replace("\\", "").split()) for reader, text in said.items()}

    return run


def unaware(said, *warnings):
    return [(reader, own) for own in warnings for reader in said if own not in said[reader]]


def test_the_datas_warnings_reach_every_reader(readers, backbones):
    frame = reviews()
    leaked = frame[frame.split == "test"].assign(split="train")
    lamps = (frame["product"] == "lamp") & (frame.split == "val")
    missing, rare = (frame[lamps & (frame.label == label)].index for label in ("bad", "good"))
    frame = frame.drop([*missing, *rare[3:]])
    frame.loc[frame[frame.split == "train"].index[:48], "text"] += " the" * 200
    said = readers(review_sweep(backbones, frame=pd.concat([frame, leaked])))
    assert not unaware(
        said,
        "train and test share 48 inputs",
        "val has 1 empty group: bad_lamp",
        "val has 1 tiny group, with under 10 examples: good_lamp (3)",
        "texts of over 128 tokens are cut: 25.0% of train.",
    )


def test_a_model_that_predicts_one_class_says_so_to_every_reader(readers, backbones):
    frame = reviews().assign(text=[f"{'the ' * 40}{n}" for n in range(240)])
    frame = frame.drop(frame[(frame.label == "bad") & (frame.split == "train")].index[4:])
    assert not unaware(readers(review_sweep(backbones, frame=frame)), "predicts one class")


def test_a_methods_warning_reaches_every_reader(readers, backbones):
    jtt = "method: {name: jtt, first_stage_train: {steps: 200}}"
    assert not unaware(readers(review_sweep(backbones, jtt)), "no errors, so jtt was ERM")


def test_a_sound_sweep_gets_no_warning(sweep, sweep_file, backbones):
    done = sweep(sweep_file(review_sweep(backbones, "method: {grid: [erm, vrex, cpt]}")))
    assert done.code == 0
    assert "warn" not in (done.out + done.err).lower()


def test_an_attribute_that_training_never_varies_is_named(sweep, sweep_file, backbones):
    frame = reviews()
    frame.loc[frame.split == "train", "product"] = "lamp"
    done = sweep(sweep_file(review_sweep(backbones, frame=frame, steps=2)))
    assert all("is 'lamp' in every training example" in text for text in (done.out, done.err))


def test_a_penalty_that_never_applied_is_reported(sweep, sweep_file, backbones):
    frame = reviews().assign(product=[f"shop{n}" for n in range(240)])
    done = sweep(sweep_file(review_sweep(backbones, "method: vrex", frame, steps=4, batch_size=8)))
    warning = "no two environments to compare in 100% of the steps"
    assert all(warning in text for text in (done.out, done.err))


def test_a_warning_about_one_dataset_says_which_rows_it_concerns(bench):
    leaky = Run("erm", [0.9], dataset="qqp", info={"warnings": ["val and test share 3 inputs."]})
    table = bench("table", write_sweep([Run("erm", [0.8]), leaky])).out
    assert re.search(r"Warning for 1 of the rows \(qqp, .*\): val and test share 3 inputs", table)


def test_pick_says_when_models_were_scored_on_different_examples(
    sweep, sweep_file, bench, backbones
):
    assert sweep(sweep_file(review_sweep(backbones, "method: {grid: [erm, ssa]}"))).code == 0
    assert "ssa trained on half of the validation split" in bench("pick", OUT).err
    alone = bench("pick", OUT, "--rows", "ssa").err
    assert "the smallest group of the other half has 6 examples" in alone
    assert "other models" not in alone


@pytest.mark.parametrize(("examples", "collapsed"), [(18, False), (1800, True)])
def test_a_gap_that_chance_explains_is_no_collapse(bench, examples, collapsed):
    folder = write_sweep([Run("erm", [7 / 18, 11 / 18])])
    for path in folder.rglob("result.json"):
        result = json.loads(path.read_text())
        for selection in result["selections"].values():
            selection["metrics"] |= {f"test.group_size.{group}": examples // 2 for group in "ab"}
        path.write_text(json.dumps(result))
    assert ("collapsed" in bench("table", folder).out) == collapsed
