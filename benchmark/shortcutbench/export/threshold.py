"""An export's threshold, as its manifest holds it."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, FiniteFloat


class Threshold(BaseModel):
    """docs/shipping.md describes the fields for users."""

    positive: str
    probability: float
    offset: FiniteFloat
    """Added to the positive class's logit, which is then the larger one above `probability`."""
    chosen: str
    rates: dict[str, tuple[float, float, float]] = {}
    """As SPLIT.recall and SPLIT.fpr: the value, and the ends of its 95% interval."""

    def __str__(self) -> str:
        # Near 1, it is the distance from 1 that needs its digits.
        digits = 3 + max(0, int(-self.offset / np.log(10)))
        return (
            f"{self.positive} above a probability of {self.probability:.{digits}g}, {self.chosen}"
        )


def offsets_of(threshold: Threshold | None, classes: Sequence[str]) -> NDArray[np.float32]:
    """What every format adds to the logits, so that the largest is always the prediction."""
    moved = {threshold.positive: threshold.offset} if threshold else {}
    return np.array([moved.get(name, 0) for name in classes], np.float32)
