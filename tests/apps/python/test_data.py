"""The same rows give the same model and the same scores, in whatever form they come."""

import datetime
import unittest
import uuid

import numpy as np
import pandas as pd

import shardgrad
from mixed_table import CSV_SETTINGS, has, make_table, pandas_frame, write_csv
from programs import ProgramTest, run, train

QUICK = {"epochs": 1, "hidden": [8], "dim": 4}


def forms_of(table):
    yield "dict", table
    yield "arrays", {name: np.array(values, dtype={"seen": "datetime64[ns]", "price": float}.get(name))
                     if name in ("user", "price", "seen", "vector", "clicked") else values
                     for name, values in table.items()}
    frame = pandas_frame(table)
    yield "pandas", frame.set_axis(np.random.default_rng(0).permutation(len(frame)))
    yield "pandas with floats for gaps", pd.DataFrame(table)
    if has("pyarrow", "polars", "duckdb"):
        import duckdb
        import polars
        import pyarrow
        arrow = pyarrow.table(table)
        yield "arrow", arrow
        yield "arrow in slices", pyarrow.concat_tables([arrow.slice(0, 7), arrow.slice(7, 1001), arrow.slice(1008)])
        yield "polars", polars.DataFrame(table)
        yield "polars with categories", polars.DataFrame(table).cast({"item": polars.Categorical})
        yield "duckdb", duckdb.from_arrow(arrow)


class Forms(ProgramTest):
    def test_every_form_gives_the_digest_and_scores_of_the_programs(self):
        table = make_table()
        path = write_csv(table, self.folder / "table.csv")
        summary = train("--train", path, "--epochs", 1, "--hidden", 8, "--dim", 4, "--multi", "tags=,", "--vector",
                        "vector", "--out", self.folder / "run", ranks=2)
        scores = np.array(run("predict_ctr", "--model", self.folder / "run", "--input", path).stdout.split(), "f4")
        self.assertGreater(scores.std(), 0.01)
        model = shardgrad.load(self.folder / "run")
        self.assertEqual(shardgrad.train(path, **QUICK, **CSV_SETTINGS).summary["model_digest"],
                         summary["model_digest"])
        for name, data in forms_of(table):
            with self.subTest(name):
                self.assertEqual(shardgrad.train(data, **QUICK).summary["model_digest"], summary["model_digest"])
                found = model.predict(data)
                self.assertEqual(found.dtype, np.float32)
                np.testing.assert_array_equal(found, scores)

    def assert_ids(self, values, expected):
        """The ids that a model has for these values."""
        data = {"id": list(expected) * 50, "label": ([0] * len(expected) + [1] * len(expected)) * 25}
        model = shardgrad.train(data, categorical="id", **QUICK).model
        self.assertEqual(model.embeddings("id", values)[0], expected)

    def test_large_and_unusual_ids_stay_whole(self):
        self.assert_ids({"id": np.array([2**64 - 1, 2**64 - 2], np.uint64)}, [str(2**64 - 1), str(2**64 - 2)])
        self.assert_ids({"id": [2**70, None, -2**63, b"\xff", uuid.UUID(int=5)]},
                        [str(2**70), str(-2**63), "\udcff", "00000000-0000-0000-0000-000000000005"])
        self.assert_ids(pd.DataFrame({"id": pd.array([2**62 + 1, None], "Int64")}), [str(2**62 + 1)])
        self.assert_ids(pd.DataFrame({"id": [7, "seven", 7.0, 2**70]}), ["7", "seven", str(2**70)])

    @unittest.skipUnless(has("pyarrow"), "needs pyarrow")
    def test_rarer_arrow_types(self):
        import decimal

        import pyarrow as pa
        moment = datetime.datetime(1969, 12, 31, 23, 59, 58, 500000)
        for values, kind, expected in [
                ([decimal.Decimal("-0.05")], pa.decimal32(5, 2), "-0.05"),
                ([decimal.Decimal(10**30)], pa.decimal128(38, 0), str(10**30)),
                ([moment], pa.timestamp("ms", "UTC"), "1969-12-31 23:59:58.5"),
                ([moment.date()], pa.date64(), "1969-12-31"), ([moment.time()], pa.time64("us"), "23:59:58.5"),
                ([uuid.UUID(int=255).bytes], pa.uuid(), "00000000-0000-0000-0000-0000000000ff"),
                ([b"abc"], pa.binary(3), "abc"), (["long enough for a buffer"], pa.string_view(), None),
                ([np.float16(1.5)], pa.float16(), "1.5"), ([-128], pa.int8(), "-128")]:
            with self.subTest(kind):
                self.assert_ids(pa.table({"id": pa.array([None, *values], kind)}), [expected or values[0]])

    def test_one_moment_is_one_id_however_it_is_written(self):
        times = ["2024-03-01 00:00:00", "2024-03-01 10:30:00.250"]
        model = shardgrad.train({"at": times * 200, "label": [0, 1] * 200}, **QUICK).model
        expected = model.predict({"at": times})
        self.assertNotEqual(*expected)
        for other in (["2024-03-01", "2024-03-01T10:30:00.250000Z"],
                      ["2024-02-29 22:00:00-02", "2024-03-01T16:00:00.25+05:30"],
                      pd.Series([pd.Timestamp(each, tz="UTC") for each in times]).dt.tz_convert("Asia/Tokyo")):
            np.testing.assert_array_equal(model.predict(pd.DataFrame({"at": other})), expected)

    def test_a_column_that_cannot_be_read_matters_only_if_it_is_used(self):
        table = make_table(300)
        digest = shardgrad.train(table, **QUICK).summary["model_digest"]
        for odd in ({"a": 1}, [[1], [2]], 1j):
            for data in (table | {"odd": [odd] * 300}, pd.DataFrame(table | {"odd": [odd] * 300})):
                with self.assertRaisesRegex(shardgrad.InputError, "column 'odd' holds .* cannot be read.*ignore"):
                    shardgrad.train(data, **QUICK)
                self.assertEqual(shardgrad.train(data, ignore="odd", **QUICK).summary["model_digest"], digest)

    def test_mistakes_are_named(self):
        for data, words in [({"a": [1, 2], "label": [1]}, "'label' has 1 rows, but column 'a' has 2"),
                            ({"a": [], "label": []}, "no rows"), ({}, "no rows"), ({"a": "text"}, "must be a list"),
                            (pd.DataFrame([[1, 2, 0]], columns=["a", "a", "label"]), "two columns"),
                            (np.zeros((3, 3)), "columns need names"), (None, "`train` is needed"),
                            ({"a": [1, 2, 3], "label": [0, 1, None]}, "row 3, column 'label'"),
                            (self.folder / "absent.csv", "no such file")]:
            with self.subTest(words), self.assertRaisesRegex(shardgrad.InputError, words):
                shardgrad.train(data, **QUICK)


if __name__ == "__main__":
    unittest.main()
