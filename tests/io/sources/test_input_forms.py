"""A file as people really save it gives the model of a clean one, on 1 and 3 ranks."""

import gzip
import random
import subprocess
import unittest

from programs import ProgramTest, run, train

QUICK = ["--model", "fm", "--dim", 2, "--epochs", 1, "--batch-size", 48, "--block-size", 16, "--threads", 1]
NAMES = ["user", "city", "age", "price", "visits", "code", "clicked"]
AGE, PRICE, VISITS, LABEL = 2, 3, 4, 6


def make_rows():
    draw = random.Random(1)
    cities = ["Zürich", "New York", "Washington, D.C.", 'a;b|c\td "e"', "two\nlines", "東京😀", ""]
    return [[str(draw.randrange(30)), draw.choice(cities), draw.choice(["", *map(str, range(18, 30))]),
             draw.choice(["", "5", str(draw.randrange(-999, 99999) / 100)]),
             "2.5" if row == 7 else str(draw.randrange(90)), draw.choice(["007", "07", "7", "3e814130"]),
             draw.choice("01")] for row in range(200)]


ROWS = make_rows()


def table(rows=ROWS, names=NAMES, separator=",", always_quote=False, pad="", end="\n"):
    def cell(text):
        quoted = always_quote or any(mark in text for mark in [separator, '"', "\n"])
        return pad + ('"' + text.replace('"', '""') + '"' if quoted else text) + pad
    return "".join(separator.join(map(cell, row)) + end for row in ([names] if names else []) + rows)


def respelled(columns, change):
    return [[change(cell) if c in columns else cell for c, cell in enumerate(row)] for row in ROWS]


def zstd(data):
    return subprocess.run(["zstd", "-c"], input=data, capture_output=True, check=True).stdout


def encoded(content):
    return content if isinstance(content, bytes) else content.encode()


CLEAN = table()
MISSING = iter(["NA", "NaN", "?", "null", "\\N"] * len(ROWS))
FORMS = {
    "tabs": table(separator="\t"),
    "bars": table(separator="|"),
    "semicolons and decimal commas": table(respelled([PRICE, VISITS], lambda x: x.replace(".", ",")),
                                           separator=";"),
    "byte-order mark": "\ufeff" + CLEAN,
    "UTF-16": ("\ufeff" + table(separator="\t").replace("\n", "\r\n")).encode("utf-16-le"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "no final newline": CLEAN[:-1],
    "blank lines": "\n \n" + table(end="\n\n") + ",,,,,,\n",
    "spaces around cells": table(pad="  "),
    "all cells quoted": table(always_quote=True),
    "title": "Clicks, by day\n# exported today\nMarch,,,,,,\n\n" + CLEAN,
    "names in another case": table(names=[name.upper() for name in NAMES]),
    "columns in another order": table([row[::-1] for row in ROWS], NAMES[::-1]),
    "5.0 for 5": table(respelled(range(7), lambda x: x + ".0" if x.isdigit() else x)),
    "missing numbers": table(respelled([AGE, PRICE], lambda x: x or next(MISSING))),
    "gzip": gzip.compress(CLEAN.encode()),
    "zstd": zstd(CLEAN.encode()),
}
RARER_FORMS = {
    "UTF-16 BE": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "UTF-16 in gzip": gzip.compress(CLEAN.encode("utf-16")),
    "bare CR": CLEAN.replace("\n", "\r"),
    "CSV (Macintosh)": '"Clicks,\nby day"\r' + CLEAN.replace("\n", "\r") + "\n",
    "pasted from a CRLF file": CLEAN.replace(",", "\r,", 1),
    "joined gzip": gzip.compress(CLEAN.encode()[:999]) + gzip.compress(CLEAN.encode()[999:]),
    "joined zstd": zstd(CLEAN.encode()[:999]) + zstd(CLEAN.encode()[999:]),
    "Excel's sep=": "sep=;\r\n" + table(separator=";"),
    "numpy's header": "# " + CLEAN,
    "many empty columns": table(end="," * 20 + "\n"),
    "pandas index": table([[str(i), str(i), *row] for i, row in enumerate(ROWS)], ["", "Unnamed: 0", *NAMES]),
    "exponents": table(respelled([PRICE], lambda x: x and f"{float(x):+.6e}")),
    **{f"labels {no}/{yes}": table(respelled([LABEL], {"0": no, "1": yes}.get))
       for no, yes in [("-1", "+1"), ("False", "TRUE"), ("no", "Yes")]},
}


class FormsTest(ProgramTest):
    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(encoded(content))
        return path

    def digest(self, *flags, ranks=1):
        summary = train(*QUICK, "--train", *flags, ranks=ranks)
        self.assertEqual(summary["examples"], len(ROWS))
        return summary["model_digest"]

    def assert_same_model(self, clean, forms, *flags, ranks=(1,)):
        expected = self.digest(self.write("clean", clean), *flags)
        for name, content in forms.items():
            for count in ranks:
                with self.subTest(name, ranks=count):
                    self.assertEqual(self.digest(self.write("data", content), *flags, ranks=count), expected)

    def test_forms_of_a_csv(self):
        self.assert_same_model(CLEAN, FORMS, ranks=(1, 3))
        self.assert_same_model(CLEAN, RARER_FORMS)

    def test_a_change_in_any_column_gives_another_model(self):
        digests = {self.digest(self.write("data", CLEAN))}
        for column in range(len(NAMES)):
            rows = [list(row) for row in ROWS]
            rows[100][column] = "0" if rows[100][column] == "1" else "1"
            digests.add(self.digest(self.write("data", table(rows))))
        self.assertEqual(len(digests), 1 + len(NAMES))

    def test_forms_of_a_csv_without_a_header(self):
        bare = table(names=None)
        forms = {"named so": table(names=[f"c{i + 1}" for i in range(7)]), "title": "|1x3 Clicks\n" + bare,
                 "mark": "\ufeff" + bare, "semicolons": table(names=None, separator=";")}
        self.assert_same_model(bare, forms, "--label", "c7")

    def test_many_files_in_different_forms(self):
        expected = self.digest(self.write("clean", CLEAN))
        # Part 10 comes after part 9.
        parts = [self.write(f"parts/day-{number}", content) for number, content in enumerate([
            "", table(ROWS[:50])[:-1], table([]), gzip.compress(table(ROWS[50:51], separator="\t").encode()),
            table([row[::-1] for row in ROWS[51:120]], [name.title() for name in NAMES[::-1]]),
            table([[*row, "x"] for row in ROWS[120:150]], [*NAMES, "extra"]).encode("utf-16"),
            zstd(table(ROWS[150:], names=None).encode())], start=6)]
        self.write("parts/_SUCCESS", "done")
        self.write("parts/.day-7.crc", b"\0\1")
        self.assertEqual(self.digest(*parts), expected)
        self.assertEqual(self.digest(self.folder / "parts/day-*"), expected)
        for ranks in (1, 3):
            self.assertEqual(self.digest(self.folder / "parts", ranks=ranks), expected)

    def test_forms_of_criteo(self):
        draw = random.Random(2)
        rows = [[row[LABEL], *(draw.choice(["", "-1", str(draw.randrange(9999))]) for _ in range(13)),
                 *(draw.choice(["", "3e814130", "00000007", "68fd1e64"]) for _ in range(26))] for row in ROWS]
        clean = table(rows, None, "\t")
        self.assert_same_model(clean, {"CRLF in gzip": gzip.compress(clean.replace("\n", "\r\n").encode())},
                               ranks=(1, 3))
        self.assert_same_model(clean, {"commas": table(rows, None), "title": "Day 0\n" + clean,
                                       "tab at the end": table(rows, None, "\t", end="\t\n")})

    def test_forms_of_libsvm_and_libffm(self):
        draw = random.Random(3)
        for fields in ([""], ["0:", "1:", "7:"]):
            rows = [[row[LABEL], *(f"{draw.choice(fields)}{index}:{draw.choice([1, 0.25])}"
                                   for index in draw.sample(range(40), draw.randrange(5)))] for row in ROWS]
            clean = table(rows, None, " ")
            signed = [["+1" if row[0] == "1" else "-1", "qid:3", *row[1:]] for row in rows]
            self.assert_same_model(clean, {"zstd": zstd(table(rows, None, "\t", end=" \r\n").encode())},
                                   ranks=(1, 3))
            self.assert_same_model(clean, {"comments": "# today\n" + table(signed, None, " ", end=" #\n"),
                                           "1.0": clean.replace(":1\n", ":1.0\n")})
        by_field = [[row[0], *sorted(row[1:], key=lambda entry: entry[0])] for row in rows]
        self.assert_same_model(clean, {"fields in order": table(by_field, None, " ")})

    def test_forms_score_alike(self):
        train(*QUICK, "--train", self.write("clean", CLEAN), "--out", self.folder / "run")

        def scores(content):
            return run("predict_ctr", "--model", self.folder / "run", "--input",
                       self.write("data", content)).stdout.splitlines()
        expected = scores(CLEAN)
        self.assertEqual(len(expected), len(ROWS))
        unlabelled = [row[:LABEL] for row in ROWS]
        for name, content in {**FORMS, **RARER_FORMS, "no label": table(unlabelled, NAMES[:LABEL]),
                              "no label or header": table(unlabelled, None)}.items():
            with self.subTest(name):
                # A row of empty cells is scored, so that scores cannot slip against rows.
                found = scores(content)
                self.assertEqual(found[:-1] if name == "blank lines" else found, expected)


if __name__ == "__main__":
    unittest.main()
