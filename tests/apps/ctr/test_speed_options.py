"""bfloat16 products, 16-bit rows, relays and spare threads keep the bits, and a step stays lean."""

import os
import unittest

import numpy as np

from programs import make_clicks, read_variables, run, train
from saved_runs import SavedRunTest

BF16_ROWS = ["--row-precision", "bf16"]


def table_of(folder):
    return read_variables(folder)["embedding/table/values"]


class SixteenBits(SavedRunTest):
    def test_each_option_keeps_its_bits(self):
        flags = [*self.flags, "--hidden", "48,33", "--dim", 5, "--block-size", 32]
        digests = {train(*flags, "--steps", 20)["model_digest"]}
        for option in (["--precision", "bf16"], BF16_ROWS, [*BF16_ROWS, "--table-memory", "20K"]):
            with self.subTest(option):
                digest = train(*flags, *option, "--steps", 20, "--threads", 1)["model_digest"]
                digests.add(digest)
                kernels = os.environ | {"SHARDGRAD_KERNELS": "avx2"} if "avx2" in open("/proc/cpuinfo").read() else None
                out = self.folder / str(len(list(self.folder.iterdir())))
                train(*flags, *option, "--steps", 7, "--out", out, ranks=3, env=kernels)
                resumed = train("--out", out, "--resume", "--steps", 20, "--threads", 2, ranks=2)
                self.assertEqual(resumed["model_digest"], digest)
        self.assertEqual(len(digests), 3)

    def test_they_learn_as_well_and_score_as_they_validated(self):
        data = ["--train", make_clicks(self.folder / "more.csv", 20000), "--eval", self.clicks, "--epochs", 1]
        expected = train(*data)["eval"]["auc"]
        found = train(*data, "--precision", "bf16", *BF16_ROWS, "--out", self.out)["eval"]
        self.assertAlmostEqual(found["auc"], expected, delta=0.005)
        scored = run("predict_ctr", "--model", self.out, "--input", self.clicks).stderr
        self.assertIn(f"log loss {found['logloss']:.6f}", scored)

    def test_rows_restore_at_either_precision(self):
        wide, narrow, back = (self.folder / name for name in ("wide", "narrow", "back"))
        train(*self.flags, "--steps", 9, "--out", wide)
        train("--train", self.clicks, "--continue-from", wide, *BF16_ROWS, "--steps", 0, "--out", narrow)
        self.assertEqual(table_of(narrow / "model").dtype, np.float32)
        self.assertFalse((table_of(narrow / "model").view(np.uint32) & 0xFFFF).any())
        np.testing.assert_allclose(table_of(narrow / "model"), table_of(wide / "model"), rtol=2**-8)
        train("--train", self.clicks, "--continue-from", narrow, "--row-precision", "float32", "--steps", 0,
              "--out", back)
        self.assert_same_bits(narrow / "model", back / "model")
        self.assert_refused("train_ctr", *self.flags, *BF16_ROWS, "--tables", "sharded", words=["--tables dynamic"])


class Traffic(SavedRunTest):
    def test_a_rank_asks_for_each_id_once_in_seven_messages(self):
        self.clicks.write_text("label,user\n" + "".join(f"{row % 2},u{row % 100}\n" for row in range(3200)))
        profile = train("--train", self.clicks, "--model", "fm", "--dim", 63, "--batch-size", 1600, "--block-size", 100,
                        "--no-shuffle", "--steps", 4, "--threads", 1, "--profile", "--log-every", 4,
                        ranks=2)["profile"]
        self.assertLessEqual(profile["messages_per_step"], 7)
        # A rank sends the rows that it owns, and the ids and gradients of the others.
        self.assertLess(profile["bytes_per_step"], 100 * (8 + 64 * 4) + 1000)

    def test_16_bit_rows_travel_so(self):
        plain, narrow = (train(*self.flags, "--model", "fm", "--dim", 16, "--steps", 4, "--profile", *option,
                               ranks=2)["profile"]["bytes_per_step"] for option in ([], BF16_ROWS))
        self.assertLess(narrow, 0.8 * plain)

    def test_relays_keep_the_bits(self):
        for model in (["--model", "lr"], ["--model", "deepfm", *BF16_ROWS, "--min-count", 2], ["--statistics", "user"]):
            flags = [*self.flags, *model, "--batch-size", 176, "--steps", 12, "--holdout", 0.1]
            alone = train(*flags)
            for ranks, node, threads in (4, 2, 1), (6, 3, 2), (3, 1, 2):
                with self.subTest(model=model, ranks=ranks):
                    found = train(*flags, "--threads", threads, ranks=ranks,
                                  env=os.environ | {"SHARDGRAD_RANKS_PER_NODE": str(node)})
                    self.assertEqual((found["model_digest"], found["eval"]), (alone["model_digest"], alone["eval"]))


class SpareThreads(SavedRunTest):
    def test_sharing_a_blocks_products_keeps_the_bits(self):
        flags = [*self.flags, "--hidden", "256,250", "--batch-size", 500, "--steps", 3]
        for block, precision in (500, "float32"), (250, "float32"), (500, "bf16"):
            sizes = ["--block-size", block, "--precision", precision]
            digests = {train(*flags, *sizes, "--threads", threads)["model_digest"] for threads in (1, 2, 7)}
            self.assertEqual(len(digests), 1)


if __name__ == "__main__":
    unittest.main()
