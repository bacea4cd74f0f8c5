"""--config, the defaults, and what the summary reports."""

import os
import random
import subprocess
import time
import tomllib
import unittest

from programs import ProgramTest, command, make_clicks, read_variables, run, train


class Config(ProgramTest):
    def setUp(self):
        super().setUp()
        self.data = make_clicks(self.folder / 'odd "name" é.csv', 3000)

    def config(self, text):
        (self.folder / "my.toml").write_text(text)
        return self.folder / "my.toml"

    def test_a_runs_config_reruns_it_from_anywhere_on_other_ranks(self):
        cases = {"train_ctr": ["--model", "wide_deep", "--cross", "site:device", "--hidden", "9,5", "--lr", 1 / 30,
                               "--dropout", 0.1, "--tables", "sharded", "--ignore", "price", "--patience", 1],
                 "examples/custom_model": ["--tower-width", 7, "--steps", 9, "--no-shuffle", "--min-count", 2]}
        for number, (program, flags) in enumerate(cases.items()):
            first = train("--train", self.data.name, *flags, "--out", number, program=program, cwd=self.folder)
            again = train("--config", self.folder / f"{number}/config.toml", program=program, ranks=2)
            self.assertEqual(first["model_digest"], again["model_digest"])

    def test_any_bytes_in_paths_and_names_survive_the_config(self):
        for number, name in enumerate([os.fsdecode(b"caf\xe9 \x93[1]"), "\uf7e9é*"]):
            home = self.folder / name
            home.mkdir()
            (home / "a.csv").write_bytes(self.data.read_bytes().replace(b"user", os.fsencode(name), 1))
            first = train("--train", "*.csv", "--ignore", name, "--steps", 3, "--out", f"../{number}", cwd=home)
            again = train("--config", self.folder / f"{number}/config.toml")
            self.assertEqual(first["model_digest"], again["model_digest"])

    def test_a_list_names_a_column_with_a_comma(self):
        expected = train("--train", self.data, "--ignore", "user", "--steps", 3)
        self.data.write_text(self.data.read_text().replace("user", '"us,er"', 1))
        summary = train("--train", self.data, "--config", self.config('ignore = ["us,er"]'), "--steps", 3)
        self.assertEqual(summary["model_digest"], expected["model_digest"])

    def test_the_folder_stays_true_when_a_resumed_run_changes_its_total(self):
        out = self.folder / "run"
        first = train("--train", self.data, "--model", "fm", "--schedule", "cosine", "--epochs", 2, "--out", out)
        self.assertIn("already trained", run("train_ctr", "--out", out, "--resume", "--epochs", 1).stderr)
        self.assertEqual(train("--config", out / "config.toml")["model_digest"], first["model_digest"])

        logged = (out / "metrics.jsonl").stat().st_size
        with subprocess.Popen(command("train_ctr", "--out", out, "--resume", "--epochs", 100000),
                              stderr=subprocess.PIPE, text=True) as longer:
            while (out / "metrics.jsonl").stat().st_size <= logged and longer.poll() is None:
                time.sleep(0.005)
            longer.terminate()
            self.assertIn("later steps learn nothing", longer.communicate()[1])
        self.assertEqual(longer.returncode, 75)
        self.assertFalse((out / "summary.json").exists())

    def test_a_pipe_is_refused(self):
        os.mkfifo(self.folder / "pipe")
        self.assert_refused("train_ctr", "--config", self.folder / "pipe", words=["not a regular file"], ranks=2)

    def test_the_command_line_wins(self):
        config = self.config('model = "fm"\nbatch_size = 50\nepochs = 3\n')
        summary = train("--config", config, "--train", self.data, "--batch-size", 20, "--steps", 4)
        self.assertEqual(summary["examples"], 80)

    def test_mistakes_are_named(self):
        for text, words in {'\nbach-size = 5': ["line 2", "bach-size", "batch-size"], 'lr = "fast"': ["lr", "fast"],
                            'dim = ': ["my.toml", "line 1"], '[model]\nname = "fm"': ["model"]}.items():
            self.assert_refused("train_ctr", "--config", self.config(text), "--train", self.data, words=words,
                                ranks=2)


class Defaults(ProgramTest):
    def test_they_come_near_the_best_auc_and_keep_the_best_model(self):
        data, out = self.folder / "clicks.csv", self.folder / "run"
        done = run("shardgrad", "make-clicks", data, "--rows", 30000, "--id-scale", 0.02)
        best = float((done.stdout + done.stderr).split()[-1])
        summary = train("--train", data, "--no-refit", "--out", out, ranks=2)
        self.assertGreater(summary["eval"]["auc"], best - 0.05)
        self.assertLess(summary["best_step"], summary["steps"])
        cut_short = train("--train", data, "--holdout", 0.1, "--steps", summary["best_step"])
        self.assertEqual(cut_short["model_digest"], summary["model_digest"])

    def test_a_rule_that_is_named_serves_all_weights(self):
        data = make_clicks(self.folder / "clicks.csv", 500)

        def settings(*flags):
            out = self.folder / "".join(["run", *map(str, flags)])
            train("--train", data, "--steps", 1, "--out", out, *flags)
            config = tomllib.loads((out / "config.toml").read_text())
            return [config.get(key) for key in ("optimizer", "lr", "dense-optimizer", "dense-lr")]

        self.assertEqual(settings("--lr", 0.5), ["adagrad", 0.5, "adam", 0.01])
        self.assertEqual(settings("--optimizer", "adam"), ["adam", 0.001, None, None])

    def test_a_config_file_means_its_flags_and_nothing_more(self):
        flags = ["--train", make_clicks(self.folder / "clicks.csv", 500), "--steps", 25, "--model", "deepfm"]
        config = self.folder / "defaults.toml"
        config.write_text('keep = 2\nholdout-by = "random"\neviction = "least_recent"\n')
        self.assertEqual(train(*flags, "--config", config)["model_digest"], train(*flags)["model_digest"])
        config.write_text('start-at = "zero"\n')
        self.assert_refused("train_ctr", *flags, "--config", config, words=["unknown key 'start-at'"])

    def test_averaged_weights_are_the_stated_mean_of_the_plain_ones(self):
        flags = ["--train", make_clicks(self.folder / "clicks.csv", 2000), "--model", "lr", "--steps", 30]
        plain, averaged = self.folder / "plain", self.folder / "averaged"
        train(*flags, "--checkpoint-every", 1, "--keep", 30, "--out", plain)
        train(*flags, "--average-weights", "yes", "--out", averaged, ranks=2)
        mean = 0
        for step in range(1, 31):
            last = read_variables(plain / f"checkpoints/step-{step}")["linear/weights/values"]
            mean += (last - mean) * min(1, 10 / step)
        self.assertLess(abs(read_variables(averaged / "model")["linear/weights/values"] - mean).max(), 1e-6)
        saved = read_variables(averaged / "checkpoints/step-30")
        self.assertEqual(saved["linear/weights/slots/last_weights"].tobytes(), last.tobytes())

    def test_regression_reaches_the_noise_in_any_units(self):
        draw, data = random.Random(1), self.folder / "prices.csv"
        rows = [(draw.randrange(8), draw.random(), draw.gauss(0, 0.2)) for _ in range(3000)]
        for offset, unit in [(0, 1), (3e5, 1e5), (0, 1e-4)]:
            out = self.folder / f"run{unit}"
            data.write_text("target,shop,size\n" + "".join(
                f"{offset + unit * (shop % 3 + 2 * size + noise):.8f},s{shop},{size:.4f}\n"
                for shop, size, noise in rows))
            summary = train("--train", data, "--task", "regression", "--hidden", 32, "--out", out)
            self.assertLess(summary["eval"]["rmse"], 0.26 * unit)
            score = run("predict_ctr", "--model", out, "--input", data).stdout.split()[0]
            self.assertAlmostEqual((float(score) - offset) / unit, rows[0][0] % 3 + 2 * rows[0][1], delta=0.4)

    def test_the_profile_counts_traffic_between_ranks_only(self):
        flags = ["--train", make_clicks(self.folder / "clicks.csv", 2000), "--steps", 3, "--batch-size", 512,
                 "--model", "fm", "--profile"]
        alone, pair = (train(*flags, ranks=ranks)["profile"] for ranks in (1, 2))
        self.assertEqual((alone["bytes_per_step"], alone["messages_per_step"]), (0, 0))
        self.assertGreater(pair["bytes_per_step"], 100 * 17 * 4)
        self.assertGreater(pair["milliseconds_per_step"]["compute"], 0)


if __name__ == "__main__":
    unittest.main()
