"""A sweep file that tries the cheapest fixes for what an audit found, and the table it reads."""

import io
import json
import sys
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from textwrap import wrap
from typing import Any, Self

import numpy as np
from pydantic_core import to_jsonable_python
from ruamel.yaml import YAML

from shortcutbench.audit.examples import SPLIT, Table, attributes_of
from shortcutbench.audit.findings import Findings
from shortcutbench.audit.models import AuditedModel
from shortcutbench.data.dataset import Dataset
from shortcutbench.data.images import ImageFiles
from shortcutbench.data.splits import Data
from shortcutbench.data.vectors import Vectors
from shortcutbench.preprocessing.columns.encoder import CategoricalColumn
from shortcutbench.train.recipe import Recipe

SWEEP = "fix.yaml"
TABLE = "fix.jsonl"
VECTORS = "fix.npy"
FIXES = ("erm", "balanced", "group_dro")
HEAD_RECIPE = {"steps": 500, "batch_size": 64, "optimizer": "adam", "lr": {"choice": [1e-3, 1e-2]}}
HEADER = (
    "Written by `bench audit`. Another audit replaces this file, so edit a copy. {groups} "
    "{baseline} `balanced` draws each group equally often, and `group_dro` favours the worst."
)
FROM_CHECKPOINT = (
    "`pretrained` is the model as it is today. The other rows retrain only its head, and `erm` "
    "does so without groups, which shows what new examples alone would bring."
)
FROM_BACKBONE = (
    "A sweep cannot start from a bundle's or a trial's weights, so `erm` on the same backbone "
    "stands in for the audited model."
)


@dataclass(frozen=True)
class FixData:
    """What the fixes train on."""

    settings: Mapping[str, Any]
    """The sweep's keys `dataset` and `groups`."""
    remark: str
    classes: Collection[str]
    max_groups: int
    files: Mapping[str, bytes] = field(default_factory=dict)

    @classmethod
    def of_trial(cls, dataset: Dataset, data: Data) -> Self:
        paths = {key: value for key, value in dataset if value and dataset.holds_path(key, value)}
        # The values of a plugin may hold facts about its files, which are no settings.
        values = {k: v for k, v in dataset.values().items() if k in type(dataset).model_fields}
        block = {"name": dataset.name, **values, **to_jsonable_python(paths)}
        known = np.concatenate([data.splits[name].groups >= 0 for name in ("train", "val")])
        if not (attributes_of(data) and known.any()):
            remark, classes = "No attribute is known, so XRM infers the groups.", data.classes
            return cls({"dataset": block, "groups": "xrm"}, remark, classes, 2 * len(classes))
        settings = {"dataset": block} | ({} if known.all() else {"groups": "predicted"})
        return cls(settings, "The groups are the dataset's own.", data.classes, len(data.groups))

    @classmethod
    def of_table(cls, table: Table, findings: Findings, model: AuditedModel) -> Self:
        """A copy of the audited rows, to which the slices or the binned attributes are added."""
        examples = findings.examples
        block, columns, files = _inputs(table, findings)
        if table.modality == "images" and model.spec.framing != model.model.framing:
            block["framing"] = model.spec.framing.values()
        columns[table.label] = [examples.classes[label] for label in examples.labels]
        if SPLIT not in map(str.lower, [*columns, *table.attributes]):
            splits = table.rows[SPLIT].texts() if SPLIT in table.rows else []
            if len({*splits}) > 1:
                columns[SPLIT] = splits
                block |= {} if "train" in map(str.lower, splits) else {"split": "none"}
        attributes, remark = _attributes(findings)
        names = []
        for name, values in attributes.items():
            names.append(_free_name(name, columns))
            columns[names[-1]] = values
        block = {"name": "table", "path": TABLE, **block, "label": table.label}
        settings: dict[str, Any] = {"dataset": block | ({"attribute": names} if names else {})}
        if any("" in values for values in attributes.values()):
            settings["groups"] = "predicted"
            remark += " Where it is unknown, it is predicted from the examples that have it."
        rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
        files[TABLE] = "".join(json.dumps(row) + "\n" for row in rows).encode()
        combinations = {row for row in zip(*attributes.values(), strict=True) if all(row)}
        classes = findings.classes.keys()
        return cls(settings, remark, classes, len(classes) * max(len(combinations), 1), files)


def fix_sweep(name: str, model: AuditedModel, data: FixData, plugins: Sequence[Path]) -> bytes:
    # A model that took no steps has no recipe to repeat.
    has_recipe = bool(model.recipe.keys() & {"steps", "epochs"})
    recipe: dict[str, Any] = {
        key: value
        for key, value in (model.recipe if has_recipe else HEAD_RECIPE).items()
        # Without its optimiser's name, a recipe would give way to the tuning's.
        if key in ("batch_size", "optimizer")
        or (key != "sampler" and value != Recipe.model_fields[key].default)
    }
    # `group_dro` puts every group in every batch.
    recipe["batch_size"] = max(recipe["batch_size"], data.max_groups)
    keeps_head = bool(model.model.head)
    settings = dict(data.settings)
    if settings.get("groups") == "predicted" and model.model.backbone.seeded:
        # Random weights give no features to predict an attribute from.
        settings["groups"] = {"name": "predicted", "first_stage_budget": 1}
    sweep = {
        "name": name,
        **({"plugins": [str(path.absolute()) for path in plugins]} if plugins else {}),
        **settings,
        "model": model.settings(data.classes) | ({} if has_recipe else {"tuning": "head"}),
        "train": recipe,
        **({} if has_recipe else {"search": {"draws": 2}}),
        "select": "worst_group_acc",
        "seeds": [0, 1, 2],
        "method": {"grid": ["pretrained"] * keeps_head + [*FIXES]},
    }
    baseline = FROM_BACKBONE if has_recipe or not keeps_head else FROM_CHECKPOINT
    header = wrap(HEADER.format(groups=data.remark, baseline=baseline), 98)
    file = io.BytesIO()
    file.write("".join(f"# {line}\n" for line in header).encode())
    yaml = YAML(typ="safe", pure=True)
    # Escaped, since a sweep file's reader takes an unusual space or dash for a slip of the editor.
    yaml.allow_unicode, yaml.width = False, sys.maxsize
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.dump(sweep, file)
    return file.getvalue()


def _inputs(
    table: Table, findings: Findings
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
        return {"features": names} | ({"categorical": codes} if codes else {}), columns, {}
    return {"text": names}, columns, {}


def _attributes(findings: Findings) -> tuple[dict[str, list[str]], str]:
    """The columns that divide each class into groups, and a sentence on them."""
    if gap := findings.widest_gap:
        columns = {name: findings.examples.attributes[name].names() for name in gap.values}
        return columns, "Each class is divided into groups by what made the clearest gap."
    if not findings.slices:
        return {}, "The audit found no slice and no gap, so the groups are the classes."
    slices = np.full(len(findings.wrong), "rest", dtype=object)
    for own in findings.slices:
        slices[own.with_fringe] = f"slice_{own.number}"
    return {"slice": slices.tolist()}, "The groups are the slices with their fringes, and the rest."


def _free_name(name: str, taken: Collection[str]) -> str:
    while name.lower() in map(str.lower, taken):
        name += "_group"
    return name
