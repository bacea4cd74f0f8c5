"""recommend: its lists beside NumPy's, and what it does with users and items that are new."""

import csv
import unittest

import numpy as np

from programs import run
from taste_log import MODELS, SMALL, LogTest, by_subject, fit, make_log, recommend, row_of, write_rows


class Recommending(LogTest):
    def trained(self, model="mf", epochs=6):
        fit(*self.flags(model), "--epochs", epochs, "--out", self.folder / model)
        return ["--model", self.folder / model]

    def vectors(self, model, kind, *flags):
        path = self.folder / f"{kind}.npy"
        run("recommend", *model, "--vectors", kind, "--output", path, *flags, ranks=2)
        with open(f"{path}.csv", newline="") as names:
            return [row[0] for row in csv.reader(names)][1:], np.load(path).astype(np.float64)

    def assert_best(self, rows, names, subjects, items, scores, top):
        """`scores` has -inf for what must be left out."""
        listed, written = by_subject(rows, *names), by_subject(rows, names[0], "score")
        self.assertEqual(list(listed), subjects)
        self.assertEqual([int(row["rank"]) for row in rows], [*range(1, top + 1)] * len(subjects))
        place = {item: i for i, item in enumerate(items)}
        for subject, row in zip(subjects, scores):
            self.assertEqual(len(set(listed[subject])), top)
            np.testing.assert_allclose(row[[place[item] for item in listed[subject]]], -np.sort(-row)[:top], atol=1e-5)
            np.testing.assert_allclose(list(map(float, written[subject])), -np.sort(-row)[:top], atol=1e-5)

    def test_lists_are_the_best_products_of_the_vectors_on_any_ranks(self):
        # More items than a tile of the ranking holds.
        write_rows(self.log, self.rows + [row_of(user % 400, user % 8, 100 + user, -1) for user in range(500)])
        seen = by_subject(csv.DictReader(self.log.read_text().splitlines()))
        for name in MODELS:
            with self.subTest(name):
                model = self.trained(name, 2)
                users, of_users = self.vectors(model, "users", "--input", self.log)
                items, of_items = self.vectors(model, "items")
                self.assertEqual((users, len(items)), (list(seen), 700))
                scores = of_users @ of_items.T
                ask = [*model, "--input", self.log, "--top", 7]
                self.assert_best(recommend(*ask, "--keep-seen"), ("user", "item"), users, items, scores, 7)
                scores[np.array([np.isin(items, seen[user]) for user in users])] = -np.inf
                rows = recommend(*ask, "--threads", 2)
                self.assert_best(rows, ("user", "item"), users, items, scores, 7)
                self.assertEqual(recommend(*ask, ranks=3), rows)
                alone = write_rows(self.folder / "alone.csv", [{"user": users[0]}])
                self.assertEqual(recommend(*model, "--input", alone, "--top", 7), rows[:7])

        cosines = of_items @ of_items.T
        np.fill_diagonal(cosines, -np.inf)
        self.assert_best(recommend(*model, "--similar", ranks=2), ("item", "similar"), items, items, cosines, 10)

    def test_ties_fall_the_same_way_on_any_ranks(self):
        model = self.trained("two_tower")
        twins = write_rows(self.folder / "twins.csv", [row_of(0, 3, 0, 0) | {"item": f"twin{i}"} for i in range(600)])
        lists = [recommend(*model, "--input", self.test, "--items", twins, ranks=ranks) for ranks in (1, 3)]
        self.assertEqual(*lists)
        self.assertEqual(len({tuple(items) for items in by_subject(lists[0]).values()}), 1)

    def test_new_users_get_popular_items_and_are_counted(self):
        model = self.trained()
        counts = {item: len(users) for item, users in by_subject(self.rows, "item", "user").items()}
        best = max(counts, key=counts.get)
        asked = write_rows(self.folder / "new.csv", [{"user": "new", "item": best}, {"user": "u1", "item": ""}])
        self.assertIn("2 users; 1 are unknown", run("recommend", *model, "--input", asked, ranks=2).stderr)
        items = by_subject(recommend(*model, "--input", asked, ranks=2))["new"]
        self.assertNotIn(best, items)
        self.assertEqual([counts[item] for item in items], sorted(counts.values(), reverse=True)[1:11])

    def test_histories_and_features_stand_in_for_new_users_and_items(self):
        rows, later = make_log(range(1000, 1080), seed=3)
        newcomers = write_rows(self.folder / "newcomers.csv", rows)
        lists = by_subject(recommend(*self.trained("sasrec", 12), "--input", newcomers))
        self.assertGreater(sum(row["item"] in lists[row["user"]] for row in later), 70)

        novelties = write_rows(self.folder / "novelties.csv", [row_of(0, genre, 99, 0) for genre in range(8)])
        lists = by_subject(recommend(*self.trained("two_tower"), "--input", newcomers, "--items", novelties))
        self.assertGreater(sum(items[0] == f"i{int(user[1:]) % 8}-99" for user, items in lists.items()), 75)

    def test_joined_titles_and_clubs_stand_in_for_new_items_and_users(self):
        def titled(name, items):
            return write_rows(self.folder / name, [
                {"item": item, "title": f"A {'abcdefgh'[int(item[1])] * 3} book, called {item[3:]}x"}
                for item in items])
        users = write_rows(self.folder / "users.csv", [{"user": f"u{n}", "club": f"c{n % 8}"} for n in range(480)])
        flags = ["--train", write_rows(self.log, self.rows, ["user", "item"]), *SMALL, "--model", "two_tower",
                 "--join", f"item={titled('items.csv', by_subject(self.rows, 'item'))}", "--join", f"user={users}"]
        self.assertEqual(fit(*flags, "--epochs", 6, "--out", self.out)["model_digest"],
                         fit(*flags, "--epochs", 6, ranks=3)["model_digest"])
        users.unlink()
        new = [f"i{genre}-99" for genre in range(8)]
        ask = ["--model", self.out, "--join", f"item={titled('new.csv', new)}",
               "--input", write_rows(self.folder / "asked.csv", [{"user": f"u{n}"} for n in range(400, 480)]),
               "--items", write_rows(self.folder / "allowed.csv", [{"item": item} for item in new])]
        lists = by_subject(recommend(*ask, ranks=2))
        self.assertGreater(sum(items[0] == f"i{int(user[1:]) % 8}-99" for user, items in lists.items()), 75)
        for start in ("--continue-from", "--warm-start"):
            fit("--train", self.log, start, self.out, *ask[2:4], "--steps", 0, "--out", self.folder / start[2:])
            again = by_subject(recommend("--model", self.folder / start[2:], *ask[4:]))
            self.assertEqual(again, lists)

    def test_only_allowed_items_are_listed(self):
        model = self.trained()
        allowed = self.folder / "allowed.txt"
        allowed.write_text("i0-1\ni1-1\ni2-1\nunheard of\n")
        ask = [*model, "--input", self.test, "--items", allowed, "--keep-seen"]
        lists = by_subject(recommend(*ask, ranks=2))
        whole = by_subject(recommend(*model, "--input", self.test, "--keep-seen", "--top", 200))
        self.assertEqual(lists, {user: [item for item in items if item in ("i0-1", "i1-1", "i2-1")]
                                 for user, items in whole.items()})
        output = self.folder / "top.csv"
        self.assert_refused("recommend", *ask, "--strict", "--output", output, words=["1 of these 4"])
        self.assertFalse(output.exists())

    def test_exclusions_and_candidates_are_the_same_on_any_ranks(self):
        fit("--train", self.log, *SMALL, "--epochs", 4, "--out", self.out)
        ask = ["--model", self.out, "--input", self.test]
        whole = recommend(*ask, "--top", 6)
        firsts, others = ([row for row in whole if (row["rank"] == "1") == is_first] for is_first in (True, False))
        without = recommend(*ask, "--exclude", write_rows(self.folder / "firsts.csv", firsts), ranks=3)
        self.assertFalse({(row["user"], row["item"]) for row in firsts} & {(row["user"], row["item"])
                                                                           for row in without})
        among = [recommend(*ask, "--candidates", write_rows(self.folder / "others.csv", others), ranks=ranks)
                 for ranks in (1, 3)]
        self.assertEqual(*among)
        self.assertEqual({user: set(items) for user, items in by_subject(among[0]).items()},
                         {user: set(items) for user, items in by_subject(others).items()})

    def test_current_features_count_for_known_items(self):
        ask = [*self.trained("two_tower"), "--input", self.test, "--keep-seen", "--items"]
        scores = [by_subject(recommend(*ask, write_rows(self.folder / "one.csv",
                                                        [row_of(0, genre, 1, 0) | {"item": "i0-1"}])),
                             value="score") for genre in (0, 1)]
        self.assertGreater(float(scores[0]["u0"][0]), float(scores[1]["u0"][0]))
        self.assertLess(float(scores[0]["u1"][0]), float(scores[1]["u1"][0]))

    def test_ids_that_the_model_does_not_know_are_reported(self):
        model = self.trained()
        for column, words in [("user", ["no history of 400"]), ("item", ["does not know the items"])]:
            other = write_rows(self.folder / "other.csv", [row | {column: "0" + row[column]} for row in self.rows])
            self.assert_refused("recommend", *model, "--input", other, "--strict", words=words, ranks=2)

    def test_tokens_come_back_as_they_were_written(self):
        odd = ['a,"b"', "007", "7", "9007199254740993", "9007199254740992", "Zoë", "two\nlines", "=1+1"]
        write_rows(self.log, [{"user": user, "item": item} for user in odd for item in odd])
        fit("--train", self.log, *SMALL, "--epochs", 1, "--out", self.out)
        lists = by_subject(recommend("--model", self.out, "--input", self.log, "--keep-seen", ranks=2))
        shown = [*odd[:-1], "'=1+1"]
        self.assertEqual({user: sorted(items) for user, items in lists.items()}, dict.fromkeys(shown, sorted(shown)))

    def test_mistakes_are_named(self):
        model = self.trained("sasrec", 1)
        untimed = write_rows(self.folder / "untimed.csv", self.rows, ["user", "item"])
        for flags, words in [([], ["--input"]), (["--input", untimed], ["untimed.csv", "'time'"]),
                             (["--input", self.log, "--output", self.log], ["log.csv"]),
                             (["--vectors", "items"], ["FILE.npy"])]:
            self.assert_refused("recommend", *model, *flags, words=words, ranks=2)


if __name__ == "__main__":
    unittest.main()
