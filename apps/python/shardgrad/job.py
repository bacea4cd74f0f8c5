"""This process as one rank of a job. Under a launcher, importing the package starts MPI."""

import atexit
import os
import shutil
import tempfile
import weakref
from pathlib import Path

from . import _core

_RANK, _RANKS = _core.join()
if "PMIX_RANK" in os.environ:
    # Children, such as joblib's workers, inherit the launcher's variables, but cannot join the job.
    os.environ["SHARDGRAD_ALONE"] = "1"
_PROCESS = os.getpid()
_shared_folders: list[Path] = []


def rank() -> int:
    """This process's number under mpirun, from 0."""
    return _RANK


def ranks() -> int:
    """How many processes mpirun has started; 1 without it."""
    return _RANKS


def _remove(folder: Path, maker: int) -> None:
    if os.getpid() == maker:  # and not a fork of it
        shutil.rmtree(folder, ignore_errors=True)


class TemporaryFolder:
    """A folder of this process that lasts as long as this object."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="shardgrad-"))
        weakref.finalize(self, _remove, self.path, os.getpid())


def make_shared_folder() -> Path:
    """One folder for all ranks, which lasts until they have all ended. /tmp would not be shared between nodes."""
    if _RANK == 0:
        _shared_folders.append(Path(tempfile.mkdtemp(prefix=".shardgrad-", dir=os.getcwd())))
    return Path(os.fsdecode(_core.broadcast(os.fsencode(_shared_folders[-1]) if _RANK == 0 else b"")))


@atexit.register
def _leave() -> None:
    if os.getpid() != _PROCESS:
        return
    _core.leave()
    for folder in _shared_folders:
        _remove(folder, _PROCESS)
