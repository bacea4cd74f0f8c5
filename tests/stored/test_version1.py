"""Every release must open the checkpoint and the model that format version 1 wrote."""

import io
import shutil
import unittest

import numpy as np

from programs import ROOT, ProgramTest, read_variables, run, train

KEPT = ROOT / "tests/stored/version1"


class Version1(ProgramTest):
    def assert_scores(self, model, expected):
        scores = run("predict_ctr", "--model", model, "--input", expected.parent / "clicks.csv").stdout
        # Another release or CPU may round differently.
        np.testing.assert_allclose(np.loadtxt(io.StringIO(scores)), np.loadtxt(expected), atol=1e-5)

    def test_they_open_whole_and_give_the_kept_scores(self):
        for i, saved in enumerate([KEPT / "model", KEPT / "checkpoints/step-6"]):
            run("shardgrad", "verify", saved)
            self.assertIn("format version 1, step 6", run("shardgrad", "inspect", saved).stdout)
            self.assert_scores(saved, KEPT / "scores-6.txt")
            run("shardgrad", "export", saved, self.folder / str(i))
            self.assert_same_bits(self.folder / str(i), KEPT / "model")

    def test_the_checkpoint_resumes(self):
        shutil.copytree(KEPT / "checkpoints", self.folder / "checkpoints")
        summary = train("--train", KEPT / "clicks.csv", "--out", self.folder, "--resume", "--steps", 10,
                        ranks=3)
        self.assertEqual(summary["examples"], 160)
        self.assert_scores(self.folder, KEPT / "scores-10.txt")
        self.assertEqual(sorted(read_variables(self.folder / summary["checkpoint"])),
                         sorted(read_variables(KEPT / "checkpoints/step-6")))

    def test_shuffled_runs_resume_into_their_next_epoch(self):
        shutil.unpack_archive(KEPT / "shuffled.tar.xz", self.folder)
        for name in ("dynamic", "sharded"):
            summary = train("--train", self.folder / "clicks.csv", "--out", self.folder / name, "--resume",
                            "--steps", 16, ranks=3)
            self.assertEqual(summary["steps"], 16)
            self.assert_scores(self.folder / name, self.folder / f"{name}-scores-16.txt")


if __name__ == "__main__":
    unittest.main()
