"""What the methods that start with an ERM run share."""

from collections.abc import Mapping
from typing import Any

from shortcutbench import Tuning


def unused_first_stage_keys(
    first_stage_train: Mapping[str, Any], train: Mapping[str, Any]
) -> set[str]:
    """Those of `first_stage_budget` and `first_stage_train` that others override."""
    is_unused = {
        "method.first_stage_budget": bool(first_stage_train.keys() & {"steps", "epochs"}),
        "method.first_stage_train.momentum": {**train, **first_stage_train}["optimizer"] != "sgd",
    }
    return {path for path, unused in is_unused.items() if unused}


def unused_with_new_head(
    budget: float, first_stage_train: Mapping[str, Any], train: Mapping[str, Any], tuning: Tuning
) -> set[str]:
    """For a method that keeps only the first stage's features, and fits a head in its own way."""
    if tuning.trains_features and budget:
        return unused_first_stage_keys(first_stage_train, train)
    # The first stage trains only the head, which is then replaced.
    recipe = {f"train.{key}" for key in train if key not in ("precision", "augment")}
    return recipe | {"method.first_stage_budget", "method.first_stage_train"}
