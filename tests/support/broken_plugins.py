"""A plugin file in which every plugin breaks the contract in one way."""

import itertools

import numpy as np
import torch
from torch import nn
from torch.nn.functional import cross_entropy

import shortcutbench
from shortcutbench import Data, Dataset, ImageArrays, Method, SelectionRule, Split, Tuning

CALLS = itertools.count()


class Centre(nn.Module):
    def forward(self, features):
        return features - features.mean(0) if self.training else features


class Peeks(Method):
    name = "peeks"

    def loss(self, trainer, batch):
        return super().loss(trainer, batch) * batch.groups.max()


class Idle(Method):
    name = "idle"

    def step(self, trainer, batch):
        self.loss(trainer, batch)


class Unseeded(Method):
    name = "unseeded"

    def plan(self, trainer, epoch):
        return np.random.default_rng().permutation(len(trainer.train))


class Reseeds(Method):
    name = "reseeds"

    def adapt(self, model, data):
        torch.manual_seed(0)
        for parameter in model.trainable.values():
            nn.init.normal_(parameter, std=0.1)

    def plan(self, trainer, epoch):
        return np.arange(len(trainer.train))

    def loss(self, trainer, batch):
        plain = trainer.train.batch(batch.indices.numpy())
        return super().loss(trainer, plain)


class Forgets(Method):
    name = "forgets"

    _seen: set = set()

    def loss(self, trainer, batch):
        repeats = len(self._seen & set(batch.indices.tolist()))
        self._seen.update(batch.indices.tolist())
        return super().loss(trainer, batch) / (1 + repeats)


class CountsInAModule(Method):
    name = "counts_in_a_module"

    def adapt(self, model, data):
        model.head.steps = 0

    def loss(self, trainer, batch):
        trainer.model.head.steps += 1
        return super().loss(trainer, batch) / trainer.model.head.steps


class LateOptimizer(Method):
    name = "late_optimizer"

    _optimizer: object = None

    def step(self, trainer, batch):
        self._optimizer = self._optimizer or torch.optim.Adam(trainer.model.head.parameters())
        self.loss(trainer, batch).backward()
        self._optimizer.step()


class KeepsAGlobal(Method):
    name = "keeps_a_global"

    def setup(self, trainer):
        LAST_DRAW[:] = [trainer.rng("late").random()]

    def loss(self, trainer, batch):
        return super().loss(trainer, batch) * (LAST_DRAW[0] if trainer.step > 2 else 1)


LAST_DRAW = []


class Undeclared(Method):
    name = "undeclared"

    def setup(self, trainer):
        self._averages = torch.ones(len(trainer.train))


class Thaws(Method):
    name = "thaws"

    def step(self, trainer, batch):
        super().step(trainer, batch)
        next(p for p in trainer.model.parameters() if not p.requires_grad).add_(0.01)


class Mixes(Method):
    name = "mixes"

    def adapt(self, model, data):
        model.neck = Centre()


class Variance(Method):
    name = "variance"
    needs_groups = True

    def loss(self, trainer, batch):
        losses = cross_entropy(trainer.forward(batch).logits, batch.labels, reduction="none")
        sizes = trainer.train.groups.bincount()
        return (losses / (sizes[batch.groups] - 1)).sum()


class Boasts(Method):
    name = "boasts"
    needs_groups = True


class BadSpace(Method):
    name = "bad_space"
    search_space = {"rate": {"uniform": [0, 1]}}


class Rewires(Method):
    name = "rewires"

    def setup(self, trainer):
        trainer.model.head.register_forward_hook(lambda head, features, logits: -logits)


class AssumesPixels(Method):
    name = "assumes_pixels"

    def loss(self, trainer, batch):
        return super().loss(trainer, batch) * batch.inputs.mean(dim=(1, 2, 3)).max()


class MixingTuning(Tuning):
    name = "mixing_tuning"
    changes_encoder = False

    def adapt(self, model, data):
        model.neck = nn.Sequential(nn.PReLU(), Centre())


class NotCacheable(Tuning):
    name = "not_cacheable"
    changes_encoder = False

    def build(self, backbone, checkpoint_activations):
        return nn.Sequential(backbone, nn.Tanh())


class Noise(Dataset):
    def split(self, **changes):
        pixels, codes = np.zeros((4, 8, 8, 3), np.uint8), np.array([0, 1, 0, 1])
        fields = {"ids": list("abcd"), "inputs": ImageArrays(pixels), "labels": codes}
        return Split(**fields | changes, groups=codes)

    def load(self):
        splits = {"train": self.split(), "val": self.split()}
        return Data(classes=["no", "yes"], groups={"no": "", "yes": ""}, splits=splits)


class FloatLabels(Noise):
    name = "float_labels"

    def split(self):
        return super().split(labels=np.array([0.0, 1, 0, 1]))


class Drifts(Noise):
    name = "drifts"

    def split(self):
        return super().split(ids=[str(next(CALLS)) for _ in range(4)])


class Twins(Noise):
    name = "twins"

    def split(self):
        return super().split(ids=list("abca"))


class FourChannels(Noise):
    name = "four_channels"

    def split(self):
        return super().split(inputs=ImageArrays(np.zeros((4, 8, 8, 4), np.uint8)))


class BadColumns(Noise):
    name = "bad_columns"
    columns = ("test.acc",)


class Unscored(SelectionRule):
    name = "unscored"

    def score(self, validation):
        return float("nan")


class Lowest(SelectionRule):
    name = "lowest"

    def score(self, validation):
        return validation["loss"]

    def prefers(self, later, earlier):
        return later < earlier


class Secretive(SelectionRule):
    name = "secretive"

    def score(self, validation):
        return validation["mean_group_acc"] + validation["worst_group_acc"]


class AssumesAGrid(Method):
    name = "assumes_a_grid"

    def loss(self, trainer, batch):
        return super().loss(trainer, batch) + 0 * batch.inputs.shape[2]


class UnseededNetwork(shortcutbench.Architecture):
    name = "unseeded_network"
    modalities = ("vectors",)
    seeded = False

    def build(self, shape):
        return torch.nn.Linear(shape[0], 4)


class InPoints(shortcutbench.Metric):
    name = "in_points"
    bounds = (0, 1)

    def compute(self, predictions):
        return 100 * predictions.mean(predictions.correct)


class IgnoresCounts(shortcutbench.Metric):
    name = "ignores_counts"

    def compute(self, predictions):
        return predictions.total(predictions.correct) / len(predictions.labels)


class ErrorRate(shortcutbench.Metric):
    name = "error_rate"

    def compute(self, predictions):
        return predictions.mean(~predictions.correct)


class BestGroup(shortcutbench.Metric):
    name = "best_group"

    def compute(self, predictions):
        return predictions.group_acc.max(axis=0)


class Decorated(Method):
    name = "decorated"

    strength: float = 1.0


class ThirdValue(shortcutbench.GroupSource):
    name = "third_value"
    takes_steps = False

    def attributes(self, data):
        return ["a", "b"]

    def assign(self, trainer, validation):
        return tuple(self.codes(own) for own in (trainer.train, validation))

    def codes(self, examples):
        return torch.arange(len(examples)) % 3


class Tosses(ThirdValue):
    name = "tosses"

    def codes(self, examples):
        return torch.from_numpy(np.random.default_rng().integers(2, size=len(examples)))


class ReadsTheFiles(ThirdValue):
    name = "reads_the_files"

    def codes(self, examples):
        return torch.from_numpy(examples._inputs.dataset.load().splits[examples._split].groups % 2)


class Modest(ThirdValue):
    name = "modest"
    needs_groups = True

    def codes(self, examples):
        return torch.arange(len(examples)) % 2


class ByBrightness(ThirdValue):
    name = "by_brightness"

    def codes(self, examples):
        brightness = examples.batch(np.arange(len(examples))).inputs.mean((1, 2, 3))
        return brightness > brightness.median()
