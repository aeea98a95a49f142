"""Combinations that cannot work, refused from what their parts declare."""

from shortcutbench.errors import SettingError
from shortcutbench.models.tuning import Tuning
from shortcutbench.train.method import Method
from shortcutbench.train.recipe import Recipe


def caches_features(tuning: Tuning, recipe: Recipe) -> bool:
    return not (tuning.changes_encoder or recipe.augment)


def check_combination(method: Method, tuning: Tuning, recipe: Recipe) -> None:
    if method.needs_pixels and caches_features(tuning, recipe):
        raise SettingError(
            "method",
            f"{method.name} works on pixels, but the tuning {tuning.name} trains on cached "
            "features. Choose a tuning such as visual_prompt or full, or set train.augment.",
        )
    if method.needs_trained_features and not tuning.trains_features:
        raise SettingError(
            "method",
            f"{method.name} shapes the features, which the tuning {tuning.name} leaves fixed. "
            "Choose a tuning such as feature_adapter, visual_prompt or full.",
        )
