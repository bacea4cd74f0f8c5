"""Tables that could be read in a wrong way without a word: each gives the right model, or a message."""

import random
import unittest

from programs import ProgramTest, run, train

QUICK = ["--model", "lr", "--steps", 5]


class Tables(ProgramTest):
    def setUp(self):
        super().setUp()
        self.draw = random.Random(0)
        self.files = 0

    def write(self, lines, name=None):
        self.files += 1
        path = self.folder / (name or f"{self.files}.txt")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(f"{line}\n" for line in lines))
        return path

    def table(self, cells, labels=None):
        labels = labels or [row % 2 for row in range(len(cells))]
        return self.write(["label\tx", *(f"{label}\t{cell}" for label, cell in zip(labels, cells))])

    def digest(self, cells, *flags):
        return train("--train", self.table(cells), *QUICK, *flags)["model_digest"]

    def lists(self):
        return [[self.draw.randrange(1, 40) for _ in range(self.draw.randrange(1, 6))] for _ in range(400)]

    def test_codes_among_numbers_are_ids(self):
        for code in ["V57", "85123A"]:
            cells = [code if row % 50 == 7 else f"250.{row % 90}" for row in range(1000)]
            self.assertEqual(self.digest(cells), self.digest(cells, "--categorical", "x"))
        for odd in [{7: "C536379"}, dict.fromkeys(range(0, 1000, 50), "other")]:
            summary = train("--train", self.table([odd.get(row, row % 90) for row in range(1000)]), "--epochs", 1)
            self.assertEqual(summary["examples"], 1000)
        cells = ["POST" if row == 16551 else 10000 + row % 500 for row in range(60000)]
        self.assertEqual(train("--train", self.table(cells), "--model", "lr", "--epochs", 1)["examples"], 60000)

    def test_rounded_ids_are_refused_in_any_spelling(self):
        for spelling, flags in [("{:.1f}", []), ("[{0}, {0}]", []), ("{:.5E}", ["--categorical", "x"])]:
            first = 123456e7 if flags else 1.7e18
            cells = [spelling.format(first + row % 90 * 3) for row in range(400)]
            self.assert_refused("train_ctr", "--train", self.table(cells), *flags, words=["'x'", "float"])

    def test_a_written_list_is_a_list(self):
        lists = self.lists()
        bars = ["|".join(map(str, each)) for each in lists]
        expected = self.digest(bars, "--multi", "x=|")
        for cells in [lists, bars, *([cell.replace("|", other) for cell in bars] for other in ",; ")]:
            self.assertEqual(self.digest(cells), expected, cells[:3])
        self.assert_refused("train_ctr", "--train", self.table(bars), "--multi", "x=,", words=["'x'", "separator"])
        vectors = [[self.draw.random(), 0.5] for _ in range(400)]
        flags = [self.draw.choices([0, 1], k=8) for _ in range(400)]
        for cells in (vectors, flags):
            self.assertEqual(self.digest(cells), self.digest(cells, "--vector", "x"))
        genres = [", ".join(f"Film Noir {item}" for item in each) for each in lists]
        self.assertEqual(self.digest(genres), self.digest(genres, "--multi", "x=,"))

    def test_other_texts_stay_whole(self):
        for words in [["en|US", "de|DE", "en|GB"], ["Smith, J", "Ng, A", "Li"], ["New York", "Rio de Janeiro", "Oslo"],
                      ["1.2.10", "1.3.12"], ["(0, 10]", "(10, 20]"], ["(300, 250)", "(250, 300)"]]:
            cells = self.draw.choices(words, k=400)
            self.assertEqual(self.digest(cells), self.digest(cells, "--categorical", "x"), words)

    def test_padding_is_no_item(self):
        lists = self.lists()
        expected = self.digest(lists, "--keep-last", 3)
        for pad in [lambda x: x + [0] * (9 - len(x)), lambda x: [-1] * (9 - len(x)) + x,
                    lambda x: x + [None] * (9 - len(x))]:
            self.assertEqual(self.digest(list(map(pad, lists)), "--keep-last", 3), expected)
        with_zeros = [[item % 4 for item in each] for each in lists]
        self.assertNotIn("padded", run("train_ctr", "--train", self.table(with_zeros), *QUICK).stderr)

    def test_a_cut_row_is_not_padded(self):
        lines = ["label\tprice\tuser\tnote", *(f"{row % 2}\t{row}.5\tu{row % 9}" + "\ta" * (row % 3 == 0)
                                               for row in range(400))]
        out = self.folder / "run"
        train("--train", self.write(lines), *QUICK, "--out", out)
        cut = self.write([*lines[:5], "1\t12"])
        self.assert_refused("predict_ctr", "--model", out, "--input", cut, words=["line 6", "'user'", "--pad-rows"])
        scores = run("predict_ctr", "--model", out, "--input", cut, "--pad-rows", "yes").stdout
        self.assertEqual(len(scores.split()), 5)

    def test_an_empty_line_that_can_be_a_row_gets_a_score(self):
        for data, rows, zero in [(self.write(["1 1:1 7:1", "0 2:1"] * 50), ["1:1 7:1", "", "2:1"], "9:0"),
                                 (self.table(["a", "b"] * 50), ["x", "a", "", "b"], '""')]:
            out = self.folder / f"run{data.stem}"
            train("--train", data, *QUICK, "--out", out)
            scores = [run("predict_ctr", "--model", out, "--input", self.write(row or empty for row in rows)).stdout
                      for empty in ("", zero)]
            self.assertEqual(len(scores[0].split()), 3)
            self.assertEqual(*scores)

    def test_table_formats_with_dead_files_are_refused(self):
        for name, mark in [("Delta", "_delta_log/0.json"), ("Hudi", ".hoodie/x"),
                           ("Iceberg", "metadata/1.metadata.json")]:
            files = [self.write(["label,x", "0,a", "1,b"], f"{name}/data/{part}.csv") for part in "ab"]
            self.write(["{}"], f"{name}/{mark}")
            link = self.folder / f"latest{len(name)}"
            link.symlink_to(files[0].parent)
            for paths in ([self.folder / name], files, [link]):
                self.assert_refused("train_ctr", "--train", *paths, words=[name, "export"])

    def test_a_folder_that_a_path_only_passes_gives_no_column(self):
        for country in ("US", "DE"):
            self.write(["label,x", *["0,a", "1,b"] * 20], f"logs/country={country}/part.csv")
        train("--train", self.folder / "logs", "--categorical", "country", *QUICK, "--out", self.folder / "run")
        scores = run("predict_ctr", "--model", self.folder / "run", "--input", "../country=DE", "--copy", "country",
                     cwd=self.folder / "logs/country=US").stdout
        self.assertEqual(scores.split()[1][:3], "DE,")

    def test_leaks_are_found(self):
        for rate, cell, is_leak in [(0.2, lambda y, row: f"order{row}" * (y and row % 3 == 0), True),
                                    (0.2, lambda y, row: f"t{row % 50}|t{row % 71}" + "|buy" * y, True),
                                    (0.002, lambda y, row: "bought" if y else "seen", True),
                                    (0.002, lambda y, row: y * (row + 0.5), True),
                                    (0.02, lambda y, row: y + self.draw.gauss(0, 0.01), True),
                                    (0.2, lambda y, row: self.draw.sample(range(1, 999), 2 + y), True),
                                    (0.2, lambda y, row: int(self.draw.random() < 0.2 + 0.6 * y), False)]:
            labels = [int(self.draw.random() < rate) for _ in range(30000)]
            cells = [cell(y, row) for row, y in enumerate(labels)]
            warnings = train("--train", self.table(cells, labels), *QUICK)["warnings"]
            self.assertEqual(any("'x' alone" in text for text in warnings), is_leak, cells[:9])

    def test_a_funnel_the_wrong_way_round_is_refused(self):
        data = self.write(["buy,click,x", *(f"{int(row % 10 == 0)},{int(row % 2 == 0)},a" for row in range(400))])
        self.assert_refused("train_ctr", "--train", data, "--model", "esmm", "--label", "buy",
                            "--extra-labels", "click",
                            words=["'click'", "80%"])

    def test_an_id_has_a_limit(self):
        data = self.write(["label,user,item", *["0,a,b", "1,b,c"] * 20, "1,a," + "x" * (2**17 + 1)])
        for program in ("train_ctr", "train_retrieval"):
            self.assert_refused(program, "--train", data, "--epochs", 1, words=["line 42", "128 KiB"])


if __name__ == "__main__":
    unittest.main()
