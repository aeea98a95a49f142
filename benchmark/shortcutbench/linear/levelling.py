"""The biases that give the worst group its best accuracy, found on held-out logits.

Equal weights give the best mean of the groups' losses, which can leave one class's worst group
far behind another's. Moving the threshold between the classes levels them.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from shortcutbench.linear.lbfgs import minimize

BLUR = 0.2
"""Of the logits' spread. An example this near the threshold counts as partly wrong."""
SOFTNESS = 0.03
"""Groups whose error rates lie about this near the worst count beside it."""
PRIOR_EXAMPLES = 10
"""Each group's error rate is drawn towards the groups' mean, as by so many more examples."""
RIDGE = 1e-4


class Levelled(NamedTuple):
    biases: Tensor
    """What to add to each class's logit."""
    error: float
    """The worst group's error rate with them, smoothed."""


@torch.no_grad()
def level_groups(logits: Tensor, labels: Tensor, groups: Tensor) -> Levelled:
    """For logits of shape (examples, classes), from a model that has not seen these examples."""
    _, groups, sizes = groups.unique(return_inverse=True, return_counts=True)
    present, labels = labels.unique(return_inverse=True)
    trust = sizes.double() / (sizes + PRIOR_EXAMPLES)
    shares = trust / trust.sum()
    scores, weights = logits[:, present].double(), (shares / sizes)[groups]
    centred = scores - scores.mean(1, keepdim=True)
    variance = (weights @ (centred - weights @ centred).square()).sum() / max(len(present) - 1, 1)
    unit = BLUR * (2 * variance).sqrt().clamp(min=1e-12)
    own = one_hot(labels).double()

    def objective(shifts: Tensor, _: Tensor) -> tuple[Tensor, Tensor]:
        answers = (scores / unit + shifts).softmax(1)
        right = (answers * own).sum(1)
        rates = 1 - right.new_zeros(len(sizes)).index_add(0, groups, right) / sizes
        errors = (shares @ rates).lerp(rates, trust) / SOFTNESS
        pulls = errors.softmax(0) * trust
        pulls += (1 - pulls.sum()) * shares
        gradient = ((pulls / sizes)[groups] * right) @ (answers - own) + RIDGE * shifts
        return SOFTNESS * errors.logsumexp(0) + RIDGE * shifts.square().sum(1) / 2, gradient

    start = scores.new_zeros(1, len(present))
    shifts = minimize(objective, start, lambda vectors, _: vectors / SOFTNESS)
    biases = logits.new_zeros(logits.shape[1]).index_add(0, present, (unit * shifts[0]).to(logits))
    return Levelled(biases, float(objective(shifts, start)[0]))
