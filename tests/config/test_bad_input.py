import shutil

import pytest
import torch

from commands import snapshot_of, write_waterbirds
from processes import free_port

BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(9))
HUGE_GRID = f"{{grid: {list(range(1, 101))}}}"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("method: erm\nseed: [0]", "line 2: seed: unknown key. Did you mean 'seeds'?"),
        (
            "method: erm\ntrain:\n  steps: 1\n  lrr: 1",
            "line 4: train.lrr: unknown key. Did you mean",
        ),
        (
            "runs:\n- method: erm\n- methd: erm",
            "line 3: methd: unknown key. Did you mean 'method'?",
        ),
        (
            "method: groupdro",
            "line 1: method: unknown method 'groupdro'. Did you mean 'group_dro'?",
        ),
        (
            "method: erm\ndataset: digits_colored",
            "line 2: dataset: unknown dataset 'digits_colored'",
        ),
        ("method: erm\nselect: best", "line 2: select: unknown selection rule 'best'"),
        ("method: {name: cpt, cc: 1}", "line 1: method.cc: unknown key for cpt. Did you mean 'c'?"),
        ("method: {name: erm, c: [1]}", "line 1: method.c: unknown key for erm. Remove it."),
        ("method: {c: [1]}", "line 1: method: it has no name. Choose from: "),
        ("method: [erm, cpt]", "line 1: method: found a list. To compare its entries, write {grid"),
        ("runs: [erm]", "line 1: runs: found 'erm'. Write each run as a mapping"),
        ("runs: []", "line 1: runs: found []. Give a list with at least one entry."),
        ("seeds: [0]", "tiny.yaml: method: this key is required."),
        ("method: {name: group_dro, form: argmax, eta: 1}", "line 1: method.eta: no run uses it"),
        (
            "method: erm\ntrain: {steps: 1, optimizer: adam, momentum: 0}",
            "momentum: no run uses it",
        ),
        ("method: erm\nsearch: {draws: 3}", "line 2: search: no run uses it"),
        (
            "method:\n  name: cpt\n  c: [1, 2]",
            "line 3: method.c: found 2 values, [1, 2], but there",
        ),
        (
            "method: {name: cpt, c: [1, 0, 1, 1]}",
            "method.c: found 0, but it should be greater than",
        ),
        (
            "method: {name: cpt, c: [1, .nan, 1, 1]}",
            "method.c: found nan, but it should be a finite",
        ),
        ("method: {name: cpt, c: {low: 2}}", "method.c: unknown group 'low'. Choose from: low_red"),
        ("method: {name: cpt, c: '1,1,1,1'}", "method.c: found '1,1,1,1', but it should be a list"),
        ("method: erm\ntrain: {steps: 1, epochs: 1}", "train.epochs: found 1 beside steps"),
        ("method: erm\ntrain: {steps: 1, lr: '0,1'}", "train.lr: found '0,1', but it should be a"),
        ("method: cpt\ntrain: {steps: 1, batch_size: 3}", "train.batch_size: found 3, but cpt's"),
        ("method: erm\ntrain: {steps: 1, lr: {loguniform: [0, 1]}}", "with 0 < low < high"),
        ("method: erm\ntrain: {steps: 5, lr:0.1}", "line 2: 'lr:0.1' has no value. Put a space"),
        ("method: erm\ntrain: {steps: 1,000}", "line 2: '000' has no value."),
        ("method: erm\ntrain: {steps: true}", "train.steps: found true, but it should be a number"),
        ("method: {name: cpt, cc: 3}\nruns: [method: erm]", "line 1: method: no run uses cpt"),
        ("method: erm\nseeds: {choice: [[0], [1]]}", "line 2: seeds: it cannot be searched"),
        ("method: erm\ndataset: {name: waterbirds, root: ~nobodys/x}", "x is not a folder"),
        ("method: erm\nseeds: [1, 1]", "line 2: seeds: found [1, 1]. List each seed once."),
        ("method: erm\nseeds: 3", "line 2: seeds: found 3, but it should be a list."),
        ("method: erm\nname: ../up", "line 2: name: found '../up', but it names a folder."),
        (
            "method: erm\nmethod: cpt",
            'line 2: while constructing a mapping, found duplicate key "m',
        ),
        ("method:\n\tname: erm", "cannot start any token. Indent with spaces"),
        ("method: !!python/object/apply:os.getcwd []", "could not determine a constructor"),
        (
            "method: erm\ndataset: {name: waterbirds, root: gone}",
            "gone is not a folder. Point root",
        ),
        (
            "method: erm\nmodel: {backbone: gone, tuning: head}",
            "line 2: model.backbone: found 'gone'",
        ),
        (
            "method: erm\nmodel: {backbone: 'timm:resnet18.a1_in1', tuning: head}",
            "'resnet18.a1_in1k'?",
        ),
        ("method: erm\nresources: {cpus: 9999}", "line 2: resources.cpus: found 9999, but this"),
        (
            f"method: erm\nresources: {{gpus: {torch.cuda.device_count() + 1}}}",
            f"but this machine has {torch.cuda.device_count()} GPUs",
        ),
        (
            "method: erm\nselect: auroc\ndataset: {name: sample_digits, change: one_val_class}",
            "line 2: select: auroc is undefined on this val split",
        ),
        ("method: {name: [erm, cpt]}", "line 1: method.name: found a list. To compare"),
        ("method: erm\ntrain: {steps: [1, 2]}", "To compare values, write {grid: [...]}."),
        ("method: erm\ntrain.lr: 1", "line 2: train.lr: unknown key. Write lr under train."),
        (r'dataset: {name: waterbirds, root: "D:\new\01"}', "backslashes in single quotes"),
        (r'dataset: {name: waterbirds, root: "C:\Users"}', "backslashes in single quotes"),
        ("method: \u201cerm\u201d", 'left double quotation mark (\u201c). Type a plain "'),
        ("runs:\n  \u2013 method: erm", "line 2: \u2013 method has the en dash"),
        ("```yaml\nmethod: erm", "Remove the lines of Markdown"),
        pytest.param(BOMB, "its aliases expand to over 100,000 values", id="alias bomb"),
        pytest.param(f"a: &a [{'*a, ' * 999}]", "its aliases expand to over", id="wide loop"),
        ("method: &a {name: erm, again: *a}", "line 1: values can be nested 40 deep"),
        pytest.param(
            "method: erm\ntrain: {steps: 1, lr: {uniform: [1, 2]}}\nsearch: {draws: 1000000000}",
            "a sweep can have 100,000 trials",
            id="huge search",
        ),
        pytest.param("#" * 100_001, "a sweep file can hold 100,000 bytes", id="huge file"),
        pytest.param(
            f"method: erm\ntrain: {{steps: {HUGE_GRID}, lr: {HUGE_GRID}, batch_size: {HUGE_GRID}}}",
            "a sweep can have 100,000 trials",
            id="huge grid",
        ),
    ],
)
def test_a_mistake_in_the_file_is_located_and_nothing_is_written(
    bench, sweep_file, tmp_path, text, message
):
    assert message in bench("sweep", sweep_file(text), "--inline").refusal()
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (
            ["--set", "train.lr=-1"],
            "--set train.lr=-1: train.lr: found -1, but it should be greater",
        ),
        (["--set", "train.lr="], "expected KEY=VALUE"),
        (["--tracking-uri", "sqlite://x.db"], "Write sqlite:///PATH"),
        (["--set", "train.lr"], "--set train.lr: expected KEY=VALUE"),
        (["--set", "trian.lr=1"], "--set trian.lr=1: trian: unknown key. Did you mean 'train'?"),
        (["--set", "seeds=[0"], "--set seeds=[0: while parsing a flow sequence"),
        (["--set", "model.image_size=2"], "model.image_size: hf_vit gives no features for 2 px"),
        (["--out", "tiny.yaml/runs"], "tiny.yaml is not a folder that you can write to"),
        (["--address", "auto"], "--inline runs here, and --address on a cluster"),
        (["--tracking-uri", "mlruns"], "'mlruns' names neither a database nor a server"),
    ],
)
def test_a_mistake_in_a_flag_is_named(bench, sweep_file, flags, message, monkeypatch, tmp_path):
    monkeypatch.setenv("BENCH_CACHE", str(tmp_path / "cache"))
    assert message in bench("sweep", sweep_file(), "--inline", *flags).refusal()


def test_a_cluster_that_is_not_there(bench, sweep_file):
    dead = f"127.0.0.1:{free_port()}"
    assert f"nothing answers at {dead}" in bench("sweep", sweep_file(), "--address", dead).refusal()
    assert "HOST:PORT" in bench("sweep", sweep_file(), "--address", f"ray://{dead}").refusal()
    for secret in (f"ray://me:hush@{dead}", f"me:hush@{dead}", f"ray://{dead}?token=hush"):
        assert "hush" not in bench("sweep", sweep_file(), "--address", secret).refusal()


def test_a_missing_sweep_file(bench):
    assert "there is no sweep file gone.yaml" in bench("sweep", "gone.yaml").refusal()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model__tuning": "visual_prompt"}, "model.tuning: visual_prompt needs a plain vision"),
        ({"model__tuning": "full", "train__micro_batch_size": 4}, "hf_resnet has batch norm"),
    ],
)
def test_a_model_that_cannot_work_is_refused_up_front(
    sweep, sweep_file, backbones, settings, message
):
    done = sweep(sweep_file(), model__backbone=backbones / "hf_resnet", **settings)
    assert message in done.refusal()
    assert "started" not in done.err


def test_damaged_weights(sweep, sweep_file, backbones, tmp_path):
    folder = shutil.copytree(backbones / "hf_vit", tmp_path / "damaged")
    (folder / "model.safetensors").write_bytes(b"cut off")
    assert "cannot load damaged" in sweep(sweep_file(), model__backbone=folder).refusal()


def test_an_unreachable_model(start_bench, sweep_file, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    process = start_bench("sweep", sweep_file(), "--set", "model.backbone=hf:nobody/nothing")
    _, err = process.communicate(timeout=120)
    assert process.returncode == 2
    assert "model.backbone: cannot get 'nobody/nothing' from the Hugging Face hub" in err
    assert "Traceback" not in err


@pytest.mark.parametrize("tuning", ["head", "full"])
def test_a_bad_image_stops_the_sweep_and_leaves_its_records_alone(
    sweep, sweep_file, tmp_path, tuning
):
    birds = write_waterbirds(tmp_path / "birds")
    file = sweep_file("method: erm\ndataset: {name: waterbirds, root: birds}")
    assert sweep(file, model__tuning=tuning).code == 0
    before = snapshot_of(tmp_path / "runs" / "tiny")

    image = birds / "001.Bird" / "Bird_23.jpg"
    image.write_bytes(image.read_bytes()[:-100])
    assert "Bird_23.jpg is not a readable image" in sweep(file, model__tuning=tuning).refusal()
    image.unlink()
    assert "metadata.csv, line 25: there is no image" in sweep(file).refusal()
    assert snapshot_of(tmp_path / "runs" / "tiny") == before
