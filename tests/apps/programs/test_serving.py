"""predict_ctr and the shardgrad tool."""

import csv
import io
import re
import shutil
import unittest

import numpy as np

from programs import make_clicks, read_variables, run, train
from saved_runs import SMALL, SavedRunTest


def auc_and_log_loss(scores, labels):
    gaps = scores[labels == 1, None] - scores[labels == 0]
    return np.mean((np.sign(gaps) + 1) / 2), -np.mean(np.log(np.where(labels == 1, scores, 1 - scores)))


class Predict(SavedRunTest):
    def predict(self, data, *flags, **options):
        return run("predict_ctr", "--model", self.out / "model", "--input", data, *flags, **options)

    def rewritten(self, change, name="new.csv"):
        """The click log, with `change` applied to the list of each line's cells."""
        lines = self.clicks.read_text().splitlines()
        (self.folder / name).write_text("".join(",".join(change(line.split(","))) + "\n" for line in lines))
        return self.folder / name

    def test_scores_give_the_metrics_that_training_reported(self):
        held_out = make_clicks(self.folder / "eval.csv", 5000, "--seed", 2)
        labels = np.loadtxt(held_out, delimiter=",", skiprows=1, usecols=0)
        runs = {
            model: ["--model", model, "--steps", 10] for model in ["lr", "fm", "wide_deep", "dcn_v2", "dlrm"]}
        runs["limited"] = ["--steps", 10, "--min-count", 2, "--max-keys", 900, "--dropout", 0.5]
        runs["sharded"] = ["--steps", 10, "--tables", "sharded", "--rows", 500]
        runs["stopped early"] = ["--patience", 2]
        for name, flags in runs.items():
            with self.subTest(name):
                self.out = self.folder / name
                reported = train(*self.flags, *flags, "--eval", held_out, "--out", self.out)["eval"]
                done = self.predict(held_out)
                auc, log_loss = auc_and_log_loss(np.loadtxt(io.StringIO(done.stdout)), labels)
                self.assertAlmostEqual(auc, reported["auc"], delta=1e-4)
                self.assertAlmostEqual(log_loss, reported["logloss"], delta=1e-6)
                self.assertIn(f"AUC {reported['auc']:.6f}  log loss {reported['logloss']:.6f}", done.stderr)
        self.assertTrue(self.predict(held_out, ranks=3).stdout == done.stdout)

    def test_columns_match_by_name_and_the_label_may_be_absent(self):
        train(*self.flags, "--out", self.out, "--steps", 5)
        expected = self.predict(self.clicks).stdout
        self.assertEqual(len(expected.splitlines()), 1536)
        shuffled = self.predict(self.rewritten(lambda cells: ["extra", *cells[:0:-1]]))
        self.assertTrue(shuffled.stdout == expected)
        self.assertEqual(shuffled.stderr, "")
        for first in (0, 1):
            bare = self.rewritten(lambda cells: cells[first:])
            bare.write_text(bare.read_text().partition("\n")[2])
            self.assertTrue(self.predict(bare).stdout == expected)
        one_row = self.folder / "one.csv"
        one_row.write_text("".join(self.clicks.read_text().splitlines(True)[:2]))
        self.assertEqual(self.predict(one_row, ranks=2).stdout, expected.splitlines(True)[0])
        self.assert_refused("predict_ctr", "--model", self.out, "--input",
                            self.rewritten(lambda cells: cells[:-1]), words=["no column", "device"])

    def test_copied_columns_keep_their_bytes(self):
        train(*self.flags, "--out", self.out, "--steps", 2)
        header, *rows = self.clicks.read_text().splitlines()[:6]
        notes = ["007", "5.0", 'a, "b"', "two\nlines", "caf\xe9"]
        with open(self.folder / "new.csv", "w", encoding="latin-1", newline="") as file:
            lines = zip(["note", *notes], [header, *rows])
            csv.writer(file, delimiter=";").writerows([note, *line.split(",")] for note, line in lines)
        self.predict(self.folder / "new.csv", "--copy", "note,user", "--output", self.folder / "scores.csv")
        with open(self.folder / "scores.csv", encoding="latin-1", newline="") as file:
            names, *found = csv.reader(file)
        self.assertEqual(names[:2], ["note", "user"])
        scores = self.predict(self.clicks).stdout.split()
        self.assertEqual(found,
                         [[note, row.split(",")[3], score] for note, row, score in zip(notes, rows, scores)])

    def test_a_failure_harms_neither_input_nor_output(self):
        train(*self.flags, "--out", self.out, "--steps", 2)
        clean, link, output = self.clicks.read_text(), self.folder / "link", self.folder / "scores"
        link.symlink_to(self.clicks)
        flags = ["--model", self.out, "--input", self.clicks, "--output"]
        self.assert_refused("predict_ctr", *flags, link, words=["would replace the input"])
        self.assertTrue(self.clicks.read_text() == clean)
        self.assertIn("No space left", run("predict_ctr", *flags, "/dev/full", status=1).stderr)
        self.clicks.write_text(clean + "1,dear,2,a,b,c,d,e,f\n")
        output.write_text("older scores")
        self.assert_refused("predict_ctr", *flags, output, words=["1538", "price", "dear"], ranks=2)
        self.assertEqual([path.read_text() for path in self.folder.glob("scores*")], ["older scores"])
        self.assert_refused("predict_ctr", "--model", self.folder / "none", "--input", self.clicks,
                            words=["none"])

    def test_scores_can_be_written_as_a_matrix(self):
        flags = ["--model", self.out, "--input", self.clicks]
        shutil.rmtree(self.out, ignore_errors=True)
        train(*self.flags, "--steps", 3, "--out", self.out)
        run("predict_ctr", *flags, "--output", self.folder / "scores.npy", ranks=3)
        expected = np.array(run("predict_ctr", *flags).stdout.split(), np.float32).reshape(-1, 1)
        np.testing.assert_array_equal(np.load(self.folder / "scores.npy"), expected)
        self.assert_refused("predict_ctr", *flags, "--output", self.folder / "scores.npy", "--copy", "user",
                            words=["--copy"])

    def test_regression_scores_are_values(self):
        amounts = self.rewritten(lambda cells: [{"0": "-3.5", "1": "40"}.get(cells[0], cells[0]), *cells[1:]])
        reported = train("--train", amounts, "--eval", amounts, "--task", "regression", *SMALL, "--steps", 20,
                         "--out", self.out)
        errors = np.loadtxt(io.StringIO(self.predict(amounts).stdout)) - np.loadtxt(
            amounts, delimiter=",", skiprows=1, usecols=0)
        self.assertAlmostEqual(np.sqrt(np.mean(errors**2)), reported["eval"]["rmse"], delta=1e-4)


class Tool(SavedRunTest):
    def setUp(self):
        super().setUp()
        self.summary = train(*self.flags, "--out", self.out, "--steps", 12, "--checkpoint-every", 6)
        self.earlier, self.last = self.out / "checkpoints/step-6", self.out / "checkpoints/step-12"

    def test_inspect_and_verify(self):
        shown, keys = run("shardgrad", "inspect", self.last).stdout, self.summary["keys"]
        self.assertIn("format version 2, step 12", shown)
        self.assertRegex(shown,
                         rf"embedding/table +float32 \[{keys}, 5\] +{keys * 68 / 1000:.1f} kB.*slots: m, v")
        self.assertNotIn("slots", run("shardgrad", "inspect", self.out).stdout)
        self.assertEqual(run("shardgrad", "verify", self.out, ranks=2).stdout.count("is sound"), 3)
        self.assert_refused("shardgrad", "verify", self.folder, words=["manifest.h5"])
        self.assert_refused("shardgrad", "inspct", words=["inspect"])

    def test_diff_counts_and_measures(self):
        self.assertRegex(
            run("shardgrad", "diff", self.out / "model", self.last).stdout, r"^0 of \d+ variables")
        a, b = read_variables(self.earlier), read_variables(self.last)
        shared = np.isin(b["embedding/table/keys"], a["embedding/table/keys"])
        gaps = np.abs(a["embedding/table/values"].astype(float) - b["embedding/table/values"][shared])
        for ranks in (1, 2):
            shown = run("shardgrad", "diff", self.earlier, self.last, status=1, ranks=ranks).stdout
            self.assertIn(
                f"embedding/table: 0 keys only in A, {np.sum(~shared)} only in B; "
                f"{np.count_nonzero(gaps)} weights differ, by up to {gaps.max():.3g}; ", shown)
        train(*self.flags, "--out", self.folder / "other", "--steps", 1, "--model", "fm", "--tables",
              "sharded")
        shown = run("shardgrad", "diff", self.out, self.folder / "other", status=1).stdout
        self.assertIn("tower/0/weights: only in A", shown)
        self.assertIn("embedding/table: float32 [?, 5] in A, but", shown)

    def test_export_drops_the_training_state(self):
        whole, some = self.folder / "whole", self.folder / "some"
        run("shardgrad", "export", self.last, whole, ranks=2)
        self.assert_same_bits(whole, self.out / "model")
        scores = [
            run("predict_ctr", "--model", model, "--input", self.clicks).stdout
            for model in (whole, self.out)]
        self.assertTrue(scores[0] == scores[1])
        run("shardgrad", "export", self.last, some, "--only", "embedding/*")
        self.assertEqual(sorted(read_variables(some)), ["embedding/table/keys", "embedding/table/values"])
        self.assert_refused("predict_ctr", "--model", some, "--input", self.clicks, words=["tower/0/weights"])
        self.assert_refused("shardgrad", "export", self.last, some, words=["exists already"])
        self.assert_refused("shardgrad", "export", self.last, self.folder / "no", "--only", "z",
                            words=["'z'"])

    def test_a_quantized_export_scores_alike_and_starts_no_run(self):
        small, again = self.folder / "small", self.folder / "again"
        run("shardgrad", "export", self.out, small, "--quantize", "int8", ranks=2)
        exact, stored = (read_variables(model) for model in (self.out / "model", small))
        values, scales = stored["embedding/table/values"], stored["embedding/table/scales"][:, None]
        self.assertEqual(values.dtype, np.int8)
        self.assertTrue((abs(values * scales - exact["embedding/table/values"]) <= 0.501 * scales).all())
        before, after = (np.array(run("predict_ctr", "--model", model, "--input", self.clicks).stdout.split(), float)
                         for model in (self.out, small))
        np.testing.assert_allclose(after, before, atol=0.01)
        run("shardgrad", "verify", small)
        run("shardgrad", "export", small, again)
        self.assertIn("int8", run("shardgrad", "inspect", again).stdout)
        for flag in ("--warm-start", "--continue-from"):
            self.assert_refused("train_ctr", "--train", self.clicks, flag, again, words=["quantized"])

    def test_embeddings_writes_the_rows_that_a_token_trains(self):
        items = list(dict.fromkeys(line.split(",")[4] for line in self.clicks.read_text().splitlines()[1:]))
        flags = ["embeddings", self.out, "--field", "item", "--input"]
        header, *lines = run("shardgrad", *flags, self.clicks).stdout.splitlines()
        self.assertEqual((header, [line.split()[0] for line in lines]), (f"{len(items)} 4", items))
        vectors = np.array([line.split()[1:] for line in lines], np.float32)

        # One more step, on the first item alone, moves that item's row and no other item's.
        one = self.folder / "one.csv"
        one.write_text("".join(self.clicks.read_text().splitlines(True)[:2]))
        train("--continue-from", self.out, "--train", one, "--steps", 1, "--out", self.folder / "next")
        before, after = (read_variables(each / "model")["embedding/table/values"][:, :4]
                         for each in (self.out, self.folder / "next"))
        moved = {row.tobytes(): (row != later).any() for row, later in zip(before, after)}
        self.assertEqual([moved[row.tobytes()] for row in vectors], [True] + [False] * (len(items) - 1))

        tokens, output = self.folder / "tokens.txt", self.folder / "items.npy"
        tokens.write_text("\n".join([items[2], "stranger", items[0]]))
        stderr = run("shardgrad", *flags, tokens, "--output", output, ranks=2).stderr
        self.assertTrue(re.search("2 vectors of width 4; 1 .*unknown.*stranger", stderr), stderr)
        np.testing.assert_array_equal(np.load(output), vectors[[2, 0]])
        self.assertEqual((self.folder / "items.npy.tokens").read_text().split(), [items[2], items[0]])
        self.assert_refused("shardgrad", *flags, tokens, "--output", tokens,
                            words=["would replace the input"])
        self.assert_refused("shardgrad", "embeddings", self.out, "--field", "itme", "--input", tokens,
                            words=["item"])

    def test_embeddings_knows_the_ids_of_lists_and_sparse_lines(self):
        cases = [("label,tags\n", "1,a|b\n0,b|c\n", ["--multi", "tags=|"], "tags", ["a", "b", "c"]),
                 ("", "1 3:1 20:1\n0 4:1 21:1\n1 4:1 22:1\n", [], "f2", ["20", "21", "22"])]
        for header, rows, flags, field, tokens in cases:
            data, out = self.folder / f"{field}.txt", self.folder / field
            data.write_text(header + rows * 50)
            train("--train", data, *flags, "--steps", 2, "--out", out)
            lines = run("shardgrad", "embeddings", out, "--field", field, "--input", data).stdout.splitlines()
            self.assertEqual([line.split()[0] for line in lines[1:]], tokens)


if __name__ == "__main__":
    unittest.main()
