"""What is audited: a model of any kind, with the examples that it was not trained on."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from shortcutbench.addresses import is_address
from shortcutbench.audit.examples import AuditedExamples
from shortcutbench.audit.request import AuditRequest, refuse
from shortcutbench.audit.table import EVERY_SPLIT, TRAINING_SPLITS, AuditedTable
from shortcutbench.data.inputs import Inputs
from shortcutbench.data.splits import Split
from shortcutbench.errors import InputError
from shortcutbench.evaluate.answers import answers_in
from shortcutbench.evaluate.group_columns import GroupColumns
from shortcutbench.export.answers import Answers
from shortcutbench.export.pick.trade_off import TradeOff
from shortcutbench.export.saved_model import SavedBundle, SavedExport, open_saved
from shortcutbench.files import folder_at
from shortcutbench.inputs.types.base import InputSpec
from shortcutbench.preprocessing.columns.names import Names
from shortcutbench.records.folder import MANIFEST, TRIALS, SweepFolder
from shortcutbench.stage import OnProgress

if TYPE_CHECKING:
    from shortcutbench.audit.original import OriginalModel
    from shortcutbench.export.rebuilt_trial import RebuiltTrial

HUBS = ("hf:", "timm:")
PICKLES = (".pkl", ".pickle", ".joblib", ".pt", ".pth", ".ckpt", ".bin")
TRAINED_ON = "the model was trained on them"
MAY_BE_TRAINED_ON = (
    "An ONNX export cannot recognise its training rows. If the table has any, it looks too good."
)

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Subject:
    name: str
    examples: AuditedExamples
    answer: Callable[[Inputs, OnProgress], Answers]
    """It takes the inputs of the audited rows."""
    source: "AuditedTable | RebuiltTrial"
    original: "OriginalModel | None" = None
    """None for a model that a sweep cannot train."""


@contextmanager
def open_subject(request: AuditRequest) -> Iterator[Subject]:
    loading = request.loading
    of_checkpoints = {"class": request.classes, "size": request.size}
    of_bundles = {"variant": loading.variant, "backbone": loading.backbone}
    of_trials = {"trial": request.trial, "select": request.select, "set": request.moved}
    if not request.model:
        refuse("a column of predictions", of_checkpoints | of_bundles | of_trials)
        yield _of_answers(request)
        return
    refuse("a model, which knows its own columns", {"feature": request.features})
    folder, trial = folder_at(request.model), request.trial
    if folder.parent.name == TRIALS and (folder.parents[1] / MANIFEST).is_file():
        refuse("a trial's own folder", {"trial": trial})
        folder, trial = folder.parents[1], folder.name
    if saved := open_saved(request.model, loading):
        is_bundle = isinstance(saved, SavedBundle)
        refuse("a bundle" if is_bundle else "an ONNX export", of_checkpoints | of_trials)
        refuse("an ONNX export", {} if is_bundle else of_bundles)
        yield _of_saved(request, saved, request.model)
    elif is_address(request.model) or (folder / MANIFEST).is_file():
        refuse("a trial", of_checkpoints | of_bundles)
        with _of_trial(request, folder, trial) as subject:
            yield subject
    else:
        _check_is_checkpoint(request.model, folder)
        refuse("a checkpoint", of_bundles | of_trials | {"embedding": request.embedding})
        yield _of_checkpoint(request, request.model)


def _check_is_checkpoint(name: str, folder: Path) -> None:
    if folder.suffix.lower() in PICKLES:
        raise InputError(
            f"{name} may be a pickle, and loading one can run any code. Load it yourself, and call "
            "shortcutbench.audit_model, or give a table of its answers with --prediction."
        )
    if not (name.startswith(HUBS) or any(folder.glob("*config.json"))):
        raise InputError(
            f"found no model in {name}. Give hf:ID, timm:NAME, or the folder of a timm or "
            "transformers classifier, of a bundle, of an ONNX export or of a sweep. For a table "
            "that holds a model's answers, add --prediction COLUMN."
        )


def _of_answers(request: AuditRequest) -> Subject:
    if not (inputs := request.inputs()):
        raise InputError("name the table's inputs, with --image, --text or --feature COLUMN.")
    table = AuditedTable.read(request, *inputs, {})
    labels = sorted({*table.rows[table.label].texts()})
    spec = InputSpec(columns=["any"], size=table.vectors.width if table.vectors else 1)
    examples = _untrained(request, table, table.examples(table.with_its_scale(spec), labels))
    # Training rows need no answer, and may have classes that no other row has.
    grouping = GroupColumns(table.label, [], False, replace(table.rules, bins={}))
    rows = table.rows.take(examples.audited)
    actual = Names(labels, examples.labels).take(examples.audited)
    own = answers_in(rows, actual, grouping, request.prediction, request.probabilities)
    classes = [*dict.fromkeys([*own.names, *labels])]
    codes = np.array([classes.index(name) for name in labels])[examples.labels]
    logs = own.log_probabilities
    answers = Answers(own.names, own.predictions, None if logs is None else np.exp(logs))
    name = f"the column {request.prediction}" if request.prediction else "the probabilities"
    examples = replace(examples, classes=classes, labels=codes)
    return Subject(request.name or name, examples, lambda *_: answers, table)


def _of_checkpoint(request: AuditRequest, name: str) -> Subject:
    if not (inputs := request.inputs()):
        raise InputError("name the table's inputs, with --image COLUMN or --text COLUMN.")
    renamed = {}
    for entry in request.classes:
        label, _, output = entry.rpartition("=")
        if not (label and output):
            raise InputError(f"--class: found {entry!r}. Write CLASS=OUTPUT, as in cat=LABEL_0.")
        renamed[label] = output
    table = AuditedTable.read(request, *inputs, {})

    from shortcutbench.audit.checkpoint import AuditedCheckpoint
    from shortcutbench.audit.original import OriginalModel

    loaded = AuditedCheckpoint.load(name, table, renamed, request.size, request.loading.device)
    examples = _untrained(request, table, table.examples(loaded.spec, loaded.classes))
    answer = partial(loaded.answer, batch_size=request.loading.batch_size)
    original = OriginalModel(loaded.model, loaded.spec, loaded.classes)
    return Subject(name, examples, answer, table, original)


def _of_saved(
    request: AuditRequest, saved: SavedExport, name: str, training: Split | None = None
) -> Subject:
    modality, usual = saved.modality, saved.spec.columns
    named, columns = request.inputs() or (modality, usual)
    fits = (named, len(columns)) == (modality, len(usual))
    if not fits or (saved.spec.encoder and request.embedding):
        raise InputError(
            f"this model reads {modality}, by default from the column{'s' * (len(usual) > 1)} "
            f"{', '.join(usual):.200}. Change or remove --image, --text or --embedding."
        )
    table = AuditedTable.read(request, modality, columns, saved.dataset)
    examples = table.examples(saved.spec, saved.classes)
    if not isinstance(saved, SavedBundle):
        if not (request.split or table.said_trained.any()):
            examples = replace(examples, notes=[*examples.notes, MAY_BE_TRAINED_ON])
        return Subject(name, _untrained(request, table, examples), saved.answer, table)

    from shortcutbench.audit.original import OriginalModel

    original = OriginalModel.of_bundle(saved)
    within = saved.training_split_in(table.path, len(table.rows), table.root)
    examples = _untrained(request, table, examples, within or training, bool(within))
    return Subject(name, examples, saved.answer, table, original)


@contextmanager
def _of_trial(request: AuditRequest, folder: Path, key: str | None) -> Iterator[Subject]:
    if not request.table:
        columns = {"image": request.image, "text": request.text, "embedding": request.embedding}
        columns |= {name: value for name, value in vars(request.rules).items() if value}
        others = {"label": request.label, "keep-together": request.keep_together}
        refuse("a trial's own data", columns | others | {"root": request.root})
    sweep = SweepFolder.open(folder)
    trade_off = TradeOff.find([sweep], trial=[key] if key else [], select=request.select)
    best = trade_off.best()
    logger.info("auditing %s", trade_off.describe(best))
    name = f"{best.sweep.manifest.name}: {best.name}, step {best.selection.step}"

    from shortcutbench.audit.original import OriginalModel
    from shortcutbench.export.rebuilt_trial import rebuilt_trial

    with rebuilt_trial(trade_off, request.moved, request.loading.plugins) as trial:
        saved = open_saved(trial.bundle, request.loading)
        assert saved
        if request.table:
            yield _of_saved(request, saved, name, trial.data.splits["train"])
            return
        trial.check_split(split := request.split or "val")
        examples = AuditedExamples.of_split(
            trial.data, trial.dataset.name, split, request.attributes
        )
        if split == "train":
            examples = replace(examples, notes=["The model was trained on these examples."])
        elif split == "val":  # Some methods train on a part of it.
            examples = examples.without(~trial.predictions(split).scored, TRAINED_ON)
        yield Subject(name, examples, saved.answer, trial, OriginalModel.of_bundle(saved))


def _untrained(
    request: AuditRequest,
    table: AuditedTable,
    examples: AuditedExamples,
    training: Split | None = None,
    is_among: bool = False,
) -> AuditedExamples:
    """A model's own training data knows better than a table's column `split`."""
    if (request.split or "").lower() in (EVERY_SPLIT, *TRAINING_SPLITS):
        return examples
    if training and (copies := examples.copies_of(training, is_among)) is not None:
        return examples.without(copies, TRAINED_ON)
    if table.said_trained.all():
        note = "Every row's split is train. If the model was trained on them, it looks too good."
        return replace(examples, notes=[note])
    return examples.without(table.said_trained, "their split is train")
