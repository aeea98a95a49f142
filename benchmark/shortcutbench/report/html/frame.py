"""What every page has: its style, and how it shows tables and pictures."""

import io
from base64 import b64encode

import jinja2
from PIL import Image

from shortcutbench.analysis.columns import METADATA
from shortcutbench.report.tables.cells import MARK, TIE, Table

PAGE = "index.html"
MAX_SHORT_TEXT = 12


def template(package: str) -> jinja2.Template:
    """The package's page.html.jinja, which extends frame.html.jinja."""
    loaders = [jinja2.PackageLoader(name, ".") for name in (package, __package__)]
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders),
        autoescape=True,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"embedded": _embedded, "reading_order": _reading_order}
    return environment.get_template("page.html.jinja", globals={"mark": MARK, "tie": TIE})


def _reading_order(table: Table) -> list[int]:
    """Of the columns beside the name: scores first, for a phone's sake, and long texts last."""

    def rank(n: int) -> tuple[bool, bool, bool]:
        is_long = any(len(line.cells[n].text) > MAX_SHORT_TEXT for line in table.lines)
        column = table.columns[n]
        return (
            column.role != "score",
            column.title != METADATA["group_labels"],
            is_long and not column.numeric,
        )

    return sorted(
        (n for n, column in enumerate(table.columns) if column.role not in ("heading", "name")),
        key=rank,
    )


def _embedded(png: bytes) -> str:
    """A palette more than halves the size. Only median cut keeps the hue of a pale band."""
    image = Image.open(io.BytesIO(png)).convert("RGB").quantize(method=Image.Quantize.MEDIANCUT)
    image.save(smaller := io.BytesIO(), "png")
    return b64encode(smaller.getvalue()).decode()
