"""Ranks, threads, partitions and vector width leave no mark on weights or slots."""

import itertools
import os
import unittest
from pathlib import Path

from cases import MODELS
from programs import ProgramTest, make_clicks, train

OPTIMIZERS = ["sgd", "momentum", "nesterov", "adagrad", "rowwise_adagrad", "adam", "adamw", "ftrl"]
# Every model with every optimizer takes minutes; by default each model and each optimizer comes up once.
PAIRS = (list(itertools.product([*MODELS, "custom_op"], OPTIMIZERS)) if os.environ.get("SHARDGRAD_FULL_TESTS")
         else list(zip([*MODELS, "custom_op", "deepfm"], OPTIMIZERS)))


class SameBits(ProgramTest):
    def setUp(self):
        super().setUp()
        # Seven blocks a batch, the last one short, and a short last batch.
        self.flags = ["--train", make_clicks(self.folder / "clicks.csv", 1500), "--batch-size", 200,
                      "--block-size", 30, "--epochs", 2, "--hidden", "40,9"]
        self.runs = itertools.count()

    def checkpoint(self, *flags, **options):
        out = self.folder / f"run{next(self.runs)}"
        return out / train(*self.flags, *flags, "--out", out, **options)["checkpoint"]

    def test_any_ranks_and_threads_with_both_kinds_of_table(self):
        for tables in (["--tables", "dynamic"], ["--tables", "sharded", "--rows", 997]):
            first = self.checkpoint(*tables, "--threads", 1)
            for ranks, threads in list(itertools.product([1, 2, 3, 5], [1, 2]))[1:]:
                with self.subTest(tables=tables, ranks=ranks, threads=threads):
                    self.assert_same_bits(first, self.checkpoint(*tables, "--threads", threads, ranks=ranks))

    def test_any_partitions(self):
        tables = ["--tables", "sharded", "--rows", 997]
        self.assert_same_bits(self.checkpoint(*tables), self.checkpoint(*tables, "--partitions", 7, ranks=2))

    def test_another_seed_gives_other_bits(self):
        with self.assertRaises(AssertionError):
            self.assert_same_bits(self.checkpoint(), self.checkpoint("--seed", 1))

    def test_models_and_optimizers_with_dropout_and_clipping(self):
        for model, optimizer in PAIRS:
            with self.subTest(model=model, optimizer=optimizer):
                flags = ["--optimizer", optimizer, "--dropout", 0.2, "--clip-norm", 0.05, "--l2", 1e-3]
                flags += [] if model == "custom_op" else ["--model", model]
                program = "examples/custom_op" if model == "custom_op" else "train_ctr"
                first = self.checkpoint(*flags, program=program)
                for ranks in (2, 3):
                    self.assert_same_bits(first, self.checkpoint(*flags, program=program, ranks=ranks))

    @unittest.skipUnless("avx512vl" in Path("/proc/cpuinfo").read_text(), "this CPU has no AVX-512")
    def test_avx2_and_avx512(self):
        for model, optimizer in zip(MODELS, OPTIMIZERS[2:]):
            with self.subTest(model):
                self.assert_same_bits(*(self.checkpoint("--model", model, "--optimizer", optimizer,
                                                        env={**os.environ, "SHARDGRAD_KERNELS": kernels})
                                        for kernels in ("avx512", "avx2")))


if __name__ == "__main__":
    unittest.main()
