"""This process as one rank of a job, and the folders that last as long as it needs them."""

import atexit
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from . import _core

if "PMIX_RANK" in os.environ:
    # Children, such as joblib's workers, inherit the launcher's variables, but cannot join the job.
    os.environ["SHARDGRAD_ALONE"] = "1"

_holds: list[bytes] = []
_own_folders: set[Path] = set()
os.register_at_fork(after_in_child=_holds.clear)
os.register_at_fork(after_in_child=_own_folders.clear)


def _remove(folder: Path) -> None:
    if folder in _own_folders:  # and not one of the process that this one was forked from
        _own_folders.discard(folder)
        shutil.rmtree(folder, ignore_errors=True)


class _Ending:
    def __del__(self) -> None:
        _core.end(_holds)
        for folder in list(_own_folders):
            _remove(folder)


# The host's exit hooks may still need models. atexit lets go of its arguments once all hooks have run.
atexit.register(id, _Ending())


def rank() -> int:
    """This process's number under mpirun, from 0. It starts MPI if nothing has, which waits for all ranks."""
    return _core.place()[0]


def ranks() -> int:
    """How many processes mpirun has started; 1 without it. It starts MPI as `rank` does."""
    return _core.place()[1]


def contents(folder: Path, files: Iterable[Path]) -> dict[Path, bytes]:
    return {file.relative_to(folder): file.read_bytes() for file in sorted(files) if file.is_file()}


class TemporaryFolder:
    """A folder of this process that lasts as long as this object. A pickle holds its files but checkpoints."""

    def __init__(self, files: dict[Path, bytes] | None = None) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="shardgrad-"))
        _own_folders.add(self.path)
        weakref.finalize(self, _remove, self.path).atexit = False
        for name, data in (files or {}).items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_bytes(data)

    def __reduce__(self) -> tuple[Any, ...]:
        files = (file for file in self.path.rglob("*") if not file.is_relative_to(self.path / "checkpoints"))
        return TemporaryFolder, (contents(self.path, files),)


def make_shared_folder() -> Path:
    """One folder for all ranks, which lasts until they have all ended. /tmp would not be shared between nodes."""
    made = tempfile.mkdtemp(prefix=".shardgrad-", dir=os.getcwd()) if rank() == 0 else ""
    folder = Path(os.fsdecode(_core.broadcast(os.fsencode(made))))
    (folder / "holds" / str(rank())).mkdir(parents=True)
    _holds.append(os.fsencode(folder / "holds" / str(rank())))
    return folder / "run"
