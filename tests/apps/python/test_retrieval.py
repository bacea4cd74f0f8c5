"""Recommending from Python, beside the programs."""

import importlib.util
import unittest

import numpy as np
import pandas as pd

import shardgrad
from programs import run
from taste_log import LogTest, fit, recommend

SETTINGS = {"dim": 16, "negatives": 64, "batch_size": 128, "block_size": 24, "model": "two_tower", "time": "time",
            "user_features": "club", "item_features": ["genre", "tags"], "multi": {"tags": "|"}, "epochs": 3}


class Retrieval(LogTest):
    def test_a_frame_gives_what_the_programs_do(self):
        frame = pd.DataFrame(self.rows)
        frame["time"] = pd.to_datetime(frame["time"], unit="h")
        expected = fit(*self.flags("two_tower"), "--time", "time", "--epochs", 3, "--eval", self.test,
                       "--out", self.out)
        done = shardgrad.train_retrieval(frame, eval=pd.DataFrame(self.later), **SETTINGS)
        self.assertEqual([done.summary[name] for name in ("model_digest", "eval")],
                         [expected[name] for name in ("model_digest", "eval")])
        self.assertEqual(done.learning_curve()["epoch"].iloc[-1], 3)

        model = done.model
        for table, flags in [(model.recommend(frame, top=4), ["--input", self.log, "--top", 4]),
                             (model.similar(items=frame[:90]), ["--similar", "--items", self.first_rows(90)])]:
            written = pd.DataFrame(recommend("--model", self.out, *flags)).astype({"rank": int, "score": np.float32})
            pd.testing.assert_frame_equal(table, written)
            self.assertEqual(table.attrs["unknown"], 0)
        (users, of_users), (items, of_items) = model.user_vectors(frame), model.item_vectors()
        best = model.recommend(frame, top=1, keep_seen=True)
        self.assertEqual(list(best["user"]), users)
        np.testing.assert_allclose(best["score"], (of_users @ of_items.T).max(1), atol=1e-5)
        self.assertEqual(of_items.shape, (len(items), 16))

    def first_rows(self, count):
        pd.DataFrame(self.rows[:count]).to_csv(self.folder / "some.csv", index=False)
        return self.folder / "some.csv"

    @unittest.skipUnless(importlib.util.find_spec("pyarrow"), "needs the conda route")
    def test_parquet_gives_the_model_of_the_same_text(self):
        frame = pd.DataFrame(self.rows)
        frame["user"] = frame["user"].str[1:].astype("int64") + 2**60
        frame.to_csv(self.log, index=False)
        frame.assign(time=pd.to_datetime(frame["time"], unit="s")).to_parquet(self.folder / "log.parquet")
        results = []
        for path in (self.log, self.folder / "log.parquet"):
            out = self.folder / path.suffix[1:]
            digest = fit("--train", path, *self.flags("sasrec")[2:], "--epochs", 1, "--out", out)["model_digest"]
            results.append((digest, run("recommend", "--model", out, "--input", path).stdout))
        self.assertEqual(*results)

    def test_mistakes_are_exceptions_that_name_keywords(self):
        with self.assertRaisesRegex(shardgrad.InputError, "needs `time`"):
            shardgrad.train_retrieval(self.log, model="sasrec")
        with self.assertRaisesRegex(TypeError, "'negatives'"):
            shardgrad.train_retrieval(self.log, negatifes=3)
        model = shardgrad.train_retrieval(self.log, steps=1).model
        self.assertEqual(model.recommend({"user": ["new"]}, keep_seen=True).attrs["unknown"], 1)
        with self.assertRaisesRegex(shardgrad.InputError, "keep_seen"):
            model.recommend({"user": ["u1"]})


if __name__ == "__main__":
    unittest.main()
