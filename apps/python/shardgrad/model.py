"""A trained model: scoring, and looking inside it."""

from __future__ import annotations

import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from . import _core
from .data import Data, to_dataset
from .errors import InputError
from .job import TemporaryFolder, contents, rank
from .listener import Listener
from .settings import LOADING, READING, SCORING, to_bytes

if TYPE_CHECKING:
    from pandas import DataFrame


def to_frame(records: list[dict[str, Any]]) -> DataFrame:
    """Nested names are joined by underscores."""
    import pandas
    return pandas.json_normalize(records, sep="_")


class LoadedFolder:
    """What a model in memory knows of the folder that it came from."""

    def __init__(self, folder: str, home: TemporaryFolder | None, **options: Any) -> None:
        self._folder, self._home, self._options = Path(folder), home, options
        self._stamp = self._current_stamp()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Copies the model to a new folder, which loads as any other."""
        self._require_files()
        shutil.copytree(self._folder, path)

    def __reduce__(self) -> tuple[Any, ...]:
        self._require_files()
        return _from_folder, (type(self), contents(self._folder, self._folder.glob("*.h5")), self._options)

    def __repr__(self) -> str:
        return f"<shardgrad.{type(self).__name__} from {str(self._folder)!r}>"

    def _compare_with(self, new: Any, data: Data, by: str | None, settings: dict[str, Any]) -> str:
        raise NotImplementedError

    def _current_stamp(self) -> tuple[int, int] | None:
        manifest = self._folder / "manifest.h5"
        return (manifest.stat().st_ino, manifest.stat().st_mtime_ns) if manifest.exists() else None

    def _require_files(self) -> None:
        if self._current_stamp() != self._stamp:
            raise InputError(f"{self._folder} has changed since this model was loaded from it; load it again")


def _from_folder(kind: type, files: dict[Path, bytes], options: dict[str, Any]) -> Any:
    home = TemporaryFolder(files)
    return kind(home.path, home=home, **options)


def _from_files(files: dict[str, bytes], table_memory: int | str | None) -> Model:
    """Pickles that users have stored name this function."""
    return _from_folder(Model, {Path(Path(name).name): data for name, data in files.items()},
                        {"table_memory": table_memory})


@dataclass(frozen=True)
class Explanation:
    output: str
    """The label's; of several classes, the likeliest."""
    score: float
    logit: float
    """The log odds of the score, or for a regression or a ranking the score itself."""
    mean_logit: float
    shares: dict[str, float]
    """By column, the largest first. They add up to `logit - mean_logit`."""


class Model(LoadedFolder):
    """A model that stays loaded; `load` makes one. It can be pickled, and threads and forks may share it."""

    def __init__(self, path: str | os.PathLike[str], spread: bool = False, table_memory: int | str | None = None,
                 home: TemporaryFolder | None = None, plugin: str | os.PathLike[str] | None = None) -> None:
        plugin = plugin and os.path.abspath(plugin)
        self._speaks = not spread or rank() == 0
        values = LOADING.values({"model": os.path.abspath(path), "table_memory": table_memory, "plugin": plugin})
        self._loaded = _core.LoadedModel(values, spread, self._listener())
        super().__init__(self._loaded.folder(), home, table_memory=table_memory, plugin=plugin)

    @property
    def outputs(self) -> list[str]:
        """The names of what it predicts, or of its classes."""
        return self._loaded.outputs()

    def predict(self, data: Data, **settings: Any) -> NDArray[np.float32]:
        """A score for each row: the probability of a binary label or of each class, or else the value.

        The shape is (rows,), or (rows, outputs) if there are several. Columns match by name, and the label may be
        absent.
        """
        buffer = self._loaded.score(to_dataset(data), SCORING.values(settings), self._listener())[0]
        scores = np.frombuffer(buffer, np.float32)
        return scores if len(self.outputs) == 1 else scores.reshape(-1, len(self.outputs))

    def evaluate(self, data: Data, **settings: Any) -> dict[str, Any]:
        """The metrics on rows with labels, as in a summary's "eval"."""
        summary = json.loads(self._loaded.score(to_dataset(data), SCORING.values(settings), self._listener())[1])
        if "eval" not in summary:
            raise InputError("the data has no labels to evaluate on, or for a ranking no column of groups")
        return summary["eval"]

    def unknown_share(self, data: Data, **settings: Any) -> float:
        """The share of the ids in categorical columns and lists for which it has no weights; NaN without ids."""
        return self._loaded.score(to_dataset(data), READING.values(settings), self._listener())[2]

    def importance(self, data: Data, seed: int = 0, **settings: Any) -> DataFrame:
        """How much the loss rises when each column is shuffled, the most important first.

        The table has `name`, `loss_rise`, and its 95% interval `low` to `high`. Use rows that the model was not
        trained on.
        """
        result = self._loaded.importance(to_dataset(data), seed, READING.values(settings), self._listener())
        return to_frame(json.loads(result)["columns"])

    def explain(self, data: Data, row: int | None = None, background: Data | None = None,
                **settings: Any) -> Explanation:
        """Each column's share of one score. `row` counts from 0, and is needed if the data has several.

        The row is compared with the model's reference rows, or with some of the `background`.
        """
        return Explanation(**json.loads(self._loaded.explain(to_dataset(data), row, to_dataset(background),
                                                             READING.values(settings), self._listener())))

    def embeddings(self, field: str, data: Data, column: str | None = None,
                   **settings: Any) -> tuple[list[str], NDArray[np.float32]]:
        """The distinct ids of `data` for which the field has vectors, and those vectors as rows.

        A model keeps only hashes of ids, so they must be given: as a column, by default the field's.
        """
        tokens, buffer, width = self._loaded.embeddings(to_bytes(field), to_dataset(data), to_bytes(column or ""),
                                                        READING.values(settings), self._listener())
        return tokens, np.frombuffer(buffer, np.float32).reshape(len(tokens), width)

    def _compare_with(self, new: Any, data: Data, by: str | None, settings: dict[str, Any]) -> str:
        return self._loaded.compare_with(new._loaded, to_dataset(data), to_bytes(by or ""), READING.values(settings),
                                         new._listener())

    def _listener(self) -> Listener:
        return Listener(self._speaks)


def load(path: str | os.PathLike[str], *, spread: bool = False, table_memory: int | str | None = None,
         plugin: str | os.PathLike[str] | None = None) -> Any:
    """Loads a run folder, its model/, or a checkpoint, as a `Model` or, if train_retrieval made it, a `Recommender`.

    Under mpirun, each rank that calls this gets the whole model for itself. With `spread`, the ranks hold one model
    between them, and must all make each call on it. Tables stay in the model's files, which processes share.
    Where they must be read in, as from format 1, `table_memory`, such as "8G", keeps the other rows on disk.
    A model of a `plugin` needs that file.
    """
    if not _core.is_recommender(os.fsencode(os.path.abspath(path)), Listener(False)):
        return Model(path, spread, table_memory, plugin=plugin)
    if table_memory is not None:
        raise InputError("a recommender is held in memory, so it takes no `table_memory`")
    from .retrieval import Recommender
    return Recommender(path, spread=spread, plugin=plugin)


@dataclass(frozen=True)
class Comparison:
    worse: bool
    """Whether the new model is significantly worse."""
    metrics: DataFrame
    """By metric: `old`, `new`, their `difference`, and its 95% interval `low` to `high`."""
    slices: DataFrame
    """The loss for each value of the column `by`."""


def compare(old: LoadedFolder | str | os.PathLike[str], new: LoadedFolder | str | os.PathLike[str], data: Data,
            by: str | None = None, **settings: Any) -> Comparison:
    """Compares two models, or the paths of two, on the same rows. For recommenders those are what came next."""
    first, second = (each if isinstance(each, LoadedFolder) else load(each) for each in (old, new))
    if type(first) is not type(second):
        raise InputError("a recommender cannot be compared with a model that scores rows")
    result = json.loads(first._compare_with(second, data, by, settings))
    metrics = [{"metric": name, "old": result["old"][name], "new": result["new"][name], "difference": change["value"],
                "low": change["low"], "high": change["high"]} for name, change in result["difference"].items()]
    return Comparison(result["worse"], to_frame(metrics).set_index("metric"), to_frame(result.get("slices", [])))


for _function in (Model.predict, Model.evaluate):
    SCORING.document(_function)
for _reader in (Model.unknown_share, Model.importance, Model.explain, Model.embeddings, compare):
    READING.document(_reader)
