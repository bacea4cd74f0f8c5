"""Trains click-through and recommendation models on CPUs, alone or under mpirun.

    run = shardgrad.train(frame, label="clicked", out="runs/first")
    scores = shardgrad.load("runs/first").predict(other)
"""

from typing import Any

from ._core import version as __version__  # noqa: F401
from .errors import Error, InputError, ShardgradWarning, Stopped
from .job import rank, ranks
from .model import Comparison, Explanation, Model, compare, load
from .retrieval import Recommender, RetrievalRun, train_retrieval
from .training import Run, train

__all__ = ["Comparison", "Error", "Explanation", "InputError", "Model", "Recommender", "RetrievalRun", "Run",
           "ShardgradWarning", "Stopped", "compare", "load", "rank", "ranks", "train", "train_retrieval"]


def __getattr__(name: str) -> Any:
    # Only these need scikit-learn.
    if name in ("ShardgradClassifier", "ShardgradRegressor"):
        from . import estimators
        return getattr(estimators, name)
    raise AttributeError(f"module 'shardgrad' has no attribute {name!r}")
