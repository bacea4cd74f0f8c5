"""Several labels in one model, and the flags that steer single variables and early stopping."""

import csv
import io
import json
import random
import unittest

import numpy as np

from programs import ProgramTest, read_variables, run, train

SMALL = ["--hidden", "32,16", "--dim", 4]
TASKS = ["--extra-labels", "bought,cents,mood", "--extra-positive", "mood=glad", "mood=very, very glad"]


class Tasks(ProgramTest):
    def setUp(self):
        super().setUp()
        draw, self.rows = random.Random(1), []
        for _ in range(6000):
            item, wallet = draw.randrange(10), draw.randrange(2)
            clicked = draw.random() < (0.7 if item < 5 else 0.1)
            self.rows.append({
                "clicked": int(clicked), "item": f"i{item}", "wallet": f"w{wallet}",
                "bought": int(clicked and draw.random() < 0.1 + 0.8 * wallet),
                "cents": round(draw.gauss(5000 + 1000 * item, 300)) if draw.random() < 0.5 else "",
                "mood": draw.choice(["glad", "very, very glad", "NA"] if item % 2 else ["sad", ""])})
        self.data = self.write("shop.csv", self.rows)

    def write(self, name, rows):
        with (self.folder / name).open("w") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)
        return self.folder / name

    def test_each_model_learns_each_task_from_the_rows_that_have_it(self):
        for model in ("mmoe", "ple", "esmm"):
            with self.subTest(model):
                out = self.folder / model
                outputs = train("--train", self.data, "--eval", self.data, "--model", model, *SMALL, "--epochs", 6,
                                *TASKS[:2 if model == "esmm" else None], "--out", out,
                                *["--extra-positive", "mood=glad"] * (model == "esmm"))["eval"]["outputs"]
                self.assertGreater(outputs["clicked"]["auc"], 0.78)
                self.assertGreater(outputs["bought"]["auc"], 0.85)
                self.assertLess(outputs["cents"]["rmse"], 400)
                if model != "esmm":
                    self.assertGreater(outputs["mood"]["auc"], 0.99)
                text = run("predict_ctr", "--model", out, "--input", self.data, "--copy", "item").stdout
                scored = list(csv.DictReader(io.StringIO(text)))
                self.assertEqual(list(scored[0]), ["item", "clicked", "bought", "cents", "mood"])
                errors = [float(s["cents"]) - row["cents"] for s, row in zip(scored, self.rows) if row["cents"] != ""]
                self.assertEqual(outputs["cents"]["examples"], len(errors))
                self.assertAlmostEqual(outputs["cents"]["rmse"], np.sqrt(np.mean(np.square(errors))), delta=0.01)
                if model == "esmm":
                    self.assertTrue(all(float(s["bought"]) <= float(s["clicked"]) for s in scored))

    def test_a_later_day_keeps_the_tasks_and_scoring_needs_none_of_them(self):
        first = self.folder / "first"
        train("--train", self.data, "--model", "mmoe", *SMALL, *TASKS, "--steps", 20, "--out", first)
        for start in ("--continue-from", "--warm-start"):
            summary = train("--train", self.data, "--eval", self.data, start, first, "--steps", 2)
            self.assertEqual(list(summary["eval"]["outputs"]), ["clicked", "bought", "cents", "mood"])
        bare = self.write("bare.csv", [{key: row[key] for key in ("clicked", "item", "wallet")} for row in self.rows])
        done = run("predict_ctr", "--model", first, "--input", bare)
        self.assertEqual(done.stdout, run("predict_ctr", "--model", first, "--input", self.data).stdout)
        self.assertNotIn("bought", done.stderr)

    def test_early_stopping_follows_the_named_metric(self):
        out = self.folder / "run"
        summary = train("--train", self.data, "--model", "mmoe", *SMALL, *TASKS, "--stop-on", "bought.auc",
                        "--patience", 3, "--out", out)
        lines = [json.loads(line) for line in (out / "metrics.jsonl").read_text().splitlines()]
        best = max((line for line in lines if "eval" in line),
                   key=lambda line: line["eval"]["outputs"]["bought"]["auc"])
        self.assertEqual(summary["best_step"], best["step"])
        rerun = train("--config", out / "config.toml", "--out", self.folder / "again", ranks=2)
        self.assertEqual(rerun["model_digest"], summary["model_digest"])

    def test_variables_are_frozen_or_get_their_own_rate_by_name(self):
        flags = ["--train", self.data, "--ignore", "bought,cents,mood", *SMALL, "--steps", 10, "--model", "deepfm"]
        train(*flags, "--out", self.folder / "first")
        train(*flags, "--warm-start", self.folder / "first", "--freeze-variables", "embedding/*,linear/*,tower/0/*",
              "--lr-for", "tower/1/*=0", "--out", self.folder / "second", ranks=2)
        before, after = (read_variables(self.folder / name / "model") for name in ("first", "second"))
        moved = {name.rsplit("/", 2)[0] for name in before if not np.array_equal(before[name], after[name])}
        self.assertEqual(moved, {"tower/2"})
        self.assertIn("is empty", "".join(train(*flags, "--freeze-variables", "*/table")["warnings"]))

    def test_esmm_warns_of_purchases_that_are_missing_without_a_click(self):
        data = self.write("gaps.csv", [row | {"bought": row["bought"] if row["clicked"] else ""} for row in self.rows])
        summary = train("--train", data, "--model", "esmm", "--extra-labels", "bought", "--steps", 1)
        self.assertIn("write 0 there", "".join(summary["warnings"]))

    def test_mistakes_are_named(self):
        for flags, words in [
                (["--extra-labels", "bought"], ["--model mmoe"]),
                (["--model", "mmoe", "--extra-labels", "mood"], ["'sad'", "--extra-positive mood=VALUE"]),
                (["--model", "mmoe", "--extra-labels", "bougt"], ["--extra-labels", "Did you mean 'bought'"]),
                (["--model", "mmoe", "--extra-labels", "clicked"], ["clicked"]),
                (["--model", "mmoe", "--extra-positive", "mood=sad"], ["not among --extra-labels"]),
                (["--task-weights", "bought=2"], ["--task-weights", "'bought'"]),
                (["--stop-on", "rmse"], ["--stop-on", "logloss, auc"]),
                (["--lr-for", "towers/*=1"], ["--lr-for", "tower/0/weights"]),
                (["--freeze-variables", "table"], ["--freeze-variables", "embedding/table"])]:
            with self.subTest(flags):
                self.assert_refused("train_ctr", "--train", self.data, *flags, words=words)


if __name__ == "__main__":
    unittest.main()
