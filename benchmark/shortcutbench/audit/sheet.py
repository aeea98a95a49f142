"""A sheet of images, texts or vectors as HTML that needs no other file."""

import io
import re
from base64 import b64encode
from collections.abc import Sequence
from textwrap import shorten
from typing import Any, NamedTuple

import jinja2
import numpy as np
from markupsafe import Markup
from PIL import Image

from shortcutbench.audit.examples import AuditedExamples
from shortcutbench.audit.proportions import Outcomes, Rows
from shortcutbench.audit.traits import columns_of
from shortcutbench.data.images import ImageArrays, ImageFiles
from shortcutbench.data.inputs import Inputs
from shortcutbench.data.texts import WORD, Texts
from shortcutbench.data.vectors import Vectors
from shortcutbench.markup import escape_controls

CARDS = {"images": 12, "texts": 6, "vectors": 6}
THUMBNAIL_SIDE = 160
THUMBNAIL_QUALITY = 70
MAX_TINY_SIDE = 64
"""A card enlarges such an image, so it is stored without loss and shown as sharp pixels."""
MAX_CHARACTERS = 400
MAX_COLUMNS = 8


class Thumbnail(NamedTuple):
    address: str
    is_tiny: bool


def render_sheet(
    examples: AuditedExamples, outcomes: Outcomes, rows: Rows, marked: Sequence[str] = ()
) -> Markup:
    """Of the first rows, with the `marked` words or columns. The page must hold `sheet_style`."""
    rows = rows[: CARDS[examples.inputs.modality]]
    items = zip(rows, _contents(examples.inputs.take(rows), marked), strict=True)
    sheet = template("sheet.html.jinja")
    return Markup(sheet.render(examples=examples, outcomes=outcomes, items=items))


def sheet_style() -> Markup:
    return Markup(template("sheet.css").render())


def template(name: str) -> jinja2.Template:
    """One of this package's, in which users' text stays text."""
    return _TEMPLATES.get_template(name)


def _contents(inputs: Inputs, marked: Sequence[str]) -> list[Any]:
    rows = range(len(inputs))
    if isinstance(inputs, ImageFiles | ImageArrays):
        return [_thumbnail(inputs.open(row)) for row in rows]
    if isinstance(inputs, Texts):
        sides = [*filter(None, (inputs.first, inputs.second))]
        return [[_pieces(side[row], marked) for side in sides] for row in rows]
    assert isinstance(inputs, Vectors)
    columns = columns_of(inputs)
    names = [name for name in dict.fromkeys([*marked, *columns]) if name in columns][:MAX_COLUMNS]
    return [[(name, _cell(columns[name][row]), name in marked) for name in names] for row in rows]


def _thumbnail(image: Image.Image) -> Thumbnail:
    is_tiny = max(image.size) <= MAX_TINY_SIDE
    image.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE))
    image.info.clear()  # A comment or the like would be saved too.
    kind = "png" if is_tiny else "jpeg"
    image.save(file := io.BytesIO(), kind, quality=THUMBNAIL_QUALITY, optimize=True)
    return Thumbnail(f"data:image/{kind};base64,{b64encode(file.getvalue()).decode()}", is_tiny)


def _pieces(text: str, marked: Sequence[str]) -> list[tuple[str, bool]]:
    """A long text is cut around the first of the marked words that it holds."""
    places = {found[0].lower(): found.start() for found in reversed([*WORD.finditer(text)])}
    middle = next((places[word] for word in marked if word in places), 0)
    start = max(0, min(middle - MAX_CHARACTERS // 2, len(text) - MAX_CHARACTERS))
    end = start + MAX_CHARACTERS
    cut = "…" * (start > 0) + text[start:end] + "…" * (len(text) > end)
    return [(piece, piece.lower() in marked) for piece in re.split(f"({WORD.pattern})", cut)]


def _cell(value: Any) -> str:
    if isinstance(value, str):
        return shorten(value, MAX_CHARACTERS, placeholder="…")
    return "(missing)" if np.isnan(value) else f"{value:.7g}"


def _visible(value: Any) -> Any:
    is_plain = isinstance(value, str) and not isinstance(value, Markup)
    return escape_controls(value) if is_plain else value


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__, "."),
    autoescape=True,
    finalize=_visible,
    trim_blocks=True,
    undefined=jinja2.StrictUndefined,
)
_TEMPLATES.filters["percent"] = "{:z.1%}".format
_TEMPLATES.filters["points"] = lambda share: f"{100 * share:z.1f}"
_TEMPLATES.filters["grouped"] = "{:,}".format
