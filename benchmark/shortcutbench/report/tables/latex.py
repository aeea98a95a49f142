"""Tables as LaTeX that needs only booktabs, and compiles whatever names it holds."""

import re
import unicodedata
from collections.abc import Iterator, Sequence

from shortcutbench.report.labels import numbered
from shortcutbench.report.tables.cells import MARK, TIE, Cell, Table

GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega"
)
SYMBOLS = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    # After the \\ that ends a row, these would be read as its options.
    **{character: f"{{{character}}}" for character in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\`{}",
    '"': r"\texttt{\char34}",
    "ß": r"\ss{}",
    "ø": r"\o{}",
    "Ø": r"\O{}",
    **{
        unicodedata.lookup(f"GREEK SMALL LETTER {name.replace('lambda', 'lamda')}"): f"$\\{name}$"
        for name in GREEK.split()
    },
    "±": r"$\pm$",
    "\N{MINUS SIGN}": "$-$",
    MARK: r"$^\dagger$",
    TIE: r"$\approx$",
}
ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))
MAX_LINE_LENGTH = 45
"""A longer cell is wrapped, or it would shrink the whole table."""
FIT_TO_PAGE = (
    r"\ifdim\wd0>\linewidth\ifdefined\resizebox\sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi\fi"
)


def escape_latex(text: str) -> str:
    composed = unicodedata.normalize("NFC", " ".join(text.split()))
    return "".join(map(_character, composed)).replace("--", "-{}-{}")


def _character(character: str) -> str:
    if character in SYMBOLS:
        return SYMBOLS[character]
    if character.isascii() and character.isprintable():
        return character
    letter, *accents = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and letter.isalpha() and len(accents) == 1 and accents[0] in ACCENTS:
        return f"\\{ACCENTS[accents[0]]}{{{letter}}}"
    # pdfLaTeX stops at a character that its fonts lack.
    return f"{{[}}U+{ord(character):04X}{{]}}"


def to_latex(tables: Sequence[Table], name: str) -> str:
    """The first table's label is tab:NAME, and the others' are tab:NAME-2 and so on."""
    lines = [r"% Needs \usepackage{booktabs}. With graphicx too, a wide table shrinks to fit."]
    if to_bibtex(tables):
        lines.append("% The same command with --format bibtex prints the entries that are cited.")
    stem = re.sub(r"\W+", "-", name, flags=re.ASCII).strip("-") or "results"
    labels = numbered([f"tab:{stem}"] * len(tables), "{}-{}")
    bodies = ("\n".join(_lines(*pair)) for pair in zip(tables, labels, strict=True))
    return "\n".join([*lines, "\n\n".join(bodies)])


def to_bibtex(tables: Sequence[Table]) -> str:
    cells = (cell for table in tables for line in table.lines for cell in line.cells)
    entries = []
    for citation in {c.key: c for cell in cells for c in cell.citations if c.authors}.values():
        # Braces keep a surname of several words whole.
        names = (n if n == "others" else f"{{{escape_latex(n)}}}" for n in citation.authors)
        fields = {"author": " and ".join(names), "year": citation.year}
        fields["howpublished"] = escape_latex(citation.source)
        body = "".join(f"  {key} = {{{value}}},\n" for key, value in fields.items() if value)
        entries.append(f"@misc{{{citation.key},\n{body}}}")
    return "\n\n".join(entries)


def _lines(table: Table, label: str) -> Iterator[str]:
    alignment = "".join("r" if column.numeric else "l" for column in table.columns)
    yield from (f"% {warning.encode('unicode_escape').decode()}" for warning in table.warnings)
    yield r"\begin{table}"
    yield r"\centering\small"
    yield rf"\caption{{{escape_latex(table.caption)}}}"
    yield rf"\label{{{label}}}\smallskip"
    yield rf"\sbox0{{\begin{{tabular}}{{{alignment}}}"
    yield r"\toprule"
    if table.blocks:
        yield from _block_headings(table.blocks)
    yield _row([escape_latex(column.title) for column in table.columns])
    yield r"\midrule"
    for line in table.lines:
        yield from [r"\midrule"] * line.starts_section
        yield _row([*map(_cell, line.cells)])
    yield r"\bottomrule"
    yield r"\end{tabular}}"
    yield FIT_TO_PAGE
    yield r"\usebox0"
    if notes := table.line_notes + table.notes:
        yield r"\par\smallskip\raggedright\footnotesize"
        yield from (escape_latex(note) + r"\par" for note in notes)
    yield r"\end{table}"


def _block_headings(blocks: list[tuple[str, int]]) -> Iterator[str]:
    yield _row([rf"\multicolumn{{{n}}}{{c}}{{{escape_latex(block)}}}" for block, n in blocks])
    last = 0
    for block, width in blocks:
        last += width
        if block:
            yield rf"\cmidrule(lr){{{last - width + 1}-{last}}}"


def _cell(cell: Cell) -> str:
    text = escape_latex(cell.text.replace("-", "\N{MINUS SIGN}") if cell.numbers else cell.text)
    if cell.citations:
        text += rf"~\cite{{{','.join(citation.key for citation in cell.citations)}}}"
    if len(cell.text) > MAX_LINE_LENGTH:
        text = rf"\parbox[t]{{20em}}{{\raggedright {text}\strut}}"
    text = rf"\textbf{{{text}}}" if cell.bold else text
    marks = r"\dagger" * cell.marked + r"\approx" * cell.tied
    # Marks take no room, so that the digits stay aligned.
    return text + rf"\rlap{{$^{{{marks}}}$}}" * bool(marks)


def _row(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"
