"""The plots of a report, as SVG. Curves are named by their row in the table, and its settings."""

import html
import io
import sys
from collections.abc import Callable
from typing import Any

try:
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter
except ImportError:
    sys.exit("error: reports need matplotlib; on Debian, install python3-matplotlib")

from .results import Ranking, Run, describe, metrics_in, printable

MOST_GROUPS = 10  # as many as there are colours
MOST_POINTS = 400
MOST_BARS = 40
TITLES = {"auc": "AUC", "logloss": "log loss", "rmse": "RMSE", "recall": "Recall", "ndcg": "NDCG"}
Points = list[tuple[float, float]]


def plain(text: str, longest: int = 40) -> str:
    """A name with dollar signs is no formula."""
    text = printable(text)
    return (text if len(text) <= longest else f"{text[:longest // 2]}…{text[-longest // 2:]}").replace("$", r"\$")


def learning_curve(run: Run, value_of: Callable[[dict[str, Any]], float | None]) -> Points:
    points = [(line["examples"], value) for line in run.progress() if (value := value_of(line)) is not None]
    return points[::-(len(points) // MOST_POINTS + 1)]


def calibration_curve(run: Run) -> Points:
    return [(point["prediction"], point["label"]) for point in run.figures.get("calibration_curve", [])]


def plot(ranking: Ranking, title: str, x_title: str, points_of: Callable[[Run], Points],
         diagonal: bool = False) -> str:
    figure = Figure(figsize=(6, 4 + 0.2 * len(ranking.groups[:MOST_GROUPS])), layout="constrained")
    axes = figure.add_subplot(title=plain(title), xlabel=x_title)
    for place, group in enumerate(ranking.groups[:MOST_GROUPS]):
        for number, points in enumerate(filter(None, map(points_of, group.runs))):
            axes.plot(*zip(*points), color=f"C{place}", linewidth=1.2, marker="." if len(points) < 30 else "",
                      label=plain(f"#{place + 1} {describe(group.setting)}", 70) if number == 0 else None)
    if not axes.lines:
        return ""
    axes.legend(loc="upper left", bbox_to_anchor=(0, -0.17), frameon=False)
    axes.grid(alpha=0.3)
    if diagonal:
        middle = sum(axes.get_xlim()) / 2
        axes.axline((middle, middle), slope=1, color="grey", linestyle="--", linewidth=1)
    else:
        axes.xaxis.set_major_formatter(EngFormatter())
    return as_svg(figure, title)


def intervals(title: str, x_title: str, rows: list[tuple[str, float, float | None, float | None]]) -> str:
    """A bar for each name, from the top, with its confidence interval where it has one."""
    rows = rows[:MOST_BARS]
    figure = Figure(figsize=(6, 1.5 + 0.25 * len(rows)), layout="constrained")
    axes = figure.add_subplot(title=title, xlabel=x_title)
    for place, (_, value, low, high) in enumerate(rows):
        axes.barh(-place, value, color="C0")
        if low is not None and high is not None:
            axes.plot([low, high], [-place, -place], color="black", marker="|")
    axes.set_yticks(range(0, -len(rows), -1), [plain(row[0]) for row in rows])
    axes.axvline(0, color="grey", linewidth=1)
    axes.locator_params(axis="x", nbins=5)
    return as_svg(figure, title)


def importance(result: dict[str, Any]) -> str:
    return intervals("Importance", "rise in loss when the column is shuffled",
                     [(each["name"], each["loss_rise"], each["low"], each["high"]) for each in result["columns"]])


def comparison(result: dict[str, Any]) -> str:
    parts = [("all rows", result), *((each["value"], each) for each in result.get("slices", []))]
    return intervals("Comparison", "new minus old",
                     [(f"{metric}: {name}", change["value"], change["low"], change["high"])
                      for name, part in parts for metric, change in part["difference"].items()])


def as_svg(figure: Figure, title: str) -> str:
    text = io.StringIO()
    figure.savefig(text, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    return f'<svg aria-label="{html.escape(title)}"' + text.getvalue().split("<svg", 1)[1]


def draw(ranking: Ranking) -> list[str]:
    def validation(metric: str) -> Callable[[Run], Points]:
        return lambda run: learning_curve(run, lambda line: metrics_in(line.get("eval", {})).get(metric))

    return [plot(ranking, "Training loss", "examples", lambda run: learning_curve(run, lambda x: x["train_loss"])),
            *(plot(ranking, f"Validation {TITLES.get(metric, metric)}", "examples", validation(metric))
              for metric in ranking.metrics if metric not in ("calibration", "coverage", "mrr")),
            plot(ranking, "Calibration: mean label", "mean prediction", calibration_curve, diagonal=True)]
