"""Lists over HTTP, held against recommend and predict_ctr."""

import concurrent.futures
import random
import unittest

import numpy as np

from programs import BUILD, train
from servers import ServerTest, scores_of
from taste_log import SMALL, LogTest, fit, recommend, write_rows


def entries(rows):
    return [(row["item"], np.float32(row["score"]), row["source"]) for row in rows]


class Lists(ServerTest, LogTest):
    def listed(self, model, **request):
        return entries(self.server.get(f"{model}:recommend", request)["items"])

    def written(self, model, rows, *flags, **files):
        for name, items in files.items():
            flags += (f"--{name}", write_rows(self.folder / f"{name}.csv", [{"item": item} for item in items]))
        return recommend("--model", self.folder / model, "--input", write_rows(self.folder / "in.csv", rows), *flags)

    def test_they_are_those_of_recommend(self):
        plugin = BUILD / "apps/examples/light_gcn.so"
        runs = {"auto": ["--train", self.log, *SMALL, "--time", "time"],
                "graph": [*self.flags()[:-2], "--plugin", plugin],
                **{model: self.flags(model) for model in ("mf", "two_tower", "sasrec")}}
        digests = {name: fit(*flags, "--epochs", 2, "--out", self.folder / name)["model_digest"]
                   for name, flags in runs.items()}
        self.serve(*(f"{name}={self.folder / name}" for name in runs), "--plugin", plugin, "--threads", 4)
        users = [f"u{number}" for number in range(380, 410)]
        history, allowed = ["i2-3", "new", "i2-4"], [f"i{number % 4}-{number % 25}" for number in range(70)]
        for name in runs:
            with self.subTest(name), concurrent.futures.ThreadPoolExecutor(8) as pool:
                self.assertEqual(self.server.get(f"{name}/metadata")["metadata"]["digest"], digests[name])
                self.assertEqual(sum(pool.map(lambda user: self.listed(name, user=user), users), []),
                                 entries(self.written(name, [{"user": user} for user in users], "--plugin", plugin)))
                for user, asked in [("u0", "u0"), ("stranger", None)]:
                    time, limits = {"time": 99} if name == "sasrec" else {}, {"exclude": ["i2-5"], "items": allowed}
                    rows = [{"user": user, "item": item} | time for item in history]
                    found = self.listed(name, user=asked, history=history, top=7, **limits)
                    self.assertEqual(len(found), 7)
                    self.assertEqual(found, entries(self.written(name, rows, "--top", 7, "--plugin", plugin, **limits)))
        self.assertEqual(self.listed("two_tower", user="stranger", context={"club": "club3"}),
                         entries(self.written("two_tower", [{"user": "stranger", "club": "club3"}])))
        self.assertEqual(self.listed("mf", user="u1", items=[]), [])
        self.assertEqual(self.listed("mf", user="u1", items=["new"]), [])
        own = [row["item"] for row in sorted(self.rows, key=lambda row: row["time"]) if row["user"] == "u1"]
        again = entries(self.written("sasrec", [{"user": "u1", "item": own[0], "time": 99}]))
        self.assertNotEqual(again, self.listed("sasrec", user="u1"))
        for history in (own[:1], own[-2:] + own[:1]):
            self.assertEqual(self.listed("sasrec", user="u1", history=history, context={"time": None}), again)
        before = self.server.metrics()['ids_total{model="auto"}']
        self.assertEqual(self.listed("auto", user=None), self.listed("auto", user="stranger"))
        self.assertEqual(self.server.metrics()['ids_total{model="auto"}'], before + 1)
        short = self.server.get("mf:recommend", {"user": "u1", "items": ["i2-3"]})
        self.assertIn("fewer than 10", short["warnings"][0])
        for body, words in [({}, "needs a user"), ({"user": 1, "top": 0}, "top must"), ({"user": [1]}, "user"),
                            ({"user": 1, "histroy": []}, "'history'?"),
                            ({"user": 1, "history": [1, None]}, "history[1]"),
                            ({"user": 1, "rerank": "mf"}, "not a click"),
                            ({"user": 1, "context": {"item": 1}}, "'item'"), ({"user": 1, "candidates": 5}, "rerank")]:
            self.assert_error("mf:recommend", body, words)
        self.assert_error("mf:predict", {"instances": []}, ":recommend")
        self.assertNotIn("warning", self.server.log)

    def test_a_click_model_reranks_through_its_side_table(self):
        draw = random.Random(0)
        items = write_rows(self.folder / "items.csv", list({row["item"]: row for row in self.rows}.values()),
                           ["item", "genre", "tags"])
        clicks = [{"label": int(draw.random() < 0.2 + 0.6 * row["tags"].endswith("1")), "user": row["user"],
                   "item": row["item"], "page": draw.choice("ab")} for row in self.rows]
        train("--train", write_rows(self.folder / "clicks.csv", clicks), "--join", f"item={items}", "--epochs", 2,
              "--out", self.folder / "clicks")
        fit(*self.flags(), "--epochs", 2, "--out", self.folder / "mf")
        self.serve(f"mf={self.folder}/mf", f"clicks={self.folder}/clicks")
        for count, asked in [(100, {}), (20, {"candidates": 20})]:
            found = self.written("mf", [{"user": "u5"}], "--top", count)
            scores = scores_of(self.folder / "clicks", write_rows(self.folder / "pairs.csv", [
                {"user": "u5", "item": row["item"], "page": "b"} for row in found]))
            best = sorted(entries(row | {"score": score} for row, score in zip(found, scores)),
                          key=lambda each: -each[1])
            self.assertEqual(self.listed("mf", user="u5", top=5, rerank="clicks", context={"page": "b"}, **asked),
                             best[:5])
        few = {"user": "u5", "top": 2, "items": ["i1-1", "i1-2", "i1-3"], "rerank": "clicks", "context": {"page": None}}
        self.assertEqual(list(self.server.get("mf:recommend", few)), ["items"])
        self.assert_error("mf:recommend", {"user": "u5", "rerank": "clicks"}, "context has no column 'page'")


if __name__ == "__main__":
    unittest.main()
