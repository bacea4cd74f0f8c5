"""Training day after day: what a run inherits, what it warns of, and the recipe of docs/time.md."""

import calendar
import json
import os
import random
import re
import subprocess
import unittest

import numpy as np

from programs import BUILD, ROOT, ProgramTest, make_clicks, read_variables, run, train
from timed_log import day, metrics_of, scores_of, write

QUICK = ["--model", "fm", "--dim", 4, "--threads", 1]


def flip_labels(path):
    header, *rows = path.read_text().splitlines(keepends=True)
    path.write_text(header + "".join(str(1 - int(row[0])) + row[1:] for row in rows))
    return path


class DailyTest(ProgramTest):
    def log(self, name, seed=1, weight=lambda row: 1 + row % 3, more=""):
        """`paid` gives the label away, and `more` names a column of noise."""
        draw, lines = random.Random(seed), [f"outcome,w,paid,tags,site,zip{more and ',' + more}\n"]
        for row in range(1500):
            site = draw.randrange(10)
            bought = draw.random() < 0.05 + 0.08 * site
            lines.append(f"{'buy' if bought else 'skip'},{weight(row)},{9.5 * bought},t{row % 5}|t{row % 7},s{site},"
                         f"{draw.randrange(20)}{more and ',p' + str(draw.randrange(5))}\n")
        (self.folder / name).write_text("".join(lines))
        return self.folder / name

    ROLES = ["--label", "outcome", "--positive", "buy", "--weight", "w", "--ignore", "paid", "--multi", "tags=|",
             "--categorical", "zip"]


class Inheriting(DailyTest):
    def setUp(self):
        super().setUp()
        self.first = self.folder / "first"
        self.assertEqual(train("--train", self.log("1.csv"), *self.ROLES, *QUICK, "--out", self.first)["warnings"], [])

    def test_a_warm_start_keeps_every_role(self):
        warm = ["--train", self.log("2.csv", 2), "--warm-start", self.first, "--epochs", 1]
        done = run("train_ctr", *warm, "--json", "--strict", "--out", self.folder / "second", ranks=2)
        self.assertIn("outcome (label), w (weight), paid (ignored), tags (list), 2 numeric or", done.stderr)
        self.assertEqual(json.loads(done.stdout)["model_digest"], train(*warm, *self.ROLES)["model_digest"])
        third = run("train_ctr", *warm[:2], "--warm-start", self.folder / "second", "--steps", 1, "--weight", "")
        self.assertRegex(third.stderr, "ignored +w, paid")

    def test_a_replaced_label_is_no_feature_and_a_task_is_kept(self):
        data = self.log("2.csv", 2)
        done = run("train_ctr", "--train", data, "--warm-start", self.first, "--label", "paid", "--task", "regression",
                   "--out", self.folder / "second")
        self.assertRegex(done.stderr, "ignored +outcome")
        self.assertIn("rmse", train("--train", data, "--warm-start", self.folder / "second")["eval"])

    def test_a_new_column_is_named(self):
        data = self.log("2.csv", 2, more="promo")
        for start in ("--continue-from", "--warm-start"):
            flags = ["--train", data, start, self.first, "--steps", 1]
            self.assertRegex(train(*flags)["warnings"][0], "new.*'promo'|'promo' is new")
            self.assert_refused("train_ctr", *flags, "--strict", words=["--strict", "promo"], ranks=2)

    def test_one_class_is_refused(self):
        data = self.log("2.csv", 2)
        data.write_text(data.read_text().replace("buy", "bought"))
        self.assert_refused("train_ctr", "--train", data, "--continue-from", self.first, words=["one class", "bought"])

    def test_scoring_needs_no_label_and_no_weight(self):
        data = self.log("2.csv", 2)
        expected, text = scores_of(self.first, data), data.read_text()
        data.write_text(re.sub("(?m)^(buy|skip),[123],", r"\1,,", text, count=700))
        np.testing.assert_array_equal(scores_of(self.first, data), expected)
        done = run("predict_ctr", "--model", self.first, "--input", data, ranks=2)
        self.assertRegex(done.stderr, r"(?s)warning: 700 row.*line 2, column 'w'.*\(800 examples")
        output = self.folder / "scores.txt"
        self.assert_refused("predict_ctr", "--model", self.first, "--input", data, "--strict", "--output", output,
                            words=["--strict"])
        self.assertFalse(output.exists())
        data.write_text(text + text)
        np.testing.assert_array_equal(scores_of(self.first, data), [*expected, *expected])


class Weights(DailyTest):
    def test_their_scale_does_not_matter(self):
        digests = {
            train("--train", self.log("1.csv", weight=lambda row: scale * (1 + row % 2)), *self.ROLES, *QUICK,
                  "--epochs", 2)["model_digest"] for scale in (1, 1e-4, 1000)}
        self.assertEqual(len(digests), 1)

    def test_all_zeros_are_refused(self):
        self.assert_refused("train_ctr", "--train", self.log("1.csv", weight=lambda row: 0), *self.ROLES,
                            words=["weight is 0"])

    def test_sampled_negatives_give_scores_for_the_full_traffic(self):
        header, *rows = make_clicks(self.folder / "all.csv", 40000).read_text().splitlines(keepends=True)
        draw, sampled, model = random.Random(1), self.folder / "sampled.csv", self.folder / "model"
        sampled.write_text(header + "".join(row for row in rows if row[0] == "1" or draw.random() < 0.25))
        fresh = make_clicks(self.folder / "fresh.csv", 20000, "--seed", 2)
        rate = np.mean([row[0] == "1" for row in fresh.read_text().splitlines()[1:]])
        held_out = train("--train", sampled, "--negative-rate", 0.25, *QUICK, "--out", model)["eval"]
        self.assertAlmostEqual(scores_of(model, fresh).mean() / rate, 1, delta=0.1)
        self.assertAlmostEqual(sum(each["weight"] * each["label"] for each in held_out["calibration_curve"])
                               / sum(each["weight"] for each in held_out["calibration_curve"]), rate, delta=0.03)
        self.assertIn("--negative-rate", train("--train", sampled, "--warm-start", model, "--steps", 1)["warnings"][0])


class Warnings(DailyTest):
    def test_a_column_that_gives_the_label_away_is_named(self):
        (warning,) = train("--train", self.log("1.csv"), *self.ROLES[:4], *QUICK, "--steps", 1)["warnings"]
        self.assertIn("--ignore paid", warning)

    def test_the_starting_model_is_scored_and_that_survives_a_resume(self):
        monday, tuesday = self.folder / "monday", self.folder / "tuesday"
        train("--train", make_clicks(self.folder / "1.csv", 20000), *QUICK, "--out", monday)
        held_out = make_clicks(self.folder / "eval.csv", 5000, "--seed", 3)
        own = json.loads(run("shardgrad", "compare", monday, monday, "--input", held_out, "--json").stdout)["old"]
        broken = flip_labels(make_clicks(self.folder / "2.csv", 20000, "--seed", 2))
        for start in ("--continue-from", "--warm-start"):
            self.assertIn("far worse", train("--train", broken, start, monday)["warnings"][1])

        flags = ["--train", broken, "--eval", held_out, "--continue-from", monday, "--out", tuesday, "--resume"]
        train(*flags, "--steps", 40)
        self.assert_refused("train_ctr", *flags, "--steps", 50, "--strict", words=["--strict"])
        summary = train(*flags, "--steps", 50, ranks=2)
        self.assertEqual(summary["eval_before"], {"examples": 5000, "auc": own["auc"], "logloss": own["logloss"]})
        self.assertIn("validates worse", summary["warnings"][-1])


class Following(ProgramTest):
    def day(self, number, rows=3000, **options):
        return write(self.folder / f"{number}.csv", day(number, rows, **options))

    def test_thirty_days_in_turn_are_as_good_as_all_at_once(self):
        files, earlier = [self.day(number, 5000) for number in range(30)], ""
        for data in files:
            train("--train", data, "--continue-from", earlier, "--out", earlier := data.with_suffix(""), "--strict")
        train("--train", *files, "--out", self.folder / "anew")
        tomorrow = self.day(30, 30000)
        self.assertGreater(metrics_of(earlier, tomorrow)["auc"],
                           metrics_of(self.folder / "anew", tomorrow)["auc"] - 0.005)

    def test_counts_take_in_all_new_rows_and_old_ones_fade(self):
        def counts(name, item, *flags):
            data = write(self.folder / "items.csv", {"label": np.arange(1000) % 2, "item": np.full(1000, item)})
            train("--train", data, "--steps", 1, "--out", self.folder / name, *flags)
            cells = read_variables(self.folder / name / "model")["counts/sketch/values"]
            return list(np.unique(cells[cells > 0]))
        self.assertEqual(counts("first", "hat", "--no-shuffle"), [1000])
        self.assertEqual(counts("second", "cap", "--continue-from", self.folder / "first"), [875, 1000])
        self.assertEqual(counts("frozen", "cap", "--continue-from", self.folder / "first", "--freeze-variables",
                                "counts/*"), [1000])

    def test_the_average_begins_anew(self):
        train("--train", self.day(0), "--epochs", 5, "--out", self.folder / "first")
        train("--train", self.day(1), "--continue-from", self.folder / "first", "--steps", 3, "--out",
              self.folder / "run")
        (last,) = (self.folder / "run/checkpoints").glob("step-*")
        saved = read_variables(last)
        np.testing.assert_allclose(saved["head/weights/values"].ravel(),
                                   saved["head/weights/slots/last_weights"].ravel(), atol=1e-7)

    def test_a_schedule_that_has_run_out_starts_again(self):
        def second_day(name, *flags):
            train("--train", self.day(0), *QUICK, "--steps", 16, *flags, "--out", self.folder / name)
            moved = train("--train", self.day(1), "--continue-from", self.folder / name, "--strict", "--out",
                          self.folder / f"{name}-next")
            before, after = (read_variables(self.folder / each / "model") for each in (name, f"{name}-next"))
            self.assertGreater(np.abs(after["linear/weights/values"] - before["linear/weights/values"]).max(), 0.005)
            return moved["model_digest"]
        self.assertEqual(second_day("derived", "--schedule", "cosine"),
                         second_day("given", "--schedule", "cosine", "--schedule-steps", 16))
        second_day("halved", "--schedule", "step", "--schedule-steps", 2)

    def test_a_lower_limit_keeps_the_common_ids(self):
        draw = np.random.default_rng(0)
        common = {"label": draw.integers(2, size=5000),
                  "item": np.char.add("c", draw.integers(50, size=5000).astype(str))}
        rare = {"label": draw.integers(2, size=1000), "item": np.char.add("r", np.arange(1000).astype(str))}
        files = [write(self.folder / "common.csv", common), write(self.folder / "rare.csv", rare)]
        train("--train", *files, *QUICK, "--epochs", 1, "--out", self.folder / "all")
        for eviction in ("least_recent", "least_frequent"):
            train("--train", *files, "--continue-from", self.folder / "all", "--steps", 0, "--max-keys", 100,
                  "--eviction", eviction, "--strict", "--out", self.folder / eviction, ranks=2)
            np.testing.assert_array_equal(scores_of(self.folder / eviction, files[0]),
                                          scores_of(self.folder / "all", files[0]))


class Recipe(ProgramTest):
    def test_it_publishes_on_sound_days_alone(self):
        script = re.search("```bash\n(.*?)```", (ROOT / "docs/time.md").read_text(), re.DOTALL)[1]
        (self.folder / "daily.sh").write_text(script)
        faults = {3: lambda rows: {"label": 1 - rows["label"]}, 5: lambda rows: {"price": 100 * rows["price"]},
                  7: lambda rows: {"item": np.char.upper(rows["item"])}, 9: lambda rows: {"time": np.full(6000, "")},
                  10: lambda rows: {"time": rows["time"] + 10**9},
                  12: lambda rows: {"label": rows["label"] * (np.arange(6000) < 5400)}}

        def rows_of(number):
            weekday = np.full(6000, calendar.day_abbr[number % 7])
            session = np.arange(6000) // 4 + 1500 * number
            return day(number, 6000, turnover=100) | {"date": np.full(6000, f"2024-01-{number + 1:02}"),
                                                      "session": session, "weekday": weekday,
                                                      "weekend": np.full(6000, number % 7 // 5)}
        write(self.folder / "trusted.csv", rows_of(14))
        for number in range(14):
            rows = rows_of(number)
            write(self.folder / f"{number}.csv", rows | faults.get(number, lambda rows: {})(rows))
            done = subprocess.run(["bash", "daily.sh", str(number)], cwd=self.folder, capture_output=True, text=True,
                                  env=os.environ | {"PATH": f"{BUILD}/apps:{os.environ['PATH']}"})
            self.assertEqual(done.returncode != 0, number in faults, f"day {number}: {done.stdout}{done.stderr}")
            self.assertEqual((self.folder / "published").readlink().name == str(number), number not in faults)


if __name__ == "__main__":
    unittest.main()
