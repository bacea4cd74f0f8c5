"""The runs that `freeze` stored from each release open whole, score as they did, and resume."""

import csv
import json
import shutil
import unittest

import numpy as np

from programs import BUILD, ROOT, ProgramTest, run

OWN_MODEL = BUILD / "tests/stored/stored_own_model"
PROGRAMS = {"train_ctr": ("train_ctr", ["predict_ctr"]), "own_model": (OWN_MODEL, [OWN_MODEL, "predict"]),
            "train_retrieval": ("train_retrieval", ["recommend", "--top", 3])}
# These start again from nothing, and a new run's bits may change between releases.
STARTING_ANEW = {"only_config", "only_start"}


class StoredRuns:
    """The tests that every release's archive must pass."""
    release = None
    other_training = set()

    def setUp(self):
        super().setUp()
        shutil.unpack_archive(ROOT / f"tests/stored/{self.release}.tar.xz", self.folder, "xztar")
        self.cases = json.loads((self.folder / "cases.json").read_text())

    def assert_scores(self, case, model, expected):
        scorer = PROGRAMS[case["trainer"]][1]
        lines = run(*scorer, "--model", model, "--input", self.folder / case["data"]).stdout.splitlines()
        now, then = (np.array(list(csv.reader(each))) for each in (lines, expected.splitlines()))
        if case["trainer"] == "train_retrieval":
            np.testing.assert_array_equal(now[:, :3], then[:, :3])
            now, then = now[1:, 3], then[1:, 3]
        # Another release or CPU may round differently.
        np.testing.assert_allclose(now.astype(float), then.astype(float), atol=1e-5, rtol=1e-5)

    def test_they_score_as_they_did_and_so_do_their_exports(self):
        scored = [case for case in self.cases if "scores" in case]
        self.assertGreater(len(scored), 15)
        for case in scored:
            with self.subTest(case["run"]):
                stored, exported = self.folder / case["run"], self.folder / f"{case['run']}-exported"
                run("shardgrad", "verify", stored)
                self.assertIn("format version 1", run("shardgrad", "inspect", stored).stdout)
                self.assert_scores(case, stored, case["scores"])
                run("shardgrad", "export", stored, exported)
                self.assert_scores(case, exported, case["scores"])

    def test_they_resume_to_the_model_that_their_release_gave(self):
        for number, case in enumerate(self.cases):
            with self.subTest(case["run"]):
                stored = self.folder / case["run"]
                run(PROGRAMS[case["trainer"]][0], "--train", self.folder / case["data"], "--out", stored, "--resume",
                    *case["resumed_with"], ranks=3 if number % 5 == 0 else 1)
                if case["run"] in STARTING_ANEW | self.other_training:
                    run("shardgrad", "verify", stored / "model")
                else:
                    self.assert_scores(case, stored, case["resumed_scores"])

    def test_a_new_run_starts_from_them(self):
        data = self.folder / "shop.csv"
        for start in ("--continue-from", "--warm-start"):
            out = self.folder / start
            run("train_ctr", "--train", data, start, self.folder / "fm", "--steps", 0, "--out", out)
            run("shardgrad", "diff", out / "model", self.folder / "fm/model")

    def test_exported_vectors_leave_out_the_linear_weight(self):
        again = self.folder / "again"
        run(OWN_MODEL, "--train", self.folder / "shop.csv", "--warm-start", self.folder / "own", "--steps", 0,
            "--out", again)
        for model in (self.folder / "fm", self.folder / "own", again):
            words = run("shardgrad", "embeddings", model, "--field", "item", "--input", self.folder / "shop.csv").stdout
            self.assertEqual(words.splitlines()[0], "12 2", model)

    def test_their_config_repeats_the_run(self):
        done = run("train_ctr", "--config", self.folder / "fm/config.toml", "--train", self.folder / "shop.csv",
                   "--json")
        self.assertEqual(json.loads(done.stdout)["examples"], 240)


class FirstRelease(StoredRuns, ProgramTest):
    release = "59c069a"


class SecondRelease(StoredRuns, ProgramTest):
    release = "d3e3967"
    other_training = {"blend"}  # its remaining trials are those of today's search

    def test_a_loop_of_ones_own_resumes(self):
        now = run("examples/own_loop", self.folder / "shop.csv", self.folder / "loop", 2).stdout
        then = (self.folder / "loop-resumed.txt").read_text()
        self.assertAlmostEqual(float(now.split()[1]), float(then.split()[1]), 4)


if __name__ == "__main__":
    unittest.main()
