"""A chosen model's threshold, and its scores at that, from the logits that its trial recorded."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from scipy.special import expit

from shortcutbench.errors import InputError, suggest
from shortcutbench.evaluate.bootstrap import intervals_of
from shortcutbench.evaluate.metrics import Metrics, compute_metrics, registered_metrics
from shortcutbench.evaluate.operating_point import OperatingPoint, at_cut
from shortcutbench.evaluate.predictions import Groups, Predictions
from shortcutbench.evaluate.selection import metric_of, split_of
from shortcutbench.evaluate.standard_metrics import GroupAccuracy, RecallAtRate
from shortcutbench.export.pick.candidates import Candidate
from shortcutbench.export.threshold import Threshold
from shortcutbench.records.predictions import read_predictions
from shortcutbench.records.warnings import ONE_CLASS

FEW_ERRORS = 5
"""A rate that rests on fewer errors than this can be twice as high in use."""
MAJORITY = 2 / 3


class Deployed(NamedTuple):
    """A model as it will answer."""

    threshold: Threshold | None
    metrics: Metrics
    warnings: list[str]


@dataclass(frozen=True)
class Thresholding:
    point: OperatingPoint | None
    positive: str | None = None
    split: str = "val"
    """The validation split on which the model was chosen, and so is its cut."""

    @classmethod
    def of(cls, threshold: str | float | None, positive: str | None, ranked_by: str) -> Self:
        """A model that was chosen for its recall at some rate is by default set to that rate."""
        point = None
        if threshold not in (None, "none"):
            point = OperatingPoint.parse(str(threshold))
        elif threshold is None and isinstance(
            metric := registered_metrics().get(metric_of(ranked_by)), RecallAtRate
        ):
            point = OperatingPoint("fpr", metric.false_positive_rate)
        if positive is not None and not point:
            raise InputError("--positive names the class of a threshold. Add --threshold.")
        return cls(point, positive, split_of(ranked_by))

    def apply(self, model: Candidate, warnings: list[str]) -> Deployed:
        """`warnings` are about the model as it was trained."""
        if not self.point:
            return Deployed(None, model.selection.metrics, warnings)
        if model.mixed:
            raise InputError(
                "a head that --mix has remixed takes no threshold. Remove one of them."
            )
        classes = model.record.info.classes
        splits = _read(model, positive := self._code_among(classes))
        if self.split not in splits:
            raise InputError(f"{self.split} has classes of its own. Add --threshold none.")
        cut = self.point.cut(splits[self.split])
        metrics: Metrics = {}
        rates: dict[str, tuple[float, float, float]] = {}
        for split, own in splits.items():
            moved = at_cut(own, cut)
            metrics |= {f"{split}.{name}": value for name, value in compute_metrics(moved).items()}
            rates |= {f"{split}.{name}": ends for name, ends in _rates(moved).items()}
        threshold = Threshold(
            positive=classes[positive],
            probability=expit(cut),
            offset=-cut,
            chosen=str(self.point),
            rates=rates,
        )
        kept = [warning for warning in warnings if warning != ONE_CLASS]
        own_warnings = self._warnings(at_cut(splits[self.split], cut), classes)
        return Deployed(threshold, metrics, kept + own_warnings)

    def _code_among(self, classes: list[str]) -> int:
        if len(classes) != 2:
            raise InputError(
                f"--threshold parts two classes, and this model has {len(classes)}. Remove it."
            )
        if self.positive is None:
            return 1
        if (name := str(self.positive)) not in classes:
            raise InputError(f"--positive: {name!r} is no class. {suggest(name, classes)}")
        return classes.index(name)

    def _warnings(self, validation: Predictions, classes: list[str]) -> list[str]:
        assert self.point
        warnings, name = [], classes[validation.positive]
        is_positive = validation.labels == validation.positive
        of_rate = {"fpr": ~is_positive, "recall": is_positive}.get(self.point.aim)
        if of_rate is not None and self.positive is None and is_positive.mean() > MAJORITY:
            warnings.append(
                f"The threshold takes {name} for the positive class, though it is the commoner "
                f"one. To detect {classes[0]}, name it with --positive."
            )
        if of_rate is not None and (errors := (~validation.correct[of_rate]).sum()) < FEW_ERRORS:
            warnings.append(
                f"The threshold's rate rests on {errors} wrong of {of_rate.sum():,} validation "
                "examples, so it may be far off in use."
            )
        if len({*validation.predicted.tolist()}) == 1:
            warnings.append("At the threshold, every validation example gets the same class.")
        return warnings


NO_THRESHOLD = Thresholding(None)


def _read(model: Candidate, positive: int) -> dict[str, Predictions]:
    """Without the examples that it trained on, and the splits that have classes of their own."""
    info, found = model.record.info, {}
    for split in (split for split in info.splits if split != "train"):
        stored = read_predictions(model.record, model.selection.step, split)
        own = stored.for_metrics(info, model.result).take(stored.scored)
        if own.log_probabilities is not None:
            found[split] = replace(own, positive=positive)
    return found


def _rates(predictions: Predictions) -> dict[str, tuple[float, float, float]]:
    """Each is undefined, and left out, if the split lacks its class."""
    is_positive = predictions.labels == predictions.positive
    classes = Groups.of_masks({"recall": is_positive, "fpr": ~is_positive}, len(is_positive))
    found = intervals_of(replace(predictions, groups=classes), [GroupAccuracy()])
    rates = {}
    if own := found.get("group_acc.recall"):
        rates["recall"] = own.value, own.low, own.high
    if own := found.get("group_acc.fpr"):
        rates["fpr"] = 1 - own.value, 1 - own.high, 1 - own.low
    return rates
