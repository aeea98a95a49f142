"""A benchmark suite for training models that do not rely on shortcuts.

The names below are the public API, for running sweeps, using exported models and writing plugins;
the submodules are not. They load on first use, because importing torch takes seconds.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from shortcutbench.api.sweeps import run_sweep as run_sweep
    from shortcutbench.api.trials import read_trials as read_trials
    from shortcutbench.data.collapse import Collapse as Collapse
    from shortcutbench.data.dataset import Data as Data
    from shortcutbench.data.dataset import DataCard as DataCard
    from shortcutbench.data.dataset import Dataset as Dataset
    from shortcutbench.data.dataset import FolderDataset as FolderDataset
    from shortcutbench.data.dataset import Split as Split
    from shortcutbench.data.images import ImageArrays as ImageArrays
    from shortcutbench.data.images import ImageFiles as ImageFiles
    from shortcutbench.data.images import ImageTransform as ImageTransform
    from shortcutbench.data.tables import read_table as read_table
    from shortcutbench.data.texts import Texts as Texts
    from shortcutbench.errors import InputError as InputError
    from shortcutbench.errors import SettingError as SettingError
    from shortcutbench.evaluate.selection import SelectionRule as SelectionRule
    from shortcutbench.models.backbone import Backbone as Backbone
    from shortcutbench.models.classifier import Classifier as Classifier
    from shortcutbench.models.tuning import Tuning as Tuning
    from shortcutbench.models.wording import Wording as Wording
    from shortcutbench.plain import fast_paths_on as fast_paths_on
    from shortcutbench.ship.predictor import load as load
    from shortcutbench.train.batch import Batch as Batch
    from shortcutbench.train.batch import group_means as group_means
    from shortcutbench.train.learner import Learner as Learner
    from shortcutbench.train.method import EarlierRun as EarlierRun
    from shortcutbench.train.method import Method as Method
    from shortcutbench.train.sampler import Sampler as Sampler
    from shortcutbench.train.trainer import Trainer as Trainer

_MODULES = {
    "Backbone": "models.backbone",
    "Batch": "train.batch",
    "Classifier": "models.classifier",
    "Collapse": "data.collapse",
    "Data": "data.dataset",
    "DataCard": "data.dataset",
    "Dataset": "data.dataset",
    "EarlierRun": "train.method",
    "FolderDataset": "data.dataset",
    "ImageArrays": "data.images",
    "ImageFiles": "data.images",
    "ImageTransform": "data.images",
    "InputError": "errors",
    "Learner": "train.learner",
    "Method": "train.method",
    "Sampler": "train.sampler",
    "SelectionRule": "evaluate.selection",
    "SettingError": "errors",
    "Split": "data.dataset",
    "Texts": "data.texts",
    "Trainer": "train.trainer",
    "Tuning": "models.tuning",
    "Wording": "models.wording",
    "fast_paths_on": "plain",
    "group_means": "train.batch",
    "load": "ship.predictor",
    "read_table": "data.tables",
    "read_trials": "api.trials",
    "run_sweep": "api.sweeps",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return list(_MODULES)
