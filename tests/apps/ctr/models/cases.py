"""The runs that are compared with PyTorch, and the values of them that are kept."""

import random
from pathlib import Path

import numpy as np

EXPECTED = Path(__file__).with_name("pytorch.json")
MODELS = ["lr", "fm", "wide_deep", "deepfm", "dcn_v2", "dlrm", "din", "bst", "mmoe", "ple", "esmm", "tabular"]
SEQUENCE_MODELS, TASK_MODELS = ["din", "bst"], ["mmoe", "ple", "esmm"]
BOUGHT_WEIGHT, LONGEST, HEADS, EXPERTS = 0.5, 4, 2, 3
AMOUNTS = ["age", "price"]
FIELDS = ["item", "site", "user"]
DIM, BATCH, STEPS, RATE, ACCUMULATOR = 4, 40, 6, 0.05, 0.1


def rows(model: str) -> list[dict[str, str]]:
    table, draw = plain_rows(), random.Random(2).random
    for row in table:
        if model in SEQUENCE_MODELS:
            length = int(7 * draw())
            row["seen"] = "|".join(f"i{int(20 * draw())}" for _ in range(length))
            row["visited"] = "|".join(f"s{int(3 * draw())}" if draw() < 0.8 else "" for _ in range(length))
        if model in TASK_MODELS:
            row["bought"] = str(int(draw() < 0.3)) if draw() < 0.8 else ""
            row["stay"] = f"{2 * draw():.2f}" if draw() < 0.7 else "NA"
    return table


def own_flags(model: str) -> list[object]:
    if model in SEQUENCE_MODELS:
        return ["--multi", "seen=|", "visited=|", "--share", "seen=item,visited=site", "--keep-last", LONGEST,
                "--heads", HEADS]
    if model in TASK_MODELS:
        return ["--extra-labels", "bought,stay", "--task-weights", f"bought={BOUGHT_WEIGHT}", "--experts", EXPERTS]
    return []


def hidden(model: str) -> list[int]:
    return [12, 8, 6] if model == "ple" else [12, 6]


def plain_rows() -> list[dict[str, str]]:
    draw = random.Random(1).random
    return [{"label": str(int(draw() < 0.4)), "age": f"{80 * draw():.1f}", "price": f"{9 * draw() - 2:.2f}",
             "item": f"i{int(20 * draw() ** 2)}", "site": f"s{int(3 * draw())}",
             "user": f"u{int(40 * draw())}"} for _ in range(BATCH * STEPS)]


def flags(model: str, folder: Path) -> list[object]:
    """Writes the data into `folder`. Everything is spelled out, so that defaults are free to change."""
    data = folder / "rows.csv"
    table = rows(model)
    data.write_text("".join(",".join(cells) + "\n" for cells in [table[0], *map(dict.values, table)]))
    return ["--train", data, "--model", model, "--dim", DIM, "--hidden", ",".join(map(str, hidden(model))),
            "--numeric-encoding", "log", "--batch-size", BATCH, "--block-size", 8, "--steps", STEPS,
            "--no-shuffle", "--optimizer", "adagrad", "--initial-accumulator", ACCUMULATOR, "--l2", 0,
            "--dense-l2", 0, "--dropout", 0, "--log-every", 1, "--seed", 3,
            "--average-weights", "no", *own_flags(model)]


def sample(values: np.ndarray) -> np.ndarray:
    """Evenly spaced values of a variable."""
    flat = values.ravel()
    return flat[np.linspace(0, flat.size - 1, min(flat.size, 24)).astype(int)]
