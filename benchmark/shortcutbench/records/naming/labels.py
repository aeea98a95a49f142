"""Short names for trials and rows, made of the settings that tell them apart."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from shortcutbench.records.flat import Flat, show, show_briefly
from shortcutbench.records.formats import TrialInfo


def settings_of(info: TrialInfo) -> Flat:
    """The settings but the seed, and what else can make equal settings give other numbers."""
    config = info.config
    settings = config.flat | {"train.sampler": config.sampler, "groups": config.groups}
    del settings["seed"]
    if not settings.keys() & {"train.steps", "train.epochs"}:
        # As a name for the block, this keeps its few keys from being compared with other rows'.
        settings["train"] = "no steps"
    return settings | info.identity.versions


def distinguishing(rows: Sequence[Flat]) -> list[Flat]:
    """Each row's settings that differ from another's. A plugin's own are compared by plugin."""

    def plugin(row: Flat, path: str) -> str | None:
        parent = path.rpartition(".")[0]
        # Methods share blocks such as `auxiliary`, so all rows that have one are compared.
        return str(path in row) if _is_nested(path) else row.get(parent)

    paths = {path for row in rows for path in row}
    seen = defaultdict(set)
    for row in rows:
        for path in paths:
            seen[path, plugin(row, path)].add(show(row.get(path)))
            if _is_nested(path):
                seen[path, row.get("method")].add(show(row.get(path)))

    def differs(row: Flat, path: str) -> bool:
        own_method = seen[path, row.get("method")] if _is_nested(path) else ()
        return len(seen[path, plugin(row, path)]) > 1 or len(own_method) > 1

    return [{path: value for path, value in row.items() if differs(row, path)} for row in rows]


def _is_nested(path: str) -> bool:
    """Whether it lies in a block of a method's settings, as method.auxiliary.backbone does."""
    return path.startswith("method.") and path.count(".") > 1


def assignments(settings: Mapping[str, Any]) -> list[str]:
    def key(path: str) -> str:
        is_in_block = _is_nested(path) or (path.startswith("dataset.") and path.count(".") > 1)
        return path.partition(".")[2] if is_in_block else path.rpartition(".")[2]

    return [f"{key(path)}={show_briefly(value)}" for path, value in settings.items()]


def trial_names(infos: Sequence[TrialInfo]) -> dict[str, str]:
    """By key: names such as "cpt, c=[4, 1, 1, 4], seed 0"."""
    settings = [settings_of(info) for info in infos]
    samplers = {(row["method"], row["train.sampler"]) for row in settings}
    sampler_follows_method = len(samplers) == len(dict(samplers))
    names = {}
    for info, own in zip(infos, distinguishing(settings), strict=True):
        own.pop("method", None)
        if sampler_follows_method:
            own.pop("train.sampler", None)
        parts = [info.config.method, *assignments(own), f"seed {info.seed}"]
        names[info.key] = ", ".join(parts)
    return names
