"""Labels that are short enough for a legend, and names that are safe for a file."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from shortcutbench.records.flat import Flat
from shortcutbench.records.naming.labels import assignments, distinguishing

SETTING_NAMES = {
    "dataset.correlation.agreement": "correlation",
    "dataset.known_attributes.train": "share of known attributes",
    "dataset.known_attributes.val": "share of known validation attributes",
}


def short_labels(rows: Sequence[Flat]) -> list[str]:
    """The method, the tuning and their own settings. The recipe only where those are equal."""
    differences = distinguishing(rows)
    labels = []
    for row, own in zip(rows, differences, strict=True):
        parts = [row.get("method"), *_of("method.", own), own.get("model.tuning")]
        if "groups" in own:
            parts.append(f"groups={own['groups']}")
        labels.append(", ".join(filter(None, [*parts, *_of("model.tuning.", own)])))
    namesakes = defaultdict(list)
    for index, label in enumerate(labels):
        namesakes[label].append(index)
    for indices in namesakes.values():
        for index, own in zip(indices, distinguishing([rows[i] for i in indices]), strict=True):
            labels[index] = ", ".join(filter(None, [labels[index], *assignments(own)]))
    return numbered(labels, "{} ({})")


def _of(block: str, settings: Flat) -> list[str]:
    return assignments({path: v for path, v in settings.items() if path.startswith(block)})


def without(settings: Flat, *paths: str) -> Flat:
    """Without these settings, and without any in a block that one of them names."""
    starts = tuple(f"{path}." for path in paths)
    return {path: value for path, value in settings.items() if not f"{path}.".startswith(starts)}


def setting_name(path: str) -> str:
    return SETTING_NAMES.get(path) or path.removeprefix("method.")


def numbered(names: Sequence[str], pattern: str) -> list[str]:
    """A name's second use becomes `pattern.format(name, 2)`, and so on."""
    uses: Counter[str] = Counter()
    unique = []
    for name in names:
        uses[name] += 1
        unique.append(name if uses[name] == 1 else pattern.format(name, uses[name]))
    return unique


def slug(name: str) -> str:
    """The last part of a name or path, as letters, digits and underscores.

    Two of them stay within a file name's 255 bytes in any script.
    """
    last = re.split(r"[/:\\]", name.rstrip("/\\"))[-1]
    return re.sub(r"\W+", "_", last.casefold()).strip("_")[:26] or "unnamed"
