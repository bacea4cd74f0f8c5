"""A resumed run of train_ctr is the same run, whatever its length and tables. test_contract.py has the rest."""

import shutil
import unittest

import h5py

from programs import make_clicks, read_variables, run, train
from saved_runs import SavedRunTest, logged, saved_steps


class Resume(SavedRunTest):
    def test_ten_steps_on_four_ranks_and_ten_on_three_equal_twenty_on_one(self):
        held_out = make_clicks(self.folder / "eval.csv", 300, "--seed", 2)
        for name, tables in {"dynamic": [], "sharded": ["--tables", "sharded", "--rows", 999]}.items():
            with self.subTest(name):
                flags = [
                    *self.flags, *tables, "--dropout", 0.1, "--eval", held_out, "--eval-every", 6,
                    "--log-every", 4]
                whole, broken = self.folder / f"whole-{name}", self.folder / f"broken-{name}"
                train(*flags, "--out", whole, "--steps", 20)
                train(*flags, "--out", broken, "--steps", 10, ranks=4)
                train(*flags, "--out", broken, "--steps", 20, "--resume", "--partitions", 5, ranks=3)
                self.assertEqual([line["step"] for line in logged(broken)], [4, 6, 8, 12, 16, 18, 20])
                self.assert_same_run(whole, broken)

                moved = shutil.move(broken / "checkpoints/step-20", self.folder / f"100% {name}")
                with h5py.File(moved / "manifest.h5") as manifest:
                    self.assertEqual((manifest.attrs["format_version"], manifest.attrs["step"]), (2, 20))
                arrays = read_variables(moved)
                self.assertTrue(arrays["embedding/table/values"][:, :-1].all())
                self.assertEqual(arrays["embedding/table/slots/v"].shape,
                                 arrays["embedding/table/values"].shape)
                self.assert_same_bits(moved, whole / "checkpoints/step-20")

    def test_early_stopping_goes_on_from_any_checkpoint(self):
        flags = [*self.flags, "--patience", 4, "--eval-every", 3, "--checkpoint-every", 1, "--no-refit"]
        summary = train(*flags, "--out", self.out, "--keep", 1000)
        best, last = summary["best_step"], summary["steps"]
        self.assertLess(best, last - 2)
        run("shardgrad", "diff", self.out, self.out / f"checkpoints/step-{best}", status=0)
        for step, ranks in [(1, 1), (best - 1, 1), (best, 1), (best + 3, 2), (last, 1)]:
            with self.subTest(step):
                # As a kill leaves it: the logs are ahead of the newest checkpoint.
                cut = shutil.copytree(self.out, self.folder / f"cut-{step}")
                for path in [
                        cut / "model", *(cut / f"checkpoints/step-{n}" for n in range(step + 1, last + 1))]:
                    shutil.rmtree(path)
                (cut / "summary.json").unlink()
                train(*flags, "--out", cut, "--resume", "--keep", 1, ranks=ranks)
                self.assert_same_run(self.out, cut)
                if step < last:
                    self.assertEqual(saved_steps(cut), [best, last])

    def test_a_change_that_would_alter_the_run_is_named(self):
        train(*self.flags, "--out", self.out, "--steps", 3)
        before = read_variables(self.out / "model")
        altered = self.folder / "altered.csv"
        altered.write_text(self.clicks.read_text().replace("\n0,", "\n1,", 1))
        changes = [(["--lr", 0.5], ["--lr", 0.5, 0.03]), (["--seed", 4], ["--seed"]),
                   (["--model", "fm"], ["tabular"]), (["--no-shuffle"], ["--no-shuffle"]),
                   (["--ignore", "user"], ["--ignore"]), (["--train", altered], [altered, "--continue-from"]),
                   (["--train", self.clicks, altered], ["2 files"])]
        for change, words in changes:
            self.assert_refused("train_ctr", "--out", self.out, "--resume", "--steps", 6, *change,
                                words=words)
        self.assert_refused("train_ctr", *self.flags, "--out", self.out, words=["--resume"], ranks=2)
        self.assert_refused("train_ctr", *self.flags, "--resume", words=["--out"])
        self.assertEqual(saved_steps(self.out), [3])
        self.assertEqual(before["embedding/table/values"].tobytes(),
                         read_variables(self.out / "model")["embedding/table/values"].tobytes())

    def test_the_data_may_move_and_the_schedule_keeps_its_length(self):
        flags = [*self.flags, "--schedule", "cosine"]
        train(*flags, "--out", self.out, "--resume", "--epochs", 1)
        whole = train(*flags, "--schedule-steps", 12, "--steps", 15)
        moved = self.clicks.rename(self.folder / "moved.csv")
        resumed = train("--train", moved, "--out", self.out, "--resume", "--steps", 15, "--threads", 1)
        self.assertEqual((resumed["steps"], resumed["model_digest"]), (15, whole["model_digest"]))

    def test_resuming_a_finished_run_changes_nothing(self):
        flags = [
            *self.flags, "--steps", 7, "--holdout", 0.2, "--log-every", 3, "--checkpoint-every", 2, "--keep",
            3]
        train(*flags, "--out", self.out)
        self.assertEqual(saved_steps(self.out), [4, 6, 7])
        again = shutil.copytree(self.out, self.folder / "again")
        train(*flags, "--out", again, "--resume")
        self.assert_same_run(self.out, again)

    def test_a_longer_run_and_one_resumed_at_its_end_report_as_an_unbroken_one(self):
        lines = self.clicks.read_text().splitlines(keepends=True)
        self.clicks.write_text("".join(line if n % 50 != 49 else "oops\n" for n, line in enumerate(lines)))
        flags = [*self.flags, "--skip-bad-rows", 99, "--holdout", 0.2, "--log-every", 5, "--resume",
                 "--eval", make_clicks(self.folder / "eval.csv", 100)]
        self.assertEqual(train(*flags, "--steps", 20, "--out", self.folder / "whole")["skipped_rows"], 30)
        for steps in (10, 20, 20):
            train(*flags, "--steps", steps, "--out", self.out)
        self.assert_same_run(self.folder / "whole", self.out)

    def test_a_run_that_is_killed_before_its_first_checkpoint_goes_on_as_itself(self):
        whole = train(*self.flags, "--model", "fm", "--steps", 6, "--out", self.folder / "whole")
        process = self.start_endless_run("--model", "fm")
        process.kill()
        process.wait()
        self.assertEqual(saved_steps(self.out), [])
        resume = ["--out", self.out, "--resume", "--steps", 6]
        self.assert_refused("train_ctr", *resume, "--dim", 9, words=["--dim is 9", "--accept-changes"])
        self.assert_refused("train_ctr", *resume, "--train", make_clicks(self.folder / "b.csv", 99), words=["differs"])
        as_released = shutil.copytree(self.out, self.folder / "as-released", ignore=shutil.ignore_patterns(".start*"))
        train(*resume, ranks=2)
        self.assert_same_run(self.folder / "whole", self.out)
        self.assertEqual(train("--out", as_released, "--resume", "--steps", 6)["model_digest"], whole["model_digest"])

    def test_a_command_that_was_refused_does_not_bind_the_corrected_one(self):
        flags = [*self.flags, "--out", self.out, "--resume", "--steps", 2]
        self.assert_refused("train_ctr", *flags, "--ignore", "prise", words=["price"])
        self.assertEqual(train(*flags)["model_digest"], train(*self.flags, "--steps", 2)["model_digest"])


class Increments(SavedRunTest):
    def test_h5py_reads_the_last_row_of_each_key(self):
        self.clicks.write_text("label,user\n" + "".join(f"{row % 2},u{row}\n" for row in range(1500)))
        train("--train", self.clicks, "--model", "fm", "--dim", 4096, "--batch-size", 50, "--steps", 40,
              "--checkpoint-every", 2, "--out", self.out, ranks=2)
        tables = []
        for saved in "checkpoints/step-40", "model":
            with h5py.File(self.out / saved / "manifest.h5") as manifest:
                keys, values = (manifest[f"variables/embedding/table/{name}"][:] for name in ("keys", "values"))
            tables.append(dict(zip(keys, map(bytes, values))))
            self.assertEqual(len(keys) > 1500, saved != "model")
        self.assertTrue(tables[0] == tables[1])


if __name__ == "__main__":
    unittest.main()
