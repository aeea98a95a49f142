"""Methods as users write them, with no thought of packs."""

import torch

from shortcutbench import Method


class Penalised(Method):
    name = "penalised"

    def loss(self, trainer, batch):
        trained = [own for own in trainer.model.parameters() if own.requires_grad]
        return super().loss(trainer, batch) + 0.01 * sum(own.square().sum() for own in trained)


class Counting(Method):
    name = "counting"

    _steps: int = 0
    _visits: torch.Tensor

    def setup(self, trainer):
        self._visits = torch.zeros(len(trainer.train))

    def loss(self, trainer, batch):
        self._steps += 1
        self._visits[batch.indices] += 1
        trainer.events["steps"] += 1
        trainer.lr_scale = 1 / self._steps
        return super().loss(trainer, batch) * self._visits[batch.indices].mean()

    def finish(self, trainer):
        trainer.measures["visits"] = float(self._visits[0]) + self._steps


class TwoUpdates(Method):
    name = "two_updates"

    def step(self, trainer, batch):
        if trainer.step == 5:
            trainer.reset_optimizer()
        for part in (batch[:16], batch[16:]):
            trainer.minimize(self.loss(trainer, part))


class BranchingLate(Method):
    name = "branching_late"

    def loss(self, trainer, batch):
        loss = super().loss(trainer, batch)
        return 2 * loss if trainer.step > 6 and loss > 0.6 else loss


class Noisy(Method):
    name = "noisy"

    def loss(self, trainer, batch):
        return super().loss(trainer, batch) * trainer.rng("noise", trainer.step).random()


class Listing(Method):
    name = "listing"

    _seen: list

    def setup(self, trainer):
        self._seen = []

    def loss(self, trainer, batch):
        self._seen.append(batch.labels.float().mean())
        return super().loss(trainer, batch) * sum(self._seen)


class Hooked(Method):
    name = "hooked"

    def setup(self, trainer):
        shift = torch.tensor([10 * trainer.rng("shift").normal(), 0]).float()
        trainer.model.head.register_forward_hook(lambda _, __, logits: logits + shift)


class Halving(Method):
    name = "halving"

    weight: float = 1.0

    def loss(self, trainer, batch):
        weight = self.weight
        weight *= 0.5 if trainer.step > 6 else 1
        return super().loss(trainer, batch) * weight


class Finishing(Method):
    name = "finishing"

    def finish(self, trainer):
        assert all(own.isfinite().all() for own in trainer.model.parameters())


class Longer(Method):
    name = "longer"

    def count_epochs(self, trainer, budget):
        return 2 * budget
