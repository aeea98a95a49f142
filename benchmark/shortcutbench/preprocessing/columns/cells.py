"""Single cells: their text, the name that they spell, and whether they are missing."""

import json
import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from typing import Any

MARKERS = frozenset(
    {"NA", "na", "N/A", "n/a", "N/a", "NaN", "nan", "NaT", "<NA>", "NULL", "null", r"\N", "?", "-"}
    | {"#N/A", "#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"}
)
"""What R, pandas, databases and spreadsheets write for a missing value."""
NO_NUMBER = frozenset({"", "none", ".", "\N{EN DASH}", "\N{EM DASH}", *map(str.lower, MARKERS)})
"""In lower case. Among numbers, nothing that looks missing can be a name."""
REGIONS = frozenset({"EU", "EMEA", "APAC", "LATAM"})


def cell_text(value: Any) -> str:
    if isinstance(value, list):
        return json.dumps(value, default=str)
    return "" if value is None or value != value else str(value).strip()  # NaN differs from itself.


def find_columns(spellings: Mapping[str, Sequence[str]], names: Collection[str]) -> dict[str, str]:
    """For each column, the best of its spellings among a header's `names`, all in lower case.

    Failing those, `age (years)` is age_years, unless it is another column's very name.
    """
    exact = {own: [name for name in known if name in names] for own, known in spellings.items()}
    taken = {name for found in exact.values() for name in found}
    bare = {_letters(name): name for name in sorted(names) if name not in taken and _letters(name)}
    for own, known in spellings.items():
        exact[own] += [bare[key] for key in map(_letters, known) if key in bare]
    return {own: found[0] for own, found in exact.items() if found}


def markers_among(names: Collection[str]) -> set[str]:
    """Those that mean a missing value, because the other names are not of their kind."""
    others, markers = {*names} - MARKERS - {""}, {*names} & MARKERS
    if others & REGIONS or (others and all(re.fullmatch("[A-Z]{2}", name) for name in others)):
        markers -= {"NA", "na"}  # North America, or Namibia.
    if any(re.fullmatch(r"[^\w\s.]", name) for name in others):
        markers -= {"-", "?"}  # Beside signs such as +.
    return markers


def name_of(cell: str) -> str:
    """The cell as the name of a class or the like, so that 1.0 is 1 and TRUE is true."""
    text = " ".join(unicodedata.normalize("NFC", cell).split())
    if text.lower() in ("true", "false"):
        return text.lower()
    # 007 is a name, and so is 1,000, which may be a thousand.
    if text.isalnum() or ",000" in text or (number := whole_number(text)) is None:
        return text
    # A float has rounded a longer number.
    return text if text[1:].isdecimal() and number <= -(2**53) else str(number)


def spelling_key(name: str) -> str:
    """Equal for names that are more likely one name typed in two ways than two names."""
    if len(name) == 1 and name.isalpha():
        return name  # Single letters in both cases can well be classes of their own.
    if not (name.isascii() and name.isprintable()):
        visible = (letter for letter in name if unicodedata.category(letter) not in ("Cc", "Cf"))
        name = unicodedata.normalize("NFKC", "".join(visible))
    return name.casefold().removesuffix(".")


def loose_key(name: str) -> str | float:
    """Also equal for 02139 and 2139, for 0,5 and 0.50, and for f and F."""
    if re.fullmatch(r"[+-]?[0-9]{1,100}", name):
        return int(name)  # As floats, long codes would equal their neighbours.
    number = plain_number(name)
    return spelling_key(name).casefold() if number is None else number


def plain_number(text: str) -> float | None:
    """With a decimal point or comma, and nothing else."""
    try:
        number = float(text.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return None
    return number if "_" not in text and number == number else None


@lru_cache
def whole_number(text: str) -> int | None:
    """Spreadsheets and NumPy may have saved 1 as 1.0, 1,0 or 1e+00."""
    number = plain_number(text)
    return int(number) if number is not None and number.is_integer() else None


@lru_cache(2**16)
def _letters(name: str) -> str:
    return re.sub(r"[\s_()-]", "", unicodedata.normalize("NFC", name))
