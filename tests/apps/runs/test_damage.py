"""Damage gives a clear error or the fallback, and never wrong weights."""

import os
import resource
import shutil
import signal
import subprocess
import unittest

import h5py

from programs import command, run, train
from saved_runs import SavedRunTest, flip_byte, last_part, logged, saved_steps


def flip_a_weight(part):
    with h5py.File(part) as file:
        offset = file["variables/embedding/table/values"].id.get_offset()
    flip_byte(part, offset + 5)


class Damage(SavedRunTest):
    def setUp(self):
        super().setUp()
        self.flags += ["--checkpoint-every", 4, "--log-every", 1]

    def test_resume_falls_back_past_each_kind_of_damage(self):
        whole, twin = self.folder / "whole", self.folder / "twin"
        expected = train(*self.flags, "--out", whole, "--steps", 10)["model_digest"]
        train(*self.flags, "--out", self.out, "--steps", 8, ranks=2)
        train(*self.flags, "--out", twin, "--steps", 8, ranks=2)
        harms = {
            "flipped": flip_a_weight, "cut": lambda path: path.write_bytes(path.read_bytes()[:-100]),
            "missing": lambda path: path.unlink(), "foreign":
            lambda path: shutil.copy(last_part(twin / "checkpoints/step-8"), path), "manifest":
            lambda path: flip_byte(path, 2000)}
        for name, harm in harms.items():
            with self.subTest(name):
                copy = shutil.copytree(self.out, self.folder / name)
                newest = copy / "checkpoints/step-8"
                victim = newest / "manifest.h5" if name == "manifest" else last_part(newest)
                harm(victim)
                self.assert_refused("shardgrad", "verify", copy, words=[victim])
                self.assert_refused("predict_ctr", "--model", newest, "--input", self.clicks, words=[victim])
                # On three ranks, only one meets the flipped weight.
                done = run("train_ctr", "--out", copy, "--resume", "--steps", 10,
                           ranks=3 if name == "flipped" else 1)
                self.assertRegex(done.stderr, f"warning: .*{victim.name}.*falling back to step 4")
                self.assertIn(expected, done.stdout)
                self.assertEqual(logged(copy), logged(whole))
                run("shardgrad", "verify", copy, status=0)

    def test_with_only_damaged_checkpoints_it_stops_and_keeps_them(self):
        train(*self.flags, "--out", self.out, "--steps", 8)
        parts = [last_part(self.out / f"checkpoints/step-{step}") for step in (4, 8)]
        for part in parts:
            flip_a_weight(part)
        before = {path: path.read_bytes() for path in self.out.rglob("*") if path.is_file()}
        self.assert_refused("train_ctr", "--out", self.out, "--resume", words=[parts[0], "none was deleted"],
                            ranks=2)
        self.assert_refused("shardgrad", "verify", self.out, words=parts)
        self.assertTrue(before == {path: path.read_bytes() for path in self.out.rglob("*") if path.is_file()})

    def test_a_newer_format_is_refused_by_number_without_falling_back(self):
        train(*self.flags, "--out", self.out, "--steps", 8)
        with h5py.File(self.out / "checkpoints/step-8/manifest.h5", "r+") as manifest:
            manifest.attrs["format_version"] = 99
        self.assert_refused("train_ctr", "--out", self.out, "--resume", words=["version 99", "up to 2"])

    def test_a_write_that_fails_leaves_the_last_checkpoint_and_model(self):
        first = train(*self.flags, "--out", self.out, "--steps", 4)
        # The tables grow, so that the next part is larger.
        limit = last_part(self.out / "checkpoints/step-4").stat().st_size
        done = run("train_ctr", "--out", self.out, "--resume", "--steps", 10, "--keep", 1, status=1,
                   preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)))
        self.assertRegex(done.stderr, "error: cannot write .*part-.*File too large")
        self.assertEqual(sorted(path.name for path in (self.out / "checkpoints").iterdir()),
                         [".lock", "step-4"])
        run("shardgrad", "diff", self.out / "model", self.out / first["checkpoint"], status=0)
        self.assertEqual(
            train("--out", self.out, "--resume", "--steps", 10)["model_digest"],
            train(*self.flags, "--steps", 10)["model_digest"])

    def test_a_live_run_holds_its_folder_and_a_dead_one_does_not(self):
        self.flags[-4:] = ["--log-every", 100]
        first = self.start_endless_run()
        self.assert_refused("train_ctr", *self.flags, "--out", self.out, "--resume",
                            words=["in use by another run"])
        self.assertIsNone(first.poll())
        first.kill()
        first.wait()
        train(*self.flags, "--out", self.out, "--resume", "--steps", 2)
        self.assertEqual(saved_steps(self.out), [2])
        self.assertEqual([line["step"] for line in logged(self.out)], [2])

    def test_the_best_model_of_a_killed_run_without_a_folder_is_swept_and_a_live_one_is_not(self):
        scratch = self.folder / "scratch"
        scratch.mkdir()
        environment = os.environ | {"TMPDIR": str(scratch)}
        endless = command("train_ctr", *self.flags, "--patience", 10**9, "--eval-every", 1, "--no-refit")
        with subprocess.Popen(endless, env=environment, stderr=subprocess.PIPE, text=True) as first:
            try:
                next(line for line in first.stderr if line.startswith("step 2 "))
                first.send_signal(signal.SIGSTOP)
                train(*self.flags, "--patience", 1, "--no-refit", env=environment)
                self.assertTrue(list(scratch.glob(".shardgrad-*/*step-*")))
            finally:
                first.kill()
        train(*self.flags, "--patience", 1, "--no-refit", env=environment)
        self.assertEqual(list(scratch.iterdir()), [])


if __name__ == "__main__":
    unittest.main()
