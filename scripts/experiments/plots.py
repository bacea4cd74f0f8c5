"""Learning curves and the calibration plot, as SVG. Curves are named by their row in the table."""

import io
import sys
from collections.abc import Callable
from typing import Any

try:
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter
except ImportError:
    sys.exit("error: reports need matplotlib; on Debian, install python3-matplotlib")

from .results import Ranking, Run

MOST_GROUPS = 10  # as many as there are colours
MOST_POINTS = 400
Points = list[tuple[float, float]]


def learning_curve(run: Run, value_of: Callable[[dict[str, Any]], float | None]) -> Points:
    points = [(line["examples"], value) for line in run.progress() if (value := value_of(line)) is not None]
    return points[::-(len(points) // MOST_POINTS + 1)]


def calibration_curve(run: Run) -> Points:
    return [(point["prediction"], point["label"]) for point in run.figures.get("calibration_curve", [])]


def plot(ranking: Ranking, title: str, x_title: str, points_of: Callable[[Run], Points],
         diagonal: bool = False) -> str:
    figure = Figure(figsize=(6, 4), layout="constrained")
    axes = figure.add_subplot(title=title, xlabel=x_title)
    for place, group in enumerate(ranking.groups[:MOST_GROUPS]):
        for number, points in enumerate(filter(None, map(points_of, group.runs))):
            axes.plot(*zip(*points), color=f"C{place}", linewidth=1.2, marker="." if len(points) < 30 else "",
                      label=f"#{place + 1}" if number == 0 else None)
    if not axes.lines:
        return ""
    axes.legend(ncols=2, fontsize="small")
    axes.grid(alpha=0.3)
    if diagonal:
        middle = sum(axes.get_xlim()) / 2
        axes.axline((middle, middle), slope=1, color="grey", linestyle="--", linewidth=1)
    else:
        axes.xaxis.set_major_formatter(EngFormatter())
    text = io.StringIO()
    figure.savefig(text, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    return text.getvalue()[text.getvalue().index("<svg"):].replace("<svg", f'<svg aria-label="{title}"', 1)


def draw(ranking: Ranking) -> list[str]:
    def validation(metric: str) -> Callable[[Run], Points]:
        return lambda run: learning_curve(run, lambda line: line.get("eval", {}).get(metric))

    return [plot(ranking, "Training loss", "examples", lambda run: learning_curve(run, lambda x: x["train_loss"])),
            *(plot(ranking, f"Validation {title}", "examples", validation(metric))
              for metric, title in [("auc", "AUC"), ("logloss", "log loss"), ("rmse", "RMSE")]),
            plot(ranking, "Calibration: mean label", "mean prediction", calibration_curve, diagonal=True)]
