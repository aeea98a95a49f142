"""A speed-up counts only if both sides do the same work."""

import json
from importlib import import_module
from pathlib import Path

import pytest
import torch

from shortcutbench.testing.harness import build_stages
from shortcutbench.train.stages import stages_of, start_loop


@pytest.fixture
def benchmark_module(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent.parent / "speed")
    return import_module


@pytest.mark.filterwarnings("ignore:There is a performance drop")
@pytest.mark.parametrize("way", ["backward_passes", "autogram", "autojac"])
def test_a_peer_makes_the_update_of_the_shipped_step(trial, backbones, benchmark_module, way):
    prompts = {"name": "visual_prompt", "dropout": 0}
    planned = trial("cpt", prompts, "timm_vit", train__clip_norm=1)
    build_stages(stages_of(planned))
    loop, peers = start_loop(planned, "cpu"), benchmark_module("peers")
    model = peers.PromptedViT(peers.load_vit(backbones / "timm_vit", 8), dropout=0)
    peer = peers.Peer(model, planned.recipe.lr)
    flat = torch.nn.utils.parameters_to_vector
    start = flat(loop.model.trainable.values()).detach()
    torch.nn.utils.vector_to_parameters(start.clone(), peer.parameters)

    batch = loop.trainer.train.batch(loop.trainer.sample(0)[:16])
    getattr(peer, way)(batch.inputs, batch.labels, batch.groups)
    next(loop.run())
    ours, theirs = flat(loop.model.trainable.values()) - start, flat(peer.parameters) - start
    assert (ours - theirs).norm() < 1e-3 * ours.norm()


def test_pandas_gives_the_metrics_of_bench_score(benchmark_module, bench, tmp_path, capsys):
    benchmark_module("large_tables").write_predictions(file := tmp_path / "scores.csv", 2000)
    benchmark_module("table_peers").score(str(file))
    expected = json.loads(capsys.readouterr().out)
    found = bench("score", file, "--attribute=site", "--probability=p", "--json").json()
    assert found == pytest.approx(expected | {"train_weighted_acc": None})


def test_peak_memory_counts_what_is_alive_at_once(benchmark_module):
    weights = torch.zeros(2**18)  # 1 MiB.

    def step():
        kept = weights[:].add_(1) + 1
        for _ in range(3):
            torch.cat([kept, kept])

    assert benchmark_module("cpt_step").peak_mebibytes(step) == 3
