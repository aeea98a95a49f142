"""The words, columns and attributes that tell some examples from others."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shortcutbench.audit.proportions import Mask, Rows, enrichment_p_value
from shortcutbench.audit.traits import Columns, Traits, bag_of_words
from shortcutbench.data.texts import Texts

MAX_TERMS = 6
MAX_COMPARED = 2000
"""Examples on each side, which bounds the time for wide tables."""
MIN_LEAD = 0.05
FALSE_ALARM_RATE = 0.01
QUANTILES = np.arange(1, 20) / 20


@dataclass(frozen=True)
class TellingTerm:
    text: str
    source: str
    """The word or column that it is about."""
    inside: float
    outside: float
    """The shares of the two sides for which it holds."""


class _Candidate(NamedTuple):
    text: str
    source: str
    inside: int
    inside_size: int
    outside: int
    outside_size: int


def telling_terms(
    traits: Traits, attributes: Columns, rows: Rows, others: Rows
) -> list[TellingTerm]:
    """What is far commoner among `rows` than among `others`, the most telling first."""
    random = np.random.default_rng(0)
    rows, others = (random.permutation(side)[:MAX_COMPARED] for side in (rows, others))
    both = np.concatenate([rows, others])
    inside = np.arange(len(both)) < len(rows)
    candidates = [
        candidate
        for name, values in {**attributes, **traits.columns}.items()
        for candidate in _conditions(traits, name, values[both], inside)
    ]
    candidates += _words(traits.texts.take(both), inside) if traits.texts else []
    return _most_telling(candidates)


def _words(texts: Texts, inside: Mask) -> list[_Candidate]:
    words, holds = bag_of_words(texts)
    size, counts = int(inside.sum()), zip(inside @ holds, ~inside @ holds, strict=True)
    return [
        _Candidate(text, word, own, size, other, len(inside) - size)
        for (word, text), (own, other) in zip(words, counts, strict=True)
    ]


def _conditions(
    traits: Traits, name: str, values: NDArray[Any], inside: Mask
) -> Iterator[_Candidate]:
    known = np.ones(len(values), dtype=bool)
    if values.dtype == object:
        known = np.array([value is not None for value in values])
        masks = {f"= {value}": values == value for value in sorted({*values[known]})}
    else:
        masks = {"is missing": (missing := np.isnan(values))}
        if not missing.all():
            for edge in np.unique(np.quantile(values[~missing], QUANTILES, method="higher")):
                shown = traits.show(name, edge)
                masks |= {f"< {shown}": values < edge, f"≥ {shown}": values >= edge}
    own, other = known & inside, known & ~inside
    sizes = int(own.sum()), int(other.sum())
    for condition, mask in masks.items() if min(sizes) else ():
        counts = int(np.count_nonzero(mask & own)), int(np.count_nonzero(mask & other))
        yield _Candidate(f"{name} {condition}", name, counts[0], sizes[0], counts[1], sizes[1])


def _most_telling(candidates: list[_Candidate]) -> list[TellingTerm]:
    def lead(c: _Candidate) -> float:
        return c.inside / c.inside_size - c.outside / c.outside_size

    best: dict[str, _Candidate] = {}
    for candidate in sorted(candidates, key=lead, reverse=True):
        if lead(candidate) >= MIN_LEAD:
            best.setdefault(candidate.source, candidate)
    terms: list[TellingTerm] = []
    for text, source, own, size, other, other_size in best.values():
        p_value = enrichment_p_value(own, size, own + other, size + other_size)
        if p_value < FALSE_ALARM_RATE / len(candidates):
            terms.append(TellingTerm(text, source, float(own / size), float(other / other_size)))
        if len(terms) == MAX_TERMS:
            break
    return terms
