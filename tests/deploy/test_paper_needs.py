"""The needs that the paper sweeps state are those that paper_needs.py computes."""

import operator
import re
from pathlib import Path
from runpy import run_path

import pytest
import torch

from commands import plan
from text_files import write_fever, write_mnli

ROOT = Path(__file__).parents[2]
FILES = {path.stem: path for path in sorted(ROOT.glob("sweeps/paper/*.yaml"))}
REMEDY = "run `python deploy/paper_needs.py`"


@pytest.fixture(scope="module")
def script():
    return run_path(str(ROOT / "deploy" / "paper_needs.py"))


@pytest.mark.parametrize("name", FILES)
def test_a_sweep_states_its_trials(script, name):
    (stated,) = re.findall(r"^# Needs: (\d+) trials", FILES[name].read_text(), re.MULTILINE)
    assert int(stated) == len(script["trials_of"](FILES[name])), REMEDY


@pytest.mark.parametrize("name", ["cpt_group_curves", "curriculum_table9"])
def test_a_sweep_states_what_is_computed(script, name):
    text = FILES[name].read_text()
    assert script["with_needs"](text, script["needs_of"](FILES[name])) == text, REMEDY


def test_the_manuals_command_for_bf16_weights_plans(backbones, tmp_path):
    manual = (ROOT / "docs" / "clusters.md").read_text()
    file, flags = re.search(r"^bench sweep (\S+) (.*model.weights=.*)", manual, re.M).groups()
    settings = dict(re.findall(r"--set (\S+)=(\S+)", flags)) | {"seeds": [0], "train.lr": 1e-4}
    settings |= {
        "model.backbone": backbones / "hf_llama",
        "method.auxiliary": backbones / "hf_bert",
    }
    write_mnli(tmp_path / "data" / "mnli")
    write_fever(tmp_path / "data" / "fever")
    planned = plan(ROOT / file, settings)
    planned.check_models(planned.trials, operator.call)
    assert {trial.model.values()["weights"] for trial in planned.trials.values()} == {"bf16"}


def test_the_peak_counts_what_a_backward_pass_needs_and_neither_views_nor_freed_tensors(script):
    def peak(inputs):
        with script["PeakMemory"]() as memory:
            inputs.view(10, 25).exp().exp().exp().exp()
        return memory.peak

    assert peak(torch.empty(250, device="meta")) == 2000
    assert peak(torch.empty(250, device="meta", requires_grad=True)) == 4000
