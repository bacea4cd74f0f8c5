"""The commands sweep and report. Each returns its exit status."""

import argparse
import functools
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from . import UsageError, pages, plots
from .plan import read_plan
from .results import rank
from .runner import Runner

SWEEP_HELP = """Runs the grid or random search of a TOML file through mpirun, and writes its report.

Run it again to go on after an interruption, to retry failed trials, or after adding to the file: finished
trials are not repeated. The status is 1 if a trial failed and 75 if interrupted. See docs/runs.md.
"""
REPORT_HELP = "Ranks a sweep, or one or more runs, and writes report.txt, report.csv and report.html."


def command(body: Callable[[], int]) -> Callable[[], int]:
    @functools.wraps(body)
    def run() -> int:
        try:
            return body()
        except (UsageError, OSError) as error:
            print(f"error: {error}", file=sys.stderr)
            return 2
    return run


@command
def sweep() -> int:
    parser = argparse.ArgumentParser(description=SWEEP_HELP, epilog="example: %(prog)s docs/sweep.toml")
    parser.add_argument("file", type=Path, help="the sweep")
    parser.add_argument("--out", type=Path, help="its folder; by default runs/NAME for NAME.toml")
    parser.add_argument("--dry-run", action="store_true", help="only list the trials")
    options = parser.parse_args()
    plan, folder = read_plan(options.file), options.out or Path("runs") / options.file.stem
    if options.dry_run:
        for trial in plan.trials:
            print(trial.title)
        return 0

    runner = Runner(plan, folder)
    failed = runner.run()
    if runner.interrupted:
        print("interrupted; run the same command to go on", file=sys.stderr)
        return 75
    ranking = rank([folder])
    pages.write(ranking, folder.resolve().name, folder)
    print(pages.to_text(ranking), end="")
    print(f"wrote {folder}/report.html, .csv and .txt", file=sys.stderr)
    return 1 if failed else 0


def plot_of(path: Path, draw: Callable[[dict[str, Any]], str], command: str) -> str:
    try:
        return draw(json.loads(path.read_bytes()))
    except (ValueError, KeyError, TypeError) as error:
        raise UsageError(f"{path} is not what 'shardgrad {command} --json' prints") from error


@command
def report() -> int:
    parser = argparse.ArgumentParser(description=REPORT_HELP, epilog="example: %(prog)s runs/first")
    parser.add_argument("folders", type=Path, nargs="+", help="a sweep's folder, or run folders")
    parser.add_argument("--by", help="any metric; by default the sweep's objective, or else the first one")
    parser.add_argument("--out", type=Path, help="where to write; by default the folder, or here for several")
    parser.add_argument("--importance", type=Path, help="also plot this output of 'shardgrad importance --json'")
    parser.add_argument("--comparison", type=Path, help="also plot this output of 'shardgrad compare --json'")
    options = parser.parse_args()
    analyses = [(options.importance, plots.importance, "importance"), (options.comparison, plots.comparison, "compare")]
    figures = [plot_of(path, draw, command) for path, draw, command in analyses if path]
    ranking = rank(options.folders, options.by)
    out = options.out or (options.folders[0] if len(options.folders) == 1 else Path())
    pages.write(ranking, ", ".join(folder.resolve().name for folder in options.folders), out, figures)
    print(pages.to_text(ranking), end="")
    print(f"wrote {out}/report.html, .csv and .txt", file=sys.stderr)
    return 0
