"""Counts and label rates of ids and crosses: what they hold, what a row may see of them, and what they gain."""

import collections
import shutil
import unittest

import numpy as np

from programs import ProgramTest, read_variables, run, train
from timed_log import START, metrics_of, scores_of, take, write

LIKES = np.random.default_rng(0).normal(0, 2.5, (120, 60))


def ruled_by_a_pair(rows, seed=1):
    draw = np.random.default_rng(seed)
    ids = {name: (count ** draw.random(rows)).astype(int) - 1
           for name, count in {"user": 120, "item": 60, "site": 30, "device": 8}.items()}
    label = draw.random(rows) < 1 / (1 + np.exp(-LIKES[ids["user"], ids["item"]]))
    return {"label": label.astype(int)} | {name: np.char.add(name[0], each.astype(str)) for name, each in ids.items()}


def tallies(columns, *names):
    """Rows and positives for each value of the cross, and for all rows; sorted."""
    labels = collections.defaultdict(list, all=list(columns["label"]))
    for label, *value in zip(columns["label"], *(columns[name] for name in names)):
        labels[tuple(value)].append(label)
    return sorted([len(each), sum(each)] for each in labels.values())


def totals_in(run_folder):
    return sorted(read_variables(run_folder / "model")["statistics/label_totals/values"].tolist())


class StatisticsTest(ProgramTest):
    def setUp(self):
        super().setUp()
        self.rows, self.out = ruled_by_a_pair(6000), self.folder / "run"
        self.data = write(self.folder / "train.csv", self.rows)


class Contents(StatisticsTest):
    def test_held_out_rows_are_counted_only_by_the_refit(self):
        flags = ["--train", self.data, "--statistics", "user:item", "--holdout", 0.25, "--holdout-by", "tail"]
        train(*flags, "--no-refit", "--out", self.folder / "validated", ranks=2)
        self.assertEqual(totals_in(self.folder / "validated"), tallies(take(self.rows, slice(4500)), "user", "item"))
        train(*flags, "--out", self.out, ranks=3)
        self.assertEqual(totals_in(self.out), tallies(self.rows, "user", "item"))

    def test_a_continued_run_adds_its_rows_and_older_ones_fade(self):
        train("--train", self.data, "--statistics", "device", "--steps", 1, "--out", self.out)
        later = ruled_by_a_pair(3000, 2) | {"device": np.full(3000, "new")}
        flags = ["--train", write(self.folder / "later.csv", later), "--continue-from", self.out, "--steps", 1, "--out"]
        train(*flags, self.folder / "next", ranks=2)
        *faded, all_rows = np.array(tallies(self.rows, "device")) * 7 / 8
        added = np.array([3000, later["label"].sum()])
        self.assertEqual(totals_in(self.folder / "next"), sorted(map(list, [*faded, added, all_rows + added])))
        train(*flags, self.folder / "frozen", "--freeze-variables", "statistics/*")
        self.assertEqual(totals_in(self.folder / "frozen"), totals_in(self.out))

    def test_with_a_time_a_row_sees_only_earlier_ones(self):
        order = np.random.default_rng(0).permutation(8000)
        data = write(self.data, {"label": order >= 4000, "time": START + 60 * order, "shop": np.full(8000, "a")})
        train("--train", data, "--statistics", "shop", "--steps", 1, "--out", self.out)
        seen = read_variables(self.out / "checkpoints/step-1")["statistics/label_slices/values"][0].reshape(-1, 2)
        self.assertEqual(seen.tolist(), [[rows, max(0, rows - 4000)] for rows in range(0, 8000, 1000)])

    def test_they_respect_the_growth_limits(self):
        flags = ["--train", self.data, "--statistics", "user:item:site", "--steps", 20, "--out"]
        every = len(tallies(self.rows, "user", "item", "site"))
        for name, limit in {"min-count": 3, "max-keys": 1500, "ttl-steps": 10}.items():
            train(*flags, self.folder / name, f"--{name}", limit)
            self.assertTrue(50 < len(totals_in(self.folder / name)) < every / 3, name)
            self.assertGreater(totals_in(self.folder / name)[-1][0], 5900, name)
        saved = read_variables(self.folder / "max-keys/checkpoints/step-20")
        self.assertLessEqual(sum(len(keys) for name, keys in saved.items() if name.endswith("/keys")), 1500)

    def test_a_limit_that_the_vectors_fit_in_costs_nothing(self):
        plain = train("--train", self.data, "--epochs", 1, "--statistics", "none")
        limit = ["--train", self.data, "--epochs", 1, "--max-keys"]
        self.assertEqual(train(*limit, plain["keys"] + 50)["model_digest"], plain["model_digest"])
        self.assertEqual(train(*limit, 600, "--statistics", "user:item,site,item,user", "--batch-size", 16)["keys"],
                         plain["keys"])

    def test_rows_that_come_again_unrecognised_do_not_find_their_own_labels(self):
        noise = self.rows | {"label": np.arange(6000) * 7919 % 10007 % 2, "price": np.arange(6000) % 97 + 0.25}
        flags = ["--train", write(self.data, noise), "--epochs", 3, "--dense-lr", 0.02]
        train(*flags, "--statistics", "user:item:site:device", "--out", self.out)
        first = totals_in(self.out)
        write(self.data, noise | {"price": noise["price"] + 0.01})
        for name, start in {"continued": ["--continue-from", self.out],
                            "warm": ["--warm-start", self.out, "--ignore", "price", "--statistics",
                                     "user:item:site:device", "--warm-start-only", "statistics/*"]}.items():
            train(*flags, *start, "--out", self.folder / name)
            self.assertEqual(totals_in(self.folder / name), first, name)

    def test_rows_that_move_during_a_continued_run_get_new_slices(self):
        train("--train", self.data, "--statistics", "user:item:site", "--steps", 1, "--out", self.folder / "first")
        later = ruled_by_a_pair(6000, 2)
        flags = ["--train", self.data, "--continue-from", self.folder / "first", "--resume", "--accept-changes",
                 "--out"]
        for name, changed in {"corrected": later | {"label": np.r_[1 - later["label"][0], later["label"][1:]]},
                              "moved": take(later, np.roll(np.arange(6000), 1))}.items():
            slices = []
            for step, rows in ((1, later), (2, changed)):
                write(self.data, rows)
                saved = self.folder / name / train(*flags, self.folder / name, "--steps", step)["checkpoint"]
                slices.append(read_variables(saved)["statistics/label_slices/values"].tobytes())
            self.assertEqual(slices[0] == slices[1], name == "corrected")

    def test_mistakes_are_named(self):
        self.assert_refused("train_ctr", "--train", self.data, "--statistics", "user:itm", words=["itm", "item"],
                            ranks=2)
        unused = train("--train", self.data, "--statistics", "user", "--model", "fm", "--steps", 1)
        self.assertIn("--statistics", unused["warnings"][0])
        train("--train", self.data, "--statistics", "user", "--steps", 1, "--out", self.out)
        self.assert_refused("train_ctr", "--train", self.data, "--warm-start", self.out, "--statistics", "item",
                            words=["--statistics", "--warm-start-only"])


class Gains(StatisticsTest):
    def judged(self, name, data, test, *flags):
        done = run("train_ctr", "--train", data, *flags, "--out", self.folder / name)
        return metrics_of(self.folder / name, test), done.stderr

    def test_the_pair_is_found_in_csv_and_in_both_sparse_formats(self):
        later = ruled_by_a_pair(6000, 2)
        test = write(self.folder / "test.csv", later)
        plain, _ = self.judged("plain", self.data, test, "--statistics", "none")
        chosen, notes = self.judged("csv", self.data, test)
        self.assertRegex(notes, "statistics of .*item:user")
        self.assertGreater(chosen["auc"], plain["auc"] + 0.02)

        indices = collections.defaultdict(lambda: len(indices) + 1)  # by first appearance
        for name, entry in {"svm": "{1}:1", "ffm": "{0}:{1}:1"}.items():
            def sparse(path, columns):
                lines = [(label, sorted((indices[each], field) for field, each in enumerate(ids)))
                         for label, *ids in zip(*columns.values())]
                path.write_text("".join(f"{label} {' '.join(entry.format(field, index) for index, field in line)}\n"
                                        for label, line in lines))
                return path
            data = sparse(self.folder / f"train.{name}", self.rows)
            found, _ = self.judged(name, data, sparse(self.folder / f"test.{name}", later))
            self.assertAlmostEqual(found["auc"], chosen["auc"], delta=0.008, msg=name)

    def test_they_serve_a_real_label(self):
        data = write(self.data, self.rows | {"label": 5000 + 300 * self.rows["label"]})
        plain, chosen = (train("--train", data, "--task", "regression", "--holdout", 0.3, "--no-refit", *flags)["eval"]
                         for flags in (["--statistics", "none"], []))
        self.assertLess(chosen["rmse"], 0.98 * plain["rmse"])

    def test_shuffled_labels_teach_nothing_with_and_without_a_time(self):
        rows = ruled_by_a_pair(30000) | {"label": np.arange(30000) * 7919 % 10007 % 2}
        for more in ({}, {"time": START + 60 * np.arange(30000)}):
            flags = ["--train", write(self.data, rows | more), "--holdout", 0.3, "--epochs", 3]
            self.assertNotRegex(run("train_ctr", *flags).stderr, "statistics of .*:")
            # Without vectors, only a leak of a row's own label could lower the training loss.
            forced = train(*flags, "--statistics", "user,user:item,user:item:site", "--freeze-variables", "embedding/*")
            self.assertAlmostEqual(forced["eval"]["auc"], 0.5, delta=0.02)
            self.assertGreater(forced["train_loss"], np.log(2) - 0.002)


class SameBits(StatisticsTest):
    def test_over_ranks_and_a_resume_from_either_phase(self):
        for name, more in {"random": {}, "timed": {"time": START + 600 * np.arange(6000)}}.items():
            data, out = write(self.data, self.rows | more), self.folder / name
            flags = ["--train", data, "--patience", 2, "--checkpoint-every", 100, "--keep", 100]
            whole = train(*flags, "--threads", 1, "--out", out)
            self.assertGreater(len(totals_in(out)), 1000)
            self.assertEqual(train(*flags, ranks=3)["model_digest"], whole["model_digest"])
            saved = sorted(out.glob("checkpoints/step-*"), key=lambda path: int(path.name[5:]))
            for kept in (len(saved) - 1, 1):
                for path in [out / "model", *saved[kept:]]:
                    shutil.rmtree(path, ignore_errors=True)
                (out / "summary.json").unlink()
                self.assertEqual(train("--out", out, "--resume", ranks=2)["model_digest"], whole["model_digest"])

    def test_a_row_scores_alike_alone_and_whatever_its_label(self):
        train("--train", self.data, "--epochs", 2, "--out", self.out)
        together = scores_of(self.out, self.data)
        for row in (0, 777):
            alone = take(self.rows | {"label": 1 - self.rows["label"]}, [row])
            self.assertEqual(scores_of(self.out, write(self.folder / "one.csv", alone)), together[row])


if __name__ == "__main__":
    unittest.main()
