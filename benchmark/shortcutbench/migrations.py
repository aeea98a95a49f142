"""What earlier formats lack, filled in as a stored file is read. The file itself stays as it is.

A field that only needs a default has that in its class, and is not listed here.
"""

from pathlib import Path
from typing import Any

Values = dict[str, Any]

PARTS_TIES = 3
"""The first format whose trials part tied steps by a second score."""


def trial_info(values: Values) -> Values:
    """Format 1 named stages only in the key, and had no source of groups to train on val."""
    filled = {"stages": values.get("stages") or [*values["identity"]["stages"]]}
    if values.get("trains_on_validation_groups") is None:
        filled["trains_on_validation_groups"] = values["trains_on_validation"]
    return values | filled


def manifest(values: Values) -> Values:
    return values | {"trials": {key: trial_info(info) for key, info in values["trials"].items()}}


def bundle(values: Values) -> Values:
    """The models of format 1 were sized by all the attributes, a test split's too."""
    data = values["data"]
    return values | {"data": {"training_attributes": data["attributes"]} | data}


def loop_state(values: Values) -> Values:
    """From a checkpoint."""
    trainer = {"decay_scale": 1.0} | values["trainer"]
    return {"added": {}, "mean_weights": {}} | values | {"trainer": trainer}


def evaluator_state(values: Values) -> Values:
    """From a checkpoint that did not count the steps that tied."""
    return {"ties": dict.fromkeys(values["rules"])} | values


def pack_state(values: Values, shapes: dict[str, Any]) -> Values:
    """Format 2 held a pack's heads as the rows of one matrix. `shapes` are those of its stacks."""
    if "tensors" not in values:
        return values

    def stacks(rows: Any) -> list[Any]:
        parts = rows.split([shape[1:].numel() for shape in shapes.values()], dim=1)
        return [
            part.reshape(s).contiguous() for part, s in zip(parts, shapes.values(), strict=True)
        ]

    rows, sums, *moments = values["tensors"]
    names = ("exp_avg", "exp_avg_sq") if moments[1:] else ("momentum_buffer",)
    optimizer = {
        n: dict(zip(names, own, strict=True)) | {"step": rows.new_tensor(values["step"])}
        for n, own in enumerate(zip(*map(stacks, moments), strict=True))
    }
    model = dict(zip(shapes, stacks(rows), strict=True))
    return values | {
        "model": model,
        "sums": sums,
        "optimizer": optimizer,
        "shared": {},
        "trainer": {},
    }


def shared_examples(record: Path, fingerprint: str) -> Path:
    """A compact record of format 1 is RESULTS/NAME/trials/KEY, and keeps its labels elsewhere."""
    return record.resolve().parents[2] / "_examples" / f"{fingerprint}.parquet"
