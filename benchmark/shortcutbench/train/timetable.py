"""Cut a method's epoch plans into the batches that the budget allows."""

from collections.abc import Callable, Iterator
from itertools import accumulate, chain, count, islice

import numpy as np

from shortcutbench.train.recipe import Recipe
from shortcutbench.train.sampler import Indices

DEFAULT_EVALUATIONS = 10


class Timetable:
    def __init__(
        self, plan: Callable[[int], Indices], recipe: Recipe, mixes_examples: bool
    ) -> None:
        self._plan = plan
        self._batch_size = recipe.batch_size
        self._mixes_examples = mixes_examples
        if recipe.steps:
            self.total_steps = recipe.steps
            shares = range(1, DEFAULT_EVALUATIONS + 1)
            evaluations = [-(-recipe.steps * share // DEFAULT_EVALUATIONS) for share in shares]
        else:
            # Plans can differ in length, and the schedule must span the steps really taken.
            epochs = range(recipe.epochs or 0)
            evaluations = list(accumulate(len(self._batches(epoch)) for epoch in epochs))
            self.total_steps = evaluations[-1]
        if recipe.eval_every:
            evaluations = list(range(recipe.eval_every, self.total_steps, recipe.eval_every))
        self.evaluation_steps = {*evaluations, self.total_steps}

    def __iter__(self) -> Iterator[Indices]:
        return islice(chain.from_iterable(map(self._batches, count())), self.total_steps)

    def _batches(self, epoch: int) -> list[Indices]:
        rows = np.asarray(self._plan(epoch), dtype=np.int64)
        if not len(rows):
            raise ValueError(f"the method planned no examples for epoch {epoch}")
        # Batch norm cannot train on one example, so a lone last one joins the batch before it.
        end = len(rows) - 1 if self._mixes_examples else len(rows)
        return np.split(rows, range(self._batch_size, end, self._batch_size))
