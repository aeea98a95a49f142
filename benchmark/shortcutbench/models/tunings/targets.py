"""Find the layers that a tuning changes."""

import re
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Annotated

from pydantic import Field
from torch import nn

from shortcutbench.errors import InputError, SettingError, explained, suggest
from shortcutbench.models.backbones.base import Backbone

Targets = Annotated[tuple[str, ...], Field(min_length=1)]


def named_layers(backbone: Backbone, targets: Sequence[str]) -> list[str]:
    """The linear layers whose dotted names end in one of the user's `targets`."""
    for target in targets:
        if not (names := _ending_in(backbone, [re.escape(target)])):
            raise SettingError(
                "targets",
                f"{type(backbone.network).__name__} has no linear layer {target!r}. "
                f"{suggest(target, _short_names(backbone))}",
            )
        _check_called(backbone, names)
    return _ending_in(backbone, map(re.escape, targets))


def usual_layers(backbone: Backbone, what: str, choices: Iterable[Iterable[str]]) -> list[str]:
    """The linear layers that match the first of `choices`, each a set of patterns, to match any.

    So a choice that is added at the end changes no trial that could run before.
    """
    for patterns in choices:
        if names := _ending_in(backbone, patterns):
            _check_called(backbone, names)
            return names
    known = ", ".join(_short_names(backbone))
    remedy = f"Set targets to some of its linear layers ({known}), or choose" if known else "Choose"
    raise InputError(
        f"found no {what} in {type(backbone.network).__name__}. {remedy} the tuning head or full."
    )


def refused_by_peft(backbone: Backbone) -> AbstractContextManager[None]:
    """peft and transformers have no one error for a model that a tuning does not suit."""
    problem = f"peft cannot tune {type(backbone.network).__name__} in this way"
    kinds = (AttributeError, IndexError, RuntimeError, TypeError, ValueError)
    return explained(problem, "Change the tuning or its settings.", *kinds)


def output_width(layer: nn.Module) -> int | None:
    """Nothing unless the layer is linear. GPT-2's, which transformers calls Conv1D, have `nf`."""
    return layer.out_features if isinstance(layer, nn.Linear) else getattr(layer, "nf", None)


def _ending_in(backbone: Backbone, patterns: Iterable[str]) -> list[str]:
    ending = re.compile(rf"(^|\.)({'|'.join(patterns)})$")
    layers = backbone.network.named_modules()
    return [name for name, layer in layers if output_width(layer) and ending.search(name)]


def _short_names(backbone: Backbone) -> list[str]:
    return sorted({name.rpartition(".")[2] for name in _ending_in(backbone, [".+"])})


def _check_called(backbone: Backbone, names: Sequence[str]) -> None:
    if backbone.idle_layers.issuperset(names):
        raise InputError(
            f"{type(backbone.network).__name__} never calls its layers such as {names[0]}, and at "
            "most reads their weights, so nothing added to them would train. Set targets to other "
            "layers, or choose another tuning."
        )
