"""Ranks, threads, partitions and vector width leave no mark on weights or slots."""

import itertools
import os
import unittest
from pathlib import Path

import cases
from programs import ProgramTest, make_clicks, run, train

MODELS = [model for model in cases.MODELS if model not in cases.SEQUENCE_MODELS + cases.TASK_MODELS]
OPTIMIZERS = ["sgd", "momentum", "nesterov", "adagrad", "rowwise_adagrad", "adam", "adamw", "ftrl"]
# Every model with every optimizer takes minutes; by default each model and each optimizer comes up once.
PAIRS = (list(itertools.product([*MODELS, "custom_op"], OPTIMIZERS)) if os.environ.get("SHARDGRAD_FULL_TESTS")
         else list(zip([*MODELS, "custom_op", "deepfm"], OPTIMIZERS)))
ON_AVX2 = os.environ | ({"SHARDGRAD_KERNELS": "avx2"} if "avx2" in Path("/proc/cpuinfo").read_text() else {})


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

    def test_sequence_and_task_models_on_any_ranks_after_a_resume_and_alone(self):
        for model in cases.SEQUENCE_MODELS + cases.TASK_MODELS:
            with self.subTest(model):
                data = cases.flags(model, self.folder)[1]
                self.flags = ["--train", data, "--model", model, *cases.own_flags(model), "--batch-size", 50,
                              "--block-size", 8, "--dropout", 0.2, "--hidden", "12,8,6", "--field-dim", "item=6"]
                first = self.checkpoint("--steps", 12, "--threads", 1)
                self.assert_same_bits(first, self.checkpoint("--steps", 12, ranks=2, env=ON_AVX2))
                out = self.checkpoint("--steps", 7, ranks=3).parents[1]
                self.assert_same_bits(first, out / train("--out", out, "--resume", "--steps", 12)["checkpoint"])
                header, *lines = data.read_text().splitlines()
                together = run("predict_ctr", "--model", out, "--input", data, ranks=2).stdout.splitlines()
                for row in (0, 1, 2):
                    (self.folder / "one.csv").write_text(f"{header}\n{lines[row]}\n")
                    alone = run("predict_ctr", "--model", out, "--input", self.folder / "one.csv").stdout
                    self.assertEqual(alone.strip(), together[row])

    @unittest.skipUnless("avx512vl" in Path("/proc/cpuinfo").read_text(), "this CPU has no AVX-512")
    def test_avx2_and_avx512(self):
        for model, optimizer in zip(MODELS, OPTIMIZERS[2:]):
            with self.subTest(model):
                self.assert_same_bits(*(self.checkpoint("--model", model, "--optimizer", optimizer,
                                                        env={**os.environ, "SHARDGRAD_KERNELS": kernels})
                                        for kernels in ("avx512", "avx2")))


if __name__ == "__main__":
    unittest.main()
