"""Turns a sweep's TOML file into its trials."""

import difflib
import hashlib
import itertools
import json
import math
import random
import re
import shutil
import sys
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import UsageError
from .results import describe, printable

Flags = dict[str, Any]
KEYS = ["program", "launcher", "ranks", "seeds", "trials", "search_seed", "parallel", "prune", "prune_after",
        "objective", "flags", "grid", "random"]
SET_BY_THE_SWEEP = {"seed": "list them in seeds", "out": "give the sweep --out", "resume": "it always does",
                    "config": "put its keys in [flags]", "pause-after": "set prune"}
COMMAND = Path(sys.argv[0]).resolve()
# Beside an installed command, or in the builds of the checkout that holds scripts/sweep.
PROGRAM_FOLDERS = [COMMAND.parent, *(COMMAND.parent.parent / build / "apps" for build in ("build", "build-conda"))]


@dataclass(frozen=True)
class Trial:
    program: str
    ranks: int
    flags: Flags   # all of them, with the seed
    varied: Flags  # those that tell it from the other trials, without the seed

    @property
    def title(self) -> str:
        return printable(describe(self.varied | {"seed": self.flags["seed"]}))

    @property
    def name(self) -> str:
        """Readable, and the same for as long as the trial's settings are."""
        words = "_".join(f"{key}-{value}" for key, value in self.varied.items())
        program = self.varied.get("program", Path(self.program).name)
        identity = json.dumps([program, self.ranks, self.flags], sort_keys=True)
        readable = re.sub(r"[^A-Za-z0-9._-]+", "-", words)[:80]
        return f"{readable}_seed-{self.flags['seed']}_{hashlib.sha256(identity.encode()).hexdigest()[:8]}"

    def config(self) -> str:
        """As TOML, whose texts, numbers and lists JSON writes too."""
        return "".join(f"{json.dumps(key)} = {json.dumps(value, ensure_ascii=False)}\n"
                       for key, value in self.flags.items())


@dataclass(frozen=True)
class Plan:
    launcher: list[str]
    trials: list[Trial]
    parallel: int
    objective: str | None
    prune_after: int | None  # validations, if it prunes


def whole_numbers(key: str, value: Any, least: int) -> list[int]:
    values = value if isinstance(value, list) else [value]
    if not values or any(type(each) is not int or each < least for each in values):
        raise UsageError(f"{key} takes whole numbers of at least {least}, not {value!r}")
    return values


def section(file: Flags, name: str) -> Flags:
    if not isinstance(file.get(name, {}), dict):
        raise UsageError(f"{name} must be a table, as in [{name}]")
    flags = {key.replace("_", "-"): value for key, value in file.get(name, {}).items()}
    if len(flags) < len(file.get(name, {})):
        raise UsageError(f"[{name}] sets a flag twice, once with - and once with _")
    for key in flags.keys() & SET_BY_THE_SWEEP.keys():
        raise UsageError(f"[{name}] cannot set {key}: {SET_BY_THE_SWEEP[key]}")
    return flags


def draw(key: str, spec: Any, seed: str) -> Any:
    """Each flag of each trial has its own stream, so that more trials leave the earlier ones as they were."""
    source = random.Random(f"{seed}/{key}")
    if isinstance(spec, list) and spec:
        return source.choice(spec)
    kind, ends = next(iter(spec.items())) if isinstance(spec, dict) and len(spec) == 1 else (None, None)
    if isinstance(ends, list) and len(ends) == 2 and all(isinstance(end, (int, float)) for end in ends):
        low, high = sorted(ends)
        if kind == "integer" and isinstance(low + high, int):
            return source.randint(low, high)
        if kind == "uniform":
            return float(f"{source.uniform(low, high):.4g}")
        if kind == "log_uniform" and low > 0:
            return float(f"{math.exp(source.uniform(math.log(low), math.log(high))):.4g}")
    raise UsageError(f"[random] {key} must be a list of choices, or {{ KIND = [low, high] }} with the kind "
                     f"uniform, log_uniform (above 0) or integer, not {spec!r}")


def settings_of(file: Flags) -> list[Flags]:
    grid, spaces = section(file, "grid"), section(file, "random")
    names = [*section(file, "flags"), *grid, *spaces]
    if twice := [name for name in names if names.count(name) > 1]:
        raise UsageError(f"{twice[0]} is set in two tables")
    for key, values in grid.items():
        if not isinstance(values, list) or not values:
            raise UsageError(f"[grid] {key} must be a list of values, not {values!r}")
    if bool(spaces) != ("trials" in file):
        raise UsageError("a random search needs both a [random] table and trials, the number of draws")
    draws = [{key: draw(key, spec, f"{file.get('search_seed', 0)}/{number}") for key, spec in spaces.items()}
             for number in range(whole_numbers("trials", file.get("trials", 1), 1)[0])]
    return [dict(zip(grid, point)) | drawn for drawn in draws for point in itertools.product(*grid.values())]


def find_program(name: str) -> str:
    ours = [folder / name for folder in PROGRAM_FOLDERS if name in ("train_ctr", "train_retrieval")]
    program = shutil.which(next((str(path) for path in ours if path.exists()), name))
    if program is None:
        raise UsageError(f"cannot run {name}; build it, or set program")
    return program


def trial_of(file: Flags, setting: Flags, ranks: int, seed: int, varies_ranks: bool) -> Trial:
    flags = section(file, "flags") | setting | {"seed": seed}
    if "program" in flags and "program" in file:
        raise UsageError("program is set twice")
    program = find_program(str(flags.pop("program", file.get("program", "train_ctr"))))
    return Trial(program, ranks, flags, setting | ({"ranks": ranks} if varies_ranks else {}))


def plan_of(file: Flags) -> Plan:
    for key in file.keys() - KEYS:
        nearest = difflib.get_close_matches(key, KEYS, 1)
        raise UsageError(f"unknown key '{key}'; " + (f"did you mean '{nearest[0]}'?" if nearest else
                                                     "the trainer's flags go in [flags], [grid] or [random]"))
    launcher = file.get("launcher", ["mpirun", "--bind-to", "none", "--oversubscribe"])
    if not (isinstance(launcher, list) and launcher and shutil.which(str(launcher[0]))):
        raise UsageError(f"launcher must be a program and its arguments, as a list, not {launcher!r}")
    rank_counts = whole_numbers("ranks", file.get("ranks", 1), 1)
    trials = [trial_of(file, setting, ranks, seed, len(rank_counts) > 1)
              for setting in settings_of(file) for ranks in rank_counts
              for seed in whole_numbers("seeds", file.get("seeds", 0), 0)]
    if file.get("prune", "halving") != "halving" or ("prune_after" in file and "prune" not in file):
        raise UsageError('the one way to prune is prune = "halving", which prune_after needs too')
    return Plan(list(map(str, launcher)), list({trial.name: trial for trial in trials}.values()),
                whole_numbers("parallel", file.get("parallel", 1), 1)[0], file.get("objective"),
                whole_numbers("prune_after", file.get("prune_after", 4), 1)[0] if "prune" in file else None)


def finite_number(text: str) -> float:
    if not math.isfinite(float(text)):
        raise UsageError(f"{text} is not a finite number")
    return float(text)


def read_plan(path: Path) -> Plan:
    try:
        return plan_of(tomllib.loads(path.read_text("utf-8-sig"), parse_float=finite_number))
    except (UsageError, tomllib.TOMLDecodeError, UnicodeError) as error:
        raise UsageError(f"{path}: {error}") from error
    except TypeError as error:
        raise UsageError(f"{path}: put dates and times in quotes ({error})") from error
