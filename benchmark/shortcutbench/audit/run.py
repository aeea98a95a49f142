"""An audit from start to end: read, predict, search and write."""

import logging
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from shortcutbench.audit.examples import Examples, Table
from shortcutbench.data.column_rules import ColumnRules
from shortcutbench.data.inputs import Modality
from shortcutbench.data.loading import known_data, true_data
from shortcutbench.errors import InputError
from shortcutbench.export.bundle import MANIFEST as BUNDLE_MANIFEST
from shortcutbench.export.bundle import Bundle
from shortcutbench.export.pick.trade_off import TradeOff
from shortcutbench.files import TEMPORARY, absolute, scratch_folder
from shortcutbench.records.folder import MANIFEST as SWEEP_MANIFEST
from shortcutbench.records.folder import TRIALS, SweepFolder
from shortcutbench.report.html.folder import check_free, replace_report
from shortcutbench.stage import OnProgress
from shortcutbench.sweep.display import Display

if TYPE_CHECKING:
    from shortcutbench.audit.fixes import FixData
    from shortcutbench.audit.models import AuditedModel

PAGE, EXAMPLES, SUMMARY = "index.html", "examples.csv", "audit.json"
HUBS = ("hf:", "timm:")

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Request:
    """The arguments of `bench audit`."""

    model: str
    table: Path | None = None
    out: Path = Path("audit")
    image: str | None = None
    text: Sequence[str] = ()
    embedding: str | None = None
    label: str | None = None
    attributes: Sequence[str] = ()
    rules: ColumnRules = field(default_factory=ColumnRules)
    split: str | None = None
    root: Path | None = None
    classes: Sequence[str] = ()
    size: int | None = None
    trial: str | None = None
    select: str | None = None
    variant: str | None = None
    backbone: str | None = None
    moved: Mapping[str, str] = field(default_factory=dict)
    plugins: Sequence[Path] = ()
    device: str | None = None
    batch_size: int = 32

    def inputs(self) -> tuple[Modality, list[str]] | None:
        """The type of input that the flags name, with its columns."""
        given: dict[Modality, list[str]] = {
            "images": [self.image] if self.image else [],
            "texts": [*self.text],
            "vectors": [self.embedding] if self.embedding else [],
        }
        named = [(modality, columns) for modality, columns in given.items() if columns]
        if named[1:] or self.text[2:]:
            raise InputError("give one of --image, --embedding and --text, or two of --text.")
        return named[0] if named else None


class Written(NamedTuple):
    verdict: str
    page: Path
    command: str
    """It runs the sweep of fixes."""


class Subject(NamedTuple):
    name: str
    model: "AuditedModel"
    examples: Examples
    source: "Table | FixData"


def run_audit(request: Request, display: Display) -> Written:
    check_free(request.out, [PAGE, EXAMPLES, SUMMARY], "audit")
    subject = open_subject(request)
    # Only now, so that a mistake is reported before torch and scikit-learn have loaded.
    from shortcutbench.audit.findings import Findings
    from shortcutbench.audit.fixes import SWEEP, FixData, fix_sweep
    from shortcutbench.audit.page import render_page

    check_free(request.out, [SWEEP], "audit")
    display.expect(3)
    with _step(display, f"predict {len(subject.examples.labels):,} examples") as on_progress:
        outputs = subject.model.outputs(subject.examples, request.batch_size, on_progress)
    with _step(display, "search for slices and gaps"):
        findings = Findings(subject.name, subject.examples, outputs)
    with _step(display, "write the page"):
        source = subject.source
        data = (
            FixData.of_table(source, findings, subject.model)
            if isinstance(source, Table)
            else source
        )
        name = re.sub(r"\W+", "_", f"{absolute(request.out).name}_fix", flags=re.ASCII)
        command = f"bench sweep {shlex.quote(str(request.out / SWEEP))}"
        texts = {
            PAGE: render_page(findings, command),
            EXAMPLES: findings.to_csv(),
            SUMMARY: findings.to_json(),
        }
        files = {file: text.encode("utf-8", "surrogateescape") for file, text in texts.items()}
        files[SWEEP] = fix_sweep(name.lstrip("_"), subject.model, data, request.plugins)
        replace_report(request.out, {**files, **data.files}, "audit")
    for note in findings.notes:
        logger.info("%s", note)
    return Written(findings.verdict, request.out / PAGE, command)


def open_subject(request: Request) -> Subject:
    folder = absolute(request.model)
    of_checkpoints = {"class": request.classes, "size": request.size}
    of_bundles = {"variant": request.variant, "backbone": request.backbone}
    of_trials = {"trial": request.trial, "select": request.select, "set": request.moved}
    if (folder / BUNDLE_MANIFEST).is_file():
        _refuse("a bundle", of_checkpoints | of_trials)
        return _open_bundle(request, folder, request.model)
    if (folder / SWEEP_MANIFEST).is_file():
        _refuse("a trial", of_checkpoints | of_bundles)
        return _open_trial(request, folder, request.trial)
    if folder.parent.name == TRIALS and (folder.parents[1] / SWEEP_MANIFEST).is_file():
        _refuse("a trial's own folder", of_checkpoints | of_bundles | {"trial": request.trial})
        return _open_trial(request, folder.parents[1], folder.name)
    if not (request.model.startswith(HUBS) or any(folder.glob("*config.json"))):
        raise InputError(
            f"found no model in {request.model}. Give hf:ID, timm:NAME, or the folder of a timm or "
            "transformers classifier, of a bundle or of a sweep."
        )
    _refuse("a checkpoint", of_bundles | of_trials | {"embedding": request.embedding})
    return _open_checkpoint(request)


def _open_checkpoint(request: Request) -> Subject:
    if not (inputs := request.inputs()):
        raise InputError("name the table's inputs, with --image COLUMN or --text COLUMN.")
    renamed = {}
    for entry in request.classes:
        name, _, output = entry.rpartition("=")
        if not (name and output):
            raise InputError(f"--class: found {entry!r}. Write CLASS=OUTPUT, as in cat=LABEL_0.")
        renamed[name] = output
    table = _read_table(request, *inputs, "label")

    from shortcutbench.audit.models import AuditedModel

    model = AuditedModel.of_checkpoint(request.model, table, renamed, request.size, request.device)
    return Subject(request.model, model, table.examples(model.spec, model.classes), table)


def _open_bundle(request: Request, folder: Path, name: str) -> Subject:
    bundle = Bundle.open(folder)
    config = bundle.variants[bundle.find(request.variant)[0]].config
    modality, usual = bundle.data.modality, bundle.inputs.columns
    named, columns = request.inputs() or (modality, usual)
    fits = (named, len(columns)) == (modality, len(usual))
    if not fits or (bundle.inputs.encoder and request.embedding):
        raise InputError(
            f"this model reads {modality}, by default from the column{'s' * (len(usual) > 1)} "
            f"{', '.join(usual):.200}. Change or remove --image, --text or --embedding."
        )
    request = replace(request, rules=request.rules.over(config.dataset_block))
    table = _read_table(request, modality, columns, str(config.dataset_block.get("label", "label")))
    examples = table.examples(bundle.inputs, bundle.data.classes)
    return Subject(name, _load_bundle(request, folder), examples, table)


def _open_trial(request: Request, folder: Path, key: str | None) -> Subject:
    """Through a bundle, which proves that the rebuilt model gives the recorded predictions."""
    if not request.table:
        columns = {"image": request.image, "text": request.text, "embedding": request.embedding}
        columns |= {name: value for name, value in vars(request.rules).items() if value}
        _refuse("a trial's own data", columns | {"label": request.label, "root": request.root})
    trade_off = TradeOff.find(
        [SweepFolder.open(folder)], trial=[key] if key else [], select=request.select
    )
    best = trade_off.best()
    logger.info("auditing %s", trade_off.describe(best))
    name = f"{best.sweep.manifest.name}: {best.name}, step {best.selection.step}"

    from shortcutbench.audit.fixes import FixData
    from shortcutbench.export.origin import Origin
    from shortcutbench.export.writing import write_export

    with scratch_folder(TEMPORARY) as scratch:
        bundle, variants = scratch / "bundle", {"default": best}
        write_export("bundle", variants, trade_off, bundle, False, request.moved, request.plugins)
        if request.table:
            return _open_bundle(request, bundle, name)
        origin = Origin.find(best.record.info, request.moved)
        dataset, data = origin.dataset, true_data(origin.dataset, origin.data)
        examples = Examples.of_split(data, dataset.name, request.split or "val", request.attributes)
        model = _load_bundle(request, bundle)
    return Subject(name, model, examples, FixData.of_trial(dataset, known_data(dataset, data)))


def _load_bundle(request: Request, folder: Path) -> "AuditedModel":
    from shortcutbench.audit.models import AuditedModel

    options = (request.variant, request.backbone, request.plugins, request.device)
    return AuditedModel.of_bundle(folder, *options)


def _read_table(request: Request, modality: Modality, columns: Sequence[str], label: str) -> Table:
    if not request.table:
        raise InputError(f"give a table of labelled examples after {request.model}.")
    if modality != "images":
        _refuse(modality, {"root": request.root})
    label = request.label or label
    return Table.read(
        request.table,
        modality,
        columns,
        label,
        request.attributes,
        request.split,
        request.root,
        request.rules,
    )


def _refuse(what: str, flags: Mapping[str, object]) -> None:
    for flag in (flag for flag, value in flags.items() if value):
        raise InputError(f"--{flag} does not apply to {what}. Remove it.")


class _Step(NamedTuple):
    key: str
    label: str


@contextmanager
def _step(display: Display, label: str) -> Iterator[OnProgress]:
    display.started(step := _Step(label, label))
    yield partial(display.advanced, step)
    display.ended(step, "finished", "")
