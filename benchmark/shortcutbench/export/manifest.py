"""export.json, which describes an export in another library's format."""

from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ValidationError

from shortcutbench.data.inputs import Modality
from shortcutbench.errors import InputError
from shortcutbench.export.threshold import Threshold

EXPORT_MANIFEST = "export.json"


class ExportManifest(BaseModel):
    """docs/shipping.md describes the fields for users."""

    format: str
    name: str
    trial: str
    step: int
    classes: list[str]
    input: Modality
    preprocessing: dict[str, Any]
    threshold: Threshold | None = None
    files: list[str]

    @classmethod
    def open(cls, folder: Path) -> Self:
        path = folder / EXPORT_MANIFEST
        try:
            return cls.model_validate_json(path.read_bytes())
        except ValidationError as error:
            raise InputError(
                f"{path} is damaged, or `bench export` did not write it. Choose another folder."
            ) from error

    def write(self, folder: Path) -> None:
        text = self.model_dump_json(indent=1) + "\n"
        (folder / EXPORT_MANIFEST).write_text(text, encoding="utf-8")


def files_in(folder: Path) -> list[str]:
    """As in `files`. Python's caches of the shipped code are no one's work, and are left out."""
    paths = (path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
    return sorted(p.relative_to(folder).as_posix() for p in paths if p.parent.name != "__pycache__")
