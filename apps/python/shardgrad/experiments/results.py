"""Reads run folders, and ranks their settings by the mean over seeds."""

import json
import math
import operator
import re
import statistics
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import UsageError

# Each with the key under which the better of two values sorts first.
METRICS: dict[str, Callable[[float], float]] = {
    "auc": operator.neg, "group_auc": operator.neg, "accuracy": operator.neg, "logloss": float, "rmse": float,
    "recall": operator.neg, "ndcg": operator.neg, "mrr": operator.neg, "coverage": operator.neg, "loss": float,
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


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8", "replace"))
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path}: {error}") from error


def metrics_in(scores: dict[str, Any]) -> dict[str, float]:
    """Of an "eval". Those of each of several outputs are also there as OUTPUT.METRIC."""
    return {name: value for name, value in scores.items() if isinstance(value, float)} | {
        f"{output}.{name}": value for output, own in scores.get("outputs", {}).items()
        for name, value in metrics_in(own).items()}


def sort_key(metric: str, scores: dict[str, Any]) -> Callable[[float], float]:
    for output, own in scores.get("outputs", {}).items():
        if metric.startswith(output + "."):
            return sort_key(metric.removeprefix(output + "."), own)
    return METRICS["loss"] if metric in scores.get("lower_is_better", []) else METRICS.get(metric, METRICS["auc"])


class Run:
    def __init__(self, folder: Path, pruned_at: int | None = None) -> None:
        self.folder, self.pruned_at = folder, pruned_at
        self.summary = read_json(folder / "summary.json") if (folder / "summary.json").exists() else {}
        self.figures = self.summary | self.summary.get("eval", {}) | metrics_in(self.summary.get("eval", {}))

    def origin(self) -> dict[str, str]:
        """What tells other code and data apart. Nothing for a run that has not finished."""
        build = self.summary.get("build", {})
        code = build.get("program_hash", f"{build.get('program', '')} {build.get('commit', '')}")
        data = " ".join(self.summary.get("data", {}).values())
        return {name: re.sub(r"([0-9a-f]{8})[0-9a-f]{8}", r"\1", text)
                for name, text in [("code", code), ("data", data)] if self.summary}

    def flags(self) -> dict[str, Any]:
        """Those that a sweep gave it, or else all of its settings."""
        files = [path for name in ("trial.toml", "config.toml") if (path := self.folder / name).exists()]
        return read_toml(files[0]) if files else {}

    def problem(self) -> str:
        if self.summary:
            return ""
        return f"pruned at validation {self.pruned_at}" if self.pruned_at else error_in(self.folder) or "not finished"

    def validations(self) -> list[dict[str, Any]]:
        return [line["eval"] for line in self.progress() if "eval" in line]

    def progress(self) -> list[dict[str, Any]]:
        path = self.folder / "metrics.jsonl"
        try:
            # What follows the last line break is still being written.
            return [json.loads(line) for line in path.read_text("utf-8").split("\n")[:-1]] if path.exists() else []
        except ValueError as error:
            raise UsageError(f"{path} is damaged: {error}") from error


@dataclass
class Group:
    """The runs that differ in their seed alone, and not in their code or data."""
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
        return next(filter(None, map(Run.problem, self.runs)), "")


def settings_by_folder(paths: list[Path]) -> dict[Path, dict[str, Any]]:
    if len(paths) == 1 and (paths[0] / "sweep.json").exists():
        return {paths[0] / name: varied for name, varied in read_json(paths[0] / "sweep.json").items()}
    configs = {}
    for path in {path.resolve(): path for path in paths}.values():
        if not (path / "config.toml").exists():
            raise UsageError(f"{path} is not a run folder: it has no config.toml. Give runs, or one sweep")
        configs[path] = read_toml(path / "config.toml")
    keys = dict.fromkeys(key for config in configs.values() for key in config if key != "seed")
    differing = [key for key in keys if len({as_text(config.get(key)) for config in configs.values()}) > 1]
    return {path: {key: config.get(key) for key in differing or keys.keys() & {"model"}}
            for path, config in configs.items()}


@dataclass
class Ranking:
    groups: list[Group]  # best first
    metrics: list[str]   # that some run has; the first ranks

    def runs(self) -> list[Run]:
        return [run for group in self.groups for run in group.runs]

    def fixed_flags(self) -> dict[str, Any]:
        first, *others = [flags for run in self.runs() if (flags := run.flags())] or [{}]
        return {key: value for key, value in first.items() if all(each.get(key) == value for each in others)}


def grouped(runs: list[tuple[dict[str, Any], Run]]) -> list[Group]:
    differing = [key for key in ("code", "data") if len({run.origin()[key] for _, run in runs if run.summary}) > 1]
    groups: dict[str, Group] = {}
    for setting, run in runs:
        # An unfinished run counts with the finished ones of its setting.
        like = run if run.summary else next((other for own, other in runs if own == setting and other.summary), run)
        whole = setting | {key: like.origin().get(key) for key in differing}
        groups.setdefault(json.dumps(whole), Group(whole, [])).runs.append(run)
    return list(groups.values())


def rank(paths: list[Path], by: str | None = None) -> Ranking:
    outcome = read_json(paths[0] / "outcome.json") if (paths[0] / "outcome.json").exists() else {}
    by = by or outcome.get("objective")
    runs = [(setting, Run(folder, outcome.get("pruned", {}).get(folder.name)))
            for folder, setting in settings_by_folder(paths).items()]
    groups, scores = grouped(runs), [run.summary.get("eval", {}) for _, run in runs]
    # A recommender's other figures are only shown if they are asked for.
    own = [name for each in scores for name in metrics_in(each) if "examples" in each or name == by]
    present = [metric for metric in dict.fromkeys([*METRICS, *own]) if any(group.values(metric) for group in groups)]
    if by is not None and by not in present and (present or not outcome):
        raise UsageError(f"no run reports {by}; they have: {', '.join(present) or 'no results yet'}")
    metrics = sorted(present, key=lambda metric: (metric != by, metric.startswith("train_")))

    def badness(group: Group) -> tuple[float, int]:
        mean = group.mean(metrics[0]) if metrics else None
        if mean is None:
            return math.inf, -(group.runs[0].pruned_at or 0)
        return sort_key(metrics[0], next(filter(None, scores), {}))(mean), 0

    return Ranking(sorted(groups, key=badness), metrics)
