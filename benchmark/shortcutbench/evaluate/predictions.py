"""One model's predictions on one split, as a metric sees them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

Codes = NDArray[np.int64]
Floats = NDArray[np.floating]
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Groups:
    """Named sets of examples, which may overlap."""

    names: Sequence[str]
    members: Any
    """A sparse matrix of shape (groups, examples)."""
    by_attribute: Sequence[Sequence[int]] = ()
    """For each value of the attribute, the codes of the groups that have it."""

    @classmethod
    def of_pairs(cls, names: Sequence[str], codes: Codes, rows: Codes, examples: int) -> Self:
        from scipy.sparse import csr_array

        starts = np.append(0, np.bincount(codes, minlength=len(names)).cumsum())
        parts = np.ones(len(rows)), rows[np.argsort(codes, kind="stable")], starts
        return cls(names, csr_array(parts, (len(names), examples)))

    @classmethod
    def of_codes(cls, names: Sequence[str], codes: Codes) -> Self:
        """An example with a negative code is in no group."""
        rows = np.flatnonzero(codes >= 0)
        return cls.of_pairs(names, codes[rows], rows, len(codes))

    @classmethod
    def of_masks(cls, masks: Mapping[str, Mask], examples: int) -> Self:
        codes, rows = np.reshape([*masks.values()], (-1, examples)).nonzero()
        return cls.of_pairs([*masks], codes, rows, examples)

    @cached_property
    def sizes(self) -> Floats:
        return self.members.sum(axis=1)

    def rows(self, code: int) -> Codes:
        return self.members.indices[self.members.indptr[code] : self.members.indptr[code + 1]]

    def rows_by_attribute(self) -> Iterator[Codes]:
        """For each value of the attribute, its examples of all classes."""
        return (np.concatenate([*map(self.rows, codes)]) for codes in self.by_attribute)

    def codes(self) -> Codes:
        """Each example's group, or -1 for none. Where groups overlap, its smallest."""
        codes = np.full(self.members.shape[1], -1)
        for code in np.argsort(-self.sizes, kind="stable"):
            codes[self.rows(code)] = code
        return codes

    def totals(self, values: Floats, counts: Floats) -> Floats:
        if counts.shape[1] == 1:  # Copying the matrix would take longer than the sum.
            return self.members @ (values[:, None] * counts)
        weighted = self.members.copy()
        weighted.data = values[weighted.indices]
        weighted.eliminate_zeros()
        return weighted @ counts

    def has_members_of(self, other: "Groups") -> bool:
        own, others = self.members, other.members
        return np.array_equal(own.indptr, others.indptr) and np.array_equal(
            own.indices, others.indices
        )


@dataclass(frozen=True)
class Predictions:
    """`labels`, `predicted`, `correct` and `probabilities` have a row for each example.

    An interval needs a metric on many bootstrap samples of the examples. `mean`, `group_means` and
    `total` give a value for each sample at once, on their last axis. Otherwise there is one sample.
    """

    labels: Codes
    predicted: Codes
    classes: int
    log_probabilities: Floats | None
    groups: Groups
    """The groups that are scored."""
    partition: Groups
    """The groups that training sees. They are the same unless the data has overlapping ones."""
    train_sizes: Mapping[str, int] = field(default_factory=dict)
    resamples: Floats | None = None
    clusters: Codes | None = None
    """A code for each example, if those that share one are resampled together."""
    positive: int = 1
    """Of two classes, the one to detect."""

    @cached_property
    def counts(self) -> Floats:
        """Of shape (examples, samples): how often each sample holds each example."""
        return np.ones((len(self.labels), 1)) if self.resamples is None else self.resamples

    @cached_property
    def correct(self) -> Mask:
        return self.predicted == self.labels

    @property
    def probabilities(self) -> Floats:
        """Of shape (examples, classes)."""
        if self.log_probabilities is None:
            raise PermissionError("only a metric that sets `needs_probabilities = True` sees them")
        return np.exp(self.log_probabilities)

    def total(self, values: ArrayLike = 1, by: Codes | Groups | None = None) -> Floats:
        """The sum of per-example values: over all examples, or for each code or group in `by`."""
        floats = np.full(self.labels.shape, values, np.float64)
        if by is None:
            if self.resamples is not None:
                rows = np.flatnonzero(floats != 0)  # A mask is searched far faster than floats.
                if len(rows) < len(floats) / 4:
                    return floats[rows] @ self.counts[rows]
            return floats @ self.counts
        if not isinstance(by, Groups):
            if self.resamples is None and by.min() >= 0:
                return np.bincount(by, floats, self.classes).astype(np.float64)[:, None]
            by = Groups.of_codes([""] * max(self.classes, by.max() + 1), by)
        return by.totals(floats, self.counts)

    def mean(self, values: ArrayLike, where: ArrayLike = True) -> Floats:
        """The mean of per-example values. NaN if `where` leaves no example."""
        if where is True:
            return self.total(values) / self._size
        return self.total(np.where(where, values, 0)) / self.total(where)

    def group_means(self, values: ArrayLike) -> Floats:
        """Of shape (groups, samples), with NaN for a group without examples."""
        return self.total(values, self.groups) / self._group_sizes

    @cached_property
    def _size(self) -> Floats:
        return self.total()

    @cached_property
    def _group_sizes(self) -> Floats:
        return self.groups.sizes[:, None] if self.resamples is None else self.total(by=self.groups)

    @cached_property
    def _class_totals(self) -> tuple[Floats, Floats, Floats]:
        """For each class: its examples, the correct ones among them, and the predictions of it."""
        actual = self.total(by=self.labels)
        hits = actual - self.total(~self.correct, by=self.labels)
        return actual, hits, self.total(by=self.predicted)

    @cached_property
    def group_acc(self) -> Floats:
        errors = self.total(~self.correct, self.groups)  # They are the fewer, so quicker to count.
        return (self._group_sizes - errors) / self._group_sizes

    def _resampled(self, resamples: Floats, earlier: Self | None) -> Self:
        """It takes over the sizes that an earlier model on the same samples has summed."""
        drawn = replace(self, resamples=resamples)
        if (
            earlier
            and earlier.resamples is resamples
            and earlier.groups.has_members_of(self.groups)
        ):
            known = vars(earlier).keys() & {"_size", "_group_sizes"}
            vars(drawn).update({name: vars(earlier)[name] for name in known})
        return drawn

    def take(self, rows: Codes | Mask) -> Self:
        """Those examples alone, as one sample."""
        logs, groups = self.log_probabilities, self.groups
        return replace(
            self,
            labels=self.labels[rows],
            predicted=self.predicted[rows],
            log_probabilities=None if logs is None else logs[rows],
            groups=replace(groups, members=groups.members[:, rows]),
            partition=replace(self.partition, members=self.partition.members[:, rows]),
            resamples=None,
            clusters=None if self.clusters is None else self.clusters[rows],
        )


def log_softmax(logits: Floats) -> Floats:
    shifted = logits.astype(np.float64, order="F")  # Short rows are slow to reduce.
    shifted -= shifted.max(axis=1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
