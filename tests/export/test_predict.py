"""`bench predict`, on the stored bundles."""

import csv
import io
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import shortcutbench
from commands import plan
from exports import exported
from vector_tables import loans, vector_sweep

pytestmark = pytest.mark.usefixtures("stored")

# 1 / (1 + exp(first - second)) of the recorded logits.
RED = [0.501807, 0.397937, 0.554761]
RED_WITH_C_4 = [0.648744, 0.666803, 0.511515]
GOOD = [0.416438, 0.749104, 0.324428]


def rows_of(done):
    assert done.code == 0, done.err
    return list(csv.DictReader(io.StringIO(done.out, newline="")))


def numbers(rows, column):
    return pytest.approx([float(row[column]) for row in rows], abs=1e-4)


@pytest.mark.parametrize(
    "inputs", [["img"], ["photos.csv"], ["img/36.png", "img/37.png", "img/38.png"]]
)
def test_images_as_a_folder_a_table_or_files(bench, inputs):
    Path("img/._36.png").write_text("what macOS leaves")
    Path("img/notes.txt").write_text("no image")
    rows = rows_of(bench("predict", "photos", *inputs))
    assert list(rows[0]) == ["file", "prediction", "probability.blue", "probability.red"]
    assert [row["file"] for row in rows] == ["img/36.png", "img/37.png", "img/38.png"]
    assert [row["prediction"] for row in rows] == ["red", "blue", "red"]
    assert numbers(rows, "probability.red") == RED


def test_a_variant_in_json(bench):
    rows = bench("predict", "photos", "img", "--variant=c=[4,1,1,4]", "--format=json").json()
    assert numbers(rows, "probability.red") == RED_WITH_C_4


def test_a_table_as_a_spreadsheet_saved_it_elsewhere(bench):
    Path("lists").mkdir()
    rows = "".join(f"{n};img\\{n}.png \r\n" for n in (36, 37, 38))
    Path("lists/new.csv").write_text(f"ID;Photo\r\n{rows};\r\n", encoding="utf-8-sig", newline="")
    done = bench("predict", "photos", "lists/new.csv", "--column=photo", "--keep=id", "--root=.")
    assert [row["id"] for row in rows_of(done)] == ["36", "37", "38"]
    assert numbers(rows_of(done), "probability.red") == RED


def test_predictions_can_be_scored(bench):
    done = bench("predict", "reviews", "reviews.csv", "--keep=verdict")
    assert numbers(rows_of(done), "probability.good") == GOOD
    Path("predicted.csv").write_text(done.out)
    assert bench("score", "predicted.csv", "--label=verdict", "--json").json()["acc"] == 1


def test_a_pair_of_texts_keeps_its_order(bench, text_trial, record, export):
    record(text_trial())
    assert export().code == 0
    pairs = [("The cat saw it .", "No ."), ("No .", "The cat saw it .")]
    expected = shortcutbench.load("bundle").probabilities(pairs)[:, 0].tolist()
    assert expected[0] != pytest.approx(expected[1], abs=1e-3)
    Path("pairs.csv").write_text("b,a\n" + "".join(f"{b},{a}\n" for a, b in pairs))
    typed = [f"--text={text}" for pair in pairs for text in pair]
    for arguments in (typed, ["pairs.csv", "--column=a", "--column=b"]):
        rows = rows_of(bench("predict", "bundle", *arguments))
        assert numbers(rows, "probability.entailment") == expected
    assert "twice for each pair" in bench("predict", "bundle", "--text=One.").refusal()


@pytest.mark.parametrize(
    "text", ["=1+1", "+1", "-1+1", "@SUM(1)", "\t=1", "\r=1", "a\r=1", "a\n=1"]
)
def test_no_cell_is_a_formula(bench, text):
    (row,) = rows_of(bench("predict", "reviews", f"--text={text}"))
    assert row["review"] == (text if text.startswith("a") else f"'{text}")
    (row,) = bench("predict", "reviews", f"--text={text}", "--format=json").json()
    assert row["review"] == text


def test_the_output_is_utf_8_in_any_locale(bench, monkeypatch):
    shutil.copy("img/36.png", "crème.png")
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", stream := io.TextIOWrapper(io.BytesIO(), encoding="ascii"))
        assert bench("predict", "photos", "crème.png").code == 0
    stream.flush()
    assert "\ncrème.png,red,".encode() in stream.buffer.getvalue()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["photos"], "nothing to predict"),
        (["photos/bundle.json", "img"], "`bench export` wrote, such as photos."),
        (["photos", "--text=hello"], "this one reads images"),
        (["photos", "absent.png"], "there is no file absent.png"),
        (["photos", "broken.png"], "broken.png is not a readable image"),
        (["photos", "vit"], "vit holds no images"),
        (["photos", "photos.csv", "--root=vit"], "line 2: there is no image vit/img/36.png"),
        (["photos", "img", "--keep=id"], "img is no table"),
        (["photos", "img", "--variant=2,1,1,2"], "Choose from: 'c=[1, 1, 1, 1]', 'c=[4, 1, 1, 4]'"),
        (["photos", "img", "--device=abacus"], "cannot use the device 'abacus'"),
        (["reviews", "img/36.png"], "this model reads texts"),
        (["reviews", "A fine lamp"], "give a text with --text"),
        (["reviews", "photos.csv"], "Name the input's column with --column"),
        (["reviews", "reviews.csv", "--text=hello"], "either a table of texts or --text"),
        (["reviews", "reviews.csv", "--keep=prediction"], "has its own column prediction"),
        (["reviews", "reviews.csv", "--column=a", "--column=b"], "the model reads one"),
        (["reviews", "gap.csv"], "gap.csv, line 3: review is empty"),
    ],
)
def test_bad_input_is_explained(bench, arguments, message):
    Path("broken.png").write_bytes(Path("img/36.png").read_bytes()[:100])
    Path("gap.csv").write_text("id,review\n1,Fine\n2,\n")
    assert message in bench("predict", *arguments).refusal()


WITHOUT_TORCH = """
import sys

sys.modules["torch"] = sys.modules["transformers"] = None
from shortcutbench.cli.app import main

main(sys.argv[1:])
"""


@pytest.mark.slow
@pytest.mark.parametrize("modality", ["images", "texts", "vectors"])
def test_an_onnx_export_prints_what_its_bundle_does_without_torch(
    bench, record, trial, text_trial, sweep_file, modality
):
    if modality == "images":
        record(trial(backbone="timm_resnet"))
        inputs = ["img"]
    elif modality == "texts":
        record(text_trial())
        texts = ["The cat saw it . " * 40, "No .", "No [SEP] .", "it", "The cat", "The cat saw"]
        inputs = [f"--text={text}" for text in texts]
    else:
        loans().to_csv("loans.csv", index=False)
        record(*plan(sweep_file(vector_sweep())).trials.values())
        inputs = ["loans.csv", "--keep=repaid"]
    cut = {"threshold": "0.2"} if modality == "vectors" else {}
    bundle, onnx = exported("bundle", **cut), exported("onnx", **cut)
    arguments = [*inputs, "--batch-size=2", "--format=json"]
    expected = bench("predict", bundle, *arguments).json()
    command = [sys.executable, "-c", WITHOUT_TORCH, "predict", onnx, *arguments]
    found = json.loads(subprocess.check_output(command))
    assert [[*row] for row in found] == [[*row] for row in expected]
    assert found == [pytest.approx(row, abs=1e-5) for row in expected]
    if cut:
        assert all((row["prediction"] == "yes") == (row["probability.yes"] > 0.2) for row in found)
        assert any(0.2 < row["probability.yes"] < 0.5 for row in found)
