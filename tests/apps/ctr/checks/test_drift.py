"""New data is held against the profile of the training data."""

import json
import random
import unittest

from programs import ROOT, ProgramTest, make_clicks, run, train

QUICK = ["--model", "lr", "--epochs", 1, "--threads", 1]
COLUMNS = {
    "label": lambda draw: int(draw.random() < 0.2),
    "user": lambda draw: f"u{draw.randrange(20000)}",
    "site": lambda draw: f"s{draw.randrange(12)}",
    "app": lambda draw: f"a{draw.randrange(12)}",
    "price": lambda draw: round(draw.lognormvariate(2, 1), 2),
    "change": lambda draw: round(draw.gauss(0, 3), 2),
    "tags": lambda draw: "|".join(f"t{draw.randrange(50)}" for _ in range(draw.randrange(3, 9))),
    "promo": lambda draw: "",
}
CHANGES = [
    ({"user": lambda draw: f"u{20000 + draw.randrange(20000)}"}, r"'user' has unknown ids, such as 'u[23]\d+': 100.0%"),
    ({"site": lambda draw: "UNKNOWN"}, "'site' has unknown ids, such as 'UNKNOWN'"),
    ({"site": lambda draw: draw.choice("sS") + str(draw.randrange(12))},
     r"'site' has unknown ids, such as 'S\d+': [45]"),
    ({"site": lambda draw: ""}, "'site' is empty in 100% of the rows, against 0%"),
    ({"price": lambda draw: "NA"}, "'price' is empty"),
    ({"price": lambda draw: 0}, "'price' is 0 or empty"),
    ({"price": lambda draw: 100 * COLUMNS["price"](draw)}, r"'price' has another scale.* from 3\d\d"),
    ({"change": lambda draw: COLUMNS["change"](draw) / 10}, "'change' has another scale"),
    ({"tags": lambda draw: f"t{draw.randrange(50)}"}, "'tags' has lists of 1.0 ids"),
    ({"promo": lambda draw: 2.5}, "'promo' was empty in training.*read as categories"),
    ({"site": COLUMNS["app"], "app": COLUMNS["site"]},
     "'site' .* looks like column 'app', so the columns may have shifted"),
    ({"extra": lambda draw: draw.choice("ab")}, "new column 'extra'|'extra' is new"),
    ({"label": lambda draw: int(draw.random() < 0.8)}, r"label 'label' is positive in [78]\d.*% .* against [12]\d"),
]


class Drift(ProgramTest):
    def log(self, name, rows=3000, **changes):
        draw, columns = random.Random(name), COLUMNS | changes
        cells = [columns, *([str(make(draw)) for make in columns.values()] for _ in range(rows))]
        (self.folder / name).write_text("".join(",".join(row) + "\n" for row in cells))
        return self.folder / name

    def warnings(self, model, data, *flags, **options):
        stderr = run("predict_ctr", "--model", model, "--input", data, *flags, **options).stderr
        return [line for line in stderr.splitlines() if "warning:" in line]

    def setUp(self):
        super().setUp()
        self.model = self.folder / "model"
        self.flags = [*QUICK, "--train", self.log("train", 8000), "--multi", "tags=|"]
        self.assertEqual(train(*self.flags, "--out", self.model)["warnings"], [])

    def test_each_change_is_named(self):
        for changes, pattern in CHANGES:
            with self.subTest(pattern):
                found = self.warnings(self.model, self.log("new", **changes))
                self.assertEqual(len(found), len(changes), found)
                self.assertRegex(found[0], pattern)

    def test_every_use_of_new_data_checks_it(self):
        changes, pattern = CHANGES[6]
        new = self.log("new", **changes)
        for flags in ([*self.flags, "--eval", new], [*QUICK, "--train", new, "--continue-from", self.model],
                      [*QUICK, "--train", new, "--warm-start", self.model]):
            (warning,) = (each for each in train(*flags)["warnings"] if "a constant" not in each)
            self.assertRegex(warning, pattern)
            self.assert_refused("train_ctr", *flags, "--strict", words=["price"], ranks=2)
        compared = run("shardgrad", "compare", self.model, self.model, "--input", new, "--json").stdout
        self.assertRegex(json.loads(compared)["warnings"][0], pattern)
        self.assert_refused("predict_ctr", "--model", self.model, "--input", new, "--strict", words=["price"])

    def test_the_figures_are_the_same_on_any_ranks(self):
        new = self.log("new", **CHANGES[0][0])
        train(*self.flags, "--out", self.folder / "three", ranks=3)
        self.assertEqual(self.warnings(self.folder / "three", new, ranks=2), self.warnings(self.model, new))

    def test_clean_data_draws_none(self):
        for rows in (1, 2, 5, 20, 50, 500, 5000):
            self.assertEqual(self.warnings(self.model, self.log(f"clean-{rows}", rows)), [])
        one_user = {"user": lambda draw: "new", "change": lambda draw: -6.5, "price": lambda draw: 0.3}
        self.assertEqual(self.warnings(self.model, self.log("request", 300, site=lambda draw: "")), [])
        self.assertEqual(self.warnings(self.model, self.log("one-user", 1500, **one_user)), [])
        self.assertEqual(self.warnings(self.model, self.log("ids", row=lambda draw: 1), "--copy", "row"), [])
        train(*QUICK, "--train", make_clicks(self.folder / "1.csv", 20000), "--out", self.folder / "clicks")
        next_day = make_clicks(self.folder / "2.csv", 20000, "--seed", 2)
        self.assertEqual(self.warnings(self.folder / "clicks", next_day), [])

    def test_a_continued_model_knows_the_ids_of_earlier_days(self):
        second = self.folder / "second"
        train(*QUICK, "--train", self.log("new", site=lambda draw: "s99"),
              "--continue-from", self.model, "--out", second)
        self.assertEqual(self.warnings(second, self.log("clean")), [])

    def test_a_file_without_a_header_that_lacks_another_column(self):
        rows = [(row % 2, f"u{row % 5}", f"i{row % 7}", f"r{row}") for row in range(400)]
        for name, width in (("full", 4), ("cut", 3)):
            (self.folder / name).write_text("".join(",".join(map(str, row[:width])) + "\n" for row in rows))
        train(*QUICK, "--train", self.folder / "full", "--label", "c1", "--ignore", "c4", "--out", self.folder / "bare")
        self.assertIn("shifted", self.warnings(self.folder / "bare", self.folder / "cut")[1])

    def test_a_model_of_release_1_has_no_profile(self):
        old = ROOT / "tests/stored/version1"
        header, *rows = (old / "clicks.csv").read_text().splitlines()
        (self.folder / "wider").write_text("".join(f"{row},x{i % 3}\n" for i, row in enumerate([header, *rows])))
        self.assertEqual(self.warnings(old, self.folder / "wider"), [])


if __name__ == "__main__":
    unittest.main()
