"""The curriculum as a PyTorch sampler, for training loops outside the benchmark."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike, NDArray

from shortcutbench_methods.bias_scores.sampling import Pacing, Schedule


class CurriculumSampler:
    """For your own loop: give it to a DataLoader as `sampler`, and call `set_epoch` each epoch.

    `scores` holds, for each example, a weak model's probability of the true label.

    Each epoch is one round, and the rounds differ in length. A loop that reads the length before
    its first `set_epoch`, as transformers' Trainer does, expects that length of every epoch. It
    gets the same rounds end to end, cut into equal epochs. Epochs beyond `epochs` keep the last
    round's probabilities.
    """

    def __init__(
        self,
        scores: ArrayLike,
        epochs: int,
        *,
        alpha: float = 0.5,
        beta: float = 1.0,
        schedule: Schedule = "linear",
        seed: int = 0,
    ) -> None:
        scores = np.asarray(scores, dtype=np.float64)
        if scores.ndim != 1 or not ((scores >= 0) & (scores <= 1)).all():
            raise ValueError("scores must hold one probability for each example, from 0 to 1")
        if alpha <= 0 or epochs < 1 or schedule not in ("linear", "cosine", "exponential"):
            raise ValueError(
                "alpha and epochs must be positive, and schedule linear, cosine or exponential"
            )
        self._pacing = Pacing(scores, alpha, beta, schedule)
        self._epochs, self._seed = epochs, seed
        self._round_sizes = np.array([len(self._draw(t)) for t in range(epochs)])
        self._epoch_sizes = self._round_sizes
        self._epoch: int | None = None
        self._batch_size = 1
        self._fixed_length: int | None = None

    def set_epoch(self, epoch: int) -> None:
        if epoch < 0:
            raise ValueError(f"epoch must be 0 or more, not {epoch}")
        self._epoch = epoch

    def total_steps(self, batch_size: int) -> int:
        """The number of batches in all the epochs, for a learning-rate schedule or `max_steps`."""
        self._batch_size = batch_size
        return int(_divided_up(self._epoch_sizes, batch_size).sum())

    def __iter__(self) -> Iterator[int]:
        epoch = self._epoch or 0
        if self._fixed_length is None:
            rows = self._draw(epoch)
        elif epoch >= self._epochs:
            rows = np.resize(self._draw(epoch), self._fixed_length)
        else:
            rounds = np.concatenate([*map(self._draw, range(self._epochs))])
            rows = np.split(rounds, self._epoch_sizes.cumsum())[epoch]
        return iter(rows.tolist())

    def __len__(self) -> int:
        if self._epoch is None and self._fixed_length is None:
            self._even_out()
        if self._fixed_length is not None:
            return self._fixed_length
        return len(self._draw(self._epoch or 0))

    def _even_out(self) -> None:
        """Each epoch ends on a batch as short as its round's, so that `total_steps` still holds."""
        batches = _divided_up(self._round_sizes, self._batch_size)
        self._fixed_length = int(_divided_up(batches.sum(), self._epochs)) * self._batch_size
        unfilled = batches * self._batch_size - self._round_sizes
        ends = (self._fixed_length - unfilled).cumsum().clip(max=self._round_sizes.sum())
        self._epoch_sizes = np.diff(ends, prepend=0)

    def _draw(self, t: int) -> NDArray[np.int64]:
        rng = np.random.default_rng([self._seed, t])
        return self._pacing.draw(min(t, self._epochs - 1), self._epochs, rng)


def _divided_up(counts: NDArray[np.int64], divisor: int) -> NDArray[np.int64]:
    return -(-counts // divisor)
