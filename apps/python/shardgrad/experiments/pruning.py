"""Successive halving. It reads only the trials' first validations, so neither the clock nor a rerun has a say."""

import json
import math
import statistics
from pathlib import Path

from . import UsageError
from .plan import Trial
from .results import METRICS, Run, metrics_in, sort_key


def badness(run: Run, validations: int, objective: str | None) -> float:
    """Of the best among its first validations. A trial that failed before those is the worst."""
    seen = run.validations()[:validations]
    if not seen or (len(seen) < validations and not run.summary):
        return math.inf
    names = dict.fromkeys(name for scores in seen for name in metrics_in(scores))
    metric = objective or next((name for name in METRICS if name in names), None)
    if metric not in names:
        raise UsageError(f"pruning goes by validations, which have no {metric}; they have: {', '.join(names)}")
    return min(sort_key(metric, scores)(metrics_in(scores)[metric]) for scores in seen if metric in metrics_in(scores))


def by_setting(trials: list[Trial]) -> list[list[Trial]]:
    """The seeds of one setting stay or go together."""
    settings: dict[str, list[Trial]] = {}
    for trial in trials:
        settings.setdefault(json.dumps(trial.varied), []).append(trial)
    return list(settings.values())


def better_half(trials: list[Trial], folder: Path, validations: int, objective: str | None) -> list[Trial]:
    ranked = sorted(by_setting(trials), key=lambda seeds: statistics.fmean(
        badness(Run(folder / trial.name), validations, objective) for trial in seeds))
    kept = {trial.name for seeds in ranked[:(len(ranked) + 1) // 2] for trial in seeds}
    return [trial for trial in trials if trial.name in kept]
