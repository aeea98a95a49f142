import numpy as np
import pytest
import torch

from shortcut_features import in_many_places, shortcut_features
from shortcutbench import infer_contexts, solve_linear
from shortcutbench.linear import heads


@pytest.mark.parametrize("options", [{}, {"l1": True}, {"hinge": True}])
def test_the_solver_gives_the_cpus_head(options):
    features, labels, _ = shortcut_features(200, context=1, signal=1)
    here, there = (
        solve_linear(features.to(at), labels.to(at), 2, torch.ones(1, 200), [10], **options)
        for at in ("cpu", "cuda")
    )
    assert there.is_cuda
    torch.testing.assert_close(there.cpu(), here, atol=0.01, rtol=0)


def test_contexts_are_found_from_a_sample_of_the_rows(monkeypatch):
    monkeypatch.setattr(heads, "CROSS_VALIDATED_ROWS", 100)
    features, labels, contexts = (own.cuda() for own in shortcut_features(600, 3))
    clusters = torch.arange(600, device="cuda") // 2
    hard = infer_contexts(features, labels, np.random.default_rng(0), clusters).hard
    assert (hard != (labels != contexts)).sum() < 5


def test_a_context_of_many_kinds_is_found():
    features, labels, contexts = (own.cuda() for own in in_many_places())
    hard = infer_contexts(features, labels, np.random.default_rng(0), ranks=[16]).hard
    assert (hard != (labels != contexts)).sum() < 10
