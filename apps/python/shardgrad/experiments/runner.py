"""Runs a sweep's trials, each in a run folder of its own."""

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
from .pruning import better_half, by_setting
from .results import METRICS, Run, error_in, metrics_in, printable


def end_with_parent() -> None:
    """Otherwise a trial would outlive a sweep that is killed, and keep its folder locked."""
    set_parent_death_signal = 1
    ctypes.CDLL(None).prctl(set_parent_death_signal, signal.SIGTERM)


class Runner:
    def __init__(self, plan: Plan, folder: Path) -> None:
        self.plan, self.folder = plan, folder
        self.interruptions = 0
        self.failed: set[str] = set()
        self.pruned: dict[str, int] = {}

    @property
    def interrupted(self) -> bool:
        return self.interruptions > 0

    def interrupt(self, number: int, frame: FrameType | None) -> None:
        self.interruptions += 1

    def start(self, trial: Trial, pause_after: int | None) -> subprocess.Popen[bytes]:
        out = self.folder / trial.name
        out.mkdir(exist_ok=True)
        (out / "trial.toml").write_text(trial.config(), "utf-8")
        words = [*self.plan.launcher, "-n", str(trial.ranks), trial.program,
                 "--config", str(out / "trial.toml"), "--out", str(out), "--resume"]
        if pause_after:
            words += ["--pause-after", str(pause_after)]
        if self.plan.parallel > 1 and "threads" not in trial.flags:
            words += ["--threads", str(max(1, len(os.sched_getaffinity(0)) // (self.plan.parallel * trial.ranks)))]
        environment = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1", **os.environ}
        if pause_after:
            # A pause is no success to mpirun, which would wait for seconds to kill ranks that have ended.
            environment.setdefault("OMPI_MCA_odls_base_sigkill_timeout", "0")
        with (out / "log.txt").open("w") as log:
            # In a session of its own, so that Ctrl-C reaches it only as the request to save.
            return subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=environment,
                                    start_new_session=True, preexec_fn=end_with_parent)

    def has_reached(self, trial: Trial, validations: int | None) -> bool:
        run = Run(self.folder / trial.name)
        return bool(run.summary) or (validations is not None and len(run.validations()) >= validations)

    def outcome_of(self, trial: Trial, status: int, pause_after: int | None) -> str:
        run = Run(self.folder / trial.name)
        if self.has_reached(trial, pause_after):
            scores = metrics_in(run.summary.get("eval", {}) if run.summary else run.validations()[-1])
            names = [name for name in dict.fromkeys([self.plan.objective or "", *METRICS]) if name in scores]
            return ", ".join(f"{printable(name)} {scores[name]:.5f}" for name in names[:2]) or "finished"
        if self.interrupted:
            return "stopped"
        self.failed.add(trial.name)
        return f"failed with status {status}: {printable(error_in(run.folder))} (see {run.folder / 'log.txt'})"

    def advance(self, trials: list[Trial], pause_after: int | None = None) -> None:
        """The first interruption has the running trials save and stop; another ends them at once."""
        waiting = [each for each in trials if each.name not in self.failed and not self.has_reached(each, pause_after)]
        goal = f"at validation {pause_after}" if pause_after else "finished"
        print(f"{len(trials)} trials, {len(trials) - len(waiting)} of them {goal}", file=sys.stderr)
        running: dict[subprocess.Popen[bytes], Trial] = {}
        started, pending, done = time.monotonic(), len(waiting), 0
        while running or (waiting and not self.interrupted):
            if waiting and len(running) < self.plan.parallel and not self.interrupted:
                running[self.start(waiting[0], pause_after)] = waiting[0]
                del waiting[0]
            time.sleep(0.5 if self.interrupted else 0.05)
            for process in list(running):
                if process.poll() is None:
                    # Again and again, since mpirun drops a signal that comes before its ranks exist.
                    if self.interrupted:
                        process.send_signal(signal.SIGUSR1 if self.interruptions == 1 else signal.SIGTERM)
                    continue
                trial, done = running.pop(process), done + 1
                outcome = self.outcome_of(trial, process.returncode, pause_after)
                left = (time.monotonic() - started) / done * (pending - done)
                if left and not self.interrupted:
                    outcome += f"; about {left:.0f} s left" if left < 120 else f"; about {left / 60:.0f} min left"
                print(f"[{len(trials) - pending + done}/{len(trials)}] {trial.title}: {outcome}", file=sys.stderr)

    def save(self, name: str, content: object) -> None:
        unfinished = self.folder / f"{name}.part"
        unfinished.write_text(json.dumps(content, indent=1))
        unfinished.rename(self.folder / name)

    def run_rounds(self) -> None:
        trials, validations = self.plan.trials, self.plan.prune_after
        while validations and len(by_setting(trials)) > 1:
            self.advance(trials, validations)
            if self.interrupted:
                return
            kept = better_half(trials, self.folder, validations, self.plan.objective)
            gone = {trial.name for trial in trials} - {trial.name for trial in kept} - self.failed
            self.pruned |= dict.fromkeys(sorted(gone), validations)
            trials, validations = kept, 2 * validations
        self.save("outcome.json", {"objective": self.plan.objective, "pruned": self.pruned})
        self.advance(trials)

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
            self.save("sweep.json", {trial.name: trial.varied for trial in self.plan.trials})
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1):
                signal.signal(number, self.interrupt)
            self.run_rounds()
            return len(self.failed)
