"""What the library says during a call, as warnings, log records and a progress bar."""

import json
import logging
import sys
import warnings
from pathlib import Path
from typing import Any

from .errors import ShardgradWarning

LOG = logging.getLogger("shardgrad")


def depth_of_caller() -> int:
    """The `stacklevel` of the first frame outside this package."""
    depth, frame = 1, sys._getframe(1)
    while frame.f_back is not None and Path(frame.f_code.co_filename).parent == Path(__file__).parent:
        depth, frame = depth + 1, frame.f_back
    return depth


def has_audience() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


class Listener:
    def __init__(self, speaks: bool = True, shows_progress: bool = False) -> None:
        self.speaks = speaks
        self.bar = None
        self.shown: dict[str, float] = {}
        if speaks and shows_progress:
            from tqdm.auto import tqdm
            self.bar = tqdm(desc="training", unit=" examples", unit_scale=True)

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()

    def note(self, message: str) -> None:
        if self.speaks:
            LOG.info("%s", message)

    def warning(self, message: str) -> None:
        if self.speaks:
            warnings.warn(message, ShardgradWarning, depth_of_caller())

    def progress(self, line: str, examples_left: float) -> None:
        if self.bar is None:
            return
        now: dict[str, Any] = json.loads(line)
        figures = {"epoch": now["epoch"], "loss": now["train_loss"]} | now.get("eval", {})
        self.shown |= {name: figures[name] for name in ("epoch", "loss", "auc", "rmse", "recall") if figures.get(name)}
        self.bar.set_postfix(self.shown, refresh=False)
        self.bar.total = now["examples"] + round(examples_left)
        self.bar.update(now["examples"] - self.bar.n)
