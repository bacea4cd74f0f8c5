"""What the tests of whole programs share: running them on ranks, and reading what they wrote."""

import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

import h5py

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("SHARDGRAD_BUILD", ROOT / "build"))


def command(program, *flags, ranks=1, keeps_nothing=True):
    """`program` is a name under build/apps, or an absolute path. One rank runs without mpirun.

    A trainer that is given no folder makes none, unless the test is about that.
    """
    is_trainer = Path(program).name.startswith("train_") or ("--train" in flags and "scripts" not in str(program))
    if is_trainer and not {"--out", "--config", "--resume"} & set(map(str, flags)) and keeps_nothing:
        flags = (*flags, "--no-save")
    launcher = ["mpirun", "-n", ranks] if ranks > 1 else []
    return [str(word) for word in [*launcher, BUILD / "apps" / program, *flags]]


def run(program, *flags, ranks=1, status=0, keeps_nothing=True, **options):
    words = command(program, *flags, ranks=ranks, keeps_nothing=keeps_nothing)
    done = subprocess.run(words, capture_output=True, text=True, errors="replace", timeout=240,
                          stdin=subprocess.DEVNULL, **options)
    if status is not None and done.returncode != status:
        raise AssertionError(f"{' '.join(words)} ended with {done.returncode}:\n{done.stdout}{done.stderr}")
    return done


def train(*flags, program="train_ctr", **options):
    """Returns the run's summary."""
    return json.loads(run(program, *flags, "--json", **options).stdout)


def make_clicks(path, rows, *flags):
    run("shardgrad", "make-clicks", path, "--rows", rows, *flags)
    return path


def read_variables(folder):
    """Every data set of a checkpoint or model, as h5py sees it; a dynamic table's rows in key order."""
    arrays = {}
    with h5py.File(Path(folder) / "manifest.h5") as manifest:
        def take(name, item):
            if isinstance(item, h5py.Dataset):
                arrays[name] = item[()]
        manifest["variables"].visititems(take)
    for keys in [name for name in arrays if name.endswith("/keys")]:
        order = arrays[keys].argsort()
        for name in arrays:
            if name.startswith(keys.removesuffix("keys")) and arrays[name].shape[:1] == order.shape:
                arrays[name] = arrays[name][order]
    return arrays


class ProgramTest(unittest.TestCase):
    """Gives each test an empty folder, `self.folder`."""

    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="shardgrad-test-")))

    def assert_refused(self, program, *flags, words, **options):
        """The program must end with status 2 and one message that holds all the words."""
        stderr = run(program, *flags, status=2, **options).stderr
        self.assertEqual(sum(line.startswith("error") for line in stderr.splitlines()), 1, stderr)
        for word in words:
            self.assertIn(str(word), stderr[stderr.index("error"):])

    def assert_same_bits(self, first, second):
        first, second = read_variables(first), read_variables(second)
        self.assertTrue(first)
        self.assertEqual(sorted(first), sorted(second))
        for name in first:
            self.assertTrue(first[name].tobytes() == second[name].tobytes(), f"{name} differs")
