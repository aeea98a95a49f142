"""A split's texts."""

from collections.abc import Sequence
from dataclasses import dataclass

from shortcutbench.errors import InputError
from shortcutbench.hashing import digest


@dataclass(frozen=True)
class Texts:
    """A text for each example, or a pair of them, such as a premise and a hypothesis."""

    first: Sequence[str]
    second: Sequence[str] | None = None

    def __post_init__(self) -> None:
        if self.second is not None and len(self.second) != len(self.first):
            raise InputError("each first text of a pair needs a second one.")

    def __len__(self) -> int:
        return len(self.first)

    def digest(self) -> str:
        return digest([list(self.first), list(self.second or ())])
