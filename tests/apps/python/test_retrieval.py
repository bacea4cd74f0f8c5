"""Recommending from Python, beside the programs."""

import importlib.util
import pickle
import unittest
import uuid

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
        frame["time"] = pd.to_datetime(frame["time"], unit="h", origin="2024-03-01")
        frame.to_csv(self.log, index=False)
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
        frame["time"] = pd.to_datetime(frame["time"], unit="h", origin="2024-03-01")
        frame.to_csv(self.log, index=False)
        frame.to_parquet(self.folder / "log.parquet")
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
        with self.assertRaisesRegex(shardgrad.InputError, "`keep_seen` or `drop_seen`"):
            model.recommend(["u1"], keep_seen=True, drop_seen=True)


class Ids(LogTest):
    def setUp(self):
        super().setUp()
        self.frame = pd.DataFrame(self.rows)[["user", "item"]].apply(lambda column: pd.factorize(column)[0] + 1)

    def fitted(self, frame):
        return shardgrad.train_retrieval(frame, dim=8, negatives=32, epochs=2).model

    def test_they_come_back_in_the_type_that_they_had(self):
        forms = {"int32": self.frame.astype("int32"), "large": self.frame.astype("uint64") + np.uint64(2**63),
                 "digits": self.frame.astype(str), "floats": self.frame.astype(float),
                 "categories": self.frame.astype("category"),
                 "uuid": self.frame.apply(lambda column: column.map(lambda number: uuid.UUID(int=number)))}
        for name, frame in forms.items():
            with self.subTest(name):
                model = self.fitted(frame)
                for users in (frame, frame["user"], list(frame["user"].unique())):
                    top = model.recommend(users, top=2)
                    self.assertEqual(set(top["user"]), set(frame["user"]))
                    self.assertLessEqual(set(top["item"]), set(frame["item"]))
                    self.assertEqual(len(top.merge(frame.drop_duplicates("item"), on="item")), 800)
                self.assertLessEqual(set(model.similar(top=1)["similar"]), set(frame["item"]))

    @unittest.skipUnless(importlib.util.find_spec("polars"), "needs the conda route")
    def test_polars_gives_polars(self):
        import polars
        frame = polars.DataFrame({"user": self.frame["user"].to_numpy(np.int32),
                                  "item": self.frame["item"].astype(str).tolist()})
        model = self.fitted(frame)
        for users in (frame, frame["user"]):
            top = model.recommend(users, top=2)
            self.assertEqual(top.columns, ["user", "item", "rank", "score", "source"])
            self.assertEqual(top.join(frame.unique("item"), on="item").height, 800)
            self.assertEqual(top["user"].dtype, polars.Int32)

    def test_exclusions_and_candidates_filter_the_whole_list(self):
        model = shardgrad.train_retrieval(self.frame, model="mf", dim=8, negatives=32, epochs=2).model

        def lists(*users, **options):
            return model.recommend(*users, **options).groupby("user")["item"].agg(list).to_dict()

        whole = lists([1, 2], top=60)
        self.assertEqual(lists([1, 2], top=3, exclude={1: whole[1][:2]}), {1: whole[1][2:5], 2: whole[2][:3]})
        self.assertEqual(lists([1, 2], top=3, exclude=whole[2][:2]),
                         {user: [item for item in items if item not in whole[2][:2]][:3] for user,
                          items in whole.items()})
        some = {1: whole[1][50:55], 2: whole[2][5:7]}
        self.assertEqual(lists(candidates={user: items[::-1] for user, items in some.items()}), some)
        self.assertEqual(lists([2], items=whole[2][9:3:-1], top=2), {2: whole[2][4:6]})

    def test_its_lists_and_empty_collections_serve_as_inputs(self):
        named = self.frame.assign(item=self.frame["item"] + 2**60).set_axis(["customer", "sku"], axis=1)
        model = shardgrad.train_retrieval(named, user="customer", item="sku", model="neighbours").model
        top = model.recommend([1, 9], top=4)
        pd.testing.assert_frame_equal(model.recommend(candidates=top), top)
        pd.testing.assert_frame_equal(model.recommend({"customer": [1, 9], "sku": [np.nan] * 2}, top=4), top)
        for nothing in ([], {}, {1: []}, top[:0]):
            pd.testing.assert_frame_equal(model.recommend([1, 9], top=4, exclude=nothing), top)
        for first in (top[:4], top[:4].groupby("user")["item"].apply(list)):
            rest = model.recommend([1, 9], top=4, exclude=first)
            self.assertEqual(list(rest.merge(top, on=["user", "item"])["user"]), [9] * 4)
        self.assertEqual((list(model.recommend([])), len(model.recommend([]))), (list(top), 0))

    def test_a_model_is_pickled_saved_loaded_evaluated_and_compared(self):
        later = pd.DataFrame(self.later)
        done = shardgrad.train_retrieval(self.log, eval=later, time="time", dim=8, negatives=32, epochs=2)
        done.model.save(self.out)
        for model in (pickle.loads(pickle.dumps(done.model)), shardgrad.load(self.out)):
            self.assertIsInstance(model, shardgrad.Recommender)
            pd.testing.assert_frame_equal(model.recommend(["u1", "u2"]), done.model.recommend(["u1", "u2"]))
            self.assertEqual(model.evaluate(later), done.summary["eval"])
        popular = shardgrad.train_retrieval(self.log, model="popular").model
        self.assertTrue(shardgrad.compare(self.out, popular, later).worse)
        self.assertEqual(shardgrad.compare(popular, self.out, later).metrics["new"]["recall"],
                         done.summary["eval"]["recall"])


if __name__ == "__main__":
    unittest.main()
