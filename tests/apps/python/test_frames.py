"""The column types and names that frames come with."""

import datetime
import unittest
import uuid
import warnings

import numpy as np
import pandas as pd

import shardgrad
from mixed_table import has
from programs import ProgramTest

LABELS = np.arange(400) % 2
QUICK = {"model": "lr", "epochs": 2}


def scores(values, frame=pd.DataFrame):
    table = frame({"x": values, "label": LABELS})
    return shardgrad.train(table, **QUICK).model.predict(frame({"x": values})).tolist()


class Frames(ProgramTest):
    def setUp(self):
        super().setUp()
        self.enterContext(warnings.catch_warnings(action="ignore", category=shardgrad.ShardgradWarning))

    def test_a_frame_scores_as_the_csv_that_pandas_writes(self):
        day = datetime.date(2024, 1, 5)
        for values in [np.array([0.1, 0.7] * 200, "f2"), pd.cut([5, 15] * 200, [0, 10, 20]),
                       pd.PeriodIndex(["2024-01", "2024-02"] * 200, freq="M"),
                       [uuid.UUID(int=1), uuid.UUID(int=2)] * 200,
                       [datetime.time(1, 2, 3, 250000), datetime.time(4, 5, 6, 500000)] * 200,
                       pd.Series([day, datetime.datetime(2024, 1, 5, 11, 30)] * 200, dtype=object)]:
            with self.subTest(repr(values[0])):
                frame, file = pd.DataFrame({"x": values, "label": LABELS}), self.folder / "table.csv"
                frame.to_csv(file, index=False)
                model = shardgrad.train(file, **QUICK).model
                self.assertEqual(model.evaluate(frame)["auc"], 1)
                np.testing.assert_array_equal(model.predict(frame), model.predict(file))

    def test_durations_are_seconds_and_sets_are_sorted(self):
        self.assertEqual(scores(pd.to_timedelta(LABELS * 1.5, unit="s")), scores(LABELS * 1.5))
        lists = [list("abcdefg"), list("efghijk")] * 200
        self.assertEqual(scores(list(map(set, lists))), scores(lists))

    def test_a_category_is_no_quantity(self):
        table = {"x": ["25.03", "25.04"] * 200, "label": LABELS}
        named = shardgrad.train(table, categorical="x", **QUICK).model.predict(table).tolist()
        self.assertEqual(scores(pd.Categorical(table["x"])), named)
        self.assertNotEqual(scores(table["x"]), named)

    def test_names_of_two_levels_and_names_that_differ_in_case(self):
        frame = pd.DataFrame({("x", "mean"): LABELS + 0.5, ("y", ""): LABELS})
        self.assertEqual(shardgrad.train(frame, label="y", **QUICK).model.evaluate(frame)["auc"], 1)
        frame = pd.DataFrame({"site_A": LABELS, "site_a": 1 - LABELS, "label": LABELS})
        model = shardgrad.train(frame, **QUICK).model
        np.testing.assert_array_equal(model.predict(frame[["site_a", "site_A"]]), model.predict(frame))
        self.assertRaisesRegex(shardgrad.InputError, "no column", model.predict, frame[["site_A"]])

    def test_ids_that_a_float_has_rounded_are_refused(self):
        ids = 1_700_000_000_000_000_000 + np.arange(400) % 10
        model = shardgrad.train({"x": ids, "label": LABELS}, **QUICK).model
        for call in [lambda: scores(ids.astype(float)), lambda: model.predict({"x": ids.astype(float)}),
                     lambda: model.predict({"x": [str(float(each)) for each in ids]}),
                     lambda: shardgrad.train({"x_id": np.float32(LABELS + 2**25), "label": LABELS}),
                     lambda: shardgrad.train_retrieval({"user": ids.astype(float), "item": LABELS})]:
            self.assertRaisesRegex(shardgrad.InputError, "too large to tell ids apart.*Int64", call)
        shardgrad.train({"x": ids.astype(float), "label": LABELS}, numeric="x", **QUICK)

    @unittest.skipUnless(has("polars"), "needs polars and pyarrow")
    def test_extension_types_are_never_their_storage(self):
        import polars
        ids = [uuid.UUID(int=row % 2) for row in range(400)]
        self.assertEqual(scores(ids, polars.DataFrame), scores(list(map(str, ids))))
        file = self.folder / "periods.parquet"
        pd.DataFrame({"x": pd.PeriodIndex(["2024-01", "2024-02"] * 200, freq="M"), "label": LABELS}).to_parquet(file)
        self.assert_refused("train_ctr", "--train", file, words=["'x'", "pandas.period"])


if __name__ == "__main__":
    unittest.main()
