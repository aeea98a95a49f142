"""What a checkpoint holds for a method: its `_` attributes, and the parts that it added."""

from copy import copy
from typing import Any

from torch import Tensor, nn

from shortcutbench.errors import InputError
from shortcutbench.models.classifier import Classifier
from shortcutbench.train.checkpoint import is_storable
from shortcutbench.train.method import Method
from shortcutbench.train.updates.learner import Learner

OWN_PARTS = ("front", "encoder", "neck", "head", "extras")
"""Those that every classifier has."""
STATE_DICT = "<state_dict>"


def method_state(method: Method, model: Classifier) -> dict[str, Any]:
    saved = _saved_attributes(method, model)
    storable = {name: value for name, value in saved.items() if is_storable(value)}
    return {"method": storable, "added": added_state(model)}


def load_method_state(method: Method, model: Classifier, state: dict[str, Any]) -> None:
    """After `setup`, whose objects are filled in place wherever others may refer to them."""
    model.load_state_dict(state["added"], strict=False)
    for name, saved in state["method"].items():
        setattr(method, name, _restored(getattr(method, name, None), saved, model))


def added_state(model: Classifier) -> dict[str, Tensor]:
    """The frozen tensors and buffers that `adapt` put beside the model's own parts."""
    kept = model.live_state()
    return {
        name: tensor
        for name, tensor in model.state_dict().items()
        if name.partition(".")[0] not in OWN_PARTS and name not in kept
    }


def unsaved_attributes(method: Method, model: Classifier) -> list[str]:
    """Those that a resumed trial gets as `setup` makes them. The trainer saves its companions."""
    return [
        name
        for name, value in _saved_attributes(method, model).items()
        if not (is_storable(value) or isinstance(value, Learner))
    ]


def _saved_attributes(method: Method, model: Classifier) -> dict[str, Any]:
    parts = {*model.modules()}

    def saved(value: Any) -> Any:
        if _is_stateful(value):
            # The model is saved already, and without its frozen backbone.
            is_part = isinstance(value, nn.Module) and value in parts
            return {STATE_DICT: None if is_part else value.state_dict()}
        if isinstance(value, dict):
            return {key: saved(item) for key, item in value.items()}
        return type(value)(map(saved, value)) if type(value) in (list, tuple) else value

    return {name: saved(value) for name, value in (method.__pydantic_private__ or {}).items()}


def _restored(fresh: Any, saved: Any, model: Classifier) -> Any:
    if isinstance(saved, dict) and STATE_DICT in saved:
        if not _is_stateful(fresh):
            raise InputError(
                "the method makes a module or an optimiser after `setup`, so a resumed trial has "
                "none to restore. Make it in `setup`."
            )
        if saved[STATE_DICT] is not None:
            fresh.load_state_dict(saved[STATE_DICT])
        return fresh
    if isinstance(saved, dict):
        known = fresh if isinstance(fresh, dict) else {}
        restored = copy(known)  # A Counter or a defaultdict stays one.
        restored.clear()
        for key, item in saved.items():
            restored[key] = _restored(known.get(key), item, model)
        return restored
    if isinstance(saved, list | tuple):
        known = dict(enumerate(fresh)) if isinstance(fresh, list | tuple) else {}
        return type(saved)(_restored(known.get(n), item, model) for n, item in enumerate(saved))
    if isinstance(saved, Tensor) and _is_shared(fresh, model):
        fresh.detach().copy_(saved)
        return fresh
    return saved


def _is_stateful(value: object) -> bool:
    """As torch's modules, optimisers and schedulers are."""
    return hasattr(value, "load_state_dict")


def _is_shared(value: object, model: Classifier) -> bool:
    """Whether it is a tensor that an optimiser or the model may hold too."""
    if not isinstance(value, Tensor):
        return False
    is_learnt = isinstance(value, nn.Parameter) or (value.requires_grad and value.is_leaf)
    return is_learnt or any(value is buffer for buffer in model.buffers())
