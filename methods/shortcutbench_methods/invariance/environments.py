"""Environments: the parts of the training data across which a method seeks invariance."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor

from shortcutbench import Batch, DataCard, SettingError, Trainer

Environments = Literal["attributes", "groups"]
"""One environment for each value of the spurious attribute, or for each group."""


def require_environments(data: DataCard, kind: Environments) -> None:
    sizes = data.group_sizes["train"].values()
    attributes = {code for code, size in zip(data.group_attributes, sizes, strict=True) if size}
    if len(attributes if kind == "attributes" else data.train_groups) < 2:
        raise SettingError(
            "environments",
            f"found {kind!r}, but the training split has only one of those, and the method "
            "compares several. Choose other environments or another method.",
        )


def environment_codes(batch: Batch, kind: Environments) -> Tensor:
    return batch.attributes if kind == "attributes" else batch.groups


def usable_environments(trainer: Trainer, codes: Tensor) -> list[Tensor]:
    """A mask for each environment with at least two examples, as batch statistics need."""
    present, sizes = codes.unique(return_counts=True)
    masks = [codes == code for code in present[sizes > 1]]
    trainer.events["steps_without_two_environments"] += len(masks) < 2
    return masks


def mean_risk(losses: Tensor, codes: Tensor) -> Tensor:
    """The mean over the present environments of each one's mean loss."""
    return torch.stack([losses[codes == code].mean() for code in codes.unique()]).mean()


def mean_or_zero(terms: Sequence[Tensor], like: Tensor) -> Tensor:
    return torch.stack([*terms]).mean() if terms else like.new_zeros(())


def penalized(risk: Tensor, *penalties: tuple[float, Tensor]) -> Tensor:
    """The risk plus each weight times its penalty, scaled so that no term weighs more than 1.

    Scaling moves no minimum. Without it, a weight of 100 multiplies SGD's step by as much.
    """
    scale = max(1.0, *(weight for weight, _ in penalties))
    return (risk + sum(weight * penalty for weight, penalty in penalties)) / scale


def past_warmup(trainer: Trainer, warmup: float) -> bool:
    """Whether the full penalty applies. The optimiser is reset at the first step where it does."""
    past = trainer.spent() >= warmup
    if past and (trainer.step - 1) / trainer.total_steps < warmup:
        trainer.reset_optimizer()
    return past
