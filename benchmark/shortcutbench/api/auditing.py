"""`bench audit` for any model that Python can call."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from shortcutbench.audit.request import AuditRequest
from shortcutbench.audit.run import FinishedAudit, run_audit
from shortcutbench.audit.table import SPLIT
from shortcutbench.data.column_rules import Bins, ColumnRules
from shortcutbench.data.tables.frames import NamedFrame
from shortcutbench.errors import InputError, suggest
from shortcutbench.export.exporting import listed
from shortcutbench.export.saved_model import Loading
from shortcutbench.markup import escape_markdown
from shortcutbench.preprocessing.columns.cells import cell_text
from shortcutbench.sweep.display import Display

ANSWER = "the answer"
"""The column that holds the model's answers, as messages call it."""


@dataclass(frozen=True, repr=False)
class Audit:
    """Made by `audit_model`. The fields of audit.json are its attributes, such as `verdict`."""

    _finished: FinishedAudit

    @property
    def summary(self) -> dict[str, Any]:
        """The content of audit.json."""
        return self._finished.summary

    @property
    def examples(self) -> pd.DataFrame:
        """The rows of examples.csv."""
        return pd.DataFrame(self._finished.examples)

    @property
    def weights(self) -> pd.DataFrame | None:
        """The rows of weights.csv. `row` is a position in the frame."""
        return pd.DataFrame(rows) if (rows := self._finished.remedies.weights) else None

    @property
    def thresholds(self) -> dict[str, Any] | None:
        return self._finished.remedies.thresholds

    def html(self) -> str:
        return self._finished.page

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self.summary:
            raise AttributeError(f"an audit has no {name!r}")
        return self.summary[name]

    def __repr__(self) -> str:
        return "\n".join([self.verdict, *self.notes])

    def _repr_markdown_(self) -> str:
        return "\n\n".join(map(escape_markdown, [self.verdict, *self.notes]))


def audit_model(
    predict: Callable[[Any], Any],
    frame: pd.DataFrame,
    *,
    label: str = "label",
    features: str | Sequence[str] = (),
    text: str | Sequence[str] = (),
    image: str | None = None,
    attributes: str | Sequence[str] = (),
    classes: Sequence[Any] | None = None,
    keep_together: str | None = None,
    split: str | None = None,
    bins: Mapping[str, Bins] | None = None,
    categorical: str | Sequence[str] = (),
    missing: str | Sequence[str] | None = None,
    encoder: str | None = None,
    device: str | None = None,
    out: str | Path | None = None,
) -> Audit:
    """Find where any classifier fails on a DataFrame of labelled examples.

    `predict` is called once, with a DataFrame of `features`, or a list of the texts, their pairs or
    the images' paths. It returns a class for each, or a row of probabilities in the order of
    `classes`. An object with a method `predict` serves too. The features are by default all
    columns that have no other role. Files are written only if `out` names a folder.
    """
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"frame is a {type(frame).__name__}. Give a pandas DataFrame.")
    features, text, attributes, categorical = map(listed, (features, text, attributes, categorical))
    if not (features or text or image):
        features = _usual_features(predict, frame, [label, keep_together, SPLIT, *attributes])
    inputs = [*features, *text, *filter(None, [image])]
    for name in (name for name in [*inputs, label] if name not in frame.columns):
        hint = suggest(str(name), [*map(str, frame.columns)])
        raise InputError(f"the frame has no column {name!r}. {hint}")
    request = AuditRequest(features=[*map(str, features)], text=[*map(str, text)], image=image)
    request.inputs()  # Before the model runs, which may take long.
    given = frame[inputs] if features else frame[inputs].squeeze(axis=1).to_numpy().tolist()
    answers, probabilities = _answers(predict, given, classes, frame[label])
    answered = pd.concat([frame.reset_index(drop=True), answers], axis=1)
    request = replace(
        request,
        table=NamedFrame(answered, "the frame"),
        prediction=ANSWER,
        probabilities=probabilities,
        name=_name_of(predict),
        label=str(label),
        attributes=[*map(str, attributes)],
        rules=ColumnRules(bins or {}, categorical, None if missing is None else listed(missing)),
        keep_together=keep_together,
        split=split,
        encoder=encoder,
        loading=Loading(device=device),
    )
    return Audit(run_audit(request, Path(out).expanduser() if out else None, Display()))


def _owner(predict: Any) -> Any:
    return getattr(predict, "__self__", predict)


def _name_of(predict: Any) -> str:
    name = getattr(owner := _owner(predict), "__name__", type(owner).__name__)
    return name if name.isidentifier() else "a function"


def _usual_features(predict: Any, frame: pd.DataFrame, others: Sequence[str | None]) -> list[str]:
    """A scikit-learn estimator knows those that it was fitted on."""
    known = getattr(_owner(predict), "feature_names_in_", None)
    return [name for name in frame.columns if name not in others] if known is None else [*known]


def _answers(
    predict: Any, inputs: Any, classes: Sequence[Any] | None, labels: pd.Series
) -> tuple[pd.DataFrame, list[str]]:
    """Their columns, and CLASS=COLUMN for each one that holds probabilities."""
    if not callable(call := getattr(predict, "predict", predict)):
        raise InputError(
            f"predict is a {type(predict).__name__}. Give a function, such as model.predict. "
            "No file is loaded here."
        )
    answers = np.asarray(returned := call(inputs))
    answers = answers[:, 0] if answers.ndim == 2 and answers.shape[1] == 1 else answers
    if answers.ndim not in (1, 2) or len(answers) != len(labels):
        raise InputError(
            f"predict returned the shape {answers.shape} for {len(labels):,} rows. Return a class "
            "for each row, or a row of probabilities."
        )
    if answers.dtype == bool and labels.dtype.kind in "iuf":
        answers = answers.astype(int)  # As in `scores > 0.5`.
    if answers.ndim == 1:
        return pd.DataFrame({ANSWER: answers}), []
    if classes is None:
        named = returned.columns if isinstance(returned, pd.DataFrame) else None
        classes = getattr(_owner(predict), "classes_", getattr(_owner(predict), "classes", named))
    if classes is None:
        classes = sorted(labels.dropna().unique())
    if len(classes) != answers.shape[1]:
        raise InputError(
            f"predict returned {answers.shape[1]} probabilities for each row, and there are "
            f"{len(classes)} classes. Name each column's class with `classes`."
        )
    columns = [f"the probability {at}" for at in range(len(classes))]
    names = [*map(cell_text, np.asarray(classes).tolist())]
    likeliest = {ANSWER: np.array(names, object)[answers.argmax(axis=1)]}
    given = [*map("=".join, zip(names, columns, strict=True))]
    return pd.DataFrame(answers, columns=columns).assign(**likeliest), given
