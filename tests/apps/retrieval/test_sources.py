"""The sources without a gradient beside NumPy's, their blend, and validation on the future."""

import json
import unittest

import numpy as np
import pandas as pd

from programs import ProgramTest, run
from saved_runs import repeatable
from taste_log import SMALL, fit, recommend

HOUR = 3600
START = 1_709_251_200


def news_log(hours=48, seed=0):
    """Eight stories appear each hour and last about three. Users keep to one of four topics."""
    draw = np.random.default_rng(seed)
    rows = hours * 250
    time, user = np.sort(draw.integers(hours * HOUR, size=rows)), draw.integers(1500, size=rows)
    story = 8 * (time // HOUR - draw.geometric(0.3, rows) + 30) + 4 * draw.integers(2, size=rows) + user % 4
    return pd.DataFrame({"user": user, "item": story, "time": START + time})


def shop_log(seed=0):
    """Half of what users buy is one of their own five staples."""
    draw = np.random.default_rng(seed)
    user = draw.integers(300, size=9000)
    staple = draw.integers(400, size=(300, 5))[user, draw.integers(5, size=len(user))]
    item = np.where(draw.random(len(user)) < 0.5, staple, (400 * draw.random(len(user)) ** 3).astype(int))
    return pd.DataFrame({"user": user, "item": item,
                         "time": START + np.sort(draw.integers(2000 * HOUR, size=len(user)))})


class LogsTest(ProgramTest):
    def write(self, frame, name="log"):
        frame.to_csv(self.folder / f"{name}.csv", index=False)
        return self.folder / f"{name}.csv"

    def fit(self, frame, name, *flags, **options):
        timed = ["--time", "time"] if "time" in frame else []
        return fit("--train", self.write(frame), *timed, *SMALL, "--out", self.folder / name, *flags, **options)

    def lists(self, name, users, *flags, **options):
        asked = self.write(users if isinstance(users, pd.DataFrame) else pd.DataFrame({"user": users}), "asked")
        rows = pd.DataFrame(recommend("--model", self.folder / name, "--input", asked, *flags, **options))
        return rows.astype({"user": int, "item": int, "rank": int, "score": float})


class Sources(LogsTest):
    def assert_best(self, lists, scores, source):
        """`scores` has a row for each user and a column for each item."""
        for user, rows in lists.groupby("user"):
            np.testing.assert_allclose(rows["score"], scores[user, rows["item"]], rtol=1e-4)
            np.testing.assert_allclose(rows["score"], -np.sort(-scores[user])[:len(rows)], rtol=1e-4)
        self.assertEqual(set(lists["source"]), {source})

    def test_scores_are_those_of_numpy(self):
        log = shop_log()
        log["worth"] = 1 + log.index % 3
        weight = log["worth"] / log["worth"].mean()
        faded, whole = np.zeros((2, 300, 400))
        np.add.at(faded, (log["user"], log["item"]), weight * 0.5 ** ((log["time"].max() - log["time"]) / (500 * HOUR)))
        np.add.at(whole, (log["user"], log["item"]), weight)
        taken, has = np.minimum(faded, 1), whole > 0
        takers = taken.sum(0) + 1
        links = (has.T * has.sum(1) ** -0.8) @ taken / np.outer(takers ** 0.5, takers ** 0.3)
        np.fill_diagonal(links, 0)
        for row, count in zip(links, np.minimum(200, 20 * has.sum(0))):
            row[np.argsort(-row)[count:]] = 0
        expected = {"popular": np.tile(whole.sum(0), (300, 1)), "trending": np.tile(faded.sum(0), (300, 1)),
                    "repeat": faded}
        for model, scores in expected.items():
            with self.subTest(model):
                self.fit(log, model, "--model", model, "--weight", "worth", "--half-life", "500h", ranks=2)
                self.assert_best(self.lists(model, range(300), "--top", 3, ranks=3), scores, model)

        self.fit(log, "near", "--model", "neighbours", "--weight", "worth", "--half-life", "500h", ranks=2)
        alike = pd.DataFrame(recommend("--model", self.folder / "near", "--similar", ranks=3))
        alike = alike.rename(columns={"item": "user", "similar": "item"}).astype({"user": int, "item": int,
                                                                                  "score": float})
        self.assert_best(alike, links, "neighbours")

    def test_without_times_a_users_neighbours_add_up(self):
        log = shop_log()[["user", "item"]].drop_duplicates()
        self.fit(log, "near", "--model", "neighbours")
        links, has = np.zeros((400, 400)), np.zeros((300, 400))
        for row in recommend("--model", self.folder / "near", "--similar", "--top", 400):
            links[int(row["item"]), int(row["similar"])] = float(row["score"])
        has[log["user"], log["item"]] = 1
        self.assert_best(self.lists("near", range(300), ranks=2), has @ links * (1 - has), "neighbours")

    def test_a_short_source_is_filled_up_with_lower_scores(self):
        self.fit(shop_log(), "own", "--model", "repeat")
        rows = self.lists("own", [7], "--top", 60)
        count = shop_log().query("user == 7")["item"].nunique()
        self.assertEqual(list(rows["source"]), ["repeat"] * count + ["trending"] * (60 - count))
        self.assertTrue(rows["score"].is_monotonic_decreasing)


class Future(LogsTest):
    def test_the_figure_is_that_of_a_model_that_never_had_the_later_rows(self):
        log = news_log()
        log["topic"], log["mood"] = log["item"] % 4, np.where(log.index % 2, log["item"] % 4, 9)
        is_later = log["time"] > log["time"].max() - 2 * HOUR
        log.loc[log.index[-20:], "user"] += 5000
        later = self.write(log[is_later][["user", "item"]], "later")
        flags = ["--model", "two_tower", "--user-features", "mood", "--item-features", "topic", "--categorical",
                 "mood,topic", "--epochs", 2, "--half-life", "none", "--drop-seen"]
        cut = self.fit(log, "cut", *flags, "--holdout", "2h", "--no-refit", ranks=2)["validation"]
        blind = self.fit(log[~is_later], "blind", *flags, "--eval", later)["eval"]
        self.assertGreater(cut["new"]["users"], 0)
        for source in ("popular", "trending", "two_tower"):
            self.assertEqual(cut[source], blind[source], source)

    def test_the_default_follows_the_news_and_says_what_the_next_hour_gets(self):
        log = news_log()
        is_later = log["time"] > log["time"].max() - HOUR
        summary = self.fit(log[~is_later], "auto", "--holdout", "1h", "--eval", self.write(log[is_later], "later"))
        self.assertLess(summary["half_lives"]["trending"], 4 * HOUR)
        self.assertGreater(summary["eval"]["recall"], 1.2 * summary["eval"]["trending"]["recall"])
        self.assertLess(summary["eval"]["popular"]["recall"], 0.1)
        self.assertAlmostEqual(summary["validation"]["recall"] / summary["eval"]["recall"], 1, delta=0.25)

    def test_the_default_window_follows_the_turnover_of_items(self):
        def share_held_out(log):
            summary = self.fit(log, f"run{len(log)}", "--model", "trending")
            return (pd.to_datetime(log["time"], unit="s") > summary["held_out_after"]).mean()

        fast = news_log(800)
        self.assertLess(share_held_out(fast), 0.03)
        self.assertGreater(share_held_out(fast[1:].assign(item=fast["item"] % 50)), 0.05)

    def test_the_blend_is_no_worse_than_any_source_and_the_same_on_any_ranks(self):
        for name, log in {"shop": shop_log(), "news": news_log(), "untimed": shop_log(1)[["user", "item"]]}.items():
            with self.subTest(name):
                first, *others = (self.fit(log, f"{name}{ranks}", "--patience", 1, "--threads", threads, ranks=ranks)
                                  for ranks, threads in [(1, 1), (3, 2)])
                self.assertEqual([repeatable(each) for each in others], [repeatable(first)])
                scores = first["validation"]
                sources = [each for each in ("popular", "trending", "repeat", "neighbours", "mf") if each in scores]
                self.assertGreaterEqual(scores["recall"], max(scores[each]["recall"] for each in sources))
                self.assertEqual((first["keep_seen"], "repeat" in first["sources"]), (name != "news",) * 2)
                pd.testing.assert_frame_equal(self.lists(f"{name}1", range(300)),
                                              self.lists(f"{name}3", range(300), ranks=2))

    def test_sessions_get_lists_by_their_own_first_items(self):
        draw = np.random.default_rng(0)
        session = np.arange(12000) // 4
        item = 8 * draw.integers(50, size=3000)[session] + draw.integers(8, size=12000)
        log = pd.DataFrame({"user": session, "item": item, "time": START + 60 * np.arange(12000)})
        self.assertIn("neighbours", self.fit(log, "auto", "--drop-seen")["sources"])
        begun = pd.DataFrame({"user": range(-50, 0), "item": range(0, 400, 8)})
        lists = self.lists("auto", begun, "--top", 5, "--strict")
        self.assertEqual(list(lists["item"] // 8), list(lists["user"] + 50))

    def test_rows_from_the_far_future_do_not_make_the_others_stale(self):
        log = news_log()
        flags = ["--model", "trending", "--holdout", "1h"]
        self.fit(log, "clean", *flags)
        expected = set(self.lists("clean", [-1], "--top", 20)["item"])
        for rows, hours, warnings, start in [(1, 20, 0, []), (400, 10**5, 1, []),
                                             (2, 10**5, 0, ["--continue-from", self.folder / "clean"])]:
            strays = log[:rows].assign(item=0, time=log["time"].max() + hours * HOUR)
            summary = self.fit(pd.concat([log, strays]), f"strays{rows}", *flags, *start, ranks=2)
            self.assertEqual(sum("long after" in line for line in summary["warnings"]), warnings)
            self.assertLessEqual(set(self.lists(f"strays{rows}", [-1], "--top", 5)["item"]), expected)

    def test_a_warm_start_counts_no_row_twice_and_warns_of_known_ones(self):
        first = self.fit(shop_log(), "first", "--model", "mf", "--epochs", 1, "--no-refit")
        warm = self.fit(shop_log(), "warm", "--warm-start", self.folder / "first", "--epochs", 1, "--no-refit")
        self.assertEqual(warm["validation"]["popular"], first["validation"]["popular"])
        self.assertIn("too high", " ".join(warm["warnings"]))

    def test_compare_and_backtest_take_recommenders(self):
        log = news_log()
        is_later = log["time"] > log["time"].max() - HOUR
        later = self.write(log[is_later], "later")
        recalls = [self.fit(log[~is_later], model, "--model", model, "--eval", later)["eval"]["recall"]
                   for model in ("popular", "trending")]
        models = [self.folder / "popular", self.folder / "trending"]
        result = json.loads(run("shardgrad", "compare", *models, "--input", later, "--json", ranks=2).stdout)
        self.assertAlmostEqual(result["difference"]["recall"]["value"], recalls[1] - recalls[0])
        run("shardgrad", "compare", *models[::-1], "--input", later, status=1)

        replay = ["shardgrad", "backtest", "--train", self.write(log), "--time", "time", "--every", "2h", "--last",
                  "8h", "--json"]
        for flags in (["--model", "trending"], []):
            last = json.loads(run(*replay, *flags, "--out", self.folder / f"replay{len(flags)}",
                                  ranks=2).stdout)["periods"][-1]
            self.assertEqual(last["examples"], (log["time"] >= START + 46 * HOUR).sum())
            self.assertGreater(last["continued"]["recall"], 3 * last["frozen"]["recall"])


class Memory(LogsTest):
    def test_overlapping_days_give_the_counts_of_the_whole_log(self):
        log = shop_log()
        log = pd.concat([log, log[::50]]).sort_values("time", kind="stable")
        for model in ("trending", "repeat"):
            flags = ["--model", model, "--half-life", "300h"]
            self.fit(log, model, *flags)
            for day, rows in enumerate([log[:4000], log[3000:7000], log[2000:]]):
                start = ["--continue-from", self.folder / f"{model}{day - 1}"] if day else flags
                self.fit(rows, f"{model}{day}", *start, ranks=day + 1)
            pd.testing.assert_frame_equal(self.lists(f"{model}2", range(300)), self.lists(model, range(300)))

    def test_input_adds_to_the_histories_and_seen_items_follow_the_run(self):
        log = shop_log()
        self.fit(log[:8000], "own", "--model", "repeat", "--half-life", "none")
        counts = log.groupby(["user", "item"]).size()
        for rows in (log[8000:], log[5000:]):
            lists = self.lists("own", rows, "--top", 2)
            self.assertEqual(list(lists["score"]), list(counts[zip(lists["user"], lists["item"])]))
        self.assertTrue(self.lists("own", log[8000:], "--drop-seen").merge(log).empty)
        self.assertFalse(self.fit(log, "dropped", "--model", "popular", "--drop-seen")["keep_seen"])
        self.assertTrue(self.lists("dropped", range(300)).merge(log).empty)
        self.assertFalse(self.lists("dropped", range(300), "--keep-seen").merge(log).empty)

    def test_the_same_rows_again_keep_the_blend(self):
        first = self.fit(shop_log(), "first", "--epochs", 2)
        again = self.fit(shop_log(), "again", "--continue-from", self.folder / "first", "--epochs", 0)
        self.assertGreater(len(first["sources"]), 2)
        self.assertNotIn("validation", again)
        pd.testing.assert_frame_equal(self.lists("again", range(300)), self.lists("first", range(300)))

    def test_without_times_a_days_repeats_are_new_and_its_overlap_is_not(self):
        log, flags = shop_log()[["user", "item"]], ["--model", "repeat", "--half-life", "none"]
        self.fit(log, "whole", *flags)
        self.fit(log[:6000], "first", *flags)
        self.fit(log[5000:], "next", "--continue-from", self.folder / "first", ranks=2)
        whole, continued = (self.lists(name, range(300))["score"].sum() for name in ("whole", "next"))
        self.assertAlmostEqual(continued, whole, delta=5)

    def test_a_day_that_is_shorter_than_the_first_holdout_still_validates(self):
        log = news_log()
        self.fit(log[:10000], "first", "--model", "trending", "--holdout", "12h")
        day = self.fit(log[10000:], "next", "--continue-from", self.folder / "first")
        self.assertGreater(day["validation"]["users"], 100)

    def test_late_rows_leave_the_choices_alone(self):
        for name, shift in {"dates": 0, "numbers": START}.items():
            log = news_log()
            log["time"] -= shift
            is_late = (log.index % 10 == 0) & (log.index > 3000) & (log.index < 9000)
            first = self.fit(log[~is_late], name, "--model", "trending")
            late = self.fit(log[is_late], f"late-{name}", "--continue-from", self.folder / name)
            self.assertEqual(late["half_lives"], first["half_lives"])
            self.assertEqual(*(list(self.lists(each, [-1], "--top", 3)["item"]) for each in (name, f"late-{name}")))

    def test_stale_items_fade_whatever_the_times_are(self):
        log = news_log(72)
        days = [rows.assign(item=rows["item"] % 40 + 100 * day) for day,
                rows in log.groupby((log["time"] - START) // (24 * HOUR))]
        forms = {"dates": lambda rows: rows, "none": lambda rows: rows[["user", "item"]],
                 "restarting": lambda rows: rows.assign(time=range(len(rows)))}
        for name, form in forms.items():
            for day, rows in enumerate(days):
                start = ["--continue-from", self.folder / f"{name}{day - 1}"] if day else ["--model", "trending"]
                self.fit(form(rows[:6000 >> day]), f"{name}{day}", *start)
            self.assertGreaterEqual(self.lists(f"{name}2", [-1])["item"].min(), 200, name)


class Rows(LogsTest):
    def test_rows_that_are_not_taken_or_have_no_user_change_nothing(self):
        log = shop_log()
        expected = self.fit(log, "clean", "--epochs", 1)["model_digest"]
        shown = log.assign(item=log["item"] + 1)
        guests = log[:30].assign(user=["", "NULL", "nan"] * 10)
        forms = {"clicked": (1, 0, []), "event": ("buy", "view", ["--label", "event", "--positive", "buy"]),
                 "stars": (5, 2, ["--label", "stars", "--label-threshold", 4]), "worth": (1, 0, ["--weight", "worth"])}
        for column, (yes, no, flags) in forms.items():
            mixed = pd.concat([shown.assign(**{column: no}), pd.concat([log, guests]).assign(**{column: yes})])
            summary = self.fit(mixed, column, "--epochs", 1, *flags, ranks=2)
            self.assertEqual([summary[name] for name in ("model_digest", "rows_not_taken", "rows_without_user")],
                             [expected, len(log), 30], column)
            pd.testing.assert_frame_equal(self.lists(column, mixed).sort_values(["user", "rank"], ignore_index=True),
                                          self.lists("clean", range(300)))

    def test_numbers_are_ids_as_in_train_ctr(self):
        log = shop_log()
        self.fit(log, "own", "--model", "repeat")
        respelled = pd.DataFrame({"user": ["7.0", "+8", "9e0"]})
        rows = recommend("--model", self.folder / "own", "--input", self.write(respelled, "users"))
        self.assertEqual([int(row["item"]) for row in rows], list(self.lists("own", [7, 8, 9])["item"]))


if __name__ == "__main__":
    unittest.main()
