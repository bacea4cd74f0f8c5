"""Outputs are whole or absent, replace no input, and keep users' text as text. Readers outlast a trainer's changes."""

import csv
import os
import signal
import subprocess
import unittest

import numpy as np

from programs import command, make_clicks, run, train
from saved_runs import SavedRunTest


class Outputs(SavedRunTest):
    def test_an_interrupted_program_leaves_no_partial_file(self):
        train(*self.flags, "--steps", 1, "--out", self.out)
        scores = self.folder / "scores/all.txt"
        scores.parent.mkdir()
        predict = ["predict_ctr", "--model", self.out, "--output", scores, "--input"]
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGKILL):
            with subprocess.Popen(command(*predict, *[self.clicks] * 3000),
                                  preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as process:
                while not os.listdir(scores.parent):
                    self.assertIsNone(process.poll())
                process.send_signal(number)
            self.assertEqual(len(os.listdir(scores.parent)), number == signal.SIGKILL)
        run(*predict, self.clicks)
        self.assertEqual(os.listdir(scores.parent), [scores.name])

    def test_an_output_replaces_no_input(self):
        train(*self.flags, "--steps", 1, "--out", self.out)
        (self.folder / "link").symlink_to(self.out / "model/manifest.h5")
        for output in (self.out / "model/manifest.h5", self.folder / "link", self.out / "summary.json"):
            self.assert_refused("predict_ctr", "--model", self.out, "--input", self.clicks, "--output", output,
                                words=[output])
        self.assert_refused("shardgrad", "export", self.out, self.out / "model/copy", words=["elsewhere"])
        tokens = self.clicks.rename(self.folder / "items.npy.tokens")
        self.assert_refused("shardgrad", "embeddings", self.out, "--field", "item", "--input", tokens,
                            "--output", self.folder / "items.npy", words=["would replace"])
        run("predict_ctr", "--model", self.out, "--input", tokens, "--output", self.out / "scores.txt")
        run("shardgrad", "verify", self.out)

    def test_scores_outlive_metrics_that_fail(self):
        train(*self.flags, "--model", "lr", "--steps", 1, "--out", self.out)
        scores = self.folder / "scores.txt"
        done = run("predict_ctr", "--model", self.out, "--input", *[self.clicks] * 700, "--output", scores,
                   env=os.environ | {"TMPDIR": str(self.folder / "nowhere")})
        self.assertRegex(done.stderr, "warning: the scores are complete.*TMPDIR")
        self.assertEqual(scores.read_text().count("\n"), 700 * 1536)

    def test_users_text_stays_text(self):
        name = "\x1b]0;title\x07\u009b31m\rred"
        with self.clicks.open("w", newline="") as file:
            csv.writer(file).writerows([["label", name], *([n % 2, ["a", "b\nc", "d"][n % 3]] for n in range(300))])
        shown = run("train_ctr", *self.flags, "--steps", 3, "--out", self.out).stderr
        shown += run("shardgrad", "inspect", self.out).stdout
        shown += run("train_ctr", *self.flags, "--ignore", "other", status=2).stderr
        self.assertEqual(shown.count(r"\x1b]0;title\x07\xc2\x9b31m\x0dred"), 3)
        self.assertTrue(shown.replace("\n", "").isprintable())

        run("predict_ctr", "--model", self.out, "--input", self.clicks, "--copy", name, "--output",
            self.folder / "s.csv")
        with (self.folder / "s.csv").open(newline="") as file:
            self.assertEqual([row[0] for row in csv.reader(file)][:4], [name, "a", "b\nc", "d"])
        done = run("shardgrad", "embeddings", self.out, "--field", name, "--input", self.clicks, "--output",
                   self.folder / "v.npy")
        self.assertIn("warning: 1 tokens hold a line break", done.stderr)
        self.assertEqual((self.folder / "v.npy.tokens").read_text(), "a\nd\n")
        self.assertEqual(len(np.load(self.folder / "v.npy")), 2)

    def test_readers_work_while_a_trainer_saves_and_prunes(self):
        few = make_clicks(self.folder / "few.csv", 10)
        trainer = self.start_endless_run("--checkpoint-every", 1, "--keep", 1, "--log-every", 2, "--threads", 1)
        # The first checkpoint is committed in the background, so a logged step does not mean that it is there.
        while not any(self.out.glob("checkpoints/step-*")):
            self.assertIsNone(trainer.poll())
        for _ in range(25):
            run("shardgrad", "verify", self.out)
            self.assertEqual(len(run("predict_ctr", "--model", self.out, "--input", few).stdout.split()), 10)


if __name__ == "__main__":
    unittest.main()
