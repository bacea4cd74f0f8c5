"""Each column's share of a score, held against Shapley values that are worked out from predictions alone."""

import itertools
import json
import math
import unittest

import numpy as np
import pandas as pd

import shardgrad
from programs import ProgramTest, run, train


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
        for flags, status in [(["--quantize", "int8"], 0), (["--no-reference-rows"], 2)]:
            run("shardgrad", "export", self.out, self.folder / flags[0], *flags)
            done = run("shardgrad", "explain", self.folder / flags[0], *asking[2:], status=status)
        self.assertIn("--background", done.stderr)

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
