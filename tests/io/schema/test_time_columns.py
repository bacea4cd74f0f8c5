"""Which columns hold times, how they are read, and what a model gets of them."""

import re
import unittest
from datetime import datetime, timedelta, timezone

import numpy as np

from programs import ProgramTest, run, train
from timed_log import DAY, START, day, days, metrics_of, scores_of, shuffled, take, write

QUICK = ["--model", "lr", "--threads", 1]


def spelled(times, form, hours_ahead=0):
    zone = timezone(timedelta(hours=hours_ahead))
    return np.array([datetime.fromtimestamp(int(time), zone).strftime(form) for time in times])


class TimeTest(ProgramTest):
    def setUp(self):
        super().setUp()
        self.log = days(20, 60)
        self.time = self.log["time"]

    def file(self, columns=None, without=(), **changes):
        return write(self.folder / "log.csv", (columns or self.log) | changes, without)

    def digest(self, *flags, **changes):
        return train("--train", self.file(**changes), *QUICK, "--epochs", 1, "--holdout", 0.2, *flags)["model_digest"]

    def times_shown(self, data, *flags):
        line = re.search("(?m)^  time +(.*)", run("train_ctr", "--train", data, *QUICK, "--steps", 1, *flags).stderr)
        return line and line[1]


class Spellings(TimeTest):
    def test_all_give_one_model(self):
        expected = self.digest(time=spelled(self.time, "%Y-%m-%d %H:%M:%S"))
        for form in ["%Y/%m/%d %H:%M:%S", "%d/%m/%Y %H:%M:%S", "%m/%d/%y %I:%M:%S %p", "%d.%m.%Y %H:%M:%S",
                     "%a, %d %b %Y %H:%M:%S GMT", "%c", "%Y%m%dT%H%M%SZ", "%Y%m%d%H%M%S", "%G-W%V-%uT%H:%M:%S"]:
            self.assertEqual(self.digest(time=spelled(self.time, form)), expected, form)
        self.assertEqual(self.digest(time=spelled(self.time, "%d/%b/%Y:%H:%M:%S %z", -5.5)), expected)
        for unit in (1, 1.0, 10**3, 10**6, 10**9):
            self.assertEqual(self.digest(time=self.time * unit), expected, unit)
        self.assertEqual(self.digest(time=self.time / DAY + 25569), expected)
        self.assertNotEqual(self.digest(time=self.time + 3600), expected)

    def test_doubts_are_refused_until_the_flag_settles_them(self):
        self.log = take(self.log, slice(12 * 60))
        time, expected = self.log["time"], self.digest()
        mixed = time * np.where(np.arange(len(time)) % 2, 1000, 1)
        for cells, cause, form in [(spelled(time, "%d/%m/%Y %H:%M:%S"), "order of day", "dmy"),
                                   (spelled(time, "%m/%d/%Y %H:%M:%S"), "order of day", "time=mdy"),
                                   (mixed, "mixed units", "unix")]:
            self.assert_refused("train_ctr", "--train", self.file(time=cells), words=["'time'", cause, "--time-format"])
            self.assertEqual(self.digest("--time-format", form, time=cells), expected)
        self.assert_refused("train_ctr", "--train", self.file(time=np.resize(["13/01/2024", "01/14/2024"], len(time))),
                            words=["day first", "--time-format"], ranks=2)
        monthly = np.resize([f"01/{1 + month % 12:02}/{15 + month // 12}" for month in range(120)], len(time))
        self.assert_refused("train_ctr", "--train", self.file(time=monthly), words=["order of day"])
        self.assert_refused("train_ctr", "--train", self.file(time=np.full(len(time), "01/14/2024")), "--time-format",
                            "time=dmy", words=["'01/14/2024'"])

    def test_the_order_of_one_day_holds_for_the_next_month(self):
        today = day(29, 200)
        train("--train", self.file(today, time=spelled(today["time"], "%d/%m/%Y %H:%M")), *QUICK, "--out",
              self.folder / "run")
        iso, written = (scores_of(self.folder / "run", self.file(time=spelled(self.time, form)))
                        for form in ("%Y-%m-%d %H:%M", "%d/%m/%Y %H:%M"))
        np.testing.assert_array_equal(iso, written)

    def test_other_columns_are_no_times(self):
        cells = {"version": ["1.2.10", "2.10.11"], "os": ["20.04.06", "22.04.03"], "app": ["2024.1.8", "2024.3.2"],
                 "sku": ["2683-11-14", "1204-01-02"], "watch_time": ["14:50", "0:20"],
                 "score": ["16:10", "2:1"], "amount": [START, START + 5],
                 "time_spent": [30, 4000], "date_id": [START, START + 9]}
        others = {name: np.resize(values, len(self.time)) for name, values in cells.items()}
        self.assertIsNone(self.times_shown(self.file(without=["time"], **others)))

    def test_a_gap_is_missing_and_a_slip_is_a_bad_row(self):
        cells, digests = spelled(self.time, "%Y-%m-%d %H:%M:%S").astype(object), set()
        for gap in ("", "NaT", "0000-00-00 00:00:00", "9999-12-31", "never"):
            cells[::25] = gap
            digests.add(self.digest(time=cells))
        self.assertEqual(len(digests), 1)
        cells[7] = "2024-13-45"
        self.assert_refused("train_ctr", "--train", self.file(time=cells), words=["line 9", "is not a time"])

    def test_a_recommender_reads_them_too(self):
        def digest(cells):
            return train("--train", self.file(shuffled(self.log | {"time": cells})), "--time", "time", "--model",
                         "sasrec", "--dim", 4, "--steps", 2, program="train_retrieval")["model_digest"]
        self.assertEqual(digest(spelled(self.time, "%m/%d/%Y %I:%M:%S %p")), digest(self.time))


class RowTime(TimeTest):
    def test_it_shows_by_its_name_or_by_the_order(self):
        arrival = {"arrival": spelled(self.time, "%Y-%m-%d")}
        self.assertEqual(self.times_shown(self.file(shuffled(self.log))),
                         "time (the row's time; read as unix; hour, weekday)")
        self.assertEqual(self.times_shown(self.file(without=["time"], **arrival)), "arrival (the row's time; weekday)")
        self.assertRegex(self.times_shown(self.file(**arrival)), r"time \(the row's.*arrival \(weekday, its distance")
        created = spelled(np.random.default_rng(0).permutation(self.time), "%c")
        self.assertIn("arrival (the row's",
                      self.times_shown(self.file(without=["time"], created_at=created, **arrival)))
        mixed = self.file(shuffled(self.log | arrival), ["time"])
        self.assertEqual(self.times_shown(mixed), "arrival (weekday, a number)")
        self.assertIn("the row's time", self.times_shown(mixed, "--time", "arrival"))
        self.assertNotIn("the row's time", self.times_shown(self.file(), "--time", ""))
        self.assert_refused("train_ctr", "--train", self.file(), "--time", "item", words=["'item'", "cannot be read"])

    def test_long_periods_need_years(self):
        for stretch, periods in [(30, "weekday)"), (60, "weekday, day, month)")]:
            shown = self.times_shown(self.file(time=START + (self.time - START) * stretch))
            self.assertTrue(shown.endswith(periods), shown)


class Features(TimeTest):
    def test_the_hour_and_a_distance_serve_next_year(self):
        def rows(first):
            draw = np.random.default_rng(first)
            time, age = START + first * DAY + draw.integers(14 * DAY, size=4000), draw.integers(100 * DAY, size=4000)
            chance = 0.05 + 0.45 * (time % DAY > DAY / 2) + 0.45 * (age > 50 * DAY)
            return {"label": (draw.random(4000) < chance).astype(int), "time": time, "signup_date": time - age}
        train("--train", self.file(rows(0)), "--out", self.folder / "run", "--strict")
        later = metrics_of(self.folder / "run", self.file(rows(400)))
        # With both effects the best AUC is 0.84, and with one 0.73.
        self.assertGreater(later["auc"], 0.81)
        self.assertAlmostEqual(later["calibration"], 1, delta=0.05)

    def test_tomorrow_is_scored_like_today(self):
        today = day(0, 2000) | {"launch_date": np.full(2000, "2023-12-31")}
        train("--train", self.file(today), "--out", self.folder / "run")
        late = take(today, slice(-1, None))
        scores = [scores_of(self.folder / "run", self.file(late, time=late["time"] + n * DAY)) for n in (0, 1, 500)]
        self.assertEqual(len(np.unique(scores)), 1, scores)


if __name__ == "__main__":
    unittest.main()
