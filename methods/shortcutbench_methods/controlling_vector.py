"""The setting `c`, which says how much each training group counts."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import Discriminator, PositiveFloat, Tag

from shortcutbench import SettingError

ControllingVector = Annotated[
    Annotated[tuple[PositiveFloat, ...], Tag("list")]
    | Annotated[dict[str, PositiveFloat], Tag("mapping")],
    Discriminator(lambda value: "mapping" if isinstance(value, dict) else "list"),
]


def in_group_order(c: ControllingVector, groups: Sequence[str]) -> tuple[float, ...]:
    listed = ", ".join(groups)
    if isinstance(c, dict):
        if unknown := [name for name in c if name not in groups]:
            raise SettingError("c", f"unknown group {unknown[0]!r}. Choose from: {listed}.")
        return tuple(c.get(name, 1.0) for name in groups)
    if len(c) != len(groups):
        values = ", ".join(f"{value:g}" for value in c)
        raise SettingError(
            "c",
            f"found {len(c)} values, [{values}], but there are {len(groups)} training "
            f"groups. Give one for each of: {listed}.",
        )
    return c
