"""Trials that differ only in settings that have no effect. They count once."""

from shortcutbench.config.run_settings import RunSettings
from shortcutbench.config.tree import Location
from shortcutbench.hashing import digest
from shortcutbench.records.flat import flatten
from shortcutbench.train.trial import Trial

Written = tuple[Location, str, str]
"""Where a setting was written, its path and its value."""


class Duplicates:
    """A setting may have no effect on some runs, but a value that affects none is refused."""

    def __init__(self) -> None:
        self._first: dict[str, Trial] = {}
        self._effective: set[Written] = set()
        self._ineffective: dict[Written, None] = {}

    def first_like(self, trial: Trial, run: RunSettings) -> Trial:
        values = flatten(trial.values())
        first = self._first.setdefault(_signature(trial), trial)
        earlier = values if first.key == trial.key else flatten(first.values())
        for path, value in values.items():
            written = (run.tree.find(path).location, path, repr(value))
            if earlier.get(path) == value:
                self._effective.add(written)
            else:
                self._ineffective[written] = None
        return first

    def check(self) -> None:
        for location, path, _ in (w for w in self._ineffective if w not in self._effective):
            raise location.error(
                f"{path}: no run uses it, given its other settings, so its values would give the "
                "same model. Remove it."
            )


def _signature(trial: Trial) -> str:
    """A dataset's settings act only through the data, and a method says which of its own do."""
    unused = trial.method.unused_with(trial.recipe.values(), trial.model.tuning)
    ignored = ("dataset.", *(f"{path}." for path in unused))
    settings = {k: v for k, v in flatten(trial.values()).items() if not f"{k}.".startswith(ignored)}
    # Settings name an auxiliary backbone by its path, which may lead to other files.
    models = [run.model.identity() for run in (trial, *trial.earlier_runs.values())]
    dataset = (trial.dataset.name, trial.dataset.version, trial.card, trial.dataset.transform)
    # These leave the fingerprint as it is.
    views = (trial.dataset.correlation, trial.dataset.known_attributes)
    return digest([settings, models, repr(dataset), repr(views), trial.validation_groups])
