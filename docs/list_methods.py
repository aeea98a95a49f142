"""Rewrite the tables of methods.md from the built-in plugins' docstrings and fields.

Each family's table follows the comment `<!-- FAMILY -->`, where FAMILY is its folder.
"""

import re
from collections.abc import Iterator
from importlib.metadata import distribution
from pathlib import Path

from evidence import evidence

from shortcutbench import DataCard, Method
from shortcutbench.plugins.catalogue import as_yaml, describe
from shortcutbench.testing.fixtures import FixtureDataset

PAGE = Path(__file__).with_name("methods.md")
COLUMNS = ["Method", "Idea", "Groups", "Needs", "Settings", "Source"]


def rewritten(page: str) -> str:
    families: dict[str, list[dict[str, str]]] = {}
    card = FixtureDataset().load().card
    entries = distribution("shortcutbench").entry_points
    for entry in sorted(entries, key=lambda entry: entry.name):
        if not entry.module.startswith("shortcutbench_methods."):
            continue
        method = entry.load()()
        assert isinstance(method, Method)
        family = entry.module.split(".")[1]
        cells = dict(zip(COLUMNS, _cells(method, card), strict=True))
        if family != "sources":  # A source is no rival of ERM, but an input to it.
            cells["Evidence"] = evidence(method.name, "CLIP" in cells["Needs"])
        families.setdefault(family, []).append(cells)
    for family, rows in families.items():
        lines = [f"| {' | '.join(line)} |\n" for line in (rows[0], *map(dict.values, rows))]
        table = lines[0] + "|---" * len(rows[0]) + "|\n" + "".join(lines[1:])
        marker = f"<!-- {family} -->\n"
        before, found, after = page.partition(marker)
        if not found:
            raise SystemExit(f"{PAGE} needs a section with the line {marker}")
        page = before + marker + table + re.sub(r"\A(\|.*\n)*", "", after)
    return page


def _cells(method: Method, card: DataCard) -> list[str]:
    facts, runs = describe(type(method)), list(_with_earlier_runs(method, card))
    groups = {
        "train": any(run.needs_groups or run.sampler.needs_groups for run in runs),
        "val": any(run.trains_on_validation for run in runs),
    }
    needs = {
        "pixels": method.needs_pixels,
        "features": method.needs_trained_features,
        "CLIP": method.needs_text_tower or method.needs_head == "text",
        "frozen encoder": method.needs_frozen_encoder,
        "linear head": method.needs_head == "linear",
    }
    settings = [
        f"`{setting['name']}`"
        + ("" if setting["default"] in (None, {}) else f" ({as_yaml(setting['default'])})")
        for setting in facts["settings"]
    ]
    cells = [f"`{method.name}` ({type(method).__name__})", facts["summary"].removesuffix(".")]
    cells += [", ".join(word for word, holds in kind.items() if holds) for kind in (groups, needs)]
    return [*cells, ", ".join(settings), method.citation]


def _with_earlier_runs(method: Method, card: DataCard) -> Iterator[Method]:
    yield method
    for earlier in method.resolve(card).stages().values():
        yield from _with_earlier_runs(earlier.method, card)


if __name__ == "__main__":
    PAGE.write_text(rewritten(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
