"""Recommending from a log of who took what."""

from __future__ import annotations

import functools
import json
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _core
from .data import Data, to_dataset
from .errors import InputError
from .ids import as_pairs, as_table, column_of, id_type, is_empty, is_polars, typed
from .job import TemporaryFolder, rank
from .listener import Listener
from .model import LoadedFolder
from .settings import EMBEDDING, RECOMMENDING, RETRIEVAL
from .training import FinishedRun, Trainer, run_trainer


class Recommender(LoadedFolder):
    """A model of `train_retrieval`, from its run folder, its model/, or a checkpoint. It stays in memory.

    Wherever it takes users or items, a list, array or series of ids will do. Ids come back in the type that they had,
    in a polars frame if the input was one, and else in a pandas frame.

    Under mpirun, each rank gets the whole model for itself. With `spread`, the ranks hold one between them, and must
    all make each call on it.
    """

    def __init__(self, path: str | os.PathLike[str], *, spread: bool = False,
                 home: TemporaryFolder | None = None, plugin: str | os.PathLike[str] | None = None) -> None:
        plugin = plugin and os.path.abspath(plugin)
        self._listener = Listener(not spread or rank() == 0)
        self._loaded = _core.LoadedRecommender(os.fsencode(os.path.abspath(path)),
                                               [os.fsencode(plugin)] if plugin else [], spread, self._listener)
        super().__init__(self._loaded.folder(), home, plugin=plugin)

    def recommend(self, log: Data = None, *, items: Data = None, exclude: Data = None, candidates: Data = None,
                  **settings: Any) -> Any:
        """The best items for each user, as a frame of `user`, `item`, `rank`, `score` and `source`.

        `log` names the users, and its rows add to their histories. `items` are the only ones to recommend. `exclude`
        and `candidates` are frames of users and items, or dicts from a user to items; `exclude` may also be items for
        all users. Without `log`, the users are those of such `candidates`. A pandas frame's `attrs["unknown"]` counts
        the users of whom the model knows nothing, who get popular items.
        """
        user, item = self._names(settings)
        pairs = as_pairs(candidates, user, item)
        named = next((each for each in (log, column_of(pairs, user), column_of(pairs, "user")) if each is not None),
                     None)
        users = as_table(named, user, may_be_folders=True)
        tables = as_table(items, item), as_table(as_pairs(exclude, user, item), item), pairs
        lists = self._lists(False, (users, *tables), settings)
        ids = {"user": self._typed_users(lists[0], users, user), "item": self._typed_items(lists[1], users, item)}
        return _frame(ids, lists, is_polars(candidates if log is None else log))

    def similar(self, data: Data = None, *, items: Data = None, exclude: Data = None, **settings: Any) -> Any:
        """The items most like each one in `data` or in the model: `item`, `similar`, `rank`, `score` and `source`.

        A pandas frame's `attrs["unknown"]` counts the items that were left out, since the model knows nothing of them.
        """
        item = self._names(settings)[1]
        tables = [as_table(each, item) for each in (data, items, exclude, None)]
        lists = self._lists(True, tables, settings)
        ids = {name: self._typed_items(tokens, tables[0], item) for name, tokens in zip(("item", "similar"), lists)}
        return _frame(ids, lists, is_polars(data))

    def evaluate(self, later: Data, **settings: Any) -> dict[str, Any]:
        """The metrics of its lists and of each source's on a log of what came next, as in a summary's "eval"."""
        return json.loads(self._loaded.evaluate(to_dataset(later), RECOMMENDING.values(settings), self._listener))

    def user_vectors(self, log: Data, **settings: Any) -> tuple[list[Any], NDArray[np.float32]]:
        """The users of the log for whom the model has vectors, and those as rows."""
        user = self._names(settings)[0]
        table = as_table(log, user, may_be_folders=True)
        tokens, vectors = self._vectors(False, table, settings)
        return self._typed_users(tokens, table, user).tolist(), vectors

    def item_vectors(self, data: Data = None, **settings: Any) -> tuple[list[Any], NDArray[np.float32]]:
        """The same for the items in `data`, or for all. The towers' score is the product of two such vectors."""
        item = self._names(settings)[1]
        table = as_table(data, item)
        tokens, vectors = self._vectors(True, table, settings)
        return self._typed_items(tokens, table, item).tolist(), vectors

    def _compare_with(self, new: Any, data: Data, by: str | None, settings: dict[str, Any]) -> str:
        if by:
            raise InputError("recommenders are not compared by slices, so they take no `by`")
        return self._loaded.compare_with(new._loaded, to_dataset(data), RECOMMENDING.values(settings), self._listener)

    def _lists(self, of_items: bool, tables: Sequence[Data], settings: dict[str, Any]) -> tuple[Any, ...]:
        data, items, exclude, candidates = tables
        if any(map(is_empty, (data, items, candidates))):
            return [], [], [], b"", [], 0
        data, items, exclude, candidates = map(to_dataset,
                                               (data, items, None if is_empty(exclude) else exclude, candidates))
        return self._loaded.lists(of_items, data, items, exclude, candidates, RECOMMENDING.values(settings),
                                  self._listener)

    def _names(self, settings: dict[str, Any]) -> tuple[str, str]:
        user, item, _ = self._loaded.columns()
        return settings.get("user") or user, settings.get("item") or item

    def _typed_users(self, tokens: list[str], data: Data, column: str) -> NDArray[Any]:
        kind = id_type(data, column) or id_type(data, "user")
        return typed(tokens, kind or ("int64" if self._loaded.are_numbers()[0] else "str"))

    def _typed_items(self, tokens: list[str], data: Data, column: str) -> NDArray[Any]:
        kind = self._loaded.columns()[2] or id_type(data, column).replace("float", "int")
        return typed(tokens, kind or ("int64" if self._loaded.are_numbers()[1] else "str"))

    def _vectors(self, of_items: bool, data: Data, settings: dict[str, Any]) -> tuple[list[str], NDArray[np.float32]]:
        tokens, buffer, dim = self._loaded.vectors(of_items, to_dataset(data), EMBEDDING.values(settings),
                                                   self._listener)
        return tokens, np.frombuffer(buffer, np.float32).reshape(len(tokens), dim)


def _frame(ids: dict[str, NDArray[Any]], lists: tuple[Any, ...], as_polars: bool) -> Any:
    _, _, ranks, scores, sources, unknown = lists
    columns: dict[str, NDArray[Any]] = {**ids, "rank": np.array(ranks, np.int64),
                                        "score": np.frombuffer(scores, np.float32), "source": np.array(sources, object)}
    if as_polars:
        import polars
        return polars.DataFrame({name: each.tolist() if each.dtype == object else each
                                 for name, each in columns.items()})
    import pandas
    frame = pandas.DataFrame(columns)
    frame.attrs["unknown"] = unknown
    return frame


class RetrievalRun(FinishedRun):
    """A finished run of `train_retrieval`. `RetrievalRun(folder)` opens an earlier one."""

    @functools.cached_property
    def model(self) -> Recommender:
        return Recommender(self.out, home=self._home, plugin=self._plugin)


def train_retrieval(data: Data = None, *, eval: Data = None, config: str | os.PathLike[str] | None = None,
                    progress: bool | None = None, **settings: Any) -> RetrievalRun:
    """Learns to recommend from a log, as the program of this name does; each of its flags is a keyword here.

    Data, the other arguments, stopping and ranks are as for `train`.
    """
    def train(*arguments: Any) -> str | None:
        return _core.train_retrieval(functools.partial(id_type, data), *arguments)

    trainer = Trainer(_core.retrieval_settings, _core.retrieval_folder, train)
    return RetrievalRun(*run_trainer(trainer, data, eval, config, progress, settings))


RETRIEVAL.document(train_retrieval)
for _lister in (Recommender.recommend, Recommender.similar, Recommender.evaluate):
    RECOMMENDING.document(_lister)
for _embedder in (Recommender.user_vectors, Recommender.item_vectors):
    EMBEDDING.document(_embedder)
