"""SGD, Adam and AdamW for stacked tensors, with a rate and a decay for each trial.

torch's optimisers take one rate for a whole tensor. These follow their formulas.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from shortcutbench.train.recipe import Recipe

BETAS, EPSILON = (0.9, 0.999), 1e-8


class StackedOptimizer:
    """Each trial's trainable tensors are one row of a matrix, of which the last few are biases."""

    def __init__(self, recipes: Sequence[Recipe], rows: Tensor, biases: int) -> None:
        self._recipe = recipes[0]
        self._rates = rows.new_tensor([[recipe.lr / self._recipe.lr] for recipe in recipes])
        self._decays = rows.new_tensor([[recipe.weight_decay] for recipe in recipes])
        self._decays_any = any(recipe.weight_decay for recipe in recipes)
        self._decayed = slice(-biases if self._recipe.optimizer == "adamw" else None)
        self.moments = [
            torch.zeros_like(rows) for _ in range(1 + (self._recipe.optimizer != "sgd"))
        ]

    def update(self, rows: Tensor, gradients: Tensor, step: int, total_steps: int) -> None:
        recipe, rates = self._recipe, self._rates * self._recipe.learning_rate(step, total_steps)
        if recipe.clip_norm:
            norms = gradients.norm(dim=1, keepdim=True)
            gradients = gradients * (recipe.clip_norm / (norms + 1e-6)).clamp(max=1)
        if self._decays_any and recipe.optimizer == "adamw":
            rows[:, self._decayed] *= 1 - rates * self._decays
        elif self._decays_any:
            gradients = gradients.addcmul(self._decays, rows)
        if recipe.optimizer == "sgd":
            direction = self.moments[0].mul_(recipe.momentum).add_(gradients)
        else:
            mean, square = self.moments
            mean.lerp_(gradients, 1 - BETAS[0])
            square.lerp_(gradients.square(), 1 - BETAS[1])
            first, second = (1 - beta ** (step + 1) for beta in BETAS)
            direction = (mean / first) / ((square / second).sqrt() + EPSILON)
        rows.addcmul_(rates, direction, value=-1)
