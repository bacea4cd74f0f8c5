"""What columns are taken for, what the column flags do, and the metrics that depend on columns."""

import random
import shutil
import unittest

import numpy as np

from programs import ProgramTest, run, train

QUICK = ["--model", "lr", "--epochs", 1, "--batch-size", 96, "--block-size", 32, "--threads", 1]


def pairwise_auc(scores, labels, weights):
    wins = np.sign(scores[labels == 1, None] - scores[labels == 0]) / 2 + 0.5
    return np.average(wins, weights=np.outer(weights[labels == 1], weights[labels == 0]))


class ColumnsTest(ProgramTest):
    def setUp(self):
        super().setUp()
        self.draw = random.Random(1)

    def write(self, columns, rows=400, name="data.csv", separator=",", header=True):
        """`columns` maps names to functions of the row number."""
        lines = [list(columns)] * header + [[cell(row) for cell in columns.values()] for row in range(rows)]
        (self.folder / name).write_text("".join(separator.join(map(str, line)) + "\n" for line in lines))
        return self.folder / name

    def printout(self, path, *flags):
        """The schema's lines by title, and the warnings."""
        lines = run("train_ctr", *QUICK, "--train", path, *flags).stderr.splitlines()
        return ({line[2:20].strip(): line[20:] for line in lines if line.startswith("  ")},
                [line for line in lines if line.startswith("warning")])

    def digest(self, path, *flags):
        return train(*QUICK, "--train", path, *flags)["model_digest"]

    def scores(self, path):
        lines = run("predict_ctr", "--model", self.folder / "run", "--input", path).stdout.split()
        return np.array(lines, float)

    def test_inference(self):
        draw = self.draw
        path = self.write({
            "": lambda row: row,
            "id": lambda row: 10**19 + draw.getrandbits(60),
            "Click": lambda row: row % 2,
            "hour": lambda row: 14102100 + row // 20,
            "userId": lambda row: draw.choice([f"{draw.randrange(90)}.0", ""]),
            "balance": lambda row: draw.randrange(-50, 300),
            "hash": lambda row: draw.randrange(-20, 20),
            "shop": lambda row: draw.randrange(-3, 50),
            "mangled": lambda row: "1.2E+18" if row == 5 else 10**18 + draw.randrange(50),
            "site": lambda row: draw.choice(["1fbe01fe", "85f751fd", "12345678", "3e814130"]),
            "hex": lambda row: draw.choice(["12345678", "123456e7"]),
            "zip": lambda row: f"{draw.randrange(200):05}",
            "price": lambda row: draw.choice([draw.random(), "NA", 3]),
            "score": lambda row: draw.choice([draw.random(), draw.random(), "unrated"]),
            "time": lambda row: f"2024-03-01 12:{row // 60:02}:{row % 60:02}",
            "note": lambda row: f"n{row}" if row % 11 == 0 else "",
            "void": lambda row: "",
            "y": lambda row: draw.random()})
        roles, warnings = self.printout(path)
        self.assertEqual(roles, {
            "format": "csv, with a header", "label": "Click", "numeric": "balance, price, y",
            "numeric and id": "userId, hash, shop", "ignored": "(unnamed)",
            "categorical": "id, mangled, site, hex, zip, score, note, void",
            "time": "hour (read as yymmddhh; hour, weekday, its distance), time (the row's time; hour, weekday)"})
        self.assertEqual(len(warnings), 2, warnings)
        for warning, words in zip(warnings, ["'unrated'", "--ignore id"]):
            self.assertIn(words, warning)

        roles, warnings = self.printout(path, "--ignore", "ID,time,score", "--numeric", "zip",
                                        "--categorical", "hour,price", "--multi", "note=space",
                                        "--weight", "y")
        self.assertEqual([roles[title] for title in ["numeric", "list", "weight", "ignored"]],
                         ["balance, zip", "note", "y", "(unnamed), id, score, time"])
        self.assertEqual(roles["categorical"], "hour, mangled, site, hex, price, void")
        self.assertEqual(warnings, [])

    def test_inference_looks_at_all_parts_of_a_large_file(self):
        # A third of the rows repeat a user, but hardly a sampled row does. The one click is not sampled.
        path = self.write({"label": lambda row: int(row == 599_999), "late": lambda row: row // 599_000 * 0.5,
                           "user": lambda row: f"u{self.draw.randrange(600_000)}",
                           "serial": lambda row: f"s{row}"}, 600_000)
        roles, warnings = self.printout(path, "--steps", 1)
        self.assertEqual(roles["numeric"], "late")
        self.assertEqual(len(warnings), 1, warnings)
        self.assertIn("--ignore serial", warnings[0])

    def test_detection_and_its_overrides(self):
        columns = {"0": lambda row: row % 2, "1": lambda row: f"c{row}", "2": lambda row: "a,b,c,d,e"}
        path = self.write(columns, separator="\t", header=False)
        roles, _ = self.printout(path, "--label", "c1", "--ignore", "c2", "--multi", "c3=,")
        self.assertEqual(roles,
                         {"format": "csv, without a header", "label": "c1", "list": "c3", "ignored": "c2"})
        roles, _ = self.printout(self.write(columns, separator=":"), "--separator", ":", "--header", "yes",
                                 "--label", "0")
        self.assertEqual(roles["categorical"], "1, 2")
        for text, shape, title, names in [
                ("1 1:1\n0 2:1 3:1\n", "libsvm, as one weighted bag", "list", "features"),
                ("1 1:1 3:1\n0 2:1 3:1\n", "libsvm, with a field for each range of indices", "list", "f1, f2, other"),
                ("1 4:.5 7:1.5\n0 4:2 7:.1\n", "libsvm, with a column for each index", "numeric", "f4, f7"),
                ("1 2:1:1 0:1:1\n0 2:5:1\n", "libffm", "list", "f0, f2, other")]:
            path.write_text(text)
            roles, _ = self.printout(path)
            self.assertEqual((roles["format"], roles[title]), (shape, names))

    def test_labels(self):
        def labelled(label):
            return self.write({"user": lambda row: f"u{row % 7}", "label": lambda row: label[row % 5]})
        expected = self.digest(labelled([0, 0, 0, 1, 1]))
        self.assertEqual(self.digest(labelled([1, 2, 3.5, 4, 5]), "--label-threshold", 4), expected)
        self.assertEqual(self.digest(labelled([1, 2, 3, "4.0", 5]), "--positive", "4,5"), expected)
        words = labelled(["view", "view", "none", "Buy", "cart"])
        self.assertEqual(self.digest(words, "--positive", "buy,cart"), expected)
        roles, _ = self.printout(words, "--positive", "buy,cart")
        self.assertEqual(roles["label"], "label (positive: 'buy', 'cart'; negative: 'view', 'none')")

    def test_evaluation_data_that_spells_its_labels_in_another_way(self):
        training, held = (self.write({"user": lambda row: row % 7, "label": lambda row: "ab"[row % 2] + mark},
                                     name=name) for name, mark in [("data.csv", ""), ("eval.csv", ".")])
        _, warnings = self.printout(training, "--eval", held, "--positive", "a")
        self.assertEqual(len(warnings), 1, warnings)
        self.assertIn("eval.csv holds one class only: every row is negative, with 'a.', 'b.'", warnings[0])

    def test_lists_are_averaged_and_weights_scale_the_gradient(self):
        tags, weights = ["a", "a|b", "", "b|c|d", "c", "a|a"], np.array([1, 2, 0.5, 1, 0, 3])
        path = self.write({"label": lambda row: row % 3 == 0, "tags": tags.__getitem__,
                           "w": weights.__getitem__}, 6)
        flags = [*QUICK, "--train", path, "--multi", "tags=|", "--weight", "w", "--optimizer", "sgd", "--l2", 0,
                 "--out", self.folder / "run"]
        train(*flags, "--lr", 0)
        base_rate = self.scores(path)[0]
        shutil.rmtree(self.folder / "run")
        train(*flags, "--lr", 1)
        # One step of logistic regression from the base rate; the last input is the bias.
        inputs = np.array([[row.count(tag) / len(row.split("|")) for tag in "abcd"] + [1] for row in tags])
        learnt = inputs.T @ (weights / weights.mean() * ((np.arange(6) % 3 == 0) - base_rate)) / 6
        odds = base_rate / (1 - base_rate) * np.exp(inputs @ learnt)
        np.testing.assert_allclose(self.scores(path), odds / (1 + odds), atol=1e-6)

    def test_metrics_match_numpy(self):
        draw = self.draw
        columns = {"user": lambda row: f"u{draw.randrange(60)}", "item": lambda row: row % 11,
                   "w": lambda row: draw.choice([0, 0.5, 1, 4]),
                   "label": lambda row: int(draw.random() < 0.1 + row % 11 / 20)}
        training, held = self.write(columns, 2000), self.write(columns, 700, "eval.csv")
        users, _, weights, labels = np.loadtxt(held, str, delimiter=",", skiprows=1, unpack=True)
        weights, labels = weights.astype(float), labels.astype(int)
        # The group is no feature, so that many scores are tied.
        reported = train(*QUICK, "--train", training, "--eval", held, "--weight", "w", "--group-by", "user",
                         "--ignore", "user", "--lr", 0.05, "--out", self.folder / "run", ranks=3)["eval"]
        scores = self.scores(held)

        groups = [(users == user) & (weights > 0) for user in sorted(set(users))]
        groups = [rows for rows in groups if len(set(labels[rows])) == 2]
        group_aucs = [pairwise_auc(scores[rows], labels[rows], weights[rows]) for rows in groups]
        self.assertLess(len(groups), len(set(users)))
        expected = {
            "examples": 700, "auc": pairwise_auc(scores, labels, weights),
            "logloss": np.average(-np.log(np.where(labels == 1, scores, 1 - scores)), weights=weights),
            "calibration": (weights @ scores) / (weights @ labels),
            "group_auc": np.average(group_aucs, weights=[weights[rows].sum() for rows in groups])}
        for name, value in expected.items():
            self.assertAlmostEqual(reported[name], value, delta=1e-6, msg=name)


if __name__ == "__main__":
    unittest.main()
