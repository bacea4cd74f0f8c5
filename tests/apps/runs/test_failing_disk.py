"""Each file operation of a run fails in turn. The run succeeds or says why not, and then resumes to the same bits."""

import itertools
import shutil
import unittest

from programs import run, train
from saved_runs import SavedRunTest, failing_disk


class FailingDisk(SavedRunTest):
    def fail_each_operation(self, flags, start=None, every=1, ranks=1, **disk):
        """Returns the kinds of operation that failed."""
        flags = [*self.flags, "--model", "lr", "--threads", 1, "--resume", *flags]
        whole, log = self.folder / "whole", self.folder / "failed"
        train(*flags, "--out", whole)
        kinds = set()
        for number in itertools.count(0, every):
            shutil.rmtree(self.out, ignore_errors=True)
            if start:
                shutil.copytree(start, self.out)
            log.write_text("")
            done = run("train_ctr", *flags, "--out", self.out, status=None, ranks=ranks,
                       env=failing_disk(folder=self.out, fail_at=number, log=log, **disk))
            if not log.read_text():
                return kinds
            kinds.add(log.read_text().split()[0])
            with self.subTest(number=number, stderr=done.stderr):
                if done.returncode != 0:
                    self.assertIn(done.returncode, (1, 2))
                    self.assertRegex(done.stderr, f"(?m)^error: cannot .*{self.out}.*: Input/output error")
                    if start:
                        run("shardgrad", "verify", self.out / "model")
                    train(*flags, "--out", self.out)
                self.assert_same_run(whole, self.out)

    def test_in_a_new_run_that_stops_early(self):
        kinds = self.fail_each_operation(["--patience", 1, "--eval-every", 9, "--keep", 1, "--lr", 0.3])
        self.assertEqual(kinds, {"mkdir", "write", "truncate", "sync", "rename", "remove"})

    def test_for_good_in_a_run_that_is_made_longer_on_nfs(self):
        flags = ["--holdout", 0.1, "--log-every", 2, "--checkpoint-every", 3, "--keep", 1]
        start = self.folder / "start"
        train(*self.flags, "--model", "lr", *flags, "--steps", 4, "--out", start)
        kinds = self.fail_each_operation([*flags, "--steps", 7], start, failures=10**9, no_swap=1)
        self.assertLessEqual({"write", "sync", "rename", "remove"}, kinds)

    def test_on_two_ranks(self):
        self.assertIn("write", self.fail_each_operation(["--steps", 4, "--log-every", 1], every=13, ranks=2))


if __name__ == "__main__":
    unittest.main()
