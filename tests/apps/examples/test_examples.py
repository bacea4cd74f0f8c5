"""Every program of apps/examples learns what was planted in its data."""

import random
import re
import subprocess
import time
import unittest

from programs import ProgramTest, command, make_clicks, read_variables, run, train


class Examples(ProgramTest):
    def write(self, name, header, rows):
        path = self.folder / name
        path.write_text("\n".join(",".join(map(str, row)) for row in [header, *rows]) + "\n")
        return path

    def test_custom_model_trains_with_its_own_flag_and_scores(self):
        data, out = make_clicks(self.folder / "clicks.csv", 20000), self.folder / "run"
        summary = train("--train", data, "--holdout", 0.2, "--epochs", 1, "--tower-width", 24, "--out", out,
                        program="examples/custom_model", ranks=2)
        self.assertGreater(summary["eval"]["auc"], 0.65)
        self.assertEqual(read_variables(out / "model")["tower/1/weights/values"].shape, (24, 1))
        scores = run("examples/custom_model", "predict", "--model", out / "model", "--input", data).stdout
        self.assertEqual(len(scores.split()), 20000)
        self.assert_refused("predict_ctr", "--model", out / "model", "--input", data, words=["custom_model"])

    def test_two_tasks_learns_purchases_from_clicked_rows_alone(self):
        draw = random.Random(1)
        rows = []
        for _ in range(8000):
            item, wallet = draw.randrange(10), draw.choice(["full", "empty"])
            clicked = draw.random() < (0.7 if item < 5 else 0.1)
            bought = clicked and draw.random() < (0.9 if wallet == "full" else 0.1)
            rows.append([int(clicked), int(bought), f"i{item}", wallet])
        data, out = self.write("shop.csv", ["clicked", "bought", "item", "wallet"], rows), self.folder / "run"
        summary = train("--train", data, "--holdout", 0.1, "--epochs", 3, "--out", out,
                        program="examples/two_tasks", ranks=2)
        self.assertGreater(summary["eval"]["auc"], 0.75)

        new = self.write("new.csv", ["item", "wallet"], [["i9", "full"], ["i0", "empty"]])
        scores = run("examples/two_tasks", "predict", "--model", out / "model", "--input", new).stdout
        rich_clicks, rich_buys, _, poor_buys = map(float, scores.replace(",", " ").split())
        self.assertLess(rich_clicks, 0.3)
        self.assertGreater(rich_buys, 0.7)
        self.assertLess(poor_buys, 0.3)

    def test_attention_finds_the_candidate_in_the_history(self):
        draw = random.Random(2)
        rows = []
        for _ in range(12000):
            history, item = draw.sample(range(12), draw.randrange(8)), draw.randrange(12)
            rows.append([int(item in history), f"i{item}", "|".join(f"i{n}" for n in history)])
        flags = ["--train", self.write("log.csv", ["label", "item", "history"], rows), "--multi", "history=|",
                 "--holdout", 0.1, "--epochs", 3, "--batch-size", 128, "--optimizer", "adam", "--lr", 0.01]
        summary = train(*flags, program="examples/attention")
        self.assertGreater(summary["eval"]["auc"], 0.98)
        self.assertEqual(train(*flags, program="examples/attention", ranks=2)["model_digest"],
                         summary["model_digest"])

    def test_matrix_factorization_has_the_same_bits_on_any_ranks_and_after_a_resume(self):
        def runs(name, *rank_counts):
            return [run("examples/matrix_factorization", self.folder / name, ranks=ranks).stdout.split()
                    for ranks in rank_counts]

        (_, _, _, halfway), (_, step, _, error) = runs("moved", 3, 2)
        self.assertEqual(step, "300")
        self.assertLess(float(error), min(float(halfway), 0.1))
        for ranks in (1, 2, 3):
            runs(f"on{ranks}", ranks, ranks)
            self.assert_same_bits(self.folder / f"on{ranks}", self.folder / "moved")

    def test_gru_learns_the_order_on_three_ranks_and_is_served_in_process(self):
        draw, rows = random.Random(3), []
        for _ in range(5000):
            history = draw.choices(range(6), k=draw.randrange(1, 6))
            item = draw.choice([history[-1], draw.randrange(6)])
            rows.append([int(item == history[-1]), f"i{item}", "|".join(f"i{n}" for n in history)])
        flags = ["--train", self.write("log.csv", ["label", "item", "history"], rows), "--multi", "history=|",
                 "--share", "history=item", "--stop-on", "accuracy", "--patience", 3, "--batch-size", 96,
                 "--block-size", 32]
        summary = train(*flags, "--out", self.folder / "run", program="examples/gru", ranks=3)
        self.assertGreater(summary["eval"]["accuracy"], 0.98)
        self.assertEqual(train(*flags, program="examples/gru")["model_digest"], summary["model_digest"])
        last, earlier = (float(run("examples/gru", "serve", self.folder / "run", "i1", history).stdout)
                         for history in ("i2|i1", "i1|i2"))
        self.assertGreater(last, 0.5)
        self.assertLess(earlier, 0.5)

    def test_own_loop_saves_on_a_signal_and_ends_with_the_same_bits(self):
        data, folder = make_clicks(self.folder / "clicks.csv", 10000), self.folder / "moved"
        unbroken = run("examples/own_loop", data, self.folder / "whole", 20).stdout
        with subprocess.Popen(command("examples/own_loop", data, folder, 100000)) as process:
            while process.poll() is None and not list(folder.glob("step-*")):
                time.sleep(0.005)
            process.terminate()
        self.assertEqual(process.returncode, 75)
        self.assertEqual(run("examples/own_loop", data, folder, 20, ranks=2).stdout, unbroken)
        self.assertGreater(float(run("examples/own_loop", data, self.folder / "short", 1).stdout.split()[1]), 0.6)

    def test_custom_optimizer_converges(self):
        worth = re.findall(r"key (\d) is worth (\S+)", run("examples/custom_optimizer", ranks=3).stdout)
        self.assertEqual(sorted(worth), [("0", "1.00"), ("1", "2.00"), ("2", "3.00")])


if __name__ == "__main__":
    unittest.main()
