"""The weights that are evaluated, where they are not those that train."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import torch
from torch import Tensor

from shortcutbench.train.method import Method
from shortcutbench.train.trainer import Trainer


class EvaluatedWeights:
    """The method's `evaluated_weights`, and then their running mean, if the recipe averages."""

    def __init__(self, method: Method, trainer: Trainer) -> None:
        self._method, self._trainer = method, trainer
        self.mean: dict[str, Tensor] = {}

    @torch.no_grad()
    def after_step(self) -> None:
        trainer = self._trainer
        if not (count := trainer._recipe.averaged_steps(trainer.step, trainer.total_steps)):
            return
        for name, tensor in {**trainer.model.live_state(), **self._of_method()}.items():
            if name in self.mean:
                self.mean[name].lerp_(tensor, 1 / count)
            elif tensor.is_floating_point():
                self.mean[name] = tensor.clone()

    def apply(self) -> dict[str, Tensor]:
        """Put them in the model, and return the tensors that they replace."""
        if not (weights := self.mean or self._of_method()):
            return {}
        live = self._trainer.model.live_state()
        if unknown := weights.keys() - live.keys():
            raise ValueError(f"evaluated_weights names {min(unknown)}, which does not train")
        replaced = {name: live[name].clone() for name in weights}
        self._trainer.model.load_state_dict(weights, strict=False)
        return replaced

    @contextmanager
    def applied(self) -> Iterator[None]:
        replaced = self.apply()
        yield
        if replaced:
            self._trainer.model.load_state_dict(replaced, strict=False)

    def _of_method(self) -> Mapping[str, Tensor]:
        return self._method.evaluated_weights(self._trainer)
