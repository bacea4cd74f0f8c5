"""Admission, eviction and the disk tier, through the trainer."""

import json
import resource
import unittest

from programs import ProgramTest, make_clicks, run, train

POLICIES = {"admission": ["--min-count", 3], "age": ["--ttl-steps", 4], "least recent": ["--max-keys", 600],
            "least frequent": ["--max-keys", 600, "--eviction", "least_frequent"],
            "all on disk": ["--min-count", 2, "--ttl-steps", 9, "--max-keys", 400, "--table-memory", "20K"]}


class Growth(ProgramTest):
    def setUp(self):
        super().setUp()
        self.flags = ["--train", make_clicks(self.folder / "clicks.csv", 3000), "--batch-size", 100,
                      "--block-size", 20, "--hidden", 8]

    def test_each_policy_gives_the_same_bits_on_any_ranks_and_after_resuming(self):
        unlimited = train(*self.flags, "--steps", 30)
        for name, policy in POLICIES.items():
            with self.subTest(name):
                whole, resumed = self.folder / name, self.folder / f"{name} resumed"
                summary = train(*self.flags, *policy, "--steps", 30, "--out", whole)
                self.assertLess(summary["keys"], unlimited["keys"] / 2)
                self.assertEqual(summary["keys"], summary["keys_admitted"] - summary["keys_evicted"])
                train(*self.flags, *policy, "--steps", 17, "--out", resumed, ranks=3)
                again = train("--steps", 30, "--out", resumed, "--resume", ranks=2)
                self.assert_same_bits(whole / "checkpoints/step-30", resumed / "checkpoints/step-30")
                self.assertEqual(again["keys_evicted"], summary["keys_evicted"])

    def test_max_keys_bounds_all_tables_together(self):
        out = self.folder / "run"
        train(*self.flags, "--model", "wide_deep", "--cross", "user:item,site:item", "--max-keys", 1500,
              "--steps", 30, "--log-every", 1, "--out", out, ranks=2)
        lines = [json.loads(line) for line in (out / "metrics.jsonl").read_text().splitlines()]
        self.assertTrue(1200 < max(line["keys"] for line in lines) <= 1500)
        self.assertGreater(lines[-1]["keys_evicted"], 0)

    def test_a_model_without_ages_trains_on_under_a_limit_that_it_fills(self):
        first, data = self.folder / "first", make_clicks(self.folder / "next.csv", 3000, "--seed", 2)
        keys = train(*self.flags, "--statistics", "none", "--steps", 30, "--out", first)["keys"]
        for start in ("--continue-from", "--warm-start"):
            for limit in (keys, keys // 2):
                runs = [run("train_ctr", "--train", data, *self.flags[2:], start, first, "--steps", 10, "--json",
                            "--max-keys", limit, ranks=ranks) for ranks in (1, 3)]
                one, three = (json.loads(done.stdout) for done in runs)
                self.assertEqual(one["model_digest"], three["model_digest"])
                self.assertTrue(limit * 0.8 < one["keys"] <= limit)
                self.assertEqual(runs[1].stderr.count(f"{keys - limit} of the loaded rows were dropped"),
                                 int(limit < keys and start == "--warm-start"))

    def test_a_hybrid_table_gives_the_bits_of_one_in_memory(self):
        done = run("train_ctr", *self.flags, "--steps", 40, "--table-memory", "40K", "--json", ranks=2)
        hybrid = json.loads(done.stdout)
        self.assertEqual(hybrid["model_digest"], train(*self.flags, "--steps", 40)["model_digest"])
        self.assertTrue(0 < hybrid["memory_hit_rate"] < 1)
        self.assertIn("memory hits", done.stderr)

    def test_a_table_that_cannot_grow_names_the_flags_and_leaves_the_checkpoint(self):
        data = make_clicks(self.folder / "wide.csv", 60000, "--skew", 0, "--id-scale", 1000)
        cases = {"memory": (resource.RLIMIT_DATA, 300 << 20, []),
                 "disk": (resource.RLIMIT_FSIZE, 20 << 20, ["--table-memory", "4M"])}
        for name, (limit, most, flags) in cases.items():
            with self.subTest(name):
                out = self.folder / name
                train("--train", data, "--model", "fm", "--dim", 512, "--steps", 1, "--out", out)
                done = run("train_ctr", "--out", out, "--resume", "--epochs", 1, "--threads", 1, *flags, status=1,
                           preexec_fn=lambda: resource.setrlimit(limit, (most, most)))
                for word in ("cannot grow", "--min-count", "--ttl-steps", "--max-keys", "--table-memory"):
                    self.assertIn(word, done.stderr)
                run("shardgrad", "verify", out / "checkpoints/step-1")

    def test_a_disk_that_fills_during_a_restore_names_the_flags(self):
        out = self.folder / "run"
        train(*self.flags, "--dim", 512, "--steps", 30, "--out", out)
        done = run("train_ctr", "--out", out, "--resume", "--threads", 1, "--table-memory", "100K", status=1,
                   preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20)))
        for word in ("cannot grow", "--table-memory"):
            self.assertIn(word, done.stderr)
        self.assertNotIn("resuming from", done.stderr)


if __name__ == "__main__":
    unittest.main()
