"""The options of `bench fit`. Mistakes in them are found before torch is imported."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from shortcutbench.errors import InputError
from shortcutbench.files import absolute
from shortcutbench.fit.folder import FitFolder

INPUTS = ("image", "text", "features", "embedding")


@dataclass(frozen=True)
class Request:
    table: Mapping[str, Any]
    """The settings of the dataset of that name, and None for those not given."""
    out: Path
    backbone: str | None
    size: int | None
    min_average: float
    replace: bool

    def __post_init__(self) -> None:
        given = self.dataset
        if sum(bool(given.get(key)) for key in INPUTS) != 1:
            raise InputError(
                "say what the model reads, with one of --image, --text, --feature and --embedding. "
                "--feature '*' takes all columns but the label, the attributes and the split."
            )
        if (self.backbone or self.size) and not given.keys() & {"image", "text"}:
            raise InputError("--backbone and --size are for images and texts. Remove them.")
        if not 0 <= (least := self.min_average) <= 1:
            raise InputError(f"--min-average: found {least:g}. Give a fraction, such as 0.9.")
        FitFolder(self.out).check_free(self.replace)

    @property
    def dataset(self) -> dict[str, Any]:
        """The sweep's block. Its paths are absolute, since the file will lie in another folder."""
        return {"name": "table"} | {
            key: absolute(value) if _is_path(key, str(value).lower()) else value
            for key, value in self.table.items()
            if value is not None
        }


def _is_path(key: str, value: str) -> bool:
    if key == "embedding":
        return value.endswith((".npy", ".npz"))
    return key in ("path", "root") and not value.startswith("hf:")
