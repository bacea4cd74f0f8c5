"""Includes point only down the order of folders, and public headers hide all that is internal."""

import itertools
import re
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# Folders of one level do not include each other.
LEVELS = {"core": 0, "autograd": 1, "dist": 2, "io": 3, "optim": 3, "apps": 4}
# A subfolder includes only those before it.
SUBFOLDERS = {
    "core": ["base", "kernels", "rows"],
    "autograd": ["ops"],
    "dist": ["comm", "table", "exchange"],
    "optim": ["step"],
    "io": ["files", "sources", "schema", "encode", "checkpoint", "joins", "vectors", "output", "events"],
    "io/sources": ["text", "packed"],
    "io/schema": ["kinds"],
    "apps": ["cli", "runs", "ctr", "retrieval", "serve", "programs", "python", "capi", "examples"],
    "apps/ctr": ["models", "config", "checks", "network", "statistics", "train", "analysis", "search", "programs"],
    "apps/retrieval": ["config", "data", "model", "rank", "train", "programs"],
    "apps/programs": ["tool"],
}
PUBLIC_FOLDERS = {"core", "autograd", "dist", "optim", "io", "apps", "apps/ctr", "apps/ctr/models", "apps/retrieval"}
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


def our_includes(path):
    return [Path(name).relative_to("shardgrad") for _, name in includes(path) if name.startswith("shardgrad/")]


def is_public(header):
    return header.suffix == ".h" and str(header.parent) in PUBLIC_FOLDERS


def subfolder_of(path, parent):
    return path.relative_to(parent).parts[0] if Path(parent) in path.parent.parents else None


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

    def test_every_subfolder_has_its_place(self):
        listed = {Path(parent, name) for parent, names in SUBFOLDERS.items() for name in names}
        self.assertEqual({path.parent.relative_to(ROOT) for path in SOURCES} - set(map(Path, LEVELS)), listed)

    def test_retrieval_takes_nothing_from_the_other_trainer(self):
        for path in (ROOT / "apps/retrieval").glob("*/*"):
            of_ctr = [header for header in our_includes(path) if subfolder_of(header, "apps") == "ctr"]
            self.assertEqual(of_ctr, [], path)

    def test_subfolders_include_only_earlier_ones(self):
        for path, (parent, order) in itertools.product(SOURCES, SUBFOLDERS.items()):
            for header in our_includes(path):
                mine, theirs = subfolder_of(path.relative_to(ROOT), parent), subfolder_of(header, parent)
                if mine and theirs:
                    self.assertLessEqual(order.index(theirs), order.index(mine), f"{path} includes {header}")

    def test_public_headers_and_examples_include_only_public_headers(self):
        for path in SOURCES:
            if is_public(path.relative_to(ROOT)) or path.parent.name == "examples":
                self.assertEqual([header for header in our_includes(path) if not is_public(header)], [], path)

    def test_nothing_below_apps_spells_a_flag(self):
        flag = re.compile(r'"[^"\n]*(?<![\w-])--(?!mpi=|conda)[a-z][^"\n]*"')
        self.assertRegex((ROOT / "apps/ctr/programs/predict_main.cpp").read_text(), flag)
        for path in SOURCES:
            if path.relative_to(ROOT).parts[0] != "apps":
                self.assertEqual(flag.findall(path.read_text()), [], path)

    def test_apps_use_only_the_stores_public_face(self):
        reaching = re.compile(r"\.state\(\)")
        self.assertRegex((ROOT / "optim/weight_average.cpp").read_text(), reaching)
        for path in SOURCES:
            if path.relative_to(ROOT).parts[0] == "apps":
                self.assertNotRegex(path.read_text(), reaching, path)

    def test_only_dist_knows_the_kinds_of_table(self):
        for path in SOURCES:
            if path.relative_to(ROOT).parts[0] != "dist":
                self.assertNotRegex(path.read_text(), r"\b(Fixed|Dynamic)Table\b", path)

    def test_public_headers_hide_mpi_and_hdf5(self):
        self.assertIn("mpi.h", hidden_headers(ROOT / "dist/communicator.cpp"))
        for path in SOURCES:
            if is_public(path.relative_to(ROOT)):
                self.assertEqual(hidden_headers(path), [], path)

    def test_the_lowest_folders_know_nothing_of_mpi(self):
        for path in SOURCES:
            if LEVELS[path.relative_to(ROOT).parts[0]] < LEVELS["dist"]:
                self.assertEqual(hidden_headers(path), [], path)


if __name__ == "__main__":
    unittest.main()
