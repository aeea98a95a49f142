"""The built-in methods. Two of their parts also work alone, and load on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from shortcutbench_methods.bias_scores.sampling import CurriculumSampler as CurriculumSampler
    from shortcutbench_methods.multi_objective.own_loop import cpt_weights as cpt_weights

_MODULES = {"CurriculumSampler": "bias_scores.sampling", "cpt_weights": "multi_objective.own_loop"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return list(_MODULES)
