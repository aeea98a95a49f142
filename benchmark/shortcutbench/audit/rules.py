"""The parts of the data that could be slices: rules on columns, words, and clusters.

They are drawn from the inputs and their labels alone. A search that could see the errors would
find the model's own boundary, and report that the model is wrong where it is wrong.
"""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, combinations, islice, product
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture
from sklearn.utils.extmath import randomized_svd

from shortcutbench.audit.proportions import Floats, Mask, Rows
from shortcutbench.audit.traits import Traits, bag_of_words
from shortcutbench.data.texts import Texts

Bits = NDArray[np.uint8]

MIN_SIZE = 8
QUANTILES = (0.1, 0.25, 0.5, 0.75, 0.9)
MAX_WORDS = 5000
COMMON_SHARE = 0.1
"""The absence of a word is a rule too, if so many texts have the word."""
MAX_PAIRS, MAX_PAIR_BYTES = 10_000, 2**27
VALLEY_BINS, VALLEY_STANDARD_ERRORS = (8, 16), 3.3
CLUSTER_COUNTS, DIMENSIONS, MIXTURE_DIMENSIONS = (2, 4, 8), 32, 8
MAX_FITTED = 4000


@dataclass(frozen=True)
class SliceRule:
    text: str
    kind: Literal["column", "pair", "word", "cluster"]
    sources: tuple[str, ...] = ()
    """The columns or the word that it is about."""
    is_arbitrary: bool = False
    """Whether it cuts a number at a point that the data does not mark."""


@dataclass(frozen=True)
class Candidates:
    rules: list[SliceRule]
    members: Bits
    """For each rule, a bit for each example."""
    size: int

    @classmethod
    def draw(cls, traits: Traits, labels: Rows) -> Self:
        classes = [np.flatnonzero(labels == label) for label in np.unique(labels)]
        columns = [
            *_packed(chain(*(_conditions(traits, name, classes) for name in traits.columns)))
        ]
        drawn = [
            *columns,
            *islice(_pairs(columns), min(MAX_PAIRS, 8 * MAX_PAIR_BYTES // len(labels))),
            *_packed(_words(traits.texts) if traits.texts else ()),
            *_packed(_clusters(traits, classes)),
        ]
        members = np.array([bits for _, bits in drawn], np.uint8)
        shape = len(drawn), (len(labels) + 7) // 8
        return cls([rule for rule, _ in drawn], members.reshape(shape), len(labels))

    def counts(self, rows: Rows) -> Rows:
        """How many of these examples each rule holds for."""
        bits = np.packbits(np.isin(np.arange(self.size), rows, kind="table"))
        used = np.flatnonzero(bits)
        return np.bitwise_count(self.members[:, used] & bits[used]).sum(axis=1, dtype=np.int64)

    def holds(self, index: int) -> Mask:
        return np.unpackbits(self.members[index], count=self.size).astype(bool)


def _packed(drawn: Iterable[tuple[SliceRule, Mask]]) -> Iterator[tuple[SliceRule, Bits]]:
    for rule, mask in drawn:
        if MIN_SIZE <= mask.sum() <= len(mask) - MIN_SIZE:
            yield rule, np.packbits(mask)


def _conditions(traits: Traits, name: str, classes: list[Rows]) -> Iterator[tuple[SliceRule, Mask]]:
    def rule(condition: str, is_arbitrary: bool = False) -> SliceRule:
        return SliceRule(f"{name} {condition}", "column", (name,), is_arbitrary)

    values = traits.columns[name]
    if values.dtype == object:
        names, codes = np.unique(values.astype(str), return_inverse=True)
        yield from ((rule(f"= {value}"), codes == code) for code, value in enumerate(names))
        return
    yield rule("is missing"), (missing := np.isnan(values))
    if len(distinct := np.unique(values[~missing])) <= 2:
        yield from ((rule(f"= {traits.show(name, own)}"), values == own) for own in distinct)
        return
    valleys = [
        cut for rows in classes if (cut := _valley(values[rows[~missing[rows]]])) is not None
    ]
    marked = np.quantile(valleys, [0.5], method="lower").tolist() if valleys else []
    cuts = np.quantile(values[~missing], QUANTILES, method="higher").tolist()
    is_arbitrary = dict.fromkeys(_round(cuts, values), True)
    for edge in _round(marked, values):
        is_arbitrary[edge] = False
    for edge in sorted(is_arbitrary, key=is_arbitrary.__getitem__):
        shown = traits.show(name, edge)
        yield rule(f"< {shown}", is_arbitrary[edge]), values < edge
        yield rule(f"≥ {shown}", is_arbitrary[edge]), values >= edge


def _round(edges: list[float], values: Floats) -> list[float]:
    """To the digits that matter, and up to a whole number if the column has no others."""
    known = values[~np.isnan(values)]
    if not (known % 1).any():
        return np.ceil(edges).tolist()
    spread = np.ptp(np.quantile(known, [0.1, 0.9])) or np.ptp(known)
    return (np.round(edges, 2 - int(np.floor(np.log10(spread)))) + 0.0).tolist()


def _valley(values: Floats) -> float | None:
    """Where one class's values fall apart into two heaps, if they do."""
    if len(distinct := np.unique(values)) < 2 or len(values) < 2 * MIN_SIZE:
        return None
    low, high = np.quantile(values, [0.01, 0.99])
    best, deepest = None, VALLEY_STANDARD_ERRORS
    # Bins that are narrower than the values' steps would be empty by turns.
    for bins in (n for n in VALLEY_BINS if (high - low) / n >= 2 * np.median(np.diff(distinct))):
        counts, edges = np.histogram(values, bins, (low, high))
        peaks = np.minimum(np.maximum.accumulate(counts), np.maximum.accumulate(counts[::-1])[::-1])
        depths = np.where(2 * counts <= peaks, (peaks - counts) / np.sqrt(peaks + counts + 1e-9), 0)
        if depths.max() > deepest:
            deepest, ties = depths.max(), np.flatnonzero(depths == depths.max())
            best = float(edges[ties[len(ties) // 2] :][:2].mean())
    return best


def _pairs(columns: list[tuple[SliceRule, Bits]]) -> Iterator[tuple[SliceRule, Bits]]:
    """Never two arbitrary cuts, which together can trace a slanting boundary."""
    marked = [own for own in columns if not own[0].is_arbitrary]
    marked.sort(key=lambda own: -int(np.bitwise_count(own[1]).sum()))
    cuts = [own for own in columns if own[0].is_arbitrary]
    for (a, first), (b, second) in chain(combinations(marked, 2), product(marked, cuts)):
        if a.sources != b.sources and np.bitwise_count(both := first & second).sum() >= MIN_SIZE:
            text, sources = f"{a.text} and {b.text}", a.sources + b.sources
            yield SliceRule(text, "pair", sources, b.is_arbitrary), both


def _words(texts: Texts) -> Iterator[tuple[SliceRule, Mask]]:
    words, holds = bag_of_words(texts)
    holds, absences = holds.tocsc(), []
    for at in np.argsort(-np.diff(holds.indptr), kind="stable")[:MAX_WORDS]:
        (word, text), mask = words[at], np.zeros(len(texts), bool)
        mask[holds.indices[holds.indptr[at] : holds.indptr[at + 1]]] = True
        yield SliceRule(f"the word {text}", "word", (word,)), mask
        if mask.mean() >= COMMON_SHARE:
            absences.append((SliceRule(f"no {text}", "word", (word,)), ~mask))
    yield from absences  # Last, so that a word which is there wins a tie.


def _clusters(traits: Traits, classes: list[Rows]) -> Iterator[tuple[SliceRule, Mask]]:
    """Each class is clustered by itself, coarsely and finely. A rule holds one of each class."""
    if traits.points is None:
        return
    codes = np.full((len(CLUSTER_COUNTS), len(traits.points)), -1)
    for rows in (rows for rows in classes if len(rows) >= 2 * MIN_SIZE):
        points = _leading_components(traits.points[rows])
        fitted = np.random.default_rng(0).permutation(points)[:MAX_FITTED]
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            if not (traits.are_recognisable or _has_modes(fitted[:, :MIXTURE_DIMENSIONS])):
                continue
            for level, count in enumerate(CLUSTER_COUNTS):
                if len(rows) >= count * MIN_SIZE:
                    model = KMeans(count, n_init=3, random_state=0).fit(fitted)
                    codes[level, rows] = model.predict(points)
    for own, count in zip(codes, CLUSTER_COUNTS, strict=True):
        for code in range(count):
            yield SliceRule(f"cluster {code + 1} of {count}", "cluster"), own == code


def _leading_components(points: NDArray[Any]) -> Floats:
    centred = points - points.mean(axis=0)
    left, values, _ = randomized_svd(centred, min(DIMENSIONS, *centred.shape), random_state=0)
    return (left * values / (np.linalg.norm(values) / len(left) ** 0.5 or 1)).astype(np.float64)


def _has_modes(points: Floats) -> bool:
    """Whether a mixture fits better than one Gaussian, whose clusters would be arbitrary cuts."""
    single, *mixtures = (
        GaussianMixture(count, covariance_type="tied", random_state=0).fit(points).bic(points)
        for count in (1, *CLUSTER_COUNTS[:2])
    )
    return bool(min(mixtures) < single)
