"""The JSON documents of a sweep's folder. docs/records.md describes them for users.

Every later release must open what this one wrote: add fields with defaults, or else raise
`FORMAT` and add to `migrations`.
"""

import json
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from pydantic import BaseModel, ValidationError

from shortcutbench import migrations
from shortcutbench.errors import InputError, summarize
from shortcutbench.files import write_atomically
from shortcutbench.records.config import TrialConfig, TrialIdentity

FORMAT = 3

Status = Literal["finished", "failed", "diverged", "stopped", "running", "pending"]


class Document(BaseModel):
    remedy: ClassVar[str] = "Restore it, or delete it and run the sweep again."

    format: int = FORMAT

    @staticmethod
    def _migrated(values: dict[str, Any]) -> dict[str, Any]:
        return values

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.parse(path.read_bytes(), path)

    @classmethod
    def parse(cls, content: bytes | dict[str, Any], path: Path) -> Self:
        try:
            values = json.loads(content) if isinstance(content, bytes) else content
            if values["format"] > FORMAT:
                raise InputError(
                    f"{path} has format {values['format']}, and this release reads up to {FORMAT}. "
                    "Upgrade shortcutbench."
                )
            return cls.model_validate(cls._migrated(values))
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            cause = summarize(error)
            if isinstance(error, ValidationError):
                first = error.errors()[0]
                cause = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
                cause = cause.removeprefix(": Value error, ")
            raise InputError(f"{path} is damaged ({cause}). {cls.remedy}") from error

    def write(self, path: Path) -> None:
        write_atomically(path, self.model_dump_json(indent=1) + "\n")


class MetricDeclaration(BaseModel):
    """Enough of a `Metric` to show its recorded values where its plugin file is not run."""

    title: str
    higher_is_better: bool
    in_percent: bool
    by_group: bool


class TrialInfo(Document):
    """config.json: what is known of a trial before it runs."""

    _migrated = staticmethod(migrations.trial_info)

    key: str
    config: TrialConfig
    identity: TrialIdentity
    locations: dict[str, str]
    """The settings that are paths on the machine that ran the trial."""
    classes: list[str]
    groups: list[str]
    splits: list[str]
    trains_on_groups: bool
    trains_on_validation: bool
    selects_on_groups: dict[str, bool]
    """For each of the trial's selection rules, whether it reads validation groups."""
    columns: list[str] = []
    """The metrics that the dataset asks tables to show, as SPLIT.METRIC."""
    stages: list[str] = []
    """The names of the training runs that come before this one."""
    group_sizes: dict[str, dict[str, int]] = {}
    """The data's examples by split, then by group: `DataCard.group_sizes`."""
    by_attribute: tuple[tuple[int, ...], ...] = ()
    """For each value of the attribute, its indices into `groups`: `DataCard.by_attribute`."""

    coarser_classes: dict[str, list[str]] | None = None
    """By split, for those with classes of their own. None if the record does not say."""

    evaluation_groups: list[str] = []
    """The overlapping groups that are scored in the place of `groups`, if the data has any."""
    metrics: dict[str, MetricDeclaration] = {}
    """Those that come from plugin files."""

    warnings: list[str] = []
    """What planning found wrong with the data, or with how the model reads it."""

    inferred_groups: list[str] = []
    """Those that training and selection saw in the place of `groups`, if a source gave them."""
    inferred_by_attribute: tuple[tuple[int, ...], ...] = ()
    validation_groups: str = ""
    """Equal for trials whose validation scores rest on the same groups. Empty for the true."""
    known_shares: dict[str, float] = {}
    """Of the splits in which not every attribute could be read."""
    trains_on_validation_groups: bool = False
    """Whether true attributes of val shaped training."""
    variant_of: dict[str, Any] | None = None
    """For one of the models that one run yields: its `setting`, and that run's `method` block."""

    @property
    def seen_groups(self) -> list[str]:
        return self.inferred_groups or self.groups

    @property
    def scored_groups(self) -> list[str]:
        return self.evaluation_groups or self.groups

    @property
    def seed(self) -> int:
        return self.config.seed

    @property
    def fingerprint(self) -> str:
        """Of its data."""
        return self.identity.fingerprint

    @property
    def rules(self) -> list[str]:
        """The selection rules that the sweep named."""
        return self.config.rules

    @property
    def first_rule(self) -> str:
        return self.rules[0]

    @property
    def kept_rules(self) -> list[str]:
        """Those that a finished trial has a step for. The last step is always kept."""
        return [*dict.fromkeys([*self.rules, "last"])]


class Provenance(Document):
    """provenance.json: where and when the trial ran."""

    started: float
    versions: dict[str, str]
    commit: str | None
    device: str
    threads: int
    data_fingerprint: str
    fast_paths: bool | None = None
    gradient_strategy: str | None = None


class Selection(BaseModel):
    step: int
    score: float
    metrics: dict[str, int | float | None]
    parted_by: str | None = None
    """The metric that chose the step, if every evaluation had the same score."""


class Result(Document):
    """result.json, which is written last."""

    status: Literal["finished", "failed", "diverged"]
    ended: float
    error: str | None = None
    steps: int | None = None
    resumed_from_step: int = 0
    train_seconds: float | None = None
    seconds: float | None = None
    """With its setup, its evaluations and all its stages."""
    seconds_without_inputs: float | None = None
    """Without the stages that cache inputs, such as frozen features, which all methods share."""
    peak_memory: int | None = None
    pack_size: int = 1
    """Of a trial that trained in a pack, whose seconds are its share and whose memory is all's."""
    seen_group_sizes: dict[str, int] = {}
    """Of the training groups, if training saw other groups than the true ones."""
    trainable_parameters: int | None = None
    trainable_share: float | None = None
    events: dict[str, int] = {}
    measures: dict[str, float] = {}
    warnings: list[str] = []
    selections: dict[str, Selection] = {}
    metric_versions: dict[str, int | str] = {}
    """Those other than 1."""
    rescored: float | None = None
    """When a metric was last computed again from the stored logits."""

    def numbers(self, first_rule: str) -> dict[str, float | None]:
        """Flat, with metrics as SPLIT.METRIC for the first rule and RULE.SPLIT.METRIC otherwise."""
        others = {"format", "status", "ended", "error", "warnings", "selections"}
        numbers = self.model_dump(
            exclude=others | {"metric_versions", "rescored", "seen_group_sizes"}
        )
        for kind in ("events", "measures"):
            numbers |= {f"{kind}.{name}": value for name, value in numbers.pop(kind).items()}
        for rule, selection in self.selections.items():
            prefix = "" if rule == first_rule else f"{rule}."
            numbers[f"{prefix}selected_step"] = selection.step
            numbers |= {prefix + name: value for name, value in selection.metrics.items()}
        return numbers


class Manifest(Document):
    """sweep.json: the trials that the folder's latest sweep asked for."""

    _migrated = staticmethod(migrations.manifest)

    name: str
    rows: list[list[list[str]]]
    """Trial keys by table row, then by hyperparameter configuration, then by seed."""
    trials: dict[str, TrialInfo]
    stopped_early: list[str] = []
    """The keys of the trials that the search gave up on."""
    table: dict[str, Any] = {}
    """The sweep file's `table` block."""
    original: str | None = None
    """A pattern for the row of the model that the others are to improve on."""
    original_answers: dict[str, dict[str, list[int]]] = {}
    """If that model is no row: by the data's fingerprint and by split, its predicted classes."""


class SweepSource(Document):
    """source.json: the folder's latest sweep as it was asked for, with its overrides."""

    settings: dict[str, Any]
    """As in a sweep file, without `plugins`."""
    paths: list[str]
    """The values among them that are paths. They are absolute."""
    plugins: dict[str, str]
    """The text of each plugin file, by its path."""


class RowSearch(BaseModel):
    points: list[dict[str, int | float]] = []
    """Each configuration's value on each searched axis; for a choice, the option's position."""
    evaluations: list[tuple[str, float, float]] = []
    """What ASHA was told, in order: a key, the spent share of the budget and a validation score."""
    stopped_early: list[str] = []


class SearchState(Document):
    """search.json: what Optuna and ASHA have decided, by a hash of each row's settings and axes."""

    rows: dict[str, RowSearch] = {}
