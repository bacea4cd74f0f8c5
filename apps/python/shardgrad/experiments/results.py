"""Reads run folders, and ranks their settings by the mean over seeds."""

import json
import math
import statistics
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import UsageError

# Each with the key under which the better of two values sorts first.
METRICS: dict[str, Callable[[float], float]] = {
    "auc": lambda x: -x, "group_auc": lambda x: -x, "logloss": float, "rmse": float,
    "recall": lambda x: -x, "ndcg": lambda x: -x, "mrr": lambda x: -x, "coverage": lambda x: -x,
    "calibration": lambda x: abs(x - 1), "train_loss": float, "train_seconds": float}


def as_text(value: Any) -> str:
    return ",".join(map(as_text, value)) if isinstance(value, list) else "" if value is None else str(value)


def describe(setting: dict[str, Any]) -> str:
    return " ".join(f"{key}={as_text(value)}" for key, value in setting.items())


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def error_in(folder: Path) -> str:
    """The trainer's message in the log of a sweep's trial, if any."""
    log = folder / "log.txt"
    lines = log.read_text("utf-8", "replace").splitlines() if log.exists() else []
    return next((line for line in lines if line.startswith("error")), "")


def read_json(path: Path) -> dict[str, Any]:
    try:
        return json.loads(path.read_text("utf-8"))
    except ValueError as error:
        raise UsageError(f"{path} is damaged: {error}") from error


class Run:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.summary = read_json(folder / "summary.json") if (folder / "summary.json").exists() else {}
        self.figures = self.summary | self.summary.get("eval", {})

    def progress(self) -> list[dict[str, Any]]:
        path = self.folder / "metrics.jsonl"
        try:
            # What follows the last line break is still being written.
            return [json.loads(line) for line in path.read_text("utf-8").split("\n")[:-1]] if path.exists() else []
        except ValueError as error:
            raise UsageError(f"{path} is damaged: {error}") from error


@dataclass
class Group:
    """The runs that differ in their seed alone."""
    setting: dict[str, Any]
    runs: list[Run]

    def values(self, metric: str) -> list[float]:
        return [run.figures[metric] for run in self.runs if run.figures.get(metric) is not None]

    def mean(self, metric: str) -> float | None:
        return statistics.mean(self.values(metric)) if self.values(metric) else None

    def spread(self, metric: str) -> float | None:
        """The sample standard deviation."""
        return statistics.stdev(self.values(metric)) if len(self.values(metric)) > 1 else None

    def finished(self) -> int:
        return sum(bool(run.summary) for run in self.runs)

    def problem(self) -> str:
        return next((error_in(run.folder) or "not finished" for run in self.runs if not run.summary), "")


def settings_by_folder(paths: list[Path]) -> dict[Path, dict[str, Any]]:
    if len(paths) == 1 and (paths[0] / "sweep.json").exists():
        return {paths[0] / name: varied for name, varied in read_json(paths[0] / "sweep.json").items()}
    configs = {}
    for path in {path.resolve(): path for path in paths}.values():
        if not (path / "config.toml").exists():
            raise UsageError(f"{path} is not a run folder: it has no config.toml. Give runs, or one sweep")
        try:
            configs[path] = tomllib.loads((path / "config.toml").read_text("utf-8", "replace"))
        except tomllib.TOMLDecodeError as error:
            raise UsageError(f"{path / 'config.toml'}: {error}") from error
    keys = dict.fromkeys(key for config in configs.values() for key in config if key != "seed")
    differing = [key for key in keys if len({as_text(config.get(key)) for config in configs.values()}) > 1]
    return {path: {key: config.get(key) for key in differing or keys.keys() & {"model"}}
            for path, config in configs.items()}


@dataclass
class Ranking:
    groups: list[Group]  # best first
    metrics: list[str]   # that some run has; the first ranks


def rank(paths: list[Path], by: str | None = None) -> Ranking:
    groups: dict[str, Group] = {}
    for folder, setting in settings_by_folder(paths).items():
        groups.setdefault(json.dumps(setting), Group(setting, [])).runs.append(Run(folder))
    present = [metric for metric in METRICS if any(group.values(metric) for group in groups.values())]
    if by is not None and by not in present:
        raise UsageError(f"no run reports {by}; they have: {', '.join(present) or 'no results yet'}")
    metrics = sorted(present, key=lambda metric: metric != by)

    def badness(group: Group) -> float:
        mean = group.mean(metrics[0]) if metrics else None
        return math.inf if mean is None else METRICS[metrics[0]](mean)

    return Ranking(sorted(groups.values(), key=badness), metrics)
