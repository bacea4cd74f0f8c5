"""Each column's share of a score, held against Shapley values that are worked out from predictions alone."""

import itertools
import json
import math
import unittest

import h5py
import numpy as np
import pandas as pd

import shardgrad
from programs import BUILD, ProgramTest, run, train


def logit(scores):
    return np.log(scores / (1 - scores.astype(float)))


class Explain(ProgramTest):
    def setUp(self):
        super().setUp()
        draw, rows = np.random.default_rng(0), 4000
        self.frame = pd.DataFrame({"site": draw.choice(list("abc"), rows), "price": draw.normal(size=rows).round(2),
                                   "tags": draw.choice(["p|q", "q", "r|s|p"], rows),
                                   "noise": draw.choice(["x", "y"], rows)})
        odds = 2 * (self.frame.site == "a") * self.frame.price + self.frame.tags.str.contains("p") - 1
        self.frame["label"] = (draw.random(rows) < 1 / (1 + np.exp(-odds))).astype(int)
        self.data, self.out = self.folder / "data.csv", self.folder / "run"
        self.frame.to_csv(self.data, index=False)
        self.number = int(self.frame.price.where(self.frame.site == "a").idxmax())
        self.row = self.frame.iloc[[self.number]]

    def fit(self, *flags, **options):
        train("--train", self.data, "--multi", "tags=|", "--epochs", 3, *flags, "--out", self.out, **options)
        return shardgrad.load(self.out)

    def shapley(self, model, background):
        names = list(self.frame)[:-1]
        worth = {frozenset(some): logit(model.predict(background.assign(**self.row[list(some)].iloc[0]))).mean()
                 for count in range(5) for some in itertools.combinations(names, count)}
        return {name: sum((worth[some | {name}] - value) / (4 * math.comb(3, len(some)))
                          for some, value in worth.items() if name not in some) for name in names}

    def test_a_linear_model_has_the_exact_shares(self):
        model, background = self.fit("--model", "lr"), self.frame[:200]
        found = model.explain(self.row, background=background)
        for name, share in self.shapley(model, background).items():
            self.assertAlmostEqual(found.shares[name], share, 4)
        self.assertAlmostEqual(found.mean_logit, logit(model.predict(background)).mean(), 4)

    def test_an_interaction_is_shared_and_all_ways_agree(self):
        model = self.fit(ranks=2)
        found, exact = model.explain(self.frame, row=self.number), self.shapley(model, self.frame[:1000])
        self.assertEqual(np.float32(found.score), model.predict(self.row)[0])
        self.assertAlmostEqual(found.logit, logit(model.predict(self.row))[0], 3)
        self.assertAlmostEqual(sum(found.shares.values()), found.logit - found.mean_logit, 6)
        self.assertAlmostEqual(found.mean_logit, logit(model.predict(self.frame)).mean(), delta=0.2)
        self.assertEqual(set(list(found.shares)[:2]), {"site", "price"})
        for name, share in exact.items():
            self.assertAlmostEqual(found.shares[name], share, delta=0.2)
        asking = ["explain", self.out, "--input", self.data, "--row", self.number + 1]
        self.assertEqual(json.loads(run("shardgrad", *asking, "--json", ranks=3).stdout),
                         vars(found) | {"warnings": []})
        self.assertRegex(run("shardgrad", *asking).stdout, rf"price +\+{found.shares['price']:.4f}")
        self.assert_refused("shardgrad", *asking[:-2], words=["4000 rows", "--row"])
        self.assert_refused("shardgrad", *asking[:-1], 4001, words=["only 4000"])
        run("shardgrad", "export", self.out, self.folder / "small", "--quantize", "int8")
        run("shardgrad", "explain", self.folder / "small", *asking[2:])
        self.assert_refused("shardgrad", "explain", max(self.out.glob("checkpoints/step*")), *asking[2:],
                            words=["--background"])

    def write_twins(self):
        """Every column gives away all others, and two rows share each list."""
        rows = [f"{'ab'[i % 2]},{'ab'[i % 2]},{i % 2},{i % 2},p{i // 2}|q{i // 2},{i % 2} {i % 2},{i % 2}"
                for i in range(200)]
        self.data.write_text("\n".join(["one,two,x,y,tags,point,label", *rows]))
        return ["--numeric", "x,y", "--vector", "point"]

    def test_a_model_keeps_no_row_and_still_knows_their_mean(self):
        model = self.fit(*self.write_twins(), ranks=2)
        with h5py.File(self.out / "model/manifest.h5") as manifest:
            kept = json.loads(json.loads(bytes(manifest["index"][()]))["metadata"]["shardgrad.reference_rows"])
        for name in ("keys", "dense"):
            varied = [column for column in np.reshape(kept[name], (200, -1)).T if len(set(column)) > 1]
            self.assertGreaterEqual(len(varied), 2)
            for first, second in itertools.combinations(varied, 2):
                self.assertEqual(len(set(zip(first, second))), 4)
        self.assertEqual(len(set(kept["list_keys"])), 200)
        # Only 100 of the real lists differ.
        self.assertGreater(len(set(map(tuple, np.reshape(kept["list_keys"], (200, 2))))), 190)
        self.assertAlmostEqual(model.explain(self.data, row=0).mean_logit, logit(model.predict(self.data)).mean(), 3)
        pd.read_csv(self.data)[:4].to_csv(self.data, index=False)
        train("--train", self.data, "--continue-from", self.out, "--epochs", 1, "--out", self.folder / "next")
        self.assert_refused("shardgrad", "explain", self.folder / "next", "--input", self.data, "--row", 1,
                            words=["few rows", "--background"])

    def test_a_model_that_fails_on_shuffled_rows_is_saved(self):
        plugin = ["--plugin", BUILD / "tests/apps/workbench.so"]
        train("--train", self.data, *self.write_twins(), "--multi", "tags=|", *plugin, "--kind", "twins",
              "--out", self.out, ranks=2)
        self.assert_refused("shardgrad", "explain", self.out, *plugin, "--input", self.data, "--row", 1,
                            words=["shuffled", "--background"])

    def test_classes_and_values(self):
        model = self.fit("--label", "site", "--task", "multiclass")
        found, scores = model.explain(self.row), model.predict(self.row)[0]
        self.assertEqual((found.output, np.float32(found.score)), (model.outputs[scores.argmax()], scores.max()))
        self.assertAlmostEqual(found.logit, logit(scores).max(), 4)
        self.out = self.folder / "values"
        model = self.fit("--label", "price", "--task", "regression")
        self.assertEqual(model.explain(self.row).logit, model.predict(self.row)[0])


if __name__ == "__main__":
    unittest.main()
