"""Log an export as an MLflow model."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from tempfile import gettempdir
from typing import Any

from shortcutbench.errors import InputError
from shortcutbench.export.bundle import Bundle
from shortcutbench.export.formats import FORMATS
from shortcutbench.export.manifest import EXPORT_MANIFEST, ExportManifest
from shortcutbench.files import absolute, folder_at, scratch_folder
from shortcutbench.hashing import digest
from shortcutbench.records.folder import TRIALS
from shortcutbench.records.formats import Provenance
from shortcutbench.records.record import PROVENANCE
from shortcutbench.tracking.client import (
    configure_mlflow,
    explain,
    moved_artifacts,
    open_experiment,
)
from shortcutbench.tracking.owner import USER, FolderNote, user_name
from shortcutbench.tracking.runs import KEY, Run, trial_runs


def log_model(out: Path, uri: str, sweeps: Sequence[Path] = ()) -> str:
    """Log it, linked to the run of its trial in one of these folders. Returns the model's URI."""
    configure_mlflow()
    folder = absolute(out)
    if (folder / EXPORT_MANIFEST).is_file():
        manifest = ExportManifest.open(folder)
        format_, sweep, trial = manifest.format, manifest.name, manifest.trial
    else:
        bundle = Bundle.open(folder)
        format_, sweep, trial = "bundle", bundle.name, bundle.variants[0].trial
    try:
        return _log(folder, format_, sweep, trial, uri, [*map(folder_at, sweeps)])
    except InputError as error:
        raise InputError(f"the export is in {out}, but it was not logged: {error}") from error
    except Exception as error:  # Each kind of store has its own errors.
        cause, remedy = explain(error, "Check --tracking-uri, and export again with --replace.")
        # Without its cause, whose traceback may hold a password.
        raise InputError(
            f"the export is in {out}, but MLflow did not take it ({cause}). {remedy}"
        ) from None


def _place(uri: str, sweep: str, trial: str, sweeps: Sequence[Path]) -> tuple[Any, str, str | None]:
    """A client, the experiment for the model, and the trial's run if it has one."""
    folder = next((own for own in sweeps if (own / TRIALS / trial).is_dir()), None)
    note = FolderNote.read(folder) if folder else FolderNote()
    client, experiment = open_experiment(uri, name := note.experiment or sweep)
    started = folder and Provenance.read(folder / TRIALS / trial / PROVENANCE).started
    runs = (Run.of(found) for found in trial_runs(client, experiment, trial))
    run = next((run.id for run in runs if run.started == started), None)
    if moved_to := moved_artifacts(uri, client.get_experiment(experiment)):
        # In its own experiment, MLflow would put the model's files in the store's old place.
        client, experiment = open_experiment(uri, f"{name} (models {digest(str(moved_to)):.6})")
    return client, experiment, run


def _log(
    folder: Path, format_: str, sweep: str, trial: str, uri: str, sweeps: Sequence[Path]
) -> str:
    from mlflow.models import Model

    with scratch_folder(Path(gettempdir())) as scratch, warnings.catch_warnings():
        # An example would copy the user's data into the store, and the signature says as much.
        warnings.filterwarnings("ignore", ".*input example was not provided")
        # Saved first, so that a model that is refused leaves no entry in the store.
        saved, described = scratch / "model", Model()
        FORMATS[format_].save_for_mlflow(folder, path=str(saved), mlflow_model=described)
        client, experiment, run = _place(uri, sweep, trial, sweeps)
        # MLflow allows neither dots nor slashes in a model's name.
        name = "".join(letter if letter.isalnum() else "_" for letter in sweep)
        tags = {KEY: trial, "format": format_, USER: user_name()}
        model = client.create_logged_model(experiment, name, run, tags=tags)
        described.run_id, described.model_id = run, model.model_id
        described.save(saved / "MLmodel")
        client.log_model_artifacts(model.model_id, str(saved))
    client.finalize_logged_model(model.model_id, "READY")
    return model.model_uri
