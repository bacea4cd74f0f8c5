"""What every job promises about stops, resuming, errors, divergence and disk room."""

import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
import time
import unittest

from programs import BUILD, ROOT, ProgramTest, command, make_clicks, run, train
from saved_runs import failing_disk, logged, plotted_steps, repeatable, saved_steps
from taste_log import SMALL, make_log, write_rows


class Contract:
    """A job gives its `program`, `write_data`, the `flags` of a run that ends by itself after some dozens of
    checkpoints, and the names of its runs in scripts/kill-test."""
    program = "train_ctr"
    trained_in = "."  # the folder, within the run's, whose checkpoints the tests watch

    def setUp(self):
        super().setUp()
        self.data, self.out = self.write_data(self.folder / "data.csv"), self.folder / "run"
        self.flags = ["--train", self.data, *self.flags]

    def train(self, *flags, **options):
        return train(*flags, program=self.program, **options)

    def resume(self, *flags, **options):
        return self.train("--out", self.out, "--resume", *flags, **options)

    def unbroken(self, *flags):
        self.train(*self.flags, *flags, "--out", self.folder / "whole")
        return self.folder / "whole"

    def assert_same_run(self, whole, broken):
        summaries = [repeatable(json.loads((each / "summary.json").read_text())) for each in (whole, broken)]
        for summary in summaries:
            summary["warnings"] = [warning for warning in summary["warnings"] if "Input/output error" not in warning]
        self.assertEqual(*summaries)
        self.assert_same_bits(whole / "model", broken / "model")
        self.assertEqual(logged(whole / self.trained_in), logged(broken / self.trained_in))
        self.assertEqual(plotted_steps(broken / self.trained_in),
                         [line["step"] for line in logged(whole / self.trained_in)])

    def stop(self, number, has_come, *flags, ranks=1):
        """Signals a run once `has_come`, and returns its status and what it said."""
        words = command(self.program, *self.flags, *flags, "--out", self.out, "--resume", ranks=ranks)
        with subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE,
                              text=True) as process:
            while process.poll() is None and not has_come():
                time.sleep(0.001)
            process.send_signal(number)
            stderr = process.communicate(timeout=120)[1]
        return process.returncode, stderr

    def newest_step(self):
        return max(saved_steps(self.out / self.trained_in), default=0)

    def test_a_signal_saves_the_run_with_status_75_and_it_resumes_on_other_ranks(self):
        for number, ranks in [(signal.SIGUSR1, 3), (signal.SIGTERM, 1), (signal.SIGINT, 1), (signal.SIGHUP, 1)]:
            before = self.newest_step()
            status, stderr = self.stop(number, lambda: self.newest_step() > before, "--checkpoint-every", 1,
                                       ranks=ranks)
            self.assertEqual(status, 75, stderr)
            self.assertIn("go on with --resume", stderr)
            self.assertFalse((self.out / "summary.json").exists())
        self.resume(ranks=2)
        self.assert_same_run(self.unbroken(), self.out)

    def test_a_run_that_is_killed_as_it_starts_goes_on_as_itself(self):
        self.assertEqual(self.stop(signal.SIGKILL, (self.out / "config.toml").exists)[0], -signal.SIGKILL)
        self.assert_refused(self.program, "--out", self.out, "--resume", "--dim", 9, words=["--dim is 9"])
        self.resume()
        self.assert_same_run(self.unbroken(), self.out)

    def test_a_finished_run_is_kept_safe_and_resumes_to_itself(self):
        summary = self.train(*self.flags, "--out", self.out)
        self.assertEqual(summary["build"]["program"], self.program)
        self.assertIn(summary["build"]["version"], run(self.program, "--version").stdout)
        self.assertIn(f"commit {summary['build']['commit']}", run("shardgrad", "inspect", self.out).stdout)
        self.assert_refused(self.program, *self.flags, "--out", self.out, words=["already holds a run"], ranks=2)
        whole = shutil.copytree(self.out, self.folder / "whole")
        self.resume()
        self.assert_same_run(whole, self.out)

    def test_other_data_or_settings_must_be_accepted(self):
        self.assertEqual(self.stop(signal.SIGTERM, self.newest_step, "--checkpoint-every", 1)[0], 75)
        self.assert_refused(self.program, "--out", self.out, "--resume", "--lr", 0.07, words=["--accept-changes"])
        self.data.write_text("".join(self.data.read_text().splitlines(keepends=True)[:-1]))
        self.assert_refused(self.program, "--out", self.out, "--resume", words=["differs", "--accept-changes"])
        changes = " ".join(self.resume("--lr", 0.07, "--accept-changes", "--checkpoint-every", 10**6)["changes"])
        self.assertRegex(changes, "lr from .* to 0.07.*train data")

    def test_a_failing_disk_is_named_and_loses_nothing(self):
        flags, log, failures = [*self.flags, "--checkpoint-every", 25, "--out", self.out], self.folder / "failed", 0
        whole = self.unbroken()
        for number in (2 ** (power / 2) for power in itertools.count(4)):
            shutil.rmtree(self.out, ignore_errors=True)
            log.write_text("")
            disk = failing_disk(folder=self.out, fail_at=int(number), log=log)
            done = run(self.program, *flags, status=None, env=disk)
            if not log.read_text():
                break
            with self.subTest(number=int(number), stderr=done.stderr):
                if done.returncode != 0:
                    failures += 1
                    self.assertRegex(done.stderr, f"(?m)^error: cannot .*{self.out}.*: Input/output error")
                    self.train(*flags, "--resume")
                self.assert_same_run(whole, self.out)
        self.assertGreater(failures, 5)

    def test_diverged_weights_give_no_model_and_a_lower_rate_mends_the_run(self):
        done = run(self.program, *self.flags, "--lr", 1e30, "--checkpoint-every", 3, "--out", self.out, status=1)
        self.assertRegex(done.stderr, "(?s)error: .*(diverged|not finite).*lower --lr.*--accept-changes")
        self.assertFalse((self.out / "model").exists())
        self.assertEqual(self.resume("--lr", 0.05, "--accept-changes", ranks=2)["model_digest"],
                         self.train(*self.flags, "--lr", 0.05)["model_digest"])

    def test_a_disk_that_cannot_hold_a_checkpoint_is_refused_before_the_first_step(self):
        self.assert_refused(self.program, *self.flags, "--out", self.out, env=failing_disk(free=0), ranks=2,
                            words=["free", "a checkpoint", "--out"])
        self.assertFalse((self.out / self.trained_in / "metrics.jsonl").exists())

    def test_a_bad_row_is_named_and_a_warning_is_an_error_if_strict(self):
        self.data.write_text(self.data.read_text() + ",oops\n")
        self.assert_refused(self.program, *self.flags, words=[self.data, "line"], ranks=2)
        self.assert_refused(self.program, *self.flags, "--skip-bad-rows", 1, "--strict", "--out", self.out,
                            words=["--strict"])
        self.assertFalse((self.out / "model").exists())

    @unittest.skipUnless(hasattr(os, "pidfd_open"), "this Python was built for kernels without process handles")
    def test_it_survives_being_killed(self):
        for job in self.killed_as:
            run(sys.executable, ROOT / "scripts/kill-test", "--build", BUILD, "--job", job, "--stops", 8)


class WithCheckpoints(Contract):
    """For the jobs whose checkpoints lie in the run's own folder."""
    def test_it_resumes_from_any_checkpoint(self):
        whole = self.unbroken("--checkpoint-every", 5, "--keep", 1000)
        steps = saved_steps(whole)
        last_validated = max(line["step"] for line in logged(whole) if "eval" in line)
        for kept, ranks in [(steps[0], 1), (steps[len(steps) // 2], 3), (last_validated, 1), (steps[-2], 2)]:
            with self.subTest(kept):
                # As a kill leaves it: the logs are ahead of the newest checkpoint.
                cut = shutil.copytree(whole, self.folder / f"cut-{kept}-{ranks}")
                for gone in ["model", *(f"checkpoints/step-{step}" for step in steps if step > kept)]:
                    shutil.rmtree(cut / gone)
                self.train("--out", cut, "--resume", ranks=ranks)
                self.assert_same_run(whole, cut)
                run("shardgrad", "diff", *(each / f"checkpoints/step-{steps[-1]}" for each in (whole, cut)))

    def test_a_continued_run_does_not_depend_on_being_saved(self):
        flags = ["--train", self.data, "--continue-from", self.unbroken()]
        self.assertEqual(self.train(*flags)["model_digest"], self.train(*flags, "--out", self.out)["model_digest"])


class Clicks(WithCheckpoints, ProgramTest):
    flags = ["--model", "deepfm", "--dim", 4, "--hidden", 8, "--batch-size", 32, "--block-size", 8, "--eval-every", 20,
             "--patience", 3, "--log-every", 7]
    killed_as = ["ctr", "increments", "ctr-refit"]

    def write_data(self, path):
        return make_clicks(path, 3000)


class Search(Contract, ProgramTest):
    flags = [*Clicks.flags, "--auto", "--effort", 0.006, "--holdout", 0.2]
    killed_as = ["search"]
    trained_in = "search/1"
    write_data = Clicks.write_data


class Retrieval(WithCheckpoints, ProgramTest):
    program = "train_retrieval"
    flags = [*SMALL, "--eval-every", 22, "--patience", 2, "--log-every", 7]
    killed_as = ["retrieval", "refit"]

    def write_data(self, path):
        return write_rows(path, make_log(range(400))[0])


if __name__ == "__main__":
    unittest.main()
