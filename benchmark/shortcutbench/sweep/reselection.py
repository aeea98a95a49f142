"""A trial that differs from a finished one only in its selection rules needs no training."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import chain

from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from shortcutbench.errors import InputError
from shortcutbench.records.folder import SweepFolder
from shortcutbench.records.record import EVALUATED, Record, refresh_records
from shortcutbench.train.replay import Evaluation

OF_TRAINING = (
    *("train_seconds", "seconds", "seconds_without_inputs", "peak_memory", "pack_size"),
    *("events", "measures", "warnings"),
)
"""The fields of a result that no selection changes, and that only the training run can give."""


def keep_weights(
    records: Mapping[str, Record], key: str, step: int, weights: dict[str, Tensor]
) -> None:
    """Not atomically, which would slow small trials down. A torn file only costs a training run."""
    if record := records.get(key):
        (path := record.evaluated_weights(step)).parent.mkdir(exist_ok=True)
        save_file({name: tensor.contiguous() for name, tensor in weights.items()}, path)


def find_twins(folder: SweepFolder, missing: Iterable[str]) -> dict[str, Record]:
    """By key, for those that have one: a finished record of the same training, with its weights."""
    wanted = {key: folder.manifest.trials[key].identity.training_key for key in missing}
    records = chain(folder.records(), folder.earlier_records()) if wanted else ()
    kept = (r for r in records if r.info.key not in wanted and r.has(EVALUATED))
    twins = {}
    for record in kept:
        with suppress(InputError):
            if record.status() == "finished":
                twins[record.info.identity.training_key] = record
    return {key: twins[training] for key, training in wanted.items() if training in twins}


def evaluations_of(twin: Record) -> list[Evaluation] | None:
    """None if any of its files is missing or damaged."""
    refresh_records([twin.folder])
    twin.file(EVALUATED)
    try:
        found = [
            (line["step"], load_file(twin.evaluated_weights(line["step"])), _training_means(line))
            for line in twin.history()
        ]
        result = twin.result()
    except (InputError, OSError, SafetensorError):
        return None
    return found if found and result and found[-1][0] == result.steps else None


def _training_means(line: Mapping[str, float]) -> dict[str, float]:
    return {k.removeprefix("train."): v for k, v in line.items() if k.startswith("train.")}
