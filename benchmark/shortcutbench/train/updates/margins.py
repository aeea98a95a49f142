"""Logit margins that favour small groups beyond balance, for any method."""

import numpy as np
import torch
from torch import Tensor

from shortcutbench.train.batches.examples import Examples


def group_margins(train: Examples, classes: int, strength: float) -> Tensor:
    """What each example's logits gain: strength * log P(class | its attribute).

    Every count gains 1, so that a class which an attribute lacks has a finite margin.
    """
    attributes, labels = train._host_attributes, train.labels.cpu().numpy()
    counts = np.ones((attributes.max() + 1, classes))
    np.add.at(counts, (attributes, labels), 1)
    margins = strength * np.log(counts / counts.sum(1, keepdims=True))
    return torch.tensor(margins[attributes], dtype=torch.float32, device=train._device)
