"""CPT outside the benchmark, for a PyTorch loop of your own."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor

from shortcutbench_methods.multi_objective.cpt import epo_weights, paper_weights


def cpt_weights(
    gradients: Tensor,
    losses: Tensor,
    c: Sequence[float] | Tensor | None = None,
    *,
    form: Literal["paper", "epo"] = "paper",
    epsilon: float = 1e-4,
) -> Tensor:
    """The weights w of one CPT step, which descends along `w @ gradients`.

    `losses` holds the mean losses of a batch's K groups, and `gradients`, of shape
    (K, parameters), their gradients. `c` is the controlling vector, by default all ones. In the
    paper's form it also scales the losses, so the weights then include it.
    """
    c = [1.0] * len(losses) if c is None else c
    preference = torch.as_tensor(c, dtype=torch.float64, device=losses.device)
    if gradients.ndim != 2 or not losses.shape == preference.shape == gradients.shape[:1]:
        shapes = ", ".join(str(tuple(t.shape)) for t in (gradients, losses, preference))
        raise ValueError(f"gradients, losses and c need shapes (K, P), (K,) and (K,), not {shapes}")
    if form not in ("paper", "epo") or not (preference.isfinite() & (preference > 0)).all():
        raise ValueError("form must be 'paper' or 'epo', and every entry of c positive")
    rows, losses = gradients.detach().double(), losses.detach().double()
    gram = rows @ rows.T
    if not (gram.sum() + losses.sum()).isfinite():
        raise ValueError("a loss or gradient is not finite. Leave out groups without examples")
    if form == "epo":
        return epo_weights(gram, losses, preference, epsilon).weights.to(gradients)
    return (paper_weights(gram, losses, preference, epsilon).weights * preference).to(gradients)
