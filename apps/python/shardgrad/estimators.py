"""Estimators for scikit-learn."""

from collections.abc import Mapping
from inspect import signature
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_array, check_random_state, column_or_1d
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from .data import Data, flat_name, is_pandas_frame
from .errors import InputError
from .job import TemporaryFolder
from .settings import ESTIMATING
from .training import train

# scikit-learn 1.6 renamed this argument.
_FINITE = "ensure_all_finite" if "ensure_all_finite" in signature(check_array).parameters else "force_all_finite"


def names_of(table: Data) -> list[str] | None:
    """None for a matrix."""
    if hasattr(table, "tocsr"):  # one kind of sparse matrix is also a dict
        return None
    names = table if isinstance(table, Mapping) else getattr(table, "column_names", getattr(table, "columns", None))
    return None if names is None else list(map(flat_name, names))


def count_rows(table: Data) -> int:
    if hasattr(table, "shape"):
        return table.shape[0]
    return len(next(iter(table.values()), ())) if isinstance(table, Mapping) else len(table)


def with_column(table: Data, name: str, values: NDArray[Any]) -> Data:
    if isinstance(table, Mapping):
        return {**table, name: values}
    if is_pandas_frame(table):
        return table.set_axis(list(map(flat_name, table.columns)), axis=1).assign(**{name: values})
    if hasattr(table, "with_columns"):
        return table.with_columns(**{name: values})
    return table.append_column(name, [values])


def unused_name(name: str, names: list[str]) -> str:
    while name in (each.strip().lower() for each in names):
        name += "_"
    return name


def as_libsvm(matrix: Any, path: Path, labels: NDArray[Any] | None = None, weights: NDArray[Any] | None = None) -> Path:
    """The library reads sparse rows only in this format."""
    matrix = sparse.csr_matrix(matrix, dtype=np.float64, copy=True)
    matrix.sum_duplicates()
    matrix.data[np.isnan(matrix.data)] = 0
    matrix.eliminate_zeros()
    heads = [0] * matrix.shape[0] if labels is None else labels.tolist()
    if weights is not None:
        heads = [f"{head}:{weight}" for head, weight in zip(heads, weights.tolist())]
    with path.open("w") as file:
        for head, begin, end in zip(heads, matrix.indptr, matrix.indptr[1:]):
            entries = map(" {}:{}".format, matrix.indices[begin:end].tolist(), matrix.data[begin:end].tolist())
            file.write(f"{head}{''.join(entries)}\n")
    return path


class _Estimator(BaseEstimator):
    _is_sparse = False
    random_state = n_jobs = None
    plugin_flags: Mapping[str, Any] | None = None

    def __init__(self, *, random_state: Any = None, n_jobs: int | None = None,
                 plugin_flags: Mapping[str, Any] | None = None, **settings: Any) -> None:
        """`random_state` and `n_jobs` stand for `seed` and `threads`, and `plugin_flags` are those of the model of
        `plugin`. Each other keyword is a setting of `shardgrad.train`, and None leaves it at its default."""
        ESTIMATING.check(settings)
        self.random_state, self.n_jobs, self.plugin_flags = random_state, n_jobs, plugin_flags
        for keyword in ESTIMATING.rows:
            setattr(self, keyword, settings.get(keyword))

    def _settings(self) -> dict[str, Any]:
        settings = {keyword: getattr(self, keyword) for keyword in ESTIMATING.rows}
        if settings["warm_start"] is True:
            raise InputError("`warm_start` takes the path of a model, such as one that `model_.save` has written")
        settings["warm_start"] = settings["warm_start"] or None  # scikit-learn's tools pass False
        if settings["seed"] is None and self.random_state is not None:
            is_number = isinstance(self.random_state, Integral)
            settings["seed"] = self.random_state if is_number else check_random_state(self.random_state).randint(2**31)
        settings["threads"] = settings["threads"] or self._threads()
        return {name: value for name, value in settings.items() if value is not None} | dict(self.plugin_flags or {})

    def _threads(self) -> int | None:
        return None if self.n_jobs in (None, -1) else effective_n_jobs(self.n_jobs)

    def _fit(self, X: Data, y: Any, sample_weight: Any, eval_set: Any, task: str) -> None:
        names = names_of(X)
        self.__dict__.pop("feature_names_in_", None)
        if names is None:
            X = self._as_matrix(X, least_rows=2)
            names = [f"x{number}" for number in range(X.shape[1])]
        else:
            self.feature_names_in_ = np.array(names, dtype=object)
        self._names, self.n_features_in_, self._is_sparse = names, len(names), sparse.issparse(X)
        labels, weights = self._targets(y, sample_weight)
        settings = self._settings()
        if self._is_sparse:
            settings |= {"format": "libsvm", "label_weights": weights is not None}
        else:
            settings["label"] = unused_name("label", names)
            settings["weight"] = None if weights is None else unused_name("weight", names)
        scratch = TemporaryFolder()

        def labelled(X: Data, labels: NDArray[Any], weights: NDArray[Any] | None, name: str) -> Data:
            table = self._table(X)
            rows = count_rows(table)
            if len(labels) != rows:
                raise InputError(f"X has {rows} rows, but there are {len(labels)} labels or weights")
            if self._is_sparse:
                return as_libsvm(table, scratch.path / name, labels, weights)
            table = with_column(table, settings["label"], labels)
            return table if weights is None else with_column(table, settings["weight"], weights)

        if eval_set:
            # As in XGBoost, the last pair decides when to stop.
            X_eval, y_eval = eval_set[-1] if isinstance(eval_set, list) or len(eval_set) == 1 else eval_set
            ones = None if weights is None else np.ones(len(y_eval))
            settings["eval"] = labelled(X_eval, *self._targets(y_eval, ones), "eval_set")
        run = train(labelled(X, labels, weights, "X"), task=task, progress=False, **settings)
        self.model_, self.summary_ = run.model, run.summary

    def _targets(self, y: Any, sample_weight: Any) -> tuple[NDArray[Any], NDArray[Any] | None]:
        labels = self._labels(y)
        if np.isscalar(sample_weight):
            sample_weight = np.full(len(labels), sample_weight)
        weights = None if sample_weight is None else column_or_1d(sample_weight).astype(np.float64)
        if weights is not None and len(weights) != len(labels):
            raise InputError(f"there are {len(labels)} labels, but {len(weights)} weights")
        return labels, weights

    def _as_matrix(self, X: Data, least_rows: int = 1) -> Any:
        # A list of rows may mix texts and numbers, which NumPy would all turn into texts.
        dtype = object if isinstance(X, (list, tuple)) else None
        return check_array(X, accept_sparse="csr", dtype=dtype, estimator=self, ensure_min_samples=least_rows,
                           **{_FINITE: False})

    def _table(self, X: Data) -> Data:
        """X as named columns, or as a matrix for a model of sparse rows."""
        if names_of(X) is not None and hasattr(self, "feature_names_in_"):
            return X
        X = self._as_matrix(X)
        if X.shape[1] != self.n_features_in_:
            raise InputError(f"X has {X.shape[1]} features, but {type(self).__name__} is expecting "
                             f"{self.n_features_in_} features as input")
        if self._is_sparse:
            return X
        return dict(zip(self._names, (X.toarray() if sparse.issparse(X) else X).T))

    def _scores(self, X: Data) -> NDArray[np.float64]:
        check_is_fitted(self, "model_")
        table, settings = self._table(X), {"threads": self._threads()}
        if self._is_sparse:
            scratch = TemporaryFolder()
            table = as_libsvm(table, scratch.path / "X")
        return self.model_.predict(table, **settings).astype(np.float64)

    def _labels(self, y: Any) -> NDArray[Any]:
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        return check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=None, input_name="y")

    def _more_tags(self) -> dict[str, Any]:
        """For scikit-learn before 1.6."""
        return {"allow_nan": True, "X_types": ["2darray", "string"]}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        return tags


ESTIMATING.document(_Estimator.__init__)
for _keyword in ESTIMATING.rows:
    setattr(_Estimator, _keyword, None)  # for pickles from before that setting


class ShardgradClassifier(ClassifierMixin, _Estimator):
    """Tells two or more classes apart. X is a frame, a dict of columns or a matrix, which may be sparse.

    After `fit`, `model_` is the `shardgrad.Model` and `summary_` the run's summary.
    """

    class_weight = None

    def __init__(self, *, random_state: Any = None, n_jobs: int | None = None, class_weight: Any = None,
                 plugin_flags: Mapping[str, Any] | None = None, **settings: Any) -> None:
        """`class_weight` is "balanced" or a weight for each class. The others are as for `ShardgradRegressor`."""
        super().__init__(random_state=random_state, n_jobs=n_jobs, plugin_flags=plugin_flags, **settings)
        self.class_weight = class_weight

    def fit(self, X: Data, y: Any, sample_weight: Any = None, eval_set: Any = None) -> "ShardgradClassifier":
        """`eval_set` is [(X, y)], which takes the place of held-out rows."""
        y = self._labels(y)
        check_classification_targets(y)
        self.classes_ = np.unique(y)
        if len(self.classes_) < 2:
            raise InputError("y holds only one class")
        self._by_class = compute_class_weight(self.class_weight, classes=self.classes_, y=y)
        self._fit(X, y, sample_weight, eval_set, "binary" if len(self.classes_) == 2 else "multiclass")
        return self

    def _targets(self, y: Any, sample_weight: Any) -> tuple[NDArray[Any], NDArray[Any] | None]:
        y, weights = super()._targets(y, sample_weight)
        if not np.isin(y, self.classes_).all():
            raise InputError(f"eval_set has classes other than those of y, {self.classes_.tolist()}")
        labels = np.searchsorted(self.classes_, y)
        if self.class_weight is not None:
            weights = self._by_class[labels] * (1 if weights is None else weights)
        return labels, weights

    def predict_proba(self, X: Data) -> NDArray[np.float64]:
        """A column for each of `classes_`."""
        scores = self._scores(X)
        return np.column_stack([1 - scores, scores]) if scores.ndim == 1 else scores / scores.sum(axis=1, keepdims=True)

    def predict(self, X: Data) -> NDArray[Any]:
        likelier = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likelier]


ESTIMATING.document(ShardgradClassifier.__init__)


class ShardgradRegressor(RegressorMixin, _Estimator):
    """Predicts a number by least squares. Otherwise as `ShardgradClassifier`."""

    def fit(self, X: Data, y: Any, sample_weight: Any = None, eval_set: Any = None) -> "ShardgradRegressor":
        self._fit(X, y, sample_weight, eval_set, "regression")
        return self

    def _targets(self, y: Any, sample_weight: Any) -> tuple[NDArray[Any], NDArray[Any] | None]:
        labels, weights = super()._targets(y, sample_weight)
        return labels.astype(np.float64), weights

    def predict(self, X: Data) -> NDArray[np.float64]:
        return self._scores(X)
