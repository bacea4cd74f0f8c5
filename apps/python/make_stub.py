"""Writes the package's __init__.pyi, in which every setting is a typed keyword. usage: make_stub.py PACKAGE"""

import importlib
import sys
import types
from pathlib import Path

STUB = """\
from collections.abc import Iterable, Mapping
from os import PathLike
from typing import Any, Literal, overload

from . import estimators
from .data import Data
from .errors import Error as Error, InputError as InputError, ShardgradWarning as ShardgradWarning, Stopped as Stopped
from .job import rank as rank, ranks as ranks
from .model import Comparison as Comparison, Model as Model, compare as compare, load as load
from .retrieval import Recommender as Recommender, RetrievalRun as RetrievalRun
from .training import Run as Run

__version__: str

@overload
def train(
        data: Data = None, *, eval: Data = None, config: str | PathLike[str] | None = None,
        progress: bool | None = None,{training}) -> Run: ...
@overload
def train(data: Data = None, *, plugin: str | PathLike[str], **settings: Any) -> Run: ...

@overload
def train_retrieval(
        data: Data = None, *, eval: Data = None, config: str | PathLike[str] | None = None,
        progress: bool | None = None,{retrieval}) -> RetrievalRun: ...
@overload
def train_retrieval(data: Data = None, *, plugin: str | PathLike[str], **settings: Any) -> RetrievalRun: ...

class ShardgradClassifier(estimators.ShardgradClassifier):
    def __init__(self, *, random_state: Any = None, n_jobs: int | None = None,
                 class_weight: Any = None, plugin_flags: Mapping[str, Any] | None = None,{estimating}) -> None: ...

class ShardgradRegressor(estimators.ShardgradRegressor):
    def __init__(self, *, random_state: Any = None, n_jobs: int | None = None,
                 plugin_flags: Mapping[str, Any] | None = None,{estimating}) -> None: ...
"""


def main(folder: Path) -> None:
    # The real __init__.py needs NumPy, which a build does not.
    sys.modules["shardgrad"] = types.ModuleType("shardgrad")
    sys.modules["shardgrad"].__path__ = [str(folder)]
    settings = importlib.import_module("shardgrad.settings")
    keywords = {name: "".join(f"\n        {row.keyword}: {row.annotation} | None = None,"
                              for row in getattr(settings, name.upper()).rows.values())
                for name in ("training", "retrieval", "estimating")}
    (folder / "__init__.pyi").write_text(STUB.format(**keywords))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
