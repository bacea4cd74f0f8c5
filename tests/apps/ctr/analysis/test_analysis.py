"""`compare` and `importance`, against NumPy on the scores of predict_ctr."""

import json
import random
import unittest

import numpy as np

from programs import ProgramTest, run, train


def log_losses(scores, labels):
    return -np.log(np.where(labels > 0, scores, 1 - scores))


def correct_pairs(scores, labels):
    """For each positive and each negative row: 1 if they are ranked correctly, and a half for a tie."""
    return (np.sign(scores[labels > 0][:, None] - scores[labels == 0][None, :]) + 1) / 2


class AnalysisTest(ProgramTest):
    def setUp(self):
        super().setUp()
        self.train_file, _ = self.log("train.csv", 6000, 1)
        self.input, self.rows = self.log("test.csv", 3000, 2)
        self.labels, self.weights = (np.array([row[c] for row in self.rows], float) for c in (0, 1))

    def log(self, name, count, seed):
        """Sorted by `site`, which matters most; then come `price` and `tags`, and `noise` does not matter."""
        draw, rows = random.Random(seed), []
        for site in sorted(draw.randrange(8) for _ in range(count)):
            price, tag = draw.random(), draw.randrange(2)
            chance = 1 / (1 + np.exp(-(0.7 * (site - 3.5) + 3 * (price - 0.5) + (tag - 0.5))))
            rows.append([int(draw.random() < chance), 1 + draw.randrange(3), f"s{site}", round(price, 3), f"a|t{tag}",
                         draw.choice(["x", '"y, ""z"""'])])
        path = self.folder / name
        path.write_text("label,w,site,price,tags,noise\n" + "".join(",".join(map(str, row)) + "\n" for row in rows))
        return path, rows

    def model(self, name, *flags, program="train_ctr"):
        train("--train", self.train_file, "--multi", "tags=|", "--dim", 4, "--epochs", 2, *flags, "--out",
              self.folder / name, program=program)
        return self.folder / name

    def scores(self, model):
        return np.array(run("predict_ctr", "--model", model, "--input", self.input).stdout.split(), float)

    def analyse(self, *words, program="shardgrad", **options):
        return json.loads(run(program, *words, "--input", self.input, "--json", **options).stdout)


class Compare(AnalysisTest):
    def assert_interval(self, found, value, standard_error):
        self.assertAlmostEqual(found["value"], value, places=5)
        self.assertAlmostEqual((found["high"] - found["low"]) / (2 * 1.96 * standard_error), 1, delta=0.02)

    def test_differences_and_their_intervals(self):
        old, new = self.model("old", "--ignore", "w", "--model", "lr"), self.model("new", "--ignore", "w,price")
        result = self.analyse("compare", old, new, "--by", "noise", status=1)
        self.assertEqual(self.analyse("compare", old, new, "--by", "noise", status=1, ranks=3), result)

        olds, news = self.scores(old), self.scores(new)
        changes = log_losses(news, self.labels) - log_losses(olds, self.labels)
        self.assert_interval(result["difference"]["logloss"], changes.mean(), changes.std() / len(changes) ** 0.5)
        pairs = correct_pairs(news, self.labels) - correct_pairs(olds, self.labels)
        variance = sum(pairs.mean(axis).var() / pairs.shape[1 - axis] for axis in (0, 1))
        self.assert_interval(result["difference"]["auc"], pairs.mean(), variance ** 0.5)
        slices = {each["value"]: each for each in result["slices"]}
        self.assertEqual(sorted(slices), ["x", 'y, "z"'])
        in_x = changes[[row[-1] == "x" for row in self.rows]]
        self.assert_interval(slices["x"]["difference"]["logloss"], in_x.mean(), in_x.std() / len(in_x) ** 0.5)

        self.assertFalse(self.analyse("compare", new, old)["worse"])
        self.assertIn("not significantly worse", run("shardgrad", "compare", old, old, "--input", self.input).stdout)

    def test_weights_are_the_new_models(self):
        old, new = self.model("old", "--ignore", "w,price"), self.model("new", "--weight", "w")
        changes = log_losses(self.scores(new), self.labels) - log_losses(self.scores(old), self.labels)
        mean = np.average(changes, weights=self.weights)
        self.assert_interval(self.analyse("compare", old, new)["difference"]["logloss"], mean,
                             np.linalg.norm(self.weights * (changes - mean)) / self.weights.sum())

    def test_mistakes_are_named(self):
        clicks, prices = self.model("clicks"), self.model("prices", "--label", "price", "--task", "regression")
        self.assert_refused("shardgrad", "compare", clicks, prices, "--input", self.input, words=["label", "price"])
        self.assert_refused("shardgrad", "compare", clicks, clicks, words=["--input"])
        self.assert_refused("shardgrad", "compare", clicks, clicks, "--input", self.input, "--by", "sites",
                            words=["--by", "site"])
        self.assertEqual(self.analyse("compare", prices, prices)["difference"],
                         {"mse": {"value": 0, "low": 0, "high": 0}})
        self.input.write_text("label,w,site,price,tags,noise\n" + "".join(
            f"{n % 2},1,s1,0.5,a,n{n}\n" for n in range(1200)))
        self.assert_refused("shardgrad", "compare", clicks, clicks, "--input", self.input, "--by", "noise",
                            words=["--by", "1000"], ranks=2)

    def test_users_models_may_differ_in_their_options(self):
        program = "examples/attention"
        models = [self.model(name, "--history", "tags", "--candidate", name, program=program)
                  for name in ("site", "noise")]
        result = self.analyse("compare", *models, program=program, status=None)
        for side, model in zip(("old", "new"), models):
            scores = np.array(run(program, "predict", "--model", model, "--input", self.input).stdout.split(), float)
            self.assertAlmostEqual(result[side]["logloss"], log_losses(scores, self.labels).mean(), places=5)
        self.assertIn("worse", self.analyse("compare", self.model("plain"), models[0], program=program, status=None))
        self.assertEqual(self.analyse("importance", models[0], program=program)["columns"][0]["name"], "site")
        self.assert_refused("shardgrad", "importance", models[0], "--input", self.input, words=["attention"])


class Importance(AnalysisTest):
    def test_it_is_the_rise_in_loss_with_a_shuffled_column(self):
        model = self.model("model", "--ignore", "w", "--cross", "site:noise")
        result = self.analyse("importance", model)
        self.assertEqual(self.analyse("importance", model, ranks=3), result)
        self.assertEqual([column["name"] for column in result["columns"]], ["site", "price", "tags", "noise"])
        loss = log_losses(self.scores(model), self.labels).mean()
        self.assertAlmostEqual(result["logloss"], loss, places=5)

        for c, column in enumerate(result["columns"], 2):
            values = [row[c] for row in self.rows]
            random.Random(c).shuffle(values)
            self.input.write_text("label,w,site,price,tags,noise\n" + "".join(
                ",".join(map(str, [*row[:c], value, *row[c + 1:]])) + "\n" for row, value in zip(self.rows, values)))
            self.assertAlmostEqual(log_losses(self.scores(model), self.labels).mean() - loss, column["loss_rise"],
                                   delta=column["high"] - column["low"])


if __name__ == "__main__":
    unittest.main()
