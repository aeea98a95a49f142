"""A share of the training split that ERM never sees, on which a head is then fitted."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from shortcutbench import Method, Trainer


class PartialERM(Method):
    """ERM that never sees the held-out examples."""

    name = "afr_first_stage"

    held_out: float

    def plan(self, trainer: Trainer, epoch: int) -> NDArray[np.int64]:
        rows = trainer.sample(epoch)
        return rows[~np.isin(rows, held_out_rows(trainer, self.held_out))]


def held_out_rows(trainer: Trainer, share: float) -> NDArray[np.int64]:
    """The same in both stages, since they share a seed. Neither stage is left without examples."""
    size = len(trainer.train)
    count = min(max(1, round(share * size)), size - 1)
    return np.sort(trainer.rng("held out").permutation(size)[:count])


def held_out_examples(trainer: Trainer, share: float) -> tuple[Tensor, Tensor]:
    """Their features and labels."""
    rows = torch.from_numpy(held_out_rows(trainer, share))
    chunks = (trainer.train.batch(chunk.numpy()) for chunk in rows.split(trainer.batch_size))
    features = torch.cat([trainer.infer(chunk.inputs).features for chunk in chunks])
    return features, trainer.train.labels[rows]
