"""A sweep file that tries the cheapest fixes for what an audit found, and the table it reads."""

import io
import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic_core import to_jsonable_python

from shortcutbench.audit.examples import attributes_of
from shortcutbench.audit.findings import Findings
from shortcutbench.audit.groups import FixGroups, draw_split
from shortcutbench.audit.original import OriginalModel
from shortcutbench.audit.table import SPLIT, AuditedTable
from shortcutbench.data.images import ImageFiles
from shortcutbench.data.loading import known_data
from shortcutbench.data.vectors import Vectors
from shortcutbench.export.rebuilt_trial import RebuiltTrial
from shortcutbench.fit.portfolio import Known, portfolio, sweep_text
from shortcutbench.preprocessing.columns.encoder import CategoricalColumn

SWEEP = "fix.yaml"
TABLE = "fix.jsonl"
VECTORS = "fix.npy"
ANSWERS = "original.jsonl"
HEADER = "Written by `bench audit`. Another audit replaces this file, so edit a copy."
NOT_RECOMMENDED = "No fix is recommended."
VERDICT = "A row replaces `original`, the audited model, only if it is clearly better."


@dataclass(frozen=True)
class FixData:
    """What the fixes train on."""

    dataset: Mapping[str, Any]
    known: Known
    remark: str
    classes: Collection[str]
    answers: Mapping[str, str]
    """The audited model's, by the id of the example."""
    files: Mapping[str, bytes] = field(default_factory=dict)

    @classmethod
    def of_trial(cls, trial: RebuiltTrial, findings: Findings) -> Self:
        dataset, data = trial.dataset, known_data(trial.dataset, trial.data)
        paths = {key: value for key, value in dataset if value and dataset.holds_path(key, value)}
        # The values of a plugin may hold facts about its files, which are no settings.
        values = {k: v for k, v in dataset.values().items() if k in type(dataset).model_fields}
        block = {"name": dataset.name, **values, **to_jsonable_python(paths)}
        known = np.concatenate([data.splits[name].groups >= 0 for name in ("train", "val")])
        how: tuple[Known, str] = "none", "No attribute is known, so groups are inferred."
        if attributes_of(data) and known.any():
            how = "all" if known.all() else "some", "The groups are the dataset's own."
        elif findings.conclusion != "shortcut" and known.all():
            how = "all", "The groups are the classes."
        answers: dict[str, str] = {}
        for name in (name for name in ("val", "test") if name in data.splits):
            split = data.splits[name]
            if not split.collapse and answers.keys().isdisjoint(split.ids):
                codes = trial.predictions(name).predictions
                answers |= zip(split.ids, (data.classes[code] for code in codes), strict=True)
        return cls(block, *how, data.classes, answers)

    @classmethod
    def of_table(cls, table: AuditedTable, findings: Findings, original: OriginalModel) -> Self:
        """A copy of the rows, with their groups and a split."""
        examples, places = findings.examples, draw_split(findings)
        block, columns, files = _inputs(table, findings)
        if table.modality == "images" and original.spec.framing != original.model.framing:
            block["framing"] = original.spec.framing.values()

        def added(name: str, values: list[str]) -> str:
            columns[name := _free_name(name, columns)] = values
            return name

        block["label"] = added(table.label, [examples.classes[code] for code in examples.labels])
        positive = original.config and original.config.dataset_block.get("positive")
        if positive and str(positive) in columns[block["label"]]:
            block["positive"] = positive
        block["split"] = added(SPLIT, places.tolist())
        groups = FixGroups.choose(findings, findings.rows[places[findings.rows] == "train"])
        if groups.columns:
            names = block["attribute"] = [added(*own) for own in groups.columns.items()]
            # Their numbers are codes or ranges already.
            block["categorical"] = [*block.get("categorical", ()), *names]
        if table.keep_together and table.clusters is not None:
            codes = [*map(str, table.clusters)]
            block["keep_together"] = added(table.keep_together, codes)
        rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
        files[TABLE] = "".join(json.dumps(row) + "\n" for row in rows).encode()
        known: Known = "all" if groups.are_all_known else "some"
        classes = {*columns[block["label"]]}
        ids = (f"row-{row + 1}" for row in findings.rows.tolist())
        answers = dict(zip(ids, findings.answers.names(), strict=True))
        block = {"name": "table", "path": TABLE, **block}
        return cls(block, known, groups.remark, classes, answers, files)


def fix_sweep(
    name: str, findings: Findings, original: OriginalModel, data: FixData, plugins: Sequence[Path]
) -> dict[str, bytes]:
    """The files of a sweep of the portfolio's methods, on the model's frozen backbone."""
    own, config = original.settings(data.classes), original.config
    frozen = own | {"tuning": "head"}
    if original.model.backbone.seeded and original.model.modality == "vectors":
        frozen["backbone"] = "identity"  # Random weights would only blur the vectors.
    tried = portfolio(data.known, on_columns=bool(original.spec.encoder))
    runs = [{"method": "pretrained"}] * bool(original.model.head) + tried["runs"]
    if config and config.tuning != "head" and original.recipe:
        # A head alone could not make up for what the original's backbone has learnt.
        runs.append({"method": "balanced", "model": own, "train": original.recipe})
    # That row lacks the outputs for which the table has no class, so it can be another model.
    is_a_row = not config and len(data.classes) == len(original.classes)
    sweep = {
        "name": name,
        **({"plugins": [str(path.absolute()) for path in plugins]} if plugins else {}),
        "dataset": data.dataset,
        "model": frozen,
        "original": "pretrained" if is_a_row else {"predictions": ANSWERS},
        **tried,
        "runs": runs,
    }
    advice = [] if findings.conclusion == "shortcut" else [NOT_RECOMMENDED]
    texts = {SWEEP: sweep_text(sweep, " ".join([HEADER, *advice, data.remark, VERDICT]))}
    if not is_a_row:
        rows = ({"id": id_, "prediction": answer} for id_, answer in data.answers.items())
        texts[ANSWERS] = "".join(json.dumps(row) + "\n" for row in rows)
    return {file: text.encode() for file, text in texts.items()} | {**data.files}


def _inputs(
    table: AuditedTable, findings: Findings
) -> tuple[dict[str, Any], dict[str, list[str]], dict[str, bytes]]:
    """The dataset's settings, the table's columns and any further file that hold the inputs."""
    inputs, names = findings.examples.inputs, [*table.columns]
    if isinstance(inputs, ImageFiles):
        return {"image": names[0]}, {names[0]: [str(p.absolute()) for p in inputs.paths]}, {}
    if isinstance(inputs, Vectors) and not inputs.encoder:
        np.save(file := io.BytesIO(), inputs.values)
        return {"embedding": VECTORS}, {}, {VECTORS: file.getvalue()}
    columns = {name: table.rows[name].texts() for name in names}
    if isinstance(inputs, Vectors) and inputs.encoder:
        codes = []
        for name, own in zip(names, inputs.encoder.columns, strict=True):
            if isinstance(own, CategoricalColumn):
                codes.append(name)
            else:  # The copy has lost whatever told how to read 1.877 or 01/02/2024.
                columns[name] = own.written(
                    own.read(replace(table.rows[name], missing=inputs.encoder.missing))
                )
        settings = {"categorical": codes or None, "missing": inputs.encoder.missing}
        given = {key: [*value] for key, value in settings.items() if value is not None}
        return {"features": names} | given, columns, {}
    return {"text": names}, columns, {}


def _free_name(name: str, taken: Collection[str]) -> str:
    while name.lower() in map(str.lower, taken):
        name += "_group"
    return name
