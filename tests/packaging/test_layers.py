"""Includes point only down the table of folders, and public headers hide MPI and HDF5."""

import re
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# Folders of one level do not include each other.
LEVELS = {"core": 0, "autograd": 1, "dist": 2, "io": 3, "optim": 3, "apps": 4}
HIDDEN = re.compile(r"(.*/)?(mpi|hdf5|hdf5_hl|H5\w+)\.h")
SOURCES = [path for folder in LEVELS for path in (ROOT / folder).rglob("*") if path.suffix in (".h", ".cpp")]


def includes(path):
    return re.findall(r'^\s*#\s*include\s*([<"])(.+?)[>"]', path.read_text(), re.MULTILINE)


def outside_headers(path, seen):
    """The headers of other projects that a file includes, itself or through ours."""
    for _, name in includes(path):
        if not name.startswith("shardgrad/"):
            yield name
        elif name not in seen:
            seen.add(name)
            yield from outside_headers(ROOT / name.removeprefix("shardgrad/"), seen)


def hidden_headers(path):
    return [name for name in outside_headers(path, set()) if HIDDEN.fullmatch(name)]


class LayersTest(unittest.TestCase):
    def test_includes_point_down(self):
        self.assertGreater(len(SOURCES), 100)
        for path in SOURCES:
            folder = path.relative_to(ROOT).parts[0]
            for bracket, name in includes(path):
                with self.subTest(file=str(path.relative_to(ROOT)), includes=name):
                    self.assertNotIn("..", name)
                    if name.startswith("shardgrad/"):
                        other = name.split("/")[1]
                        self.assertTrue(other == folder or LEVELS[other] < LEVELS[folder])
                    elif bracket == '"':
                        self.assertTrue((path.parent / name).exists(), "ours start with shardgrad/")

    def test_public_headers_hide_mpi_and_hdf5(self):
        self.assertIn("mpi.h", hidden_headers(ROOT / "dist/communicator.cpp"))
        for path in SOURCES:
            if path.suffix == ".h" and "detail" not in path.relative_to(ROOT).parts:
                self.assertEqual(hidden_headers(path), [], path)

    def test_the_lowest_folders_know_nothing_of_mpi(self):
        for path in SOURCES:
            if LEVELS[path.relative_to(ROOT).parts[0]] < LEVELS["dist"]:
                self.assertEqual(hidden_headers(path), [], path)


if __name__ == "__main__":
    unittest.main()
