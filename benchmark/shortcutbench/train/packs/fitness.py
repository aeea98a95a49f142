"""Which trials may share a pack. No method vouches for itself: a pack tries its step."""

from collections.abc import Hashable

from shortcutbench.fast_paths import fast_paths_on
from shortcutbench.inputs.features import FeatureStage
from shortcutbench.models.hooks import TrainingHooks
from shortcutbench.train.loop import Loop
from shortcutbench.train.method import Method
from shortcutbench.train.packs.stacking import CannotPackError, is_numeric
from shortcutbench.train.trial import Trial

MAX_PRODUCTS = 2**24
"""Of the model's numbers times the batch size. A larger step is arithmetic, and not overhead."""


def has_light_steps(trial: Trial) -> bool:
    """Whether its model reads plain vectors, be they the data's own or cached features."""
    return isinstance(trial.inputs, FeatureStage) or trial.card.modality == "vectors"


def pack_key(trial: Trial) -> Hashable | None:
    """Equal for trials that are worth trying in one pack, and None for one that trains alone."""
    method, recipe = trial.method, trial.recipe
    # These hooks can give each trial other batches, or another number of them.
    hooks = (type(method).plan, type(method).count_epochs)
    is_ordinary = method.takes_steps and hooks == (Method.plan, Method.count_epochs)
    is_special = trial.variants or method.trains_on_validation or recipe.uses_micro_batches
    # A pack updates all weights at each step, and evaluates them as they are.
    has_other_weights = type(method).evaluated_weights is not Method.evaluated_weights
    if has_other_weights or recipe.weight_averaging or recipe.linear_probing:
        return None
    if not (is_ordinary and has_light_steps(trial) and fast_paths_on()) or is_special:
        return None
    words = [(key, value) for key, value in method if not is_numeric(value)]
    shared = recipe.model_dump(exclude={"lr", "weight_decay"})
    data = (trial.dataset, trial.inputs.key, trial.validation_groups)
    return type(method), repr([words, shared, data, trial.model.identity()])


def check_model(loop: Loop) -> None:
    model = loop.model
    numbers = sum(tensor.numel() for tensor in (*model.parameters(), *model.buffers()))
    if numbers * loop.trainer.batch_size > MAX_PRODUCTS:
        raise CannotPackError("its steps are too large to gain from it")
    if any(isinstance(part, TrainingHooks) for part in model.modules()):
        raise CannotPackError("its model acts between the steps")
