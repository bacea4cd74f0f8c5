"""What the benchmarks of train_ctr share: the workload, timed runs and Markdown tables."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

APPS = Path(os.environ.get("SHARDGRAD_BUILD", Path(__file__).resolve().parents[2] / "build")) / "apps"
# The settings of the comparison with other trainers.
WORKLOAD: dict[str, object] = {"--numeric-encoding": "log", "--optimizer": "adagrad", "--lr": 0.05}
# TCP at 2 Gbit/s for both directions together, in a network namespace of its own.
SLOW_LINK = ["unshare", "--net", "sh", "-c",
             "ip link set lo up && tc qdisc add dev lo root tbf rate 2gbit burst 256kb latency 50ms && exec mpirun "
             '--mca pml ob1 --mca btl tcp,self --mca btl_tcp_if_include lo --mca oob_tcp_if_include lo "$@"', "sh"]
Summary = dict[str, Any]


def train(*flags: object, ranks: int = 2, threads: int = 1, batch: int = 4096, kernels: str = "",
          meanwhile: Callable[[int], None] | None = None, launcher: Sequence[str] = ("mpirun",),
          workload: dict[str, object] = WORKLOAD) -> Summary:
    """The run's summary, with `peak_bytes` of its largest rank. `meanwhile` is given mpirun's process id."""
    words = [*launcher, "-n", ranks, "--bind-to", "none", "--oversubscribe", APPS / "train_ctr",
             *(word for name, value in workload.items() if name not in flags for word in (name, value)), *flags,
             "--batch-size", batch, "--threads", threads, "--json", *([] if "--out" in flags else ["--no-save"])]
    environment = {**os.environ, "OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
                   **({"SHARDGRAD_KERNELS": kernels} if kernels else {})}
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as progress:
        process = subprocess.Popen(list(map(str, words)), stdin=subprocess.DEVNULL, stdout=output,
                                   stderr=progress, env=environment)
        while not (ended := os.wait4(process.pid, os.WNOHANG if meanwhile else 0))[0]:
            if meanwhile:
                meanwhile(process.pid)
        output.seek(0)
        progress.seek(0)
        if ended[1] != 0:
            sys.exit(f"{' '.join(map(str, words))} failed:\n{progress.read()}")
        return {**json.load(output), "peak_bytes": ended[2].ru_maxrss * 1024}


def in_turns(rounds: int, *runs: Callable[[], Summary]) -> list[Summary]:
    """Of each run, the round of median speed. Taking turns spreads a machine's moods over all of them."""
    results = zip(*[[run() for run in runs] for _ in range(rounds)])
    return [next(r for r in each if speed(r) == statistics.median_low(map(speed, each))) for each in results]


def speed(summary: Summary) -> float:
    return summary["examples_per_second"]


def make_clicks(path: Path, rows: int, *flags: object, layout: str = "criteo") -> Path:
    words = [APPS / "shardgrad", "make-clicks", path, "--rows", rows, "--format", layout, *flags]
    subprocess.run(list(map(str, words)), check=True, capture_output=True)
    return path


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*titles: str) -> None:
    print()
    print_row(*titles)
    print("|---" * len(titles) + "|")


def main(description: str | None, measures: Sequence[Callable[[Path, Path, int], None]]) -> None:
    """Runs the chosen measures. Each takes a click log, a scratch folder and a number of rounds."""
    by_name = {measure.__name__.replace("_", "-"): measure for measure in measures}
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("measures", nargs="+", choices=by_name, metavar="MEASURE",
                        help="\n".join(f"{name}: {measure.__doc__}" for name, measure in by_name.items()))
    parser.add_argument("--log", type=Path, help="in Criteo's format; by default 2 million synthetic rows")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=os.environ.get("TMPDIR", "/var/tmp")) as folder:
        log = options.log or make_clicks(Path(folder) / "clicks.tsv", 2_000_000)
        for name in options.measures:
            by_name[name](log, Path(folder), options.rounds)
