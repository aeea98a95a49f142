"""`shortcutbench.read_trials`."""

from pathlib import Path

import pandas as pd

from shortcutbench.files import absolute
from shortcutbench.report.trials import TrialState
from shortcutbench.store.folder import SweepFolder


def read_trials(folder: str | Path) -> pd.DataFrame:
    """A row for each trial of the folder's latest sweep, with the fields of `bench trials`."""
    records = SweepFolder.open(absolute(folder)).records()
    return pd.DataFrame([TrialState.read(record).fields() for record in records])
