"""--join, and the words of free text."""

import gzip
import json
import unittest

import numpy as np

from programs import ProgramTest, run, train
from timed_log import metrics_of, scores_of, take, write
from titled_items import KNOWN, LOGITS, TABLE, clicks, write_all

QUICK = ["--ignore", "note", "--epochs", 2]


class SideTableTest(ProgramTest):
    def setUp(self):
        super().setUp()
        self.data, self.test, self.items = write_all(self.folder)
        self.out = self.folder / "run"

    def flags(self, table=None):
        return ["--train", self.data, "--join", f"item={table or self.items}", *QUICK]


class Joins(SideTableTest):
    def test_new_items_are_scored_by_their_titles_from_ids_alone(self):
        write_all(self.folder, 20000)
        self.assertRegex(run("train_ctr", *self.flags()[:-2], "--out", self.out).stderr, "text +title")
        self.items.unlink()
        later = clicks(4000, new=True)
        positive, negative = (LOGITS[later["item"][later["label"] == label]] for label in (1, 0))
        best = (np.sign(positive[:, None] - negative).mean() + 1) / 2
        self.assertGreater(metrics_of(self.out, self.test)["auc"], best - 0.015)

    def test_it_gives_the_scores_of_a_log_that_has_the_columns(self):
        def merged(path, log):
            return write(self.folder / path, log | take(TABLE, log["item"]))
        train(*self.flags(), "--out", self.out, ranks=2)
        train("--train", merged("merged.csv", clicks(3000)), *QUICK, "--out", self.folder / "merged")
        whole = merged("whole.csv", clicks(4000, new=True))
        for data in (self.test, whole):
            np.testing.assert_array_equal(scores_of(self.out, data), scores_of(self.folder / "merged", whole))
        self.assertFalse([path for path in self.out.rglob("*.h5") if b"secret" in path.read_bytes()])

    def test_the_form_of_the_table_leaves_no_mark(self):
        def scores(name, content):
            (self.folder / name).write_bytes(content)
            train(*self.flags(self.folder / name), "--out", self.folder / f"run of {name}")
            return scores_of(self.folder / f"run of {name}", self.test)
        text = self.items.read_text()
        header, *rows = text.splitlines(keepends=True)
        forms = {"excel.csv": text.replace(",", ";").replace(".", ",").replace("\n", "\r\n").encode("utf-8-sig"),
                 "packed.tsv.gz": gzip.compress(text.replace(",", "\t").encode()),
                 "floats.csv": ("id" + header[4:] + "".join(row.replace(",", ".0,", 1) for row in rows[::-1])).encode()}
        expected = scores("plain.csv", text.encode())
        for name, content in forms.items():
            np.testing.assert_array_equal(scores(name, content), expected, name)

    def test_newer_rows_count_in_scoring_and_stay_in_a_continued_model(self):
        old, new = (write(self.folder / name, take(TABLE, rows))
                    for name, rows in (("old.csv", slice(KNOWN)), ("new.csv", slice(KNOWN, None))))
        train(*self.flags(old), "--out", self.out)
        train(*self.flags(), "--out", self.folder / "whole")
        expected = scores_of(self.folder / "whole", self.test)
        scoring = ["--model", self.out, "--input", self.test]
        self.assertRegex(run("predict_ctr", *scoring).stderr, "warning: join by 'item': 100% of the rows")
        done = run("predict_ctr", *scoring, "--join", f"item={new}", ranks=2)
        np.testing.assert_array_equal(np.array(done.stdout.split(), float), expected)

        old.unlink()
        train("--train", self.data, "--continue-from", self.out, "--join", f"item={new}", "--steps", 0, "--out",
              self.folder / "next")
        new.unlink()
        train("--train", self.data, "--continue-from", self.folder / "next", "--steps", 0,
              "--out", self.folder / "last")
        for data in (self.data, self.test):
            np.testing.assert_array_equal(scores_of(self.folder / "last", data), scores_of(self.folder / "whole", data))

    def test_the_same_bits_after_a_resume_unless_the_table_has_changed(self):
        whole = train(*self.flags(), "--threads", 1)
        train(*self.flags(), "--steps", 20, "--out", self.out, ranks=3)
        write(self.items, TABLE | {"title": TABLE["title"][::-1]})
        self.assert_refused("train_ctr", "--out", self.out, "--resume", "--epochs", 2, words=["joined by item"])
        write(self.items, TABLE)
        self.assertEqual(train("--out", self.out, "--resume", "--epochs", 2, ranks=2)["model_digest"],
                         whole["model_digest"])

    def test_a_table_may_join_by_the_column_of_another_and_every_tool_takes_the_model(self):
        write(self.items, TABLE | {"brand": np.char.add("b", (TABLE["item"] % 7).astype(str))})
        brands = write(self.folder / "brands.csv", {"brand": [f"b{n}" for n in range(7)], "site": list("xyzxyzx")})
        flags = [*self.flags(), "--join", f"brand={brands}"]
        train(*flags, "--auto", "--effort", 0.01, "--out", self.folder / "blend")
        self.assertIn("brand.site", run("train_ctr", *flags, "--out", self.out).stderr)
        for model in (self.out, self.folder / "blend"):
            ranked = json.loads(run("shardgrad", "importance", model, "--input", self.test, "--json").stdout)
            self.assertEqual(ranked["columns"][0]["name"], "title")
        run("shardgrad", "compare", self.out, self.folder / "blend", "--input", self.test, "--tolerance", 1)
        run("shardgrad", "export", self.out, self.folder / "exported")
        train("--train", self.data, "--warm-start", self.out, "--steps", 0, "--out", self.folder / "warm")
        for copy in ("exported", "warm"):
            np.testing.assert_array_equal(scores_of(self.folder / copy, self.test), scores_of(self.out, self.test))

    def test_missing_keys_are_reported_and_mistakes_named(self):
        write(self.items, take(TABLE, slice(150, None)))
        share = 100 * np.mean(clicks(3000)["item"] < 150)
        self.assertIn(f"{share:.3g}% of the rows have a key that is not", run("train_ctr", *self.flags()).stderr)
        write(self.items, take(TABLE, [4, 5, 317, 6, 317]))
        self.assert_refused("train_ctr", *self.flags(), words=["line 6", "'317'", "repeated"], ranks=2)
        write(self.items, TABLE | {"weight": np.where(TABLE["item"] == 5, "#DIV/0!", TABLE["weight"])})
        self.assert_refused("train_ctr", *self.flags(), words=["'weight' of the table joined by 'item'", "#DIV/0!"])
        write(self.items, TABLE)
        self.assert_refused("train_ctr", "--train", self.data, "--join", f"itme={self.items}", words=["itme", "item"])
        train(*self.flags(), "--out", self.out)
        scoring = ["predict_ctr", "--model", self.out, "--input", self.test, "--join"]
        self.assert_refused(*scoring, f"site={self.items}", words=["no table for column 'site'"])
        self.assert_refused(*scoring, f"item={write(self.items, TABLE, without=['title'])}", words=["'title'"])


class Words(SideTableTest):
    def test_case_and_punctuation_do_not_matter(self):
        alike = [["Grüne Äpfel, 2 kg", "grüne äpfel (2 KG)!"], ["ЧАЙ — VIỆT ΟΔΌΣ Ș", "чай việt οδός ș"], ["绿茶", "绿 茶"],
                 ["", "NULL"]]
        titles = np.array(sum(alike, []))
        data = write(self.data, {"label": np.arange(800) // 2 % 4 // 2, "title": np.tile(titles, 100)})
        train("--train", data, "--text", "title", "--epochs", 2, "--out", self.out)
        scores = scores_of(self.out, data)[:8]
        np.testing.assert_array_equal(scores[::2], scores[1::2])
        self.assertEqual(len(set(scores)), 4)

    def test_categories_and_ids_with_spaces_are_no_text(self):
        rows = clicks(3000)
        rows |= {"title": TABLE["title"][rows["item"]], "status": TABLE["title"][rows["item"] % 7],
                 "user": np.char.add("user ", rows["item"].astype(str))}
        flags = ["--train", write(self.data, rows), "--steps", 1]
        self.assertRegex(run("train_ctr", *flags).stderr, r"categorical +site, status, user\n(.*\n)* +text +title\n")
        self.assertNotRegex(run("train_ctr", *flags, "--categorical", "title").stderr, "text +title")


if __name__ == "__main__":
    unittest.main()
