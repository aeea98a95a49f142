"""The folder of a page, in which a list tells its own files from the user's."""

import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, ValidationError

from shortcutbench.errors import InputError
from shortcutbench.files import atomic_file, write_atomically
from shortcutbench.hashing import sha256_of

LIST = "report.json"
EDITABLE = ".yaml"
"""A sweep file is written for its user to change."""

Kind = Literal["report", "audit", "benchmark"]
FLAGS: dict[Kind, str] = {"report": "--out", "audit": "--out", "benchmark": "--page"}
"""By the command that writes the folder, the flag that names it."""


class OwnFiles(BaseModel):
    format: Literal[1] = 1
    report_files: list[str]
    kind: Kind = Field(
        default_factory=lambda own: (
            "audit" if "audit.json" in own.get("report_files", ()) else "report"
        )
    )
    """A list need not say it."""
    hashes: dict[str, list[str]] = {}
    """Of the contents that we gave each editable file."""


def check_free(folder: Path, names: Iterable[str], kind: Kind = "report") -> OwnFiles:
    """Refuse to touch another command's files, or the user's. Returns what may be replaced."""
    try:
        own = OwnFiles.model_validate_json((folder / LIST).read_bytes())
    except FileNotFoundError:
        own = OwnFiles(report_files=[], kind=kind)
    except ValidationError as error:
        raise _in_the_way(folder / LIST, "is not from an earlier", kind) from error
    if own.kind != kind:
        raise InputError(
            f"{folder} holds the files of `bench {own.kind}`, which would be deleted. Choose "
            f"another folder with {FLAGS[kind]}."
        )
    for name in sorted({*names} - {*own.report_files}):
        if (folder / name).exists():
            raise _in_the_way(folder / name, "is not from an earlier", kind)
    for name, hashes in own.hashes.items():
        if (folder / name).is_file() and sha256_of(folder / name) not in hashes:
            raise _in_the_way(folder / name, "was edited after the last", kind)
    return own


def replace_report(folder: Path, files: Mapping[str, bytes], kind: Kind = "report") -> None:
    """Write the files, and remove those of an earlier run that this one does not have."""
    earlier = check_free(folder, files, kind)
    editable = (name for name in files if name.endswith(EDITABLE))
    hashes = {name: [hashlib.sha256(files[name]).hexdigest()] for name in editable}
    # Listed first, so that an interrupted run leaves nothing that the next would not replace.
    either = {name: known + hashes.get(name, []) for name, known in earlier.hashes.items()}
    _list(folder, {*earlier.report_files, *files}, kind, either)
    for name, content in files.items():
        with atomic_file(folder / name) as draft:
            draft.write_bytes(content)
    # Going by what the folder holds means that no entry of the list can reach outside it.
    for path in list(folder.iterdir()):
        if path.name in earlier.report_files and path.name not in files and path.is_file():
            path.unlink()
    _list(folder, files, kind, hashes)


def _list(folder: Path, names: Iterable[str], kind: Kind, hashes: dict[str, list[str]]) -> None:
    listing = OwnFiles(report_files=sorted(names), kind=kind, hashes=hashes)
    write_atomically(folder / LIST, listing.model_dump_json(indent=1) + "\n")


def _in_the_way(path: Path, reason: str, kind: Kind) -> InputError:
    return InputError(
        f"{path} {reason} {kind}, and would be overwritten. Move it, or choose another folder with "
        f"{FLAGS[kind]}."
    )
