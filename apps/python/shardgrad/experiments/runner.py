"""Runs a sweep's trials one after another, each in a run folder of its own."""

import ctypes
import fcntl
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import FrameType

from . import UsageError
from .plan import Plan, Trial
from .results import describe, error_in, printable


def end_with_parent() -> None:
    """Otherwise a trial would outlive a sweep that is killed, and keep its folder locked."""
    set_parent_death_signal = 1
    ctypes.CDLL(None).prctl(set_parent_death_signal, signal.SIGTERM)


class Runner:
    def __init__(self, plan: Plan, folder: Path) -> None:
        self.plan, self.folder = plan, folder
        self.interruptions = 0

    @property
    def interrupted(self) -> bool:
        return self.interruptions > 0

    def interrupt(self, number: int, frame: FrameType | None) -> None:
        self.interruptions += 1

    def wait_for(self, process: subprocess.Popen[bytes]) -> int:
        """The first interruption has the trial save and stop; another ends it at once."""
        ended = False
        while True:
            if self.interruptions > 1 and not ended:
                process.terminate()
                ended = True
            elif self.interruptions == 1:
                # Again and again, since mpirun drops a signal that comes before its ranks exist.
                process.send_signal(signal.SIGUSR1)
            try:
                return process.wait(0.5 if self.interrupted else 0.05)
            except subprocess.TimeoutExpired:
                continue

    def run_trial(self, trial: Trial) -> int:
        out = self.folder / trial.name
        out.mkdir(exist_ok=True)
        (out / "trial.toml").write_text(trial.config(), "utf-8")
        words = [*self.plan.launcher, "-n", str(trial.ranks), trial.program,
                 "--config", str(out / "trial.toml"), "--out", str(out), "--resume"]
        environment = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1", **os.environ}
        with (out / "log.txt").open("w") as log:
            # In a session of its own, so that Ctrl-C reaches it only as the request to save.
            return self.wait_for(subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=log, stderr=log,
                                                  env=environment, start_new_session=True,
                                                  preexec_fn=end_with_parent))

    def run_pending(self) -> int:
        trials = self.plan.trials
        pending = [trial for trial in trials if not (self.folder / trial.name / "summary.json").exists()]
        print(f"{len(trials)} trials, {len(trials) - len(pending)} of them finished", file=sys.stderr)
        failed, started = 0, time.monotonic()
        for done, trial in enumerate(pending, 1):
            if self.interrupted:
                break
            title = printable(describe(trial.varied | {"seed": trial.flags["seed"]}))
            print(f"[{len(trials) - len(pending) + done}/{len(trials)}] {title}: ", end="", file=sys.stderr,
                  flush=True)
            status, out = self.run_trial(trial), self.folder / trial.name
            if (out / "summary.json").exists():
                scores = json.loads((out / "summary.json").read_text()).get("eval", {})
                outcome = ", ".join(f"{name} {scores[name]:.5f}" for name in ("auc", "logloss", "rmse", "recall")
                                    if scores.get(name) is not None) or "finished"
            elif self.interrupted:
                outcome = "stopped"
            else:
                outcome = f"failed with status {status}: {printable(error_in(out))} (see {out / 'log.txt'})"
                failed += 1
            left = (time.monotonic() - started) / done * (len(pending) - done)
            if left and not self.interrupted:
                outcome += f"; about {left:.0f} s left" if left < 120 else f"; about {left / 60:.0f} min left"
            print(outcome, file=sys.stderr)
        return failed

    def run(self) -> int:
        """Returns the number of trials that failed."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with (self.folder / ".lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError as error:
                raise UsageError(f"another sweep is running in {self.folder}") from error
            except OSError:
                pass  # the file system has no locks; each trial still guards its own folder
            listing = self.folder / "sweep.json.part"
            listing.write_text(json.dumps({trial.name: trial.varied for trial in self.plan.trials}, indent=1))
            listing.rename(self.folder / "sweep.json")
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1):
                signal.signal(number, self.interrupt)
            return self.run_pending()
