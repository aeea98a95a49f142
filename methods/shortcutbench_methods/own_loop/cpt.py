from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, get_args

import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from shortcutbench import GradientRecorder
from shortcutbench_methods.multi_objective.cpt import Form, solve_step
from shortcutbench_methods.own_loop.criterion import Criterion, batch_codes, example_losses


class CPTLoss(Criterion):
    """A loss whose gradient in the model's trainable parameters is the step of the method `cpt`.

    `c` has an entry for each group, by default 1. The loss's value is the mean of the batch's
    group losses. Run the model under `recording()` to get all group gradients in one pass.
    """

    def __init__(
        self,
        model: nn.Module,
        c: Sequence[float] | Tensor | None = None,
        *,
        form: Form = "paper",
        epsilon: float = 1e-4,
    ) -> None:
        super().__init__()
        self.c = None if c is None else torch.as_tensor(c, dtype=torch.float64)
        _check_settings(torch.ones(1) if self.c is None else self.c, form)
        self.form, self.epsilon = form, epsilon
        self.recorder = GradientRecorder(model)

    def recording(self) -> AbstractContextManager[None]:
        return self.recorder.recording()

    def forward(self, logits: Tensor, labels: Tensor, groups: ArrayLike | Tensor) -> Tensor:
        groups = batch_codes(groups, "groups", labels, None if self.c is None else len(self.c))
        losses = example_losses(logits, labels)
        if not torch.is_grad_enabled():
            return torch.stack([losses[groups == group].mean() for group in groups.unique()]).mean()
        found = self.recorder.group_gradients(losses, groups)
        c = torch.ones_like(found.losses, dtype=torch.float64)
        c = c if self.c is None else self.c.to(c.device)[found.groups]
        scales = _scales(found.gram, found.losses, c, self.form, self.epsilon)
        with torch.autocast(logits.device.type, enabled=False):
            direction = found.combine(scales)
        return _WithGradient.apply(found.losses.mean(), direction, *self.recorder.parameters)


class _WithGradient(torch.autograd.Function):
    """A value whose flat gradient is given, so that any loop can scale and accumulate it."""

    @staticmethod
    def forward(ctx: Any, value: Tensor, gradient: Tensor, *parameters: Tensor) -> Tensor:
        ctx.save_for_backward(gradient)
        ctx.shapes = [parameter.shape for parameter in parameters]
        return value.clone()

    @staticmethod
    def backward(ctx: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        parts = (scale * ctx.saved_tensors[0]).split([shape.numel() for shape in ctx.shapes])
        return None, None, *map(Tensor.view, parts, ctx.shapes)


def cpt_weights(
    gradients: Tensor,
    losses: Tensor,
    c: Sequence[float] | Tensor | None = None,
    *,
    form: Form = "paper",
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
    _check_settings(preference, form)
    rows = gradients.detach().double()
    return _scales(rows @ rows.T, losses.detach(), preference, form, epsilon).to(gradients)


def _check_settings(c: Tensor, form: Form) -> None:
    if form not in get_args(Form) or c.ndim != 1 or not (c.isfinite() & (c > 0)).all():
        raise ValueError("form must be 'paper' or 'epo', and every entry of c positive")


def _scales(gram: Tensor, losses: Tensor, c: Tensor, form: Form, epsilon: float) -> Tensor:
    if not (gram.sum() + losses.sum()).isfinite():
        raise ValueError(
            "a loss or gradient is not finite. Leave out groups without examples, or if training "
            "has diverged, lower the learning rate"
        )
    return solve_step(gram, losses, c, form, epsilon)[1]
