"""Explain why trials that the folder seems to hold already are trained again."""

from collections import Counter
from collections.abc import Iterable

from shortcutbench.hashing import digest
from shortcutbench.report.labels import settings_of
from shortcutbench.store.folder import SweepFolder


def explain_stale(folder: SweepFolder, missing: Iterable[str]) -> list[str]:
    """A sentence for each changed version, dataset or backbone behind unchanged settings."""
    earlier = {digest(record.info.config): record.info for record in folder.earlier_records()}
    causes: Counter[str] = Counter()
    for key in missing:
        info = folder.manifest.trials[key]
        if stale := earlier.get(digest(info.config)):
            old, new = settings_of(stale), settings_of(info)
            changes = [
                f"{k} was {old.get(k)} and is {v}" for k, v in new.items() if old.get(k) != v
            ]
            causes[", ".join(changes) or "their stages changed"] += 1
    return [
        f"{count} earlier trials with the same settings are out of date: {cause}."
        for cause, count in causes.items()
    ]
