"""Every model learns with every optimizer at its default rates, and none has a bad surprise."""

import itertools
import unittest

import numpy as np

import cases
from programs import ProgramTest, train
from test_same_bits import OPTIMIZERS


class Learning(ProgramTest):
    def write(self, columns, name="rows.csv"):
        path = self.folder / name
        path.write_text("".join(",".join(map(str, row)) + "\n" for row in [columns, *zip(*columns.values())]))
        return path

    def clicks(self, rows, sizes, base, strength, seed=1, **more):
        """Ids by a power law, each with a weight of its own, and one numeric feature."""
        draw, columns = np.random.default_rng(seed), {}
        price = draw.lognormal(2, 1, rows).round(2)
        logits = base - 0.5 * strength * (np.log(price) - 2)
        for number, size in enumerate(sizes):
            odds = 1 / np.arange(1, size + 1)
            ids = draw.choice(size, rows, p=odds / odds.sum())
            weights = draw.normal(0, strength, size)
            logits += (weights - np.average(weights, weights=odds))[ids]
            columns[f"c{number}"] = [f"v{i}" for i in ids]
        labels = (draw.random(rows) < 1 / (1 + np.exp(-logits))).astype(int)
        return self.write({"label": labels, "price": price, **columns, **more})

    def test_every_model_with_every_optimizer(self):
        rows = 12000
        data = self.clicks(rows, [8, 30, 100, 300], -1, 0.8, seen=[f"v{i % 7}|v{i % 11}" for i in range(rows)])
        flags = ["--train", data, "--multi", "seen=|", "--share", "seen=c1", "--holdout", 0.2, "--epochs", 2,
                 "--threads", 1]
        best = train(*flags, "--model", "lr")["eval"]["auc"]
        self.assertGreater(best, 0.74)
        for model, optimizer in itertools.product(cases.MODELS, OPTIMIZERS):
            with self.subTest(model=model, optimizer=optimizer):
                summary = train(*flags, "--model", model, "--optimizer", optimizer, "--hidden", "64,32")
                self.assertGreater(summary["eval"]["auc"], best - 0.05)

    def test_rare_clicks_are_calibrated_after_one_epoch(self):
        data = self.clicks(100000, [5, 50, 5000], -6.4, 0.4)
        for model in ("tabular", "lr", "fm", "deepfm", "dlrm", "mmoe"):
            with self.subTest(model):
                summary = train("--train", data, "--eval", data, "--epochs", 1, "--model", model, "--hidden", "64,32")
                self.assertAlmostEqual(summary["eval"]["calibration"], 1, delta=0.3)

    def test_the_default_is_as_good_as_lr_on_a_small_sparse_log_with_any_seed(self):
        flags = ["--train", self.clicks(8000, [5, 20, 60, 300, 1000, 3000, 8000, 50000] * 2, -1.5, 0.3),
                 "--holdout", 0.25]
        aucs = [train(*flags, "--seed", seed)["eval"]["auc"] for seed in range(3)]
        self.assertGreater(np.mean(aucs), train(*flags, "--model", "lr")["eval"]["auc"] - 0.003)
        self.assertLess(np.ptp(aucs), 0.008)

    def test_the_default_is_near_least_squares_on_a_wide_table(self):
        draw = np.random.default_rng(2)
        inputs = draw.normal(size=(1600, 200)).round(2)
        labels = (inputs[:, :8].sum(1) / 2 + draw.normal(0, 0.5, len(inputs))).round(2)
        files = [self.write({"label": labels[rows], **{f"x{i}": inputs[rows, i] for i in range(200)}}, name)
                 for rows, name in [(slice(1000), "train.csv"), (slice(1000, None), "test.csv")]]
        fitted = np.linalg.lstsq(inputs[:1000], labels[:1000], rcond=None)[0]
        least = np.sqrt(np.mean((inputs[1000:] @ fitted - labels[1000:]) ** 2))
        summary = train("--train", files[0], "--eval", files[1], "--task", "regression")
        self.assertLess(summary["eval"]["rmse"], 1.25 * least)

    def test_factorisation_machines_learn_a_wide_table(self):
        draw = np.random.default_rng(4)
        inputs = draw.normal(size=(2000, 300)).round(2)
        labels = (inputs[:, :3].sum(1) + draw.normal(0, 0.5, len(inputs))).round(2)
        data = self.write({"label": labels, **{f"x{i}": inputs[:, i] for i in range(300)}})
        for model in ("fm", "deepfm"):
            summary = train("--train", data, "--task", "regression", "--model", model)
            self.assertLess(summary["eval"]["rmse"], 0.7 * labels.std(), model)

    def test_dlrm_learns_from_ids_alone(self):
        draw = np.random.default_rng(5)
        users, items = (np.exp(draw.uniform(0, np.log(count), 30000)).astype(int) for count in (50000, 3000))
        sites = draw.integers(7, size=30000)
        labels = (draw.random(30000) < 0.1 + 0.3 * (users % 2) + 0.4 * (items % 3 == sites % 3)).astype(int)
        data = self.write({"label": labels, "price": draw.random(30000).round(2), **{
            name: [f"id{each}" for each in ids] for name, ids in [("user", users), ("item", items), ("site", sites)]}})
        for flags in ([], ["--optimizer", "adagrad"]):
            self.assertGreater(train("--train", data, "--model", "dlrm", *flags)["eval"]["auc"], 0.65)

    def test_dlrm_learns_from_one_column(self):
        data = self.write({"label": [row % 2 for row in range(4000)], "id": [f"id{row % 100}" for row in range(4000)]})
        self.assertGreater(train("--train", data, "--model", "dlrm")["eval"]["auc"], 0.9)

    def test_dcn_learns_from_large_inputs(self):
        inputs = np.random.default_rng(6).lognormal(10, 1, (4000, 60)).round(1)
        labels = np.log(inputs[:, :2]).sum(1)
        data = self.write({"label": labels, **{f"x{i}": inputs[:, i] for i in range(60)}})
        summary = train("--train", data, "--task", "regression", "--model", "dcn_v2", "--numeric-encoding", "log")
        self.assertLess(summary["eval"]["rmse"], 0.5 * labels.std())

    def test_counts_do_not_tell_a_validation_which_new_ids_become_popular(self):
        draw = np.random.default_rng(3)
        is_good = draw.random(800) < 0.5
        ads = np.repeat(np.arange(800), np.where(is_good, 30, 5))
        labels = (draw.random(len(ads)) < np.where(is_good[ads], 0.6, 0.05)).astype(int)
        data = self.write({"label": labels, "ad": [f"a{ad}" for ad in ads]})
        self.assertLess(train("--train", data, "--holdout", 0.2, "--holdout-by", "tail")["eval"]["auc"], 0.58)

    def test_a_run_that_is_no_better_than_a_constant_says_so(self):
        for strength, task in itertools.product((0, 1), ("binary", "regression")):
            summary = train("--train", self.clicks(20000, [5, 50], -1, strength), "--task", task)
            self.assertEqual("no better than a constant" in "".join(summary["warnings"]), strength == 0)


if __name__ == "__main__":
    unittest.main()
