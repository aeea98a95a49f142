"""A split's texts."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from shortcutbench.data.inputs import Modality
from shortcutbench.errors import InputError
from shortcutbench.hashing import digest

WORD = re.compile(r"\w+")
STOP_WORDS = 10
MIN_BIGRAM_TEXTS = 5
TOP_BIGRAMS = 10


@dataclass(frozen=True)
class Texts:
    """A text for each example, or a pair of them, such as a premise and a hypothesis."""

    first: Sequence[str]
    second: Sequence[str] | None = None

    modality: ClassVar[Modality] = "texts"

    def __post_init__(self) -> None:
        if self.second is not None and len(self.second) != len(self.first):
            raise InputError("each first text of a pair needs a second one.")

    def __len__(self) -> int:
        return len(self.first)

    def take(self, rows: NDArray[np.int64]) -> Self:
        sides = filter(None, (self.first, self.second))
        return type(self)(*([side[row] for row in rows] for side in sides))

    def digest(self) -> str:
        return digest([list(self.first), list(self.second or ())])

    def identities(self) -> list[str]:
        """Equal for examples that differ only in letter case and spacing."""
        sides = [self.first] if self.second is None else [self.first, self.second]
        squeezed = (map(_squeezed, side) for side in sides)
        return list(map(" ".join, zip(*squeezed, strict=True)))

    @staticmethod
    def words(text: str) -> list[str]:
        """In lower case and without punctuation, so that tokenised and raw text give the same."""
        return WORD.findall(text.lower())

    @cached_property
    def bigrams(self) -> list[list[str]]:
        """Those of each first text, once the ten most frequent words are taken out."""
        texts = [self.words(text) for text in self.first]
        stop = {word for word, _ in Counter(chain.from_iterable(texts)).most_common(STOP_WORDS)}
        kept = ([word for word in words if word not in stop] for words in texts)
        return [list(map(" ".join, pairwise(words))) for words in kept]

    def predictive_bigrams(self, labels: Iterable[int]) -> dict[int, dict[str, float]]:
        """For each label, the top bigrams by local mutual information, with its values.

        LMI(w, l) = p(w, l) log(p(l | w) / p(l)), over occurrences of bigrams (Schuster et al.,
        EMNLP 2019). Bigrams that fewer than five texts have are not listed.
        """
        by_label: dict[int, Counter[str]] = {}
        for label, bigrams in zip(map(int, labels), self.bigrams, strict=True):
            if label not in by_label:
                by_label[label] = Counter()
            by_label[label].update(bigrams)
        counts = Counter(chain.from_iterable(self.bigrams))
        holders = Counter(chain.from_iterable(map(set, self.bigrams)))
        total = counts.total()
        ranked = {}
        for label, joint in sorted(by_label.items()):
            size = joint.total()
            lmi = {
                bigram: count / total * math.log(count * total / (counts[bigram] * size))
                for bigram, count in joint.items()
                if holders[bigram] >= MIN_BIGRAM_TEXTS
            }
            best = sorted(lmi.items(), key=lambda item: (-item[1], item[0]))[:TOP_BIGRAMS]
            ranked[label] = {bigram: value for bigram, value in best if value > 0}
        return ranked


def _squeezed(text: str) -> str:
    return "".join(unicodedata.normalize("NFC", text).casefold().split())
