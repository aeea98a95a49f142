"""The model in use today: some of a sweep's rows, or its answers. The other rows are fixes."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

from shortcutbench.analysis.kept_model import KeptModel
from shortcutbench.analysis.rows import Configuration, ResultRow, choose, read_rows
from shortcutbench.errors import InputError
from shortcutbench.records.folder import SweepFolder, table_block
from shortcutbench.records.formats import Manifest, TrialInfo
from shortcutbench.records.naming.labels import settings_of, trial_names
from shortcutbench.records.naming.patterns import matches, terms
from shortcutbench.records.trials import TrialState

if TYPE_CHECKING:
    from shortcutbench.analysis.verdict import Verdict

OUTSIDE = "its given predictions"


def original_keys(manifest: Manifest, pattern: str | None) -> set[str]:
    """The trials of the rows that match it."""
    if not (pattern and terms(pattern)):
        return set()
    rows = ([key for seeds in row for key in seeds] for row in manifest.rows)
    return {
        key
        for row in rows
        if all(matches(pattern, settings_of(manifest.trials[key])) for key in row)
        for key in row
    }


def check_original(manifests: Sequence[Manifest], pattern: str, source: str) -> None:
    """A slip in the pattern must not let a fix through unjudged. `source` says who gave it."""
    if not any(original_keys(manifest, pattern) for manifest in manifests):
        infos = (info for manifest in manifests for info in manifest.trials.values())
        methods = ", ".join(dict.fromkeys(info.config.method for info in infos))
        raise InputError(
            f"{source}: no row matches {pattern!r}. Name the row of the model that is in use, or "
            f"remove {source}. The methods here are {methods}."
        )


@dataclass(frozen=True)
class Original:
    """It knows all the sweeps' trials, so that no option can narrow what a verdict allows for."""

    rows: Sequence[list[Configuration]]
    keys: frozenset[str]
    summary: str
    answers: Mapping[str, Mapping[str, list[int]]]
    """As `Manifest.original_answers`."""
    _verdicts: dict[tuple[KeptModel, KeptModel, str], "Verdict"] = field(default_factory=dict)

    @classmethod
    def find(cls, sweeps: Sequence[SweepFolder], pattern: str | None = None) -> Self | None:
        """By the pattern, or else by the key `original` of each sweep."""
        manifests = [sweep.manifest for sweep in sweeps]
        if pattern is not None:
            check_original(manifests, pattern, "--original")
        keys = frozenset[str]().union(*(original_keys(m, pattern or m.original) for m in manifests))
        summary = table_block(sweeps).get("summary", "mean")
        answers = {k: v for m in manifests if not pattern for k, v in m.original_answers.items()}
        return cls(read_rows(sweeps), keys, summary, answers) if keys or answers else None

    def __contains__(self, info: TrialInfo) -> bool:
        return info.key in self.keys

    def judge(
        self, fix: KeptModel, criterion: str, original: KeptModel | None = None
    ) -> "Verdict | None":
        """By default against the original's best model. None if it has none on the fix's data."""
        from shortcutbench.analysis.verdict import Verdict  # SciPy is slow to load.

        data = fix.record.info.fingerprint
        if not original and data in self.answers:
            original = replace(fix, name=OUTSIDE, answers=self.answers[data], is_outside=True)
        if not (original := original or self._best_on(data)):
            return None
        verdict = Verdict(original, fix, criterion, max(self._tried[data], 1))
        return self._verdicts.setdefault((original, fix, criterion), verdict)

    def unfinished(self, info: TrialInfo) -> bool:
        """Whether an original was asked for on this trial's data, and has no model."""
        asked = (t.info.fingerprint for t in self._trials if t.info in self)
        return info.fingerprint in asked and not self._best_on(info.fingerprint)

    def model_of(self, row: ResultRow) -> KeptModel:
        """Its best seed."""
        trial = next(trial for trial in row.chosen if trial.info.seed == row.best_seed)
        step = row.selections[row.best_seed].step
        return KeptModel(self._names[trial.info.key], step, trial.record)

    def _best_on(self, data: str) -> KeptModel | None:
        infos = ((row, row[0][0].info) for row in self.rows)
        rows = (choose(r, i.first_rule) for r, i in infos if i in self and i.fingerprint == data)
        finished = [row for row in rows if row.selections]
        best = max(finished, key=lambda row: row.rank(self.summary), default=None)
        return self.model_of(best) if best else None

    @property
    def _trials(self) -> Iterable[TrialState]:
        return {t.info.key: t for row in self.rows for seeds in row for t in seeds}.values()

    @cached_property
    def _names(self) -> dict[str, str]:
        return trial_names([trial.info for trial in self._trials])

    @cached_property
    def _tried(self) -> Counter[str]:
        """By their data: the fixes' models that validation has scored."""
        tried: Counter[str] = Counter()
        for trial in self._trials:
            if trial.info not in self:
                tried[trial.info.fingerprint] += max(
                    len(trial.record.history()), bool(trial.result)
                )
        return tried
