"""What Spark, Hive, NumPy and XGBoost write gives the clean file's model and scores, or a message."""

import csv
import gzip
import json
import random
import shutil
import struct
import unittest
import zlib

import h5py
import numpy as np

from programs import ProgramTest, run, train
from test_input_forms import zstd

QUICK = ["--model", "fm", "--dim", 2, "--epochs", 1, "--batch-size", 48, "--block-size", 16, "--threads", 1]


def lines(rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


class ToolsTest(ProgramTest):
    def setUp(self):
        super().setUp()
        self.draw, self.model = random.Random(1), self.folder / "model"

    def write(self, content, name="data"):
        path = self.folder / name
        path.parent.mkdir(exist_ok=True, parents=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def digest(self, content, *flags, **options):
        summary = train(*QUICK, "--train", self.write(content), *flags, **options)
        self.assertEqual(summary["warnings"], [])
        return summary["model_digest"]

    def fit(self, content, *flags):
        shutil.rmtree(self.model, ignore_errors=True)
        return self.digest(content, *flags, "--out", self.model)

    def scores(self, content, *flags):
        return run("predict_ctr", "--model", self.model, "--input", self.write(content), *flags).stdout.splitlines()

    def assert_alike(self, clean, forms, *flags):
        """Each form trains to the clean file's model, and gets its scores from that model."""
        digest, scores = self.fit(clean, *flags), self.scores(clean)
        for name, content in forms.items():
            with self.subTest(name):
                self.assertEqual(self.digest(content, *flags), digest)
                self.assertEqual(self.scores(content), scores)

    def rows(self, *choices, count=300):
        return [[self.draw.randrange(2), *map(self.draw.choice, choices)] for _ in range(count)]


class Layouts(ToolsTest):
    def test_separators(self):
        rows = self.rows(range(30), ["a", "bb"])
        named = [["label", "user", "site"], *rows]
        aligned = "".join(f"{label:>5} {user:>6} {site:>5}\n" for label, user, site in named)
        self.assert_alike(lines(named), {"aligned": aligned} | {sep: lines(named, sep) for sep in (" ", "::", "\1")})
        digest = self.digest(lines(rows), "--label", "c1")
        for name, separator in [("space", " "), ("::", "::"), ("\\001", "\1"), ("^A", "\1"), ("<>", "<>")]:
            with self.subTest(name):
                self.assertEqual(self.digest(lines(rows, separator), "--label", "c1", "--separator", name), digest)

    def test_the_layout_is_saved_with_the_model(self):
        rows = self.rows(["ann", "bob", "cy"], ["x", "yy"])
        self.fit(lines(rows, "<>"), "--label", "c1", "--separator", "<>", "--header", "no")
        unlabelled = [["dorothy", "zzz"], *(row[1:] for row in rows)]
        self.assertEqual(self.scores(lines(unlabelled, "<>"))[1:], self.scores(lines(rows)))
        self.assertEqual(self.scores(lines([["c2", "c3"], *unlabelled])), self.scores(lines(unlabelled)))

    def test_a_header_is_never_scored(self):
        rows = self.rows(range(5), range(5))
        self.fit(lines([[0, 1, 2], *rows]), "--header", "yes", "--label", 0)
        self.assertEqual(len(self.scores(lines([[0, 1, 2], *rows]))), len(rows))
        self.fit(lines(self.rows(["ann", "bob"], ["x", "yy"])), "--label", "c1")
        self.assert_refused("predict_ctr", "--model", self.model, "--input", self.write("user,site\nann,x\n"),
                            words=["--header no"])

    def test_ids_are_no_header(self):
        rows = self.rows([f"u{i:04x}" for i in range(999)], [f"i{i:04x}" for i in range(999)])
        self.fit(lines(rows), "--label", "c1", "--ignore", "c3")
        self.assertEqual(self.scores(lines(row[1:] for row in rows[:9])), self.scores(lines(rows[:9])))

    def test_a_repeated_header_is_skipped(self):
        header, rows = "label,site\n", self.rows("abc")
        joined = header + lines(rows[:99]) + 2 * header + lines(rows[99:200]) + "\ufeff" + header + lines(rows[200:])
        self.assert_alike(header + lines(rows), {"LF": joined, "CRLF": joined.replace("\n", "\r\n")})
        self.assertEqual(self.digest(joined, ranks=3), self.digest(joined))

    def test_stripped_rows_without_a_header_keep_their_columns(self):
        rows = self.rows("xy", ["", "p"], ["", "", "q"])
        self.fit("".join(line.rstrip() + "\n" for line in lines(rows, "\t").splitlines()), "--label", "c1")
        expected = self.scores("1,x,p,\n0,y,,\n")
        self.assertEqual(self.scores("1\tx\tp\n0\ty\n"), expected)
        self.assertEqual(self.scores("x\tp\ny\n", "--header", "no"), expected)

    def test_lines_that_are_broken_in_two_are_not_padded(self):
        rows = [["label", "a", "b"], *self.rows([*"abcdefgh", "two\nlines"], "pq", count=90)]
        self.assert_refused("train_ctr", *QUICK, "--train", self.write(lines(rows, "\t")), words=["2 cells, not 3"])

    def test_stripped_tabs(self):
        rows = [["label", "a", "b", "c"], *self.rows("xy", ["", "p"], ["", "", "q"])]
        stripped = "".join(line.rstrip() + "\n" for line in lines(rows, "\t").splitlines())
        self.assert_alike(lines(rows), {"stripped": stripped})
        self.fit(stripped)
        self.assertEqual(self.scores("a\tb\tc\nx\n"), self.scores("a,b,c\nx,,\n"))
        one_short = lines(rows, "\t") + "1\tx\n"
        self.assert_refused("train_ctr", *QUICK, "--train", self.write(one_short), words=["line 302", "--pad-rows yes"])
        self.assertEqual(self.digest(one_short, "--pad-rows", "yes"), self.digest(lines(rows) + "1,x,,\n"))


class Quotes(ToolsTest):
    TITLES = ['"Best pizza', 'in town"', '"Big" Band', 'Screen 27"', 'a", b', 'C:\\dir', "plain", '"']

    def test_spark_and_unquoted_tsv(self):
        rows = [["label", "title", "site"], *self.rows(["plain"], "ab", count=250), *self.rows(self.TITLES, "ab")]

        def quoted(escape):
            return lines([row[0], '"' + escape(row[1]) + '"', row[2]] for row in rows)
        clean = quoted(lambda text: text.replace('"', '""'))
        spark = quoted(lambda text: text.replace("\\", "\\\\").replace('"', '\\"') if '"' in text else text)
        self.assert_alike(clean, {"Spark": spark, "TSV": lines(rows, "\t"), "Hive": lines(rows, "\1")})
        self.assertEqual(self.digest(lines(rows, "\t"), ranks=3), self.digest(clean))
        self.assertEqual(self.digest(lines(rows, "|"), "--quoting", "none"), self.digest(clean))
        self.assertEqual(self.digest(spark, "--quoting", "backslash"), self.digest(clean))
        for content in (spark, lines(rows, "\t")):
            copied = csv.reader(self.scores(content, "--copy", "title"))
            self.assertEqual([row[0] for row in copied], [row[1] for row in rows])

    def test_quotes_never_merge_rows(self):
        self.fit(lines([["label", "title", "site"], *self.rows("ab", "ab")]))
        text = 'title,site\n"Best,a\nin town",b\n'
        self.assert_refused("predict_ctr", "--model", self.model, "--input", self.write(text), words=["--quoting none"])
        self.assertEqual([len(self.scores(text, "--quoting", each)) for each in ("none", "rfc")], [2, 1])
        self.assertEqual(len(self.scores('title,site\n"1 Main St, Apt 4\nSpringfield",b\n')), 1)


class Folders(ToolsTest):
    def test_partitions_of_spark_and_hive(self):
        groups = {"a b": "a%20b", "c": "c", "": "__HIVE_DEFAULT_PARTITION__"}
        rows = sorted(self.rows("xyz", list(groups)), key=lambda row: groups[row[2]])
        for value, folder in groups.items():
            own = [row[:2] for row in rows if row[2] == value]
            self.write(lines([["label", "user"], *own]), f"spark/site={folder}/part-0.csv")
            self.write(zlib.compress(lines(own, "\1").encode()), f"hive/site={folder}/000000_0.deflate")
        self.write('{"added": []}', "spark/_committed_17")
        self.write("", "spark/_SUCCESS")
        whole = lines([["label", "user", "site"], *rows])

        done = run("train_ctr", *QUICK, "--json", "--train", *sorted(self.folder.glob("spark/*")))
        self.assertIn("--categorical site", done.stderr)
        self.assertEqual(json.loads(done.stdout)["model_digest"], self.digest(whole, "--ignore", "site"))
        used = train(*QUICK, "--train", self.folder / "spark", "--categorical", "site", "--out", self.model, ranks=2)
        self.assertEqual(used["model_digest"], self.digest(whole))
        self.assertEqual(run("predict_ctr", "--model", self.model, "--input", self.folder / "spark").stdout.split(),
                         self.scores(whole))
        hive = train(*QUICK, "--train", self.folder / "hive", "--label", "c1", "--categorical", "site")
        self.assertEqual(hive["model_digest"], self.digest(lines([["c1", "c2", "site"], *rows]), "--label", "c1"))
        self.write(lines([row[1:] for row in rows]), "day/site=c/bare.csv")
        self.assertEqual(run("predict_ctr", "--model", self.model, "--input", self.folder / "day").stdout.split(),
                         self.scores(whole))
        (self.folder / "hive/_temporary").mkdir()
        self.assertIn("not finished", train(*QUICK, "--train", self.folder / "hive", "--label", "c1")["warnings"][0])

    def test_rare_forms_of_compression(self):
        clean = lines([["label", "site"], *self.rows("abc")]).encode()
        self.assert_alike(clean, {"padded gzip": gzip.compress(clean) + bytes(200_000),
                                  "skippable frame": struct.pack("<II", 0x184D2A5E, 3) + b"abc" + zstd(clean)})


class Values(ToolsTest):
    def test_one_value_has_one_key(self):
        rows = self.rows([0, 1], [0, 1, 2], [0, 1, 2], [0, 1], [0, 1, 2])

        def spelled(*spellings):
            return lines([["label", "mobile", "segment", "shop", "new", "size"],
                          *([row[0], *(each[value] for each, value in zip(spellings, row[1:]))] for row in rows)])
        self.assert_alike(
            spelled(["False", "True"], ["", "x", "7"], ["", "100000", "12345678"], "01", ["", "2.5", "3"]),
            {"Hive": spelled(["false", "true"], ["\\N", "x", "7.00"], ["\\N", "100000.0", "1.2345678E7"], "01",
                             ["NULL", "2.50", "3.00"]),
             "R": spelled(["FALSE", "TRUE"], ["NaN", "x", "7"], ["NA", "1e+05", "12345678"], "01",
                          ["NA", "2.5", "+3"])},
            "--categorical", "size")
        as_numbers = self.scores("mobile,segment,shop,new,size\n1,x,,1,3\n")
        self.assertEqual(self.scores("mobile,segment,shop,new,size\nTrue,x,,true,3\n"), as_numbers)

    def test_values_that_only_look_alike_keep_their_keys(self):
        ids = {"country": ["NA", "", "DE"], "version": ["1.1", "1.10", "2"], "zip": ["0123", "123", "x"]}
        self.fit(lines([["label", *ids], *self.rows(*ids.values())]), "--categorical", "version")
        rows = [[values[c == column] for c, values in enumerate(ids.values())] for column in range(4)]
        self.assertEqual(len(set(self.scores(lines([list(ids), *rows])))), 4)

    def test_spellings_of_lists(self):
        lists = [(row[0], self.draw.sample(range(5, 30), row[1])) for row in self.rows(range(4))]

        def spelled(write):
            return "label,items\n" + "".join(f'{label},"{write(items)}"\n' for label, items in lists)
        self.assert_alike(spelled(lambda items: "|".join(map(str, items))), {
            "list": spelled(str), "tuple": spelled(tuple), "array": spelled(np.array),
            "floats": spelled(lambda items: np.array(items, float)),
            "repr": spelled(lambda items: repr(np.array(items))),
            "texts": spelled(lambda items: np.array2string(np.array(items, str), max_line_width=9)),
            "scalars": spelled(lambda items: "[" + ", ".join(f"np.int64({item})" for item in items) + "]"),
            "null": spelled(lambda items: items or "NULL")}, "--multi", "items=|")
        self.assert_refused("predict_ctr", "--model", self.model, "--input", self.write(f"items\n{np.arange(2000)}\n"),
                            words=["line 2", "tolist"])

    def test_names_with_colons_can_be_crossed(self):
        rows = lines(self.rows("abc", "xyz"))
        counts = [train(*QUICK, "--train", self.write("label,user:token,item:token\n" + rows), *cross)["keys"]
                  for cross in ([], ["--cross", "user:token:item:token"])]
        self.assertEqual(counts, [6, 6 + 9])


class Sparse(ToolsTest):
    def test_raw_numbers_train_as_in_a_table(self):
        rows = self.rows([0, 20, 35.5, 60], [0, 1500.5, 52065.5, 80000], [0, 1, 2.5])
        named = [[label, *enumerate(values)] for label, *values in rows]
        forms = {"dense": lines(([row[0], *(f"{i}:{x}" for i, x in row[1:])] for row in named), " "),
                 "no zeros": lines(([row[0], *(f"{i}:{x}" for i, x in row[:0:-1] if x)] for row in named), " "),
                 "libffm": lines(([row[0], *(f"{i}:7:{x}" for i, x in row[1:] if x)] for row in named), " ")}
        self.fit(lines([["label", "f0", "f1", "f2"], *rows]))
        expected = self.scores(lines([["label", "f0", "f1", "f2"], *rows]))
        for name, content in forms.items():
            with self.subTest(name):
                self.fit(content)
                self.assertEqual(self.scores(content), expected)

    def test_large_values_of_rare_entries_do_no_harm(self):
        def log(count):
            words = ([row[0], f"{row[0] if self.draw.random() < 0.8 else 1 - row[0]}:1",
                      *(f"{i}:{self.draw.randrange(50000)}" for i in self.draw.sample(range(2, 1500), row[1]))]
                     for row in self.rows(range(4), count=count))
            return lines(words, " ")
        found = train("--train", self.write(log(4000)), "--eval", self.write(log(1000), "eval"), "--model", "lr")
        self.assertLess(found["eval"]["logloss"], 0.66)

    def test_an_entry_is_known_by_its_index(self):
        kinds = {"range of": [range(9), range(9, 20)], "never meet": [range(0, 20, 2), range(1, 20, 2)],
                 "hash": [range(20), range(1, 20)]}
        for name, fields in kinds.items():
            rows = [[row[0], f"{row[1]}:1", f"{(row[1] + row[2]) % 20 if name == 'hash' else row[2]}:1"]
                    for row in self.rows(*fields)]
            self.assert_alike(lines(rows, " "), {name: lines(([row[0], *row[:0:-1]] for row in rows), " ")})
            self.assertIn(name, run("shardgrad", "inspect", self.model).stdout)
            self.assertEqual(len(set(self.scores("0:0 3:1 14:1\n3:1 14:1\n14:1 3:1 0:0\n"))), 1)

    def test_label_weights(self):
        rows = self.rows([1, 2, 0.5], [3.5, 4.5, 7])
        self.fit(lines([["label", "w", "f5"], *rows]), "--weight", "w")
        expected = self.scores(lines([["label", "w", "f5"], *rows]))
        for entry in ("5:{}", "5:1:{}"):
            weighted = "".join(f"{label}:{weight} {entry.format(value)}\n" for label, weight, value in rows)
            self.fit(weighted)
            self.assertEqual(self.scores(weighted), expected)
            self.assertEqual(self.scores("".join(entry.format(row[2]) + "\n" for row in rows)), expected)
        self.fit("".join(f"{label}:{weight} 5:{value}\n" for label, weight, value in rows))
        self.assertEqual(len(set(self.scores("1 5:7\n" * 200 + "1:2.5 5:7\n"))), 1)
        self.fit("".join(f"{label} 0:{weight} 1:{value}\n" for label, weight, value in rows))
        self.assertEqual(self.scores("0:2\n1:7\n"), self.scores("1 0:2\n0 1:7\n"))
        self.fit("".join(f"{label} 5:{value}\n" for label, _, value in rows))
        doubtful = "1:2 5:7\n0:2 5:7\n"
        self.assert_refused("predict_ctr", "--model", self.model, "--input", self.write(doubtful),
                            words=["label:weight"])
        self.assertEqual(self.scores(doubtful, "--label-weights", "yes"), self.scores("5:7\n5:7\n"))


class Vectors(ToolsTest):
    def test_rare_forms_of_matrices(self):
        matrix = np.arange(6, dtype="<f4").reshape(3, 2)
        data = lines([["label", "site"], *self.rows("abc")])
        tokens = self.write("a\nb\nc\n", "tokens")

        def digest(path):
            return self.digest(data, "--init-embedding", f"site={path}", "--embedding-tokens", f"site={tokens}")

        def npy(header, order):
            return self.write(b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header + matrix.tobytes(order), "m")
        np.save(self.folder / "clean.npy", matrix)
        expected = digest(self.folder / "clean.npy")
        self.assertEqual(digest(npy(b"{'descr':'<f4','fortran_order':True,'shape':(3L,2L)}\n", "F")), expected)
        self.assertEqual(digest(npy(b'{"descr": "<f4", "shape": (3, 2), "fortran_order": False}\n', "C")), expected)
        with h5py.File(self.folder / "m.h5", "w", userblock_size=1024) as file:
            file["vectors"], file["old"], file["other"] = matrix, h5py.SoftLink("/gone"), h5py.ExternalLink("gone", "/")
        self.assertEqual(digest(self.folder / "m.h5"), expected)


if __name__ == "__main__":
    unittest.main()
