"""The estimators, under scikit-learn's own checks and in its tools."""

import pickle
import unittest
import warnings

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils import estimator_checks

import shardgrad
from mixed_table import has, make_table, pandas_frame
from shardgrad import ShardgradClassifier, ShardgradRegressor

# docs/python.md gives the reasons.
EXPECTED_FAILURES = {"check_sample_weights_invariance", "check_sample_weight_equivalence_on_sparse_data",
                     "check_sample_weight_equivalence_on_dense_data"}


def checks_of(estimator):
    if hasattr(estimator_checks, "estimator_checks_generator"):
        return estimator_checks.estimator_checks_generator(estimator)
    return estimator_checks.check_estimator(estimator, generate_only=True)


class Estimators(unittest.TestCase):
    def setUp(self):
        self.enterContext(warnings.catch_warnings(action="ignore", category=shardgrad.ShardgradWarning))

    def test_scikit_learns_checks(self):
        for kind in (ShardgradClassifier, ShardgradRegressor):
            checks = list(checks_of(kind()))
            self.assertGreater(len(checks), 30)
            for estimator, check in checks:
                name = getattr(check, "func", check).__name__
                if name not in EXPECTED_FAILURES:
                    with self.subTest(f"{kind.__name__} {name}"):
                        check(estimator)

    def test_the_usual_arguments(self):
        draw = np.random.default_rng(0)
        X = pd.DataFrame({"site": draw.integers(30, size=3000).astype(str)})
        y = draw.random(3000) < np.where(X.site.astype(int) % 2, 0.3, 0.02)

        def fit(X=X, eval_set=None, **settings):
            return ShardgradClassifier(hidden=[8], **settings).fit(X, y, eval_set=eval_set)
        digests = [fit(epochs=1, **each).summary_["model_digest"]
                   for each in ({"random_state": 3, "n_jobs": 1}, {"seed": 3}, {"random_state": 4, "n_jobs": -1})]
        self.assertEqual([digests[0] == each for each in digests[1:]], [True, False])
        self.assertAlmostEqual(fit(class_weight="balanced").predict_proba(X)[:, 1].mean(), 0.42, delta=0.06)
        self.assertEqual(fit(eval_set=[(X[:77], y[:77])]).summary_["eval"]["examples"], 77)
        hot = OneHotEncoder().fit_transform(X)
        model = fit(hot, eval_set=(hot[:500], y[:500]), class_weight={False: 1, True: 2})
        self.assertGreater(model.summary_["eval"]["auc"], 0.7)
        np.testing.assert_array_equal(model.predict_proba(hot), model.predict_proba(hot.toarray()))

    def test_a_frame_with_texts_and_lists(self):
        table = make_table(3000)
        labels = np.where(table.pop("clicked"), "bought", "left")
        frame = pandas_frame(table).rename(columns={"day": "label"})
        search = GridSearchCV(ShardgradClassifier(hidden=[8]), {"steps": [1, 150]}, scoring="roc_auc", cv=2, n_jobs=2,
                              error_score="raise").fit(frame, labels)
        self.assertEqual(search.best_params_, {"steps": 150})
        self.assertGreater(search.best_score_, 0.7)
        best = pickle.loads(pickle.dumps(search.best_estimator_))
        self.assertEqual(list(best.classes_), ["bought", "left"])
        np.testing.assert_array_equal(best.predict_proba(frame[frame.columns[::-1]]), search.predict_proba(frame))

    def test_tables_of_every_kind_give_one_model(self):
        table = make_table(500)
        labels = table.pop("clicked")
        forms = [table, pd.DataFrame(table)]
        if has("polars", "pyarrow"):
            import polars
            import pyarrow
            forms += [polars.DataFrame(table), pyarrow.table(table)]
        weights = np.arange(500) % 3
        fitted = [ShardgradClassifier(epochs=1).fit(form, labels, weights) for form in forms]
        self.assertEqual(len({each.summary_["model_digest"] for each in fitted}), 1)
        self.assertNotEqual(clone(fitted[0]).fit(table, labels).summary_["model_digest"],
                            fitted[0].summary_["model_digest"])

    def test_a_pipeline_on_a_matrix(self):
        random = np.random.default_rng(0)
        X = random.normal(size=(2000, 3))
        y = 100 + 10 * X[:, 0] * np.sign(X[:, 1]) + random.normal(size=2000)
        pipeline = make_pipeline(StandardScaler(), ShardgradRegressor())
        self.assertGreater(cross_val_score(pipeline, X, y, cv=2).min(), 0.7)

    def test_a_misspelt_parameter_names_the_nearest(self):
        with self.assertRaisesRegex(TypeError, "Did you mean 'dropout'"):
            ShardgradRegressor(dropuot=0.1)


if __name__ == "__main__":
    unittest.main()
