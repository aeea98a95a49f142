"""Exports in other libraries' formats, used as their cards say."""

import base64
import json
import socket
import subprocess
import sys
from ast import literal_eval
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import mlflow
import numpy as np
import pandas as pd
import pytest
import timm
import transformers
from PIL import Image

import manual
import shortcutbench
from commands import plan, snapshot_of, write_image, write_waterbirds
from exports import card_code, exported
from processes import environment, family, free_port, kill, wait_until
from shortcutbench import InputError, Texts
from shortcutbench.export.formats import layers
from shortcutbench.records.predictions import read_predictions
from shortcutbench.tracking.client import OFFLINE
from tiny_text import SHAPE, VOCABULARY
from vector_tables import loans, vector_sweep

MODELS = [
    ("transformers", "erm", "full", "hf_resnet"),
    ("transformers", "dfr", "head", "hf_dinov2"),
    ("transformers", "erm", "adalora", "hf_bert"),
    ("transformers", "erm", "bitfit", "hf_roberta"),
    ("peft", "erm", "adalora", "hf_roberta"),
    ("peft", "erm", "prefix", "hf_bert"),
    ("timm", "erm", "lora", "timm_vit"),
    ("timm", "erm", "head", "timm_vit_pooled"),
    ("onnx", "cim", "full", "hf_resnet"),
    ("onnx", "erm", "text_prompt", "clip_vit"),
    ("onnx", "erm", "projection", "clip_resnet"),
    ("onnx", "erm", "prefix", "hf_llama"),
    ("onnx", "erm", "prompt", "hf_bert"),
]
TEXT_BACKBONES = ("hf_bert", "hf_roberta", "hf_llama")
WITHOUT_SHORTCUTBENCH = """
import json, sys

for package in ("shortcutbench", "shortcutbench_methods", "shortcutbench_datasets"):
    sys.modules[package] = None
found = []
for code in json.load(sys.stdin):
    exec(code, scope := {})
    found.append(scope["model"](scope["prepare"](scope["inputs"])).tolist())
print(json.dumps(found))
"""


@pytest.fixture
def planned(trial, text_trial):
    def build(method, tuning, backbone, **more):
        make = text_trial if backbone in TEXT_BACKBONES else trial
        if backbone == "clip_resnet":
            more["model__image_size"] = 32
        return make(method, tuning, backbone, train__eval_every=None, **more)

    return build


@pytest.fixture
def loans_trial(sweep_file):
    loans().to_csv("loans.csv", index=False)
    (only,) = plan(sweep_file(vector_sweep())).trials.values()
    return only


def text_checkpoint(kind, **config):
    """A classifier of MNLI's three classes, in another order."""
    names = dict(enumerate(["neutral", "contradiction", "entailment"]))
    config = transformers.AutoConfig.for_model(kind, **SHAPE, id2label=names, **config)
    transformers.AutoModelForSequenceClassification.from_config(config).save_pretrained(kind)
    transformers.BertTokenizer(vocab=VOCABULARY).save_pretrained(kind)
    return Path(kind).resolve()


def assert_gives_recorded_logits(folder, trial, record):
    """On the test split, which the export's own check never sees, in batches of several sizes."""
    inputs = trial.dataset.load().splits["test"].inputs
    if isinstance(inputs, Texts):
        examples = list(zip(inputs.first, inputs.second, strict=True))[:9]
    else:
        examples = [inputs.open(row) for row in range(min(9, len(inputs)))]
    recorded = read_predictions(record, record.result().steps, "test").logits[: len(examples)]
    exec(card_code(folder)[0], scope := {})
    found = [scope["model"](scope["prepare"](batch)) for batch in (examples[:1], examples[1:])]
    np.testing.assert_allclose(np.concatenate(found), recorded, atol=1e-3)


@pytest.mark.parametrize(("format_", "method", "tuning", "backbone"), MODELS)
def test_each_kind_of_model(planned, record, format_, method, tuning, backbone):
    (trained,) = record(trial := planned(method, tuning, backbone))
    assert_gives_recorded_logits(exported(format_), trial, trained)


@pytest.mark.slow
def test_each_format_loads_without_shortcutbench(planned, loans_trial, record, tmp_path):
    # Waterbirds' images are not square, and at 16 px they have a margin and more patches.
    birds = {"name": "waterbirds", "root": write_waterbirds(tmp_path / "birds")}
    birds = {"dataset": birds, "model__image_size": 16}
    write_image(Path("photo.jpg"))
    table = loans(40).replace({"region": {"north": " North", "south": "west"}})
    table.to_csv("table.csv", index=False)
    photo, pair = ["photo.jpg"], [("A text.", "Its pair.")]
    cases = [
        (["onnx"], planned("cpt", "visual_prompt", "timm_vit", **birds), photo),
        (["onnx"], loans_trial, pd.read_csv("table.csv")),
        (["timm"], planned("erm", "full", "timm_resnet", **birds), photo),
        (["transformers", "peft"], planned("erm", "lora", "hf_vit", **birds), photo),
        (["transformers", "peft"], planned("erm", "lora", "hf_bert"), pair),
    ]
    codes, expected = [], []
    for number, (formats, trial, inputs) in enumerate(cases):
        record(trial)
        logits = shortcutbench.load(exported("bundle", f"bundle{number}")).logits(inputs)
        for format_ in formats:
            codes.append("".join(card_code(exported(format_, f"{format_}{number}"))))
            expected.append(logits)
    assert (
        str(Path(shortcutbench.__file__).parent).encode()
        not in Path("onnx0/model.onnx").read_bytes()
    )
    assert 0 < codes[0].find('"ORT_DISABLE_TELEMETRY"] = "1"') < codes[0].find("from onnxruntime")
    command = [sys.executable, "-c", WITHOUT_SHORTCUTBENCH]
    done = subprocess.run(command, input=json.dumps(codes), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    *predictions, found = done.stdout.splitlines()
    assert set(literal_eval(predictions[1])) <= {"no", "yes"}
    for logits, wanted in zip(json.loads(found), expected, strict=True):
        np.testing.assert_allclose(logits, wanted, atol=1e-3)


@pytest.mark.parametrize(
    ("format_", "kind", "tuning", "head"),
    [
        ("transformers", "distilbert", "head", "new"),
        ("transformers", "distilbert", "full", "pretrained"),
        ("peft", "roberta", "lora", "pretrained"),
    ],
)
def test_a_classifier_class_with_two_layers(text_trial, record, format_, kind, tuning, head):
    checkpoint = text_checkpoint(kind, **({"hidden_dim": 16} if kind == "distilbert" else {}))
    (trained,) = record(trial := text_trial("erm", tuning, checkpoint, model__head=head))
    assert_gives_recorded_logits(exported(format_), trial, trained)


def test_a_checkpoint_keeps_its_head_and_framing(trial, record, tmp_path):
    network = timm.create_model("test_resnet", num_classes=3, zero_init_last=False)
    network.pretrained_cfg |= {
        "input_size": (3, 32, 32),
        "crop_pct": 0.9,
        "interpolation": "bicubic",
    }
    names = {"label_names": ["high", "other", "low"]}
    timm.models.save_for_hf(network, "own", names, safe_serialization=True)
    record(
        trial(
            "pretrained", "head", tmp_path / "own", model__head="pretrained", model__image_size=None
        )
    )
    write_image(Path("photo.jpg"))
    logits = []
    for folder in ("own", exported("timm")):
        model = timm.create_model(f"local-dir:{folder}", pretrained=True).eval()
        prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
        logits.append(model(prepare(Image.open("photo.jpg"))[None]).detach())
    assert model.pretrained_cfg["label_names"] == ["low", "high"]
    np.testing.assert_allclose(logits[1], logits[0][:, [2, 0]], atol=1e-5)


def test_a_framing_that_the_library_rounds_differently_is_named(trial, record, export):
    framed = {"name": "colored_digits", "framing": {"keep_aspect": True, "margin": 1.4}}
    (trained,) = record(planned := trial(dataset=framed))
    done = export("--format=transformers")
    assert done.code == 0
    assert "rounds the crop differently" in done.err
    assert_gives_recorded_logits(Path("bundle"), planned, trained)
    assert export("--replace").code == 0  # Although Python has cached the shipped code.


@pytest.mark.parametrize(
    ("format_", "model", "reason", "other"),
    [
        ("timm", ("erm", "head", "hf_vit"), "is not from timm", "transformers"),
        ("transformers", ("erm", "head", "timm_vit"), "is not from transformers", "timm"),
        ("peft", ("erm", "full", "hf_vit"), "no adapter for full", "transformers"),
        ("timm", ("erm", "visual_prompt", "timm_vit"), "adds layers or tokens", "onnx"),
        ("transformers", ("erm", "feature_adapter", "hf_vit"), "after the backbone", "onnx"),
        ("transformers", ("erm", "adapter", "hf_bert"), "adds layers or tokens", "onnx"),
        ("transformers", ("erm", "prefix", "hf_bert"), "adds layers or tokens", "peft"),
        ("peft", ("erm", "prompt", "hf_bert"), "would read the prompt's", "onnx"),
        ("peft", ("erm", "lora", "hf_llama"), "has a bias", "onnx"),
    ],
)
def test_a_refusal_names_another_format(planned, record, export, format_, model, reason, other):
    record(planned(*model, train__steps=1))
    message = export("--format", format_).refusal()
    assert reason in message
    assert f"Try --format {other}, or else --format bundle" in message
    assert not Path("bundle").exists()


def test_wrong_files_never_replace_an_export(trial, record, export, bench, monkeypatch):
    record(trial(backbone="timm_resnet"))
    assert export("--format=timm").code == 0
    fields = json.loads(Path("bundle/export.json").read_bytes())
    files = [path for path in Path("bundle").rglob("*") if path.is_file()]
    assert fields["files"] == sorted(str(path.relative_to("bundle")) for path in files)
    assert len({path.stat().st_mode for path in files}) == 1
    page = (manual.DOCS / "shipping.md").read_text(encoding="utf-8")
    assert [name for name in fields if f"`{name}`" not in page] == []
    Path("bundle/notes.txt").write_text("mine")
    assert "would delete" in export("--format=timm", "--replace").refusal()
    Path("bundle/notes.txt").unlink()
    before = snapshot_of(Path("bundle"))
    assert "Add --replace" in export("--format=onnx").refusal()
    assert "Use --format bundle" in export("--format=timm", "--each=seed").refusal()
    assert "with --format bundle" in bench("predict", "bundle", "photo.png").refusal()
    with pytest.raises(InputError, match="Did you mean 'onnx'"):
        exported("ONNX")
    monkeypatch.setattr(layers, "normalization", lambda _: {"mean": [0] * 3, "std": [0.01] * 3})
    assert "not give its recorded predictions" in export("--format=timm", "--replace").refusal()
    assert snapshot_of(Path("bundle")) == before
    assert export("--replace").code == 0
    assert not Path("bundle/export.json").exists()


@pytest.mark.parametrize(
    ("format_", "backbone"),
    [("transformers", "hf_bert"), ("peft", "hf_vit"), ("timm", "timm_resnet")],
)
def test_mlflows_own_flavours(planned, record, store, monkeypatch, format_, backbone):
    sizing = {"model__image_size": 12} if format_ == "peft" else {}
    record(planned("erm", "head" if format_ == "timm" else "lora", backbone, **sizing))
    write_image(Path("photo.png"))
    lookups = []
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *_, **__: lookups.append(host) or [])
    folder, address = shortcutbench.export_model("out", format=format_, select="last", mlflow=True)
    served, bundle = mlflow.pyfunc.load_model(address), shortcutbench.load(exported("bundle"))
    assert lookups == []
    assert ("pytorch" if format_ == "timm" else "transformers") in served.metadata.flavors
    assert served.metadata.metadata["classes"] == bundle.classes
    assert "shortcutbench" not in next(Path("runs").rglob("requirements.txt")).read_text()
    if format_ == "timm":
        exec(card_code(folder)[0], scope := {})
        found = served.predict(scope["prepare"]([Image.open("photo.png")])["pixel_values"])
        np.testing.assert_allclose(found, bundle.logits(["photo.png"]), atol=1e-3)
        return
    if format_ == "peft":
        inputs = ["photo.png"] * 2
        request = [base64.b64encode(Path("photo.png").read_bytes()).decode()] * 2
        answer = pd.DataFrame([*served.predict(request)[0]])  # The first column has the best class.
    else:
        inputs = [("The cat saw it [SEP] . " * 20, "No ."), ("It is in .", "Never .")]
        answer = served.predict(pd.DataFrame(inputs, columns=["text", "text_pair"]))
    assert answer["label"].tolist() == bundle.predict(inputs)
    np.testing.assert_allclose(answer["score"], bundle.probabilities(inputs).max(1), atol=1e-4)


@pytest.mark.slow
def test_mlflow_serves_an_onnx_model(loans_trial, record, store, export, tmp_path):
    record(loans_trial)
    done = export("--format=onnx", "--mlflow")
    assert done.code == 0, done.err
    folder, address = done.out.split()
    exec(card_code(Path(folder))[0], scope := {})
    rows, port = loans(5).to_dict("records"), free_port()
    body = json.dumps({"inputs": {"vectors": scope["prepare"](rows)["vectors"].tolist()}})
    programs = Path(sys.executable).parent
    variables = environment(tmp_path / "home") | OFFLINE | {"MLFLOW_TRACKING_URI": store}
    variables["PATH"] = f"{programs}:{variables['PATH']}"
    command = [programs / "mlflow", "models", "serve", "--model-uri", address]
    command += ["--env-manager", "local", "--host", "127.0.0.1", "--port", str(port)]

    def listens():
        assert server.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(command, env=variables) as server:
        try:
            wait_until(listens)
            url, headers = (
                f"http://127.0.0.1:{port}/invocations",
                {"Content-Type": "application/json"},
            )
            with build_opener(ProxyHandler({})).open(Request(url, body.encode(), headers)) as reply:
                found = json.load(reply)["predictions"]["logits"]
        finally:
            kill(family(server))
    np.testing.assert_allclose(
        found, shortcutbench.load(exported("bundle")).logits(rows), atol=1e-3
    )
