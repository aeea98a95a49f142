"""Explain why trials that the folder seems to hold already are trained again."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from shortcutbench.hashing import digest
from shortcutbench.plugins.base import DIGEST_SUFFIX
from shortcutbench.records.folder import SweepFolder
from shortcutbench.records.formats import TrialInfo
from shortcutbench.records.naming.labels import settings_of


def explain_stale(folder: SweepFolder, missing: Iterable[str]) -> list[str]:
    """A sentence for each changed version, file, dataset or backbone behind unchanged settings."""
    earlier = {_settings(record.info): record.info for record in folder.earlier_records()}
    causes: Counter[str] = Counter()
    for key in missing:
        info = folder.manifest.trials[key]
        if stale := earlier.get(_settings(info)):
            old, new = _metadata(stale), _metadata(info)
            changes = [_change(path, old, new) for path in new if old.get(path) != new[path]]
            causes[", ".join(changes) or "their stages changed"] += 1
    return [
        f"{count} earlier trials with the same settings are out of date: {cause}."
        for cause, count in causes.items()
    ]


def _settings(info: TrialInfo) -> str:
    """Without the hashes of files, whose changes are among the causes."""
    return digest({k: v for k, v in info.config.flat.items() if not k.endswith(DIGEST_SUFFIX)})


def _metadata(info: TrialInfo) -> dict[str, Any]:
    return settings_of(info) | info.identity.rule_versions


def _change(path: str, old: dict[str, Any], new: dict[str, Any]) -> str:
    block, _, key = path.rpartition(".")
    if key == "version" and all("+" in str(metadata.get(path)) for metadata in (old, new)):
        return f"the plugin file of {new.get(block, block)} was edited"
    if key.endswith(DIGEST_SUFFIX):
        what = "has changed" if path in old else "was not in their key"
        return f"the content of {path.removesuffix(DIGEST_SUFFIX)} {what}"
    return f"{path} was {old.get(path)} and is {new[path]}"
