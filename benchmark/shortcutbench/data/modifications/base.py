"""What a modification is."""

import zlib
from abc import abstractmethod
from typing import Any, ClassVar, Literal

from numpy.random import RandomState
from pydantic import Field, model_validator

from shortcutbench.data.splits import Data
from shortcutbench.settings import Settings

Phase = Literal["loading", "resampling", "hiding"]


class Modification(Settings):
    phase: ClassVar[Phase] = "loading"
    """Inputs are cached after `loading`, and test scores rest on the data after `resampling`."""
    columns: ClassVar[tuple[str, ...]] = ()
    """The default columns of tables, in the place of the dataset's."""
    shorthand_keys: ClassVar[tuple[str, ...]] = ()
    """Those that take a value which is given in the place of the mapping."""

    seed: int = Field(default=0, ge=0, lt=2**32, strict=True)

    @model_validator(mode="before")
    @classmethod
    def _from_shorthand(cls, value: Any) -> Any:
        is_short = cls.shorthand_keys and not isinstance(value, dict)
        return dict.fromkeys(cls.shorthand_keys, value) if is_short else value

    def unused(self) -> set[str]:
        # The default is left out, since a row named "seed=0" would seem to be one training run.
        return set() if self.seed else {"seed"}

    @abstractmethod
    def apply(self, data: Data) -> Data: ...

    def _rng(self, split: str) -> RandomState:
        """Each split has its own, so that a test split cannot change the training data.

        Unlike NumPy's newer generators, this one promises the same stream in every release.
        """
        return RandomState([self.seed, zlib.crc32(f"{type(self).__name__} {split}".encode())])
