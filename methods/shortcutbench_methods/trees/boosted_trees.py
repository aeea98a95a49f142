from typing import Any, Literal, Self

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field, PositiveFloat, PositiveInt

from shortcutbench import (
    Classifier,
    DataCard,
    InputError,
    Method,
    Trainer,
    draw_folds,
    level_groups,
)
from shortcutbench_methods.trees.forest import Forest, forest_arrays

FOLDS = 5
ROWS_FOR_ONE_FOLD = 5_000
"""From this many on, a single fold says well enough when to stop."""
PATIENCE = 20


class BoostedTrees(Method):
    """Gradient-boosted trees from LightGBM, in which each group's examples weigh alike in all.

    A member of a group of n examples weighs n to the power of minus `balance`. The trees read the
    frozen features, which for the backbone `identity` are a table's columns.

    The number of rounds is the one with the lowest weighted loss on held-out folds of the training
    split, and the trees are then grown on all of that split. No validation example is read. Needs
    training groups only with `weights: groups`. The weights and the defaults are our choice.
    """

    name = "boosted_trees"
    citation = "Friedman, Annals of Statistics, 2001; Ke et al., NeurIPS 2017"
    needs_frozen_encoder = True
    takes_steps = False
    uses_sampler = False
    search_space = {"depth": {"choice": [3, 4, 6, 8]}, "min_leaf": {"choice": [5, 20, 100]}}

    weights: Literal["groups", "classes", "none"] = "groups"
    """What is balanced. `none` is ERM."""
    balance: float = Field(default=1.0, gt=0, le=2)
    """1 gives the groups equal weight. Less gives up worst-group accuracy for average accuracy."""
    level: bool = False
    """Also give the classes the biases with which the worst group does best on those folds."""
    max_rounds: PositiveInt = 1000
    shrinkage: PositiveFloat = 0.1
    """What each tree's answers are multiplied by."""
    depth: int = Field(default=4, ge=1, le=10)
    min_leaf: PositiveInt = 20
    """The fewest examples in a leaf, as LightGBM estimates them."""

    @property
    def needs_groups(self) -> bool:  # type: ignore[override]
        return self.weights == "groups"

    def unused(self) -> set[str]:
        return {"balance", "level"} if self.weights == "none" else set()

    def resolve(self, data: DataCard) -> Self:
        if len(data.classes) < 2:
            raise InputError("boosted_trees needs two classes. Check the label column.")
        return self

    def adapt(self, model: Classifier, data: DataCard) -> None:
        model.head = Forest(len(data.classes))

    def setup(self, trainer: Trainer) -> None:
        train, head = trainer.train, trainer.model.head
        assert isinstance(head, Forest)
        strata = (train.groups if self.needs_groups else train.labels).cpu().numpy()
        booster, biases = self.grow(
            trainer.infer(train).features.cpu().numpy(),
            train.labels.cpu().numpy(),
            head.class_count,
            strata,
            draw_folds(strata, train.clusters.cpu().numpy(), FOLDS, trainer.rng("folds")),
        )
        head.hold(**forest_arrays(booster.dump_model(), biases))
        trainer.measures["rounds"] = booster.current_iteration()

    def grow(
        self,
        features: NDArray[np.float32],
        labels: NDArray[np.int64],
        classes: int,
        strata: NDArray[np.int64],
        folds: NDArray[np.int64],
    ) -> tuple[Any, NDArray[np.float64]]:
        """LightGBM's booster, and each class's bias. `strata` are what the weights balance."""
        import lightgbm  # Here, since a bundle predicts without it.

        balance = 0.0 if self.weights == "none" else self.balance
        weights, options = np.bincount(strata)[strata] ** -balance, self._options(classes)
        examples = lightgbm.Dataset(features, labels, weight=weights / weights.mean())
        rounds, biases = self.max_rounds, np.zeros(classes)
        if len(held_out := folds == np.unique(folds)[:, None]) > 1:
            held_out = held_out[:1] if len(labels) >= ROWS_FOR_ONE_FOLD else held_out
            tried: Any = lightgbm.cv(
                options,
                examples,
                self.max_rounds,
                folds=[(np.flatnonzero(~mask), np.flatnonzero(mask)) for mask in held_out],
                callbacks=[lightgbm.early_stopping(PATIENCE, verbose=False)],
                return_cvbooster=True,
            )
            boosters = tried.pop("cvbooster").boosters
            rounds = len(next(iter(tried.values())))
            if self.level and self.weights != "none":
                pairs, rows = zip(boosters, held_out, strict=True), held_out.nonzero()[1]
                logits = np.concatenate([_logits(own, features[of], rounds) for own, of in pairs])
                known = map(torch.from_numpy, (logits, labels[rows], strata[rows]))
                biases = level_groups(*known).biases.numpy()
        return lightgbm.train(options, examples, rounds), biases

    def _options(self, classes: int) -> dict[str, Any]:
        loss = {"objective": "multiclass", "num_class": classes}
        return ({"objective": "binary"} if classes == 2 else loss) | {
            "learning_rate": self.shrinkage,
            "max_depth": self.depth,
            "num_leaves": 2**self.depth,
            "min_data_in_leaf": self.min_leaf,
            # A column's missing cells have been filled in and flagged by now.
            "use_missing": False,
            # Otherwise LightGBM times two layouts, and their sums round differently.
            "force_col_wise": True,
            "deterministic": True,
            "num_threads": torch.get_num_threads(),
            "verbosity": -1,
        }


def _logits(booster: Any, features: NDArray[np.float32], rounds: int) -> NDArray[np.float64]:
    threads = torch.get_num_threads()
    scores = booster.predict(features, num_iteration=rounds, raw_score=True, num_threads=threads)
    return scores if scores.ndim == 2 else np.outer(scores, [0, 1])
