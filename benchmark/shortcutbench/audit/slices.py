"""Score the rules that were drawn, and keep those under which a class clearly fails."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from math import log

import numpy as np
from scipy.special import bdtrc, ndtri

from shortcutbench.audit.proportions import Floats, Mask, Outcomes, Rows, highest, least_lead
from shortcutbench.audit.rules import MIN_SIZE, Candidates, SliceRule
from shortcutbench.data.clusters import effective_size
from shortcutbench.evaluate.intervals import Interval

MAX_PER_CLASS = 4
MIN_GAP = 0.05
MIN_SURE_GAP_OF_CUTS = 0.1
"""Any model leans a little on columns that say nothing, which is no finding."""
HANDICAPS = {"pair": 0.05, "cluster": 0.05}
"""They are harder to recognise, so they must beat a column or a word by so much."""
RANKED_AS = 1000
"""Clear rules compete as one of at least so many, or the rarest kind would win every tie."""
SHARED_ERROR_RATE = 0.01
MIN_ODDS_RATIO, MIN_SURE_ODDS_RATIO = 0.8, 0.6


@dataclass(frozen=True)
class Slice:
    label: int
    number: int
    """Within its class, from 1. An example that fits several rules is in the first slice."""
    rule: SliceRule
    holds: Mask
    """For every example, scored or not, whether it fits the rule."""
    rows: Rows
    gap: Interval
    """To the examples of its class that are in no earlier slice. It holds for all rules at once."""


@dataclass(frozen=True)
class SliceSearch:
    candidates: Candidates
    outcomes: Outcomes
    rows: Rows
    """The only examples whose answers are read."""

    def slices(self, expected: Collection[int] = ()) -> list[Slice]:
        """Each of the `expected` classes gets its likeliest slice, even if that is not clear."""
        return [
            own
            for label in self._classes
            for own in islice(self._of_class(label, label in expected), MAX_PER_CLASS)
        ]

    @cached_property
    def _classes(self) -> dict[int, Rows]:
        labels = self.outcomes.labels[self.rows]
        classes = {label: self.rows[labels == label] for label in np.unique(labels).tolist()}
        return {label: rows for label, rows in classes.items() if len(rows) >= 2 * MIN_SIZE}

    @cached_property
    def _handicaps(self) -> Floats:
        return np.array([HANDICAPS.get(rule.kind, 0.0) for rule in self.candidates.rules])

    @cached_property
    def _comparisons(self) -> Rows:
        """For each rule. The kinds share the error rate, so many pairs cost a word no power."""
        tests = np.zeros(len(self.candidates.rules), np.int64)
        for rows in self._classes.values():
            tests += _divides(self.candidates.counts(rows), len(rows))
        _, kinds = np.unique([rule.kind for rule in self.candidates.rules], return_inverse=True)
        totals = np.bincount(kinds, tests).astype(np.int64)
        own = totals[kinds] * np.count_nonzero(totals)
        return np.where(self._is_shared, np.minimum(own, len(self._classes)), own)

    @cached_property
    def _is_shared(self) -> Mask:
        """Whether a rule clearly holds more errors over all classes, even without its worst one.

        Then it is no longer one guess of many, and each class needs less evidence of its own.
        """
        rules, by_class = self.candidates.rules, []
        for rows in self._classes.values():
            wrong = rows[~self.outcomes.is_right(rows)]
            sizes, errors = self.candidates.counts(rows), self.candidates.counts(wrong)
            by_class.append([sizes, errors, sizes * len(wrong) / len(rows)])
        if len(by_class) < 2 or not rules:
            return np.zeros(len(rules), bool)
        table = np.array(by_class)
        worst = (table[:, 1] - table[:, 2]).argmax(axis=0)
        sizes, errors, expected = table.sum(axis=0) - table[worst, :, np.arange(len(rules))].T
        clusters = self.outcomes.clusters
        worth = 1 if clusters is None else effective_size(clusters[self.rows]) / len(self.rows)
        # The binomial's tail is wider than that of draws from each class (Hoeffding, 1956).
        rates = (expected / np.maximum(sizes, 1)).clip(0, 1)
        chance = bdtrc(np.floor(worth * errors) - 1, np.ceil(worth * sizes).astype(int), rates)
        is_simple = np.array([rule.kind in ("column", "word") for rule in rules])
        return is_simple & (chance < SHARED_ERROR_RATE / max(is_simple.sum(), 1))

    def _of_class(self, label: int, is_expected: bool) -> Iterator[Slice]:
        rest, number = self._classes[label], 1
        while found := self._worst(label, number, rest, is_expected and number == 1):
            yield found
            rest, number = rest[~found.holds[rest]], number + 1

    def _worst(self, label: int, number: int, rows: Rows, is_expected: bool) -> Slice | None:
        """By the low end of its gap's interval."""
        right = rows[self.outcomes.is_right(rows)]
        sizes, counts = self.candidates.counts(rows), self.candidates.counts(right)
        tried = np.flatnonzero(_divides(sizes, len(rows)))
        table = np.stack([len(right) - counts, len(rows) - sizes, counts, sizes])[:, tried]
        is_wide = table[0] / table[1] - table[2] / table[3] >= MIN_GAP
        tried, table = tried[is_wide], table[:, is_wide]
        may_be_clear = (least_lead(table, self._comparisons[tried]) > 0) | is_expected
        tried, table = tried[may_be_clear], table[:, may_be_clear]
        ranked_as = np.maximum(self._comparisons, RANKED_AS * ~self._is_shared)[tried]
        handicaps = self._handicaps[tried]

        def slice_of(at: int) -> Slice:
            holds = self.candidates.holds(index := tried[at])
            inside, outside = rows[holds[rows]], rows[~holds[rows]]
            gap = self.outcomes.gap(inside, outside, int(self._comparisons[index]))
            return Slice(label, number, self.candidates.rules[index], holds, inside, gap)

        def score(at: int) -> float:
            own = slice_of(at)
            is_clear = own.gap.low > MIN_SURE_GAP_OF_CUTS * own.rule.is_arbitrary
            if not (is_clear or is_expected) or self._is_hard_end(own):
                return -np.inf
            gap = self.outcomes.gap(own.rows, rows[~own.holds[rows]], int(ranked_as[at]))
            return gap.low - handicaps[at]

        best = highest(least_lead(table, ranked_as) - handicaps, score)
        return None if best is None else slice_of(best)

    def _is_hard_end(self, own: Slice) -> bool:
        """Whether the labels themselves may lean toward the wrong answer within a cut.

        The best possible model fails there too: it is where the class shades into another.
        """
        if not own.rule.is_arbitrary:
            return False
        answers = self.outcomes.predictions[own.rows]
        rival = np.bincount(answers[answers != own.label]).argmax()
        labels, inside = self.outcomes.labels[self.rows], own.holds[self.rows]
        if not (labels == rival).any():
            return False
        cells = 0.5 + np.array(
            [np.bincount(inside[labels == label], minlength=2) for label in (own.label, rival)]
        )
        odds = log(cells[0, 1] * cells[1, 0] / (cells[0, 0] * cells[1, 1]))
        surely = odds + ndtri(0.05) * np.sqrt((1 / cells).sum())
        return bool(odds < log(MIN_ODDS_RATIO) or surely < log(MIN_SURE_ODDS_RATIO))


def _divides(sizes: Rows, total: int) -> Mask:
    return np.minimum(sizes, total - sizes) >= MIN_SIZE
