"""What a sweep and `bench doctor` say of the machine, and what a sweep would cost."""

import re
from pathlib import Path
from unittest.mock import Mock

import pytest
import torch
import transformers
from filelock import FileLock

from shortcutbench import InputError
from shortcutbench.config.resources import Resources
from shortcutbench.doctor.on_device import Examination
from shortcutbench.models.backbones import pretrained
from shortcutbench.models.classifier import use_precision
from shortcutbench.stage import Context
from shortcutbench.sweep.backends import node_check
from shortcutbench.sweep.machine import Machine
from shortcutbench.train import checkpoint
from tables import cells


@pytest.fixture
def one_card(monkeypatch):
    def install(name, capability=(7, 0)):
        monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
        monkeypatch.setattr(torch.cuda, "get_device_name", Mock(side_effect=[name] * 9))
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_120"])

    return install


@pytest.mark.parametrize(
    ("name", "cause"),
    [("V100", "capability 7.0, and this torch needs 7.5"), (RuntimeError("too old"), "driver")],
)
def test_an_unusable_card_is_refused_unless_the_sweep_asks_for_none(
    sweep, sweep_file, bench, one_card, name, cause
):
    one_card(name)
    refusal = sweep(sweep_file(), resources__gpus=None).refusal()
    assert cause in refusal
    assert "resources.gpus=0" in refusal
    assert not Path("runs/tiny").exists()
    assert sweep(sweep_file(), "--dry-run").code == 0
    done = bench("doctor")
    assert done.code == 1
    assert re.search(rf"FAILED +device: .*{cause}", done.out)


def test_a_nodes_card_is_checked_only_for_work_that_uses_it(one_card, monkeypatch):
    one_card("V100")
    monkeypatch.setattr(node_check, "_this_node", lambda: "the node a")
    node_check.NodeCheck()(uses_gpu=False)
    with pytest.raises(InputError, match=r"V100 \(on the node a\) cannot be used: .*gpus=0"):
        node_check.NodeCheck()(uses_gpu=True)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_the_first_line_says_why_there_is_no_gpu(sweep, sweep_file):
    assert re.match(r"devices: \d+ CPUs?, no GPU \(.+\)\n", sweep(sweep_file(), "--dry-run").err)


def test_more_than_one_gpu_for_a_trial_is_refused():
    with pytest.raises(InputError, match="a trial uses one GPU"):
        Machine(16, 4, 2**37).check(Resources(gpus=4))


@pytest.mark.usefixtures("sweep")
def test_the_doctor_passes_a_sound_machine_and_gives_remedies(bench, backbones):
    done = bench("doctor", "--seconds=0", "--model", backbones / "hf_vit")
    assert (done.code, "FAILED" in done.out) == (0, False)
    assert done.out.count("its locks work") == 2
    assert "CPT took" in done.out
    Path("file").touch()
    store = "--tracking-uri=sqlite:///file/mlflow.db"
    done = bench("doctor", "--seconds=0", "--out=file/runs", "--model=absent", store)
    assert done.code == 1
    assert re.findall(r"FAILED +([\w ]+):", done.out) == ["tracking store", "absent", "records"]


def test_the_doctor_sees_a_folder_that_is_not_shared_and_locks_that_do_not_hold(tmp_path):
    with FileLock(tmp_path / "held"):
        (tmp_path / "free").touch()
        locks = {name: tmp_path / name for name in ("held", "free", "absent")}
        held, free, absent = Examination(locks, {}, {}, 0)._folders()
    assert (held.remedy, "flock" in free.remedy, "shares" in absent.remedy) == ("", True, True)


def test_an_estimate_covers_every_job_and_writes_nothing(sweep, sweep_file, tmp_path, monkeypatch):
    monkeypatch.setenv("BENCH_CACHE", str(tmp_path / "cache"))
    file = sweep_file("method: {grid: [erm, jtt, dfr]}\ngroups: errors\nseeds: [0, 1]")
    done = sweep(file, "--dry-run", "--estimate")
    lines = cells(done.out, "Work", "Disk")
    kinds = ["features", "groups", "earlier", "erm,", "jtt,", "dfr,"]
    assert sorted(work.split()[0] for work, _ in lines) == sorted(kinds)
    assert lines[0][1] == "0.2 MB"  # 1,797 examples, each with 16 floats and a digest
    assert "Estimate: " in done.out
    assert [*tmp_path.glob("runs/tiny"), *tmp_path.glob("cache/features")] == []
    assert sweep(file).code == 0
    assert sweep(file, "--dry-run", "--estimate").out == "Nothing is left to run.\n"
    assert "Add --dry-run" in sweep(file, "--estimate").refusal()


def test_a_diverged_seed_can_be_allowed_but_a_failed_one_cannot(sweep, sweep_file):
    for fault, code in (("nan", 0), ("raise", 1)):
        file = sweep_file(f"method: {{name: sample_faulty, fault: {fault}}}")
        assert (sweep(file).code, sweep(file, "--allow-diverged").code) == (1, code)


def test_planning_loads_two_layers_of_a_large_model_at_most(
    sweep, sweep_file, backbones, monkeypatch
):
    shape = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2, "vocab_size": 99}
    network = transformers.LlamaModel(transformers.LlamaConfig(num_hidden_layers=5, **shape))
    network.save_pretrained("large")
    transformers.AutoTokenizer.from_pretrained(backbones / "hf_bert").save_pretrained("large")
    Path("t.csv").write_text("text,label\n" + "".join(f"a {n},{n % 2}\n" for n in range(40)))
    monkeypatch.setattr(pretrained, "LARGE_BYTES", 0)
    load = Mock(wraps=transformers.LlamaModel.from_pretrained)
    monkeypatch.setattr(transformers.LlamaModel, "from_pretrained", lambda *a, **k: load(*a, **k))
    file = sweep_file("""method: erm
dataset: {name: table, path: t.csv, text: text}
model: {backbone: large, tuning: lora}""")
    assert sweep(file, "--dry-run").code == 0
    assert [call.kwargs["config"].num_hidden_layers for call in load.mock_calls] == [2]


def test_bf16_weights_need_bf16_steps_and_a_frozen_backbone(trial):
    with pytest.raises(InputError, match=r"need train\.precision: bf16"):
        trial(model__weights="bf16")
    halved = {"model__weights": "bf16", "train__precision": "bf16"}
    assert trial(**halved).inputs.key != trial(train__precision="bf16").inputs.key
    with pytest.raises(InputError, match="bf16 is for frozen weights"):
        trial(tuning="full", **halved).build_model()


def test_a_slow_checkpoint_stretches_the_interval_and_shared_tensors_survive(monkeypatch):
    clock = Mock(monotonic=Mock(side_effect=[0, 300, 360, 360 + 1199, 360 + 1200]))
    monkeypatch.setattr(checkpoint, "time", clock)
    checkpoints, weights = (
        checkpoint.Checkpoints(Path("saved"), Context("cpu", print, 300)),
        torch.arange(6.0),
    )
    checkpoints.save({"tied": [weights, weights], "part": weights[2:4]})
    assert (checkpoints.is_due(), checkpoints.is_due()) == (False, True)
    loaded = checkpoints.load()
    assert (loaded["tied"][1].tolist(), loaded["part"].tolist()) == (weights.tolist(), [2, 3])


@pytest.mark.parametrize("has_it", [False, True])
def test_bf16_on_a_cpu_that_emulates_it_is_named_at_the_start(
    sweep, sweep_file, monkeypatch, has_it
):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx2": True, "amx_bf16": has_it})
    done = sweep(sweep_file(), "--dry-run", train__precision="bf16")
    assert ("no bf16 instructions" in done.err) != has_it


def test_fp32_switches_off_tf32_in_convolutions_too():
    use_precision("tf32", "cuda")
    assert torch.backends.cudnn.allow_tf32
    use_precision("fp32", "cuda")
    assert not torch.backends.cudnn.allow_tf32
