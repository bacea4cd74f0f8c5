"""train_retrieval: what it learns, its bits, and its runs."""

import collections
import datetime
import gzip
import hashlib
import json
import shutil
import sys
import unittest

from programs import ROOT, command, make_clicks, run, train
from saved_runs import logged, plotted_steps, repeatable, saved_steps
from taste_log import MODELS, SMALL, LogTest, by_subject, fit, make_log, recommend, write_rows

EARLY = ["--patience", 2, "--eval-every", 22]


class Learning(LogTest):
    def test_each_model_beats_popular_items_by_the_metrics_of_its_own_lists(self):
        more, _ = make_log([0, 1, 2, 900], seed=5)  # several items for some, seen ones, and a new user
        test = write_rows(self.test, self.later + more, ["user", "item"])
        everyone = write_rows(self.folder / "everyone.csv", self.rows + [{"user": "u900"}])
        for model, least in {"mf": 0.8, "two_tower": 0.7, "sasrec": 0.9}.items():
            with self.subTest(model):
                out, lists = self.folder / model, self.folder / f"{model}.csv"
                scores = fit(*self.flags(model), "--eval", test, "--epochs", 12, "--out", out, ranks=2)["eval"]
                self.assertGreater(scores["recall"], least)
                self.assertLess(scores["popular"]["recall"], 0.15)
                self.assertEqual(scores["unknown_users"], 1)
                run("recommend", "--model", out, "--input", everyone, "--output", lists, ranks=3)
                oracle = json.loads(run(ROOT / "scripts/retrieval-metrics", lists, test, "--train", self.log).stdout)
                for name in ("users", "recall", "ndcg", "mrr", "coverage"):
                    self.assertAlmostEqual(scores[name], oracle[name], 9, name)

    def test_popular_counts_no_held_out_row(self):
        # Everyone's last item is the same, and so would be the most popular.
        write_rows(self.log, self.rows + [row | {"item": "last", "time": 99} for row in self.later])
        summary = fit("--train", self.log, "--time", "time", "--model", "popular", "--out", self.out)
        self.assertEqual((summary["validation"]["users"], summary["validation"]["recall"]), (400, 0))
        newcomer = write_rows(self.folder / "new.csv", [{"user": "new", "item": ""}])
        counts = collections.Counter(row["item"] for row in self.rows)
        best = recommend("--model", self.out, "--input", newcomer)
        self.assertEqual([float(row["score"]) for row in best], [400, *sorted(counts.values(), reverse=True)[:9]])

    def test_sampled_negatives_estimate_the_loss_over_all_items(self):
        write_rows(self.log, self.rows + [row | {"item": f"hit{i % 3}"} for i, row in enumerate(self.rows)])
        frozen = ["--train", self.log, "--epochs", 2, "--lr", 0, "--temperature", 1]
        whole = fit(*frozen)["train_loss"]
        for share in (0, 0.5):
            sampled = fit(*frozen, "--negatives", 100, "--popular-negatives", share)["train_loss"]
            self.assertNotEqual(sampled, whole)
            self.assertAlmostEqual(sampled, whole, delta=0.02)

    def test_the_refit_is_a_run_of_the_best_length_on_all_rows(self):
        for model in MODELS:
            with self.subTest(model):
                summary = fit(*self.flags(model), "--patience", 1)
                self.assertGreater(summary["steps"], summary["best_step"])
                self.assertEqual(summary["model_digest"],
                                 fit(*self.flags(model), "--epochs", round(summary["epochs"]))["model_digest"])

    def test_without_a_refit_the_best_model_stays(self):
        summary = fit(*self.flags(), "--patience", 8, "--no-refit", "--out", self.out)
        self.assertLess(summary["best_step"], summary["steps"])
        again = fit(*self.flags(), "--no-refit", "--steps", summary["best_step"])
        self.assertEqual((again["model_digest"], again["eval"]), (summary["model_digest"], summary["eval"]))


class Runs(LogTest):
    def test_the_bits_do_not_depend_on_ranks_or_threads(self):
        for model in MODELS:
            with self.subTest(model):
                flags = [*self.flags(model), *EARLY, "--popular-negatives", 0.3, "--eval", self.test]
                summaries = [repeatable(fit(*flags, "--threads", threads, ranks=ranks))
                             for ranks, threads in [(1, 1), (1, 3), (4, 1)]]
                self.assertEqual(summaries[1:], [summaries[0]] * 2)

    def test_a_run_resumes_from_any_checkpoint_on_other_ranks(self):
        day1 = write_rows(self.folder / "day1.csv", [row for row in self.rows if row["time"] < 3])
        fit("--train", day1, *SMALL, "--time", "time", "--user-features", "club", "--item-features", "genre",
            "--patience", 1, "--out", self.folder / "day1")
        for name, flags in {"new": self.flags("sasrec"),
                            "continued": ["--train", self.log, "--continue-from", self.folder / "day1"]}.items():
            whole = self.folder / name
            expected = fit(*flags, *EARLY, "--checkpoint-every", 11, "--keep", 1000, "--out", whole)
            steps = saved_steps(whole)
            last_validated = max(line["step"] for line in logged(whole) if "eval" in line)
            for kept in (steps[1], last_validated, steps[-2]):
                with self.subTest(name, kept=kept):
                    cut = shutil.copytree(whole, self.folder / f"{name}{kept}")
                    for gone in ["model", *(f"checkpoints/step-{step}" for step in steps if step > kept)]:
                        shutil.rmtree(cut / gone)
                    self.assertEqual(repeatable(fit("--out", cut, "--resume", ranks=3)), repeatable(expected))
                    self.assertEqual(logged(cut), logged(whole))
                    self.assertEqual(plotted_steps(cut), [line["step"] for line in logged(whole)])
                    self.assert_same_bits(cut / "model", whole / "model")
                    run("shardgrad", "verify", cut)

    def test_a_run_can_be_made_longer_unless_it_is_to_refit(self):
        for name, flags in {"fixed": ["--steps", 9], "early": ["--no-refit", *EARLY]}.items():
            fit(*self.flags(), *flags, "--out", self.folder / name)
            self.assertEqual(fit("--out", self.folder / name, "--resume", "--steps", 500, ranks=2)["model_digest"],
                             fit(*self.flags(), *flags, "--steps", 500)["model_digest"])
        fit(*self.flags(), *EARLY, "--out", self.out)
        self.assert_refused("train_retrieval", "--out", self.out, "--resume", "--steps", 500, words=["--continue-from"])

    def test_corrected_data_may_have_other_items_than_the_best_checkpoint(self):
        first = fit(*self.flags(), "--no-refit", *EARLY, "--out", self.out)
        write_rows(self.log, self.rows + [{**self.rows[0], "item": "forgotten"}])
        self.assertEqual(fit("--out", self.out, "--resume", "--accept-changes")["items"], first["items"] + 1)
        lists = recommend("--model", self.out, "--input", self.log, "--top", first["items"] + 1, "--keep-seen")
        self.assertIn("forgotten", {row["item"] for row in lists})

    def test_config_toml_repeats_the_run_and_changes_are_refused(self):
        first = fit(*self.flags("two_tower"), "--epochs", 2, "--out", self.out)
        self.assertEqual(fit("--config", self.out / "config.toml", ranks=2)["model_digest"], first["model_digest"])
        resume = ["train_retrieval", "--out", self.out, "--resume", "--epochs", 3]
        self.assert_refused(*resume, "--dim", 8, words=["--dim", "16"])
        write_rows(self.log, self.rows[1:])
        self.assert_refused(*resume, words=["log.csv", "--accept-changes"])
        self.assertIn("train data", fit(*resume[1:], "--accept-changes")["changes"][0])

    def test_a_second_day_adds_to_what_the_model_knows(self):
        fit(*self.flags(), "--epochs", 8, "--out", self.out)
        rows, _ = make_log(range(400, 440), seed=1)
        day2 = write_rows(self.folder / "day2.csv", rows + [{"user": "u400", "item": "novelty"}])
        summary = fit("--train", day2, "--continue-from", self.out, "--out", self.folder / "next", ranks=2)
        self.assertEqual((summary["items"], summary["epochs"]), (201, 8))
        lists = by_subject(recommend("--model", self.folder / "next", "--input", self.log, day2, "--top", 1))
        self.assertEqual(len(lists), 440)
        self.assertGreater(sum(items[0].startswith(f"i{int(user[1:]) % 8}-") for user, items in lists.items()), 420)

    def test_a_sweep_ranks_by_recall(self):
        plan = self.folder / "sweep.toml"
        plan.write_text(f'program = "{command("train_retrieval")[0]}"\n[flags]\ntrain = "{self.log}"\n'
                        'no-refit = true\nepochs = 3\n[grid]\nlr = [0, 0.05]\n')
        run(sys.executable, ROOT / "scripts/sweep", plan, "--out", self.out)
        self.assertRegex((self.out / "report.txt").read_text(), r"(?s)recall.*0\.05")
        self.assertIn("Validation Recall", (self.out / "report.html").read_text())


class Input(LogTest):
    def digest(self, *flags):
        """Of the weights alone, since the histories keep the times as they were written."""
        shutil.rmtree(self.out, ignore_errors=True)
        fit(*SMALL, "--model", "sasrec", "--time", "time", "--half-life", "none", "--steps", 4, "--out", self.out,
            *flags)
        run("recommend", "--model", self.out, "--vectors", "items", "--output", self.folder / "items.npy")
        return hashlib.sha256((self.folder / "items.npy").read_bytes()).hexdigest()

    def test_other_forms_of_a_log_give_the_same_model(self):
        def timed(spell):
            return [row | {"time": spell(row["time"])} for row in self.rows]

        start = datetime.datetime(2024, 2, 28, 20, tzinfo=datetime.UTC)
        zones = [datetime.timezone(datetime.timedelta(hours=hours)) for hours in (-7, 5)]
        forms = {
            "dates.csv": timed(lambda t: (start + datetime.timedelta(hours=t)).astimezone(zones[t % 2]).isoformat()),
            "nanoseconds.csv": timed(lambda t: 1_700_000_000_000_000_000 + t),
            "fractions.csv": timed(lambda t: t / 8 - 0.6),
            "sorted.csv": sorted(self.rows, key=lambda row: row["time"])}
        expected = self.digest("--train", self.log)
        for name, rows in forms.items():
            self.assertEqual(self.digest("--train", write_rows(self.folder / name, rows)), expected, name)
        (self.folder / "parts").mkdir()
        write_rows(self.folder / "parts/a.tsv", self.rows[:900], ["time", "item", "user"], delimiter="\t")
        packed = gzip.compress(write_rows(self.folder / "b.csv", self.rows[900:]).read_bytes())
        (self.folder / "parts/b.csv.gz").write_bytes(packed)
        self.assertEqual(self.digest("--train", self.folder / "parts"), expected)

    def test_bad_rows_are_named_or_skipped(self):
        expected = self.digest("--train", self.log)
        for change, words in [({"time": "soon"}, ["'soon'", "'time'"]), ({"item": "NULL"}, ["'item'", "no item"])]:
            write_rows(self.log, [*self.rows[:7], self.rows[0] | change, *self.rows[7:]])
            self.assert_refused("train_retrieval", *self.flags("sasrec"), words=["line 9", *words], ranks=2)
            self.assertEqual(self.digest("--train", self.log, "--skip-bad-rows", 1), expected)

    def test_mistakes_are_named(self):
        singles = write_rows(self.folder / "singles.csv", self.later)
        for flags, words in [
                (["--train", self.log, "--item", "itme"], ["--item", "'item'"]),
                (["--train", self.log, "--item", "user"], ["'user'", "twice"]),
                (["--train", self.log, "--model", "sasrec"], ["--time"]),
                (["--train", self.log, "--model", "mf", "--user-features", "club"], ["two_tower"]),
                (["--train", self.log, "--holdout", "1h"], ["--time"]),
                (["--train", self.log, "--time", "time", "--holdout", "1h"], ["--holdout"]),
                (["--train", self.log, "--time", "time", "--half-life", "1h"], ["--half-life", "number"]),
                (["--train", self.log, "--keep-seen", "--drop-seen"], ["not both"]),
                (["--train", self.log, "--model", "repeat", "--drop-seen"], ["--drop-seen"]),
                (["--train", self.log, "--label", "club", "--positive", "none of them"], ["--positive"]),
                (["--train", singles, "--model", "mf"], ["hold one out"]),
                (["--train", singles, "--model", "sasrec", "--time", "time", "--epochs", 1], ["two rows"])]:
            self.assert_refused("train_retrieval", *flags, words=words, ranks=2)

    def test_the_two_trainers_refuse_each_others_models(self):
        clicks, other = make_clicks(self.folder / "clicks.csv", 500), self.folder / "ctr"
        train("--train", clicks, "--steps", 1, "--out", other)
        fit(*self.flags(), "--steps", 1, "--out", self.out)
        self.assert_refused("recommend", "--model", other, "--input", self.log, words=["predict_ctr"])
        self.assert_refused("predict_ctr", "--model", self.out, "--input", clicks, words=["recommend"])
        for start in ("--continue-from", "--warm-start"):
            self.assert_refused("train_retrieval", "--train", self.log, start, other, words=["train_ctr"])
            self.assert_refused("train_ctr", "--train", clicks, start, self.out, words=["train_retrieval"])


if __name__ == "__main__":
    unittest.main()
