"""A click log whose label follows the words in the titles of a side table. Items from KNOWN on are new."""

import numpy as np

from timed_log import write

KNOWN, ITEMS = 600, 900
WORLD = np.random.default_rng(0)
WORDS = np.array(["".join(WORLD.choice(list("abcdefghiklmnoprstu"), 6)) for _ in range(60)])
TITLES = [WORLD.choice(60, WORLD.integers(3, 7), replace=False) for _ in range(ITEMS)]
EFFECTS = WORLD.normal(0, 0.8, 60)
LOGITS = np.array([EFFECTS[title].sum() for title in TITLES])
TABLE = {"item": np.arange(ITEMS), "title": np.array([" ".join(WORDS[title]).capitalize() for title in TITLES]),
         "weight": WORLD.lognormal(size=ITEMS).round(2), "note": np.char.add("secret", np.arange(ITEMS).astype(str))}


def clicks(rows, new=False):
    draw = np.random.default_rng(rows)
    item = draw.integers(*((KNOWN, ITEMS) if new else (0, KNOWN)), size=rows)
    return {"label": (draw.random(rows) < 1 / (1 + np.exp(-LOGITS[item]))).astype(int), "item": item,
            "site": np.char.add("s", draw.integers(5, size=rows).astype(str))}


def write_all(folder, rows=3000):
    """The training log, one of new items, and the table."""
    return (write(folder / "train.csv", clicks(rows)), write(folder / "test.csv", clicks(4000, new=True)),
            write(folder / "items.csv", TABLE))
