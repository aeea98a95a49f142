"""Which true attributes a trial read. Only rows that read the same are rivals."""

from enum import IntEnum
from typing import NamedTuple

from shortcutbench.records.formats import TrialInfo


class LabelUse(IntEnum):
    NONE = 0
    VALIDATION_TO_SELECT = 1
    VALIDATION_TO_TRAIN = 2
    TRAINING = 3


class Access(NamedTuple):
    """In order of how much was read. Cells that the data lacks are lacking for every row."""

    is_whole: bool
    """Whether it read any split, and `known_attributes` hid nothing of those."""
    use: LabelUse
    shares: tuple[float, ...]
    """What that setting left of train and of val, if they were read."""


def access(info: TrialInfo, rule: str) -> Access:
    splits = _splits_read(info, rule)
    if not splits:
        return Access(False, LabelUse.NONE, ())
    trains = info.trains_on_validation_groups
    use = LabelUse.VALIDATION_TO_TRAIN if trains else LabelUse.VALIDATION_TO_SELECT
    hidden = splits if info.known_shares else ()
    shares = [info.config.known_share(s) if s in hidden else 1 for s in ("train", "val")]
    return Access(min(shares) == 1, LabelUse.TRAINING if "train" in splits else use, (*shares,))


def describe_access(info: TrialInfo, rule: str) -> str:
    """Such as "train (10%), val", or "none"."""
    parts = []
    for split in _splits_read(info, rule):
        details = [f"{100 * info.known_shares[split]:.3g}%"] if split in info.known_shares else []
        details += ["trained on"] * (split == "val" and info.trains_on_validation_groups)
        parts.append(f"{split} ({', '.join(details)})" if details else split)
    return ", ".join(parts) or "none"


def _splits_read(info: TrialInfo, rule: str) -> list[str]:
    reads_val = info.trains_on_validation_groups or info.selects_on_groups.get(rule, False)
    return ["train"] * info.trains_on_groups + ["val"] * reads_val
