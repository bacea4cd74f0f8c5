"""A ranking as text, as CSV and as one HTML page."""

import csv
import html
import io
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from . import plots
from .results import Group, Ranking, as_text, describe, printable

STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; margin: 2rem auto; max-width: 76rem; padding: 0 1rem; color: #222 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; display: block; overflow-x: auto }
th, td { padding: .3rem .7rem; border-bottom: 1px solid #ddd; text-align: left; white-space: nowrap }
main { display: grid; grid-template-columns: repeat(auto-fit, minmax(22rem, 1fr)); gap: 1rem; margin-top: 2rem }
dl { display: grid; grid-template-columns: max-content 1fr; gap: .2rem 1rem; font-size: .9em }
dt { font-weight: 600 } dd { margin: 0; overflow-wrap: anywhere }
svg { width: 100%; height: auto }
"""


def with_spread(group: Group, metric: str) -> str:
    mean, spread, digits = group.mean(metric), group.spread(metric), 1 if metric == "train_seconds" else 5
    return "" if mean is None else f"{mean:.{digits}f}" + ("" if spread is None else f" ± {spread:.{digits}f}")


def table(ranking: Ranking) -> list[list[str]]:
    """The header, and a row for each group."""
    rows = [["#", *ranking.groups[0].setting, "runs", *ranking.metrics, "problem"]]
    for place, group in enumerate(ranking.groups, 1):
        rows.append([str(place), *map(as_text, group.setting.values()), f"{group.finished()}/{len(group.runs)}",
                     *(with_spread(group, metric) for metric in ranking.metrics), group.problem()])
    return rows if any(row[-1] for row in rows[1:]) else [row[:-1] for row in rows]


def to_text(ranking: Ranking) -> str:
    rows = [list(map(printable, row)) for row in table(ranking)]
    widths = [max(map(len, column)) for column in zip(*rows)]
    return "".join("  ".join(map(str.ljust, row, widths)).rstrip() + "\n" for row in rows)


def csv_cell(value: object) -> str:
    """A spreadsheet would run a text that starts like a formula."""
    text = as_text(value)
    return "'" + text if re.match(r"\s*(=|[-+@].*[(|!])", text, re.DOTALL) else text


def to_csv(ranking: Ranking) -> str:
    rows: list[list[object]] = [["rank", *ranking.groups[0].setting, "finished", "runs",
                                 *(f"{m}_{part}" for m in ranking.metrics for part in ("mean", "std")), "problem"]]
    for place, group in enumerate(ranking.groups, 1):
        figures = [figure for m in ranking.metrics for figure in (group.mean(m), group.spread(m))]
        rows.append([place, *group.setting.values(), group.finished(), len(group.runs), *figures, group.problem()])
    text = io.StringIO()
    csv.writer(text).writerows(map(csv_cell, row) for row in rows)
    return text.getvalue()


def shared_facts(ranking: Ranking) -> list[tuple[str, str]]:
    """The data, the code and the flags that all runs have."""
    flags, summaries = ranking.fixed_flags(), [run.summary for run in ranking.runs() if run.summary]
    facts = []
    for name in ("train", "eval"):
        prints = sorted({each["data"][name] for each in summaries if name in each.get("data", {})})
        words = [as_text(flags.pop(name, "")), f"(fingerprint {', '.join(prints)})" if prints else ""]
        facts.append((name, " ".join(words).strip()))
    builds = {" ".join(each.get("build", {}).get(key, "") for key in ("program", "version", "program_hash"))
              for each in summaries}
    return [(name, text) for name, text in [*facts, ("code", ", ".join(sorted(builds))), ("flags", describe(flags))]
            if text]


def to_html(ranking: Ranking, title: str, figures: list[str]) -> str:
    header, *rows = ([html.escape(cell) for cell in row] for row in table(ranking))
    body = "".join("<tr><td>" + "<td>".join(row) + "\n" for row in rows)
    facts = "".join(f"<dt>{name}<dd>{html.escape(printable(text))}" for name, text in shared_facts(ranking))
    order = f"Ranked by {html.escape(ranking.metrics[0])}. " if ranking.metrics else ""
    return f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{html.escape(title)}</title><style>{STYLE}</style>
<h1>{html.escape(title)}</h1>
<p>{order}Figures are the mean ± the standard deviation over seeds. Plots show each seed of the best rows.
<table><tr><th>{"<th>".join(header)}
{body}</table>
<dl>{facts}</dl>
<main>{"".join(figures)}</main>
</html>
"""


def write(ranking: Ranking, title: str, folder: Path, more_figures: Sequence[str] = ()) -> None:
    """Writes report.txt, report.csv and report.html."""
    folder.mkdir(parents=True, exist_ok=True)
    figures = [*plots.draw(ranking), *more_figures]
    pages = {"txt": to_text(ranking), "csv": to_csv(ranking), "html": to_html(ranking, title, figures)}
    for suffix, text in pages.items():
        target = (folder / f"report.{suffix}").resolve()
        unfinished = target.with_name(f".{target.name}.unfinished")
        unfinished.write_bytes(text.encode("utf-8", "replace"))
        if target.exists():
            shutil.copymode(target, unfinished)
        unfinished.replace(target)
