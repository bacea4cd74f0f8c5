"""Training a model."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import signal
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from . import _core
from .data import Data, to_dataset
from .errors import InputError, Stopped
from .experiments.results import Run as RunFolder
from .job import TemporaryFolder, make_shared_folder, rank, ranks
from .listener import Listener, has_audience
from .model import Model, to_frame
from .settings import TRAINING, for_training, to_bytes

if TYPE_CHECKING:
    from pandas import DataFrame


class FinishedRun:
    def __init__(self, out: str | os.PathLike[str], home: TemporaryFolder | None = None,
                 summary: dict[str, Any] | None = None, plugin: str | os.PathLike[str] | None = None) -> None:
        self.out = Path(out).absolute()
        self._home, self._plugin = home, plugin and os.path.abspath(plugin)
        self.summary: dict[str, Any] = summary or RunFolder(self.out).summary
        """As summary.json."""
        if not self.summary:
            raise InputError(f"{out} holds no finished run")

    def __reduce__(self) -> tuple[Any, ...]:
        return _open_run, (type(self), self._home or self.out, self.summary, self._plugin)

    def learning_curve(self) -> DataFrame:
        """A row for each line of metrics.jsonl: `step`, `epoch`, `train_loss`, and at validations `eval_auc` etc."""
        return to_frame(RunFolder(self.out).progress())

    def __repr__(self) -> str:
        figures = {name: value for name, value in self.summary.get("eval", {}).items() if isinstance(value, float)}
        return f"<shardgrad.{type(self).__name__} in {str(self.out)!r}: {self.summary['steps']} steps, {figures}>"


def _open_run(kind: type[FinishedRun], place: Path | TemporaryFolder, summary: dict[str, Any],
              plugin: str | None = None) -> FinishedRun:
    home = place if isinstance(place, TemporaryFolder) else None
    return kind(place.path if isinstance(place, TemporaryFolder) else place, home, summary, plugin)


class Run(FinishedRun):
    """A finished run. `Run(folder)` opens an earlier one, with `plugin=` if its model is of one."""

    @functools.cached_property
    def model(self) -> Model:
        return Model(self.out, home=self._home, plugin=self._plugin)


def _raise_stopped(number: int, frame: object) -> NoReturn:
    raise Stopped(f"stopped by {signal.Signals(number).name}")


@contextlib.contextmanager
def stopping_on_signals() -> Iterator[None]:
    """Schedulers and mpirun ask for a stop with signals that would otherwise end the process unsaved."""
    is_main = threading.current_thread() is threading.main_thread()
    numbers = [number for number in (signal.SIGTERM, signal.SIGUSR1, signal.SIGHUP)
               if is_main and signal.getsignal(number) == signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, _raise_stopped)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


class Trainer(NamedTuple):
    settings: Callable[..., list[dict[str, Any]]]
    folder: Callable[..., str]
    train: Callable[..., str | None]


def run_trainer(trainer: Trainer, data: Data, eval: Data, config: str | os.PathLike[str] | None, progress: bool | None,
                settings: dict[str, Any]) -> tuple[str, TemporaryFolder | None, dict[str, Any], Any]:
    """Returns what makes a `FinishedRun`."""
    if data is None:
        data = settings.pop("train", None)
    config_file = None if config is None else os.fsencode(config)
    deciding = {name: [to_bytes(settings[name])] for name in ("plugin", "model") if settings.get(name) is not None}
    values = for_training(trainer.settings(deciding, config_file)).values(settings)
    datasets = to_dataset(data), to_dataset(eval)
    out = trainer.folder(values, config_file)
    is_kept = bool(out)
    home = TemporaryFolder() if not is_kept and ranks() == 1 else None
    if not is_kept:
        out = os.fspath(home.path if home else make_shared_folder())
        values["out"] = [os.fsencode(out)]

    listener = Listener(rank() == 0, has_audience() if progress is None else progress)
    try:
        with stopping_on_signals(), contextlib.closing(listener):
            summary = trainer.train(values, config_file, *datasets, not is_kept, listener)
        if summary is None:
            raise Stopped("stopped by `pause_after`, or at another rank's request")
    except KeyboardInterrupt as stop:
        stop.add_note(f"go on with out={out!r}, resume=True" if is_kept else "without `out`, nothing was kept")
        raise
    return out, home, json.loads(summary), settings.get("plugin")


def train(data: Data = None, *, eval: Data = None, config: str | os.PathLike[str] | None = None,
          progress: bool | None = None, **settings: Any) -> Run:
    """Trains a model, as train_ctr does; each of its flags is a keyword here.

    `data` and `eval` are pandas or polars frames, Arrow tables, dicts of lists or arrays, or paths. `config` is a
    TOML file of further settings. `progress` shows a bar, by default in a terminal or a notebook. Without `out`, the
    run lasts as long as the result does. With `plugin`, the flags of its model are keywords too.

    Ctrl-C saves, and then raises KeyboardInterrupt; `resume=True` goes on from there. Under mpirun, all ranks make
    this call with the same data, and train one model.
    """
    trainer = Trainer(_core.train_settings, _core.run_folder, _core.train)
    return Run(*run_trainer(trainer, data, eval, config, progress, settings))


TRAINING.document(train)
