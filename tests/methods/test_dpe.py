from math import exp, sqrt

import numpy as np
import pytest
import torch

from shortcutbench import InputError
from shortcutbench.testing.harness import started, train
from shortcutbench_methods import DPE
from shortcutbench_methods.last_layer.dpe import even_subset
from shortcutbench_methods.last_layer.prototypes import PrototypeEnsemble

QUICK = {"name": "dpe", "heads": 2, "head_steps": 3}


def test_the_ensemble_averages_probabilities_of_distances_between_directions():
    along, across = torch.tensor([[1.0, -1, 0], [1, 1, -2]])
    head = PrototypeEnsemble(2)
    prototypes = torch.stack([3 * along, across, -along, along / 2]).view(2, 2, 3)
    head.hold(prototypes=prototypes, scales=torch.tensor([1, -0.5]))
    # The distances are 0 and sqrt(2) in the first head, and 2 and 0 in the second.
    first = (1 / (1 + exp(-sqrt(2))) + 1 / (1 + exp(1))) / 2
    found = (head(5 * along[None] + 7) / 30).exp()
    assert found[0].tolist() == pytest.approx([first, 1 - first], abs=1e-3)


def test_one_update_by_hand():
    """The example is at right angles to both prototypes, so each has the probability 1/2."""
    start, example = torch.eye(3)[:2], (torch.eye(3)[2:], torch.tensor([0]))
    earlier = torch.tensor([[[1.0, 2, 0], [0, -3, 0]]])
    prototypes, scale = DPE(diversity=8, head_lr=0.01).fit(start, earlier, [example])
    fit = 30 / 2 / sqrt(2) * torch.tensor([[0, 0, -1], [0, 0, 1]])
    # The inner products add up to less than 0, and are divided by 2 classes and 2 heads.
    gradient = fit + 10 * start - 8 * earlier[0] / 4
    torch.testing.assert_close(prototypes, start - 0.01 * gradient)
    assert scale == 1


@pytest.mark.parametrize(("sizes", "distinct"), [([90, 20], [20, 20]), ([90, 3], [16, 3])])
def test_a_subset_is_even_and_repeats_only_a_tiny_group(sizes, distinct):
    groups = np.repeat([0, 2], sizes)
    rows = even_subset(groups, np.random.default_rng(0))
    assert np.bincount(groups[rows])[::2].tolist() == [distinct[0]] * 2
    assert np.bincount(groups[np.unique(rows)])[::2].tolist() == distinct


@pytest.mark.parametrize("subsets", ["groups", "classes"])
def test_only_subsets_by_group_read_validation_and_no_step_is_chosen(trial, subsets):
    planned = trial(QUICK | {"subsets": subsets})
    assert not planned.trains_on_groups
    assert planned.trains_on_validation_groups == (subsets == "groups")
    first_stage = planned.earlier_runs["erm"].method.name
    assert (first_stage == "erm") == (subsets == "groups")
    assert [row["step"] for row in train(planned).history] == [0]


def test_each_head_starts_afresh_and_is_kept_from_those_before_it(trial, monkeypatch):
    seen, fit = [], DPE.fit

    def spy(self, start, earlier, batches):
        seen.append((start, earlier.clone()))
        return fit(self, start, earlier, batches)

    monkeypatch.setattr(DPE, "fit", spy)
    head = started(trial(QUICK | {"heads": 3})).model.head
    assert [earlier.equal(head.prototypes[:n]) for n, (_, earlier) in enumerate(seen)] == [True] * 3
    assert not seen[0][0].equal(seen[1][0])


def test_too_few_features_for_a_direction_are_refused(trial):
    model = trial().build_model()
    model.width = 2
    with pytest.raises(InputError, match="at least 3 features"):
        DPE().adapt(model, None)
