"""A run that meets an error keeps its steps, the error's advice works, and status 0 means a usable model."""

import json
import os
import resource
import shutil
import signal
import subprocess
import time
import tomllib
import unittest

from programs import command, make_clicks, run, train
from saved_runs import SavedRunTest, failing_disk, last_part, logged, saved_steps


def limited(kind, value):
    return lambda: resource.setrlimit(kind, (value, value))


class Advice(SavedRunTest):
    def resume(self, *flags, **options):
        return train("--out", self.out, "--resume", "--accept-changes", *flags, **options)

    def test_a_corrected_row_gives_the_clean_run(self):
        flags = [*self.flags, "--no-shuffle", "--epochs", 2, "--numeric-encoding", "log", "--model", "deepfm"]
        clean, expected = self.clicks.read_text(), train(*flags)["model_digest"]
        lines = clean.splitlines(keepends=True)
        self.clicks.write_text("".join([*lines[:1000], "oops\n", *lines[1001:]]))
        self.assert_refused("train_ctr", *flags, "--out", self.out, ranks=2,
                            words=["line 1001", "saved at step 7", "--accept-changes"])
        self.clicks.write_text(clean)
        self.assert_refused("train_ctr", "--out", self.out, "--resume", words=["differs", "--accept-changes"])
        summary = self.resume()
        self.assertEqual((summary["model_digest"], summary["changes"]), (expected, ["at step 7: train data"]))
        self.assertEqual(train("--out", self.out, "--resume", "--epochs", 3)["changes"], summary["changes"])

    def test_a_deleted_row_is_accepted_with_a_warning(self):
        train(*self.flags, "--steps", 3, "--out", self.out)
        self.clicks.write_text("".join(self.clicks.read_text().splitlines(keepends=True)[:-1]))
        done = run("train_ctr", "--out", self.out, "--resume", "--accept-changes", "--steps", 5)
        self.assertRegex(done.stderr, "warning: .*1535 rows now, and had 1536")

    def test_a_step_that_found_the_table_full_counts_once(self):
        # No step evicts until the one that fails, so a larger table from the start is the oracle.
        tokens = [range(row % 40, row % 40 + 2) if row != 700 else [*range(900)] * 2 for row in range(1000)]
        self.clicks.write_text("label,tags\n" + "".join(
            f"{row % 2},{'|'.join(f't{n}' for n in [*each, 1000 + row // 2 % 300])}\n"
            for row, each in enumerate(tokens)))
        flags = [*self.flags, "--multi", "tags=|", "--no-shuffle", "--epochs", 2, "--min-count", 2,
                 "--eviction", "least_frequent", "--statistics", "none"]
        whole = train(*flags, "--max-keys", 9000, "--out", self.folder / "whole")
        self.assert_refused("train_ctr", *flags, "--max-keys", 500, "--out", self.out, ranks=3,
                            words=["raise --max-keys", "saved at step 5"])
        self.assertEqual(self.resume("--max-keys", 9000)["changes"], ["at step 5: max-keys from 500 to 9000"])
        self.assert_same_bits(self.folder / "whole" / whole["checkpoint"], self.out / whole["checkpoint"])

    def test_a_lower_rate_or_clipping_goes_back_to_weights_that_had_not_diverged(self):
        flags = [*self.flags[:-4], "--optimizer", "sgd", "--steps", 30]
        for change, saving in [(["--lr", 0.1], ["--checkpoint-every", 1]), (["--clip-norm", 1e-7], [])]:
            shutil.rmtree(self.out, ignore_errors=True)
            stderr = run("train_ctr", *flags, *saving, "--lr", 1e6, "--out", self.out, status=1).stderr
            self.assertRegex(stderr, "(?s)lower --lr, or --clip-norm.*--accept-changes")
            self.assertEqual(self.resume(*change)["model_digest"], train(*flags, "--lr", 1e6, *change)["model_digest"])

    def test_a_change_is_kept_through_a_kill_and_derived_rates_follow_it(self):
        self.flags = self.flags[:-4]
        train(*self.flags, "--steps", 3, "--out", self.out)
        process = self.start_endless_run("--resume", "--accept-changes", "--lr", 0.005)
        process.kill()
        process.wait()
        self.assertEqual(len(train("--out", self.out, "--resume", "--steps", 5)["changes"]), 1)
        config = tomllib.loads((self.out / "config.toml").read_text())
        self.assertEqual((config["lr"], config["dense-lr"]), (0.005, 0.0001))
        for flag in ("--dim", "--batch-size", "--seed"):
            self.assert_refused("train_ctr", "--out", self.out, "--resume", "--accept-changes", flag, 7,
                                words=[flag, "--warm-start"])

    def test_diverged_weights_do_not_push_out_the_last_sound_checkpoint(self):
        flags = [*self.flags[:-4], "--optimizer", "sgd", "--model", "lr", "--lr", 0.1, "--checkpoint-every", 4]
        train(*flags, "--steps", 12, "--out", self.out)
        done = run("train_ctr", "--out", self.out, "--resume", "--accept-changes", "--steps", 40, "--lr", 1e6, status=1)
        self.assertIn("saved at step 12", done.stderr)
        self.assertEqual(self.resume("--lr", 0.1)["model_digest"], train(*flags, "--steps", 40)["model_digest"])

    def test_a_run_whose_last_checkpoint_was_discarded_can_still_be_resumed(self):
        flags = [*self.flags[:-4], "--optimizer", "sgd", "--model", "lr", "--keep", 1, "--checkpoint-every", 1]
        train(*flags, "--steps", 2, "--out", self.out)
        change = ["--out", self.out, "--resume", "--accept-changes", "--steps", 9]
        run("train_ctr", *change, "--lr", 1e9, status=1)
        bad = self.folder / "eval.csv"
        bad.write_text(self.clicks.read_text() + "oops\n")
        self.assert_refused("train_ctr", *change, "--lr", 0.1, "--eval", bad, words=[bad])
        self.assertEqual(saved_steps(self.out), [])
        self.assertEqual(self.resume("--lr", 0.1, "--eval", self.clicks)["model_digest"],
                         train(*flags, "--steps", 9, "--lr", 0.1)["model_digest"])

    def test_the_best_model_is_scored_again_after_a_change(self):
        whole = make_clicks(self.folder / "eval.csv", 800, "--seed", 2).read_text()
        rows = whole.splitlines(keepends=True)
        few_clicks = "".join(row for n, row in enumerate(rows) if not row.startswith("1,") or n % 20 == 0)
        for start, change in [(few_clicks, []), (whole, ["--max-keys", 800])]:
            shutil.rmtree(self.out, ignore_errors=True)
            (self.folder / "eval.csv").write_text(start)
            flags = [*self.flags[:2], "--batch-size", 64, "--model", "fm", "--eval", self.folder / "eval.csv"]
            first = train(*flags, "--patience", 1, "--eval-every", 12, "--out", self.out)
            (self.folder / "eval.csv").write_text(whole)
            second = self.resume("--patience", 4, *change, ranks=2)
            later = [line["eval"]["logloss"] for line in logged(self.out)
                     if line["step"] > first["steps"] and "eval" in line]
            self.assertLessEqual(second["eval"]["logloss"], min(later))

    def test_a_continued_run_has_the_changes_made_after_the_best_step(self):
        first = train(*self.flags, "--patience", 2, "--out", self.out)
        self.assertEqual(self.resume("--lr", 1e-9)["best_step"], first["best_step"])
        train("--continue-from", self.out, "--train", self.clicks, "--steps", 1, "--out", self.folder / "next")
        self.assertEqual(tomllib.loads((self.folder / "next/config.toml").read_text())["lr"], 1e-9)

    def test_a_start_that_failed_is_taken_up_only_on_request(self):
        flags = [*self.flags, "--model", "fm", "--epochs", 1]
        self.assert_refused("train_ctr", *flags, "--max-keys", 100, "--out", self.out, words=["raise --max-keys"])
        self.assert_refused("train_ctr", *self.flags[:2], "--out", self.out, "--resume",
                            words=["--dim", "--model", "--accept-changes"])
        expected = train(*flags, "--max-keys", 9000)["model_digest"]
        shutil.copytree(self.out, self.folder / "copy")
        self.assertEqual(self.resume("--max-keys", 9000)["model_digest"], expected)
        corrected = train(*flags, "--max-keys", 9000, "--out", self.folder / "copy", "--resume")
        self.assertEqual(corrected["model_digest"], expected)


class UpFront(SavedRunTest):
    def test_a_bad_evaluation_row_is_found_before_the_first_step(self):
        bad = self.folder / "eval.csv"
        bad.write_text(self.clicks.read_text() + "1,free,1,a,a,a,a,a,a\n")
        self.assert_refused("train_ctr", *self.flags, "--eval", bad, "--steps", 10**9, "--out", self.out,
                            words=[bad, "line 1538"], ranks=2)

    def test_folders_are_checked(self):
        train(*self.flags, "--steps", 2, "--out", self.out)
        (self.out / "model/.DS_Store").write_text("harmless")
        train("--out", self.out, "--resume", "--steps", 3)
        (self.out / "model/notes.txt").write_text("mine")
        self.assert_refused("train_ctr", "--out", self.out, "--resume", "--steps", 10**9, words=["move the other"])
        self.assert_refused("train_ctr", *self.flags, "--patience", 10**9, "--eval-every", 10**9, "--no-refit",
                            words=["nowhere"], env=os.environ | {"TMPDIR": str(self.folder / "nowhere")})

    def test_what_cannot_fit_is_refused_with_its_flags(self):
        for flags, words in [(["--hidden", "30000,30000"], ["--hidden"]),
                             (["--tables", "sharded", "--rows", 10**9], ["--rows"]),
                             (["--model", "fm", "--dim", 65536, "--block-size", 1024, "--batch-size", 1024],
                              ["--dim"])]:
            self.assert_refused("train_ctr", *self.flags[:2], "--steps", 1, *flags, words=["memory", "ulimit", *words],
                                preexec_fn=limited(resource.RLIMIT_AS, 2 << 30))

    def test_memory_does_not_follow_the_number_of_blocks(self):
        # A gradient for each block would take 3 GB.
        flags = [*self.flags[:2], "--steps", 2, "--hidden", "700,700", "--batch-size", 1500, "--block-size", 1]
        alone = train(*flags, "--threads", 2, preexec_fn=limited(resource.RLIMIT_AS, 1 << 30))
        self.assertEqual(train(*flags, "--threads", 1, ranks=3)["model_digest"], alone["model_digest"])

    def test_ten_thousand_files_need_few_descriptors(self):
        header, *rows = make_clicks(self.folder / "all.csv", 10000).read_text().splitlines(keepends=True)
        (self.folder / "parts").mkdir()
        for number, row in enumerate(rows):
            # Every third has to be decoded into scratch.
            (self.folder / f"parts/{number}.csv").write_text(header + row, "utf-16" if number % 3 == 0 else "utf-8")
        flags = ["--model", "lr", "--epochs", 1]
        parts = train("--train", self.folder / "parts", *flags, "--out", self.folder / "parts/run", ranks=2,
                      preexec_fn=limited(resource.RLIMIT_NOFILE, 1024))
        self.assertEqual(parts["model_digest"], train("--train", self.folder / "all.csv", *flags)["model_digest"])
        self.assertEqual(train("--out", self.folder / "parts/run", "--resume")["model_digest"], parts["model_digest"])


class UsableModel(SavedRunTest):
    def test_weights_that_the_last_step_ruined_are_no_model(self):
        done = run("train_ctr", *self.flags, "--optimizer", "sgd", "--lr", 1e30, "--steps", 1, "--out", self.out,
                   status=1)
        self.assertIn("diverged", done.stderr)
        self.assertFalse((self.out / "model").exists())

    def test_data_that_changes_ends_the_run_before_it_is_trained_on(self):
        original = self.clicks.read_text()
        process = self.start_endless_run("--log-every", 1)
        for text in ("", "1,1,1,a,a,a,a,a,a\n"):
            with self.clicks.open("a") as file:
                file.write(text)
            self.clicks.touch()
            # Two epochs on, it has read the file again.
            goal = (self.out / "metrics.jsonl").read_text().count("\n") + 30
            while (self.out / "metrics.jsonl").read_text().count("\n") < goal:
                self.assertIsNone(process.poll())
        with self.clicks.open("r+") as file:
            file.write(original.replace("\n0,", "\n1,"))
        self.assertRegex(process.communicate(timeout=120)[1], "error: .*clicks.csv has changed")
        self.clicks.write_text(original)
        steps = ["--steps", saved_steps(self.out)[-1] + 1]
        self.assertEqual(train("--out", self.out, "--resume", *steps)["model_digest"],
                         train(*self.flags, *steps)["model_digest"])

    def test_a_rewrite_that_looks_like_more_appending_is_found(self):
        original = self.clicks.read_text()
        process = self.start_endless_run("--log-every", 1)
        with self.clicks.open("a") as file:
            file.write("1,1,1,a,a,a,a,a,a\n")
        goal = (self.out / "metrics.jsonl").read_text().count("\n") + 30
        while (self.out / "metrics.jsonl").read_text().count("\n") < goal:
            self.assertIsNone(process.poll())
        with self.clicks.open("r+") as file:
            file.write(original.replace("\n0,", "\n1,") + "1,1,1,a,a,a,a,a,a\n" * 5)
        self.assertRegex(process.communicate(timeout=120)[1], "error: .*clicks.csv has changed")

    def test_drifting_data_is_not_taken_for_divergence(self):
        for day, drift in [("monday", 0), ("tuesday", 0.01)]:
            (self.folder / f"{day}.csv").write_text("y,item\n" + "".join(
                f"{100 + 10 * (row % 10) + drift * row},i{row % 10}\n" for row in range(8000)))
        train("--train", self.folder / "monday.csv", "--task", "regression", "--epochs", 3, "--no-shuffle",
              "--out", self.out)
        self.assertLess(train("--train", self.folder / "tuesday.csv", "--continue-from", self.out,
                              "--epochs", 1)["train_loss"], 100)

    def test_the_best_model_stays(self):
        first = train(*self.flags, "--patience", 2, "--no-refit", "--out", self.out)
        best = self.out / f"checkpoints/step-{first['best_step']}"
        self.assertLess(first["best_step"], first["steps"])
        self.assertEqual(train("--out", self.out, "--resume", "--steps", 1)["model_digest"], first["model_digest"])
        last_part(best).unlink()
        self.assertEqual(train("--out", self.out, "--resume")["model_digest"], first["model_digest"])
        shutil.rmtree(best)
        self.assert_refused("train_ctr", "--continue-from", self.out, "--train", self.clicks,
                            words=["lost", "--warm-start"])


class Reporting(SavedRunTest):
    def test_a_broken_stderr_is_survived(self):
        flags = [*self.flags, "--steps", 8, "--holdout", 0.1, "--eval-every", 1, "--json"]
        expected = train(*flags)["model_digest"]
        reader, broken_pipe = os.pipe()
        os.close(reader)
        with open("/dev/full", "w") as full, os.fdopen(broken_pipe):
            for number, options in enumerate([{"stderr": full}, {"stderr": broken_pipe},
                                              {"preexec_fn": lambda: os.close(2)}]):
                out = self.folder / f"run{number}"
                printed = subprocess.check_output(command("train_ctr", *flags, "--out", out), **options)
                self.assertEqual(json.loads(printed)["model_digest"], expected)
                self.assertEqual(len(logged(out)), 8)

    def test_a_result_that_cannot_be_written_fails(self):
        train(*self.flags, "--steps", 1, "--out", self.out)
        for words in (["train_ctr", *self.flags, "--steps", 1], ["shardgrad", "inspect", self.out],
                      ["predict_ctr", "--model", self.out, "--input", self.clicks]):
            with open("/dev/full", "w") as full:
                for options in ({"stdout": full}, {"preexec_fn": lambda: os.close(1)}):
                    done = subprocess.run(command(*words), stderr=subprocess.PIPE, text=True, **options)
                    self.assertEqual(done.returncode, 1, done.stderr)
                    self.assertIn("cannot write the standard output", done.stderr)

    def test_sighup_is_ignored_under_nohup(self):
        process = self.start_endless_run("--log-every", 1,
                                         preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN))
        process.send_signal(signal.SIGHUP)
        size = (self.out / "metrics.jsonl").stat().st_size
        while (self.out / "metrics.jsonl").stat().st_size < size + 5000:
            self.assertIsNone(process.poll())


class SharedFolders(SavedRunTest):
    def test_a_live_run_is_seen_without_locks(self):
        first = self.start_endless_run(env=failing_disk(locks="none"))
        self.assert_refused("train_ctr", "--out", self.out, "--resume", words=["in use"],
                            env=failing_disk(locks="none"))
        first.terminate()
        self.assertEqual(first.wait(), 75)
        train("--out", self.out, "--resume", "--steps", 1, env=failing_disk(locks="none"))

    def test_a_live_run_on_another_host_is_seen_with_locks_that_each_host_keeps_to_itself(self):
        lock = self.out / "checkpoints/.lock"
        lock.parent.mkdir(parents=True)
        lock.write_text("elsewhere 1 0 0\n")
        with subprocess.Popen(command("train_ctr", *self.flags, "--out", self.out), stderr=subprocess.PIPE, text=True,
                              env=failing_disk(locks="local")) as second, lock.open("r+", buffering=1) as beats:
            while second.poll() is None:
                beats.seek(0)
                beats.write(f"elsewhere 1 0 {time.monotonic_ns()}\n")
                time.sleep(0.2)
            self.assertIn("in use by another run on elsewhere", second.stderr.read())

    def test_the_lock_of_a_lost_host_is_taken_and_its_holder_saves_no_more(self):
        first = self.start_endless_run()
        first.send_signal(signal.SIGSTOP)
        self.addCleanup(first.send_signal, signal.SIGCONT)
        (self.out / "checkpoints/.lock").write_text("elsewhere 1 0 7\n")
        done = run("train_ctr", "--out", self.out, "--resume", "--steps", 2)
        self.assertRegex(done.stderr, "warning: the run on elsewhere .* silent")
        first.terminate()
        first.send_signal(signal.SIGCONT)
        self.assertIn("another run has taken", first.communicate(timeout=120)[1])
        self.assertEqual(saved_steps(self.out), [2])


class Launchers(SavedRunTest):
    def test_a_process_that_mpi_left_alone_refuses_unless_that_is_wanted(self):
        flags = [*self.flags, "--steps", 1]
        for variables, remedy in [({"SLURM_STEP_NUM_TASKS": "2"}, "--mpi=pmix"),
                                  ({"PMI_SIZE": "2", "PMI_RANK": "0"}, "mpirun")]:
            self.assert_refused("train_ctr", *flags, words=["one of 2", remedy, "SHARDGRAD_ALONE"],
                                env=os.environ | variables)
            train(*flags, env=os.environ | variables | {"SHARDGRAD_ALONE": "1"})
        train(*flags, env=os.environ | {"SLURM_STEP_NUM_TASKS": "1"})


if __name__ == "__main__":
    unittest.main()
