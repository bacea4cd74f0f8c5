"""Which rows a run validates on, and the refit that then trains on them."""

import shutil
import unittest

import numpy as np

from programs import ProgramTest, read_variables, run, train
from saved_runs import saved_steps
from timed_log import DAY, START, day, days, metrics_of, shuffled, take, write

QUICK = ["--model", "lr", "--threads", 1]


class HoldoutTest(ProgramTest):
    def setUp(self):
        super().setUp()
        self.log, self.out = days(10, 300), self.folder / "run"

    def file(self, columns, without=(), name="log.csv"):
        return write(self.folder / name, columns, without)

    def assert_validates_on(self, rows, *flags, without=(), **options):
        """The reported metrics must be those of the validated model on exactly these rows."""
        shutil.rmtree(self.out, ignore_errors=True)
        reported = train(*flags, "--no-refit", "--out", self.out, **options)["eval"]
        expected = metrics_of(self.out, self.file(rows, without, "held.csv"))
        self.assertEqual((reported["examples"], reported["logloss"]), (len(rows["label"]), expected["logloss"]))


class Latest(HoldoutTest):
    def test_in_any_order_of_rows_and_files(self):
        halves = [self.file(take(self.log, part), name=name)
                  for name, part in [("a.csv", slice(1500, None)), ("b.csv", slice(1500))]]
        for files, ranks in [(halves[::-1], 1), (halves, 2), ([self.file(shuffled(self.log))], 3)]:
            self.assert_validates_on(take(self.log, slice(-300, None)), "--train", *files, *QUICK, ranks=ranks)

    def test_a_span_ends_with_the_log_and_not_with_a_slip(self):
        time = self.log["time"]
        time[5] += 9000 * DAY
        flags = ["--train", self.file(shuffled(self.log)), *QUICK, "--holdout"]
        self.assert_validates_on(take(self.log, time > time[-1] - 1.5 * DAY), *flags, "36h")
        self.assert_refused("train_ctr", *flags, "2w", words=["--holdout 2w", "two thirds"])
        self.assert_refused("train_ctr", *flags, "2d", "--time", "", words=["--holdout 2d", "--time"], ranks=2)

    def test_a_date_is_held_out_whole_unless_it_is_the_only_one(self):
        dates = self.log | {"time": self.log["time"] // (4 * DAY) * (4 * DAY)}
        self.assert_validates_on(take(dates, dates["time"] == dates["time"][-1]), "--train", self.file(dates), *QUICK)
        for spilt in (0, 2):
            single = self.file(self.log | {"time": START + DAY * (np.arange(3000) >= 3000 - spilt)})
            self.assertEqual(train("--train", single, *QUICK)["eval"]["examples"], 300)

    def test_a_search_judges_on_them_and_then_trains_on_all(self):
        summary = train("--train", self.file(shuffled(self.log)), *QUICK, "--auto", "--effort", 0.001, "--out",
                        self.out)
        self.assertEqual(summary["eval"]["examples"], 300)
        first = metrics_of(self.out / "search/1", self.file(take(self.log, slice(-300, None))))
        self.assertAlmostEqual(summary["search"]["ranking"][0]["loss"], first["logloss"], 5)
        self.assertEqual(summary["keys"], train("--train", self.file(self.log), *QUICK, "--epochs", 1)["keys"])


class Groups(HoldoutTest):
    def sessions(self):
        session = np.repeat(np.arange(500), 6)
        return {"label": np.random.default_rng(0).integers(2, size=500)[session],
                "session": np.char.add("s", session.astype(str))}

    def test_sessions_are_not_learnt_by_heart(self):
        flags = [*QUICK, "--epochs", 3, "--holdout", 0.2]
        in_runs, mixed = self.file(self.sessions()), self.file(shuffled(self.sessions()), name="mixed.csv")
        self.assertEqual(train("--train", in_runs, *flags)["eval"]["auc"], 0.5)
        self.assertGreater(train("--train", mixed, *flags)["eval"]["auc"], 0.95)
        one_date = self.file(self.sessions() | {"date": np.full(3000, "2024-01-01")}, name="dated.csv")
        self.assertEqual(train("--train", one_date, *flags, "--holdout-by", "date")["eval"]["auc"], 0.5)
        self.assertEqual(train("--train", mixed, *flags, "--holdout-by", "session", ranks=2)["eval"]["auc"], 0.5)

    def test_folds_cover_each_group_once(self):
        flags, left_out = ["--train", self.file(self.sessions()), *QUICK, "--epochs", 1], []
        train(*flags, "--out", self.out)
        keys = read_variables(self.out / "model")["embedding/table/keys"]
        for fold in range(5):
            train(*flags, "--holdout", 0.2, "--fold", fold, "--out", self.folder / str(fold))
            left_out += list(np.setdiff1d(keys, read_variables(self.folder / f"{fold}/model")["embedding/table/keys"]))
        self.assertEqual(sorted(left_out), list(keys))

    def test_mistakes_are_named(self):
        flags = ["--train", self.file(self.sessions() | {"shop": np.full(3000, "one")}), "--holdout-by"]
        self.assert_refused("train_ctr", *flags, "sesion", words=["--holdout-by", "'session'"], ranks=2)
        self.assert_refused("train_ctr", *flags, "shop", words=["'shop'", "too few"], ranks=2)


class Overlap(HoldoutTest):
    def continuing(self, rows, without=(), order=lambda rows: rows):
        first = self.folder / "first"
        shutil.rmtree(first, ignore_errors=True)
        train("--train", self.file(take(self.log, slice(2000)), without), *QUICK, "--out", first)
        return ["--train", self.file(order(take(self.log, rows)), without), "--continue-from", first]

    def test_only_new_rows_are_held_out(self):
        for without, order in [(["time"], lambda rows: rows), ([], lambda rows: rows), ([], shuffled)]:
            flags = self.continuing(np.r_[300:2000, 2100:2200], without, order)
            self.assert_validates_on(take(self.log, slice(2100, 2200)), *flags, without=without, ranks=2)

    def test_rows_that_come_again_changed_are_known_by_their_time(self):
        flags = self.continuing(slice(500, 2100), order=lambda rows: rows | {"price": rows["price"].round(1)})
        self.assertEqual(train(*flags)["eval"]["examples"], 100)

    def test_without_rows_that_are_surely_new_nothing_is(self):
        for rows, order in [(slice(2000), lambda rows: rows), (slice(100, 2100), shuffled)]:
            summary = train(*self.continuing(rows, ["time"], order))
            self.assertEqual((summary["examples"], "eval" in summary), (2000, False))
            self.assertIn("none is left to validate on", summary["warnings"][0])

    def test_rows_that_are_equal_by_chance_are_new(self):
        for number in range(2):
            draw = np.random.default_rng(number)
            site = draw.integers(6, size=3000)
            data = self.file({"label": (draw.random(3000) < site / 6).astype(int), "site": site})
            summary = train("--train", data, *QUICK, "--continue-from", self.folder / "0" if number else "", "--out",
                            self.folder / str(number), "--strict")
            self.assertEqual(summary["eval"]["examples"], 300)


class Refit(HoldoutTest):
    def test_it_is_a_run_on_all_rows_that_reports_the_validation(self):
        flags = ["--train", self.file(shuffled(self.log)), "--hidden", 8]
        refitted, validated = train(*flags, ranks=2), train(*flags, "--no-refit")
        self.assertEqual((refitted["eval"], refitted["best_step"]), (validated["eval"], validated["best_step"]))
        self.assertEqual(refitted["steps"], validated["steps"] + refitted["refit_steps"])
        self.assertEqual(refitted["model_digest"], train(*flags, "--steps", refitted["refit_steps"])["model_digest"])
        self.assertGreater(refitted["keys"], validated["keys"])

    def test_large_data_goes_on_from_its_best_step(self):
        item = np.arange(501_000) // 1000
        flags = ["--train", self.file({"label": item % 2, "item": item}), "--categorical", "item", *QUICK,
                 "--patience", 1, "--holdout-by", "tail"]
        summary = train(*flags)
        self.assertEqual((summary["refit_steps"], summary["keys"]), (-(-50_100 // 2048), 501))

    def test_both_forms_resume_from_any_step(self):
        first = self.folder / "first"
        train("--train", self.file(take(self.log, slice(1000))), "--hidden", 8, "--out", first)
        for name, rows in [("anew", slice(1000, 2000)), ("onward", slice(500, 1500))]:
            whole = self.folder / name
            summary = train("--train", self.file(shuffled(take(self.log, rows))), "--continue-from", first,
                            "--holdout", 0.3, "--patience", 2, "--checkpoint-every", 1, "--keep", 1000, "--out", whole)
            steps, refit = saved_steps(whole), summary["refit_steps"]
            self.assertEqual(refit == 5, name == "onward")
            for kept, ranks in [(steps[1], 1), (steps[-1] - refit, 2), (steps[-1] - refit + 1, 3), (steps[-2], 1)]:
                cut = shutil.copytree(whole, self.folder / f"{name}-{kept}")
                for gone in ["model", *(f"checkpoints/step-{step}" for step in steps if step > kept)]:
                    shutil.rmtree(cut / gone)
                resumed = train("--out", cut, "--resume", ranks=ranks)
                for field in ("model_digest", "eval", "eval_before", "steps", "examples"):
                    self.assertEqual(resumed[field], summary[field], (name, kept, field))

    def test_its_length_is_fixed(self):
        summary = train("--train", self.file(self.log), *QUICK, "--out", self.out)
        self.assert_refused("train_ctr", "--out", self.out, "--resume", "--epochs", 500, words=["--continue-from"])
        self.assertEqual(train("--out", self.out, "--resume", "--steps", 1)["model_digest"], summary["model_digest"])

    def test_bad_rows_count_once(self):
        price = self.log["price"].astype(object)
        price[[10, 2990]] = "free"
        done = run("train_ctr", "--train", self.file(shuffled(self.log | {"price": price})), *QUICK,
                   "--skip-bad-rows", 1)
        self.assertIn("skipped 2 bad rows", done.stdout)
        self.assertEqual(done.stderr.count("'free'"), 2)

    def test_it_needs_no_file_of_vectors(self):
        vectors = self.folder / "items.txt"
        vectors.write_text("".join(f"i{item} {item % 3} 1\n" for item in range(500)))
        summary = train("--train", self.file(day(0, 1000)), "--init-embedding", f"item={vectors}", "--hidden", 8,
                        "--checkpoint-every", 5, "--keep", 1000, "--out", self.out)
        vectors.unlink()
        for step in saved_steps(self.out)[2:]:
            shutil.rmtree(self.out / f"checkpoints/step-{step}")
        self.assertEqual(train("--out", self.out, "--resume")["model_digest"], summary["model_digest"])


if __name__ == "__main__":
    unittest.main()
