"""A few steps of a small pack, before any record is begun, to see whether the trials allow one."""

from collections.abc import Sequence
from itertools import islice

from torch import Tensor
from torch.nn.utils import parameters_to_vector

from shortcutbench.train.loop import Loop
from shortcutbench.train.packs.fitness import check_model
from shortcutbench.train.packs.pack import Pack, trying
from shortcutbench.train.packs.stacking import CannotPackError
from shortcutbench.train.stages import start_loop
from shortcutbench.train.trial import Trial

STEPS = 3
TOLERANCE = 0.05
"""Of the distance that the weights move. Adam magnifies the rounding of gradients near zero."""


def rehearse(trials: Sequence[Trial], device: str) -> int:
    """Raise a `CannotPackError`, or else return about the bytes that each trial adds to a pack."""
    # The least likely to diverge. The pack takes its Python values from the first.
    tried = min(trials[:0:-1], key=lambda trial: trial.recipe.lr)
    with trying():
        alone = start_loop(tried, device)
        check_model(alone)
        size, start = _bytes_in_pack(alone, tried), _weights(alone)
        pack = Pack([start_loop(trial, device) for trial in (trials[0], tried)])
        for _ in range(steps := min(STEPS, alone.trainer.total_steps)):
            pack.take_step()
        pack.hand_back()
        for _ in islice(alone.run(), steps):
            pass
        expected, found = _weights(alone), _weights(pack.loops[-1])
    if (found - expected).norm() > TOLERANCE * (expected - start).norm():
        raise CannotPackError("its steps give other weights there")
    return size


def _weights(loop: Loop) -> Tensor:
    return parameters_to_vector(loop.model.trainable.values()).detach()


def _bytes_in_pack(loop: Loop, trial: Trial) -> int:
    """Only its setup shows what a method keeps."""
    state = (loop.method.__pydantic_private__ or {}).values()
    kept = sum(own.nbytes for own in state if isinstance(own, Tensor))
    sizes = {name: len(split) for name, split in loop.data.splits.items()}
    logits = 4 * len(trial.card.classes) * (sum(sizes.values()) - sizes["train"])
    snapshots = (1 + len(trial.select)) * (logits + _weights(loop).nbytes)
    # The weights, their gradient, the optimiser's tensors, and a batch in each layer.
    widths = sum(sum(own.shape) for own in loop.model.trainable.values())
    training = 6 * _weights(loop).nbytes + 8 * widths * loop.trainer.batch_size
    return 8 * 5 * sum(sizes.values()) + 2 * (kept + snapshots) + training
