"""Estimators for scikit-learn."""

from collections.abc import Mapping
from inspect import signature
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from .data import Data, is_pandas_frame
from .errors import InputError
from .settings import ESTIMATING
from .training import train

# scikit-learn 1.6 renamed this argument.
_FINITE = "ensure_all_finite" if "ensure_all_finite" in signature(check_array).parameters else "force_all_finite"


def names_of(table: Data) -> list[str] | None:
    """None for a matrix."""
    if hasattr(table, "tocsr"):  # one kind of sparse matrix is also a dict
        return None
    names = table if isinstance(table, Mapping) else getattr(table, "column_names", getattr(table, "columns", None))
    return None if names is None else [str(name) for name in names]


def with_column(table: Data, name: str, values: NDArray[Any]) -> Data:
    rows = len(next(iter(table.values()), ())) if isinstance(table, Mapping) else len(table)
    if len(values) != rows:
        raise InputError(f"X has {rows} rows, but there are {len(values)} labels or weights")
    if isinstance(table, Mapping):
        return {**table, name: values}
    if is_pandas_frame(table):
        return table.rename(columns=str).assign(**{name: values})
    if hasattr(table, "with_columns"):
        return table.with_columns(**{name: values})
    return table.append_column(name, [values])


def unused_name(name: str, names: list[str]) -> str:
    while name in (each.strip().lower() for each in names):
        name += "_"
    return name


class _Estimator(BaseEstimator):
    def __init__(self, **settings: Any) -> None:
        """Each keyword is a setting of `shardgrad.train`, and None leaves it at its default."""
        ESTIMATING.check(settings)
        for keyword in ESTIMATING.rows:
            setattr(self, keyword, settings.get(keyword))

    def _fit(self, X: Data, labels: NDArray[Any], sample_weight: Any, task: str) -> None:
        names = names_of(X)
        if names is None:
            X = self._as_matrix(X, least_rows=2)
            names = [f"x{number}" for number in range(X.shape[1])]
            X = dict(zip(names, X.T))
            self.__dict__.pop("feature_names_in_", None)
        else:
            self.feature_names_in_ = np.array(names, dtype=object)
        settings = {keyword: getattr(self, keyword) for keyword in ESTIMATING.rows}
        if settings["warm_start"] is True:
            raise InputError("`warm_start` takes the path of a model, such as one that `model_.save` has written")
        settings["warm_start"] = settings["warm_start"] or None  # scikit-learn's tools pass False
        settings["label"] = unused_name("label", names)
        table = with_column(X, settings["label"], labels)
        if sample_weight is not None:
            settings["weight"] = unused_name("weight", names)
            table = with_column(table, settings["weight"], column_or_1d(sample_weight).astype(np.float64))
        run = train(table, task=task, progress=False, **settings)
        self.model_, self.summary_ = run.model, run.summary
        self.n_features_in_ = len(names)
        self._names = names

    def _as_matrix(self, X: Data, least_rows: int = 1) -> NDArray[Any]:
        # A list of rows may mix texts and numbers, which NumPy would all turn into texts.
        dtype = object if isinstance(X, (list, tuple)) else None
        return check_array(X, dtype=dtype, estimator=self, ensure_min_samples=least_rows, **{_FINITE: False})

    def _scores(self, X: Data) -> NDArray[np.float64]:
        check_is_fitted(self)
        if names_of(X) is None or not hasattr(self, "feature_names_in_"):
            X = self._as_matrix(X)
            if X.shape[1] != self.n_features_in_:
                raise InputError(f"X has {X.shape[1]} features, but {type(self).__name__} is expecting "
                                 f"{self.n_features_in_} features as input")
            X = dict(zip(self._names, X.T))
        return self.model_.predict(X).astype(np.float64)

    def _labels(self, y: Any) -> NDArray[Any]:
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        return check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=None, input_name="y")

    def _more_tags(self) -> dict[str, Any]:
        """For scikit-learn before 1.6."""
        return {"allow_nan": True, "binary_only": isinstance(self, ClassifierMixin), "X_types": ["2darray", "string"]}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


ESTIMATING.document(_Estimator.__init__)


class ShardgradClassifier(ClassifierMixin, _Estimator):
    """Tells two classes apart. X is a frame, a dict of columns or a matrix, and may hold texts, lists and gaps.

    After `fit`, `model_` is the `shardgrad.Model` and `summary_` the run's summary.
    """

    def fit(self, X: Data, y: Any, sample_weight: Any = None) -> "ShardgradClassifier":
        y = self._labels(y)
        check_classification_targets(y)
        classes, labels = np.unique(y, return_inverse=True)
        if len(classes) != 2:
            raise InputError(f"Only binary classification is supported. y holds {len(classes)} class(es)")
        self._fit(X, labels, sample_weight, "binary")
        self.classes_ = classes
        return self

    def predict_proba(self, X: Data) -> NDArray[np.float64]:
        """A column for each of `classes_`."""
        scores = self._scores(X)
        return np.column_stack([1 - scores, scores])

    def predict(self, X: Data) -> NDArray[Any]:
        likelier = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likelier]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


class ShardgradRegressor(RegressorMixin, _Estimator):
    """Predicts a number by least squares. Otherwise as `ShardgradClassifier`."""

    def fit(self, X: Data, y: Any, sample_weight: Any = None) -> "ShardgradRegressor":
        self._fit(X, self._labels(y).astype(np.float64), sample_weight, "regression")
        return self

    def predict(self, X: Data) -> NDArray[np.float64]:
        return self._scores(X)
