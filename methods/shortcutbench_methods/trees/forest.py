"""Boosted trees as arrays, and their prediction in torch."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from shortcutbench import FittedHead

CELLS_AT_ONCE = 2**17
"""Rows times trees. It bounds the memory, whatever the batch."""
ZERO = 1e-35
"""LightGBM reads any smaller magnitude as 0, and NaN too."""


class Forest(FittedHead):
    """Complete trees of one depth, in which node n has the children 2n + 1 and 2n + 2.

    A leaf above the last level is repeated below it, so every row takes as many steps in each tree.
    """

    columns: Tensor
    """Of shape (rounds, outputs, inner nodes): the feature that each node reads."""
    thresholds: Tensor
    """Of that shape. A larger feature goes to the second child."""
    leaves: Tensor
    """Of shape (rounds, outputs, inner nodes + 1). Two classes have one output, the second's."""

    def __init__(self, classes: int) -> None:
        super().__init__(classes, "columns", "thresholds", "leaves")

    def logits(self, features: Tensor) -> Tensor:
        if torch.compiler.is_exporting():  # A traced graph cannot loop over its batch.
            return self._summed_leaves(features)
        rows = max(1, CELLS_AT_ONCE // self.leaves.shape[:2].numel())
        return torch.cat([self._summed_leaves(part) for part in features.split(rows)])

    def _summed_leaves(self, features: Tensor) -> Tensor:
        rounds, outputs, inner = self.columns.shape
        # Trees run down the first axis, so that each gathers from its own row of nodes.
        values = features.T.where(features.T.abs() > ZERO, 0)
        columns, thresholds = self.columns.flatten(0, 1), self.thresholds.flatten(0, 1)
        nodes = (values[columns[:, 0]] > thresholds[:, :1]) + 1
        for _ in range(1, inner.bit_length()):
            is_above = values.gather(0, columns.gather(1, nodes)) > thresholds.gather(1, nodes)
            nodes = 2 * nodes + 1 + is_above
        reached = self.leaves.flatten(0, 1).gather(1, nodes - inner)
        scores = reached.unflatten(0, (rounds, outputs)).sum(0).T
        return torch.cat([torch.zeros_like(scores), scores], dim=1) if outputs == 1 else scores


def forest_arrays(dump: Mapping[str, Any], biases: NDArray[np.float64]) -> dict[str, NDArray[Any]]:
    """For `Forest.hold`, from a booster without categorical features or `use_missing`.

    Each class's bias goes into the leaves of the first round.
    """
    roots = [tree["tree_structure"] for tree in dump["tree_info"]]
    level = roots
    inner: list[list[tuple[int, float]]] = []
    while not inner or any("threshold" in node for node in level):
        inner.append([(node.get("split_feature", 0), node.get("threshold", 0)) for node in level])
        level = [node.get(side, node) for node in level for side in ("left_child", "right_child")]
    shape = (-1, dump["num_tree_per_iteration"], len(level) // len(roots))
    splits = np.hstack([np.reshape(own, (len(roots), -1, 2)) for own in inner])
    splits = splits.reshape(*shape[:2], shape[2] - 1, 2)
    leaves = np.array([node["leaf_value"] for node in level]).reshape(shape)
    leaves[0] += (np.diff(biases) if len(biases) == 2 else biases)[:, None]
    return {
        "columns": splits[..., 0].astype(np.int64),
        "thresholds": rounded_down(splits[..., 1]),
        "leaves": leaves.astype(np.float32),
    }


def rounded_down(thresholds: NDArray[np.float64]) -> NDArray[np.float32]:
    """The nearest float32 might be the very value that lies just above a threshold."""
    largest = np.finfo(np.float32).max
    nearest = thresholds.clip(-largest, largest).astype(np.float32)
    return np.where(nearest > thresholds, np.nextafter(nearest, -largest), nearest)
