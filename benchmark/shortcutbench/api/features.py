"""The features of a trial's model, computed again from its weights and its data."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from shortcutbench.export.network import run_network
from shortcutbench.export.pick.trade_off import TradeOff
from shortcutbench.export.predictor import load
from shortcutbench.export.rebuilt_trial import rebuilt_trial

BATCH_SIZE = 64


def features_of(trade_off: TradeOff, split: str, plugins: Sequence[Path]) -> NDArray[np.float32]:
    with rebuilt_trial(trade_off, {}, plugins) as trial:
        trial.check_split(split)
        loaded = load(trial.bundle, plugins=plugins)
    model = loaded._network, loaded._model, loaded._bundle.inputs
    return run_network(*model, trial.data.splits[split].inputs, "features", BATCH_SIZE)
