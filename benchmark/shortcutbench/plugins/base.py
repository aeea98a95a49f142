"""The base of every plugin."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from shortcutbench.errors import InputError
from shortcutbench.hashing import digest_files
from shortcutbench.settings import Settings

DIGEST_SUFFIX = "_digest"


class Plugin(Settings):
    """Something that a sweep file selects by name. Its docstring's first line describes it."""

    name: ClassVar[str]
    version: ClassVar[int | str] = 1
    """Raise it whenever the same settings, defaults included, would give other numbers.

    In a plugin file there is no need: a hash of the file is appended, as in `1+5f3a09c1`.
    """
    citation: ClassVar[str] = ""
    display_name: ClassVar[str] = ""
    """Its name in a paper's table, if not that of its class."""

    def __setattr__(self, name: str, value: Any) -> None:
        # Pydantic would let an undeclared `_name` through, and checkpoints would then miss it.
        if name not in self.__private_attributes__:
            state = f"_{name.lstrip('_')}"
            raise AttributeError(
                f"cannot set {name}. Settings are fixed. Keep state in self.{state}, and declare "
                f"it in the class with the line `{state}: {type(value).__name__}`"
            )
        super().__setattr__(name, value)

    def values(self) -> dict[str, Any]:
        return {"name": self.name, **super().values(), **self._planned_files}

    def identity(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "version": self.version,
            **super().identity(),
            **self._planned_files,
        }

    def file_digests(self) -> dict[str, str]:
        """As KEY_digest, a hash of the files that each setting names.

        A plugin whose key covers those files in another way returns nothing.
        """
        skipped = self.unused()
        files = {key: [*_files_in(value)] for key, value in self if key not in skipped}
        return {f"{key}{DIGEST_SUFFIX}": digest_files(own) for key, own in files.items() if own}

    def check_files(self) -> None:
        for key, _ in self.file_digests().items() ^ self._planned_files.items():
            setting = key.removesuffix(DIGEST_SUFFIX)
            raise InputError(
                f"{self.name}'s {setting} changed while the sweep ran. Run it again. If the plugin "
                "itself writes there, give that setting the type str."
            )

    @cached_property
    def _planned_files(self) -> dict[str, str]:
        return self.file_digests()


def paths_in(value: object) -> Iterator[Path]:
    """Of a setting, however deep they lie in it."""
    match value:
        case Path():
            yield value
        case Settings() | dict():
            yield from paths_in([*dict(value).values()])
        case list() | tuple():
            for item in value:
                yield from paths_in(item)


def _files_in(value: object) -> Iterator[Path]:
    for path in paths_in(value):
        yield from filter(Path.is_file, [path, *sorted(path.rglob("*"))])
