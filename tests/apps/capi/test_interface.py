"""libshardgrad.so as another language sees it."""

import concurrent.futures
import csv
import ctypes
import os
import subprocess
import unittest

import numpy as np

from programs import BUILD, ROOT, ProgramTest, make_clicks, run, train
from taste_log import fit, make_log, recommend, write_rows
from titled_items import write_all

LIBRARY = BUILD / "apps/capi/libshardgrad.so"
C = ctypes.CDLL(str(LIBRARY))
C.shardgrad_load.restype = ctypes.c_void_p
C.shardgrad_output_name.restype = C.shardgrad_list_item.restype = ctypes.c_char_p
C.shardgrad_list_score.restype = ctypes.c_float


class Query(ctypes.Structure):
    TEXTS, COUNT = ctypes.POINTER(ctypes.c_char_p), ctypes.c_size_t
    _fields_ = [("user", ctypes.c_char_p), ("top", COUNT), ("history", TEXTS), ("history_count", COUNT),
                ("exclude", TEXTS), ("exclude_count", COUNT), ("items", TEXTS), ("item_count", COUNT),
                ("columns", TEXTS), ("cells", TEXTS), ("column_count", COUNT)]


def texts(values):
    return (ctypes.c_char_p * len(values))(*[value.encode() or None for value in values])


def call(function, *arguments):
    """Its result and its message."""
    error = ctypes.c_char_p()
    result = function(*[ctypes.c_size_t(each) if isinstance(each, int) else each for each in arguments],
                      ctypes.byref(error))
    message = error.value
    C.shardgrad_free_error(error)
    return result, message and message.decode()


class Interface(ProgramTest):
    def load(self, data, *flags):
        train("--train", data, *flags, "--epochs", 1, "--out", self.folder / "run")
        scored = run("predict_ctr", "--model", self.folder / "run", "--input", data)
        self.expected = np.array(scored.stdout.split(), "f4")
        model = ctypes.c_void_p(call(C.shardgrad_load, bytes(self.folder / "run"))[0])
        self.addCleanup(C.shardgrad_free_model, model)
        return model

    def test_it_counts_unknown_ids(self):
        data = make_clicks(self.folder / "clicks.csv", 1000)
        model, share = self.load(data), ctypes.c_double()
        names, row, *_ = csv.reader(data.read_text().splitlines())
        for changed, expected in [((), 0), (("user", "item", "site"), 0.5)]:
            cells = ["new" if name in changed else cell for name, cell in zip(names, row)]
            self.assertEqual(call(C.shardgrad_score_checked, model, texts(names), len(names), texts(cells), 1,
                                  np.zeros(1, "f4").ctypes, ctypes.byref(share)), (0, None))
            self.assertEqual(share.value, expected)

    def test_threads_get_the_scores_of_predict_ctr(self):
        data = make_clicks(self.folder / "clicks.csv", 1000)
        model = self.load(data)
        names, *rows = csv.reader(data.read_text().splitlines())
        self.assertEqual([C.shardgrad_output_name(model, ctypes.c_size_t(i)) for i in range(2)], [b"score", None])

        def score(first):
            scores = np.zeros(100, "f4")
            self.assertEqual(call(C.shardgrad_score, model, texts(names), len(names),
                                  texts(sum(rows[first:first + 100], [])), 100, scores.ctypes), (0, None))
            return scores
        with concurrent.futures.ThreadPoolExecutor(4) as pool:
            np.testing.assert_array_equal(np.concatenate(list(pool.map(score, range(0, 1000, 100)))), self.expected)

        scores = np.zeros(1, "f4")
        for arguments, words in [((model, texts(names[:2]), 2, texts(rows[0]), 1, scores.ctypes), "has no column"),
                                 ((None, None, 0, None, 0, None), "`model` is null"),
                                 ((model, texts(names), len(names), None, 1, scores.ctypes), "`cells` is null")]:
            status, message = call(C.shardgrad_score, *arguments)
            self.assertEqual(status, 2)
            self.assertIn(words, message)
        self.assertEqual(call(C.shardgrad_score, model, texts(names), len(names), None, 0, None), (0, None))
        model, message = call(C.shardgrad_load, bytes(self.folder / "absent"))
        self.assertIsNone(model)
        self.assertIn("absent", message)

        # A launcher's variables must not make it start MPI.
        program = self.folder / "score"
        subprocess.run(["cc", "-std=c99", "-Wall", "-Wextra", "-Werror", ROOT / "apps/examples/score.c", "-I",
                        BUILD / "include", LIBRARY, f"-Wl,-rpath,{LIBRARY.parent}", "-o", program], check=True)
        printed = subprocess.check_output([program, self.folder / "run", *sum(zip(names, rows[0]), ())], text=True,
                                          env=os.environ | {"OMPI_COMM_WORLD_SIZE": "2", "PMIX_RANK": "1"})
        self.assertEqual(np.float32(printed.split()[1]), self.expected[0])

    def test_ids_alone_reach_side_tables_and_statistics(self):
        data, _, items = write_all(self.folder)
        model = self.load(data, "--join", f"item={items}", "--statistics", "item,title:site")
        scores = np.zeros(50, "f4")
        names, *rows = (row[1:] for row in csv.reader(data.read_text().splitlines()))
        for count in (1, 50):
            self.assertEqual(call(C.shardgrad_score, model, texts(names), 2, texts(sum(rows[:count], [])), count,
                                  scores.ctypes), (0, None))
            np.testing.assert_array_equal(scores[:count], self.expected[:count])

    def test_sparse_lines(self):
        lines = [f"{row % 2} {row % 7}:1 {10 + row % 4}:0.5" for row in range(200)]
        (self.folder / "data.svm").write_text("\n".join(lines))
        scores = np.zeros(200, "f4")
        self.assertEqual(call(C.shardgrad_score_lines, self.load(self.folder / "data.svm"), texts(lines), 200,
                              scores.ctypes), (0, None))
        np.testing.assert_array_equal(scores, self.expected)

    def test_its_lists_are_those_of_recommend(self):
        log = write_rows(self.folder / "log.csv", make_log(range(300))[0])
        fit("--train", log, "--user-features", "club", "--epochs", 2, "--out", self.folder / "run")
        model = ctypes.c_void_p(call(C.shardgrad_load, bytes(self.folder / "run"))[0])
        self.addCleanup(C.shardgrad_free_model, model)
        allowed = [f"i{genre}-{number}" for genre in (1, 2) for number in range(20)]
        query, found = Query(b"u1", 5, texts(["i2-3"]), 1, texts(["i2-4"]), 1, texts(allowed), 40, texts(["club"]),
                             texts(["club2"]), 1), ctypes.c_void_p()
        self.assertEqual(call(C.shardgrad_recommend, model, ctypes.byref(query), ctypes.byref(found)), (0, None))
        self.addCleanup(C.shardgrad_free_list, found)
        expected = recommend(
            "--model", self.folder / "run", "--top", 5,
            "--input", write_rows(self.folder / "in.csv", [{"user": "u1", "item": "i2-3", "club": "club2"}]),
            "--exclude", write_rows(self.folder / "not.csv", [{"item": "i2-4"}]),
            "--items", write_rows(self.folder / "only.csv", [{"item": item} for item in allowed]))
        self.assertEqual([(C.shardgrad_list_item(found, place).decode(), C.shardgrad_list_score(found, place))
                          for place in map(ctypes.c_size_t, range(C.shardgrad_list_size(found)))],
                         [(row["item"], np.float32(row["score"])) for row in expected])
        self.assertIsNone(C.shardgrad_list_item(found, ctypes.c_size_t(5)))
        self.assertIn("shardgrad_recommend", call(C.shardgrad_score, model, None, 0, None, 0, None)[1])

    def test_it_loads_no_mpi(self):
        loaded = subprocess.check_output(["ldd", "-r", LIBRARY], text=True, stderr=subprocess.STDOUT)
        self.assertIn("libhdf5", loaded)
        self.assertNotRegex(loaded, "libmpi|libopen-pal|libuc[sp]|undefined")

    def test_it_exports_only_its_own_functions_and_our_namespace(self):
        names = subprocess.check_output(["nm", "-D", "--defined-only", "--format=just-symbols", LIBRARY], text=True)
        self.assertEqual([name for name in names.split()
                          if not name.startswith("shardgrad_") and "9shardgrad" not in name], [])
        self.assertIn("shardgrad_load", names)


if __name__ == "__main__":
    unittest.main()
