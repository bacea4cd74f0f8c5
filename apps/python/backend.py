"""Makes the wheel for pip: all that `cmake --install` installs, the programs included.

In build/python it takes the build around it, and in apps/python it makes one. It needs no package of its own, so
that it works offline and on Debian 12, which has no scikit-build-core.
"""

import base64
import hashlib
import io
import os
import re
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import tomllib
import zipfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
PYTHON = f"cp{sys.version_info.major}{sys.version_info.minor}"
TAG = f"{PYTHON}-{PYTHON}-{sysconfig.get_platform().replace('-', '_')}"
SOURCES = ("CMakeLists.txt", "README.md", "core", "autograd", "optim", "dist", "io", "apps", "scripts", "docs")
# pip writes these for its own interpreter.
COMMANDS = {"shardgrad-sweep": "sweep", "shardgrad-report": "report"}


def cmake(*arguments: object) -> None:
    subprocess.run(["cmake", *map(str, arguments)], check=True)


def install(scratch: Path) -> Path:
    build = HERE.parent
    if not (build / "CMakeCache.txt").exists():
        build = scratch / "build"
        cmake("-S", HERE.parents[1], "-B", build, f"-DPython3_EXECUTABLE={sys.executable}")
        cmake("--build", build, "--parallel", len(os.sched_getaffinity(0)))
    prefix = scratch / "prefix"
    cmake("--install", build, "--prefix", prefix, "--strip")
    if not any(prefix.rglob("_core" + sysconfig.get_config_var("EXT_SUFFIX"))):
        sys.exit(f"error: the build has no module for {sys.executable}. Install that Python's headers and pybind11, "
                 "and then apps/python of the checkout")
    return prefix


def place_in_wheel(file: Path, name: str) -> str:
    if file.parts[0] == "bin":
        return f"{name}.data/scripts/{file.name}"
    return "/".join(file.parts[3:]) if "site-packages" in file.parts else f"{name}.data/data/{file}"


def metadata(version: str) -> dict[str, str]:
    project = tomllib.loads((HERE / "pyproject.toml").read_text())["project"]
    return {
        "METADATA": f"Metadata-Version: 2.1\nName: {project['name']}\nVersion: {version}\n"
                    f"Summary: {project['description']}\nRequires-Python: {project['requires-python']}\n"
                    + "".join(f"Requires-Dist: {each}\n" for each in project["dependencies"]),
        "WHEEL": f"Wheel-Version: 1.0\nGenerator: shardgrad\nRoot-Is-Purelib: false\nTag: {TAG}\n",
        "entry_points.txt": "[console_scripts]\n" + "".join(f"{command} = shardgrad.experiments.commands:{function}\n"
                                                            for command, function in COMMANDS.items())}


def record(wheel: zipfile.ZipFile) -> str:
    def digest(path: str) -> str:
        return base64.urlsafe_b64encode(hashlib.sha256(wheel.read(path)).digest()).rstrip(b"=").decode()
    return "".join(f"{each.filename},sha256={digest(each.filename)},{each.file_size}\n" for each in wheel.infolist())


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    """The sources, with a pyproject.toml at their top that points to this file."""
    root = HERE.parents[1]
    if (HERE.parent / "CMakeCache.txt").exists():
        sys.exit("error: a build holds no sources; make the source archive of apps/python in the checkout")
    version = re.findall(r"project\(\w+ VERSION ([\d.]+)", (root / "CMakeLists.txt").read_text())[0]
    name = f"shardgrad-{version}"
    written = {"PKG-INFO": metadata(version)["METADATA"],
               "pyproject.toml": (HERE / "pyproject.toml").read_text().replace('["."]', '["apps/python"]')}
    with tarfile.open(Path(sdist_directory, f"{name}.tar.gz"), "w:gz") as archive:
        for part in SOURCES:
            archive.add(root / part, f"{name}/{part}", filter=lambda each: None if "__pycache__" in each.name else each)
        for file_name, text in written.items():
            entry = tarfile.TarInfo(f"{name}/{file_name}")
            entry.size = len(text.encode())
            archive.addfile(entry, io.BytesIO(text.encode()))
    return f"{name}.tar.gz"


def build_wheel(wheel_directory: str, config_settings: object = None, metadata_directory: object = None) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        prefix = install(Path(scratch))
        version = subprocess.check_output([prefix / "bin/shardgrad", "--version"], text=True).split()[-1]
        name = f"shardgrad-{version}"
        path = Path(wheel_directory, f"{name}-{TAG}.whl")
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as wheel:
            for file in sorted(prefix.rglob("*")):
                if file.is_file() and file.name not in COMMANDS:
                    wheel.write(file, place_in_wheel(file.relative_to(prefix), name))
            for file_name, text in metadata(version).items():
                wheel.writestr(f"{name}.dist-info/{file_name}", text)
            wheel.writestr(f"{name}.dist-info/RECORD", record(wheel) + f"{name}.dist-info/RECORD,,\n")
    return path.name
