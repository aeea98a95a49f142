"""What an audit finds in a model's answers, and its verdict."""

from functools import cached_property
from typing import Literal

import numpy as np

from shortcutbench.audit.attributes import Gap, rank_attributes
from shortcutbench.audit.examples import AuditedExamples
from shortcutbench.audit.proportions import Outcomes, Rows
from shortcutbench.audit.rules import Candidates
from shortcutbench.audit.slices import Slice, SliceSearch
from shortcutbench.audit.terms import TellingTerm, telling_terms
from shortcutbench.audit.traits import Traits
from shortcutbench.export.answers import Answers

Conclusion = Literal["shortcut", "failing_class", "nothing", "too_little_data"]

MIN_CLASS_SIZE = 50
"""In fewer independent examples, a fifth that is wrong half the time would seldom be clear."""
FAILING = 0.5
"""A class fails as a whole if its accuracy is surely lower, even outside its slices."""
PICTURES = {"images": "pictures", "vectors": "vectors"}


class Findings:
    """`answers` are those on the audited rows. All other rows and masks index all examples."""

    def __init__(
        self, model: str, examples: AuditedExamples, traits: Traits, answers: Answers
    ) -> None:
        self.model, self.examples, self.answers, self._traits = model, examples, answers, traits
        self.rows, labels = examples.audited, examples.labels
        predictions = np.full(len(labels), -1)
        predictions[self.rows] = answers.predictions
        self.outcomes = Outcomes(labels, predictions, examples.clusters)
        self.accuracy = self.outcomes.accuracy
        self.classes = {
            label: self.rows[labels[self.rows] == label]
            for label in np.unique(labels[self.rows]).tolist()
        }
        self.gaps = rank_attributes(examples.attributes, self.outcomes, self.rows)
        self.candidates = Candidates.draw(traits, labels)
        found = SliceSearch(self.candidates, self.outcomes, self.rows).slices()
        self.slices = sorted(found, key=lambda own: (self.accuracy(own.rows).value, -len(own.rows)))

    @property
    def widest_gap(self) -> Gap | None:
        return next((gap for gap in self.gaps if gap.is_clear), None)

    def name_of(self, own: Slice) -> str:
        return f"{self.examples.classes[own.label]}_slice_{own.number}"

    def rule_of(self, own: Slice) -> str:
        """In words that can follow its class's name."""
        if own.rule.kind == "cluster":
            return f"in a cluster of similar {PICTURES[self.examples.inputs.modality]}"
        return f"with {own.rule.text}"

    def rest_of(self, label: int) -> Rows:
        """The examples of a class that are in no slice."""
        taken = [own.rows for own in self.slices if own.label == label]
        return np.setdiff1d(self.classes[label], np.concatenate([self.rows[:0], *taken]))

    def terms_of(self, own: Slice) -> list[TellingTerm]:
        return self._terms[own.label, own.number]

    @cached_property
    def failing_classes(self) -> list[int]:
        """The worst first."""

        def fails(label: int) -> bool:
            rest, gap = self.rest_of(label), self.widest_gap
            parts = [self.classes[label], rest, *([gap.rest] if gap and gap.label == label else [])]
            return all(
                self.accuracy(own).interval(len(self.classes)).high < FAILING for own in parts
            )

        failing = filter(fails, self.classes)
        return sorted(failing, key=lambda label: self.accuracy(self.classes[label]).value)

    @cached_property
    def small_classes(self) -> list[int]:
        sizes = {label: self.accuracy(rows).size for label, rows in self.classes.items()}
        return [label for label, size in sizes.items() if size < MIN_CLASS_SIZE]

    @cached_property
    def conclusion(self) -> Conclusion:
        if self._headline:
            return "shortcut"
        if self.failing_classes:
            return "failing_class"
        unsearched = sum(len(self.classes[label]) for label in self.small_classes)
        return "too_little_data" if 2 * unsearched > len(self.rows) else "nothing"

    @cached_property
    def verdict(self) -> str:
        overall = f"the model is right on {self._share(self.rows)} of {len(self.rows):,} examples"
        names, failing = self.examples.classes, self.failing_classes
        if part := self._headline:
            rule = f"with {part.condition}" if isinstance(part, Gap) else self.rule_of(part)
            also = f" The class {names[failing[0]]} fails as a whole." if failing else ""
            return (
                f"Possible shortcut: {overall}, but on only {self._share(part.rows)} of the "
                f"{len(part.rows):,} of class {names[part.label]} {rule}.{also}"
            )
        if failing:
            rows = self.classes[failing[0]]
            count = f"{len(failing):,} classes fail" if failing[1:] else "A class fails"
            worst = f"{self._share(rows)} of the {len(rows):,} of class {names[failing[0]]}"
            return f"{count} as a whole: {overall}, and on {worst}."
        if self.conclusion == "nothing":
            return f"Nothing found: {overall}, and no part of a class is clearly worse."
        return f"Too little data to say: {overall}, but its classes are too small to search."

    @cached_property
    def notes(self) -> list[str]:
        """What was left out, and why something may have been missed."""
        notes = [*self.examples.notes]
        if small := self.small_classes:
            notes.append(
                f"A class needs about {MIN_CLASS_SIZE} independent examples to be searched well. "
                f"Classes with fewer: {len(small):,} of {len(self.classes):,}."
            )
        return notes

    @cached_property
    def _headline(self) -> Gap | Slice | None:
        """A named attribute goes first. In a class that fails anyway, a worse part is no cause."""
        slices = sorted(self.slices, key=lambda own: (own.number > 1, -own.gap.low))
        parts: list[Gap | Slice] = [*(gap for gap in self.gaps if gap.is_clear), *slices]
        return next((own for own in parts if own.label not in self.failing_classes), None)

    @cached_property
    def _terms(self) -> dict[tuple[int, int], list[TellingTerm]]:
        attributes = {
            name: np.array([value or None for value in attribute.names()], dtype=object)
            for name, attribute in self.examples.attributes.items()
        }
        terms = {}
        for own in self.slices:
            rest = self.rest_of(own.label)
            found = telling_terms(self._traits, attributes, own.rows, rest)
            if len(own.rule.sources) == 1:  # Its rule tells it best.
                text = own.rule.text.removeprefix("the word ")
                first = TellingTerm(text, own.rule.sources[0], 1, float(own.holds[rest].mean()))
                found = [first, *(term for term in found if term.source != first.source)]
            terms[own.label, own.number] = found
        return terms

    def _share(self, rows: Rows) -> str:
        return f"{self.accuracy(rows).value:.1%}"
