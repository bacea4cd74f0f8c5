"""Scores over HTTP, held against predict_ctr, and what a bad request is told."""

import json
import os
import random
import sys
import unittest

import numpy as np

import mixed_table
import titled_items
from programs import BUILD, ROOT, make_clicks, run, train
from servers import ServerTest, rows_of, scores_of

sys.path.append(str(ROOT / "tests/apps/ctr/models"))
import cases  # noqa: E402


def without(rows, names):
    return [{name: value for name, value in row.items() if name not in names} for row in rows]


class SameBits(ServerTest):
    def test_every_built_in_model_a_blend_and_a_plugin(self):
        plugin, clicks = BUILD / "apps/examples/xdeepfm.so", make_clicks(self.folder / "clicks.csv", 600)
        runs = {"blend": (clicks, ["--auto", "--effort", 0.02]), "plugin": (clicks, ["--plugin", plugin, "--steps", 5]),
                "sharded": (clicks, ["--tables", "sharded", "--rows", 997, "--steps", 5]),
                "default": (clicks, ["--statistics", "item,user:site", "--row-precision", "bf16",
                                     "--table-memory", "20K", "--steps", 5]),
                "classes": (clicks, ["--label", "device", "--task", "multiclass", "--steps", 5])}
        for model in cases.MODELS:
            (self.folder / model).mkdir()
            runs[model] = (cases.flags(model, self.folder / model)[1],
                           ["--model", model, *cases.own_flags(model), "--steps", 5])
        digests = {name: train("--train", data, *flags, "--out", self.folder / "runs" / name,
                               ranks=2 if name in ("sharded", "default") else 1)["model_digest"]
                   for name, (data, flags) in runs.items()}
        run("shardgrad", "export", self.folder / "runs/default", self.folder / "runs/int8", "--quantize", "int8")
        runs["int8"] = runs["default"]
        # A launcher's variables must not make it start MPI.
        server = self.serve(*(f"{name}={self.folder}/runs/{name}" for name in runs), "--plugin", plugin,
                            env=os.environ | {"OMPI_COMM_WORLD_SIZE": "2", "PMIX_RANK": "1"})
        for name, (data, _) in runs.items():
            with self.subTest(name):
                expected, rows = scores_of(self.folder / "runs" / name, data, "--plugin", plugin), rows_of(data)
                self.assertGreater(len(np.unique(expected)), 20)
                np.testing.assert_array_equal(server.scores(name, rows), expected)
                np.testing.assert_array_equal(server.scores(name, rows[3:4]), expected[3:4])
                columns = {key: [row[key] for row in rows] for key in rows[0]}
                by_output = server.get(f"{name}:predict", {"inputs": columns})["outputs"]
                np.testing.assert_array_equal(np.array(list(by_output.values()), "f4").T
                                              if isinstance(by_output, dict) else np.array(by_output, "f4"), expected)
                one = server.get(f"{name}:explain", {"instances": rows[3:4]})["explanations"][0]
                self.assertIn(np.float32(one["score"]), np.ravel(expected[3]))
                self.assertAlmostEqual(sum(one["shares"].values()), one["logit"] - one["mean_logit"], 6)
                if name in digests:
                    self.assertEqual(server.get(f"{name}/metadata")["metadata"]["digest"], digests[name])

    def test_typed_values_mean_what_they_do_in_a_file_and_also_as_context(self):
        table = mixed_table.make_table(700)
        data = mixed_table.write_csv(table, self.folder / "mixed.csv")
        train("--train", data, "--multi", "tags=,", "--vector", "vector", "--epochs", 1, "--out", self.folder / "run")
        server = self.serve(f"m={self.folder}/run")
        rows = json.loads(json.dumps([dict(zip(table, values)) for values in zip(*table.values())], default=str))
        expected = scores_of(self.folder / "run", data)
        np.testing.assert_array_equal(server.scores("m", rows), expected)
        gaps = [row | {"price": float("nan")} if row["price"] is None else row for row in rows]
        np.testing.assert_array_equal(server.scores("m", [dict(random.Random(i).sample(list(row.items()), len(row)))
                                                          for i, row in enumerate(gaps)]), expected)
        source = next(row for row in rows if row["tags"] and None not in row.values())
        for shared in (["user", "tags", "price", "seen"], ["vector", "day", "item", "member"], list(table)):
            context = {name: source[name] for name in shared}
            np.testing.assert_array_equal(server.scores("m", without(rows, shared), context=context),
                                          server.scores("m", [row | context for row in rows]))
        for tags in (["a"] * 3000, "a," * 3000):
            self.assert_error("m:predict", {"instances": without(rows[:200], ["tags"]), "context": {"tags": tags}},
                              "instances[174]", "limit of 524288")
        inputs = server.get("m/metadata")["metadata"]["signature_def"]["signature_def"]["serving_default"]["inputs"]
        self.assertEqual(set(inputs), set(table) - {"clicked"})
        self.assertEqual([dim["size"] for dim in inputs["vector"]["tensor_shape"]["dim"]], ["-1", "3"])

    def test_side_tables_and_sparse_lines(self):
        data, _, items = titled_items.write_all(self.folder, 600)
        digest = train("--train", data, "--join", f"item={items}", "--epochs", 1, "--out", self.folder / "joined")
        lines = [f"{row % 7}:1 {10 + row % 4}:0.5" for row in range(200)]
        (self.folder / "data.svm").write_text("".join(f"{row % 2} {line}\n" for row, line in enumerate(lines)))
        train("--train", self.folder / "data.svm", "--epochs", 1, "--out", self.folder / "sparse")
        server = self.serve(f"joined={self.folder}/joined", f"sparse={self.folder}/sparse")
        rows = rows_of(data)
        np.testing.assert_array_equal(server.scores("joined", rows), scores_of(self.folder / "joined", data))
        np.testing.assert_array_equal(server.scores("joined", without(rows, ["item"]), context={"item": 7}),
                                      server.scores("joined", [row | {"item": 7} for row in rows]))
        self.assertNotEqual(server.scores("joined", [rows[0] | {"weight": 900}]), server.scores("joined", rows[:1]))
        self.assertEqual(server.get("joined/metadata")["metadata"]["digest"], digest["model_digest"])
        np.testing.assert_array_equal(server.scores("sparse", lines),
                                      scores_of(self.folder / "sparse", self.folder / "data.svm"))
        self.assertTrue(server.get("sparse:explain", {"instances": lines[:1]})["explanations"][0]["shares"])
        self.assert_error("sparse:predict", {"instances": ["1:1", "2:x"]}, "instances[1]")


class Requests(ServerTest):
    def setUp(self):
        super().setUp()
        data = make_clicks(self.folder / "clicks.csv", 1000)
        self.digest = train("--train", data, "--epochs", 1, "--out", self.folder / "run")["model_digest"]
        self.row = rows_of(data)[0]
        self.serve(f"shop={self.folder}/run", "--max-rows", 50, "--max-body", "100K")

    def test_a_bad_one_is_told_the_instance_and_column(self):
        row, whole = self.row, json.dumps({"instances": [self.row]})
        lacking = without([row], ["item"])[0]
        for body, words in [
                ({"instances": [row, row | {"price": "cheap"}]}, ["instances[1]", "'price'", "'cheap'"]),
                ({"instances": [row, row, lacking | {"itme": 1}]}, ["instances[2]", "no column 'item'", "'itme'"]),
                ({"instances": [lacking, row]}, ["instances[0]", "no column 'item'"]),
                ({"instances": [row | {"item": [1, 2]}]}, ["instances[0]", "'item'"]),
                ({"instances": [row, row | {"site": [[1]]}]}, ["instances[1]", "'site'", "nested"]),
                ({"instances": [row | {"ITEM": 1}]}, ["instances[0]", "'item' twice"]),
                ({"instances": [row], "context": {"user": 1}}, ["'user' is in the context too"]),
                ({"instances": [row, 7]}, ["instances[1] must be an object"]),
                ({"instances": [row] * 51}, ["limit of 50"]),
                ({"instances": [lacking] * 50, "context": {"item": "x" * 3000}}, ["once for each row"]),
                ({"inputs": {name: [value] * (1 if name == "site" else 2) for name, value in row.items()}},
                 ["instances[1]", "'site'"]),
                ({"instances": [row], "inputs": {}}, ["either"]), ({}, ["either"]),
                ({"instance": []}, ["Did you mean 'instances'"]),
                ({"instances": [row], "signature_name": "other"}, ["serving_default"]),
                (whole[:-1], ["not valid JSON"]), (whole + "{}", []), ("", ["JSON"]), ("[]", ["object"]),
                (whole.replace(f'"{row["site"]}"', "1-2"), ["'site'", "not valid JSON"]), (b'{"\xff":1}', ["UTF-8"]),
                ('{"instances":' + "[" * 40_000 + "]" * 40_000 + "}", ["instances[0]"])]:
            with self.subTest(str(body)[:200]):
                self.assert_error("shop:predict", body, *words)
        self.assert_error("shop:recommend", {"user": 1}, ":predict")
        self.assert_error("shop:explain", {"instances": [row] * 17}, "limit of 16")
        self.assert_error("shop:predict", None, "POST", status=405)
        for path in ("other:predict", "shop/versions/2:predict", "shop:classify", "../run:predict", "/"):
            self.assert_error(path, whole, status=404)
        self.assertEqual(self.server.get("shop:predict", {"instances": []}), {"predictions": []})
        for body in (whole, b"\xef\xbb\xbf" + whole.encode(), json.dumps(json.loads(whole), indent="\t") + "\r\n"):
            self.assertEqual(self.server.get("shop/versions/1%3Apredict?x=1", body),
                             self.server.get("shop:predict", {"signature_name": "serving_default", "instances": [row]}))
        self.assertEqual(len(self.server.log.splitlines()), 2)

    def test_status_and_metrics(self):
        self.assertEqual(self.server.get("shop"), {"model_version_status": [
            {"version": "1", "state": "AVAILABLE", "status": {"error_code": "OK", "error_message": ""}}]})
        self.assertEqual(self.server.get("/healthz"), {"status": "ok"})
        self.server.scores("shop", [self.row, self.row | {"user": "new", "item": "new", "site": "new"}])
        self.server.ask("shop:predict", "{")
        self.server.ask('a"b:predict', "{")
        metrics, labels = self.server.metrics(), 'model="shop",method="predict"'
        for name, value in {f'requests_total{{{labels},code="200"}}': 1, f'requests_total{{{labels},code="400"}}': 1,
                            'requests_total{model="",method="unknown",code="404"}': 1,
                            f'request_duration_seconds_bucket{{{labels},le="+Inf"}}': 2,
                            f"request_duration_seconds_count{{{labels}}}": 2, 'unknown_id_share{model="shop"}': 0.25,
                            f'model_info{{model="shop",version="1",digest="{self.digest}"}}': 1}.items():
            self.assertEqual(metrics[name], value, name)

    def test_a_bad_start_names_its_cause(self):
        run_folder = self.folder / "run"
        for flags, words in [([run_folder], ["NAME=PATH"]), ([f"a/b={run_folder}"], ["letters"]),
                             ([f"a={run_folder}"] * 2, ["two models"]), ([f"a={self.folder}/absent"], ["absent"]),
                             ([f"a={run_folder}", "--port", self.server.port], [self.server.port, "in use"])]:
            self.assert_refused("shardgrad", "serve", *flags, words=words)


if __name__ == "__main__":
    unittest.main()
