"""An audit from start to end: read, predict, search and write."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from shortcutbench.audit.examples import AuditedExamples
from shortcutbench.audit.request import AuditRequest, refuse
from shortcutbench.audit.subjects import Subject, open_subject
from shortcutbench.data.texts import Texts
from shortcutbench.data.vectors import Vectors
from shortcutbench.errors import InputError
from shortcutbench.export.answers import Answers
from shortcutbench.markup import csv_table
from shortcutbench.report.html.folder import check_free, replace_report
from shortcutbench.stage import OnProgress
from shortcutbench.sweep.display import Display

if TYPE_CHECKING:
    from shortcutbench.audit.remedies import Remedies
    from shortcutbench.audit.traits import Traits

PAGE, EXAMPLES, SUMMARY = "index.html", "examples.csv", "audit.json"


class FinishedAudit(NamedTuple):
    summary: dict[str, Any]
    examples: list[dict[str, Any]]
    page: str
    remedies: "Remedies"


def run_audit(request: AuditRequest, out: Path | None, display: Display) -> FinishedAudit:
    """Without `out`, nothing is written."""
    if out:
        check_free(out, [PAGE, EXAMPLES, SUMMARY], "audit")
    with open_subject(request) as subject:
        # Only now, so that a mistake is reported before torch and scikit-learn have loaded.
        from shortcutbench.audit.findings import Findings
        from shortcutbench.audit.listing import example_rows, summary_of
        from shortcutbench.audit.page import render_page
        from shortcutbench.audit.remedies import offer_remedies

        if out and subject.original:
            from shortcutbench.audit.fixes import SWEEP

            check_free(out, [SWEEP], "audit")
        display.expect(3)
        with _step(display, f"predict {len(subject.examples.audited):,} examples") as on_progress:
            answers = _answers(subject, on_progress)
    with _step(display, "search for slices and gaps") as on_progress:
        examples, traits = _with_traits(subject.examples, request, on_progress)
        findings = Findings(subject.name, examples, traits, answers)
    with _step(display, "write the page"):
        remedies = offer_remedies(subject, findings, request.loading.plugins, out or Path())
        page = render_page(findings, remedies)
        audit = FinishedAudit(summary_of(findings), example_rows(findings), page, remedies)
        if out:
            texts = {
                PAGE: page,
                EXAMPLES: csv_table(audit.examples, keep_controls=True) + "\n",
                SUMMARY: json.dumps(audit.summary, indent=1) + "\n",
            }
            files = {file: text.encode("utf-8", "surrogateescape") for file, text in texts.items()}
            replace_report(out, {**files, **remedies.files}, "audit")
    return audit


def _answers(subject: Subject, on_progress: OnProgress) -> Answers:
    examples = subject.examples
    inputs = examples.inputs if examples.trained is None else examples.inputs.take(examples.audited)
    answers = subject.answer(inputs, on_progress)
    if not (collapse := examples.collapse) or answers.probabilities is None:
        return answers
    logs = np.log(answers.probabilities + np.finfo(float).tiny)
    return Answers(collapse.classes, collapse.predictions(logs), np.exp(collapse.logits(logs)))


def _with_traits(
    examples: AuditedExamples, request: AuditRequest, on_progress: OnProgress
) -> tuple[AuditedExamples, "Traits"]:
    """The examples get a note if their pictures could not be encoded."""
    from shortcutbench.audit.traits import Traits

    if isinstance(inputs := examples.inputs, Texts | Vectors):
        refuse(inputs.modality, {"encoder": request.encoder})
        is_text = isinstance(inputs, Texts)
        return examples, (Traits.of_texts if is_text else Traits.of_vectors)(cast(Any, inputs))

    from shortcutbench.audit import pictures

    images = cast(pictures.Pictures, inputs)
    try:
        encoder = pictures.load_encoder(request.encoder or pictures.default_encoder(images))
    except InputError as error:
        if request.encoder:
            raise
        note = (
            f"{pictures.ENCODER} could not be loaded ({str(error).partition('. ')[0]}), so "
            "pictures were compared only by their colours. Give a copy with --encoder FOLDER."
        )
        encoder, examples = None, replace(examples, notes=[*examples.notes, note])
    options = request.loading.device, request.loading.batch_size, on_progress
    return examples, pictures.traits_of(images, encoder, *options)


class _Step(NamedTuple):
    key: str
    label: str


@contextmanager
def _step(display: Display, label: str) -> Iterator[OnProgress]:
    display.started(step := _Step(label, label))
    yield partial(display.advanced, step)
    display.ended(step, "finished", "")
