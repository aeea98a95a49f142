"""The options of `bench fit`. Mistakes in them are found before torch is imported."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from shortcutbench.errors import InputError
from shortcutbench.files import absolute
from shortcutbench.fit.folder import FitFolder

INPUTS = ("image", "text", "features", "embedding")


@dataclass(frozen=True)
class Request:
    dataset: Mapping[str, Any]
    """The sweep's block."""
    out: Path
    backbone: str | None
    size: int | None
    min_average: float

    @classmethod
    def checked(
        cls,
        table: Mapping[str, Any],
        out: Path,
        backbone: str | None,
        size: int | None,
        min_average: float,
        replace: bool,
    ) -> Self:
        """`table` has the settings of the dataset of that name, and None for those not given."""
        given = {key: value for key, value in table.items() if value is not None}
        if sum(bool(given.get(key)) for key in INPUTS) != 1:
            raise InputError(
                "say what the model reads, with one of --image, --text, --feature and --embedding. "
                "--feature '*' takes all columns but the label, the attributes and the split."
            )
        if (backbone or size) and not given.keys() & {"image", "text"}:
            raise InputError("--backbone and --size are for images and texts. Remove them.")
        if not 0 <= min_average <= 1:
            raise InputError(f"--min-average: found {min_average:g}. Give a fraction, such as 0.9.")
        FitFolder(out).check_free(replace)
        # The sweep file will lie in another folder.
        paths = {
            key: absolute(value)
            for key, value in given.items()
            if _is_path(key, str(value).lower())
        }
        return cls({"name": "table"} | given | paths, out, backbone, size, min_average)


def _is_path(key: str, value: str) -> bool:
    if key == "embedding":
        return value.endswith((".npy", ".npz"))
    return key in ("path", "root") and not value.startswith("hf:")
