"""The warnings that planning finds. Each is logged once, and stored with every trial it affects."""

import logging
from collections.abc import Callable, Iterable
from functools import cache

from shortcutbench.data.dataset import Dataset
from shortcutbench.data.diagnostics import diagnostics
from shortcutbench.data.loading import load_data, true_data
from shortcutbench.data.splits import Data
from shortcutbench.inputs.types import INPUT_TYPES
from shortcutbench.models.checkpoint_model import head_warnings
from shortcutbench.preprocessing.warnings import keeping_warnings
from shortcutbench.train.trial import Trial

logger = logging.getLogger(__name__)


class PlanningWarnings:
    def __init__(self) -> None:
        self._loaded: dict[str, tuple[Data, list[str]]] = {}
        self._found: dict[str, list[str]] = {}
        self._log_once = cache(lambda warning: logger.warning("%s", warning))

    def load(self, dataset: Dataset) -> Data:
        with keeping_warnings() as given:
            data = true_data(dataset, load_data(dataset))
        self._loaded[repr(dataset)] = data, given
        return data

    def of(self, trial: Trial) -> list[str]:
        data, given = self._loaded[repr(trial.dataset)]
        model, of_data = trial.model, repr(trial.dataset)
        of_inputs = repr((of_data, model.backbone.identity(), model.size, model.head))
        self._find(of_data, lambda: diagnostics(data))
        self._find(
            of_inputs,
            lambda: [*INPUT_TYPES[model.modality].warnings(data, model), *head_warnings(model)],
        )
        return [*given, *self._found[of_data], *self._found[of_inputs]]

    def _find(self, key: str, find: Callable[[], Iterable[str]]) -> None:
        if key not in self._found:
            self._found[key] = [*find()]
            for warning in self._found[key]:
                self._log_once(warning)
