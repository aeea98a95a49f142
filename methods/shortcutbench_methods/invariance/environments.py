"""Environments: the parts of the training data across which a method seeks invariance."""

from collections.abc import Sequence
from typing import Literal, TypeVar

import torch
from torch import Tensor

from shortcutbench import Batch, DataCard, Examples, Method, SettingError, Trainer
from shortcutbench_methods.inactivity import count_misses

Environments = Literal["attributes", "groups", "given"]
"""One for each value of the spurious attribute, one for each group, or the dataset's own."""

M = TypeVar("M", bound=Method)


def with_environments(method: M, kind: Environments, data: DataCard) -> M:
    """Unless the sweep says otherwise, the method takes the dataset's own, if it has any."""
    if data.environments and "environments" not in method.model_fields_set:
        kind = "given"
    sizes = data.group_sizes["train"].values()
    present = {
        "attributes": {a for a, size in zip(data.group_attributes, sizes, strict=True) if size},
        "groups": data.train_groups,
        "given": [name for name, size in data.environments.items() if size],
    }
    if (count := len(present[kind])) < 2:
        raise SettingError(
            "environments",
            f"found {kind!r}, but the training split has {'only one' if count else 'none'} of "
            "those, and the method compares several. Choose other environments or another method.",
        )
    return method.model_copy(update={"environments": kind})


def environment_codes(batch: Batch | Examples, kind: Environments) -> Tensor:
    return batch.environments if kind == "given" else getattr(batch, kind)


def usable_environments(trainer: Trainer, codes: Tensor) -> list[Tensor]:
    """A mask for each environment with at least two examples, as batch statistics need."""
    present, sizes = codes.unique(return_counts=True)
    masks = [codes == code for code in present[sizes > 1]]
    count_misses(trainer, "steps_without_two_environments", len(masks) < 2)
    return masks


def mean_risk(losses: Tensor, codes: Tensor) -> Tensor:
    """The mean over the present environments of each one's mean loss."""
    return torch.stack([losses[codes == code].mean() for code in codes.unique()]).mean()


def mean_or_zero(terms: Sequence[Tensor], like: Tensor) -> Tensor:
    return torch.stack([*terms]).mean() if terms else like.new_zeros(())


def pair_distance(weights: Tensor, kernel: Tensor) -> Tensor:
    """The mean of (a - b) K (a - b) over the pairs a, b of rows, each a weight for each example."""
    gaps = weights - weights.mean(0)
    return 2 * (gaps @ kernel * gaps).sum() / (len(weights) - 1)
