"""Projects outside the checkout use the installed package and FetchContent; the .deb and the wheel are whole."""

import os
import shutil
import subprocess
import sys
import unittest

from programs import BUILD, ROOT, ProgramTest, make_clicks, train


def call(*words, **options):
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, **options)
    if done.returncode != 0:
        raise AssertionError(f"{words} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


class Packages(ProgramTest):
    def assert_trains(self, program, *more):
        flags = ["--train", make_clicks(self.folder / "clicks.csv", 10000), "--holdout", 0.2, "--epochs", 1, *more]
        alone, spread = (train(*flags, program=program, ranks=ranks) for ranks in (1, 2))
        self.assertGreater(alone["eval"]["auc"], 0.6)
        self.assertEqual(alone["model_digest"], spread["model_digest"])

    def assert_is_whole(self, prefix, python, **variables):
        """The example trains and scores in Python, and a sweep finds the trainer beside it."""
        options = {"cwd": self.folder, "env": os.environ | {"PYTHONPATH": ""} | variables}
        self.assertIn(str(prefix), call(python, "-c", "import shardgrad; print(shardgrad.__file__)", **options))
        self.assertIn("AUC 0.", call(python, prefix / "share/shardgrad/examples/first_steps.py", **options))
        make_clicks(self.folder / "few.csv", 2000)
        (self.folder / "one.toml").write_text('[flags]\ntrain = "few.csv"\nsteps = 2\n')
        call(prefix / "bin/shardgrad-sweep", "one.toml", **options)
        self.assertIn("train_loss", call(prefix / "bin/shardgrad-report", "runs/one", **options))

    def build_project(self, *options, more_source=""):
        project = shutil.copytree(ROOT / "tests/packaging/project", self.folder / "project")
        (project / "model.cpp").write_text(more_source + (ROOT / "apps/examples/custom_op.cpp").read_text())
        call("cmake", "-S", project, "-B", project / "build", "-G", "Ninja", *options)
        call("cmake", "--build", project / "build", "--parallel", os.cpu_count())
        return project / "build/my_model"

    def test_installed_package(self):
        prefix = self.folder / "prefix"
        call("cmake", "--install", BUILD, "--prefix", prefix)
        includes = "".join(f'#include "{header.relative_to(prefix / "include")}"\n'
                           for header in sorted(prefix.rglob("*.h")))
        self.assert_trains(self.build_project(f"-DCMAKE_PREFIX_PATH={prefix}", "-DCMAKE_BUILD_TYPE=Release",
                                              more_source=includes))
        self.assert_trains(prefix / "bin/train_ctr", "--plugin", self.folder / "project/build/my_plugin.so")

    def test_fetch_content_needs_no_test_package(self):
        repository = self.folder / "shardgrad"
        repository.mkdir()
        shutil.copy(ROOT / "CMakeLists.txt", repository)
        for folder in ("core", "autograd", "dist", "optim", "io", "apps", "tests", "scripts"):
            shutil.copytree(ROOT / folder, repository / folder)
        call("git", "init", "--initial-branch=main", cwd=repository)
        call("git", "add", ".", cwd=repository)
        call("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "commit", "-m", "Copy",
             cwd=repository)
        hidden = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("GTest", "rapidcheck", "benchmark")]
        # A build type without flags compiles fastest.
        self.assert_trains(self.build_project(f"-DSHARDGRAD_URL=file://{repository}", *hidden,
                                              "-DCMAKE_BUILD_TYPE=None"))
        self.assert_trains("train_ctr", "--plugin", self.folder / "project/build/my_plugin.so")

    def test_pip_installs_the_build(self):
        prefix = self.folder / "environment"
        call(sys.executable, "-m", "venv", "--system-site-packages", prefix)
        call(prefix / "bin/pip", "install", "--no-index", "--no-deps", BUILD / "python",
             env=os.environ | {"PYTHONPATH": ""})
        self.assert_is_whole(prefix, prefix / "bin/python")

    @unittest.skipUnless(sys.executable.startswith("/usr/bin/"), "this is not the Debian route")
    def test_debian_package(self):
        call("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", self.folder)
        package, = self.folder.glob("shardgrad_*.deb")
        depends = call("dpkg-deb", "--field", package, "Depends")
        for name in ("openmpi-bin", "libopenmpi3", "libhdf5-103", "libtbb12", "libeigen3-dev"):
            self.assertIn(name, depends)
        call("dpkg-deb", "--extract", package, self.folder / "root")
        prefix = self.folder / "root/usr"
        self.assert_trains(prefix / "bin/train_ctr")
        self.assert_is_whole(prefix, sys.executable, PYTHONPATH=str(prefix / "lib/python3/dist-packages"))


if __name__ == "__main__":
    unittest.main()
