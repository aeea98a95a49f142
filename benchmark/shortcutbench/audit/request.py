"""The arguments of an audit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from shortcutbench.data.column_rules import ColumnRules
from shortcutbench.data.inputs import Modality
from shortcutbench.data.tables.frames import NamedFrame
from shortcutbench.errors import InputError
from shortcutbench.export.saved_model import Loading


@dataclass(frozen=True, kw_only=True)
class AuditRequest:
    model: str | None = None
    """None if the table holds its answers."""
    name: str | None = None
    """What to call a model whose answers the table holds."""
    table: Path | NamedFrame | None = None
    prediction: str | None = None
    probabilities: Sequence[str] = ()
    image: str | None = None
    text: Sequence[str] = ()
    features: Sequence[str] = ()
    embedding: str | None = None
    label: str | None = None
    attributes: Sequence[str] = ()
    rules: ColumnRules = field(default_factory=ColumnRules)
    keep_together: str | None = None
    split: str | None = None
    root: Path | None = None
    encoder: str | None = None
    classes: Sequence[str] = ()
    size: int | None = None
    trial: str | None = None
    select: str | None = None
    moved: Mapping[str, str] = field(default_factory=dict)
    loading: Loading = field(default_factory=Loading)

    def inputs(self) -> tuple[Modality, list[str]] | None:
        """The type of input that the flags name, with its columns."""
        given: list[tuple[Modality, list[str]]] = [
            ("images", [self.image] if self.image else []),
            ("texts", [*self.text]),
            ("vectors", [*self.features]),
            ("vectors", [self.embedding] if self.embedding else []),
        ]
        named = [(modality, columns) for modality, columns in given if columns]
        if named[1:] or self.text[2:]:
            raise InputError(
                "give one of --image, --feature, --embedding and --text, or two of --text."
            )
        return named[0] if named else None


def refuse(what: str, flags: Mapping[str, object]) -> None:
    for flag in (flag for flag, value in flags.items() if value):
        raise InputError(f"--{flag} does not apply to {what}. Remove it.")
