from typing import Annotated, Any, Literal, Self

import torch
from pydantic import Discriminator, Field, NonNegativeFloat, PositiveFloat, Tag
from torch import Tensor, nn

from shortcutbench import (
    Classifier,
    DataCard,
    InputError,
    Method,
    Trainer,
    Variants,
    fit_head,
    group_shares,
)
from shortcutbench_methods.controlling_vector import ControllingVector, in_group_order

Balance = Annotated[float, Field(ge=0, le=2)]


class Logistic(Method):
    """A linear head on frozen features, solved exactly, in which each group weighs alike.

    It minimises the weighted cross-entropy plus penalty * |W|^2 / 2, so it has no rate and no
    steps. A group of n examples weighs n^(1 - balance) * c^balance in all. In the loss, each one's
    own logit loses margin * log(m / n), where m is the size of its class's largest group.

    Five-fold cross-validation in the training split chooses the penalty: by the worst group's loss
    if the groups weigh alike, and otherwise by the weighted loss. The held-out logits then give the
    head its scale and biases. With `weights: groups` alike, the margin and the biases are those
    with the best worst group. No validation example is read, and the seed only draws the folds.
    Needs training groups only with `weights: groups`. That margin and those biases are our choice.
    """

    name = "logistic"
    citation = "Cox, JRSS B, 1958; Shimodaira, 2000"
    version = 3
    needs_frozen_encoder = True
    takes_steps = False
    uses_sampler = False
    search_space = {"penalty": {"loguniform": [1e-5, 3.0]}}

    weights: Literal["groups", "classes", "none"] = "groups"
    """What is balanced. `none` is ERM."""
    balance: Annotated[
        Annotated[Balance, Tag("number")]
        | Annotated[tuple[Balance, ...], Field(min_length=1), Tag("list")],
        Discriminator(lambda value: "list" if isinstance(value, list | tuple) else "number"),
    ] = 1.0
    """0 keeps the natural weights. A list gives a variant for each value, which is the front."""
    c: ControllingVector = {}
    """The groups' weights at a balance of 1: a list in group order, or a mapping by name."""
    penalty: PositiveFloat | None = None
    """If it is given, nothing is cross-validated, and the head is the exact minimum."""
    margin: NonNegativeFloat | None = None
    """If it is neither given nor cross-validated, it is 0."""

    @property
    def needs_groups(self) -> bool:  # type: ignore[override]
        return self.weights == "groups"

    def unused(self) -> set[str]:
        of_groups = set() if self.needs_groups else {"c", "margin"}
        return of_groups | {"balance"} if self.weights == "none" else of_groups

    def resolve(self, data: DataCard) -> Self:
        if len(data.classes) < 2:
            raise InputError(f"{self.name} needs two classes. Check the label column.")
        if not (self.needs_groups and self.c):
            return self
        return self.model_copy(update={"c": in_group_order(self.c, data.train_groups)})

    def variants(self) -> Variants | None:
        if isinstance(self.balance, tuple) and self.weights != "none":
            return Variants("balance", self._balances, head_only=True)
        return None

    def adapt(self, model: Classifier, data: DataCard) -> None:
        model.head = SolvedHeads(model.width, len(data.classes), len(self._balances))

    def setup(self, trainer: Trainer) -> None:
        train, head = trainer.train, _head(trainer.model)
        problem = (trainer.infer(train).features, train.labels, head.out_features)
        groups = train.groups if self.needs_groups else train.labels
        if self.weights == "none":
            groups = torch.zeros_like(groups)
        for index, balance in enumerate(self._balances):
            shares = group_shares(groups, balance)
            if self.needs_groups and self.c:
                shares *= torch.tensor(self.c).to(shares) ** balance
            rng, margin = trainer.rng("folds"), self.margin if self.needs_groups else 0
            found = fit_head(*problem, groups, shares, rng, train.clusters, self.penalty, margin)
            head.solved[index] = found.parameters
            ending = f"_{index}" if self.variants() else ""
            trainer.measures[f"penalty{ending}"] = found.penalty
            trainer.measures[f"margin{ending}"] = found.margin
        head.use(0)

    def use_variant(self, model: Classifier, value: Any) -> None:
        if value not in self._balances:
            solved = ", ".join(f"{balance:g}" for balance in self._balances)
            raise InputError(f"this run solved no head for that balance. Give one of {solved}.")
        _head(model).use(self._balances.index(value))

    @property
    def _balances(self) -> tuple[float, ...]:
        if self.weights == "none":
            return (0.0,)
        return (
            (*dict.fromkeys(self.balance),) if isinstance(self.balance, tuple) else (self.balance,)
        )


class SolvedHeads(nn.Linear):
    """A linear head that can become any of several."""

    solved: Tensor

    def __init__(self, width: int, classes: int, count: int) -> None:
        super().__init__(width, classes)
        self.register_buffer("solved", torch.zeros(count, classes, width + 1))

    @torch.no_grad()
    def use(self, index: int) -> None:
        self.weight.copy_(self.solved[index, :, :-1])
        self.bias.copy_(self.solved[index, :, -1])


def _head(model: Classifier) -> SolvedHeads:
    assert isinstance(model.head, SolvedHeads)
    return model.head
