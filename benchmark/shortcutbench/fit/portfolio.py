"""The methods that are worth trying first, as the keys of a sweep, and such a sweep as a file."""

import io
import sys
from collections.abc import Mapping
from pathlib import Path
from textwrap import wrap
from typing import Any, Literal

from ruamel.yaml import YAML

PORTFOLIO = Path(__file__).with_name("portfolio.yaml")

Known = Literal["all", "some", "none"]
"""The training and validation rows whose attribute is known."""


def portfolio(known: Known, on_columns: bool = False, with_front: bool = True) -> dict[str, Any]:
    """All of a sweep but its `name`, `dataset` and `model`, whose tuning must be `head`.

    `on_columns` says that the features are a table's own columns. `with_front` adds the runs
    with weaker weights.
    """
    blocks = _blocks()
    parts = [blocks["runs"], *[blocks["front"]] * with_front]
    runs = [run for part in parts for run in part["any"] + part["columns"] * on_columns]
    return blocks["groups"][known] | blocks["shared"] | {"runs": runs}


def erm_rows() -> str:
    """The pattern that matches the portfolio's runs of ERM, as `--rows` takes it."""
    return _blocks()["erm"]


def _blocks() -> dict[str, Any]:
    return YAML(typ="safe", pure=True).load(PORTFOLIO)


def sweep_text(sweep: Mapping[str, Any], header: str) -> str:
    """A sweep file, which starts with `header` as a comment."""
    file = io.StringIO()
    file.writelines(f"# {line}\n" for line in wrap(header, 98))
    yaml = YAML(typ="safe", pure=True)
    # Escaped, since a sweep file's reader takes an unusual space or dash for a slip of the editor.
    yaml.allow_unicode, yaml.width = False, sys.maxsize
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.dump(dict(sweep), file)
    return file.getvalue()
