"""The example recommenders, as programs and as plug-ins."""

import unittest

import numpy as np

import shardgrad
from programs import BUILD, read_variables, run, train
from taste_log import SMALL, LogTest, by_subject, fit, recommend, write_rows

GRU, GRAPH = (BUILD / f"apps/examples/{name}.so" for name in ("gru_recommender", "light_gcn"))


class OwnTowers(LogTest):
    def own_flags(self):
        return ["--train", self.log, *SMALL, "--time", "time", "--eval", self.test, "--patience", 2]

    def test_a_gru_is_validated_refitted_and_served(self):
        summary = train(*self.own_flags(), program="examples/gru_recommender")
        self.assertGreater(summary["eval"]["recall"], 0.8)
        run("train_retrieval", *self.own_flags(), "--plugin", GRU, "--model", "gru_recommender", "--out", self.out,
            "--pause-after", 2, ranks=2, status=75)
        self.assertEqual(fit("--out", self.out, "--resume", "--plugin", GRU, ranks=3)["model_digest"],
                         summary["model_digest"])
        asking = ["--model", self.out, "--input", self.log]
        lists = by_subject(recommend(*asking, "--plugin", GRU))
        self.assertAlmostEqual(np.mean([row["item"] in lists[row["user"]] for row in self.later]),
                               summary["eval"]["recall"])
        self.assertEqual(run("examples/gru_recommender", "recommend", *asking).stdout,
                         run("recommend", *asking, "--plugin", GRU, ranks=2).stdout)
        self.assertEqual(shardgrad.load(self.out, plugin=GRU).recommend(["u7"])["item"].tolist(), lists["u7"])
        self.assert_refused("recommend", *asking, words=["'gru_recommender'", "--plugin"])
        self.assert_refused("train_retrieval", *self.own_flags(), "--plugin", GRU, "--item-features", "genre",
                            words=["do not read"])
        run("examples/gru_recommender", "check-gradients", *self.own_flags())

    def test_it_is_a_source_of_a_blend(self):
        finished = shardgrad.train_retrieval(self.log, plugin=GRU, model="auto", time="time", dim=16, negatives=64)
        self.assertIn("gru_recommender", finished.summary["validation"])
        self.assertGreater(finished.model.evaluate(self.test)["recall"], 0.8)

    def test_a_graph_is_that_of_the_log(self):
        flags = [*self.own_flags(), "--plugin", GRAPH, "--epochs", 5, "--layers", 1, "--block-size", 64]
        summary = fit(*flags, "--out", self.out, ranks=2)
        self.assertEqual(fit(*flags)["model_digest"], summary["model_digest"])
        self.assertGreater(summary["eval"]["recall"], 0.4)
        model = shardgrad.load(self.out, plugin=GRAPH)
        self.assertEqual(model.evaluate(self.test)["recall"], summary["eval"]["recall"])
        later = fit("--train", self.test, "--continue-from", self.out, "--plugin", GRAPH)
        self.assertEqual(later["users"], 400)

    def test_a_layer_is_the_normalised_sum_of_neighbours(self):
        log = write_rows(self.log, [{"user": "a", "item": "x"}, {"user": "a", "item": "y"}])
        fit("--train", log, "--plugin", GRAPH, "--steps", 1, "--layers", 1, "--dim", 4, "--out", self.out)
        saved = read_variables(self.out / "model")
        total = saved["users/values"][0] + saved["items/values"].sum(0) / np.sqrt(2)
        vectors = shardgrad.load(self.out, plugin=GRAPH).user_vectors(["a"])[1]
        np.testing.assert_allclose(vectors[0], 10 * total / np.linalg.norm(total), 1e-4)


if __name__ == "__main__":
    unittest.main()
