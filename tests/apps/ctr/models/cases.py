"""The runs that are compared with PyTorch, and the values of them that are kept."""

import random
from pathlib import Path

import numpy as np

EXPECTED = Path(__file__).with_name("pytorch.json")
MODELS = ["lr", "fm", "wide_deep", "deepfm", "dcn_v2", "dlrm"]
AMOUNTS = ["age", "price"]
FIELDS = ["item", "site", "user"]
DIM, HIDDEN, BATCH, STEPS, RATE, ACCUMULATOR = 4, [12, 6], 40, 6, 0.05, 0.1


def rows() -> list[dict[str, str]]:
    draw = random.Random(1).random
    return [{"label": str(int(draw() < 0.4)), "age": f"{80 * draw():.1f}", "price": f"{9 * draw() - 2:.2f}",
             "item": f"i{int(20 * draw() ** 2)}", "site": f"s{int(3 * draw())}",
             "user": f"u{int(40 * draw())}"} for _ in range(BATCH * STEPS)]


def flags(model: str, folder: Path) -> list[object]:
    """Writes the data into `folder`. Everything is spelled out, so that defaults are free to change."""
    data = folder / "rows.csv"
    data.write_text("".join(",".join(cells) + "\n" for cells in [rows()[0], *map(dict.values, rows())]))
    return ["--train", data, "--model", model, "--dim", DIM, "--hidden", ",".join(map(str, HIDDEN)),
            "--numeric-encoding", "log", "--batch-size", BATCH, "--block-size", 8, "--steps", STEPS,
            "--no-shuffle", "--optimizer", "adagrad", "--initial-accumulator", ACCUMULATOR, "--l2", 0,
            "--dense-l2", 0, "--dropout", 0, "--log-every", 1, "--seed", 3]


def sample(values: np.ndarray) -> np.ndarray:
    """Evenly spaced values of a variable."""
    flat = values.ravel()
    return flat[np.linspace(0, flat.size - 1, min(flat.size, 24)).astype(int)]
