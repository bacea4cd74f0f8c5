"""scripts/sweep and scripts/report, with real trainers."""

import csv
import html.parser
import json
import signal
import statistics
import subprocess
import time
import unittest

from programs import BUILD, ROOT, ProgramTest, command, make_clicks, run, train

SWEEP, REPORT = ROOT / "scripts/sweep", ROOT / "scripts/report"


class Page(html.parser.HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts, self.links = [], [], []
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.texts.append(data.strip())


class Experiments(ProgramTest):
    def setUp(self):
        super().setUp()
        self.data, self.out = make_clicks(self.folder / "clicks.csv", 2000), self.folder / "out"

    def sweep(self, top, tables, program="train_ctr", steps=20):
        path = self.folder / "sweep.toml"
        path.write_text(f'program = "{BUILD}/apps/{program}"\n{top}\n[flags]\ntrain = "{self.data}"\n'
                        f"holdout = 0.2\nsteps = {steps}\nthreads = 1\n{tables}")
        return [path, "--out", self.out]

    def ranking(self):
        with (self.out / "report.csv").open(newline="") as file:
            return list(csv.DictReader(file))

    def finished(self):
        return {path: path.stat().st_mtime_ns for path in self.out.glob("*/summary.json")}

    def test_pruning_finds_the_best_in_less_work_and_repeats_itself(self):
        def sweep(top):
            grid = '[grid]\nlr = [1e-4, 0.002, 0.1, 0.01]\nmodel = ["fm", "lr"]'
            run(SWEEP, *self.sweep(f'objective = "logloss"\n{top}', grid, steps=64))
            steps = [json.loads(path.read_text().splitlines()[-1])["step"] for path in self.out.glob("*/metrics.jsonl")]
            rows = [(row["lr"], row["model"], row["logloss_mean"], row["problem"]) for row in self.ranking()]
            return rows, sum(steps)

        full, all_steps = sweep("parallel = 2")
        self.out = self.folder / "pruned"
        pruned, steps = sweep('prune = "halving"\nparallel = 3')
        self.assertEqual(pruned[0], full[0])
        self.assertEqual([row[3].rpartition(" ")[2] for row in pruned], ["", "16", "8", "8", "4", "4", "4", "4"])
        self.assertLess(steps, all_steps / 2)
        self.assertEqual(sweep('prune = "halving"'), (pruned, steps))
        self.out = self.folder / "again"
        self.assertEqual(sweep('prune = "halving"'), (pruned, steps))

    def test_other_code_or_data_is_never_averaged(self):
        flags = ["--train", self.data, "--holdout", 0.2, "--steps", 5]
        runs = [self.folder / name for name in "abcd"]
        train(*flags, "--out", runs[0], program="examples/xdeepfm")
        train(*flags, "--out", runs[1], "--seed", 1, program="examples/xdeepfm", ranks=2)
        train(*flags, "--out", runs[2], "--seed", 2, "--plugin", BUILD / "apps/examples/xdeepfm.so")
        make_clicks(self.data, 2001)
        train(*flags, "--out", runs[3], "--seed", 3, program="examples/xdeepfm")
        run(REPORT, *runs, "--out", self.out)
        self.assertEqual(sorted(row["runs"] for row in self.ranking()), ["1", "1", "2"])
        self.assertEqual(len({(row["code"], row["data"]) for row in self.ranking()}), 3)

    def test_programs_are_ranked_by_any_metric(self):
        path = self.folder / "sweep.toml"
        path.write_text(f'objective = "missed"\n[flags]\ntrain = "{self.data}"\nholdout = 0.2\nkind = "quantiles"\n'
                        f'plugin = "{BUILD}/tests/apps/workbench.so"\n'
                        f'[grid]\nprogram = ["{BUILD}/apps/train_ctr"]\nsteps = [0, 60]')
        run(SWEEP, path, "--out", self.out)
        best, worst = self.ranking()
        self.assertLess(float(best["missed_mean"]), float(worst["missed_mean"]))
        page = (self.out / "report.html").read_text()
        for words in ("Validation missed", "kind=quantiles", str(self.data), "steps=60 -->"):
            self.assertIn(words, page)

    def test_a_grid_is_ranked_by_the_mean_over_seeds(self):
        run(SWEEP, *self.sweep("ranks = 2\nseeds = [1, 2]", '[grid]\nmodel = ["fm"]\nlr = [1e-4, 0.05]'))
        best, worst = self.ranking()
        aucs = [train("--train", self.data, "--holdout", 0.2, "--steps", 20, "--model", "fm", "--lr", 0.05,
                      "--seed", seed)["eval"]["auc"] for seed in (1, 2)]
        self.assertEqual((best["lr"], float(best["auc_mean"]), float(best["auc_std"])),
                         ("0.05", statistics.mean(aucs), statistics.stdev(aucs)))
        self.assertLess(float(worst["auc_mean"]), float(best["auc_mean"]))
        page = Page(self.out / "report.html")
        self.assertEqual(page.tags.count("svg"), 4)
        self.assertTrue(all(link.startswith("#") for link in page.links))

    def test_an_interrupted_sweep_repeats_no_finished_trial(self):
        arguments = self.sweep("seeds = [1, 2, 3]", 'model = "fm"', steps=3000)
        with subprocess.Popen(command(SWEEP, *arguments), stderr=subprocess.DEVNULL) as sweep:
            while len(list(self.out.glob("*/metrics.jsonl"))) < 2 and sweep.poll() is None:
                time.sleep(0.005)
            sweep.send_signal(signal.SIGINT)
        self.assertEqual(sweep.returncode, 75)
        before = self.finished()
        run(SWEEP, *arguments)
        self.assertTrue(0 < len(before) < len(self.finished()) == 3)
        self.assertLess(before.items(), self.finished().items())

    def test_an_interruption_is_not_lost_while_a_trial_starts(self):
        deaf = self.folder / "deaf"
        deaf.write_text(f'#!/bin/sh\ntrap "" USR1\ntouch {deaf}.started\nsleep 0.3\nexec mpirun "$@"\n')
        deaf.chmod(0o755)
        arguments = self.sweep(f'launcher = ["{deaf}"]', 'model = "fm"', steps=10**9)
        sweep = subprocess.Popen(command(SWEEP, *arguments), stderr=subprocess.DEVNULL)
        self.addCleanup(sweep.kill)
        while not deaf.with_suffix(".started").exists() and sweep.poll() is None:
            time.sleep(0.005)
        sweep.send_signal(signal.SIGINT)
        self.assertEqual(sweep.wait(120), 75)

    def test_values_that_would_be_lost_are_refused(self):
        for tables, words in {"lr = nan": "finite", "batch_size = 8\nbatch-size = 9": "twice"}.items():
            self.assertIn(words, run(SWEEP, *self.sweep("", tables), status=2).stderr)

    def test_a_run_counts_once_and_its_damaged_log_is_named(self):
        train("--train", self.data, "--steps", 2, "--out", self.out)
        self.assertIn(" 1/1 ", run(REPORT, self.out, "out", cwd=self.folder).stdout)
        (self.out / "metrics.jsonl").write_text("xx\n")
        self.assertIn("metrics.jsonl is damaged", run(REPORT, self.out, status=2).stderr)

    def test_a_failed_trial_stops_no_other_and_its_text_stays_text(self):
        hostile = '=1+1<script>alert("x")</script>'
        done = run(SWEEP, *self.sweep("", f"[grid]\ntower_width = [4]\nignore = ['{hostile}', 'price']",
                                      program="examples/custom_model"), status=1)
        self.assertIn("failed with status 2", done.stderr)
        good, bad = self.ranking()
        self.assertEqual((good["finished"], bad["finished"], bad["ignore"]), ("1", "0", "'" + hostile))
        self.assertIn("no column", bad["problem"])
        page = Page(self.out / "report.html")
        self.assertIn(hostile, page.texts)
        self.assertNotIn("script", page.tags)

    def test_a_random_search_is_seeded_and_can_grow(self):
        def draws(count):
            tables = "[random]\nlr = { log_uniform = [1e-4, 1] }\ndim = { integer = [2, 4] }"
            listing = run(SWEEP, *self.sweep(f"trials = {count}", tables), "--dry-run").stdout
            return [[json.loads(word.split("=")[1]) for word in line.split()] for line in listing.splitlines()]

        many = draws(200)
        self.assertEqual(many[:5], draws(5))
        self.assertEqual({dim for _, dim, _ in many}, {2, 3, 4})
        self.assertTrue(70 < sum(1e-4 <= rate < 1e-2 for rate, _, _ in many) < 130)

    def test_mistakes_in_a_sweep_are_named(self):
        for top, tables, words in [("seed = [1]", "", ["seed", "seeds"]), ("ranks = 0", "", ["ranks"]),
                                   ("", "[grid]\nlr = 0.1", ["lr", "list"]), ("", "[grid]\nsteps = [1]", ["steps"]),
                                   ("trials = 2", "[random]\nlr = { normal = [0, 1] }", ["log_uniform"]),
                                   ("", "[grid\n", ["line 8"])]:
            self.assert_refused(SWEEP, *self.sweep(top, tables), words=words)

    def test_plain_runs_are_grouped_by_what_differs(self):
        folders = [self.folder / name for name in "abc"]
        for folder, dim, seed in zip(folders, (2, 2, 3), (1, 2, 1)):
            train("--train", self.data, "--steps", 5, "--dim", dim, "--seed", seed, "--out", folder)
        run(REPORT, *folders, "--out", self.out)
        self.assertEqual({row["dim"]: row["runs"] for row in self.ranking()}, {"2": "2", "3": "1"})
        self.assertIn("tabular", run(REPORT, folders[0]).stdout)
        self.assert_refused(REPORT, self.folder, words=["config.toml"])

    def test_importance_and_a_comparison_are_plotted(self):
        self.data.write_text(self.data.read_text().replace("site", "$\\oops$--><script>", 1))
        train("--train", self.data, "--steps", 5, "--out", self.out)
        run(REPORT, self.out)
        plain = Page(self.out / "report.html").tags.count("svg")
        ranks, change = self.folder / "importance.json", self.folder / "comparison.json"
        ranks.write_text(run("shardgrad", "importance", self.out, "--input", self.data, "--json").stdout)
        change.write_text(
            run("shardgrad", "compare", self.out, self.out, "--input", self.data, "--by", "device", "--json").stdout)
        run(REPORT, self.out, "--importance", ranks, "--comparison", change)
        page = Page(self.out / "report.html")
        self.assertEqual((page.tags.count("svg"), "script" in page.tags), (plain + 2, False))
        self.assert_refused(REPORT, self.out, "--importance", change, words=[change, "importance --json"])


if __name__ == "__main__":
    unittest.main()
