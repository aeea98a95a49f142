import csv
import gzip
import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file

from commands import snapshot_of, write_waterbirds
from shortcutbench.records.folder import SweepFolder

OUT = Path("runs/tiny")


def only_record():
    (folder,) = (OUT / "trials").iterdir()
    return folder


def test_a_record_holds_what_reproduces_its_metrics(sweep, sweep_file, bench, trial):
    sweep(sweep_file("method: cpt"))
    (row,) = bench("trials", OUT, "--format", "json").json()
    planned, step = trial("cpt"), row["selected_step"]
    expected = {"key": planned.key, "status": "finished", "seed": 0, "dataset": "colored_digits"}
    expected |= {"method": "cpt", "method.c": [1, 1, 1, 1], "train.lr": 0.05, "steps": 6}
    expected |= {"trainable_parameters": 34, "trainable_share": 0, "resumed_from_step": 0}
    assert expected.items() <= row.items()
    assert row["train_seconds"] > 0

    predictions = pd.read_parquet(only_record() / "predictions.parquet")
    test = predictions[(predictions.split == "test") & (predictions.step == step)]
    by_group = (test.prediction == test.label).groupby(test.group).mean()
    assert by_group.min() == pytest.approx(row["test.worst_group_acc"])
    head = planned.build_model(cached=True)
    head.load_trained_state(load_file(only_record() / "weights" / f"step-{step}.safetensors"))
    logits = head(torch.tensor(planned.inputs.open("test"))).logits
    torch.testing.assert_close(logits, torch.tensor(np.stack(test.logits)))

    sizes = json.loads((only_record() / "config.json").read_text())["group_sizes"]
    assert [sum(groups.values()) for groups in sizes.values()] == [1000, 300, 497]

    provenance = json.loads((only_record() / "provenance.json").read_text())
    assert provenance["versions"]["torch"] in torch.__version__
    assert (provenance["threads"], provenance["data_fingerprint"]) == (1, planned.card.fingerprint)


def test_a_stored_config_reruns_to_the_same_predictions(sweep, sweep_file):
    sweep(sweep_file("method: {name: cpt, c: {low_red: 2}}"), model__tuning="visual_prompt")
    stored = json.loads((only_record() / "config.json").read_text())
    config = stored["config"]
    config["seeds"] = [config.pop("seed")]
    config["model"]["backbone"] = stored["locations"]["model.backbone"]
    Path("again.yaml").write_text(json.dumps(config | {"resources": {"cpus": 1, "gpus": 0}}))
    assert sweep("again.yaml").code == 0
    rerun = Path("runs/again/trials", stored["key"], "predictions.parquet")
    assert rerun.read_bytes() == (only_record() / "predictions.parquet").read_bytes()


def test_a_damaged_result_is_named_and_never_overwritten(sweep, sweep_file, bench):
    sweep(sweep_file())
    (only_record() / "result.json").write_text('{"format": 1, "sta')
    before = snapshot_of(OUT)
    table = bench("table", OUT)
    assert "result.json is damaged" in table.err
    assert "0 of 1" in table.out
    assert "result.json is damaged" in sweep(sweep_file()).refusal()
    assert snapshot_of(OUT) == before


def test_a_newer_format_asks_for_an_upgrade(bench):
    OUT.mkdir(parents=True)
    (OUT / "sweep.json").write_text('{"format": 999}')
    assert "Upgrade shortcutbench" in bench("trials", OUT).refusal()


def test_csv_holds_every_field(sweep, sweep_file, bench):
    sweep(sweep_file("method: {grid: [erm, cpt]}"))
    erm, cpt = csv.DictReader(io.StringIO(bench("trials", OUT, "--format", "csv").out))
    as_json = bench("trials", OUT, "--format", "json").json()[1]
    assert cpt.keys() == as_json.keys()
    assert float(cpt["test.acc"]) == as_json["test.acc"]
    assert (erm["method.c"], json.loads(cpt["method.c"])) == ("", [1, 1, 1, 1])


def test_a_compact_copy_gives_the_same_table_without_weights_or_paths(
    sweep, sweep_file, bench, tmp_path
):
    write_waterbirds(tmp_path / "birds")
    done = sweep(sweep_file("method: {grid: [erm, cpt]}\ndataset: {name: waterbirds, root: birds}"))
    assert bench("archive", OUT).code == 0
    assert bench("table", "results/tiny").out == done.out

    files = snapshot_of(Path("results"))
    names = {"sweep.json", "trials.jsonl.gz", "histories.jsonl.gz"}
    assert {path.name for path in files} == names | {
        "predictions.parquet",
        "examples.parquet",
        "sweep.yaml",
    }
    contents = (gzip.decompress(b) if f.suffix == ".gz" else b for f, (b, _) in files.items())
    assert not any(str(tmp_path.parent).encode() in content for content in contents)
    predictions, examples = (
        pd.read_parquet(f"results/tiny/{name}.parquet") for name in ("predictions", "examples")
    )
    copy = SweepFolder.open(Path("results/tiny"))
    for record in SweepFolder.open(OUT).records():
        full = pd.read_parquet(record.folder / "predictions.parquet")
        own = predictions[predictions.key == record.info.key].reset_index(drop=True)
        assert own.drop(columns="key").equals(full[["step", "split", "scored", "prediction"]])
        last = full[full.step == 6].reset_index()[["split", "id", "label", "group"]]
        assert examples.drop(columns="data").equals(last)
        compact = copy.record(record.info.key)
        assert (compact.history(), compact.provenance()) == (record.history(), record.provenance())


def test_a_compact_copy_takes_no_new_trials_and_names_its_damage(sweep, sweep_file, bench):
    sweep(sweep_file())
    bench("archive", OUT)
    assert "is a compact copy" in sweep(sweep_file("method: cpt"), "--out=results/tiny").refusal()
    Path("results/tiny/trials.jsonl.gz").write_text('{"key": "cut')
    assert "trials.jsonl.gz is missing or damaged" in bench("table", "results/tiny").refusal()


def test_archiving_overwrites_nothing_unasked(sweep, sweep_file, bench):
    sweep(sweep_file())
    sweep(sweep_file(), "--out", "other")
    bench("archive", OUT)
    assert "Add --replace" in bench("archive", OUT).refusal()
    Path("results/tiny/table.md").write_text("kept")
    Path("results/tiny/trials/stale").mkdir(parents=True)
    assert bench("archive", OUT, "--replace").code == 0
    assert Path("results/tiny/table.md").read_text() == "kept"
    assert not Path("results/tiny/trials/stale").exists()
    assert "would overwrite" in bench("archive", OUT, "--to", "runs", "--replace").refusal()
    assert "not a compact copy" in bench("archive", "other", "--to", "runs", "--replace").refusal()
