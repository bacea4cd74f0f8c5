"""Shared ids, the models that read histories, widths for each field, and lists of numbers."""

import json
import random
import unittest

import numpy as np

from programs import ProgramTest, read_variables, run, train

SHARED = ["--multi", "history=|", "--share", "history=item"]


class Histories(ProgramTest):
    def write(self, name, header, rows):
        path = self.folder / name
        path.write_text("".join(",".join(map(str, row)) + "\n" for row in [header.split(), *rows]))
        return path

    def log(self, rows, items, label=lambda item, history: item in history, length=10, spell="i{}".format):
        draw, table = random.Random(1), []
        for _ in range(rows):
            history = draw.sample(range(items), length)
            item = draw.choice(history) if draw.random() < 0.5 else draw.randrange(items)
            table.append([int(label(item, history)), spell(item), "|".join(map(spell, history))])
        return self.write("log.csv", "label item history", table)

    def scores(self, model, header, rows):
        return run("predict_ctr", "--model", model, "--input", self.write("new.csv", header, rows)).stdout.split()

    def vectors(self, model, field, tokens):
        path = self.write("tokens.csv", field, [[token] for token in tokens])
        return run("shardgrad", "embeddings", model, "--field", field, "--input", path).stdout.splitlines()

    def test_din_finds_the_candidate_in_the_history_with_default_settings(self):
        summary = train("--train", self.log(30000, 2000), "--model", "din", *SHARED, ranks=2)
        self.assertGreater(summary["eval"]["auc"], 0.9)
        self.assertLessEqual(summary["keys"], 2000)

    def test_bst_learns_the_order_and_din_cannot(self):
        data = self.log(12000, 40, lambda item, history: history[-1] % 2 > history[-2] % 2, length=4)
        flags = ["--train", data, *SHARED, "--epochs", 4, "--holdout", 0.1, "--hidden", 32]
        self.assertGreater(train(*flags, "--model", "bst")["eval"]["auc"], 0.97)
        self.assertLess(train(*flags, "--model", "din")["eval"]["auc"], 0.85)

    def test_sharing_is_suggested_only_for_the_same_ids(self):
        data = self.log(3000, 500, spell=str)
        self.assertIn("--share history=item", run("train_ctr", "--train", data, *SHARED[:2], "--steps", 1).stderr)
        self.assert_refused("train_ctr", "--train", data, *SHARED[:2], "--model", "din", words=["--share history=item"])
        draw = random.Random(2)
        other = self.write("other.csv", "label item history",
                           [[i % 2, draw.randrange(500), f"{draw.randrange(9)}|{i % 7}"] for i in range(3000)])
        self.assertNotIn("--share", run("train_ctr", "--train", other, *SHARED[:2], "--steps", 1).stderr)

    def test_one_id_has_one_vector_in_both_fields_however_it_is_spelled(self):
        data = self.write("log.csv", "label item history", [[i % 2, f"{i % 9}.0", f"+{i % 7}|8"] for i in range(500)])
        summary = train("--train", data, *SHARED, "--model", "dcn_v2", "--steps", 5, "--field-dim", "history=3",
                        "--out", self.folder / "run")
        self.assertEqual(summary["keys"], 9)
        lines = self.vectors(self.folder / "run", "item", [3, 8])
        self.assertEqual(lines[0], "2 3")
        self.assertEqual(lines, self.vectors(self.folder / "run", "history", [3, 8]))
        self.assertEqual(read_variables(self.folder / "run/model")["head/weights/values"].shape, (6 + 64, 1))

    def test_pretrained_vectors_and_growth_limits_serve_both_fields(self):
        data, vectors = self.log(2000, 300), self.folder / "items.txt"
        vectors.write_text("".join(f"i{i} {i} 1 2\n" for i in range(300)))
        flags = ["--train", data, *SHARED, "--model", "din", "--epochs", 1, "--hidden", 8]
        summary = train(*flags, "--init-embedding", f"history={vectors}", "--freeze", "item",
                        "--out", self.folder / "a")
        self.assertEqual(summary["keys"], 300)
        self.assertEqual(self.vectors(self.folder / "a", "history", ["i7"])[1], "i7 7 1 2")
        self.assertLessEqual(train(*flags, "--batch-size", 8, "--max-keys", 150, ranks=2)["keys"], 150)

    def test_lists_are_cut_to_their_last_entries_and_a_warm_start_keeps_that(self):
        data, first, second = self.log(500, 30), self.folder / "first", self.folder / "second"
        train("--train", data, *SHARED, "--model", "bst", "--keep-last", 2, "--steps", 5, "--out", first)
        train("--train", data, "--warm-start", first, "--steps", 0, "--out", second)
        rows = [["i1", "i5|i2|i3"], ["i1", "i2|i3"], ["i1", "i3|i2"], ["i1", ""]]
        long, short, turned, _ = scores = self.scores(first, "item history", rows)
        self.assertEqual(long, short)
        self.assertNotEqual(short, turned)
        self.assertEqual(self.scores(second, "item history", rows), scores)

    def test_parallel_lists_stay_in_line_across_gaps(self):
        rows = [[i % 2, f"i{i % 5}", f"k{i % 3}", f"i{i % 4}|i4|i{i % 3}", f"k{i % 2}||k2"] for i in range(400)]
        flags = [*SHARED, "--multi", "kinds=|", "--share", "kinds=kind", "--model", "din", "--epochs", 3]
        data = self.write("log.csv", "label item kind history kinds", rows)
        done = run("train_ctr", "--train", data, *flags, "--out", self.folder / "run", "--json")
        self.assertIn("lined up with history", done.stderr)
        gap_first, short, gap_last, trailing = self.scores(self.folder / "run", "item kind history kinds", [
            ["i1", "k1", history, kinds]
            for history, kinds in [("i1|i2", "|k0"), ("i1|i2", "k0"), ("i1|i2", "k0|"), ("i1|i2|", "k0||")]])
        self.assertEqual((gap_first, gap_last), (short, trailing))
        self.assertNotEqual(gap_first, gap_last)
        rows[7][4] = "k1|k2"
        self.write("log.csv", "label item kind history kinds", rows)
        self.assertIn("differ in length", "".join(train("--train", data, *flags)["warnings"]))

    def test_a_list_of_numbers_is_a_dense_input_in_any_usual_form(self):
        numbers = np.random.default_rng(1).normal(0, 0.01, (1500, 4)).round(5)
        labels = (numbers @ [1, -1, 2, 0] > 0).astype(int)
        forms = [lambda v: f'"{v.tolist()}"', lambda v: " ".join(map(str, v)), lambda v: f'"{v}"',
                 lambda v: '"' + "|".join(map(str, v)).replace(".", ",") + '"']
        flags = ["--vector", "text", "--model", "lr", "--epochs", 5, "--holdout", 0.2]
        summaries = [train("--train", self.write("v.csv", "label text", zip(labels, map(form, numbers))), *flags,
                           "--out", self.folder / f"run{i}") for i, form in enumerate(forms)]
        self.assertGreater(summaries[0]["eval"]["auc"], 0.98)
        self.assertEqual(len({summary["model_digest"] for summary in summaries}), 1)
        importance = run("shardgrad", "importance", self.folder / "run0", "--input", self.folder / "v.csv", "--json")
        self.assertGreater(json.loads(importance.stdout)["columns"][0]["loss_rise"], 0.2)
        short = self.write("short.csv", "label text", [[1, "1 2 3 4"], [0, "1 2 3"]])
        self.assert_refused("predict_ctr", "--model", self.folder / "run0", "--input", short,
                            words=["line 3", "3 numbers, and not 4"])

    def test_mistakes_are_named(self):
        flags = ["--train", self.log(200, 30), "--steps", 1, "--multi", "history=|"]
        for more, words in [
                (["--share", "history=iten"], ["--share", "Did you mean 'item'"]),
                (["--share", "history=item,item=history"], ["circle"]),
                (["--share", "history=label"], ["holds no ids", "--label"]),
                (["--keep-last", "item=3"], ["no list"]),
                (["--model", "lr", "--field-dim", "item=3"], ["--field-dim", "'item'"]),
                (["--share", "history=item", "--model", "bst", "--heads", 3], ["3 heads", "16"]),
                (["--vector", "item"], ["no lists of numbers"])]:
            with self.subTest(more):
                self.assert_refused("train_ctr", *flags, *more, words=words)


if __name__ == "__main__":
    unittest.main()
