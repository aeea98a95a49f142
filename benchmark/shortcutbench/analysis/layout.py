"""The `table` block of a sweep file: which rows and columns its table has."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field

from shortcutbench.analysis.columns import (
    METADATA,
    MetricColumn,
    Recorded,
    is_for_each_group,
    metadata_title,
)
from shortcutbench.analysis.published.tables import PaperTable, layout_names, paper_table
from shortcutbench.errors import SettingError, suggest
from shortcutbench.plugins import registry
from shortcutbench.records.naming.patterns import terms
from shortcutbench.settings import Settings

DEFAULT_LAYOUT = "plain"

Medium = Literal["text", "paper", "page"]
"""Where a table is read: as Markdown or CSV, as LaTeX, or in the report."""


def _split_at_commas(text: Any) -> Any:
    return [*filter(None, map(str.strip, text.split(",")))] if isinstance(text, str) else text


Patterns = Annotated[list[str], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]
Columns = Annotated[list[str], BeforeValidator(_split_at_commas)]


class Layout(Settings):
    layout: str = DEFAULT_LAYOUT
    """A paper's table, such as cpt_table1 or curriculum_table4."""
    published: bool = False
    """Show that table's published figures too."""
    rows: Patterns = []
    """Only the rows that match one of these patterns, such as "cpt, c=[1, 1, 1, 1]", in order."""
    columns: Columns = []
    """Metrics, as METRIC or SPLIT.METRIC, and metadata such as `parameters`."""
    hide: Columns = []
    """Columns to leave out, by key or by title."""
    names: dict[str, str] = {}
    """By pattern: what to call the method of those rows, as in "Ours [@citation_key]"."""
    across: str | None = Field(default=None, min_length=1)
    """A setting, such as `dataset`, whose values stand side by side."""
    select: str | None = None
    """The selection rule. By default there is a table for each that the sweep names."""
    summary: Literal["mean", "median"] = "mean"
    intervals: bool | None = None
    """Show 95% confidence intervals. By default only the report does."""
    ties: bool | None = None
    """Mark the rows that tie with the best. By default, all but very large tables do."""
    baseline: str | None = None
    """A pattern. Adds a table of each row's difference from the row that it matches."""

    _recorded: Recorded = {}
    _medium: Medium = "text"

    @classmethod
    def parse(
        cls, values: Mapping[str, Any], recorded: Recorded | None = None, medium: Medium = "text"
    ) -> Self:
        own, recorded = super().parse(values), recorded or {}
        if own.layout != DEFAULT_LAYOUT and not own.paper:
            remedy = suggest(own.layout, [DEFAULT_LAYOUT, *layout_names()])
            raise SettingError("layout", f"there is no layout {own.layout!r}. {remedy}")
        for column in (column for column in own.columns if not metadata_title(column)):
            if not (MetricColumn.parse(column, recorded) or is_for_each_group(column, recorded)):
                known = [*registry.names("metrics"), *recorded, *METADATA]
                remedy = suggest(column.rpartition(".")[2], known)
                raise SettingError("columns", f"there is no column {column!r}. {remedy}")
        for key, patterns in (
            ("rows", own.rows),
            ("baseline", [own.baseline]),
            ("names", own.names),
        ):
            if any(pattern is not None and not terms(pattern) for pattern in patterns):
                raise SettingError(key, "found an empty pattern. Name a method, such as erm.")
        if own.published and not own.paper:
            raise SettingError("published", "only a paper's table has figures. Name its layout.")
        if own.paper and own.across:
            raise SettingError("across", f"{own.layout} has its own blocks of columns. Remove it.")
        if own.paper and own.names:
            raise SettingError("names", f"{own.layout} has the paper's names. Remove them.")
        if own.published and not all(map(metadata_title, own.columns)):
            raise SettingError(
                "columns", "the paper has figures for its own metrics only. Remove them."
            )
        own = cls.model_validate({**own.paper.layout, **values}) if own.paper else own
        own._recorded, own._medium = recorded, medium
        return own

    @property
    def paper(self) -> PaperTable | None:
        return paper_table(self.layout)

    @property
    def metrics(self) -> dict[MetricColumn, str]:
        """Those among the columns, with their titles."""
        parsed = MetricColumn.parse_all(self.columns, self._recorded)
        return {metric: metric.title for metric in parsed.values()}

    @property
    def medium(self) -> Medium:
        return self._medium

    @property
    def hidden_titles(self) -> set[str]:
        """Folded to one case."""
        return {(metadata_title(column) or column).casefold() for column in self.hide}

    @property
    def hidden_metrics(self) -> dict[str, MetricColumn]:
        return MetricColumn.parse_all(self.hide, self._recorded)
