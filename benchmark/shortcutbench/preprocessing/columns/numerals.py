"""Numbers as people write them: 1.234,5 and $39,321.79 and 49% and 25 years."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shortcutbench.preprocessing.columns.column import Column, DecimalMark, Mask, Notation

# These are Arrow's regular expressions (RE2), which read a whole column in one call.
MINUS = "-\N{MINUS SIGN}\N{EN DASH}"
CURRENCY = r"[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|Rs\.?"
NUMERAL = (
    rf"^(?P<lead>[{MINUS}+(]?) ?(?P<currency>{CURRENCY}|) ?(?P<sign>[{MINUS}(]?)"
    r"(?P<digits>\d(?:[\d.,'’ ]*\d)?\.?|[.,]\d+)(?:[eE](?P<exponent>[-+]?\d{1,4}))?"  # noqa: RUF001
    r"(?P<suffix> ?(?:%|[kKM]? ?\p{Sc}(?:/\pL+)?|[°\pL][\pL/.]*[23]?(?: \p{Ll}+\.?)?)|)"
    r" ?(?P<close>\)?)$"
)
WITH_MARK = {
    mark: rf"^(?:\d*|[1-9]\d{{0,2}}(?:[{other}'’ ]\d{{2,3}})*[{other}'’ ]\d{{3}})(?:[{mark}]\d*)?$"  # noqa: RUF001
    for mark, other in (".,", ",.")
}
"""The digits of a number, by its decimal mark. India groups them in twos."""
MULTIPLES = {"k": 3, "K": 3, "M": 6, "B": 9, "bn": 9}
MULTIPLE = re.compile(r"(k|K|M|B|bn)$| ?([kKM]) ?(?=[^\w\s/.])")


class Numerals(NamedTuple):
    """A column's cells, taken apart."""

    digits: Any
    powers: NDArray[np.int64]
    is_negative: Mask
    units: NDArray[np.object_]
    fit: dict[str, Mask]
    """By decimal mark, the cells that are numbers with it."""

    @classmethod
    def of(cls, texts: Any) -> "Numerals":
        found = pc.extract_regex(pc.utf8_normalize(texts, "NFKC"), NUMERAL)
        parts = {f.name: a.fill_null("") for f, a in zip(found.type, found.flatten(), strict=True)}
        signs = _joined(parts["lead"], parts["sign"], parts["close"])
        is_whole = matches(signs, rf"^(?:[{MINUS}+]?|\(\))$") & ~matches(parts["digits"], "^$")
        around = pc.dictionary_encode(_joined(parts["currency"], "\t", parts["suffix"]))
        meanings = [_unit(*pair.split("\t")) for pair in around.dictionary.to_pylist()]
        units, powers = np.array(meanings, object).reshape(-1, 2)[around.indices.to_numpy()].T
        exponents = pc.replace_substring_regex(parts["exponent"], r"^\+|^$", "0").cast(pa.int64())
        return cls(
            parts["digits"],
            exponents.to_numpy() + powers.astype(np.int64),
            matches(signs, f"[{MINUS}(]"),
            units,
            {mark: is_whole & matches(parts["digits"], own) for mark, own in WITH_MARK.items()},
        )

    @property
    def are_numbers(self) -> Mask:
        return self.fit["."] | self.fit[","]

    @property
    def decimal(self) -> DecimalMark:
        """What the cells that can be read in only one way show."""
        points, commas = ((self.fit[a] & ~self.fit[b]).any() for a, b in (".,", ",."))
        return "either" if points and commas else "." if points else "," if commas else ""

    def values(self, has_comma: Mask) -> NDArray[np.float64]:
        """NaN for a cell that is no number."""
        as_point, as_comma = (
            pc.replace_substring_regex(self.digits, rf"[^\d{mark}]", "") for mark in ".,"
        )
        plain = pc.if_else(has_comma, pc.replace_substring(as_comma, ",", "."), as_point)
        # Parsed together with its power of ten, 49% is exactly 0.49.
        written = _joined(plain, "e", pa.array(self.powers).cast(plain.type))
        numbers = as_floats(pc.if_else(self.are_numbers, written, None))
        return np.where(self.is_negative, -numbers, numbers)


def parse_numerals(column: Column, known: Notation) -> tuple[NDArray[np.float64], Notation]:
    """The column holds texts, and nulls for its missing cells. `known` comes from training."""
    texts, of_file = column.values, column.notation.decimal
    if of_file == "either" and known.is_whole and known.decimal == ".":
        known = Notation()  # Here 2.174 is as likely to be thousands.
    if plain := _plain(texts, of_file, known.decimal):
        return plain
    numerals = Numerals.of(texts)
    ranked = [numerals.decimal, of_file.replace("either", ""), known.decimal, of_file]
    decimal: Any = next(filter(None, ranked), "")
    fit_both = numerals.fit["."] & numerals.fit[","]
    doubtful = {"": ",", "either": "[.,]"}.get(decimal)
    for row in np.flatnonzero(fit_both & matches(numerals.digits, doubtful)) if doubtful else ():
        digits = numerals.digits[row].as_py()
        raise column.error(
            row,
            f", which may be {re.sub('[.,]', '', digits)} or {digits.replace(',', '.')}. Save the "
            "table as a workbook, or with commas between its cells and decimal points.",
        )
    numbers = numerals.values(np.where(fit_both, decimal == ",", numerals.fit[","]))
    return numbers, Notation(decimal=decimal, unit=_one_unit(column, numerals, numbers))


def decimal_mark(cells: Iterable[str], otherwise: DecimalMark) -> DecimalMark:
    """What a sample of a file's cells shows, for its columns that leave it open."""
    fractions = [cell for cell in cells if len(cell) < 30 and ("," in cell or "." in cell)]
    # Two separators of a kind may as well be part of an IP address.
    telling = [c for c in fractions if max(map(c.count, ".,")) == 1 and not c.endswith(".")]
    return (telling and Numerals.of(pa.array(telling, pa.large_string())).decimal) or otherwise


def matches(texts: Any, pattern: str) -> Mask:
    return pc.match_substring_regex(texts, pattern).fill_null(False).to_numpy(zero_copy_only=False)


def as_floats(values: Any) -> NDArray[np.float64]:
    return values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def plain_floats(texts: Any) -> NDArray[np.float64] | None:
    """Most columns need nothing more, and `NUMERAL` takes milliseconds to compile."""
    try:
        as_floats(texts[:100])  # Arrow words an error for every cell that fails, which is slow.
        return as_floats(texts)
    except pa.ArrowInvalid:
        return None


def _plain(
    texts: Any, of_file: DecimalMark, known: DecimalMark
) -> tuple[NDArray[np.float64], Notation] | None:
    if of_file != "." and matches(texts, r"\.").any():
        is_settled = known == "." and of_file != ","
        if not is_settled and matches(texts, r"^[-+]?[1-9]\d{0,2}\.\d{3}$").any():
            return None
        of_file = "."
    numbers = plain_floats(pc.replace_substring(texts, ",", ".") if of_file == "," else texts)
    return None if numbers is None else (numbers, Notation(decimal=of_file))


def _unit(currency: str, suffix: str) -> tuple[str, int]:
    """With the power of ten that it stands for."""
    power = -2 if suffix.strip() == "%" else 0
    if multiple := MULTIPLE.match(suffix):
        power, suffix = MULTIPLES[multiple[1] or multiple[2]], suffix[multiple.end() :]
    singular = re.sub(r"(?<=\w\w)s\b|\.", "", suffix.lower())  # 1 year, 2 years.
    return f"{currency.lower()} {singular}".strip(), power


def _one_unit(column: Column, numerals: Numerals, numbers: NDArray[np.float64]) -> str:
    with_unit = np.flatnonzero(numerals.are_numbers & (numerals.units != ""))
    if not len(with_unit):
        return ""
    unit = numerals.units[first := with_unit[0]]
    # A bare 12 beside 12% is hardly 1200%.
    is_odd = np.where(numerals.units == "", (unit == "%") & (abs(numbers) > 1), True)
    for row in np.flatnonzero(numerals.are_numbers & is_odd & (numerals.units != unit)):
        other = f"{column.places.line(first)} has {column.text(first)!r}"
        raise column.error(row, f", but {other}. Write all of its numbers in one unit.")
    return unit


def _joined(*parts: Any) -> Any:
    kind = parts[0].type
    typed = [pa.scalar(part, kind) if isinstance(part, str) else part for part in (*parts, "")]
    return pc.binary_join_element_wise(*typed)
