"""`bench fit` as a function."""

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from shortcutbench.api.in_memory import as_files
from shortcutbench.api.progress import like_a_command
from shortcutbench.export.exporting import listed
from shortcutbench.fit.outcome import Fitted
from shortcutbench.fit.request import Request
from shortcutbench.fit.run import run_fit
from shortcutbench.sweep.display import Display

Columns = str | Iterable[str]


def fit_model(
    table: pd.DataFrame | str | Path,
    out: str | Path,
    *,
    image: str | None = None,
    text: Columns = (),
    features: Columns = (),
    embedding: Any = None,
    label: str = "label",
    attributes: Columns = (),
    backbone: str | None = None,
    size: int | None = None,
    min_average: float = 0,
    replace: bool = False,
    **settings: Any,
) -> Fitted:
    """Do what `bench fit` does. `embedding` is a column, a .npy file or an array.

    `settings` are further ones of the dataset `table`, such as `split` and `keep_together`.
    """
    named = {"text": text, "features": features, "attribute": attributes}
    given = {"path": table, "image": image, "embedding": embedding, "label": label}
    given |= {key: listed(names) or None for key, names in named.items() if names is not None}
    given |= settings
    block = as_files({key: value for key, value in given.items() if value is not None})
    request = Request(block, Path(out).expanduser(), backbone, size, min_average, replace)
    with like_a_command():
        return run_fit(request, Display(failure_level=logging.WARNING))
