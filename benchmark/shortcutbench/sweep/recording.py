"""Run a trial and write its record."""

import time
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from safetensors.torch import save_file

from shortcutbench.cost import Cost
from shortcutbench.data.loading import default_columns
from shortcutbench.data.splits import DataCard
from shortcutbench.errors import DivergedError, summarize
from shortcutbench.evaluate.metrics import metric_versions
from shortcutbench.evaluate.splits import score_split
from shortcutbench.files import atomic_file, without_draft_locks
from shortcutbench.hashing import digest
from shortcutbench.inputs.stage import InputStage
from shortcutbench.models.backbones.pretrained import PretrainedSource
from shortcutbench.plugins.files import PluginFile
from shortcutbench.results.compact import CompactRecord
from shortcutbench.results.formats import FORMAT, MetricDeclaration, Result, Selection, TrialInfo
from shortcutbench.results.naming.flat import flatten
from shortcutbench.results.predictions import (
    EVALUATION_GROUPS,
    EVIDENCE,
    SEEN_GROUP,
    read_predictions,
)
from shortcutbench.results.provenance import provenance
from shortcutbench.results.record import CHECKPOINT, PREDICTIONS, PROVENANCE, WEIGHTS, Record
from shortcutbench.stage import Context
from shortcutbench.train.checkpoint import can_resume
from shortcutbench.train.evaluator import Outcome, Snapshot
from shortcutbench.train.run import run_trials
from shortcutbench.train.stages import all_stages_of, data_of, stages_of
from shortcutbench.train.trial import Trial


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
    return TrialInfo(
        key=trial.key,
        config=trial.values(),
        identity=trial.identity(),
        locations=locations,
        classes=list(trial.card.classes),
        groups=list(true.group_sizes["train"]),
        inferred_groups=list(trial.card.group_sizes["train"]) if trial.inference else [],
        validation_groups=trial.validation_groups,
        known_shares={split: known.known_share(split) for split in known.unknown},
        trains_on_validation_groups=trial.trains_on_validation_groups,
        splits=list(trial.card.group_sizes),
        trains_on_groups=trial.trains_on_groups,
        trains_on_validation=trial.trains_on_validation,
        selects_on_groups={rule.name: trial.selects_on_groups(rule) for rule in trial.select},
        columns=list(default_columns(trial.dataset)),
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

    def __call__(self, context: Context) -> None:
        with ExitStack() as claims:
            # In one order, or two commands could each wait for the other.
            for record in sorted(self.records, key=lambda record: record.info.key):
                claims.enter_context(record.claimed())
                claims.enter_context(without_draft_locks(record.folder))
            # Another command may have settled some meanwhile.
            pairs = zip(self.trials, self.records, strict=True)
            if left := [(trial, record) for trial, record in pairs if not record.is_settled()]:
                _record([trial for trial, _ in left], [record for _, record in left], context)


def _record(trials: Sequence[Trial], records: Sequence[Record], context: Context) -> None:
    # It lies with the last, which is the last to end.
    shared = f"{digest([trial.key for trial in trials])}-" * (len(trials) > 1)
    checkpoint = records[-1].folder / f"{shared}{CHECKPOINT}"
    resumes = can_resume(checkpoint, context.device) and not any(r.damaged_file() for r in records)
    own = provenance(context.device, trials[0].card.fingerprint)
    began = [record.begin(own, resumes) for record in records]
    # Other thread counts round differently, so a resumed trial keeps its own.
    torch.set_num_threads(began[0].threads)
    with context.cost.measuring(context.device):
        outcomes = run_trials(trials, context, checkpoint, [r.history_writer() for r in records])
    # Each variant needs the whole run, whereas a pack's trials divide theirs.
    cost = replace(context.cost)
    cost.seconds /= 1 if trials[0].variants else len(trials)
    for trial, record, outcome, start in zip(trials, records, outcomes, began, strict=True):
        if isinstance(outcome, DivergedError):
            record.end_badly("diverged", str(outcome), summarize(outcome))
            continue
        if strategy := outcome.gradient_strategy:
            start.model_copy(update={"gradient_strategy": strategy}).write(
                record.folder / PROVENANCE
            )
        _write_snapshots(outcome, record.folder)
        record.end(_result(outcome, trial).model_copy(update=_whole_cost(trial, cost)))


def refresh_metrics(trial: Trial, record: Record, columns: Collection[str]) -> None:
    """Compute, from a finished trial's logits, the metrics that were added or edited since it ran.

    A built-in metric that is newer than the record is added only if `columns` asks for it.
    """
    if (
        not (result := record.result())
        or not result.selections
        or isinstance(record, CompactRecord)
    ):
        return
    recorded = {name.split(".")[1] for name in result.selections["last"].metrics}
    outdated = [
        metric
        for metric in trial.metrics
        if metric.version != result.metric_versions.get(metric.name, 1)
        or (metric.name not in recorded and metric.name in columns)
    ]
    if not outdated or (trial.inference and not all(s.done for s in stages_of(trial))):
        return
    data, seen = data_of(trial)
    for selection, split in product(result.selections.values(), data.splits.keys() - {"train"}):
        stored = read_predictions(record, selection.step, split)
        assert stored.logits is not None
        grouped = seen if split == "val" else data
        metrics = score_split(grouped, split, stored.logits, stored.scored, outdated)
        selection.metrics |= {f"{split}.{name}": value for name, value in metrics.items()}
    result.metric_versions |= {metric.name: metric.version for metric in outdated}
    result.format, result.rescored = FORMAT, time.time()
    record.end(result)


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
        table = pa.concat_tables(predictions)
        pq.write_table(table, draft, compression="zstd", use_dictionary=few, write_statistics=few)


def _predictions(outcome: Outcome, snapshot: Snapshot, split: str) -> pa.Table:
    examples, logits = outcome.data.splits[split], snapshot.logits[split]
    optional = {}
    if outcome.seen is not outcome.data:
        optional[SEEN_GROUP] = outcome.seen.splits[split].groups
    if (evidence := snapshot.evidence.get(split)) is not None:
        optional[EVIDENCE] = pa.FixedSizeListArray.from_arrays(evidence.ravel(), evidence.shape[1])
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
    """As if no other trial shared its stages. A figure that lacks a part is left out."""
    stages = all_stages_of(trial)
    of_runs = [stage.cost for stage in stages if not isinstance(stage, InputStage)]
    of_all = [stage.cost for stage in stages]
    found: dict[str, Any] = {}
    if all(of_runs):
        found["seconds_without_inputs"] = Cost.total([own, *filter(None, of_runs)]).seconds
    if all(of_all):
        found |= asdict(Cost.total([own, *filter(None, of_all)]))
    return found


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
            rule: Selection(step=c.snapshot.step, score=c.score, metrics=c.snapshot.metrics)
            for rule, c in outcome.choices.items()
        },
    )
