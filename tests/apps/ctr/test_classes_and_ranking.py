"""--task multiclass and --task ranking."""

import csv
import io
import json
import math
import unittest

from programs import ProgramTest, run, train
from ranked_rows import class_rows, ndcg, session_rows
from taste_log import write_rows


class TaskTest(ProgramTest):
    def setUp(self):
        super().setUp()
        self.out = self.folder / "run"

    def assert_repeats(self, *flags):
        """On any ranks, and after pauses."""
        digests = [train(*flags, ranks=ranks)["model_digest"] for ranks in (1, 2, 3)]
        run("train_ctr", *flags, "--out", self.out, "--pause-after", 1, ranks=2, status=75)
        run("train_ctr", "--out", self.out, "--resume", "--pause-after", 3, status=75)
        digests.append(train("--out", self.out, "--resume", ranks=3)["model_digest"])
        self.assertEqual(len(set(digests)), 1)

    def analyse(self, *words):
        return json.loads(run("shardgrad", *words, "--input", self.test, "--json", status=None, ranks=2).stdout)


class Classes(TaskTest):
    def setUp(self):
        super().setUp()
        self.later = class_rows(1000, 1)
        self.test = write_rows(self.folder / "test.csv", self.later)
        self.flags = ["--train", write_rows(self.folder / "train.csv", class_rows(3000)), "--task", "multiclass"]

    def test_each_class_has_a_score_and_the_metrics_are_theirs(self):
        scores = train(*self.flags, "--eval", self.test, "--out", self.out)["eval"]
        text = run("predict_ctr", "--model", self.out, "--input", self.test, "--copy", "kind").stdout
        (_, *names), *rows = csv.reader(io.StringIO(text))
        self.assertEqual(names, ["'=eel", "cat", "Dog", "fox 2", "fox 10"])
        shares = [dict(zip(["=eel", *names[1:]], map(float, row[1:]))) for row in rows]
        right = [max(each, key=each.get) == row["label"] for each, row in zip(shares, self.later)]
        self.assertAlmostEqual(scores["accuracy"], sum(right) / 1000)
        self.assertAlmostEqual(scores["logloss"],
                               -sum(math.log(each[row["label"]]) for each, row in zip(shares, self.later)) / 1000, 5)
        self.assertGreater(scores["accuracy"], 0.87)
        self.assertEqual(self.analyse("importance", self.out)["columns"][0]["name"], "kind")

    def test_the_same_bits(self):
        self.assert_repeats(*self.flags, "--block-size", 16, "--hidden", 8)

    def test_numbers_are_in_their_order(self):
        rows = [{"x": i % 3, "label": label} for i, label in enumerate(["10", "-1", "2.0", "2", "-3", "0.5"] * 20)]
        done = run("train_ctr", "--train", write_rows(self.test, rows), "--task", "multiclass", "--steps", 1)
        self.assertIn("5 classes: -3, -1, 0.5, 2, 10", done.stderr)

    def test_other_models_and_a_search(self):
        for model in ("lr", "wide_deep", "dcn_v2", "dlrm", "mmoe", "ple"):
            self.assertGreater(train(*self.flags, "--model", model, "--eval", self.test, "--epochs", 4)
                               ["eval"]["accuracy"], 0.4, model)
        self.assert_refused("train_ctr", *self.flags, "--model", "deepfm", words=["several classes"])
        blend = train(*self.flags, "--auto", "--effort", 0.02, "--holdout", 0.2, "--eval", self.test, "--out", self.out)
        self.assertGreater(blend["eval"]["accuracy"], 0.87)

    def test_a_class_of_one_row_counts_and_a_later_one_is_named(self):
        rows = class_rows(70_000)
        rows[41_234]["label"] = "rare"
        train("--train", write_rows(self.folder / "long.csv", rows), "--task", "multiclass", "--steps", 1,
              "--out", self.out)
        self.assertIn("rare", run("shardgrad", "inspect", self.out).stdout)
        rows[7]["label"] = "newt"
        self.assert_refused("train_ctr", "--train", write_rows(self.folder / "next.csv", rows[:2000]),
                            "--continue-from", self.out, "--epochs", 1, words=["newt", "classes"])


class Ranking(TaskTest):
    COLUMNS = ["query", "item", "device", "price", "label"]

    def setUp(self):
        super().setUp()
        self.rows, self.later = session_rows(1500), session_rows(500, 1)
        self.test = write_rows(self.folder / "test.csv", self.later, self.COLUMNS)
        self.data = write_rows(self.folder / "train.csv", self.rows, self.COLUMNS)
        self.flags = ["--train", self.data, "--task", "ranking", "--group-by", "query"]

    def scores(self, data):
        return list(map(float, run("predict_ctr", "--model", self.out, "--input", data).stdout.split()))

    def test_it_nears_the_true_order(self):
        summary = train(*self.flags, "--eval", self.test, "--out", self.out)
        bare = write_rows(self.folder / "bare.csv", self.later, self.COLUMNS[1:4])
        self.assertAlmostEqual(summary["eval"]["ndcg"], ndcg(self.later, self.scores(bare)))
        self.assertGreater(summary["eval"]["ndcg"], ndcg(self.later, [row["truth"] for row in self.later]) - 0.02)
        self.assertEqual(summary["warnings"], [])
        train(*self.flags, "--steps", 3, "--out", self.folder / "early")
        comparison = self.analyse("compare", self.out, self.folder / "early", "--by", "device")
        self.assertTrue(comparison["worse"])
        self.assertAlmostEqual(comparison["difference"]["ndcg_loss"]["value"],
                               summary["eval"]["ndcg"] - comparison["new"]["ndcg"])
        importance = self.analyse("importance", self.out)
        self.assertAlmostEqual(importance["ndcg_loss"], 1 - summary["eval"]["ndcg"])
        self.assertGreater(importance["columns"][-1]["low"], 0)

    def test_the_same_bits(self):
        self.assert_repeats(*self.flags, "--block-size", 16, "--patience", 2, "--statistics", "item", "--hidden", 8)

    def test_whole_groups_are_held_out_and_each_row_is_trained_on_once(self):
        for way in ([], ["--holdout-by", "tail"], ["--holdout-by", "item"]):
            summary = train(*self.flags, "--holdout", 0.123, "--epochs", 1, *way)
            self.assertEqual((summary["eval"]["examples"] % 10, summary["examples"] + summary["eval"]["examples"]),
                             (0, 15_000))
            self.assertAlmostEqual(summary["eval"]["examples"], 1845, delta=600)

    def test_any_run_with_groups_reports_it(self):
        summary = train("--train", self.data, "--task", "regression", "--group-by", "query", "--ignore", "query",
                        "--ndcg-at", 3, "--epochs", 1, "--eval", self.test, "--out", self.out)
        self.assertAlmostEqual(summary["eval"]["ndcg"], ndcg(self.later, self.scores(self.test), 3))

    def test_qid_is_the_group(self):
        def write(name, rows):
            (self.folder / name).write_text("".join(
                f"{row['label']} qid:{row['query'].split('-')[1]} {row['item'][1:]}:1 "
                f"{60 + int(row['device'][1])}:{row['price']}\n" for row in rows))
            return self.folder / name

        test = write("test.svm", self.later)
        summary = train("--train", write("train.svm", self.rows), "--task", "ranking", "--eval", test, "--epochs", 2,
                        "--out", self.out)
        self.assertAlmostEqual(summary["eval"]["ndcg"], ndcg(self.later, self.scores(test)))
        self.assertGreater(summary["eval"]["ndcg"], 0.85)

    def test_a_search_and_the_next_day(self):
        blend = train(*self.flags, "--auto", "--effort", 0.02, "--holdout", 0.2, "--eval", self.test)
        self.assertGreater(blend["eval"]["ndcg"], 0.88)
        train(*self.flags, "--epochs", 1, "--out", self.out)
        later = train("--train", self.test, "--continue-from", self.out, "--holdout", 0.3)
        self.assertEqual(later["eval"]["examples"], later["eval_before"]["examples"])
        self.assertGreater(later["eval_before"]["ndcg"], 0.85)
        self.assert_refused("train_ctr", "--train", self.test, "--continue-from", self.out, "--group-by", "item",
                            words=["ranks within 'query'"])

    def test_mistakes(self):
        self.assert_refused("train_ctr", *self.flags[:4], words=["--group-by"])
        lone = write_rows(self.folder / "lone.csv",
                          [row | {"query": i} for i, row in enumerate(self.later)], self.COLUMNS)
        self.assert_refused("train_ctr", "--train", lone, *self.flags[2:], words=["one row"])
        for column, value, words in [("label", -2, "relevance"), ("query", "", "no 'query'")]:
            write_rows(self.data, [*self.rows, self.rows[0] | {column: value}], self.COLUMNS)
            self.assert_refused("train_ctr", *self.flags, words=["15002", words], ranks=2)
            self.assertEqual(train(*self.flags, "--epochs", 1, "--skip-bad-rows", 1)["examples"], 15_000)


if __name__ == "__main__":
    unittest.main()
