"""A test split that tells fewer classes apart than the model does."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Collapse:
    """HANS, for one, has a single class for both neutral and contradiction."""

    classes: tuple[str, ...]
    """The split's own classes, which its labels index."""
    into: tuple[int, ...]
    """For each of the model's classes, its index into `classes`."""
    rule: Literal["argmax", "sum"] = "argmax"
    """Merge the model's top class, or take the top class of the merged probabilities."""

    def logits(self, logits: NDArray[np.floating]) -> NDArray[np.floating]:
        """Logits whose probabilities are the sums of those that are merged."""
        parts = (logits[:, np.equal(self.into, code)] for code in range(len(self.classes)))
        return np.stack([np.logaddexp.reduce(part, axis=1) for part in parts], axis=1)

    def predictions(self, logits: NDArray[np.floating]) -> NDArray[np.int64]:
        if self.rule == "sum":
            return self.logits(logits).argmax(axis=1)
        return np.array(self.into)[logits.argmax(axis=1)]
