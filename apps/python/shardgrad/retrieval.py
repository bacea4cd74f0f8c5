"""Recommending from a log of who took what."""

from __future__ import annotations

import functools
import os
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from . import _core
from .data import Data, to_dataset
from .job import TemporaryFolder, rank
from .listener import Listener
from .model import LoadedFolder
from .settings import EMBEDDING, RECOMMENDING, RETRIEVAL
from .training import FinishedRun, Trainer, run_trainer

if TYPE_CHECKING:
    from pandas import DataFrame


class Recommender(LoadedFolder):
    """A model of `train_retrieval`, from its run folder, its model/, or a checkpoint. It stays in memory.

    Ids come back as texts. Under mpirun, each rank gets the whole model for itself. With `spread`, the ranks hold one
    between them, and must all make each call on it.
    """

    def __init__(self, path: str | os.PathLike[str], *, spread: bool = False,
                 home: TemporaryFolder | None = None) -> None:
        self._listener = Listener(not spread or rank() == 0)
        self._loaded = _core.LoadedRecommender(os.fsencode(os.path.abspath(path)), spread, self._listener)
        super().__init__(self._loaded.folder(), home)

    def recommend(self, log: Data, *, items: Data = None, **settings: Any) -> DataFrame:
        """The best items for each user of the log, as a frame of `user`, `item`, `rank` and `score`.

        `items` has a column of the only items to recommend. The frame's `attrs["unknown"]` counts the users of whom
        the model knows nothing, who get popular items.
        """
        return self._lists(("user", "item"), log, items, settings)

    def similar(self, data: Data = None, *, items: Data = None, **settings: Any) -> DataFrame:
        """The items most like each one in `data` or in the model, as a frame of `item`, `similar`, `rank` and `score`.

        The frame's `attrs["unknown"]` counts the items that were left out, since the model knows nothing of them.
        """
        return self._lists(("item", "similar"), data, items, settings)

    def user_vectors(self, log: Data, **settings: Any) -> tuple[list[str], NDArray[np.float32]]:
        """The users of the log for whom the model has vectors, and those as rows."""
        return self._vectors(False, log, settings)

    def item_vectors(self, data: Data = None, **settings: Any) -> tuple[list[str], NDArray[np.float32]]:
        """The same for the items in `data`, or for all. A score is the product of a user's vector and an item's."""
        return self._vectors(True, data, settings)

    def _lists(self, names: tuple[str, str], data: Data, allowed: Data, settings: dict[str, Any]) -> DataFrame:
        import pandas
        subjects, chosen, ranks, scores, unknown = self._loaded.lists(
            names[0] == "item", to_dataset(data), to_dataset(allowed), RECOMMENDING.values(settings), self._listener)
        frame = pandas.DataFrame({names[0]: subjects, names[1]: chosen, "rank": ranks,
                                  "score": np.frombuffer(scores, np.float32)})
        frame.attrs["unknown"] = unknown
        return frame

    def _vectors(self, of_items: bool, data: Data, settings: dict[str, Any]) -> tuple[list[str], NDArray[np.float32]]:
        tokens, buffer, dim = self._loaded.vectors(of_items, to_dataset(data), EMBEDDING.values(settings),
                                                   self._listener)
        return tokens, np.frombuffer(buffer, np.float32).reshape(len(tokens), dim)


class RetrievalRun(FinishedRun):
    """A finished run of `train_retrieval`. `RetrievalRun(folder)` opens an earlier one."""

    @functools.cached_property
    def model(self) -> Recommender:
        return Recommender(self.out, home=self._home)


def train_retrieval(data: Data = None, *, eval: Data = None, config: str | os.PathLike[str] | None = None,
                    progress: bool | None = None, **settings: Any) -> RetrievalRun:
    """Learns to recommend from a log, as the program of this name does; each of its flags is a keyword here.

    Data, the other arguments, stopping and ranks are as for `train`.
    """
    trainer = Trainer(RETRIEVAL, _core.retrieval_folder, _core.train_retrieval)
    return RetrievalRun(*run_trainer(trainer, data, eval, config, progress, settings))


RETRIEVAL.document(train_retrieval)
for _lister in (Recommender.recommend, Recommender.similar):
    RECOMMENDING.document(_lister)
for _embedder in (Recommender.user_vectors, Recommender.item_vectors):
    EMBEDDING.document(_embedder)
