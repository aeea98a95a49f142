from unittest.mock import Mock

import pytest
import torch

from shortcutbench.doctor.on_device import Examination
from shortcutbench.models.fast import blocks
from shortcutbench.testing.harness import started
from text_files import write_mnli


def test_lora_on_bert_names_its_card_and_predicts(bench, sweep_file, backbones, tmp_path):
    file = sweep_file(f"""method: erm
dataset: {{name: mnli, root: {write_mnli(tmp_path / "mnli")}}}
model: {{backbone: {backbones / "hf_bert"}, tuning: lora, max_length: 40}}
resources: {{cpus: 1}}""")
    done = bench("sweep", file, "--inline")
    assert done.code == 0, done.err
    assert torch.cuda.get_device_name() in done.err.splitlines()[0]
    assert bench("export", "runs/tiny", "--out", "model").code == 0
    (tmp_path / "new.csv").write_text("text,text_pair\nA dog runs .,It runs .\n")
    for device in ("cuda", "cpu"):
        assert bench("predict", "model", "new.csv", "--device", device).out.count("\n") == 2


def test_the_doctors_trial_runs_in_both_precisions():
    found = {finding.subject: finding for finding in Examination({}, {}, {}, seconds=0)("cuda")}
    assert "FAILED" not in [finding.status for finding in found.values()]
    assert ("bf16" in found["trial"].observed) == (found["bf16"].status == "ok")


def test_tf32_lasts_for_one_trial(trial):
    for precision, expected in (("tf32", "high"), ("fp32", "highest")):
        started(trial(train__precision=precision), "cuda")
        assert torch.get_float32_matmul_precision() == expected


@pytest.fixture
def _no_compiler(monkeypatch):
    monkeypatch.setattr(torch, "compile", Mock(side_effect=RuntimeError("no C compiler")))
    caches = (blocks.compiled_block, blocks.compiler_problem)
    for cached in caches:
        cached.cache_clear()
    yield
    for cached in caches:
        cached.cache_clear()


@pytest.mark.usefixtures("_no_compiler")
def test_prompts_train_without_a_compiler(trial):
    loop = started(trial("cpt", "visual_prompt", train__precision="bf16"), "cuda")
    assert len([*loop.run()]) == 6
    assert "no C compiler" in blocks.compiler_problem()
