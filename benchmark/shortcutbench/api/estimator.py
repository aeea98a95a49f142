"""The solved head and the inferred contexts, behind scikit-learn's interface."""

import warnings
from numbers import Real
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike, NDArray
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state, check_X_y
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data
from torch import Tensor

from shortcutbench.data.data_table import DataTable
from shortcutbench.data.vectors import Vectors
from shortcutbench.linear.attributes import fill_attributes
from shortcutbench.linear.contexts.inference import infer_contexts
from shortcutbench.linear.heads import FOLDS, fit_head, group_shares
from shortcutbench.linear.moments import Moments
from shortcutbench.preprocessing.columns.column import Column, Places
from shortcutbench.preprocessing.columns.encoder import ColumnEncoder

MIXED_UNITS = 20
"""Columns count as being in different units if their deviations differ by more than this factor."""
MAX_TABLE_WIDTH = 64
"""Wider features are taken for an embedding, of which a few entries may be nearly constant."""


class RobustClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """The method `logistic`: a linear classifier in which every group weighs alike.

    The groups are each class with each attribute. Without attributes, `context` infers them, unless
    `groups` is "classes". `balance`, `penalty` and `margin` are those of `logistic`: a balance of 0
    is ERM. By default, columns are standardised only if their scales differ widely.

    After `fit`, `groups_` has each training row's group, as an index into `group_names_`. `coef_`
    and `intercept_` act on the columns of X, or on their encoding if `encoder_` is not None.
    """

    def __init__(
        self,
        *,
        groups: Literal["auto", "classes"] = "auto",
        balance: float = 1.0,
        penalty: float | None = None,
        margin: float | None = None,
        standardize: bool | Literal["auto"] = "auto",
        random_state: Any = 0,
    ) -> None:
        self.groups = groups
        self.balance = balance
        self.penalty = penalty
        self.margin = margin
        self.standardize = standardize
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        attributes: ArrayLike | None = None,
        keep_together: ArrayLike | None = None,
    ) -> Self:
        """`attributes` has one or more columns, in which missing values are predicted.

        Rows with the same value in `keep_together`, such as a patient's, stay in one fold.
        """
        self._check_parameters()
        check_consistent_length(X, y, attributes, keep_together)
        self.encoder_ = _encoder_for(X)
        X, y = self._numbers(X, y=y, reset=True)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError(f"y has one class, {self.classes_[0]}. Give examples of another.")
        features, labels = torch.tensor(X), torch.tensor(codes)
        moments = self._scaling(features)
        features = features.sub_(moments.mean).div_(moments.scale).float()
        seed = check_random_state(self.random_state).randint(2**31 - 1)
        clusters = None if keep_together is None else _clusters(keep_together)

        names, found = self._attributes(features, labels, attributes, clusters, seed)
        groups = labels * len(names) + found
        self.groups_ = groups.numpy()
        self.group_names_ = [f"{label}_{name}" for label in self.classes_ for name in names]
        if attributes is not None:
            self._warn_of_small_groups()
        shares, classes = group_shares(groups, self.balance), len(self.classes_)
        rng, given = np.random.default_rng(seed), (self.penalty, self.margin)
        head = fit_head(features, labels, classes, groups, shares, rng, clusters, *given)
        parameters = moments.on_raw_features(head.parameters.double()).numpy()
        parameters = np.diff(parameters, axis=0) if classes == 2 else parameters
        self.coef_, self.intercept_ = parameters[:, :-1], parameters[:, -1]
        self.penalty_, self.margin_ = head.penalty, head.margin
        return self

    def decision_function(self, X: Any) -> NDArray[np.float64]:
        check_is_fitted(self, "coef_")
        scores = self._numbers(X, reset=False) @ self.coef_.T + self.intercept_
        return scores[:, 0] if len(self.classes_) == 2 else scores

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """For data in which the groups are as common as `balance` makes them, then levelled."""
        scores = self.decision_function(X)
        return softmax(np.outer(scores, [0, 1]) if scores.ndim == 1 else scores, axis=1)

    def predict(self, X: Any) -> NDArray[Any]:
        answers = self.predict_proba(X).argmax(1)
        return self.classes_[answers]

    def _check_parameters(self) -> None:
        balance, penalty, margin = self.balance, self.penalty, self.margin
        for name, is_valid, wanted in (
            ("groups", self.groups in ("auto", "classes"), "'auto' or 'classes'"),
            ("balance", isinstance(balance, Real) and 0 <= balance <= 2, "a number from 0 to 2"),
            (
                "penalty",
                penalty is None or (isinstance(penalty, Real) and 0 < penalty < np.inf),
                "a positive number or None",
            ),
            (
                "margin",
                margin is None or (isinstance(margin, Real) and 0 <= margin < np.inf),
                "a number from 0, or None",
            ),
            ("standardize", self.standardize in ("auto", True, False), "'auto', True or False"),
        ):
            if not is_valid:
                raise ValueError(f"{name} is {getattr(self, name)!r}. Give {wanted}.")

    def _numbers(self, X: Any, **options: Any) -> Any:
        """What `validate_data` returns for X, or for its encoding."""
        kinds = [np.float64, np.float32]
        if self.encoder_ is None:
            return validate_data(self, X, dtype=kinds, **options)
        validate_data(self, X, skip_check_array=True, **options)
        encoded = self.encoder_.encode(_columns(pd.DataFrame(X), self.encoder_.names))
        return check_X_y(encoded, options["y"]) if "y" in options else encoded

    def _scaling(self, features: Tensor) -> Moments:
        mean, variance = Moments.of(features)
        deviations = variance[variance > 1e-12].sqrt()
        standardizes = self.standardize
        if standardizes == "auto":
            # An encoder has standardised the numbers, and rare categories must not be magnified.
            is_raw = self.encoder_ is None and len(deviations) > 0
            lowest = 0.1 if len(deviations) > MAX_TABLE_WIDTH else 0.0
            standardizes = is_raw and bool(
                deviations.max() > MIXED_UNITS * deviations.quantile(lowest, interpolation="lower")
            )
        return Moments(mean.double(), (variance if standardizes else variance.new_ones(1)).double())

    def _attributes(
        self,
        features: Tensor,
        labels: Tensor,
        attributes: ArrayLike | None,
        clusters: Tensor | None,
        seed: int,
    ) -> tuple[list[str], Tensor]:
        """Their names, and each row's index into those."""
        self.fallback_ = ""
        if self.groups == "classes":
            return ["all"], torch.zeros_like(labels)
        if attributes is None:
            found = infer_contexts(features, labels, np.random.default_rng([seed, 1]), clusters)
            self.fallback_ = found.fallback
            return ["all"] if found.fallback else ["easy", "hard"], found.hard.long()
        names, codes = _crossed(attributes)
        if len(names) > len(labels) / 2:
            raise ValueError(
                f"the attributes take {len(names):,} values in {len(labels):,} rows, so their "
                "groups are too small. Cut numbers into ranges, as with pandas.qcut."
            )
        if (codes >= 0).all():
            return names, codes
        if len(names) < 2:
            raise ValueError(
                "the missing attributes cannot be predicted from fewer than two known values. "
                "Label more rows, or leave the attributes out."
            )
        return names, fill_attributes(features, labels, codes, Moments.of(features))

    def _warn_of_small_groups(self) -> None:
        sizes = np.bincount(self.groups_, minlength=len(self.group_names_))
        pairs = zip(self.group_names_, sizes, strict=True)
        if small := [f"{name} has {size}" for name, size in pairs if size < FOLDS]:
            warnings.warn(
                f"a group needs {FOLDS} training rows to be learnt, but {', '.join(small):.200}. "
                "Add rows, or merge rare attribute values.",
                stacklevel=3,
            )


def _encoder_for(X: Any) -> ColumnEncoder | None:
    """A DataFrame with more than plain numbers is read as the dataset `table` reads its columns."""
    if not isinstance(X, pd.DataFrame) or X.empty:
        return None
    if all(map(pd.api.types.is_numeric_dtype, X.dtypes)) and not X.isna().any(axis=None):
        return None
    if not X.columns.is_unique:
        raise ValueError(f"X has two columns {X.columns[X.columns.duplicated()][0]!r}. Rename one.")
    names = [*map(str, X.columns)]
    columns = _columns(X, names)
    table = DataTable(dict(zip(names, columns, strict=True)), columns[0].places, np.arange(len(X)))
    categorical = [*map(str, X.select_dtypes("category").columns)]
    return Vectors.from_columns(table, names, range(len(X)), categorical).encoder


def _columns(frame: pd.DataFrame, names: list[str]) -> list[Column]:
    places = Places.of_inputs(len(frame))
    pairs = zip(names, frame.items(), strict=True)
    return [Column.of(name, cells, places) for name, (_, cells) in pairs]


def _crossed(attributes: ArrayLike) -> tuple[list[str], Tensor]:
    """The combinations of values, and each row's index into them, or -1 if it lacks a value."""
    frame = pd.DataFrame(attributes).reset_index(drop=True)
    known = frame.dropna().astype(str)
    codes, values = pd.MultiIndex.from_frame(known).factorize(sort=True)
    found = pd.Series(codes, known.index).reindex(frame.index, fill_value=-1)
    return [*map("_".join, values)], torch.tensor(found.to_numpy(np.int64))


def _clusters(keep_together: ArrayLike) -> Tensor:
    """A row without a value stands alone."""
    codes, _ = pd.factorize(pd.Series(keep_together))
    return torch.tensor(np.where(codes < 0, len(codes) + np.arange(len(codes)), codes))
