"""Keywords, results, signals, threads and ranks."""

import concurrent.futures
import contextlib
import gc
import inspect
import io
import json
import pickle
import re
import signal
import subprocess
import sys
import threading
import unittest
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import shardgrad
from mixed_table import make_table, write_csv
from programs import ROOT, ProgramTest, make_clicks, run, train
from titled_items import KNOWN, write_all

QUICK = {"epochs": 1, "hidden": [8], "dim": 4}
TABLE = make_table(2000)


class Settings(ProgramTest):
    def test_every_flag_is_a_keyword_with_help_and_a_type(self):
        flags = set(re.findall(r"^ +--([a-z0-9-]+)", run("train_ctr", "--help").stdout, re.MULTILINE))
        keywords = {flag.replace("-", "_") for flag in flags - {"version", "json", "train", "no-save"}}
        self.assertGreater(len(keywords), 80)
        self.assertEqual(keywords, set(inspect.signature(shardgrad.train).parameters) - {"data", "progress"})
        stub = Path(shardgrad.__file__).with_suffix(".pyi").read_text()
        compile(stub, "stub", "exec")
        for keyword in keywords:
            self.assertIn(f" {keyword}: ", stub)
            self.assertIn(keyword, shardgrad.train.__doc__)

    def test_values_mean_what_the_flags_do(self):
        path = make_clicks(self.folder / "clicks.csv", 2000)
        (self.folder / "more.toml").write_text('dim = 3\nsteps = 2\nmodel = "deepfm"\n')
        expected = train("--train", path, "--no-shuffle", "--hidden", "6,5", "--dim", 3, "--epochs", 1, "--lr", 1e-5,
                         "--average-weights", "yes", "--lr-for", "embedding/*=0.5", "--ignore", "site,device",
                         "--model", "deepfm")
        found = shardgrad.train([path], no_shuffle=True, hidden=np.array([6, 5]), epochs=1, lr=1e-5, seed=None,
                                average_weights=True, lr_for={"embedding/*": 0.5}, ignore="site,device",
                                config=self.folder / "more.toml")
        self.assertEqual(found.summary["model_digest"], expected["model_digest"])

    def test_mistakes_are_exceptions_in_the_callers_words(self):
        with self.assertRaisesRegex(TypeError, "'epoch'. Did you mean 'epochs'"):
            shardgrad.train(TABLE, epoch=1)
        with self.assertRaisesRegex(ValueError, "`batch_size` must be at least 1"):
            shardgrad.train(TABLE, batch_size=0)
        with self.assertRaisesRegex(shardgrad.InputError, "`dim` takes one value"):
            shardgrad.train(TABLE, dim=[1, 2])

    def test_warnings_point_at_the_caller_and_can_be_errors(self):
        data = TABLE | {"row": [f"r{number}" for number in range(2000)]}
        with self.assertWarnsRegex(shardgrad.ShardgradWarning, "`ignore='row'`") as caught:
            shardgrad.train(data, **QUICK)
        self.assertEqual(caught.filename, __file__)
        with warnings.catch_warnings(), self.assertRaises(shardgrad.ShardgradWarning):
            warnings.simplefilter("error", shardgrad.ShardgradWarning)
            shardgrad.train(data, **QUICK)

    def test_it_prints_only_a_bar_that_was_asked_for(self):
        for progress in (None, True):
            with contextlib.redirect_stderr(io.StringIO()) as shown, warnings.catch_warnings(action="ignore"):
                shardgrad.train(TABLE, progress=progress, **QUICK)
            self.assertRegex(shown.getvalue(), r"100%.*2.00k/2.00k.*loss" if progress else "^$")


class Results(ProgramTest):
    def test_tables_and_arrays_agree_with_the_programs(self):
        later = make_table(1500, seed=1)
        path = write_csv(later, self.folder / "later.csv")
        old = shardgrad.train(TABLE, steps=1, out=self.folder / "old")
        new = shardgrad.train(TABLE, eval=later, epochs=4, eval_every=10, out=self.folder / "new")

        def printed(*words):
            return json.loads(run("shardgrad", *words, "--input", path, "--json").stdout)

        self.assertEqual(new.model.importance(later).to_dict("records"), printed("importance", new.out)["columns"])
        comparison = shardgrad.compare(old.out, new.model, later, by="day")
        expected = printed("compare", old.out, new.out)
        self.assertEqual(comparison.metrics.loc["auc", "low"], expected["difference"]["auc"]["low"])
        self.assertFalse(comparison.worse)
        self.assertEqual(comparison.slices["examples"].sum(), 1500)
        self.assertTrue(shardgrad.compare(new.model, old.model, later).worse)

        self.assertEqual(new.model.evaluate(later)["auc"], new.summary["eval"]["auc"])
        self.assertEqual(new.learning_curve()["eval_auc"].dropna().iloc[-1], new.summary["eval"]["auc"])
        self.assertEqual(shardgrad.Run(new.out).summary, new.summary)

        run("shardgrad", "embeddings", new.out, "--field", "user", "--input", path, "--output", self.folder / "v.npy")
        tokens, vectors = new.model.embeddings("user", later)
        self.assertEqual(tokens, (self.folder / "v.npy.tokens").read_text().split())
        np.testing.assert_array_equal(vectors, np.load(self.folder / "v.npy"))

    def test_a_model_outlives_its_run_and_can_be_saved_or_pickled(self):
        result = shardgrad.train(TABLE, model="mmoe", extra_labels="member", **QUICK)
        model, folder = result.model, result.out
        del result
        self.assertEqual(model.outputs, ["clicked", "member"])
        scores = model.predict(TABLE)
        self.assertEqual(scores.shape, (2000, 2))
        model.save(self.folder / "saved")
        pickled = pickle.dumps(model)
        del model
        gc.collect()
        self.assertFalse(folder.exists())
        for copy in (pickle.loads(pickled), shardgrad.load(self.folder / "saved")):
            np.testing.assert_array_equal(copy.predict(TABLE), scores)

    def test_a_model_whose_folder_has_changed_is_not_passed_off_as_the_same(self):
        model = shardgrad.train(TABLE, out=self.folder / "run", **QUICK).model
        shardgrad.train(TABLE, out=self.folder / "run", resume=True, epochs=2)
        with self.assertRaisesRegex(shardgrad.InputError, "has changed"):
            pickle.dumps(model)

    def test_threads_may_train_and_score_together(self):
        def work(_):
            return shardgrad.train(TABLE, **QUICK).model.predict(TABLE).tobytes()
        with concurrent.futures.ThreadPoolExecutor(3) as pool:
            self.assertEqual(len(set(pool.map(work, range(6)))), 1)


class SideTables(ProgramTest):
    def test_a_frame_joins_as_its_file_does(self):
        data, test, items = write_all(self.folder)
        train("--train", data, "--join", f"item={items}", "--epochs", 1, "--out", self.folder / "run")
        expected, table = shardgrad.load(self.folder / "run").predict(test), pd.read_csv(items).set_index("item")
        settings = {"epochs": 1, "out": self.folder / "frames"}
        shardgrad.train(pd.read_csv(data), join={"item": table[:KNOWN]}, steps=5, **settings)
        model = shardgrad.train(pd.read_csv(data), resume=True, steps=1000, **settings).model
        np.testing.assert_array_equal(model.predict(pd.read_csv(test), join={"item": table[KNOWN:]}), expected)
        with self.assertWarnsRegex(shardgrad.ShardgradWarning, "100% of the rows"):
            model.predict(test)


class Stopping(ProgramTest):
    def test_a_signal_saves_and_the_run_goes_on_to_the_same_bits(self):
        settings = {"steps": 1500, "batch_size": 64, "hidden": [8], "log_every": 1}
        expected = shardgrad.train(TABLE, **settings).summary["model_digest"]
        for number in (signal.SIGINT, signal.SIGTERM):
            out = self.folder / number.name
            if number == signal.SIGINT:
                signal.signal(number, signal.default_int_handler)  # a shell's background job ignores it

            # This thread gets nowhere unless training has released the interpreter's lock.
            def interrupt():
                while not (out / "metrics.jsonl").exists() or not (out / "metrics.jsonl").stat().st_size:
                    pass
                signal.raise_signal(number)

            threading.Thread(target=interrupt, daemon=True).start()
            with self.assertRaises(KeyboardInterrupt) as caught:
                shardgrad.train(TABLE, out=out, **settings | {"steps": 10**7})
            self.assertIn("resume=True", caught.exception.__notes__[0])
            saved, = (int(folder.name.removeprefix("step-")) for folder in (out / "checkpoints").glob("step-*"))
            if saved > settings["steps"]:
                settings["steps"] = saved + 1
                expected = shardgrad.train(TABLE, **settings).summary["model_digest"]
            resumed = shardgrad.train(TABLE, out=out, resume=True, steps=settings["steps"])
            self.assertEqual(resumed.summary["model_digest"], expected)
        self.assertEqual(signal.getsignal(signal.SIGTERM), signal.SIG_DFL)


class Ranks(ProgramTest):
    def launch(self, script, ranks=3):
        (self.folder / "script.py").write_text("import shardgrad\nfrom mixed_table import make_table\n" + script)
        return subprocess.run(["mpirun", "-n", str(ranks), sys.executable, "script.py"], cwd=self.folder, text=True,
                              capture_output=True, timeout=120, stdin=subprocess.DEVNULL)

    def test_ranks_train_one_model_and_score_alone_or_together(self):
        done = self.launch(f"""
import subprocess, sys
table = make_table(2000)
run = shardgrad.train(table, **{QUICK})
try:
    shardgrad.train(table, label="absent")
except shardgrad.InputError:
    together = shardgrad.load(run.out, spread=True).predict(table)
if shardgrad.rank() == 1:
    assert (run.model.predict(table) == together).all()
    subprocess.run([sys.executable, "-c", "import shardgrad; assert shardgrad.ranks() == 1"], check=True)
    print(shardgrad.ranks(), run.summary["model_digest"])
""")
        self.assertEqual(done.stdout, f"3 {shardgrad.train(TABLE, **QUICK).summary['model_digest']}\n", done.stderr)
        self.assertEqual(done.returncode, 0)
        self.assertEqual([path.name for path in self.folder.iterdir()], ["script.py"])

    def test_no_rank_hangs_when_they_disagree(self):
        for script, words in [("if shardgrad.rank() == 0: shardgrad.train(make_table(99))", "rank 1 has ended"),
                              ("1 / (shardgrad.rank() - 1)\nshardgrad.train(make_table(99))", "ZeroDivisionError"),
                              ("shardgrad.train(make_table(99, shardgrad.rank()))", "different tables"),
                              ("shardgrad.train(make_table(99), seed=shardgrad.rank())", "different settings")]:
            done = self.launch(script, ranks=2)
            self.assertNotEqual(done.returncode, 0)
            self.assertIn(words, done.stderr)

    def test_the_example(self):
        done = self.launch((ROOT / "apps/examples/first_steps.py").read_text(), ranks=2)
        self.assertGreater(float(re.search(r"AUC (\S+)", done.stdout + done.stderr)[1]), 0.75)


if __name__ == "__main__":
    unittest.main()
