"""What `bench table` prints, in each of its formats."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from shortcutbench.analysis.layout import Medium
from shortcutbench.analysis.rows import read_rows
from shortcutbench.records.folder import SweepFolder
from shortcutbench.report.build import layout_of, tabulate
from shortcutbench.report.tables.cells import Table
from shortcutbench.report.tables.latex import to_bibtex, to_latex
from shortcutbench.report.tables.render import sheet_rows, to_csv, to_markdown

if TYPE_CHECKING:
    import pandas as pd

Format = Literal["md", "latex", "bibtex", "csv"]
SUFFIXES = {"md": "md", "latex": "tex", "bibtex": "bib", "csv": "csv"}


@dataclass(frozen=True, repr=False)
class ResultTable:
    """The table of scores for each selection rule, and those of differences from a baseline."""

    _sweeps: Sequence[SweepFolder]
    _choices: Mapping[str, Any]

    def __post_init__(self) -> None:
        layout_of(self._sweeps, self._choices, "text")  # A misspelt option is refused at once.

    @cached_property
    def frame(self) -> "pd.DataFrame":
        """The rows and columns of `csv`, with unrounded numbers."""
        import pandas as pd

        return pd.DataFrame(sheet_rows(self._built("text")))

    def markdown(self) -> str:
        return to_markdown(self._built("text"))

    def csv(self) -> str:
        return to_csv(self._built("text"))

    def latex(self) -> str:
        names = dict.fromkeys(sweep.manifest.name for sweep in self._sweeps)
        return to_latex(self._built("paper"), self._choices.get("layout") or "-".join(names))

    def bibtex(self) -> str:
        """The entries that `latex` cites."""
        return to_bibtex(self._built("paper"))

    def formatted(self, style: Format) -> str:
        writers = {"md": self.markdown, "csv": self.csv, "latex": self.latex, "bibtex": self.bibtex}
        return writers[style]()

    __repr__ = _repr_markdown_ = markdown

    def _built(self, medium: Medium) -> list[Table]:
        layout = layout_of(self._sweeps, self._choices, medium)
        return tabulate(layout, read_rows(self._sweeps), self._choices)
