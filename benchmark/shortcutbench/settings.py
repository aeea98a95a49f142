"""Validated settings, and the plugins that are configured by them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Self, get_args

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import ErrorDetails, to_jsonable_python

from shortcutbench.errors import InputError, SettingError, suggest

TAKES_ONE_VALUE = ("int_type", "float_type", "bool_type", "literal_error")
"""Of pydantic's kinds of error."""


class Settings(BaseModel):
    """A block of a sweep file: each field is a key, and the docstring below it describes it."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Validate what a user wrote, or raise a `SettingError` for the first mistake."""
        for key in values:
            if key not in cls.model_fields:
                raise SettingError(key, f"unknown key. {suggest(key, cls.model_fields)}")
        try:
            settings = cls.model_validate(values)
        except ValidationError as error:
            raise _explain(error.errors()[0]) from error
        for key, value in values.items():
            if isinstance(value, bool) and not isinstance(getattr(settings, key), bool):
                raise SettingError(key, f"found {str(value).lower()}, but it should be a number.")
        return settings

    @classmethod
    def path_keys(cls) -> set[str]:
        return {
            key
            for key, field in cls.model_fields.items()
            if field.annotation is Path or Path in get_args(field.annotation)
        }

    def unused(self) -> set[str]:
        """The keys that have no effect, given the values of the others."""
        return set()

    def values(self) -> dict[str, Any]:
        """The settings in effect, as JSON values. Paths are left out: they decide no number."""
        skipped = self.unused() | self.path_keys()
        return {
            key: value.values() if isinstance(value, Settings) else to_jsonable_python(value)
            for key in type(self).model_fields
            if key not in skipped and (value := getattr(self, key)) is not None
        }

    def identity(self) -> dict[str, Any]:
        """What these settings add to a key. Defaults add nothing, so new settings break no key."""
        identity = {}
        for key, plain in self.values().items():
            if field := type(self).model_fields.get(key):
                value, default = getattr(self, key), field.default
                if isinstance(value, Settings):
                    value = plain = value.identity()
                    default = default.identity() if isinstance(default, Settings) else default
                if value != default:
                    identity[key] = plain
        return identity


class Plugin(Settings):
    """Something that a sweep file selects by name. Its docstring's first line describes it."""

    name: ClassVar[str]
    version: ClassVar[int | str] = 1
    """Raise it whenever the same settings, defaults included, would give other numbers.

    In a plugin file there is no need: a hash of the file is appended, as in `1+5f3a09c1`.
    """
    citation: ClassVar[str] = ""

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
        return {"name": self.name, **super().values()}

    def identity(self) -> dict[str, Any]:
        return {"name": self.name, "version": self.version, **super().identity()}


def _explain(error: ErrorDetails) -> InputError:
    if not error["loc"]:  # From a validator of the whole block.
        return InputError(error["msg"].removeprefix("Value error, "))
    key = str(error["loc"][0])
    if error["type"] == "missing":
        return SettingError(key, "this key is required. Add it.")
    rule = error["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    rule = rule.replace("valid tuple", "list").replace("valid list", "list")
    rule = rule.replace("valid dictionary", "mapping").partition(", unable to")[0]
    if isinstance(error["input"], list) and error["type"] in TAKES_ONE_VALUE:
        rule += ". To compare values, write {grid: [...]}"
    return SettingError(key, f"found {error['input']!r}, but {rule}.")
