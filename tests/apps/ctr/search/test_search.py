"""--auto: what it finds, its bits, and the one model that it leaves."""

import json
import random
import shutil
import subprocess
import time
import unittest

import numpy as np

from programs import ProgramTest, command, run, train

QUICK = ["--auto", "--effort", 0.03, "--hidden", 16, "--patience", 2]


class Search(ProgramTest):
    def setUp(self):
        super().setUp()
        self.data, self.test = self.ruled_by_a_pair("train.csv", 4000, 1), self.ruled_by_a_pair("test.csv", 1000, 2)
        self.out = self.folder / "run"

    def ruled_by_a_pair(self, name, rows, seed):
        draw, lines = random.Random(seed), ["label,user,item,site,hour,price"]
        for _ in range(rows):
            user, item = draw.randrange(25), draw.randrange(25)
            likes = random.Random(100 * user + item).random() < 0.5
            label = int(draw.random() < (0.9 if likes else 0.1))
            lines.append(f"{label},u{user},i{item},s{draw.randrange(9)},h{draw.randrange(24)},{draw.random():.3f}")
        (self.folder / name).write_text("\n".join(lines) + "\n")
        return self.folder / name

    def test_it_finds_the_pair_and_leaves_a_model_that_every_tool_takes(self):
        summary = train("--train", self.data, "--eval", self.test, *QUICK, "--out", self.out)
        self.assertEqual(summary["search"]["crosses"][0], "item:user")
        self.assertAlmostEqual(sum(entry["weight"] for entry in summary["search"]["ranking"]), 1)
        plain = train("--train", self.data, "--hidden", 16, "--out", self.folder / "plain", "--eval", self.test,
                      "--holdout", 0.1, "--statistics", "none")
        self.assertGreater(summary["eval"]["auc"], max(0.85, plain["eval"]["auc"]))

        def logits(model):
            scores = np.array(run("predict_ctr", "--model", model, "--input", self.test).stdout.split(), float)
            return np.log(scores / (1 - scores))

        listing = run("shardgrad", "inspect", self.out).stdout
        members = [line.split() for line in listing.splitlines() if line.startswith("  member ")]
        self.assertGreaterEqual(len(members), 5)
        np.testing.assert_allclose(logits(self.out / "model"),
                                   sum(float(words[3]) * logits(self.out / words[-1]) for words in members), atol=1e-3)
        importance = json.loads(run("shardgrad", "importance", self.out, "--input", self.test, "--json").stdout)
        self.assertEqual({column["name"] for column in importance["columns"][:2]}, {"user", "item"})
        run("shardgrad", "compare", self.folder / "plain", self.out, "--input", self.test)
        for words in (["train_ctr", "--train", self.data, "--continue-from", self.out],
                      ["train_ctr", "--train", self.data, "--warm-start", self.out],
                      ["shardgrad", "embeddings", self.out, "--field", "item", "--input", self.data]):
            self.assert_refused(*words, words=["is a blend", members[0][-1]])
        train("--train", self.test, "--warm-start", self.out / members[0][-1], "--steps", 2)

    def test_the_same_bits_on_other_ranks_without_eval_and_after_stops(self):
        whole = train("--train", self.data, "--eval", self.test, *QUICK, "--threads", 1)
        flags = ["--train", self.data, *QUICK, "--out", self.out, "--resume"]
        for trial, stop, status in ((3, subprocess.Popen.terminate, 75), (6, subprocess.Popen.kill, -9)):
            with subprocess.Popen(command("train_ctr", *flags), stderr=subprocess.DEVNULL) as process:
                while process.poll() is None and not list(self.out.glob(f"search/{trial}/checkpoints/step-*")):
                    time.sleep(0.002)
                stop(process)
            self.assertEqual(process.returncode, status)
        self.assert_refused("train_ctr", *flags[:-1], words=["already holds a run"])
        self.assert_refused("train_ctr", *flags, "--dim", 3, words=["--dim"])
        self.assert_refused("train_ctr", "--train", self.test, *flags[2:], words=["same data"])
        for ranks in (3, 1):
            resumed = train("--out", self.out, "--resume", ranks=ranks)
            self.assertEqual((resumed["model_digest"], resumed["search"]), (whole["model_digest"], whole["search"]))
        shutil.rmtree(self.out / "search")
        self.assertEqual(train("--out", self.out, "--resume")["model_digest"], whole["model_digest"])
        rerun = train("--config", self.out / "config.toml", "--out", self.folder / "again")
        self.assertEqual(rerun["model_digest"], whole["model_digest"])

    def test_given_flags_are_fixed(self):
        summary = train("--train", self.data, "--auto", "--effort", 0.02, "--model", "fm", "--dim", 3, "--epochs", 2,
                        "--cross", "site:hour", "--holdout", 0.3, "--task", "regression", "--out", self.out)
        configs = [path.read_text() for path in self.out.glob("search/*/config.toml")]
        self.assertGreater(len(configs), 1)
        for line in ('model = "fm"', "dim = 3", "epochs = 2", 'cross = ["site:hour"]', "holdout = 0.3"):
            self.assertTrue(all(line in config.splitlines() for config in configs), line)
        self.assertEqual(summary["eval"]["examples"], 1200)

    def test_large_data_gets_short_trials_and_then_all_rows(self):
        data = self.ruled_by_a_pair("large.csv", 310000, 3)
        done = run("train_ctr", "--train", data, *QUICK[:1], "--effort", 0.001, "--model", "lr", "--out", self.out,
                   "--json")
        self.assertEqual(json.loads(done.stdout)["search"]["crosses"], ["item:user"])
        last = max(self.out.glob("search/*"), key=lambda path: int(path.name))
        self.assertNotIn("holdout =", (last / "config.toml").read_text())
        self.assertIn(f"search/{last.name}", run("shardgrad", "inspect", self.out).stdout)

    def test_mistakes_are_named_and_leave_the_folder_free(self):
        flags = ["--train", self.data, "--out", self.out]
        self.assert_refused("train_ctr", *flags, "--effort", 2, words=["--effort needs --auto"])
        self.assert_refused("train_ctr", *flags, "--auto", "--holdout", 0, words=["--holdout 0"])
        self.assert_refused("train_ctr", *flags, "--auto", "--label", "klick", words=["klick"])
        train(*flags, "--steps", 1)
        self.assertEqual(train(*flags, "--steps", 2, "--resume")["steps"], 2)
        self.assert_refused("train_ctr", *flags, "--auto", "--resume", words=["no search"])

    def test_a_recipe_that_does_not_fit_is_left_out_and_a_corrected_search_starts_anew(self):
        flags = ["--train", self.data, *QUICK, "--model", "lr", "--epochs", 1, "--out", self.out, "--resume"]
        self.assert_refused("train_ctr", *flags, "--max-keys", 5, words=["--max-keys"])
        self.assert_refused("train_ctr", *flags, "--max-keys", 120, words=["--accept-changes"])
        summary = train(*flags, "--max-keys", 120, "--accept-changes")
        self.assertEqual(summary["changes"], ["max-keys from 5 to 120"])
        self.assertIn("the search leaves out cross", "".join(summary["warnings"]))

    def test_a_disk_that_fails_does_not_decide_it_and_no_trial_stands_in_for_another(self):
        flags = ["--train", self.data, *QUICK, "--effort", 0.1, "--epochs", 1, "--resume", "--out"]
        expected = train(*flags, self.folder / "whole")["model_digest"]
        (self.out / "search").mkdir(parents=True)
        (self.out / "search/6").write_text("a file where a folder is needed")
        self.assert_refused("train_ctr", *flags, self.out, words=["search/6"])
        (self.out / "search/6").unlink()
        shutil.copytree(self.out / "search/2", self.out / "search/6")
        self.assertEqual(train(*flags, self.out)["model_digest"], expected)


if __name__ == "__main__":
    unittest.main()
