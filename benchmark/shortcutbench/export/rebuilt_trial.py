"""A finished trial's model and data, for the commands that run it again."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from shortcutbench.data.dataset import Dataset
from shortcutbench.data.loading import true_data
from shortcutbench.data.splits import Data
from shortcutbench.errors import InputError, suggest
from shortcutbench.export.pick.trade_off import TradeOff
from shortcutbench.export.writing import write_export
from shortcutbench.files import TEMPORARY, scratch_folder
from shortcutbench.records.predictions import StoredPredictions, read_predictions


class RebuiltTrial(NamedTuple):
    bundle: Path
    dataset: Dataset
    data: Data
    """With its true groups."""
    predictions: Callable[[str], StoredPredictions]
    """The recorded ones on a split."""

    def check_split(self, name: str) -> None:
        if name not in self.data.splits:
            hint = suggest(name, self.data.splits)
            raise InputError(f"{self.dataset.name} has no split {name!r}. {hint}")


@contextmanager
def rebuilt_trial(
    trade_off: TradeOff, moved: Mapping[str, str], plugins: Sequence[Path]
) -> Iterator[RebuiltTrial]:
    """Through a temporary bundle, which proves that the model gives its recorded predictions."""
    best = trade_off.best()
    with scratch_folder(TEMPORARY) as scratch:
        bundle = scratch / "bundle"
        variants = {"default": best}
        _, origin = write_export("bundle", variants, trade_off, bundle, False, moved, plugins)
        recorded = partial(read_predictions, best.record, best.selection.step)
        yield RebuiltTrial(bundle, origin.dataset, true_data(origin.dataset, origin.data), recorded)
