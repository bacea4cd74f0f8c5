"""Starting from what exists: --continue-from, --warm-start and --init-embedding."""

import gzip
import shutil
import tomllib
import unittest

import h5py
import numpy as np

from programs import make_clicks, read_variables, run, train
from saved_runs import SMALL, SavedRunTest


class Continue(SavedRunTest):
    def test_two_days_in_turn_equal_one_run_over_both(self):
        tuesday = make_clicks(self.folder / "tuesday.csv", 1000, "--seed", 2)
        policies = {
            "plain": [],
            "sharded": ["--tables", "sharded", "--rows", 700],
            "age": ["--min-count", 2, "--ttl-steps", 4],
            "frequent": ["--max-keys", 900, "--eviction", "least_frequent"]}
        for name, policy in policies.items():
            with self.subTest(name):
                # With this model and encoding, nothing is derived from the rows.
                flags = [
                    *SMALL, *policy, "--numeric-encoding", "log", "--no-shuffle", "--epochs", 1, "--dropout",
                    0.2, "--warmup-steps", 15, "--model", "deepfm"]
                both, first, second = (self.folder / f"{name}-{each}" for each in ("both", "first", "second"))
                train("--train", self.clicks, tuesday, *flags, "--out", both)
                train("--train", self.clicks, *flags, "--out", first, ranks=2 if name == "age" else 1)
                next_day = ["--train", tuesday, "--continue-from", first, "--out", second, "--resume"]
                self.assertEqual(train(*next_day, "--steps", 3, ranks=3 if name == "age" else 1)["steps"], 3)
                shutil.rmtree(first)
                summary = train(*next_day, "--epochs", 1)
                self.assertEqual((summary["steps"], summary["examples"]), (8, 1000))
                self.assert_same_bits(both / "checkpoints/step-20", second / summary["checkpoint"])

    def test_it_takes_the_best_checkpoint_and_the_schema(self):
        first = train(*self.flags, "--out", self.out, "--patience", 2)
        self.assertLess(first["best_step"], first["steps"])
        tuesday = make_clicks(self.folder / "tuesday.csv", 500, "--seed", 2)
        train("--train", tuesday, "--continue-from", self.out, "--steps", 0, "--out", self.folder / "next")
        scores = [
            run("predict_ctr", "--model", each, "--input", tuesday).stdout
            for each in (self.out, self.folder / "next")]
        self.assertTrue(scores[0] == scores[1])
        self.assert_refused("train_ctr", "--train", tuesday, "--continue-from", self.out, "--dim", 5,
                            words=["--dim"])
        self.assert_refused("train_ctr", "--train", tuesday, "--continue-from", self.out / "model",
                            words=["--warm-start"])
        self.assert_refused("train_ctr", "--continue-from", self.out, words=["--train"])

    def test_defaults_follow_the_flags_that_are_given_anew(self):
        def settings(name, *flags):
            train("--train", self.clicks, "--steps", 1, "--out", self.folder / name, *flags)
            config = tomllib.loads((self.folder / name / "config.toml").read_text())
            return [config.get(key) for key in ("optimizer", "lr", "dense-optimizer", "dense-lr", "block-size")]

        settings("first")
        for flags in (["--optimizer", "adam"], ["--lr", 0.5], ["--dense-optimizer", "sgd"], ["--batch-size", 8192]):
            with self.subTest(flags):
                self.assertEqual(settings(f"next{flags[0]}", "--continue-from", self.folder / "first", *flags),
                                 settings(f"new{flags[0]}", *flags))

    def test_a_new_age_limit_counts_from_the_day_it_is_given(self):
        keys = train(*self.flags, "--out", self.out, "--epochs", 2)["keys"]
        later = train("--train", self.clicks, "--continue-from", self.out, "--ttl-steps", 8, "--steps", 6)
        self.assertEqual(later["keys"], keys)


class WarmStart(SavedRunTest):
    def setUp(self):
        super().setUp()
        train(*self.flags, "--out", self.out, "--steps", 12)
        self.other, self.next = make_clicks(self.folder / "other.csv", 400, "--seed", 2), self.folder / "next"
        self.warm = ["--train", self.other, "--warm-start", self.out, "--steps", 0]

    def test_all_weights_come_with_their_encodings_and_without_state(self):
        train(*self.warm, "--out", self.next, "--optimizer", "adagrad", ranks=2)
        self.assertFalse({"m", "v"}
                         & {name.split("/")[-1] for name in read_variables(self.next / "checkpoints/step-0")})
        scores = [
            run("predict_ctr", "--model", each, "--input", self.other).stdout
            for each in (self.out, self.next)]
        self.assertTrue(scores[0] == scores[1])

    def test_another_network_takes_chosen_variables_only(self):
        self.assert_refused("train_ctr", *self.warm, "--hidden", 6,
                            words=["tower/0/weights", "--warm-start-only"])
        self.assert_refused("train_ctr", *self.warm, "--warm-start-only", "nothing", words=["'nothing'"])
        train(*self.warm, "--hidden", 6, "--warm-start-only", "embedding/*", "--out", self.next)
        before, after = read_variables(self.out / "model"), read_variables(self.next / "model")
        np.testing.assert_array_equal(before["embedding/table/values"], after["embedding/table/values"])
        self.assertEqual(after["tower/0/bias/values"].tolist(), [0] * 6)

    def test_other_columns_of_the_same_number_draw_a_warning(self):
        self.assertNotIn("columns differ", run("train_ctr", *self.warm).stderr)
        self.other.write_text(self.other.read_text().replace("device", "browser", 1))
        self.assertIn("columns differ", run("train_ctr", *self.warm).stderr)


class Pretrained(SavedRunTest):
    def setUp(self):
        super().setUp()
        self.items = [line.split(",")[4] for line in self.clicks.read_text().splitlines()[1:]]
        self.tokens = sorted(set(self.items))[::2]
        self.vectors = np.random.default_rng(1).normal(size=(len(self.tokens),
                                                             7)).astype(np.float16).astype(np.float32)
        self.text = "".join(f"{token} {' '.join(map(repr, row.tolist()))}\n"
                            for token, row in zip(self.tokens, self.vectors))
        self.token_file, self.glove = self.folder / "tokens.txt", self.folder / "glove.txt"
        self.token_file.write_text("\n".join(self.tokens))
        self.glove.write_text(self.text)

    def vectors_in(self, model):
        output = self.folder / "found.npy"
        run("shardgrad", "embeddings", model, "--field", "item", "--input", self.token_file, "--output",
            output)
        return np.load(output)

    def test_every_format_gives_the_same_frozen_vectors(self):
        header = f"{len(self.tokens)} 7\n"
        binary = b"".join(token.encode() + b" " + row.tobytes() + b"\n"
                          for token, row in zip(self.tokens, self.vectors))
        contents = {
            "fasttext.vec": (header + self.text.replace("\n", " \n")).encode(), "windows.txt":
            (header + self.text).replace("\n", "\r\n").encode("utf-16"), "word2vec.bin.gz":
            gzip.compress(header.encode() + binary)}
        for name, content in contents.items():
            (self.folder / name).write_bytes(content)
        matrices = {
            "half.npy": self.vectors.astype("<f2"), "big-endian.npy": self.vectors.astype(">f8"),
            "columns.npy": np.asfortranarray(self.vectors)}
        for name, matrix in matrices.items():
            np.save(self.folder / name, matrix)
        with h5py.File(self.folder / "two.h5", "w") as file:
            file.create_dataset("layer/packed", data=self.vectors, chunks=(50, 2), compression="gzip")
            file["half"] = matrices["half.npy"]
        for i, name in enumerate(["glove.txt", *contents, *matrices, "two.h5:layer/packed", "two.h5:/half"]):
            with self.subTest(name):
                tokens = ["--embedding-tokens", f"item={self.token_file}"] if i > len(contents) else []
                train(*self.flags, "--init-embedding", f"item={self.folder / name}", *tokens, "--freeze",
                      "item", "--steps", 2, "--out", self.folder / f"run-{i}")
                np.testing.assert_array_equal(self.vectors_in(self.folder / f"run-{i}"), self.vectors)

    def test_frozen_vectors_are_never_evicted_and_need_their_file_only_once(self):
        limit = len(self.tokens) + 800
        flags = [
            *self.flags, "--init-embedding", f"item={self.glove}", "--freeze", "item", "--max-keys", limit,
            "--ttl-steps", 2]
        whole = train(*flags, "--steps", 10)
        stderr = run("train_ctr", *flags, "--steps", 4, "--out", self.out, ranks=3).stderr
        share = 100 * np.isin(self.items, self.tokens).mean()
        self.assertIn(f"item: {len(self.tokens)} pretrained vectors of width 7 match {share:.1f}%", stderr)
        self.glove.unlink()
        resumed = train(*flags, "--steps", 10, "--out", self.out, "--resume")
        self.assertEqual(resumed["model_digest"], whole["model_digest"])
        self.assertTrue(resumed["keys_evicted"] > 0 and resumed["keys"] <= limit)
        np.testing.assert_array_equal(self.vectors_in(self.out), self.vectors)
        self.assertEqual(len(run("predict_ctr", "--model", self.out, "--input", self.clicks).stdout.split()),
                         1536)
        for i, only in enumerate([[], ["--warm-start-only", "pretrained/*"]]):
            train("--train", self.clicks, "--warm-start", self.out, *only, "--steps", 1, "--out",
                  self.folder / f"warm-{i}")
            np.testing.assert_array_equal(self.vectors_in(self.folder / f"warm-{i}"), self.vectors)

    def test_other_vectors_train(self):
        flags = [*self.flags, "--init-embedding", f"item={self.glove}"]
        train(*flags, "--steps", 0, "--out", self.folder / "start")
        np.testing.assert_array_equal(self.vectors_in(self.folder / "start"), self.vectors)
        train(*flags, "--epochs", 1, "--out", self.out)
        self.assertTrue((self.vectors_in(self.out) != self.vectors).any(axis=1).all())

    def test_mistakes_are_named(self):
        with h5py.File(self.folder / "two.h5", "w") as file:
            file.create_dataset("blank", shape=(3, 2), dtype="f4")
            file["huge"] = np.full((3, 2), 1e300)
        np.save(self.folder / "bare.npy", self.vectors)
        mistakes = {
            "user=glove.txt": ["none of the", "user"], "itme=glove.txt": ["itme", "item"], "item=absent":
            ["absent"], "item=bare.npy": ["--embedding-tokens"], "item=two.h5": ["/blank /huge"],
            "item=two.h5:blank": ["never written"], "item=two.h5:huge": ["does not fit float32"],
            "item=clicks.csv": ["no vectors"]}
        for value, words in mistakes.items():
            self.assert_refused("train_ctr", *self.flags, "--init-embedding", value, words=words,
                                cwd=self.folder)
        self.assert_refused("train_ctr", *self.flags, "--freeze", "item", words=["--init-embedding"])
        train(*self.flags, "--out", self.out, "--steps", 1)
        self.assert_refused("train_ctr", *self.flags, "--warm-start", self.out, "--init-embedding",
                            f"item={self.glove}", words=["pretrained/item", "--warm-start-only"])


if __name__ == "__main__":
    unittest.main()
