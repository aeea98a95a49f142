from collections.abc import Sequence
from numbers import Real
from typing import Annotated, Any, Literal, Self, cast

import numpy as np
import torch
from pydantic import (
    BaseModel,
    ConfigDict,
    Discriminator,
    Field,
    NonNegativeFloat,
    Tag,
)
from torch import Tensor

from shortcutbench import (
    Batch,
    Classifier,
    DataCard,
    InputError,
    Method,
    Sampler,
    SettingError,
    Trainer,
    Variants,
)
from shortcutbench_methods.controlling_vector import ControllingVector, in_group_order
from shortcutbench_methods.inactivity import warn_of_misses
from shortcutbench_methods.multi_objective.conditioning import NAME, Coefficients, Line, move_to
from shortcutbench_methods.multi_objective.simplex import (
    MAX_WEIGHTS,
    Solution,
    maximize,
    unit_scaled,
)

Form = Literal["paper", "epo"]
END_SHARE = 0.5
"""Of the steps along a line, this share is taken at one of its ends."""


class Between(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    between: tuple[ControllingVector, ControllingVector]
    points: int = Field(default=9, ge=2, le=101)


def _kind(value: Any) -> str:
    is_line = isinstance(value, dict) and isinstance(value.get("between"), list | tuple)
    return "line" if is_line or isinstance(value, Between) else "vector"


class CPT(Method):
    """Controllable Prompt Tuning: lower all group losses while steering each L_g towards 1 / c_g.

    Each step solves a linear program for weights on the group gradients. The `paper` form is the
    program that the paper adopts; `epo` is the Exact Pareto Optimal search (Mahapatra and Rajan,
    ICML 2020) that the authors' code runs instead. Either works with any tuning.

    Needs training groups. Our choices where the paper is silent: `epsilon`, the fallbacks, leaving
    absent groups out of the program, and a sampler that makes that unnecessary. The authors' code
    samples (N / n_g)^alpha and clips at norm 1: see `train.sampler` and `train.clip_norm`.
    """

    name = "cpt"
    citation = "Phan, Wilson and Lei, ICML 2024, arXiv 2403.02695"
    needs_groups = True
    max_groups_per_step = MAX_WEIGHTS
    sampler = Sampler(name="every_group")

    c: Annotated[
        Annotated[ControllingVector, Tag("vector")] | Annotated[Between, Tag("line")],
        Discriminator(_kind),
    ] = {}
    """A list in group order, or a mapping in which unnamed groups have 1. `{between: [A, B]}`
    trains all the vectors between two in one run, and reports `points` of them."""
    form: Form = "paper"
    epsilon: NonNegativeFloat = 1e-4
    """The imbalance up to which the losses count as balanced."""

    _c: Tensor

    def resolve(self, data: DataCard) -> Self:
        if not isinstance(self.c, Between):
            return self.model_copy(update={"c": in_group_order(self.c, data.train_groups)})
        if type(self) is not CPT:
            raise SettingError("c", f"{self.name} takes one vector. Use a grid.")
        first, second = (in_group_order(end, data.train_groups) for end in self.c.between)
        line = Between(between=(first, second), points=self.c.points)
        conditioned = ConditionedCPT.model_validate(dict(self) | {"c": line})
        if len({*conditioned.variants().values}) < line.points:
            raise SettingError("c", "its ends are too close for so many points. Move them apart.")
        return cast(Self, conditioned)

    def setup(self, trainer: Trainer) -> None:
        self._c = torch.tensor(self.c, dtype=torch.float64, device=trainer.device)

    def step(self, trainer: Trainer, batch: Batch) -> None:
        trainer.descend(self._direction(trainer, batch, self._c))

    def finish(self, trainer: Trainer) -> None:
        warn_of_misses(trainer, "solver_second_fallbacks")

    def _direction(self, trainer: Trainer, batch: Batch, c: Tensor) -> Tensor:
        by_group = trainer.group_gradients(batch)
        weights, scales, fallbacks = solve_step(
            by_group.gram, by_group.losses, c[by_group.groups], self.form, self.epsilon
        )
        trainer.events["solver_fallbacks"] += fallbacks > 0
        trainer.events["solver_second_fallbacks"] += fallbacks > 1
        trainer.log_weights(weights, by_group.groups)
        return by_group.combine(scales)


class ConditionedCPT(CPT):
    """Ours: the trainable tensors and log c are both linear in a position from 0 to 1, and each
    step is CPT's at a drawn position."""

    c: Between

    _line: Line

    def resolve(self, data: DataCard) -> Self:
        return self

    def variants(self) -> Variants:
        vectors = map(self._vector_at, np.linspace(0, 1, self.c.points))
        return Variants("c", [(*(float(f"{entry:.3g}") for entry in own),) for own in vectors])

    def adapt(self, model: Classifier, data: DataCard) -> None:
        model.extras[NAME] = Coefficients(model)

    def setup(self, trainer: Trainer) -> None:
        self._c = torch.tensor(self.c.between, dtype=torch.float64, device=trainer.device)
        self._line = Line(trainer)

    def step(self, trainer: Trainer, batch: Batch) -> None:
        # Few positions lie near an end, which would otherwise fall behind.
        wider = (trainer.rng("position", trainer.step).random() - END_SHARE / 2) / (1 - END_SHARE)
        position = min(max(wider, 0.0), 1.0)
        with self._line.visiting(trainer, position):
            c = self._c[0] ** (1 - position) * self._c[1] ** position
            direction = self._direction(trainer, batch, c)
        self._line.descend(trainer, position, direction)

    def use_variant(self, model: Classifier, value: Any) -> None:
        """A number is a position, and a list is a vector on the line."""
        position = float(value) if isinstance(value, Real) else self._position_of(value)
        if not 0 <= position <= 1:
            first, second = map(list, self.c.between)
            raise InputError(f"give a position from 0 to 1, or a c between {first} and {second}.")
        move_to(model, position)

    def _vector_at(self, position: float) -> Any:
        first, second = np.array(self.c.between)
        return first ** (1 - position) * second**position

    def _position_of(self, c: Sequence[float]) -> float:
        """NaN if it is off the line by more than the rounding of its entries."""
        first, second = np.log(np.array(self.c.between))
        if len(c) != len(first) or min(c) <= 0:
            return np.nan
        along = second - first
        position = np.clip((np.log(c) - first) @ along / (along @ along), 0, 1)
        return float(position) if np.allclose(self._vector_at(position), c, rtol=0.01) else np.nan


def solve_step(
    gram: Tensor, losses: Tensor, c: Tensor, form: Form, epsilon: float
) -> tuple[Tensor, Tensor, Tensor]:
    """The weights on the simplex, the factor of each group's gradient, and the fallbacks."""
    solve = paper_weights if form == "paper" else epo_weights
    weights, fallbacks = solve(gram, losses.double(), c, epsilon)
    # In the paper, c scales the losses and so their gradients too.
    return weights, weights * c if form == "paper" else weights, fallbacks


def paper_weights(gram: Tensor, losses: Tensor, c: Tensor, epsilon: float) -> Solution:
    """Weights on the gradients of c * L, given the K losses and their K by K Gram matrix.

    They maximise the rise in the entropy of softmax(c * L). The worst groups may not get worse,
    and the others must do as well as they would on the entropy's own gradient.
    """
    scaled_losses, gram = c * losses, gram * c.outer(c)
    uniform = torch.full_like(c, 1 / len(c))
    direction = entropy_direction(scaled_losses)
    unbalanced = direction @ gram @ direction > epsilon**2
    gram = unit_scaled(gram)
    gains = gram @ direction
    no_harm = torch.zeros_like(gains)
    floors = no_harm.where(scaled_losses == scaled_losses.max(), gains)
    # The adopted program can be infeasible. The paper's stricter one always admits MGDA's weights.
    weights, fallbacks = maximize(gains, gram, torch.stack([floors, no_harm]), uniform)
    return Solution(weights.where(unbalanced, uniform), fallbacks * unbalanced)


def entropy_direction(losses: Tensor) -> Tensor:
    """The u for which sum(u_k * gradient_k) is minus the gradient of H(softmax(losses))."""
    shares = losses.softmax(0)
    return shares * (losses - shares @ losses)


def epo_weights(gram: Tensor, losses: Tensor, c: Tensor, epsilon: float) -> Solution:
    """Weights on the gradients of L, as the authors' code finds them."""
    preference = c / c.sum()
    # A group that is fitted perfectly has a loss of exactly 0, which has no logarithm.
    weighted = (preference * losses).clamp(min=torch.finfo(torch.float32).tiny)
    shares = weighted / weighted.sum()
    log_ratios = (len(c) * shares).log()
    imbalance = shares @ log_ratios
    gram = unit_scaled(gram)
    gains = gram @ (preference * (log_ratios - imbalance))
    no_harm = torch.zeros_like(gains)
    # Its three cases are written as one program, since an `if` would make the host wait. A floor
    # below a row's least entry binds nothing.
    rows = torch.cat([gram, gains[None]])
    unbound = rows.amin(1) - 1
    balanced, helped = imbalance <= epsilon, gains > 0
    floors = unbound[:-1].where(helped, gains)
    floors = no_harm.where((weighted == weighted.max()) | balanced | ~helped.any(), floors)
    floors = torch.cat([floors, gains.max().clamp(max=0).where(balanced, unbound[-1:])])
    return maximize(gram.sum(0).where(balanced, gains), rows, floors[None], preference)
