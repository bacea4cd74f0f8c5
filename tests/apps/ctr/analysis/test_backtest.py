"""A backtest is what the same runs would give by hand."""

import json
import shutil
import unittest
from xml.etree import ElementTree

from programs import ProgramTest, run, train
from timed_log import DAY, START, days, metrics_of, shuffled, take, write

QUICK = ["--model", "fm", "--dim", 4, "--threads", 1]


class Backtest(ProgramTest):
    def setUp(self):
        super().setUp()
        self.log, self.out = shuffled(days(6, 600)), self.folder / "backtest"
        self.day = (self.log["time"] - START) // DAY

    def flags(self, *more):
        return ["backtest", "--train", write(self.folder / "log.csv", self.log), *QUICK, *more]

    def periods(self, *more, **options):
        return json.loads(run("shardgrad", *self.flags("--json", *more), **options).stdout)["periods"]

    def test_it_replays_daily_training(self):
        periods = self.periods("--time", "time", "--every", "1d", "--last", "3d", ranks=2)
        self.assertEqual([period["start"] for period in periods], ["2024-01-04", "2024-01-05", "2024-01-06"])
        frozen = continued = self.folder / "start"
        train("--train", write(self.folder / "start.csv", take(self.log, self.day < 3)), *QUICK, "--out", frozen)
        for number, period in enumerate(periods, 3):
            data = write(self.folder / f"{number}.csv", take(self.log, self.day == number))
            for name, model in [("frozen", frozen), ("continued", continued)]:
                self.assertEqual(period[name]["logloss"], metrics_of(model, data)["logloss"])
            train("--train", data, "--continue-from", continued, "--out", continued := self.folder / str(number))

    def test_it_writes_a_table_json_and_a_plot_and_resumes(self):
        flags = self.flags("--every", "12h", "--last", "1d", "--out", self.out)
        table = run("shardgrad", *flags).stdout
        result = json.loads((self.out / "backtest.json").read_text())
        self.assertRegex(table, f"2024-01-06 12:00:00 .* {result['periods'][1]['continued']['auc']:.4f}")
        lines = ElementTree.parse(self.out / "backtest.svg").findall("{*}polyline")
        self.assertEqual([len(line.get("points").split()) for line in lines], [2] * 6)
        self.assert_refused("shardgrad", *flags, words=["--resume"])
        shutil.rmtree(self.out / "every-43200s/2")
        self.assertEqual(run("shardgrad", *flags, "--resume", ranks=2).stdout, table)
        self.assert_refused("shardgrad", *self.flags("--last", "2d", "--out", self.out, "--resume"), words=["differs"])

    def test_a_gap_is_left_out_and_a_broken_day_passed_over(self):
        self.log["label"][self.day == 4] = 0
        self.log["time"][self.day.argmin()] += 3000 * DAY
        self.log = take(self.log, self.day != 3)
        broken, last = self.periods("--last", "3d")
        self.assertEqual((broken["trained"], broken["frozen"]["auc"], last["trained"]), (False, None, True))
        self.assertEqual(last["continued"], last["frozen"])

    def test_an_error_leaves_the_finished_runs_in_a_folder_of_its_own(self):
        self.log["price"] = self.log["price"].astype(object)
        self.log["price"][self.day.argmax()] = "free"
        self.assert_refused("shardgrad", *self.flags("--last", "2d"), words=["'free'"], keeps_nothing=False,
                            cwd=self.folder)
        self.assertEqual(len(list(self.folder.glob("runs/*/start/summary.json"))), 1)

    def test_mistakes_are_named(self):
        for flags, words in [(["--last", "9d"], ["no row lies before"]), (["--every", "often"], ["--every"]),
                             (["--time", ""], ["--time"]), (["--every", "1s"], ["limit"]), (["--auto"], ["--auto"])]:
            self.assert_refused("shardgrad", *self.flags(*flags), words=words, ranks=2)


if __name__ == "__main__":
    unittest.main()
