"""Models of one's own as plug-ins, their teachers, imported weights, and the tools for finding their faults."""

import ctypes
import json
import pickle
import random
import shutil
import subprocess
import sys
import unittest

import h5py
import numpy as np

import shardgrad
from programs import BUILD, ProgramTest, make_clicks, read_variables, run, train
from ranked_rows import session_rows
from taste_log import write_rows

XDEEPFM, WORKBENCH = BUILD / "apps/examples/xdeepfm.so", BUILD / "tests/apps/workbench.so"


class PluginTest(ProgramTest):
    def setUp(self):
        super().setUp()
        self.data, self.out = make_clicks(self.folder / "clicks.csv", 3000), self.folder / "run"
        self.flags = ["--train", self.data, "--maps", "4,3", "--hidden", 8, "--block-size", 16]

    def scores(self, model, *flags, data=None):
        text = run("predict_ctr", "--model", model, "--input", data or self.data, *flags).stdout
        return np.loadtxt([line for line in text.splitlines() if not line[0].isalpha()], "f4", delimiter=",")


class Everywhere(PluginTest):
    def test_it_is_the_same_model_in_every_program_and_language(self):
        flags = [*self.flags, "--epochs", 1, "--muon"]
        digest = train(*flags, "--plugin", XDEEPFM, "--model", "xdeepfm", "--out", self.out, ranks=3)["model_digest"]
        self.assertEqual(train(*flags, program="examples/xdeepfm")["model_digest"], digest)
        self.assertNotEqual(train(*flags[:-1], "--plugin", XDEEPFM)["model_digest"], digest)
        again = shardgrad.train(self.data, plugin=XDEEPFM, maps=[4, 3], hidden=8, block_size=16, epochs=1, muon=True)
        self.assertEqual(again.summary["model_digest"], digest)
        expected = self.scores(self.out, "--plugin", XDEEPFM)
        for model in (pickle.loads(pickle.dumps(again.model)), shardgrad.load(self.out, plugin=XDEEPFM)):
            np.testing.assert_array_equal(model.predict(self.data), expected)
        # In a process of its own, which has no other copy of the library.
        names, row = (line.split(",") for line in self.data.read_text().splitlines()[:2])
        printed = subprocess.check_output([sys.executable, "-c", f"""if True:
            from ctypes import *
            library, score = CDLL("{BUILD}/apps/capi/libshardgrad.so"), c_float()
            library.shardgrad_load_with_plugin.restype = c_void_p
            model = c_void_p(library.shardgrad_load_with_plugin(b"{self.out}", b"{XDEEPFM}", None))
            names, row = ((c_char_p * {len(row)})(*map(str.encode, each)) for each in ({names}, {row}))
            library.shardgrad_score(model, names, c_size_t({len(row)}), row, c_size_t(1), byref(score), None)
            print(score.value)"""])
        self.assertEqual(ctypes.c_float(float(printed)).value, expected[0])
        train("--train", self.data, "--steps", 1, "--out", self.folder / "plain")
        run("shardgrad", "compare", self.folder / "plain", self.out, "--input", self.data, "--plugin", XDEEPFM)
        run("shardgrad", "importance", self.out, "--input", self.data, "--plugin", XDEEPFM)

    def test_an_estimator_takes_it(self):
        rows, labels = np.arange(400).reshape(200, 2) % 7, np.arange(200) % 2
        fitted = shardgrad.ShardgradClassifier(plugin=XDEEPFM, plugin_flags={"maps": [2]}, epochs=1).fit(rows, labels)
        self.assertEqual(fitted.summary_["model_digest"], shardgrad.train(
            {"x0": rows[:, 0], "x1": rows[:, 1], "label": labels}, plugin=XDEEPFM, maps=2, epochs=1
        ).summary["model_digest"])

    def test_a_saved_model_names_its_code_and_never_loads_it(self):
        train(*self.flags, "--steps", 2, "--plugin", XDEEPFM, "--out", self.out)
        scoring = ["predict_ctr", "--model", self.out, "--input", self.data]
        self.assert_refused(*scoring, words=["'xdeepfm'", "--plugin"])
        self.assert_refused(*scoring, "--plugin", WORKBENCH, words=["'xdeepfm'", "'workbench'"])
        self.assert_refused("train_ctr", "--out", self.out, "--resume", words=["'xdeepfm'", "--plugin"])
        self.assert_refused("train_ctr", "--config", self.out / "config.toml", words=["'xdeepfm'", "'train_ctr'"])
        self.assert_refused(*scoring, "--plugin", self.data, words=["--plugin"], ranks=2)
        self.assert_refused(*scoring, "--plugin", BUILD / "apps/examples/light_gcn.so", words=["recommend"])

    def test_its_defaults_yield_to_flags(self):
        for name, flags, width in [("own", [], 9), ("given", ["--dim", 3], 4)]:
            train(*self.flags, "--steps", 1, "--plugin", XDEEPFM, *flags, "--out", self.folder / name)
            self.assertEqual(read_variables(self.folder / name / "model")["embedding/table/values"].shape[1], width)

    def test_a_search_blends_it(self):
        flags = [*self.flags, "--plugin", XDEEPFM, "--auto", "--effort", 0.04, "--holdout", 0.2, "--eval", self.data]
        summary = train(*flags, "--out", self.out)
        self.assertGreater(len(summary["search"]["ranking"]), 1)
        self.assertEqual(shardgrad.load(self.out, plugin=XDEEPFM).evaluate(self.data)["auc"], summary["eval"]["auc"])
        kept = (self.out / "search/1/summary.json").stat().st_mtime_ns
        self.assertEqual(train("--resume", "--out", self.out, "--plugin", XDEEPFM, ranks=2)["model_digest"],
                         summary["model_digest"])
        self.assertEqual((self.out / "search/1/summary.json").stat().st_mtime_ns, kept)


class Teachers(PluginTest):
    def test_the_loss_reads_the_scores_that_the_teacher_serves(self):
        teacher = self.folder / "teacher"
        train("--train", self.data, "--epochs", 2, "--dropout", 0.5, "--statistics", "user", "--out", teacher)
        soft = self.scores(teacher).astype(float)
        flags = [*self.flags, "--plugin", XDEEPFM, "--soft-share", 1, "--teacher", teacher, "--ignore", "user",
                 "--eval", self.data, "--epochs", 2]
        run("train_ctr", *flags, "--out", self.out, "--pause-after", 5, status=75)
        summary = train("--out", self.out, "--resume", "--plugin", XDEEPFM, ranks=2)
        self.assertEqual(train(*flags, ranks=3)["model_digest"], summary["model_digest"])
        shutil.rmtree(teacher)
        own = self.scores(self.out, "--plugin", XDEEPFM).astype(float)
        self.assertAlmostEqual(summary["eval"]["loss"], -np.mean(soft * np.log(own) + (1 - soft) * np.log1p(-own)), 5)
        train(*self.flags, "--plugin", XDEEPFM, "--maps", 2, "--steps", 1, "--out", teacher)
        self.assert_refused("train_ctr", "--out", self.out, "--resume", "--plugin", XDEEPFM, words=["another model"])
        self.assertTrue(train(*flags))
        self.assert_refused("train_ctr", *self.flags, "--plugin", XDEEPFM, "--teacher", teacher, words=["no loss"])
        self.assert_refused("train_ctr", *self.flags, "--plugin", XDEEPFM, "--soft-share", 1, words=["--teacher"])


class Workbench(PluginTest):
    def setUp(self):
        super().setUp()
        self.flags = ["--plugin", WORKBENCH, "--train", self.data, "--kind"]

    def test_a_wide_output_is_validated_by_its_own_loss(self):
        draw = random.Random(0)
        rows = [{"kind": f"k{i % 3}", "y": i % 3 + draw.gauss(0, 1)} for i in range(4000)]
        write_rows(self.data, rows)
        flags = [*self.flags, "quantiles", "--task", "regression", "--eval", self.data]
        scores = train(*flags, "--out", self.out, ranks=2)["eval"]
        errors = np.array([[row["y"]] for row in rows]) - self.scores(self.out, "--plugin", WORKBENCH)
        self.assertAlmostEqual(scores["loss"], np.maximum([0.1, 0.9] * errors, [-0.9, -0.1] * errors).sum(1).mean(), 5)
        self.assertAlmostEqual(scores["missed"], 0.2, delta=0.03)
        lines = [json.loads(line) for line in (self.out / "metrics.jsonl").read_text().splitlines()]
        self.assertEqual(scores["loss"], min(line["eval"]["loss"] for line in lines if "eval" in line))
        self.assertEqual(train(*flags)["eval"], scores)
        self.assert_refused("shardgrad", "importance", self.out, "--input", self.data, "--plugin", WORKBENCH,
                            words=["2 values"])

    def test_a_pairwise_loss_ranks(self):
        write_rows(self.data, session_rows(600), ["query", "item", "label"])
        summary = train(*self.flags, "pairs", "--task", "ranking", "--group-by", "query", ranks=2)
        self.assertGreater(summary["eval"]["ndcg"], 0.7)
        self.assertLess(summary["eval"]["loss"], 0.069)
        train(*self.flags, "pairs", "--task", "ranking", "--group-by", "query", "--auto", "--effort", 0.01, "--strict")

    def test_fields_keep_their_order(self):
        rows = [{"a": f"a{i % 2}", "b": f"b{i // 2 % 2}", "c": f"c{i // 4 % 2}|x", "label": i % 2} for i in range(64)]
        write_rows(self.data, rows)
        train(*self.flags, "fields", "--fields", "b,c,a", "--multi", "c=|", "--dim", 2, "--field-dim", "b=3",
              "--steps", 1, "--out", self.out)
        vectors = self.scores(self.out, "--plugin", WORKBENCH)[:, 1:]
        self.assertEqual([np.flatnonzero(vectors[row] != vectors[0]).tolist() for row in (2, 4, 1)],
                         [[0, 1, 2], [3, 4], [5, 6]])

    def test_the_first_op_that_is_not_finite_is_named(self):
        for kind, words in [("bad-value", ["'log'", "'last'"]), ("bad-slope", ["gradient", "'sqrt'", "'last'"])]:
            message = run("train_ctr", *self.flags, kind, "--steps", 3, status=None, ranks=2).stderr
            for word in words:
                self.assertIn(word, message[message.index("error"):])

    def test_whole_models_are_checked(self):
        run("train_ctr", "check-gradients", *self.flags, "plain")
        run("examples/xdeepfm", "check-gradients", "--train", self.data, "--maps", 3)
        message = run("train_ctr", "check-gradients", *self.flags, "wrong-slope", status=1).stderr
        self.assertIn("'head/weights'", message)

    def test_norms_are_logged_and_ops_are_timed(self):
        flags = [*self.flags, "plain", "--optimizer", "sgd", "--lr", 1]
        train(*flags, "--steps", 0, "--out", self.folder / "start")
        ops = train(*flags, "--steps", 1, "--profile", "--out", self.out, ranks=2)["profile"]["ops"]
        self.assertLessEqual({("head", "linear"), ("embedding", "embedding_lookup")},
                             {(op["layer"], op["op"]) for op in ops if op["backward"] > 0})
        before, after = (read_variables(folder / "model") for folder in (self.folder / "start", self.out))
        name, = [name for name in after if name.startswith("head/weights")]
        norms = json.loads((self.out / "metrics.jsonl").read_text())["gradient_norms"]
        self.assertAlmostEqual(norms["head/weights"], np.linalg.norm(after[name] - before[name]), 5)

    def test_imported_weights_score_as_they_did(self):
        write_rows(self.data, [{"item": f"i{i % 5}", "label": i % 2} for i in range(50)])
        train(*self.flags, "plain", "--dim", 3, "--steps", 0, "--out", self.out)
        table, weight = (np.random.default_rng(0).normal(size=shape) for shape in [(5, 3), (1, 3)])
        with h5py.File(self.folder / "state.h5", "w") as file:
            file["embedding.weight"], file["fc.weight"] = table, weight
        np.save(self.folder / "fc.bias.npy", [0.25])
        (self.folder / "ids.txt").write_text("i0\ni1\ni2\ni3\ni4\n")
        words = ["shardgrad", "import", self.out, self.folder / "new", "--from", self.folder / "state.h5",
                 self.folder / "fc.bias.npy"]
        tokens = ["--tokens", f"embedding.weight=item:{self.folder / 'ids.txt'}"]
        self.assert_refused(*words, "--rename", "fc=head", words=["--tokens"])
        self.assert_refused(*words, *tokens, words=["'fc.weight'", "head/weights"], ranks=2)
        self.assert_refused(*words, *tokens, "--rename", "fc.weight=head/weights", words=["[1, 3]", "[3, 1]"])
        run(*words, *tokens, "--rename", "fc=head", ranks=2)
        np.testing.assert_allclose(self.scores(self.folder / "new", "--plugin", WORKBENCH)[:5],
                                   1 / (1 + np.exp(-table @ weight[0] - 0.25)), 1e-5)


if __name__ == "__main__":
    unittest.main()
