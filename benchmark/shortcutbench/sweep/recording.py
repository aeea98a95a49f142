"""Run a trial and write its record."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass, replace
from functools import lru_cache, partial
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from safetensors.torch import save_file

from shortcutbench.cost import Cost
from shortcutbench.data.clusters import numbered
from shortcutbench.data.loading import default_columns
from shortcutbench.data.splits import DataCard
from shortcutbench.errors import DivergedError, StoreError, summarize
from shortcutbench.evaluate.metrics import metric_versions
from shortcutbench.evaluate.selection import LastStep, Rule, second_metric
from shortcutbench.files import atomic_file, without_draft_locks
from shortcutbench.hashing import digest
from shortcutbench.inputs.stage import InputStage
from shortcutbench.models.backbones.pretrained import PretrainedSource
from shortcutbench.plugins.files import PluginFile
from shortcutbench.records.config import TrialConfig, TrialIdentity
from shortcutbench.records.flat import flatten
from shortcutbench.records.formats import MetricDeclaration, Result, Selection, TrialInfo
from shortcutbench.records.predictions import (
    CLUSTER,
    EVALUATION_GROUPS,
    EVIDENCE,
    SEEN_GROUP,
)
from shortcutbench.records.provenance import provenance
from shortcutbench.records.record import CHECKPOINT, PREDICTIONS, PROVENANCE, WEIGHTS, Record
from shortcutbench.stage import Context
from shortcutbench.stores.objects import Remote, concurrently
from shortcutbench.sweep.memory import fitting_in_pack
from shortcutbench.sweep.reselection import OF_TRAINING, evaluations_of, keep_weights
from shortcutbench.sweep.upkeep import is_due
from shortcutbench.train.checkpoint import can_resume
from shortcutbench.train.evaluator import KeptStep, Outcome, Snapshot
from shortcutbench.train.packs.rehearsal import rehearse
from shortcutbench.train.replay import replay
from shortcutbench.train.run import run_trials
from shortcutbench.train.stages import all_stages_of, stages_of
from shortcutbench.train.trial import Trial

Member = tuple[Trial, Record]


def describe(trial: Trial, true: DataCard, warnings: Sequence[str] = ()) -> TrialInfo:
    """`true` describes the data with its true groups."""
    known = trial.inference.runs[0].card if trial.inference else trial.card
    paths = {
        f"{part}.{key}": value
        for part, plugin in (
            ("dataset", trial.dataset),
            ("method", trial.method),
            ("model.tuning", trial.model.tuning),
        )
        for key in sorted(plugin.path_keys())
        if (value := getattr(plugin, key)) and plugin.holds_path(key, value)
    }
    locations = {key: str(path) for key, path in flatten(paths).items()}
    if isinstance(backbone := trial.model.backbone, PretrainedSource) and backbone.is_local:
        locations["model.backbone"] = str(backbone.folder)
    locations |= {f"plugins.{n}": str(path) for n, path in enumerate(sorted(_plugin_files(trial)))}
    # Groups that are just the classes tell a method nothing that the labels do not.
    has_groups = bool(len(true.attributes) > 1 or true.environments or true.evaluation_groups)
    return TrialInfo(
        key=trial.key,
        config=TrialConfig(trial.values()),
        identity=TrialIdentity(trial.identity()),
        locations=locations,
        classes=list(trial.card.classes),
        groups=list(true.group_sizes["train"]),
        inferred_groups=list(trial.card.group_sizes["train"]) if trial.inference else [],
        by_attribute=true.by_attribute,
        inferred_by_attribute=trial.card.by_attribute if trial.inference else (),
        validation_groups=trial.validation_groups,
        known_shares={split: known.known_share(split) for split in known.unknown},
        trains_on_validation_groups=has_groups and trial.trains_on_validation_groups,
        splits=list(trial.card.group_sizes),
        trains_on_groups=has_groups and trial.trains_on_groups,
        trains_on_validation=trial.trains_on_validation,
        selects_on_groups={r.name: has_groups and trial.selects_on_groups(r) for r in trial.select},
        columns=list(default_columns(trial.dataset)),
        coarser_classes={split: [*own] for split, own in true.coarser_classes.items()},
        evaluation_groups=list(true.evaluation_groups),
        metrics={
            metric.name: MetricDeclaration.model_validate(metric, from_attributes=True)
            for metric in trial.metrics
            if PluginFile.of(type(metric))
        },
        warnings=list(warnings),
        variant_of={"setting": trial.variants.setting, "method": trial.method.values()}
        if trial.variants
        else None,
        stages=[
            *trial.earlier_runs,
            *["groups"] * bool(trial.inference and trial.inference.trains),
        ],
        group_sizes={split: dict(sizes) for split, sizes in true.group_sizes.items()},
    )


def _plugin_files(trial: Trial) -> set[Path]:
    model = trial.model
    plugins: Any = (
        trial.dataset,
        model.backbone.architecture,
        model.tuning,
        trial.method,
        *trial.select,
    )
    own = {file.path for plugin in plugins if (file := PluginFile.of(type(plugin)))}
    runs = [*trial.earlier_runs.values(), *(trial.inference.runs if trial.inference else ())]
    return own.union(*map(_plugin_files, runs))


@dataclass(frozen=True)
class Recording:
    """A job's work: to run trials that share a run, and to write their records."""

    trials: tuple[Trial, ...]
    records: tuple[Record, ...]
    twin: Record | None = None
    """For a single trial: a finished record of the same training under other selection rules."""

    def __call__(self, context: Context) -> None:
        with ExitStack() as claims:
            # In one order, or two commands could each wait for the other.
            for record in sorted(self.records, key=lambda record: record.info.key):
                claims.enter_context(record.claimed())
                claims.enter_context(without_draft_locks(record.folder))
            # Another command may have settled some meanwhile, or a lost node begun them.
            _for_each(Record.synchronize, self.records)
            members = [*zip(self.trials, self.records, strict=True)]
            left = [member for member in members if is_due(*member)]
            for stage in {s.key: s for trial, _ in left for s in stages_of(trial)}.values():
                stage.require()
            if left and self.twin and _reselect(*left[0], self.twin, context):
                left[0][1].publish()
                return
            # Those that have ended run along, since a smaller pack would round differently.
            resumes = left and _can_resume(self.trials, self.records, context.device)
            keys = {trial.key for trial, _ in left}
            for part in [members] if resumes else _fitting(left, context.device):
                due = {trial.key: record for trial, record in part if trial.key in keys}
                keep = partial(keep_weights, due)
                share = partial(_publish_checkpoint, [*due.values()])
                own = replace(context, cost=Cost(), on_weights=keep, on_checkpoint=share)
                try:
                    _record(part, due, own)
                except Exception:
                    with suppress(StoreError):  # The command adds the cause to their histories.
                        share()
                    raise
                _for_each(Record.publish, [*due.values()])


def _for_each(request: Callable[[Record], None], records: Sequence[Record]) -> None:
    concurrently(request, (record for record in records if Remote.of(record.folder)))


def _publish_checkpoint(records: Sequence[Record]) -> None:
    """The last one holds it, and the others' histories must reach at least as far."""
    for some in (records[:-1], records[-1:]):
        _for_each(partial(Record.publish, is_patient=False), some)


def _reselect(trial: Trial, record: Record, twin: Record, context: Context) -> bool:
    """False if the twin's weights cannot be read after all."""
    evaluations, trained, origin = evaluations_of(twin), twin.result(), twin.provenance()
    if not (evaluations and trained and origin):
        return False
    record.begin(origin.model_copy(update={"started": time.time()}), resumes=False)
    outcome = replay(trial, context, evaluations, record.history_writer())
    _write_snapshots(outcome, record.folder)
    record.end(
        _result(outcome, trial).model_copy(update=trained.model_dump(include={*OF_TRAINING}))
    )
    return True


def _fitting(members: list[Member], device: str) -> list[list[Member]]:
    """A pack that would not fit in this worker's memory trains in parts, one after another.

    Raises a `CannotPackError` if its trials do not allow a pack.
    """
    size = len(members)
    is_pack = size > 1 and not members[0][0].variants
    if not is_pack or _checkpoint(*zip(*members, strict=True)).exists():
        return [members] if members else []
    parts = ceil(size / fitting_in_pack(rehearse([trial for trial, _ in members], device)))
    return [members[n * size // parts : (n + 1) * size // parts] for n in range(parts)]


def _checkpoint(trials: Sequence[Trial], records: Sequence[Record]) -> Path:
    """It lies with the last, which is the last to end."""
    shared = f"{digest([trial.key for trial in trials])}-" * (len(trials) > 1)
    return records[-1].folder / f"{shared}{CHECKPOINT}"


def _record(members: list[Member], due: Mapping[str, Record], context: Context) -> None:
    """All the members run, but only the records that are `due` are written."""
    trials, records = zip(*members, strict=True)
    resumes = _can_resume(trials, records, context.device)
    own = provenance(context.device, trials[0].card.fingerprint)
    began = {key: record.begin(own, resumes) for key, record in due.items()}
    # Other thread counts round differently, so a resumed trial keeps its own.
    torch.set_num_threads(next(iter(began.values())).threads)
    writers = [due[t.key].history_writer() if t.key in due else lambda *_: None for t in trials]
    with context.cost.measuring(context.device):
        outcomes = run_trials(trials, context, _checkpoint(trials, records), writers)
    # Each variant needs the whole run, whereas a pack's trials divide theirs.
    cost = replace(context.cost)
    pack_size = 1 if trials[0].variants else len(trials)
    cost.seconds /= pack_size
    for trial, record, outcome in zip(trials, records, outcomes, strict=True):
        if not (start := began.get(trial.key)):
            continue
        if isinstance(outcome, DivergedError):
            record.end_badly("diverged", str(outcome), summarize(outcome))
            continue
        if strategy := outcome.gradient_strategy:
            start.model_copy(update={"gradient_strategy": strategy}).write(
                record.folder / PROVENANCE
            )
        _write_snapshots(outcome, record.folder)
        costs = _whole_cost(trial, cost) | {"pack_size": pack_size}
        record.end(_result(outcome, trial).model_copy(update=costs))


def _can_resume(trials: Sequence[Trial], records: Sequence[Record], device: str) -> bool:
    if not can_resume(_checkpoint(trials, records), device):
        return False
    if any(record.damaged_file() for record in records):
        return False
    # One that has since begun again in another pack lacks the history up to their checkpoint.
    starts = {own and own.started for own in map(Record.provenance, records)}
    return len(starts) == 1


def _write_snapshots(outcome: Outcome, folder: Path) -> None:
    predictions = []
    for snapshot in outcome.snapshots:
        weights = {name: tensor.contiguous() for name, tensor in snapshot.weights.items()}
        with atomic_file(folder / WEIGHTS / f"step-{snapshot.step}.safetensors") as draft:
            save_file(weights, draft)
        predictions += [_predictions(outcome, snapshot, split) for split in snapshot.logits]
    with atomic_file(folder / PREDICTIONS) as draft:
        # A dictionary of the ids or the logits would cost both time and space.
        few = ["step", "split", "label", "group", "prediction"]
        table = pa.concat_tables(predictions, promote_options="default")
        pq.write_table(table, draft, compression="zstd", use_dictionary=few, write_statistics=few)


def _predictions(outcome: Outcome, snapshot: Snapshot, split: str) -> pa.Table:
    examples, logits = outcome.data.splits[split], snapshot.logits[split]
    optional = {}
    if outcome.seen is not outcome.data:
        optional[SEEN_GROUP] = outcome.seen.splits[split].groups
    if (evidence := snapshot.evidence.get(split)) is not None:
        optional[EVIDENCE] = pa.FixedSizeListArray.from_arrays(evidence.ravel(), evidence.shape[1])
    if examples.clusters is not None:  # A dataset's own codes may be the patients' numbers.
        optional[CLUSTER] = numbered(examples.clusters)
    if masks := examples.evaluation_groups:
        memberships = np.transpose([*masks.values()])
        optional[EVALUATION_GROUPS] = pa.array(memberships.tolist(), pa.list_(pa.bool_()))
    return pa.table(
        {
            "step": np.full(len(examples), snapshot.step),
            "split": pa.repeat(split, len(examples)),
            "id": _id_column((*examples.ids,)),
            "label": examples.labels,
            "group": examples.groups,
            "scored": outcome.scored[split],
            "prediction": examples.predictions(logits),
            "logits": pa.FixedSizeListArray.from_arrays(logits.ravel(), logits.shape[1]),
            **optional,
        }
    )


@lru_cache(maxsize=4)
def _id_column(ids: tuple[str, ...]) -> pa.Array:
    return pa.array(ids)


def _whole_cost(trial: Trial, own: Cost) -> dict[str, Any]:
    """As if no other trial shared its stages."""
    stages = all_stages_of(trial)
    of_runs = [stage.cost for stage in stages if not isinstance(stage, InputStage)]
    whole = Cost.total([own, *(stage.cost for stage in stages)])
    return {"seconds_without_inputs": Cost.total([own, *of_runs]).seconds, **asdict(whole)}


def _result(outcome: Outcome, trial: Trial) -> Result:
    return Result(
        status="finished",
        ended=time.time(),
        steps=outcome.steps,
        resumed_from_step=outcome.resumed_from_step,
        train_seconds=outcome.train_seconds,
        trainable_parameters=outcome.trainable_parameters,
        trainable_share=outcome.trainable_share,
        seen_group_sizes={}
        if outcome.seen is outcome.data
        else {**outcome.seen.card.group_sizes["train"]},
        events=outcome.events,
        measures=outcome.measures,
        warnings=outcome.warnings,
        metric_versions=metric_versions(trial.metrics),
        selections={
            rule.name: _selection(outcome.choices[rule.name], rule)
            for rule in (*trial.select, LastStep())
        },
    )


def _selection(choice: KeptStep, rule: Rule) -> Selection:
    # That just two evaluations tie is no news.
    is_undecided = (choice.ties or 0) > 1 and rule != LastStep()
    return Selection(
        step=choice.snapshot.step,
        score=choice.standing.score,
        metrics=choice.snapshot.metrics,
        parted_by=second_metric(rule.name, rule.needs_groups) if is_undecided else None,
    )
