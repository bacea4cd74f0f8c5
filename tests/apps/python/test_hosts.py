"""The package inside programs that fork, run threads, and use MPI or HDF5 themselves."""

import os
import pickle
import subprocess
import sys
import unittest

import h5py
import numpy as np

import shardgrad
from mixed_table import has
from programs import BUILD, ProgramTest

IDS = np.random.default_rng(0).permutation(20000)
PRELUDE = "import os, sys, threading, time\ndata = {'id': ['a', 'b'] * 200, 'label': [0, 1] * 200}\n"


class Hosts(ProgramTest):
    def setUp(self):
        super().setUp()
        self.run_ = shardgrad.train({"id": IDS, "label": IDS % 2}, categorical="id", model="fm", epochs=2,
                                    out=self.folder / "run")

    def script(self, text, ranks=1, status=0, **variables):
        launcher = ["mpirun", "-n", str(ranks)] if ranks > 1 else []
        done = subprocess.run([*launcher, sys.executable, "-W", "ignore", "-c", PRELUDE + text], cwd=self.folder,
                              env=os.environ | variables, capture_output=True, text=True, timeout=120)
        self.assertEqual(done.returncode, status, done.stderr)
        return done

    def test_forked_workers_score_alike_while_the_parent_is_busy(self):
        self.script("""
import multiprocessing, numpy as np, shardgrad
ids = np.random.default_rng(1).permutation(20000)
expected = shardgrad.load("run").predict({"id": ids})
model = shardgrad.load("run", table_memory="128K")
def score(part):
    return model.predict({"id": part})
def keep_busy():
    while True:
        score(ids)
threading.Thread(target=keep_busy, daemon=True).start()
for _ in range(5):
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert (np.concatenate(pool.map(score, np.array_split(ids, 10), 1)) == expected).all()
assert (score(ids) == expected).all()
""")

    def test_a_daemon_thread_that_trains_saves_as_the_interpreter_ends(self):
        done = self.script("""
import shardgrad
threading.Thread(target=lambda: shardgrad.train(data, steps=10**9, out="daemon"), daemon=True).start()
while not os.path.exists("daemon/metrics.jsonl"):
    time.sleep(0.01)
""")
        self.assertEqual(done.stderr, "")
        self.assertTrue(list((self.folder / "daemon/checkpoints").glob("step-*")))

    def test_an_earlier_exit_hook_may_wait_for_a_thread_that_scores(self):
        self.script("""
import atexit, queue
jobs = queue.Queue()
atexit.register(jobs.join)
import shardgrad
model = shardgrad.train(data, epochs=1).model
def work():
    while True:
        time.sleep(0.01)
        model.predict(jobs.get())
        jobs.task_done()
threading.Thread(target=work, daemon=True).start()
for _ in range(20):
    jobs.put(data)
""", TMPDIR=str(self.folder))
        self.assertEqual(list(self.folder.glob("shardgrad-*")), [])

    def test_loading_leaves_signals_and_limits_alone(self):
        for loading in ["import shardgrad; shardgrad.load('run')",
                        f"assert ctypes.CDLL('{BUILD}/apps/capi/libshardgrad.so').shardgrad_load(b'run', None)"]:
            self.script(f"""
import ctypes, resource, signal
heard = []
signal.signal(signal.SIGHUP, lambda *_: heard.append(1))
resource.setrlimit(resource.RLIMIT_NOFILE, (500, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
{loading}
signal.raise_signal(signal.SIGHUP)
assert heard and resource.getrlimit(resource.RLIMIT_NOFILE)[0] == 500
""")

    def test_a_model_loads_while_h5py_has_it_open(self):
        with h5py.File(self.folder / "run/model/manifest.h5"):
            self.assertEqual(shardgrad.load(self.folder / "run").unknown_share({"id": [1, 2, 3, -7]}), 0.25)

    def test_one_rank_may_import_and_score_alone(self):
        self.script("""
if os.environ["OMPI_COMM_WORLD_RANK"] == "1":
    import shardgrad
    shardgrad.load("run").predict({"id": [1]})
""", ranks=2)

    def test_a_worker_forked_under_mpirun_trains_alone(self):
        self.script("""
import multiprocessing, shardgrad
def work(seed):
    return shardgrad.train(data, epochs=1, seed=seed), shardgrad.ranks()
rank = shardgrad.rank()
with multiprocessing.get_context("fork").Pool(1) as pool:
    (run, ranks), = pool.map(work, [rank])
assert ranks == 1 and len(run.model.predict(data)) == 400 and len(run.learning_curve())
""", ranks=2)

    @unittest.skipUnless(has("mpi4py"), "needs mpi4py")
    def test_beside_mpi4py(self):
        start = "from mpi4py import MPI\nworld = MPI.COMM_WORLD\n"
        self.script(start + "if world.rank == 0:\n  import shardgrad\n  assert shardgrad.ranks() == 2\nworld.Barrier()",
                    ranks=2)
        self.script(start + "import shardgrad\nassert shardgrad.ranks() == 1", ranks=2, SHARDGRAD_ALONE="1")
        for ending in ["", "MPI.Finalize()"]:
            self.script(start + "import shardgrad\nrun = shardgrad.train(data, epochs=1)\n"
                        f"assert len(set(world.allgather(run.summary['model_digest']))) == 1\n{ending}\n"
                        "run.model.predict(data)", ranks=2)
            self.assertEqual(list(self.folder.glob(".shardgrad-*")), [])
        done = self.script(start + "import shardgrad\nfor _ in range(1 + world.rank): shardgrad.train(data, steps=1)",
                           ranks=2, status=1)
        self.assertIn("rank 0 has ended", done.stderr)

    def test_a_recommender_can_be_pickled(self):
        log = {"user": IDS % 50, "item": IDS % 37}
        model = shardgrad.train_retrieval(log, epochs=1, dim=8).model
        self.assertTrue(pickle.loads(pickle.dumps(model)).similar().equals(model.similar()))

    def test_an_error_offers_no_resume_of_a_folder_that_is_gone(self):
        with self.assertRaises(shardgrad.InputError) as caught:
            shardgrad.train({"x": [0.5, 1.5] * 500 + [np.inf], "label": [0, 1] * 500 + [0]}, epochs=1,
                            no_shuffle=np.True_, average_weights=np.False_)
        self.assertRegex(str(caught.exception), "^the table, row 1001")
        self.assertNotIn("resume", str(caught.exception))


if __name__ == "__main__":
    unittest.main()
