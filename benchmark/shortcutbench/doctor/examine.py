"""Run all the checks."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

from filelock import FileLock

from shortcutbench.addresses import address_of
from shortcutbench.doctor.finding import Diagnosis
from shortcutbench.doctor.on_device import Examination, bucket
from shortcutbench.errors import InputError, hide_secrets, summarize
from shortcutbench.files import data_folder, scratch_folder
from shortcutbench.models.backbones.pretrained import locate_backbone
from shortcutbench.sweep.backends.base import Backend
from shortcutbench.tracking.client import explain
from shortcutbench.tracking.probe import try_writing
from shortcutbench.tracking.runs import REPLACED

HERE = "This command"
STORE = "tracking store"


def examine(
    backend: Backend,
    out: Path,
    cache: Path,
    tracking_uri: str,
    experiment: str | None,
    models: Sequence[str],
    seconds: float,
) -> Iterator[tuple[str, list[Diagnosis]]]:
    """By place: this process first, and then each device."""
    from huggingface_hub.constants import HF_HUB_CACHE

    own = [_store(tracking_uri, experiment)]
    usual = {"datasets": data_folder(), "downloaded models": Path(HF_HUB_CACHE)}
    readable = {name: folder for name, folder in usual.items() if folder.exists()}
    for reference in models:
        try:
            readable[reference] = locate_backbone(reference, Path()).folder
        except InputError as error:
            cause, _, remedy = str(error).partition(". ")
            own.append(Diagnosis(reference, cause, remedy or "Check its name."))
    with ExitStack() as stack:
        locked, addresses = {}, {}
        for name, folder in (("records", out), ("BENCH_CACHE", cache)):
            if address := address_of(folder):
                addresses[name] = address
                own.append(bucket(name, address))
                continue
            try:
                lock = stack.enter_context(scratch_folder(folder)) / "lock"
                stack.enter_context(FileLock(lock))
                locked[name] = lock
            except OSError as error:
                own.append(Diagnosis(name, summarize(error), "Choose a folder that you can write."))
        yield HERE, own
        readable = {} if address_of(cache) else readable  # They go through the bucket.
        yield from backend.on_each_device(Examination(locked, addresses, readable, seconds)).items()


def _store(uri: str, experiment: str | None) -> Diagnosis:
    try:
        may_delete = try_writing(uri, experiment)
    except Exception as error:  # MLflow passes on its database's and its HTTP client's errors.
        remedy = "Start the server, or give another store with --tracking-uri."
        return Diagnosis(STORE, *explain(error, remedy))
    observed = f"{hide_secrets(uri)} took a run"
    if may_delete:
        return Diagnosis(STORE, observed)
    remedy = f"A trial that starts again will leave its old run, with the label `{REPLACED}`."
    return Diagnosis(STORE, f"{observed}, but you may not delete runs", remedy, is_fatal=False)
