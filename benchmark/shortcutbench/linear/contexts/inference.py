"""Which examples are hard, by the first model of contexts that the data supports."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from shortcutbench.linear.contexts.blurred import blurred_contexts
from shortcutbench.linear.contexts.clear_cut import clear_cut_contexts
from shortcutbench.linear.contexts.sample import FEWEST_HARD, Sample
from shortcutbench.linear.heads import fit_head, group_shares
from shortcutbench.linear.moments import chunks

RANKS = (8, 16, 32)
FITTED_ROWS = 50_000
LEAST_SKILL = 0.15
"""By which the held-out accuracies on easy and on hard examples must add up to more than 1."""


@dataclass(frozen=True)
class Contexts:
    hard: Tensor
    """For each example, whether it is outside its class's contexts. None is, after a fallback."""
    fallback: str = ""
    """Why the data supports no context."""


@torch.no_grad()
def infer_contexts(
    features: Tensor,
    labels: Tensor,
    rng: np.random.Generator,
    clusters: Tensor | None = None,
    ranks: Sequence[int] = RANKS,
    others: Sequence[tuple[Tensor, Tensor]] = (),
) -> Contexts:
    """`others` are further features and labels. They shape nothing, and their rows come last."""
    splits = [(features, labels), *others]
    classes, every = int(labels.max()) + 1, torch.cat([own for _, own in splits])
    nothing = torch.zeros_like(every, dtype=torch.bool)
    rows = torch.tensor(rng.permutation(len(labels))[:FITTED_ROWS], device=labels.device)
    sample = Sample.of(features[rows], labels[rows], classes, ranks)
    rule = sample.ranks and (blurred_contexts(sample, rng) or clear_cut_contexts(sample))
    if not rule:
        return Contexts(nothing, "no clear factor of the features goes with the classes")

    known = [(own, of.clamp(max=classes - 1)) for own, of in splits]
    parts = ((own[part], of[part]) for own, of in known for part in chunks(own, classes))
    hard = torch.cat([rule(own, of) != of for own, of in parts])
    sizes = labels[hard[: len(labels)]].bincount(minlength=int(every.max()) + 1)
    hard &= (sizes >= FEWEST_HARD)[every]
    if not (in_train := hard[: len(labels)]).any():
        return Contexts(nothing, "too few examples lie outside their class's context")
    if not _class_remains(features, labels, classes, in_train, rng, clusters):
        return Contexts(nothing, "nothing else tells the classes apart, as when labels are noisy")
    return Contexts(hard)


def _class_remains(
    features: Tensor,
    labels: Tensor,
    classes: int,
    hard: Tensor,
    rng: np.random.Generator,
    clusters: Tensor | None,
) -> bool:
    """Mislabelled examples also fit the model, with their true class as the context.

    But a head then gets them right only as often as it gets the others wrong.
    """
    groups = 2 * labels + hard
    shares = group_shares(groups, 1)
    head = fit_head(features, labels, classes, groups, shares, rng, clusters, margin=0)
    if head.accuracies is None:
        return False
    easy, others = (head.accuracies[start::2].nanmean() for start in (0, 1))
    two_standard_errors = 1 / math.sqrt(int(hard.sum()))
    return bool(easy + others - 1 > max(LEAST_SKILL, two_standard_errors))
